"""`compare`: algorithms at their best settings, scored on runs that had no say in those."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from offpac.errors import InputError, as_flag, as_number, brief, unknown
from offpac.formats.cost_columns import COMPARISON, with_costs
from offpac.formats.writers import write_csv
from offpac.mdp.sense import Sense
from offpac.metrics.catalog import LOSSES
from offpac.report.comparison.charts import draw_across, draw_comparison
from offpac.report.comparison.latex import latex_across, latex_table
from offpac.report.figures import Section
from offpac.report.learning_curves import marked, metric_words
from offpac.report.page import write_sections
from offpac.results.across import Across, sum_up
from offpac.results.collection import PlainResults
from offpac.results.contest import Contest, contests
from offpac.results.folder import read_folder
from offpac.results.lineup import Source, are_predictions, tunable
from offpac.results.plain_result import RETURNS, PlainResult, sense_of, shared_clock
from offpac.results.scoring import MEASURES, Finalist, differences_of, finalists_of, table_row
from offpac.store.output_folder import Folder

_FALLING = "gap", "normalised_gap", *LOSSES
_Given = PlainResult | PlainResults | str | os.PathLike[str]
_TABLE = (
    "Means over the scoring runs, with 95% t intervals. `area` is the mean over the curve. "
    "`at_edge` marks a chosen setting at an end of its grid."
)
_DIFFERENCES = (
    "`first` less `second`. The intervals hold all at once with a chance of 95%. `better` names a "
    "winner only where one excludes 0, so a blank is no tie."
)
_ACROSS = (
    "The score is 1 at the optimum and 0 for the uniform policy. Each problem weighs the same, and "
    "a diverged run counts as minus infinity. Each interval is 95%, by a stratified bootstrap."
)
_IMPROVEMENT = "The chance that a run of `first` beats one of `second`. A tie counts half."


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
        For each pair of algorithms on a problem, and for `final` and `area`: the `difference` of
        `first` less `second`, its interval from `low` to `high`, the `better` one if that excludes
        0, and whether the runs were `paired`. The intervals hold all at once with a chance of 95%.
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
    _finalists: tuple[tuple[Finalist, ...], ...]  # for each problem
    _contests: tuple[Contest, ...]
    _normalised: bool
    _measure: str
    _baseline: str | None

    @cached_property
    def _across(self) -> Across:
        metric = self.metric if self._normalised else None
        with np.errstate(all="ignore"):  # diverged runs hold NaN
            return sum_up(self._finalists, metric, self._measure, self._baseline)

    @property
    def _sense(self) -> Sense:
        """Costs, if the metric is a cost on every problem."""
        return Sense(all(sense_of(contest, self.metric).costs for contest in self._contests))

    @property
    def _name(self) -> str:
        """The metric's name, as a person reads it."""
        if not any(sense_of(contest, self.metric).costs for contest in self._contests):
            return self.metric
        return self.metric.replace("return", self._sense.word("return or cost", "cost"))

    @property
    def _better(self) -> str:
        """Which is better, in words."""
        ours, other = ("more", "less") if self.maximize else ("less", "more")
        if self._name == self.metric:
            return ours
        return self._sense.word(f"{ours} return or {other} cost", other)

    @property
    def _level(self) -> float | None:
        """The threshold, as a person reads it."""
        return None if self.threshold is None else self._sense.shown(self.threshold)

    def _label(self, contest: Contest) -> str:
        return marked(contest.problem, [contest], self._contests, self.metric)

    def _has_costs(self, table: pd.DataFrame) -> pd.Series:
        return table.problem.isin(
            [c.problem for c in self._contests if sense_of(c, self.metric).costs]
        )

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table` or `differences`, with the same columns, and each problem in its own terms."""
        costs, labels = self._has_costs(table), {c.problem: self._label(c) for c in self._contests}
        turned = {
            column: table[column].mask(costs, Sense(costs=True).shown(table[source]))
            for column, (_, source) in COMPARISON.items()
            if column in table
        }
        return table.assign(problem=table.problem.map(labels), **turned)

    @property
    def _score_words(self) -> str:
        return "final score" if self._measure == "final" else "average score"

    @property
    def iqm(self) -> pd.DataFrame:
        """Each algorithm's interquartile mean score across the problems, from `low` to `high`.

        It counts the `problems`, the `runs` and those that `diverged`. Like `profiles` and
        `improvement`, it is empty if there is nothing to sum up across.
        """
        return self._across.iqm

    @property
    def profiles(self) -> pd.DataFrame:
        """Each algorithm's `share` of runs above each `score` from 0 to 1, with its interval."""
        return self._across.profiles

    @property
    def improvement(self) -> pd.DataFrame:
        """The `probability` that a run of `first` beats one of `second`, with its interval."""
        return self._across.improvement

    @property
    def notes(self) -> tuple[str, ...]:
        """What `iqm`, `profiles` and `improvement` leave out, and why."""
        return self._across.notes

    def figure(self, *, across: bool = False) -> Figure:
        """The chosen settings' mean curves on the scoring runs, with a panel for each problem.

        With `across`, it shows `iqm`, `profiles` and `improvement` instead.
        """
        entries = list(itertools.chain(*self._finalists))
        if across:
            names = list(dict.fromkeys(entry.algorithm for entry in entries))
            return draw_across(self._summed_up(), names, self._score_words)
        return draw_comparison(entries, self.metric, self.threshold, self.maximize, self.clock)

    def latex(self, *, across: bool = False) -> str:
        """The main measures as a LaTeX `tabular`, which needs no package.

        The best mean is in bold, with a star if it is significantly better than all the others.
        With `across`, it has `iqm` and `improvement` instead.
        """
        if across:
            return latex_across(self._summed_up(), self._score_words)
        words = metric_words(self.metric, self._contests)
        rises = {
            self._label(c): self.maximize != sense_of(c, self.metric).costs for c in self._contests
        }
        table, differences = self._shown(self.table), self._shown(self.differences)
        return latex_table(table, differences, words, self._level, rises, self.clock)

    def _summed_up(self) -> Across:
        if self.iqm.empty:
            raise InputError(" ".join(self.notes) or "Summing up needs several problems.")
        return self._across

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `comparison.html`, `.pdf`, `.png`, `.csv` and `.tex`, and `differences.csv`.

        Across problems there are also `across.pdf`, `.png`, `.csv` (which is `iqm`) and `.tex`,
        `profiles.csv` and `improvement.csv`.

        Parameters
        ----------
        folder : str or path
            It need not exist, and it may be the results' own.
        overwrite : bool
            Whether to replace files of yours that have those names.
        """
        files, kinds = Folder(Path(folder).expanduser(), overwrite), ("pdf", "png", "csv", "tex")
        names = [*(f"comparison.{kind}" for kind in (*kinds, "html")), "differences.csv"]
        if len(self.iqm):
            names += [*(f"across.{kind}" for kind in kinds), "profiles.csv", "improvement.csv"]
        files.check(names, "compare")
        with files.replacing("compare") as staging:
            title = f"Comparison by {self._name}"
            write_sections(title, self._sections(), staging, "comparison.html")
            (staging / "comparison.tex").write_text(self.latex(), encoding="utf-8")
            if len(self.iqm):
                write_csv(self.profiles, staging / "profiles.csv")
                (staging / "across.tex").write_text(self.latex(across=True), encoding="utf-8")

    def _sections(self) -> list[Section]:
        table, differences = (
            (self._shown(own), with_costs(own, COMPARISON, self._has_costs(own), for_file=True))
            for own in (self.table, self.differences)
        )
        sections = [
            Section("comparison", "Each problem", _TABLE, self.figure(), *table),
            Section("differences", "Differences", _DIFFERENCES, None, *differences),
        ]
        heading, notes = "Across problems", " ".join(self.notes)
        if self.iqm.empty:
            return sections + [Section("across", heading, notes)] * bool(notes)
        return [
            Section("across", heading, f"{_ACROSS} {notes}", self.figure(across=True), self.iqm),
            Section("improvement", "Improvement", _IMPROVEMENT, table=self.improvement),
            *sections,
        ]

    def __repr__(self) -> str:
        tables = [self._shown(self.table), *filter(len, (self.iqm, self.improvement))]
        text = "\n\n".join(table.to_string(index=False) for table in tables)
        return "\n".join([f"<Comparison by {self._name}>", text, *self.notes])


def compare(
    results: _Given | Sequence[_Given],
    tune: str | Sequence[str] | None = None,
    *,
    metric: str | None = None,
    threshold: float | None = None,
    tune_for: str = "final",
    by: str | Sequence[str] = (),
    baseline: str | None = None,
    maximize: bool | None = None,
) -> Comparison:
    """Compare algorithms on each problem and across problems, each at its own best settings.

    Settings are chosen on every other seed and scored on the rest, so that luck in the choice
    flatters nobody. With 20 instances or more, or one seed, it is the instances that are split.

    Parameters
    ----------
    results : Result, Results, str, path, or a list of them
        Results or their folders. In a list, problems are matched by their content, and an
        algorithm's results on different problems by its name.
    tune : str or list of str, optional
        The swept keys to choose the best values of. By default all that are settings of an
        algorithm. Any other such key tells algorithms apart.
    metric : str, optional
        A recorded metric, or "score", which is 1 at the optimum and 0 for the uniform policy. By
        default that, or `value_error` for prediction, or `expected_return` if runs are live.
        For problems with costs, "expected_cost" is `expected_return` with `threshold` and
        `maximize` given in terms of the cost.
    threshold : float, optional
        The level whose first reaching is timed. By default 0.95 for the score, and else none.
    tune_for : {"final", "area"}
        What the best setting is best at. One with fewer diverged runs always comes first.
        It is also what is summed up across problems.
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
    sources = _sources(results)
    if tune_for not in MEASURES:
        raise unknown("measure to tune for:", tune_for, MEASURES)
    cells = [cell for source in sources for cell in source.cells]
    clock = shared_clock(cells)
    known = list(dict.fromkeys(key for source in sources for key in tunable(source)))
    apart = _keys("key to compare apart:", by, known)
    tuned = [key for key in known if key not in apart]
    tuned = tuned if tune is None else _keys("key to tune:", tune, tuned)
    metric, given = metric or _usual_metric(cells), Sense()
    if metric == "expected_cost" and all(
        c.problem.from_costs and metric not in c.series for c in cells
    ):
        metric, given = "expected_return", Sense(costs=True)
    if metric == "score" and are_predictions(cells):
        raise InputError("These runs learn no policy, so they have no score. Use value_error.")
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        found = tuple(contests(sources, tuned, apart, metric))
    is_score = metric == "score" and not any(metric in cell.series for cell in cells)
    if maximize is None and not is_score and metric not in RETURNS + _FALLING:
        raise InputError(
            f"Is more of the metric {metric!r} better, or less? Give maximize=True or "
            "maximize=False, or on the command line --maximize or --minimize."
        )
    rises = (
        metric not in _FALLING if maximize is None else as_flag("maximize", maximize) != given.costs
    )
    level = 0.95 if is_score else None
    level = level if threshold is None else given.shown(as_number("threshold", threshold))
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
            _finalists=tuple(map(tuple, entries)),
            _contests=found,
            _normalised=(is_score and rises) or (metric == "normalised_gap" and not rises),
            _measure=tune_for,
            _baseline=baseline,
        )


def _sources(given: _Given | Sequence[_Given]) -> list[Source]:
    items = given if isinstance(given, list | tuple) and given else [given]
    sources: list[Source] = []
    for place, item in enumerate(items, 1):
        tag = f"result {place}"
        if isinstance(item, str | os.PathLike):
            tag, item = str(item), read_folder(item)
        if any(tag == source.tag for source in sources):
            raise InputError(f"The folder {tag} is given twice.")
        if isinstance(item, PlainResult):
            sources.append(Source([item], None, tag))
        elif isinstance(item, PlainResults):
            sources.append(Source(item.cells, item.manifest.get("pool"), tag))
        else:
            raise InputError(
                f"compare needs results, their folder, or a list of those, not {brief(item)}."
            )
    return sources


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
