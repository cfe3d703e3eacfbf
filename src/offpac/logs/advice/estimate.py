"""`Estimate`: a return as estimated from a log, with its uncertainty."""

import math
from dataclasses import dataclass

Z95 = 1.959963984540054  # a normal variable is within this many deviations 95% of the time


@dataclass(frozen=True)
class Estimate:
    """A return, or a difference of returns, as estimated from a log.

    Attributes
    ----------
    expected_return : float
        The estimate.
    stderr : float
        Its standard error.
    uncovered : float
        The share of the policy's discounted steps that the log says nothing about.
    low, high : float
        A 95% interval, which need not be symmetric.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> estimate = offpac.fit(log, discount=0.99).gain
    >>> estimate.uncovered, estimate.low <= estimate.expected_return <= estimate.high
    (0.0, True)
    """

    expected_return: float
    stderr: float
    uncovered: float
    low: float
    high: float


UNKNOWN = Estimate(math.nan, math.inf, 0.0, -math.inf, math.inf)


def verdict_of(gain: Estimate) -> str:
    if gain.low > 0:
        return "better"
    return "worse" if gain.high < 0 else "unclear"
