"""Advancing runs on a known model: sampled steps with their refreshes, or exact steps."""

import functools
import math

import numpy as np

from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.part import as_schedule
from offpac.algorithms.regularizers import SoftValues
from offpac.algorithms.trace_roles import StateCritic
from offpac.arrays import read_only
from offpac.engine.agent_runs import AgentRuns
from offpac.engine.block import Block
from offpac.engine.exact_step import take_exact_step
from offpac.engine.kinds import AnyBlock, JobRuns
from offpac.engine.runs import Runs
from offpac.errors import unknown
from offpac.exact.tables import Tables


def tables_of(runs: JobRuns) -> Tables:
    """The runs' tables as they stand. The result is good until the runs advance."""
    if not isinstance(runs, Runs):
        return runs.as_tables()
    regularizer, weight = runs.algorithm.regularizer, 0.0
    if regularizer is not None:  # a weight that depends on visits has no single value
        schedule = as_schedule(regularizer.weight)
        by_steps = schedule.clock == "steps"
        weight = float(schedule.value(runs.t + 1.0)) if by_steps else math.nan
    theta, q = runs.theta.copy(), read_only(runs.q.copy())
    earlier = runs.first_tables
    tables = Tables(
        mdp=runs.mdp,
        theta=theta,
        q=q,
        policy=earlier.policy if earlier else runs.policy(theta, q),
        t=runs.t,
        weight=weight,
        soft=isinstance(regularizer, SoftValues),
        _behavior=runs.behavior_policy if runs.algorithm.behavior else None,
        _visits=runs.visits,
        _critic=type(runs.algorithm.critic),
        _regularizer=type(regularizer) if regularizer else None,
        _has_modes=has_modes(runs.algorithm),
        _own=lambda: {name: np.array(table) for name, table in runs.visible_tables().items()},
        _features=runs.recipe.features.get("critic"),
        _by_state=isinstance(runs.algorithm.critic, StateCritic),
        _earlier=earlier,
    )
    if runs.recipe.is_steady and earlier is None:
        runs.first_tables = tables
    return tables


def advance(block: AnyBlock, count: int) -> None:
    """Take `count` steps. A part's `refresh` runs at each multiple of its interval, from 0."""
    if not isinstance(block, Block):
        return block.simulate(count)
    algorithm, end = block.members[0].algorithm, block.t + count
    take = functools.partial(_take_exact_steps, block) if algorithm.is_exact else block.simulate
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        while block.t < end:
            take(_refresh_for(block, end - block.t))
        for runs in block.cohorts if algorithm.is_exact else ():
            runs.q_table[:] = np.where(runs.mask, tables_of(runs).exact_q, 0.0)


def play(block: AnyBlock, count: int, episodes: int) -> int:
    """`Block.play`, with the refreshes of `advance`."""
    if isinstance(block, AgentRuns):
        return block.play(count, episodes)
    assert isinstance(block, Block)
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        return block.play(_refresh_for(block, count), episodes)


def _refresh_for(block: Block, count: int) -> int:
    """Run the refreshes that are due, and return how many of `count` steps precede the next."""
    intervals = block.members[0].algorithm.refreshes
    due = [role for role, every in intervals.items() if block.t % every == 0]
    for runs in block.cohorts if due else ():
        _refresh(runs, due)
    return min([count, *(every - block.t % every for every in intervals.values())])


def _refresh(runs: Runs, roles: list[str]) -> None:
    tables, writable = tables_of(runs), runs.visible_tables()
    if "critic" not in runs.recipe.features:
        writable["critic.q"] = runs.q_table
    fresh = {role: getattr(runs.algorithm, role).refresh(tables) for role in roles}
    for role, arrays in fresh.items():
        for name, values in arrays.items():
            if f"{role}.{name}" not in writable:
                raise unknown("table to refresh", f"{role}.{name}", writable)
            writable[f"{role}.{name}"][:] = values


def _take_exact_steps(block: Block, count: int) -> None:
    schedules = [as_schedule(runs.algorithm.actor.step_size) for runs in block.members]
    widths = [len(runs.seeds) for runs in block.members]
    for _ in range(count):
        sizes = np.repeat([schedule.value(block.t + 1.0) for schedule in schedules], widths)
        for runs in block.cohorts:
            take_exact_step(runs, tables_of(runs), sizes[runs.lanes])
        block.t += 1
        for runs in block.cohorts:
            runs.note_divergence(runs.theta)
