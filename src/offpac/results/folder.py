"""The results folder. docs/results.md describes its format."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from offpac.arrays import Array
from offpac.errors import InputError, listing, warn
from offpac.formats.writers import label_column, policy_frame, write_csv
from offpac.results.collection import PlainResults, curve_tables, row_groups
from offpac.results.plain_result import PlainResult, Problem
from offpac.results.pools import pooled_frame
from offpac.store.archives import load_arrays, write_npz
from offpac.store.manifest import (
    CELL_FIELDS,
    REPAIR,
    Manifest,
    read_manifest,
    require_unchanged,
    write_manifest,
)
from offpac.store.output_folder import HIDDEN, Folder

COMMAND = "results"  # what a folder's list says wrote them: `train`, `sweep` or `reproduce`
_ARRAYS = "snapshots", "weights", "memory"  # the fields of a result that each have a file
DATA = ("curves.parquet", "policies.parquet", *(f"{kind}.npz" for kind in _ARRAYS))  # to load
TABLES = ("summary.csv", "policy.csv", "pooled.csv")  # made from the data, for people to read


def _policy_tables(cells: Sequence[PlainResult]) -> Iterator[pa.Table]:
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

    def texts(labels: tuple[object, ...]) -> Array:
        if id(labels) not in known:
            known[id(labels)] = label_column(tuple(map(str, labels)), np.arange(len(labels)))
        return known[id(labels)]

    known: dict[int, Array] = {}
    runs = [(index, row) for index, cell in enumerate(cells) for row in range(len(cell.seeds))]
    for group in row_groups(cells[index].problem.choices.size for index, _ in runs):
        pieces = [columns(*runs[i]) for i in group]
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        yield pa.table(
            {k: pa.array(v, pa.string() if v.dtype == object else None) for k, v in joined.items()}
        )


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def tables_of(results: PlainResults) -> dict[str, pd.DataFrame]:
    """Those of `TABLES` that these results have."""
    tables = {"summary.csv": results._shown_summary(for_file=True)}
    first = results.cells[0]
    has_policy = first.problem.states and len(first.diverged) < len(first.seeds)
    if len(results.cells) == 1 and has_policy:
        problem, policy = first.problem, first.policies[first.median_run]
        tables["policy.csv"] = policy_frame(
            problem.states, problem.actions, policy * problem.choices
        )
    if results.manifest.get("pool"):
        tables["pooled.csv"] = pooled_frame(results.pooled.cells)
    return tables


def write_results(results: PlainResults, folder: Path) -> None:
    """Write the data, the tables and the manifest into an empty directory."""
    _write_parquet(curve_tables(results.cells), folder / "curves.parquet")
    _write_parquet(_policy_tables(results.cells), folder / "policies.parquet")
    for name, table in tables_of(results).items():
        write_csv(table, folder / name)
    for kind in _ARRAYS:
        kept = {
            f"{i}.{k}": v
            for i, cell in enumerate(results.cells)
            for k, v in getattr(cell, kind).items()
        }
        if kept:
            write_npz(kept, folder / f"{kind}.npz")
    write_manifest(folder, results.manifest)


def read_folder(folder: str | os.PathLike[str]) -> PlainResults:
    """The results in a folder, once their files are known to be as they were written."""
    files = Folder(Path(folder).expanduser())
    manifest = read_manifest(files.path)
    require_unchanged(files, DATA)
    if "numerics_version" in manifest and not files.entries():
        warn(f"{files.path} has lost its {HIDDEN} directory, so it cannot be checked for damage.")
    with contextlib.suppress(PermissionError):  # a table may be open in Excel
        edited = files.changed(name for name in TABLES if files.locate(name).exists())
        if edited:
            warn(
                f"In {files.path}, {listing(edited)} changed after offpac wrote there. The results "
                "are read from the other files, which are whole."
            )
    return read_results(files, manifest)


def read_results(folder: Folder, manifest: Manifest) -> PlainResults:
    try:
        return PlainResults(tuple(_read_cells(folder, manifest)), manifest)
    except (OSError, ValueError, KeyError, IndexError, TypeError, pa.ArrowException) as error:
        raise InputError(f"The results in {folder.path} are damaged ({error}). {REPAIR}") from None


def _read_cells(folder: Folder, manifest: Manifest) -> Iterator[PlainResult]:
    metrics = {"step"} | {name for cell in manifest["cells"] for name in cell["metrics"]}
    table = pq.read_table(folder.locate("curves.parquet"), columns=list(metrics))
    curves = {name: table[name].to_numpy() for name in metrics}
    table = pq.read_table(folder.locate("policies.parquet"), read_dictionary=["state", "action"])
    frame = table.to_pandas()
    learned = {name: frame[name].to_numpy() for name in ("probability", "theta", "q", "value")}
    bounds = np.searchsorted(frame["cell"].to_numpy(), np.arange(len(manifest["cells"]) + 1))
    problems: dict[int, Problem] = {}
    first = 0
    snapshots, weights, memory = (
        load_arrays(folder.locate(f"{kind}.npz"))
        if any(cell.get(kind) for cell in manifest["cells"])
        else {}
        for kind in _ARRAYS
    )
    for index, cell in enumerate(manifest["cells"]):
        shape, rows = (len(cell["seeds"]), cell["evaluations"]), slice(*bounds[index : index + 2])
        number = cell["problem"]
        if number not in problems:
            problems[number] = _read_problem(manifest["problems"][number], frame.iloc[rows])
        shown = problems[number].choices
        tables = {name: np.zeros((shape[0], *shown.shape)) for name in learned}
        for name, values in learned.items():
            tables[name][:, shown] = values[rows].reshape(shape[0], shown.sum())
        span = slice(first, first + shape[0] * shape[1])
        first = span.stop
        copied: dict[str, Any] = {k: v for k, v in cell.items() if k in CELL_FIELDS}
        yield PlainResult(
            problem=problems[number],
            seeds=tuple(cell["seeds"]),
            steps=curves["step"][span][: shape[1]],
            clock=cell.get("clock", "steps"),
            series={name: curves[name][span].reshape(shape) for name in cell["metrics"]},
            policies=tables["probability"],
            theta=tables["theta"],
            q=tables["q"],
            values=np.take_along_axis(tables["value"], shown.argmax(1)[None, :, None], 2)[..., 0],
            diverged={int(seed): step for seed, step in cell["diverged"].items()},
            snapshots={name: snapshots[f"{index}.{name}"] for name in cell["snapshots"]},
            weights={role: weights[f"{index}.{role}"] for role in cell.get("weights", ())},
            memory={name: memory[f"{index}.{name}"] for name in cell.get("memory", ())},
            _machines=manifest["machines"],
            **copied,
        )


def _read_problem(stored: dict[str, Any], rows: pd.DataFrame) -> Problem:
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
