"""Findings of the studies that compare tuned algorithms: `mismatch`, `features`, `collision`."""

from collections.abc import Iterator

from offpac.errors import InputError, warn
from offpac.report.comparison.charts import draw_tuning
from offpac.report.comparison.comparing import Comparison, compare
from offpac.report.figures import Section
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


def _tuned_gaps(name: str, results: PlainResults, top: float, log: bool) -> Iterator[Section]:
    found = _compared(results, metric="normalised_gap", baseline="uncorrected")
    if found is None:
        return
    caption = (
        "The final normalised gap is 0 at the optimum and 1 for the uniform policy. The figure "
        f"shows its mean over all runs. {_HELD_OUT}"
    )
    table = found.table.drop(columns=["area", "area_low", "area_high", "units"])
    yield Section(
        name,
        "Each update, tuned",
        caption,
        draw_tuning(found._contests, found.metric, _ACTOR, "final", top, log),
        table,
    )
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


def mismatch(results: PlainResults) -> Iterator[Section]:
    return _tuned_gaps("mismatch", results, top=3, log=True)


def features(results: PlainResults) -> Iterator[Section]:
    return _tuned_gaps("features", results, top=1.2, log=False)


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
