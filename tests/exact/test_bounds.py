"""Each criterion's `error_bound`, against exact fractions and closed forms."""

import contextlib
import warnings
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import offpac
from families import from_outcomes, inventory, lattice, tandem_queue
from offpac.exact import certificate
from offpac.mdp.builder import from_rows
from rational import awkward_model, awkward_policy, check_bounds, error_of, exact_values

CRITERIA = ["discounted", "total", "average", "horizon"]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_awkward_models_are_solved_within_their_bounds(criterion):
    assert sum(check_bounds(seed, criterion) for seed in range(100)) > 60


@pytest.mark.parametrize("criterion", CRITERIA[:3])
def test_the_bounds_hold_without_long_decimals(criterion, monkeypatch):
    """That is all that a large model has. It may then be refused, but seldom."""
    monkeypatch.setattr(certificate, "_BUDGETS", (0, 0))
    solved = 0
    for seed in range(100, 160):
        with contextlib.suppress(offpac.InputError):
            solved += check_bounds(seed, criterion)
    assert solved > 36


def test_long_decimals_give_the_bias_too(monkeypatch):
    mdp = offpac.load_mdp("garnet:6,successors=2", average=True)
    policy = awkward_policy(mdp, 0)
    wanted = offpac.solve(mdp), offpac.evaluate(mdp, policy)
    monkeypatch.setattr(certificate, "is_within", lambda *_: False)
    for module in ("average", "long_run"):
        monkeypatch.setattr(f"offpac.exact.{module}.is_within", lambda *_: False)
    for found, known in zip((offpac.solve(mdp), offpac.evaluate(mdp, policy)), wanted, strict=True):
        assert found.error_bound < 1e-15
        assert found.bias == pytest.approx(known.bias, abs=1e-12)


def ruin(size, up=0.9, extra=()):
    """Trading pays 1 and may go down to ruin, in state 0. At the top, holding is safe."""
    top, rows = size - 1, [(0, 0, 1, 0, 0, 0), *extra]
    for state in range(1, size):
        rows += [(state, 0, up, min(state + 1, top), 1, 0), (state, 0, 1 - up, state - 1, 1, 0)]
    rows += [(top, 1, 1, top, 0.9, 0)]
    return offpac.load_mdp(from_rows(size, 2, rows, discount=1, start=top), average=True)


@pytest.mark.parametrize("size", [3, 14, 25, 400, 20_000])
@pytest.mark.parametrize("up", [0.6, 0.9, 0.999])
def test_a_slow_leak_is_not_taken_for_a_loop(size, up):
    mdp, odds = ruin(size, up), (1 - up) / up
    with warnings.catch_warnings(action="error"):
        best, trading = offpac.solve(mdp), offpac.evaluate(mdp, [0] * size)
    wanted = 0.9 * (1 - odds ** np.arange(size)) / (1 - odds ** (size - 1))
    assert best.gain == pytest.approx(wanted, abs=1e-12)
    assert best.choices[-1] == 1 and (best.margin >= 0).all()
    assert not trading.gain.any()


@pytest.mark.parametrize("ends", [(1, 1.001), (1.001, 1)])
def test_a_far_end_that_pays_a_little_more_is_worth_the_journey(ends, monkeypatch):
    """A policy that keeps to the nearer end has a bias of about 9 ** 1000."""
    monkeypatch.setattr(certificate, "_BUDGETS", (0, 0))
    state, action, move = np.meshgrid(range(2000), range(2), range(2), indexing="ij")
    following, reward = np.clip(state + 2 * move - 1, 0, 1999), np.zeros((2000, 2))
    reward[[0, -1]] = np.c_[list(ends)]
    outcomes = state, action, following, np.where(action == move, 0.9, 0.1)
    best = offpac.solve(from_outcomes(2000, 2, *outcomes, reward, average=True))
    assert best.gain == pytest.approx(1.001 * 8 / 9, abs=1e-12) and best.error_bound < 1e-8
    assert best.policy[10:-10, np.argmax(ends)].all() and np.abs(best.bias).max() < 1e4


@pytest.mark.parametrize("size", [14, 60, 400])
def test_a_slow_leak_within_one_loop(size):
    """Ruin can be left once in 1e40 steps, so trading pays only if ruin is rarer than that."""
    mdp = ruin(size, extra=[(0, 1, 1, 0, 0, 0), (0, 1, 1e-40, 1, 0, 0)])
    best = offpac.solve(mdp)
    assert best.gain == pytest.approx(np.full(size, 0.9 if size == 14 else 1.0), abs=1e-12)


def test_a_rare_way_to_a_far_better_class():
    rows = [(0, 0, 1, 0, 0.002, 0), (1, 0, 1, 1, 1000, 0)]
    rows += [(2, 0, 2.0**-47, 1, 0, 0), (2, 0, 1 - 2.0**-47, 0, 0, 0)]
    mdp = offpac.load_mdp(from_rows(3, 1, rows, discount=1), average=True)
    best = offpac.solve(mdp)
    assert best.gain == pytest.approx([0.002, 1000, 0.002], abs=1e-10)
    assert error_of(best.gain, exact_values(mdp)) <= best.error_bound < 1e-9


def test_of_two_ways_to_one_gain_the_cheaper_is_taken():
    rows = [(0, 0, 1, 1, -100, 0), (0, 1, 1, 1, -1, 0), (1, 0, 1, 1, 5, 0), (2, 0, 1, 2, 7, 0)]
    rows += [(1, 1, 1, 3, 9, 0), (3, 0, 1, 3, 5, 0)]
    best = offpac.solve(offpac.load_mdp(from_rows(4, 2, rows, discount=1), average=True))
    assert best.choices.tolist() == [1, 1, 0, 0]


def far_exit(size):
    """Stopping pays 1 anywhere. Walking on drifts away from an exit that pays 2, and is free."""
    rows = [(0, 0, 1e-20, 0, 2, 1), (0, 0, 1, 1, 0, 0), *((s, 1, 1, s, 1, 1) for s in range(size))]
    for state in range(1, size):
        rows += [(state, 0, 0.9, min(state + 1, size - 1), 0, 0), (state, 0, 0.1, state - 1, 0, 0)]
    return from_rows(size, 2, rows, discount=1)


def test_a_gain_too_small_to_see_in_one_step_is_collected_or_refused():
    for size in (2, 40, 400):
        assert offpac.solve(far_exit(size)).values == pytest.approx([2] * size)
    with pytest.raises(offpac.InputError, match="could not be verified"):
        offpac.solve(far_exit(20_000))


@pytest.mark.parametrize("discount", [0.999999, 1])
def test_a_long_horizon_in_a_large_model_gets_no_warning(discount):
    with warnings.catch_warnings(action="error"):
        assert offpac.solve(lattice((40_000,), discount=discount)).error_bound < 1e-8


@pytest.mark.parametrize(
    "make",
    [
        lambda: offpac.load_mdp("garnet:20000"),
        lambda: offpac.load_mdp("garnet:3000,successors=1"),
        lambda: tandem_queue(40),
        lambda: inventory(3_000),
        lambda: lattice((40, 40), step=1),
    ],
    ids=["garnet", "deterministic", "queue", "inventory", "grid"],
)
def test_a_large_models_gain_is_the_limit_of_its_discounted_values(make):
    mdp = make()
    with warnings.catch_warnings(action="error"):
        best = offpac.solve(offpac.load_mdp(mdp, discount=1, average=True))
        patient = offpac.solve(replace(mdp, discount=0.999999))
    if np.abs(best.bias).max() < 1e5:
        assert 1e-6 * (patient.values - best.bias) == pytest.approx(best.gain, abs=1e-4)
    ahead = (mdp._continuation @ best.bias).reshape(mdp.mask.shape) + mdp.expected_reward
    own = (ahead * best.policy).sum(1)
    assert own == pytest.approx(best.gain + best.bias, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("terms", [{"horizon": 1}, {"horizon": 5}, {"discount": 0.9}])
def test_equal_roundings_in_a_long_row_do_not_add_up(terms):
    count = 100_000
    mdp = from_rows(1, 1, [(0, 0, 1 / count, 0, 1000.1, 0)] * count, discount=1)
    final = {"final_values": [1000.1]} if "horizon" in terms else {}
    mdp = offpac.load_mdp(mdp, **terms, **final)
    steps = terms["horizon"] + 1 if final else 1 / (1 - Fraction(0.9))
    with warnings.catch_warnings(action="error"):
        for found in (offpac.solve(mdp), offpac.evaluate(mdp, [[1.0]])):
            assert (
                abs(Fraction(found.expected_return) - steps * Fraction(1000.1)) <= found.error_bound
            )


def test_the_solution_names_its_start():
    assert offpac.solve("chain:3").start == "state 0"
    assert offpac.solve(awkward_model(0, "horizon")).start == "state 0"


@pytest.mark.parametrize("size", [40, 400])
def test_a_huge_bias_does_not_swamp_the_value_of_selling(size):
    """Trading earns about 9 ** size before ruin, which for 400 is past the range of floats."""
    sales = [(state, 1, 1, 0, 5, 0) for state in range(1, size - 1)]
    trading = offpac.evaluate(ruin(size, extra=sales), [0] * size)
    assert trading.bias[1:].min() > 1e30
    assert (trading.q[1:-1, 1] == 5).all()


def test_no_action_beats_the_best_average_from_long_decimals(monkeypatch):
    monkeypatch.setattr("offpac.exact.average.is_within", lambda *_: False)
    # Gambling loses only 1e-14 of the gain, and pays more at once.
    rows = [(0, 0, 1, 0, 1, 0), (0, 1, 1, 1, 2, 0), (1, 0, 1, 1, 1 - 1e-14, 0)]
    best = offpac.solve(offpac.load_mdp(from_rows(2, 2, rows, discount=1), average=True))
    assert best.choices[0] == 0 and best.margin[0] == np.inf


@pytest.mark.parametrize("terms", [{"horizon": 100}, {"discount": 0.999999}, {"average": True}])
def test_thirds_to_thirteen_places_tie_with_a_whole(terms):
    rows = [(0, 0, 1, 0, 100, 0), *[(0, 1, 0.3333333333333, 0, 100, 0)] * 3]
    mdp = offpac.load_mdp(from_rows(1, 2, rows, discount=1), **terms)
    with warnings.catch_warnings(action="error"):
        for found in (offpac.solve(mdp), offpac.evaluate(mdp, [1])):
            assert error_of(found.values, exact_values(mdp)) <= found.error_bound
            assert found.q[..., 0] == pytest.approx(found.q[..., 1], rel=1e-15)


def test_a_huge_penalty_does_not_overflow_the_soft_optimum():
    rows = [(0, 0, 1, 0, 1, 0), (0, 1, 1, 0, 1, 0), (0, 2, 1, 0, -1e300, 0)]
    with warnings.catch_warnings(action="error"):
        soft = offpac.solve(from_rows(1, 3, rows, discount=0.999999), entropy=0.001)
    assert soft.values == pytest.approx([(1 + 0.001 * np.log(2)) / (1 - 0.999999)], rel=1e-13)
    assert soft.policy.tolist() == [[0.5, 0.5, 0]]


def test_the_bound_for_costs_at_discount_1_is_a_few_roundings_for_each_step():
    """A million states, with paths of 2,500 steps, meet the tolerance only if it is."""
    cells = "S" + "." * (60 * 60 - 2) + "G"
    rows = "/".join(cells[i : i + 60] for i in range(0, len(cells), 60))
    mdp = offpac.load_mdp("grid", map=rows, slip=0.2, step=-1, discount=1)
    best = offpac.solve(mdp)
    steps = -best.values.min()
    assert best.error_bound < 4 * np.spacing(steps) * steps
    assert np.abs(offpac.evaluate(mdp, best.policy).values - best.values).max() <= best.error_bound
