"""Discount 1, and models too large for elimination."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import offpac
from helpers import dense, random_mdp, random_policy
from offpac.exact import linear


def stay_or_exit(stay, leave=-1):
    return offpac.MDP.from_arrays(
        [[[1], [1]]],
        [[stay, leave]],
        1,
        terminated=[[0, 1]],
        states=["here"],
        actions=["stay", "exit"],
    )


def test_discount_one():
    assert offpac.solve(stay_or_exit(-1)).expected_return == -1
    assert offpac.solve(stay_or_exit(0)).policy.tolist() == [[1, 0]]
    assert offpac.solve(stay_or_exit(0, 2)).policy.tolist() == [[0, 1]]
    with pytest.raises(
        offpac.InputError, match="loop gains reward for ever, by taking 'stay' in state 'here'"
    ):
        offpac.solve(stay_or_exit(1))
    with pytest.raises(offpac.InputError, match=r"no finite return.*'here'"):
        offpac.evaluate(stay_or_exit(-1), [[1, 0]])
    assert offpac.evaluate(stay_or_exit(-1), [[1, 1e-200]]).expected_return == pytest.approx(-1e200)


def test_an_avoidable_trap_does_not_spoil_the_return():
    arrays = [[[0, 1], [1, 0]], [[0, 1], [0, 1]]], [[9, 2], [-1, -1]], 1
    mdp = offpac.MDP.from_arrays(*arrays, "state,action,next", start=0, terminated=[[0, 1], [0, 0]])
    assert offpac.solve(mdp).values.tolist() == [2, -np.inf]
    with pytest.raises(offpac.InputError, match="loop among the states 1"):
        offpac.solve(offpac.load_mdp(mdp, start=1))
    with pytest.raises(offpac.InputError, match="a policy that explores"):
        offpac.train(mdp, "kl", 10, 1)


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_discount_one_agrees_with_trying_every_policy(seed):
    rng = np.random.default_rng(seed)
    P = np.eye(4)[rng.integers(4, size=(2, 4, 2))].mean(0)
    R = rng.choice([0, 0, -1, -0.7, 0.31], size=(4, 2))
    mdp = offpac.MDP.from_arrays(P, R, 1, start=0, terminated=rng.random((4, 2, 4)) < 0.15)
    going, states, totals = dense(mdp)[0], np.arange(4), []
    for choice in itertools.product(range(2), repeat=4):
        step = np.block([[going[states, choice], R[states, choice][:, None]], [np.zeros(4), 1]])
        totals.append(np.linalg.matrix_power(step, 2**24)[:4, 4])
    best = np.max(totals, axis=0)
    try:
        values = offpac.solve(mdp).values
    except offpac.InputError:
        assert best.max() > 1e3 or best[0] < -1e3
    else:
        np.testing.assert_allclose(values, np.where(best < -1e3, -np.inf, best), atol=1e-7)


def test_gymnasium_at_discount_one():
    for name, optimum in {
        "FrozenLake-v1": 14 / 17,
        "CliffWalking-v1": -13,
        "Taxi-v4": 7.93,
    }.items():
        mdp = offpac.load_mdp(f"gym:{name}", discount=1)
        best = offpac.solve(mdp)
        assert best.expected_return == pytest.approx(optimum)
        assert offpac.evaluate(mdp, best.policy).expected_return == pytest.approx(optimum)


@pytest.mark.parametrize(
    "mdp",
    [
        offpac.load_mdp("garnet:300"),
        offpac.load_mdp("garnet:300,successors=1"),
        offpac.load_mdp("four-rooms:slip=0.2"),
        offpac.load_mdp("gym:FrozenLake8x8-v1", discount=1),
        offpac.load_mdp("gym:Taxi-v4", discount=1),
        random_mdp(0, 100, 2, 0.999, masked=True, episodic=True),
        random_mdp(1, 100, 3, 0.99, masked=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("cheap", [0, np.inf], ids=["bicgstab", "elimination"])
def test_sparse_methods_agree_with_elimination(mdp, cheap, monkeypatch):
    policy = random_policy(mdp)
    wanted = offpac.solve(mdp), offpac.evaluate(mdp, policy), offpac.occupancy(mdp, policy)
    monkeypatch.setattr(linear, "_MOST_ORDERED", -1)
    monkeypatch.setattr(linear, "_CHEAP", cheap)
    monkeypatch.setattr("offpac.exact.policy_iteration._SMALL", 0)
    monkeypatch.setattr(linear, "_MOST_MIXED", 2000)
    monkeypatch.setattr("offpac.exact.modified.LARGE", 0)
    fresh = dataclasses.replace(mdp)
    for got, exact in zip(
        (offpac.solve(fresh), offpac.evaluate(fresh, policy)), wanted, strict=False
    ):
        assert np.abs(got.values - exact.values).max() <= got.error_bound + exact.error_bound
        assert got.error_bound < 1e-8 * max(1, np.abs(exact.values).max())
    np.testing.assert_allclose(offpac.occupancy(fresh, policy), wanted[2], rtol=1e-8, atol=1e-10)


def test_sparse_input_stays_sparse():
    mdp = offpac.MDP.from_arrays([sparse.eye(50_000)], np.ones(50_000), 0.5, "action,state,next")
    np.testing.assert_allclose(offpac.solve(mdp).values, 2)
    assert len(mdp.probability) == 50_000
