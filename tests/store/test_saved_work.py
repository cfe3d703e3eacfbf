"""Carrying on from work that earlier releases saved."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import offpac
from helpers import DATA, same_bits
from offpac.experiments import cells
from offpac.experiments.expansion import make_experiment, read_experiment
from offpac.experiments.sweep import run_experiment
from offpac.store import manifest
from offpac.store.checkpoints import Checkpoints
from offpac.store.fingerprint import Fingerprint
from offpac.store.migrations import saved_work
from offpac.store.migrations.earlier_parts import uncentred

pytestmark = pytest.mark.usefixtures("no_report")
BASE = {"mdp": "chain:4", "algorithm": "kl", "steps": 100, "seeds": 2, "eval_every": 50}
same_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the old keys hold Python 3.11's bytecode"
)


def cell_of(content):
    return make_experiment(content, "").cells[0]


@pytest.fixture
def old(cli):
    """Folders with old keys, and the experiment files that made them, in the working directory."""
    shutil.copytree(DATA / "sweep-v1", ".", dirs_exist_ok=True)


@same_bytecode
def test_old_keys_are_rebuilt_for_presets_and_studies(old):
    keys = json.loads(Path("keys.json").read_text())
    for content in keys.values():
        if content["algorithm"] in ("q-learning", "sarsa", "expected-sarsa"):  # as they were then
            content["set"] = content.get("set", {}) | {"critic.init_scale": 1}
    todays = [cell_of(content) for content in keys.values()]
    plans = [replace(cell.plan, algorithm=uncentred(cell.plan.algorithm)) for cell in todays]
    moved = "own_code", "'exact-", "'corrected'"  # the last two by rounding, on small models
    built_in = [None if any(m in str(c) for m in moved) else key for key, c in keys.items()]
    assert [saved_work.old_key(cells.Cell(plan, {})) for plan in plans] == built_in


@same_bytecode
def test_a_finished_folder_is_adopted_and_extended(old, cli, computed):
    before = offpac.load_results("sound")
    refusal = cli("sweep sound.toml --out sound").err
    assert "1 of its 4 cells" in refusal and "your own code" in refusal
    assert same_bits(offpac.load_results("sound"), before)
    after = offpac.sweep("sound.toml", "sound", overwrite=True)
    assert same_bits([after[0], after[2]], [before[0], before[2]])
    assert len(computed) == 4  # the user's metric, and today's auto
    computed.clear()
    path = Path("sound.toml")
    path.write_text(path.read_text().replace("seeds = 2", "seeds = 3"))
    assert cli("sweep sound.toml --out sound").status == 0
    assert computed == [(2, 0)] * 4


@same_bytecode
@pytest.mark.uncompiled
def test_an_interrupted_folder_carries_on(old, computed):
    results = offpac.sweep("sound.toml", "interrupted")
    assert sum(start >= 300 for _, start in computed) == 4
    for resumed, whole in zip(results, offpac.load_results("sound"), strict=True):
        np.testing.assert_allclose(resumed.theta, whole.theta, rtol=1e-9, atol=1e-12)


def test_a_manifest_vouches_for_built_in_code_under_any_python(old, cli, computed, monkeypatch):
    monkeypatch.setattr(saved_work, "old_key", lambda _: None)
    assert "1 of its 4 cells" in cli("sweep sound.toml --out sound").err
    assert cli("sweep sound.toml --out sound --overwrite").status == 0
    assert len(computed) == 4  # the user's metric, and today's auto


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("sound.toml", "seeds = 2", "seeds = 2\ntheta = 1"),
        ("sound.toml", "eval_every = 200", "eval_every = 250"),
        ("sound.toml", "chain:4", "chain:5"),
    ],
)
def test_old_work_is_not_adopted_by_another_experiment(old, cli, name, before, after):
    Path(name).write_text(Path(name).read_text().replace(before, after))
    assert "4 of its 4 cells" in cli("sweep sound.toml --out sound").err


def test_old_work_is_not_adopted_after_the_numerics_change(old, cli, monkeypatch):
    monkeypatch.setattr(manifest, "NUMERICS_VERSION", 2)
    assert "arithmetic" in cli("sweep sound.toml --out sound").err


def test_old_work_with_gaps_from_a_wrong_optimum_is_not_adopted(old, cli):
    saved = Checkpoints(Path("sound"))
    for key in saved.keys():  # noqa: SIM118
        for block in saved.load(key, True):
            saved.save(key, block | {"series.gap": 0 * block["series.gap"]}, True)
    assert "4 of its 4 cells" in cli("sweep sound.toml --out sound").err


def test_old_live_results_are_neither_reused_nor_lost(old, cli):
    assert "live environment" in cli("sweep live.toml --out live").err
    assert offpac.load_results("live")[0].is_live


def test_of_old_instances_only_the_first_is_adopted(old, computed):
    experiment = read_experiment(Path("pooled.toml"))
    own = [cells.Cell(replace(c.plan, instance=i), c.swept) for i, c in enumerate(experiment.cells)]
    experiment = replace(experiment, cells=own)
    with pytest.raises(offpac.InputError, match="shared their random streams"):
        run_experiment(experiment, Path("pooled"))
    run_experiment(experiment, Path("pooled"), overwrite=True)
    assert len(computed) == 2


def test_unfinished_work_that_cannot_be_used_is_kept_and_mentioned(old):
    before = set(Path("interrupted/checkpoints").iterdir())
    with pytest.warns(offpac.OffpacWarning, match="work on 4 cell"):
        offpac.sweep(BASE, "interrupted")
    assert before < set(Path("interrupted/checkpoints").iterdir())


@same_bytecode
def test_train_finds_the_folder_named_after_an_old_key(cli):
    content = {"mdp": "chain:3", "algorithm": "kl", "steps": 100, "eval_every": 50}
    keys = json.loads((DATA / "sweep-v1/keys.json").read_text())
    (folder,) = [Path(f"results/train-{key[:8]}") for key in keys if keys[key] == content]
    folder.mkdir(parents=True)
    assert cli("train chain:3 --algorithm kl --steps 100 --eval-every 50").status == 0
    assert (folder / "manifest.json").exists()


@pytest.mark.uncompiled
def test_work_that_was_keyed_without_annotations_is_adopted(tmp_path, computed, monkeypatch):
    """The second release keyed a user's part so on Python 3.14."""

    class Tuned(offpac.parts.ExpectedSarsa):
        rate: float = 0.5

    experiment = BASE | {"set": {"critic": Tuned()}}
    blind = staticmethod(lambda kind: ())
    monkeypatch.setattr(saved_work._WithoutAnnotations, "annotated", blind)
    with monkeypatch.context() as then:
        then.setattr(Fingerprint, "annotated", blind)
        before, key = offpac.sweep(experiment, tmp_path), cell_of(experiment).key
    computed.clear()
    assert same_bits(offpac.sweep(experiment, tmp_path), before)
    assert not computed and cell_of(experiment).key != key


@pytest.fixture
def released(cli):
    shutil.copytree(DATA / "release-4bf0ff9", ".", dirs_exist_ok=True)
    shutil.copy(DATA / "sweep-v1/own_code.py", ".")


def test_the_second_releases_keys_are_todays(released):
    keys = json.loads(Path("keys.json").read_text())
    assert [cell_of(content).key for content in keys.values()] == list(keys)


def test_the_second_releases_interrupted_folder_carries_on(released, computed):
    content = json.loads(Path("interrupted.json").read_text())
    results = offpac.sweep(content, "interrupted")
    assert len(computed) == 2 and all(start > 0 for _, start in computed)
    np.testing.assert_allclose(results[0].theta, offpac.sweep(content)[0].theta, rtol=1e-9)
