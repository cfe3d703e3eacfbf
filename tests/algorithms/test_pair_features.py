"""Features of a state and an action together, against tables, state features and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import offpac
from helpers import dense, random_mdp, random_policy, softmax
from offpac import InputError, parts
from offpac.algorithms.setting import Setting
from offpac.engine.runs import Runs

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
MDP = random_mdp(1, 5, 3, episodic=True, masked=True)
X = np.where(MDP.mask[..., None], np.random.default_rng(0).normal(size=(5, 3, 4)) / 2, np.nan)
ROWS = np.nan_to_num(X).reshape(15, 4)


class SarsaLambda(parts.TraceCritic):
    def target(self, step):
        return step.reward + step.next_discount * step.next_q[step.next_action]


def widened(features):
    """Among many that are never active, so that the loop takes them as sparse."""
    rows = features.reshape(-1, features.shape[-1])
    return sparse.hstack([sparse.csr_array(rows), sparse.csr_array((len(rows), 80))])


def trained(preset, overrides=None, mdp=MDP, **more):
    algorithm = offpac.algorithm(preset, overrides)
    return offpac.train(mdp, algorithm, **{"steps": 150, "seeds": 1, "debug": True} | more)


@pytest.mark.parametrize("spread", [np.array, widened])
@pytest.mark.parametrize(
    ("preset", "overrides", "roles"),
    [
        ("soft", {}, "actor critic"),
        ("natural", {}, "actor critic"),
        ("retrace", {}, "actor critic"),
        ("kl", {"replay.updates": 2}, "actor critic"),
        ("kl", {"critic": "compatible"}, "actor"),
        ("on-policy", {"critic": SarsaLambda(trace_decay=0.8)}, "actor critic"),
        ("sarsa", {}, "critic"),
        ("q-learning", {"critic": parts.WatkinsQ(trace_decay=0.9)}, "critic"),
        ("ace", {}, "actor"),
        ("exact-kl", {}, "actor"),
    ],
)
def test_a_block_for_each_action_equals_state_features(preset, overrides, roles, spread):
    by_state = np.random.default_rng(1).normal(size=(5, 2)) / 2
    blocks = np.einsum("sj,ab->sajb", by_state, np.eye(3)).reshape(5, 3, 6)
    overrides = overrides | {f"{role}.init_scale": 0 for role in roles.split()}
    states, pairs = (
        trained(preset, overrides | {f"{role}.features": given for role in roles.split()})
        for given in (by_state, spread(blocks))
    )
    np.testing.assert_allclose(pairs.theta, states.theta, atol=1e-11)
    np.testing.assert_allclose(pairs.q, states.q, atol=1e-11)
    for role in roles.split():
        assert np.abs(states.weights[role]).max() > 1e-4
        np.testing.assert_allclose(pairs.weights[role][0, :6], states.weights[role].ravel())


@pytest.mark.parametrize("horizon", [None, 2])
def test_one_hot_pairs_equal_the_table(horizon):
    mdp, size = offpac.load_mdp(MDP, horizon=horizon) if horizon else MDP, 5 * (horizon or 1)
    theta, q = np.random.default_rng(2).normal(size=(2, size, 3))
    metrics = ["critic_error", "value_error", "projected_bellman_error"]
    one_hot = {f"{role}.features": sparse.eye_array(3 * size) for role in ("actor", "critic")}
    table, pairs = (
        trained("kl", given, mdp, theta=theta, q=q, metrics=metrics, eval_every=50)
        for given in ({}, one_hot)
    )
    np.testing.assert_allclose(pairs.theta, table.theta, atol=1e-11)
    np.testing.assert_allclose(pairs.q, table.q, atol=1e-11)
    for name in metrics:
        np.testing.assert_allclose(pairs.series[name], table.series[name], rtol=1e-8)


@pytest.mark.parametrize("decay", [0, 0.7])
def test_fixed_points_solve_their_dense_equations(decay):
    pi, mu = random_policy(MDP, 1), random_policy(MDP, 2)
    found = offpac.fixed_points(MDP, X, pi, mu, trace_decay=decay)
    d, eye = (offpac.stationary_distribution(MDP, mu)[:, None] * mu).ravel(), np.eye(15)
    G, cut = (
        0.9 * np.einsum("san,nb->sanb", dense(MDP)[0], each).reshape(15, 15)
        for each in (pi, np.minimum(pi, mu))
    )
    r = np.where(MDP.mask, MDP.expected_reward, 0).ravel()
    left = ROWS.T * d @ np.linalg.inv(eye - decay * cut)
    assert found.td == pytest.approx(np.linalg.solve(left @ (eye - G) @ ROWS, left @ r))
    q = np.linalg.solve(eye - G, r)
    assert found.best == pytest.approx(np.linalg.lstsq(ROWS * d[:, None] ** 0.5, d**0.5 * q)[0])
    assert found.value_error(0) == pytest.approx(np.sqrt(d @ q**2))
    assert (found.projected_bellman_error(found.td) < 1e-12) == (decay == 0)
    start = {"critic.features": X, "critic.initial_weights": found.best}
    start |= {"actor.policy": pi, "behavior.policy": mu}
    measured = trained("expected-sarsa", start, steps=1, metrics=["projected_bellman_error"])
    error = measured.series["projected_bellman_error"][0, 0]
    assert error == pytest.approx(found.projected_bellman_error(found.best))


@pytest.mark.parametrize("decay", [0, 0.9])
def test_retrace_comes_to_rest_at_its_fixed_point(decay):
    pi, mu = random_policy(MDP, 1), random_policy(MDP, 2)
    critic = parts.Retrace(
        features=X, trace_decay=decay, step_size=parts.Decay(scale=100, exponent=1, offset=1000)
    )
    algorithm = offpac.Algorithm(parts.Fixed(policy=mu), critic, parts.Frozen(policy=pi))
    weights = offpac.train(MDP, algorithm, 400_000, 16, eval_every=400_000).weights["critic"]
    errors = weights.std(0, ddof=1) / np.sqrt(16)
    for each in (0, 0.9):  # the runs are precise enough to tell the two points apart
        rest = offpac.fixed_points(MDP, X, pi, mu, trace_decay=each).td
        assert (np.abs(weights.mean(0) - rest) < 4 * errors).all() == (each == decay)


def test_the_exact_step_is_the_gradient_of_the_log_linear_policy():
    overrides = {"actor.features": X, "actor.step_size": 1.0}
    result = trained("exact-gradient", overrides, steps=1, snapshots=True)
    before, after = result.snapshots["actor.weights"][0]

    def J(u):
        return offpac.evaluate(MDP, softmax((ROWS @ u).reshape(5, 3), MDP.mask)).expected_return

    slopes = [(J(before + h) - J(before - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(after - before, slopes, atol=1e-7)


def test_the_short_corridor_has_its_published_optimum():
    moves, rewards = np.eye(4)[[[0, 1], [2, 0], [1, 3], [3, 3]]], [[-1, -1]] * 3 + [[0, 0]]
    corridor = offpac.MDP.from_arrays(moves, rewards, 1, "state,action,next", start=0)
    blind = {"actor.features": np.tile(np.eye(2), (4, 1, 1)), "actor.step_size": 0.05}
    result = trained("exact-gradient", blind, corridor)
    assert result.policies[0, :3, 1] == pytest.approx(2 - 2**0.5)
    assert result.final_return == pytest.approx(-6 - 4 * 2**0.5)


def test_compiled_runs_agree_with_plain_python_and_resume():
    overrides = {"critic": "compatible", "actor.features": widened(X)}
    algorithm, setting = offpac.algorithm("on-policy", overrides), Setting.of(MDP)
    whole, first, second = (Runs.of(algorithm, setting, range(2)) for _ in range(3))
    whole.block.simulate(150)
    first.block.simulate(61)
    second.restore(first.state())
    second.block.simulate(89)
    plain = trained("on-policy", overrides, seeds=[1])
    for role, weights in whole.weights().items():
        np.testing.assert_array_equal(second.weights()[role], weights)
        np.testing.assert_allclose(weights[1], plain.weights[role][0], atol=1e-11)


@pytest.mark.parametrize("n_actions", [1, 3])
def test_a_saved_learner_carries_on(n_actions, tmp_path):
    given = np.nan_to_num(X[:, :n_actions])
    algorithm = offpac.algorithm("retrace", {"critic.features": given, "actor.features": given})
    learners = [offpac.Learner(algorithm, 5, n_actions, 0.9, debug=True)]
    learners[0].observe(0, 0, 1.0, 1, False)
    learners[0].save(tmp_path / "learner.npz")
    learners.append(offpac.Learner.load(tmp_path / "learner.npz", debug=True))
    for learner in learners:
        learner.observe(1, n_actions - 1, -1.0, 2, False)
        assert learner.critic_weights.shape == learner.actor_weights.shape == (4,)
        assert learner.q == pytest.approx(given @ learner.critic_weights)
    np.testing.assert_array_equal(*(learner.critic_weights for learner in learners))


def test_every_form_of_the_features_gives_one_result(tmp_path):
    pairs = pd.MultiIndex.from_product([MDP.states, MDP.actions], names=["state", "action"])
    frame = pd.DataFrame(X.reshape(15, 4), pairs, list("abcd")).iloc[::-1]
    np.save(tmp_path / "x.npy", X)
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(X.reshape(15, 4)))
    forms = [X.tolist(), ROWS, frame, frame.swaplevel(), frame.dropna().reset_index()]
    wanted = offpac.fixed_points(MDP, X).td
    for form in (*forms, *tmp_path.iterdir(), frame.convert_dtypes(), str(tmp_path / "x.npz")):
        np.testing.assert_allclose(offpac.fixed_points(MDP, form).td, wanted, rtol=1e-12)
    with pytest.raises(InputError, match="two rows for the state and action"):
        offpac.fixed_points(MDP, pd.concat([frame, frame[:1]]))
    with pytest.raises(InputError, match=r"must be finite, but state 4, action \d"):
        offpac.fixed_points(MDP, frame.dropna()[1:])
    with pytest.raises(InputError, match="an empty table"):
        offpac.fixed_points(MDP, frame[:0])
    (tmp_path / "x.npy").write_text("1,2")
    with pytest.raises(InputError, match=r"x\.npy must be a \.npy from numpy\.save"):
        offpac.fixed_points(MDP, tmp_path / "x.npy")


@pytest.mark.usefixtures("no_pdf")
def test_a_sweep_tells_features_apart_and_saves_their_weights(tmp_path):
    grid = {"actor.features": [X, 2 * X]}
    experiment = {"mdp": MDP, "algorithm": "exact-kl", "grid": grid, "steps": 5, "seeds": 2}
    offpac.sweep(experiment, tmp_path / "out")
    for result, given in zip(offpac.load_results(tmp_path / "out"), (X, 2 * X), strict=True):
        alone = trained("exact-kl", {"actor.features": given}, steps=5, seeds=2)
        np.testing.assert_allclose(result.weights["actor"], alone.weights["actor"], rtol=1e-12)


def test_a_hook_sees_the_features_of_the_action_taken():
    class Counting(parts.ExpectedSarsa):
        total = parts.Table("feature")

        def update(self, step):
            step.x.add_to(self.total, 1.0)

    def visits(tables):
        return tables.visits.ravel() @ ROWS[:, 0]

    result = trained(
        "kl", {"critic": Counting(features=X)}, snapshots=True, metrics=[visits, "regret"]
    )
    assert result.snapshots["critic.total"][0, :, 0] == pytest.approx(result.series["visits"][0])


class LooksAhead(parts.ExpectedSarsa):
    def update(self, step):
        step.next_x.dot(step.q)


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("td", {"critic.features": X}, "state values, so its features cannot depend on the action"),
        ("kl", {"critic.features": X.swapaxes(0, 1)}, r"\(5, 3, d\).* but has shape \(3, 5, 4\)"),
        ("kl", {"actor.features": X[:, :1]}, r"but has shape \(5, 1, 4\)"),
        ("kl", {"actor.features": X * np.nan}, "state 0, action ., column 0 holds nan"),
        (
            "kl",
            {"critic.features": X, "critic.initial_weights": np.ones((4, 3))},
            "must have shape",
        ),
        ("kl", {"critic": LooksAhead(features=X)}, "need an action too"),
    ],
)
def test_what_cannot_work_is_refused(preset, overrides, message):
    with pytest.raises(InputError, match=message):
        trained(preset, overrides)
