"""Outcomes that take different times, against enumeration in fractions and linear programs."""

import itertools
from datetime import time, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import offpac
from helpers import DATA
from offpac.exact.long_run import average_in_decimals
from offpac.mdp.durations import with_same_values

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = ["state", "action", "next_state", "probability", "cost", "duration"]
REPAIR = pd.DataFrame(
    [
        ("up", "run", "up", 0.8, 0, 1),
        ("up", "run", "down", 0.2, 0, 1),
        ("down", "quick", "up", 1, 10, 1),
        ("down", "slow", "up", 1, 12, 10),
    ],
    columns=COLUMNS,
)
SLOW = {"up": "run", "down": "slow"}
TIMES = {"mild": [0.25, 1, 1.5, 7], "uneven": [1e-6, 1, 1e6], "instant": [0, 0, 0.5, 3]}


def random_model(seed, times, **criterion):
    """Four states with few links, so that many policies have several classes."""
    rng = np.random.default_rng(seed)
    while True:
        P = np.zeros((4, 2, 4))
        for row in P.reshape(-1, 4):
            np.add.at(
                row, rng.integers(4, size=2), [[0.5, 0.5], [1, 0], [0.875, 0.125]][rng.integers(3)]
            )
        R, D = rng.integers(-9, 10, P.shape), rng.choice(TIMES[times], P.shape)
        ends = rng.random(P.shape) < 0.05
        try:
            mdp = offpac.MDP.from_arrays(P, R, duration=D, terminated=ends, **criterion)
        except offpac.InputError as error:
            assert "stand still" in str(error)
        else:
            return mdp, (P, R, D, ends)


def solved(rows):
    """Gauss-Jordan elimination, in the rows' own numbers."""
    for i in range(len(rows)):
        rows[i] = [x / rows[i][i] for x in rows[i]]
        for j in set(range(len(rows))) - {i}:
            rows[j] = [x - rows[j][i] * y for x, y in zip(rows[j], rows[i], strict=True)]
    return np.array([row[-1] for row in rows])


def exact_values(arrays, policy, number, factor):
    """v = r + factor(d) v', in the given kind of number."""
    P, R, D, ends = arrays
    rows = [[number(int(s == t)) for t in range(5)] for s in range(4)]
    for s, a, t in np.argwhere(P * policy[..., None]):
        chance = number(policy[s, a]) * number(P[s, a, t])
        rows[s][-1] += chance * int(R[s, a, t])
        rows[s][t] -= 0 if ends[s, a, t] else chance * factor(number(float(D[s, a, t])))
    return solved(rows)


def exact_gains(arrays, policy):
    """The rate of interest times the value, as that rate vanishes."""
    rate = Fraction(1, 10**60)
    return rate * exact_values(arrays, policy, Fraction, lambda d: 1 / (1 + rate * d))


def policies(seed):
    mixed = np.random.default_rng(seed).integers(1, 8, 4) / 8
    pure = [np.eye(2)[list(each)] for each in itertools.product((0, 1), repeat=4)]
    return np.array([*pure, np.column_stack([mixed, 1 - mixed])])


def check(mdp, tried, exact, number):
    def error(found, wanted):
        return max(abs(number(x) - y) for x, y in zip(found.ravel(), wanted.ravel(), strict=True))

    best, exact = offpac.solve(mdp), np.array(exact)
    assert error(best.values, exact.max(0)) <= best.error_bound + 1e-30
    own = exact[(tried == best.policy).all((1, 2)).argmax()]
    assert error(best.values, own) <= best.error_bound + 1e-30
    for policy, wanted in ((tried[-1], exact[-1]), (tried[::5], exact[::5])):
        found = offpac.evaluate(mdp, policy)
        assert error(found.values, wanted) <= found.error_bound + 1e-30


@pytest.mark.parametrize("times", TIMES)
def test_gains_agree_with_enumeration_in_fractions(times, seeds=range(5)):
    for seed in seeds:
        (mdp, arrays), tried = random_model(seed, times, average=True), policies(seed)
        check(mdp, tried, [exact_gains(arrays, policy) for policy in tried], Fraction)
        floats, long = offpac.evaluate(mdp, tried[-1]), average_in_decimals(mdp, tried[-1], 1e7)
        assert floats.bias == pytest.approx(long.bias, abs=1e-7 * (1 + np.abs(long.bias).max()))
        assert floats.gain == pytest.approx(long.gain)


@pytest.mark.parametrize("discount", [0, 0.5, 0.999])
@pytest.mark.parametrize("times", TIMES)
def test_discounted_values_agree_with_enumeration_in_decimals(times, discount, seeds=range(4)):
    for seed in seeds:
        (mdp, arrays), tried = random_model(seed, times, discount=discount), policies(seed)
        with localcontext(prec=60):
            factors = {
                Decimal(d): Decimal(discount) ** Decimal(d) if d else 1 for d in TIMES[times]
            }
            exact = [exact_values(arrays, policy, Decimal, factors.get) for policy in tried]
            check(mdp, tried, exact, Decimal)


def test_a_larger_model_agrees_with_linear_programs():
    rng, size = np.random.default_rng(0), 60
    P = rng.dirichlet(np.full(size, 0.1), (size, 3))
    R, D = rng.normal(size=(size, 3)), rng.lognormal(size=P.shape)
    own, time_taken = np.repeat(np.eye(size), 3, 0), (P * D).sum(2).reshape(-1, 1)
    rows = (P * 0.9**D).reshape(-1, size) - own
    values = linprog(np.ones(size), rows, -R.ravel(), bounds=(None, None)).x
    best = offpac.solve(offpac.MDP.from_arrays(P, R, 0.9, duration=D))
    assert best.values == pytest.approx(values)
    assert best.q == pytest.approx(R + (P * 0.9**D) @ values)
    rows = np.hstack([-time_taken, P.reshape(-1, size) - own])
    bounds = [(None, None)] * size + [(0, 0)]
    gain = linprog(np.eye(size + 1)[0], rows, -R.ravel(), bounds=bounds).fun
    best = offpac.solve(offpac.MDP.from_arrays(P, R, average=True, duration=D))
    assert best.gain == pytest.approx(gain)
    assert best.q == pytest.approx(R - gain * (P * D).sum(2) + P @ best.bias)


def test_the_repair_model():
    mdp = offpac.load_mdp(REPAIR, average=True)
    best = offpac.solve(mdp)
    assert best.expected_return == pytest.approx(-0.8) and mdp.actions[best.choices[1]] == "slow"
    assert best.bias == pytest.approx([8 / 3, -4 / 3]) and best.margin[1] == pytest.approx(5.2)
    assert offpac.stationary_distribution(mdp, SLOW) == pytest.approx([1 / 3, 2 / 3])
    even = offpac.evaluate(mdp, [[1, 0, 0], [0, 0.5, 0.5]])
    assert even.expected_return == pytest.approx(-11 / (5 + 5.5))
    assert offpac.load_mdp(mdp, discount=0.9) == offpac.load_mdp(REPAIR, discount=0.9)


def test_the_terminal_and_the_page_speak_of_time(cli):
    REPAIR.to_csv("m.csv", index=False)
    assert "0.8 for each unit of time" in cli("solve m.csv --average --out a").out
    page = Path("a/report.html").read_text(encoding="utf-8")
    assert "for each unit of time" in page and "67%" in page and " a step" not in page
    cli("solve m.csv --discount 0.9 --policy run,quick --out b")
    assert "Each unit of time counts 0.9" in Path("b/report.html").read_text(encoding="utf-8")


def test_the_other_exact_tools_under_a_discount():
    mdp, theta = offpac.load_mdp(REPAIR, discount=0.9), np.zeros((2, 3))
    G = np.array([[0.72, 0.18], [0.9**10, 0]])
    assert offpac.occupancy(mdp, SLOW) == pytest.approx(mdp.start @ np.linalg.inv(np.eye(2) - G))
    up, down = (
        offpac.evaluate(mdp, [[1, 0, 0], [0, 1 - p, p]]).expected_return for p in (0.5001, 0.4999)
    )
    assert offpac.gradient(mdp, theta)[1, 2] == pytest.approx((up - down) / 2e-4 / 4)
    soft = offpac.solve(mdp, entropy=2)
    q = np.array([-10, -12]) + np.array([0.9, 0.9**10]) * soft.values[0]
    assert soft.values[1] == pytest.approx(2 * np.logaddexp(*q / 2))
    low, high = offpac.discount_range(mdp)
    near = (offpac.solve(offpac.load_mdp(mdp, discount=low + by)) for by in (-1e-6, 1e-6))
    assert [each.choices[1] for each in near] == [1, 2] and high == 1
    assert with_same_values(mdp).duration is None


@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"average": True}])
@pytest.mark.parametrize(
    "tool",
    [
        offpac.check,
        offpac.MDP.to_env,
        offpac.MDP.to_arrays,
        lambda mdp: offpac.train(mdp, "q-learning", steps=10),
        lambda mdp: offpac.make_log(mdp, steps=10),
        lambda mdp: offpac.Result.from_policies(mdp, [0], [[mdp.mask / 2]]),
        lambda mdp: offpac.load_mdp(mdp, horizon=3),
    ],
)
def test_tools_that_count_steps_refuse(tool, criterion):
    with pytest.raises(offpac.InputError, match=r"have durations|with a discount alone"):
        tool(offpac.load_mdp(REPAIR, **criterion))


def test_durations_that_do_not_matter():
    plain = REPAIR.drop(columns="duration")
    for column in (1, np.nan):
        assert offpac.load_mdp(plain.assign(duration=column), discount=0.9) == offpac.load_mdp(
            plain, discount=0.9
        )
    assert offpac.load_mdp(REPAIR, discount=0.9) != offpac.load_mdp(plain, discount=0.9)
    ending = REPAIR.assign(terminated=[0, 0, 1, 1], duration=[2, 3, None, None])
    mdp = offpac.load_mdp(ending, discount=1)
    assert offpac.solve(mdp).values == pytest.approx([-10, -10]) and mdp.to_arrays()[1].min(0)[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 1, None, 2], "the duration is missing"),
        ([1, 1, -1, 2], "action 'quick': a duration must be finite and at least 0"),
        ([1, 1, np.inf, 2], "must be finite"),
        ([0, 0, 0, 2], "stand still.*'up', 'down'"),
        (["1", "1", "2 days", "3"], "'2 days' is not a number.*plain number"),
        (["1", "1", "1:30", "3"], "'1:30' is not a number.*plain number"),
        ([timedelta(hours=30)] * 4, "plain number"),
        ([time(1, 30)] * 4, "plain number"),
    ],
)
def test_bad_durations(cells, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.load_mdp(REPAIR.assign(duration=cells), average=True)


@pytest.mark.parametrize("shown", ["h:mm", "[h]:mm", "mm:ss"])
def test_clock_times_in_a_workbook_are_refused(shown, tmp_path):
    with pd.ExcelWriter(tmp_path / "m.xlsx", engine="openpyxl") as book:
        REPAIR.assign(duration=0.0625).to_excel(book, index=False)
        for cell in book.sheets["Sheet1"]["F"][1:]:
            cell.number_format = shown
    with pytest.raises(offpac.InputError, match="plain number"):
        offpac.load_mdp(tmp_path / "m.xlsx", average=True)


def test_every_layout_and_format_gives_the_same_model(tmp_path):
    mdp = offpac.load_mdp(REPAIR, average=True)
    wide = pd.DataFrame(
        [
            ("up", "run", 0.8, 0.2, 0, 1),
            ("down", "quick", 1, 0, 10, 1),
            ("down", "slow", 1, 0, 12, 10),
        ],
        columns=["state", "action", "up", "down", "cost", "duration"],
    )
    for name, table in {"long": REPAIR, "wide": wide}.items():
        table.to_csv(tmp_path / f"{name}.tsv", sep="\t", index=False)
        table.to_excel(tmp_path / f"{name}.xlsx", index=False)
        table.to_parquet(tmp_path / f"{name}.parquet")
    with pd.ExcelWriter(tmp_path / "matrices.xlsx") as book:
        for action, rows in wide.groupby("action", sort=False):
            rows[["state", "up", "down"]].to_excel(book, sheet_name=action, index=False)
        for amount in ("cost", "duration"):
            crossed = wide.pivot(index="state", columns="action", values=amount)
            crossed.to_excel(book, sheet_name=f"{amount}s")
    arrays = {
        "P": [[[0.8, 0.2], [0, 0], [0, 0]], [[0, 0], [1, 0], [1, 0]]],
        "R": [[0, 0, 0], [0, -10, -12]],
        "duration": [[1, np.nan, np.nan], [np.nan, 1, 10]],
        "states": mdp.states,
        "actions": mdp.actions,
    }
    np.savez(tmp_path / "arrays.npz", **arrays)
    assert offpac.MDP.from_arrays(**arrays, average=True) == mdp
    for path in tmp_path.iterdir():
        assert offpac.load_mdp(path, average=True) == mdp, path
    with pytest.raises(offpac.InputError, match="clock times"):
        offpac.MDP.from_arrays(**arrays | {"duration": np.ones((2, 3), "m8[h]")}, average=True)


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_durations_are_saved_in_version_3(suffix, tmp_path):
    mdp, path = random_model(0, "uneven", discount=0.9)[0], tmp_path / f"m.{suffix}"
    mdp.save(path)
    assert offpac.load_mdp(path).duration.tolist() == mdp.duration.tolist()
    assert (np.load if suffix == "npz" else pd.read_csv)(path)["offpac_format"].max() == 3
    stored = offpac.load_mdp(DATA / f"model-duration-v3.{suffix}")
    assert stored == offpac.load_mdp(REPAIR, average=True)
