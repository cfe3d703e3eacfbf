import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import dense, random_mdp, random_policy

ASSETS = """asset,date,condition,work,cost
B,2024-02-01,worn,repair,5
A,2024-01-01,good,run,0
A,2024-03-01,worn,run,3
B,2024-01-01,worn,run,3
A,2024-02-01,good,run,0
B,2024-03-01,good,run,0
"""
NAMES = {"state": "condition", "action": "work"}


def from_text(text, tmp_path, **options):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    return offpac.MDP.from_log(tmp_path / "log.csv", 0.5, **options)


def values(mdp):
    return dict(zip(mdp.states, offpac.solve(mdp).values, strict=True))


def test_a_generated_log_counts_back_to_its_model():
    mdp = random_mdp(1, episodic=True, masked=True)
    policy = random_policy(mdp)
    log = offpac.make_log(mdp, policy, steps=400_000, time_limit=7)
    counted = offpac.MDP.from_log(log, 0.9)
    np.testing.assert_allclose(dense(counted)[0], dense(mdp)[0], atol=0.02)
    np.testing.assert_allclose(counted.start, mdp.start, atol=0.01)
    np.testing.assert_array_equal(log.behavior_probability, policy[log.state, log.action])
    assert log.time.max() == 6
    derived = log.drop(columns="next_state").sample(frac=1, random_state=0)
    assert values(offpac.MDP.from_log(derived, 0.9)) == pytest.approx(values(counted), abs=0.05)


def test_next_states_follow_from_the_asset_and_the_date(tmp_path):
    with pytest.raises(offpac.InputError, match=r"ends=terminated.*ends=truncated"):
        from_text(ASSETS, tmp_path, columns=NAMES)
    mdp = from_text(ASSETS, tmp_path, columns=NAMES, ends="truncated")
    assert values(mdp) == pytest.approx({"good": -2, "worn": -6})
    assert not mdp.terminated.any()
    assert from_text(ASSETS, tmp_path, columns=NAMES, ends="terminated").terminated.sum() == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action,next_state\na,x,a", "no column 'reward' or 'cost'"),
        ("state,action,reward,next_state\na,x,1,a\na,x,oops,a", "line 3: the reward 'oops'"),
        ("state,action,reward,next_state\na,x,1,a\na,x,1,", "line 3: the next_state is missing"),
        ("episode,state,action,reward\n1,a,x,0\n1,a,x,1", "ends=terminated"),
        ("state,action,reward,next_state,behavior_probability\na,x,1,a,0", "line 2: behavior_pr"),
    ],
)
def test_bad_logs_get_the_cause_and_the_place(text, message, tmp_path):
    with pytest.raises(offpac.InputError, match=message):
        from_text(text, tmp_path)


def test_closing_rows(tmp_path):
    head = "episode,state,action,reward\n1,a,x,1\n1,a,x,1\n"
    assert values(from_text(head + "1,gone,,", tmp_path)) == pytest.approx({"a": 4 / 3, "gone": 0})
    lost = head + "1,lost,none,-8"
    assert values(from_text(lost, tmp_path, ends="terminated"))["lost"] == -8
    with pytest.raises(offpac.InputError, match="line 4: it has a reward but no action"):
        from_text(head + "1,lost,,-8", tmp_path)


def test_a_small_log_takes_many_passes_and_only_tried_actions():
    rows = [(s, "on", -1.0, s + 1, s == 5) for s in range(6)] + [(0, "quit", -7.0, 0, True)]
    log = pd.DataFrame(rows, columns=["state", "action", "reward", "next_state", "terminated"])
    result = offpac.fit(log, "auto", discount=0.99, start=0)
    assert result.thin.sum() == 6
    assert result.settled and result.passes > 1
    np.testing.assert_array_equal(result.policy[:6], [[1, 0]] * 6)
    assert result.expected_return == pytest.approx(-(1 - 0.99**6) / 0.01)


def test_fit_recovers_the_optimum_and_its_estimates_cover_the_truth():
    mdp = random_mdp(2, n_states=8, episodic=True, masked=True)
    behavior = random_policy(mdp)
    result = offpac.fit(offpac.make_log(mdp, behavior, steps=200_000), discount=0.9)
    learned, logged = (offpac.evaluate(mdp, p).expected_return for p in (result.policy, behavior))
    assert abs(result.gain.expected_return - (learned - logged)) < 4 * result.gain.stderr < 0.3
    assert learned == pytest.approx(offpac.solve(mdp).expected_return, abs=0.01)


def test_the_standard_error_matches_the_spread_over_logs():
    mdp, estimates = random_mdp(3), []
    for seed in range(150):
        log = offpac.make_log(mdp, steps=2000, seed=seed)
        estimates.append(offpac.estimate(log, random_policy(mdp), discount=0.9, start=mdp.start))
    spread = np.std([e.expected_return for e in estimates])
    assert np.mean([e.stderr for e in estimates]) == pytest.approx(spread, rel=0.2)


def test_only_algorithms_with_a_ratio_need_the_behavior_probability():
    log = offpac.make_log(offpac.load_mdp("chain:2"), steps=500)
    with pytest.raises(offpac.InputError, match="needs a behavior_probability"):
        offpac.fit(log.drop(columns="behavior_probability"), "kl", discount=0.9)
    with pytest.raises(offpac.InputError, match="off-policy algorithm"):
        offpac.fit(log, "on-policy", discount=0.9)
    with pytest.raises(offpac.InputError, match="needs the MDP's model"):
        offpac.fit(log, "corrected", discount=0.9)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_fit_from_the_command_line(cli, name):
    assert cli("log chain:3 --steps 2000 --out", name).status == 0
    assert "discount" in cli("fit", name).err
    printed = cli("fit", name, "--discount", 0.99, "--out", "fit", "--json").json
    assert printed["expected_return"] == pytest.approx(0.99**2)
    assert json.loads(Path("fit/fit.json").read_text())["format_version"] == 2
    assert pd.read_csv("fit/visits.csv").visits.sum() == 2000
    assert cli("solve chain:3 --policy fit/policy.csv --json").json["gap"] == pytest.approx(0)
    assert cli("fit", name, "--discount", 0.5, "--out", "fit").status == 2


@pytest.mark.parametrize("name", ["policy.csv", "values.csv", "visits.csv"])
@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_fit_never_replaces_its_input(cli, name, flags):
    log = Path("run", name)
    log.parent.mkdir()
    log.write_text(ASSETS, encoding="utf-8")
    printed = cli(f"fit run/../run/{name} --discount 0.9 --out run {flags}")
    assert printed.status != 0 and "is an input" in printed.err
    assert list(log.parent.iterdir()) == [log]
    assert log.read_text(encoding="utf-8") == ASSETS
