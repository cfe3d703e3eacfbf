"""The results folder. docs/results.md describes its format."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from offpac.errors import InputError
from offpac.mdp.npz import load_arrays
from offpac.mdp.writing import atomic, label_column, policy_frame, write_csv, write_npz
from offpac.numerics.arrays import Array
from offpac.results import manifest as manifests
from offpac.results.collection import Results, curve_tables, row_groups
from offpac.results.manifest import read_manifest, write_manifest
from offpac.results.pooling import pooled_frame
from offpac.results.result import Problem, Result

FILES = (
    "curves.parquet",
    "policies.parquet",
    "summary.csv",
    "policy.csv",
    "pooled.csv",
    "snapshots.npz",
)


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
    for group in row_groups(cells[index].problem.choices.size for index, _ in runs):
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


def write_results(results: Results, folder: Path, before_replacing: Callable[[], None]) -> None:
    """Earlier files stay until all the new ones are written. The manifest is the first to go and
    the last to arrive, so a folder that has one is whole."""
    staging = folder / ".offpac-staging"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        _write_files(results, staging)
        before_replacing()
        (folder / manifests.NAME).unlink(missing_ok=True)
        for name in (*FILES, manifests.NAME):
            if (staging / name).exists():
                os.replace(staging / name, folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_files(results: Results, folder: Path) -> None:
    _write_parquet(curve_tables(results), folder / "curves.parquet")
    _write_parquet(_policy_tables(results), folder / "policies.parquet")
    write_csv(results.summary, folder / "summary.csv")
    if len(results) == 1 and len(results[0].diverged) < len(results[0].seeds):
        problem, policy = results[0].problem, results[0].policies[results[0].median_run]
        frame = policy_frame(problem.states, problem.actions, policy * problem.choices)
        write_csv(frame, folder / "policy.csv")
    if results.manifest.get("pool"):
        write_csv(pooled_frame(results.pooled), folder / "pooled.csv")
    if kept := {f"{i}.{k}": v for i, cell in enumerate(results) for k, v in cell.snapshots.items()}:
        write_npz(kept, folder / "snapshots.npz")
    write_manifest(folder, results.manifest)


def load_results(folder: Any) -> Results:
    """Open a results folder."""
    folder = Path(folder).expanduser()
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
    first, kept = 0, folder / "snapshots.npz"
    snapshots = load_arrays(kept) if any(cell["snapshots"] for cell in manifest["cells"]) else {}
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
            guaranteed_slopes=cell["guaranteed_slopes"],
            snapshots={name: snapshots[f"{index}.{name}"] for name in cell["snapshots"]},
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
