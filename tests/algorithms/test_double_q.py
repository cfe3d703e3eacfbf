"""`double-q` against a published figure, and its rule for ties."""

import numpy as np
import pytest

import offpac
from helpers import random_mdp


def plain_share_of_left(runs, episodes):
    """Sutton and Barto's box for Double Q-learning, written for their example 6.7 alone."""
    generator, run, shares = np.random.default_rng(0), np.arange(runs), []
    in_a, in_b = np.zeros((2, runs)), np.zeros((2, runs, 10))

    def argmax(q):
        return (generator.random(q.shape) * (q == q.max(-1, keepdims=True))).argmax(-1)

    for _ in range(episodes):
        shares.append(0.5 + 0.45 * np.sign(in_a.sum(0)).mean())
        left = generator.random(runs) < 0.5 + 0.45 * np.sign(in_a.sum(0))
        one, two = generator.integers(2, size=(2, runs))
        target = in_b[1 - one, run, argmax(in_b[one, run])]
        in_a[one, run] += left * 0.1 * (target - in_a[one, run])
        explores = generator.random(runs) < 0.1
        b = np.where(explores, generator.integers(10, size=runs), argmax(in_b.sum(0)))
        in_b[two, run, b] += left * 0.1 * (generator.normal(-0.1, 1, runs) - in_b[two, run, b])
    return np.array(shares)


def test_it_follows_figure_6_5_of_sutton_and_barto():
    """There, its share of the worse action falls from a half to about 7% in 300 episodes."""

    def left(tables):
        return 0.05 + 0.9 * tables.policy[0, 0]

    algorithm = offpac.algorithm("double-q", {"critic.step_size": 0.1, "behavior.epsilon": 0.1})
    run = {"seeds": 300, "clock": "episodes", "eval_every": 50, "metrics": [left]}
    shares = offpac.train("maximisation-bias", algorithm, 300, **run).series["left"]
    errors = shares.mean(0) - plain_share_of_left(2000, 301)[::50]
    assert (np.abs(errors) <= 3.5 * shares.std(0) / np.sqrt(300) + 1e-12).all()
    assert shares[:, -1].mean() == pytest.approx(0.07, abs=0.03)


def test_it_learns_the_optimal_values_with_unavailable_actions():
    mdp = random_mdp(2, 4, 10, discount=0.7, masked=True, episodic=True)
    rate = offpac.parts.Harmonic(patience=10, clock="pair_visits")
    algorithm = offpac.algorithm("double-q", {"critic.step_size": rate, "behavior.epsilon": 1})
    q = offpac.train(mdp, algorithm, 500_000, seeds=2).q.mean(0)
    np.testing.assert_allclose(q[mdp.mask], offpac.solve(mdp).q[mdp.mask], atol=0.05)


def test_tied_actions_are_picked_at_random():
    """One table learns that state 1 pays. The other is tied there, and finds it by chance."""
    algorithm, found = offpac.algorithm("double-q", {"critic.step_size": 1}), np.zeros(2)
    for seed in range(120):
        learner = offpac.Learner(algorithm, 2, 2, 1, seed=seed, debug=True)
        learner.observe(1, seed % 2, 1.0, None, True)
        learner.observe(0, 0, 0.0, 1, False)
        found[seed % 2] += learner.q[0, 0] > 0
    assert found / 60 == pytest.approx([0.25, 0.25], abs=0.17)
