"""A finite horizon and average reward, against brute force, linear programs and textbooks."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import offpac
from helpers import DATA, dense, random_mdp, random_policy
from offpac import MDP, InputError
from offpac.mdp.periods import unrolled

# Hillier and Lieberman's machine: leave it, overhaul it or replace it. Costs are in thousands.
MACHINE = """state,action,good,minor,major,broken,cost
good,leave,0,0.875,0.0625,0.0625,0
minor,leave,0,0.75,0.125,0.125,1
major,leave,0,0,0.5,0.5,3
major,overhaul,0,1,0,0,4
minor,replace,1,0,0,0,6
major,replace,1,0,0,0,6
broken,replace,1,0,0,0,6
"""


def tangled(seed, size=9):
    """Few successors, often just one, give cycles with periods and several recurrent classes."""
    generator = np.random.default_rng(seed)
    P = np.zeros((size, 2, size))
    for state, action in np.ndindex(size, 2):
        low = state - state % 3
        reach = np.arange(low, low + 3) if generator.random() < 0.75 else np.arange(low, size)
        following = generator.choice(reach, generator.integers(1, 3), replace=False)
        P[state, action, following] = generator.dirichlet(np.ones(len(following)))
    R = generator.integers(-3, 4, (size, 2)) * 1.0
    return P, R, MDP.from_arrays(P, R, average=True)


def limit(P):
    """The Cesaro limit of P's powers. Staying put half the time removes periods and keeps it."""
    lazy = (P + np.eye(len(P))) / 2
    for _ in range(60):
        lazy = lazy @ lazy
        lazy /= lazy.sum(1, keepdims=True)
    return lazy


@pytest.mark.parametrize("seed", range(40))
def test_the_best_gain_is_that_of_the_linear_program(seed):
    P, R, mdp = tangled(seed)
    own, rows = np.repeat(np.eye(9), 2, axis=0), P.reshape(18, 9)
    bounds = np.block([[rows - own, 0 * own], [-own, rows - own]]), np.r_[np.zeros(18), -R.ravel()]
    program = optimize.linprog(np.r_[np.ones(9), np.zeros(9)], *bounds, bounds=(None, None))
    best = offpac.solve(mdp)
    assert best.gain == pytest.approx(program.x[:9], abs=1e-7)
    assert offpac.evaluate(mdp, best.policy).gain == pytest.approx(best.gain, abs=1e-12)
    assert (best.margin >= 0).all()


def test_those_models_do_have_several_classes():
    assert sum(np.ptp(offpac.solve(tangled(seed)[2]).gain) > 0.01 for seed in range(40)) > 20


@pytest.mark.parametrize("seed", range(20))
def test_a_policys_gain_and_bias_are_the_matrix_formulas(seed):
    P, R, mdp = tangled(seed)
    policy = random_policy(mdp) if seed % 2 else np.eye(2)[np.arange(9) % 2]
    chain, paid = np.einsum("sa,san->sn", policy, P), (policy * R).sum(1)
    star, found = limit(chain), offpac.evaluate(mdp, policy)
    assert found.gain == pytest.approx(star @ paid, abs=1e-10)
    bias = np.linalg.solve(np.eye(9) - chain + star, paid - star @ paid)
    assert found.bias == pytest.approx(bias, abs=1e-7)


@pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
def test_the_criteria_meet_in_their_limits():
    mdp = random_mdp(1, 6, 3, masked=True)
    mean = offpac.solve(offpac.load_mdp(mdp, average=True))
    patient = offpac.solve(offpac.load_mdp(mdp, discount=1 - 1e-6)).values
    assert patient - mean.gain * 1e6 == pytest.approx(mean.bias, abs=1e-3)
    long = offpac.solve(offpac.load_mdp(mdp, discount=1, horizon=400)).values
    assert long[0] - long[1] == pytest.approx(mean.gain)
    endless = offpac.solve(mdp).values
    assert offpac.solve(offpac.load_mdp(mdp, horizon=400)).values[0] == pytest.approx(endless)
    assert offpac.solve(offpac.load_mdp(mdp, horizon=2, final_values=endless)).values[
        0
    ] == pytest.approx(endless)


def test_a_rare_way_to_a_better_class_is_taken():
    P = np.array([[[1, 0], [1 - 1e-14, 1e-14]], [[0, 1], [0, 1]]])
    best = offpac.solve(
        MDP.from_arrays(P, [[1, -5], [1.001, 1.001]], layout="state,action,next", average=True)
    )
    assert best.choices[0] == 1 and best.gain == pytest.approx([1.001, 1.001])


def test_the_bias_ignores_what_all_rewards_share():
    P = [[[1, 0, 0]], [[0, 1 - 1e-9, 1e-9]], [[1, 0, 0]]]
    mdp = MDP.from_arrays(P, [[1e6], [1e6], [1e6 + 1]], average=True)
    assert offpac.solve(mdp).bias == pytest.approx([0, 1, 1])


def test_a_long_queue_has_its_closed_form_in_either_order():
    size = 20_000
    P = sparse.diags_array([0.6, 0.4], offsets=[-1, 1], shape=(size, size)).tolil()
    P[0, 0], P[-1, -1] = 0.6, 0.4
    for order in (np.arange(size), np.arange(size)[::-1]):
        mdp = MDP.from_arrays(P.tocsr()[order][:, order], -1.0 * order, average=True)
        assert offpac.solve(mdp).expected_return == pytest.approx(-2, abs=1e-9)


@pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
def test_the_textbook_machine(cli):
    Path("machine.csv").write_text(MACHINE)
    found = cli(
        "solve machine.csv --average --policy leave,leave,leave,replace --out page --json"
    ).json
    assert list(found["policy"].values()) == ["leave", "leave", "overhaul", "replace"]
    assert (found["expected_return"], found["policy_return"]) == pytest.approx((-5 / 3, -25 / 13))
    (row,) = json.loads(Path("page/decision.json").read_text())["table"]
    assert (row["state"], row["worth"]) == ("major", pytest.approx(found["gap"]))
    assert "Only the long run counts" in Path("page/report.html").read_text(encoding="utf-8")
    discounted = cli("solve machine.csv --discount 0.9 --json").json["values"]
    assert list(discounted.values()) == pytest.approx(
        [-14.949, -16.262, -18.636, -19.454], abs=1e-3
    )
    assert "Use 'auto'" in cli("train machine.csv --average --algorithm kl").err


def test_putermans_inventory_over_three_months():
    P, R = np.zeros((4, 4, 4)), np.full((4, 4), -np.inf)
    for stock, order in ((s, a) for s in range(4) for a in range(4 - s)):
        left = np.maximum(stock + order - np.arange(3), 0)
        np.add.at(P[stock, order], left, [0.25, 0.5, 0.25])
        sold = (stock + order - left) @ [0.25, 0.5, 0.25]
        R[stock, order] = 8 * sold - (stock + order) - (order > 0) * (4 + 2 * order)
    best = offpac.solve(MDP.from_arrays(P, R, layout="state,action,next", horizon=3))
    assert best.values[0] == pytest.approx([67 / 16, 129 / 16, 97 / 8, 227 / 16])
    assert best.choices[:, 0].tolist() == [3, 2, 0] and not best.choices[:, 1:].any()


@pytest.mark.parametrize("seed", range(6))
def test_a_short_horizon_beats_every_other_policy(seed):
    final = np.random.default_rng(seed).normal(size=3)
    mdp = offpac.load_mdp(random_mdp(seed, 3, 2, episodic=True), horizon=3, final_values=final)
    P, returns = dense(mdp)[0], []
    for plan in itertools.product(itertools.product((0, 1), repeat=3), repeat=3):
        values = final
        for actions in reversed(plan):
            values = (mdp.expected_reward + mdp.discount * P @ values)[range(3), actions]
        returns.append(values)
    best = offpac.solve(mdp)
    assert best.values[0] == pytest.approx(np.max(returns, axis=0))
    assert offpac.evaluate(mdp, plan).values[0] == pytest.approx(values)
    assert offpac.evaluate(mdp, best.policy).values == pytest.approx(best.values)
    assert offpac.solve(unrolled(mdp)).expected_return == pytest.approx(best.expected_return)


def test_an_absorbing_state_keeps_its_final_value():
    P = [[[0.5, 0.5]], [[0, 1]]]
    mdp = MDP.from_arrays(P, [0, 0], 0.9, start=0, horizon=3, final_values={1: 8})
    assert offpac.solve(mdp).values[0] == pytest.approx([7 * 0.9**3, 8 * 0.9**3])
    assert offpac.solve(unrolled(mdp)).expected_return == pytest.approx(7 * 0.9**3)


@pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
def test_a_horizon_from_the_command_line(cli, no_report):
    Path("machine.csv").write_text(MACHINE)
    Path("final.csv").write_text("state;value\nbroken;6,5\nmajor;2\n")
    flags = "machine.csv --horizon 4 --start good --final-values"
    found = cli(f"solve {flags} final.csv --out best --json").json
    assert found["periods"][-1]["values"]["broken"] == -6
    assert found["periods"][-1]["values"]["good"] == pytest.approx(-8.5 / 16)
    assert pd.read_csv("best/policy.csv").period.tolist() == np.repeat([1, 2, 3, 4], 4).tolist()
    assert "It stops after 4 periods" in Path("best/report.html").read_text(encoding="utf-8")
    assert cli(f"solve {flags} broken=6.5,major=2 --policy best/policy.csv --json").json["gap"] == 0
    endless = cli("solve machine.csv --discount 0.9 --out endless --json").json["values"]
    again = cli(f"solve {flags} endless/values.csv --discount 0.9 --json").json["values"]
    assert again == pytest.approx(endless)
    Path("other.csv").write_text("state,salvage\nbroken,1\n")
    assert "has the columns state and value" in cli(f"solve {flags} other.csv").err
    learned = cli(f"train {flags} final.csv --steps 1e5 --seeds 2 --json").json
    assert learned["final_return"] == pytest.approx(found["expected_return"], rel=0.01)


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize("name", ["horizon", "average"])
def test_the_criterion_is_saved(name, suffix, tmp_path):
    terms = (
        {"horizon": 3, "final_values": [1.234, 0, -2]} if name == "horizon" else {"average": True}
    )
    plain = replace(offpac.load_mdp("chain:3", discount=1), from_costs=True)
    mdp = offpac.load_mdp(plain, **terms)
    mdp.save(tmp_path / f"model.{suffix}")
    for path in (tmp_path / f"model.{suffix}", DATA / f"model-{name}-v2.{suffix}"):
        assert offpac.load_mdp(path) == mdp != plain
    assert mdp.criterion == name


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: offpac.load_mdp("chain:3", horizon=0), "horizon must be"),
        (lambda: offpac.load_mdp("chain:3", horizon=2, average=True), "has no horizon"),
        (lambda: offpac.load_mdp("chain:3", discount=0.9, average=True), "has no discount"),
        (lambda: offpac.load_mdp("chain:3", final_values=[1, 2, 3]), "give one"),
        (lambda: offpac.load_mdp("chain:3", horizon=2, final_values=[1, 2]), "must have shape"),
        (lambda: offpac.solve(offpac.load_mdp("chain:300", horizon=1e7)), "past the limit"),
        (
            lambda: offpac.gradient(offpac.load_mdp("chain:3", horizon=2), 0),
            "with a discount alone",
        ),
        (
            lambda: offpac.solve(offpac.load_mdp("chain:3", average=True), entropy=1),
            "discount alone",
        ),
        (
            lambda: offpac.evaluate(offpac.load_mdp("chain:3", horizon=2), [[0, 1, 1]] * 4),
            "2 periods",
        ),
        (
            lambda: offpac.evaluate(offpac.load_mdp(random_mdp(0, 2, 2), horizon=2), [[0, 1]] * 2),
            "could be each period's actions or",
        ),
    ],
)
def test_bad_criteria(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("seed", range(5))
def test_margins_and_the_range_of_discounts(seed):
    mdp = random_mdp(seed, 6, 3)
    best, (low, high) = offpac.solve(mdp), offpac.discount_range(mdp)
    assert best.margin == pytest.approx(np.diff(np.sort(best.q)[:, -2:])[:, 0])

    def is_same(discount):
        return (offpac.solve(replace(mdp, discount=discount)).policy == best.policy).all()

    assert all(map(is_same, np.linspace(low + 1e-6, high - 1e-5, 20)))
    assert low == 0 or not is_same(low - 1e-6)
    assert high == 1 or not is_same(high + 1e-6)


def test_the_chains_range_has_its_closed_form(cli):
    found = cli("solve chain:3 --discount-range --out page --json").json
    assert found["discount_range"] == pytest.approx([0.99 * 0.8**0.5, 1])
    assert found["margin"]["0"] == pytest.approx(0.2 * 0.99**2)
    assert "discount from 0.886 to 1" in Path("page/report.html").read_text(encoding="utf-8")
