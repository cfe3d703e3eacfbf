"""Optimal and soft-optimal policies.

Methods are tried from the quickest to the safest, and the first whose result passes
`certificate.certify` within the tolerance is returned: modified policy iteration for a large model
that mixes quickly, policy iteration that may end on sweeps, and policy iteration that ends on an
exact evaluation. At discount 1, rewards that cancel can make a policy with very long episodes look
best by its rounding alone. A last attempt then charges a tiny toll for each step.
"""

from collections.abc import Iterator

import numpy as np

from offpac.arrays import average, softmax, uniform_policy
from offpac.errors import InputError, as_number
from offpac.exact.average import solve_average
from offpac.exact.certificate import Certificate, Solution, certify, overflow_error
from offpac.exact.evaluation import state_values
from offpac.exact.horizon import solve_horizon
from offpac.exact.linear import chains_of
from offpac.exact.loops import loops_of
from offpac.exact.modified import modified_policy_iteration
from offpac.exact.options import options_of
from offpac.exact.policy_iteration import Optimum, optimise, policy_of
from offpac.exact.undiscounted import solve_undiscounted
from offpac.mdp.criterion import AVERAGE, DISCOUNTED, HORIZON, TOTAL
from offpac.mdp.model import MDP, MDPSource, as_mdp

_LARGE = 2_000  # states, above which modified policy iteration is tried first


def solve(mdp: MDPSource, *, entropy: float = 0.0, tolerance: float = 1e-8) -> Solution:
    """An optimal policy and its values, verified against the model.

    The values solve v(s) = max_a q(s, a) with q = r + G v, where G is the discount times the
    chance of going on. The policy is deterministic. A model with a finite horizon or average reward
    is solved for that: see `Solution`.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".
    entropy : float
        If above 0, find the soft-optimal policy softmax(q / entropy) and its soft values.
    tolerance : float
        The error allowed in a value. It shrinks in proportion for values below 1, and grows for
        those above 10,000. Most models are solved to rounding whatever it is.

    Returns
    -------
    Solution
        The policy and its values, with a warning if their `error_bound` is above the tolerance.

    Examples
    --------
    >>> import offpac
    >>> best = offpac.solve("chain:3")
    >>> best.policy.argmax(1).tolist(), round(best.expected_return, 4)
    ([1, 1, 1], 0.9801)
    """
    mdp = as_mdp(mdp, any_criterion=not as_number("entropy", entropy, 0))
    tolerance = as_number("tolerance", tolerance, 0)
    if mdp.criterion is HORIZON:
        return solve_horizon(mdp, tolerance)
    if mdp.criterion is AVERAGE:
        return solve_average(mdp, tolerance)
    if entropy:
        return _soft_policy_iteration(mdp, entropy, tolerance)
    try:
        for found in _optima(mdp, tolerance):
            checked = _certified(mdp, found, tolerance)
            if not checked.fault and (checked.precise or found.values.eliminated):
                break
        reward = mdp.expected_reward
        doubtful = checked.fault or (checked.cancels and not checked.precise)
        if doubtful and mdp.criterion is TOTAL and reward.min() < 0 < reward.max():
            toll = 1e-13 * float(np.median(np.abs(reward[reward != 0])))
            hurried = _certified(mdp, solve_undiscounted(mdp, True, toll), tolerance)
            if not hurried.fault and (checked.fault or hurried.precise):
                checked = hurried
    except OverflowError:
        raise overflow_error(mdp) from None
    return checked.accept()


def _certified(mdp: MDP, found: Optimum, tolerance: float) -> Certificate:
    policy = policy_of(found.pair, mdp.n_actions)
    return certify(mdp, policy, found.values, optimal=True, tolerance=tolerance)


def _optima(mdp: MDP, tolerance: float) -> Iterator[Optimum]:
    idle = np.asarray(~mdp.mask.any(1))
    if (
        mdp.criterion is DISCOUNTED
        and mdp.n_states > _LARGE
        and not (mdp.terminated.any() or idle.any())
    ):
        found = modified_policy_iteration(mdp, tolerance * min(1.0, mdp.reward_bound))
        if found:
            yield found
    for careful in (False, True):
        if mdp.criterion is TOTAL:
            yield solve_undiscounted(mdp, careful)
        else:
            yield optimise(options_of(mdp, mdp.mask, idle), careful)


def _soft_policy_iteration(mdp: MDP, entropy: float, tolerance: float) -> Solution:
    """Newton's method on the soft Bellman equation, which is policy iteration with a softmax."""
    chains, policy, earlier = chains_of(mdp), uniform_policy(mdp.mask), np.inf
    if mdp.criterion is TOTAL or mdp.n_states > _LARGE:  # a uniform walk may never find the rewards
        policy = softmax(solve(mdp, tolerance=1.0).q / entropy, mdp.mask)[0]
    for _ in range(1000 + mdp.n_states):
        found = state_values(mdp, policy, entropy)
        if not np.isfinite(found.x).all():
            break
        q = mdp.expected_reward + chains.look_ahead(found.x)
        improved, log_pi = softmax(q / entropy, mdp.mask)
        change = np.abs(average(improved, q - entropy * log_pi) - found.x)
        residual = (change / (average(improved, np.abs(q)) + entropy)).max()
        if residual < 1e-15 or earlier <= residual < 1e-12:
            checked = certify(
                mdp, improved, found, optimal=True, entropy=entropy, tolerance=tolerance
            )
            # Values that grow without limit also stall, once rounding hides what they gain.
            scale = entropy + np.abs(found.x).max()
            if mdp.criterion is DISCOUNTED or checked.solution.error_bound < 1e-4 * scale:
                return checked.accept()
            break
        policy, earlier = improved, residual
    if mdp.criterion is DISCOUNTED:
        raise overflow_error(mdp)
    if not loops_of(mdp, mdp.mask).inside.any():
        raise InputError(
            f"The soft values at entropy weight {entropy:g} and discount 1 cannot be verified: the "
            "best policy puts off the end for too many steps. Lower the discount or the weight."
        )
    raise InputError(
        f"The soft values at entropy weight {entropy:g} and discount {mdp.discount:g} are not "
        "finite: a policy can loop for ever and keep collecting. Lower the discount or the weight."
    )
