"""The learned density ratio against the exact one."""

import gymnasium
import numpy as np
import pytest

import offpac
from helpers import softmax

THETA = np.random.default_rng(0).normal(size=(5, 2))
PI, MU = softmax(THETA), 0.05 + 0.9 * softmax(0.1 * THETA)


def last_tables(mdp, preset, steps, **settings):
    """The parts' own tables at the end of each run, with a frozen policy."""
    found = []

    def keep(tables):
        found.extend([tables.own] * (tables.t == steps))
        return 0.0

    frozen = offpac.algorithm(preset, {"actor.step_size": 0})
    offpac.train(mdp, frozen, steps, theta=THETA, eval_every=steps, metrics=[keep], **settings)
    return found


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        ("garnet:5,actions=2,successors=2,discount=0.9", 0),
        ("garnet:5,actions=2,successors=2,discount=0.99", 3),
        ("garnet:5,actions=2,successors=2,ending=0.1", [0.5, 0.3, 0, 0.2, 0]),
        ("garnet:5,actions=2,successors=2,ending=0.2,discount=1", 1),
        ("chain:5", 0),
    ],
)
def test_it_converges_to_the_ratio_that_corrected_uses(spec, start):
    mdp = offpac.load_mdp(spec, start=start)
    exact = last_tables(mdp, "corrected", 1, seeds=1, debug=True)[0]["actor.ratio"]
    runs = last_tables(mdp, "learned-ratio", 1_000_000, seeds=4, workers=1)
    learned = np.mean([own["actor.u"] / own["actor.mean_u"] for own in runs], axis=0)
    assert np.abs(exact - 1).max() > 0.15  # so a ratio that stayed at 1 would fail
    np.testing.assert_allclose(learned, exact, rtol=0.04)


def test_a_learner_finds_it_from_episodes_that_a_time_limit_cuts(tmp_path):
    """The limit changes which states are sampled, but not the occupancy that they stand for."""
    exact = offpac.algorithm("learned-ratio", {"actor.ratio_step_size": 1})
    learner = offpac.Learner(exact, 3, 1, discount=0.5, debug=True)
    for _ in range(30):  # the path is 0, 1, 2, 2, ..., cut after one step and after three
        for state, cut in [(0, True), (0, False), (1, False), (2, True)]:
            learner.observe(state, 0, 0.0, min(state + 1, 2), False, cut)
    learner.save(tmp_path / "learner.npz")
    with np.load(tmp_path / "learner.npz") as saved:
        (u,) = (saved[name][0] for name in saved if name.endswith("actor.u"))
    np.testing.assert_allclose(u[1:] / 4, [0.5, 0.25 / (1 - 0.5)])


def test_it_weights_the_uncorrected_step():
    """At step sizes 1 and 0, the weight of state 1 is the inflow that its first visit found."""
    moved = {}
    for preset in ("learned-ratio", "uncorrected"):
        rates = {"actor.ratio_step_size": 1, "actor.mean_step_size": 0}
        algorithm = offpac.algorithm(preset, rates if preset == "learned-ratio" else {})
        learner = offpac.Learner(algorithm, 5, 2, 0.9, theta=THETA, q=np.ones((5, 2)), debug=True)
        learner.observe(0, 1, 0.0, 1, False)
        learner.observe(1, 0, 0.0, 1, False)
        before = learner.theta[1]
        learner.observe(1, 1, 0.0, None, True)
        moved[preset] = learner.theta[1] - before
    ratio = 0.9 * PI[0, 1] / MU[0, 1]
    np.testing.assert_allclose(moved["learned-ratio"], ratio * moved["uncorrected"])


class Detour(gymnasium.Env):
    """Action 0 ends at once for 0.2. Action 1 leads to a state where action 1 ends for 1."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        if (self.state, action) == (0, 1):
            self.state = 1
            return 1, 0.0, False, False, {}
        return self.state, float(action) if self.state else 0.2, True, False, {}


def test_live_it_makes_the_updates_that_it_makes_on_the_model():
    moves = np.eye(3)[[[2, 1], [2, 2], [2, 2]]]
    mdp = offpac.MDP.from_arrays(moves, [[0.2, 0], [0, 1], [0, 0]], 0.9, start=0)
    common = {"steps": 600, "seeds": 1, "eval_every": 600, "debug": True, "theta": 0.0, "q": 0.0}
    live = offpac.train(Detour(), "learned-ratio", discount=0.9, episodes=30, **common)
    model = offpac.train(mdp, "learned-ratio", **common)
    assert (live.theta[0, :, 1] > live.theta[0, :, 0]).all()
    np.testing.assert_allclose(live.theta, model.theta[:, :2])


def test_replay_is_refused():
    with pytest.raises(offpac.InputError, match="steps of an episode in order"):
        offpac.algorithm("learned-ratio", {"replay.updates": 2})
