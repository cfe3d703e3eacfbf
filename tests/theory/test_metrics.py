import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offpac
from helpers import dense, random_mdp, softmax
from offpac.exact.returns import returns_and_gaps
from offpac.exact.tables import Tables
from offpac.metrics.catalog import METRICS, measure
from offpac.parts import KL
from offpac.theory.rates import fit_rate

BOUNDS = ["advantage_bound", "lemma26_bound", "lemma43_bound"]
ONE_STATE = offpac.MDP.from_arrays(np.ones((1, 2, 1)), [[1, 0]], 0.9)
MODELS = st.builds(
    random_mdp,
    st.integers(0, 10_000),
    st.integers(2, 5),
    st.integers(2, 3),
    st.sampled_from([0, 0.5, 0.9, 0.99]),
    st.booleans(),
    st.booleans(),
)


def value(name, mdp, theta, **more):
    theta = np.reshape(theta, (-1, *mdp.mask.shape)).astype(float)
    tables = Tables(mdp, theta, np.zeros_like(theta), softmax(theta, mdp.mask), **more)
    return measure(name, METRICS[name], tables, lambda: np.zeros(len(theta)))


def gaps(mdp, theta):
    return returns_and_gaps(mdp, softmax(theta, mdp.mask))[1]


@given(MODELS, st.sampled_from([1e-3, 0.1, 2]), st.booleans(), st.booleans())
def test_no_bound_is_below_the_gap(mdp, weight, soft, one_start):
    mdp = offpac.load_mdp(mdp, start=0) if one_start else mdp
    noise = np.random.default_rng(0).normal(size=(40, *mdp.mask.shape))
    near = np.log(offpac.solve(mdp, entropy=weight).policy.clip(1e-40))
    sizes = np.geomspace(1e-6, 10, 40)[:, None, None]
    theta = np.concatenate([sizes * noise, near + sizes * noise])
    for name in BOUNDS:
        assert (
            value(name, mdp, theta, weight=weight, soft=soft) >= gaps(mdp, theta) * 0.999999
        ).all()


@given(MODELS, st.sampled_from([0.3, 3]))
def test_lemma_26_takes_the_least_weight_that_meets_its_premise(mdp, weight):
    from scipy.optimize import root

    def gradient(theta, kl=weight):
        return (offpac.gradient(mdp, theta.reshape(mdp.mask.shape), kl=kl) * mdp.mask).ravel()

    theta = np.zeros(mdp.mask.size)
    for _ in range(60):
        theta += gradient(theta).clip(-0.2, 0.2)
    theta = root(gradient, theta, method="lm").x
    (bound,), limit = value("lemma26_bound", mdp, theta), 2 * mdp.n_states * mdp.mask.sum(1).max()
    assert bound >= gaps(mdp, theta.reshape(mdp.mask.shape))
    assert np.linalg.norm(gradient(theta)) < weight / limit  # the premise holds at this weight
    ratio = (offpac.occupancy(mdp, offpac.solve(mdp).policy) / mdp.start).max()
    eta = bound / (2 * ratio)
    assert eta <= weight
    assert np.linalg.norm(gradient(theta, eta)) == pytest.approx(eta / limit)


def test_lemma_43_equals_its_formula():
    mdp, eta = random_mdp(3, episodic=True), 0.2
    theta = np.random.default_rng(0).normal(size=mdp.mask.shape)
    best = offpac.occupancy(mdp, offpac.solve(mdp, entropy=eta).policy)
    ratio = (best / offpac.occupancy(mdp, softmax(theta))).max()
    squared = (offpac.gradient(mdp, theta, entropy=eta) ** 2).sum()
    first = 5 * ratio * squared / (2 * eta * 0.2 * softmax(theta).min() ** 2)
    assert value("lemma43_bound", mdp, theta, weight=eta) == pytest.approx(
        first + eta * math.log(2) / 0.1
    )
    assert value("soft_gradient_norm", mdp, theta, weight=eta) ** 2 == pytest.approx(squared)


def test_tiny_probabilities_neither_drown_nor_underflow():
    theta, tiny = [0, -500], math.exp(-500)
    assert value("advantage_bound", ONE_STATE, theta) == pytest.approx(10 * tiny, rel=1e-12, abs=0)
    assert value("stationarity_residual", ONE_STATE, theta) == pytest.approx(
        2**0.5 * tiny, rel=1e-12, abs=0
    )
    assert 1e3 < value("lemma43_bound", ONE_STATE, theta, weight=0.1) < 1e7


def test_kl_rests_where_the_residual_vanishes_and_the_gradient_does_not():
    best = (0.9 + math.sqrt(1.01)) / 2  # the root of p (1 - p) + 0.1 (1/2 - p)
    theta = np.log([[best, 1 - best]])
    assert value("stationarity_residual", ONE_STATE, theta, weight=0.1, _regularizer=KL) < 1e-14
    assert np.linalg.norm(offpac.gradient(ONE_STATE, theta, kl=0.1)) == pytest.approx(
        0.576, abs=1e-3
    )
    assert gaps(ONE_STATE, theta) <= 0.1 * 0.5 / 0.1


@pytest.mark.parametrize("name", ["kl", "soft", "entropy"])
def test_recorded_metrics_match_direct_calculations(name):
    mdp = random_mdp(2, episodic=True)
    algorithm = offpac.algorithm(name, {"regularizer.weight": 0.3})
    result = offpac.train(mdp, algorithm, 50, 1, metrics=METRICS, debug=True)
    last, (pi,), (theta,) = result.curves.iloc[-1], result.policies, result.theta
    exact = offpac.evaluate(mdp, pi, entropy=0.3 * (name == "soft"))
    entropy = -(pi * np.log(pi)).sum(1, keepdims=True)
    pull = {"kl": 0.5 - pi, "soft": -pi * np.log(pi), "entropy": -pi * (np.log(pi) + entropy)}
    residual = pi * (exact.q - exact.values[:, None]) + 0.3 * pull[name]
    visits = offpac.occupancy(mdp, pi)
    sampled = offpac.stationary_distribution(mdp, 0.05 + 0.9 * softmax(0.1 * theta))
    assert last.critic_error == pytest.approx(((result.q[0] - exact.q) ** 2).sum())
    assert last.stationarity_residual == pytest.approx(np.linalg.norm(residual))
    assert (last.least_probability, last.entropy) == pytest.approx((pi.min(), entropy.mean()))
    assert last.mismatch == pytest.approx(np.abs(visits / visits.sum() - sampled).sum() / 2)


@pytest.mark.parametrize("name", ["auto", "exact-natural", "q-learning"])
def test_any_run_can_record_them(name):
    metrics = [metric for metric in METRICS if metric != "regret"]
    curves = offpac.train("chain:3", name, 30, 2, metrics=metrics, debug=True).curves
    assert not curves.isna().any(axis=None)
    assert (curves[BOUNDS].min(axis=1) >= curves.gap).all()


def test_unreachable_states_are_left_out():
    small = random_mdp(4, 3)
    P, R = np.zeros((4, 2, 4)), np.vstack([small.expected_reward, [50, -50]])
    P[:3, :, :3], P[3, :, 0] = dense(small)[0], 1
    large = offpac.MDP.from_arrays(P, R, 0.9, start=[*small.start, 0])
    theta = np.array([[1, 0], [0, 2], [0, 0], [-9, 9]])
    for name in METRICS.keys() - {"regret"}:
        expected = value(name, small, theta[:3], weight=0.1)
        assert value(name, large, theta, weight=0.1) == pytest.approx(expected), name


def test_a_rate_is_fitted_against_t_plus_the_offset():
    steps = np.arange(0, 100_001, 1000)
    rate = fit_rate(steps, np.outer([1, 2, 5], (steps + 1e5) ** -0.7), 1e5, None, None)
    assert (rate.slope, *rate.interval) == pytest.approx([-0.7] * 3)


def test_the_interval_covers_the_true_slope():
    steps, rng = np.geomspace(1e3, 1e4, 12), np.random.default_rng(0)
    noisy = rng.exponential(size=(60, 30, 12)) * steps**-0.5
    intervals = np.array([fit_rate(steps, runs, 0, None, None).interval for runs in noisy])
    assert ((intervals[:, 0] < -0.5) & (intervals[:, 1] > -0.5)).mean() > 0.85
    assert np.diff(intervals).mean() < 0.4


def test_a_results_rate_stands_beside_the_guarantee():
    mdp = offpac.load_mdp("garnet:3,actions=2,successors=2", discount=0.5)
    result = offpac.train(mdp, "kl", 2e6, 30, eval_log=100, metrics=["critic_error", BOUNDS[1]])
    rate = result.rate("critic_error")
    assert rate.guaranteed == -0.5 and rate.slope == pytest.approx(-0.5, abs=0.15)
    assert result.rate().guaranteed == -1 / 16
    for metric, since, message in [
        ("gap", 2e6, "3 evaluations"),
        ("gpa", 0, "Did you mean"),
        (BOUNDS[1], 0, "finite"),
    ]:
        with pytest.raises(offpac.InputError, match=message):
            result.rate(metric, since)


def test_a_guarantee_is_for_the_mean_of_the_built_in_metric():
    algorithm = offpac.algorithm("kl", {"regularizer.weight.exponent": 0.12})
    result = offpac.train("chain:3", algorithm, 0, 1, metrics={"critic_error": lambda tables: 1})
    assert result.guaranteed_slopes == {"gap": -0.009}


def test_metrics_that_would_mislead_are_refused():
    by_visits = offpac.algorithm("soft", {"regularizer.weight.clock": "state_visits"})
    with pytest.raises(offpac.InputError, match="one lambda for all states"):
        offpac.train("chain:3", by_visits, metrics=["critic_error"])
    with pytest.raises(offpac.InputError, match="cannot be renamed"):
        offpac.train("chain:3", metrics={"error": "critic_error"})


def test_a_run_shorter_than_its_offset_warns_that_its_slope_means_little():
    with pytest.warns(offpac.OffpacWarning, match="means little"):
        fit_rate(np.arange(10), np.ones((2, 10)), 1e5, None, None)
