"""Advancing runs on a known model: sampled steps with their refreshes, or exact steps."""

import functools
import math

import numpy as np

from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.part import Schedule
from offpac.algorithms.regularizers import SoftValues
from offpac.algorithms.trace_roles import StateCritic
from offpac.arrays import read_only
from offpac.engine.agent_runs import AgentRuns
from offpac.engine.block import Block
from offpac.engine.climbing import climber
from offpac.engine.exact_step import take_exact_step
from offpac.engine.kinds import AnyBlock, JobRuns
from offpac.engine.lane_chains import lane_chains
from offpac.engine.lane_ratios import lane_ratios
from offpac.engine.runs import Runs
from offpac.errors import unknown
from offpac.exact.linear import Chains
from offpac.exact.tables import Tables


def _weights(runs: Runs, steps: range) -> list[float]:
    """The regularizer's lambda after so many steps. One that depends on visits has no one value."""
    regularizer = runs.algorithm.regularizer
    weight = 0.0 if regularizer is None else regularizer.weight
    if isinstance(weight, Schedule) and weight.clock != "steps":
        return [math.nan] * len(steps)
    return _values(weight, steps)


def _values(rate: float | Schedule, steps: range) -> list[float]:
    if not isinstance(rate, Schedule):
        return [float(rate)] * len(steps)
    return [float(rate.value(t + 1.0)) for t in steps]


def tables_of(runs: JobRuns, chains: Chains | None = None) -> Tables:
    """The runs' tables as they stand. The result is good until the runs advance."""
    if not isinstance(runs, Runs):
        return runs.as_tables()
    regularizer = runs.algorithm.regularizer
    theta, q = runs.theta.copy(), read_only(runs.q.copy())
    earlier = runs.first_tables
    tables = Tables(
        mdp=runs.mdp,
        theta=theta,
        q=q,
        policy=earlier.policy if earlier else runs.policy(theta, q),
        t=runs.t,
        weight=_weights(runs, range(runs.t, runs.t + 1))[0],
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
        _chains=chains,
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


def fill_exact_q(block: Block) -> None:
    """Give an exact actor's runs, which have no critic, the true q of their policies."""
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        for runs in block.cohorts:
            runs.q_table[:] = np.where(runs.mask, tables_of(runs).exact_q, 0.0)


def play(block: AnyBlock, count: int, episodes: int) -> int:
    """`Block.play`, with the refreshes of `advance`."""
    if isinstance(block, AgentRuns):
        return block.play(count, episodes)
    assert isinstance(block, Block)
    if block.refreshes:
        with np.errstate(all="ignore"):  # diverged runs hold NaN
            count = _refresh_for(block, count)
    return block.play(count, episodes)


def _refresh_for(block: Block, count: int) -> int:
    """Run the refreshes that are due, and return how many of `count` steps precede the next."""
    intervals = block.refreshes
    due = [role for role, every in intervals.items() if block.t % every == 0]
    for runs in block.cohorts if due else ():
        _refresh(runs, due)
    return min([count, *(every - block.t % every for every in intervals.values())])


def _refresh(runs: Runs, roles: list[str]) -> None:
    quick = lane_ratios(runs) if "actor" in roles else None
    if quick is None:
        return _ask_parts(runs, roles)
    ratios, doubtful = quick
    _ask_parts(runs, roles if doubtful.any() else [role for role in roles if role != "actor"])
    np.copyto(runs.tables["actor.ratio"], ratios, where=~doubtful[:, None])


def _ask_parts(runs: Runs, roles: list[str]) -> None:
    if not roles:
        return
    chains = lane_chains(runs.recipe) if runs.t else None  # one refresh is not worth compiling for
    tables, writable = tables_of(runs, chains), runs.visible_tables()
    if "critic" not in runs.recipe.features:
        writable["critic.q"] = runs.q_table
    fresh = {role: getattr(runs.algorithm, role).refresh(tables) for role in roles}
    for role, arrays in fresh.items():
        for name, values in arrays.items():
            if f"{role}.{name}" not in writable:
                raise unknown("table to refresh", f"{role}.{name}", writable)
            writable[f"{role}.{name}"][:] = values


def _take_exact_steps(block: Block, count: int) -> None:
    steps = range(block.t, block.t + count)
    rates = [_values(runs.algorithm.actor.step_size, steps) for runs in block.members]
    every_size = np.repeat(rates, [len(runs.seeds) for runs in block.members], axis=0)
    for runs in block.cohorts:
        block.t, sizes, climb = steps.start, every_size[runs.lanes].T.copy(), climber(runs)
        weights = np.array(_weights(runs, steps) if climb else ())
        chains, behind = None if climb else lane_chains(runs.recipe), None
        while block.t < steps.stop:
            if climb:
                done = block.t - steps.start
                taken, behind = climb(sizes[done:], weights[done:])
                block.t += taken
            if block.t < steps.stop:
                take_exact_step(runs, tables_of(runs, chains), sizes[block.t - steps.start], behind)
                block.t += 1
                runs.note_divergence(runs.theta)
