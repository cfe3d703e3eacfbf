"""`estimate`, against closed forms and the true model behind each log."""

import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import random_mdp, random_policy

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")


def always(action, states=("s",)):
    return pd.DataFrame({"state": list(states), "action": action})


def test_weighted_importance_sampling_is_the_weighted_mean():
    generator = np.random.default_rng(0)
    chance = generator.uniform(0.3, 0.7, 500)
    took, reward = generator.random(500) < chance, generator.normal(size=500)
    log = pd.DataFrame({"state": "s", "action": np.where(took, "a", "b"), "reward": reward})
    log["propensity"] = np.where(took, chance, 1 - chance)
    logged = offpac.estimate(log, always("a"), method="wis")
    assert logged.expected_return == pytest.approx(np.average(reward, weights=took / chance))
    assert logged.gain.expected_return == pytest.approx(logged.expected_return - reward.mean())
    counted = offpac.estimate(log, always("a"), method="model")
    assert counted.expected_return == pytest.approx(logged.expected_return)
    found = offpac.estimate(log, always("a"), method="wis", propensities="estimated")
    assert found.expected_return == pytest.approx(reward[took].mean())


@pytest.mark.parametrize("method", ["model", "wis", "dr"])
def test_logged_propensities_undo_what_the_state_leaves_out(method):
    generator = np.random.default_rng(1)
    is_ill = generator.random(20_000) < 0.5
    chance = np.where(is_ill, 0.9, 0.1)
    treated = generator.random(20_000) < chance
    log = pd.DataFrame({"state": "s", "action": np.where(treated, "treat", "wait")})
    log = log.assign(
        reward=0.2 * treated - is_ill, propensity=np.where(treated, chance, 1 - chance)
    )
    found = offpac.estimate(log, always("treat"), method=method)
    assert found.low < -0.3 < found.high and found.verdict == "better"
    with pytest.raises(offpac.InputError, match="something outside the state"):
        offpac.MDP.from_log(log)


@pytest.mark.parametrize("method", ["model", "wis", "dr"])
def test_the_intervals_cover_the_return_and_the_gain(method):
    mdp = random_mdp(4, episodic=True)
    logger, policy = random_policy(mdp), (offpac.solve(mdp).policy + random_policy(mdp)) / 2
    truth, base = (offpac.evaluate(mdp, each).expected_return for each in (policy, logger))
    found = [
        offpac.estimate(
            offpac.make_log(mdp, logger, steps=3000, time_limit=10, seed=seed),
            policy,
            discount=mdp.discount,
            method=method,
        )
        for seed in range(60)
    ]
    assert np.mean([each.low < truth < each.high for each in found]) >= 0.9
    assert np.mean([each.gain.low < truth - base < each.gain.high for each in found]) >= 0.9
    spread = np.std([each.expected_return for each in found])
    assert np.mean([each.stderr for each in found]) < 1.5 * spread


def test_an_item_that_nobody_has_clicked_is_not_known_to_be_worthless():
    log = pd.DataFrame({"state": "s", "action": np.arange(10_000) % 34, "reward": 0.0})
    log.loc[(log.action > 0) & (log.index % 199 == 0), "reward"] = 1.0
    found = offpac.estimate(log, always(0))
    assert found.expected_return == 0 and 0.008 < found.high < 0.03  # the rule of three gives 0.01


def test_a_policy_that_leaves_the_data_gets_bounds():
    rows = [("a", "x", 1.0), ("a", "y", 5.0), ("b", "x", 2.0), ("b", "x", 2.0)] * 50
    log = pd.DataFrame(rows, columns=["state", "action", "reward"])
    with pytest.warns(offpac.OffpacWarning, match="50.00% of the policy's steps"):
        found = offpac.estimate(log, always("y", "ab"))
    assert found.uncovered == 0.5 and found.expected_return == pytest.approx(3.5)
    assert found.bounds == pytest.approx((3, 5)) and found.low <= 3 and found.high >= 5


def test_bounds_hold_the_truth_when_later_steps_leave_the_data():
    mdp = random_mdp(6)
    logger, policy = random_policy(mdp), np.eye(mdp.n_actions)[[0] * mdp.n_states]
    logger[2] = np.eye(mdp.n_actions)[1]
    log = offpac.make_log(mdp, logger, steps=50_000)
    found = offpac.estimate(log, policy, discount=mdp.discount, start=mdp.start)
    assert 0 < found.uncovered < 1
    assert found.bounds[0] < offpac.evaluate(mdp, policy).expected_return < found.bounds[1]


def test_states_that_the_policy_leaves_out_keep_the_logged_practice():
    rows = [("a", "x", 1.0), ("a", "y", 5.0), ("b", "x", 2.0), ("b", "y", 4.0)]
    log = pd.DataFrame(rows, columns=["state", "action", "reward"])
    with pytest.warns(offpac.OffpacWarning, match="the logged practice is kept there: 'b'"):
        assert offpac.estimate(log, always("y", "a")).expected_return == pytest.approx(4)


@pytest.mark.parametrize("bins", [{}, {"bins": {"age": 2}}])
def test_a_range_stands_for_the_states_inside_it(bins):
    rows = [(age, kind, a, a * age) for age in range(8) for kind in "xy" for a in (0, 1)]
    log = pd.DataFrame(rows, columns=["age", "kind", "action", "reward"])
    rule = pd.DataFrame({"age": ["<4", "4 or more", "under 8"], "kind": list("xxy")})
    choices = {"columns": {"state": ["age", "kind"]}} | bins
    found = offpac.estimate(log, rule.assign(action=[0, 1, 0]), **choices)
    assert found.expected_return == pytest.approx((4 + 5 + 6 + 7) / 16)
    with pytest.raises(offpac.InputError, match="cuts through the log's"):
        offpac.estimate(log, rule.assign(action=0), **choices | {"bins": {"age": 3}})
    with pytest.raises(offpac.InputError, match="ranges overlap"):
        offpac.estimate(log, rule.assign(action=0, kind="x"), **choices)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"method": "ips"}, "Unknown method"),
        ({"propensities": "logged"}, "To choose the propensities"),
        ({"method": "wis", "start": "s"}, "starts where the log's episodes do"),
        ({"method": "dr", "propensities": "logged"}, "behavior_probability"),
        ({"policy": always("a", "t")}, "has 't', and lacks 's'"),
    ],
)
def test_bad_requests(choices, message):
    log = pd.DataFrame({"state": "s", "action": ["a", "b"] * 20, "reward": 1.0})
    with pytest.raises(offpac.InputError, match=message):
        offpac.estimate(log, **{"policy": always("a")} | choices)


def test_estimating_a_fitted_policy_on_its_own_log_is_refused(cli):
    assert cli("log chain:3 --steps 2000 --out log.csv").status == 0
    assert cli("fit log.csv --discount 0.9 --out fit").status == 0
    assert cli("log chain:3 --steps 2000 --seed 1 --out other.csv").status == 0
    printed = cli("estimate log.csv --discount 0.9 --policy fit/policy.csv")
    assert printed.status == 2 and "would flatter it" in printed.err
    printed = cli("estimate other.csv --discount 0.9 --policy fit/policy.csv")
    assert printed.out.startswith("Your policy is better")
