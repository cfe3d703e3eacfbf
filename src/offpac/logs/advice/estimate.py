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
        The share of the policy's discounted steps that the rows used say nothing about. In
        `Fit.held_out`, training rows stand in for those, so that part is optimistic.
    low, high : float
        A 95% interval, which need not be symmetric. If they are not given, it is the estimate
        plus and minus 1.96 standard errors.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> estimate = offpac.fit(log, discount=0.99).held_out["learned"]
    >>> estimate.uncovered, estimate.low <= estimate.expected_return <= estimate.high
    (0.0, True)
    """

    expected_return: float
    stderr: float
    uncovered: float
    low: float = math.nan
    high: float = math.nan

    def __post_init__(self) -> None:
        if math.isnan(self.low) and math.isnan(self.high):
            object.__setattr__(self, "low", self.expected_return - Z95 * self.stderr)
            object.__setattr__(self, "high", self.expected_return + Z95 * self.stderr)


UNKNOWN = Estimate(math.nan, math.inf, 0.0, -math.inf, math.inf)


def verdict_of(gain: Estimate) -> str:
    if gain.low > 0:
        return "better"
    return "worse" if gain.high < 0 else "unclear"
