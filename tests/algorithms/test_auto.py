from dataclasses import replace

import numpy as np
import pytest

import offpac
from helpers import SCORED, problem, random_mdp, score


def run(mdp, steps=2_000_000, seeds=8):
    return offpac.train(mdp, steps=steps, seeds=seeds, eval_every=steps)


@pytest.mark.parametrize("name", SCORED)
def test_auto_learns_without_tuning(name):
    assert score(run(problem(name))) >= 0.98


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_auto_does_not_depend_on_the_scale_of_rewards(factor):
    mdp = offpac.load_mdp("gym:FrozenLake-v1")
    assert score(run(replace(mdp, reward=mdp.reward * factor))) >= 0.98


@pytest.mark.parametrize("shift", [10_000, -10_000])
@pytest.mark.parametrize("name", ["garnet:200", "garnet:50,discount=0.999", "riverswim:20"])
def test_auto_does_not_depend_on_a_constant_added_to_rewards(name, shift):
    mdp = offpac.load_mdp(name)
    assert score(run(replace(mdp, reward=mdp.reward + shift))) >= 0.98


def test_the_values_that_auto_reports_have_their_offset():
    mdp = random_mdp(1)
    mdp = replace(mdp, reward=mdp.reward + 1000)
    np.testing.assert_allclose(run(mdp).q[0], offpac.solve(mdp).q, atol=0.3)


def test_auto_restarts_out_of_a_trap():
    P = np.zeros((3, 2, 3))
    P[0, 0, 1] = P[0, 1, 2] = P[1, :, 1] = P[2, :, 2] = 1
    trap = offpac.MDP.from_arrays(P, [[0, 0], [-1, -2], [1, 2]], 0.9, start=0)
    assert run(trap, 100_000).final_return == pytest.approx(18)


def test_auto_learns_nothing_from_the_model_but_its_samples():
    """A setting with no model, such as a Learner's, resolves to the same algorithm."""
    mdp = random_mdp(0)
    resolved = offpac.algorithm("kl", run(mdp, 10).settings)
    without_model = offpac.parts.Setting(mdp.mask, mdp.discount, reward_bound=None)
    assert offpac.algorithm("auto").prepared(without_model) == resolved


def test_auto_stays_uniform_where_all_rewards_are_zero():
    mdp = offpac.MDP.from_arrays(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), 0.9)
    np.testing.assert_array_equal(run(mdp, 5000).policies, 0.5)
