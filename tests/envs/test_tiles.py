"""Continuous observations, through tile coding."""

import json
import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import sparse

import offpac
from helpers import DATA
from offpac.envs.tiles import stored_tiles
from offpac.errors import OffpacWarning
from offpac.experiments.expansion import make_experiment
from offpac.mdp.tiles import Tiles

pytestmark = [
    pytest.mark.filterwarnings("error::offpac.OffpacWarning"),
    pytest.mark.usefixtures("no_report"),
]


class Quiz(gymnasium.Env):
    """One question. `ask` makes an observation from a uniform number, whose half is the answer."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, ask):
        self.observation_space, self.ask = space, ask

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.share = self.np_random.random()
        return self.ask(self.share, self.np_random), {}

    def step(self, action):
        return None, float(action == (self.share > 0.5)), True, False, {}


def box(low, high, size=1, dtype=np.float64):
    return spaces.Box(low, high, (size,), dtype)


def learn(env, steps=4000, algorithm="auto", **settings):
    return offpac.train(env, algorithm, steps, 1, eval_every=steps, **settings)


BUFFER = np.zeros(1)


def in_place(share, _):
    BUFFER[0] = share
    return BUFFER


@pytest.mark.parametrize(
    ("space", "ask"),
    [
        (box(-100, 100), lambda u, _: [u]),
        (box(-10, 10), lambda u, _: [u]),
        (box(0, 1), lambda u, _: [1e-9 * u]),
        (box(0, 5e6), lambda u, _: [5e6 * u]),
        (box(0, np.inf), lambda u, _: [1.7e9 + u]),
        (box(-1e308, 1e308), lambda u, _: [1e40 * u]),
        (box(-1, 1), lambda u, _: [50 + u]),  # the bounds are wrong
        (box(0, 1e12), lambda u, _: [np.exp(25 * u)]),
        (box(-np.inf, np.inf), lambda u, _: [np.tan(np.pi * (u - 0.5)) + 7]),
        (box(-999, 1), lambda u, rng: [-999 if u < 0.2 else u]),
        (box(0, 2000), lambda u, _: [u + 1000 * (u > 0.7)]),
        (box(0, 10**6, dtype=int), lambda u, _: [int(10 * u)]),
        (box(-100, 100), in_place),
        (box(-100, 100, 2), lambda u, _: [3.0, u]),
        (spaces.Tuple([spaces.Discrete(2), box(-1e4, 1e4)]), lambda u, r: (r.integers(2), [u])),
    ],
)
def test_tiles_fit_the_readings_whatever_the_bounds(space, ask):
    result, rng = learn(Quiz(space, ask)), np.random.default_rng(0)
    assert result.final_return > 0.97
    assert [result.act(ask(share, rng)) for share in (0.1, 0.45, 0.55, 0.9)] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("space", "ask"),
    [
        (box(-100, 100, 20), lambda u, rng: np.append(rng.random(19), u)),
        (spaces.MultiBinary(24), lambda u, rng: np.append(rng.integers(2, size=23), u > 0.5)),
        (
            spaces.Dict(customer=spaces.Discrete(10**5), x=box(-100, 100)),
            lambda u, rng: {"customer": rng.integers(10**5), "x": [u]},
        ),
    ],
)
def test_one_reading_among_many_is_found(space, ask):
    assert learn(Quiz(space, ask), 20_000).final_return > 0.95


def test_whole_numbers_that_hash_alike_in_one_grid_do_not_in_the_others():
    def ask(share, _):
        return {"a": 100, "b": 77} if share > 0.5 else {"a": 0, "b": 0}

    space = spaces.Dict(a=spaces.Discrete(130), b=spaces.Discrete(130))
    assert learn(Quiz(space, ask), 500).final_return == 1
    points = np.indices((130, 130)).reshape(2, -1).T.astype(float)
    active = Tiles.checked(2, 16, 130, 0, 130).active(points)
    incidence = sparse.csr_array(
        (np.ones(active.size), (np.arange(len(points)).repeat(16), active.ravel()))
    )
    assert sparse.triu(incidence @ incidence.T, 1).max() <= 3


class Walk(gymnasium.Env):
    """150 steps of -1, 0 or 1 from 0, paid by the nearness of 60. The best total is 120.5."""

    action_space = spaces.Discrete(3)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.t = 0
        return np.zeros(1), {}

    def step(self, action):
        self.x, self.t = self.x + action - 1, self.t + 1
        return np.array([self.x]), 1 - abs(self.x - 60) / 60, False, self.t == 150, {}


@pytest.mark.long
def test_a_policy_goes_past_where_plain_random_play_does():
    result = learn(Walk(box(-np.inf, np.inf)), 60_000, episodes=30)
    assert result.episode_return > 110


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_readings_that_the_survey_never_met_are_told_apart(scale):
    for ask in (lambda u, _: [scale * u], lambda u, _: [0.0]):
        result = learn(Quiz(box(-np.inf, np.inf), ask), 1, episodes=30)
        tiles = stored_tiles(result.settings["critic.features"])
        far = scale * np.array([-1e5, -30, -3, 2, 3, 100, 150, 1e5])
        active = np.array([tiles.active(np.array([x])) for x in far])
        assert (active[1:] != active[:-1]).sum(1).min() >= 8


def test_the_recorded_setting_gives_the_same_tiles_and_key(short_survey):
    env = Quiz(box(-100, 100), lambda u, _: [u])
    first = learn(env, 300)
    named = {"critic.features": first.settings["critic.features"]}
    wider = Quiz(box(-100, 100), lambda u, _: [2 * u])
    assert learn(wider, 1, offpac.algorithm("auto-tiles", named)).settings == first.settings
    other = {"critic.features": named["critic.features"].replace("seen=[[", "seen=[[-1,")}
    keys = [make_experiment({"mdp": env, "set": s}, "").cells[0].key for s in ({}, named, other)]
    assert keys[0] == keys[1] != keys[2]


def test_a_mask_is_obeyed_and_must_be_given_to_act(tmp_path):
    class Masked(Quiz):
        def action_masks(self):
            return [True, self.share < 0.75]

    with pytest.warns(OffpacWarning, match="give it to `act`"):
        result = learn(Masked(box(0, 1), lambda u, _: [u]))
    assert abs(result.final_return - 0.75) < 0.05
    assert [result.act([0.7], mask=mask) for mask in ([1, 1], [1, 0])] == [1, 0]
    result.save(tmp_path / "out")
    for each in (result, *offpac.load_results(tmp_path / "out")):
        with pytest.raises(offpac.InputError, match="mask=mask"):
            each.act([0.8])


def test_stored_tiles_act_as_they_did(tmp_path):
    facts = json.loads((DATA / "tiles-v2" / "facts.json").read_text())
    shutil.unpack_archive(DATA / "tiles-v2" / "folders.zip", tmp_path)
    for name in ("critic", "actor", "hashed", "fitted"):
        (result,) = offpac.load_results(tmp_path / name)
        assert list(map(result.act, facts[name]["observations"])) == facts[name]["actions"]
    learner, actions = offpac.Learner.load(DATA / "tiles-v2" / "learner.npz", debug=True), []
    for state in [*range(30)] * 2:
        actions.append(learner.act(state))
        reward = float(actions[-1] == (state > 12))
        learner.observe(state, actions[-1], reward, (state + 1) % 30, state == 29)
    assert actions == facts["learner"]["actions"]
    np.testing.assert_allclose(learner.q, facts["learner"]["q"], rtol=1e-12)


class Sign(gymnasium.Env):
    """Three guesses of an unbounded number's sign, which a flag reverses."""

    observation_space = spaces.Dict(
        x=spaces.Box(-np.inf, np.inf, (1,), float), flip=spaces.Discrete(2)
    )
    action_space = spaces.Discrete(3, start=10)

    def draw(self):
        self.seen = {"x": self.np_random.normal(size=1) * 100, "flip": self.np_random.integers(2)}
        return self.seen

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 3
        return self.draw(), {}

    def step(self, action):
        self.left, wanted = self.left - 1, 10 + (self.seen["x"][0] > 0) ^ self.seen["flip"]
        return self.draw(), float(action == wanted), self.left == 0, False, {}


def test_near_points_share_tiles_and_far_ones_do_not():
    tiles = Tiles.checked(2, 16, 8, 0, 1)
    here, near, far, outside, edge = tiles.active(
        np.array([[0.5, 0.5], [0.51, 0.5], [0.7, 0.5], [9, -9], [1, 0]])
    )
    assert 13 <= (here == near).sum() < 16 and not (here == far).any()
    assert (outside == edge).all() and edge.max() < tiles.size and len(set(here)) == 16


def test_many_dimensions_are_hashed_into_a_bounded_table():
    tiles = Tiles.checked(24, 16, 2, 0, 1)
    active = tiles.active(np.random.default_rng(0).random((500, 24)))
    assert tiles.size <= 2**18 and 0 <= active.min() <= active.max() < tiles.size
    assert len(np.unique(active)) > 0.9 * active.size


@pytest.mark.parametrize("algorithm", ["auto-tiles", "retrace"])
def test_a_dict_is_learned_saved_and_asked_for_actions(algorithm, tmp_path):
    settings = {"critic.features": "tiles:4"}
    if algorithm == "retrace":
        settings |= {"actor.step_size": 0.5, "actor.features": "tiles:4"}
    recipe = offpac.algorithm(algorithm, settings)
    result = offpac.train(Sign(), recipe, 3000, 1, eval_every=3000, discount=0.5)
    assert result.episode_return > 2.6 > result.final_return
    result.save(tmp_path)
    (loaded,) = offpac.load_results(tmp_path)
    asked = [{"flip": flip, "x": [x]} for flip in (0, 1) for x in (-80, 80)]
    assert list(map(loaded.act, asked)) == [10, 11, 11, 10]
    assert loaded.episode_return == result.episode_return
    with pytest.raises(offpac.InputError, match="must have 2 finite numbers"):
        loaded.act([1.0])


def test_the_command_line_needs_no_settings_and_takes_a_range(cli, short_survey):
    run = "train gym:CartPole-v1 --steps 300 --seeds 1 --eval-every 300 --episodes 30 --debug"
    tiles = "tiles:low=[-2,-3,-0.2,-3],high=3,bins=4"
    printed = cli(run, "--set", f"critic.features={tiles}", "--out", "run")
    assert "Without the discount" in printed.out
    (result,) = offpac.load_results("run")
    assert "bins=[4,4,4,4],low=[-2.0,-3.0,-0.2,-3.0]" in result.settings["critic.features"]
    assert result.algorithm == "auto-tiles" and result.weights["critic"].shape == (1, 16 * 5**4, 2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"critic.features": "tiles:low=[1,2]"}, "one finite number or 4"),
        ({"critic.features": "tiles:low=9"}, "below their high"),
        ({"critic.features": "tiles:seen=[[1,0]]"}, "4 lists of rising numbers"),
        ({"critic.features": "random:4"}, "must be 'tiles'"),
        ({"behavior": "explorer", "actor": "natural"}, "keeps something for each state"),
        ({"critic.step_size.clock": "pair_visits"}, "keeps something for each state"),
    ],
)
def test_what_tiles_cannot_do_is_refused(overrides, message, short_survey):
    with pytest.raises(offpac.InputError, match=message):
        offpac.train("gym:CartPole-v1", offpac.algorithm("auto-tiles", overrides), 10, 1)
