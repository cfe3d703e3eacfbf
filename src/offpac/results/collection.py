"""An experiment's results, and their tidy tables."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from offpac.results.manifest import environment, plain
from offpac.results.pools import pool
from offpac.results.result import Result

_GROUP_ROWS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Results(Sequence[Result]):
    """An experiment's cells, in order. `summary` and `curves` are as in the folder's files."""

    cells: tuple[Result, ...]
    manifest: dict[str, Any]

    def __getitem__(self, index: Any) -> Any:
        return self.cells[index]

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def summary(self) -> Any:
        return (
            _label_table(self.cells)
            .to_pandas()
            .assign(
                seeds=[len(cell.seeds) for cell in self],
                final_return=[cell.final_return for cell in self],
                stderr=[cell.stderr for cell in self],
                optimal_return=[cell.optimal_return for cell in self],
                diverged=[len(cell.diverged) for cell in self],
            )
        )

    @cached_property
    def curves(self) -> Any:
        return pa.concat_tables(curve_tables(self.cells)).to_pandas()

    @cached_property
    def pooled(self) -> tuple[Result, ...]:
        """The cells with their instances pooled: see `pool`. Without instances, just the cells."""
        return pool(self.cells, key) if (key := self.manifest.get("pool")) else self.cells

    def _repr_html_(self) -> str:
        from offpac.report.page import notebook_html

        return notebook_html(self.pooled)

    def __repr__(self) -> str:
        return f"<Results of {len(self)} cells>\n{self.summary}"


def _label_table(cells: Sequence[Result]) -> Any:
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
        if (rows := rows + size) >= _GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def curve_tables(cells: Sequence[Result]) -> Iterator[Any]:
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


def collect(cells: Sequence[Result], keys: Sequence[str], **extra: Any) -> Results:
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
        for cell, key in zip(cells, keys, strict=True)
    ]
    return Results(tuple(cells), environment() | extra | {"problems": described, "cells": rows})
