"""Runs that are counted in episodes, and their regret."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import offpac
from offpac.errors import InputError
from offpac.experiments import tasks
from offpac.experiments.expansion import make_experiment
from offpac.store.checkpoints import Checkpoints
from offpac.training import model_job
from offpac.training.plan import Member

pytestmark = pytest.mark.filterwarnings("ignore::offpac.errors.OffpacWarning")
RIVER = offpac.load_mdp("riverswim:3", horizon=6, discount=1)
EXPERIMENT = {"mdp": "chain:4", "algorithm": "q-learning", "steps": 40, "seeds": 2}
BY_EPISODES = EXPERIMENT | {"clock": "episodes", "eval_every": 10, "metrics": ["regret"]}


class Wanderer(offpac.parts.Agent):
    """Acts at random, and sums each pair's rewards as its q."""

    longest: int = 1000
    spoils_at: int = 0

    def init(self, setting):
        return {"q": np.zeros(setting.mask.shape), "state": np.zeros(1, int)}

    def probabilities(self, memory, step, out):
        out[:] = np.nan if np.isnan(memory.q[0, 0]) else 1 / step.n_actions

    def restart(self, memory, step):
        return step.episode_step + 1 == self.longest

    def learn(self, memory, step):
        memory.q[step.state, step.action] += step.reward
        memory.state[0] = step.next_state
        if step.t == self.spoils_at:
            memory.q[0, 0] = np.nan

    def policy(self, memory):
        return np.eye(memory.q.shape[1])[memory.q.argmax(1)]


def greedy_on(q):
    """Q-learning that never tries an action that starts far below another."""
    return {"algorithm": offpac.algorithm("q-learning", {"behavior.epsilon": 0.0}), "q": q}


def assert_same_runs(mdp, algorithm, count, **settings):
    """Each seed's run by episodes is the run by steps that is evaluated at the same moments."""
    result = offpac.train(mdp, algorithm, count, 2, count // 4, clock="episodes", **settings)
    assert result.steps.tolist() == list(range(0, count + 1, count // 4))
    for row, steps in enumerate(result.series["steps_taken"]):
        other = offpac.train(mdp, algorithm, steps[-1], [row], eval_at=steps, **settings)
        np.testing.assert_array_equal(other.q[0], result.q[row])
        np.testing.assert_array_equal(other.theta[0], result.theta[row])
        for name, values in other.series.items():
            np.testing.assert_array_equal(values[0], result.series[name][row])
    return result


def test_a_run_by_episodes_is_the_run_by_steps():
    result = assert_same_runs("chain:4", "q-learning", 4000, metrics=["regret", "critic_error"])
    assert len(set(result.series["steps_taken"][:, -1])) == 2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("auto", {"behavior.restart": 0.2}),
        ("sarsa", {}),
        ("kl", {"critic": "exact", "critic.interval": 7}),
        ("kl", {"replay.updates": 2}),
        ("planner", {}),
    ],
)
def test_so_it_is_with_restarts_held_steps_refreshes_and_replay(name, settings):
    assert_same_runs("chain:4", offpac.algorithm(name, settings), 12, debug=True)


def test_so_it_is_for_an_agent():
    result = assert_same_runs("chain:4", Wanderer(longest=2), 4000, metrics="regret")
    steps = result.series["steps_taken"][:, -1]
    assert ((steps > 4000) & (steps < 8000)).all()


def test_so_it_is_in_a_live_environment_whose_time_limit_ends_episodes():
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=3)
    result = assert_same_runs(env, "q-learning", 20, live=True, episodes=30, debug=True)
    steps = result.series["steps_taken"][:, -1]
    assert ((steps > 40) & (steps <= 60)).all()  # the nearest hole is two steps away


def test_episodes_are_as_long_as_the_horizon_unless_they_are_restarted():
    result = offpac.train(RIVER, "q-learning", seeds=1, clock="episodes", metrics="regret")
    assert result.steps.tolist() == list(range(1001))
    np.testing.assert_array_equal(result.series["steps_taken"][0], 6 * result.steps)
    hasty = offpac.algorithm("auto", {"behavior.restart": 1.0})
    result = offpac.train(RIVER, hasty, 9, 1, clock="episodes", debug=True)
    np.testing.assert_array_equal(result.series["steps_taken"][0], result.steps)


def test_regret_of_a_fixed_action_is_what_each_episode_falls_short_by():
    best = offpac.solve(RIVER).expected_return
    left = greedy_on(np.tile([0.0, -1.0], (18, 1)))
    result = offpac.train(RIVER, steps=50, seeds=1, clock="episodes", metrics="regret", **left)
    np.testing.assert_allclose(result.series["regret"][0], result.steps * (best - 6 * 5))


def test_where_moves_are_certain_regret_is_the_best_returns_less_the_rewards():
    sea = offpac.load_mdp("deepsea:3", discount=1)
    result = offpac.train(sea, Wanderer(), 100, 2, clock="episodes", metrics="regret")
    earned = result.memory["q"].sum((1, 2))
    np.testing.assert_allclose(result.series["regret"][:, -1], 100 * 0.99 - earned)


def test_under_the_average_it_is_the_best_gains_less_the_rewards_and_a_bias():
    stay_or_cross = {
        0: {0: [(1.0, 0, 1.0, False)], 1: [(1.0, 1, 0.0, False)]},
        1: {0: [(1.0, 1, 3.0, False)], 1: [(1.0, 0, 2.0, False)]},
    }
    mdp = offpac.load_mdp(stay_or_cross, average=True, start=0)
    result = offpac.train(mdp, Wanderer(), 500, 6, 500, metrics="regret")
    earned, last = result.memory["q"].sum((1, 2)), result.memory["state"][:, 0]
    gain, bias = 3, np.array([0, 3])
    np.testing.assert_allclose(result.series["regret"][:, -1], 500 * gain - earned - bias[last])


def test_regret_is_the_sum_of_the_gaps_of_the_episodes_policies_in_expectation():
    def behaviors_gap(tables):
        values = np.zeros(3)
        for policy in tables.behavior.reshape(6, 3, 2)[::-1]:
            values = (policy * (rewards + moves @ values)).sum(1)
        return best - values[0]

    left, right = np.eye(3)[[0, 0, 1]], [[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0, 0.7, 0.3]]
    moves, rewards = np.stack([left, right], 1), np.array([[5, 0], [0, 0], [0, 3000]])
    best, metrics = offpac.solve(RIVER).expected_return, ["regret", behaviors_gap]
    algorithm = offpac.algorithm("q-learning", {"behavior.epsilon": 0.7})
    result = offpac.train(RIVER, algorithm, 2000, 1, 1, clock="episodes", metrics=metrics)
    surprises = np.diff(result.series["regret"][0]) - result.series["behaviors_gap"][0, :-1]
    stderr = surprises.std() / np.sqrt(len(surprises))
    assert abs(surprises.mean()) < 3 * stderr < 0.1 * result.series["behaviors_gap"].mean()


@pytest.mark.parametrize(
    ("mdp", "settings", "message"),
    [
        ("riverswim", {}, "never end.*horizon"),
        ("chain:4", {"algorithm": "exact-gradient"}, "no episodes"),
        ("chain:4", {"clock": "episode"}, "Did you mean 'episodes'"),
        ("chain:4", {"metrics": {"steps_taken": len}}, "is taken"),
    ],
)
def test_what_cannot_be_counted_is_refused(mdp, settings, message):
    with pytest.raises(InputError, match=message):
        offpac.train(mdp, **{"clock": "episodes"} | settings)


def test_a_behavior_that_never_ends_its_episode_is_refused():
    stay_or_leave = {0: {0: [(1.0, 0, 0.0, False)], 1: [(1.0, 0, 1.0, True)]}}
    mdp = offpac.load_mdp(stay_or_leave, discount=0.9)
    with pytest.raises(InputError, match=r"Episode 1 .* after 1,000,000 steps.*horizon"):
        offpac.train(mdp, clock="episodes", **greedy_on([[0.0, -1.0]]))


def test_a_diverged_run_is_blank_from_its_own_step_on():
    wild = offpac.algorithm("q-learning", {"critic.step_size": 1e30})
    result = offpac.train(RIVER, wild, 60, 1, 1, clock="episodes", debug=True)
    np.testing.assert_array_equal(
        np.isnan(result.series["gap"][0]), 6 * result.steps >= result.diverged[0]
    )


def test_an_agent_that_diverges_in_an_episode_is_not_waited_for():
    result = offpac.train(
        RIVER, Wanderer(spoils_at=20), 9, 1, 1, clock="episodes", metrics="regret"
    )
    assert np.isnan(result.series["gap"][0]).tolist() == [False] * 4 + [True] * 6


@pytest.mark.parametrize("algorithm", ["q-learning", Wanderer()], ids=["parts", "agent"])
def test_a_sweep_resumes_to_the_same_bits(algorithm, tmp_path, monkeypatch, computed, no_report):
    experiment = BY_EPISODES | {"algorithm": algorithm}
    whole = offpac.sweep(experiment)[0]
    (cell,) = make_experiment(experiment, "sweep").cells
    with monkeypatch.context() as patch:  # so that a leg ends in the middle of an episode
        patch.setattr(model_job, "SLICE_SECONDS", 1e-9)
        patch.setattr("offpac.training.clocks._STRIDE", 7)
        legs = tasks.legs([Member(cell.plan, (1,))], None, seconds=0)
        (saved,) = next(
            own for own, _ in legs if own[0]["episodes"] > 11 and own[0]["now.episode_step"]
        )
    store = Checkpoints(tmp_path)
    store.claim()
    store.save(cell.key, saved, False)
    computed.clear()
    resumed = offpac.sweep(experiment, tmp_path)[0]
    assert sorted(computed) == [(0, 0), (1, int(saved["t"]))]
    pd.testing.assert_frame_equal(resumed.curves, whole.curves, check_exact=True)
    pd.testing.assert_frame_equal(offpac.load_results(tmp_path)[0].curves, whole.curves)
    with pytest.raises(InputError, match="had clock = 'episodes'"):
        offpac.sweep(experiment | {"clock": "steps"}, tmp_path)


def test_figures_and_comparisons_say_episodes():
    results = offpac.sweep(BY_EPISODES | {"grid": {"discount": [0.9, 0.99]}})
    for drawn in (results, results.curves, results[0].curves):
        assert offpac.plot_curves(drawn, "regret").get_xlabel() == "episode"
    found = offpac.compare(results, metric="regret", threshold=1e9)
    assert found.figure().axes[0].get_xlabel() == "episode"
    assert "Median episodes" in found.latex()


@pytest.mark.uncompiled
def test_clocks_share_no_axes():
    variants = [{"name": "a"}, {"name": "b", "clock": "episodes"}]
    results = offpac.sweep(EXPERIMENT | {"seeds": 1, "variants": variants})
    assert "data:image/png" in results._repr_html_()  # which has a panel for each
    for mixed in (results, results.curves):
        with pytest.raises(InputError, match=r"steps, and .*episodes"):
            offpac.plot_curves(mixed)
    with pytest.raises(InputError, match="same `clock`"):
        offpac.compare(results)


@pytest.mark.uncompiled
def test_the_command_line(cli, no_report):
    words = "train riverswim --horizon 4 --algorithm q-learning --clock episodes --steps 5"
    assert cli(f"{words} --seeds 1 --out run --json").json["clock"] == "episodes"
    assert json.loads(Path("run/manifest.json").read_text())["format_version"] == 3
    assert offpac.load_results("run")[0].series["steps_taken"][0, -1] == 20


def test_stored_runs_by_episodes_open():
    """They are five episodes of `q-learning` on `riverswim` with a horizon of 4."""
    (result,) = offpac.load_results(Path(__file__).parents[1] / "data" / "results-episodes-v3")
    assert result.clock == "episodes"
    np.testing.assert_array_equal(result.series["steps_taken"], [4 * np.arange(6)] * 2)
