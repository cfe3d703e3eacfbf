"""Saying what a command is doing, on stderr, once it has kept its user waiting."""

import contextlib
import threading
import time
from collections.abc import Iterator

from offpac.cli.output import note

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
