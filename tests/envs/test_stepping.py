"""What passes between offpac and a live environment: wrappers, spaces, rewards and closing."""

import contextlib
import threading
import uuid
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import offpac
from offpac.errors import OffpacWarning
from offpac.sources.problem import load_problem

pytestmark = [
    pytest.mark.filterwarnings("error::offpac.OffpacWarning"),
    pytest.mark.usefixtures("no_report", "short_survey"),
]
QUICK = {"steps": 300, "seeds": 1, "eval_every": 300, "episodes": 30}


class Coin(gymnasium.Env):
    """Calling a coin that is shown pays 2."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def show(self, side):
        return side

    def pay(self, action):
        return 2.0 * (action == self.side)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.show(self.side), {}

    def step(self, action):
        return self.show(0), self.pay(action), True, False, {}


def coin(**members):
    return type("Coin", (Coin,), members)()


def learn(env):
    return offpac.train(env, "q-learning", **QUICK, q=3.0, debug=True)


def pole():
    return gymnasium.make("CartPole-v1")


class RunningMean(gymnasium.ObservationWrapper):
    mean = 0.0

    def observation(self, observation):
        self.mean = 0.99 * self.mean + 0.01 * observation
        return observation - self.mean


class Novelty(gymnasium.RewardWrapper):
    visits = 0

    def reward(self, reward):
        self.visits += 1
        return reward + self.visits**-0.5


def scaled_by_largest(env):
    largest = [1.0]

    def scale(observation):
        largest[0] = max(largest[0], np.abs(observation).max())
        return observation / largest[0]

    return wrappers.TransformObservation(env, scale, None)


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: wrappers.NormalizeObservation(pole()), "NormalizeObservation"),
        (lambda: wrappers.TimeLimit(wrappers.NormalizeReward(Coin()), 5), "NormalizeReward"),
        (
            lambda: wrappers.NormalizeReward(wrappers.NormalizeObservation(pole())),
            "NormalizeReward and NormalizeObservation",
        ),
        (lambda: wrappers.ClipReward(RunningMean(pole()), 0, 1), "RunningMean"),
        (lambda: Novelty(Coin()), "Novelty"),
        (lambda: Novelty(Coin(lock=threading.Lock())), "Novelty"),
        (lambda: scaled_by_largest(pole()), "TransformObservation"),
    ],
)
def test_wrappers_with_running_state_are_refused(make, names):
    env = make()
    with pytest.raises(offpac.InputError, match=f"Take off {names}, whose running state"):
        offpac.train(env, **QUICK)
    assert "step" not in vars(env)


class Noisy(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.generator, self.calls = np.random.default_rng(), 0

    def reward(self, reward):
        self.calls += 1
        return reward + self.generator.normal()


class Counting(gymnasium.Wrapper):
    episodes = 0

    def reset(self, **arguments):
        self.episodes += 1
        return super().reset(**arguments)


def frozen(env):
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: frozen(wrappers.NormalizeObservation(pole())),
        lambda: wrappers.FrameStackObservation(wrappers.TimeAwareObservation(pole()), 2),
        lambda: wrappers.StickyAction(wrappers.DelayObservation(pole(), 2), 0.3),
        lambda: wrappers.TransformReward(Coin(), lambda r: r + np.random.default_rng().normal()),
        lambda: Counting(Noisy(Coin())),
    ],
)
def test_wrappers_that_are_fixed_or_noisy_or_only_watch_are_not(make):
    assert load_problem(make()).actions.size == 2


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([3, 3]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.MultiDiscrete([[3], [3]]), spaces.Discrete(1)]),
    ],
)
def test_an_environment_may_change_the_action_that_it_is_given(space):
    def pay(self, action):
        assert action in space
        array = action[0] if isinstance(action, tuple) else action
        array -= 1
        return float(array.sum())

    best = 0 if isinstance(space, spaces.MultiBinary) else 2
    assert learn(coin(action_space=space, pay=pay)).final_return == best


def test_binary_observations_are_states():
    env = coin(observation_space=spaces.MultiBinary([1, 2]), show=lambda _, s: np.array([[1, s]]))
    result = learn(env)
    assert result.final_return == 2 and len(result.problem.states) == 4
    assert [result.act(env.show(side)) for side in (0, 1)] == [0, 1]
    with pytest.raises(offpac.InputError, match="Unknown state"):
        result.act([1, 0.5])


@pytest.mark.parametrize("form", [lambda x: np.array([x]), lambda x: [[x]], np.float32])
def test_a_reward_or_a_flag_may_be_an_array_of_one(form):
    def step(self, action):
        return 0, form(self.pay(action)), form(True), form(False), {}

    assert learn(coin(step=step)).final_return == 2


@pytest.mark.parametrize("reward", [np.ones(2), np.nan, None, np.array([np.inf])])
def test_any_other_reward_is_refused(reward):
    with pytest.raises(offpac.InputError, match="reward must be one finite number"):
        learn(coin(pay=lambda *_: reward))


def test_a_return_that_no_rollout_can_reach_is_not_made_up(tmp_path):
    env = coin(step=lambda *_: (0, -1.0, False, False, {}))
    with pytest.warns(OffpacWarning, match="returns are NaN"):
        result = offpac.train(env, "q-learning", 0, 1, discount=1, debug=True)
    result.save(tmp_path)
    assert np.isnan(offpac.load_results(tmp_path)[0].final_return)


@pytest.fixture
def tracked(monkeypatch):
    """Registers Tracked-v0, and gives the instances that were made or reset, and those closed."""
    used, closed = {}, []

    class Tracked(Coin):
        def __init__(self, error=None, varies=False, continuous=False):
            used[id(self)], self.error, self.steps = self, error, 0
            self.label = uuid.uuid4().hex if varies else ""
            if continuous:
                self.observation_space = spaces.Box(0, 1, (), float)
                self.show = np.array

        def reset(self, **arguments):
            if not self.label:
                used[id(self)] = self
            return super().reset(**arguments)

        def pay(self, action):
            self.steps += 1
            if self.error and self.steps > 50:
                raise self.error
            return 0.0

        def close(self):
            closed.append(id(self))

    spec = gymnasium.envs.registration.EnvSpec("Tracked-v0", Tracked, disable_env_checker=True)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return Tracked, used, closed


@pytest.mark.parametrize("error", [None, RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("options", ["", ",varies=true", ",continuous=true"])
def test_every_environment_that_was_made_is_closed_once(tracked, monkeypatch, error, options):
    _, used, closed = tracked
    warnings.filterwarnings("ignore", ".*comes out different")
    monkeypatch.setitem(gymnasium.registry["Tracked-v0"].kwargs, "error", error)
    with pytest.raises(error) if error else contextlib.nullcontext():
        offpac.train(f"gym:Tracked-v0{options}", "q-learning", **QUICK | {"seeds": 2}, debug=True)
    assert sorted(closed) == sorted(used) and closed


def test_they_are_closed_by_a_sweep_and_after_a_refusal(tracked):
    _, used, closed = tracked
    offpac.sweep(QUICK | {"mdp": "gym:Tracked-v0", "seeds": 2})
    assert sorted(closed) == sorted(used)
    for refused in (offpac.solve, lambda name: offpac.train(name, steps=-1)):
        with pytest.raises(offpac.InputError):
            refused("gym:Tracked-v0")
        assert sorted(closed) == sorted(used)


def test_the_users_environment_is_left_open(tracked):
    kind, _, closed = tracked
    learn(kind(continuous=True))
    offpac.sweep(QUICK | {"mdp": kind()})
    assert not closed
