"""Advancing runs on a known model: sampled steps with their refreshes, or exact steps."""

import functools
import math

import numpy as np

from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.protocol import ExactActor, as_schedule
from offpac.algorithms.regularizers import SoftValues
from offpac.arrays import Array, read_only
from offpac.engine.runs import Runs
from offpac.engine.sampler import sampling_model
from offpac.errors import unknown
from offpac.exact.tables import Tables


def tables_of(runs: Runs) -> Tables:
    """The runs' tables as they stand. The result is good until the runs advance."""
    block, regularizer, mdp = runs.block, runs.algorithm.regularizer, runs.setting.mdp
    assert mdp is not None
    weight = 0.0
    if regularizer is not None:  # a weight that depends on visits has no single value
        schedule = as_schedule(regularizer.weight)
        by_steps = schedule.clock == "steps"
        weight = float(schedule.value(runs.t + 1.0)) if by_steps else math.nan
    return Tables(
        mdp=mdp,
        theta=block.theta[:, runs.row_of],
        q=read_only(block.q),
        policy=runs.policy(block.theta, block.q),
        t=runs.t,
        weight=weight,
        soft=isinstance(regularizer, SoftValues),
        _behavior=functools.partial(_behavior_policy, runs) if runs.algorithm.behavior else None,
        _visits=read_only(block.pair_visits) if runs.counts_visits else None,
        _critic=type(runs.algorithm.critic),
        _regularizer=type(regularizer) if regularizer else None,
        _has_modes=has_modes(runs.algorithm),
    )


def _behavior_policy(runs: Runs) -> Array:
    """Asking for mu must leave no trace in the behavior's tables, even if it writes to them."""
    saved = {key: table.copy() for key, table in runs.tables.items() if key.startswith("behavior.")}
    policy = runs.behavior_policy()
    for key, table in saved.items():
        runs.tables[key][:] = table
    return policy


def advance(runs: Runs, count: int) -> None:
    """Take `count` steps. A part's `refresh` runs at each multiple of its interval, from 0."""
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        if isinstance(runs.algorithm.actor, ExactActor):
            _take_exact_steps(runs, runs.algorithm.actor, count)
            return
        assert runs.setting.mdp is not None
        model, end, intervals = (
            sampling_model(runs.setting.mdp),
            runs.t + count,
            runs.algorithm.refreshes,
        )
        while runs.t < end:
            _refresh(runs, [role for role, every in intervals.items() if runs.t % every == 0])
            due = [every - runs.t % every for every in intervals.values()]
            runs.simulate(model, min([end - runs.t, *due]))


def _refresh(runs: Runs, roles: list[str]) -> None:
    if not roles:
        return
    tables, writable = tables_of(runs), runs.tables | {"critic.q": runs.block.q}
    fresh = {role: getattr(runs.algorithm, role).refresh(tables) for role in roles}
    for role, arrays in fresh.items():
        for name, values in arrays.items():
            if f"{role}.{name}" not in writable:
                raise unknown("table to refresh", f"{role}.{name}", writable)
            writable[f"{role}.{name}"][:] = values


def _take_exact_steps(runs: Runs, actor: ExactActor, count: int) -> None:
    block, step_size = runs.block, as_schedule(actor.step_size)
    for _ in range(count):
        step = step_size.value(runs.t + 1.0) * actor.exact_direction(tables_of(runs))
        step = np.where(block.mask, step, 0.0)
        if block.theta.shape == step.shape:
            block.theta[:] += step
        else:
            np.add.at(block.theta.swapaxes(0, 1), runs.row_of, step.swapaxes(0, 1))
        runs.t += 1
        runs.note_divergence(block.theta)
    block.q[:] = np.where(block.mask, tables_of(runs).exact_q, 0.0)
