"""Summaries over runs, with intervals."""

import math
from collections.abc import Callable

import numpy as np

from offpac.arrays import Array

RESAMPLES = 2000


def interquartile_mean(values: Array, axis: int = -1) -> Array:
    """The mean without the lowest and the highest quarter (Agarwal et al. 2021)."""
    from scipy import stats

    with np.errstate(invalid="ignore"):
        middle = stats.trim_mean(values, 0.25, axis=axis)
    return np.where(np.isnan(values).any(axis), np.nan, middle)


def bootstrap(values: Array, statistic: Callable[..., Array] = np.mean) -> tuple[float, float]:
    """A seeded 95% percentile interval of `statistic(sample, axis)`. It needs two values."""
    from scipy import stats

    if len(values) < 2 or not np.isfinite(values).all():
        return math.nan, math.nan
    batch, generator = max(1, 1_000_000 // len(values)), np.random.default_rng(0)
    found = stats.bootstrap(
        [values],
        statistic,
        n_resamples=RESAMPLES,
        batch=batch,
        vectorized=True,
        method="percentile",
        rng=generator,
    )
    return float(found.confidence_interval.low), float(found.confidence_interval.high)
