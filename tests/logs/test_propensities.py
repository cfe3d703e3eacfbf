"""Logged propensities are read under their usual names, and must agree with the rows."""

import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import random_mdp, random_policy
from logs.log_reading import counted, refusal

NEVER = pd.DataFrame({"state": ["s"], "action": ["wait"]})


def halves(high=0.8, low=0.2, n=1000):
    """A hidden half pays 1, less 0.2 if treated. Also each row's chance of treatment."""
    rows = []
    for pay, chance in ((1, high), (0, low)):
        treated = round(n * chance)
        rows += [("s", "treat", pay - 0.2, chance)] * treated
        rows += [("s", "wait", pay, chance)] * (n - treated)
    log = pd.DataFrame(rows, columns=["state", "action", "reward", "chance"])
    return log.drop(columns="chance"), log.chance


@pytest.mark.parametrize(
    "name", ["pscore", "propensity_score", "Propensity", "action_prob", "logging_prob"]
)
def test_their_usual_names(name):
    log, chance = halves()
    log[name] = np.where(log.action == "treat", chance, 1 - chance)
    found = offpac.estimate(log, NEVER, method="wis")
    assert (found.expected_return, found.verdict) == (pytest.approx(0.5), "better")


def test_under_any_other_name_they_need_a_role():
    log, chance = halves()
    assert "'p' has no role" in refusal(
        log.assign(p=np.where(log.action == "treat", chance, 1 - chance)), None
    )


@pytest.mark.parametrize("chances", [(0.8, 0.2), (0.3, 0.3), (0.8, 0.6), (0.4, 0.1)])
@pytest.mark.parametrize("n", [100, 10_000])
def test_the_chance_of_treatment_is_not_taken_for_that_of_the_action(chances, n):
    log, chance = halves(*chances, n)
    with pytest.raises(offpac.InputError, match="cannot hold the chance of the action"):
        offpac.estimate(log.assign(propensity=chance), NEVER, method="wis")


@pytest.mark.parametrize("method", ["model", "wis", "dr"])
def test_an_action_that_was_not_on_offer_leaves_rows_uncovered(method):
    rows = [("s", "wait", 0, 0.5), ("s", "treat", 1, 0.5)] * 500 + [("s", "wait", 0, 1)] * 1000
    log = pd.DataFrame(rows, columns=["state", "action", "reward", "propensity"])
    with pytest.warns(offpac.OffpacWarning, match="50.00% of the policy's steps"):
        found = offpac.estimate(log, NEVER.assign(action="treat"), method=method)
    assert found.uncovered == pytest.approx(0.5)
    assert found.bounds == pytest.approx((0.5, 1), abs=0.002)
    assert offpac.estimate(log, NEVER, method=method).uncovered == 0
    with pytest.raises(offpac.InputError, match="'treat' could be taken in only 50% of the rows"):
        offpac.MDP.from_log(log)
    assert offpac.fit(log, "lower-spibb").policy.tolist() == [[0.75, 0.25]]


def test_sound_propensities_raise_no_question():
    for seed in range(60):
        mdp = random_mdp(seed, n_states=[3, 40][seed % 2], masked=seed % 4 < 2)
        policy = random_policy(mdp) ** (1 + seed % 5)
        policy /= policy.sum(1, keepdims=True)
        log = offpac.make_log(mdp, policy, steps=[20, 300, 5000][seed % 3], seed=seed)
        assert counted(log) == counted(log.drop(columns="behavior_probability"))
    thirds = offpac.make_log("bernoulli-bandit", steps=300_000)
    assert counted(thirds.assign(behavior_probability=0.33)) == counted(thirds)


@pytest.mark.parametrize(
    "policy", [pd.DataFrame({"state": [0, 1, 2], "action": [1, 2, 2]}), [1, 2, 2]]
)
def test_a_policy_with_an_action_that_the_log_lacks_is_refused(policy):
    log = pd.DataFrame({"state": np.arange(60) % 3, "action": np.arange(60) % 2, "reward": 1})
    with pytest.raises(offpac.InputError, match="action"):
        offpac.estimate(log, policy)
