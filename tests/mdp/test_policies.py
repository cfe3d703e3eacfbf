"""A policy means the same wherever it is given, or is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import offpac
from offpac import MDP, InputError
from offpac.training.plan import make_plan
from offpac.training.settings import RunSettings

pytestmark = pytest.mark.filterwarnings("error")


def model(n_states, n_actions, **options):
    P, R = np.full((n_states, n_actions, n_states), 1 / n_states), np.eye(n_states, n_actions)
    return MDP.from_arrays(P, R, 0.9, "state,action,next", **options)


def as_part(mdp, key, policy):
    others = {"actor.policy": policy} | {key: policy}
    algorithm = make_plan(mdp, offpac.algorithm("td", others), RunSettings()).algorithm
    return algorithm.parts[key.partition(".")[0]].policy


class Foreign:
    """An array or a scalar of another library, such as JAX, which NumPy can only convert."""

    def __init__(self, content):
        self.content = np.asarray(content)
        self.ndim = self.content.ndim

    def __array__(self, dtype=None, copy=None):
        return self.content

    def __iter__(self):
        return map(Foreign, self.content)


@pytest.mark.parametrize("policy", [[0, 1], [1.0, 0.0], (1, 0), np.array([0, 1]), [0, 1, 0]])
def test_a_list_that_could_be_a_shared_row_is_never_read_as_one(policy):
    mdp = model(len(policy), len(policy))
    assert offpac.evaluate(mdp, policy).choices.tolist() == list(policy)
    for key in ("actor.policy", "behavior.policy"):
        with pytest.raises(InputError, match="could be each state's action or the probabilities"):
            as_part(mdp, key, policy)
    for key in ("policy", "behavior"):
        with pytest.raises(InputError, match=f"{key}, .* could be each state's action"):
            offpac.fixed_points(mdp, "one-hot", **{key: policy})


@pytest.mark.parametrize(
    ("shape", "policy", "table"),
    [
        ((2, 2), [0.25, 0.75], [[0.25, 0.75]] * 2),
        ((2, 2), [1, 1], [[0, 1]] * 2),
        ((3, 2), [0, 1], [[0, 1]] * 3),
        ((3, 2), [0, 1, 0], np.eye(2)[[0, 1, 0]]),
        ((3, 3), [2, 0, 1], np.eye(3)[[2, 0, 1]]),
        ((1, 1), [1], [[1]]),
    ],
)
def test_a_policy_with_one_reading(shape, policy, table):
    mdp = model(*shape)
    for key in ("actor.policy", "behavior.policy"):
        np.testing.assert_array_equal(as_part(mdp, key, policy), table)
    values = offpac.fixed_points(mdp, "one-hot", policy).td
    np.testing.assert_allclose(values, offpac.evaluate(mdp, table).values)


def test_a_short_list_of_actions_is_not_taken_for_a_row():
    with pytest.raises(InputError, match="lists 2"):
        offpac.evaluate(model(3, 2), [0, 1])


WORDS = model(3, 2, states=["a", "b", "c"], actions=["x", "y"])
LONG = {"state": ["c", "a", "b"], "action": ["y", "x", "y"]}


@pytest.mark.parametrize(
    "policy",
    [
        Foreign([0, 1, 1]),
        list(Foreign([0, 1, 1])),
        dict(zip("abc", Foreign([0, 1, 1]), strict=True)),
        pl.Series(["x", "y", "y"]),
        pl.Series([0, 1, 1]),
        pl.DataFrame(LONG),
        pl.DataFrame(LONG | {"probability": [1.0] * 3}),
        pd.DataFrame(LONG),
    ],
)
def test_other_libraries_lists_of_actions(policy):
    table = [[1, 0], [0, 1], [0, 1]]
    assert offpac.evaluate(WORDS, policy).policy.tolist() == table
    assert offpac.load_policy(policy, WORDS).tolist() == table


@pytest.mark.parametrize(
    "policy",
    [
        Foreign([[0, 1]] * 3),
        pl.DataFrame({"y": [1, 1, 1], "x": [0, 0, 0]}),
        pl.DataFrame({"state": ["c", "b", "a"], "y": [1, 1, 1]}),
        pl.from_numpy(np.array([[0, 1]] * 3)),
    ],
)
def test_other_libraries_tables(policy):
    assert offpac.evaluate(WORDS, policy).choices.tolist() == [1, 1, 1]


@pytest.mark.parametrize("actions", [[1, 2, 3], [1.0, 2.0, 3.0], [1, 2.0, 2.5], [1, 2, "none"]])
def test_a_number_is_a_label_where_actions_are_numbers(actions):
    mdp = model(2, 3, actions=actions)
    for policy in ([1, 2], [1.0, 2.0]):
        assert offpac.evaluate(mdp, policy).choices.tolist() == [0, 1]
    with pytest.raises(InputError, match="Unknown action"):
        offpac.evaluate(mdp, [0, 1])


def test_each_periods_actions_or_each_states_probabilities():
    mdp = model(2, 2, horizon=2)
    with pytest.raises(InputError, match="could be each period's actions"):
        offpac.evaluate(mdp, [[1, 0], [1, 0]])
    assert offpac.evaluate(mdp, [[1.0, 0], [1.0, 0]]).choices.tolist() == [[0, 0], [0, 0]]
    assert offpac.evaluate(mdp, [[1, 1], [0, 0]]).choices.tolist() == [[1, 1], [0, 0]]
    assert offpac.evaluate(mdp, Foreign([[1, 1], [0, 1]])).choices.tolist() == [[1, 1], [0, 1]]


FROM_ONE = [
    [1, 2, 2],
    {0: 1, 1: 2, 2: 2},
    pd.DataFrame({"state": [0, 1, 2], "action": [1, 2, 2]}),
    pd.DataFrame({"state": [1, 2, 3], "action": [0, 1, 1]}),
    pd.DataFrame({1: [0.5] * 3, 2: [0.5] * 3}),
]


@pytest.mark.parametrize("policy", FROM_ONE)
def test_a_policy_numbered_from_one_is_refused(policy):
    mdp = model(3, 2)
    with pytest.raises(InputError):
        offpac.evaluate(mdp, policy)
    with pytest.raises(InputError):
        offpac.load_policy(policy, mdp)
    with pytest.raises(InputError, match=r"Unknown (action|column)|numbers its states"):
        offpac.estimate(offpac.make_log(mdp, steps=200), policy, discount=0.9)


def test_a_policy_that_is_text_is_sent_to_load_policy():
    with pytest.raises(InputError, match=r"is 'uniform'.*offpac.load_policy"):
        offpac.evaluate("chain:3", "uniform")
