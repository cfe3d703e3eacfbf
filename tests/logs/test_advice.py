"""`fit`'s methods and its verdict, against the true model behind each log."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import DATA, random_mdp, random_policy
from offpac.experiments.studies import logged_problems
from offpac.experiments.studies.logged_problems import LoggedProblem

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
METHODS = "cautious", "lower-spibb", "optimum"


def decisions(rewards):
    """A one-step log in one state, from each action's rewards."""
    rows = [("s", action, reward) for action, some in rewards.items() for reward in some]
    return pd.DataFrame(rows, columns=["state", "action", "reward"])


def fits(problem, size, logs, method="cautious"):
    """Each log's fit, with the true gain of the policy that it ships."""
    for seed in range(logs):
        found = offpac.fit(problem.log(size, seed), method, discount=problem.mdp.discount)
        yield found, problem.gain_of(found.mdp, found.policy)


def test_wet_chicken_has_its_published_returns():
    problem = logged_problems.wet_chicken()
    assert offpac.solve("wet-chicken").expected_return == pytest.approx(43.0800, abs=5e-5)
    assert problem.return_of(problem.logger) == pytest.approx(29.7502, abs=5e-5)


def test_one_lucky_row_moves_only_the_optimum():
    log = decisions({"usual": [1, 0] * 100, "lucky": [1], "poor": [0, 0, 0, 1] * 25})
    share = {method: offpac.fit(log, method).policy[0] for method in METHODS}
    assert share["optimum"].tolist() == [0, 1, 0]
    assert share["lower-spibb"] == pytest.approx([300 / 301, 1 / 301, 0])
    assert offpac.fit(log, "lower-spibb:0").policy[0].tolist() == [0, 1, 0]
    assert share["cautious"][0] > 0.98 and share["cautious"][2] == 0


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e7, 0), (1, 1000), (3, -50)])
def test_the_advice_does_not_depend_on_the_rewards_units(scale, offset):
    log = logged_problems.wet_chicken().log(2000, 1)
    plain = offpac.fit(log, discount=0.95)
    other = offpac.fit(log.assign(reward=scale * log.reward + offset), discount=0.95)
    np.testing.assert_allclose(other.policy, plain.policy, atol=1e-6)
    for end in ("expected_return", "low", "high"):
        assert getattr(other.gain, end) == pytest.approx(scale * getattr(plain.gain, end), rel=1e-5)


def test_the_cautious_policy_reaches_the_optimum_as_the_log_grows():
    mdp = random_mdp(5, n_states=12, masked=True)
    problem = LoggedProblem(mdp, random_policy(mdp), time_limit=50)
    ((found, gain),) = fits(problem, 6000, 1)
    assert gain > 0.995 * problem.possible_gain
    assert found.verdict == "better" and found.thin_share == 0
    assert found.worth.sum() == pytest.approx(found.expected_return - found.logged_return)


def test_the_cautious_policy_beats_lower_spibb_on_small_logs():
    problem = logged_problems.wet_chicken()
    ours, theirs = ([gain for _, gain in fits(problem, 500, 25, m)] for m in METHODS[:2])
    assert np.mean(ours) > np.mean(theirs) + 0.05 * problem.possible_gain


def rare_clicks(rates):
    mdp = offpac.load_mdp(f"bernoulli-bandit:means={list(rates)}".replace(" ", ""))
    return LoggedProblem(mdp, np.full(mdp.mask.shape, 1 / len(rates)), 1)


@pytest.mark.parametrize(
    ("problem", "size", "method", "least_seen"),
    [
        (logged_problems.wet_chicken(), 5000, "cautious", 0.6),
        (logged_problems.random_mdp(0), 100, "optimum", 0),
        (rare_clicks(np.linspace(0.002, 0.008, 34).tolist()), 10_000, "cautious", 0),
    ],
)
def test_the_interval_covers_the_shipped_policys_gain(problem, size, method, least_seen):
    found = list(fits(problem, size, 40, method))
    assert np.mean([fit.gain.low <= gain <= fit.gain.high for fit, gain in found]) >= 0.9
    assert np.mean([fit.verdict == "better" for fit, _ in found]) >= least_seen
    assert all(fit.gain.stderr > 0 for fit, _ in found)


@pytest.mark.parametrize(("states", "actions"), [(20, 5), (1, 10)])
def test_choosing_among_equal_actions_is_not_taken_for_a_gain(states, actions):
    generator, found = np.random.default_rng(0), []
    for _ in range(80):
        columns = generator.integers(states, size=1000), generator.integers(actions, size=1000)
        log = pd.DataFrame(dict(zip(("state", "action"), columns, strict=True)))
        log = log.assign(state="s" + log.state.astype(str), reward=generator.normal(size=1000))
        found.append(offpac.fit(log))
    assert np.mean([fit.expected_return - fit.logged_return for fit in found]) > 0.1
    assert abs(np.mean([fit.gain.expected_return for fit in found])) < 0.03
    assert sum(fit.verdict == "better" for fit in found) <= 2


def test_dropping_an_action_that_each_state_tried_once_is_credited():
    rows = [(f"s{state}", "keep", 0.01 * (i % 2)) for state in range(30) for i in range(49)]
    rows += [(f"s{state}", "scrap", -50.0) for state in range(30)]
    found = offpac.fit(pd.DataFrame(rows, columns=["state", "action", "reward"]))
    assert found.gain.expected_return == pytest.approx(1, abs=0.01)
    assert (found.verdict, found.thin_share) == ("better", 1)


@pytest.mark.parametrize("method", [*METHODS, "auto"])
def test_a_state_with_no_known_future_never_attracts_the_policy(method):
    text = "episode,time,state,action,cost\n1,1,ok,run,1\n1,2,ok,service,5\n1,3,ok,run,1\n"
    log = pd.read_csv(io.StringIO(text + "1,4,ok,neglect,4\n1,5,seized,run,1000"))
    found = offpac.fit(log, method, discount=0.99, ends="truncated")
    ok, neglect = found.mdp.states.index("ok"), found.mdp.actions.index("neglect")
    assert found.policy[ok, neglect] <= found.logged_policy[ok, neglect]
    assert found.verdict == "unclear"


def test_rounding_is_no_evidence():
    for seed in range(10):
        state, action = np.random.default_rng(seed).integers([[3], [2]], size=(2, 300))
        log = pd.DataFrame({"episode": np.arange(300) // 10, "state": state, "action": action})
        log, choices = log.assign(reward=0.1), {"discount": 0.9, "ends": "truncated"}
        assert offpac.fit(log, **choices).verdict == "unclear"
        assert offpac.estimate(log, "uniform", **choices).verdict == "unclear"


def test_fixed_rewards_leave_only_the_loggers_frequencies_in_doubt():
    found = offpac.fit(decisions({"a": [0] * 470, "b": [1] * 530}))
    assert found.gain.stderr == pytest.approx(0.5 / 1000**0.5, rel=0.1)
    assert found.logged_return + found.gain.expected_return <= 1


def test_a_loop_that_pays_for_ever_is_not_recommended():
    rows = [("ill", "wait", 1, "ill", False), ("ill", "operate", 0, "ill", True)] * 100
    log = pd.DataFrame(rows, columns=["state", "action", "reward", "next_state", "terminated"])
    with pytest.warns(offpac.OffpacWarning, match="favours looping for ever"):
        assert offpac.fit(log, discount=1).policy.tolist() == [[0.5, 0.5]]


def test_a_log_with_no_choice_has_no_gain():
    found = offpac.fit(decisions({"only": [1, 2, 3]}))
    assert (found.gain.expected_return, found.verdict) == (0, "unclear")


@pytest.mark.parametrize("repeats", [1, 3, 500])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1, 1e9])
def test_a_log_that_follows_a_fixed_rule_has_no_gain_and_says_why(repeats, method, scale):
    rows = [("u", "a", 0), ("v", "b", scale), ("u", "a", scale), ("v", "b", 0)] * repeats
    log = pd.DataFrame(rows, columns=["state", "action", "reward"])
    with pytest.warns(offpac.OffpacWarning, match="never varies the action"):
        found = offpac.fit(log, method)
    assert (found.gain.expected_return, found.verdict) == (0, "unclear")
    assert "never varies the action" in found.basis
    same = offpac.estimate(log, ["a", "b"])
    assert (same.expected_return, same.gain.expected_return) == (scale / 2, 0)


def test_the_command_says_that_a_log_follows_a_fixed_rule(cli):
    Path("log.csv").write_text("state,action,reward\n" + "u,a,0\nv,b,1\nu,a,1\nv,b,0\n" * 50)
    first = cli("fit log.csv").out.splitlines()[0]
    assert "never varies the action" in first and "the gain is 0 " in first


def test_a_small_log_at_discount_one_gives_numbers_and_a_policy_that_can_be_evaluated(cli):
    log = offpac.make_log(
        "icu-sepsis", offpac.load_policy("clinicians", "icu-sepsis"), steps=10_000
    )
    log.to_parquet("log.parquet")
    facts = cli("fit log.parquet --discount 1 --out fit --json").json
    assert facts["gain"]["low"] < facts["gain"]["high"] < 1
    assert "--otherwise" in cli("solve icu-sepsis --policy fit/policy.csv").err
    solved = cli("solve icu-sepsis --policy fit/policy.csv --otherwise clinicians --json").json
    assert facts["gain"]["low"] < solved["policy_return"] - 0.782 < facts["gain"]["high"]


def test_the_rule_comes_before_the_verdict_only_if_it_is_better(cli):
    decisions({"a": [1, 0] * 200, "b": [0, 0, 0, 1] * 100}).to_csv("clear.csv", index=False)
    decisions({"a": [1, 0, 1], "b": [0, 1]}).to_csv("small.csv", index=False)
    rule, verdict = cli("fit clear.csv").out.split("\n\n")[:2]
    assert rule.startswith("Choose 'a'") and verdict.startswith("The recommended policy is better")
    small = cli("fit small.csv").out
    assert small.startswith("The log cannot tell") and "100% of that rests" in small
    assert "has no settings" in cli("fit small.csv --algorithm cautious --set trust=1").err


def test_the_study_draws_each_method_and_is_redrawn_from_its_table(cli, no_pdf):
    assert cli("reproduce safety --steps 20 --seeds 2 --out study").status == 0
    gains, stored = (pd.read_csv(Path(f, "gains.csv")) for f in ("study", DATA / "safety-v1"))
    assert set(gains.method) == set(METHODS) and gains.gain.max() <= 1 + 1e-9
    assert list(gains) == list(stored)
    assert cli("report", shutil.copytree(DATA / "safety-v1", "stored")).status == 0
    drawn = pd.read_csv("stored/safety.csv")
    assert drawn["mean"][0] == pytest.approx(stored[stored.method == "cautious"].gain[::3].mean())


def test_the_bins_of_a_stored_fit_cut_a_new_log():
    log = pd.DataFrame({"x": [3, 70], "action": "go", "reward": 1})
    assert offpac.MDP.from_log(log, bins=DATA / "fit-v2").states == ("under 50", "50 or more")


@pytest.mark.parametrize("command", ["fit", "estimate"])
def test_the_stored_facts_keep_their_fields(cli, command):
    folder = DATA / "decision-v1"
    policy = ("--policy", folder / "policy.csv") * (command == "estimate")
    today = cli(f"{command} --discount 0.9 --json", DATA / "release-0.1.0/log.csv", *policy).json
    path = DATA / "fit-v2/fit.json" if command == "fit" else folder / "estimate/estimate.json"
    stored = json.loads(path.read_text())
    assert stored.keys() <= today.keys() and stored["gain"].keys() <= today["gain"].keys()
