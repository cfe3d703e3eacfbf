"""The memory and time of a model that changes with the period, against the rows given."""

import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_times, report

import offpac

STATES, ACTIONS, BRANCHES, PERIODS = 10_000, 2, 4, 1_000


def rows(rng, pairs, period):
    pair = np.repeat(pairs, BRANCHES)
    return pd.DataFrame(
        {
            "period": np.repeat(period, BRANCHES),
            "state": pair // ACTIONS,
            "action": pair % ACTIONS,
            "next_state": rng.integers(STATES, size=len(pair)),
            "probability": 1 / BRANCHES,
            "reward": rng.normal(size=len(pair)),
        }
    )


def table(changes):
    """Usual rows for every pair, and in each period other rows for so many pairs."""
    rng, size = np.random.default_rng(0), STATES * ACTIONS
    changed = np.concatenate([rng.choice(size, changes, replace=False) for _ in range(PERIODS)])
    usual = rows(rng, np.arange(size), np.full(size, np.nan))
    return pd.concat([usual, rows(rng, changed, np.arange(1.0, PERIODS + 1).repeat(changes))])


def traced(run):
    """What `run` returns, and the most bytes that Python and NumPy held for it."""
    tracemalloc.start()
    result, peak = run(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def measure(changes, steady):
    frame = table(changes)
    mdp, loading = traced(lambda: offpac.load_mdp(frame, horizon=PERIODS))
    print(f"{len(frame):,} rows, of which {changes * BRANCHES:,} change in each period")
    report("  peak while loading, for each row", loading / len(frame), "bytes")
    with tempfile.TemporaryDirectory() as folder:
        mdp.save(path := Path(folder, "model.npz"))
        report("  saved npz, for each row", path.stat().st_size / len(frame), "bytes")
    times = best_times(
        {"own": lambda: offpac.solve(mdp), "steady": lambda: offpac.solve(steady)}, 2
    )
    own, plain = (traced(partial(offpac.solve, replace(each)))[1] for each in (mdp, steady))
    report(
        f"  peak while solving, {own / 1e6:.0f} MB, against a model that never changes", own / plain
    )
    report(f"  time to solve, {times['own']:.1f} s, against that", times["own"] / times["steady"])


if __name__ == "__main__":
    unchanging = offpac.load_mdp(table(0).drop(columns="period"), horizon=PERIODS)
    for count in (2, 200):
        measure(count, unchanging)
