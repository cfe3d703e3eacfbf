"""Checking a policy's values against the model, whatever method found them.

Values v are right for a policy if each state meets v = r_pi + G_pi v, and they are optimal if no
action beats v anywhere. Each state is judged by the size of its own terms, so that a huge reward
in one place hides nothing elsewhere. At discount 1 those equations have many solutions, so the
policy must also end its episodes or loop for free with value 0, and an optimal one must do no
worse than 0 wherever there is a way never to pay again.

The error is then at most the residual times the number of steps over which it can add up.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from offpac.arrays import Array, average
from offpac.errors import InputError, listing, warn
from offpac.exact.linear import RESIDUAL, Solved, chains_of
from offpac.exact.loops import free_actions
from offpac.mdp.criterion import DISCOUNTED, TOTAL
from offpac.mdp.model import MDP

TOLERANCE = 1e-8
_ROUNDING = 4 * float(np.finfo(float).eps)
_LARGE = 1e4  # above this size a tolerance grows with the value, since floats have 16 digits


@dataclass(frozen=True, eq=False)
class Solution:
    """A policy with its exact values, as `solve` and `evaluate` return it.

    With a horizon H, each array gains a first axis for the period, from 0. That of `values` has
    H + 1 rows, of which the last is the final values.

    Attributes
    ----------
    values : ndarray of shape (S,)
        The expected return from each state.
    q : ndarray of shape (S, A)
        The expected return from each state and first action, or -inf if it is unavailable.
    policy : ndarray of shape (S, A)
        The probability of each action.
    expected_return : float
        The expected return from the model's start distribution.
    error_bound : float
        A limit on the error of every finite entry of `values`.
    bias : ndarray of shape (S,) or None
        Under average reward: the total by which starting in a state beats earning its gain from
        the first step. `values` and `expected_return` are then the reward for each step, and `q` is
        the bias after a first action, or an infinity if that changes the gain.

    Examples
    --------
    >>> import offpac
    >>> offpac.solve("chain:3").values.round(4).tolist()
    [0.9801, 0.99, 1.0]
    """

    values: Array
    q: Array
    policy: Array
    expected_return: float
    error_bound: float
    bias: Array | None = None

    @property
    def gain(self) -> Array | None:
        """(S,): under average reward, `values` by their usual name. Otherwise None."""
        return None if self.bias is None else self.values

    @cached_property
    def choices(self) -> Array:
        """(S,): the position of each state's likeliest action, or -1 if it has none."""
        return np.where(self.policy.any(-1), self.policy.argmax(-1), -1)

    @cached_property
    def margin(self) -> Array:
        """(S,): what taking the next best action once, in place of the likeliest, would lose.

        It is 0 in a tie, and infinite where there is no other action or the others lose gain.
        """
        chosen = self.choices[..., None] == np.arange(self.q.shape[-1])
        own, rival = (np.where(where, self.q, -np.inf).max(-1) for where in (chosen, ~chosen))
        with np.errstate(invalid="ignore"):
            lead = np.where(rival > -np.inf, own - rival, np.inf)
            is_tie = np.abs(lead) <= 2 * self.error_bound + 16 * _ROUNDING * np.abs(own)
        return np.where(is_tie & np.isfinite(lead), 0.0, lead)


@dataclass(frozen=True, eq=False)
class Certificate:
    """`fault` says why the solution is wrong, and `precise` whether it meets the tolerance.

    `cancels` says that the policy's rewards are far larger, in total, than what is left of them.
    """

    solution: Solution
    fault: str | None
    precise: bool
    cancels: bool
    tolerance: float

    def accept(self) -> Solution:
        """The solution, with a warning if it is not precise. A wrong one is refused."""
        if self.fault:
            raise InputError(f"The values could not be verified, so none are given: {self.fault}.")
        if not self.precise:
            values = self.solution.values
            warn(
                f"The values are certain only to within {self.solution.error_bound:.1e}, which is "
                f"above the tolerance of {self.tolerance:g}. They are as large as "
                f"{np.abs(values[np.isfinite(values)]).max(initial=0):.3g}, and rounding adds up "
                "over the steps of a long horizon."
            )
        return self.solution


def name_states(mdp: MDP, chosen: Array) -> str:
    """The labels of the first few marked states, for a message."""
    return listing(mdp.states[state] for state in np.flatnonzero(chosen)[:20])


def overflow_error(mdp: MDP) -> InputError:
    """The refusal of values that are finite, but past the range of floats."""
    cause = "Give the rewards in larger units"
    if mdp.reward_bound < 1e280:
        cause = "An episode is so unlikely to end that it lasts that many steps. Lower the discount"
    return InputError(f"The values pass 1e308, the largest number that can be held. {cause}.")


@np.errstate(all="ignore")
def certify(
    mdp: MDP,
    policy: Array,
    found: Solved,
    *,
    optimal: bool,
    entropy: float = 0.0,
    tolerance: float = TOLERANCE,
) -> Certificate:
    """Check that `found` holds the policy's values, and with `optimal` that none are higher."""
    chains, values, reward = chains_of(mdp), found.x, mdp.expected_reward
    finite = np.isfinite(values)
    weigh = _row_sums if finite.all() else average
    ahead = chains.look_ahead(values)
    q = np.where(mdp.mask, reward + ahead, -np.inf)
    if values.min() < 0 < values.max() or not finite.all():
        sizes = np.abs(reward) + chains.look_ahead(np.abs(values))
    else:
        sizes = np.abs(reward) + np.abs(ahead)
    bonus = entropy * special.entr(policy).sum(1) if entropy else 0.0
    paid, size = _row_sums(policy, reward) + bonus, weigh(policy, sizes) + entropy
    held = paid + weigh(policy, ahead)
    residual, gain = np.where(finite, np.abs(held - values), 0.0), np.zeros(mdp.n_states)
    if optimal:
        rival = np.arange(mdp.n_states), q.argmax(1)
        best = entropy * special.logsumexp(q / entropy, 1) if entropy else q[rival]
        gain, size = np.where(finite, np.fmax(best - held, 0), 0.0), np.fmax(size, sizes[rival])
    size = np.where(finite, size, 0.0)

    fault, largest = None, float(np.abs(values[finite]).max(initial=0))
    if mdp.criterion is TOTAL:
        trapped = chains.trapped(policy)[1]
        fault = _loop_fault(mdp, values, trapped, paid, size, optimal)
        horizon, magnitude = _episodes(mdp, policy, values, trapped, paid)
    else:
        horizon = 1 / (1 - mdp.discount)
        magnitude = np.abs(paid).max() * horizon if paid.min() < 0 < paid.max() else largest
    errors = (residual + gain + _ROUNDING * size) * horizon
    if found.eliminated and not (optimal and entropy):
        # Each entry of an elimination is right to about S roundings, however long episodes are.
        of_values = max(2 * mdp.n_states, 100) * _ROUNDING * magnitude
        if (
            optimal and mdp.criterion is DISCOUNTED
        ):  # another action may be better by what that hides
            runner_up = np.where(policy > 0, -np.inf, q).max(1)
            beyond = np.fmax(runner_up - held + 2 * of_values, 0).max()
        else:
            beyond = np.fmax(gain - 16 * _ROUNDING * size, 0)
        errors = np.fmin(errors, of_values + np.where(beyond > 0, beyond * horizon, 0))
    floor = 1e-25 * np.abs(paid).max() + 1e-250
    allowed = RESIDUAL * (size + floor) + tolerance * np.minimum(size, 1) / horizon
    for excess, words in ((residual, "break Bellman's equation"), (gain, "can be improved")):
        wrong = ~(excess <= allowed)
        if wrong.any():
            fault = fault or f"they {words} in the states {name_states(mdp, wrong)}"
    solution = Solution(values, q, policy, float(average(mdp.start, values)), float(errors.max()))
    if mdp.criterion is DISCOUNTED:
        fault = fault or _range_fault(mdp, solution, paid)
    scale = size if mdp.criterion is DISCOUNTED else np.maximum(size, largest)
    precise = bool((errors <= tolerance * np.maximum(1, scale / _LARGE)).all())
    cancels = bool(magnitude > 100 * largest)
    if cancels and mdp.criterion is TOTAL and solution.error_bound > max(scale.max(), tolerance):
        fault = fault or (
            f"rewards cancel over as many as {horizon:.0e} steps, so their rounding adds up to "
            "more than the values. Lower the discount"
        )
    return Certificate(solution, fault, precise, cancels, tolerance)


def _row_sums(weights: Array, values: Array) -> Array:
    return np.asarray(np.einsum("sa,sa->s", weights, values))


def _range_fault(mdp: MDP, solution: Solution, paid: Array) -> str | None:
    low, high = (bound / (1 - mdp.discount) for bound in (paid.min(initial=0), paid.max(initial=0)))
    slack = solution.error_bound
    outside = ~((low - slack * (low < 0) <= solution.values) & np.isfinite(solution.values))
    outside |= solution.values > high + slack * (high > 0)
    if outside.any():
        return f"the rewards do not allow those of the states {name_states(mdp, outside)}"
    return None


def _loop_fault(
    mdp: MDP, values: Array, trapped: Array, paid: Array, size: Array, optimal: bool
) -> str | None:
    finite = np.isfinite(values)
    looping = trapped & finite & ((paid != 0) | (values != 0))
    if looping.any():
        return f"the policy loops for ever through the states {name_states(mdp, looping)}"
    signs = ((values < 0) & (paid.min() >= 0)) | ((values > 0) & (paid.max() <= 0))
    if signs.any():
        return f"they have the wrong sign in the states {name_states(mdp, signs)}"
    losing = optimal & (values < -RESIDUAL * size)
    if losing.any():
        losing &= free_actions(mdp).any(1)
    if losing.any():
        return f"a way that pays nothing does better in the states {name_states(mdp, losing)}"
    return None


def _episodes(
    mdp: MDP, policy: Array, values: Array, trapped: Array, paid: Array
) -> tuple[float, float]:
    """The most steps that are left in any state, and the most reward, counted without its sign."""
    finite = np.isfinite(values)
    moving = finite & ~trapped & policy.any(1)
    if not moving.any():
        return 1.0, 0.0
    largest, costs = float(np.abs(values[finite]).max()), -paid[moving]
    if 0 < np.median(costs) <= 10 * costs.min() and largest < 1e9 * costs.min():
        return max(1.0, largest / costs.min()), largest  # each step uses up some of the value
    steps, rewards = chains_of(mdp).values(policy, moving, np.abs(paid) * moving)
    return max(1.0, float(steps[finite].max())), float(rewards[finite].max())
