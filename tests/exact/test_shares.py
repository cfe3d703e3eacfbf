"""The share in each state at each period, in Python, in the terminal and on the page."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from offpac import InputError

HIV = """state,A,B,C,dead,cost,years
A,C,350/1734,116/1734,17/1734,5034,1
B,,C,512/1258,15/1258,5330,1
C,,,C,437/1749,11285,1
dead,,,,1,0,0
"""
YEARS = {"reward": "years", "ignore": "cost"}


def load(text, **options):
    return offpac.load_mdp(pd.read_csv(io.StringIO(text)), **options)


def totals(text):
    """Twenty cycles' costs and life years, counted at each cycle's end."""
    costs = load(text, horizon=21, start="A", discount=1 / 1.06, columns={"ignore": "years"})
    years = load(text, horizon=21, start="A", columns=YEARS)
    return -offpac.solve(costs).expected_return - 5034, offpac.solve(years).expected_return - 1


def test_the_hiv_model_has_its_published_totals():
    """Briggs, Claxton and Sculpher (2006), exercise 2.5, to the digits that heemod prints."""
    cost, years = totals(HIV)
    assert (round(cost, 2), round(years, 6)) == (44_663.45, 7.991207)
    shares = offpac.state_shares(load(HIV, horizon=20, start="A", columns=YEARS))
    assert round((1 - shares["dead"].loc[2:]).sum(), 6) == 7.991207


@pytest.mark.parametrize("is_long", [False, True])
def test_combination_therapy_changes_with_the_period(is_long):
    """Two cycles at 0.509 times the risks, with the second drug paid for at their ends."""
    counts = np.array([[1251, 350, 116, 17], [0, 731, 512, 15], [0, 0, 1312, 437]])
    names, rows = ["A", "B", "C", "dead"], []
    for period, risk, drug in ((1, 0.509, 0), (2, 0.509, 2086.5), (3, 1, 2086.5), (None, 1, 0)):
        for state, row, cost in zip("ABC", counts, (5034, 5330, 11285), strict=True):
            chances = dict(zip(names, risk * row / row.sum(), strict=True)) | {state: "C"}
            rows.append({"state": state, "period": period, "cost": cost + drug, **chances})
    table = pd.DataFrame([*rows, {"state": "dead", "cost": 0, "dead": 1}])
    if is_long:
        table = table.melt(["state", "period", "cost"], var_name="to", value_name="prob")
        table = table.dropna(subset="prob")
    text = table.assign(years=1 * (table["state"] != "dead")).to_csv(index=False)
    cost, years = totals(text)
    assert (round(cost, 2), round(years, 6)) == (50_601.65, 8.937389)
    shares = offpac.state_shares(load(text, horizon=20, start="A", columns=YEARS))
    assert round((1 - shares["dead"].loc[2:]).sum(), 6) == 8.937389


@pytest.mark.parametrize("horizon", [None, 6])
def test_shares_are_matrix_powers(horizon):
    rng = np.random.default_rng(0)
    chances, policy = rng.dirichlet(np.ones(5), (5, 3)), rng.dirichlet(np.ones(3), 5)
    mdp = offpac.MDP.from_arrays(chances, rng.random((5, 3)), 0.9, layout="state,action,next")
    mdp = offpac.load_mdp(mdp, horizon=horizon)
    for given, table in ((policy, policy), (None, offpac.solve(mdp).policy)):
        steps = np.einsum("tsa,san->tsn", np.broadcast_to(table, (6, 5, 3)), chances)
        expected = [mdp.start]
        for step in steps:
            expected.append(expected[-1] @ step)
        shares = offpac.state_shares(mdp, given, periods=6)
        assert list(shares.index) == [1, 2, 3, 4, 5, 6, 7]
        np.testing.assert_allclose(shares, expected, atol=1e-15)


def test_the_dead_keep_their_share_and_other_endings_have_a_column():
    text = "state,to,prob,reward,terminated\na,a,C,1,0\na,dead,0.25,1,1\na,a,0.25,1,1\n"
    shares = offpac.state_shares(load(text, discount=0.5), periods=2)
    expected = {"a": [1, 0.5, 0.25], "dead": [0, 0.25, 0.375], "(ended)": [0, 0.25, 0.375]}
    assert shares.to_dict("list") == expected


def test_what_has_no_shares_is_refused():
    with pytest.raises(InputError, match="durations"):
        offpac.state_shares(load("state,to,prob,cost,duration\na,a,1,1,2\n", discount=0.9))
    with pytest.raises(InputError, match="periods"):
        offpac.state_shares(load(HIV, horizon=3, columns=YEARS), periods=4)


def test_solve_shows_a_cohort_without_a_word_of_choices(cli):
    Path("hiv.csv").write_text(HIV.replace("dead", "<b>dead"))
    command = "solve hiv.csv --horizon 20 --column ignore=years"
    printed = cli(f"{command} --out out")
    assert "Start: uniform over 3 of the 4 states: 'A', 'B', 'C'" in printed.out
    assert "33.33%" in printed.out
    assert "--start" in printed.err
    shares = pd.read_csv("out/shares.csv", index_col="period")
    assert shares.sum(axis=1).tolist() == pytest.approx([1] * 21)
    assert cli(f"{command} --json").json["shares"]["A"] == pytest.approx(shares["A"].tolist())
    page = Path("out/report.html").read_text(encoding="utf-8")
    body = page.partition("<body>")[2]
    assert body.count("<polygon") == 4
    assert "<b>dead" not in body
    for word in ("best", "action", "policy", "advice", "ptimal"):
        assert word not in body + printed.out
    cli("report out")
    assert Path("out/report.html").read_text(encoding="utf-8") == page
