"""Fitting a power law to a metric."""

from dataclasses import dataclass

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, as_number, warn
from offpac.numerics.statistics import bootstrap

LEAST_DECADES = 0.3


@dataclass(frozen=True)
class Rate:
    """A power law fitted to a metric: its mean over seeds goes like (t + offset)^slope.

    Attributes
    ----------
    slope : float
        The fitted slope on log-log axes.
    interval : tuple of float
        A 95% bootstrap interval over seeds, or NaN if a few seeds make all of the mean. It does
        not cover a curve that is still bending, so mind `decades`.
    guaranteed : float or None
        The paper promises this slope in the long run, or a steeper one.
    decades : float
        The span of t + offset that was fitted, in powers of ten.

    Examples
    --------
    >>> import offpac
    >>> rate = offpac.train("chain:4", "kl", steps=200_000, seeds=3, eval_log=20).rate("gap")
    >>> rate.interval[0] <= rate.slope <= rate.interval[1] < 0
    True
    """

    slope: float
    interval: tuple[float, float]
    guaranteed: float | None
    decades: float


def fit_rate(
    steps: Array, values: Array, offset: float, since: float | None, guaranteed: float | None
) -> Rate:
    """Least squares for (seeds, steps) values, in which each decade has the same weight."""
    first = steps[-1] / 10 if since is None else as_number("since", since, 0)
    used = (steps >= first) & (steps + offset > 0)
    if used.sum() < 3:
        raise InputError(
            f"A rate needs 3 evaluations from step {first:,.0f} on, but there are {used.sum()}. "
            "Record more, as with eval_log=50."
        )
    x, values = np.log10(steps[used] + offset), values[:, used]
    bad = ~np.isfinite(values).all(0) | ~(values.mean(0) > 0) | (values < 0).any(0)
    if bad.any():
        there = values[:, bad.argmax()]
        raise InputError(
            "A rate needs finite values with a positive mean and none below 0, but at step "
            f"{steps[used][bad][0]:,} they are {there.min():g} to {there.max():g}."
        )
    if np.ptp(x) < LEAST_DECADES:
        warn(
            f"t + offset spans only {np.ptp(x):.2g} decades here, so the slope means little. A run "
            f"must be several times longer than its offset, {offset:,.0f}."
        )
    weights = np.gradient(x)
    centred = x - np.average(x, weights=weights)
    to_slope = weights * centred / (weights @ centred**2)

    def slope(seeds: Array, axis: int = -1) -> Array:
        counts = np.apply_along_axis(np.bincount, axis, seeds, minlength=len(values))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log10(counts @ values) @ to_slope)

    seeds = np.arange(len(values))
    interval = bootstrap(seeds, slope)
    return Rate(float(slope(seeds)), interval, guaranteed, float(np.ptp(x)))
