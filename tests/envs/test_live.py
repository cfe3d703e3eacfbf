"""Live environments, and saved learners."""

import functools
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import offpac
from helpers import DATA
from offpac import parts

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


def hand(total, ace):
    """(sum, usable ace) for cards that add to `total` with aces as 1."""
    return (total + 10, 1) if ace and total <= 11 else (total, 0)


@functools.cache
def dealer(total, ace, cards):
    """The chance of each final score, where 0 is bust and 22 a natural."""
    best = hand(total, ace)[0]
    if best >= 17:
        return {0 if best > 21 else 22 if (best, cards) == (21, 2) else best: 1.0}
    ends = Counter()
    for card, p in CARDS.items():
        for end, chance in dealer(total + card, ace or card == 1, min(cards + 1, 3)).items():
            ends[end] += p * chance
    return ends


def blackjack_return(hit_chance=None):
    """Exact, under Sutton and Barto's rules: for a policy, or else for the best play."""

    @functools.cache
    def value(total, ace, shown, natural=False):
        if total > 21:
            return -1.0
        mine, usable = hand(total, ace)
        ends = dealer(shown, shown == 1, 1).items()
        stick = sum(p * (e != 22 if natural else np.sign(mine - min(e, 21))) for e, p in ends)
        hit = sum(p * value(total + c, ace or c == 1, shown) for c, p in CARDS.items())
        if hit_chance is None:
            return max(stick, hit)
        return stick + hit_chance[str((mine, shown, usable))] * (hit - stick)

    return sum(
        p * q * r * value(a + b, 1 in (a, b), shown, {a, b} == {1, 10})
        for a, p in CARDS.items()
        for b, q in CARDS.items()
        for shown, r in CARDS.items()
    )


@pytest.mark.long
def test_blackjack_comes_near_the_best_play(monkeypatch):
    class Dealer(np.random.Generator):
        """Deals the very cards that NumPy's `choice` does, which would take most of the time."""

        def choice(self, items):
            return items[self.integers(len(items))]

    monkeypatch.setattr("gymnasium.utils.seeding.RandomNumberGenerator", Dealer)
    result = offpac.train(gymnasium.make("Blackjack-v1"), seeds=1, discount=1, episodes=5000)
    exact = blackjack_return(
        dict(zip(result.problem.states, result.policies[0, :, 1], strict=True))
    )
    assert blackjack_return() == pytest.approx(-0.0431, abs=1e-4)
    assert exact > blackjack_return() - 0.02
    assert abs(result.final_return - exact) < 4 * result.stderr < 0.06


class Corridor(gymnasium.Env):
    """Action 4 leads right, and the end pays 1. Neither space starts at 0."""

    observation_space = spaces.MultiDiscrete([3, 2], start=[-1, 5])
    action_space = spaces.Discrete(2, start=3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = -1
        return np.array([-1, 5]), {}

    def step(self, action):
        assert action in (3, 4)
        self.place = self.place + 1 if action == 4 else -1
        seen = np.array([min(self.place, 1), 5 + self.np_random.integers(2)])
        return seen, float(self.place == 2), self.place == 2, False, {}


def test_multi_discrete_observations_and_the_evaluation_interval():
    one, other = (
        offpac.train(Corridor(), "auto", 3000, [7], every, discount=0.5, episodes=30)
        for every in (1000, 700)
    )
    assert one.final_return == 0.25
    assert one.problem.states[:2] == ("(-1, 5)", "(-1, 6)")
    np.testing.assert_array_equal(one.q, other.q)


def test_a_time_limit_is_not_termination():
    class Paying(Corridor):
        def step(self, action):
            return np.array([-1, 5]), 1.0, False, False, {}

    env = gymnasium.wrappers.TimeLimit(Paying(), 2)
    result = offpac.train(env, steps=3000, seeds=1, discount=0.9, episodes=30)
    np.testing.assert_allclose(result.q[0, 0], 10, rtol=1e-3)


@pytest.mark.usefixtures("no_pdf")
def test_live_from_the_command_line(cli):
    command = "train gym:Blackjack-v1 --steps 500 --seeds 2 --episodes 100 --out run --json"
    printed = cli(command).json
    assert printed["optimal_return"] is None
    assert printed["interval"][0] < printed["final_return"] < printed["interval"][1]


def play(learner, steps, seed):
    rng, actions = np.random.default_rng(seed), []
    for _ in range(steps):
        state = int(rng.integers(4))
        actions.append(learner.act(state))
        learner.observe(state, actions[-1], rng.normal(), int(rng.integers(4)), rng.random() < 0.1)
    return actions


@pytest.mark.parametrize(
    "algorithm",
    ["auto", "on-policy", offpac.algorithm("kl", {"behavior.epsilon.exponent": 0.1})],
)
def test_a_saved_learner_carries_on_bit_for_bit(algorithm, tmp_path):
    learner = offpac.Learner(algorithm, 4, 2, 0.9, seed=3, debug=algorithm != "auto")
    play(learner, 101, 0)
    learner.save(tmp_path / "saved.npz")
    loaded = offpac.Learner.load(tmp_path / "saved.npz", debug=algorithm != "auto")
    assert play(loaded, 100, 1) == play(learner, 100, 1)
    np.testing.assert_array_equal([loaded.theta, loaded.q], [learner.theta, learner.q])


class Halved(parts.Critic):
    factor: float = 0.5

    def target(self, step):
        return self.factor * step.reward


def test_a_saved_learner_never_imports_a_users_part(tmp_path):
    algorithm, path = offpac.algorithm("kl", {"critic": Halved()}), tmp_path / "saved.npz"
    offpac.Learner(algorithm, 4, 2, 0.9, debug=True).save(path)
    with pytest.raises(offpac.InputError, match="Pass the algorithm too"):
        offpac.Learner.load(path)
    with pytest.raises(offpac.InputError, match=r"saved with critic\.factor = 0\.5"):
        offpac.Learner.load(path, offpac.algorithm(algorithm, {"critic.factor": 1}))
    assert offpac.Learner.load(path, algorithm, debug=True).steps == 0


@pytest.mark.uncompiled
def test_a_version_1_learner_opens_and_a_damaged_one_does_not(tmp_path):
    learner = offpac.Learner.load(DATA / "learner-v1.npz")
    stored = dict(np.load(DATA / "learner-v1.npz"))
    np.testing.assert_array_equal(learner.q, stored["q"][0])
    play(learner, 5, 0)
    assert learner.steps == 105
    np.savez(tmp_path / "bad.npz", **stored | {"held.state": np.array([99])})
    with pytest.raises(offpac.InputError, match="outside its tables"):
        offpac.Learner.load(tmp_path / "bad.npz")
