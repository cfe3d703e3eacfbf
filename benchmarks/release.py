"""Today's engine beside that of version 0.1.0, each in a process of its own, taking turns.

Usage: python benchmarks/release.py [studies], where `studies` times `reproduce` from a cold cache.
"""

import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from timing import environment, release_source, report, use_cores

import offpac

CASES = {  # the problem, the algorithm, the seeds and the steps
    "kl, chain:8, 64 seeds": ("chain:8", "kl", 64, 200_000),
    "kl, CliffWalking, 64 seeds": ("gym:CliffWalking-v1", "kl", 64, 100_000),
    "soft, garnet:20, 64 seeds": ("garnet:20", "soft", 64, 100_000),
    "kl, Taxi, 64 seeds": ("gym:Taxi-v4", "kl", 64, 100_000),
    "auto, FrozenLake, 64 seeds": ("gym:FrozenLake-v1", "auto", 64, 100_000),
    "kl, masked actions, 64 seeds": ("masked", "kl", 64, 100_000),
    "corrected, chain:8, 64 seeds": ("chain:8", "corrected", 64, 50_000),
    "kl, 500 actions, 16 seeds": ("garnet:20,actions=500", "kl", 16, 10_000),
    "kl, 1,000,000 states, one seed": ("garnet:1000000", "kl", 1, 4_000_000),
    "kl, chain:8, one seed": ("chain:8", "kl", 1, 4_000_000),
    "exact-gradient, chain:8, one seed": ("chain:8", "exact-gradient", 1, 3_000),
    "a Learner of auto": ("learner", "auto", 1, 20_000),
}


def model(name):
    if name != "masked":
        return offpac.load_mdp(name)
    rng = np.random.default_rng(0)
    P, mask = rng.dirichlet(np.ones(12), (12, 4)), rng.random((12, 4)) < [1, 0.7, 0.7, 0.7]
    return offpac.MDP.from_arrays(P, rng.random((12, 4)), 0.99, mask=mask)


def runner(label):
    """A function that takes this many steps."""
    name, algorithm, seeds, _ = CASES[label]
    if name != "learner":
        mdp = model(name)
        return lambda steps: offpac.train(mdp, algorithm, steps, seeds, steps, workers=1)
    learner = offpac.Learner(algorithm, 16, 4, 0.99)

    def run(steps):
        for t in range(steps):
            learner.observe(t % 16, learner.act(t % 16), 1.0, (t + 1) % 16, False)

    return run


def serve(label):
    """For each line of input, print the seconds of one step and of all, and the steps in all."""
    run, (_, _, seeds, steps) = runner(label), CASES[label]
    for _ in sys.stdin:
        marks = [time.perf_counter()]
        for count in (1, steps):
            run(count)
            marks.append(time.perf_counter())
        print(marks[1] - marks[0], marks[2] - marks[1], seeds * steps, flush=True)


def nanoseconds(label, rounds=5):
    """Of a step, today and in version 0.1.0."""
    command, pipes = [sys.executable, __file__, "serve", label], subprocess.PIPE
    sides = [
        subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True, env=environment(source))
        for source in (None, release_source())
    ]
    timed = {side: [] for side in sides}
    for _ in range(rounds + 1):
        for side in sides:
            print(file=side.stdin, flush=True)
            timed[side].append([float(word) for word in side.stdout.readline().split()])
    for side in sides:
        side.communicate()
    bests = (map(min, zip(*rows[1:], strict=True)) for rows in timed.values())
    return [1e9 * (whole - fixed) / count for fixed, whole, count in bests]


def cold(study, source):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "offpac", "reproduce", study, "--out", f"{folder}/out"]
        variables, began = environment(source, NUMBA_CACHE_DIR=folder), time.perf_counter()
        subprocess.run(command, env=variables, check=True, capture_output=True)
        return time.perf_counter() - began


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    if "serve" in sys.argv:
        serve(sys.argv[2])
    elif "studies" in sys.argv:
        for study in ("chain", "mismatch"):
            now, then = cold(study, None), cold(study, release_source())
            report(f"reproduce {study}: {now:.0f} s, in 0.1.0 {then:.0f} s", then / now)
    else:
        use_cores(1)
        for label in CASES:
            now, then = nanoseconds(label)
            report(f"{label}: {now:,.1f} ns, in 0.1.0 {then:,.1f} ns", then / now)
