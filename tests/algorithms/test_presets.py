"""Each update rule against its closed form."""

import numpy as np
import pytest
from scipy import stats

import offpac
from helpers import dense, random_mdp, random_policy, softmax
from offpac import parts
from offpac.algorithms.setting import Setting
from offpac.engine.layout import Log
from offpac.engine.runs import Runs
from offpac.engine.steps import advance

MDP = random_mdp(5, 4, 3, masked=True, episodic=True)
THETA = np.random.default_rng(1).normal(size=(4, 3)) * MDP.mask
PI, UNIFORM = softmax(THETA, MDP.mask), MDP.mask / MDP.mask.sum(1, keepdims=True)
MU = 0.1 * UNIFORM + 0.9 * softmax(0.1 * THETA, MDP.mask)
LOG_PI, WEIGHT = np.log(np.where(MDP.mask, PI, 1)), 0.3


def advantage(entropy=0.0):
    exact = offpac.evaluate(MDP, PI, entropy=entropy)
    return np.where(MDP.mask, exact.q - entropy * LOG_PI - exact.values[:, None], 0)


def mean_step(name, mu=MU):
    """Each state's step, averaged over the behavior's action, with an exact critic."""
    overrides = {"critic": "exact", "actor.step_size": 1}
    if offpac.algorithm(name).regularizer:
        overrides["regularizer.weight"] = WEIGHT
    runs = Runs.of(offpac.algorithm(name, overrides), Setting.of(MDP), [0], THETA, debug=True)
    start = {key: array.copy() for key, array in runs.state().items()}
    advance(runs.block, 1)  # refreshes q and the density ratio, at THETA
    start |= {key: runs.state()[key].copy() for key in ("q", "actor.ratio") if key in start}
    mean = np.zeros(MDP.mask.shape)
    for state, action in np.argwhere(MDP.mask):
        runs.restore(start)
        runs.replay(Log(*map(np.array, ([state], [action], [0.0], [0], [True], [False], [np.nan]))))
        mean += mu[state, action] * (runs.theta[0] - THETA)
    return mean


KL_STEP = PI * advantage() + WEIGHT * (UNIFORM - PI)
ENTROPY_PULL = -PI * (LOG_PI - (PI * LOG_PI).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("name", "mu", "closed_form"),
    [
        ("kl", MU, KL_STEP),
        ("on-policy-kl", PI, KL_STEP),
        ("entropy", MU, PI * advantage() + WEIGHT * ENTROPY_PULL),
        ("soft", MU, PI * advantage(WEIGHT)),
        ("soft-sampled", MU, PI * advantage(WEIGHT)),
        ("uncorrected", MU, PI * advantage()),
        ("on-policy", PI, PI * advantage()),
        ("natural", MU, advantage()),
    ],
)
def test_mean_step_with_an_exact_critic(name, mu, closed_form):
    np.testing.assert_allclose(mean_step(name, mu), closed_form, atol=1e-12)


def test_correcteds_mean_step_is_parallel_to_the_gradient():
    weighted = offpac.stationary_distribution(MDP, MU)[:, None] * mean_step("corrected")
    gradient = offpac.gradient(MDP, THETA) / offpac.occupancy(MDP, PI).sum()
    np.testing.assert_allclose(weighted, gradient, atol=1e-12)


@pytest.mark.uncompiled
def test_on_policy_follows_the_textbook_recursion():
    rng = np.random.default_rng(0)
    theta, q = rng.normal(size=(2, 3, 2))
    algorithm = offpac.algorithm("on-policy", {"actor.step_size": 0.1, "critic.step_size": 0.2})
    learner = offpac.Learner(algorithm, 3, 2, 0.9, theta=theta, q=q)
    states, actions, k = rng.integers(3, size=201), rng.integers(2, size=201), 0
    for t in range(200):
        s, a, reward, done = states[t], actions[t], rng.normal(), t % 5 == 4
        learner.observe(s, a, reward, states[t + 1], done)
        theta[s] += 0.1 * 0.9**k * q[s, a] * (np.eye(2)[a] - softmax(theta[s]))
        q[s, a] += 0.2 * (reward + 0.9 * (not done) * q[states[t + 1], actions[t + 1]] - q[s, a])
        k = 0 if done else k + 1
    np.testing.assert_allclose([learner.theta, learner.q], [theta, q], atol=1e-12)


def test_sarsa_bootstraps_through_a_truncation():
    learner = offpac.Learner("sarsa", 1, 1, 0.9, debug=True)
    for t in range(1000):
        learner.observe(0, 0, 1.0, 0, False, truncated=t % 2 == 1)
    assert learner.q[0, 0] == pytest.approx(10)


@pytest.mark.parametrize(
    ("name", "shared", "median"),
    [
        ("uncorrected", 1, 0.99),
        ("corrected", 1, 1.98),
        ("uncorrected", 0, 1.98),
        ("corrected", 0, 1.98),
    ],
)
def test_the_mismatch_matters_only_with_aliasing(name, shared, median):
    algorithm = offpac.algorithm(name, {"behavior": "fixed", "behavior.policy": [0.25, 0.75]})
    result = offpac.train(offpac.load_mdp(f"aliased:shared={shared}"), algorithm, 200_000, 30)
    assert np.median(result.final_returns) == pytest.approx(median, abs=0.02)
    assert (result.theta[:, 1] == result.theta[:, 2]).all() == shared


@pytest.mark.parametrize("name", ["sarsa", "expected-sarsa"])
def test_prediction_finds_the_fixed_policys_values(name):
    mdp = random_mdp(2, 4, 2, discount=0.5)
    policy = random_policy(mdp)
    steps = {"critic.step_size": parts.Decay(exponent=0.9, clock="pair_visits")}
    result = offpac.train(mdp, offpac.algorithm(name, {"actor.policy": policy} | steps), 1e6, 4)
    np.testing.assert_allclose(result.policies[0], policy, atol=1e-14)
    np.testing.assert_allclose(result.q.mean(0), offpac.evaluate(mdp, policy).q, atol=0.03)
    errors = result.curves.groupby("step").critic_error.mean()
    assert errors.iloc[-1] < 0.01 * errors.iloc[0]


def test_q_learning_finds_the_optimum():
    mdp = random_mdp(4, 5, 2, episodic=True)
    result = offpac.train(mdp, offpac.algorithm("q-learning", {"critic.step_size": 0.002}), 1e6, 3)
    assert result.final_return == pytest.approx(result.optimal_return)


def test_a_refresh_works_with_more_seeds_than_fit_in_a_block():
    many, few = (offpac.train("chain:3", "corrected", 300, seeds) for seeds in (150, [149, 0, 70]))
    np.testing.assert_array_equal(many.theta[[149, 0, 70]], few.theta)


def test_a_refresh_does_not_depend_on_the_evaluations():
    mdp = offpac.load_mdp("aliased")
    settings = {"behavior": "fixed", "behavior.policy": [0.25, 0.75], "actor.interval": 70}
    runs = [
        offpac.train(mdp, offpac.algorithm("corrected", settings), 1000, s, e)
        for s, e in [(16, 33), (range(2, 18), 1000)]
    ]
    np.testing.assert_array_equal(runs[0].theta[2:], runs[1].theta[:-2])


def objective(theta, kl, entropy):
    pi = softmax(theta, MDP.mask)
    divergence = (UNIFORM * np.log(np.where(MDP.mask, UNIFORM / np.maximum(pi, 1e-300), 1))).sum()
    return offpac.evaluate(MDP, pi, entropy=entropy).expected_return - kl / 4 * divergence


@pytest.mark.parametrize(("kl", "entropy"), [(0, 0), (0.3, 0), (0, 0.3)])
def test_gradients_agree_with_finite_differences(kl, entropy):
    nudges = 1e-5 * np.eye(12).reshape(12, 4, 3)
    slopes = [
        (objective(THETA + h, kl, entropy) - objective(THETA - h, kl, entropy)) / 2e-5
        for h in nudges
    ]
    gradient = offpac.gradient(MDP, THETA, kl=kl, entropy=entropy)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-8)


WEIGHTS = np.array([1.0, 2, 0, 3])


@pytest.mark.parametrize(
    ("name", "overrides", "step"),
    [
        ("exact-gradient", {}, offpac.gradient(MDP, THETA)),
        ("exact-kl", {"regularizer.weight": WEIGHT}, offpac.gradient(MDP, THETA, kl=WEIGHT)),
        ("exact-soft", {"regularizer.weight": WEIGHT}, offpac.gradient(MDP, THETA, entropy=WEIGHT)),
        ("exact-natural", {}, advantage()),
        ("exact-weighted", {}, PI * advantage() / 4),
        ("exact-weighted", {"actor.weighting": WEIGHTS}, WEIGHTS[:, None] * PI * advantage()),
        (
            "exact-weighted",
            {"actor.weighting": lambda tables: tables.occupancy},
            offpac.gradient(MDP, THETA),
        ),
        ("exact-weighted", {"regularizer": "kl", "regularizer.weight": WEIGHT}, KL_STEP / 4),
    ],
)
def test_exact_presets_take_their_step(name, overrides, step):
    algorithm = offpac.algorithm(name, overrides | {"actor.step_size": 1})
    result = offpac.train(MDP, algorithm, steps=1, seeds=1, theta=THETA)
    np.testing.assert_allclose(result.theta[0] - THETA, step, atol=1e-12)


def test_exact_gradient_sums_over_a_group():
    mdp, theta = offpac.load_mdp("aliased"), np.array([[0.3, 0], [0, 1], [0, 1]])
    algorithm = offpac.algorithm("exact-gradient", {"actor.step_size": 1})
    step = offpac.train(mdp, algorithm, 1, 1, theta=theta).theta[0] - theta
    np.testing.assert_allclose(step[1], offpac.gradient(mdp, theta)[1:].sum(0))


def test_occupancy_and_stationary_distribution_solve_their_equations():
    going, ending = dense(MDP)
    moves = np.einsum("sa,san->sn", PI, going)
    visits, shares = offpac.occupancy(MDP, PI), offpac.stationary_distribution(MDP, PI)
    np.testing.assert_allclose(visits, MDP.start + 0.9 * visits @ moves)
    np.testing.assert_allclose(shares, shares @ (moves + np.outer((PI * ending).sum(1), MDP.start)))
    assert shares.sum() == pytest.approx(1)


def test_gth_handles_nearly_decomposable_and_steep_chains():
    e = 1e-17
    shares = offpac.stationary_distribution([[1 - e, e], [2 * e, 1 - 2 * e]])
    np.testing.assert_allclose(shares, [2 / 3, 1 / 3], rtol=1e-14)
    for up in (0.1, 0.9):  # the two ends differ by a factor of 9^999
        walk = up * np.eye(1000, k=1) + (1 - up) * np.eye(1000, k=-1)
        walk[0, 0], walk[-1, -1] = 1 - up, up
        assert offpac.stationary_distribution(walk).max() == pytest.approx(8 / 9)
    with pytest.raises(offpac.InputError, match="not unique"):
        offpac.stationary_distribution(np.eye(2))


def test_bandit_rewards_and_regret():
    settings = {
        "behavior.policy": [0.25, 0.75],
        "critic.step_size": parts.Decay(exponent=1, clock="pair_visits"),
    }
    algorithm = offpac.algorithm("expected-sarsa", settings)
    spreads = {"bernoulli-bandit:[0.2,0.7]": 0.4, "gaussian-bandit:[0.2,0.7],sd=3": 3}
    for name, sd in spreads.items():
        pulls = {"pulls": lambda tables: tables.visits[0, 0], "regret": "regret"}
        result = offpac.train(offpac.load_mdp(name), algorithm, 4000, 200, 4000, metrics=pulls)
        count = result.series["pulls"][:, -1]
        np.testing.assert_allclose(result.series["regret"][:, -1], 0.5 * count)
        assert stats.kstest((result.q[:, 0, 0] - 0.2) * np.sqrt(count) / sd, "norm").pvalue > 1e-3


def test_metrics_and_snapshots_at_chosen_steps():
    def first_logit(tables):
        return tables.theta[0, 0]

    mdp = offpac.load_mdp("chain:3")
    result = offpac.train(mdp, "kl", 100, 2, eval_at=[7, 50], metrics=[first_logit], snapshots=True)
    assert result.steps.tolist() == [0, 7, 50, 100]
    np.testing.assert_array_equal(
        result.series["first_logit"], result.snapshots["theta"][..., 0, 0]
    )
    np.testing.assert_array_equal(result.snapshots["q"][:, 1], offpac.train(mdp, "kl", 7, 2).q)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("uncorrected", {"regularizer.weight.exponent": 1}, "has no regularizer"),
        ("on-policy", {"behavior.epsilon": 0.2}, "Unknown setting"),
        ("q-learning", {"actor.step_size.scale": 1}, "Unknown setting"),
        ("kl", {"critic": "exact", "critic.step_size.scale": 1}, "Unknown setting"),
        ("kl", {"critic": "sarsa"}, "must be OnPolicy"),
        ("q-learning", {"critic": "expected-sarsa"}, "no softmax policy"),
        ("exact-gradient", {"behavior": "mixture"}, "samples nothing"),
        ("exact-natural", {"regularizer": "kl"}, "known only with SoftValues"),
        ("corrected", {"actor.interval": 0}, "at least 1"),
    ],
)
def test_senseless_pairings_are_refused_with_the_reason(name, overrides, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.algorithm(name, overrides)


def test_what_cannot_be_known_is_refused():
    for name in ("corrected", "exact-gradient"):
        with pytest.raises(offpac.InputError, match="needs the MDP's model"):
            offpac.Learner(name, 2, 2, 0.9)
    with pytest.raises(offpac.InputError, match="same available actions"):
        offpac.Learner(
            offpac.algorithm("kl", {"actor.groups": [0, 0]}), 2, 2, 0.9, mask=[[1, 1], [1, 0]]
        )
    trap = offpac.MDP.from_arrays([[[0, 1]] * 2] * 2, [0, 1], 0.9, "state,action,next", start=0)
    with pytest.raises(offpac.InputError, match="never returns to the states 0"):
        offpac.train(trap, "corrected", 10, 1, debug=True)
