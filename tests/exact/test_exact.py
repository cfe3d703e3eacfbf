import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import offpac
from helpers import dense, random_mdp, random_policy, softmax
from offpac.exact.returns import returns_and_gaps

mdps = st.builds(
    random_mdp,
    st.integers(0, 10**6),
    st.integers(1, 9),
    st.integers(1, 4),
    st.sampled_from([0.0, 0.5, 0.9, 0.999]),
    st.booleans(),
    st.booleans(),
)


@given(mdps)
def test_solve_agrees_with_a_linear_program(mdp):
    rows = (mdp.discount * dense(mdp)[0] - np.eye(mdp.n_states)[:, None])[mdp.mask]
    program = optimize.linprog(
        np.ones(mdp.n_states), rows, -mdp.expected_reward[mdp.mask], bounds=(None, None)
    )
    best = offpac.solve(mdp)
    np.testing.assert_allclose(best.values, program.x, atol=1e-6, rtol=1e-8)
    np.testing.assert_allclose(offpac.evaluate(mdp, best.policy).values, best.values, atol=1e-9)
    assert not best.policy[~mdp.mask].any()
    assert best.error_bound < 1e-7


@given(mdps, st.sampled_from([0.0, 0.3]))
def test_evaluate_agrees_with_a_dense_solve(mdp, entropy):
    policy, going = random_policy(mdp), mdp.discount * dense(mdp)[0]
    paid = (policy * mdp.expected_reward + entropy * special.entr(policy)).sum(1)
    values = np.linalg.solve(np.eye(mdp.n_states) - np.einsum("sa,san->sn", policy, going), paid)
    got = offpac.evaluate(mdp, policy, entropy=entropy)
    np.testing.assert_allclose(got.values, values, atol=1e-9, rtol=1e-10)
    q = mdp.expected_reward + going @ values
    np.testing.assert_allclose(got.q[mdp.mask], q[mdp.mask], atol=1e-9, rtol=1e-10)
    assert got.expected_return == pytest.approx(mdp.start @ values)


@given(mdps)
def test_soft_optimum_solves_the_soft_bellman_equation(mdp):
    soft = offpac.solve(mdp, entropy=0.2)
    np.testing.assert_allclose(soft.values, 0.2 * special.logsumexp(soft.q / 0.2, 1), atol=1e-8)
    np.testing.assert_allclose(soft.policy, softmax(soft.q / 0.2), atol=1e-8)


def test_tiny_gaps_do_not_drown_in_rounding():
    mdp = offpac.load_mdp("chain:1")
    assert returns_and_gaps(mdp, np.array([[1e-30, 1.0]]))[1] == pytest.approx(2e-31, 1e-12, 0)


@pytest.mark.parametrize(
    ("policy", "message"),
    [([[0.5, 0.4]], "sum to 0.9"), ([[1.5, -0.5]], "at least 0"), ([0.5, 0.5], "must have shape")],
)
def test_bad_policies(policy, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.evaluate(offpac.load_mdp("chain:1"), policy)
