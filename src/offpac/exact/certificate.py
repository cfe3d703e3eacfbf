"""Checking a policy's values against the model, whatever method found them.

A result is returned with a limit on its error that `bounds.py` has proved. If that limit is above
the tolerance, a safer method is tried, and last of all long decimals. If none gets there, the best
result has a warning, or is refused if even its first digits are in doubt.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from offpac.arrays import Array, average
from offpac.errors import InputError, listing, warn
from offpac.exact import bounds, decimals
from offpac.exact.leads import EPSILON, SLACK, Leads, leads_of, mean_of, rises_of, row_sums
from offpac.exact.linear import RESIDUAL, Solved, Unsolved, chains_of
from offpac.exact.options import Task
from offpac.exact.policy_iteration import Optimum, overflow_error
from offpac.exact.solution import Solution
from offpac.mdp.criterion import TOTAL
from offpac.sources.mdp import MDP

TOLERANCE = 1e-8
_LARGE = 1e4  # above this size a tolerance grows with the value, since floats have 16 digits
_SMALL = 300  # states, up to which each value is held to its own size, and not to the largest's
_MOST_DOUBT = 1e-4  # of the largest value, past which a result is refused
_BUDGETS = 1e7, 1e5  # for long decimals: to meet the tolerance, and only to sharpen small values


def name_states(mdp: MDP, chosen: Array) -> str:
    """The labels of the first few marked states, for a message."""
    return listing(mdp.states[state] for state in np.flatnonzero(chosen)[:20])


def _sizes(values: Array) -> Array:
    return np.where(np.isfinite(values), np.abs(values), 0.0)


def allowance(sizes: Array, largest: Array, tolerance: float) -> Array:
    """The error that values may have. It shrinks if all are small, and grows for large ones."""
    return np.asarray(tolerance * np.maximum(np.minimum(1.0, largest), sizes / _LARGE))


def is_within(errors: Array, values: Array, tolerance: float) -> bool:
    """Whether the errors meet the tolerance."""
    sizes = _sizes(values)
    scale = sizes if len(sizes) <= _SMALL else sizes.max()
    return bool((errors <= allowance(scale, sizes.max(), tolerance)).all())


def least_of(limits: Iterable[Array], values: Array, tolerance: float) -> Array:
    """The least of some limits on the errors of `values`, going no further than is needed."""
    errors = np.where(np.isfinite(values), np.inf, 0.0)
    for limit in limits:
        errors = np.fmin(errors, limit)
        if is_within(errors, values, tolerance):
            break
    return errors


@dataclass(frozen=True, eq=False)
class Certificate:
    """A solution with a proven `error_bound`. If it is `final`, no other method need be tried."""

    solution: Solution
    final: bool


def meets(solution: Solution, tolerance: float, largest: float | None = None) -> bool:
    """Whether a solution needs no warning. `largest` is the size of its values, if known."""
    size = _sizes(solution.values).max() if largest is None else largest
    return bool(solution.error_bound <= tolerance * max(1.0, size / _LARGE))


def warn_if_rough(solution: Solution, tolerance: float, largest: float | None = None) -> Solution:
    if not meets(solution, tolerance, largest):
        warn(
            f"The values are certain only to within {solution.error_bound:.1e}, which is above the "
            f"tolerance of {tolerance:g}. They reach {_sizes(solution.values).max():.3g}, and "
            "rounding adds up over the steps of a long horizon."
        )
    return solution


def settle(
    mdp: MDP,
    in_floats: Iterable[Callable[[], Certificate | None]],
    in_decimals: Callable[[float], Solution] | None,
    tolerance: float,
) -> Solution:
    """The result of the first method that is final, or else the best, unless it is too doubtful."""
    best: Solution | None = None
    failure = Unsolved()
    for method in in_floats:
        try:
            with np.errstate(all="ignore"):
                found = method()
        except Unsolved as error:
            found, failure = None, error
        if found and found.final:
            return found.solution
        if found and (best is None or found.solution.error_bound <= best.error_bound):
            best = found.solution
    enough = tolerance * min(1.0, mdp.reward_bound)
    if in_decimals:
        budget = _BUDGETS[bool(best and meets(best, enough))]
        with contextlib.suppress(decimals.TooCostly), np.errstate(all="ignore"):
            return warn_if_rough(in_decimals(budget), tolerance)
    if best is None:
        raise failure
    bound, largest = best.error_bound, _sizes(best.values).max()
    if not bound <= max(_MOST_DOUBT * largest, enough, 1e-12 * mdp.reward_bound):
        raise InputError(
            "The values could not be verified, so none are given. Some policy takes so many steps "
            f"to end or settle that rounding could add up to {min(bound, 1e308):.0e}, and with "
            f"{mdp.n_states:,} states the model is too large to solve in longer numbers. Use a "
            "discount further from 1."
        )
    return warn_if_rough(best, tolerance)


def rounding_of(mdp: MDP, values: Array) -> float:
    """The error of values from long decimals."""
    return float(EPSILON * _sizes(values).max() + decimals.PRECISION * min(1.0, mdp.reward_bound))


def solution_of(
    mdp: MDP, policy: Array, values: Array, bound: float, q: Array | None = None
) -> Solution:
    if q is None:
        q = (mdp.expected_reward + chains_of(mdp).look_ahead(values)) / row_sums(mdp)
        q[~mdp.mask] = -np.inf
    expected = float(average(mdp.start, values))
    return Solution(
        values, q, policy, expected, bound, start=mdp._start_text, from_costs=mdp.from_costs
    )


def require_held(mdp: MDP, values: Array) -> None:
    if not np.isfinite(values).all():
        raise overflow_error(mdp.reward_bound)


def _policy_limits(
    mdp: MDP, policy: Array, found: Solved, own: Leads, bonus: Array | float
) -> Iterator[Array]:
    miss, chains = np.where(np.isfinite(found.x), np.abs(own.lead) + own.slack, 0), chains_of(mdp)
    if mdp.criterion is TOTAL:
        trapped = chains.trapped(policy)[1] & np.isfinite(found.x)
        if found.x[trapped].any() or (average(policy, mdp.expected_reward) + bonus)[trapped].any():
            return
        miss[trapped] = 0.0
    if not np.any(bonus) or mdp.criterion is not TOTAL:
        yield bounds.by_costs(mdp, found.x, miss, own, policy)
    size = average(policy, bounds.reward_sizes(mdp)) + bonus
    relative = bounds.elimination_error(mdp, policy) if found.eliminated else np.inf
    yield bounds.by_totals(chains, policy, miss, size, relative)


def _refined(
    mdp: MDP, policy: Array, found: Solved, leads: Leads, tolerance: float, entropy: float = 0.0
) -> tuple[Solved, Leads, Leads, Array | float]:
    """The values, all leads, the policy's, and how far the values are from those that have them.

    Over a long horizon, even the rounding of right values leaves leads that add up to too much. The
    values are then corrected by that total, and the leads keep all the correction's digits.
    """
    own = mean_of(mdp, policy, leads)
    total = bounds.by_costs(mdp, found.x, np.abs(own.lead), own, policy)
    is_small = np.isfinite(found.x).all() and total.max() < _MOST_DOUBT * np.abs(found.x).max()
    if entropy or not is_small or is_within(1.05 * total, found.x, tolerance):
        return found, leads, own, 0.0
    (correction,) = chains_of(mdp).values(policy, own.lead)
    values, leads = found.x + correction, leads.plus(rises_of(mdp, correction))
    return Solved(values, False), leads, mean_of(mdp, policy, leads), EPSILON * np.abs(values)


def certify_policy(
    mdp: MDP, policy: Array, found: Solved, tolerance: float, entropy: float = 0.0
) -> Certificate:
    """Limit the distance of `found` from the policy's values."""
    leads = leads_of(mdp, found.x)
    found, leads, own, rounding = _refined(mdp, policy, found, leads, tolerance, entropy)
    del leads  # before an elimination needs the room
    errors = _policy_errors(mdp, policy, found, own, tolerance, entropy) + rounding
    solution = solution_of(mdp, policy, found.x, float(errors.max()))
    return Certificate(solution, is_within(errors, found.x, tolerance))


def _policy_errors(
    mdp: MDP, policy: Array, found: Solved, own: Leads, tolerance: float, entropy: float = 0.0
) -> Array:
    bonus = entropy * scipy.special.entr(policy).sum(1) if entropy else 0.0
    own = own.plus(Leads(np.asarray(bonus), np.asarray(SLACK * bonus)))
    return least_of(_policy_limits(mdp, policy, found, own, bonus), found.x, tolerance)


def certify_optimum(task: Task, policy: Array, found: Optimum, tolerance: float) -> Certificate:
    """Limit the distance of `found` from the policy's values, and from the optimal ones."""
    mdp, (given, eliminated) = task.mdp, found.values
    q = None if eliminated or not np.isfinite(given).all() else np.empty(mdp.mask.shape)
    leads = leads_of(mdp, given, q=q)
    solved, leads, own, rounding = _refined(mdp, policy, found.values, leads, tolerance)
    values, errors = solved.x, _policy_errors(mdp, policy, solved, own, tolerance)
    limits = bounds.headroom(task, Optimum(found.pair, solved), leads, errors)
    errors = np.maximum(errors, least_of(limits, values, tolerance)) + rounding
    # Each state is also held to its own terms, so that a huge reward hides nothing elsewhere.
    pairs, sizes = np.flatnonzero(task.allowed & ((policy > 0) | (leads.lead > 0))), _sizes(values)
    size = sizes[pairs // mdp.n_actions] + leads.slack.take(pairs) / SLACK + 1e-25 * sizes.max()
    allowed = RESIDUAL * size + tolerance * np.minimum(size, 1) * (1 - mdp.discount)
    is_off = np.abs(leads.lead.take(pairs)) > allowed
    solution = solution_of(mdp, policy, values, float(errors.max()), q if values is given else None)
    return Certificate(solution, is_within(errors, values, tolerance) and not is_off.any())
