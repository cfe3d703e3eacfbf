"""What `make lowest` runs.

`pins` prints each direct dependency at the lower bound that pyproject.toml declares. `check` runs
the README's example, a resumed sweep and the command line, in an environment made of those pins.
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import tomllib
import warnings
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = ("cluster", "sepsis")  # those that users install


def pins():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [line for name in EXTRAS for line in project["optional-dependencies"][name]]
    for requirement in project["dependencies"] + extras:
        name, bound = re.match(r"([\w\[\]-]+)>=([\w.]+)", requirement).groups()
        print(f"{name}=={bound}")


def command(line):
    arguments = [sys.executable, "-m", "offpac", *line.split()]
    return subprocess.run(arguments, capture_output=True, text=True)


def readme_example():
    """It prints the numbers in its last comment."""
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    promised = code.rpartition("#")[2].split()
    assert [f"{float(word):.3f}" for word in printed.getvalue().split()] == promised


def resumed_sweep():
    """A sweep is stopped after its third checkpoint, carried on, and reopened."""
    import numpy as np

    import offpac
    from offpac.experiments import tasks
    from offpac.store.checkpoints import Checkpoints

    content = {"mdp": "chain:4", "algorithm": "kl", "steps": 2_000_000, "seeds": 16}
    content["grid"] = {"behavior.epsilon": [0.1, 0.5]}
    save, saves = Checkpoints.save, []

    def save_three(*arguments):
        save(*arguments)
        saves.append(arguments)
        if len(saves) == 3:
            raise KeyboardInterrupt

    with (
        mock.patch.object(tasks, "LEG_SECONDS", 0),
        mock.patch.object(Checkpoints, "save", save_three),
        contextlib.suppress(KeyboardInterrupt),
    ):
        offpac.sweep(content, "run", workers=1)
    assert list(Path("run/checkpoints").glob("*.part.npz"))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*damaged")
        offpac.sweep(content, "run")
    for resumed, whole in zip(offpac.load_results("run"), offpac.sweep(content), strict=True):
        np.testing.assert_array_equal(resumed.theta, whole.theta)
    assert Path("run/report.html").is_file()


def command_line():
    import pandas as pd

    for line, message in {
        "solve": "Missing argument",
        "solve chain:3 --discont 0.9": "--discount",
        "solve chain:3 --discount": "requires an argument",
        "slove chain:3": "No such command",
    }.items():
        done = command(line)
        assert (done.returncode, message in done.stderr) == (2, True), (line, done.stderr)
    for line in (
        "--version",
        "train --help",
        "solve gym:FrozenLake-v1 --out solved",
        "log chain:3 --steps 500 --out log.parquet",
    ):
        done = command(line)
        assert done.returncode == 0, (line, done.stderr)
    assert len(pd.read_parquet("log.parquet")) == 500
    row = {"state": "a", "action": "go", "next_state": "a", "probability": 1, "reward": 1}
    pd.DataFrame([row]).to_excel("model.xlsx", index=False)
    done = command("solve model.xlsx --discount 0.9")
    assert done.returncode == 0, done.stderr


def check():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for step in (command_line, readme_example, resumed_sweep):
            step()
            print(f"{step.__name__}: passed", flush=True)


if __name__ == "__main__":
    {"pins": pins, "check": check}[sys.argv[1]]()
