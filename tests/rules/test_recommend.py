"""From a log to its rule, and from that to new rows, as a user goes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac

ROLES = "--column state=mileage --column action=job --column cost=spend"


@pytest.fixture
def buses():
    """Replacing costs 125, and keeping costs 50 for each whole 50,000 miles."""
    rng = np.random.default_rng(0)
    mileage, job = rng.uniform(0, 2e5, 2000), rng.choice(["keep", "replace"], 2000)
    spend = np.where(job == "keep", mileage // 5e4 * 50, 125) + rng.normal(size=2000)
    return pd.DataFrame({"mileage": mileage, "job": job, "spend": spend})


@pytest.mark.parametrize("algorithm", ["cautious", "optimum"])
def test_recommending_for_the_logs_own_rows_gives_the_policy(buses, algorithm):
    columns = {"state": "mileage", "action": "job", "cost": "spend"}
    fitted = offpac.fit(buses, algorithm, columns=columns, bins={"mileage": 50_000})
    found = fitted.recommend(buses[["mileage"]][::-1])
    assert list(found.columns) == list(fitted.mdp.actions)
    np.testing.assert_allclose(
        found.sort_index(), fitted.policy[(buses.mileage // 5e4).astype(int)]
    )
    assert fitted.rule.startswith("Where mileage is 150,000 or more, choose 'replace'.")


def test_from_the_command_line_in_the_users_own_names_and_costs(cli, buses):
    buses.to_csv("log.csv", index=False)
    printed = cli(f"fit log.csv {ROLES} --bin mileage=50000,100000,150000 --out fit").out
    assert printed.startswith("Where mileage is 150,000 or more, choose 'replace'.")
    assert " in spend (95% interval " in printed and ": -" not in printed
    Path("new.csv").write_text("bus,Mileage\nA,149999\nB,150000\nC,900000\n")
    assert cli("recommend fit new.csv --out advice.csv").status == 0
    assert pd.read_csv("advice.csv").recommended_action.tolist() == ["keep", "replace", "replace"]

    estimate = f"estimate log.csv {ROLES} --out estimate --policy"
    yours = next(line for line in cli(estimate, "replace").out.splitlines() if "yours" in line)
    value, low, high = map(float, yours.split()[1:])
    assert 124 < low < value < high < 126
    assert "other inputs" in cli(estimate, "keep").err


def test_advice_for_each_step(cli):
    """Selling pays 1 at the first step and 3 at the second, after which the offer lapses."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(600):
        for step, price in enumerate((1, 3)):
            sells = rng.random() < 0.5
            rows.append((episode, "open", "sell" if sells else "wait", price * sells))
            if sells or step:
                break
    pd.DataFrame(rows, columns=["episode", "state", "action", "reward"]).to_csv(
        "a.csv", index=False
    )
    printed = cli("fit a.csv --horizon 2 --option ends=terminated --out fit")
    assert printed.out.startswith("At step "), printed
    Path("new.csv").write_text("state\nopen\n")
    for stage, action in enumerate(["wait", "sell"]):
        assert f"open,{action}," in cli(f"recommend fit new.csv --stage {stage}").out
    assert "from 0 to 1" in cli("recommend fit new.csv --stage 2").err
