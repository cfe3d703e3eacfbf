"""Advancing runs on a known model: sampled steps with their refreshes, or exact steps."""

import math

import numpy as np

from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.protocol import ExactActor, as_schedule
from offpac.algorithms.regularizers import SoftValues
from offpac.arrays import read_only
from offpac.engine.block import Block
from offpac.engine.runs import Runs
from offpac.errors import unknown
from offpac.exact.tables import Tables


def tables_of(runs: Runs) -> Tables:
    """The runs' tables as they stand. The result is good until the runs advance."""
    regularizer, mdp = runs.algorithm.regularizer, runs.setting.mdp
    assert mdp is not None
    weight = 0.0
    if regularizer is not None:  # a weight that depends on visits has no single value
        schedule = as_schedule(regularizer.weight)
        by_steps = schedule.clock == "steps"
        weight = float(schedule.value(runs.t + 1.0)) if by_steps else math.nan
    theta, q = runs.theta.copy(), read_only(runs.q.copy())
    return Tables(
        mdp=mdp,
        theta=theta,
        q=q,
        policy=runs.policy(theta, q),
        t=runs.t,
        weight=weight,
        soft=isinstance(regularizer, SoftValues),
        _behavior=runs.behavior_policy if runs.algorithm.behavior else None,
        _visits=runs.visits,
        _critic=type(runs.algorithm.critic),
        _regularizer=type(regularizer) if regularizer else None,
        _has_modes=has_modes(runs.algorithm),
    )


def advance(block: Block, count: int) -> None:
    """Take `count` steps. A part's `refresh` runs at each multiple of its interval, from 0."""
    first = block.members[0]
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        if first.algorithm.is_exact:
            for runs in block.members:
                _take_exact_steps(runs, count)
            return
        end, intervals = (
            first.t + count,
            {every for runs in block.members for every in runs.algorithm.refreshes.values()},
        )
        while first.t < end:
            if any(first.t % every == 0 for every in intervals):
                _refresh(block)
            block.simulate(min([end - first.t, *(every - first.t % every for every in intervals)]))


def _refresh(block: Block) -> None:
    for runs in block.members:
        due = [role for role, every in runs.algorithm.refreshes.items() if runs.t % every == 0]
        if not due:
            continue
        tables, writable = tables_of(runs), runs.tables | {"critic.q": runs.q}
        fresh = {role: getattr(runs.algorithm, role).refresh(tables) for role in due}
        for role, arrays in fresh.items():
            for name, values in arrays.items():
                if f"{role}.{name}" not in writable:
                    raise unknown("table to refresh", f"{role}.{name}", writable)
                writable[f"{role}.{name}"][:] = values


def _take_exact_steps(runs: Runs, count: int) -> None:
    actor = runs.algorithm.actor
    assert isinstance(actor, ExactActor)
    step_size = as_schedule(actor.step_size)
    for _ in range(count):
        step = step_size.value(runs.t + 1.0) * actor.exact_direction(tables_of(runs))
        runs.add_to_theta(np.where(runs.mask, step, 0.0))
        runs.t += 1
        runs.note_divergence(runs.theta)
    runs.q[:] = np.where(runs.mask, tables_of(runs).exact_q, 0.0)
