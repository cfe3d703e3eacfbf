"""Experience replay, as a setting of any off-policy algorithm."""

import tracemalloc

import numpy as np
import pytest

import offpac
from helpers import random_mdp, same_bits
from offpac import parts
from offpac.algorithms.setting import Setting
from offpac.engine.runs import Runs

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
MDP = random_mdp(0, masked=True, episodic=True)


class Tally(parts.Critic):
    """Counts the replays of each state, and the steps."""

    replays = parts.Table("state")
    steps = parts.Table("run")

    def target(self, step):
        self.replays[step.state] += step.replayed
        self.steps[0] += not step.replayed
        return step.reward


def replaying(preset, updates=3, **more):
    return offpac.algorithm(preset, {"replay.updates": updates} | more)


def test_replays_are_uniform_over_the_latest_transitions():
    """On a one-way road, step t is in state t, so the replays of each can be worked out."""
    n, capacity, updates, seeds = 12, 4, 50, 64
    P = np.eye(n + 1, k=1)[:, None]
    P[n, 0, n] = 1
    road = offpac.MDP.from_arrays(P, np.zeros((n + 1, 1)), 0.9, start=0)
    algo = replaying("q-learning", updates, critic=Tally(), **{"replay.capacity": capacity})
    tables = offpac.train(road, algo, n, seeds, n, snapshots=True).snapshots
    assert (tables["critic.steps"][:, -1] == n).all()
    replays, expected = tables["critic.replays"][:, -1], np.zeros(n + 1)
    for t in range(n):
        held = np.arange(max(0, t + 1 - capacity), t + 1)
        expected[held] += updates / len(held)
    assert (replays.sum(1) == n * updates).all()
    assert (abs(replays.mean(0) - expected) <= 4 * np.sqrt(expected / seeds)).all()


def test_replaying_the_last_step_is_repeating_its_update():
    settings = {"critic.step_size": 0.1, "critic.init_scale": 0, "replay.capacity": 1}
    learner = offpac.Learner(replaying("q-learning", 4, **settings), 2, 1, 0.9, debug=True)
    learner.observe(0, learner.act(0), 1.0, 1, True)
    assert learner.q[0, 0] == pytest.approx(1 - 0.9**5)


@pytest.mark.parametrize("preset", ["q-learning", "retrace"])
def test_no_replayed_update_is_the_plain_algorithm(preset):
    algorithms = preset, replaying(preset, 0)
    plain, idle = (offpac.train(MDP, algo, 500, 2, debug=True) for algo in algorithms)
    np.testing.assert_array_equal(plain.q, idle.q)


def test_replay_saves_steps():
    content = {"mdp": "gym:Taxi-v4", "algorithm": "q-learning", "steps": 300_000, "seeds": 4}
    settings = {"critic.step_size": 0.1, "critic.init_scale": 0, "behavior.epsilon": 0.5}
    results = offpac.sweep(content | {"set": settings, "grid": {"replay.updates": [0, 16]}})
    plain, replayed = offpac.compare(results, tune=[]).table.steps
    assert 4 * replayed < plain


def test_replay_reaches_the_td_fixed_point_of_features():
    """It keeps each transition's mu, or the importance ratios would be wrong."""
    mdp, policy = random_mdp(2), [[0.8, 0.2]] * 5
    features = np.random.default_rng(0).random((5, 3))
    settings = {"critic.features": features, "actor.policy": policy, "critic.step_size": 0.002}
    result = offpac.train(mdp, replaying("td", **settings), 100_000, 16, 100_000)
    truth = offpac.fixed_points(mdp, features, policy, "uniform")
    np.testing.assert_allclose(result.q[..., 0].mean(0), features @ truth.td, atol=0.15)


def test_a_seed_does_not_depend_on_its_block():
    algo = replaying("q-learning")
    many, few = offpac.train(MDP, algo, 500, 16), offpac.train(MDP, algo, 500, [3, 5, 12])
    np.testing.assert_array_equal(many.q[[3, 5, 12]], few.q)


def test_a_saved_learner_keeps_its_buffer(tmp_path):
    def feed(learner, seed):
        for state, reward in np.random.default_rng(seed).integers(4, size=(30, 2)):
            learner.observe(state, learner.act(state), reward, (state + 1) % 4, False)
        return learner.q

    algo = replaying("q-learning", **{"replay.capacity": 20})
    learner = offpac.Learner(algo, 4, 2, 0.9, debug=True)
    feed(learner, 0)
    learner.save(tmp_path / "learner.npz")
    loaded = offpac.Learner.load(tmp_path / "learner.npz", debug=True)
    np.testing.assert_array_equal(feed(loaded, 1), feed(learner, 1))


def test_a_buffer_takes_memory_only_as_it_fills(tmp_path):
    huge = replaying("q-learning", **{"replay.capacity": 1e7})
    offpac.train(MDP, huge, 100)  # so that compiling is not measured
    tracemalloc.start()
    offpac.train(MDP, huge, 100)
    offpac.Learner(huge, 3, 2, 0.9).save(tmp_path / "learner.npz")
    offpac.Learner.load(tmp_path / "learner.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("capacity", [1800, 10**7])
def test_a_growing_buffer_loses_nothing_in_lanes_or_across_a_checkpoint(capacity, monkeypatch):
    algo = replaying("q-learning", **{"replay.capacity": capacity})
    setting = Setting.of(MDP)
    first, second = (Runs.of(algo, setting, range(3)) for _ in range(2))
    first.block.simulate(1500)
    second.restore(first.state())
    second.block.simulate(2500)
    monkeypatch.setattr("offpac.engine.memory.LEAST_ROOM", 5000)
    roomy = Runs.of(algo, setting, range(3))
    roomy.block.simulate(4000)
    np.testing.assert_array_equal(second.q, roomy.q)


def test_replay_is_swept_like_any_setting():
    grid = {"replay.updates": [1, 3]}
    results = offpac.sweep({"mdp": MDP, "algorithm": "q-learning", "steps": 300, "grid": grid})
    alone = [offpac.train(MDP, replaying("q-learning", n), 300) for n in (1, 3)]
    assert same_bits(results, alone) and not same_bits(results, alone[::-1])


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("on-policy", {}, "on-policy"),
        ("exact-gradient", {}, "samples nothing"),
        ("kl", {"replay.capacity": 10**9}, "at most 10,000,000|between"),
        ("kl", {"replay.updates": -1}, "updates"),
    ],
)
def test_what_cannot_replay_says_why(preset, settings, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.train("chain:3", replaying(preset, **settings), 10)
