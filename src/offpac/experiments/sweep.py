"""The one path from an experiment to its results folder."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from offpac.archive.publish import open_folder, publish
from offpac.archive.result_set import Results
from offpac.errors import InputError, brief, warn
from offpac.experiments import cluster
from offpac.experiments.begun_planners import adopt_begun_planners, with_begun_planners
from offpac.experiments.cells import Experiment
from offpac.experiments.dry_run import try_users_code
from offpac.experiments.earlier_results import check_destination
from offpac.experiments.expansion import make_experiment, read_experiment
from offpac.experiments.tasks import Arrays, Assignment, find_work, in_blocks, legs, machines_of
from offpac.results.collection import manifest_of
from offpac.store.checkpoints import Checkpoints
from offpac.store.locks import locked
from offpac.store.manifest import NUMERICS_VERSION
from offpac.store.migrations.saved_work import adoptable, as_begun
from offpac.training.outputs import assemble
from offpac.training.plan import LivePlan, Member, warn_if_outside_theory
from offpac.training.threads import run_in_threads, worker_count

if TYPE_CHECKING:
    from distributed import Client

Progress = Callable[[int], None]  # hears of the steps that were just taken
Watcher = Callable[[int], contextlib.AbstractContextManager[Progress]]  # from the steps left


def _unwatched(steps: int) -> contextlib.AbstractContextManager[Progress]:
    return contextlib.nullcontext(lambda _: None)


def sweep(
    experiment: str | os.PathLike[str] | Mapping[str, object],
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    scheduler: "str | Client | None" = None,
    overwrite: bool = False,
) -> Results:
    """Run or resume an experiment: a grid of problems, algorithms and settings.

    Each combination is a cell, which is run as `train` would run it.

    Parameters
    ----------
    experiment : str, path or dict
        The path of an experiment file in TOML, or the same content as a dict.
    out : str or path, optional
        A results folder. Work is saved there as it goes, so that the same call carries on after
        an interruption and computes only what is new. It ends with the tables and a report.
    workers : int, optional
        The number of threads on this machine. The default is one for each core.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address, or a client, whose workers then do the work.
    overwrite : bool
        Whether to replace other results in `out`, and files of yours that have our files' names.

    Returns
    -------
    Results
        A `Result` for each cell.

    Examples
    --------
    >>> import offpac
    >>> experiment = {"mdp": "chain:4", "algorithm": "kl", "steps": 1000, "seeds": 2}
    >>> results = offpac.sweep(experiment | {"grid": {"behavior.epsilon": [0.1, 0.5]}})
    >>> results.summary[["behavior.epsilon", "seeds"]]
       behavior.epsilon  seeds
    0               0.1      2
    1               0.5      2
    """
    if isinstance(experiment, Mapping):
        checked = make_experiment(experiment, "sweep")
    elif isinstance(experiment, str | os.PathLike):
        checked = read_experiment(Path(experiment).expanduser())
    else:
        raise InputError(f"An experiment is a file's path or a dict, but got {brief(experiment)}.")
    folder = None if out is None else Path(out).expanduser()
    return run_experiment(checked, folder, workers, scheduler, overwrite)


def run_experiment(
    experiment: Experiment,
    folder: Path | None,
    workers: int | str | None = None,
    scheduler: "str | Client | None" = None,
    overwrite: bool = False,
    watch: Watcher = _unwatched,
    watch_trial: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> Results:
    threads = worker_count(workers)
    with contextlib.ExitStack() as stack:
        for cell in experiment.cells:
            if isinstance(cell.plan, LivePlan):
                stack.callback(cell.plan.live.supply.close)
        with watch_trial():
            try_users_code(experiment)
        client = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        home = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(locked(home))
        files, store = open_folder(home, overwrite), Checkpoints(home)
        experiment = with_begun_planners(as_begun(experiment, files, store), files, store)
        new_keys = adoptable(experiment, files, store)
        check_destination(files, experiment, store, new_keys)
        if not experiment.is_study:
            warn_if_outside_theory([cell.plan for cell in experiment.cells])
        store.claim()
        for old, new in new_keys.items():
            store.rename(old, new)
        adopt_begun_planners(experiment, store)
        finished, tasks = find_work(experiment.cells, store)

        def keep(task: Assignment, arrays: Arrays, done: bool) -> None:
            if folder is not None:
                store.save(task.cell.key, arrays, done)
            if done:
                finished[task.cell.key].append(arrays)

        try:
            with watch(sum(task.steps_left for task in tasks)) as progress:
                if client is None:
                    _run_here(tasks, keep, progress, threads)
                else:
                    cluster.run_on_cluster(client, tasks, keep, progress)
                results = _gather(experiment, finished)
                if folder is not None:
                    publish(results, files)
        except OSError as error:
            if folder is None:
                raise
            reason = str(error.strerror or error).rstrip(".")
            raise OSError(
                f"{reason}. The work saved in {home} is whole, and the same command carries on."
            ) from None
        store.tidy(finished, drop_others=overwrite)
    return results


def _run_here(
    tasks: Sequence[Assignment],
    keep: Callable[[Assignment, Arrays, bool], None],
    progress: Progress,
    threads: int,
) -> None:
    def run(block: list[Assignment], stop: threading.Event) -> None:
        members = [Member(task.cell.plan, task.seeds) for task in block]
        for outputs, done in legs(members, block[0].saved, progress, stop.is_set):
            for task, arrays in zip(block, outputs, strict=True):
                keep(task, arrays, done)

    for is_slow, workers in ((False, threads), (True, 1)):
        chosen = [task for task in tasks if task.cell.plan.runs_python == is_slow]
        run_in_threads(run, in_blocks(chosen, workers), workers)


def _gather(experiment: Experiment, finished: dict[str, list[Arrays]]) -> Results:
    cells, machines = experiment.cells, machines_of(finished)
    if len(machines) > 1:
        warn(
            f"These runs come from {len(machines)} kinds of processor or sets of package versions, "
            "which the manifest lists. They are valid, but a rerun may not give the same bits."
        )
    facts = {
        "numerics_version": NUMERICS_VERSION,
        "name": experiment.name,
        "title": experiment.title,
        "experiment": experiment.source,
        "machines": machines,
        "pool": experiment.pool,
        "analysis": experiment.analysis,
        "figures": experiment.figures,
    }
    results = [
        replace(
            assemble(cell.plan, finished[cell.key], cell.swept, experiment.is_study),
            _machines=machines,
        )
        for cell in cells
    ]
    return Results(tuple(results), manifest_of(results, [cell.key for cell in cells], facts))
