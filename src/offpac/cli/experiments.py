"""The commands that run experiments. All of them go through `run_experiment`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from offpac.cli import arguments as o
from offpac.cli.output import note, say, say_frame, say_json, say_table
from offpac.cli.waits import progress_bar, working
from offpac.errors import InputError

if TYPE_CHECKING:
    from offpac.archive.result_set import Results
    from offpac.experiments.cells import Cell, Experiment


def _preparing() -> AbstractContextManager[None]:
    return working("Preparing")


def _run(
    experiment: "Experiment", out: Path, workers: str | None, scheduler: str | None, overwrite: bool
) -> "Results":
    from offpac.experiments.sweep import run_experiment

    try:
        results = run_experiment(
            experiment, out, workers, scheduler, overwrite, progress_bar, _preparing
        )
    except KeyboardInterrupt:
        note("The same command carries on from the work that is saved.")
        raise
    note(f"Results are in {out}. Open {out / 'report.html'}")
    return results


def _say_results(results: "Results", folder: Path) -> None:
    """The tables of a study's findings, as they were just written, or else the summary."""
    import pandas as pd

    from offpac.report.findings.analyses import files_of_findings
    from offpac.report.page import about_averages
    from offpac.store.output_folder import Folder

    written, names = Folder(folder).entries(), files_of_findings(results.manifest["analysis"])
    tables = [name for name in names if name.endswith(".csv") and name in written]
    for name in tables:
        say(f"\n{name}")
        say_frame(pd.read_csv(folder / name), 200)
    if not tables:
        say_frame(results.pooled._shown_summary())
        if results.pooled is not results:
            say(f"These pool {len(results):,} cells, each of which has a row in summary.csv.")
    for sentence in about_averages(results.cells):
        say(sentence)


def _say_cells(experiment: "Experiment", workers: str | None) -> None:
    from offpac.experiments.dry_run import estimate, try_users_code
    from offpac.training.threads import worker_count

    with _preparing():
        try_users_code(experiment)
    cells, threads = experiment.cells, worker_count(workers)
    keys = list(dict.fromkeys(key for cell in cells for key in cell.labels if key != "steps"))
    rows = [[*map(c.labels.get, keys), len(c.plan.seeds), f"{c.plan.steps:,}"] for c in cells]
    say_table([*keys, "seeds", "steps"], rows)
    seconds, size = estimate(experiment, threads)
    unit, length = next(u for u in (("h", 3600), ("min", 60), ("s", 0.5)) if seconds >= 2 * u[1])
    say(
        f"\n{len(cells):,} cells. From scratch, roughly {seconds / max(length, 1):,.0f} {unit} of "
        f"time on {threads} cores, and {size / 1e6:,.0f} MB of disk."
    )


def sweep(
    file: Annotated[Path, Argument(help="An experiment file, in TOML.")],
    out: o.Out = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    dry_run: o.DryRun = False,
) -> None:
    """Run or resume an experiment file."""
    from offpac.experiments.expansion import read_experiment

    with _preparing():
        experiment = read_experiment(file)
    _carry_out(experiment, out, workers, scheduler, overwrite, dry_run)


def reproduce(
    study: Annotated[str, Argument(help="A shipped study: see `offpac list`.")] = "chain",
    out: o.Out = None,
    steps: o.Steps = None,
    seeds: o.Seeds = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    dry_run: o.DryRun = False,
) -> None:
    """Run a shipped study: by default, the paper's Figures 2 and 3."""
    from offpac.experiments.expansion import read_experiment
    from offpac.experiments.studies import SAFETY, study_file

    if study == SAFETY:
        if scheduler:
            raise InputError("The study safety runs on this machine alone. Leave out --scheduler.")
        _reproduce_safety(out or Path("results", SAFETY), steps, seeds, overwrite, dry_run)
        return
    with _preparing():
        experiment = read_experiment(
            study_file(study), steps=o.count(steps), seeds=o.seed_list(seeds)
        )
    _carry_out(replace(experiment, is_study=True), out, workers, scheduler, overwrite, dry_run)


def _reproduce_safety(
    out: Path, steps: str | None, seeds: str | None, overwrite: bool, dry_run: bool
) -> None:
    from offpac.experiments.studies import safety
    from offpac.logs.advice.improvement import METHODS

    design = safety.Design.of(o.count(steps), o.seed_list(seeds))
    if dry_run:
        say_table(["problem", "size"], design.cases)
        say(f"\n{len(design.seeds):,} logs of each, for {len(METHODS)} methods.")
        return
    with progress_bar(len(design.cases) * len(design.seeds)) as advance:
        table = safety.run(design, out, overwrite, advance)
    say_frame(table)
    note(f"Results are in {out}. Open {out / 'report.html'}")


def _carry_out(
    experiment: "Experiment",
    out: Path | None,
    workers: str | None,
    scheduler: str | None,
    overwrite: bool,
    dry_run: bool,
) -> None:
    if dry_run:
        _say_cells(experiment, workers)
    else:
        folder = out or Path("results", experiment.name)
        _say_results(_run(experiment, folder, workers, scheduler, overwrite), folder)


def _usual_folder(cell: "Cell") -> Path:
    """It is named after the cell's key, or after its old key if work was begun under that."""
    from offpac.store.migrations.saved_work import old_key

    old = old_key(cell)
    if old is not None and Path("results", f"train-{old[:8]}").is_dir():
        return Path("results", f"train-{old[:8]}")
    return Path("results", f"train-{cell.key[:8]}")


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
    clock: Annotated[
        str | None,
        Option(metavar="UNIT", help="What --steps and --eval-* count: steps, or episodes."),
    ] = None,
    eval_every: Annotated[str | None, Option(metavar="N", help="Evaluate every N steps.")] = None,
    eval_log: Annotated[
        str | None, Option(metavar="N", help="Evaluate at N logarithmically spaced steps.")
    ] = None,
    metric: Annotated[
        list[str] | None, Option(metavar="NAME", help="Record this too: see `offpac list`.")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Step a gym: problem, even if it has a table.")
    ] = False,
    episodes: Annotated[
        str | None, Option(metavar="N", help="Rollouts of each live run's last policy.")
    ] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    debug: o.Debug = False,
    horizon: o.Horizon = None,
    final_values: o.FinalValues = None,
    average: o.Average = False,
) -> None:
    """Learn a problem with many seeds, and compare with the exact optimum."""
    from offpac.experiments.expansion import make_experiment
    from offpac.training.settings import RunSettings

    run = RunSettings(
        steps=o.count(steps),
        clock=clock,
        seeds=o.seed_list(seeds),
        eval_every=o.count(eval_every),
        eval_log=o.count(eval_log),
        episodes=o.count(episodes),
        metrics=metric or (),
    )
    content = {
        "mdp": source,
        "algorithm": algorithm,
        "discount": discount,
        "start": start,
        "live": live or None,
        **run.given(),
        "set": o.settings(set_),
        "options": o.source_options(column, option) | o.criterion(horizon, final_values, average),
    }
    with _preparing():
        experiment = make_experiment(content, f"{algorithm} on {source}", debug)
    folder = out or _usual_folder(experiment.cells[0])
    results = _run(experiment, folder, workers, scheduler, overwrite)
    (result,) = results
    if json:
        facts = {"interval": result.interval, "costs_negated": result.problem.from_costs}
        say_json(results.summary.iloc[0].to_dict() | facts | {"diverged": result.diverged})
        return
    _say_results(results, folder)
    if result.is_live and not result.diverged:
        say("Estimated by rollouts. The 95% interval is {:.4g} to {:.4g}.".format(*result.interval))
        say(f"Without the discount, an episode returns {result.episode_return:.4g} on average.")


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="Any command's --out folder.")],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files of yours that have the figures' names.")
    ] = False,
) -> None:
    """Redraw a results folder's figures and report, or a decision page."""
    from offpac.experiments.studies import safety
    from offpac.report.decision import rendering

    with working("Drawing the report"):
        if rendering.is_in(folder):
            rendering.redraw(folder, overwrite)
        elif safety.is_in(folder):
            safety.redraw(folder, overwrite)
        else:
            from offpac.archive.publish import redraw

            redraw(folder, overwrite)
    say(str(folder / "report.html"))
