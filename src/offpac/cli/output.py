"""Printing. Results go to stdout, everything else to stderr, and users' text is never markup."""

import contextlib
import json
import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from offpac.errors import printable


def say(text: str = "") -> None:
    print(printable(text, keep="\n"))


def note(text: str) -> None:
    print(printable(text, keep="\n"), file=sys.stderr)


class _Notes(logging.Handler):
    """Prints each distinct line once, since a sweep may read one table many times."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line not in self._seen:
            self._seen.add(line)
            note(line)


@contextlib.contextmanager
def showing_log() -> Iterator[None]:
    """Print what the library logs, such as how it read a table."""
    logger, handler = logging.getLogger("offpac"), _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def say_json(content: Any) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    from offpac.results.manifest import plain

    print(json.dumps(plain(content, lambda _: None), indent=1))


def shown(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.6g}" if isinstance(value, float) else printable(value)


def say_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be copied."""
    from rich.cells import cell_len

    lines = [[printable(name) for name in header]] + [[shown(v) for v in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (text + " " * (w - cell_len(text)) for text, w in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def say_frame(frame: Any, most: int = 60) -> None:
    say_table(list(frame.columns), frame.head(most).astype(object).to_numpy().tolist())
    if len(frame) > most:
        print(f"... and {len(frame) - most:,} more rows")


def working(text: str) -> Any:
    """A spinner, for work whose length is not known beforehand."""
    from rich.console import Console

    console = Console(stderr=True)
    return console.status(text) if console.is_terminal else contextlib.nullcontext()


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """A bar with the time left. Where stderr is not a terminal, a line every ten seconds."""
    from rich import progress
    from rich.console import Console

    console, lock, last = Console(stderr=True), threading.Lock(), [time.monotonic()]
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
    task = bar.add_task("Compiling" if total else "Writing", total=max(total, 1))
    began = 0.0  # at the first step, so that compiling does not count toward the pace

    def advance(steps: int) -> None:
        nonlocal began
        state = bar.tasks[0]
        bar.advance(task, steps)
        bar.update(task, description="Writing" if state.finished else "Learning")
        with lock:
            if steps and not began:
                began = time.monotonic()
            if not console.is_terminal and (now := time.monotonic()) - last[0] > 10:
                last[0], share = now, state.percentage / 100
                left = (
                    f", about {(now - began) * (1 / share - 1):.0f} s left" if share > 0.03 else ""
                )
                note(f"{share:.0%} done{left}")

    with bar if console.is_terminal else contextlib.nullcontext():
        yield advance
