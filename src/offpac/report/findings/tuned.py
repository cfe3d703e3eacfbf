"""Findings of the studies that compare tuned algorithms, such as `mismatch` and `collision`."""

from collections.abc import Callable, Iterator, Sequence

from matplotlib.figure import Figure

from offpac.errors import InputError, warn
from offpac.report.comparison.charts import draw_tuning
from offpac.report.comparison.comparing import Comparison, compare
from offpac.report.figures import Section
from offpac.report.style import line_style, literal, shared_legend
from offpac.results.collection import PlainResults

_ACTOR, _CRITIC = "actor.step_size.scale", "critic.step_size.scale"
_HELD_OUT = (
    "The table takes the settings that are best on half of the runs, and scores them on the other "
    "half, with 95% t intervals. `at_edge` marks a best setting at an end of the grid."
)
_PAIRED = (
    "Each update's gap minus that of the uncorrected one, paired by instance or seed. The "
    "intervals hold all at once with a chance of 95%."
)


def _tuned_gaps(
    name: str,
    results: PlainResults,
    draw: Callable[[Comparison], Figure],
    shows: str = "its mean over all runs",
    by: Sequence[str] = (),
) -> Iterator[Section]:
    found = _compared(results, metric="normalised_gap", baseline="uncorrected", by=by)
    if found is None:
        return
    caption = (
        "The final normalised gap is 0 at the optimum and 1 for the uniform policy. The figure "
        f"shows {shows}. {_HELD_OUT}"
    )
    table = found.table.drop(columns=["area", "area_low", "area_high", "units"])
    yield Section(name, "Each update, tuned", caption, draw(found), table)
    paired = found.differences.query("measure == 'final'").drop(
        columns=["measure", "second", "paired"]
    )
    yield Section(f"{name}-differences", "Paired differences", _PAIRED, table=paired)


def _compared(results: PlainResults, **choices: object) -> Comparison | None:
    try:
        return compare(results, **choices)  # type: ignore[arg-type]
    except InputError as error:  # a shortened or edited copy of the study
        warn(f"The study's findings are left out. {error}")
        return None


def _by_step_size(top: float, log: bool) -> Callable[[Comparison], Figure]:
    return lambda found: draw_tuning(found._contests, found.metric, _ACTOR, "final", top, log)


def _by_problem(found: Comparison) -> Figure:
    """A row for each problem: the final gaps on the left, and their differences on the right."""
    rows = {problem: row for row, problem in enumerate(found.table.problem.unique())}
    figure = Figure(figsize=(10, 1.3 + 0.27 * len(rows)), layout="constrained")
    gaps, differences = figure.subplots(1, 2, sharey=True)
    names = found.table.algorithm.unique()
    for index, name in enumerate(names):
        colour = line_style(index, len(names))["color"]
        shift = 0.6 * ((index + 0.5) / len(names) - 0.5)
        own = found.table[found.table.algorithm == name]
        paired = found.differences.query("measure == 'final' and first == @name")
        for ax, table, (mean, low, high) in (
            (gaps, own, ("final", "final_low", "final_high")),
            (differences, paired, ("difference", "low", "high")),
        ):
            places = [rows[problem] + shift for problem in table.problem]
            ax.hlines(places, table[low], table[high], color=colour)
            ax.plot(table[mean], places, "o", markersize=3.5, color=colour, label=literal(name))
    gaps.set_yticks(range(len(rows)), [literal(problem) for problem in rows])
    gaps.set(xlabel="final normalised gap", ylim=(len(rows) - 0.5, -0.5))
    differences.axvline(0, color="0.2", linewidth=0.8)
    differences.set_xlabel("gap minus that of the uncorrected update")
    shared_legend(figure)
    return figure


def mismatch(results: PlainResults) -> Iterator[Section]:
    return _tuned_gaps("mismatch", results, _by_step_size(top=3, log=True))


def features(results: PlainResults) -> Iterator[Section]:
    return _tuned_gaps("features", results, _by_step_size(top=1.2, log=False))


def networks(results: PlainResults) -> Iterator[Section]:
    apart = "behavior.epsilon", "actor.hidden"
    return _tuned_gaps("networks", results, _by_problem, "the two tables", apart)


def collision(results: PlainResults) -> Iterator[Section]:
    found = _compared(results, tune_for="area", by="critic.trace_decay")
    if found is None:
        return
    caption = (
        "The value error, averaged over all the steps and runs. A cross marks a step size at which "
        f"that is above the axis, or at which a run diverged. {_HELD_OUT}"
    )
    table = found.table.drop(columns=["final", "final_low", "final_high", "units"])
    figure = draw_tuning(found._contests, found.metric, _CRITIC, "area", 0.8, False)
    yield Section("collision", "Sensitivity to the step size", caption, figure, table)
