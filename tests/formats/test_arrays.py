"""Arrays that leave a state with no action, and arrays with labels."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import offpac
from offpac import MDP, parts
from offpac.training.plan import make_plan
from offpac.training.settings import RunSettings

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


STATES, ACTIONS = ["good", "bad"], ["swap", "stay"]
BY_ACTION = np.array([[[0, 1], [0.5, 0.5]], [[1, 0], [0.25, 0.75]]])
REWARDS = pd.DataFrame([[4.0, 2], [3, 1]], STATES, ACTIONS)
NAMED = MDP.from_arrays(
    BY_ACTION, REWARDS.to_numpy(), 0.5, "action,state,next", states=STATES, actions=ACTIONS
)
POLICY = pd.DataFrame([[0.1, 0.9], [0.7, 0.3]], STATES, ACTIONS)
FRAMES = {a: pd.DataFrame(p, STATES, STATES) for a, p in zip(ACTIONS, BY_ACTION, strict=True)}


def rearranged(frame):
    return [frame.iloc[::-1], frame.iloc[:, ::-1], frame.T, frame.iloc[::-1, ::-1].T]


@pytest.mark.parametrize("frame", [*rearranged(POLICY), pd.DataFrame(POLICY.to_numpy())])
def test_policies_and_initial_tables_are_read_by_label(frame, recwarn):
    plain = POLICY.to_numpy()
    moves = np.einsum("sa,asn->sn", plain, BY_ACTION)
    values = np.linalg.solve(np.eye(2) - 0.5 * moves, (POLICY * REWARDS).sum(axis=1))
    np.testing.assert_allclose(offpac.evaluate(NAMED, frame).values, values)
    np.testing.assert_allclose(offpac.occupancy(NAMED, frame), offpac.occupancy(NAMED, plain))
    fixed = offpac.algorithm("kl", {"behavior": parts.Fixed(policy=frame)})
    assert not recwarn
    plan = make_plan(NAMED, fixed, RunSettings(theta=frame, q=frame))
    np.testing.assert_allclose([plan.theta, plan.q, plan.algorithm.behavior.policy], [plain] * 3)


def test_series_and_integer_labels():
    shared = parts.Fixed(policy=pd.Series({"stay": 0.9, "swap": 0.1}))
    changes = {"behavior": shared, "actor.groups": pd.Series({"bad": 5, "good": 7})}
    algorithm = make_plan(NAMED, offpac.algorithm("kl", changes), RunSettings()).algorithm
    np.testing.assert_allclose(algorithm.behavior.policy, [[0.1, 0.9]] * 2)
    assert algorithm.actor.groups.tolist() == [7, 5]
    backwards = pd.Series({1: 0.25, 0: 0.75})
    mdp = MDP.from_arrays(STAY_OR_GO, backwards, 0.5, start=backwards)
    assert mdp.start.tolist() == mdp.expected_reward[:, 0].tolist() == [0.75, 0.25]
    table = pd.DataFrame([[1, 0], [1, 1]], [1, 0], [1, 0])
    learner = offpac.Learner("kl", 2, 2, 0.5, mask=table, q=3 * table, debug=True)
    assert learner.q.tolist() == [[3, 3], [0, 3]]
    assert learner.policy[1].tolist() == [0, 1]


def test_labels_that_do_not_settle_the_order_are_told():
    with pytest.raises(offpac.InputError, match="policy has the states 'god', 'bad'"):
        offpac.evaluate(NAMED, POLICY.rename({"good": "god"}))
    with pytest.raises(offpac.InputError, match="R has the states 'bad', 'god'"):
        MDP.from_arrays(STAY_OR_GO, pd.Series({"bad": 0, "god": 1}), 0.5, states=STATES)
    backwards = MDP.from_arrays(STAY_OR_GO, [1, 0], 0.5, states=[1, 0])
    with pytest.warns(offpac.OffpacWarning, match="default labels for its states"):
        offpac.evaluate(backwards, pd.DataFrame(np.eye(2)))


@pytest.mark.parametrize(
    "R",
    [
        *rearranged(REWARDS),
        REWARDS.iloc[::-1, ::-1].to_dict(),
        REWARDS.T.to_dict(),
        {"stay": REWARDS["stay"][::-1], "swap": REWARDS["swap"]},
        {"stay": [2, 1], "swap": [4, 3]},
        {"stay": [[2, 2], [1, 1]], "swap": np.array([[4, 4], [3, 3]])},
    ],
)
@pytest.mark.parametrize("P", [FRAMES, dict(zip(ACTIONS, BY_ACTION, strict=True))])
def test_a_matrix_for_each_action(P, R, recwarn):
    labels = {} if P is FRAMES else {"states": STATES, "actions": ACTIONS}
    assert MDP.from_arrays(P, R, 0.5, **labels) == NAMED
    assert not recwarn


def test_a_layout_that_stays_open_is_told():
    for P in (list(BY_ACTION), [sparse.csr_array(p) for p in BY_ACTION]):
        with pytest.warns(offpac.OffpacWarning, match='layout="action,state,next"'):
            MDP.from_arrays(P, [1, 0], 0.5)
    with pytest.raises(offpac.InputError, match="could be actions or states"):
        MDP.from_arrays(dict(enumerate(BY_ACTION)), [1, 0], 0.5)
    with pytest.raises(offpac.InputError, match="one number for each of the actions"):
        MDP.from_arrays(FRAMES, {"swap": 1, "stay": 0}, 0.5)
    assert MDP.from_arrays(list(FRAMES.values()), REWARDS, 0.5) == NAMED


@pytest.mark.parametrize("mask", [[[0, -INF]], [[0, -1e9]], [[1, np.nan]], [[0, INF]]])
def test_a_mask_must_be_flags(mask):
    for given in (mask, sparse.csr_array(mask)):
        with pytest.raises(offpac.InputError, match="mask must hold true and false"):
            MDP.from_arrays([[[1], [1]]], [[1, 5]], 0.5, mask=given)
    with pytest.raises(offpac.InputError, match="mask == 0"):
        offpac.Learner("kl", 1, 2, 0.5, mask=mask)


def test_masked_entries_are_unavailable():
    P, R = [[[1], [1]]], np.ma.array([[1, 5]], mask=[[0, 1]])
    for mdp in (
        MDP.from_arrays(P, R, 0.5),
        MDP.from_arrays(P, list(R), 0.5),
        MDP.from_arrays(P, R.data, 0.5, mask=R > 0),
    ):
        assert offpac.solve(mdp).expected_return == pytest.approx(2)
    with pytest.warns(offpac.OffpacWarning, match="1e.09, which is read as true"):
        MDP.from_arrays(P, R.data, 0.5, mask=[[0, 1e9]])


def test_gradients_and_chains_are_read_by_label():
    expected = offpac.gradient(NAMED, POLICY.to_numpy())
    np.testing.assert_allclose(offpac.gradient(NAMED, POLICY.iloc[::-1, ::-1]), expected)
    backwards = FRAMES["swap"].iloc[:, ::-1]
    np.testing.assert_allclose(offpac.stationary_distribution(backwards), [1 / 3, 2 / 3])
