"""What the sweep adds to the bare engine, and how it grows with the number of cells."""

import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from timing import best_times, in_child, report

import offpac
from offpac.experiments.expansion import read_experiment
from offpac.experiments.studies import study_file
from offpac.report.page import write_report

CHILD = """
import resource, sys, tempfile, time, offpac
def run(cells):
    grid = {"behavior.epsilon": [(i + 1) / cells for i in range(cells)]}
    content = dict(mdp="chain:4", algorithm="kl", steps=1000, seeds=2, eval_every=500, grid=grid)
    with tempfile.TemporaryDirectory() as folder:
        offpac.sweep(content, folder)
    return time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
before, after = run(2), run(int(sys.argv[1]))
print(after[0] - before[0], after[1] - before[1])
"""


def overhead():
    file = study_file("chain")
    plans, drawing = [cell.plan for cell in read_experiment(file).cells], []

    def bare():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda p: offpac.train(p.mdp, p.algorithm, 2e6, 30, 2000, 1), plans))

    def swept():
        with tempfile.TemporaryDirectory() as folder:
            with mock.patch("offpac.archive.publish.write_report") as postponed:
                offpac.sweep(file, folder, workers=2)
            drawing[:] = [postponed.call_args.args[0]]

    times = best_times({"bare": bare, "swept": swept}, rounds=2)
    label = f"the paper's grid: swept {times['swept']:.1f} s, bare {times['bare']:.1f} s"
    report(label, times["swept"] / times["bare"])
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        write_report(drawing[0], Path(folder))
        spent = time.perf_counter() - began
    report(
        f"with its report too, which takes {spent:.1f} s",
        (times["swept"] + spent) / times["bare"],
    )


def few_seeds():
    base = {"mdp": "chain:8", "algorithm": "kl", "steps": 1_000_000, "eval_every": 1_000_000}
    grid = {"behavior.epsilon": [(i + 1) / 500 for i in range(500)]}
    random = base | {"mdp": "garnet:20"}
    for label, spread, single in (
        ("500 settings of 2 seeds", base | {"seeds": 2, "grid": grid}, base),
        ("200 instances of 5 seeds", random | {"seeds": 5, "instances": 200}, random),
    ):
        contents = spread, single | {"seeds": 1000}
        runs = {i: lambda c=content: offpac.sweep(c) for i, content in enumerate(contents)}
        many, one = best_times(runs, 2).values()
        report(f"{label}: {many:.1f} s, one cell of 1,000 seeds {one:.1f} s", many / one)


def many_cells():
    small, large = (in_child(CHILD, n) for n in ("1000", "10000"))
    report(
        f"10,000 cells against 1,000: {large[0]:.0f} s, {small[0]:.0f} s",
        large[0] / small[0],
    )
    report(f"the memory they add: {large[1]:.0f} MB, {small[1]:.0f} MB", large[1] / small[1])


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    many_cells()  # first, since a child's peak memory starts from its parent's
    few_seeds()
    overhead()
