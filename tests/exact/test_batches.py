import numpy as np
import pandas as pd
import pytest

import offpac
from offpac.errors import InputError

CASES = [
    ("garnet:6,3", {}, 0),
    ("garnet:6,3", {}, 0.3),
    ("garnet:6,3", {"discount": 1 - 1e-12}, 0),
    ("gym:FrozenLake-v1", {"discount": 1}, 0),
    ("access-control", {"average": True}, 0),
    ("riverswim", {"average": True}, 0),
    ("chain:3", {"average": True}, 0),
    ("grid", {"map": "S.G", "horizon": 3, "discount": 0.9, "final_values": [1, 2, 3]}, 0),
]


@pytest.mark.parametrize(("source", "terms", "entropy"), CASES)
def test_a_batch_has_each_policys_own_solution(source, terms, entropy):
    mdp = offpac.load_mdp(source, **terms)
    shape = 2, 3, *([mdp.horizon] if mdp.horizon else []), *mdp.mask.shape
    weights = np.random.default_rng(0).random(shape) * mdp.mask
    weights[1] = mdp.mask * (weights[1] == weights[1].max(-1, keepdims=True))  # these may loop
    policies = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    batch = offpac.evaluate(mdp, policies, entropy=entropy)
    for which in np.ndindex(2, 3):
        one = offpac.evaluate(mdp, policies[which], entropy=entropy)
        assert np.abs(batch.values[which] - one.values).max() <= batch.error_bound + one.error_bound
        for name in "expected_return", "q", "choices", *(["bias"] if mdp.average else []):
            ours, theirs = getattr(batch, name)[which], getattr(one, name)
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_three_axes_are_periods_only_with_a_horizon():
    policies = np.eye(2)[[[0, 0], [1, 1]]]
    assert offpac.evaluate("chain:2", policies).expected_return.shape == (2,)
    timed = offpac.load_mdp("chain:2", horizon=2)
    assert isinstance(offpac.evaluate(timed, policies).expected_return, float)
    steady = offpac.evaluate(timed, policies[:, None]).expected_return
    assert steady.tolist() == [offpac.evaluate(timed, each).expected_return for each in policies]


def test_labelled_policies_in_a_batch_are_lined_up():
    frame = pd.DataFrame({1: [1.0, 1.0, 0.5], 0: [0.0, 0.0, 0.5]}, index=[2, 1, 0])
    listed = [frame, {2: 1, 1: 1, 0: 1}]
    alone = [offpac.evaluate("chain:3", each).expected_return for each in listed]
    assert offpac.evaluate("chain:3", listed).expected_return == pytest.approx(alone)


def test_a_bad_policy_is_named_by_its_place():
    policies = np.full((2, 2, 3, 2), 0.5)
    policies[1, 0, 2] = 0.7
    with pytest.raises(InputError, match=r"policy\[1, 0\].* state 2 sum to 1.4"):
        offpac.evaluate("chain:3", policies)
    with pytest.raises(InputError, match=r"shape \(4, 2\)"):
        offpac.evaluate("chain:4", policies)
    costly = offpac.load_mdp("grid", map="SG", step=-1, discount=1)
    with pytest.raises(InputError, match=r"policy\[1\]: .*no finite return"):
        offpac.evaluate(costly, np.eye(4)[[[1, 1], [0, 0]]])
