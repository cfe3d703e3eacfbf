"""The exact values of a policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offpac.errors import InputError, as_number, brief, listing
from offpac.exact.linear import chains_of, reachable
from offpac.mdp.model import MDP
from offpac.mdp.policies import as_policy
from offpac.numerics.arrays import Array, average, safe_log

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Solution:
    """A policy with its values. `q` is -inf for unavailable actions.

    `error_bound` limits the error of every finite entry of `values`.
    """

    values: Array
    q: Array
    policy: Array
    expected_return: float
    error_bound: float


def check_mdp(mdp: Any) -> None:
    if not isinstance(mdp, MDP):
        raise InputError(f"Expected an MDP, but got {brief(mdp)}. Use offpac.load_mdp to make one.")


def policy_values(mdp: MDP, policy: Array, entropy: float = 0.0) -> tuple[Array, Array]:
    """v and q for policies (..., S, A), where v = sum_a pi (q - entropy log pi) and q = r + G v."""
    chains = chains_of(mdp)
    reward = mdp.expected_reward - entropy * safe_log(policy) if entropy else mdp.expected_reward
    (values,) = chains.values(policy, (policy * reward).sum(-1))
    return values, mdp.expected_reward + chains.look_ahead(values)


def horizon(mdp: MDP, policy: Array) -> float:
    """The most discounted steps that are left in any state, loops that pay nothing aside."""
    if mdp.discount < 1:
        return 1 / (1 - mdp.discount)
    chains = chains_of(mdp)
    return max(1.0, float(chains.values(policy, ~chains.trapped(policy)[1])[0].max()))


def solution(
    mdp: MDP, policy: Array, values: Array, q: Array, backed_up: Array, entropy: float = 0.0
) -> Solution:
    """Package values, with the bound |error| <= horizon * (Bellman residual + rounding)."""
    finite = np.isfinite(values)
    residual = np.abs(backed_up[finite] - values[finite]).max(initial=0)
    rounding = 4 * _EPSILON * (np.abs(values[finite]).max(initial=0) + entropy)
    return Solution(
        values=values,
        q=np.where(mdp.mask, q, -np.inf),
        policy=policy,
        expected_return=float(average(mdp.start, values)),
        error_bound=float(residual + rounding) * horizon(mdp, policy),
    )


def name_states(mdp: MDP, chosen: Array) -> str:
    return listing(mdp.states[state] for state in np.flatnonzero(chosen)[:20])


def evaluate(mdp: MDP, policy: Any, *, entropy: float = 0.0) -> Solution:
    """v = r_pi + G_pi v for an (S, A) policy, or the soft values at weight `entropy`.

    Soft q leaves out the first state's entropy, and none accrues after termination.
    """
    check_mdp(mdp)
    entropy, table = as_number("entropy", entropy, 0), as_policy(policy, mdp.mask, mdp)
    bonus = -entropy * safe_log(table)
    if mdp.discount == 1:
        graph, trapped = chains_of(mdp).trapped(table)
        paying = trapped & (average(table, mdp.expected_reward + bonus) != 0)
        if (loop := reachable(graph, paying & reachable(graph, mdp.start > 0))).any():
            raise InputError(
                "At discount 1 this policy has no finite return: it can loop for ever, with "
                f"rewards, through the states {name_states(mdp, loop)}. Use a discount below 1."
            )
    values, q = policy_values(mdp, table, entropy)
    return solution(mdp, table, values, q, average(table, q + bonus), entropy)
