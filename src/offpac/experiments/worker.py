"""What a Dask worker does for a sweep: one leg of a task, whose warnings go back with it."""

import functools
import os
import pickle
import platform
import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TextIO

import offpac
from offpac.errors import InputError, OffpacWarning, warn
from offpac.experiments.tasks import Arrays, legs
from offpac.numerics.blas import one_blas_thread
from offpac.sources.mdp import MDP
from offpac.training.plan import Member, Plan


class Sender(NamedTuple):
    """A process, and its offpac."""

    version: str
    machine: str
    process: int

    @staticmethod
    def here() -> "Sender":
        return Sender(offpac.__version__, platform.node(), os.getpid())


class Notice(NamedTuple):
    """A warning that was issued on a worker."""

    text: str
    category: type[Warning]
    file: str
    line: int

    def repeat(self) -> None:
        if self.category is OffpacWarning:
            warn(self.text)
        else:
            warnings.warn_explicit(*self)


class Leg(NamedTuple):
    """A checkpoint or, if `finished`, the output."""

    arrays: Arrays
    finished: bool
    notices: list[Notice]


_notices: dict[int, list[Notice]] = {}  # for each thread that is in a leg
_show_in_log = warnings.showwarning


def _note(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: TextIO | None = None,
    line: str | None = None,
) -> None:
    """Shows warnings. `catch_warnings` would not do, since it is not safe among threads."""
    _notices.get(threading.get_ident(), []).append(Notice(str(message), category, filename, lineno))
    _show_in_log(message, category, filename, lineno, file, line)


@functools.lru_cache(maxsize=4)  # so that a worker solves each model once
def _model(packed: bytes) -> MDP:
    mdp: MDP = pickle.loads(packed)
    return replace(mdp)


def run_leg(
    sender: Sender,
    packed: bytes,
    model: bytes,
    seeds: Sequence[int],
    saved: Arrays | None,
    seconds: float,
) -> Leg:
    """Advance some seeds of a packed plan, from their checkpoint if they have one."""
    if sender.version != offpac.__version__:
        raise InputError(
            f"A worker needs offpac {sender.version}, but it has {offpac.__version__}."
        )
    one_blas_thread()  # never restored: the worker's other threads may be in a leg of their own
    if sender != Sender.here():  # in the user's own process, warnings are seen as they are
        warnings.showwarning = _note
        warnings.simplefilter("default", append=True)  # and forget those shown to earlier sweeps
    notices = _notices[threading.get_ident()] = []
    try:
        plan = _unpacked(packed, model)
        (arrays,), finished = next(legs([Member(plan, tuple(seeds))], saved, seconds=seconds))
    finally:
        del _notices[threading.get_ident()]
    return Leg(arrays, finished, notices)


def _unpacked(packed: bytes, model: bytes) -> Plan:
    try:
        plan: Plan = pickle.loads(packed)
    except ImportError as error:
        raise InputError(
            f"A worker lacks a package that must be installed there: {error}."
        ) from None
    return replace(plan, mdp=_model(model)) if model else plan
