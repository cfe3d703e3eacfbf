"""An `Agent` gets all that a preset gets. Few are compiled, and only for two actions."""

import json
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import offpac
import own_agents
from helpers import DATA, same_bits
from offpac import InputError
from offpac.engine import agent_runs, kernels
from offpac.parts import Harmonic, Part
from offpac.training.blocks import checkpoint_of
from offpac.training.job import new_job
from offpac.training.learner import DivergenceError
from offpac.training.plan import Member, make_plan
from offpac.training.settings import RunSettings
from own_agents import Diarist, Plain

pytestmark = pytest.mark.filterwarnings("ignore:.*(far from the optimum|below the uniform)")
CHAIN = offpac.load_mdp("chain:3")
BASE = {"mdp": "chain:3", "algorithm": Plain(), "steps": 200, "seeds": 4}


def same_memory(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def test_q_learning_reaches_the_exact_values_and_is_scored_exactly():
    result = offpac.train(CHAIN, Plain(), 20_000, 3, eval_every=10_000, metrics=["critic_error"])
    best = offpac.solve(CHAIN)
    np.testing.assert_allclose(result.q, [best.q] * 3, atol=1e-9)
    assert result.final_return == pytest.approx(best.expected_return)
    assert result.series["critic_error"][:, -1].max() < 1e-15
    assert (result.algorithm, result.settings) == ("Plain", {"step_size": 0.25, "epsilon": 0.5})
    calls = result.memory["calls"]
    assert (calls.shape, calls.dtype) == ((3, 2, 1, 2), np.int32)
    assert (calls[:, :, 0, 0] == 20_000).all()


def test_a_seed_has_the_same_bits_whatever_else_is_run():
    def train(**options):
        return offpac.train("riverswim", Plain(), 300, **options)

    def chance(tables):  # asking must leave no trace in the memory
        return tables.behavior[0, 0]

    together = train(seeds=5, workers=2, eval_every=7)
    alone = train(seeds=[3], eval_every=100, metrics=[chance], debug=True)
    assert same_memory({k: v[3:4] for k, v in together.memory.items()}, alone.memory)
    assert len(np.unique(together.q[:, 0, 0])) == 5
    assert (alone.series["chance"] > 0).all() and (alone.series["chance"] < 1).all()


def test_it_samples_what_a_preset_samples():
    uniform = offpac.algorithm("q-learning", {"behavior.epsilon": 1.0})
    theirs, ours = (
        offpac.train("garnet:5,actions=2", algorithm, 60, 2, 20, metrics=["regret"], debug=True)
        for algorithm in (uniform, Diarist(length=10**6))
    )
    assert ours.series["regret"][:, -1].min() > 0
    np.testing.assert_array_equal(ours.series["regret"], theirs.series["regret"])


def test_masks_and_horizons_are_obeyed():
    mask = np.array([[1, 0], [1, 1], [0, 1]], bool)
    moves, rewards = np.eye(3)[[[1, 0], [2, 0], [2, 1]]], np.random.default_rng(0).random((3, 2))
    result = offpac.train(offpac.MDP.from_arrays(moves, rewards, 0.5, mask=mask), Plain(), 5000, 2)
    assert not result.policies[:, ~mask].any() and result.series["gap"][:, -1].max() < 1e-12
    short = offpac.load_mdp("chain:3", horizon=4)
    result = offpac.train(short, Plain(), 5000, 2, 5000)
    assert result.final_return == pytest.approx(offpac.solve(short).expected_return)


def test_a_restart_truncates_and_episodes_are_counted():
    result = offpac.train("riverswim", Diarist(), 50, 1, 50, debug=True)
    state, _, _, following, _, truncated, episode_step, mu = result.memory["last"][0].T
    np.testing.assert_array_equal(episode_step, np.arange(50) % 3)
    np.testing.assert_array_equal(truncated, episode_step == 2)
    np.testing.assert_array_equal(state[1:], np.where(truncated, 0, following)[:-1])
    assert (mu == 0.5).all() and "diary" not in result.memory and np.isnan(result.q).all()
    counted = offpac.train(CHAIN, Plain(), 40, 3, 10, clock="episodes")
    assert (counted.memory["calls"][:, 1, 0, 1] == 40).all()
    assert (counted.memory["calls"][:, 1, 0, 0] == counted.series["steps_taken"][:, -1]).all()


def test_schedules_and_groups_of_settings_are_keys():
    class Rates(Part):
        mean: float | Harmonic = Harmonic(patience=1, clock="pair_visits")
        by_state: Harmonic = Harmonic(patience=1, clock="state_visits")

    class Averaging(Diarist):
        rates: Rates = Rates()

        def learn(self, memory, step):
            memory.last[step.state, step.action] = 1 / self.rates.mean
            memory.last[step.state, 2] = 1 / self.rates.by_state

    def misses(tables):
        counts = tables.own["last"][:3]
        return abs(counts[:, :3] - np.c_[tables.visits, tables.visits.sum(1)]).max()

    result = offpac.train(CHAIN, Averaging(), 40, 1, 10, metrics=[misses], debug=True)
    assert result.series["misses"].max() < 1e-12 and result.settings["rates.mean.patience"] == 1
    assert offpac.algorithm(Averaging(), {"rates.mean": 0.5}).rates.mean == 0.5
    with pytest.raises(InputError, match="Did you mean 'length'"):
        offpac.algorithm(Averaging(), {"lenght": 2})


def test_a_sweep_over_fields_compiles_nothing_and_is_compared_and_saved(cli, no_pdf):
    alone = offpac.train(CHAIN, Plain(epsilon=0.9), 200, 4, 100, snapshots=True)
    known = len(kernels._compiled)
    grid = {"grid": {"epsilon": [0.2, 0.9]}, "eval_every": 100, "snapshots": True}
    results = offpac.sweep(BASE | grid, "out")
    assert len(kernels._compiled) == known and same_bits(results[1:], [alone])
    loaded = offpac.load_results("out")[1]
    assert same_memory(loaded.memory, alone.memory) and loaded.memory["calls"].dtype == np.int32
    assert loaded.snapshots["memory.calls"][0, :, 0, 0, 0].tolist() == [0, 100, 200]
    assert json.loads(Path("out/manifest.json").read_text())["format_version"] == 3
    assert "Plain" in Path("out/report.html").read_text("utf-8")
    assert "epsilon" in repr(offpac.compare(results))
    with pytest.raises(InputError, match=r"Unknown axis 'epsilom'\. Did you mean 'epsilon'"):
        offpac.sweep(BASE | {"grid": {"epsilom": [1]}})


def test_an_edit_of_its_code_invalidates_saved_work(cli, no_report):
    source = Path(own_agents.__file__).read_text()
    command = "train chain:3 --algorithm edited:Plain --set epsilon=1 --steps 20 --seeds 1 --debug"
    command += " --out run"
    Path("edited.py").write_text(source)
    assert cli(command).status == 0
    Path("edited.py").write_text("# A comment changes nothing.\n" + source)
    assert cli(command).status == 0
    for old, new in (("0, 0.01,", "0, 0.02,"), ("argmax(1)", "argmin(1)"), ("+= 1\n", "+= 2\n")):
        Path("edited.py").write_text(source.replace(old, new))
        assert "earlier results" in cli(command).err


@pytest.mark.parametrize("agent", [Plain(), Diarist()], ids=["fixed", "growing"])
def test_a_job_resumes_to_the_same_bits_on_another_machine(agent, monkeypatch):
    monkeypatch.setattr(agent_runs, "STRETCH", 16)
    monkeypatch.setattr("offpac.training.model_job.SLICE_SECONDS", 1e-9)
    plan = make_plan(CHAIN, agent, RunSettings(steps=70, seeds=3, eval_every=10), debug=True)
    whole, first = new_job([Member(plan, (0, 1, 2))]), new_job([Member(plan, (0, 1, 2))])
    whole.run(lambda _: None, lambda: False)
    first.run(lambda _: None, lambda: first.block.t > 20)
    (saved,) = first.checkpoint()
    assert 20 < saved["t"] < 70
    second = new_job([Member(pickle.loads(pickle.dumps(plan)), (1, 2))])
    second.resume(checkpoint_of(saved, (1, 2)))
    second.run(lambda _: None, lambda: False)
    for name, array in whole.output()[0].items():
        np.testing.assert_array_equal(second.output()[0][name], array[1:])


def walk(learner, state, steps, curious=False):
    """Steps of the chain, which is deterministic and starts in state 0."""
    for _ in range(steps):
        action = learner.act(state)
        if curious:
            learner.act((state + 1) % 3)
        pair = 2 * state + action
        following, ended = int(CHAIN.next_state[pair]), bool(CHAIN.terminated[pair])
        learner.observe(state, action, CHAIN.reward[pair], following, ended)
        state = 0 if ended or learner.wants_restart else following
    return state


@pytest.mark.parametrize("agent", [Plain(), Diarist(length=2)], ids=["fixed", "growing"])
def test_a_learner_makes_the_updates_of_train_across_a_save(agent, tmp_path):
    learner = offpac.Learner(agent, 3, 2, CHAIN.discount, seed=5, debug=True)
    state = walk(learner, 0, 31)
    learner.save(tmp_path / "saved.npz")
    with pytest.raises(InputError, match="uses your own 'own_agents:"):
        offpac.Learner.load(tmp_path / "saved.npz")
    for other in ("kl", Diarist()):
        with pytest.raises(InputError, match="it was saved with"):
            offpac.Learner.load(tmp_path / "saved.npz", other, debug=True)
    learner = offpac.Learner.load(tmp_path / "saved.npz", agent, debug=True)
    walk(learner, state, 19)
    result = offpac.train(CHAIN, agent, 50, [5], 50, debug=True)
    assert same_memory(learner.memory, {k: v[0] for k, v in result.memory.items()})
    np.testing.assert_array_equal(learner.policy, result.policies[0])


def test_a_question_to_a_learner_leaves_no_trace_and_a_jump_begins_an_episode():
    learner = offpac.Learner(Plain(), 3, 2, 0.9, debug=True)
    walk(learner, 0, 20, curious=True)
    assert learner.memory["calls"][0, 0, 0] == 20
    learner = offpac.Learner(Diarist(), 3, 2, 0.9, debug=True)
    for state in (0, 1, 0):
        learner.observe(state, 1, 0.0, state + 1, False, behavior_probability=0.25)
    assert learner.memory["last"][:3, 6:].tolist() == [[0, 0.25], [1, 0.25], [0, 0.25]]


def test_it_learns_from_a_log_unless_it_needs_episodes():
    rows = {"state": 0, "action": [0, 1] * 20, "reward": [0, 1] * 20, "next_state": 0}
    log = pd.DataFrame(rows).assign(terminated=True)
    assert offpac.fit(log, Plain(), discount=0.9).policy[0].tolist() == [0, 1]
    with pytest.raises(InputError, match="learns from whole episodes"):
        offpac.fit(log, Diarist(), discount=0.9)


class Picky(gymnasium.Env):
    """One step, in which the last action would pay most but is never allowed."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        return 1, float(action) - 3, True, False, {}


def test_it_learns_live_with_masks_but_not_from_continuous_observations():
    result = offpac.train(Picky(), Plain(), 150, 1, 150, discount=0.9, episodes=30, debug=True)
    assert result.final_return == -2 and result.policies[0, 0].tolist() == [0, 1, 0]
    assert result.memory["calls"][0, :, 0, 0].tolist() == [150, 150]
    with pytest.raises(InputError, match="observations are continuous"):
        offpac.train("gym:CartPole-v1", Plain(), 10, discount=0.9)


def test_check_speaks_of_the_model_alone():
    found = offpac.check(CHAIN, Plain())
    assert not found.covered and list(found.assumptions) == ["4.4"] and "agent" in str(found)


def test_nan_in_memory_is_a_divergence_of_that_run_alone():
    class Fragile(Plain):
        def init(self, setting):
            return Plain.init(self, setting) | {"doomed": np.array([self.rng.uniform() < 0.5])}

        def learn(self, memory, step):
            if memory.doomed[0] and step.t == 12:
                memory.q[:] = np.nan

    with pytest.warns(offpac.OffpacWarning, match="diverged to NaN"):
        result = offpac.train(CHAIN, Fragile(), 30, 6, 10, debug=True)
    doomed = result.memory["doomed"][:, 0]
    assert 0 < doomed.sum() < 6 and result.diverged == dict.fromkeys(np.flatnonzero(doomed), 20)
    np.testing.assert_array_equal(np.isnan(result.series["gap"]), doomed[:, None] * [0, 0, 1, 1])


class Drawing(Plain):
    """It draws from weights that turn to NaN at step 12, in memory or only in a copy of them."""

    kept: bool = True

    def learn(self, memory, step):
        weights = memory.q[0] if self.kept else memory.q[0].copy()
        if step.t == 12:
            weights[:] = np.nan
        self.rng.categorical(weights)


def test_a_draw_from_nan_is_a_divergence_only_if_memory_holds_it():
    with pytest.warns(offpac.OffpacWarning, match="diverged to NaN"):
        assert offpac.train(CHAIN, Drawing(), 30, 2, 10, debug=True).diverged == {0: 12, 1: 12}
    with pytest.raises(DivergenceError, match="12"):
        walk(offpac.Learner(Drawing(), 3, 2, 0.9, debug=True), 0, 20)
    with pytest.raises(InputError, match="need finite numbers"):
        offpac.train(CHAIN, Drawing(kept=False), 30, 2, 10, debug=True)


@pytest.mark.parametrize("preset", ["double-q", "n-step-sarsa", "reinforce", "planner"])
def test_a_built_in_agent_learns_a_table_in_place_of_features_only_if_asked(preset, tmp_path):
    with pytest.raises(InputError, match=r"its own features.*critic\.features to 'table'"):
        offpac.train("baird", preset, 5, 1, debug=True)
    table = offpac.algorithm(preset, {"critic.features": "table"})
    assert offpac.train("baird", table, 5, 1, debug=True).policies.shape == (1, 7, 2)
    offpac.Learner(table, 3, 2, 0.9, debug=True).save(tmp_path / "saved.npz")
    assert offpac.Learner.load(tmp_path / "saved.npz", debug=True).steps == 0
    with pytest.raises(InputError, match=r"critic\.features can only be 'table'"):
        offpac.algorithm(preset, {"critic.features": "random:4"})


@pytest.mark.parametrize("value", ["none", None, 0.5, Harmonic()])
def test_a_group_of_settings_cannot_be_taken_away(value):
    with pytest.raises(InputError, match="critic is a group of settings"):
        offpac.algorithm("double-q", {"critic": value})


def test_runs_and_names_never_share_an_array():
    shared = np.zeros((3, 2))

    class Sharing(Plain):
        def init(self, setting):
            return Plain.init(self, setting) | {"q": shared, "other": shared}

    result = offpac.train(CHAIN, Sharing(), 100, 2, 100, q=0.5, debug=True, snapshots=True)
    assert (result.snapshots["q"][:, 0] == 0.5).all() and (result.q[0] != result.q[1]).any()
    assert not shared.any() and not result.memory["other"].any()


def writing(*chances):
    def probabilities(self, memory, step, out):
        out[0], out[1] = chances

    return probabilities


def misspelt(self, memory, step):
    memory.qq[0] = 1


def mistyped(self, memory, step):
    memory.q[0] = self.epsilom


def too_early(self, memory, step, out):
    out[step.action] = 1


def rebinding(self, memory, step):
    memory.whim += 1


def counting(self, memory, step):
    self.epsilon = 0


def scribbling(self, memory):
    memory.q[0] = 1


MISTAKES = [
    ({"init": lambda self, setting: np.zeros(3)}, "init must return a dict of arrays"),
    ({"init": lambda self, setting: {"n": 0}}, "'n', which is 0 and not a NumPy array"),
    ({"init": lambda self, setting: {"a b": np.ones(1)}}, "cannot follow `memory.`"),
    ({"init": lambda self, setting: {"q": np.array(["a"])}}, "whose dtype is"),
    ({"init": lambda self, setting: {"q": np.full(1, np.nan)}}, "holds NaN"),
    ({"init": lambda self, setting: setting.n_sates}, "init raised AttributeError"),
    ({"learn": lambda self, step: None}, r"learn must take \(self, memory, step\)"),
    ({"learn": misspelt}, "Unknown array in memory: 'qq'. Did you mean 'q'"),
    ({"learn": mistyped}, "Unknown attribute of Mine: 'epsilom'. Did you mean 'epsilon'"),
    ({"learn": rebinding}, "memory.whim cannot be replaced"),
    ({"learn": counting}, "cannot assign to self.epsilon.*memory"),
    ({"restrat": misspelt}, "Did you mean 'restart'"),
    ({"probabilities": too_early}, "Unknown entry of `step` in probabilities: 'action'"),
    ({"probabilities": lambda self, memory, step, out: [1, 0]}, "must write into `out`"),
    ({"probabilities": writing(np.nan, 1)}, "at step 1 in state 0, gave .* not all finite"),
    ({"probabilities": writing(-1, 2)}, "of which one is negative"),
    ({"probabilities": writing(0.9, 0)}, "sum to 0.9 and not to 1"),
    ({"probabilities": writing(0.5, 0.5)}, "action 1 is not available there"),
    ({"policy": lambda self, memory: memory.q.argmax(1)}, r"shape \(2, 2\).*returned shape \(2,\)"),
    ({"policy": lambda self, memory: 2.0 * memory.mask}, "policy, at step 0 .* sum to 2"),
    ({"policy": lambda self, memory: np.full((2, 2), 0.5)}, "action 1 is not available there"),
    ({"policy": lambda self, memory: memory.qq}, "Did you mean 'q'"),
    ({"policy": scribbling}, "read-only. Only probabilities, restart and learn may write"),
    ({"values": lambda self, memory: None}, "values must return an array"),
]


@pytest.mark.parametrize(("methods", "message"), MISTAKES, ids=[m for _, m in MISTAKES])
def test_a_mistake_names_its_line(methods, message):
    mask = [[True, False], [True, True]]
    mdp = offpac.MDP.from_arrays(np.full((2, 2, 2), 0.5), np.eye(2), 0.5, start=0, mask=mask)
    agent = type("Mine", (Plain,), methods | {"__module__": __name__})()
    with pytest.raises(InputError, match=rf"test_agents.py, line \d+: .*{message}"):
        offpac.train(mdp, agent, 5, 1, debug=True)


def test_an_index_out_of_range_names_its_line():
    class Careless(offpac.parts.Agent):
        def init(self, setting):
            return {"seen": np.zeros(2)}

        def probabilities(self, memory, step, out):
            out[1] = 1.0

        def learn(self, memory, step):
            memory.seen[step.t] += 1

        def policy(self, memory):
            return np.full((3, 2), 0.5)

    line = Careless.learn.__code__.co_firstlineno + 1
    with pytest.raises(InputError, match=f"test_agents.py, line {line}: IndexError"):
        offpac.train(CHAIN, Careless(), 10, 1)


def test_what_cannot_apply_is_refused():
    class Unfinished(offpac.parts.Agent):
        init = Plain.init

    class Gambler(Plain):
        def init(self, setting):
            return {"q": np.random.rand(3, 2)}

    for agent, options, message in [
        (Unfinished(), {}, r"must define the method probabilities\(self, memory, step, out\)"),
        (Gambler(), {}, "Use self.rng"),
        (Plain, {}, r"Add \(\)"),
        (Plain(epsilon=Harmonic(clock="pair_visits")), {}, "epsilon cannot use the clock"),
        (Diarist(), {"metrics": ["critic_error"]}, "needs action values"),
        (Diarist(), {"q": 1.0}, "no use for an initial q"),
    ]:
        with pytest.raises(InputError, match=message):
            offpac.train(CHAIN, agent, 5, 1, debug=True, **options)


def test_the_first_files_of_agents_still_open():
    (result,) = offpac.load_results(DATA / "agent-v3/results")
    learner = offpac.Learner.load(DATA / "agent-v3/learner.npz", Plain(), debug=True)
    assert learner.steps == 30 and result.memory["calls"][0, :, 0, 0].tolist() == [30, 30]
    assert same_memory(learner.memory, {k: v[0] for k, v in result.memory.items()})
