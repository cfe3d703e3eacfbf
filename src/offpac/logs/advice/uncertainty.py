"""The standard error of a return that is estimated from a log, by the delta method.

To first order, a return's error is a sum of one term for each row, its *influence*. The terms are
added up within the log's independent units: whole episodes, or rows where episodes are few. Rows
will do because, given its state and action, a row's outcome is independent of all earlier rows.
Episodes are better where there are enough, since they need no such assumption.

A pair with few rows may not have shown its spread, such as an item that nobody has clicked yet. So
each pair's variance is raised, where it is low, toward that of its state and of the whole log.
Such noise is also skewed: the more clicks an item truly gets, the more they vary. So, as in a score
interval, the long side is reached with the variance that would hold at that end.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from offpac.arrays import Array, average, ratio
from offpac.logs.advice.counts import CountedLog, finite_or_zero
from offpac.logs.advice.estimate import UNKNOWN, Estimate
from offpac.logs.reading.transitions import Transitions

LEAST_EPISODES = 25  # with fewer, the units are rows
_ROUNDING = 1e-11  # of the values: a smaller difference is no evidence of anything


class Units(NamedTuple):
    """`of_row` numbers each row's unit, from 0 to `size` - 1. `kind` is "episodes" or "rows"."""

    of_row: Array
    size: int
    kind: str


def episodes_of(log: Transitions) -> Units | None:
    if log.episode is None:
        return None
    begins = np.append(False, log.episode[1:] != log.episode[:-1])  # the rows are in order
    episode = np.cumsum(begins, dtype=np.int32)
    return Units(episode, int(episode[-1]) + 1, "episodes")


def units_of(log: Transitions) -> Units:
    """The parts of a log that are taken to be independent."""
    episodes = episodes_of(log)
    if episodes is not None and episodes.size >= LEAST_EPISODES:
        return episodes
    return Units(np.arange(len(log), dtype=np.int32), len(log), "rows")


class Error(NamedTuple):
    """An estimate's error: the influence of each unit, and the weight of each pair's mean.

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

    def row_surprise(self, values: Array) -> Array:
        """For each row, r + gamma v(s') less the mean of that over its pair."""
        counted, counts = self.counted, self.counted.counts
        surprise = (counts.surprise(values) - counts.reward)[counted.outcome]
        surprise += counted.log.reward
        return np.asarray(surprise)

    def _by_unit(self, terms: Array) -> Array:
        return np.bincount(self.units.of_row, terms, self.units.size)

    def of_model(self, policy: Array, values: Array, start: Array | None = None) -> Error:
        """The error of a given policy's return in the counted model, from a given start."""
        counts = self.counted.counts
        flow, terms = counts.flow(policy, start), self.row_surprise(values)
        terms *= ratio(flow, counts.rows).ravel()[self.counted.log.pair]
        return Error(self._by_unit(terms), flow)

    def of_logged(self) -> Error:
        """The same for the logged policy, whose frequencies are estimates too."""
        counts = self.counted.counts
        values = finite_or_zero(counts.logged_values)
        error = self.of_model(counts.logged, values)
        shares = ratio(error.flow, counts.rows) * (counts.q(values) - values[:, None])
        choices = self._by_unit(shares.ravel()[self.counted.log.pair])
        return Error(error.influence + choices, error.flow, choices=True)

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
        counts, pseudo_rows = (
            self.counted.counts,
            _pseudo_rows(self.row_surprise(self._values) ** 2),
        )
        pooled = counts.state_variance(self._values, pseudo_rows)
        return _hidden(counts.squares(self._values), counts.rows, pooled, pseudo_rows)

    def estimate(self, value: float, error: Error, more: float = 0.0) -> Estimate:
        """With a t interval. `more` is a further variance."""
        seen = (
            float(error.influence @ error.influence) * self.units.size / max(self.units.size - 1, 1)
        )
        unseen = float((error.flow**2 * self.unseen).sum())
        variance = seen + unseen + more + (self._unseen_choices if error.choices else 0.0)
        variance += float(_ROUNDING * np.abs(finite_or_zero(self._values)).max()) ** 2
        if not math.isfinite(value + variance):
            return UNKNOWN
        if variance == 0:
            return Estimate(value, 0.0, 0.0, value, value)
        stderr, t = math.sqrt(variance), float(special.stdtrit(max(self.units.size - 1, 1), 0.975))
        leans = 0.0, *self._leans(error)
        down, up = (
            t * t * lean / 2 + t * math.hypot(stderr, t * lean / 2)
            for lean in (-min(leans), max(leans))
        )
        return Estimate(value, stderr, 0.0, value - down, value + up)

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
        return _lean(self.row_surprise(self._values))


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
