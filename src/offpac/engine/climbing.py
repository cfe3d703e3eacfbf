"""Many steps of a built-in exact actor in one compiled call, on a small model.

The result is that of `exact_step.py`, to rounding. A run's step that is doubtful, in the sense of
`lane_chains.py`, or that gives no finite number, is left for it to take.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offpac.algorithms.exact_actors import ExpectedUpdate, NaturalPolicyGradient, PolicyGradient
from offpac.algorithms.regularizers import SoftValues
from offpac.arrays import Array, uniform_policy
from offpac.engine.lane_chains import (
    LANES,
    ZEROS,
    Layout,
    factor,
    find_values,
    find_visits,
    gather,
    in_lanes,
    kernel,
    lane_chains,
    scatter,
)
from offpac.engine.recipe import Recipe
from offpac.engine.runs import Runs
from offpac.exact.gradients import direction
from offpac.jit.intrinsics import select
from offpac.numerics.functions import exp, log

# What weights the states: nothing, given weights, the occupancy, or the occupancy's shares.
_NATURAL, _GIVEN, _GRADIENT, _SHARES = range(4)
_LEAST_LOG = -700.0  # of a probability. Below it, whether NumPy's is 0 decides a soft advantage


class _Task(NamedTuple):
    kind: int
    soft: bool
    discount: float
    rewards: Array
    uniform: Array  # the uniform policy, which is 0 for unavailable actions
    weighting: Array  # the given weights, or else the start


def _softmax(
    task: _Task, logits: Array, policy: Array, log_pi: Array, begin: int, end: int
) -> None:
    top, total = -math.inf, 0.0
    for pair in range(begin, end):
        top = max(top, select(task.uniform[pair] > 0, logits[pair], -math.inf))
    for pair in range(begin, end):
        policy[pair] = select(task.uniform[pair] > 0, exp(logits[pair] - top), 0.0)
        total += policy[pair]
    total = max(total, 1.0)  # for a state with no action
    shift = log(total) if task.soft else 0.0
    for pair in range(begin, end):
        policy[pair] /= total
        own = logits[pair] - top - shift
        own = select(own < _LEAST_LOG, math.nan, own)
        log_pi[pair] = select(task.soft & (task.uniform[pair] > 0), own, 0.0)


def _step(layout: Layout, task: _Task, weight: float, room: Array) -> None:
    """Move the logits in `room[0]` by the step sizes in `room[1]`, which become the checks."""
    logits, size, policy = in_lanes(room, 0), in_lanes(room, 1), in_lanes(room, 2)
    log_pi, values, weighting = in_lanes(room, 3), in_lanes(room, 4), in_lanes(room, 5)
    links, pivots, q = in_lanes(room, 6), in_lanes(room, 7), in_lanes(room, 8)
    n_states = len(task.weighting)
    n_actions = len(task.rewards) // n_states
    for state in range(n_states):
        begin, paid = state * n_actions, 0.0
        _softmax(task, logits, policy, log_pi, begin, begin + n_actions)
        for pair in range(begin, begin + n_actions):
            q[pair] = task.rewards[pair] - weight * log_pi[pair]
            paid += policy[pair] * q[pair]
        values[state], weighting[state] = paid, task.weighting[state]
    check = factor(layout, policy, task.discount, in_lanes(room, ZEROS), links, pivots)
    find_values(layout, links, pivots, values)
    if task.kind >= _GRADIENT:
        find_visits(layout, links, pivots, weighting, False)
    total = 0.0
    for state in range(n_states):
        total += weighting[state]
    scale = select(task.kind == _SHARES, 1 / total, 1.0)
    kl = 0.0 if task.soft else weight
    weighted_kl, even_kl = (0.0, kl / n_states) if task.kind == _GRADIENT else (kl, 0.0)
    for state in range(n_states):
        begin, most, likeliest, mean = state * n_actions, 0.0, 0.0, 0.0
        for pair in range(begin, begin + n_actions):
            ahead = 0.0
            for k in range(layout.offsets[pair], layout.offsets[pair + 1]):
                ahead += layout.flows[k] * values[layout.columns[k]]
            q[pair] += task.discount * ahead
            likeliest = select(policy[pair] > most, q[pair], likeliest)
            most = max(most, policy[pair])
        for pair in range(begin, begin + n_actions):
            mean += policy[pair] * (q[pair] - likeliest)  # as in `Tables.advantage`
        for pair in range(begin, begin + n_actions):
            uniform, change = task.uniform[pair], q[pair] - likeliest - mean
            if task.kind != _NATURAL:
                share = scale * weighting[state]
                change = direction(
                    operator.mul, share, policy[pair], change, uniform, weighted_kl, even_kl
                )
            logits[pair] += select(uniform > 0, size[0] * change, 0.0)
            check += logits[pair]
    size[0] = check + total


def _climb(
    layout: Layout,
    task: _Task,
    theta: Array,
    sizes: Array,
    weights: Array,
    room: Array,
    doubtful: Array,
) -> int:
    for step in range(len(sizes)):
        sound = True
        for first in range(0, len(theta), LANES):
            gather(theta, first, room, 0)
            for lane in range(LANES):
                room[1, lane] = sizes[step, min(first + lane, len(theta) - 1)]
            _step(layout, task, weights[step], room)
            sound &= scatter(room, 0, theta, first, doubtful)
        if not sound:
            return step
    return len(sizes)


@functools.lru_cache(maxsize=32)
def _task_of(recipe: Recipe) -> _Task | None:
    actor, mdp = recipe.algorithm.actor, recipe.setting.mdp
    assert mdp is not None
    kinds: dict[type, int] = {PolicyGradient: _GRADIENT, NaturalPolicyGradient: _NATURAL}
    kind = kinds.get(type(actor))
    weighting: object = mdp.start
    if type(actor) is ExpectedUpdate and not callable(actor.weighting):
        if not isinstance(actor.weighting, str):
            kind, weighting = _GIVEN, actor.weighting
        elif actor.weighting == "uniform":
            kind, weighting = _GIVEN, uniform_policy(~mdp.terminal)
        elif actor.weighting == "occupancy":
            kind = _SHARES
    if kind is None or recipe.grouped or recipe.features:
        return None
    tables = mdp.expected_reward, uniform_policy(mdp.mask), weighting
    soft = isinstance(recipe.algorithm.regularizer, SoftValues)
    return _Task(kind, soft, float(mdp.discount), *(np.array(t, float).ravel() for t in tables))


def climber(runs: Runs) -> Callable[[Array, Array], tuple[int, Array]] | None:
    """What takes these runs' steps, given contiguous sizes (steps, runs) and lambdas (steps,).

    It returns how many steps all the runs took. If that is not every step, it also marks the runs
    that have yet to take the next.
    """
    chains = lane_chains(runs.recipe)
    task = chains and _task_of(runs.recipe)
    if chains is None or task is None:
        return None

    def climb(sizes: Array, weights: Array) -> tuple[int, Array]:
        theta, behind = runs.theta.copy(), np.zeros(len(runs.seeds), dtype=bool)
        flat = theta.reshape(len(theta), -1)
        taken = kernel(_climb)(chains.layout, task, flat, sizes, weights, chains.room, behind)
        runs.theta[:] = theta
        return taken, behind

    return climb
