"""Timing that survives a noisy machine: interleave the contestants, and keep each one's best."""

import atexit
import functools
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

RELEASE = "f13ee96"  # version 0.1.0


def best_times(contestants, rounds=9):
    """Seconds for each named function, after one untimed call that compiles it."""
    best = dict.fromkeys(contestants, float("inf"))
    for timed in [False] + [True] * rounds:
        for name, run in contestants.items():
            began = time.perf_counter()
            run()
            if timed:
                best[name] = min(best[name], time.perf_counter() - began)
    return best


def use_cores(count):
    """Confine this process, with the threads it starts later, to `count` cores."""
    if hasattr(os, "sched_setaffinity"):
        use_cores.all = getattr(use_cores, "all", sorted(os.sched_getaffinity(0)))
        os.sched_setaffinity(0, use_cores.all[:count])


def report(name, value, unit="x"):
    print(f"{name:<78}{value:8.2f} {unit}", flush=True)


@functools.cache
def release_source():
    """A temporary folder from which version 0.1.0 can be imported."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "src"], cwd=Path(__file__).parent.parent
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return Path(folder, "src")


def environment(source=None, **variables):
    """For a process that imports offpac from the folder `source`, or else as this one does."""
    return os.environ | variables | ({"PYTHONPATH": str(source)} if source else {})


def in_child(code, argument, source=None):
    """The numbers that a new interpreter prints. Its peak memory starts from this process's."""
    command = [sys.executable, "-c", code, argument]
    printed = subprocess.check_output(command, env=environment(source))
    return [float(word) for word in printed.split()]
