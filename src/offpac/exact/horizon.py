"""A finite horizon, by backward induction.

From the final values v_H, each earlier period has q_t = r + gamma P v_(t+1), and v_t is the best of
those or the policy's mean. There is no iteration, so the only error is rounding, which is bounded
from the sizes of the terms. Where outcomes change with the period, each pair looks up its span.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from offpac.arrays import Array, average, read_only, uniform_policy
from offpac.exact.bounds import reward_sizes
from offpac.exact.certificate import TOLERANCE, require_held, warn_if_rough
from offpac.exact.leads import EPSILON, row_error, row_sums, row_times
from offpac.exact.linear import compiled_rows
from offpac.exact.solution import Solution
from offpac.jit.hints import borrow, select
from offpac.mdp.frontier import unknown_cells
from offpac.mdp.model import once_per_model
from offpac.mdp.periods import final_values_of, onward_rows
from offpac.mdp.spans import lapsed_cells, require_room, spans_as_pairs, spans_in
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP

_SHORT = 32  # terms, up to which a plain sum is accurate enough


def _mean_ahead(rows: tuple[Array, Array, Array], pair: int, following: Array) -> float:
    """P v for one pair. Equal roundings add up in a long row, so that gets Kahan's summation."""
    (offsets, columns, flows), total, lost = rows, 0.0, 0.0
    first, last = np.uint64(offsets[np.uint64(pair)]), np.uint64(offsets[np.uint64(pair + 1)])
    if last - first <= np.uint64(_SHORT):
        return row_times(rows, pair, following)
    for k in range(first, last):
        term = flows[k] * following[np.uint32(columns[k])] - lost
        lost, total = ((total + term) - total) - term, total + term
    return total


@compiled
def _look_ahead(rows: tuple[Array, Array, Array], following: Array, ahead: Array) -> None:
    rows, following = borrow(rows), borrow(following)
    for pair in range(len(ahead)):
        ahead[pair] = _mean_ahead(rows, pair, following)


@compiled
def _span_values(
    rows: tuple[Array, Array, Array], reward: Array, discount: float, following: Array, spans: Array
) -> Array:
    rows, following, q = borrow(rows), borrow(following), np.empty(len(spans))
    for pair, span in enumerate(spans):
        if span < 0:
            q[pair] = -np.inf
        else:
            q[pair] = reward[span] + discount * _mean_ahead(rows, span, following)
    return q


@once_per_model
def _by_span(mdp: MDP) -> MDP:
    return _rescaled(spans_as_pairs(mdp))


def _action_values(mdp: MDP, period: int, following: Array) -> Array:
    """A period's q, from the next one's values."""
    if mdp.period is not None:
        sums, spans = _by_span(mdp), spans_in(mdp, period)
        rows, reward = compiled_rows(onward_rows(sums)), sums.expected_reward.ravel()
        return _span_values(rows, reward, mdp.discount, following, spans).reshape(mdp.mask.shape)
    ahead = np.empty(mdp.mask.shape)
    _look_ahead(compiled_rows(onward_rows(mdp)), following, ahead.ravel())
    return np.where(mdp.mask, mdp.expected_reward + mdp.discount * ahead, -np.inf)


class _Schedule(Solution):
    """Its tables for every period and action are made only if they are asked for."""

    def __init__(self, mdp: MDP, values: Array, bound: float, **known: Array) -> None:
        found = float(mdp.start @ values[0])
        if mdp.unexplored is not None:
            unknown = unknown_cells(mdp)
            values[:-1][unknown] = np.nan
            if "choices" in known:
                known["choices"][unknown] = -1
        if mdp.period is not None:
            values[:-1][lapsed_cells(mdp)] = np.nan
        vars(self).update(known, values=values, expected_return=found, error_bound=bound)
        vars(self).update(start=mdp._start_text, from_costs=mdp.from_costs, _mdp=mdp)

    @cached_property
    def q(self) -> Array:
        mdp = vars(self)["_mdp"]
        require_room(mdp, mdp.n_actions, "Each action's value")
        return np.stack([_action_values(mdp, *each) for each in enumerate(self.values[1:])])

    @cached_property
    def policy(self) -> Array:
        mdp = vars(self)["_mdp"]
        require_room(mdp, mdp.n_actions, "Each action's probability")
        policy = np.asarray(1.0 * (self.choices[..., None] == np.arange(mdp.n_actions)))
        period, state = np.nonzero(unknown_cells(mdp))  # where no action is known to be best
        policy[period, state] = uniform_policy(mdp.mask)[state]
        return policy


@compiled
def _induct(
    rows: tuple[Array, Array, Array], reward: Array, discount: float, values: Array, choices: Array
) -> None:
    """`reward` is -inf for an unavailable action. A state with none stays where it is."""
    rows, values, (n_states, n_actions) = borrow(rows), borrow(values), reward.shape
    for period in range(len(choices) - 1, -1, -1):
        following = values[period + 1]
        for state in range(n_states):
            best, choice = -np.inf, -1
            for action in range(n_actions):
                ahead = _mean_ahead(rows, state * n_actions + action, following)
                q = reward[state, action] + discount * ahead
                best, choice = select(q > best, q, best), select(q > best, action, choice)
            values[period, state] = best if choice >= 0 else discount * following[state]
            choices[period, state] = choice


@np.errstate(all="ignore")
def _induct_by_span(mdp: MDP, values: Array, choices: Array) -> None:
    """A state with no action in a period either stays for ever, or cannot be entered then."""
    states = np.arange(mdp.n_states)
    for period in reversed(range(len(choices))):
        q = _action_values(mdp, period, values[period + 1])
        choice = q.argmax(1)
        best = q[states, choice]
        idle = np.flatnonzero(best == -np.inf)
        if len(idle):  # or its values overflowed, which is refused later
            idle = idle[(spans_in(mdp, period).reshape(q.shape)[idle] < 0).all(1)]
            choice[idle], best[idle] = -1, mdp.discount * values[period + 1, idle]
        values[period], choices[period] = best, choice


def _rescaled(mdp: MDP) -> MDP:
    """The model with rows that sum to 1 within rounding, since an excess grows every period."""
    if mdp.period is not None or row_error(mdp) <= 4 * EPSILON:
        return mdp
    sums = np.repeat(row_sums(mdp).ravel(), np.diff(mdp.offsets))
    return replace(mdp, probability=mdp.probability / sums)


def _blank_values(mdp: MDP) -> Array:
    require_room(mdp, 1, "A value")
    values = np.empty(((mdp.horizon or 0) + 1, mdp.n_states))
    values[-1] = final_values_of(mdp)
    return values


def solve_horizon(mdp: MDP, tolerance: float) -> Solution:
    mdp, values = _rescaled(mdp), _blank_values(mdp)
    choices = np.empty((len(values) - 1, mdp.n_states), np.int16)
    sums = mdp if mdp.period is None else _by_span(mdp)
    reward = read_only(np.where(sums.mask, sums.expected_reward, -np.inf))
    if mdp.period is None:
        _induct(compiled_rows(onward_rows(mdp)), reward, mdp.discount, values, choices)
    else:
        _induct_by_span(mdp, values, choices)
    largest, sizes = _largest(mdp, values), reward_sizes(sums)
    with np.errstate(over="ignore"):  # a reward so low that its action is never near the best
        matters = reward + 1e-12 * sizes >= -3 * largest
    return _bounded(mdp, values, largest, matters * sizes, tolerance, choices=choices)


def evaluate_horizon(mdp: MDP, policy: Array) -> Solution:
    """`policy` is (H, S, A)."""
    mdp, values, acts = _rescaled(mdp), _blank_values(mdp), mdp.mask.any(1)
    weights = policy.max(0) if mdp.period is None else np.zeros(_by_span(mdp).mask.shape)
    with np.errstate(all="ignore"):
        for period in reversed(range(len(policy))):
            mean = average(policy[period], _action_values(mdp, period, values[period + 1]))
            values[period] = np.where(acts, mean, mdp.discount * values[period + 1])
            if mdp.period is not None:
                weights.flat[spans_in(mdp, period)[policy[period].ravel() > 0]] = 1.0
    rewards = weights * reward_sizes(mdp if mdp.period is None else _by_span(mdp))
    return _bounded(mdp, values, _largest(mdp, values), rewards, TOLERANCE, policy=policy)


def _largest(mdp: MDP, values: Array) -> float:
    extremes = np.array([values.max(), -values.min()])
    require_held(mdp, extremes)
    return float(extremes.max())


def _bounded(
    mdp: MDP, values: Array, largest: float, rewards: Array, tolerance: float, **known: Array
) -> Solution:
    """`rewards` (S, A) is the most that each pair's reward adds to a value, or each span's."""
    sums = mdp if mdp.period is None else _by_span(mdp)
    steps = min(len(values) - 1, 1 / max(1 - mdp.discount, 1e-300))
    longest = int(np.diff(sums.offsets).max())
    relative = EPSILON * (min(longest, _SHORT) + 6) / 2 + row_error(sums)
    paid = rewards.max()
    if "policy" in known:
        totals = known["policy"].sum(2)
        relative += EPSILON * mdp.n_actions + np.abs(totals[totals > 0] - 1).max()
        paid = rewards.sum(1).max() if mdp.period is None else paid
    bound = float(steps * relative * largest + steps * relative * paid)
    return warn_if_rough(_Schedule(mdp, values, bound, **known), tolerance, largest)
