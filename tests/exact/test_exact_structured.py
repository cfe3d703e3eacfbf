"""The exact tools on lattices, queues, loops and ties, against solvers that share no code."""

import dataclasses
import itertools
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import linalg

import offpac
from families import (
    from_outcomes,
    inventory,
    lattice,
    matrices,
    optimal_values,
    rearranged,
    replacement,
    system,
    tandem_queue,
)
from helpers import random_policy
from offpac.exact import certificate, control, linear, policy_iteration
from rational import solved

seeds = st.integers(0, 10**6)


def open_map(size, goal, start, **options):
    cells = np.full((size, size), ".")
    cells[goal], cells[start] = "G", "S"
    return offpac.load_mdp("grid", map="\n".join(map("".join, cells)), **options)


def drawn_model(seed):
    rng = np.random.default_rng(seed)
    kind, discount = rng.integers(6), rng.choice([0, 0.3, 0.9, 0.99, 0.9999, 1])
    if kind < 3:
        longest = (300, 45, 12)[kind]
        shape = tuple(rng.integers(longest // 4, longest, kind + 1))
        ends, unit = rng.choice(np.prod(shape), rng.integers(1, 4)), 10.0 ** rng.integers(-9, 7)
        goals = {int(state): unit * rng.choice([0, 1, 30, -5]) for state in ends}
        step = -unit if discount == 1 else unit * rng.choice([0, -1, -1e-4])
        return lattice(shape, rng.choice([0, 0.1, 0.3]), step, goals, discount)
    make, size = ((tandem_queue, 50), (inventory, 2500), (replacement, 2500))[kind - 3]
    return make(int(rng.integers(size // 10, size)), discount=min(discount, 0.999))


def assert_close(values, wanted, digits=9):
    np.testing.assert_allclose(values, wanted, 10.0**-digits, 10.0**-digits * abs(wanted).max())


def assert_solved(mdp, sweeps=800):
    unit = mdp.reward_bound or 1.0  # the oracle's stopping rule has units
    wanted = unit * optimal_values(dataclasses.replace(mdp, reward=mdp.reward / unit), sweeps)
    best = offpac.solve(mdp)
    assert_close(best.values, wanted, 8)
    assert_close(linalg.spsolve(*system(mdp, best.policy)), wanted, 8)
    assert np.abs(best.values - wanted).max() <= best.error_bound + 1e-10 * abs(wanted).max()


@given(seeds)
def test_solve_agrees_with_textbook_policy_iteration(seed):
    assert_solved(drawn_model(seed))


@pytest.mark.parametrize(
    ("make", "sweeps"),
    [
        (lambda: lattice((6_000,), goals={0: 0, 5_999: 2_000}, discount=1, start=9), 8_000),
        (lambda: lattice((100, 100), 0.2, 0, {77: 1, 9_000: 2, 5_050: -1}, 0.995), 600),
        (lambda: lattice((20, 20, 20), 0.3, discount=1), 300),
        (lambda: tandem_queue(100, 0.999), 300),
        (lambda: inventory(10_000), 100),
        (lambda: replacement(10_000, 0.999), 300),
    ],
    ids=["corridor", "grid", "cube", "queue", "inventory", "replacement"],
)
def test_ten_thousand_states(make, sweeps):
    assert_solved(make(), sweeps)


def _without_some_actions(mdp):
    """The same model, except that every third state has only its first action."""
    state, action = np.divmod(np.repeat(range(mdp.mask.size), np.diff(mdp.offsets)), mdp.n_actions)
    kept = (state % 3 > 0) | (action == 0)
    outcomes = (a[kept] for a in (state, action, mdp.next_state, mdp.probability))
    reward = mdp.expected_reward * ((np.arange(mdp.n_states) % 3 > 0)[:, None] | [1, 0, 0, 0])
    return from_outcomes(*mdp.mask.shape, *outcomes, reward - 5 * (reward != 0), discount=0.99)


@pytest.mark.parametrize(
    "make",
    [
        lambda: inventory(2500),
        lambda: tandem_queue(50, discount=0.95),
        lambda: replacement(2500),
        lambda: offpac.load_mdp("garnet:2100,successors=2"),
        lambda: _without_some_actions(offpac.load_mdp("garnet:2100,actions=4,successors=2")),
    ],
    ids=["inventory", "queue", "replacement", "garnet", "unavailable"],
)
def test_a_large_model_that_never_ends_needs_no_elimination(make, monkeypatch):
    monkeypatch.setattr(control, "optimise_task", None)
    mdp = make()
    best, exact, (going, reward) = offpac.solve(mdp), optimal_values(mdp), matrices(mdp)
    margin = best.error_bound + 1e-13 * np.abs(exact).max()  # the oracle rounds too
    q = np.where(mdp.mask, reward + (going @ exact).reshape(reward.shape), -np.inf)
    np.testing.assert_allclose(best.values, exact, rtol=0, atol=margin)
    np.testing.assert_allclose(best.q, q, rtol=0, atol=margin)
    assert best.error_bound <= 1e-8 * max(1, np.abs(exact).max() / 1e4)


@settings(max_examples=25)
@given(seeds)
def test_values_and_visits_agree_with_superlu(seed):
    mdp = drawn_model(seed)
    policy = 0.6 * offpac.solve(mdp).policy + 0.4 * random_policy(mdp, seed)
    matrix, paid = system(mdp, policy)
    assert_close(offpac.evaluate(mdp, policy).values, linalg.spsolve(matrix, paid))
    visits, acting = linalg.spsolve(sparse.csc_array(matrix.T), mdp.start), ~mdp.terminal
    assert_close(offpac.occupancy(mdp, policy) * acting, visits * acting)


@settings(max_examples=20)
@given(seeds)
def test_order_and_unreachable_states_change_nothing(seed):
    mdp = drawn_model(seed)
    other, place = rearranged(mdp, seed, extra=[-1e9, 1e12, 1e-15])
    wanted, got = offpac.solve(mdp).values, offpac.solve(other).values[place]
    one_sign = mdp.reward.min() >= 0 or mdp.reward.max() <= 0
    np.testing.assert_allclose(got, wanted, 1e-8, 1e-250 if one_sign else 1e-11 * abs(wanted).max())


def exact_values(P, R, choice):
    """A policy's values in fractions, at discount 1. None if it can loop and be paid."""
    size = len(choice)
    chain = np.array([P[s][a] for s, a in enumerate(choice)])
    paid = [R[s][a] for s, a in enumerate(choice)]
    leads = np.linalg.matrix_power(np.eye(size) + (chain[:, :size] > 0), size) > 0
    trapped = [leads[leads[s], s].all() and not chain[leads[s], size].any() for s in range(size)]
    if any(stuck and reward for stuck, reward in zip(trapped, paid, strict=True)):
        return None
    return solved(np.eye(size, dtype=object) - chain[:, :size] * ~np.c_[trapped], paid)


@settings(max_examples=150)
@given(seeds)
def test_free_loops_and_ties_agree_with_exact_fractions(seed):
    """Only the last step pays more than nothing, and the third action always ends."""
    rng, size = np.random.default_rng(seed), 4
    P, R = np.full((size, 3, size + 1), Fraction(0)), np.full((size, 3), Fraction(0))
    for state, action in itertools.product(range(size), range(2)):
        share = Fraction(int(rng.integers(1, 11)), 10)
        first, second = rng.choice(size + 1, 2, p=[0.23] * size + [0.08])
        P[state, action, first] += share
        P[state, action, second] += 1 - share
        R[state, action] = Fraction(str(rng.choice([0, 0, 0, 0, -0.1, -1e-9])))
    P[:, 2, size] = 1
    R[:, 2] = [Fraction(str(x)) for x in rng.choice([0.9, 0.9, 0.3, -0.7, -1e9], size)]
    totals = [exact_values(P, R, choice) for choice in itertools.product(range(3), repeat=size)]
    wanted = np.max([total for total in totals if total is not None], axis=0).astype(float)
    arrays = (np.concatenate([x, np.zeros_like(x[:1])]).astype(float) for x in (P, R))
    best = offpac.solve(offpac.MDP.from_arrays(*arrays, 1, "state,action,next"))
    np.testing.assert_allclose(best.values[:size], wanted, 1e-12, 1e-15)
    achieved = exact_values(P, R, best.policy[:size].argmax(1)).astype(float)
    np.testing.assert_allclose(achieved, wanted, 1e-12, 1e-15)


def test_a_slippery_corridor_at_discount_one():
    assert offpac.solve(lattice((330,), discount=1)).expected_return == pytest.approx(-411.09375)


def test_an_open_map_at_discount_one():
    mdp = open_map(110, (55, 55), (-1, -1), slip=0.2, step=-1, discount=1)
    best = offpac.solve(mdp)
    assert best.expected_return == pytest.approx(-131.443, abs=5e-4)
    assert best.error_bound < 1e-8
    result = offpac.train(mdp, "kl", steps=0, seeds=1, theta=0, debug=True)
    assert result.series["gap"][0, 0] == pytest.approx(best.expected_return - result.final_return)
    assert result.series["gap"][0, 0] > 1e4


def test_waiting_for_free_does_not_replace_selling():
    P, ends = [[[0.4, 0.6], [1, 0]]] * 2, [[0, 1]] * 2
    best = offpac.solve(
        offpac.MDP.from_arrays(P, [[0, 0.9]] * 2, 1, "state,action,next", terminated=ends)
    )
    assert best.values.tolist() == [0.9, 0.9]
    assert best.policy[:, 1].all()


def test_a_map_with_free_moves_is_crossed_directly():
    mdp = open_map(40, (20, 20), (0, 0), slip=0.2, discount=1)
    best = offpac.solve(mdp)
    assert best.expected_return == pytest.approx(1, abs=1e-14)
    assert offpac.occupancy(mdp, best.policy).sum() < 60


def test_a_policy_that_drifts_from_the_goal():
    """The chance of a state is (0.22 / 0.28)^(row + column), and Kac's formula gives the time."""
    mdp = lattice((130, 130), slip=0, discount=1)
    policy = np.tile([0.28, 0.22, 0.28, 0.22], (mdp.n_states, 1))
    with pytest.warns(offpac.OffpacWarning, match="certain only to within"):
        found = offpac.evaluate(mdp, policy)
    weights = (0.22 / 0.28) ** np.indices((130, 130)).sum(0)
    beside = (weights.sum() / weights[-1, -1] - 1) / 0.56
    assert found.values[-2] == pytest.approx(-beside, rel=1e-10)
    assert found.error_bound < 1e-9 * abs(found.expected_return)
    visits = offpac.occupancy(mdp, policy)
    assert visits.min() >= 0
    assert visits.sum() == pytest.approx(-found.expected_return, rel=1e-10)


@pytest.mark.parametrize("goal", [0, 1_499])
def test_a_goal_that_is_reached_after_more_steps_than_a_float_holds(goal):
    away = np.tile(np.eye(2)[int(goal == 0)], (1_500, 1))
    free = lattice((1_500,), step=0, goals={goal: 1}, discount=1, start=700)
    assert offpac.evaluate(free, away).expected_return == pytest.approx(1, abs=1e-12)
    with pytest.raises(offpac.InputError, match="visits pass 1e308"):
        offpac.occupancy(free, away)
    with pytest.raises(offpac.InputError, match=r"values pass 1e308.*unlikely to end"):
        offpac.evaluate(lattice((1_500,), goals={goal: 0}, discount=1, start=700), away)


def test_a_quick_way_that_risks_everything_is_not_taken():
    """Hurrying advances half the time and otherwise starts again. Walking takes a detour."""
    n, ahead = 1_200, np.arange(1, 1_201)
    hurry, walk = (sparse.lil_array((2 * n + 1, 2 * n + 1)) for _ in range(2))
    hurry[ahead - 1, ahead], hurry[ahead - 1, 0] = 0.5, 0.5
    walk[ahead - 1, n + ahead], walk[n + ahead, ahead] = 1, 1
    costs = np.column_stack([-hurry.sum(1), -3 * walk.sum(1)])
    mdp = offpac.MDP.from_arrays([hurry, walk], costs, 1, "action,state,next", start=0)
    assert offpac.solve(mdp).expected_return == pytest.approx(optimal_values(mdp, 8_000)[0])


def test_a_stationary_distribution_with_a_deep_valley():
    mdp = lattice((2_000,), goals={})
    outward = np.repeat(np.eye(2), 1_000, axis=0)
    shares = offpac.stationary_distribution(mdp, outward)
    assert shares[[0, -1]] == pytest.approx([4 / 9, 4 / 9])


def test_a_matrix_with_an_empty_row_has_no_stationary_distribution():
    with pytest.raises(offpac.InputError, match="Row 1 of the matrix sums to 0"):
        offpac.stationary_distribution([[0, 1], [0, 0]])


def test_a_huge_unreachable_reward_changes_nothing():
    mdp = lattice((130, 130), 0.2, 0, {130 * 130 - 1: 1})
    other, _ = rearranged(mdp, 0, extra=[-1e9])
    wanted = offpac.solve(mdp).expected_return
    assert wanted > 0.02
    assert offpac.solve(other).expected_return == pytest.approx(wanted, rel=1e-11)


@pytest.mark.parametrize("discount", [0.99, 0.999999, 1])
def test_a_long_corridor_takes_few_evaluations(discount, monkeypatch):
    calls, evaluate = [], policy_iteration._Search.evaluate
    monkeypatch.setattr(
        policy_iteration._Search, "evaluate", lambda s: calls.append(1) or evaluate(s)
    )
    monkeypatch.setattr(linear, "_MOST_ORDERED", 1_000)  # as if it were too large to look at
    best = offpac.solve(lattice((40_000,), discount=discount))
    fading = np.roots([0.1 * discount, -1, 0.9 * discount]).min()
    wanted = -(1 - fading**39_999) / (1 - discount) if discount < 1 else -39_999 / 0.8
    assert best.expected_return == pytest.approx(wanted, rel=1e-5)
    assert len(calls) <= 2


@pytest.mark.parametrize("discount", [0.9, 1])
def test_values_that_overflow_are_refused(discount):
    P = [[[0.9, 0.1]], [[0, 0]]]
    mdp = offpac.MDP.from_arrays(P, [1e308, 0], discount)
    with pytest.raises(offpac.InputError, match=r"pass 1e308.*larger units"):
        offpac.solve(mdp)
    with pytest.raises(offpac.InputError, match="pass 1e308"):
        offpac.evaluate(mdp, [[1], [0]])


def test_a_huge_penalty_that_is_avoided_does_no_harm():
    mdp = offpac.MDP.from_arrays([[[1], [1]]], [[-1e308, 1]], 0.9)
    with warnings.catch_warnings(action="error"):
        assert offpac.solve(mdp).expected_return == pytest.approx(10)


def test_a_bound_above_the_tolerance_gets_a_warning():
    with pytest.warns(offpac.OffpacWarning, match="above the tolerance of 1e-20"):
        offpac.solve(offpac.load_mdp("garnet:5"), tolerance=1e-20)
    with warnings.catch_warnings(action="error"):
        for name in ("riverswim", "chain:30", "gym:FrozenLake8x8-v1", "gym:CliffWalking-v1"):
            offpac.solve(offpac.load_mdp(name))


@pytest.mark.parametrize("discount", [0.999, 0.999999, 1 - 1e-9])
def test_a_long_horizon_alone_gets_no_warning_and_the_bound_holds(discount):
    mdp = offpac.load_mdp("garnet:5", discount=discount)
    with warnings.catch_warnings(action="error"):
        offpac.solve(inventory(30, discount=discount))
        best = offpac.solve(mdp)
    exact = np.frompyfunc(Fraction, 1, 1)
    pairs = mdp.n_actions * np.arange(5) + best.policy.argmax(1)
    P = exact(mdp._continuation.toarray()[pairs])
    rows = np.eye(5, dtype=int) - Fraction(discount) * P / P.sum(1, keepdims=True)
    rows = np.column_stack([rows, exact(mdp.expected_reward.ravel()[pairs])])
    for i, j in itertools.permutations(range(5), 2):
        rows[j] -= rows[i] * rows[j, i] / rows[i, i]
    assert np.abs(rows[:, 5] / rows.diagonal() - best.values).max() <= best.error_bound


def shaped(size, potential, slip=0.1):
    """A grid that pays 1 at its goal, plus differences of a potential, which cancel."""
    mdp = lattice((size, size), slip, 0.0, {size * size - 1: 1.0}, 1.0)
    potential = potential * mdp.mask.any(1)
    P = sparse.csr_array((mdp.probability, mdp.next_state, mdp.offsets))
    R = mdp.expected_reward + (P @ potential).reshape(-1, 4) - potential[:, None] * mdp.mask
    return offpac.MDP.from_arrays(P, R, 1.0, "state,action,next", 0), (
        1 - potential
    ) * mdp.mask.any(1)


@pytest.mark.parametrize("size", [8, 10, 17, 40])
def test_shaped_rewards_at_discount_one_leave_the_values_alone(size):
    distance = np.indices((size, size)).sum(0).ravel() / 10
    for potential in (np.random.default_rng(0).integers(0, 9, size * size), distance, -distance):
        mdp, wanted = shaped(size, potential)
        with warnings.catch_warnings(action="error"):
            assert offpac.solve(mdp).values == pytest.approx(wanted, abs=1e-8)


def test_rewards_that_cancel_over_very_long_episodes_are_summed_exactly_or_refused():
    def walk_away(size):
        mdp, wanted = shaped(size, np.random.default_rng(0).integers(0, 9, size * size), 3 / 16)
        return offpac.evaluate(mdp, mdp.mask * [0.5, 0, 0.5, 0]).values - wanted

    assert np.abs(walk_away(12)).max() < 1e-15
    with pytest.raises(offpac.InputError, match="could not be verified"):
        walk_away(60)


@pytest.mark.parametrize("size", [8, 40])
def test_whole_shaping_rewards_on_each_outcome_leave_the_values_alone(size):
    mdp = lattice((size, size), 0.1, 0.0, discount=1.0)
    left = 2.0 * size - 2 - np.indices((size, size)).sum(0).ravel()
    reward = left[mdp._owners()] - left[mdp.next_state]
    with warnings.catch_warnings(action="error"):
        best = offpac.solve(dataclasses.replace(mdp, reward=reward))
    assert best.values == pytest.approx(left, abs=1e-8)


@pytest.mark.parametrize("chance", [1e-10, 1e-20, 1e-200])
def test_a_free_way_out_is_taken_however_unlikely_it_is_to_end(chance):
    P = np.zeros((3, 2, 3))
    P[:2, 0, 2], P[0, 1, :2], P[1, 1] = 1, (0.25, 0.75), (1e-3, 1 - 1e-3 - chance, chance)
    best = offpac.solve(offpac.MDP.from_arrays(P, [[-1, 0], [-1, 0], [0, 0]], 1))
    assert best.values.tolist() == [0, 0, 0]
    assert best.policy[:2, 1].all()


def test_soft_values_at_discount_one():
    mdp = lattice((400,), discount=1)
    soft = offpac.solve(mdp, entropy=0.1)
    assert soft.expected_return == pytest.approx(offpac.solve(mdp).expected_return, abs=0.01)
    waiting = offpac.MDP.from_arrays([[[1], [1]]], [[0, 1]], 1, terminated=[[0, 1]])
    with pytest.raises(offpac.InputError, match="not finite"):
        offpac.solve(waiting, entropy=1)
    with pytest.raises(offpac.InputError, match="puts off the end for too many steps"):
        offpac.solve(lattice((60,), discount=1), entropy=5)


@pytest.mark.parametrize(("choice", "value"), [(1, -1.0), (0, 3.0), (2, -2.5), (1, 1.0)])
def test_a_wrong_answer_is_not_accepted(choice, value, monkeypatch):
    """Staying for ever is free, and the two ways out cost 1 and 2."""
    mdp = offpac.MDP.from_arrays([[[1]] * 3], [[0, -1, -2]], 1, terminated=[[0, 1, 1]])
    found = policy_iteration.Optimum(np.array([choice]), linear.Solved(np.array([value]), False))
    monkeypatch.setattr(control, "optimise_task", lambda *_, **__: found)
    monkeypatch.setattr(certificate, "_BUDGETS", (0, 0))
    with pytest.raises(offpac.InputError, match="could not be verified"):
        offpac.solve(mdp)


def test_a_wrong_result_is_recomputed_or_refused(monkeypatch):
    mdp, wanted = offpac.load_mdp("garnet:40"), offpac.solve(offpac.load_mdp("garnet:40")).values
    lazy = policy_iteration.Optimum(4 * np.arange(40), linear.Solved(wanted, False))
    for method in ("modified_policy_iteration", "optimise_task"):
        monkeypatch.setattr(control, method, lambda *_, **__: lazy)
        assert offpac.evaluate(mdp, offpac.solve(mdp).policy).values == pytest.approx(wanted)
    monkeypatch.setattr(certificate, "_BUDGETS", (0, 0))
    with pytest.raises(offpac.InputError, match="could not be verified"):
        offpac.solve(mdp)

    policy, eliminate = random_policy(mdp), linear.eliminate
    visits = offpac.occupancy(mdp, policy)
    monkeypatch.setattr(linear, "eliminate", lambda *a: (-eliminate(*a)[0], np.zeros(1, bool), 0))
    assert offpac.occupancy(mdp, policy) == pytest.approx(visits, rel=1e-10)
    with pytest.raises(offpac.InputError, match="No method could solve"):
        offpac.evaluate(lattice((330,), discount=1), np.tile([0.6, 0.4], (330, 1)))
