"""Carrying on with the cells that the `planner` of version 0.2.0 left part of the way."""

from dataclasses import replace
from functools import partial

from offpac.algorithms.actors import Greedy
from offpac.algorithms.planner import Planner
from offpac.errors import warn
from offpac.experiments.cells import Cell, Experiment
from offpac.store.checkpoints import Checkpoints
from offpac.store.fingerprint import Fingerprint
from offpac.store.migrations.planner_parts import as_agent
from offpac.store.output_folder import Folder


def key_as_parts(cell: Cell) -> str | None:
    """The key that a cell of `planner` had in that version."""
    agent = cell.plan.algorithm
    if type(agent) is not Planner:
        return None
    parts = {"behavior": agent.behavior, "critic": agent.critic, "actor": Greedy()}
    return cell.key_of(Fingerprint(parts, cell.plan.metrics))


def with_begun_planners(experiment: Experiment, folder: Folder, store: Checkpoints) -> Experiment:
    """The experiment with a key of its own for each cell that that planner left part of the way.

    Its curves will come from two planners, so they must never pass for those of today's.
    """
    cells, known = [], store.keys()
    for cell in experiment.cells:
        old = None if folder.overwrite else key_as_parts(cell)
        mixed = replace(cell, begun_as=old)
        is_begun = old and (mixed.key in known or next(store.load(old, False), None))
        cells.append(mixed if is_begun else cell)
    if any(cell.begun_as for cell in cells):
        warn(
            f"{folder.path} was begun with the `planner` of offpac 0.2.0. Today's carries on from "
            "all that it had seen, so the curves come from both. For today's alone, choose another "
            "folder."
        )
    return replace(experiment, cells=cells)


def adopt_begun_planners(experiment: Experiment, store: Checkpoints) -> None:
    """Move the checkpoints of those cells to their keys."""
    for cell in experiment.cells:
        if cell.begun_as and (mdp := cell.plan.mdp):
            convert = partial(as_agent, mask=mdp.mask, discount=mdp.discount)
            store.rename(cell.begun_as, cell.key, convert)
