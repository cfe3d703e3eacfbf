"""Printing. Results go to stdout, everything else to stderr, and users' text is never markup."""

import contextlib
import json
import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from offpac.errors import printable
from offpac.jit.waiting import COMPILING, watching_compiler

if TYPE_CHECKING:
    import pandas as pd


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


def say_json(content: object) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    from offpac.store.manifest import plain

    print(json.dumps(plain(content, lambda _: None), indent=1))


def shown(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.6g}" if isinstance(value, float) else printable(value)


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be copied."""
    from rich.cells import cell_len

    lines = [[printable(name) for name in header]] + [[shown(v) for v in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (text + " " * (w - cell_len(text)) for text, w in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def say_frame(frame: "pd.DataFrame", most: int = 60) -> None:
    say_table(list(frame.columns), frame.head(most).astype(object).to_numpy().tolist())
    if len(frame) > most:
        print(f"... and {len(frame) - most:,} more rows")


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
    began = 0.0  # at the first step, so that compiling does not count toward the pace
    last_line = time.monotonic()
    compiling = announced = False

    def show_compiling(busy: bool) -> None:
        nonlocal compiling, announced
        compiling = busy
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
            if not console.is_terminal and now - last_line > 10:
                last_line, share = now, state.percentage / 100
                line = f"{share:.0%} done"
                if share > 0.03:
                    line += f", about {(now - began) * (1 / share - 1):.0f} s left"
                note(line)

    display = bar if console.is_terminal else contextlib.nullcontext()
    with display, watching_compiler(show_compiling):
        yield advance
