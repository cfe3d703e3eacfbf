"""Work saved under the keys of earlier releases, and which of it still holds."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq

from offpac.arrays import Array, checksum
from offpac.errors import InputError, warn
from offpac.store import manifest as manifests
from offpac.store.checkpoints import Checkpoints
from offpac.store.fingerprint import Fingerprint
from offpac.store.manifest import Manifest, plain, read_manifest
from offpac.store.migrations.earlier_parts import uncentred
from offpac.store.migrations.first_code import first_digest
from offpac.store.output_folder import Folder

if TYPE_CHECKING:
    from offpac.experiments.cells import Cell, Experiment

_VERSION = "0.1.0"  # of the offpac whose keys have no numerics version


def obstacle(cell: Cell) -> str | None:
    """Why a cell's work from version 0.1.0 is not reused, as a clause that ends a sentence."""
    if cell.fingerprint.has_users_code:
        return "whose work with your own code is not carried on"
    if manifests.NUMERICS_VERSION != 1 or cell.revisions:
        return "whose arithmetic gives other numbers"
    if cell.plan.mdp is None:
        return "which could take one live environment for another"
    if cell.plan.by_episodes:
        return "which could not count episodes"
    if cell.plan.instance:
        return "in which pooled instances shared their random streams"
    return None


def old_key(cell: Cell) -> str | None:
    """The key that a cell had then, if it can be rebuilt and its numbers still hold."""
    if obstacle(cell) or not cell.plan.algorithm.parts:  # there were no agents
        return None
    plan = cell.plan
    try:
        code = first_digest(plan.algorithm.parts.values(), plan.metrics)
    except LookupError:
        return None
    recipe = code, cell.settings, plan.theta, plan.q, plan.debug
    return checksum(_VERSION, plan.digest, plan.points, plan.snapshots, *recipe)


def as_begun(experiment: Experiment, folder: Folder, store: Checkpoints) -> Experiment:
    """The experiment with the `auto` of version 0.1.0, if the folder's work was done by that."""
    known, described = store.keys(), False
    with contextlib.suppress(InputError, IsADirectoryError, KeyError):
        manifest = read_manifest(folder.path)
        known |= {stored["key"] for stored in manifest["cells"]}
        names = {stored["algorithm"] for stored in manifest["cells"]}
        described = "auto" in names and "numerics_version" not in manifest
    if folder.overwrite or not known - {cell.key for cell in experiment.cells}:
        return experiment
    older = {
        cell: replace(cell, plan=replace(cell.plan, algorithm=algorithm))
        for cell in experiment.cells
        if (algorithm := uncentred(cell.plan.algorithm)) is not cell.plan.algorithm
    }
    if not any(described or known & {cell.key, old_key(cell)} for cell in older.values()):
        return experiment
    warn(
        f"{folder.path} was begun with the `auto` of offpac {_VERSION}, and carries on with it. "
        "For today's, choose another folder."
    )
    return replace(experiment, cells=[older.get(cell, cell) for cell in experiment.cells])


class _WithoutAnnotations(Fingerprint):
    """As the second release read a class. From Python 3.14 on, that missed its annotations."""

    @staticmethod
    def annotated(kind: type) -> Iterable[str]:
        return tuple(vars(kind).get("__annotations__", ()))


def adoptable(experiment: Experiment, folder: Folder, store: Checkpoints) -> dict[str, str]:
    """The key of each cell that the folder has sound results or checkpoints for, by its old key."""
    theirs = [cell for cell in experiment.cells if cell.fingerprint.has_users_code]
    keys = {cell.key_of(_WithoutAnnotations(*cell.recipe)): cell.key for cell in theirs}
    moved = {old: new for old, new in keys.items() if old != new}
    return moved | _unversioned(experiment, folder, store)


def _unversioned(experiment: Experiment, folder: Folder, store: Checkpoints) -> dict[str, str]:
    """The same for keys that have no numerics version."""
    try:
        manifest = read_manifest(folder.path)
    except (InputError, IsADirectoryError):
        manifest = None
    if manifest and ("numerics_version" in manifest or "cells" not in manifest):
        manifest = None
    earlier = manifest["cells"] if manifest else []
    known = store.keys() | {stored["key"] for stored in earlier}
    if not known - {cell.key for cell in experiment.cells}:
        return {}
    by_old_key = {old_key(cell): cell for cell in experiment.cells}
    found = {key: cell for key, cell in by_old_key.items() if key in known}
    if manifest and not found.keys() >= {stored["key"] for stored in earlier}:
        found = dict(_described_alike(experiment, folder, manifest)) | found
    for stored in earlier:
        if manifest and stored["key"] in found:
            optimum = float(manifest["problems"][stored["problem"]]["optimal_return"])
            if not _is_optimum(found[stored["key"]], np.array(optimum)):
                del found[stored["key"]]
    return {
        str(key): cell.key
        for key, cell in found.items()
        if store.all_pass(str(key), partial(_has_true_gaps, cell))
    }


def _is_optimum(cell: Cell, values: Array, slack: Array | float = 0.0) -> bool:
    problem = cell.plan.problem
    scale = abs(problem.optimal_return) + 1e-3 * abs(
        problem.optimal_return - problem.uniform_return
    )
    scale = scale if np.isfinite(scale) else abs(problem.optimal_return)
    return bool((abs(values - problem.optimal_return) <= 1e-6 * scale + slack + 1e-12).all())


def _has_true_gaps(cell: Cell, block: Mapping[str, Array]) -> bool:
    """Gaps that were measured from a wrong optimum are not worth keeping."""
    returns, gaps = block["series.expected_return"], block["series.gap"]
    usable = np.isfinite(returns) & ~np.isnan(gaps)
    return _is_optimum(cell, returns[usable] + gaps[usable], 1e-6 * abs(returns[usable]))


def _described_alike(
    experiment: Experiment, folder: Folder, manifest: Manifest
) -> Iterator[tuple[str, Cell]]:
    """Cells of built-in code that the manifest describes, whichever Python made their keys."""
    if _unresolved(manifest["experiment"]) != _unresolved(plain(experiment.source)):
        return
    try:
        steps = pq.read_table(folder.locate("curves.parquet"), columns=["step"])["step"].to_numpy()
    except (OSError, ValueError):
        return
    wanted = {}
    for cell in experiment.cells:
        plan = cell.plan
        if not obstacle(cell):
            recorded = ["expected_return", "gap", *plan.metrics], plan.snapshots
            settings = plain([cell.settings, cell.swept])
            wanted[checksum(plan.digest, plan.points.tolist(), recorded, settings)] = cell
    for stored in manifest["cells"]:
        count, model = stored["evaluations"], manifest["problems"][stored["problem"]]["digest"]
        points, steps = steps[:count].tolist(), steps[count * len(stored["seeds"]) :]
        recorded = stored["metrics"], bool(stored["snapshots"])
        settings = [stored["settings"], stored["swept"]]
        description = checksum(model, points, recorded, settings)
        if description in wanted:
            yield stored["key"], wanted[description]


def _unresolved(source: dict[str, Any]) -> list[object]:
    """What an experiment says of the things that a manifest does not record for each cell."""
    said = []
    for layer in (source, *source.get("variants", ())):
        given = {key: layer[key] for key in ("theta", "q", "metrics") if key in layer}
        if given:
            said.append((layer.get("name"), given))
    return list(said)
