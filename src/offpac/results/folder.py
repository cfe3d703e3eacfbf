"""The results folder. docs/results.md describes its format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from offpac.errors import InputError
from offpac.mdp.writing import atomic, label_column, policy_frame, write_csv
from offpac.numerics.arrays import Array
from offpac.results.manifest import environment, plain, read_manifest, write_manifest
from offpac.results.result import Problem, Result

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
        return pa.concat_tables(_curve_tables(self.cells)).to_pandas()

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


def _groups(sizes: Iterable[int]) -> Iterator[list[int]]:
    """Consecutive cells, in groups that are large enough to write efficiently."""
    group, rows = [], 0
    for index, size in enumerate(sizes):
        group.append(index)
        if (rows := rows + size) >= _GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def _curve_tables(cells: Sequence[Result]) -> Iterator[Any]:
    labels, sizes = _label_table(cells), [len(c.seeds) * len(c.steps) for c in cells]
    metrics = dict.fromkeys(name for cell in cells for name in cell.series)
    for group in _groups(sizes):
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


def _policy_tables(cells: Sequence[Result]) -> Iterator[Any]:
    def columns(index: int, row: int) -> dict[str, Array]:
        cell, shown = cells[index], cells[index].problem.choices
        state, action = np.nonzero(shown)
        return {
            "cell": np.full(len(state), index),
            "seed": np.full(len(state), cell.seeds[row]),
            "state": texts(cell.problem.states)[state],
            "action": texts(cell.problem.actions)[action],
            "probability": cell.policies[row][shown],
            "theta": cell.theta[row][shown],
            "q": cell.q[row][shown],
            "value": cell.values[row][state],
        }

    def texts(labels: tuple[Any, ...]) -> Array:
        if id(labels) not in known:
            known[id(labels)] = label_column(tuple(map(str, labels)), np.arange(len(labels)))
        return known[id(labels)]

    known: dict[int, Array] = {}
    runs = [(index, row) for index, cell in enumerate(cells) for row in range(len(cell.seeds))]
    for group in _groups(cells[index].problem.choices.size for index, _ in runs):
        pieces = [columns(*runs[i]) for i in group]
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        yield pa.table(
            {k: pa.array(v, pa.string() if v.dtype == object else None) for k, v in joined.items()}
        )


def _write_parquet(tables: Iterator[Any], path: Path) -> None:
    first = next(tables)
    with atomic(path) as partial, pq.ParquetWriter(partial, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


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
            "diverged": cell.diverged,
            "settings": cell.settings,
        }
        for cell, key in zip(cells, keys, strict=True)
    ]
    return Results(tuple(cells), environment() | extra | {"problems": described, "cells": rows})


def write_results(results: Results, folder: Path) -> None:
    """The manifest goes last, so a folder that has one is whole."""
    _write_parquet(_curve_tables(results), folder / "curves.parquet")
    _write_parquet(_policy_tables(results), folder / "policies.parquet")
    write_csv(results.summary, folder / "summary.csv")
    (folder / "policy.csv").unlink(missing_ok=True)
    if len(results) == 1 and len(results[0].diverged) < len(results[0].seeds):
        problem, policy = results[0].problem, results[0].policies[results[0].median_run]
        write_csv(
            policy_frame(problem.states, problem.actions, policy * problem.choices),
            folder / "policy.csv",
        )
    write_manifest(folder, results.manifest)


def load_results(folder: Any) -> Results:
    """Open a results folder."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    try:
        return Results(tuple(_read_cells(folder, manifest)), manifest)
    except (OSError, ValueError, KeyError, IndexError, TypeError) as error:
        raise InputError(
            f"The results in {folder} are damaged ({error}). Run the command that made them again."
        ) from None


def _read_cells(folder: Path, manifest: dict[str, Any]) -> Iterator[Result]:
    metrics = {"step"} | {name for cell in manifest["cells"] for name in cell["metrics"]}
    table = pq.read_table(folder / "curves.parquet", columns=list(metrics))
    curves = {name: table[name].to_numpy() for name in metrics}
    table = pq.read_table(folder / "policies.parquet", read_dictionary=["state", "action"])
    frame = table.to_pandas()
    learned = {name: frame[name].to_numpy() for name in ("probability", "theta", "q", "value")}
    bounds = np.searchsorted(frame["cell"].to_numpy(), np.arange(len(manifest["cells"]) + 1))
    problems: dict[int, Problem] = {}
    first = 0
    for index, cell in enumerate(manifest["cells"]):
        shape, rows = (len(cell["seeds"]), cell["evaluations"]), slice(*bounds[index : index + 2])
        if (number := cell["problem"]) not in problems:
            problems[number] = _read_problem(manifest["problems"][number], frame.iloc[rows])
        shown = problems[number].choices
        tables = {name: np.zeros((shape[0], *shown.shape)) for name in learned}
        for name, values in learned.items():
            tables[name][:, shown] = values[rows].reshape(shape[0], -1)
        span = slice(first, first := first + shape[0] * shape[1])
        yield Result(
            problem=problems[number],
            algorithm=cell["algorithm"],
            settings=cell["settings"],
            seeds=tuple(cell["seeds"]),
            steps=curves["step"][span][: shape[1]],
            series={name: curves[name][span].reshape(shape) for name in cell["metrics"]},
            policies=tables["probability"],
            theta=tables["theta"],
            q=tables["q"],
            values=np.take_along_axis(tables["value"], shown.argmax(1)[None, :, None], 2)[..., 0],
            diverged={int(seed): step for seed, step in cell["diverged"].items()},
            swept=cell["swept"],
        )


def _read_problem(stored: dict[str, Any], rows: Any) -> Problem:
    states, actions = tuple(stored["states"]), tuple(stored["actions"])
    state = pd.Index(map(str, states)).get_indexer(rows["state"])
    action = pd.Index(map(str, actions)).get_indexer(rows["action"])
    choices = np.zeros((len(states), len(actions)), dtype=bool)
    choices[state, action] = True
    numbers: dict[str, Any] = {
        name: float(stored[name]) for name in ("optimal_return", "uniform_return")
    }
    grid = stored["grid"] and tuple(stored["grid"])
    arrays: dict[str, Any] = {
        "states": states,
        "actions": actions,
        "choices": choices,
        "grid": grid,
    }
    return Problem(**stored | numbers | arrays)
