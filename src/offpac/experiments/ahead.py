"""Compiling a sweep's loops ahead of it, in other processes.

Numba compiles one function at a time in a process, so a first sweep of many algorithms would leave
all cores but one idle. Helpers start on the loops that the sweep needs last, and leave them in the
cache on disk. Nothing depends on them: the sweep compiles whatever it does not find there.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from offpac.engine.kernels import dependencies_of, kernels_for
from offpac.engine.widths import WIDE
from offpac.experiments.cells import Cell
from offpac.jit.compiler import Compiled
from offpac.training.job import new_job
from offpac.training.plan import Member, ModelPlan

_FEWEST_LOOPS = 3  # for which a helper's start pays
_MOST_HELPERS = 7
_MOST_OUTCOMES = 100_000  # of a model that is worth copying to a helper


@contextlib.contextmanager
def compiling_ahead(cells: Sequence[Cell], workers: int) -> Iterator[None]:
    """The helpers are stopped on leaving."""
    missing = _uncompiled(cells) if workers > 1 else []
    count = min(workers - 1, len(missing) - 1, _MOST_HELPERS) * (len(missing) >= _FEWEST_LOOPS)
    with contextlib.ExitStack() as stack:
        for index in range(count):
            with contextlib.suppress(OSError):
                helper = stack.enter_context(_start(missing[:0:-1][index::count]))
                stack.callback(helper.kill)
        yield


def _uncompiled(cells: Sequence[Cell]) -> list[Member]:
    """A small block for each mix of built-in parts whose loop is not in the cache."""
    first: dict[tuple[object, ...], tuple[Cell, ModelPlan]] = {}
    runs = Counter[Hashable]()
    for cell in cells:
        plan = cell.plan
        if isinstance(plan, ModelPlan) and len(plan.mdp.reward) <= _MOST_OUTCOMES:
            kinds = map(type, plan.algorithm.parts.values())
            key = plan.mdp.n_actions, cell.swept.get("variant"), *kinds
            first.setdefault(key, (cell, plan))
            runs[key] += len(plan.seeds)
    missing: dict[Hashable, Member] = {}
    for key, (cell, plan) in first.items() if len(first) >= _FEWEST_LOOPS else ():
        if plan.debug or plan.algorithm.is_exact or cell.identity.has_users_code:
            continue
        binding, count = plan.recipe.binding, min(runs[key], WIDE)
        kernels = kernels_for(
            binding, dependencies_of(binding).digest, plan.recipe.lanes(count), False
        )
        if isinstance(kernels.simulate, Compiled) and kernels.simulate.is_missing:
            copy = replace(plan, mdp=replace(plan.mdp))
            missing.setdefault(kernels, Member(copy, tuple(range(count))))
    return list(missing.values())


def _start(members: list[Member]) -> "subprocess.Popen[bytes]":
    with tempfile.TemporaryFile() as orders:
        pickle.dump(members, orders)
        orders.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=orders,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )


if __name__ == "__main__":
    for member in pickle.load(sys.stdin.buffer):
        job, taken = new_job([member]), [0]
        job.run(taken.append, lambda: any(taken))  # noqa: B023
