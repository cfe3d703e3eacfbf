"""`discount_range`: how far the discount can move before the best policy changes."""

from dataclasses import replace

import numpy as np

from offpac.arrays import Array, average
from offpac.errors import InputError
from offpac.exact.control import solve
from offpac.exact.evaluation import policy_values
from offpac.exact.horizon import evaluate_horizon
from offpac.mdp.criterion import AVERAGE, HORIZON
from offpac.mdp.durations import with_same_values
from offpac.mdp.frontier import unknown_cells
from offpac.mdp.spans import period_masks
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP

_STRIDE = 0.01
_NEAREST = 1e-7  # to 1
_NOISE = 1e-12  # of the values


def discount_range(mdp: MDPSource) -> tuple[float, float]:
    """The range of discounts over which the policy of `solve` stays optimal in every state.

    It steps outward from the model's own discount, by 0.01 or by a fifth of the way to 1 if that is
    less, until some other action is better. Bisection then finds the place to nine digits. So a
    change that undoes itself within one step goes unseen. It costs about 200 evaluations.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads. Its rewards are held fixed.

    Returns
    -------
    tuple of float
        The two ends. An upper end of 1 means that the policy held as far as 0.9999999.

    Examples
    --------
    >>> import offpac
    >>> [round(end, 4) for end in offpac.discount_range("chain:3")]
    [0.8855, 1.0]
    """
    mdp = as_mdp(mdp, any_criterion=True, durations=True)
    if mdp.criterion is AVERAGE:
        raise InputError(f"Average {mdp._sense.reward} has no discount to vary.")
    return range_of(mdp, solve(mdp).policy)


def range_of(mdp: MDP, policy: Array) -> tuple[float, float]:
    mask = period_masks(mdp)
    # At discount 0, each period's q is its rewards.
    reward = (
        mdp.expected_reward
        if mdp.period is None
        else evaluate_horizon(replace(mdp, discount=0.0), policy).q
    )

    def holds(discount: float) -> bool:
        other = with_same_values(replace(mdp, discount=discount))
        q = (
            evaluate_horizon(other, policy).q
            if mdp.criterion is HORIZON
            else policy_values(other, policy)[1]
        )
        q = np.where(mask, q, -np.inf)
        size = np.where(mask, np.abs(q) + np.abs(reward), 0.0).max(-1)
        is_best = q.max(-1) <= average(policy, q) + _NOISE * size
        return bool((is_best if mdp.unexplored is None else is_best | unknown_cells(mdp)).all())

    def end(way: int) -> float:
        good = mdp.discount
        while good > 0 if way < 0 else good < 1 - _NEAREST:
            bad = max(good + way * min(_STRIDE, max(1 - good, _NEAREST) / 5), 0.0)
            if not holds(bad):
                while abs(bad - good) > 1e-10:
                    middle = (good + bad) / 2
                    good, bad = (middle, bad) if holds(middle) else (good, middle)
                return round(good, 9)
            good = bad
        return 0.0 if way < 0 else 1.0

    return end(-1), end(1)
