import math

import numpy as np
import pytest

import offpac
from helpers import softmax
from offpac.parts import Decay

S, A, GAMMA = 3, 2, 0.9
P = np.random.default_rng(0).dirichlet(np.ones(S), (S, A))
R = np.random.default_rng(1).normal(size=(S, A))


def test_the_critic_is_an_instance():
    """Y = (s, a, s'), F changes entry (s, a) alone, and the actor is the drift."""

    def operator(theta, w, y, out):
        s, a, following = np.unravel_index(y, P.shape)
        ahead = softmax(theta.reshape(S, A))[following] @ w.reshape(S, A)[following]
        out[s * A + a] = R[s, a] + GAMMA * ahead

    def chain(theta, y, out):
        mu = 0.05 + 0.9 * softmax(0.1 * theta.reshape(S, A))
        out.reshape(P.shape)[y % S] = mu[y % S, :, None] * P[y % S]

    def drift(theta, w, y, t, out):
        s, a, _ = np.unravel_index(y, P.shape)
        pi, mu = softmax(theta.reshape(S, A))[s], 0.05 + 0.9 * softmax(0.1 * theta.reshape(S, A))[s]
        gain = pi[a] / mu[a] * w[s * A + a]
        out.reshape(S, A)[s] = gain * (np.eye(A)[a] - pi) + 0.025 * (t + 1e5) ** -0.0625 * (
            0.5 - pi
        )

    kl, zeros = offpac.algorithm("kl"), np.zeros(S * A)
    sizes = {"step_size": kl.critic.step_size, "drift_size": kl.actor.step_size}
    run = offpac.stochastic_approximation(
        operator, chain, drift, n_states=P.size, w=zeros, theta=zeros, **sizes,
        steps=40, seeds=1, eval_log=1000, debug=True,
    )  # fmt: skip
    learner, mdp = (
        offpac.Learner(kl, S, A, GAMMA, theta=0, q=0),
        offpac.MDP.from_arrays(P, R, GAMMA),
    )
    for y in run.state[0, :-1]:
        s, a, following = np.unravel_index(y, P.shape)
        learner.observe(s, a, R[s, a], following, False)
    assert learner.steps == 40 and np.abs(learner.theta).max() > 0.01
    np.testing.assert_allclose(run.w[0, -1], learner.q.ravel(), atol=1e-12)
    np.testing.assert_allclose(run.theta[0, -1], learner.theta.ravel(), atol=1e-12)
    exact = offpac.evaluate(mdp, learner.policy).q
    np.testing.assert_allclose(run.fixed_point[0, -1], exact.ravel(), atol=1e-9)


def halve(theta, w, y, out):
    out[0] = 0.5 * w[0] + y


def coin(theta, y, out):
    out[1] = 0.5 + 0.4 * math.sin(theta[0])
    out[0] = 1 - out[1]


def turn(theta, w, y, t, out):
    out[0] = 1.0


def track(operator=halve, chain=coin, **changes):
    settings = {"n_states": 2, "w": 0, "theta": 0, "steps": 200, "seeds": 3, "eval_log": 5}
    settings |= {"step_size": Decay(scale=1, exponent=0.6), "drift_size": 0}
    return offpac.stochastic_approximation(operator, chain, turn, **settings | changes)


def test_the_error_is_the_closed_form_of_a_linear_recursion():
    """Its stationary variance is alpha Var(y + noise) / (2 c - alpha c^2), with c = 1/2."""
    run = track(step_size=0.1, noise=2.0, seeds=4000, eval_log=2, fixed_point=lambda theta: 1.0)
    assert run.error[:, -1].mean() == pytest.approx(0.1 * 4.25 / (1 - 0.025), rel=0.07)


def test_a_moving_fixed_point_is_tracked_at_theorem_2s_rate():
    drift = Decay(scale=0.3, exponent=0.9)
    run = track(drift_size=drift, steps=300_000, seeds=60, eval_log=30, noise=1.0)
    np.testing.assert_allclose(run.fixed_point, 1 + 0.8 * np.sin(run.theta), atol=1e-10)
    rate = run.rate(since=300)
    assert rate.guaranteed == -0.6 and rate.slope == pytest.approx(-0.6, abs=0.1)
    assert len(run.curves) == 60 * len(run.steps)


def test_a_seed_does_not_depend_on_the_others_or_on_compiling():
    def doubled(theta, w, y, draws, out):
        out[0] = 2 * draws[0]

    together, alone = track(noise=2.0), track(noise=doubled, seeds=[2], eval_log=9, debug=True)
    assert alone.w[0, -1] == pytest.approx(together.w[2, -1], rel=1e-12)
    assert together.w[0, -1] != together.w[2, -1]


@pytest.mark.parametrize(("shift", "first"), [(-0.5, 1.0), (-0.5, 0.0), (1e8, 0.0), (3e9, 5.0)])
def test_a_fixed_point_is_found_at_zero_and_far_from_the_start(shift, first):
    def shifted(theta, w, y, out):
        out[0] = 0.5 * w[0] + y + shift

    found = track(shifted, w=first, debug=True).fixed_point
    np.testing.assert_allclose(found, 1 + 2 * shift, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"operator": lambda theta, w, y, out: out.fill(2 * w[0] + y)}, "radius is 2"),
        ({"chain": lambda theta, y, out: out.put(1 - y, 1)}, "periodic"),
    ],
)
def test_a_failed_premise_withdraws_the_guarantee(changes, message):
    with pytest.warns(offpac.OffpacWarning, match=message):
        run = track(drift_size=Decay(exponent=0.9), debug=True, **changes)
    assert run.rate(since=1).guaranteed is None


def test_divergence_is_reported():
    with pytest.warns(offpac.OffpacWarning, match="3 of 3 runs diverged"):
        assert np.isnan(track(step_size=1000).error[:, -1]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_states": 3, "chain": lambda theta, y, out: out.fill(0.5)}, "state 0 at step 1"),
        ({"operator": lambda theta, w, y, out: w + y}, "must write into `out`"),
        ({"operator": lambda theta, w, y, out: np.copyto(out, w)}, "no single fixed point"),
        ({"operator": lambda theta, w, y, out: np.add(w, 1, out)}, "no single fixed point"),
        ({"operator": lambda theta, w, y, out: out.fill(np.random.rand())}, "no seed controls"),
        ({"operator": lambda w: w}, "4 arguments"),
        ({"w": [[1]]}, "w must be"),
        ({"step_size": -1}, "step_size must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(offpac.InputError, match=message):
        track(debug=True, **changes)
