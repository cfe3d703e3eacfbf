"""Optimal and soft-optimal policies."""

from collections import deque

import numpy as np

from offpac.errors import InputError, as_number
from offpac.exact.evaluation import Solution, check_mdp, policy_values, solution
from offpac.exact.linear import chains_of
from offpac.exact.modified import modified_policy_iteration
from offpac.exact.policy_iteration import STOP, as_policy_table, iterate_policies
from offpac.exact.undiscounted import solve_undiscounted
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array, average, softmax, uniform_policy

_LARGE = 2_000  # states, above which sweeps are tried before policy iteration


def solve(mdp: MDP, *, entropy: float = 0.0, tolerance: float = 1e-8) -> Solution:
    """An optimal deterministic policy, with v*(s) = max_a q*(s, a).

    With `entropy` above 0, the soft-optimal policy softmax(q / entropy) and its soft values.
    Small models are solved to rounding. Large ones may stop once the values are within
    `tolerance`, times the largest reward if that is below 1. See `error_bound` in the result.
    """
    check_mdp(mdp)
    tolerance = as_number("tolerance", tolerance, 0) * min(1.0, mdp.reward_bound)
    if as_number("entropy", entropy, 0):
        return _soft_policy_iteration(mdp, entropy)
    if mdp.discount == 1:
        choice, values = solve_undiscounted(mdp)
    else:
        if mdp.n_states > _LARGE and not mdp.terminated.any() and mdp.mask.any(1).all():
            choice, found = modified_policy_iteration(mdp, tolerance)
            if found:
                return found
        else:
            choice = _greedy(mdp, mdp.expected_reward)
        choice, values = deque(iterate_policies(mdp, choice, mdp.mask), maxlen=1)[0]
    q = mdp.expected_reward + chains_of(mdp).look_ahead(values)
    best = average(as_policy_table(_greedy(mdp, q), mdp.n_actions), q)
    return solution(mdp, as_policy_table(choice, mdp.n_actions), values, q, best)


def _greedy(mdp: MDP, q: Array) -> Array:
    if mdp.mask.all():
        return np.asarray(q.argmax(1))
    lowest = np.finfo(float).min
    return np.where(
        mdp.mask.any(1), np.where(mdp.mask, np.fmax(q, lowest), -np.inf).argmax(1), STOP
    )


def _soft_policy_iteration(mdp: MDP, entropy: float) -> Solution:
    policy, earlier = uniform_policy(mdp.mask), np.inf
    for _ in range(1000 + mdp.n_states):
        values, q = policy_values(mdp, policy, entropy)
        if not np.isfinite(values).all() or np.abs(values).max() > 1e13 * (
            mdp.reward_bound + entropy
        ):
            break
        policy, log_pi = softmax(q / entropy, mdp.mask)
        backed_up = average(policy, q - entropy * log_pi)
        residual = np.abs(backed_up - values).max() / (np.abs(values).max() + entropy)
        if residual < 1e-15 or earlier <= residual < 1e-12:
            return solution(mdp, policy, values, q, backed_up, entropy)
        earlier = residual
    raise InputError(
        f"The soft values at entropy weight {entropy:g} and discount {mdp.discount:g} are not "
        "finite: a policy can loop for ever and keep collecting. Lower the discount or the weight."
    )
