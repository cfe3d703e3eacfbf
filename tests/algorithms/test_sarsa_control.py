"""`sarsa-lambda` and `n-step-sarsa` against their definitions."""

import numpy as np
import pytest

import offpac
from helpers import random_mdp

MASK = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0]], bool)
Q = np.random.default_rng(0).normal(size=MASK.shape) * MASK - 2 * MASK  # below an unavailable 0
GAMMA, ALPHA = 0.9, 0.3


def episodes():
    """States, actions and rewards, and whether it terminated, was cut, or stopped with no flag."""
    generator, last = np.random.default_rng(1), None
    for length in (1, 2, 3, 4, 5, 12):
        for end in ("stopped", "cut", "terminated"):
            states = generator.integers(4, size=length + 1)
            states[0] = (states[0] + (states[0] == last)) % 4
            actions = [generator.choice(np.flatnonzero(MASK[s])) for s in states[:-1]]
            yield states, actions, generator.normal(size=length), end
            last = states[-1]


def learned(preset, overrides):
    algorithm = offpac.algorithm(preset, {"critic.step_size": ALPHA} | overrides)
    learner = offpac.Learner(algorithm, *MASK.shape, GAMMA, mask=MASK, q=Q, debug=True)
    for states, actions, rewards, end in episodes():
        for k, (action, reward) in enumerate(zip(actions, rewards, strict=True)):
            flags = [k == len(actions) - 1 and end == kind for kind in ("terminated", "cut")]
            learner.observe(states[k], action, reward, states[k + 1], *flags)
    return learner.q


def tail(q, state, end, epsilon):
    row = q[state, MASK[state]]
    return 0.0 if end == "terminated" else epsilon * row.mean() + (1 - epsilon) * row.max()


@pytest.mark.parametrize("decay", [0, 0.7, 1])
def test_sarsa_lambda_is_the_textbooks(decay):
    q = Q.copy()
    for states, actions, rewards, end in episodes():
        z = np.zeros_like(q)
        for k, pair in enumerate(zip(states, actions, strict=False)):
            goes_on = k + 1 < len(actions)
            ahead = q[states[k + 1], actions[k + 1]] if goes_on else tail(q, states[-1], end, 0)
            z *= GAMMA * decay
            z[pair] += 1
            q += ALPHA * (rewards[k] + GAMMA * ahead - q[pair]) * z
    found = learned("sarsa-lambda", {"critic.trace_decay": decay, "behavior.epsilon": 0})
    np.testing.assert_allclose(found, q, atol=1e-12)


def test_after_a_cut_the_next_action_is_the_behaviors():
    overrides = {"behavior.epsilon": 0.4, "critic.step_size": 1}
    algorithm, q = offpac.algorithm("sarsa-lambda", overrides), [[0, 0], [0, 1]]
    learner, targets = offpac.Learner(algorithm, 2, 2, 1, q=q, debug=True), []
    for _ in range(500):
        learner.observe(0, 0, 0.0, 1, False, truncated=True)
        targets.append(learner.q[0, 0])
    assert np.mean(targets) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("n", [1, 2, 4, 100])
def test_n_step_sarsa_is_the_textbooks(n):
    q = Q.copy()
    for states, actions, rewards, end in episodes():
        size, last = len(actions), None
        for k in range(size):
            stop = min(k + n, size)
            if stop == size and last is None:
                last = tail(q, states[-1], end, 0.2)
            ahead = q[states[stop], actions[stop]] if stop < size else last
            target = np.polyval([ahead, *rewards[k:stop][::-1]], GAMMA)
            q[states[k], actions[k]] += ALPHA * (target - q[states[k], actions[k]])
    found = learned("n-step-sarsa", {"n": n, "behavior.epsilon": 0.2})
    np.testing.assert_allclose(found, q, atol=1e-12)


def test_one_step_and_no_trace_are_both_plain_sarsa():
    mdp, rate = random_mdp(3, 5, 3, masked=True, episodic=True), {"critic.step_size": ALPHA}
    plain, *others = (
        offpac.train(mdp, offpac.algorithm(preset, own | rate), 300, seeds=[2], debug=True).q
        for preset, own in [
            ("q-learning", {"critic": "sarsa", "critic.init_scale": 0}),
            ("sarsa-lambda", {"critic.trace_decay": 0}),
            ("n-step-sarsa", {"n": 1}),
        ]
    )
    np.testing.assert_allclose(others, [plain, plain], atol=1e-12)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"n": 10**9}, "n must be at most 1,000,000"), ({"lambda": 0.5}, "'behavior.epsilon'")],
)
def test_a_wrong_setting_is_named(overrides, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.algorithm("n-step-sarsa", overrides)
