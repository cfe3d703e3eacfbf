"""Printing. Results go to stdout, everything else to stderr, and users' text is never markup."""

import contextlib
import json
import logging
import math
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from offpac.errors import printable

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
