"""Saying what a command is doing, on stderr, once it has kept its user waiting."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from offpac.cli.output import note
from offpac.jit.waiting import COMPILING, watching_compiler

_jobs: list[str] = []  # those under way, of which each is part of the one before


@contextlib.contextmanager
def working(job: str) -> Iterator[None]:
    """Name some work that may be long. An empty name is for work that shows its own progress."""
    _jobs.append(job)
    try:
        yield
    finally:
        _jobs.pop()


@contextlib.contextmanager
def saying_waits(patience: float = 1.75) -> Iterator[None]:
    """Print the job under way, if it is a new one and none was printed for `patience` seconds."""
    finished = threading.Event()

    def watch() -> None:
        since, said = time.monotonic(), {""}
        while not finished.wait(patience / 7):
            job = "".join(_jobs[-1:])
            if job not in said and time.monotonic() - since >= patience:
                note(f"{job}...")
                said.add(job)
                since = time.monotonic()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """A bar with the time left. Where stderr is not a terminal, a line every ten seconds."""
    from rich import progress
    from rich.console import Console

    console, lock = Console(stderr=True), threading.Lock()
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    bar = progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=30
    )
    task = bar.add_task("Starting" if total else "Writing", total=max(total, 1))
    state, stage = bar.tasks[0], bar.tasks[0].description
    began = 0.0  # at the first step, and put off by compiling, which does not set the pace
    last_line = changed = time.monotonic()
    compiling = announced = False
    jobs = contextlib.ExitStack()

    def show_compiling(busy: bool) -> None:
        nonlocal compiling, announced, began, changed
        now = time.monotonic()
        if compiling and began:
            began += now - max(began, changed)
        compiling, changed = busy, now
        bar.update(task, description=COMPILING if busy else stage)
        if not console.is_terminal and not announced:
            announced = True
            note(COMPILING)

    def advance(steps: int) -> None:
        nonlocal began, last_line, stage
        bar.advance(task, steps)
        stage = "Writing" if state.finished else "Learning"
        bar.update(task, description=COMPILING if compiling else stage)
        with lock:
            now = time.monotonic()
            if steps and not began:
                began = now
            if state.finished and not console.is_terminal:
                jobs.enter_context(working("Writing the results"))
            if not console.is_terminal and now - last_line > 10:
                last_line, share = now, state.percentage / 100
                line = f"{share:.0%} done"
                if share > 0.03 and not compiling:
                    line += f", about {(now - began) * (1 / share - 1):.0f} s left"
                note(line)

    display = bar if console.is_terminal else contextlib.nullcontext()
    job = "" if console.is_terminal else "Learning" if total else "Writing the results"
    with display, watching_compiler(show_compiling), working(job), jobs:
        yield advance
