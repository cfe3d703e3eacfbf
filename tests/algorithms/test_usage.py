"""A part gets the true value of whatever it reads, however it reads it, or a refusal."""

import math
import textwrap

import numba
import numpy as np
import pytest

import offpac
from helpers import random_mdp, softmax
from offpac import parts
from offpac.algorithms.setting import Setting
from offpac.algorithms.step import Step
from offpac.algorithms.usage import tables_read
from offpac.engine.runs import Runs
from offpac.engine.steps import advance
from offpac.metrics.catalog import METRICS
from offpac.parts import Actor, Behavior, Critic, Decay, Table

CHAIN = offpac.load_mdp("chain:4")


@numba.njit
def jitted_ratio(step):
    return step.rho


def part_from(base, body, **settings):
    """As `exec` makes it: with no file, and no module."""
    scope = {name: getattr(parts, name) for name in parts.__all__}
    scope |= {"np": np, "math": math, "jitted_ratio": jitted_ratio}
    exec(f"class Mine({base}):\n{textwrap.indent(body, '    ')}", scope)
    return scope["Mine"](**settings)


def critic_of(value, more="", **settings):
    body = f"{more}\ndef target(self, step):\n    return {value}"
    return part_from("Critic", body, step_size=1, **settings)


def first_target(critic, preset="kl", debug=True):
    """The target at a first step, with pi = 1/2 and mu = 1/4."""
    algorithm = offpac.algorithm(preset, {"critic": critic})
    learner = offpac.Learner(algorithm, 2, 2, 0.5, theta=0, q=0, debug=debug)
    learner.observe(0, 1, 3.0, 1, False, behavior_probability=0.25)
    learner.observe(1, 1, 0.0, 1, False, behavior_probability=0.25)
    return learner.q[0, 1]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("getattr(step, 'rho')", 2),
        ("sum(getattr(step, name) for name in ('rho', 'mu'))", 2.25),
        ("(lambda given: given.rho)(step)", 2),
        ("step._asdict()['log_pi'][0]", -math.log(2)),
        ("[step.tempered[b] for b in range(2)][0]", 0.5),
        ("jitted_ratio(step)", 2),
        ("getattr(self, 'ratio')(of=step)", 2),
        ("getattr(self, 'RATIO'.lower())(step) * getattr(self, 'SIZE'.lower())", 10),
        ("self.rule(step)", 2),
        ("step.pair_visits + 0 * step.next_action", 1),
        ("[step][0].next_action", 1),
    ],
)
def test_a_read_gets_its_true_value(value, expected):
    more = "size: float = 5\nrule: object = None\ndef ratio(self, of):\n    return of.rho"
    critic = critic_of(value, more, rule=lambda step: step.rho)
    assert first_target(critic, "natural") == pytest.approx(expected)


def scaled(part, step):
    return part.size * step.rho


def test_a_helper_may_be_given_the_part():
    class Scaled(Critic):
        size: float = 5

        def target(self, step):
            return scaled(self, step)

    assert first_target(Scaled(step_size=1), "natural") == 10


def test_compiled_reads_get_their_true_values():
    value = "getattr(step, 'rho') + [step][0].log_pi[0] + step.pair_visits * step.next_action"
    assert first_target(critic_of(value), "natural", debug=False) == pytest.approx(3 - math.log(2))


@pytest.mark.parametrize(
    ("preset", "value", "debug", "message"),
    [
        ("kl", "step.next_q[getattr(step, 'NEXT_ACTION'.lower())]", True, "entry plainly"),
        ("kl", "getattr(step, 'NEXT_ACTION'.lower()) == 0", True, "entry plainly"),
        ("kl", "getattr(step, 'RHO'.lower(), 1.0) * 2", True, "entry plainly"),
        ("kl", f"2 * step[{Step._fields.index('rho')}]", True, "entry plainly"),
        ("kl", "eval('step.tempered[0]')", True, "entry plainly"),
        ("q-learning", "print(step) or getattr(step, 'PI'.lower())[0]", True, "entry plainly"),
        ("natural", "1.0 * ([step][0][24] == 0)", False, "entry plainly"),
        ("q-learning", "getattr(step, 'pi')[0]", True, "no softmax policy"),
        ("q-learning", "step._asdict()['pi'][0]", True, "no softmax policy"),
        ("on-policy", "np.sum(step._asdict()['tempered'])", True, "inverse_temperature"),
    ],
)
def test_what_has_no_true_value_is_refused(preset, value, debug, message):
    with pytest.raises(offpac.InputError, match=message):
        first_target(critic_of(value), preset, debug)


def test_a_printed_step_is_true_and_changes_nothing(capsys):
    assert first_target(critic_of("print(step) or step.reward"), "natural") == 3
    assert "rho=np.float64(2.0)" in capsys.readouterr().out
    assert first_target(critic_of("print(step) or step.reward"), "q-learning") == 3


@pytest.mark.parametrize(
    ("preset", "value", "expected"),
    [
        ("q-learning", "math.pi", math.pi),
        ("q-learning", "self.rho + self.tempered + self.next_action", 6),
        ("q-learning", "step._asdict()['reward'] + np.pi", 3 + math.pi),
        ("q-learning", "1.0 * ('pi' == 'trace')", 0),
        ("kl", "np.max(step.q) + (self.random(step, 0) < 1)", 1),
    ],
)
def test_a_name_that_belongs_to_something_else_is_no_read(preset, value, expected):
    critic = critic_of(value, "rho: float = 1\ntempered: float = 2\nnext_action: int = 3")
    assert first_target(critic, preset) == pytest.approx(expected)


def test_fit_refuses_only_for_what_is_read_from_step(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("state,action,reward,next_state,terminated\na,x,1,a,1\na,y,2,a,1\n")

    def fitted(value):
        critic = critic_of(value, "mu: float = 1\nepisode_step: int = 0")
        return offpac.fit(log, offpac.algorithm("q-learning", {"critic": critic}), discount=0.9)

    assert fitted("self.mu * step.reward + self.episode_step").policy[0].tolist() == [0, 1]
    for value, message in [
        ("getattr(step, 'mu')", "behavior_probability"),
        ("[step][0].episode_step", "whole episodes"),
        ("print(step) or 0", "critic Mine prints"),
    ]:
        with pytest.raises(offpac.InputError, match=message):
            fitted(value)


@pytest.mark.parametrize(
    ("base", "body", "overrides", "message"),
    [
        ("Behavior", "def probabilities(self, step, out):\n    out[step.action] = 1", {}, "line 3"),
        ("Sarsa", "def begin_episode(self, step):\n    step.next_action", {}, "no `next_action`"),
        (
            "Natural",
            "def update(self, step):\n    getattr(step, 'next_action')",
            {},
            "only a critic",
        ),
        (
            "Behavior",
            "def probabilities(self, step, out):\n    out[:] = step.weight",
            {"regularizer.weight.clock": "pair_visits"},
            "reads `weight` before the action",
        ),
        (
            "Natural",
            "def begin_episode(self, step):\n    self.step_size",
            {"actor.step_size.clock": "pair_visits"},
            "before the action is known",
        ),
        ("Schedule", "n = Table('run')\ndef value(self, n):\n    return self.n[0]", {}, "share"),
    ],
)
def test_a_read_that_comes_too_early_is_refused(base, body, overrides, message):
    roles = {"Behavior": "behavior", "Sarsa": "critic", "Natural": "actor"}
    changes = {roles.get(base, "actor.step_size"): part_from(base, body)}
    with pytest.raises(offpac.InputError, match=message):
        offpac.algorithm("kl", changes | overrides)


class Witness(Critic):
    """Sums all that it sees, but q, so that its table does not depend on when it is called."""

    by_steps: float = Decay(exponent=1)
    by_state: float = Decay(exponent=1, clock="state_visits")
    by_pair: float = Decay(exponent=1, clock="pair_visits")
    seen = Table("pair")
    calls = Table("run")

    def total(self, step):
        clocks = step.t + step.episode_step + step.state_visits + 2 * step.pair_visits
        rates = step.weight + self.by_steps + self.by_state + self.by_pair + self.random(step, 0)
        here = step.theta[0] + step.pi[0] + step.log_pi[0] + step.tempered[0] + step.rho + step.mu
        there = step.next_theta[1] + step.next_pi[1] + step.next_log_pi[1]
        return clocks + rates + here + there + self.calls[0]

    def begin_episode(self, step):
        self.calls[0] = 0

    def target(self, step):
        self.calls[0] += 1
        return self.total(step)

    def update(self, step):
        self.seen[step.state, step.action] += self.total(step)


class LateWitness(Witness):
    def target(self, step):
        self.calls[0] += 1
        return self.total(step) + 0 * step.next_action


class Rewarded(Actor):
    def direction(self, step, out):
        out[step.action] = step.reward


def witnessed(critic, clock, groups=None, debug=True):
    changes = {"critic": critic, "actor": Rewarded(step_size=0.3, groups=groups)}
    changes["regularizer.weight"] = Decay(exponent=0.5, clock=clock)
    setting = Setting.of(random_mdp(1, 4, 2, episodic=True))
    runs = Runs.of(offpac.algorithm("kl", changes), setting, [0], debug=debug)
    advance(runs.block, 150)
    while runs.field("episode_step")[0]:
        advance(runs.block, 1)
    return runs.q, runs.tables["critic.seen"]


@pytest.mark.parametrize(
    ("clock", "groups", "debug"),
    [("steps", None, True), ("state_visits", [0, 0, 1, 1], True), ("pair_visits", None, False)],
)
def test_a_deferred_critic_sees_what_any_other_does(clock, groups, debug):
    late = witnessed(LateWitness(step_size=0.5), clock, groups, debug)
    np.testing.assert_allclose(late, witnessed(Witness(step_size=0.5), clock, groups), rtol=1e-10)


class Following(Critic):
    following = Table("state", fill=-1)

    def target(self, step):
        return step.next_pi[0]

    def update(self, step):
        self.following[step.state] = step.next_action


def test_update_gets_the_action_that_was_taken(tmp_path):
    actions = np.random.default_rng(0).integers(2, size=30)
    algorithm = offpac.algorithm("kl", {"critic": Following()})
    learner = offpac.Learner(algorithm, 31, 2, 0.5, debug=True)
    for state, action in enumerate(actions):
        learner.observe(state, action, 0.0, state + 1, False)
    learner.save(tmp_path / "learner.npz")
    with np.load(tmp_path / "learner.npz") as saved:
        assert saved["critic.following"].ravel()[:30].tolist() == [*actions[1:], -1]


@pytest.mark.parametrize("has_rows", [True, False])
def test_a_waiting_critic_is_saved_and_loaded(tmp_path, has_rows):
    changes = {"critic": Following(step_size=1), "actor": Rewarded(step_size=1)}
    algorithm, path = offpac.algorithm("kl", changes), tmp_path / "learner.npz"
    learner = offpac.Learner(algorithm, 2, 2, 0.5, theta=0, debug=True)
    learner.observe(1, 0, 1.0, 1, False)
    learner.save(path)
    with np.load(path) as saved:
        arrays = {k: v for k, v in saved.items() if has_rows or not k.endswith(("held.pi", "_pi"))}
    np.savez(path, **arrays, **{"now.row": [1]})  # version 1 has that in place of the rows
    loaded = offpac.Learner.load(path, algorithm, debug=True)
    loaded.observe(1, 1, 0.0, 0, False)
    assert loaded.q[1, 0] == pytest.approx(0.5 if has_rows else softmax(learner.theta[1])[0])


class Counting(Actor):
    count = Table("run")

    def direction(self, step, out):
        self.count[0] += 1
        out[0] = self.count[0]


def test_any_hook_may_write_its_own_tables():
    assert offpac.check_part(Counting()) is None
    algorithm = offpac.algorithm("uncorrected", {"actor": Counting(step_size=1)})
    assert offpac.train(CHAIN, algorithm, 10, 1, theta=0, debug=True).theta.sum() == 55


class Alternating(Behavior):
    turn = Table("run")

    def probabilities(self, step, out):
        self.turn[0] += 1
        out[int(self.turn[0]) % 3 % 2] = 1


def test_a_metric_does_not_disturb_a_behavior_that_writes():
    algorithm = offpac.algorithm("natural", {"behavior": Alternating()})
    plain, measured = (
        offpac.train(CHAIN, algorithm, 40, 1, metrics=metrics, debug=True)
        for metrics in ([], [lambda tables: tables.behavior[0, 0]])
    )
    np.testing.assert_array_equal(plain.q, measured.q)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (METRICS["regret"], {"visits"}),
        (METRICS["mismatch"], {"behavior_distribution"}),
        (METRICS["critic_error"], set()),
        (lambda tables: tables.softened(False).visits, {"visits"}),
        (lambda tables: tables.mdp.visits, set()),
    ],
)
def test_the_tables_that_a_metric_reads(metric, expected):
    assert tables_read([metric], ("visits", "behavior_distribution")) == expected


def test_a_learner_saved_without_its_softmaxes_loads(tmp_path):
    path, seen = tmp_path / "learner.npz", critic_of("step.reward")
    offpac.Learner(offpac.algorithm("natural", {"critic": seen}), 2, 2, 0.5, theta=0).save(path)
    lost = critic_of("[step][0].log_pi[0] + [step][0].tempered[0]")
    learner = offpac.Learner.load(path, offpac.algorithm("natural", {"critic": lost}), debug=True)
    learner.observe(0, 1, 0.0, 1, False)
    assert learner.q[0, 1] == pytest.approx(0.5 - math.log(2))


def test_a_metric_may_read_visits_by_any_route():
    metrics = {"total": lambda tables: getattr(tables, "VISITS".lower()).sum()}
    result = offpac.train(CHAIN, "kl", 10, 1, metrics=metrics, debug=True)
    assert result.curves["total"].iloc[-1] == 10
