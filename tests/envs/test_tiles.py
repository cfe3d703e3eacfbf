"""Continuous observations, through tile coding."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import offpac
from offpac.mdp.tiles import Box, Tiles

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")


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
    tiles = Tiles.over(Box((0, 0), (1, 1), (0, 0)))
    here, near, far, outside, edge = tiles.active(
        np.array([[0.5, 0.5], [0.51, 0.5], [0.7, 0.5], [9, -9], [1, 0]])
    )
    assert 13 <= (here == near).sum() < 16 and not (here == far).any()
    assert (outside == edge).all() and edge.max() < tiles.size and len(set(here)) == 16


def test_many_dimensions_are_hashed_into_a_bounded_table():
    tiles = Tiles.over(Box((0,) * 24, (1,) * 24, (0,) * 24))
    active = tiles.active(np.random.default_rng(0).random((500, 24)))
    assert tiles.size <= 2**18 and 0 <= active.min() <= active.max() < tiles.size
    assert len(np.unique(active)) > 0.9 * active.size


@pytest.mark.parametrize("algorithm", ["auto", "retrace"])
def test_a_dict_is_learned_saved_and_asked_for_actions(algorithm, tmp_path):
    settings = {"actor.step_size": 0.5} if algorithm == "retrace" else {}
    recipe = offpac.algorithm(algorithm, settings)
    result = offpac.train(Sign(), recipe, 3000, 1, eval_every=3000, discount=0.5, debug=True)
    assert result.episode_return > 2.6 > result.final_return
    result.save(tmp_path)
    (loaded,) = offpac.load_results(tmp_path)
    asked = [{"flip": flip, "x": [x]} for flip in (0, 1) for x in (-80, 80)]
    assert list(map(loaded.act, asked)) == [10, 11, 11, 10]
    assert loaded.episode_return == result.episode_return
    with pytest.raises(offpac.InputError, match="must have 2 finite numbers"):
        loaded.act([1.0])


def test_the_command_line_needs_no_settings_and_takes_a_range(cli, no_report):
    run = "train gym:CartPole-v1 --steps 300 --seeds 1 --eval-every 300 --episodes 30 --debug"
    printed = cli(run, "--set", "critic.features=tiles:low=[-2,-3,-0.2,-3],bins=4", "--out", "run")
    assert "Without the discount" in printed.out
    (result,) = offpac.load_results("run")
    assert "bins=[4,4,4,4],low=[-2.0,-3.0,-0.2,-3.0]" in result.settings["critic.features"]
    assert result.algorithm == "auto-tiles" and result.weights["critic"].shape == (1, 16 * 5**4, 2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"critic.features": "tiles:low=[1,2]"}, "one finite number or 4"),
        ({"critic.features": "tiles:low=9"}, "below their high"),
        ({"critic.features": "random:4"}, "must be 'tiles'"),
        ({"behavior": "explorer", "actor": "natural"}, "keeps something for each state"),
        ({"critic.step_size.clock": "pair_visits"}, "keeps something for each state"),
    ],
)
def test_what_tiles_cannot_do_is_refused(overrides, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.train("gym:CartPole-v1", offpac.algorithm("auto-tiles", overrides), 10, 1)
