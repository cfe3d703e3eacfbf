"""The processor time of a first command, from an empty compile cache, and of a second one."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = """state,action,next_state,probability,reward
good,run,good,0.8,10
good,run,worn,0.2,10
good,repair,good,1,-1
worn,run,worn,1,1
worn,repair,good,1,-5
"""
COMMANDS = (
    "--help",
    "solve table.csv --discount 0.9",
    "solve table.csv --average --policy uniform",
    "solve table.csv --horizon 20 --policy uniform",
    "solve table.csv --discount 0.9 --policy uniform --out {out}",
    "train chain:8 --out {out}",
)
PROGRAMS = {
    "importing pandas and scipy.sparse.csgraph": "import pandas, scipy.sparse.csgraph",
    "solve and evaluate from Python": "import offpac; mdp = offpac.load_mdp('chain:8'); "
    "offpac.evaluate(mdp, offpac.solve(mdp).policy)",
}


def processor_time():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def first_and_second(name, arguments):
    """Each run has an output folder of its own, so that only compiled code is reused."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "table.csv").write_text(TABLE)
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        for out in ("first", "second"):
            command = [sys.executable, *(word.format(out=out) for word in arguments)]
            began = processor_time()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            times.append(processor_time() - began)
    print(f"{name:<70}{times[0]:6.2f} s, then {times[1]:5.2f} s", flush=True)


if __name__ == "__main__":
    for name, program in PROGRAMS.items():
        first_and_second(name, ["-c", program])
    for command in COMMANDS:
        first_and_second(f"offpac {command.format(out='DIR')}", ["-m", "offpac", *command.split()])
