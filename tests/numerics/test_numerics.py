import numpy as np
import pytest
from scipy import stats

import offpac
from offpac.arrays import softmax
from offpac.engine.sampler import sampling_fields, search
from offpac.jit.compiler import Compiled
from offpac.numerics import functions, random


@Compiled
def exp_and_log(x, y):
    for i in range(len(x)):
        x[i], y[i] = functions.exp(x[i]), functions.log(y[i])


def test_exp_and_log_are_within_two_units_in_the_last_place():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-708, 709, 50_000), rng.normal(size=50_000), [0.0]])
    y = np.concatenate([np.exp(x[:50_000]), rng.uniform(0.5, 2, 50_000), [1.0]])
    wanted = np.exp(x), np.log(y)
    exp_and_log(x, y)
    for got, exact in zip((x, y), wanted, strict=True):
        assert (np.abs(got - exact) <= 2 * np.spacing(np.abs(exact))).all()
    assert (x[-1], y[-1]) == (1.0, 0.0)


def test_exp_underflows_to_zero_and_keeps_nan():
    x = np.array([-709.0, -1e4, -1e300, -np.inf, np.nan])
    exp_and_log(x, np.ones(5))
    np.testing.assert_array_equal(x, [0, 0, 0, 0, np.nan])


def test_splitmix_matches_its_published_first_output():
    with np.errstate(over="ignore"):
        assert random.split(np.uint64(0), 1) == 0xE220A8397B1DCDAF


def test_draws_have_the_right_distributions():
    key = random.seed_key(0)
    with np.errstate(over="ignore"):
        uniform = [random.uniform(key, t) for t in range(5000)]
        normal = [random.normal(key, t) for t in range(5000)]
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert stats.kstest(normal, "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("row", "draw", "index"),
    [([0.5, 0.499995], 0.999999, 1), ([0, 1], 0.0, 1), ([0.3, 0.3, 0.3999, 0], 1 - 2**-52, 2)],
)
def test_sampler_never_leaves_the_table(row, draw, index):
    assert random.pick(np.array(row, float), draw) == index
    possible = np.trim_zeros(np.array(row, float), "b")
    following = np.zeros(4)  # stands for the next pair's totals
    totals = np.concatenate([np.cumsum(possible)[:-1], [np.inf], following])
    assert search(totals, 0, len(possible), draw) == index


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [1, 0, 2, 4], [1e-9, 1, 1e-9], range(1, 400)])
def test_the_guide_to_start_states_agrees_with_their_shares(weights):
    start, count = np.array(weights) / sum(weights), len(weights)
    mdp = offpac.MDP.from_arrays(np.eye(count)[:, None], np.zeros((count, 1)), 0.9, start=start)
    guide = sampling_fields(mdp)["start_guide"]
    lowest = np.arange(len(guide)) / len(guide)
    ends = (lowest, lowest + 1 / len(guide) - 2**-52)
    first, last = (np.searchsorted(np.cumsum(start)[:-1], draws, "right") for draws in ends)
    np.testing.assert_array_equal(guide, np.where(first == last, first, -1))


def test_softmax_extremes():
    mask = np.array([[True, True], [True, True], [True, False]])
    pi, log_pi = softmax(np.array([[1000, 1001], [0, -1e4], [-5, 0]]), mask)
    np.testing.assert_allclose(pi, [[0.26894142, 0.73105858], [1, 0], [1, 0]], atol=1e-8)
    assert (pi[1:] * log_pi[1:]).sum() == 0
