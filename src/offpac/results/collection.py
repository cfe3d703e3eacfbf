"""An experiment's results, and their tidy tables."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast, overload

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.errors import InputError, brief
from offpac.results.pools import choose, is_pooled, pool
from offpac.results.result import Result, standard_error
from offpac.store.manifest import Manifest, environment, plain

_GROUP_ROWS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Results(Sequence[Result]):
    """An experiment's cells, in order: a sequence with a `Result` for each.

    `sweep` and `load_results` return one. A notebook shows it as a table and a figure.

    Attributes
    ----------
    cells : tuple of Result
        One for each combination of problem, algorithm and swept settings.
    manifest : dict
        The experiment, its problems and settings, and the machines that ran it.

    Examples
    --------
    >>> import offpac
    >>> experiment = {"algorithm": "kl", "steps": 1000, "seeds": 2}
    >>> results = offpac.sweep(experiment | {"grid": {"mdp": ["chain:3", "chain:4"]}})
    >>> [result.problem.name for result in results]
    ['chain:3', 'chain:4']
    >>> results.summary[["mdp", "algorithm", "seeds"]]
           mdp algorithm  seeds
    0  chain:3        kl      2
    1  chain:4        kl      2
    """

    cells: tuple[Result, ...]
    manifest: Manifest

    @overload
    def __getitem__(self, index: int) -> Result: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Result, ...]: ...

    def __getitem__(self, index: int | slice) -> Result | tuple[Result, ...]:
        return self.cells[index]

    def __len__(self) -> int:
        return len(self.cells)

    def __add__(self, other: Iterable[Result]) -> tuple[Result, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Result]) -> tuple[Result, ...]:
        return (*other, *self)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell, as in the folder's `summary.csv`.

        The columns are the cell's labels, then `seeds`, `final_return`, `stderr`,
        `optimal_return` and `diverged`. A cell of `pooled` has `instances` in place of `seeds`,
        and also its final `normalised_gap` and `normalised_gap_stderr`. Its means and errors are
        across instances. The final `episode_return` and `value_error` follow, where recorded.
        """
        numbers = pd.DataFrame(map(_summary_row, self))
        return _label_table(self.cells).to_pandas().assign(**numbers)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each cell, seed and step, as in the folder's `curves.parquet`."""
        return pa.concat_tables(curve_tables(self.cells)).to_pandas()

    @cached_property
    def pooled(self) -> "Results":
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

    def select(self, where: Mapping[str, object] | None = None, /, **labels: object) -> "Results":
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
        return self._derived([self[index] for index in chosen], keys)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a results folder, as `Result.save` does for one cell.

        Parameters
        ----------
        folder : str or path
            It need not exist, and it may hold files of your own.
        overwrite : bool
            Whether to replace other results there, and files of yours that have our files' names.

        Examples
        --------
        >>> import offpac
        >>> offpac.sweep({"mdp": "chain:4", "algorithm": "kl", "steps": 1000}).save("chain")
        >>> len(offpac.load_results("chain"))
        1
        """
        from offpac.experiments.output import save_results

        save_results(self, Path(folder).expanduser(), overwrite)

    def _derived(
        self, cells: Sequence[Result], keys: Sequence[str], **changes: object
    ) -> "Results":
        """Other cells of this experiment. Its own figures and analysis may need cells they lack."""
        facts = {**self.manifest, "figures": [], "analysis": None, **changes}
        return collect(cells, keys, facts)

    def _repr_html_(self) -> str:
        from offpac.report.page import notebook_html

        return notebook_html(self.pooled)

    def __repr__(self) -> str:
        pooled = "" if self.pooled is self else f", pooled into {len(self.pooled)}"
        return f"<Results of {len(self)} cells{pooled}>\n{self.pooled.summary}"


def _summary_row(cell: Result) -> dict[str, float]:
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


def _label_table(cells: Sequence[Result]) -> pa.Table:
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


def curve_tables(cells: Sequence[Result]) -> Iterator[pa.Table]:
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


def collect(cells: Sequence[Result], keys: Sequence[str], facts: Mapping[str, object]) -> Results:
    """Results with their manifest. `keys` identify each cell's settings, code and model."""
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
            "algorithm": cell.algorithm,
            "swept": cell.swept,
            "seeds": cell.seeds,
            "steps": int(cell.steps[-1]),
            "evaluations": len(cell.steps),
            "metrics": list(cell.series),
            "snapshots": list(cell.snapshots),
            "diverged": cell.diverged,
            "guaranteed_slopes": cell.guaranteed_slopes,
            "settings": cell.settings,
        }
        | ({"weights": list(cell.weights)} if cell.weights else {})
        for cell, key in zip(cells, keys, strict=True)
    ]
    manifest = {**environment(), **facts, "problems": described, "cells": rows}
    return Results(tuple(cells), cast(Manifest, manifest))
