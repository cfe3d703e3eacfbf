"""The interval of a return that is estimated from a log, by the delta method.

To first order, a return's error is a sum of one term for each row, its *influence*. Given its state
and action, a row's outcome should be independent of all earlier rows, so the rows give one
interval. The sums within the log's units give another that needs no such assumption, with Student's
t for as many units as effectively carry the estimate. The wider of the two is taken.

A pair with few rows may not have shown its spread, such as an item that nobody has clicked yet. So
each pair's variance is raised, where it is low, toward that of its state and of the whole log.
Such noise is also skewed: the more clicks an item truly gets, the more they vary. So, as in a score
interval, the long side is reached with the variance that would hold at that end. A heavy tail of
rewards lengthens it further.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from offpac.arrays import Array, average, ratio
from offpac.logs.advice.counts import CountedLog, finite_or_zero
from offpac.logs.advice.estimate import UNKNOWN, Z95, Estimate
from offpac.logs.advice.tails import unseen_tails
from offpac.logs.advice.units import Units

_MOST_DOUBT = 1.5  # standard errors, which is enough for the best of a hundred actions
_ROUNDING = 1e-11  # of the values: a smaller difference is no evidence of anything


class Error(NamedTuple):
    """An estimate's error: the influence of each row, and the weight of each pair's mean.

    `choices` says that the logged policy's frequencies, which are estimates too, have a part in it.
    """

    influence: Array
    flow: Array
    choices: bool = False

    def plus(self, other: "Error", factor: float = 1.0) -> "Error":
        influence, flow = self.influence + factor * other.influence, self.flow + factor * other.flow
        return Error(influence, flow, self.choices or other.choices)


class Noise:
    """The errors of estimates from one log. `values` are those of the policy in question."""

    def __init__(self, counted: CountedLog, units: Units, values: Array) -> None:
        self.counted, self.units, self._values = counted, units, values

    def _by_unit(self, terms: Array) -> Array:
        units = self.units
        return terms if units.kind == "rows" else np.bincount(units.of_row, terms, units.size)

    def _by_row(self, flow: Array) -> Array:
        """What each row's outcome counts for, if each pair's mean counts for `flow`."""
        shares = ratio(flow, self.counted.counts.rows).ravel()[self.counted.log.pair]
        shares *= self.counted.row_weight
        return np.asarray(shares)

    def of_model(self, policy: Array, values: Array, start: Array | None = None) -> Error:
        """The error of a given policy's return in the counted model, from a given start."""
        counted, counts = self.counted, self.counted.counts
        flow, terms = counts.flow(policy, start), counted.row_surprise(values)
        terms *= self._by_row(flow)
        if counted.weights is not None and counted.weights.luck is not None:
            terms += (
                ratio(flow.sum(1), counts.rows.sum(1))[counted.log.state] * counted.weights.luck
            )
        return Error(terms, flow)

    def of_logged(self) -> Error:
        """The same for the logged practice, whose frequencies are estimates too."""
        plain, counts = self.counted.plain, self.counted.plain.counts
        values, flow = finite_or_zero(counts.logged_values), counts.flow(counts.logged)
        terms = plain.row_surprise(values)
        terms += (counts.q(values) - values[:, None]).ravel()[plain.log.pair]
        terms *= ratio(flow, counts.rows).ravel()[plain.log.pair]
        return Error(terms, flow, choices=True)

    @cached_property
    def _unseen_choices(self) -> float:
        """The variance from actions that the logger takes too seldom for a state's rows to show."""
        counts = self.counted.counts
        values, rows = finite_or_zero(counts.logged_values), counts.rows.sum(1)
        squared = (counts.q(values) - values[:, None]) ** 2
        pseudo_rows, squares = _pseudo_rows(squared, counts.rows), (counts.rows * squared).sum(1)
        hidden = _hidden(squares, rows, squares.sum() / rows.sum(), pseudo_rows)
        return float(counts.flow(counts.logged).sum(1) ** 2 @ hidden)

    def start_variance(self, values: Array) -> float:
        """What estimating the start from the episodes' first states adds to a return's variance."""
        starts, mdp = self.counted.log.starts, self.counted.counts.mdp
        if starts.sum() < 2 or not np.allclose(mdp.start, starts / starts.sum()):
            return 0.0
        gaps = values - average(mdp.start, values)
        return float(average(mdp.start, gaps**2) / (starts.sum() - 1))

    @cached_property
    def unseen(self) -> Array:
        """(S, A): the variance of each pair's mean that its own rows may have failed to show."""
        counts = self.counted.counts
        pseudo_rows = _pseudo_rows(self.counted.row_surprise(self._values) ** 2)
        pooled = counts.state_variance(self._values, pseudo_rows)
        hidden = _hidden(counts.squares(self._values), counts.rows, pooled, pseudo_rows)
        return hidden / counts.efficiency

    def estimate(
        self, value: float, error: Error, more: float = 0.0, doubt: float = 0.0
    ) -> Estimate:
        """With its interval. `more` is a further variance, and `doubt` a further half-width."""
        more += float((error.flow**2 * self.unseen).sum())
        more += self._unseen_choices if error.choices else 0.0
        more += float(_ROUNDING * np.abs(finite_or_zero(self._values)).max()) ** 2
        by_rows = float(error.influence @ error.influence)
        if not math.isfinite(value + by_rows + more + doubt):
            return UNKNOWN
        if by_rows + more == 0:
            return Estimate(value, 0.0, 0.0, value, value)
        by_units, freedom, shared = self._by_units(error)
        stretch = float(special.stdtrit(freedom, 0.975)) / Z95
        seen, stretched = (math.sqrt(max(by_rows + shared, s**2 * by_units)) for s in (1, stretch))
        doubt = min(doubt, _MOST_DOUBT * seen) / Z95
        stderr, spread = (math.hypot(each + doubt, math.sqrt(more)) for each in (seen, stretched))
        leans = 0.0, *self._leans(error)
        down, up = (
            Z95 * (Z95 * lean / 2 + math.hypot(spread, Z95 * lean / 2))
            for lean in (-min(leans), max(leans))
        )
        gained, lost = (error.flow.clip(min=0).sum(0), -error.flow.clip(max=0).sum(0))
        lower, higher = self._tails @ gained + self._tails[::-1] @ lost
        return Estimate(value, stderr, 0.0, float(value - down - lower), float(value + up + higher))

    def _by_units(self, error: Error) -> tuple[float, float, float]:
        """The variance as the units show it, its degrees of freedom, and what their levels add.

        The last is for units that differ by a level alone. It shows even where an action was taken
        in so few of them that their own sums cannot.
        """
        shares = self._by_row(error.flow)
        net, squares = self._by_unit(shares), self._by_unit(shares**2)
        gross = self._by_unit(np.abs(shares))
        del shares
        within, between = self._components
        expected = within * squares + between * net**2
        expected = expected if expected.any() else squares if squares.any() else np.ones(len(net))
        effective = 1 / np.square(expected / expected.sum()).sum()
        # A mean costs one degree, and a difference between two sets of units another.
        opposed = 1 - ratio(abs(net.sum()), np.abs(net).sum())
        freedom = float(max(effective - 1 - opposed * ratio(net @ net, gross @ gross), 1.0))
        sums = self._by_unit(error.influence)
        shared = between * max(net @ net - squares.sum(), 0.0)
        return float(sums @ sums * max(effective / freedom, 1.0)), freedom, float(shared)

    @cached_property
    def _components(self) -> tuple[float, float]:
        """The variance of the outcomes within a unit, and that of the units' levels."""
        surprise = self.counted.row_surprise(self._values)
        squares, sums = float(surprise @ surprise), self._by_unit(surprise)
        sizes = self._by_unit(np.ones(len(surprise)))
        between = float(ratio(sums @ sums - squares, sizes @ (sizes - 1)))
        between = float(np.clip(between, 0.0, squares / len(surprise)))
        return squares / len(surprise) - between, between

    @cached_property
    def _tails(self) -> Array:
        return unseen_tails(self.counted.log)

    def _leans(self, error: Error) -> tuple[float, float]:
        """How fast the variance grows with the true value, which is the third cumulant over it.

        The first is as the units show it. The second supposes that every pair has the skew of the
        whole log, which matters where a pair has yet to show its rare event.
        """
        rows = self.counted.counts.rows
        each = ratio(error.flow, rows)
        return _lean(error.influence), self._row_lean * _lean(each.ravel(), rows.ravel())

    @cached_property
    def _row_lean(self) -> float:
        return _lean(self.counted.row_surprise(self._values))


def _pseudo_rows(squared: Array, repeats: Array | None = None) -> float:
    """How many rows a pooled variance counts for, given the squares that it pools.

    A sample variance is as reliable as its rows divided by the kurtosis less 1. So this is 4 if
    the noise is normal, and 400 if one row in 200 pays.
    """
    if repeats is not None:
        squared, repeats = squared[repeats > 0], repeats[repeats > 0]
    scaled = squared / max(np.average(squared, weights=repeats), 1e-300)
    return 2 * max(float(np.average(np.square(scaled, out=scaled), weights=repeats)) - 1, 2.0)


def _hidden(squares: Array, rows: Array, pooled: Array | float, pseudo_rows: float) -> Array:
    """What a mean's variance rises by, when its rows' own spread is drawn toward a pooled one."""
    variance = (squares + pseudo_rows * pooled) / (np.maximum(rows - 1, 0) + pseudo_rows)
    return ratio(np.maximum(variance - ratio(squares, rows), 0.0), rows)


def _lean(terms: Array, repeats: Array | float = 1.0) -> float:
    squares = repeats * terms**2
    return float(ratio(squares @ terms, squares.sum()))
