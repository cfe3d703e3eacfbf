"""`offpac compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from offpac.cli import arguments as o
from offpac.cli.output import note, say, say_frame, say_json
from offpac.cli.waits import working

if TYPE_CHECKING:
    import pandas as pd

_Keys = list[str] | None


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Results folders.")],
    tune: Annotated[
        _Keys,
        Option(
            metavar="KEY", help="Choose this swept key's best value.", show_default="all settings"
        ),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What to compare.", show_default="score")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(help="Count the steps to this level.", show_default="0.95 for the score"),
    ] = None,
    tune_for: Annotated[str, Option(help="`final`, or the `area` under the curve.")] = "final",
    by: Annotated[
        _Keys, Option(metavar="KEY", help="Compare each value of this key apart.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="Compare each algorithm with this one alone.")
    ] = None,
    maximize: Annotated[
        bool | None,
        Option("--maximize/--minimize", help="Which way is better. Your own metric needs one."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Where to write.", show_default="DIR, or ./comparison for several"
        ),
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Compare algorithms fairly: tuned on some runs, and scored on the others."""
    import offpac

    out = out or (folders[0] if len(folders) == 1 else Path("comparison"))
    with working("Comparing"):
        found = offpac.compare(
            folders,
            tune or None,
            metric=metric,
            threshold=threshold,
            tune_for=tune_for,
            by=by or (),
            baseline=baseline,
            maximize=maximize,
        )
        found.save(out, overwrite=overwrite)
    note(f"The figure and the tables are in {out}. Open comparison.html there.")
    if json:
        names = "table", "differences", "iqm", "profiles", "improvement"
        tables = {name: getattr(found, name).to_dict("records") for name in names}
        facts = {"metric": found.metric, "threshold": found.threshold, "clock": found.clock}
        say_json(facts | tables | {"notes": found.notes})
        return
    level = "" if found._level is None else f" {found.clock.title()} are to {found._level:g}."
    say(f"By {found._name}, of which {found._better} is better, with 95% intervals.{level}")
    say_frame(_with_intervals(found._shown(found.table)).rename(columns={"steps": found.clock}))
    if "at_edge" in found.table and found.table.at_edge.any():
        say("A setting that is at_edge of its grid might be beaten by one outside it.")
    if "steps" in found.table and (found.table.units < 6).any():
        say("With fewer than 6 units, the interval of the steps says nothing. Run more seeds.")
    if len(found.differences):
        kind = "Paired differences" if found.differences.paired.all() else "Differences"
        say(f"\n{kind}, with intervals that hold all at once:")
        say_frame(found._shown(found.differences))
        if found.differences.low.isna().any():
            say("With one run, or a mean that is not finite, no winner is named. That is no tie.")
    if len(found.iqm):
        say(f"\nAcross problems, the interquartile mean score ({tune_for}), with 95% intervals:")
        say_frame(found.iqm)
        say("\nThe share of runs above each score:")
        shown = found.profiles[found.profiles.score.isin([0.5, 0.9, 0.99])]
        say_frame(shown.sort_values("score", kind="stable"))
    if len(found.improvement):
        say("\nThe probability that a run of the first beats one of the second:")
        say_frame(found.improvement)
    if found.notes:
        say("\n".join(["", *found.notes]))


def _with_intervals(table: "pd.DataFrame") -> "pd.DataFrame":
    for name, style in (("final", ".4g"), ("area", ".4g"), ("steps", ",.0f")):
        if name in table:
            ends = [name, f"{name}_low", f"{name}_high"]
            texts = [
                f"{a:{style}} ({b:{style}} to {c:{style}})".removesuffix(" (nan to nan)")
                for a, b, c in table[ends].to_numpy()
            ]
            shown = [text.replace("inf", "never") if name == "steps" else text for text in texts]
            table = table.drop(columns=ends[1:]).assign(**{name: shown})
    return table
