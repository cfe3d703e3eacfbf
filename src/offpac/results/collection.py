"""An experiment's results, and their tidy tables."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.errors import InputError, brief
from offpac.formats.cost_columns import SUMMARY, with_costs
from offpac.results.plain_result import PlainResult, standard_error
from offpac.results.pools import choose, is_pooled, pool
from offpac.store.manifest import CELL_FIELDS, Manifest, environment, plain

_GROUP_ROWS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class PlainResults:
    """`Results` that can neither save nor draw themselves."""

    cells: tuple[PlainResult, ...]
    manifest: Manifest

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell, as in the folder's `summary.csv`, which also shows any costs.

        The columns are the cell's labels, then `seeds`, `final_return`, `stderr`,
        `optimal_return` and `diverged`. A cell of `pooled` has `instances` in place of `seeds`,
        and also its final `normalised_gap` and `normalised_gap_stderr`. Its means and errors are
        across instances. The final `episode_return` and `value_error` follow, where recorded.
        """
        numbers = pd.DataFrame(map(_summary_row, self.cells))
        return _label_table(self.cells).to_pandas().assign(**numbers)

    def _shown_summary(self, *, for_file: bool = False) -> pd.DataFrame:
        """`summary` as a person reads it."""
        costs = [cell.problem.from_costs for cell in self.cells]
        return with_costs(self.summary, SUMMARY, costs, for_file=for_file)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each cell, seed and step, as in the folder's `curves.parquet`."""
        return pa.concat_tables(curve_tables(self.cells)).to_pandas()

    @cached_property
    def pooled(self) -> Self:
        """These results with each problem's instances pooled into one cell, if it has several.

        A pooled cell's rows are instances, each the mean over its seeds, so its intervals are
        across instances. It has the series "normalised_gap", which is 0 at the optimum and 1 for
        the uniform policy, and it has no final tables.

        Examples
        --------
        >>> import offpac
        >>> experiment = {"algorithm": "kl", "steps": 1000, "seeds": 2, "pool": "mdp"}
        >>> results = offpac.sweep(experiment | {"grid": {"mdp": ["chain:3", "chain:4"]}})
        >>> results.pooled.summary[["mdp", "instances"]]
                mdp  instances
        0  2 models          2
        """
        key = self.manifest.get("pool")
        if not key:
            return self
        cells = pool(self.cells, key)
        return self._derived(cells, [""] * len(cells), pool=None)

    def select(self, where: Mapping[str, object] | None = None, /, **labels: object) -> Self:
        """The cells that have the given problem, algorithm or settings.

        Parameters
        ----------
        where : dict, optional
            The value that each key must have, or a list of values that it may have. A key is
            "mdp", "algorithm", "variant", "instance", any other swept key, or any dotted setting.
        **labels
            More of the same, for keys that are Python names.

        Returns
        -------
        Results
            The cells that match every key, in their order.

        Raises
        ------
        InputError
            If a key or a value matches no cell. The message lists the choices.

        Examples
        --------
        >>> import offpac
        >>> grid = {"mdp": ["chain:3", "chain:4"], "behavior.epsilon": [0.1, 0.5]}
        >>> results = offpac.sweep({"algorithm": "kl", "steps": 1000, "seeds": 2, "grid": grid})
        >>> len(results.select(mdp="chain:4"))
        2
        >>> (result,) = results.select({"behavior.epsilon": 0.5}, mdp="chain:4")
        >>> result.labels
        {'mdp': 'chain:4', 'algorithm': 'kl', 'behavior.epsilon': 0.5}
        """
        if not isinstance(where, Mapping | None):
            raise InputError(
                f'select takes keys with their values, as in select(algorithm="kl") or '
                f'select({{"behavior.epsilon": 0.1}}), but got {brief(where)}.'
            )
        chosen = choose(self.cells, {**(where or {}), **labels})
        keys = [self.manifest["cells"][index]["key"] for index in chosen]
        return self._derived([self.cells[index] for index in chosen], keys)

    def _derived(
        self, cells: Sequence[PlainResult], keys: Sequence[str], **changes: object
    ) -> Self:
        """Other cells of this experiment. Its own figures and analysis may need cells they lack."""
        facts = {**self.manifest, "figures": [], "analysis": None, **changes}
        return type(self)(tuple(cells), manifest_of(cells, keys, facts))


def _summary_row(cell: PlainResult) -> dict[str, float]:
    row = {
        "instances" if is_pooled(cell) else "seeds": len(cell.seeds),
        "final_return": cell.final_return,
        "stderr": cell.stderr,
        "optimal_return": cell.optimal_return,
        "diverged": len(cell.diverged),
    }
    if cell.is_live and "episode_return" in cell.series:
        row["episode_return"] = cell.episode_return
    if "value_error" in cell.series:
        row["value_error"] = float(cell.series["value_error"][:, -1].mean())
    if is_pooled(cell):
        gaps = cell.series["normalised_gap"][:, -1]
        row["normalised_gap"] = float(gaps.mean())
        row["normalised_gap_stderr"] = float(standard_error(gaps))
    return row


def _label_table(cells: Sequence[PlainResult]) -> pa.Table:
    """A row of labels for each cell. A key's numbers stay numbers; mixed values become text."""
    rows, columns = [cell.labels for cell in cells], {}
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(key) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if not (kinds <= {int, float} or kinds in ({str}, {bool})):
            values = [v if isinstance(v, str | None) else json.dumps(plain(v)) for v in values]
        columns[key] = pa.array(values)
    return pa.table(columns)


def row_groups(sizes: Iterable[int]) -> Iterator[list[int]]:
    """Consecutive cells, in groups that are large enough to write efficiently."""
    group, rows = [], 0
    for index, size in enumerate(sizes):
        group.append(index)
        rows += size
        if rows >= _GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def curve_tables(cells: Sequence[PlainResult]) -> Iterator[pa.Table]:
    labels, sizes = _label_table(cells), [len(c.seeds) * len(c.steps) for c in cells]
    metrics = dict.fromkeys(name for cell in cells for name in cell.series)
    for group in row_groups(sizes):
        table = labels.take(np.repeat(group, [sizes[i] for i in group]))
        columns = {
            "seed": [np.repeat(cells[i].seeds, len(cells[i].steps)) for i in group],
            "step": [np.tile(cells[i].steps, len(cells[i].seeds)) for i in group],
        } | {
            name: [cells[i].series.get(name, np.full(sizes[i], np.nan)).ravel() for i in group]
            for name in metrics
        }
        for name, pieces in columns.items():
            table = table.append_column(name, pa.array(np.concatenate(pieces)))
        yield table


def manifest_of(
    cells: Sequence[PlainResult], keys: Sequence[str], facts: Mapping[str, object]
) -> Manifest:
    """The manifest of these cells. `keys` identify each cell's settings, code and model."""
    problems = {(cell.problem.name, cell.problem.digest): cell.problem for cell in cells}
    number = {key: index for index, key in enumerate(problems)}
    described = [
        {name: value for name, value in vars(problem).items() if name != "choices"}
        for problem in problems.values()
    ]
    rows = [
        {
            "key": key,
            "problem": number[cell.problem.name, cell.problem.digest],
            **{name: getattr(cell, name) for name in CELL_FIELDS},
            "seeds": cell.seeds,
            "steps": int(cell.steps[-1]),
            "evaluations": len(cell.steps),
            "metrics": list(cell.series),
            "snapshots": list(cell.snapshots),
            "diverged": cell.diverged,
        }
        | ({} if cell.clock == "steps" else {"clock": cell.clock})
        | ({"weights": list(cell.weights)} if cell.weights else {})
        | ({"memory": list(cell.memory)} if cell.memory else {})
        for cell, key in zip(cells, keys, strict=True)
    ]
    return cast(Manifest, {**environment(), **facts, "problems": described, "cells": rows})
