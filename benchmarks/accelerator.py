"""Times many seeds of `deep-kl` where JAX runs, and checks them against runs on the CPU.

    python benchmarks/accelerator.py [SEEDS [STEPS]]

Rounding differs between devices and grows, so short runs are compared seed by seed, and whole runs
by their mean return.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import jax
import numpy as np
from timing import report

import offpac

CHECKED, SHORT = 16, 200  # seeds, and the steps of a short run
ALGORITHM = offpac.algorithm("deep-kl", {"network.observations": "coordinates"})


def measure(seeds, steps):
    """The first run compiles, so the second is timed without that."""
    short = offpac.train("four-rooms:slip=0.1", ALGORITHM, SHORT, seeds, SHORT)
    began = time.perf_counter()
    whole = offpac.train("four-rooms:slip=0.1", ALGORITHM, steps, seeds, steps)
    seconds = (time.perf_counter() - began) / seeds
    return {"q": short.q[:CHECKED], "returns": whole.final_returns, "seconds": seconds}


def main(seeds=1000, steps=100_000):
    here = measure(seeds, steps)
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "cpu.npz")
        command = [sys.executable, __file__, "--save", file, str(min(seeds, CHECKED)), str(steps)]
        subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
        cpu = dict(np.load(file))
    report(f"{seeds:,} seeds on {jax.devices()[0].device_kind}", here["seconds"] * seeds, "s")
    report("Speed for each seed, against all of the CPU's cores", cpu["seconds"] / here["seconds"])
    apart = np.abs(here["q"] - cpu["q"]).max((1, 2)) / np.abs(cpu["q"]).max((1, 2))
    report(
        f"The median seed's relative difference in q at step {SHORT}", 1e6 * np.median(apart), "ppm"
    )
    ours, theirs = here["returns"], cpu["returns"]
    error = ours.std(ddof=1) * np.sqrt(1 / len(ours) + 1 / len(theirs))
    errors = abs(ours.mean() - theirs.mean()) / error
    report("The difference in mean final return", errors, "standard errors")
    if not (np.median(apart) < 1e-3 and errors < 4):
        sys.exit("The device disagrees with the CPU.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    if sys.argv[1:2] == ["--save"]:
        np.savez(sys.argv[2], **measure(*map(int, sys.argv[3:])))
    else:
        main(*map(int, sys.argv[1:]))
