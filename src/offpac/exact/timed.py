"""Discounted values where outcomes have durations, by way of a model that has none.

That model's chances are rounded, so each of its Bellman equations is slightly off the true one. The
values are then off by at most the total of those misses, which is added to the error bound.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offpac.arrays import Array, average
from offpac.exact.certificate import meets, warn_if_rough
from offpac.exact.leads import EPSILON
from offpac.exact.linear import chains_of
from offpac.exact.options import Task
from offpac.exact.policy_iteration import optimise_task
from offpac.exact.solution import Solution
from offpac.mdp.durations import with_same_values
from offpac.sources.mdp import MDP

_ROUNDING = 8 * EPSILON  # of a chance, after a logarithm, an exponential and two products


def through_equal_steps(
    mdp: MDP, method: Callable[[MDP], Solution], tolerance: float, is_optimum: bool
) -> Solution:
    """What `method` finds for a model with durations and a discount, for one policy or a batch."""
    plain = with_same_values(mdp)
    found = method(plain)
    if mdp.discount in (0, 1):  # nothing was rounded
        return found
    tables = (table.reshape(-1, *mdp.mask.shape) for table in (found.q, found.policy))
    limits = [
        _limit(plain, values, q if is_optimum else None, policy, found.error_bound, tolerance)
        for values, q, policy in zip(found.values.reshape(-1, mdp.n_states), *tables, strict=True)
    ]
    solution = replace(found, error_bound=found.error_bound + max(limits))
    return warn_if_rough(solution, tolerance) if meets(found, tolerance) else solution


def _limit(
    plain: MDP, values: Array, q: Array | None, policy: Array, bound: float, tolerance: float
) -> float:
    """The most that the misses add up to, under the policy or, with its `q`, any better one.

    The quick limit supposes that the shortest action is taken for ever. Each limit rules out the
    actions that `q` puts further behind, so that a rare short action need not set the next.
    """
    here, there = values[plain._owners()], values[plain.next_state]
    lost = np.where(plain.terminated, 1.0, 1 - plain.discount)
    terms = np.abs(plain.reward) + (1 - lost) * np.abs(there - here)
    misses = _ROUNDING * (terms + lost * (np.abs(here) + np.abs(there)))
    miss, leak = (plain._sum_by_pair(plain.probability * each) for each in (misses, lost))
    with np.errstate(divide="ignore", invalid="ignore"):
        limit = float(np.nan_to_num(miss / leak, nan=np.inf, posinf=np.inf)[plain.mask].max())
    for _ in range(2):
        if limit <= tolerance / 10 * min(1.0, np.abs(values).max()):
            break
        if q is None:
            return float(chains_of(plain).values(policy, average(policy, miss))[0].max())
        allowed = plain.mask & ((q >= values[:, None] - 4 * (limit + bound)) | (policy > 0))
        worst = optimise_task(Task.of(replace(plain, reward=misses), allowed))
        limit = min(limit, float(worst.values.x.max()))
    return limit
