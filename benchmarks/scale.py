"""The cost of a million states and of a long log. A GB is 1e9 bytes."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import in_child, report

SOLVE = """
import sys, offpac
mdp = offpac.load_mdp(sys.argv[1], discount=float(sys.argv[2]))
print("values are within", offpac.solve(mdp).error_bound)
"""
TRAIN = f"""{SOLVE}
import warnings
warnings.simplefilter("ignore", offpac.OffpacWarning)  # two steps a state learn little
offpac.train(mdp, "kl", 2 * mdp.n_states, 1, eval_every=2 * mdp.n_states)
"""
WAYS = {
    "Python": lambda source, discount: ["-c", SOLVE, source, discount],
    "command": lambda source, discount: ["-m", "offpac", "solve", source, "--discount", discount],
    "Python, with training": lambda source, discount: ["-c", TRAIN, source, discount],
}
FIT = """
import resource, sys, time, offpac
offpac.fit(offpac.make_log(offpac.load_mdp("garnet:500"), steps=100_000), discount=0.95)  # compiles
began = time.perf_counter()
offpac.fit(sys.argv[1], discount=0.95)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9)
"""


def whole_process(arguments):
    """The processor seconds, peak resident GB and proved bound of a new interpreter."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    bound = float(re.search(r"values are within ([\d.e+-]+)", printed)[1])
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024e-9, bound


def a_million_states(model, way, discount="1"):
    """`model` is "garnet", or the options of an open map. A small run first fills the cache."""
    with tempfile.TemporaryDirectory() as folder:
        for side in (120, 1000):
            cells, path = "S" + "." * (side * side - 2) + "G", Path(folder, "map.txt")
            path.write_text("\n".join(cells[i : i + side] for i in range(0, len(cells), side)))
            source = f"garnet:{side**2}" if model == "garnet" else f"grid:map='{path}',{model}"
            seconds, peak, bound = whole_process(WAYS[way](source, discount))
    assert bound <= 1e-8
    report(f"{model} at {discount}, {way}: {seconds:.0f} s, within {bound:.0e}", peak, "GB")


def ten_million_rows():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("log.csv", "log.parquet"):
            path, command = f"{folder}/{name}", [sys.executable, "-m", "offpac"]
            subprocess.check_call([*command, "log", "garnet:500", "--steps", "1e7", "--out", path])
            seconds, peak = in_child(FIT, path)
            report(f"fit 10,000,000 rows of {name}: {seconds:.0f} s, peak", peak, "GB")


if __name__ == "__main__":
    for way in WAYS:
        a_million_states("garnet", way, "0.99")
    a_million_states("slip=0.2,step=-1", "Python", "0.99")
    for model in ("slip=0,step=-1", "slip=0.2,step=-1", "slip=0.2,step=0"):
        for way in ("Python", "command"):
            a_million_states(model, way)
    ten_million_rows()
