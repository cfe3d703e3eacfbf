"""A problem with costs and its twin with rewards: the same advice, and mirrored numbers."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import offpac

PUMP = [
    ("good", "run", "good", 0.8, 1),
    ("good", "run", "worn", 0.2, 1),
    ("good", "service", "good", 1, 40),
    ("worn", "run", "worn", 0.6, 10),
    ("worn", "run", "broken", 0.4, 10),
    ("worn", "service", "good", 1, 40),
    ("broken", "service", "good", 1, 200),
]
NUMBER = r"(?<![\w.-])-?\d+(?:\.\d+)?"
SIGN_OF_REWARDS = r"(?<![\w.-])[-\N{MINUS SIGN}]\d|negat|minus|\breturns?\b|_return|reward"


def write_twins(table):
    table.to_csv("c.csv", index=False)
    table.assign(reward=-table.cost).drop(columns="cost").to_csv("r.csv", index=False)


@pytest.fixture
def pump(cli):
    write_twins(
        pd.DataFrame(PUMP, columns=["state", "action", "next_state", "probability", "cost"])
    )


def sizes(text):
    return sorted(abs(float(number)) for number in re.findall(NUMBER, text))


def words_of(page):
    html = re.sub(r"(?s)<(style|svg).*?</\1>", " ", Path(page).read_text("utf-8"))
    return re.sub(r"<[^>]*>", " ", html)


def assert_reads_as_costs(text):
    assert "cost" in text
    assert not re.findall(rf".{{0,40}}(?:{SIGN_OF_REWARDS}).{{0,20}}", text)


def assert_mirrored(name, **pairs):
    """The file of costs has all of its twin's columns, and each cost before its reward."""
    costs, rewards = pd.read_csv(f"c/{name}"), pd.read_csv(f"r/{name}")
    numbers = rewards.select_dtypes("number")
    pd.testing.assert_frame_equal(costs[numbers.columns], numbers)
    for cost, reward in pairs.items():
        np.testing.assert_array_equal(costs[cost], -rewards[reward])
        assert list(costs).index(cost) < list(costs).index(reward)


@pytest.mark.parametrize("criterion", ["--discount 0.95", "--horizon 3", "--average"])
def test_solve(cli, pump, criterion):
    line = f"solve {{0}}.csv {criterion} --start good --policy uniform"
    costs, rewards = (cli(line.format(name), "--out", name) for name in "cr")
    assert sizes(costs.out) == sizes(rewards.out)
    assert "above the optimum" in costs.out
    if criterion == "--average":  # a relative cost has either sign
        assert_mirrored("values.csv", relative_cost="bias")
        assert_reads_as_costs(costs.out.partition("\n\n")[0])
    else:
        assert_reads_as_costs(costs.out + costs.err + words_of("c/report.html"))
    assert Path("c/policy.csv").read_text() == Path("r/policy.csv").read_text()
    assert_mirrored("values.csv", cost="value", policy_cost="policy_value")
    as_json = [cli(line.format(name), "--json").json | {"costs_negated": None} for name in "cr"]
    assert as_json[0] == as_json[1]
    assert as_json[0]["expected_return"] < 0


@pytest.mark.parametrize("dropped", [[], ["cost"], ["value"], ["best_action", "margin"]])
def test_a_table_of_values_serves_as_final_values(cli, pump, dropped):
    """Without `cost`, it is what earlier versions wrote."""
    endless = cli("solve c.csv --discount 0.9 --out c --json").json["values"]
    pd.read_csv("c/values.csv").drop(columns=dropped).to_csv("end.csv", index=False)
    for name in "cr":
        again = cli(f"solve {name}.csv --discount 0.9 --horizon 2 --final-values end.csv --json")
        assert again.json["values"] == pytest.approx(endless)


def test_an_edited_cost_in_a_table_of_values_is_not_ignored(cli, pump):
    cli("solve c.csv --discount 0.9 --out c")
    pd.read_csv("c/values.csv").assign(cost=7).to_csv("end.csv", index=False)
    assert "disagree" in cli("solve c.csv --horizon 2 --final-values end.csv").err


def test_cassandra_errors_checks_and_printed_solutions(cli, pump):
    Path("c.mdp").write_text(
        "discount: 0.5\nvalues: cost\nstates: a\nactions: x y\nT: * identity\n"
        "R: x : * : * 3\nR: y : * : * 4\n"
    )
    printed = cli("solve c.mdp")
    assert "Optimal cost:   6 " in printed.out
    assert_reads_as_costs(printed.out + printed.err)
    assert_reads_as_costs(cli("solve c.csv --discount 1").err)
    assert_reads_as_costs(cli("solve c.csv --average --discount-range").err)
    assert not re.search("reward|negat|minus", "".join(cli("check c.csv --discount 0.9")[1:]))
    for criterion in ({"discount": 0.9}, {"horizon": 2}):
        assert_reads_as_costs(repr(offpac.solve(offpac.load_mdp("c.csv", **criterion))))


def test_fit_and_estimate(cli):
    rng = np.random.default_rng(0)
    state, action = rng.integers(2, size=(2, 401))
    cost = (5 + 3 * action + state + rng.random(401)).round(2)
    steps = {"state": state[:-1], "action": action[:-1], "next_state": state[1:], "cost": cost[:-1]}
    write_twins(pd.DataFrame(steps))
    for command, out in (("fit", ""), ("estimate --policy 0", "e")):
        costs, rewards = (cli(f"{command} {n}.csv --discount 0.5 --out {n}{out}") for n in "cr")
        assert sizes(costs.out) == sizes(rewards.out)
        text = costs.out + words_of(f"c{out}/report.html")
        assert_reads_as_costs(text)
    worse = cli("estimate c.csv --policy 1 --discount 0.5").out
    assert "worse than the logged one: the extra cost is " in worse
    assert_reads_as_costs(worse)
    assert_mirrored("values.csv", cost="value", optimal_cost="optimal_value")
    assert_mirrored("visits.csv", action_cost="q")
    found = offpac.estimate("c.csv", "0", discount=0.5)
    assert f"cost {-found.expected_return:.6g} ({-found.high:.6g} to {-found.low:.6g})" in repr(
        found
    )


def test_train(cli, pump, no_pdf):
    line = "train {0}.csv --discount 0.9 --algorithm kl --steps 200 --seeds 3 --out {0}"
    costs, rewards = (cli(line.format(name)) for name in "cr")
    assert sizes(costs.out) == sizes(rewards.out)
    assert_reads_as_costs(costs.out + words_of("c/report.html"))
    assert_mirrored("summary.csv", final_cost="final_return", optimal_cost="optimal_return")
    results = offpac.load_results("c")
    assert_reads_as_costs(repr(results) + repr(results[0]))
    ax = offpac.plot_curves(results, ax=Figure().subplots())
    assert ax.get_ylabel() == "expected cost"
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(-results[0].final_return)
    assert ax.lines[1].get_ydata()[0] == -results[0].optimal_return
    assert offpac.plot_curves(results, "gap", ax=Figure().subplots()).lines[0].get_ydata()[0] > 0


def rivals(name, **source):
    """Two algorithms, of which "cheap" has returns of about -10 and "dear" of about -20."""
    base = offpac.train(offpac.load_mdp(name, **source), "kl", steps=200, seeds=3)
    noise = np.array([[0.0], [0.1], [0.3]]) + 0 * base.steps
    return [
        replace(base, algorithm=algorithm, series={"expected_return": -level * (1 + noise / 10)})
        for algorithm, level in (("cheap", 10), ("dear", 20))
    ]


def test_compare(cli, pump, no_report):
    for name in "cr":
        for each in rivals(f"{name}.csv", discount=0.9):
            each.save(f"{name}-{each.algorithm}")
    costs = cli("compare c-dear c-cheap --metric expected_cost --threshold 15 --out c")
    rewards = cli("compare r-dear r-cheap --metric expected_return --threshold -15 --out r")
    assert "By expected_cost, of which less is better" in costs.out
    assert sizes(costs.out) == sizes(rewards.out)
    assert re.search(r"cheap +10.13 \(9.754 to 10.51\)", costs.out)
    latex = Path("c/comparison.tex").read_text()
    assert r"\mathbf{10.1}" in latex
    assert_reads_as_costs(costs.out + latex + words_of("c/comparison.html"))
    assert_mirrored("comparison.csv", final_cost="final", final_cost_low="final_high")
    assert_mirrored("differences.csv", cost_difference="difference", cost_difference_high="low")
    assert set(pd.read_csv("c/differences.csv").better) == {"cheap"}


def test_costs_and_rewards_side_by_side(pump):
    both = rivals("c.csv", discount=0.9) + rivals("r.csv", discount=0.8)
    found = offpac.compare(both, metric="expected_return")
    assert re.search(r"c.csv \(cost\) +cheap +10.13.*\n.*\n +r.csv +cheap +-10.13", repr(found))
    assert re.findall(r"mathbf{(.*?)}", found.latex()) == ["10.1"] * 2 + ["-10.1"] * 2
    panels = found.figure().axes
    assert [ax.get_ylabel() for ax in panels] == ["expected cost", "expected return"]
    assert panels[0].lines[0].get_ydata()[0] == -panels[1].lines[0].get_ydata()[0] > 0
    ax = offpac.plot_curves(both[::2], ax=Figure().subplots())
    assert ax.get_ylabel() == "expected return or cost"
    assert [line.get_label() for line in ax.lines[:2]] == ["c.csv (cost)", "r.csv"]


def test_a_sweep_over_costs_and_rewards(cli, pump):
    Path("both.toml").write_text(
        'algorithm = "kl"\ndiscount = 0.9\nsteps = 200\nseeds = 3\n'
        '[grid]\nmdp = ["c.csv", "r.csv"]\n"behavior.epsilon" = [0.1, 0.5]\n'
    )
    printed = cli("sweep both.toml --out both").out
    assert not re.search(r"-\d", "".join(re.findall(r"c\.csv.*", printed)))
    costs, rewards = (rows for _, rows in pd.read_csv("both/summary.csv").groupby("mdp"))
    np.testing.assert_array_equal(costs.final_cost, -rewards.final_return)
    assert rewards.final_cost.isna().all()
    results = offpac.load_results("both").select(mdp="c.csv")
    ax = offpac.plot_sensitivity(results, "behavior.epsilon", ax=Figure().subplots())
    assert ax.get_ylabel() == "final expected cost"
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), costs.final_cost)


def test_a_map_is_coloured_by_its_costs():
    rewards = offpac.load_mdp("four-rooms")
    best = offpac.solve(rewards).policy
    ours, theirs = (
        offpac.plot_policy(mdp, best, ax=Figure().subplots()).images[1]
        for mdp in (replace(rewards, from_costs=True), rewards)
    )
    np.testing.assert_array_equal(ours.get_array(), -theirs.get_array())
    assert ours.colorbar.ax.get_ylabel() == "cost"
