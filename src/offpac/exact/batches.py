"""The exact values of many policies at once.

Each criterion has a quick method for a whole batch, with a plain bound on its error. A policy for
which that bound misses the tolerance is evaluated alone, with all the care that one policy gets.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from offpac.arrays import Array, average, safe_log
from offpac.errors import InputError
from offpac.exact.bounds import reward_sizes
from offpac.exact.certificate import TOLERANCE, allowance
from offpac.exact.leads import EPSILON, row_error
from offpac.exact.linear import chains_of
from offpac.exact.solution import Solution
from offpac.mdp.criterion import AVERAGE, HORIZON
from offpac.mdp.frontier import unknown_cells
from offpac.mdp.periods import final_values_of, onward_rows
from offpac.mdp.policies import indexed
from offpac.mdp.spans import in_period, lapsed_cells, period_masks
from offpac.sources.mdp import MDP

_MOST_DENSE = 200  # states, up to which the average reward is found by inverting a matrix
_MOST_CONDITION = 1e5  # of that matrix, which leaves the bias ten digits
_DENSE_ENTRIES = 4_000_000  # inverted at once


class _Found(NamedTuple):
    """A row for each policy. A bound is NaN or infinite where the method failed."""

    values: Array
    q: Array
    bounds: Array
    bias: Array | None = None


def evaluate_batch(
    mdp: MDP, policies: Array, entropy: float, alone: Callable[[Array], Solution]
) -> Solution:
    """For checked policies (..., S, A), or with a horizon (..., H, S, A)."""
    leading = policies.shape[: -3 if mdp.horizon else -2]
    flat = policies.reshape(-1, *policies.shape[len(leading) :])
    with np.errstate(all="ignore"):
        if mdp.criterion is HORIZON:
            found = _by_induction(mdp, flat)
        elif mdp.criterion is AVERAGE:
            found = _by_inversion(mdp, flat)
        else:
            found = _by_solving(mdp, flat, entropy)
        largest = np.abs(found.values).reshape(len(flat), -1).max(1)
        is_sure = np.isfinite(largest) & (found.bounds <= allowance(largest, largest, TOLERANCE))
    values, q, bounds, bias = found
    q[..., ~period_masks(mdp)] = -np.inf
    for n in np.flatnonzero(~is_sure):
        try:
            one = alone(flat[n])
        except InputError as error:
            raise InputError(
                f"{indexed('policy', np.unravel_index(n, leading))}: {error}"
            ) from None
        values[n], q[n], bounds[n] = one.values, one.q, one.error_bound
        if bias is not None:
            bias[n] = one.bias

    def shaped(rows: Array) -> Array:
        return rows.reshape(*leading, *rows.shape[1:])

    returns = shaped(average(mdp.start, values[:, 0] if mdp.horizon else values))
    if mdp.unexplored is not None:
        unknown = unknown_cells(mdp)
        values[:, :-1][:, unknown] = q[:, unknown[..., None] & mdp.mask] = np.nan
    if mdp.period is not None:
        values[:, :-1][:, lapsed_cells(mdp)] = np.nan
    return Solution(
        values=shaped(values),
        q=shaped(q),
        policy=policies,
        expected_return=cast(float, returns),
        error_bound=float(bounds.max()),
        bias=None if bias is None else shaped(bias),
        start=mdp._start_text,
        from_costs=mdp.from_costs,
    )


def _rounding(mdp: MDP) -> float:
    """The most that one step of a Bellman equation is off, relative to the size of its terms."""
    return float(EPSILON * (np.diff(mdp.offsets).max() + mdp.n_actions + 6) + 2 * row_error(mdp))


def _by_solving(mdp: MDP, policies: Array, entropy: float) -> _Found:
    """The error is at most the largest residual times the discounted length of an episode."""
    chains, bonus = chains_of(mdp), -entropy * safe_log(policies) if entropy else 0.0
    paid = average(policies, mdp.expected_reward + bonus)
    values, lengths = chains.values(policies, paid, np.ones(mdp.n_states))
    q = mdp.expected_reward + chains.look_ahead(values)
    sizes = average(policies, reward_sizes(mdp) + bonus).max(1) + 2 * np.abs(values).max(1)
    residuals = np.abs(average(policies, q + bonus) - values).max(1) + _rounding(mdp) * sizes
    return _Found(values, q, 1.01 * residuals * lengths.max(1))


def _by_induction(mdp: MDP, policies: Array) -> _Found:
    """Backward from the final values. Each period adds its own rounding."""
    (count, periods, *shape), acts = policies.shape, mdp.mask.any(1)
    values, q = np.empty((count, periods + 1, mdp.n_states)), np.empty(policies.shape)
    values[:, -1], paid, rounding = final_values_of(mdp), np.zeros(count), 0.0
    for period in reversed(range(periods)):
        now, later = in_period(mdp, period), mdp.discount * values[:, period + 1]
        q[:, period] = now.expected_reward + (onward_rows(now) @ later.T).T.reshape(count, *shape)
        values[:, period] = np.where(acts, average(policies[:, period], q[:, period]), later)
        if now is not mdp or period == periods - 1:
            sizes, rounding = reward_sizes(now), max(rounding, _rounding(now))
        paid = np.maximum(paid, average(policies[:, period], sizes).max(1))
    return _Found(values, q, periods * rounding * (paid + np.abs(values).max((1, 2))))


def _by_inversion(mdp: MDP, policies: Array) -> _Found:
    """For a chain with one recurrent class, by the inverse of I - P + 1/S.

    Its mean row is the stationary distribution. Whatever the bias h, each state's gain is between
    the least and the greatest entry of r + P h - h, which bounds the error.
    """
    size, paid = mdp.n_states, average(policies, mdp.expected_reward)
    gain, bias = np.full((len(paid), 1), np.nan), np.full_like(paid, np.nan)
    is_plain = mdp.duration is None and not mdp.terminated.any() and mdp.mask.any(1).all()
    if size <= _MOST_DENSE and is_plain:
        rows = mdp._continuation.toarray().reshape(size, -1, size)
        for part in np.array_split(np.arange(len(paid)), 1 + paid.size * size // _DENSE_ENTRIES):
            matrices = np.eye(size) - np.einsum("nsa,sat->nst", policies[part], rows) + 1 / size
            is_sound = np.linalg.cond(matrices, np.inf) < _MOST_CONDITION
            inverses, sound = np.linalg.inv(matrices[is_sound]), part[is_sound]
            shares, relative = inverses.mean(1), np.einsum("nst,nt->ns", inverses, paid[sound])
            gain[sound, 0] = (shares * paid[sound]).sum(1)
            bias[sound] = relative - (shares * relative).sum(1, keepdims=True)
    q = mdp.expected_reward - gain[..., None] + chains_of(mdp).look_ahead(bias)
    sizes = average(policies, reward_sizes(mdp)).max(1) + 2 * np.abs(bias).max(1)
    bounds = np.abs(average(policies, q) - bias).max(1) + _rounding(mdp) * sizes
    return _Found(gain.repeat(size, 1), q, bounds, bias)
