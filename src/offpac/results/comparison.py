"""`compare`: algorithms at their best settings, scored on runs that had no say in those."""

import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from offpac.arrays import Array
from offpac.errors import InputError, as_flag, as_number, brief, unknown
from offpac.metrics.catalog import LOSSES
from offpac.results.collection import Results
from offpac.results.contest import Contest, Setting, are_predictions, contests, tunable
from offpac.results.folder import load_results
from offpac.results.result import standard_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEASURES = "final", "area"
_RISING = "expected_return", "episode_return"  # metrics of which more is better
_FALLING = "gap", "normalised_gap", *LOSSES


class Entry(NamedTuple):
    """An algorithm's chosen setting on one problem. `runs` is (units, runs of a unit, steps)."""

    problem: str
    algorithm: str
    chosen: dict[str, object]
    at_edge: bool
    steps: Array
    runs: Array
    diverged: int  # how many of them

    def measure(self, name: str) -> Array:
        """For each unit."""
        return np.asarray(measured(name, self.steps, self.runs).mean(1))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """What `compare` returns.

    Attributes
    ----------
    table : DataFrame
        A row for each problem and algorithm. It has the chosen value of each tuned key, and
        `at_edge` if one is at an end of its grid. Then come the `final` value, the `area` under
        the curve (its mean over the steps) and the median `steps` to the threshold, each with the
        `_low` and `_high` ends of a 95% interval. Last are the counts of scoring `units` and
        `runs`, and of the runs that `never` reached the threshold or that `diverged`.
    differences : DataFrame
        For each pair of algorithms on a problem, and for `final` and `area`: the paired
        `difference` of `first` less `second`, its interval from `low` to `high`, and the `better`
        one if that excludes 0. The intervals hold all at once with a chance of 95%.
    metric : str
        What was compared.
    threshold : float or None
        The level that `steps` is about.
    maximize : bool
        Whether more of the metric is better.

    Examples
    --------
    >>> import offpac
    >>> grid = {"algorithm": ["kl", "auto"]}
    >>> results = offpac.sweep({"mdp": "chain:4", "steps": 5000, "seeds": 8, "grid": grid})
    >>> offpac.compare(results).differences[["measure", "better"]]
      measure better
    0   final   auto
    1    area   auto
    """

    table: pd.DataFrame
    differences: pd.DataFrame
    metric: str
    threshold: float | None
    maximize: bool
    _entries: tuple[Entry, ...]
    _contests: tuple[Contest, ...]

    def figure(self) -> "Figure":
        """The chosen settings' mean curves on the scoring runs, with a panel for each problem."""
        from offpac.report.comparison import draw_comparison

        return draw_comparison(self)

    def latex(self) -> str:
        """The table as a LaTeX `tabular`, which needs no package."""
        from offpac.report.comparison import latex_table

        return latex_table(self)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `comparison.pdf`, `.png`, `.csv` and `.tex`, and `differences.csv`.

        Parameters
        ----------
        folder : str or path
            It need not exist, and it may be the results' own.
        overwrite : bool
            Whether to replace files of yours that have those names.
        """
        from offpac.report.comparison import write_comparison

        write_comparison(self, Path(folder).expanduser(), overwrite)

    def __repr__(self) -> str:
        return f"<Comparison by {self.metric}>\n{self.table.to_string(index=False)}"


def compare(
    results: Results | str | os.PathLike[str],
    tune: str | Sequence[str] | None = None,
    *,
    metric: str | None = None,
    threshold: float | None = None,
    tune_for: str = "final",
    by: str | Sequence[str] = (),
    baseline: str | None = None,
    maximize: bool | None = None,
) -> Comparison:
    """Compare a sweep's algorithms on each of its problems, each at its own best settings.

    Settings are chosen on every other seed and scored on the rest, so that luck in the choice
    flatters nobody. With 20 instances or more, or one seed, it is the instances that are split.

    Parameters
    ----------
    results : Results, str or path
        A sweep's results, or their folder.
    tune : str or list of str, optional
        The swept keys to choose the best values of. By default all that are settings of an
        algorithm. Any other such key tells algorithms apart.
    metric : str, optional
        A recorded metric, or "score", which is 1 at the optimum and 0 for the uniform policy. By
        default that, or `value_error` for prediction, or `expected_return` if runs are live.
    threshold : float, optional
        The level whose first reaching is timed. By default 0.95 for the score, and else none.
    tune_for : {"final", "area"}
        What the best setting is best at. One with fewer diverged runs always comes first.
    by : str or list of str
        Swept keys whose values are compared apart, like problems.
    baseline : str, optional
        Compare each algorithm with this one alone, which makes the intervals narrower.
    maximize : bool, optional
        Whether more is better. It is for the score and returns, and not for gaps, errors and
        bounds. For any other metric, such as one of your own, it must be given.

    Returns
    -------
    Comparison
        The tables, with a figure and LaTeX on request.

    Examples
    --------
    >>> import offpac
    >>> grid = {"algorithm": ["kl", "soft"], "actor.step_size.scale": [10, 1000]}
    >>> results = offpac.sweep({"mdp": "chain:2", "steps": 5000, "seeds": 8, "grid": grid})
    >>> offpac.compare(results).table[["algorithm", "actor.step_size.scale", "runs"]]
      algorithm  actor.step_size.scale  runs
    0        kl                   1000     4
    1      soft                   1000     4
    """
    if not isinstance(results, Results | str | os.PathLike):
        raise InputError(f"compare needs a sweep's results or their folder, not {brief(results)}.")
    cells = results if isinstance(results, Results) else load_results(results)
    if tune_for not in MEASURES:
        raise unknown("measure to tune for:", tune_for, MEASURES)
    pool = cells.manifest.get("pool")
    known = tunable(cells, pool)
    apart = _keys("key to compare apart:", by, known)
    tuned = [key for key in known if key not in apart]
    tuned = tuned if tune is None else _keys("key to tune:", tune, tuned)
    metric = metric or _usual_metric(cells)
    if metric == "score" and are_predictions(cells):
        raise InputError("These runs learn no policy, so they have no score. Use value_error.")
    found = tuple(contests(cells, pool, tuned, apart, metric))
    is_score = metric == "score" and not any(metric in cell.series for cell in cells)
    if maximize is None and not is_score and metric not in _RISING + _FALLING:
        raise InputError(
            f"Is more of the metric {metric!r} better, or less? Give maximize=True or "
            "maximize=False, or on the command line --maximize or --minimize."
        )
    rises = metric not in _FALLING if maximize is None else as_flag("maximize", maximize)
    level = 0.95 if is_score else None
    level = level if threshold is None else as_number("threshold", threshold)
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        entries = [_entries(contest, tune_for, rises) for contest in found]
        flat = tuple(itertools.chain(*entries))
        return Comparison(
            table=pd.DataFrame([_row(entry, tuned, level, rises) for entry in flat]),
            differences=_differences(entries, baseline, rises),
            metric=metric,
            threshold=level,
            maximize=rises,
            _entries=flat,
            _contests=found,
        )


def _keys(what: str, given: str | Sequence[str], known: Sequence[str]) -> list[str]:
    keys = [given] if isinstance(given, str) else list(given)
    for key in keys:
        if key not in known:
            raise unknown(what, key, known)
    return keys


def _usual_metric(cells: Results) -> str:
    if any(cell.is_live for cell in cells):
        return "expected_return"
    if are_predictions(cells):
        return "value_error" if all("value_error" in c.series for c in cells) else "critic_error"
    return "score"


def measured(name: str, steps: Array, curves: Array) -> Array:
    """Each curve's last value, or its mean over the steps by the trapezoid rule."""
    if name == "final" or len(steps) == 1:
        return curves[..., -1]
    return np.asarray(np.trapezoid(curves, steps) / (steps[-1] - steps[0]))


def _entries(contest: Contest, tune_for: str, rises: bool) -> list[Entry]:
    (tuning, scoring), entries = contest.split(), []

    def badness(setting: Setting) -> tuple[int, float]:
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
        entries.append(Entry(contest.problem, name, best.values, edge, best.steps, runs, diverged))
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


def _row(entry: Entry, tuned: Sequence[str], level: float | None, rises: bool) -> dict[str, object]:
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


def _differences(
    entries: Sequence[Sequence[Entry]], baseline: str | None, rises: bool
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
