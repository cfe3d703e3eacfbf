"""Optimal and soft-optimal policies.

Methods are tried from the quickest to the safest, until `certificate.py` proves a result right to
within the tolerance: modified policy iteration for a large model that never ends, policy
iteration that may end on sweeps, policy iteration that ends on an exact evaluation, at discount 1
the same with a toll against rewards that cancel, and policy iteration in long decimals.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from offpac.arrays import Array, average, softmax, uniform_policy
from offpac.errors import InputError, as_number
from offpac.exact import decimals
from offpac.exact.average import solve_average
from offpac.exact.certificate import (
    Certificate,
    certify_optimum,
    certify_policy,
    meets,
    require_held,
    rounding_of,
    settle,
    solution_of,
    warn_if_rough,
)
from offpac.exact.evaluation import state_values, values_in_decimals
from offpac.exact.horizon import solve_horizon
from offpac.exact.leads import leads_of
from offpac.exact.linear import Solved, chains_of
from offpac.exact.loops import loops_of
from offpac.exact.modified import LARGE, modified_policy_iteration
from offpac.exact.options import Task, first_guess
from offpac.exact.policy_iteration import (
    GainingLoop,
    Optimum,
    optimise_task,
    overflow_error,
    policy_of,
)
from offpac.exact.solution import Solution
from offpac.exact.timed import through_equal_steps
from offpac.exact.undiscounted import gaining_loop_error, own_pairs, undiscounted_task, with_toll
from offpac.mdp.criterion import AVERAGE, DISCOUNTED, HORIZON, TOTAL
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP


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
        those above 10,000. Small models are solved to rounding whatever it is.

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
    mdp = as_mdp(mdp, any_criterion=not as_number("entropy", entropy, 0), durations=True)
    tolerance = as_number("tolerance", tolerance, 0)
    if mdp.criterion is HORIZON:
        return solve_horizon(mdp, tolerance)
    if mdp.criterion is AVERAGE:
        return solve_average(mdp, tolerance)
    if mdp.duration is not None:
        method = partial(solve, entropy=entropy, tolerance=tolerance)
        return through_equal_steps(mdp, method, tolerance, is_optimum=True)
    if entropy:
        return _soft_policy_iteration(mdp, entropy, tolerance)
    try:
        search = _Methods(mdp, tolerance)
        methods = search.modified, search.quick, search.careful, search.tolled
        return settle(mdp, methods, search.in_decimals, tolerance)
    except GainingLoop as loop:
        raise gaining_loop_error(mdp, loop.args[0]) from None


class _Methods:
    """The methods for a discounted or a total reward. One that does not apply returns None."""

    def __init__(self, mdp: MDP, tolerance: float) -> None:
        self._mdp, self._tolerance = mdp, tolerance
        self._task, self._safe = Task.of(mdp, mdp.mask), np.ones(mdp.n_states, bool)
        if mdp.criterion is TOTAL:
            self._task, self._safe = undiscounted_task(mdp)
        self._latest: Optimum | None = None

    def modified(self) -> Certificate | None:
        mdp = self._mdp
        found = modified_policy_iteration(mdp, self._tolerance * min(1.0, mdp.reward_bound))
        return found and self._certified(self._task, found)

    def quick(self) -> Certificate:
        return self._certified(self._task, optimise_task(self._task))

    def careful(self) -> Certificate | None:
        if self._latest and self._latest.values.eliminated:
            return None
        return self._certified(self._task, optimise_task(self._task, careful=True))

    def tolled(self) -> Certificate | None:
        """The policy is chosen with the toll, which is left out of its values."""
        task = self._tolled_task()
        if task is self._task:
            return None
        chosen = self._certified(task, optimise_task(task, careful=True))
        values, eliminated = state_values(self._mdp, chosen.solution.policy)
        found = Solved(self._where_safe(values), eliminated)
        own = certify_policy(self._mdp, chosen.solution.policy, found, self._tolerance)
        solution = self._without_toll(own.solution, chosen.solution)
        return Certificate(solution, chosen.final and meets(solution, self._tolerance))

    def in_decimals(self, budget: float) -> Solution:
        task = self._tolled_task()
        if self._latest:
            hint = self._latest.pair
        else:
            hint = task.options.pair[first_guess(task.options)[0]][task.index]
        pair, values = decimals.optimise(task, hint, budget)
        require_held(self._mdp, values)
        values = self._where_safe(values)
        policy = self._policy(pair, values)
        chosen = solution_of(self._mdp, policy, values, rounding_of(self._mdp, values))
        if task is self._task:
            return chosen
        values = self._where_safe(values_in_decimals(self._mdp, policy, budget))
        return self._without_toll(solution_of(self._mdp, policy, values, 0.0), chosen)

    def _tolled_task(self) -> Task:
        return with_toll(self._task) if self._mdp.criterion is TOTAL else self._task

    def _without_toll(self, own: Solution, tolled: Solution) -> Solution:
        paid = np.abs(own.values[self._safe] - tolled.values[self._safe]).max()
        return replace(own, error_bound=float(own.error_bound + tolled.error_bound + 2 * paid))

    def _where_safe(self, values: Array) -> Array:
        return np.where(self._safe, values, -np.inf)

    def _policy(self, pair: Array, values: Array) -> Array:
        mdp = self._mdp
        pair = own_pairs(mdp, pair, values) if mdp.criterion is TOTAL else pair
        return policy_of(pair, mdp.n_actions)

    def _certified(self, task: Task, found: Optimum) -> Certificate:
        values = self._where_safe(found.values.x)
        self._latest = found = Optimum(found.pair, found.values._replace(x=values))
        return certify_optimum(task, self._policy(found.pair, values), found, self._tolerance)


@np.errstate(over="ignore")
def _softened(mdp: MDP, q: Array, entropy: float) -> tuple[Array, Array]:
    """softmax(q / entropy) and its logarithm, even where that quotient would overflow."""
    best = np.where(mdp.mask & np.isfinite(q), q, -np.finfo(float).max).max(1, keepdims=True)
    return softmax((q - best) / entropy, mdp.mask)


def _soft_policy_iteration(mdp: MDP, entropy: float, tolerance: float) -> Solution:
    """Newton's method on the soft Bellman equation, which is policy iteration with a softmax."""
    chains, policy, earlier = chains_of(mdp), uniform_policy(mdp.mask), np.inf
    if mdp.criterion is TOTAL or mdp.n_states > LARGE:  # a uniform walk may never find the rewards
        policy = _softened(mdp, solve(mdp, tolerance=1.0).q, entropy)[0]
    for _ in range(1000 + mdp.n_states):
        found = state_values(mdp, policy, entropy)
        if not np.isfinite(found.x).all():
            break
        q = mdp.expected_reward + chains.look_ahead(found.x)
        improved, log_pi = _softened(mdp, q, entropy)
        change = np.abs(average(improved, q - entropy * log_pi) - found.x)
        residual = (change / (average(improved, np.abs(q)) + entropy)).max()
        if residual < 1e-15 or earlier <= residual < 1e-12:
            checked = certify_policy(mdp, improved, found._replace(eliminated=False), 0.0, entropy)
            bound, leads = checked.solution.error_bound, leads_of(mdp, found.x)
            if mdp.criterion is DISCOUNTED:
                most = np.where(mdp.mask, leads.lead + leads.slack, -np.inf)
                with np.errstate(over="ignore"):
                    gain = entropy * scipy.special.logsumexp(most / entropy, 1).max()
                bound = max(bound, gain / (1 - mdp.discount))
            # Values that grow without limit also stall, once rounding hides what they gain.
            if mdp.criterion is DISCOUNTED or bound < 1e-4 * (entropy + np.abs(found.x).max()):
                solution = replace(checked.solution, error_bound=float(bound))
                return warn_if_rough(solution, tolerance)
            break
        policy, earlier = improved, residual
    if mdp.criterion is DISCOUNTED:
        raise overflow_error(mdp.reward_bound)
    if not loops_of(mdp, mdp.mask).inside.any():
        raise InputError(
            f"The soft values at entropy weight {entropy:g} and discount 1 cannot be verified: the "
            "best policy puts off the end for too many steps. Lower the discount or the weight."
        )
    raise InputError(
        f"The soft values at entropy weight {entropy:g} and discount {mdp.discount:g} are not "
        "finite: a policy can loop for ever and keep collecting. Lower the discount or the weight."
    )
