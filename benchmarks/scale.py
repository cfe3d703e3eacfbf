"""The cost of a million states and of a long log."""

import subprocess
import sys
import tempfile

from timing import in_child, report

CHILD = """
import resource, sys, time, offpac
offpac.train(offpac.load_mdp("garnet:3000"), "kl", 10, 1)
began, states = time.perf_counter(), int(sys.argv[1])
mdp = offpac.load_mdp(f"garnet:{states}")
assert offpac.solve(mdp).error_bound < 1e-8
offpac.train(mdp, "kl", 2 * states, 1, eval_every=2 * states)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""
FIT = """
import resource, sys, time, offpac
offpac.fit(offpac.make_log(offpac.load_mdp("garnet:500"), steps=100_000), discount=0.95)  # compiles
began = time.perf_counter()
offpac.fit(sys.argv[1], discount=0.95)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def a_million_states():
    small, large = (in_child(CHILD, n) for n in ("100000", "1000000"))
    report(f"build, solve and train 1,000,000 states: {large[0]:.1f} s, peak", large[1], "GB")
    report("its time against 100,000 states", large[0] / small[0])


def ten_million_rows():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("log.csv", "log.parquet"):
            path, command = f"{folder}/{name}", [sys.executable, "-m", "offpac"]
            subprocess.check_call([*command, "log", "garnet:500", "--steps", "1e7", "--out", path])
            seconds, peak = in_child(FIT, path)
            report(f"fit 10,000,000 rows of {name}: {seconds:.0f} s, peak", peak, "GB")


if __name__ == "__main__":
    a_million_states()
    ten_million_rows()
