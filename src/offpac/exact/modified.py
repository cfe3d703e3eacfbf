"""Modified policy iteration, for large discounted models that never end.

Greedy steps alternate with rough evaluations of the chosen policy: by Gauss-Seidel sweeps for as
long as those are quick, and then by BiCGSTAB around them. It stops when a greedy step moves no
value by more than 0.9 tolerance (1 - gamma), so that every value is within the tolerance of the
optimum, or else by no more than rounding. It gives up where policy iteration would be quicker.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import linalg

from offpac.arrays import Array, over_actions
from offpac.exact.chosen_rows import Rows, copy_row, room_for, typical_reach
from offpac.exact.leads import row_times
from offpac.exact.linear import Solved, compiled_rows
from offpac.exact.policy_iteration import Optimum
from offpac.jit.hints import borrow, select
from offpac.numerics.blas import one_blas_thread
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP

LARGE = 2_000  # states, above which it is worth trying
_QUICK = 0.6  # the most of a change that may be left after three more sweeps
_BUDGET = 64, 400  # pairs of sweeps for BiCGSTAB, on the narrowest chains and on the widest
_PATIENCE = 5  # greedy steps in which the residual must halve


class _Chosen(NamedTuple):
    """Each state's action, with its row of G and its reward.

    `tries` is how often it is taken, discounted, until it leaves the state. It is ahead of every
    other action by at least `margin`.
    """

    action: Array
    rows: Rows
    paid: Array
    tries: Array
    margin: Array


@compiled
def _mean_rewards(offsets: Array, chances: Array, rewards: Array, means: Array) -> None:
    for pair in range(len(means)):
        total = 0.0
        for k in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])):
            total += chances[k] * rewards[k]
        means[pair] = total if offsets[pair + 1] > offsets[pair] else -math.inf


@compiled
def _choose(
    rows: Rows, reward: Array, discount: float, values: Array, chosen: _Chosen, best: Array
) -> int:
    """Act greedily, and put the new values in `best`. Returns the number of changed choices.

    `reward` is -inf for an unavailable action. A state with a margin left need not look at its
    other actions (Hastings 1976).
    """
    rows, values, (choice, own, paid, tries, margin) = borrow(rows), borrow(values), borrow(chosen)
    (n_states, n_actions), changed, looks_ahead = reward.shape, 0, choice[0] >= 0
    for state in range(n_states):
        if margin[state] > 0:
            best[state] = paid[state] + row_times(own, 2 * state, values)
            continue
        greedy, top, second = 0, -math.inf, -math.inf
        for action in range(n_actions):
            q = reward[state, action]
            if looks_ahead:  # the first values are 0
                q += discount * row_times(rows, state * n_actions + action, values)
            greedy = select(q > top, action, greedy)
            top, second = max(top, q), max(second, min(top, q))
        best[state], margin[state] = top, top - second
        if greedy != choice[state]:
            choice[state], paid[state], changed = greedy, reward[state, greedy], changed + 1
            stays = copy_row(rows, state * n_actions + greedy, discount, own, state)
            tries[state] = 1 / (1 - stays)
    return changed


@compiled
def _sweep(
    rows: Rows, tries: Array, paid: Array, extra: float, values: Array, back: bool
) -> tuple[float, float]:
    """Sweep values = paid + extra + G values, in place. Returns the changes' span and mean."""
    rows, values, size = borrow(rows), borrow(values), len(values)
    low, high, total = math.inf, -math.inf, 0.0
    for i in range(size):
        state = size - 1 - i if back else i
        at = np.uint64(state)
        change = (paid[at] + extra - values[at] + row_times(rows, 2 * state, values)) * tries[at]
        values[at] += change
        low, high, total = min(low, change), max(high, change), total + change
    return high - low, total / size


def _by_sweeps(
    chosen: _Chosen, discount: float, start: Array, drift: float, enough: float
) -> Array | None:
    """Values with a residual of about `enough`, or None as soon as sweeps prove slow.

    The error's constant part would fade only by the discount. So the values are kept less a
    constant, which is the worth of an `extra` reward that is steered to stop their `drift`.
    """
    values, extra, spans = start.copy(), -drift, [math.inf] * 3
    while True:
        span, drift = _sweep(chosen.rows, chosen.tries, chosen.paid, extra, values, False)
        extra -= drift / 2  # a sweep hands on about twice as much as one step
        if span <= 2 * enough:
            return np.asarray(values - extra / (1 - discount))
        if not span < _QUICK * spans[-3]:
            return None
        spans.append(span)


class _Krylov:
    """Values as the fixed point of a sweep in each direction, by BiCGSTAB.

    All its evaluations together get about as long as an elimination would take.
    """

    def __init__(self, chosen: _Chosen) -> None:
        self._chosen = chosen
        self._left = int(np.clip(4 * typical_reach(chosen.rows), *_BUDGET))

    def _swept(self, paid: Array, values: Array) -> Array:
        values, self._left = values.copy(), self._left - 1
        for back in (False, True):
            _sweep(self._chosen.rows, self._chosen.tries, paid, 0.0, values, back)
        return values

    def evaluate(self, start: Array, enough: float) -> Array | None:
        """Values with a residual of about `enough`, or None if the time is up."""
        paid, zeros, shape = self._chosen.paid, np.zeros_like(start), (len(start), len(start))
        change = self._swept(paid, start) - start
        scale = np.abs(change).max()
        if scale <= enough:
            return np.asarray(start + change)
        if self._left < 2:
            return None
        system = linalg.LinearOperator(shape, lambda x: x - self._swept(zeros, x), dtype=float)
        share, steps = max(0.5 * enough / scale, 1e-12), self._left // 2
        with one_blas_thread():
            step, failure = linalg.bicgstab(system, change / scale, rtol=share, maxiter=steps)
        return None if failure > 0 else self._swept(paid, start + scale * step)


def _nothing_chosen(mdp: MDP) -> _Chosen:
    size = mdp.n_states
    rows = room_for(over_actions(np.maximum, np.diff(mdp._continuation.indptr).reshape(size, -1)))
    return _Chosen(np.full(size, -1), rows, np.empty(size), np.empty(size), np.zeros(size))


@np.errstate(all="ignore")
def modified_policy_iteration(mdp: MDP, tolerance: float) -> Optimum | None:
    """Partial evaluations between greedy steps. None if the model is not of that kind."""
    if mdp.n_states <= LARGE or mdp.discount == 1 or mdp.terminated.any():
        return None
    if not over_actions(np.logical_or, mdp.mask).all():
        return None
    size, rows, reward = mdp.n_states, compiled_rows(mdp._continuation), np.empty(mdp.mask.shape)
    _mean_rewards(mdp.offsets, mdp.probability, mdp.reward, reward.ravel())
    chosen, values, best = _nothing_chosen(mdp), np.zeros(size), np.empty(size)
    goal = max(0.9 * tolerance * (1 - mdp.discount), 8e-15 * mdp.reward_bound / (1 - mdp.discount))
    residuals, krylov = [math.inf] * _PATIENCE, None
    while True:
        changed = _choose(rows, reward, mdp.discount, values, chosen, best) / size
        change = best - values
        low, high = change.min(), change.max()
        residual = max(high, -low)
        if residual <= goal:
            return Optimum(np.arange(size) * mdp.n_actions + chosen.action, Solved(values, False))
        if not residual < max(residuals[-_PATIENCE:]) / 2:
            return None
        residuals.append(residual)
        enough = max((high - low) * min(0.1, changed), 0.7 * goal)  # closer as choices settle
        drift = mdp.discount * change.mean()
        found = None if krylov else _by_sweeps(chosen, mdp.discount, best, drift, enough)
        if found is None:
            krylov = krylov or _Krylov(chosen)
            found = krylov.evaluate(best, enough)
        if found is None:
            return None
        chosen.margin[:] -= np.ptp(found - values)
        values = found
