"""What `solve` and `evaluate` return."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offpac.arrays import Array
from offpac.mdp.sense import Sense


@dataclass(frozen=True, eq=False)
class Solution:
    """A policy with its exact values, as `solve` and `evaluate` return it.

    With a horizon H, each array gains a first axis for the period, from 0. That of `values` has
    H + 1 rows, of which the last is the final values. A state's value is NaN in a period for
    which the model leaves it out. For a batch of policies, each array and
    `expected_return` have the batch's axes first, and `error_bound` holds for them all.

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
    start : str
        That start distribution, in words.
    bias : ndarray of shape (S,) or None
        Under average reward: the total by which starting in a state beats earning its gain from
        the first step. `values` and `expected_return` are then the reward for each step, and `q` is
        the bias after a first action, or an infinity if that changes the gain. A bias past 1e308 is
        infinite. With durations, the gain is for each unit of time, and the bias averages 0 over
        the time.
    from_costs : bool
        Whether the model gave costs. The numbers above are rewards all the same, so a cost of 5 is
        -5, but a printed solution shows costs.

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
    start: str = ""
    from_costs: bool = False

    def __repr__(self) -> str:
        sense = Sense(self.from_costs)
        total, values = (
            np.array2string(sense.shown(np.asarray(each)), precision=6, threshold=20)
            for each in (self.expected_return, self.values)
        )
        return f"<Solution: {sense.total} {total}, and from each state\n{values}>"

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

        It is 0 in a tie, and infinite where there is no other action or the others lose gain. It
        is NaN if two actions both have a bias past 1e308.
        """
        chosen = self.choices[..., None] == np.arange(self.q.shape[-1])
        own, rival = (np.where(where, self.q, -np.inf).max(-1) for where in (chosen, ~chosen))
        with np.errstate(invalid="ignore"):
            lead = np.where(rival > -np.inf, own - rival, np.inf)
            is_tie = np.abs(lead) <= 2 * self.error_bound + 64 * np.finfo(float).eps * np.abs(own)
        return np.where(is_tie & np.isfinite(lead), 0.0, lead)
