"""Linear features and traces, against published weights, tables, forward views and closed forms."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import offpac
from helpers import DATA, dense, random_mdp, random_policy
from offpac import InputError, parts
from offpac.algorithms.presets import PRESETS
from offpac.algorithms.setting import Setting
from offpac.engine.runs import Runs

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
TRACES = sorted((DATA / "linear-traces").glob("*.json"))
MDP = random_mdp(1, episodic=True, masked=True)


def widened(features):
    """The same features among many that are never active, so that the loop takes them as sparse."""
    return sparse.hstack([features, sparse.csr_array((len(features), 80))])


@pytest.mark.parametrize("spread", [np.array, widened])
@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_published_weights_are_replayed_across_a_save(path, spread, tmp_path):
    trace = json.loads(path.read_text())
    overrides = {
        k: spread(np.array(v)) if "features" in k else v for k, v in trace["overrides"].items()
    }
    if trace["preset"] == "v-trace":
        overrides["critic.ratio_cap"] = np.inf
    algorithm, sizes = (
        offpac.algorithm(trace["preset"], overrides),
        (trace["n_states"], trace["n_actions"]),
    )
    learner = offpac.Learner(algorithm, *sizes, trace["discount"], debug=True)
    for step, transition in enumerate(trace["transitions"], 1):
        learner.observe(*transition)
        if step == 25:
            learner.save(tmp_path / "learner.npz")
            learner = offpac.Learner.load(tmp_path / "learner.npz", debug=True)
        for name, weights in trace["snapshots"].get(str(step), {}).items():
            np.testing.assert_allclose(
                getattr(learner, name)[: len(weights)], weights, atol=1e-9, rtol=0
            )
    assert step >= max(map(int, trace["snapshots"]))


def trained(preset, overrides=None, mdp=MDP, **more):
    algorithm = offpac.algorithm(preset, overrides)
    return offpac.train(mdp, algorithm, **{"steps": 300, "seeds": 1, "debug": True} | more)


@pytest.mark.parametrize("states", [5, 20])  # dense, and sparse
@pytest.mark.parametrize("preset", ["kl", "soft", "on-policy", "natural", "corrected", "exact-kl"])
def test_one_hot_features_give_the_table_back(preset, states):
    mdp = random_mdp(1, states, episodic=True, masked=True)
    roles = ["actor"] if preset == "exact-kl" else ["actor", "critic"]
    table = trained(preset, mdp=mdp)
    linear = trained(preset, {f"{role}.features": "one-hot" for role in roles}, mdp)
    np.testing.assert_allclose(linear.theta, table.theta, atol=1e-12)
    np.testing.assert_allclose(linear.q, table.q, atol=1e-12)
    assert linear.weights.keys() == set(roles) and not table.weights


@pytest.mark.parametrize(
    ("traced", "plain"),
    [
        (("retrace", {"critic.trace_decay": 0}), "kl"),
        (("tree-backup", {}), "td"),
        (("v-trace", {"critic.ratio_cap": np.inf}), "td"),
    ],
)
def test_a_trace_decay_of_zero_gives_the_one_step_rule(traced, plain):
    np.testing.assert_allclose(trained(*traced).q, trained(plain).q, atol=1e-12)


class SarsaLambda(parts.TraceCritic):
    def target(self, step):
        return step.reward + step.next_discount * step.next_q[step.next_action]


@pytest.mark.parametrize("spread", [np.array, widened])
@pytest.mark.parametrize("critic", [parts.TD, parts.Retrace, SarsaLambda])
def test_a_trace_equals_its_forward_view(critic, spread):
    generator, size, gamma, decay = np.random.default_rng(0), 1e-7, 0.9, 0.8
    X, pi, mu = generator.normal(size=(4, 3)), np.array([0.7, 0.3]), np.array([0.4, 0.6])
    part = critic(features=spread(X), step_size=size, trace_decay=decay, init_scale=1)
    behavior = parts.OnPolicy() if critic is SarsaLambda else parts.Fixed(policy=mu)
    learner = offpac.Learner(
        offpac.Algorithm(behavior, part, parts.Frozen(policy=pi)), 4, 2, gamma, debug=True
    )
    before, q, rho = learner.critic_weights[:3], learner.q, pi / mu
    states, actions, rewards = [0, 2, 1, 2, 3], [0, 1, 1, 0, 1], generator.normal(size=5)
    for _ in range(2):  # the second episode must owe nothing to the first
        for t in range(5):
            learner.observe(states[t], actions[t], rewards[t], states[(t + 1) % 5], t == 4)
    wanted, excess = np.zeros_like(before), 0.0
    for t in reversed(range(5)):  # excess is the lambda-return less the estimate
        s, a, following = states[t], actions[t], (states[(t + 1) % 5], actions[(t + 1) % 5])
        ahead = q[following] if critic is SarsaLambda else pi @ q[following[0]]
        error = rewards[t] + gamma * (t < 4) * ahead - q[s, a]
        if critic is parts.TD:
            excess = rho[a] * (error + gamma * decay * excess)
            wanted += excess * X[s]
        else:
            cut = 1 if critic is SarsaLambda else min(1, rho[following[1]])
            excess = error + gamma * decay * cut * excess
            wanted[:, a] += excess * X[s]
    np.testing.assert_allclose((learner.critic_weights[:3] - before) / size, 2 * wanted, rtol=1e-4)


def test_tdrc_keeps_its_second_weights_through_a_rescaling():
    trace = json.loads((DATA / "linear-traces/tdrc.json").read_text())

    class Plain(parts.TDC):
        def update(self, step):
            old = self.h.copy()
            self.move(step, step.trace, step.td_error, 1.0, 1.0)
            self.h[:] -= self.step_size * self.second_step_ratio * old

    found = []
    for critic in (parts.TDRC, Plain):
        overrides = {"critic": critic} | trace["overrides"] | {"critic.second_step_ratio": 15}
        learner = offpac.Learner(offpac.algorithm("tdrc", overrides), 6, 2, 0.9, debug=True)
        for transition in trace["transitions"] * 2:
            learner.observe(*transition)
        found.append(learner.critic_weights)
    assert 0.7**learner.steps < 1e-20
    np.testing.assert_allclose(*found, rtol=1e-9)


@pytest.mark.parametrize(
    ("preset", "overrides", "seeds"),
    [
        (
            "ace",
            {
                "critic.features": "random:3",
                "actor.features": "random:2",
                "critic.trace_decay": 0.5,
            },
            16,
        ),
        (
            "retrace",
            {"critic.features": "tiles", "actor.features": "tiles", "critic.step_size": 0.05},
            2,
        ),
    ],
)
def test_compiled_runs_agree_with_plain_python_and_resume(preset, overrides, seeds):
    algorithm, setting = offpac.algorithm(preset, overrides), Setting.of(MDP)
    whole, first, second = (Runs.of(algorithm, setting, range(seeds)) for _ in range(3))
    whole.block.simulate(300)
    first.block.simulate(123)
    second.restore(first.state())
    second.block.simulate(177)
    plain = trained(preset, overrides, seeds=[1])
    for role, weights in whole.weights().items():
        np.testing.assert_array_equal(second.weights()[role], weights)
        np.testing.assert_allclose(weights[1], plain.weights[role][0], atol=1e-11)


def test_the_problems_have_their_known_facts():
    baird, collision = offpac.fixed_points("baird"), offpac.fixed_points("collision:seed=3")
    start = offpac.load_mdp("baird").prediction.weights
    assert baird.value_error(start) == pytest.approx(5.31843, abs=5e-6)
    assert baird.projected_bellman_error(start) == pytest.approx(8.22141, abs=5e-6)
    assert not baird.stable and offpac.fixed_points("baird", trace_decay=1).stable
    assert 35 * collision.distribution == pytest.approx([2, 4, 6, 8, 8, 4, 2, 1])
    assert collision.value_error(0) == pytest.approx(0.6891, abs=5e-5)
    assert (offpac.load_mdp("collision:seed=3").prediction.features.sum(1) == 3).all()
    assert offpac.fixed_points("boyan").td == pytest.approx([-24, -16, -8, 0], abs=1e-10)
    loops = [np.eye(2)[[action] * 11] for action in (0, 1)]
    returns = [offpac.evaluate("two-circle", loop).expected_return for loop in loops]
    assert returns == pytest.approx([2.1969, 3.0512], abs=5e-5)


@pytest.mark.parametrize("decay", [0, 0.6])
def test_fixed_points_solve_their_dense_equations(decay):
    mdp = random_mdp(2, 7, episodic=True)
    X, pi, mu = (
        np.random.default_rng(0).normal(size=(7, 3)),
        offpac.solve(mdp).policy,
        random_policy(mdp),
    )
    found, d = (
        offpac.fixed_points(mdp, X, pi, mu, trace_decay=decay),
        offpac.stationary_distribution(mdp, mu),
    )
    G, r = (
        mdp.discount * np.einsum("sa,san->sn", pi, dense(mdp)[0]),
        (pi * mdp.expected_reward).sum(1),
    )
    onward, eye = np.linalg.inv(np.eye(7) - decay * G), np.eye(7)
    emphasis = decay * d + (1 - decay) * np.linalg.solve(eye - G.T, d)
    for weights, m in ((found.emphatic, emphasis), (found.td, d)):
        A = X.T * m @ onward @ (eye - G) @ X
        assert weights == pytest.approx(np.linalg.solve(A, X.T * m @ onward @ r))
    assert np.sort_complex(found.eigenvalues) == pytest.approx(
        np.sort_complex(np.linalg.eigvals(A))
    )
    best = np.linalg.lstsq(X * d[:, None] ** 0.5, d**0.5 * np.linalg.solve(eye - G, r))[0]
    assert found.best == pytest.approx(best)


@pytest.mark.parametrize("preset", ["td", "gtd2", "tdc", "tdrc", "etd", "tree-backup", "v-trace"])
def test_collision_agrees_with_an_independent_implementation(preset):
    for row in (
        pd.read_csv(DATA / "collision-errors.csv").query("algorithm == @preset").itertuples()
    ):
        settings = {"critic.trace_decay": row.trace_decay, "critic.step_size": row.step_size}
        if preset == "v-trace":
            settings["critic.ratio_cap"] = np.inf
        if row.second_step_ratio > 0:
            settings["critic.second_step_ratio"] = row.second_step_ratio
        run = {"steps": 20_000, "seeds": 1, "instances": 32, "eval_every": 100, "set": settings}
        results = offpac.sweep({"mdp": "collision", "algorithm": preset} | run, workers=1)
        mean = np.mean([cell.series["value_error"] for cell in results])
        assert abs(mean - row.mean) < 4 * row.sd * np.sqrt(1 / 32 + 1 / 400)


def test_td_diverges_on_baird_and_says_so_while_tdc_does_not():
    metrics = ["value_error", "projected_bellman_error"]
    with pytest.warns(offpac.OffpacWarning, match="are diverging"):
        growing = offpac.train("baird", "td", 10_000, 16, metrics=metrics, workers=1)
    assert [growing.series[name][0, 0] for name in metrics] == pytest.approx([5.31843, 8.22141])
    with pytest.warns(offpac.OffpacWarning, match="16 of 16 runs of td on baird diverged"):
        lost = offpac.train("baird", "td", 2e6, 16, workers=1, eval_every=1e5)
    assert (
        np.isnan(lost.series["value_error"][:, -1]).all() and np.isnan(lost.weights["critic"]).all()
    )
    steady = offpac.train("baird", "tdc", 20_000, 16, metrics=metrics, workers=1)
    assert steady.series["projected_bellman_error"][:, -1].max() < 0.1


def test_the_compatible_critic_gives_the_actor_the_exact_mean_step():
    mdp = replace(random_mdp(3, 6, 2), discount=0.5)
    Y, mu = np.random.default_rng(0).normal(size=(6, 2)) / 2, random_policy(mdp)
    overrides = {"critic": "compatible", "critic.step_size": 0.003, "actor.step_size": 0}
    overrides |= {"actor.features": Y, "behavior": parts.Fixed(policy=mu)}
    result = offpac.train(
        mdp, offpac.algorithm("uncorrected", overrides), 400_000, 16, theta=0, workers=1
    )
    d, exact = offpac.stationary_distribution(mdp, mu), offpac.evaluate(mdp, result.policies[0]).q
    ours, wanted = (Y.T * d @ (q[:, 0] - q[:, 1]) for q in (result.q.mean(0), exact))
    assert ours == pytest.approx(wanted, abs=0.05 * np.abs(wanted).max())


class Counting(parts.ExpectedSarsa):
    moves = parts.Table(("state", "state", 2))
    chances = parts.Table("action")

    def update(self, step):
        self.moves[step.state, step.next_state, 1] += 1
        self.chances[:] += step.behavior


@pytest.mark.usefixtures("no_pdf")
def test_a_parts_tables_have_any_shape_and_reach_metrics_snapshots_and_the_folder(tmp_path):
    def moves(tables):
        return tables.own["critic.moves"].sum()

    overrides = {"critic": Counting(features="groups:2")}
    result = trained("kl", overrides, metrics=[moves], snapshots=True, eval_every=100)
    assert result.series["moves"].tolist() == [[0, 100, 200, 300]]
    assert result.snapshots["critic.chances"].sum(-1)[0] == pytest.approx([0, 100, 200, 300])
    result.save(tmp_path)
    (loaded,) = offpac.load_results(tmp_path)
    np.testing.assert_array_equal(
        loaded.weights["critic"], result.snapshots["critic.weights"][:, -1]
    )
    assert loaded.snapshots["critic.moves"].shape == (1, 4, MDP.n_states, MDP.n_states, 2)
    assert json.loads((tmp_path / "manifest.json").read_text())["format_version"] == 2


def test_a_hook_that_takes_features_for_its_own_hyperparameter_is_refused():
    class Shaped(parts.Critic):
        features: np.ndarray = np.ones(MDP.n_states)

        def target(self, step):
            return self.features[step.state]

    with pytest.raises(InputError, match="rename it"):
        offpac.algorithm("kl", {"critic": Shaped()})


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("td", {"critic.features": np.ones((3, 2))}, "a row for each of the 5 states"),
        ("td", {"critic.features": np.ones(5)}, "a column for each feature"),
        ("td", {"critic.features": np.diag([1, 1, np.nan, 1, 1])}, "row 2, column 2 holds nan"),
        ("td", {"critic.features": np.zeros((5, 2))}, "all 0"),
        ("td", {"critic.features": sparse.eye_array(5, 10**9)}, "past the limit"),
        ("td", {"critic.features": "random:40000000"}, "past the limit"),
        ("td", {"critic.features": "tiels"}, "Did you mean 'tiles'"),
        ("td", {"critic.features": "groups"}, "takes count"),
        ("td", {"critic.initial_weights": [1, 2]}, "must have shape"),
        ("kl", {"critic.initial_weights": 1}, "needs critic.features"),
        ("td", {"critic.trace_decay": 2}, "trace_decay"),
        ("td", {"actor.features": "one-hot"}, "no use for features"),
        ("kl", {"critic": "td"}, "learns only state values"),
        ("kl", {"actor.features": "one-hot", "actor.groups": [0] * 5}, "both groups and features"),
    ],
)
def test_bad_features(preset, overrides, message):
    with pytest.raises(InputError, match=message):
        trained(preset, overrides)


def test_labelled_features_are_lined_up_and_the_theorems_stop_at_tables():
    X = np.random.default_rng(0).normal(size=(MDP.n_states, 2))
    frame = pd.DataFrame(X, index=MDP.states, columns=["u", "v"]).iloc[::-1]
    plain, labelled = (trained("td", {"critic.features": each}) for each in (X, frame))
    np.testing.assert_array_equal(plain.q, labelled.q)
    found = offpac.check("chain:3", offpac.algorithm("kl", {"actor.features": "one-hot"}))
    assert not found.covered and "stop at tables" in found.scope and found.actor_exponent is None


def test_stored_weights_open():
    """Both files hold `tdc` on `collision` with a trace decay of 0.5."""
    (result,) = offpac.load_results(DATA / "results-v2")
    X = offpac.load_mdp("collision").prediction.features
    np.testing.assert_allclose(result.weights["critic"] @ X.T, result.q[..., 0])
    tdc = offpac.algorithm("tdc", {"critic.trace_decay": 0.5, "critic.features": X})
    fresh = offpac.Learner(tdc, 8, 2, 0.9, debug=True)
    loaded = offpac.Learner.load(DATA / "learner-features-v2.npz", debug=True)
    for learner, first in ((fresh, 0), (loaded, 12)):
        for state in np.arange(first, 24) % 8:
            learner.observe(state, 0, 1.0 * (state == 7), (state + 1) % 8, state == 7)
    assert result.q.any() and fresh.q.any()
    np.testing.assert_allclose(loaded.q, fresh.q, rtol=1e-12)


def test_a_behavior_that_misses_the_targets_actions_is_refused():
    message, both = "which the behavior never takes", [0.5, 0.5]
    with pytest.raises(InputError, match=message):
        offpac.fixed_points("chain:3", "one-hot", both, [0, 1])
    with pytest.raises(InputError, match=message):
        trained("td", {"actor.policy": both, "behavior.policy": [0, 1]}, "chain:3")
    elsewhere = {"actor.policy": [[1, 0], both, both], "behavior.policy": [1, 0]}
    assert trained("td", elsewhere, "chain:3").q[0, 0].all()  # it never leaves the first state


@pytest.mark.parametrize("problem", ["baird", "collision", "boyan"])
@pytest.mark.parametrize(
    "preset",
    [
        k
        for k, make in PRESETS.items()
        if k != "differential-q" and isinstance(make(), offpac.Algorithm)
    ],
)
def test_every_preset_uses_a_problems_features_and_first_weights_or_refuses(preset, problem):
    mdp = offpac.load_mdp(problem)
    role = "actor" if preset.startswith("exact") else "critic"
    if preset == "exact-natural":
        with pytest.raises(InputError, match=f"its own features.*{role}.features to 'table'"):
            trained(preset, mdp=mdp)
    else:
        result, task = trained(preset, mdp=mdp, steps=0), mdp.prediction
        weights = result.weights[role][0].reshape(task.features.shape[1], -1)
        table = (result.theta if role == "actor" else result.q)[0]
        assert table[mdp.mask] == pytest.approx((task.features @ weights * mdp.mask)[mdp.mask])
        if role == "critic" and task.weights is not None:
            assert (weights == task.weights[:, None]).all()
    declined = trained(preset, {f"{role}.features": "table"}, mdp, steps=0)
    assert all(len(weights[0]) == mdp.n_states for weights in declined.weights.values())


@pytest.mark.parametrize("critic", ["exact", "compatible"])
def test_the_actor_takes_a_problems_features_where_the_critic_has_none_of_its_own(critic):
    assert trained("kl", {"critic": critic}, "collision", steps=5).weights["actor"].shape[1] == 6


def test_a_horizon_keeps_a_problems_features_and_policies():
    result = trained("td", mdp=offpac.load_mdp("baird", horizon=3), steps=0)
    assert result.weights["critic"].shape == (1, 24) and (result.policies[..., 1] == 1).all()
    assert result.q[0, :, 0].tolist() == [3, 3, 3, 3, 3, 3, 12] * 3
    assert not trained(
        "exact-natural", mdp=offpac.load_mdp("two-circle", horizon=3), steps=5
    ).weights


def test_one_hot_features_of_a_problem_are_a_table():
    assert not trained("exact-natural", mdp="two-circle", steps=5).weights


def test_expected_sarsa_diverges_on_baird():
    result = trained("expected-sarsa", {"critic.step_size": 0.02}, "baird", steps=2000)
    errors = result.series["critic_error"][0]
    assert errors[-1] > 10 * errors[0]


def test_action_values_start_from_given_weights():
    weights = np.arange(4.0).reshape(2, 2)
    settings = {"critic.features": "groups:2", "critic.initial_weights": weights}
    assert (trained("q-learning", settings, "chain:4", steps=0).weights["critic"] == weights).all()


@pytest.mark.parametrize(("cap", "decay"), [(None, 0), (None, 0.8), (2, 0.5), (np.inf, 0.5)])
def test_v_trace_learns_the_values_of_its_capped_policy(cap, decay):
    mdp, pi, mu = (
        replace(random_mdp(4, 3), discount=0.6),
        np.array([0.9, 0.1]),
        np.array([0.2, 0.8]),
    )
    settings = {"actor.policy": pi, "behavior.policy": mu, "critic.trace_decay": decay}
    settings |= {"critic.step_size": 0.001} | ({} if cap is None else {"critic.ratio_cap": cap})
    result = offpac.train(mdp, offpac.algorithm("v-trace", settings), 200_000, 16, 200_000, 1)
    between = np.minimum((cap or 1) * mu, pi)
    rest, target = (offpac.evaluate(mdp, [p / p.sum()] * 3).values for p in (between, pi))
    learned = result.q[..., 0]
    assert (abs(learned.mean(0) - rest) < 4 * stats.sem(learned)).all()
    assert (abs(learned.mean(0) - target) > 10 * stats.sem(learned)).any() == (cap != np.inf)
    shares = offpac.stationary_distribution(mdp, [mu] * 3)
    errors = np.sqrt((learned - target) ** 2 @ shares)
    assert result.series["value_error"][:, -1] == pytest.approx(errors)
