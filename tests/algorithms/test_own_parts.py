"""Parts written as a user would write them."""

import linecache
import math

import numpy as np
import pytest

import offpac
from helpers import random_mdp
from offpac.parts import Actor, Behavior, Critic, Regularizer, Schedule, Table

CHAIN = offpac.load_mdp("chain:4")


class CopiedActor(Actor):
    bound: float = 1 / (1 - 0.99)

    def direction(self, step, out):
        size = step.rho * min(max(step.q[step.action], -self.bound), self.bound)
        for b in range(step.n_actions):
            out[b] = size * (step.one_hot[b] - step.pi[b])


def test_a_copy_of_algorithm_1_gives_the_same_bits():
    mine = offpac.train(CHAIN, offpac.algorithm("kl", {"actor": CopiedActor()}), 20_000, 5)
    np.testing.assert_array_equal(mine.theta, offpac.train(CHAIN, "kl", 20_000, 5).theta)


class Halving(Schedule):
    first: float = 0.5
    every = 10  # not annotated, so a constant rather than a hyperparameter

    def value(self, n):
        return self.first * 0.5 ** math.floor(n / self.every)


class Moody(Behavior):
    boldness: float = 0.5
    bold = Table("run")

    def begin_episode(self, step):
        self.bold[0] = self.random(step, 0) < self.boldness

    def probabilities(self, step, out):
        out[:] = step.mask / step.n_available if self.bold[0] else step.pi

    def wants_restart(self, step):
        return step.episode_step >= 3


class Averaging(Critic):
    total = Table("pair")

    def mean_reward(self, step):
        return (self.total[step.state, step.action] + step.reward) / step.pair_visits

    def target(self, step):
        return self.mean_reward(step) + step.next_discount * np.sum(step.next_pi * step.next_q)

    def update(self, step):
        self.total[step.state, step.action] += step.reward


class Shrink(Regularizer):
    def direction(self, step, out):
        out -= step.theta


def test_every_kind_of_part_compiles_to_what_plain_python_does():
    actor = CopiedActor(step_size=Halving(clock="state_visits"))
    algorithm = offpac.Algorithm(Moody(), Averaging(), actor, Shrink())
    algorithm = offpac.algorithm(
        algorithm, {"behavior.boldness": 0.3, "actor.step_size.first": 0.1}
    )
    mdp = random_mdp(0, 5, 3, masked=True, episodic=True)
    fast, plain = (offpac.train(mdp, algorithm, 300, 2, debug=debug) for debug in (False, True))
    np.testing.assert_allclose([fast.theta, fast.q], [plain.theta, plain.q], atol=1e-10)
    assert fast.settings["behavior.boldness"] == 0.3
    assert not fast.theta[:, ~mdp.mask].any()


def run_cell(scope, code):
    """As a notebook does: shared globals, and source that exists only in linecache."""
    name = f"<cell-{len(linecache.cache)}>"
    linecache.cache[name] = len(code), None, code.splitlines(True), name
    exec(compile(code, name, "exec"), scope)


def test_edits_in_a_notebook_always_take_effect():
    scope = {"__name__": "__main__", "Actor": Actor, "np": np}
    rule = "class Push(Actor):\n    def direction(self, step, out):\n        out[0] = {}"
    cells = [
        ("SIZE = np.array([2.0])\ndef amount(): return SIZE[0]\n" + rule.format("amount()"), 2),
        ("SIZE[0] = 3", 3),
        ("def amount(): return 2 * SIZE[0]", 6),
        (rule.format("-amount()"), -6),
    ]
    for code, expected in cells:
        run_cell(scope, code)
        algorithm = offpac.algorithm("kl", {"actor": scope["Push"](step_size=1)})
        learner = offpac.Learner(algorithm, 1, 2, 0.5, theta=0)
        learner.observe(0, 0, 0.0, 0, True)
        assert learner.theta[0, 0] == expected


def part_from(body, base="Actor"):
    scope = vars(offpac.parts) | {"__name__": "__main__", "np": np}
    lines = "\n".join(f"    {line}" for line in body.splitlines())
    run_cell(scope, f"class Mine({base}):\n{lines}\n")
    return scope["Mine"]()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out[0] = step.rewrd", r"line 3:\n    out\[0\] = step.rewrd\nUnknown attribute 'rewrd'"),
        ("step.q[0] = out[0]", r"line 3:(.|\n)*read-only"),
        ("out[0] = eval('1')", r"line 3:(.|\n)*debug=True"),
        ("out[5] = 1.0", r"line 3: IndexError.*\n    out\[5\] = 1.0"),
        ("out[0] = np.random.rand()", "self.rng"),
        ("self.n += 1; out[0] = 1", r"line 3: .* assign to self.n.*Table"),
        ("self.n = step.t; out[0] = 1", r"line 3: .* assign to self.n.*Table"),
        ("super().direction(step, out)", r"line 3: .*super.*inherited = Parent.direction"),
        ("Actor.direction(self, step, out)", r"inherited = Parent.direction"),
        ("out = step.pi", "must write into `out`"),
        ("return step.pi", "must write into `out`"),
    ],
)
def test_faults_point_at_the_users_code(line, message):
    with pytest.raises(offpac.InputError, match=message):
        actor = part_from(f"def direction(self, step, out):\n    {line}")
        offpac.train(CHAIN, offpac.algorithm("kl", {"actor": actor}), 10, 1)


def test_a_parents_hook_is_called_by_another_name():
    plain = offpac.algorithm("uncorrected", {"actor.step_size": 0.2})

    class Doubled(type(plain.actor)):
        inherited = type(plain.actor).direction
        n = Table("run")

        def direction(self, step, out):
            self.n[0] += 1
            self.inherited(step, out)
            out *= 2

    mine = offpac.algorithm("uncorrected", {"actor": Doubled(step_size=0.1)})
    ours = offpac.train(CHAIN, plain, 200, 1, q=1, debug=True)
    np.testing.assert_allclose(offpac.train(CHAIN, mine, 200, 1, q=1).theta, ours.theta, atol=1e-12)


def test_debug_runs_code_that_cannot_compile():
    actor = part_from("def direction(self, step, out):\n    out[0] = eval('1')")
    algorithm = offpac.algorithm("uncorrected", {"actor": actor, "actor.step_size": 1})
    assert offpac.train(CHAIN, algorithm, 10, 1, theta=0, debug=True).theta.sum() == 10


def test_invalid_probabilities_stop_a_run():
    behavior = part_from("def probabilities(self, step, out):\n    out[:] = 0.4", "Behavior")
    with pytest.raises(offpac.InputError, match="sum to 1"):
        offpac.train(CHAIN, offpac.algorithm("kl", {"behavior": behavior}), 10, 1, debug=True)


def test_the_checker_accepts_a_sound_part():
    assert offpac.check_part(Moody()) is None


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("Behavior", "def probabilities(self, step, out):\n    out[:] = 1 / 3", "0 where the mask"),
        ("Behavior", "def probabilities(self, step, out):\n    out[0] = step.reward", "line 3"),
        ("Critic", "def target(self, step):\n    pass", "must return one finite number"),
        ("Critic", "def target(self):\n    return 0", r"must take \(self, step\)"),
        ("Critic", "x: float = 1", "must define the method 'target'"),
        ("Actor", "def directoin(self, step, out):\n    out[0] = 1", "Did you mean 'direction'"),
        ("Regularizer", "def direction(self, step, out):\n    out[:] = np.nan", "not finite"),
        ("Schedule", "def value(self, n):\n    return np.log(n - 1)", "n = 1"),
    ],
)
def test_the_checker_names_the_broken_rule(base, body, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.check_part(part_from(body, base))
