"""Fitted rates as table rows."""

import math
import warnings

from offpac.errors import InputError, OffpacWarning
from offpac.results.plain_result import PlainResult


def method(decades: int = 1) -> str:
    return (
        "A slope is that of log(mean over seeds) against log(t + offset), over the last "
        f"{1 - 0.1**decades:.0%} of the run, and low to high is its 95% bootstrap interval over "
        "seeds. In the long run, the paper promises the guaranteed slope or a steeper one. "
        "There is no slope if the metric reaches 0 or infinity, or t + offset does not double."
    )


def rate_columns(cell: PlainResult, metric: str, decades: int = 1) -> dict[str, float]:
    """NaN where there is no rate, or the run is too short for one to mean anything."""
    try:
        with warnings.catch_warnings(action="error", category=OffpacWarning):
            rate = cell.rate(metric, cell.steps[-1] / 10**decades)
    except (InputError, OffpacWarning):
        return dict.fromkeys(("slope", "low", "high", "guaranteed"), math.nan)
    (low, high), promised = rate.interval, rate.guaranteed or math.nan
    return {"slope": rate.slope, "low": low, "high": high, "guaranteed": promised}
