"""The statistics of a comparison: choosing settings, scoring them, and differences."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from offpac.arrays import Array
from offpac.errors import InputError, brief, unknown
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
    lost: Array  # which of the runs diverged
    units: tuple[Hashable, ...]  # the seeds or the instances
    of_instances: bool
    is_ours: bool
    scaled: Array  # for each unit, whether its score has a scale
    average: bool  # whether returns are rewards for each step
    from_costs: bool

    @property
    def diverged(self) -> int:
        return int(self.lost.sum())

    def of_runs(self, name: str) -> Array:
        """A measure of each run."""
        return measured(name, self.steps, self.runs)

    def measure(self, name: str) -> Array:
        """For each unit."""
        return np.asarray(self.of_runs(name).mean(1))


def measured(name: str, steps: Array, curves: Array) -> Array:
    """Each curve's last value, or its mean over the steps by the trapezoid rule."""
    if name == "final" or len(steps) == 1:
        return curves[..., -1]
    return np.asarray(np.trapezoid(curves, steps) / (steps[-1] - steps[0]))


def finalists_of(contest: Contest, tune_for: str, rises: bool) -> list[Finalist]:
    return [_finalist(contest, name, tune_for, rises) for name in contest.entrants]


def _finalist(contest: Contest, name: str, tune_for: str, rises: bool) -> Finalist:
    (tuning, scoring), settings = contest.split(name), contest.entrants[name]

    def badness(setting: Candidate) -> tuple[int, float]:
        values = measured(tune_for, setting.steps, setting.curves[tuning])
        sound = values[np.isfinite(values)]
        return values.size - sound.size, (-1 if rises else 1) * sound.sum() / max(sound.size, 1)

    best = min(settings, key=badness)
    runs, lost = best.curves[scoring], best.diverged[scoring]
    if lost.size < min(2, len(settings)):
        raise InputError(
            f"On {contest.problem} too few runs of {brief(name)} are left to score. Tuning needs "
            "4 seeds or instances that all the settings share."
        )
    of_instances, units = len(runs) > 1, contest.instances[scoring[0]]
    if not of_instances:
        runs, lost, units = runs.swapaxes(0, 1), lost.T, best.seeds[scoring[1]]
    grids = {key: [each.values.get(key) for each in settings] for key in best.values}
    return Finalist(
        problem=contest.problem,
        algorithm=name,
        chosen=best.values,
        at_edge=any(_is_edge(value, grids[key]) for key, value in best.values.items()),
        steps=best.steps,
        runs=runs,
        lost=lost,
        units=units,
        of_instances=of_instances,
        is_ours=best.is_ours,
        scaled=np.broadcast_to(contest.scaled[scoring[0]], len(runs)),
        average=contest.average,
        from_costs=contest.from_costs,
    )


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


def _welch(ours: Array, theirs: Array, miss: float) -> tuple[float, float, float]:
    """The difference of the means of independent samples, and Welch's interval."""
    mean = float(ours.mean() - theirs.mean())
    variances = np.array([standard_error(ours), standard_error(theirs)]) ** 2
    total = variances.sum()
    freedom = 1 / ((variances / total) ** 2 / [len(ours) - 1, len(theirs) - 1]).sum()
    reach = float(special.stdtrit(freedom, 1 - miss / 2) * np.sqrt(total)) if total else 0.0
    return mean, mean - reach, mean + reach


def pairs_of(names: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Every pair, or each other name with the baseline."""
    pairs = (pair for pair in itertools.combinations(names, 2) if baseline in (None, *pair))
    return [(second, first) if first == baseline else (first, second) for first, second in pairs]


def differences_of(
    entries: Sequence[Sequence[Finalist]], baseline: str | None, rises: bool
) -> pd.DataFrame:
    """t intervals, with Bonferroni's correction for their number.

    They are paired if the units are instances, or the same seeds of our random streams.
    """
    names = dict.fromkeys(entry.algorithm for group in entries for entry in group)
    if baseline is not None and baseline not in names:
        raise unknown("baseline", baseline, names)
    groups = [{entry.algorithm: entry for entry in group} for group in entries]
    pairs = [(own[a], own[b]) for own in groups for a, b in pairs_of(list(own), baseline)]
    rows = []
    for (first, second), name in itertools.product(pairs, MEASURES):
        ours, theirs = first.measure(name), second.measure(name)
        same_seeds = first.is_ours and second.is_ours and first.units == second.units
        paired, miss = first.of_instances or same_seeds, 0.05 / (len(pairs) * len(MEASURES))
        mean, low, high = _interval(ours - theirs, miss) if paired else _welch(ours, theirs, miss)
        differs = max(low, -high) > 1e-12 * np.abs([*ours, *theirs]).max()
        better = (first if (mean > 0) == rises else second).algorithm if differs else ""
        who = first.problem, name, first.algorithm, second.algorithm
        rows.append((*who, mean, low, high, better, paired))
    columns = "problem", "measure", "first", "second", "difference", "low", "high", "better"
    return pd.DataFrame(rows, columns=[*columns, "paired"])
