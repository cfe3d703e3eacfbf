"""Reading a large CSV log with `MDP.from_log`, beside `pandas.read_csv` alone.

Usage: python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import in_child, report

STATES, ACTIONS, SUCCESSORS, EPISODE = 1000, 4, 10, 50
BATCH = 250_000  # rows written at a time, so that this process stays small

READ = """
import resource, sys, time
import offpac, pandas
read = {}
read(sys.argv[1] + ".head")  # imports are not reading
began = time.process_time()
read(sys.argv[1])
seconds = time.process_time() - began
unit = 1 if sys.platform == "darwin" else 1024
print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9)
"""
OFFPAC = READ.format("lambda path: offpac.MDP.from_log(path, 0.95)")
PANDAS = READ.format("pandas.read_csv")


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
            bare_seconds, bare_peak = in_child(PANDAS, path)
            seconds, peak = in_child(OFFPAC, path)
            name = f"{rows:,} rows, {kind} labels, {Path(path).stat().st_size / 1e6:.0f} MB"
        report(f"{name}: processor time", seconds, "s")
        report(f"{name}: time beside pandas.read_csv", seconds / bare_seconds)
        report(f"{name}: peak memory", peak, "GB")
        report(f"{name}: peak memory of pandas.read_csv", bare_peak, "GB")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 10_000_000)
