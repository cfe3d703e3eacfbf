"""The commands that run experiments."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offpac.cli import options as o
from offpac.cli.output import note, progress_bar, say, say_frame, say_json


def _run(experiment: Any, out: Path, workers: Any, overwrite: bool) -> Any:
    from offpac.experiments.running import run_experiment

    with progress_bar(experiment.total_steps) as advance:
        results = run_experiment(experiment, out, workers, overwrite, advance)
    note(f"Results are in {out}")
    return results


def reproduce(
    study: Annotated[str, Argument(help="A shipped study: see `offpac list`.")] = "chain",
    out: o.Out = None,
    steps: o.Steps = None,
    seeds: o.Seeds = None,
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run a shipped study: by default, the paper's Figures 2 and 3."""
    from offpac.experiments.studies import load_study

    experiment = load_study(study, steps, o.seed_list(seeds))
    say_frame(_run(experiment, out or Path("results", study), workers, overwrite).summary)


def train(
    source: o.Source,
    algorithm: o.Preset = "auto",
    steps: o.Steps = None,
    seeds: o.Seeds = None,
    set_: o.Settings = None,
    discount: o.Discount = None,
    start: o.Start = None,
    column: o.Columns = None,
    option: o.Options = None,
    eval_every: Annotated[
        str | None, Option(metavar="N", help="Steps between evaluations.")
    ] = None,
    workers: o.Workers = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    debug: o.Debug = False,
) -> None:
    """Learn a problem with many seeds, and compare with the exact optimum."""
    import offpac
    from offpac.experiments.cells import Cell, Experiment
    from offpac.learning.plan import make_plan
    from offpac.mdp.live import load_problem

    mdp = load_problem(source, discount=discount, start=start, **o.source_options(column, option))
    recipe = offpac.algorithm(algorithm, o.settings(set_))
    cell = Cell(
        make_plan(
            mdp, recipe, steps=steps, seeds=o.seed_list(seeds), eval_every=eval_every, debug=debug
        )
    )
    out = out or Path("results", f"train-{cell.key[:8]}")
    results = _run(Experiment("train", [cell]), out, workers, overwrite)
    if json:
        say_json(results.summary.iloc[0].to_dict() | {"diverged": results[0].diverged})
    else:
        say_frame(results.summary)
        say()
