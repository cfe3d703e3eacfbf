"""Exact solving against QuantEcon, and the cost of a million states and of a long log."""

import dataclasses
import subprocess
import sys
import tempfile

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from timing import best_times, in_child, report

import offpac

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
began = time.perf_counter()
offpac.fit(sys.argv[1], discount=0.95)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def against_quantecon():
    mdp = offpac.load_mdp("garnet:100000,actions=4,successors=5")
    rows = sparse.csr_matrix((mdp.probability.copy(), mdp.next_state.copy(), mdp.offsets.copy()))
    state, action = np.divmod(np.arange(mdp.mask.size), 4)
    theirs = DiscreteDP(mdp.expected_reward.ravel().copy(), rows, 0.99, state, action)
    # Its other methods are far slower here: value iteration takes seconds, and policy iteration
    # factorises a matrix that fills in.
    contestants = {k: lambda k=k: theirs.solve("mpi", epsilon=1e-8, k=k) for k in (5, 10, 20, 40)}
    times = best_times(contestants | {"ours": lambda: offpac.solve(dataclasses.replace(mdp))})
    np.testing.assert_allclose(offpac.solve(mdp).values, contestants[20]().v, atol=2e-8, rtol=0)
    ours, best = times.pop("ours"), min(times.values())
    report(f"solve 100,000 states: {ours:.3f} s, QuantEcon {best:.3f} s", best / ours, ">= 1")


def a_million_states():
    small, large = (in_child(CHILD, n) for n in ("100000", "1000000"))
    report(
        f"build, solve and train 1,000,000 states: {large[0]:.1f} s, peak", large[1], "<= 2", "GB"
    )
    report("its time against 100,000 states", large[0] / small[0], "<= 15")


def ten_million_rows():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("log.csv", "log.parquet"):
            path, command = f"{folder}/{name}", [sys.executable, "-m", "offpac"]
            subprocess.check_call([*command, "log", "garnet:500", "--steps", "1e7", "--out", path])
            seconds, peak = in_child(FIT, path)
            report(f"fit 10,000,000 rows of {name}: {seconds:.0f} s, peak", peak, "<= 2", "GB")


if __name__ == "__main__":
    against_quantecon()
    a_million_states()
    ten_million_rows()
