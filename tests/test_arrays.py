"""Arrays that leave a state with no action, and arrays with labels."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import offpac
from offpac import MDP

INF = np.inf
STAY_OR_GO = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]


def test_a_state_with_only_forbidden_actions_is_avoided():
    with pytest.warns(offpac.OffpacWarning, match="states 1 have no action that avoids"):
        mdp = MDP.from_arrays(STAY_OR_GO, [[-1, -1], [-INF, -INF]], 0.9)
    assert offpac.solve(mdp).expected_return == pytest.approx(-10)
    with pytest.raises(offpac.InputError, match="start state 1 has no action"):
        MDP.from_arrays(STAY_OR_GO, [[-1, -1], [-INF, -INF]], 0.9, start=1)
    with pytest.raises(offpac.InputError, match="Every policy meets"):
        MDP.from_arrays(STAY_OR_GO, [[-INF, -1], [-INF, -INF]], 0.9)
    ending = MDP.from_arrays(STAY_OR_GO, [[-1, -1], [-INF, -INF]], 0.9, terminated=[[0, 1], [0, 0]])
    assert offpac.solve(ending).expected_return == pytest.approx(-1)


@pytest.mark.parametrize("seed", range(20))
def test_values_are_those_of_the_arrays_bellman_equation(seed):
    generator = np.random.default_rng(seed)
    P = np.eye(12)[generator.integers(12, size=(12, 2, 2))].mean(2)
    R = np.where(generator.random((12, 2)) < 0.2, -INF, generator.normal(size=(12, 2)))
    P[0], R[0], P[1], R[1], R[2] = 0, 0, np.eye(12)[1], -1, -INF
    values = np.zeros(12)
    for _ in range(100):
        values = (R + 0.5 * (P * np.where(P > 0, values, 0)).sum(2)).max(1)
    mdp, finite = MDP.from_arrays(P, R, 0.5), np.isfinite(values)
    np.testing.assert_array_equal(mdp.mask.any(1)[1:], finite[1:])
    np.testing.assert_allclose(offpac.solve(mdp).values[finite], values[finite])


@pytest.mark.parametrize("P", [[[[0, 1]], [[0, 0]]], sparse.csr_array([[0, 1], [0, 0]])])
def test_a_state_with_zero_rows_pays_its_reward(P):
    with pytest.warns(offpac.OffpacWarning, match="pays it once"):
        mdp = MDP.from_arrays(P, [0, 10], 0.9)
    np.testing.assert_allclose(offpac.solve(mdp).values, [9, 10])


@pytest.mark.parametrize(
    ("P", "R", "mask", "message"),
    [
        ([[[1], [0]]], [[-1, 5]], None, "rewards are ignored, such as 5"),
        ([[[0, 1]], [[0, 0]]], [[0], [10]], None, "rewards are ignored, such as 10"),
        ([[[0, 1]], [[0, 0]]], [0, -INF], None, "for free despite"),
        (STAY_OR_GO, [-1, -5], [[1, 1], [0, 0]], "mask leaves no action in the states 1"),
    ],
)
def test_a_reward_that_is_never_paid_is_pointed_out(P, R, mask, message):
    with pytest.warns(offpac.OffpacWarning, match=message):
        MDP.from_arrays(P, R, 0.9, mask=mask)


def test_plain_endings_are_not(recwarn):
    MDP.from_arrays([[[0, 1]], [[0, 0]]], [1, 0], 0.9)
    MDP.from_arrays([[[1], [0]]], [[-1, 5]], 0.9, mask=[[1, 0]])
    MDP.from_arrays(STAY_OR_GO, [-1, 0], 0.9, mask=[[1, 1], [0, 0]])
    assert not recwarn


SWAP = pd.DataFrame(np.eye(2), index=["good", "bad"], columns=["bad", "good"])


@pytest.mark.parametrize("R", [(1, 0), pd.Series([1, 0]), pd.Series({"bad": 0, "good": 1})])
@pytest.mark.parametrize(
    ("P", "layout"),
    [(SWAP, "state,action,next"), ([SWAP], "action,state,next"), ({0: SWAP}, "action,state,next")],
)
def test_frames_are_read_by_label(P, layout, R):
    mdp = MDP.from_arrays(P, R, 0.5, layout, start=0)
    assert mdp.states == ("good", "bad")
    np.testing.assert_allclose(offpac.solve(mdp).values, [4 / 3, 2 / 3])


def test_each_table_is_aligned():
    stay = pd.DataFrame(np.eye(2), index=["bad", "good"], columns=["bad", "good"])
    R = pd.DataFrame({"stay": {"bad": 1, "good": 2}, "swap": {"bad": 3, "good": 4}})
    P, labels = {"swap": SWAP, "stay": stay}, {"actions": ["swap", "stay"]}
    plain = np.eye(2)[[[1, 0], [0, 1]]]
    expected = MDP.from_arrays(plain, [[4, 2], [3, 1]], 0.5, states=["good", "bad"], **labels)
    assert MDP.from_arrays(P, R, 0.5, "action,state,next") == expected
    assert MDP.from_arrays(plain, R, 0.5, states=["good", "bad"], **labels) == expected
    with pytest.raises(offpac.InputError, match="R has the states 'bad', 'god'"):
        MDP.from_arrays(P, R.rename({"good": "god"}), 0.5, "action,state,next")
    with pytest.warns(offpac.OffpacWarning, match="matched by position"):
        MDP.from_arrays(SWAP.add_prefix("to "), [1, 0], 0.5)
