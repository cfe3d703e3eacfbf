"""Frames, Series and dicts as a model's arrays, and as tables over its states and actions."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import offpac
from offpac import MDP, InputError, parts
from offpac.training.plan import make_plan
from offpac.training.settings import RunSettings

pytestmark = pytest.mark.filterwarnings("error")
STAY_OR_GO = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
BY_STATE = "state,action,next"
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
    expected = MDP.from_arrays(
        plain, [[4, 2], [3, 1]], 0.5, BY_STATE, states=["good", "bad"], **labels
    )
    assert MDP.from_arrays(P, R, 0.5, "action,state,next") == expected
    assert MDP.from_arrays(plain, R, 0.5, BY_STATE, states=["good", "bad"], **labels) == expected
    with pytest.raises(InputError, match="R has the states 'bad', 'god'"):
        MDP.from_arrays(P, R.rename({"good": "god"}), 0.5, "action,state,next")
    with pytest.raises(InputError, match="P has the states 'to bad', 'to good'"):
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
def test_policies_and_initial_tables_are_read_by_label(frame):
    plain = POLICY.to_numpy()
    moves = np.einsum("sa,asn->sn", plain, BY_ACTION)
    values = np.linalg.solve(np.eye(2) - 0.5 * moves, (POLICY * REWARDS).sum(axis=1))
    np.testing.assert_allclose(offpac.evaluate(NAMED, frame).values, values)
    np.testing.assert_allclose(offpac.occupancy(NAMED, frame), offpac.occupancy(NAMED, plain))
    fixed = offpac.algorithm("kl", {"behavior": parts.Fixed(policy=frame)})
    plan = make_plan(NAMED, fixed, RunSettings(theta=frame, q=frame))
    np.testing.assert_allclose([plan.theta, plan.q, plan.algorithm.behavior.policy], [plain] * 3)


def test_series_and_integer_labels():
    shared = parts.Fixed(policy=pd.Series({"stay": 0.9, "swap": 0.1}))
    changes = {"behavior": shared, "actor.groups": pd.Series({"bad": 5, "good": 7})}
    algorithm = make_plan(NAMED, offpac.algorithm("kl", changes), RunSettings()).algorithm
    np.testing.assert_allclose(algorithm.behavior.policy, [[0.1, 0.9]] * 2)
    assert algorithm.actor.groups.tolist() == [7, 5]
    backwards = pd.Series({1: 0.25, 0: 0.75})
    mdp = MDP.from_arrays(STAY_OR_GO, backwards, 0.5, BY_STATE, start=backwards)
    assert mdp.start.tolist() == mdp.expected_reward[:, 0].tolist() == [0.75, 0.25]
    table = pd.DataFrame([[1, 0], [1, 1]], [1, 0], [1, 0])
    learner = offpac.Learner("kl", 2, 2, 0.5, mask=table, q=3 * table, debug=True)
    assert learner.q.tolist() == [[3, 3], [0, 3]]
    assert learner.policy[1].tolist() == [0, 1]


def test_labels_that_do_not_settle_the_order_are_refused():
    with pytest.raises(InputError, match="policy has the states 'god', 'bad'"):
        offpac.evaluate(NAMED, POLICY.rename({"good": "god"}))
    with pytest.raises(InputError, match="R has the states 'bad', 'god'"):
        MDP.from_arrays(STAY_OR_GO, pd.Series({"bad": 0, "god": 1}), 0.5, states=STATES)
    backwards = MDP.from_arrays(STAY_OR_GO, [1, 0], 0.5, BY_STATE, states=[1, 0])
    with pytest.raises(InputError, match="default labels for its states"):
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
def test_a_matrix_for_each_action(P, R):
    labels = {} if P is FRAMES else {"states": STATES, "actions": ACTIONS}
    assert MDP.from_arrays(P, R, 0.5, **labels) == NAMED


def test_gradients_and_chains_are_read_by_label():
    expected = offpac.gradient(NAMED, POLICY.to_numpy())
    np.testing.assert_allclose(offpac.gradient(NAMED, POLICY.iloc[::-1, ::-1]), expected)
    backwards = FRAMES["swap"].iloc[:, ::-1]
    np.testing.assert_allclose(offpac.stationary_distribution(backwards), [1 / 3, 2 / 3])
    for chain in (
        pl.DataFrame({"a": [0, 0], "b": [1, 1]}),
        pd.DataFrame({"b": [1, 1]}, ["a", "b"]),
    ):
        assert offpac.stationary_distribution(chain).tolist() == [0, 1]


def test_a_layout_that_the_labels_leave_open_is_refused():
    for P in (dict(enumerate(BY_ACTION)), dict(zip("xy", BY_ACTION, strict=True))):
        with pytest.raises(InputError, match="fits several layouts"):
            MDP.from_arrays(P, [1, 0], 0.5)
    with pytest.raises(InputError, match="one number for each of the actions"):
        MDP.from_arrays(FRAMES, {"swap": 1, "stay": 0}, 0.5)
    assert MDP.from_arrays(list(FRAMES.values()), REWARDS, 0.5) == NAMED


MOVES = np.array([[0.5, 0.25, 0.25], [0, 0.75, 0.25], [0, 0.125, 0.875]])
PAY = np.array([3.0, 2, -1])
VALUES = np.linalg.solve(np.eye(3) - 0.5 * MOVES, PAY)
STOCK = ["low stock", "2-5", "élevé"]


def values(mdp, states):
    return pd.Series(offpac.solve(mdp).values, mdp.states)[list(states)].tolist()


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([1, 2, 3], ["X1", "X2", "X3"]),
        ([0, 1, 2], ["X0", "X1", "X2"]),
        ([3, 1, 2], ["X3", "X1", "X2"]),
        ([-1, 10, 20], ["X.1", "X10", "X20"]),
        ([1, 2, 3], [1.0, 2.0, 3.0]),
        (STOCK, ["low.stock", "X2.5", "élevé"]),
    ],
)
def test_headings_as_r_rewrites_them(rows, columns, order):
    P = pd.DataFrame(MOVES, pd.Index(rows, name="from"), columns).iloc[:, order]
    R = pd.DataFrame({"do.nothing": PAY}, P.index)
    assert values(MDP.from_arrays(P, PAY, 0.5), rows) == pytest.approx(VALUES)
    assert values(MDP.from_arrays({"do nothing": P}, R, 0.5), rows) == pytest.approx(VALUES)


@pytest.mark.parametrize("columns", [["V1", "V2", "V3"], ["X1", "X2", "X3"], None])
@pytest.mark.parametrize("rows", [STOCK, [0, 1, 2], None])
def test_default_headings_are_positions(rows, columns):
    mdp = MDP.from_arrays(pd.DataFrame(MOVES, rows, columns), PAY, 0.5)
    assert values(mdp, rows or range(3)) == pytest.approx(VALUES)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_row_names_in_a_first_column(read):
    for rows, heading in ((STOCK, ""), (STOCK, "From"), ([5, 6, 7], ""), ([5, 6, 7], "state")):
        text = pd.DataFrame(MOVES, rows, rows).iloc[:, ::-1].to_csv(index_label=heading)
        mdp = MDP.from_arrays(read(io.StringIO(text)), PAY, 0.5)
        assert values(mdp, rows) == pytest.approx(VALUES)


def test_polars_frames():
    frames = {
        a: pl.DataFrame(p, STATES, orient="row") for a, p in zip(ACTIONS, BY_ACTION, strict=True)
    }
    R = pl.DataFrame({"state": STATES[::-1], "stay": [1, 2], "swap": [3, 4]})
    assert MDP.from_arrays(frames, R, 0.5) == NAMED
    plain = MDP.from_arrays(pl.from_numpy(MOVES), pl.Series(PAY), 0.5, start=pl.Series([0, 1, 0]))
    assert offpac.solve(plain).expected_return == pytest.approx(VALUES[1])
    assert offpac.stationary_distribution(pl.from_numpy(MOVES)) == pytest.approx([0, 1 / 3, 2 / 3])
    theta = make_plan(NAMED, offpac.algorithm("kl"), RunSettings(theta=R)).theta
    np.testing.assert_array_equal(theta, REWARDS)


STEPS = [("new", "run", "ok"), ("ok", "run", "ok"), ("ok", "run", "bad"), ("bad", "run", "gone")]
STEPS += [("bad", "fix", "ok"), ("bad", "fix", "bad")]
WORTH = {"new": 1 + 0.5 * 3.5, "ok": 3.5, "bad": 2.5, "gone": 0}
EARNED = {"run": {"new": 1, "ok": 2, "bad": 0}, "fix": {"bad": 1}}


@pytest.mark.parametrize(
    "names",
    [
        {s: s for s in WORTH},
        dict(zip(WORTH, range(4), strict=True)),
        dict(zip(WORTH, [4, 2, 3, 1], strict=True)),
    ],
)
def test_crosstabs_that_lack_states(names):
    log = pd.DataFrame([(names[s], a, names[n]) for s, a, n in STEPS], columns=["s", "a", "n"])
    R = pd.DataFrame(EARNED).rename(names)
    for P in (
        {a: pd.crosstab(x.s, x.n, normalize="index") for a, x in log.groupby("a")},
        pd.crosstab([log.s, log.a], log.n, normalize="index"),
        pd.crosstab([log.a, log.s], log.n, normalize="index"),
    ):
        mdp = MDP.from_arrays(P, R, 0.5)
        assert values(mdp, names.values()) == pytest.approx(list(WORTH.values()))


def test_a_crosstab_that_lacks_a_never_entered_state():
    P = pd.DataFrame(MOVES, ["a", "b", "c"], ["a", "b", "c"])
    P.loc["a"] = 0, 0.5, 0.5
    assert MDP.from_arrays(P[["c", "b"]], PAY, 0.5) == MDP.from_arrays(P, PAY, 0.5)
    with pytest.raises(InputError, match="R has no labels for its states"):
        MDP.from_arrays(P.loc[["a", "c"]], PAY, 0.5)
    with pytest.raises(InputError, match="a reward must be finite"):
        MDP.from_arrays(P, {"a": 1, "b": 2}, 0.5)


def test_a_misspelt_next_state_is_not_an_ending():
    P = pd.DataFrame([[1], [1]], ["working", "broken"], ["brokn"])
    R = {"working": 0, "broken": -100}
    with pytest.raises(InputError, match="'brokn'"):
        MDP.from_arrays(P, R, 0.5)
    P["working"] = 0
    with pytest.raises(InputError, match=r"'brokn'\. Is it 'broken'"):
        MDP.from_arrays(P, R, 0.5)
    assert MDP.from_arrays(P, R, 0.5, states=["working", "broken", "brokn"]).terminal[2]
