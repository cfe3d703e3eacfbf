"""The preset `planner`."""

from dataclasses import replace

import numpy as np
import pytest

import offpac
from helpers import random_mdp, score


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("chain:200", 100_000),
        ("deepsea:20", 10_000),
        ("gym:Taxi-v4", 30_000),
        ("gym:CliffWalking-v1", 5_000),
        ("garnet:200", 20_000),
        ("chain:12,discount=1", 2_000),
    ],
)
def test_it_learns_from_few_steps(name, steps):
    assert score(offpac.train(name, "planner", steps, 4, steps)) >= 0.97


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e4), (1, -1e4)])
def test_it_does_not_depend_on_the_units_of_rewards(factor, shift):
    mdp = offpac.load_mdp("garnet:50")
    mdp = replace(mdp, reward=factor * mdp.reward + shift)
    assert score(offpac.train(mdp, "planner", 20_000, 4, 20_000)) >= 0.98


def fed(learner, mdp, steps, seed=0):
    """Step it through a model, and return the transitions."""
    P, R = mdp.to_arrays()[:2]
    rng, state, rows = np.random.default_rng(seed), 0, []
    for _ in range(steps):
        action = learner.act(state)
        following = rng.choice(mdp.n_states, p=P[state, action])
        learner.observe(state, action, R[state, action], following, False)
        rows.append((state, action, following))
        state = following
    return np.array(rows).T


def test_its_values_are_the_optimum_of_its_counts():
    mdp = random_mdp(3, 6, 4)
    learner, counts = offpac.Learner("planner", 6, 4, mdp.discount), np.zeros((6, 4, 6))
    np.add.at(counts, tuple(fed(learner, mdp, 3000)), 1)
    counted = offpac.MDP.from_arrays(counts / counts.sum(-1)[..., None], mdp.to_arrays()[1], 0.9)
    np.testing.assert_allclose(learner.q, offpac.solve(counted).q, atol=0.02)


def test_a_saved_planner_carries_on_and_grows_with_what_it_has_seen(tmp_path):
    mdp, path = random_mdp(0, 60, 2), tmp_path / "planner.npz"
    learner, sizes = offpac.Learner("planner", 2000, 2, mdp.discount), []
    for seed in range(2):
        fed(learner, mdp, 3000, seed)
        learner.save(path)
        sizes.append(sum(array.nbytes for array in np.load(path).values()))
    assert sizes[0] < sizes[1] < 8 * 2000 * 2 * 20  # far from a count for each (s, a, s')
    loaded = offpac.Learner.load(path)
    np.testing.assert_array_equal(fed(loaded, mdp, 1500, 2), fed(learner, mdp, 1500, 2))
    np.testing.assert_array_equal(loaded.q, learner.q)


def test_a_seed_does_not_depend_on_its_block():
    many, few = (offpac.train("garnet:40", "planner", 3000, seeds) for seeds in (6, [4]))
    np.testing.assert_array_equal(many.q[4], few.q[0])


def test_it_learns_a_live_environment():
    result = offpac.train("gym:CliffWalking-v1", "planner", 3000, 1, 3000, live=True, episodes=30)
    assert result.final_return == pytest.approx(-(1 - 0.99**13) / 0.01)


@pytest.mark.parametrize("key", ["critic.features", "replay.updates", "behavior.rate"])
def test_a_setting_that_it_has_no_use_for_is_refused(key):
    with pytest.raises(offpac.InputError, match=key):
        offpac.algorithm("planner", {key: 4})


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_the_share_is_of_steps_however_long_the_episodes(share):
    algorithm = offpac.algorithm("planner", {"behavior.share": share})
    result = offpac.train("chain:12", algorithm, 3000, 1, 1, snapshots=True)
    assert result.snapshots["memory.seeks"][0, 1:].mean() == pytest.approx(share, abs=0.01)


def test_it_spends_its_tries_on_the_actions_that_may_be_best():
    mdp = offpac.load_mdp("gaussian-bandit", means=[0.0, 0.0, -2.0, -2.0])
    algorithm = offpac.algorithm("planner", {"behavior.share": 0, "behavior.epsilon": 0.02})
    tries = np.sort(offpac.train(mdp, algorithm, 2000, 20, 2000).memory["tries"][:, 0], axis=1)
    assert np.median(tries[:, 2]) > 100 and tries[:, 1].max() < 50


def test_a_schedule_sets_its_epsilon():
    settings = {"behavior.share": 0, "behavior.epsilon": offpac.parts.Decay(exponent=1)}
    algorithm = offpac.algorithm("planner", settings)
    result = offpac.train("gaussian-bandit:sd=0", algorithm, 300, 1, 300, debug=True)
    assert 280 < result.memory["tries"].max() < 299
