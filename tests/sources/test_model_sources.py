"""Sources in place of models, and models as plain arrays."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import offpac
from offpac import MDP, InputError

POLICY = [[0.25, 0.75]] * 3
CALLS = {
    "solve": lambda mdp: offpac.solve(mdp).values,
    "evaluate": lambda mdp: offpac.evaluate(mdp, POLICY).q,
    "occupancy": lambda mdp: offpac.occupancy(mdp, POLICY),
    "stationary": lambda mdp: offpac.stationary_distribution(mdp, POLICY),
    "gradient": lambda mdp: offpac.gradient(mdp, POLICY),
    "check": lambda mdp: offpac.check(mdp).min_occupancy,
    "make_log": lambda mdp: offpac.make_log(mdp, steps=20).to_numpy(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_source_serves_as_its_model(call, tmp_path):
    mdp, path = offpac.load_mdp("chain:3"), tmp_path / "chain.csv"
    mdp.save(path)
    for source in ("chain:3", path, str(path)):
        np.testing.assert_array_equal(call(source), call(mdp))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("wrong", [None, 3, np.ones((3, 2, 3)), {"P": 1}, "chian:3", "no/such.csv"])
def test_anything_else_is_refused(call, wrong):
    with pytest.raises(InputError, match=r"MDP|chain|such\.csv"):
        call(wrong)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_source_without_a_discount_says_how_to_give_one(call, tmp_path):
    table = pd.DataFrame(
        {"state": [0], "action": [0], "next_state": [0], "probability": [1], "reward": [1]}
    )
    table.to_csv(tmp_path / "bare.csv", index=False)
    for source in (table, tmp_path / "bare.csv"):
        with pytest.raises(InputError, match=r"load_mdp\(source, discount="):
            call(source)


def masked():
    """State 3 has no action, and all rewards are costs, so a free self-loop would be chosen."""
    random = np.random.default_rng(0)
    P = random.dirichlet(np.ones(4), (4, 3))
    P[0, 1] = P[1, :2] = P[3] = 0
    R = -random.random((4, 3)) * P.any(2)
    return MDP.from_arrays(P, R, 0.9, terminated=random.random(P.shape) < 0.2)


MODELS = {
    "episodic": (lambda: offpac.load_mdp("chain:4"), 1),
    "undiscounted": (lambda: offpac.load_mdp("chain:4", discount=1), 1),
    "continuing": (lambda: offpac.load_mdp("garnet:6,actions=6,discount=0.9"), 0),
    "one action": (lambda: offpac.load_mdp("garnet:6,actions=1,discount=0.9"), 0),
    "one state": (lambda: offpac.load_mdp("bernoulli-bandit"), 1),
    "masked": (masked, 1),
    "absorbing": (lambda: offpac.load_mdp(gymnasium.make("FrozenLake-v1"), discount=0.9), 0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("layout", ["state,action,next", "action,state,next"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_arrays_make_a_model_with_the_same_values(name, layout, is_sparse):
    make, added = MODELS[name]
    mdp = make()
    back = MDP.from_arrays(*mdp.to_arrays(layout, sparse=is_sparse), mdp.discount, layout)
    assert back.n_states == mdp.n_states + added
    found, wanted = offpac.solve(back), offpac.solve(mdp)
    np.testing.assert_allclose(found.values, np.pad(wanted.values, (0, added)), atol=1e-12)
    acting = np.flatnonzero(mdp.mask.any(1))
    np.testing.assert_allclose(found.q[acting], wanted.q[acting], atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_plain_value_iteration_on_the_arrays_gives_the_same_values(name):
    mdp = MODELS[name][0]()
    P, R = mdp.to_arrays("action,state,next")
    assert (P >= 0).all() and np.abs(P.sum(2) - 1).max() < 2e-15
    values = np.zeros(len(R))
    for _ in range(400):
        values = (R.T + mdp.discount * P @ values).max(0)
    np.testing.assert_allclose(values[: mdp.n_states], offpac.solve(mdp).values, atol=1e-12)


def test_plain_arrays_come_back_as_they_were_given_and_are_copies():
    P, R = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [0.25, 0.75]]]), np.array([[1, 2], [3, -4]])
    mdp = MDP.from_arrays(P, R, 0.9, "state,action,next")
    for _ in range(2):
        for found, wanted in zip(mdp.to_arrays(), (P, R), strict=True):
            np.testing.assert_array_equal(found, wanted)
            found[:] = 0


def test_a_large_model_is_given_only_as_a_sparse_matrix():
    mdp = offpac.load_mdp("chain:100000")
    with pytest.raises(InputError, match=r"160\.0 GB.*sparse=True"):
        mdp.to_arrays()
    P, R = mdp.to_arrays(sparse=True)
    assert sparse.issparse(P) and P.shape == (200_002, 100_001) and P.nnz == R.size


@pytest.mark.parametrize("options", [{"layout": "next,state"}, {"sparse": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        offpac.load_mdp("chain:3").to_arrays(**options)


def test_the_stand_in_for_a_fixed_behavior_cannot_be_named():
    with pytest.raises(InputError, match="Unknown value of behavior"):
        offpac.algorithm("kl", {"behavior": "fixed-among-available"})
