"""The best policy in words, against published policies and against `evaluate`."""

import json
import re
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

import offpac
from helpers import DATA
from offpac.report.decision.record import read_decision
from offpac.report.decision.rendering import render

COLUMNS = ["state", "action", "probability", "next_state", "reward"]


def model(rows, **terms):
    table = pd.DataFrame(rows, columns=COLUMNS)
    return offpac.load_mdp(table, **terms)


def puterman_rows():
    return [
        (s, a, p, max(s + a - d, 0), 8 * min(d, s + a) - (4 + 2 * a) * (a > 0) - s - a)
        for s in range(4)
        for a in range(4 - s)
        for d, p in enumerate([0.25, 0.5, 0.25])
    ]


def replacement_rows(label=int, keep="keep"):
    """Keeping costs the age, so replacing every n steps costs (n - 1) / 2 + 24 / n a step."""
    rows = [(label(age), keep, 1, label(age + 1), -age) for age in range(1, 20)]
    return rows + [(label(age), "replace", 1, label(1), -24) for age in range(1, 21)]


def test_putermans_inventory():
    assert offpac.simple_rule(model(puterman_rows(), average=True)).text == (
        "Where state is 0, order up to 3. Otherwise, order nothing."
    )
    assert offpac.simple_rule(model(puterman_rows(), horizon=3)).sentences == (
        "In period 1, where state is 0, order up to 3.",
        "In period 2, where state is 0, order up to 2.",
        "Otherwise, order nothing.",
    )


def test_the_s_S_policy_of_veinott_and_wagner():
    """Poisson demand of mean 10, and costs of 64 to order, 1 to hold and 9 to owe: (6, 40)."""
    chances = poisson.pmf(np.arange(36), 10) / poisson.cdf(35, 10)
    rows = [
        (s, y - s, p, y - d, -64 * (y > s) - max(y - d, 9 * (d - y)))
        for s in range(-35, 46)
        for y in range(max(s, 0), 46)
        for d, p in enumerate(chances)
    ]
    rule = offpac.simple_rule(model(rows, average=True))
    assert rule.text == "Where state is 6 or less, order up to 40. Otherwise, order nothing."
    advice = rule.recommend({"state": [-3, 6, 7]})
    assert advice.idxmax(axis=1).tolist() == [43, 34, 0]


@pytest.mark.parametrize(
    ("label", "where"),
    [
        (int, "7 or more"),
        ("age {}".format, "from 'age 7' to 'age 20'"),
        (lambda n: n / 2, "3.5 or more"),
    ],
)
def test_a_threshold(label, where):
    rule = offpac.simple_rule(model(replacement_rows(label)[::-1], average=True, start=label(1)))
    assert rule.text == f"Where state is {where}, choose 'replace'. Otherwise, choose 'keep'."
    assert (rule.is_optimal, rule.loss) == (True, 0)
    assert rule.recommend({"state": [label(6), label(7)]})["replace"].tolist() == [0, 1]


def test_a_car_is_traded_when_it_is_new_or_old():
    worth = [40 * 0.7**age for age in range(21)]
    rows = [(age, "keep", 1, age + 1, -0.3 * age) for age in range(20)]
    rows += [
        (age, f"buy at {new}", 1, new + 1, worth[age] - worth[new] - 3 - 0.3 * new)
        for age in range(21)
        for new in range(0, 20, 2)
    ]
    mdp = model(rows, average=True)
    rule = offpac.simple_rule(mdp)
    assert rule.text == "Where state is from 3 to 11, choose 'keep'. Otherwise, choose 'buy at 6'."
    np.testing.assert_array_equal(rule.policy, offpac.solve(mdp).policy)


def test_the_access_control_queue_has_a_threshold_for_each_priority():
    rule = offpac.simple_rule("access-control")
    assert rule.sentences == (
        "Where free is 1 or more, and priority is 4 or more, choose 'accept'.",
        "Where free is 4 or more, and priority is 2 or more, choose 'accept'.",
        "Otherwise, choose 'reject'.",
    )
    advice = rule.recommend({"free": [0, 3, 4, 10], "priority": [8, 2, 2, 1]})
    assert advice["accept"].tolist() == [0, 0, 1, 0]


def test_an_offer_is_accepted_more_readily_near_the_deadline():
    """Offers are 1 to 6, and waiting is worth 3.5, 4.25, 4.67, 4.94, 5.13, ... as time allows."""
    rows = [(offer, "wait", 1 / 6, then, 0) for offer in range(1, 7) for then in range(1, 7)]
    rows += [(offer, "sell", 1, "sold", offer) for offer in range(1, 7)]
    rule = offpac.simple_rule(model([*rows, ("sold", "wait", 1, "sold", 0)], horizon=10))
    offers = {"state": range(1, 7)}
    least = [7 - rule.recommend(offers, stage)["sell"].sum() for stage in range(10)]
    assert least == [6, 6, 6, 6, 6, 5, 5, 5, 4, 1]
    assert "In periods 1 to 8, where state is 4 or less, choose 'wait'." in rule.sentences


def test_a_level_for_each_season():
    State = namedtuple("State", "stock season")

    def month(state, order):
        demand, held = {"low": 2, "high": 5}[state.season], state.stock + order
        for season in ("low", "high") if held <= 9 else ():
            yield 0.5, State(max(held - demand, 0), season), 9 * min(held, demand) - held

    starts = {State(9, "low"): 0.5, State(6, "low"): 0.5}
    mdp = offpac.MDP.from_function(month, starts, actions=range(10), discount=0.9)
    rule = offpac.simple_rule(mdp)
    assert rule.sentences == (
        "Where stock is 4 or less, and season is 'high', order stock up to 5.",
        "Where stock is 1 or less, and season is 'low', order stock up to 2.",
        "Otherwise, order nothing.",
    )


def test_a_model_that_stops_at_the_horizon_is_described_where_the_start_leads():
    def year(age, action):
        yield (1, age + 1, -age) if action == "keep" else (1, 0, -100 * (age < 2))

    mdp = offpac.MDP.from_function(year, 0, actions=["keep", "replace"], horizon=6)
    assert offpac.simple_rule(mdp).sentences == (
        "Where state is 2 or more, choose 'replace'.",
        "Otherwise, choose 'keep'.",
        "This is for the states that the start can lead to in each period.",
    )


def test_the_rule_of_a_model_that_stops_at_the_horizon_can_be_evaluated():
    def year(age, action):
        yield (1, age + 1, -age) if action == "keep" else (1, 0, -1.5)

    mdp = offpac.MDP.from_function(year, 0, actions=["keep", "replace"], horizon=3)
    assert offpac.evaluate(mdp, offpac.simple_rule(mdp).policy).expected_return == -1.5


def test_actions_that_change_with_the_period():
    rows = [(s, "wait", 1, s, 0, t) for s in "ab" for t in (1, 2, 3)]
    rows += [(s, "sell", 1, s, 1, 2) for s in "ab"]
    mdp = offpac.load_mdp(pd.DataFrame(rows, columns=[*COLUMNS, "period"]), horizon=3)
    assert offpac.simple_rule(mdp).text == "In period 2, choose 'sell'. Otherwise, choose 'wait'."


def test_durations_count():
    rows = [("up", "slow", 1, "up", 3, 4), ("up", "fast", 1, "up", 1, 0.5)]
    mdp = offpac.load_mdp(pd.DataFrame(rows, columns=[*COLUMNS, "duration"]), average=True)
    assert offpac.simple_rule(mdp).text == "Always choose 'fast'."


def test_a_tie_that_never_ends_is_not_used():
    """Waiting ties with going at discount 1, but always waiting earns nothing."""
    rows = [(s, "wait", 1, s, 0) for s in "abc"] + [(s, "wait", 1, "end", 1) for s in "de"]
    rows += [(s, "go", 1, "end", 1) for s in "abc"] + [(s, "go", 1, "end", 0) for s in "de"]
    rule = offpac.simple_rule(model(rows, discount=1))
    assert rule.is_optimal
    assert rule.recommend({"state": list("abcde")})["go"].tolist() == [1, 1, 1, 0, 0]


def test_states_with_one_action_are_never_given_another():
    rows = [(s, f"only {s}" if s % 2 else "work", 1, (s + 1) % 12, 1) for s in range(12)]
    rows += [(s, "rest", 1, s, 0) for s in range(0, 12, 2)]
    rule = offpac.simple_rule(model(rows, discount=0.9))
    assert rule.text == "Always choose 'work'. But in a state that has only one action, take that."
    assert rule.recommend({"state": [2, 3]}).idxmax(axis=1).tolist() == ["work", "only 3"]


def test_numbers_that_only_name_get_no_ranges():
    for seed in range(10):
        rule = offpac.simple_rule(f"garnet:states=12,actions=2,seed={seed}")
        assert rule is None or not re.search("or more|or less|is from|up to", rule.text)


def test_a_simpler_rule_comes_with_its_loss():
    """A bonus of 0.001 in every other state is all that 'b' has, and elsewhere it loses 1."""
    rows = [(s, "a", 1, (s + 1) % 20, 1) for s in range(20)]
    rows += [(s, "b", 1, (s + 1) % 20, 1.001 * (s % 2)) for s in range(20)]
    rule = offpac.simple_rule(model(rows, average=True))
    assert not rule.is_optimal and rule.loss == pytest.approx(0.0005)
    assert rule.text == (
        "Always choose 'a'. This is not optimal: from the start it earns 0.0005 a step less than "
        "the best policy (0.05%)."
    )


def as_read(sentences, state, period, only):
    """The action that a reader of the sentences would take. No two of them may disagree."""

    def holds(text, number):
        text = re.sub(r"(\d+) or less", r"0 to \1", re.sub(r"(\d+) or more", r"\1 to 99", text))
        spans = re.findall(r"(\d+)(?: to (\d+))?", text)
        return any(int(a) <= number <= int(b or a) for a, b in spans) != ("anything but" in text)

    if sentences[-1].startswith("But"):
        return as_read(sentences[:-1], state, period, None) if only is None else only
    told = set()
    for text in sentences[:-1]:
        when, where, action = re.fullmatch(
            r"(?:in periods? (.*?), )?(?:where state is (.*), )?choose '(.)'\.", text.lower()
        ).groups()
        if (not when or holds(when, period + 1)) and (not where or holds(where, state)):
            told.add(action)
    assert len(told) <= 1
    return told.pop() if told else sentences[-1][-3]


@pytest.mark.parametrize(
    "terms", [{"discount": 0.9}, {"discount": 1}, {"average": True}, {"horizon": 3}]
)
def test_random_rules_have_exactly_the_loss_that_they_state(terms):
    """Walks with few distinct rewards have many ties, loops and classes."""
    rng, kinds = np.random.default_rng(0), []
    for _ in range(24):
        size, rows = int(rng.integers(4, 14)), []
        for s in range(size):
            for a in rng.permutation(["a", "b", "c"])[: rng.integers(1, 4)]:
                reward = rng.choice([0, 0, 0, -1, -0.001]) - (a == "c") * (s % 3 == 0)
                rows += [(s, a, 0.5, max(s + step, 0), reward) for step in rng.integers(-1, 2, 2)]
        rows += [(size, "a", 1, size, 0)]
        rows = [(*row[:4], row[4] + 5 * (row[0] < row[3] == size)) for row in rows]
        try:
            mdp = model(rows, start=size - 1, **terms)
            best = offpac.solve(mdp)
        except offpac.InputError:
            continue
        rule = offpac.simple_rule(mdp)
        if rule is None:
            continue
        kinds.append(rule.is_optimal)
        live = np.flatnonzero(~mdp.terminal)
        states = [mdp.states[s] for s in live]
        only = [mdp.actions[own.argmax()] if own.sum() == 1 else None for own in mdp.mask[live]]
        for period, policy in enumerate(rule.policy.reshape(-1, *mdp.mask.shape)):
            read = [
                as_read(rule.sentences, s, period, o) for s, o in zip(states, only, strict=True)
            ]
            assert read == [mdp.actions[a] for a in policy[live].argmax(1)]
            assert not policy[~mdp.mask].any()
            advice = rule.recommend(pd.DataFrame({"state": states}), period)
            np.testing.assert_array_equal(advice, policy[live])
        found = offpac.evaluate(mdp, rule.policy)
        assert best.expected_return - found.expected_return == pytest.approx(rule.loss, abs=1e-10)
        if rule.is_optimal:
            finite = np.isfinite(best.values)
            np.testing.assert_allclose(found.values[finite], best.values[finite], atol=1e-10)
    assert sum(kinds) >= 6


def test_from_the_command_line_to_new_rows(cli):
    pd.DataFrame(puterman_rows(), columns=COLUMNS).to_csv("stock.csv", index=False)
    command, said = "solve stock.csv --horizon 3", "In period 2, where state is 0, order up to 2."
    assert said in cli(f"{command} --out best").out
    assert said in json.loads(cli(f"{command} --json").out)["simple_rule"]["sentences"]
    assert said in Path("best/report.html").read_text()
    Path("new.csv").write_text("state\n0\n1\n-9\n")
    cli("recommend best new.csv --stage 1 --out advice.csv")
    advice = pd.read_csv("advice.csv", dtype=str, keep_default_na=False)
    assert advice.recommended_action.tolist() == ["2", "0", ""]


def test_a_stored_rule_with_levels_still_opens(cli):
    stored = DATA / "rule-v1" / "levels"
    Path("new.csv").write_text("state\n0\n1\n")
    cli(f"recommend {stored} new.csv --out advice.csv")
    assert pd.read_csv("advice.csv").recommended_action.tolist() == [3, 0]
    assert "In period 1, where state is 0" in render(read_decision(stored / "decision.json"))


def test_labels_stay_text(cli):
    rows = replacement_rows(keep="<b>\x1b[2Jkeep")
    pd.DataFrame(rows, columns=COLUMNS).to_csv("machine.csv", index=False)
    printed = cli("solve machine.csv --average --start 1 --out best").out
    assert "Otherwise, choose '<b>" in printed and "\x1b" not in printed
    assert "Otherwise, choose &#39;&lt;b&gt;" in Path("best/report.html").read_text()
