from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from scipy import sparse

import offpac
from helpers import random_arrays
from offpac import MDP
from offpac.envs.table import read_gym

SWAP = [[[1, 0], [0, 1]], [[1, 0], [1, 0]]]


@pytest.mark.parametrize(
    ("P", "R", "discount", "options", "values"),
    [
        ([[[1]]], [[1]], 0.99, {}, [100]),
        ([[[0, 1]], [[1, 0]]], [[0], [0]], 0.9, {}, [0, 0]),
        (
            [[[0.1, 0.9], [0.1, 0.9]], [[0.7, 0.3], [0.1, 0.9]]],
            np.ones((2, 2)),
            0.9,
            {"layout": "state,action,next"},
            [10, 10],
        ),
        (np.full((3, 1, 3), 1 / 3, np.float32), [1, 1, 1], 0.5, {}, [2, 2, 2]),
        (np.full((3, 1, 3), 0.333333), [1, 1, 1], 0.5, {}, [2, 2, 2]),
        ([[[1], [0]]], [[-1, 0]], 0.5, {}, [-2]),
        ([[[1], [1]]], [[-1, -np.inf]], 0.5, {}, [-2]),
        (SWAP, [[0, 0], [1, 1]], 0.5, {"layout": "state,action,next"}, [2 / 3, 4 / 3]),
        (SWAP, [[0, 0], [1, 1]], 0.5, {"layout": "action,state,next"}, [0, 2]),
        ([[[0, 1]], [[0, 1]]], [0, 1], 0.5, {}, [1, 2]),
        ([[[0, 1]], [[1, 0]]], [10, 0], 0.5, {"terminated": [1, 0]}, [10, 5]),
        ([[[1]]], [[3]], 0, {}, [3]),
    ],
)
def test_small_models_that_break_other_tools(P, R, discount, options, values):
    best = offpac.solve(MDP.from_arrays(P, R, discount, **options))
    np.testing.assert_allclose(best.values, values, atol=1e-12)


def test_every_layout_and_storage_gives_the_same_model():
    P, R, _, _ = random_arrays(0, 4, 3)
    plain = MDP.from_arrays(P, R, 0.9)
    by_action = [[sparse.csr_matrix(x[:, a]) for a in range(3)] for x in (P, R)]
    forms = [
        (P.transpose(1, 0, 2), R.transpose(1, 0, 2), "action,state,next"),
        (P.transpose(0, 2, 1), R.transpose(0, 2, 1), "state, next, action"),
        (*by_action, "action,state,next"),
        ([sparse.csr_array(x) for x in P], R, "state,action,next"),
        ([sparse.csr_array(x.T) for x in P], R.transpose(0, 2, 1), "state,next,action"),
        (*(sparse.csr_array(x.reshape(12, 4)) for x in (P, R)), "state,action,next"),
    ]
    for transitions, rewards, layout in forms:
        assert MDP.from_arrays(transitions, rewards, 0.9, layout) == plain


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": [[[0.5, 0.4]], [[0, 1]]]}, "State 0, action 0.*sum to 0.9"),
        ({"P": [[[1.5, -0.5]], [[0, 1]]]}, "between 0 and 1, but got -0.5"),
        ({"P": [[[np.nan, 1]], [[0, 1]]]}, "got nan"),
        (
            {"P": [[[0, 1], [1, 0]]], "layout": "state,action,next"},
            "1 states but 2 next states. The layouts are .*'action,state,next'",
        ),
        ({"P": [[[1], [0, 1]]]}, "rectangular"),
        ({"P": np.zeros((2, 1, 2)), "R": [0, 0]}, "no transitions"),
        ({"R": [np.inf, 0]}, "reward must be finite"),
        ({"R": [1, 2, 3]}, "R must have shape"),
        ({"discount": 1.5}, "discount must be between 0 and 1"),
        ({"discount": None}, "does not state a discount"),
        ({"start": 7}, "Unknown start state"),
        ({"start": [0.5, 0.4]}, "sum is 0.9"),
        ({"layout": "state,action,nxt"}, "Did you mean 'state,action,next'"),
        ({"states": ["a", "a"]}, "'a' is repeated"),
    ],
)
def test_bad_arrays_name_the_cause(change, message):
    with pytest.raises(offpac.InputError, match=message):
        MDP.from_arrays(**{"P": [[[0, 1]], [[1, 0]]], "R": [0, 1], "discount": 0.9} | change)


@pytest.mark.parametrize("start", [5, "5", {"5": 1}, [0, 1], "5=1", "[0, 1]"])
def test_start_is_a_label_or_a_distribution(start):
    mdp = MDP.from_arrays([[[0, 1]], [[1, 0]]], [0, 1], 0.9, start=start, states=[1, 5])
    assert mdp.start.tolist() == [0, 1]


def test_a_model_cannot_be_changed():
    rewards = np.array([[1.0]])
    mdp = MDP.from_arrays([[[1]]], rewards, 0.5)
    rewards[:] = 9
    assert offpac.solve(mdp).expected_return == 2
    with pytest.raises(ValueError, match="read-only"):
        mdp.reward[0] = 3


@pytest.mark.parametrize(("n", "discount"), [(1, 0.99), (8, 0.99), (8, 0.5), (3000, 0.99)])
def test_chain_optimum(n, discount):
    best = offpac.solve(offpac.load_mdp(f"chain:{n}", discount=discount))
    assert best.expected_return == pytest.approx(discount ** (n - 1), rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("name", "optimum", "uniform"),
    [
        ("FrozenLake-v1", 0.5420259320, 0.0123561),
        ("FrozenLake8x8-v1", 0.4146403618, 0.00109961),
        ("CliffWalking-v1", -12.24789770, -1072.24),
        ("CliffWalkingSlippery-v1", -46.35267218, -1072.24),
        ("Taxi-v4", 6.327464315, -384.804),
    ],
)
def test_gymnasium_returns(name, optimum, uniform):
    mdp = offpac.load_mdp(f"gym:{name}")
    assert offpac.solve(mdp).expected_return == pytest.approx(optimum, abs=1e-7)
    policy = np.full(mdp.mask.shape, 1 / mdp.n_actions)
    assert offpac.evaluate(mdp, policy).expected_return == pytest.approx(uniform, rel=1e-5)


def test_a_next_state_may_be_listed_twice():
    table = {0: {0: [(0.25, 0, 0, False), (0.25, 0, 4, False), (0.5, 1, 0, True)]}, 1: {}}
    space = gymnasium.spaces.Discrete
    env = SimpleNamespace(P=table, observation_space=space(2), action_space=space(1), spec=None)
    env.unwrapped = env
    assert offpac.solve(read_gym(env, 0.5, 0)).expected_return == pytest.approx(4 / 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("chian:8", "Did you mean 'chain'"),
        ("chain:0", "at least 1"),
        ("chain:1000000000", "at most 10,000,000"),
        ("chain:state=3", "Did you mean 'states'"),
        ("gym:Taxy-v4", "Did you mean"),
        ("gym:Blackjack-v1", "no true transition table"),
        ("gym:Taxi-v4,fickle_passenger=true", "fickle_passenger"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.load_mdp(source)
