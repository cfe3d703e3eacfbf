import itertools
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offpac
from helpers import dense, published, random_mdp, random_policy
from offpac.algorithms.presets import PRESETS

EXPONENTS = [f"{key}.exponent" for key in ("critic.step_size", "actor.step_size")]
EXPONENTS.append("regularizer.weight.exponent")
SMALL = st.builds(
    random_mdp,
    st.integers(0, 10_000),
    st.integers(2, 4),
    st.integers(2, 3),
    masked=st.booleans(),
    episodic=st.booleans(),
)


def check(mdp, overrides=None, name="kl"):
    return offpac.check(mdp, offpac.algorithm(name, overrides))


def failing(found):
    return [key for key, verdict in found.assumptions.items() if not verdict.holds]


def sampling(mdp):
    going, ending = dense(mdp)
    return going + ending[..., None] * mdp.start


def stationary(P):
    return np.linalg.solve(np.eye(len(P)) - P.T + 1, np.ones(len(P)))


def behaviors(mdp, epsilon):
    """The corners of the set that the mixture can come close to."""
    uniform = mdp.mask / mdp.mask.sum(1, keepdims=True)
    for choice in itertools.product(*map(np.flatnonzero, mdp.mask)):
        yield epsilon * uniform + (1 - epsilon) * np.eye(mdp.n_actions)[list(choice)]


def deterministic(following, start="a"):
    """A row of next states for each state."""
    P = np.eye(len(following))[following]
    return offpac.MDP.from_arrays(
        P, np.ones(P.shape[:2]), 0.9, "state,action,next", start, states="abcd"[: len(P)]
    )


@pytest.mark.parametrize("n", [2, 6, 9, 40, 150])
def test_dmin_on_the_chain_is_the_closed_form(n):
    found, x = check(f"chain:{n}"), 0.05
    assert found.min_occupancy == pytest.approx(x**n * (1 - x) / (1 - x**n), rel=1e-11, abs=0)
    assert found.typical_occupancy == pytest.approx(0.5 / (2**n - 1), rel=1e-11, abs=0)
    assert (found.mixing_steps, found.mixing_delta) == (1, pytest.approx(0.05))
    assert found.contraction_margin == pytest.approx(0.01 * found.min_occupancy, rel=1e-12, abs=0)
    assert found.contraction_norm == pytest.approx(1 + math.log(2) / found.contraction_margin, 1e-4)


@given(SMALL, st.sampled_from([0.01, 0.1, 0.7]))
def test_dmin_agrees_with_brute_force(mdp, epsilon):
    P = sampling(mdp)
    shares = [
        (stationary(np.einsum("sa,sat->st", mu, P))[:, None] * mu)[mdp.mask].min()
        for mu in behaviors(mdp, epsilon)
    ]
    assert check(mdp, {"behavior.epsilon": epsilon}).min_occupancy == pytest.approx(min(shares))


@pytest.mark.parametrize("seed", range(6))
def test_dmin_is_right_in_a_corridor_with_deep_wells(seed):
    """Detailed balance gives each share exactly, and the worst behavior heads away from it."""
    n, rng = 60, np.random.default_rng(seed)
    slip = rng.choice([1, 2, 4, 64, 1024], size=(n, 2))
    P = np.zeros((n, 2, n))
    for s, a in np.ndindex(n, 2):
        P[s, a, np.clip(s + 2 * a - 1, 0, n - 1)] += 1 / slip[s, a]
        P[s, a, s] += 1 - 1 / slip[s, a]

    def share(target, push):
        right = [Fraction(19 if s > target or (s == target and push) else 1, 20) for s in range(n)]
        weights = [Fraction(1)]
        for s in range(n - 1):
            odds = right[s] / int(slip[s, 1]) / ((1 - right[s + 1]) / int(slip[s + 1, 0]))
            weights.append(weights[-1] * odds)
        return weights[target] / sum(weights) / 20

    least = min(share(target, push) for target in range(n) for push in (False, True))
    found = check(offpac.MDP.from_arrays(P, np.ones(n), 0.9)).min_occupancy
    assert found == pytest.approx(float(least), rel=1e-9, abs=0)


@given(SMALL, st.integers(0, 99))
def test_the_critics_mean_operator_contracts_as_stated(mdp, seed):
    found, pairs = check(mdp, {"behavior.epsilon": 0.8}), mdp.mask.ravel()
    ahead = np.einsum("sat,tb->satb", dense(mdp)[0], random_policy(mdp, seed))
    update = mdp.discount * ahead.reshape(len(pairs), -1) - np.eye(len(pairs))
    vectors = np.random.default_rng(seed).normal(size=(pairs.sum(), 20))
    for mu in behaviors(mdp, 0.8):
        d = stationary(np.einsum("sa,sat->st", mu, sampling(mdp)))[:, None] * mu
        operator = (np.eye(len(pairs)) + d.reshape(-1, 1) * update)[pairs][:, pairs]
        for p in (1, 2, math.inf):
            assert np.linalg.norm(operator, p) <= found.contraction_factor(p) + 1e-12
        stretch = np.linalg.norm(operator @ vectors, 9, axis=0) / np.linalg.norm(vectors, 9, axis=0)
        assert stretch.max() <= found.contraction_factor(9)
    assert found.contraction_factor(found.contraction_norm) == pytest.approx(1, abs=1e-12)


@given(SMALL, st.sampled_from([0.3, 0.9, 1.0]))
def test_every_behavior_mixes_within_the_bound(mdp, epsilon):
    found = check(mdp, {"behavior.epsilon": epsilon})
    assert (found.mixing_steps is not None) == found.assumptions["4.4"].holds
    for mu in behaviors(mdp, epsilon) if found.mixing_steps else ():
        P = np.einsum("sa,sat->st", mu, sampling(mdp))
        for n in (1, 2, 3, 5, 20, 100):
            distance = np.abs(np.linalg.matrix_power(P, n) - stationary(P)).sum(1).max()
            assert distance <= 2 * (1 - found.mixing_delta) ** (n // found.mixing_steps) + 1e-12


@given(st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=2), min_size=4, max_size=4))
def test_ergodicity_agrees_with_matrix_powers(following):
    mdp = deterministic(following)
    P = sampling(mdp).mean(1)
    reached = np.linalg.matrix_power(np.eye(4) + P, 4)[0] > 0
    primitive = (np.linalg.matrix_power(P[reached][:, reached], 10) > 0).all()
    assert check(mdp).assumptions["4.4"].holds == primitive


def test_a_period_and_a_trap_fail_with_their_states_named():
    periodic = check(deterministic([[1, 3], [0, 2], [1, 3], [0, 2]], start=[0.5, 0.5, 0, 0]))
    assert "['a', 'c'] only once every 2 steps" in periodic.assumptions["4.4"].reason
    assert periodic.mixing_steps is None and periodic.critic_exponent is None
    assert "every 5 steps" in check("deepsea:5").assumptions["4.4"].reason
    trap = check(deterministic([[0, 1], [0, 2], [3, 3], [2, 3]]))
    assert "['c', 'd'], it never reaches the states ['a', 'b']" in trap.assumptions["4.4"].reason
    assert failing(trap) == failing(periodic) == ["4.4"] and trap.min_occupancy == 0


@pytest.mark.parametrize(
    ("overrides", "fails"),
    [
        ({EXPONENTS[2]: 1 / 32}, []),
        *(({EXPONENTS[2]: el}, ["4.2"]) for el in (0.1245, 1 / 8, 1 / 2, 2)),
        ({EXPONENTS[1]: 0.7505}, ["4.2"]),
        ({EXPONENTS[0]: 0.5}, ["4.1"]),
        ({"actor.step_size.scale": 101}, ["4.1"]),
        ({"critic.step_size.offset": 0, "regularizer.weight.scale": 0}, ["4.1"]),
        ({"behavior.epsilon": 0}, ["4.4"]),
        ({"behavior.epsilon.exponent": 0.1}, ["4.4"]),
        ({"behavior.epsilon": 0, "behavior.inverse_temperature": 0}, []),
        ({"behavior": "on-policy"}, ["4.4"]),
        ({"behavior": "epsilon-greedy"}, ["4.3"]),
        ({"behavior": "fixed"}, []),
        ({"critic.step_size.clock": "pair_visits"}, ["4.1", "4.2"]),
    ],
)
def test_verdicts_and_their_fixes(overrides, fails):
    found = check("chain:4", overrides)
    assert failing(found) == fails
    assert (found.actor_exponent is None) == bool(fails)
    for key in fails:
        mended = offpac.algorithm(
            offpac.algorithm("kl", overrides), found.assumptions[key].overrides
        )
        assert not failing(offpac.check("chain:4", mended))


@given(st.tuples(*[st.integers(0, 24).map(lambda n: n / 20)] * 3), st.sampled_from(["4.1", "4.2"]))
def test_the_nearest_exponents_satisfy_the_assumption(exponents, key):
    overrides = dict(zip(EXPONENTS, exponents, strict=True))
    fix = check("chain:2", overrides).assumptions[key].overrides
    assert check("chain:2", overrides | fix).assumptions[key].holds


def test_the_guaranteed_exponents():
    kl, soft = check("chain:6"), check("chain:6", {EXPONENTS[2]: 2}, "soft")
    assert (kl.critic_exponent, kl.actor_exponent, kl.failure_exponent) == (0.5, 1 / 16, 0.124)
    assert (soft.critic_exponent, soft.actor_exponent) == (0.5, 0.249)
    assert check("chain:6", {EXPONENTS[1]: 1}).critic_exponent == 0.501
    assert "episodic" in kl.scope and "episodic" not in check("garnet:5").scope


@pytest.mark.parametrize(
    ("mdp", "name", "overrides"),
    [
        *(("chain:4", name, {}) for name in ("auto", "uncorrected", "q-learning", "exact-kl")),
        ("chain:4", "kl", {"actor.q_bound": 1}),
        ("chain:4,discount=1", "soft", {}),
        ("aliased", "kl", {}),
    ],
)
def test_what_the_theorems_do_not_cover_gets_no_guarantee(mdp, name, overrides):
    found = check(mdp, overrides, name)
    assert not found.covered and "do not cover" in str(found)
    assert found.critic_exponent is None and found.actor_exponent is None


def test_a_large_model_says_what_it_left_out():
    found = check("garnet:5000")
    assert not failing(found) and found.min_occupancy is None and found.mixing_steps is None
    assert len(found.left_out) == 2
    assert "shown as 0 lies between" in check("chain:3000").left_out[0]


def test_the_command(cli):
    printed = cli("check chain:6 --set regularizer.weight.exponent=0.125 --json").json
    assert [verdict["holds"] for verdict in printed["assumptions"].values()] == [1, 0, 1, 1]
    assert printed["min_occupancy"] == pytest.approx(1.484375e-8 / (1 - 0.05**6), rel=1e-12, abs=0)
    assert "4.4 holds" in cli("check chain:6 --algorithm soft").out


@pytest.mark.usefixtures("no_report")
def test_train_warns_in_one_line_only_outside_the_assumptions(cli):
    fast = offpac.algorithm("soft", {EXPONENTS[2]: 2})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for algorithm in ("kl", fast, "auto"):
            offpac.train("chain:4", algorithm, steps=0)
    printed = cli("train chain:4 --algorithm kl --steps 0 --set regularizer.weight.exponent=2")
    (line,) = [line for line in printed.err.splitlines() if line.startswith("warning")]
    assert "Assumption 4.2 fails" in line


@pytest.mark.parametrize("name", ["kl", "soft", "uncorrected"])
def test_the_gamblers_ruin_warns_of_its_trap(name):
    with pytest.warns(offpac.OffpacWarning, match=r"Assumption 4.4 fails.*\[11\]"):
        offpac.train(published("dra_ruin.csv"), name, steps=0)


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "differential-q"])
def test_every_suggested_override_can_be_applied(name):
    for key, verdict in check("chain:3", name=name).assumptions.items():
        assert bool(verdict.fix) == (verdict.holds is False)
        assert (
            not verdict.overrides
            or check("chain:3", verdict.overrides, name).assumptions[key].holds
        )


def test_following_a_frozen_policy_is_a_fixed_behavior():
    found = check("chain:3", {"actor.policy": [0.5, 0.5]}, "sarsa")
    assert found.assumptions["4.4"].holds and found.min_occupancy == pytest.approx(1 / 14)
