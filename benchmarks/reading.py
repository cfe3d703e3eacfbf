"""Reading a large CSV log with `MDP.from_log`, beside version 0.1.0.

Usage: python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import in_child, release_source, report

STATES, ACTIONS, SUCCESSORS, EPISODE = 1000, 4, 10, 50
BATCH = 250_000  # rows written at a time, so that this process stays small

READ = """
import resource, sys, time
import offpac
offpac.MDP.from_log(sys.argv[1] + ".head", 0.95)  # imports are not reading
began = time.perf_counter()
mdp = offpac.MDP.from_log(sys.argv[1], 0.95)
seconds = time.perf_counter() - began
unit = 1 if sys.platform == "darwin" else 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
print(seconds, peak / 1e9, len(mdp.reward), mdp.expected_reward.sum())
"""


def batch(generator, successors, first, count, text):
    """Whole episodes of a random walk, with rewards to four decimals."""
    episodes = count // EPISODE
    action = generator.integers(ACTIONS, size=(episodes, EPISODE))
    path = generator.integers(STATES, size=(episodes, EPISODE + 1))
    for step in range(EPISODE):
        branch = generator.integers(SUCCESSORS, size=episodes)
        path[:, step + 1] = successors[path[:, step], action[:, step], branch]
    episode, step = np.divmod(np.arange(first, first + count), EPISODE)

    def labels(prefix, numbers):
        numbers = numbers.ravel()
        return np.char.add(prefix, numbers.astype(str)) if text else numbers

    return pa.table(
        {
            "episode": labels("unit-", episode),
            "step": step,
            "state": labels("level ", path[:, :-1]),
            "action": labels("plan_", action),
            "reward": generator.normal(size=count).round(4),
            "next_state": labels("level ", path[:, 1:]),
            "terminated": step == EPISODE - 1,
        }
    )


def write_log(path, rows, text):
    generator = np.random.default_rng(0)
    successors = generator.integers(STATES, size=(STATES, ACTIONS, SUCCESSORS))
    with open(path, "wb") as file:
        for first in range(0, rows, BATCH):
            table = batch(generator, successors, first, min(BATCH, rows - first), text)
            options = pyarrow.csv.WriteOptions(include_header=not first, quoting_style="none")
            pyarrow.csv.write_csv(table, file, options)


def main(rows):
    for kind in ("integer", "text"):
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "log.csv"))
            write_log(path, rows, kind == "text")
            write_log(path + ".head", 50_000, kind == "text")
            old_seconds, old_peak, *old_model = in_child(READ, path, release_source())
            seconds, peak, *model = in_child(READ, path)
            name = f"{rows:,} rows, {kind} labels, {Path(path).stat().st_size / 1e6:.0f} MB"
        assert model == old_model, "the two versions counted different models"
        report(f"{name}: time", seconds, "s")
        report(f"{name}: speed beside 0.1.0", old_seconds / seconds)
        report(f"{name}: peak memory", peak, "GB")
        report(f"{name}: peak memory of 0.1.0", old_peak, "GB")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 10_000_000)
