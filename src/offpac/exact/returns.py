"""The returns of many policies, and their gaps to the optimum."""

import numpy as np

from offpac.arrays import Array, average, uniform_policy
from offpac.exact.certificate import Solution
from offpac.exact.control import solve
from offpac.exact.evaluation import require_finite_return
from offpac.exact.linear import chains_of
from offpac.mdp.criterion import DISCOUNTED
from offpac.mdp.model import MDP, once_per_model


@once_per_model
def optimum_of(mdp: MDP) -> Solution:
    return solve(mdp)


@once_per_model
def shortfall(mdp: MDP) -> Array:
    """(S, A): v*(s) - q*(s, a), the regret of one action. Ties give exactly 0."""
    best = optimum_of(mdp)
    usable = mdp.mask & np.isfinite(best.values)[:, None]
    with np.errstate(invalid="ignore"):
        lost = average(best.policy, best.q)[:, None] - best.q
    return np.where(usable & (lost > 4e-15 * np.abs(best.values)[:, None]), lost, 0.0)


def returns_and_gaps(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    """J and J* - J for policies (..., S, A).

    The gap is the policy's value under the reward `shortfall`. That is a sum of terms that are
    not negative, so a gap of 1e-20 is still right, where the difference would be rounding noise.
    """
    chains, best = chains_of(mdp), optimum_of(mdp).expected_return
    paid = np.einsum("...sa,sa->...s", policy, mdp.expected_reward)
    if not chains.direct:
        returns = average(mdp.start, chains.values(policy, paid)[0])
        return returns, np.maximum(best - returns, 0.0)
    values, losses = chains.values(policy, paid, average(policy, shortfall(mdp)))
    returns, gaps = average(mdp.start, values), average(mdp.start, losses)
    if mdp.criterion is DISCOUNTED:
        return returns, gaps
    with np.errstate(invalid="ignore"):  # at discount 1 a loop can lose without a single regret
        agree = np.abs(best - returns - gaps) <= 1e-9 * (abs(best) + np.abs(gaps))
    return returns, np.where(agree & np.isfinite(gaps), gaps, best - returns)


def require_finite_returns(mdp: MDP) -> None:
    """At discount 1, refuse a model in which a policy that tries everything has no return."""
    optimum_of(mdp)
    require_finite_return(mdp, uniform_policy(mdp.mask), 0.0, "a policy that explores")
