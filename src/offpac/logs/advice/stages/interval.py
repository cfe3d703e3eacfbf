"""A 95% interval for the mean of one term for each episode, whose units are independent.

It is a t interval on the units' totals, with four allowances:

- The degrees of freedom are those of the units that carry the weight (Satterthwaite 1946).
- The rows that carry the weight may have yet to show a rare outcome, so the variance is raised
  toward what it would be if they varied as all the rows do.
- Skewed terms vary more where their mean is higher, so the long side is reached with the variance
  that would hold there, as in a score interval.
- A heavy tail holds part of the mean beyond the largest term that was seen. Hill's (1975) index of
  each tail says how much.
"""

import math

import numpy as np
from scipy import special

from offpac.arrays import Array, ratio
from offpac.logs.advice.estimate import Estimate

_TAIL = 40  # terms from which a tail's index is taken
_HEAVIEST = 0.8  # the highest index that is believed. At 1 there would be no mean


def mean_with_interval(
    terms: Array, unit: Array, weight: Array, surprise: Array, risk: float = 0.025
) -> Estimate:
    """`weight` is that of each episode's outcome in its term, and `surprise` is that outcome less
    its prediction. `risk` is that of the lower end."""
    size, mean = len(terms), float(terms.mean())
    count = int(np.count_nonzero(np.bincount(unit)))
    carried = np.bincount(unit, weight) ** 2
    carried += np.bincount(unit, weight**2)
    freedom = max(min(count, float(ratio(carried.sum() ** 2, carried @ carried))) - 1, 1)
    del carried
    excess = (terms - mean) / size
    totals = np.bincount(unit, excess)
    spread = float(totals @ totals)
    seen = max(spread * count / max(count - 1, 1), float(excess @ excess))
    stderr = math.sqrt(seen + _hidden(seen, weight, surprise))
    stderr = math.hypot(stderr, 1e-11 * float(np.abs(terms).max()))
    lean = float(totals**2 @ totals) / (spread or 1.0)
    del totals

    def reach(sign: int, chance: float) -> float:
        t = -float(special.stdtrit(freedom, chance))
        shift = min(t, 4) * max(sign * lean, 0) / 2
        return t * (shift + math.hypot(stderr, shift)) + _unseen(sign * excess)

    return Estimate(mean, stderr, 0.0, mean - reach(-1, risk), mean + reach(1, 0.025))


def _hidden(seen: float, weight: Array, surprise: Array) -> float:
    """The variance that is missing, as far as the weighted rows are few beside the kurtosis."""
    (noise, kurtosis), (load, unevenness) = _moments(surprise), _moments(weight)
    doubt = min(8 * (kurtosis - 1) * unevenness / len(weight), 1.0)
    return max(noise * load / len(weight) - seen, 0.0) * max(doubt, 0.0)


def _moments(numbers: Array) -> tuple[float, float]:
    """The mean square, and the mean fourth power in units of its square."""
    squares = np.square(numbers, dtype=float)
    mean = float(squares.mean())
    squares /= mean or 1.0
    return mean, float(squares @ squares) / len(squares)


def _unseen(excess: Array) -> float:
    """What a Pareto tail adds to the mean beyond the largest term, at one error above its index."""
    count = min(_TAIL, len(excess) // 40)
    top = np.partition(excess, -count - 1)[-count - 1 :]
    if count < 3 or top[0] <= 0:
        return 0.0
    index = min(float(np.log(top[1:] / top[0]).mean()) * (1 + 1 / math.sqrt(count)), _HEAVIEST)
    return float(max(top.max(), top[0] * count**index) * index / (1 - index))
