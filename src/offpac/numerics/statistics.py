"""Summaries over runs, with intervals."""

import math
from collections.abc import Callable

import numpy as np

from offpac.arrays import Array

RESAMPLES = 2000


def interquartile_mean(values: Array, axis: int = -1) -> Array:
    """The mean without the lowest and the highest quarter (Agarwal et al. 2021)."""
    count = values.shape[axis]
    middle = np.sort(values, axis).take(range(count // 4, count - count // 4), axis)
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(values).any(axis), np.nan, middle.mean(axis))


def bootstrap(values: Array, statistic: Callable[..., Array] = np.mean) -> tuple[float, float]:
    """A seeded 95% percentile interval of `statistic(sample, axis)`. It needs two values.

    It is what `scipy.stats.bootstrap` gives, which takes longer to import than a report to draw.
    """
    count = len(values)
    if count < 2 or not np.isfinite(values).all():
        return math.nan, math.nan
    batch, generator, found = max(1, 1_000_000 // count), np.random.default_rng(0), []
    for done in range(0, RESAMPLES, batch):
        drawn = generator.integers(count, size=(min(batch, RESAMPLES - done), count))
        found.append(statistic(np.asarray(values)[drawn], axis=-1))
    with np.errstate(invalid="ignore"):
        low, high = np.percentile(np.concatenate(found), [2.5, 97.5])
    return float(low), float(high)
