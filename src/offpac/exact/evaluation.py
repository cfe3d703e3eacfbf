"""The exact values of a policy.

They solve a linear system, by the methods of `linear.py`, which stop when each state's equation
holds to rounding. `certificate.py` then checks the result against the model and bounds its error.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, over_actions, safe_log
from offpac.errors import InputError, as_number
from offpac.exact import decimals
from offpac.exact.batches import evaluate_batch
from offpac.exact.certificate import (
    TOLERANCE,
    Certificate,
    certify_policy,
    name_states,
    require_held,
    rounding_of,
    settle,
    solution_of,
)
from offpac.exact.elimination import VALUES
from offpac.exact.graphs import reachable
from offpac.exact.horizon import evaluate_horizon
from offpac.exact.linear import Chains, Solved, chains_of
from offpac.exact.long_run import evaluate_average
from offpac.exact.solution import Solution
from offpac.exact.timed import through_equal_steps
from offpac.mdp.criterion import AVERAGE, DISCOUNTED, HORIZON, TOTAL
from offpac.mdp.policies import as_policy, for_each_period
from offpac.mdp.policy_batches import as_batch, is_batch
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP


def _paid(mdp: MDP, policy: Array, entropy: float) -> Array:
    reward = mdp.expected_reward - entropy * safe_log(policy) if entropy else mdp.expected_reward
    return over_actions(np.add, policy * reward)


def state_values(
    mdp: MDP, policy: Array, entropy: float = 0.0, chains: Chains | None = None
) -> Solved:
    """v = sum_a pi (r - entropy log pi + G v), for policies (..., S, A)."""
    paid = _paid(mdp, policy, entropy)[..., None, :]
    solved = (chains or chains_of(mdp)).solve(policy, paid, VALUES)
    return solved._replace(x=solved.x[..., 0, :])


def policy_values(
    mdp: MDP, policy: Array, entropy: float = 0.0, chains: Chains | None = None
) -> tuple[Array, Array]:
    """`state_values`, and q = r + G v."""
    values = state_values(mdp, policy, entropy, chains).x
    return values, mdp.expected_reward + chains_of(mdp).look_ahead(values)


def require_finite_return(mdp: MDP, policy: Array, entropy: float, subject: str) -> Array:
    """Refuse a policy that can go from the start into a loop that pays. Returns the other states
    that can."""
    if mdp.criterion is DISCOUNTED:
        return np.zeros(mdp.n_states, dtype=bool)
    graph, trapped = chains_of(mdp).trapped(policy)
    paying = trapped & (_paid(mdp, policy, entropy) != 0)
    loop = reachable(graph, paying & reachable(graph, mdp.start > 0))
    if loop.any():
        raise InputError(
            f"At discount 1 {subject} has no finite {mdp._sense.total}: it can loop for ever, "
            f"with {mdp._sense.reward}s, through the states {name_states(mdp, loop)}. Use a "
            "discount below 1."
        )
    return reachable(graph.T, paying)


def evaluate(mdp: MDPSource, policy: ArrayLike, *, entropy: float = 0.0) -> Solution:
    """The exact values of a policy, verified against the model.

    They solve v = r_pi + G_pi v, where G is the discount times the chance of going on.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".
    policy : array of shape (S, A)
        The probability of each action in each state. It may also be a list with an action for each
        state, or a mapping or a function from a state to its action, or to a mapping from actions
        to probabilities. With a horizon, it may be one for each period.
        A batch of policies has shape (..., S, A). With a horizon it has shape (..., H, S, A), or
        (..., 1, S, A) for policies that are the same in every period.
    entropy : float
        The weight of the policy's entropy, for soft values. Soft q leaves out the first state's
        entropy, and none accrues after termination.

    Returns
    -------
    Solution
        The values, with a warning if their `error_bound` is above 1e-8.

    Examples
    --------
    >>> import offpac
    >>> round(offpac.evaluate("chain:3", [[0.5, 0.5]] * 3).expected_return, 4)
    0.8047
    >>> offpac.evaluate("chain:3", [[[0.5, 0.5]] * 3, [[0, 1]] * 3]).expected_return.round(4)
    array([0.8047, 0.9801])
    """
    entropy = as_number("entropy", entropy, 0)
    mdp = as_mdp(mdp, any_criterion=not entropy, durations=True)
    if mdp.duration is not None and mdp.criterion is not AVERAGE:
        method = partial(evaluate, policy=policy, entropy=entropy)
        return through_equal_steps(mdp, method, TOLERANCE, is_optimum=False)
    if is_batch(policy, mdp):
        policies = as_batch(policy, mdp)
        return evaluate_batch(mdp, policies, entropy, lambda p: evaluate(mdp, p, entropy=entropy))
    if mdp.criterion is HORIZON:
        return evaluate_horizon(mdp, for_each_period(policy, mdp))
    table = as_policy(policy, mdp.mask, mdp)
    if mdp.criterion is AVERAGE:
        return evaluate_average(mdp, table)
    endless = require_finite_return(mdp, table, entropy, "this policy")
    needed = mdp.start > 0 if mdp.criterion is TOTAL else ...

    def in_floats() -> Certificate:
        found = state_values(mdp, table, entropy)
        require_held(mdp, found.x[needed])
        found.x[endless & np.isfinite(found.x)] = np.nan  # rewards that cancel have no sum
        return certify_policy(mdp, table, found, TOLERANCE, entropy)

    def in_decimals(budget: float) -> Solution:
        values = values_in_decimals(mdp, table, budget)
        if endless.any():
            unbounded = state_values(mdp, table).x
            values[endless] = np.where(np.isinf(unbounded), unbounded, np.nan)[endless]
        require_held(mdp, values[needed])
        return solution_of(mdp, table, values, rounding_of(mdp, values))

    return settle(mdp, [in_floats], None if entropy else in_decimals, TOLERANCE)


def values_in_decimals(mdp: MDP, policy: Array, budget: float) -> Array:
    """A policy's values, with 0 in any loop that it never leaves at discount 1."""
    if mdp.criterion is TOTAL:
        policy = policy * ~chains_of(mdp).trapped(policy)[1][:, None]
    return decimals.evaluate(mdp, policy, budget)[0]
