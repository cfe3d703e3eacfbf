"""Whether something besides the state bears on a log's actions, and on their outcomes.

If the state is all that the logger goes by, each row's action less its state's frequencies is
uncorrelated with every other row's. So the products of these, within groups of rows such as a
store's or a month's, have the mean 0. The same holds for the outcomes. Each test is one pass.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft, optimize, special

from offpac.arrays import Array, ratio
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Column

_MOST_ACTIONS = 6  # only the commonest are tested
_SAMPLE = 100_000  # rows, from which quantiles are taken
_LEVELS = 64
CLEAR, LIKELY = 3e-4, 0.03  # p-values


def agreement(group: Array, residual: Array) -> float:
    """The p-value of how far the residuals of one group agree, by a scaled chi-squared law."""
    squares = np.square(residual)
    sums, spread = np.bincount(group, residual), np.bincount(group, squares)
    variance = spread @ spread - np.square(squares, out=squares).sum(dtype=float)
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
            (log.action == each) - chance[:, each].astype(np.float32)[rows]
            for each in commonest[: 1 if len(commonest) == 2 else _MOST_ACTIONS]
        ]
        self._surprise = surprise

    def on_outcomes(self, group: Array) -> float:
        return agreement(group, self._surprise)

    def could_mislead(self, group: Array) -> bool:
        """Whether the groups differ in their actions. If they differ in outcome, a hint will do."""
        found = min(agreement(group, each) for each in self.actions) * len(self.actions)
        return found < CLEAR or (found < LIKELY and self.on_outcomes(group) < CLEAR)


def levels_of(column: Column, count: int = _LEVELS) -> Array:
    """A label's code, or a number's place among `count` ranges with about as many rows each."""
    if not isinstance(column, np.ndarray):
        return np.asarray(column.codes, np.int32) + 1
    some = np.random.default_rng(0).choice(column, _SAMPLE) if len(column) > _SAMPLE else column
    some = np.sort(some[~np.isnan(some)])
    edges = some[np.arange(1, count) * len(some) // count] if len(some) else some
    return np.searchsorted(edges, column, "right").astype(np.int32)


def groupings(column: Column, state: Array) -> Iterator[Array]:
    """Ways to group rows by a column: coarse and fine, and beside others of the same state."""
    level = levels_of(column)
    yield level
    if isinstance(column, np.ndarray):
        yield from (level // 8, level // 32)
        column = np.nan_to_num(column)
        middle = ratio(np.bincount(state, column), np.bincount(state))
        level = (column > middle[state]).astype(np.int32)
        yield level
    yield state * np.int32(2) + level % 2


def phase_of(time: Array, residuals: Residuals, n_actions: int) -> Array | None:
    """Each row's place in a cycle that the actions follow, such as a week, if there is one.

    Actions that merely take turns do not count.
    """
    span, gaps = np.ptp(time), np.diff(np.unique(time[:_SAMPLE]))
    if len(gaps) < 10:
        return None
    tick = np.rint((time - time.min()) / max(gaps.min(), span / len(time))).astype(np.int32)
    for residual in residuals.actions[:2]:
        series = np.bincount(tick, residual).astype(np.float32)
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
