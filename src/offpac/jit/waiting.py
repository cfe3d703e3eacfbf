"""Saying that the wait is for the compiler. Loading a kernel from the cache does not count."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator

COMPILING = "Compiling (later runs reuse this)"
_watchers: list[Callable[[bool], None]] = []


@contextlib.contextmanager
def watching_compiler(tell: Callable[[bool], None]) -> Iterator[None]:
    """Tell when a kernel starts and stops compiling, in place of the usual line."""
    _watchers.append(tell)
    try:
        yield
    finally:
        _watchers.remove(tell)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """To be held while a kernel compiles."""
    watchers = list(_watchers)
    if not watchers and _is_attended():
        _announce()
    for tell in watchers:
        tell(True)
    try:
        yield
    finally:
        for tell in watchers:
            tell(False)


def _is_attended() -> bool:
    """Whether this is a notebook or a terminal, and not one of its workers."""
    import multiprocessing  # the command line starts sooner without it

    if sys.stderr is None or sys.stderr.closed or multiprocessing.parent_process():
        return False
    return "ipykernel" in sys.modules or sys.stderr.isatty()


@functools.cache
def _announce() -> None:
    """It prints only once."""
    print(f"offpac: {COMPILING}", file=sys.stderr, flush=True)
