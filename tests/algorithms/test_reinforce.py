"""`reinforce` against the exact gradient, and where episodes are cut or never end."""

import itertools

import numpy as np
import pytest

import offpac
from helpers import score, softmax

MASK = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
THETA, REWARDS = np.random.default_rng(0).normal(size=(2, 3, 3)) * MASK
WALK = [0, 1, 0, 2]  # every episode meets these states, so one of them twice
GAMMA = 0.8


def make(**overrides):
    rates = {"actor.step_size": 0.5, "critic.step_size": 0.25}
    algorithm = offpac.algorithm("reinforce", rates | overrides)
    return offpac.Learner(algorithm, 3, 3, GAMMA, mask=MASK, theta=THETA, debug=True)


def paths(theta):
    """Each episode's actions, rewards and probability. An action also bears on the next reward."""
    pi = softmax(theta, MASK)
    for actions in itertools.product(*(np.flatnonzero(MASK[s]) for s in WALK)):
        rewards = REWARDS[WALK, actions] + np.r_[0, actions[:-1]]
        yield actions, rewards, pi[WALK, actions].prod()


def expected_return(theta):
    return sum(p * np.polyval(rewards[::-1], GAMMA) for _, rewards, p in paths(theta))


@pytest.mark.parametrize("baseline", [True, False])
def test_the_mean_update_is_the_gradient(baseline):
    mean = np.zeros((3, 3))
    for actions, rewards, _ in paths(THETA):
        learner = make(baseline=baseline)
        learner.observe(0, 0, 3.0, None, True)  # so that the baseline is not 0
        start = learner.theta
        for k, state in enumerate(WALK):
            learner.observe(state, actions[k], rewards[k], WALK[(k + 1) % 4], k == 3)
        mean += softmax(start, MASK)[WALK, actions].prod() * (learner.theta - start)
    nudges = 1e-5 * np.eye(9).reshape(9, 3, 3)
    gradient = [(expected_return(start + h) - expected_return(start - h)) / 2e-5 for h in nudges]
    np.testing.assert_allclose(mean.ravel(), 0.5 * np.array(gradient), atol=1e-8)


@pytest.mark.parametrize("baseline", [True, False])
@pytest.mark.parametrize("end", ["terminated", "cut", "stopped", "full"])
def test_only_a_return_that_is_cut_short_ends_in_the_next_value(end, baseline):
    learner = make(baseline=baseline, capacity=2 if end == "full" else 9)
    learner.observe(2, 1, 8.0, None, True)  # v[2] is now 2
    learner.observe(1, 1, 4.0, None, True)  # and v[1] is 1
    theta, pi = learner.theta, learner.policy
    learner.observe(0, 0, 0.0, 1, False)
    learner.observe(1, 2, 5.0, 2, end == "terminated", end == "cut")
    if end == "stopped":
        learner.observe(0, 0, 0.0, 1, False)
    advantage = 5 + GAMMA * 2 * (end != "terminated") - baseline
    step = 0.5 * GAMMA * advantage * (np.eye(3)[2] - pi[1])
    np.testing.assert_allclose(learner.theta[1] - theta[1], step)


def test_an_episode_restarts_once_its_steps_hardly_count():
    learner, wishes = make(cutoff=0.6), []
    for _ in range(6):
        learner.observe(0, 0, 1.0, 0, False)
        wishes.append(learner.wants_restart)
    assert wishes == [False, False, True] * 2


@pytest.mark.parametrize(
    ("spec", "capacity"),
    [("garnet:10,discount=0.9", 1000), ("garnet:10,discount=0.9", 5), ("grid:S../.H./..G", 1000)],
)
def test_it_learns_whether_or_not_episodes_end(spec, capacity):
    algorithm = offpac.algorithm("reinforce", {"capacity": capacity})
    assert score(offpac.train(spec, algorithm, 1_000_000, seeds=2)) > 0.9


def test_the_average_reward_is_refused():
    with pytest.raises(offpac.InputError, match="average reward"):
        offpac.train(offpac.load_mdp("garnet:5", average=True), "reinforce", 10, debug=True)
