import json

import numpy as np
import pytest
from scipy import stats

import offpac
import released
from helpers import DATA, softmax


@pytest.mark.parametrize("name", ["kl", "soft", "entropy", "on-policy-kl"])
def test_the_authors_traces_replay(name):
    trace = json.loads((DATA / "traces" / f"{name}.json").read_text())
    arguments = ("n_states", "n_actions", "discount", "reward_bound", "theta", "q")
    algorithm = offpac.algorithm(trace["preset"], trace["overrides"])
    learner = offpac.Learner(algorithm, **{key: trace[key] for key in arguments})
    tables = {}
    for count, transition in enumerate(trace["transitions"], 1):
        learner.observe(*transition)
        tables[str(count)] = learner.theta, learner.q
    assert len(trace["snapshots"]) > 1
    for count, snapshot in trace["snapshots"].items():
        expected = snapshot["theta"], snapshot["q"]
        np.testing.assert_allclose(tables[count], expected, atol=1e-9, rtol=0)


def test_actions_follow_the_mixture_over_available_actions():
    theta, mask = np.array([[10.0, 50.0, -8.0]]), np.array([[True, False, True]])
    learner = offpac.Learner("kl", 1, 3, 0.9, mask=mask, theta=theta)
    counts = np.bincount([learner.act(0) for _ in range(20_000)], minlength=3)
    mu = 0.1 / 2 + 0.9 * softmax(0.1 * theta, mask)[mask]
    assert counts[1] == 0
    assert stats.chisquare(counts[[0, 2]], 20_000 * mu).pvalue > 1e-3


@pytest.mark.parametrize(("bound", "seen"), [(1.0, 2.0), (None, 50.0)])
@pytest.mark.uncompiled
def test_the_actor_clips_what_it_reads_but_the_stored_q_stays(bound, seen):
    algorithm = offpac.algorithm("kl", {"actor.step_size": 1, "critic.step_size": 0})
    learner = offpac.Learner(algorithm, 1, 2, 0.5, bound, theta=[[0, 0]], q=[[50, 0]])
    learner.observe(0, 0, 0.0, 0, False)
    np.testing.assert_allclose(learner.theta, [[seen / 2, -seen / 2]])
    assert learner.q[0, 0] == 50


@pytest.mark.uncompiled
def test_soft_clips_at_a_bound_that_includes_entropy():
    algorithm = offpac.algorithm("soft", {"actor.step_size": 1})
    learner = offpac.Learner(algorithm, 1, 2, 0.5, 1.0, theta=[[0, 0]], q=[[50, -50]])
    learner.observe(0, 0, 0.0, 0, False)
    assert learner.theta[0, 0] == pytest.approx(0.5 * (1 + 0.025 * np.log(2)) / 0.5)


@pytest.mark.uncompiled
def test_a_given_behavior_probability_replaces_the_behaviors():
    learner = offpac.Learner(
        offpac.algorithm("kl", {"actor.step_size": 1}), 1, 2, 0.5, theta=0, q=1
    )
    learner.observe(0, 1, 0.0, None, True, behavior_probability=0.125)
    np.testing.assert_allclose(learner.theta, [[-2, 2]])


def test_truncation_still_bootstraps():
    learner = offpac.Learner("kl", 1, 2, 0.9)
    for t in range(3000):
        learner.observe(0, t // 2 % 2, 1.0, 0, False, truncated=t % 2 == 1)
    np.testing.assert_allclose(learner.q, 10, atol=1e-6)


def test_extreme_logits_stay_finite():
    learner = offpac.Learner("soft", 2, 2, 0.9, theta=[[1000, 1001], [0, -1e4]])
    for state in (0, 1, 0, 1):
        learner.observe(state, 1, 1.0, 1 - state, False)
    np.testing.assert_allclose(learner.policy, [[0.2689, 0.7311], [1, 0]], atol=0.01)


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        ((3, 0, 0.0, 0, False), "state must be an integer from 0 to 2"),
        ((-1, 0, 0.0, 0, False), "but got -1"),
        ((0.5, 0, 0.0, 0, False), "but got 0.5"),
        ((0, 2, 0.0, 0, False), "action must be"),
        ((0, 0, 0.0, 3, False), "next_state must be"),
        ((0, 0, np.nan, 0, False), "reward must be a finite"),
        ((0, 0, 0.0, 0, "no"), "terminated must be True or False"),
        ((0, 0, 0.0, 0, False, False, 0.0), "above 0"),
        ((1, 1, 0.0, 0, False), "not available"),
    ],
)
def test_a_bad_transition_is_refused_and_changes_nothing(transition, message):
    learner = offpac.Learner("kl", 3, 2, 0.9, mask=[[1, 1], [1, 0], [1, 1]])
    theta = learner.theta
    with pytest.raises(offpac.InputError, match=message):
        learner.observe(*transition)
    assert learner.steps == 0
    np.testing.assert_array_equal(learner.theta, theta)


def test_the_discount_is_required():
    with pytest.raises(offpac.InputError, match="needs the discount"):
        offpac.Learner("kl", 2, 2)


def test_divergence_raises_with_its_step():
    wild = offpac.algorithm("kl", {"critic.step_size.scale": 1e200})
    learner = offpac.Learner(wild, 1, 2, 0.5, 1, q=0)
    learner.observe(0, 0, 1.0, 0, True)
    with pytest.raises(offpac.InputError, match=r"seed 0 diverged .* at step 2"):
        learner.observe(0, 0, 1.0, 0, True)


class Restless(offpac.parts.Behavior):
    def probabilities(self, step, out):
        out[:] = 0.1 + 0.8 * (np.arange(2) == step.episode_step % 2)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("td", {"critic.trace_decay": 0.9}),
        ("td", {"critic.trace_decay": 0.9, "critic.features": "random:80,ones=3"}),
        ("etd", {}),
        ("ace", {}),
        ("retrace", {}),
        ("auto-tiles", {}),
        ("on-policy-kl", {}),
        ("sarsa", {}),
        ("auto", {}),
        ("planner", {}),
        ("kl", {"behavior": Restless()}),
    ],
)
def test_a_jump_between_states_is_a_truncation_and_asking_about_a_state_is_not(
    name, settings, tmp_path
):
    algorithm, rng = offpac.algorithm(name, settings), np.random.default_rng(0)
    told, untold = (offpac.Learner(algorithm, 5, 2, 0.9, debug=True) for _ in range(2))
    state = 0
    for t in range(1, 121):
        action, following, jumps = told.act(state), int(rng.integers(5)), t % 4 == 0
        assert untold.act(state) == action
        told.observe(state, action, t % 3, following, False, truncated=jumps)
        untold.observe(state, action, t % 3, following, False)
        state = (following + jumps) % 5
        if not jumps:
            told.act(state), untold.act((state + 1) % 5)
        if t == 60:
            untold.save(tmp_path / "learner.npz")
            untold = offpac.Learner.load(tmp_path / "learner.npz", algorithm, debug=True)
    told.observe(state, 0, 0, None, True), untold.observe(state, 0, 0, None, True)
    assert told.q.any()
    np.testing.assert_array_equal(untold.q, told.q)
    np.testing.assert_array_equal(untold.theta, told.theta)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("name", "preset", "settings"),
    [
        ("v-trace", "v-trace", {"actor.policy": [0.8, 0.1, 0.1], "critic.trace_decay": 0.5}),
        ("q-learning", "q-learning", {}),
        ("replay", "q-learning", {"replay.capacity": 1500}),
    ],
)
def test_a_learner_saved_under_other_defaults_carries_on(name, preset, settings, given, tmp_path):
    folder = DATA / "learning-v2"
    wanted = json.loads((folder / "next.json").read_text())[name]
    algorithm = offpac.algorithm(preset, settings) if given else None
    offpac.Learner.load(folder / f"{name}.npz", algorithm, debug=True).save(tmp_path / "again.npz")
    for learner in (
        offpac.Learner.load(folder / f"{name}.npz", algorithm, debug=True),
        offpac.Learner.load(tmp_path / "again.npz", debug=True),
    ):
        assert released.play(learner, 60, 1) == wanted["actions"]
        np.testing.assert_allclose(learner.q, wanted["q"], rtol=1e-12)
