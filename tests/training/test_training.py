import numpy as np
import pandas as pd
import pytest
from scipy import stats

import offpac
from helpers import random_arrays, random_mdp, softmax
from offpac.algorithms.setting import Setting
from offpac.engine.runs import Runs


def sampled_transitions(mdp, algorithm, seed, steps):
    """The transitions that `train` draws for a seed, as its critic is shown them."""
    seen = []

    def spy(name, hook):
        def target(part, step):
            ended = bool(step.terminated)
            seen.append((int(step.state), step.action, step.reward, int(step.next_state), ended))
            return hook(part, step)

        return target if name.endswith(".target") else hook

    Runs.of(algorithm, Setting.of(mdp), [seed], debug=spy).block.simulate(steps)
    return seen


@pytest.mark.parametrize(("name", "n_actions"), [("kl", 3), ("soft", 2)])
def test_train_makes_the_same_updates_as_learner(name, n_actions):
    mdp = random_mdp(1, 6, n_actions, masked=n_actions > 2, episodic=True)
    algorithm = offpac.algorithm(name)
    learner = offpac.Learner(algorithm, 6, n_actions, 0.9, mdp.reward_bound, mdp.mask, seed=7)
    for transition in sampled_transitions(mdp, algorithm, 7, 2000):
        assert learner.act(transition[0]) == transition[1]
        learner.observe(*transition)
    result = offpac.train(mdp, algorithm, steps=2000, seeds=[3, 7])
    np.testing.assert_array_equal(result.theta[1], learner.theta)
    np.testing.assert_array_equal(result.q[1], learner.q)
    assert not result.policies[:, ~mdp.mask].any()


class Diary(offpac.parts.Critic):
    rows = offpac.parts.Table((40_000, 5))

    def target(self, step):
        t = step.t - 1
        self.rows[t, 0], self.rows[t, 1], self.rows[t, 2] = step.state, step.action, step.reward
        self.rows[t, 3], self.rows[t, 4] = step.next_state, step.terminated
        return 0.0


def test_actions_next_states_and_starts_have_the_right_frequencies():
    P, R, mask, ends = random_arrays(2, 4, 3, masked=True, episodic=True)
    start = np.array([0.5, 0.0, 0.2, 0.3])
    mdp = offpac.MDP.from_arrays(P, R, 0.9, start=start, mask=mask, terminated=ends)
    theta = 8 * np.random.default_rng(0).normal(size=(4, 3))
    frozen = offpac.algorithm("kl", {"actor.step_size": 0, "critic": Diary()})
    runs = Runs.of(frozen, Setting.of(mdp), [0], theta)
    runs.block.simulate(40_000)
    (rows,) = runs.tables["critic.rows"]
    state, action, following = rows[:, [0, 1, 3]].astype(int).T
    np.testing.assert_array_equal(rows[:, 2], R[state, action, following])
    counts = np.zeros(P.shape)
    np.add.at(counts, (state, action, following), 1)
    mu = 0.1 * mask / mask.sum(1, keepdims=True) + 0.9 * softmax(0.1 * theta, mask)
    expected = counts.sum((1, 2), keepdims=True) * mu[..., None] * P
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0], ddof=3).pvalue > 1e-3
    restarts = np.bincount(state[1:][rows[:-1, 4] == 1], minlength=4)
    assert restarts[1] == 0
    assert stats.chisquare(restarts[start > 0], restarts.sum() * start[start > 0]).pvalue > 1e-3


@pytest.mark.parametrize("name", ["kl", "soft"])
def test_a_seed_is_bit_identical_whatever_else_changes(name):
    mdp = random_mdp(3, 6, 2, episodic=True)
    together = offpac.train(mdp, name, 6000, seeds=37, eval_every=1000, workers=1)
    for seeds, workers, every in [(37, 2, 1000), ([2], 1, 1000), ([30, 2, 5], 3, 125)]:
        other = offpac.train(mdp, name, 6000, seeds, every, workers)
        np.testing.assert_array_equal(other.theta, together.theta[list(other.seeds)])
        shared = other.curves.merge(together.curves, on=["seed", "step"])
        assert len(shared) == 7 * len(other.seeds)
        assert (shared.expected_return_x == shared.expected_return_y).all()


def test_curves_are_exact_and_include_the_first_and_last_step():
    mdp = offpac.load_mdp("chain:4")
    result = offpac.train(mdp, "kl", steps=250, seeds=2, eval_every=100, theta=np.zeros((4, 2)))
    assert list(result.curves.columns) == ["seed", "step", "expected_return", "gap"]
    assert result.curves.step.tolist() == [0, 100, 200, 250] * 2
    exact = [
        offpac.evaluate(mdp, p).expected_return for p in (np.full((4, 2), 0.5), result.policies[1])
    ]
    np.testing.assert_allclose(result.curves.expected_return.iloc[[0, -1]], exact, atol=1e-14)
    np.testing.assert_allclose(result.curves.gap + result.curves.expected_return, 0.99**3)


def test_initial_tables_are_the_papers():
    result = offpac.train(offpac.load_mdp("chain:4"), "kl", steps=0, seeds=100)
    for table in (result.theta, result.q):
        assert stats.kstest(table.ravel(), "uniform", (-0.5, 1)).pvalue > 1e-3


def test_a_fixed_behavior_learns_the_chain():
    algorithm = offpac.algorithm("kl", {"behavior": "fixed", "behavior.policy": [0.2, 0.8]})
    result = offpac.train(offpac.load_mdp("chain:4"), algorithm, 500_000, 4)
    assert (result.policies[..., 1] > 0.9).all()


def test_all_rewards_zero():
    mdp = offpac.MDP.from_arrays([[[0, 1]] * 2, [[1, 0]] * 2], [0, 0], 0.9, "state,action,next")
    assert offpac.train(mdp, "soft", 1000, 2).final_return == 0


def test_divergence_is_reported_at_its_step_and_never_averaged():
    mdp, algorithm = offpac.load_mdp("chain:4"), offpac.algorithm("kl", {"critic.step_size": 50})
    with pytest.warns(offpac.OffpacWarning, match="seed 0 at step"):
        result = offpac.train(mdp, algorithm, 5000, 3, eval_every=100)
    assert result.diverged == offpac.train(mdp, algorithm, 5000, 3, eval_every=5000).diverged
    assert np.isnan(result.final_return)
    spoilt = result.curves.step >= result.curves.seed.map(result.diverged)
    pd.testing.assert_series_equal(result.curves.expected_return.isna(), spoilt, check_names=False)
    assert not offpac.train(mdp, algorithm, result.diverged[0] - 1, [0]).diverged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": -1}, "steps must be at least 0"),
        ({"steps": 1.5}, "whole number"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"eval_every": 0}, "eval_every"),
        ({"steps": 1e12, "eval_every": 1}, "past the limit"),
        ({"workers": 0}, "workers"),
        ({"theta": np.zeros((3, 2))}, "theta must have shape"),
        ({"q": np.full((4, 2), np.nan)}, "q must be finite"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.train(offpac.load_mdp("chain:4"), "kl", **arguments)


def test_runs_that_end_below_the_uniform_policy_are_reported(recwarn):
    offpac.train("aliased:shared=false", steps=20_000)
    offpac.train("aliased", steps=0, theta=[[0, 9], [9, 0], [9, 0]])
    assert not recwarn.list
    with pytest.warns(offpac.OffpacWarning, match="below the uniform policy.*share a row of theta"):
        offpac.train("aliased", steps=20_000)


def test_a_run_that_ends_far_from_the_optimum_says_what_to_try():
    with pytest.warns(offpac.OffpacWarning, match="2 of 2 runs .* far from the optimum.*'planner'"):
        offpac.train("chain:120", steps=10, seeds=2, debug=True)


@pytest.mark.parametrize("name", ["q-learning", "sarsa", "expected-sarsa"])
def test_the_textbooks_rules_start_at_zero(name):
    assert not offpac.train("chain:4", name, steps=0, seeds=1, debug=True).q.any()


def circuit(rewards, leaving=0.25):
    """In each state, action 0 goes on round for its reward, and action 1 ends the episode."""
    size, earned = len(rewards), np.r_[0, np.cumsum(rewards)[:-1]]
    P = np.stack([np.roll(np.eye(size), 1, axis=1), np.eye(size)], axis=1)
    R, ends = np.c_[rewards, leaving - earned], (P > 0) & (np.arange(2)[:, None] == 1)
    return offpac.MDP.from_arrays(P, R, 1, start=0, terminated=ends, layout="state,action,next")


@pytest.mark.parametrize("logit", [0, 20, 35, 60])
@pytest.mark.parametrize("rewards", [[0.1, 0.2, -0.3], [0.7, -0.1, -0.6], [1000.1, -0.3, -999.8]])
def test_shaping_rewards_leave_no_rounding_in_the_curves_of_long_episodes(rewards, logit):
    """Whenever an episode ends, it has earned the same."""
    result = offpac.train(circuit(rewards), "kl", 0, 1, theta=[[logit, 0]] * 3, debug=True)
    assert [result.final_return, result.values[0, 0]] == pytest.approx([0.25] * 2, abs=1e-9)
    assert result.series["gap"][0, 0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("rewards", "total"),
    [([1, -1, 0], np.nan), ([0.1, 0.2, -0.3], np.nan), ([1, -2, 0], -np.inf), ([0, 0, 0], 0)],
)
def test_a_learned_policy_that_never_ends_has_its_true_total_or_none(rewards, total):
    result = offpac.train(circuit(rewards), "q-learning", 0, 1, q=[[1, 0]] * 3, debug=True)
    np.testing.assert_equal([result.final_return, result.values[0, 0]], [total] * 2)
    np.testing.assert_equal(result.series["gap"][0, 0], 0.25 - total)
    assert not result.diverged


@pytest.mark.parametrize("seed", range(5))
def test_undiscounted_curves_agree_with_evaluate_where_rewards_have_both_signs(seed):
    P, R, _, ends = random_arrays(seed, episodic=True)
    ends[:, :, :2], R = True, R - 0.3
    P[:, :, 0] += 0.1
    P[4, 0], R[4, 0] = np.eye(5)[4], 0  # a loop that pays nothing
    ends[4, 0] = False
    mdp = offpac.MDP.from_arrays(P / P.sum(-1, keepdims=True), R, 1, terminated=ends)
    for name, start in (("kl", {}), ("q-learning", {"q": [[1, 0]] * 5})):
        result = offpac.train(mdp, name, 0, 1, debug=True, **start)
        truth = offpac.evaluate(mdp, result.policies[0])
        assert result.values[0] == pytest.approx(truth.values)
        assert result.series["gap"][0, 0] == pytest.approx(
            result.optimal_return - truth.expected_return
        )
