"""The returns of many policies, and their gaps to the optimum."""

import numpy as np

from offpac.arrays import Array, average, uniform_policy
from offpac.errors import InputError
from offpac.exact.control import solve
from offpac.exact.evaluation import require_finite_return, state_values
from offpac.exact.gains import gains
from offpac.exact.graphs import classes, mix_rows, sampled_states
from offpac.exact.linear import chains_of
from offpac.exact.solution import Solution
from offpac.mdp.criterion import AVERAGE, DISCOUNTED, TOTAL
from offpac.mdp.model import once_per_model
from offpac.sources.mdp import MDP


@once_per_model
def optimum_of(mdp: MDP) -> Solution:
    return solve(mdp)


@once_per_model
def shortfall(mdp: MDP) -> Array:
    """(S, A): v*(s) - q*(s, a), the regret of one action. Ties give exactly 0.

    Under the average reward these are biases, and it is infinite if the action loses gain.
    """
    best = optimum_of(mdp)
    usable = mdp.mask & np.isfinite(best.values)[:, None]
    with np.errstate(invalid="ignore"):
        lost = average(best.policy, best.q)[:, None] - best.q
    size = np.abs(best.values)[:, None] + (np.abs(mdp.expected_reward) if can_cancel(mdp) else 0)
    size = size if best.bias is None else size + np.abs(best.bias).max()
    return np.where(usable & (lost > 4e-15 * size), lost, 0.0)


def regret_of(mdp: MDP, visits: Array) -> Array:
    """What is lost by taking each action so many times, for visits (..., S, A)."""
    return np.asarray(average(visits, shortfall(mdp)).sum(-1))


@once_per_model
def can_cancel(mdp: MDP) -> bool:
    """Whether there is no discount, and steps that may come round again pay with both signs."""
    if mdp.criterion is not TOTAL:
        return False
    label = classes(mix_rows(mdp._continuation, 1.0 * mdp.mask))[0]
    pair, following = mdp._continuation.nonzero()
    rewards = mdp.expected_reward.ravel()[pair[label[pair // mdp.n_actions] == label[following]]]
    return bool(rewards.min(initial=0) < 0 < rewards.max(initial=0))


def learned_values(mdp: MDP, policy: Array) -> Array:
    """v for policies (..., S, A), which at discount 1 may go round a loop for long, or for ever."""
    if mdp.criterion is AVERAGE:
        return gains(mdp, policy)[0]
    if can_cancel(mdp):
        return _despite_cancelling(mdp, policy)[0]
    return state_values(mdp, policy).x


def _despite_cancelling(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    """v and v* - v, where summing the rewards would also sum their rounding.

    Until an episode ends, or reaches states that pay nothing for ever, the policy loses
    `shortfall` at each step, and then what v* is there. Nothing cancels in that sum. An endless
    loop with rewards is worth minus infinity if it loses, and has no total (NaN) if it does not.
    """
    chains, best = chains_of(mdp), optimum_of(mdp).values
    paid = np.einsum("...sa,sa->...s", policy, mdp.expected_reward)
    plain, size = chains.values(policy, paid, np.abs(paid))
    idle, known = size == 0, sampled_states(mdp)
    lost = np.where(known, np.where(idle, best, average(policy, shortfall(mdp))), 0.0)
    (gaps,) = chains.values(np.where(idle[..., None], 0.0, policy), lost)
    gaps = np.where(np.isinf(size) & ~np.isinf(gaps), np.nan, gaps)
    return np.where(known, np.where(known, best, 0.0) - gaps, plain), gaps


def returns_and_gaps(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    """J and J* - J for policies (..., S, A).

    The gap is the policy's value under the reward `shortfall`. That is a sum of terms that are
    not negative, so a gap of 1e-20 is still right, where the difference would be rounding noise.
    """
    if mdp.criterion is AVERAGE:
        return _gains_and_gaps(mdp, policy)
    if can_cancel(mdp):
        values, losses = _despite_cancelling(mdp, policy)
        return average(mdp.start, values), average(mdp.start, losses)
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


def _gains_and_gaps(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    """The long-run mean of `shortfall` is the whole gap, unless some gain was lost for good."""
    best, regrets = optimum_of(mdp).expected_return, shortfall(mdp)
    means = gains(mdp, policy, np.where(np.isfinite(regrets), regrets, 0.0))
    returns, gaps = (average(mdp.start, mean) for mean in means)
    agree = np.abs(best - returns - gaps) <= 1e-13 * (abs(best) + np.abs(returns))
    return returns, np.where(agree, gaps, np.maximum(best - returns, 0.0))


def require_gain_to_learn(mdp: MDP) -> None:
    """Refuse an episodic task under the average, where acting at random is as good as anything."""
    ends = mdp._ending[sampled_states(mdp)].any()
    if ends and not np.any(returns_and_gaps(mdp, uniform_policy(mdp.mask))):
        raise InputError(
            f"Under the average {mdp._sense.reward} an episode that ends "
            f"{mdp._sense.word('earns', 'costs')} 0 from then on, and in "
            f"{mdp.name} no policy does better, so there is nothing to learn. Use a discount, "
            "or let the last step lead back to the start without ending the episode."
        )


def require_finite_returns(mdp: MDP) -> None:
    """At discount 1, refuse a model in which a policy that tries everything has no return."""
    optimum_of(mdp)
    require_finite_return(mdp, uniform_policy(mdp.mask), 0.0, "a policy that explores")
