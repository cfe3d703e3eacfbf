"""What the `planner` of version 0.2.0 stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import offpac
from helpers import DATA, same_bits

pytestmark = pytest.mark.usefixtures("no_report", "folders")


@pytest.fixture
def folders(tmp_path, monkeypatch):
    shutil.copytree(DATA / "planner-v2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read(name):
    return json.loads(Path(name).read_text())


def test_a_learner_keeps_all_that_it_has_seen_and_goes_on():
    facts, learner = read("learner.json"), offpac.Learner.load("learner.npz")
    np.testing.assert_array_equal(learner.q, facts["q"])
    settings = {"critic.effort": 200, "behavior.share": 0.25}
    assert offpac.Learner.load("learner.npz", offpac.algorithm("planner", settings)).steps == 300

    rng, rows = np.random.default_rng(0), facts["transitions"]
    for _ in range(5000):  # new states and transitions, past a call of `grow`
        state = int(rng.integers(10))
        rows.append([state, learner.act(state), 5 + rng.random(), int(rng.integers(10))])
        learner.observe(*rows[-1], False)
    learner.save("again.npz")
    counts, rewards = np.zeros((10, 2, 10)), np.zeros((10, 2))
    for state, action, reward, following in rows:
        counts[state, action, following] += 1
        rewards[state, action] += reward
    tries, saved = counts.sum(-1), np.load("again.npz")
    np.testing.assert_array_equal(saved["memory.tries"][0], tries)
    assert sorted(filter(None, saved["memory.outcome_count"][0])) == sorted(counts[counts > 0])
    counted = offpac.MDP.from_arrays(counts / tries[..., None], rewards / tries, 0.9)
    np.testing.assert_allclose(
        offpac.Learner.load("again.npz").q, offpac.solve(counted).q, atol=0.02
    )


def test_a_checkpoint_carries_on_and_never_passes_for_todays_work(computed):
    (path,) = Path("interrupted/checkpoints").glob("*.npz")
    before = dict(np.load(path))
    for _ in range(2):
        with pytest.warns(offpac.OffpacWarning, match="curves come from both"):
            (result,) = offpac.sweep(read("sweep.json"), "interrupted", workers=1)
    assert computed == [(0, 2000), (1, 2000)]
    np.testing.assert_array_equal(result.series["gap"][:, :3], before["series.gap"][:, :3])
    assert (result.memory["tries"] >= before["critic.tries"]).all()
    assert (result.memory["tries"].sum((1, 2)) == 4000).all()
    assert result.final_return == pytest.approx(result.optimal_return)


def test_a_finished_folder_opens_and_is_not_taken_for_todays(computed):
    (before,) = offpac.load_results("finished")
    assert before.final_return == pytest.approx(before.optimal_return)
    with pytest.raises(offpac.InputError, match=r"`planner` of offpac 0\.2\.0"):
        offpac.sweep(read("sweep.json"), "finished")
    assert same_bits(offpac.load_results("finished"), [before])
    offpac.sweep(read("sweep.json"), "finished", workers=1, overwrite=True)
    assert computed == [(0, 0), (1, 0)]
