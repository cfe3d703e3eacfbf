"""Scores summed up across problems (Agarwal et al. 2021), with stratified bootstrap intervals.

Each problem weighs the same, however many runs it has. A score may be minus infinity.

Percentiles of the bootstrap are too narrow with few runs, so each end is moved away from the
estimate, as a t interval is wider than a normal one. How far depends on each unit's *influence*,
its part in the estimate to first order. With many runs, the ends are the plain percentiles.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from offpac.arrays import Array
from offpac.numerics.statistics import RESAMPLES

_TAIL = 0.025
_BATCH = 1_000_000  # the most weights that are held at once


class Stratum(NamedTuple):
    """An algorithm's scores on a problem, as (units, runs of a unit). Units are resampled.

    `units` names them. Strata with equal names, such as the same seeds, may share their luck.
    """

    scores: Array
    units: Hashable
    of_instances: bool = False


class Interval(NamedTuple):
    """An estimate and the ends of its 95% interval, which are NaN if a problem has one unit."""

    value: Array
    low: Array
    high: Array


def iqm(strata: Sequence[Stratum]) -> Interval:
    """The mean of the runs without the lowest and the highest quarter, rounded down."""
    ordered, cumulate = _ranked(strata)
    cut = len(ordered) // 4 / len(ordered)

    def kept(weights: Sequence[Array]) -> Array:
        shares = np.diff(cumulate(weights).clip(cut, 1 - cut)) / (1 - 2 * cut)
        return np.where(shares > 1e-12, shares, 0)  # or rounding might let an infinity in

    def statistic(weights: Sequence[Array]) -> Array:
        shares = kept(weights)
        return np.asarray((shares * np.where(shares > 0, ordered, 0)).sum(1, keepdims=True))

    middle = ordered[(kept(_even(strata))[0] > 0) & np.isfinite(ordered)]
    ends = (middle[0], middle[-1]) if len(middle) else (0, 0)
    influences = [each.scores.clip(*ends).mean(1, keepdims=True) for each in strata]
    return _bootstrap(strata, statistic, influences)


def profile(strata: Sequence[Stratum], levels: Array) -> Interval:
    """The share of the runs that score above each level."""
    ordered, cumulate = _ranked(strata)
    places = np.searchsorted(ordered, levels, "right")
    influences = [(each.scores[..., None] > levels).mean(1) for each in strata]
    found = _bootstrap(strata, lambda weights: 1 - cumulate(weights)[:, places], influences)
    return _as_share(found, sum(len(each.scores) for each in strata))


def improvement(first: Sequence[Stratum], second: Sequence[Stratum]) -> Interval:
    """The chance that a run of `first` beats one of `second` on a problem. A tie counts half."""
    strata: list[Stratum] = []
    sides: list[tuple[int, int | None]] = []
    influences = []
    for ours, theirs in zip(first, second, strict=True):
        if ours.of_instances:  # a run meets only those on its own instance
            wins = [_wins(a, b).mean() for a, b in zip(ours.scores, theirs.scores, strict=True)]
            sides.append((len(strata), None))
            strata.append(ours._replace(scores=np.array(wins)[:, None]))
            influences.append(strata[-1].scores)
        else:
            sides.append((len(strata), len(strata) + 1))
            strata += [ours, theirs._replace(units=("second", theirs.units))]
            a, b = ours.scores[:, 0], theirs.scores[:, 0]
            influences += [_wins(a, b)[:, None], 1 - _wins(b, a)[:, None]]

    def chance(weights: Sequence[Array], ours: int, theirs: int | None) -> Array:
        wins = strata[ours].scores[:, 0]
        if theirs is not None:
            wins = _wins(wins, strata[theirs].scores[:, 0], weights[theirs])
        return np.asarray((weights[ours] * wins).sum(1, keepdims=True))

    found = _bootstrap(
        strata, lambda weights: np.mean([chance(weights, *pair) for pair in sides], 0), influences
    )
    return _as_share(found, min(sum(len(each.scores) for each in side) for side in (first, second)))


def _wins(ours: Array, theirs: Array, weights: Array | None = None) -> Array:
    """For each of our scores, the share of theirs that it beats, under each row of weights."""
    order = np.argsort(theirs)
    below, up_to = (np.searchsorted(theirs[order], ours, side) for side in ("left", "right"))
    if weights is None:
        return np.asarray((below + up_to) / (2 * len(theirs)))
    totals = _running(weights[:, order])
    return np.asarray((totals[:, below] + totals[:, up_to]) / 2)


def _running(weights: Array) -> Array:
    """Each row's running total, from 0."""
    return np.hstack([np.zeros((len(weights), 1)), weights.cumsum(1)])


def _even(strata: Sequence[Stratum]) -> list[Array]:
    """The weights of the units as they were observed."""
    return [np.full((1, len(each.scores)), 1 / len(each.scores)) for each in strata]


def _ranked(strata: Sequence[Stratum]) -> tuple[Array, Callable[[Sequence[Array]], Array]]:
    """All the scores in order, and a function from units' weights to the weight below each."""
    scores = np.concatenate([each.scores.ravel() for each in strata])
    order, sizes = np.argsort(scores), [each.scores.shape[1] for each in strata]

    def cumulate(weights: Sequence[Array]) -> Array:
        of_runs = [np.repeat(own / size, size, 1) for own, size in zip(weights, sizes, strict=True)]
        return _running(np.hstack(of_runs)[:, order] / len(strata))

    return scores[order], cumulate


def _bootstrap(
    strata: Sequence[Stratum],
    statistic: Callable[[Sequence[Array]], Array],
    influences: Sequence[Array],
) -> Interval:
    """`statistic` takes (resamples, units) weights for each stratum, and has a row for each."""
    value, sizes = statistic(_even(strata))[0], [len(each.scores) for each in strata]
    if min(sizes) < 2:
        return Interval(value, value * np.nan, value * np.nan)
    rng, batch = np.random.default_rng(0), max(1, _BATCH // sum(s.scores.size for s in strata))
    counts = [min(batch, RESAMPLES - done) for done in range(0, RESAMPLES, batch)]
    draws = [statistic([rng.multinomial(n, [1 / n] * n, k) / n for n in sizes]) for k in counts]
    ends = np.quantile(np.vstack(draws), [_TAIL, 1 - _TAIL], axis=0, method="nearest")
    with np.errstate(invalid="ignore"):
        moved = value + _widening(strata, influences) * (ends - value)
    low, high = np.where(np.isfinite(value), moved, ends)
    return Interval(value, np.minimum(low, value), np.maximum(high, value))


def _widening(strata: Sequence[Stratum], influences: Sequence[Array]) -> Array:
    """By what factor a percentile interval is too narrow, given (units, estimates) influences.

    The bootstrap's variance is short by (n - 1) / n, and by what the problems share through their
    seeds. It is also only an estimate, with Satterthwaite's degrees of freedom.
    """
    sizes = np.array([[len(each)] for each in influences])
    variances = np.array([each.var(0, ddof=1) for each in influences]) / sizes + 1e-100
    alike = defaultdict[Hashable, list[Array]](list)
    for stratum, influence in zip(strata, influences, strict=True):
        alike[stratum.units].append(influence)
    apart = variances.sum(0)
    together = sum(np.sum(own, 0).var(0, ddof=1) / len(own[0]) for own in alike.values())
    total, resampled = np.maximum(apart, together), (variances * (sizes - 1) / sizes).sum(0)
    freedom = apart**2 / (variances**2 / (sizes - 1)).sum(0) * apart / total
    quantile = special.stdtrit(np.maximum(freedom, sizes.min() - 1), 1 - _TAIL)
    return np.asarray(np.sqrt(total / resampled) * quantile / special.ndtri(1 - _TAIL))


def _as_share(found: Interval, units: int) -> Interval:
    """No resample has an outcome that no run had, so allow the chance that could go unseen."""
    unseen = 1 - _TAIL ** (1 / units)
    low = np.minimum(found.low, found.value * (1 - unseen))
    high = np.maximum(found.high, found.value + (1 - found.value) * unseen)
    return Interval(*(each.round(14).clip(0, 1) + 0.0 for each in (found.value, low, high)))
