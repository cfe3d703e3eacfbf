"""`compare`: algorithms at their best settings, scored on runs that had no say in those."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from offpac.errors import InputError, as_flag, as_number, brief, unknown
from offpac.formats.writers import write_csv
from offpac.metrics.catalog import LOSSES
from offpac.report.comparison.charts import draw_comparison
from offpac.report.comparison.latex import latex_table
from offpac.report.style import save_figure, styled
from offpac.results.collection import PlainResults
from offpac.results.contest import Contest, are_predictions, contests, tunable
from offpac.results.folder import read_folder
from offpac.results.plain_result import PlainResult, shared_clock
from offpac.results.scoring import MEASURES, Finalist, differences_of, finalists_of, table_row
from offpac.store.output_folder import Folder

_RISING = "expected_return", "episode_return"  # metrics of which more is better
_FALLING = "gap", "normalised_gap", *LOSSES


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
    clock : {"steps", "episodes"}
        What `steps` counts, and what `area` is the mean over.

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
    clock: str
    _finalists: tuple[Finalist, ...]
    _contests: tuple[Contest, ...]

    def figure(self) -> Figure:
        """The chosen settings' mean curves on the scoring runs, with a panel for each problem."""
        return draw_comparison(
            self._finalists, self.metric, self.threshold, self.maximize, self.clock
        )

    def latex(self) -> str:
        """The main measures as a LaTeX `tabular`, which needs no package.

        The best mean is in bold, with a star if it is significantly better than all the others.
        """
        return latex_table(
            self.table, self.differences, self.metric, self.threshold, self.maximize, self.clock
        )

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `comparison.pdf`, `.png`, `.csv` and `.tex`, and `differences.csv`.

        Parameters
        ----------
        folder : str or path
            It need not exist, and it may be the results' own.
        overwrite : bool
            Whether to replace files of yours that have those names.
        """
        files, kinds = Folder(Path(folder).expanduser(), overwrite), ("pdf", "png", "csv", "tex")
        files.check([*(f"comparison.{kind}" for kind in kinds), "differences.csv"], "compare")
        with files.replacing("compare") as staging, styled():
            save_figure(self.figure(), staging / "comparison")
            write_csv(self.table, staging / "comparison.csv")
            write_csv(self.differences, staging / "differences.csv")
            (staging / "comparison.tex").write_text(self.latex(), encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Comparison by {self.metric}>\n{self.table.to_string(index=False)}"


def compare(
    results: PlainResults | str | os.PathLike[str],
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
    if not isinstance(results, PlainResults | str | os.PathLike):
        raise InputError(f"compare needs a sweep's results or their folder, not {brief(results)}.")
    results = results if isinstance(results, PlainResults) else read_folder(results)
    if tune_for not in MEASURES:
        raise unknown("measure to tune for:", tune_for, MEASURES)
    cells, pool = results.cells, results.manifest.get("pool")
    clock = shared_clock(cells)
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
        entries = [finalists_of(contest, tune_for, rises) for contest in found]
        flat = tuple(itertools.chain(*entries))
        return Comparison(
            table=pd.DataFrame([table_row(entry, tuned, level, rises) for entry in flat]),
            differences=differences_of(entries, baseline, rises),
            metric=metric,
            threshold=level,
            maximize=rises,
            clock=clock,
            _finalists=flat,
            _contests=found,
        )


def _keys(what: str, given: str | Sequence[str], known: Sequence[str]) -> list[str]:
    keys = [given] if isinstance(given, str) else list(given)
    for key in keys:
        if key not in known:
            raise unknown(what, key, known)
    return keys


def _usual_metric(cells: Sequence[PlainResult]) -> str:
    if any(cell.is_live for cell in cells):
        return "expected_return"
    if are_predictions(cells):
        return "value_error" if all("value_error" in c.series for c in cells) else "critic_error"
    return "score"
