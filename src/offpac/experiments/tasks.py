"""What is left to compute, and computing it in legs that each end in a checkpoint."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.experiments.cells import Cell
from offpac.store.checkpoints import Checkpoints
from offpac.store.manifest import Machine
from offpac.training.blocks import checkpoint_of, form_blocks
from offpac.training.clocks import time_of
from offpac.training.job import new_job
from offpac.training.plan import Member

LEG_SECONDS = 15.0  # the most work that a kill can lose, besides an evaluation under way
Arrays = dict[str, Array]


class Assignment(NamedTuple):
    """Some of one cell's seeds, and the checkpoint to carry on from."""

    cell: Cell
    seeds: tuple[int, ...]
    saved: Arrays | None = None

    @property
    def steps_left(self) -> int:
        return len(self.seeds) * (self.cell.plan.steps - (time_of(self.saved) if self.saved else 0))

    def split(self, workers: int) -> list["Assignment"]:
        """The same work in blocks for this many threads, each with its rows of the checkpoint."""
        return [
            Assignment(self.cell, seeds, checkpoint_of(self.saved, seeds) if self.saved else None)
            for ((_, seeds),) in form_blocks({self.cell.plan: self.seeds}, workers)
        ]


def find_work(
    cells: Sequence[Cell], store: Checkpoints
) -> tuple[dict[str, list[Arrays]], list[Assignment]]:
    """The finished blocks by key, and the tasks that remain. Equal cells share their work."""
    wanted: dict[str, tuple[Cell, set[int]]] = {}
    for cell in cells:
        wanted.setdefault(cell.key, (cell, set()))[1].update(cell.plan.seeds)
    finished, tasks = {key: list(store.load(key, True)) for key in wanted}, []
    for key, (cell, missing) in wanted.items():
        missing.difference_update(*(block["seeds"].tolist() for block in finished[key]))
        checkpoints = store.load(key, False) if missing else ()
        for saved in sorted(checkpoints, key=lambda s: -int(s["t"])):  # a split leaves older ones
            seeds = tuple(saved["seeds"].tolist())
            if missing.issuperset(seeds):
                tasks.append(Assignment(cell, seeds, saved))
                missing.difference_update(seeds)
    tasks += [
        Assignment(cell, tuple(sorted(missing))) for cell, missing in wanted.values() if missing
    ]
    return finished, tasks


def in_blocks(tasks: Sequence[Assignment], workers: int) -> list[list[Assignment]]:
    """The same work as blocks for this many threads. Only tasks that start afresh share one."""
    fresh = {task.cell.plan: task for task in tasks if not task.saved}
    blocks = form_blocks({plan: task.seeds for plan, task in fresh.items()}, workers)
    shared = [[Assignment(fresh[plan].cell, seeds) for plan, seeds in block] for block in blocks]
    return [[task] for task in tasks if task.saved] + shared


def legs(
    members: Sequence[Member],
    saved: Arrays | None,
    progress: Callable[[int], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
    seconds: float = math.inf,
) -> Iterator[tuple[list[Arrays], bool]]:
    """Yield (checkpoints, False) after each leg or on being stopped, and last (outputs, True)."""
    job, machines = new_job(members), _machines(members[0].plan.machine, saved)
    if saved:
        job.resume(saved)
    while not should_stop():
        end = time.monotonic() + min(seconds, LEG_SECONDS)
        job.run(progress, lambda: should_stop() or time.monotonic() > end)  # noqa: B023
        if job.finished:
            yield [output | machines for output in job.output()], True
            return
        checkpoints = job.checkpoint()
        if checkpoints is not None:
            yield [checkpoint | machines for checkpoint in checkpoints], False


def _machines(here: Machine, saved: Arrays | None) -> Arrays:
    earlier = saved["machines"].tolist() if saved else []
    return {"machines": np.unique([*earlier, json.dumps(here)])}


def machines_of(finished: dict[str, list[Arrays]]) -> list[Machine]:
    """Each processor type and set of versions that computed some of the blocks."""
    texts = {t for blocks in finished.values() for b in blocks for t in b["machines"].tolist()}
    return [json.loads(text) for text in sorted(texts)]
