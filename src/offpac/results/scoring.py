"""The statistics of a comparison: choosing settings, scoring them, and paired differences."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from offpac.arrays import Array
from offpac.errors import InputError, unknown
from offpac.results.contest import Candidate, Contest
from offpac.results.plain_result import standard_error

MEASURES = "final", "area"


class Finalist(NamedTuple):
    """An algorithm's chosen setting on one problem. `runs` is (units, runs of a unit, steps)."""

    problem: str
    algorithm: str
    chosen: dict[str, object]
    at_edge: bool
    steps: Array
    runs: Array
    diverged: int  # how many of them
    average: bool  # whether returns are rewards for each step

    def measure(self, name: str) -> Array:
        """For each unit."""
        return np.asarray(measured(name, self.steps, self.runs).mean(1))


def measured(name: str, steps: Array, curves: Array) -> Array:
    """Each curve's last value, or its mean over the steps by the trapezoid rule."""
    if name == "final" or len(steps) == 1:
        return curves[..., -1]
    return np.asarray(np.trapezoid(curves, steps) / (steps[-1] - steps[0]))


def finalists_of(contest: Contest, tune_for: str, rises: bool) -> list[Finalist]:
    (tuning, scoring), entries = contest.split(), []

    def badness(setting: Candidate) -> tuple[int, float]:
        values = measured(tune_for, setting.steps, setting.curves[tuning])
        sound = values[np.isfinite(values)]
        return values.size - sound.size, (-1 if rises else 1) * sound.sum() / max(sound.size, 1)

    for name, settings in contest.entrants.items():
        best = min(settings, key=badness)
        runs = best.curves[scoring]
        runs = runs if len(runs) > 1 else runs.swapaxes(0, 1)
        if len(runs) < 2 or not runs.size:
            raise InputError(
                f"On {contest.problem} too few runs are left to score. A comparison needs 2 seeds "
                "or instances that all the algorithms share, or 4 if settings are tuned."
            )
        edge = any(
            _is_edge(value, [s.values.get(key) for s in settings])
            for key, value in best.values.items()
        )
        diverged = int(best.diverged[scoring].sum())
        entries.append(
            Finalist(
                contest.problem,
                name,
                best.values,
                edge,
                best.steps,
                runs,
                diverged,
                contest.average,
            )
        )
    return entries


def _is_edge(value: object, grid: Sequence[object]) -> bool:
    numbers = {each for each in grid if isinstance(each, int | float)}
    return len(numbers) > 1 and value in (min(numbers), max(numbers))


def _interval(values: Array, miss: float = 0.05) -> tuple[float, float, float]:
    """The mean and its t interval, which only a finite mean has."""
    mean = float(values.mean())
    if not math.isfinite(mean):
        return mean, math.nan, math.nan
    reach = float(special.stdtrit(len(values) - 1, 1 - miss / 2) * standard_error(values))
    return mean, mean - reach, mean + reach


def table_row(
    entry: Finalist, tuned: Sequence[str], level: float | None, rises: bool
) -> dict[str, object]:
    row: dict[str, object] = {"problem": entry.problem, "algorithm": entry.algorithm}
    row |= {key: entry.chosen.get(key) for key in tuned} | (
        {"at_edge": entry.at_edge} if tuned else {}
    )
    ends = "", "_low", "_high"
    for name in MEASURES:
        row |= zip((name + end for end in ends), _interval(entry.measure(name)), strict=True)
    counts = {"units": len(entry.runs), "runs": entry.runs[..., 0].size}
    if level is not None:
        reached = entry.runs >= level if rises else entry.runs <= level
        times = np.where(reached.any(-1), entry.steps[reached.argmax(-1)], np.inf)
        row |= zip(("steps" + end for end in ends), _median(np.median(times, 1)), strict=True)
        counts["never"] = int(np.isinf(times).sum())
    return row | counts | {"diverged": entry.diverged}


def _median(values: Array) -> tuple[float, float, float]:
    """With the sign test's 95% interval, which allows infinities. It needs 6 values."""
    ordered, count = np.concatenate([[0], np.sort(values), [np.inf]]), len(values)
    rank = int((special.bdtr(np.arange(count), count, 0.5) <= 0.025).sum())
    return float(np.median(values)), float(ordered[rank]), float(ordered[-1 - rank])


def differences_of(
    entries: Sequence[Sequence[Finalist]], baseline: str | None, rises: bool
) -> pd.DataFrame:
    """Paired t intervals, with Bonferroni's correction for their number."""
    names = dict.fromkeys(entry.algorithm for group in entries for entry in group)
    if baseline is not None and baseline not in names:
        raise unknown("baseline", baseline, names)
    pairs = [
        pair[::-1] if pair[0].algorithm == baseline else pair
        for group in entries
        for pair in itertools.combinations(group, 2)
        if baseline in (None, pair[0].algorithm, pair[1].algorithm)
    ]
    rows = []
    for (first, second), name in itertools.product(pairs, MEASURES):
        ours, theirs = first.measure(name), second.measure(name)
        mean, low, high = _interval(ours - theirs, 0.05 / (len(pairs) * len(MEASURES)))
        differs = max(low, -high) > 1e-12 * np.abs([ours, theirs]).max()
        better = (first if (mean > 0) == rises else second).algorithm if differs else ""
        rows.append(
            (first.problem, name, first.algorithm, second.algorithm, mean, low, high, better)
        )
    columns = "problem", "measure", "first", "second", "difference", "low", "high", "better"
    return pd.DataFrame(rows, columns=list(columns))
