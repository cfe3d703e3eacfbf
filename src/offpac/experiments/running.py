"""Running an experiment into a results folder."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from offpac.experiments.cells import Experiment
from offpac.experiments.destination import check_destination, make_folder
from offpac.learning.blocks import assemble, new_job, split_seeds
from offpac.learning.threads import run_in_threads, worker_count
from offpac.numerics.arrays import Array
from offpac.report.writing import write_report
from offpac.results.folder import Results, collect, write_results


def run_experiment(
    experiment: Experiment,
    folder: Path,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int], None] = lambda _: None,
) -> Results:
    cells, threads = experiment.cells, worker_count(workers)
    if not overwrite:
        check_destination(folder, experiment, False)
    make_folder(folder)
    outputs: list[list[dict[str, Array]]] = [[] for _ in cells]

    def run(task: tuple[int, tuple[int, ...]], stop: threading.Event) -> None:
        job = new_job(cells[task[0]].plan, task[1])
        job.run(progress, stop.is_set)
        outputs[task[0]].append(job.output())

    share = -(-threads // len(cells))
    tasks = [(i, s) for i, c in enumerate(cells) for s in split_seeds(c.plan, c.plan.seeds, share)]
    run_in_threads(run, tasks, threads)
    done = [
        replace(assemble(c.plan, o), swept=c.swept) for c, o in zip(cells, outputs, strict=True)
    ]
    results = collect(
        done, [c.key for c in cells], name=experiment.name, figures=experiment.figures
    )
    write_results(results, folder)
    write_report(results, folder)
    return results
