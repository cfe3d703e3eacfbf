"""`simulate`, against closed forms and the exact tools. Each check allows 4.5 standard errors."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import offpac
from offpac import InputError

COLUMNS = ["state", "action", "next_state", "probability", "reward"]


def model(rows, *more, **settings):
    return offpac.load_mdp(pd.DataFrame(rows, columns=[*COLUMNS, *more]), **settings)


def random_rows(seed, states=4):
    rng = np.random.default_rng(seed)
    return [
        (f"s{s}", a, f"s{to}", p, int(rng.integers(-3, 6)))
        for s, a in itertools.product(range(states), "ab")
        for to, p in zip(rng.permutation(states)[:3], rng.dirichlet([2, 2, 2]), strict=True)
    ]


def uniform(mdp):
    return mdp.mask / np.maximum(mdp.mask.sum(1, keepdims=True), 1)


def assert_mean(numbers, expected):
    assert abs(numbers.mean() - expected) <= 4.5 * numbers.std() / len(numbers) ** 0.5 + 1e-9


def assert_follows(returns, chances):
    """Dvoretzky, Kiefer and Wolfowitz's bound, at a risk of 1e-5, and no impossible total."""
    totals = np.array(sorted(chances))
    assert np.isin(returns.round(9), totals.round(9)).all()
    seen = np.searchsorted(np.sort(returns), totals + 1e-9) / len(returns)
    assert np.abs(seen - np.cumsum([chances[x] for x in totals])).max() < 2.5 / len(returns) ** 0.5


COIN = [("s", "toss", "s", 0.3, 1), ("s", "toss", "s", 0.7, 0)]


def test_tosses_are_binomial_under_a_horizon_and_under_the_average():
    chances = dict(enumerate(stats.binom.pmf(range(21), 20, 0.3)))
    assert_follows(offpac.simulate(model(COIN, horizon=20), ["toss"]), chances)
    assert_follows(20 * offpac.simulate(model(COIN, average=True), ["toss"], length=20), chances)


def test_a_wait_is_geometric_and_a_loop_for_nothing_ends_it():
    rows = [("s", "go", "s", 0.8, 1), ("s", "go", "x", 0.2, 1)]
    rows += [("x", "go", "y", 1, 0), ("y", "go", "x", 1, 0)]
    returns = offpac.simulate(model(rows, discount=1, start="s"), ["go"] * 3)
    assert_follows(returns, {k: 0.2 * 0.8 ** (k - 1) for k in range(1, 200)})


def test_fair_bits_at_discount_one_half_are_uniform():
    rows = [("s", "toss", "s", 0.5, 0.5), ("s", "toss", "s", 0.5, 0)]
    returns = offpac.simulate(model(rows, discount=0.5), ["toss"])
    assert stats.kstest(returns, "uniform").pvalue > 1e-5


def test_noise_is_normal_and_a_sure_total_does_not_vary():
    noisy = model([("s", "a", "s", 1, 1, 2)], "reward_sd", discount=0.9)
    assert stats.kstest(offpac.simulate(noisy, ["a"]), "norm", (10, 2 / 0.19**0.5)).pvalue > 1e-5
    for discount in (0, 0.9, 0.99999):
        sure = offpac.simulate(model([("s", "a", "s", 1, 1)], discount=discount), ["a"], 2)
        assert sure == pytest.approx(1 / (1 - discount), rel=1e-9)


def test_a_horizon_matches_an_enumeration_of_its_paths():
    rows = [*random_rows(1, 3), ("s0", "c", "dead", 0.5, 2), ("s0", "c", "s1", 0.5, 0)]
    final, start = {"s1": 7, "dead": -20}, {"s0": 0.5, "s2": 0.3, "dead": 0.2}
    mdp = model(rows, horizon=4, discount=0.5, final_values=final, start=start)
    policy = np.random.default_rng(0).random((4, *mdp.mask.shape)) * mdp.mask
    policy /= np.maximum(policy.sum(-1, keepdims=True), 1e-300)
    policy[2] = policy[1]
    paths = [(state, 0.0, p) for state, p in start.items()]
    for t in range(4):
        paths = [path for path in paths if path[0] == "dead"] + [
            (to, total + r / 2**t, p * q * policy[t, mdp.states.index(s), mdp.actions.index(a)])
            for state, total, p in paths
            for s, a, to, q, r in rows
            if s == state
        ]
    chances = Counter()
    for state, total, p in paths:
        chances[total + final.get(state, 0) / 16] += p
    assert_follows(offpac.simulate(mdp, policy, 100_000), chances)


@pytest.mark.parametrize("seed", range(3))
def test_the_variance_solves_sobels_equations(seed):
    mdp = model(random_rows(seed), discount=0.9, start="s0")
    values, index = offpac.evaluate(mdp, uniform(mdp)).values, mdp.states.index
    flow, surprise = np.zeros((4, 4)), np.zeros(4)
    for s, _, to, p, r in random_rows(seed):
        flow[index(s), index(to)] += p / 2
        surprise[index(s)] += p / 2 * (r + 0.9 * values[index(to)] - values[index(s)]) ** 2
    variance = np.linalg.solve(np.eye(4) - 0.81 * flow, surprise)[index("s0")]
    returns = offpac.simulate(mdp, uniform(mdp), 20_000, seed)
    assert_mean((returns - values[index("s0")]) ** 2, variance)


@pytest.mark.parametrize(
    "settings",
    [{"discount": 0.9}, {"discount": 1}, {"horizon": 6, "final_values": {"end": 9, "s1": -4}}],
)
def test_the_mean_is_the_expected_return(settings):
    rows = [(*row[:3], 0.9 * row[3], row[4], False) for row in random_rows(2)]
    rows += [(f"s{s}", "a", "end", 0.1, 5, True) for s in range(4)]
    rows += [(f"s{s}", "b", "s1", 0.1, -5, True) for s in range(4)]
    mdp = model(rows, "terminated", start={"s0": 0.6, "s3": 0.3, "end": 0.1}, **settings)
    for solution in offpac.solve(mdp), offpac.evaluate(mdp, uniform(mdp)):
        assert_mean(offpac.simulate(mdp, solution, 50_000), solution.expected_return)


SPLITTING = [
    ("start", "go", "start", 0.999, 50, 1),
    ("start", "go", "even", 0.0005, 0, 2),
    ("start", "go", "up", 0.0003, 0, 1),
    ("start", "go", "end", 0.0002, 0, 1),
    ("even", "go", "odd", 1, 4, 0.5),
    ("odd", "go", "even", 1, 0, 1),
    ("up", "go", "up", 0.9, 1, 1),
    ("up", "go", "up", 0.1, -30, 7.5),
]


@pytest.mark.parametrize("length", [1, 3, 100])
def test_the_start_does_not_bias_the_average(length):
    mdp = model([row[:5] for row in SPLITTING], average=True, start="start")
    best = offpac.solve(mdp)
    assert_mean(offpac.simulate(mdp, best, 50_000, length=length), best.expected_return)


def test_an_episode_depends_only_on_the_seed_and_its_number():
    for settings in {"discount": 0.99}, {"horizon": 5}, {"average": True}:
        mdp = model(random_rows(3), **settings)
        best = offpac.solve(mdp)
        many = offpac.simulate(mdp, best, 2000, seed=4)
        assert np.array_equal(many[:700], offpac.simulate(mdp, best.policy, 700, seed=4))
        assert not np.array_equal(many[:700], offpac.simulate(mdp, best, 700, seed=5))


def test_a_batch_and_named_actions():
    mdp = model(random_rows(3), discount=0.5)
    both = offpac.simulate(mdp, [uniform(mdp), np.eye(2)[[1] * 4]], 50)
    assert both.shape == (2, 50)
    assert np.array_equal(both[1], offpac.simulate(mdp, dict.fromkeys(mdp.states, "b"), 50))


@pytest.mark.parametrize("rewards", [(-1, -1), (1, 1), (1, -1)])
def test_a_loop_with_rewards_has_no_total_unless_it_is_out_of_reach(rewards):
    rows = [("s", "a", "end", 1, 2), *(("loop", "a", "loop", 0.5, r) for r in rewards)]
    policy = {"s": "a", "loop": "a"}
    assert offpac.simulate(model(rows, discount=1, start="s"), policy, 2).tolist() == [2, 2]
    with pytest.raises(InputError, match=r"loop for ever.*'loop'"):
        offpac.simulate(model(rows, discount=1), policy)


def test_too_much_work_and_bad_settings_are_refused(monkeypatch):
    monkeypatch.setattr("offpac.engine.episodes._LONGEST_EPISODE", 3_000_000)
    with pytest.raises(InputError, match="An episode has passed"):
        offpac.simulate(model(COIN, discount=0.999999), ["toss"], 1)
    with pytest.raises(InputError, match="fewer episodes"):
        offpac.simulate(model(COIN, discount=0.9999), ["toss"], 1_000_000)
    for wrong in {"episodes": 0}, {"seed": -1}, {"length": 10}:
        with pytest.raises(InputError, match=next(iter(wrong))):
            offpac.simulate(model(COIN, discount=0.9), ["toss"], **wrong)


def test_a_duration_discounts_what_follows_and_does_not_end_at_random():
    rows = [("s", "go", "t", 0.25, 1, 0), ("s", "go", "t", 0.75, 1, 2.5), ("t", "go", "x", 1, 8, 1)]
    mdp = model(rows, "duration", discount=0.5, start="s")
    assert_follows(offpac.simulate(mdp, offpac.solve(mdp)), {9: 0.25, 1 + 8 * 0.5**2.5: 0.75})


@pytest.mark.parametrize("settings", [{"discount": 0.8}, {"discount": 0}, {"average": True}])
def test_the_mean_with_durations(settings):
    times = itertools.cycle([0, 0.3, 4, 1.5])
    split = model(SPLITTING, "duration", start="start", **settings)
    mixed = model([(*row, next(times)) for row in random_rows(5)], "duration", **settings)
    for mdp, length in itertools.product([split, mixed], [1, 30] if split.average else [None]):
        exact = offpac.evaluate(mdp, uniform(mdp))
        assert_mean(offpac.simulate(mdp, exact, 30_000, length=length), exact.expected_return)


def test_chances_that_change_with_the_period():
    heads = {"1": 0.9, "2-3": 0.1, "": 0.5, "6+": 0.3}
    rows = [("s", "toss", "s", abs(1 - r - p), r, t) for t, p in heads.items() for r in (0, 1)]
    rows += [("s", "take", "s", 1, 10, "4"), ("s", "rest", "s", 1, 0, "1+")]
    mdp, chances = model(rows, "period", horizon=7), [1.0]
    for p in 0.9, 0.1, 0.1, 0.5, 0.3, 0.3:
        chances = np.convolve(chances, [1 - p, p])
    assert_follows(offpac.simulate(mdp, offpac.solve(mdp), 50_000), dict(enumerate(chances, 10)))
