"""Whether something besides the state bears on a log's actions, and on their outcomes.

If the state is all that the logger goes by, each row's action less its state's frequencies is
uncorrelated with every other row's. So the products of these, within groups of rows such as a
store's or a month's, have the mean 0. The same holds for the outcomes. Each test is one pass.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, optimize, special

from offpac.arrays import Array, ratio
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Column

_MOST_ACTIONS = 6  # only the commonest are tested
_SAMPLE = 100_000  # rows, from which quantiles are taken
_LEVELS = 64
CLEAR, LIKELY = 3e-4, 0.03  # p-values


class _Residual:
    """A number for each row that has the mean 0."""

    def __init__(self, values: Array) -> None:
        self.values = values.astype(np.float32, copy=False)
        self._fourth = float(np.square(np.square(self.values, dtype=float)).sum())

    def agreement(self, group: Array, mergers: Sequence[Array] = ()) -> float:
        """The p-value of how far a group's rows agree, or the least over ways to merge groups."""
        values, size = self.values.astype(float), len(mergers[0]) if mergers else 0
        sums = np.bincount(group, values, size)
        spread = np.bincount(group, np.square(values, out=values), size)
        merged = [(np.bincount(each, sums), np.bincount(each, spread)) for each in mergers]
        return min(self._p_value(*each) for each in merged or [(sums, spread)])

    def _p_value(self, sums: Array, spread: Array) -> float:
        """By the scaled chi-squared law that has the same mean and variance."""
        variance = spread @ spread - self._fourth
        if variance <= 1e-6 * (spread @ spread):
            return 1.0
        freedom = spread.sum() ** 2 / variance
        return float(special.chdtrc(freedom, freedom * (sums @ sums) / spread.sum()))


class Residuals:
    """What the chances of the actions leave of them, and what the pairs leave of the outcomes.

    `chance` has a row for each state, or for each of the log's rows if `is_by_row`.
    """

    def __init__(
        self, log: Transitions, chance: Array, surprise: Array, is_by_row: bool = False
    ) -> None:
        commonest = np.argsort(-np.bincount(log.action), kind="stable")
        rows = slice(None) if is_by_row else log.state
        self.actions = [
            _Residual((log.action == each) - chance[:, each].astype(np.float32)[rows])
            for each in commonest[: 1 if len(commonest) == 2 else _MOST_ACTIONS]
        ]
        self._surprise, self._state = _Residual(surprise / (np.ptp(surprise) or 1.0)), log.state

    def on_outcomes(self, group: Array) -> float:
        return self._surprise.agreement(group)

    def could_mislead(self, group: Array, mergers: Sequence[Array] = ()) -> bool:
        """Whether the groups differ in their actions. If they differ in outcome, a hint will do."""
        group = group.astype(np.intp)
        found = min(each.agreement(group, mergers) for each in self.actions) * len(self.actions)
        return found < CLEAR or (
            found < LIKELY and self._surprise.agreement(group, mergers) < CLEAR
        )

    def column_could_mislead(self, column: Column) -> bool:
        """The same for a column: in coarse and fine ranges, and beside its state's other rows."""
        state, level = self._state, levels_of(column)
        if not isinstance(column, np.ndarray):
            return self.could_mislead(level) or self.could_mislead(state * 2 + level % 2)
        is_high = level > ratio(np.bincount(state, level), np.bincount(state))[state]
        ranges, halves = np.arange(_LEVELS), np.arange(2 * int(state.max()) + 2)
        return self.could_mislead(level, [ranges, ranges // 8, ranges // 32]) or self.could_mislead(
            state * 2 + is_high, [halves, halves % 2]
        )


def levels_of(column: Column, count: int = _LEVELS) -> Array:
    """A label's code, or a number's place among `count` ranges with about as many rows each."""
    if not isinstance(column, np.ndarray):
        return np.asarray(column.codes, np.int32) + 1
    some = np.random.default_rng(0).choice(column, _SAMPLE) if len(column) > _SAMPLE else column
    some = np.sort(some[~np.isnan(some)])
    edges = some[np.arange(1, count) * len(some) // count] if len(some) else some
    return np.searchsorted(edges, column, "right").astype(np.int32)


def phase_of(time: Array, residuals: Residuals, n_actions: int) -> Array | None:
    """Each row's place in a cycle that the actions follow, such as a week, if there is one.

    Actions that merely take turns do not count.
    """
    span, gaps = np.ptp(time), np.diff(np.unique(time[:_SAMPLE]))
    if len(gaps) < 10:
        return None
    tick = np.rint((time - time.min()) / max(gaps.min(), span / len(time))).astype(np.int32)
    for residual in residuals.actions[:2]:
        series = np.bincount(tick, residual.values).astype(np.float32)
        size = fft.next_fast_len(len(series) * (4 if len(series) < _SAMPLE else 1), True)
        power = np.abs(fft.rfft(series, size)) ** 2
        # Actions that merely persist raise all the low frequencies, and a cycle raises one.
        peak = int(np.argmax(power >= power.max() / 2))
        peak += int(power[peak : peak + 4].argmax())
        usual = np.median(power[max(peak - 100, 0) : peak + 100]) / np.log(2)
        needed = max(usual, series @ series) * np.log(len(series) / CLEAR)
        if 3 / len(series) < peak / size < 1 / (min(n_actions, 5) + 0.1) and power[peak] > needed:
            return np.asarray(tick * _frequency(series, peak, size) % 1)
    return None


def _frequency(series: Array, peak: int, size: int) -> float:
    """The frequency that fits a series best, near a peak of its transform of that size."""
    turns = -2j * np.pi / size * np.arange(len(series))
    found = optimize.minimize_scalar(
        lambda shift: -abs(series @ np.exp((peak + shift) * turns)),
        bounds=(-0.7, 0.7),
        options={"xatol": 1e-3},
    )
    return float((peak + found.x) / size)
