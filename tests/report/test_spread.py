"""The spread of the total, on the page of `offpac solve` and in its other output."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import offpac
from helpers import DATA

# Insuring costs 30 for sure. Otherwise a rare loss costs 1,000, and a commoner one 10.
RISK = """state,action,next_state,probability,cost
year,insure,end,1,30
year,risk,end,0.02,1000
year,risk,end,0.18,10
year,risk,end,0.8,0
"""
COIN = "state,action,next_state,probability,reward\ns,toss,s,0.5,1\ns,toss,s,0.5,0\n"


def words(folder):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    return " ".join(re.sub("<[^>]*>", "", page).split())


def spread_in(folder):
    return json.loads(Path(folder, "decision.json").read_text())["spread"]


def test_the_worst_costs_are_the_highest_and_a_tail_takes_part_of_an_atom(cli):
    Path("risk.csv").write_text(RISK)
    command = "solve risk.csv --discount 1 --policy insure,insure --out"
    printed = cli(command, "out").out
    mdp = offpac.load_mdp("risk.csv", discount=1)
    losses = int((offpac.simulate(mdp, offpac.solve(mdp)) == -1000).sum())
    worst = (1000 * losses + 10 * (500 - losses)) / 500
    assert f"the optimum: 5% point 0, 95% point 10, mean of the worst 5% {worst:g}" in printed
    spread = spread_in("out")
    best = spread["policies"]["proposed"]
    assert (best["low"], best["high"], best["worst"]) == (-10, 0, pytest.approx(-worst))
    assert [total for total, _ in best["bars"]] == [-1000, -10, 0]
    assert cli(command, "again", "--json").json["spread"] == spread
    page = words("out")
    assert "10,000 runs were simulated for each policy" in page
    assert "With today's policy, the cost was 30 in every run" in page.replace("&#39;", "'")
    assert "between 0 and 10 in at least 9 runs out of 10" in page
    assert f"in the worst 5% it averaged {worst:.0f}" in page
    Path("out/report.html").unlink()
    assert cli("report out").status == 0
    assert words("out") == page


def test_bars_over_whole_numbers_are_equally_many_wide(cli):
    Path("coin.csv").write_text(COIN)
    spread = cli("solve coin.csv --horizon 400 --out out --json").json["spread"]
    middles, shares = np.transpose(spread["policies"]["proposed"]["bars"])
    assert spread["width"] == 2
    assert shares.sum() == pytest.approx(1)
    assert middles @ shares == pytest.approx(200, abs=0.45)


def test_the_average_states_its_length(cli):
    Path("coin.csv").write_text(COIN)
    assert "10,000 simulated episodes of 1,000 steps" in cli("solve coin.csv --average --out o").out
    assert "10,000 runs of 1,000 steps were simulated" in words("o")


def test_slow_models_get_fewer_episodes_or_a_reason(cli):
    Path("coin.csv").write_text(COIN)
    assert (
        cli("solve coin.csv --discount 0.999 --out some --json").json["spread"]["episodes"] < 2000
    )
    assert "too long to simulate" in cli("solve coin.csv --discount 0.999999 --out none").out
    assert "its runs are too long to simulate quickly" in words("none")


def test_nothing_is_simulated_without_a_page(cli, monkeypatch):
    monkeypatch.setattr("offpac.engine.episodes._advance", None)
    assert "spread" not in cli("solve chain:3 --json").json


def test_a_stored_spread_is_redrawn(cli):
    shutil.copytree(DATA / "decision-v2" / "spread", "page")
    assert cli("report page").status == 0
    assert "The best policy1,6141,6671,7211,734" in words("page")
