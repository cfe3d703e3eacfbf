"""Experiment files, and resuming them."""

import errno
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import OWN_PART, same_bits
from offpac.experiments import sweep, tasks
from offpac.store import checkpoints
from offpac.store.locks import locked

BASE = {"mdp": "chain:4", "algorithm": "kl", "steps": 2000, "seeds": 3, "eval_every": 500}
pytestmark = pytest.mark.usefixtures("no_report")


def test_a_grid_gives_what_train_gives(cli):
    Path("models").mkdir()
    offpac.load_mdp("chain:3").save("models/three.csv")
    Path("models/e.toml").write_text(
        """steps = 2e3
        seeds = [4, 2]
        eval_log = 5
        [set]
        behavior.epsilon = 0.2
        [grid]
        mdp = ["chain:4", "three.csv"]
        algorithm = ["kl", "soft"]
        "regularizer.weight.exponent" = [0.5, 2]""",
        encoding="utf-8-sig",
    )
    assert "8 cells" in cli("sweep models/e.toml --dry-run --out run").out
    assert not Path("run").exists()
    assert cli("sweep models/e.toml --out run").status == 0
    settings = {"behavior.epsilon": 0.2, "regularizer.weight.exponent": 2}
    alone = offpac.train("chain:3", offpac.algorithm("soft", settings), 2000, [4, 2], eval_log=5)
    assert same_bits(offpac.load_results("run")[-1:], [alone])
    curves = pd.read_parquet("run/curves.parquet")
    assert set(curves["regularizer.weight.exponent"]) == {0.5, 2.0}
    assert set(curves.mdp) == {"chain:4", "three.csv"}


def test_variants_need_not_be_a_product_and_a_diverged_one_stops_no_other():
    variants = [
        {"name": "wild", "set": {"critic.step_size": 50}},
        {"name": "short", "steps": 1000, "grid": {"behavior.epsilon": [0.1, 1.0]}},
    ]
    with pytest.warns(offpac.OffpacWarning, match="3 of 3 runs"):
        results = offpac.sweep(BASE | {"variants": variants})
    assert results.summary.diverged.tolist() == [3, 0, 0]
    assert results.summary.final_return.isna().tolist() == [True, False, False]
    assert [cell.steps[-1] for cell in results] == [2000, 1000, 1000]


def test_instances_pool_into_normalised_gaps(tmp_path):
    results = offpac.sweep(BASE | {"mdp": "garnet:5,actions=2", "instances": 3}, tmp_path)
    expected = []
    for seed, cell in enumerate(results):
        mdp = offpac.load_mdp("garnet:5,actions=2", seed=seed)
        best = offpac.solve(mdp).expected_return
        uniform = offpac.evaluate(mdp, np.full((5, 2), 0.5)).expected_return
        expected.append((best - cell.final_return) / (best - uniform))
    (pooled,) = results.pooled
    np.testing.assert_allclose(pooled.series["normalised_gap"][:, -1], expected)
    last = pd.read_csv(tmp_path / "pooled.csv").iloc[-1]
    assert last.normalised_gap == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setps = 5", "Did you mean 'steps'"),
        ("steps = = 5", "line 2"),
        ("[grid]\nalgorithm = 'kl'", "must be a list"),
        ("[grid]\nalgorithm = []", "must be a list"),
        ("[grid]\n'behavior.epsilon' = [1, 1.0]", "twice"),
        ("[grid]\n'behavior.epsilon' = [0.1, 7]", "cell behavior.epsilon = 7"),
        ("[grid]\nmdp = ['chain:5']", "'mdp' is an axis"),
        ("[set]\nsteps = 5", "belongs above"),
        ("'behavior.epsilon' = 0.1", "under [set]"),
        ("[[variants]]\nalgorithm = 'kl'", "variants[1].name is missing"),
        ("[set]\nactor = 'absent:Actor'", "Cannot import"),
        ("[[figures]]\nname = '../x'", "figures[1].name"),
        ("instances = 3", "sets the seed of a random problem"),
        ("instances = 1000\n[grid]\nsteps = " + str(list(range(1000))), "past the limit"),
        ("format_version = 2", "Upgrade"),
    ],
    ids=lambda text: text[:30],
)
def test_a_file_is_checked_whole_before_any_work(cli, text, message):
    Path("e.toml").write_text(f"mdp = 'chain:4'\n{text}")
    printed = cli("sweep e.toml --out run")
    assert printed.status == 2
    assert message in printed.err and "e.toml" in printed.err
    assert not Path("run").exists()


def test_only_new_seeds_and_values_are_computed(tmp_path, computed):
    offpac.sweep(BASE | {"grid": {"behavior.epsilon": [0.1]}}, tmp_path)
    computed.clear()
    larger = BASE | {"seeds": 4, "grid": {"behavior.epsilon": [0.3, 0.1]}}
    extended = offpac.sweep(larger, tmp_path)
    assert sorted(seed for seed, _ in computed) == [0, 1, 2, 3, 3]
    assert same_bits(extended, offpac.sweep(larger))


def test_a_changed_model_or_part_never_reuses_old_numbers(cli):
    Path("e.toml").write_text(
        "mdp = 'm.csv'\nalgorithm = 'kl'\nsteps = 500\nseeds = 2\nmetrics = ['mine:peak']"
    )
    finals = []
    for states, factor in ((3, 1), (4, 1), (4, 2)):
        offpac.load_mdp(f"chain:{states}").save("m.csv")
        Path("mine.py").write_text(f"def peak(tables): return {factor} * tables.q.max()")
        assert cli("sweep e.toml --out run").status == (2 if finals else 0)
        assert cli("sweep e.toml --out run --overwrite").status == 0
        finals.append(offpac.load_results("run")[0].series["peak"][0, -1])
    assert finals[0] != finals[1] == finals[2] / 2


def test_an_edited_part_changes_the_key(cli):
    keys = []
    for factor in ("1.0", "2.0"):
        Path("own_critic.py").write_text(OWN_PART.replace("1.0", factor))
        content = BASE | {"set": {"critic": "own_critic:Scaled"}}
        keys.append(sweep.make_experiment(content, "").cells[0].key)
    assert keys[0] != keys[1]


def test_a_second_process_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(offpac.InputError, match="Another offpac process"):
        offpac.sweep(BASE, tmp_path)


def fill_disk(monkeypatch, after):
    """Make short legs, and let only so many checkpoints be written."""
    room, write = iter(range(after)), checkpoints.write_npz

    def failing(arrays, path, *more):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(arrays, path, *more)

    monkeypatch.setattr(tasks, "LEG_SECONDS", 0)
    monkeypatch.setattr("offpac.training.model_job.SLICE_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "write_npz", failing)


@pytest.mark.parametrize("damage", [None, "cut", "flip"])
@pytest.mark.parametrize("algorithm", ["auto", "on-policy", "corrected", "exact-gradient"])
def test_resuming_after_a_full_disk(algorithm, damage, tmp_path, monkeypatch, computed):
    content = BASE | {"algorithm": algorithm, "steps": 400, "eval_every": 7, "snapshots": True}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="same command carries on"):
        fill_disk(patch, 20)
        offpac.sweep(content, tmp_path, workers=1)
    (path,) = tmp_path.glob("checkpoints/*.npz")
    data = bytearray(path.read_bytes())
    data[data.index(b"theta.npy") + 200] ^= damage == "flip"
    path.write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    computed.clear()
    offpac.sweep(content, tmp_path)
    assert all((start == 0) == bool(damage) for _, start in computed)
    assert same_bits(offpac.load_results(tmp_path), offpac.sweep(content))


def test_a_sweep_killed_at_random_moments_ends_with_the_same_bits(tmp_path):
    content = BASE | {"steps": 600_000, "eval_every": 5000, "seeds": 8}
    content["grid"] = {"behavior.epsilon": [0.1, 0.2, 0.4]}
    expected = offpac.sweep(content)
    code = f"""
import time, offpac
from offpac.experiments import tasks
from offpac.training.clocks import StepClock
tasks.LEG_SECONDS, advance = 0.05, StepClock.advance
StepClock.advance = lambda *args: (time.sleep(0.02), advance(*args))  # or it might finish
offpac.sweep({content}, "run")
"""
    moments = random.Random(0)

    def saved():
        return {path: path.lstat().st_mtime_ns for path in tmp_path.glob("run/checkpoints")}

    for _ in range(3):
        before = saved()
        with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as process:
            while process.poll() is None and (saved() == before or not [*tmp_path.rglob("*.npz")]):
                time.sleep(0.02)
            time.sleep(moments.uniform(0, 0.3))
            process.kill()
        assert not (tmp_path / "run/manifest.json").exists()
    assert same_bits(offpac.sweep(content, tmp_path / "run"), expected)
    assert not [*tmp_path.rglob("*part*")]
