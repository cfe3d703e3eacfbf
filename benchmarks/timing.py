"""Timing that survives a noisy machine: interleave the contestants, and keep each one's best."""

import os
import subprocess
import sys
import time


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


def in_child(code, argument):
    """The numbers that a new interpreter prints. Its peak memory starts from this process's."""
    printed = subprocess.check_output([sys.executable, "-c", code, argument])
    return [float(word) for word in printed.split()]
