"""Models from a function of outcomes: published answers, awkward states, horizons and errors."""

import enum
import io
import itertools
import math
import pickle
from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

import offpac
from offpac import MDP, InputError
from offpac.mdp.from_function import search

Shop = namedtuple("Shop", "stock season")
DATA = Path(__file__).parents[1] / "data"


def model(outcomes, start=0, actions=("go",), **terms):
    return MDP.from_function(outcomes, start, actions=actions, **(terms or {"discount": 0.5}))


def ring(*states):
    """A function that goes round the states, and pays 1 for leaving the first."""
    return lambda s, a: [(1, states[(states.index(s) + 1) % len(states)], s == states[0])]


def inventory(stock, order):
    if stock + order <= 3:
        for demand, chance in enumerate([1 / 4, 1 / 2, 1 / 4]):
            sold, bill = min(demand, stock + order), (4 + 2 * order) * (order > 0)
            yield chance, stock + order - sold, 8 * sold - bill - (stock + order)


def shop(state, order):
    season = "winter" if state.season == "summer" else "summer"
    for chance, stock, profit in inventory(state.stock, order):
        yield chance, Shop(stock, season), profit * (2 if season == "summer" else 1)


def walk(place, step):
    yield 0.6, place + step, abs(place) % 3
    yield 0.4, place - 1, -step / 4


def test_putermans_inventory():
    mdp = model(inventory, 0, range(4), horizon=3)
    best = offpac.solve(mdp)
    assert mdp.states == (0, 1, 2, 3)
    assert best.values[0] == pytest.approx(np.array([67, 129, 194, 227]) / 16, abs=1e-13)
    assert best.choices[0].tolist() == [3, 0, 0, 0]
    gain = offpac.solve(model(inventory, 0, range(4), average=True)).expected_return
    assert round(gain, 4) == 2.2045


def test_howards_taxicab():
    towns = {
        ("A", "cruise"): ([8, 4, 4], [10, 4, 8]),
        ("A", "stand"): ([1, 12, 3], [8, 2, 4]),
        ("A", "radio"): ([4, 2, 10], [4, 6, 4]),
        ("B", "cruise"): ([8, 0, 8], [14, 0, 18]),
        ("B", "stand"): ([1, 14, 1], [8, 16, 8]),
        ("C", "cruise"): ([4, 4, 8], [10, 2, 8]),
        ("C", "stand"): ([2, 12, 2], [6, 4, 2]),
        ("C", "radio"): ([12, 1, 3], [4, 0, 8]),
    }

    def trips(town, action):
        sixteenths, fares = towns[town, action]
        return zip(np.divide(sixteenths, 16), "ABC", fares, strict=True)

    mdp = model(trips, "C", lambda town: [a for t, a in towns if t == town], average=True)
    best = offpac.solve(mdp)
    assert (mdp.states, mdp.actions) == (("A", "B", "C"), ("cruise", "stand", "radio"))
    assert best.choices.tolist() == [1, 1, 1]
    assert best.expected_return == pytest.approx(1588 / 119)
    assert offpac.evaluate(mdp, lambda town: "cruise").expected_return == pytest.approx(9.2)


def test_howards_car_replacement():
    """Table 5.4 of Dynamic Programming and Markov Processes, by age in quarters."""
    price, trade_in, upkeep, per_thousand = (
        list(map(int, row.split()))
        for row in (
            "2000 1840 1680 1560 1300 1220 1150 1080 900 840 780 730 600 560 520 480 440 420 400 "
            "380 360 345 330 315 300 290 280 265 250 240 230 220 210 200 190 180 170 160 150 140",
            "1600 1460 1340 1230 1050 980 910 840 710 650 600 550 480 430 390 360 330 310 290 270 "
            "255 240 225 210 200 190 180 170 160 150 145 140 135 130 120 115 110 105 95 87 80",
            "50 53 56 59 62 65 68 71 75 78 81 84 87 90 93 96 100 103 106 109 112 115 118 121 125 "
            "129 133 137 141 145 150 155 160 167 175 182 190 205 220 235 250",
            "1000 999 998 997 996 994 991 988 985 983 980 975 970 965 960 955 950 945 940 935 930 "
            "925 919 910 900 890 880 865 850 820 790 760 730 660 590 510 430 300 200 100 0",
        )
    )

    def quarter(age, action):
        driven = age if action == "keep" else action
        cost = upkeep[driven] + (0 if action == "keep" else price[action] - trade_in[age])
        survives = per_thousand[driven] / 1000
        yield {"probability": survives, "next_state": driven + 1, "cost": cost}
        yield {"probability": 1 - survives, "next_state": 40, "cost": cost}

    mdp = model(quarter, 1, ["keep", *range(40)], average=True)
    best = offpac.solve(mdp)
    assert round(best.expected_return, 2) == -150.95
    assert [mdp.actions[a] for a in best.choices] == ["12"] * 2 + ["keep"] * 23 + ["12"] * 15


def test_jacks_car_rental():
    @cache
    def day(cars, asked, returned):
        """The chances of each number of cars by evening, and the expected rentals."""
        chances, rentals = np.zeros(21), 0.0
        for rented in range(cars + 1):
            p = poisson.pmf(rented, asked) if rented < cars else poisson.sf(cars - 1, asked)
            room = 20 - cars + rented
            back = np.append(poisson.pmf(range(room), returned), poisson.sf(room - 1, returned))
            chances[cars - rented :] += p * back
            rentals += p * rented
        return chances, rentals

    lots = list(itertools.product(range(21), repeat=2))

    def night(cars, moved):
        first, second = day(min(cars[0] - moved, 20), 3, 3), day(min(cars[1] + moved, 20), 4, 2)
        profit = 10 * (first[1] + second[1]) - 2 * abs(moved)
        return zip(np.outer(first[0], second[0]).ravel().tolist(), lots, itertools.repeat(profit))

    mdp = model(night, (0, 0), lambda c: range(-min(c[1], 5), min(c[0], 5) + 1), discount=0.9)
    best = offpac.solve(mdp)
    moved = np.array(mdp.actions)[best.choices].reshape(21, 21)
    assert moved[20].tolist() == [5, 5, 5, 5, 4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1, 1, 0, 0, 0]
    assert moved[0].tolist() == [0] * 8 + [-1, -1, -2, -2, -2] + [-3] * 5 + [-4] * 3
    assert best.values[mdp.states.index((0, 0))] == pytest.approx(421.4, abs=0.05)


class Wear(enum.Enum):
    NEW = "z"
    WORN = "a"


@dataclass(frozen=True)
class Machine:
    wear: Wear
    age: float


@pytest.mark.parametrize(
    ("states", "labels"),
    [
        ((10, 9, np.int64(-1), 2.0), (-1, 2, 9, 10)),
        ((0.5, 10, 2), ("0.5", "2", "10")),
        (((1, "a,b"), "sold", (0, None), None), ("(0, None)", '(1, "a,b")', "None", "sold")),
        ((Wear.WORN, Wear.NEW), ("NEW", "WORN")),
        ((Machine(Wear.WORN, 0.1 + 0.2), Machine(Wear.NEW, 2)), ("(NEW, 2)", "(WORN, 0.3)")),
        ((frozenset("ba"), frozenset()), ("{}", "{a, b}")),
        (("H", "", "H "), ('""', "H", '"H "')),
        (((1, (2, 3)), (1, ())), ('(1, "()")', '(1, "(2, 3)")')),
    ],
)
def test_any_value_is_a_state(states, labels, tmp_path):
    mdp = model(ring(*states), states[0])
    assert mdp.states == labels
    copies = [pickle.loads(pickle.dumps(mdp))]
    for name in ("m.csv", "m.npz"):
        mdp.save(tmp_path / name)
        copies.append(offpac.load_mdp(tmp_path / name))
    for each in (mdp, *copies):
        assert (each, each.fields) == (mdp, mdp.fields)
        assert each.expected_reward[each.states.index(states[0]), 0] == 1
        for state in set(states) - {None}:
            assert offpac.load_mdp(each, start=state).start[mdp.states.index(state)] == 1


def test_equal_values_are_one_state():
    mdp = model(lambda s, a: [(0.25, each, 1) for each in (1, 1.0, True, np.int8(1))], 1)
    assert mdp.states == (1,)


def test_floats_that_drift_are_one_state():
    def tank(level, action):
        return [(1, level + action, level)] if -0.05 < level + action < 1.05 else []

    mdp = model(tank, 0.3, [0.1, -0.1, 0.2])
    assert list(map(float, mdp.states)) == [n / 10 for n in range(11)]
    assert mdp.states.index(0.1 + 0.2) == 3
    assert model(ring(1e-20, 2e-20), 1e-20).n_states == 2


def test_drift_that_the_function_can_tell_is_refused():
    def gamble(wealth, action):
        return [(0.5, 0.1 + 0.2, wealth > 0.3), (0.5, 0.3, 0)]

    with pytest.raises(InputError, match="differ only by rounding"):
        model(gamble, 0.3)


def test_a_tuple_start_is_a_state_and_a_dict_a_distribution():
    assert model(ring((0.5, 0.5), (0, 1)), (0.5, 0.5)).start.tolist() == [0, 1]
    mdp = model(lambda s, a: [(1, s, s)], {5: 0.25, 2: 0.75, 3: 0})
    assert (mdp.states, mdp.start.tolist()) == ((2, 3, 5), [0.75, 0, 0.25])


def test_impossible_and_terminated_outcomes_are_not_followed():
    def once(state, action):
        assert state == 0
        return [(0, 7, math.inf), (0.5, "sold", 4, True), (0.5, 0, 0, False)]

    mdp = model(once)
    assert mdp.states == ("0", "sold")
    assert offpac.solve(mdp).values.tolist() == pytest.approx([8 / 3, 0])


def test_costs_and_durations_are_given_by_name():
    Step = namedtuple("Step", "cost duration probability next_state")

    def repair(state, action):
        if state == "up":
            return [{"probability": 1, "next_state": "down", "cost": 1}]
        return [Step(5, 2.5, 1, "up")]

    mdp = model(repair, "up", average=True)
    assert mdp.from_costs
    assert offpac.solve(mdp).expected_return == pytest.approx(-6 / 3.5)
    priced = model(
        lambda s, a: [{"probability": 1, "next_state": 0, "cost": 1}],
        horizon=2,
        final_values=lambda s: 10,
    )
    assert offpac.solve(priced).expected_return == -12


def test_policies_name_states_by_their_values(tmp_path):
    mdp = model(shop, Shop(0, "summer"), range(4))
    mdp.save(tmp_path / "shop.csv")
    rule = {Shop(n, season): 3 * (n == 0) for n in range(4) for season in ("summer", "winter")}
    wanted = offpac.evaluate(mdp, [3, 3, 0, 0, 0, 0, 0, 0]).values
    for each in (mdp, offpac.load_mdp(tmp_path / "shop.csv")):
        for policy in (rule, lambda s: 3 * (s.stock == 0), {s: {a: 1} for s, a in rule.items()}):
            assert np.array_equal(offpac.evaluate(each, policy).values, wanted)
    with pytest.raises(InputError, match=r"policy, in state Shop\(stock=0.*ZeroDivisionError"):
        offpac.evaluate(mdp, lambda s: 1 // s.stock)
    with pytest.raises(InputError, match=r"unavailable.*\(1, summer\)"):
        offpac.evaluate(mdp, lambda s: 3)


def test_a_result_acts_in_the_users_own_values():
    states = Machine(Wear.NEW, 0), Machine(Wear.WORN, 1)
    mdp = model(lambda s, a: [(1, states[s == states[0]], a[0])], states[0], [(0, "x"), (1, "y")])
    result = offpac.Result.from_policies(mdp, [1], np.array([[[[0.0, 1], [1, 0]]]]))
    assert [result.act(state) for state in states] == [(1, "y"), (0, "x")]


@pytest.mark.parametrize("names", ["stock season", "period action", "stage prob"])
@pytest.mark.parametrize("terms", [{"discount": 0.5}, {"horizon": 4}])
def test_tables_keep_the_fields(names, terms, tmp_path, cli):
    Named = namedtuple("Named", names)
    mdp = model(
        lambda s, a: [(p, Named(*n), r) for p, n, r in shop(Shop(*s), a)],
        Named(0, "summer"),
        range(4),
        **terms,
    )
    mdp.save(tmp_path / "m.npz")
    status, printed, errors = cli("solve m.npz --out out")
    assert status == 0, errors
    assert all(name in printed for name in Named._fields)
    for name in ("values.csv", "policy.csv"):
        table = pd.read_csv(tmp_path / "out" / name)
        at = list(table).index("state")
        assert [title.split()[0] for title in table.columns[at + 1 : at + 3]] == names.split()
        assert table.iloc[1, at : at + 3].tolist() == ["(0, winter)", 0, "winter"]
    policy = offpac.load_policy(tmp_path / "out" / "policy.csv", mdp)
    assert np.array_equal(policy, offpac.solve(mdp).policy)


def test_a_table_of_several_state_columns_has_fields():
    rows = {"x": [0], "y": [1], "action": [0], "next x": [0], "next y": [1], "probability": [1]}
    table = pd.DataFrame(rows | {"reward": [1]})
    assert offpac.load_mdp(table, discount=0.5, columns={"state": ["x", "y"]}).fields == ("x", "y")


def test_coordinates_are_the_fields():
    states = Machine(Wear.NEW, 0), Machine(Wear.WORN, 0), Machine(Wear.WORN, 4)
    seen = model(ring(*states), states[0]).to_env("coordinates").observations
    assert seen.tolist() == [[-1, -1], [1, -1], [1, 1]]


def test_an_endless_model_has_only_right_values_under_a_horizon(tmp_path, cli):
    @cache
    def value(place, left):
        if not left:
            return place**2 / 8
        return max(sum(p * (r + value(n, left - 1)) for p, n, r in walk(place, a)) for a in (1, 2))

    mdp = model(walk, 0, [1, 2], horizon=5, final_values=lambda place: place**2 / 8)
    truth = np.array([[value(place, 5 - t) for place in mdp.states] for t in range(6)])
    best, possible = offpac.solve(mdp), {0}
    batch = offpac.evaluate(mdp, best.policy[None])
    for found in (best.values, offpac.evaluate(mdp, best.policy).values, batch.values[0]):
        assert np.array_equal(np.isnan(found), np.isnan(best.values))
        assert found[~np.isnan(found)] == pytest.approx(truth[~np.isnan(found)])
    for period in range(6):
        assert not np.isnan(best.values[period, list(map(mdp.states.index, possible))]).any()
        possible = {place + step for place in possible for step in (-1, 1, 2)}
    assert (best.choices[np.isnan(best.values[:-1])] == -1).all()
    assert best.expected_return == pytest.approx(value(0, 5))
    low, high = offpac.discount_range(mdp)
    assert low < high

    mdp.save(tmp_path / "m.csv")
    assert cli("solve m.csv --out out --policy uniform").status == 0
    assert cli("solve m.csv --out best").status == 0
    shown = pd.read_csv(tmp_path / "best" / "values.csv")["value"]
    assert shown.to_numpy() == pytest.approx(best.values[:-1].ravel(), nan_ok=True)


@pytest.mark.parametrize("name", ["model-unexplored-v3.csv", "model-unexplored-v3.npz"])
def test_a_model_cut_at_its_horizon_cannot_be_run_past_it(name):
    path = DATA / name
    mdp = model(lambda s, a: [(1, Shop(s.stock + 1, "all"), 1)], Shop(0, "all"), horizon=2)
    saved = offpac.load_mdp(path)
    assert (saved, saved.fields, saved.unexplored.tolist()) == (mdp, Shop._fields, [0, 0, 1])
    assert offpac.solve(offpac.load_mdp(path, horizon=1, start=(1, "all"))).expected_return == 1
    for terms in ({"horizon": 3}, {"start": (1, "all")}, {"average": True}):
        with pytest.raises(InputError, match="Build it again"):
            offpac.load_mdp(path, **terms)


def test_a_terminated_episode_gets_no_final_value():
    def option(price, action):
        return [(1, price + 1, price, action == "sell")]

    mdp = model(option, 1, ["sell"], horizon=1, final_values=lambda price: 0)
    assert offpac.solve(mdp).expected_return == 1
    mdp = model(option, 1, ["sell", "wait"], horizon=1, final_values=lambda price: 10 * price)
    assert offpac.solve(mdp).q[0, 0].tolist() == [1, 21]
    sale = model(lambda s, a: [(1, None, 3, True)], horizon=2, final_values=lambda s: s + 1)
    assert offpac.solve(sale).expected_return == 3
    with pytest.raises(InputError, match="a terminated outcome leads to it"):
        model(option, 1, ["sell"], horizon=1, final_values=lambda price: price)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda s, a: [(1, s + 1, 0)], "over 5,000 states.*found are 50.*raise max_states"),
        (lambda s, a: [(0.1, s + 1, 0)] * 10, "over 20,000 outcomes.*raise max_outcomes"),
        (lambda s, a: [(1, 10 * s + 1, 0)], "states of over 2,000 characters"),
        (lambda s, a: itertools.repeat((1e-9, 0, 0)), "State 0, action 'go'.*without end"),
        (lambda s, a: (1, s, 0), "State 0, action 'go': 1 is no outcome"),
        (lambda s, a: [(1, s)], r"\(1, 0\) is no outcome"),
        (lambda s, a: [(1, [s], 0)], "must be hashable"),
        (lambda s, a: [(1, s, "3")], "must be numbers"),
        (lambda s, a: [(1, s, 0, 1.0)], "terminated must be True or False"),
        (lambda s, a: [(1, s, math.nan)], "State 0, action 'go': a reward must be finite"),
        (lambda s, a: [(-1, s, 0), (2, s, 0)], "State 0, action 'go': a probability must"),
        (lambda s, a: [(0, 1, 0)], "sum to 0,"),
        (lambda s, a: [(1, (0, math.nan), 0)], "State 0, action 'go': NaN"),
        (lambda s, a: [{"probability": 1, "next_state": 0, "costs": 1}], "Did you mean 'cost'"),
        (lambda s, a: [(poisson.pmf(k, 3), 0, 0) for k in range(11)], "0.00029 too little.*tail"),
        (lambda s, a: None, "No action has an outcome in the start"),
        (ring(0, 1, "1"), "states 1 and '1' are not equal"),
        (ring(0, Shop(1, 2), namedtuple("Lot", "a b")(1, 2)), "are equal, as named tuples"),
    ],
)
def test_errors_name_the_cause_and_the_place(outcomes, message):
    with pytest.raises(InputError, match=message):
        model(outcomes, discount=0.5, max_states=5000, max_outcomes=20_000)


def test_bad_arguments_are_refused_before_the_search():
    def unused(state, action):
        pytest.fail("The search began.")

    for terms, message in [
        ({"discount": None}, "discount"),
        ({"discount": 0.5, "start": [0.5, 0.5]}, "start must be a state"),
        ({"discount": 0.5, "actions": 3}, r"such as range\(3\)"),
        ({"discount": 0.5, "actions": [1, 1.0]}, "listed twice"),
        ({"discount": 0.5, "actions": itertools.count()}, "over 4,096 actions"),
        ({"discount": 0.5, "final_values": abs}, "paid at the horizon"),
    ]:
        with pytest.raises(InputError, match=message):
            model(unused, **terms)


def test_an_error_in_the_function_keeps_its_traceback():
    def broken(state, action):
        yield 1, state + 1, 1 / (2 - state)

    with pytest.raises(InputError, match="State 2, action 'go': ZeroDivisionError") as caught:
        model(broken)
    assert "broken" in [
        entry.name
        for entry in pytest.ExceptionInfo.from_exception(caught.value.__cause__).traceback
    ]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_on_a_terminal(is_terminal, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr("sys.stderr", screen := Screen())
    model(ring(0, 1))
    assert not screen.getvalue()
    monkeypatch.setattr(search, "_PATIENCE", -1)
    model(ring(0, 1))
    assert ("Found 2 states" in screen.getvalue()) == is_terminal
