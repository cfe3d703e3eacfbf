import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import DATA, python

TRAIN = "train chain:4 --algorithm kl --steps 2e3 --seeds 3 --out run"


@pytest.mark.long
def test_reproduce_agrees_with_the_reference_in_all_forty_cells(cli):
    assert cli("reproduce --out paper").status == 0
    reference = pd.read_csv(DATA / "chain-returns.csv")
    reference["mdp"] = "chain:" + reference.states.astype(str)
    summary = pd.read_csv("paper/summary.csv").rename(
        columns={"regularizer.weight.exponent": "exponent"}
    )
    cells = summary.merge(reference, on=["mdp", "algorithm", "exponent"])
    assert len(cells) == len(summary) == 40
    assert (cells.seeds == 30).all()
    allowed = 4 * cells.sd * np.sqrt(1 / 30 + 1 / 60) + 0.002
    assert ((cells.final_return - cells["mean"]).abs() <= allowed).all()
    assert len(pd.read_parquet("paper/curves.parquet")) == 40 * 30 * 1001
    for name in ("figure2.png", "figure2.pdf", "figure3.png", "figure3.pdf"):
        assert Path("paper", name).stat().st_size > 10_000


def test_solve_prints_json(cli):
    printed = cli("solve chain:3 --discount 0.5 --start 1 --json").json
    assert printed["expected_return"] == 0.5
    assert printed["values"] == {"0": 0.25, "1": 0.5, "2": 1.0}


def test_a_repeated_key_is_pointed_out(cli):
    printed = cli("solve chain --option states=2 --option states=3 --json")
    assert len(printed.json["values"]) == 3
    assert "--option gives states several values: '2', '3'" in printed.err
    assert cli("solve chain --option states=3 --option states=3 --json").err == ""


def test_train_writes_a_results_folder(cli):
    printed = cli(TRAIN, "--set", "behavior.epsilon=0.2", "--json").json
    curves = pd.read_parquet("run/curves.parquet")
    assert printed["final_return"] == pytest.approx(
        curves[curves.step == 2000].expected_return.mean()
    )
    assert printed["optimal_return"] == pytest.approx(0.99**3)
    manifest = json.loads(Path("run/manifest.json").read_text())
    assert manifest["cells"][0]["settings"]["behavior.epsilon"] == 0.2
    assert manifest["cells"][0]["settings"]["actor.q_bound"] == pytest.approx(100)
    policies = pd.read_parquet("run/policies.parquet")
    np.testing.assert_allclose(policies.groupby(["seed", "state"]).probability.sum(), np.ones(12))


@pytest.mark.usefixtures("no_pdf")
def test_earlier_results_are_replaced_only_when_asked(cli):
    assert cli(TRAIN).status == cli(TRAIN).status == 0
    before = Path("run/summary.csv").read_text()
    refused = cli(TRAIN, "--steps", 3000)
    assert refused.status == 2
    assert "--overwrite" in refused.err
    assert Path("run/summary.csv").read_text() == before
    assert cli(TRAIN, "--steps", 3000, "--overwrite").status == 0
    assert Path("run/summary.csv").read_text() != before


def test_other_peoples_files_are_not_replaced(cli):
    Path("run").mkdir()
    Path("run/summary.csv").write_text("mine")
    assert cli(TRAIN).status == 2
    assert Path("run/summary.csv").read_text() == "mine"


def test_a_diverged_run_is_reported(cli):
    printed = cli(TRAIN, "--set", "critic.step_size=50", "--json")
    assert printed.json["final_return"] is None
    assert printed.json["diverged"].keys() == {"0", "1", "2"}
    assert "seed 0 at step" in printed.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train chain:4 --discount 1.5", "between 0 and 1"),
        ("train chain:4 --algorithm sotf", "Did you mean 'soft'"),
        ("train chain:4 --set behavior.epsilon", "KEY=VALUE"),
        ("train chain:4 --steps many", "whole number"),
        ("reproduce chian", "Did you mean 'chain'"),
        ("solve", "Missing argument"),
    ],
)
def test_bad_input_exits_with_status_2(cli, command, message):
    printed = cli(command)
    assert (printed.status, printed.out) == (2, "")
    assert message in printed.err
    assert not list(Path().iterdir())


def test_list_names_problems_presets_and_studies(cli):
    printed = cli("list").out
    assert all(word in printed for word in ("chain:states=8", "Algorithm 1", "Figures 2 and 3"))


def test_help_imports_nothing_heavy():
    code = "import sys; from offpac.cli.main import run; run(['--help']); print(*sys.modules)"
    assert not {"numpy", "numba", "pandas", "matplotlib"} & set(python("-c", code).split())


def test_ctrl_c_stops_a_run_that_would_take_days(tmp_path):
    # A shell's background job ignores Ctrl-C, and its children inherit that.
    script = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "runpy.run_module('offpac', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, *TRAIN.split(), "--steps", "1e13"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (tmp_path / "run").exists() and process.poll() is None:
                time.sleep(0.1)
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            error = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in error
