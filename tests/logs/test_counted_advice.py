"""The counted model on logs with units, drift, other causes, heavy tails and deadlines."""

import numpy as np
import pandas as pd
import pytest

import counted_logs
import offpac
from counted_logs import IDLE, PRICES, running, ticket_value, tickets

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
ALWAYS = pd.DataFrame({"state": range(3), "action": 1})


def logs(make, count):
    return (make(np.random.default_rng(seed)) for seed in range(count))


@pytest.mark.parametrize(
    "kind",
    [
        "24 stores, rate tied to level",
        "unequal stores",
        "a trial on 8 units",
        "a trial on 2 units of 40",
        "frailty in short episodes",
        "drift within episodes",
        "a daily cycle in one history",
        "a cause in the context",
        "a cause in the propensities",
    ],
)
def test_an_action_that_does_nothing_is_not_found_to_matter(kind):
    found = [offpac.estimate(log, ALWAYS, **options) for log, options in logs(IDLE[kind], 12)]
    assert sum(each.verdict != "unclear" for each in found) <= 2


@pytest.mark.parametrize(
    ("kind", "count", "most"),
    [
        ("24 stores", 12, 1),
        ("shared weather", 3, 0),
        ("a binned reading", 6, 1),
        ("a Pareto cost", 40, 2),
    ],
)
def test_nor_is_a_policy_that_was_chosen_on_such_a_log(kind, count, most):
    found = [offpac.fit(log, **options) for log, options in logs(IDLE[kind], count)]
    assert sum(each.verdict != "unclear" for each in found) <= most


@pytest.mark.parametrize(
    "kind", ["24 stores, rate tied to level", "drift within episodes", "a cause in the context"]
)
def test_a_real_effect_is_found_though_the_other_causes_hide_it(kind):
    for log, options in logs(IDLE[kind], 2):
        found = offpac.fit(log.assign(reward=log.reward - 0.3 * log.action), **options)
        assert found.policy[:, 0].min() > 0.95 and found.verdict == "better"
        assert found.gain.expected_return == pytest.approx(3 * log.action.mean(), abs=0.6)


def test_logged_propensities_weight_the_counted_model():
    rows = [("treat", 0.8, 0.8)] * 800 + [("wait", 1, 0.2)] * 200
    rows += [("treat", -0.2, 0.2)] * 200 + [("wait", 0, 0.8)] * 800
    log = pd.DataFrame(rows, columns=["action", "reward", "propensity"]).assign(state="s")
    assert offpac.estimate(log, "wait", method="model").expected_return == pytest.approx(0.5)
    found = offpac.fit(log, "lower-spibb")
    assert (found.expected_return, found.logged_return) == pytest.approx((0.5, 0.4))
    assert found.policy.tolist() == [[0, 1]] and found.verdict == "better"
    assert found.overlap.sum(1) == pytest.approx(1)


def test_a_logger_that_uses_what_it_knows_is_not_overruled():
    generator = np.random.default_rng(0)
    suits = generator.random(4000) < 0.5
    chance = np.where(suits, 0.9, 0.1)
    log, options = running(generator, [100] * 40, chance, 0.0)
    log["reward"] += np.where(suits, 1.2, -0.8) * log.action
    found = offpac.fit(log.assign(propensity=np.where(log.action, chance, 1 - chance)), **options)
    assert (found.policy == found.logged_policy).all() and found.gain.expected_return == 0


def test_an_action_that_the_context_decides_is_left_as_it_was():
    generator = np.random.default_rng(0)
    load = generator.normal(size=4000)
    log, options = running(generator, [100] * 40, load > 0, load)
    log, options = log.assign(load=load), options | {"columns": {"context": "load"}}
    found = offpac.fit(log, **options)
    assert (found.policy == found.logged_policy).all() and found.verdict == "unclear"
    given = offpac.estimate(log, ALWAYS, **options)
    assert given.uncovered > 0.3 and given.verdict == "unclear"


def test_a_plain_log_is_not_weighted():
    log = counted_logs.queue().log(50, 0)
    given = offpac.fit(log, discount=0.95)
    bare = offpac.fit(log.drop(columns="behavior_probability"), discount=0.95)
    assert bare.gain == given.gain and "weighted" not in bare.basis


def test_actions_that_take_turns_can_be_compared():
    turn = np.arange(2000) % 2
    log, options = running(np.random.default_rng(0), [2000], turn, 0.3 * turn)
    assert offpac.fit(log, **options).verdict == "better"


def test_a_modest_gain_in_a_queue_is_often_seen_and_covered():
    problem = counted_logs.queue()
    found = [offpac.fit(problem.log(50, seed), discount=0.95) for seed in range(40)]
    gains = [problem.gain_of(each.mdp, each.policy) for each in found]
    assert np.mean([each.verdict == "better" for each in found]) >= 0.4
    assert np.mean([f.gain.low < g < f.gain.high for f, g in zip(found, gains, strict=True)]) >= 0.9


def test_advice_with_a_deadline_is_for_each_day():
    covered, usual = 0, ticket_value(np.full((5, 3), 1 / 3))
    for log in logs(tickets, 10):
        found = offpac.fit(log, horizon=5, ends="terminated")
        gain = ticket_value(found.policy[:, np.argsort(found.mdp.actions)]) - usual
        covered += found.gain.low < gain < found.gain.high
        assert gain > 10 and found.verdict == "better"
    assert covered >= 8 and found.state_columns == ("period", "state")
    assert found.mdp.states == tuple(f"({day}, unsold)" for day in range(1, 6))


@pytest.mark.parametrize("method", ["model", "wis", "dr"])
def test_a_policy_with_a_deadline_may_have_periods_or_not(method):
    log, choices = tickets(np.random.default_rng(0)), {"horizon": 5, "ends": "terminated"}
    plan = [2, 2, 1, 1, 0]
    table = pd.DataFrame({"period": range(1, 6), "state": "unsold", "action": PRICES[plan]})
    labelled = table.assign(state="(" + table.period.astype(str) + ", unsold)")
    for policy, days in ((table, plan), (labelled[["state", "action"]], plan), ("60", [0] * 5)):
        found = offpac.estimate(log, policy, method=method, **choices)
        assert abs(found.expected_return - ticket_value(np.eye(3)[days])) < 3 * found.stderr
