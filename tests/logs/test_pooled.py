"""The rule for single decisions and short episodes, against the truth behind each log."""

import numpy as np
import pandas as pd
import pytest

import offpac
from short_logs import NOTHING_TO_GAIN, best_treatment, clinic, clinic_gain, treating

QUICK = [name for name in NOTHING_TO_GAIN if name.startswith(("cust", "three", "a_hidden"))]


@pytest.mark.parametrize("name", NOTHING_TO_GAIN)
def test_a_log_with_nothing_to_gain_is_seldom_called_better(name):
    """Methods that ignore each of these troubles say so in a sixth to all of such logs."""
    count = 20 if name in QUICK else 3
    logs = (NOTHING_TO_GAIN[name](np.random.default_rng(seed)) for seed in range(count))
    gains = [offpac.fit(log, **options).gain for log, options in logs]
    assert sum(gain.low > 0 for gain in gains) <= 1
    assert np.median([abs(gain.expected_return) - 2 * gain.stderr for gain in gains]) <= 0


def test_the_clinics_rule_gains_most_of_what_can_be_gained():
    log, options = clinic(np.random.default_rng(0))
    fit = offpac.fit(log, **options)
    true = clinic_gain(treating(fit))
    assert true > 0.85 * clinic_gain(best_treatment)
    assert 0 < fit.gain.low < true < fit.gain.high
    assert fit.horizon == 3 and {case.stage for case in fit.advice.cases} == {0, 1, 2}
    assert fit.visits.sum() == len(log)

    policy = np.eye(2)[1 * (log.s1 > 0.3)]
    found = offpac.estimate(log, policy, **options)
    assert 0 < found.gain.low < clinic_gain(best_treatment) < found.gain.high


def offers(seed, size=4000, chance=0.5):
    """An offer gains 1 from the young and from those of no known age, unless they are in the
    north, and otherwise loses 1. `chance` is that of an offer, perhaps as a function of the age."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 80, size) * 1.0, rng.choice(["north", "east", "south"], size)
    offer = rng.random(size) < (chance(age) if callable(chance) else chance)
    age[rng.random(size) < 0.2 * (not callable(chance))] = np.nan
    effect = np.where(~(age >= 40) & (region != "north"), 1.0, -1.0)
    columns = {"age": age, "region": region, "income": rng.lognormal(size=size)}
    log = pd.DataFrame(columns | {"action": np.where(offer, "offer", "none")})
    return log.assign(reward=rng.normal(offer * effect)), effect, {"state": list(columns)}


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_rule_on_numbers_labels_and_gaps_is_found_in_any_units(unit):
    log, effect, columns = offers(0)
    fit = offpac.fit(log.assign(reward=unit * log.reward), columns=columns)
    advised = fit.recommend(log)["offer"]
    assert (advised == (effect > 0)).mean() > 0.97
    assert fit.gain.low < unit * ((advised - 0.5) * effect).mean() < fit.gain.high
    assert len(fit.advice.cases) <= 4 and "income" not in fit.rule


def test_costs_are_made_small():
    log, effect, columns = offers(1)
    fit = offpac.fit(log.assign(cost=-log.pop("reward")), columns=columns)
    assert fit.verdict == "better"
    assert (fit.recommend(log)["offer"] == (effect > 0)).mean() > 0.97


def test_the_interval_covers_the_gain_of_the_rule_that_ships():
    held = []
    for seed in range(20):
        log, _, columns = offers(seed, 500)
        fit, (fresh, effect, _) = offpac.fit(log, columns=columns), offers(100, 20_000)
        true = ((fit.recommend(fresh)["offer"] - 0.5) * effect).mean()
        held.append(fit.gain.low <= true <= fit.gain.high)
    assert sum(held) >= 18


def test_the_logged_practice_is_kept_where_an_action_is_almost_never_taken():
    """The offer pays wherever it is made, and nothing shows that it would for those over 60."""
    log, _, columns = offers(2, 6000, lambda age: np.where(age < 60, 0.5, 0.001))
    log["reward"] = np.random.default_rng(0).normal(1.0 * (log.action == "offer"))
    advised = offpac.fit(log, columns=columns).recommend(log)["offer"]
    assert advised[log.age < 55].mean() > 0.95 and advised[log.age > 65].mean() < 0.05

    found = offpac.estimate(log, "offer", columns=columns)
    assert found.uncovered == pytest.approx((log.age >= 60).mean(), abs=0.06)
    assert found.low < 1 < found.high


def test_actions_that_the_columns_decide_give_no_gain():
    log, _, columns = offers(3, 2000, lambda age: 1.0 * (age < 40))
    with pytest.warns(offpac.OffpacWarning, match="cannot show what another action"):
        fit = offpac.fit(log, columns=columns)
    assert (fit.gain.low, fit.gain.high, fit.verdict) == (0, 0, "unclear")


def training(seed):
    """Those in need are trained more, and earn less. Training adds 0.5, and half are trained."""
    rng = np.random.default_rng(seed)
    need = rng.normal(size=1500)
    trained = rng.random(1500) < 1 / (1 + np.exp(-need))
    log = pd.DataFrame({"need": need, "action": np.where(trained, "train", "none")})
    return log.assign(reward=rng.normal(0.5 * trained - 2 * need))


def test_the_context_is_allowed_for_and_not_acted_on():
    log = training(0)
    with pytest.raises(offpac.InputError, match="'need' has no role"):
        offpac.fit(log)
    fit = offpac.fit(log, columns={"context": "need"})
    assert fit.verdict == "better" and "need" not in fit.rule
    assert fit.recommend(log)["train"].all()


def test_an_estimate_that_allows_for_the_context_covers_the_truth():
    found = [offpac.estimate(training(s), "train", columns={"context": "need"}) for s in range(20)]
    assert sum(each.gain.low < 0.25 < each.gain.high for each in found) >= 18
    assert sum(each.low < 0.5 < each.high for each in found) >= 18


def test_logged_propensities_are_used_by_default():
    """A hidden half is treated more, and does better. Treatment costs 0.2."""
    rng = np.random.default_rng(0)
    hidden = np.arange(20_000) % 2
    chance = 0.2 + 0.6 * hidden
    treated = rng.random(20_000) < chance
    log = pd.DataFrame(
        {"action": np.where(treated, "treat", "wait"), "reward": hidden - 0.2 * treated}
    )
    log["propensity"] = np.where(treated, chance, 1 - chance)
    found, fit = offpac.estimate(log, "wait"), offpac.fit(log)
    assert found.low < 0.5 < found.high < 0.53
    assert fit.verdict == "better" and fit.recommend(log)["wait"].all()


def test_a_state_of_few_labels_keeps_its_rows_in_the_tables():
    """Each of twelve states has a best action of its own, and customers come back."""
    rng = np.random.default_rng(0)
    state, action, best = (
        rng.integers(12, size=9000),
        rng.integers(3, size=9000),
        rng.integers(3, size=12),
    )
    log = pd.DataFrame({"state": state, "action": action, "episode": rng.integers(900, size=9000)})
    fit = offpac.fit(log.assign(reward=rng.normal(1.0 * (action == best[state]))), one_step=True)
    assert fit.mdp.states == tuple(range(12))
    assert fit.policy.tolist() == np.eye(3)[best].tolist()
    assert fit.gain.low < 2 / 3 < fit.gain.high
    assert offpac.evaluate(fit.mdp, fit.policy).values == pytest.approx(fit.values)


def test_a_binned_column_is_cut_only_at_its_edges():
    log, _, _ = offers(4)
    fit = offpac.fit(log.dropna().drop(columns=["income", "region"]), bins={"age": 15})
    edges = {
        e for case in fit.advice.cases for test in case.conditions for e in (test.low, test.high)
    }
    assert edges - {-np.inf, np.inf} <= {15, 30, 45, 60, 75} and len(fit.mdp.states) == 5


def test_other_algorithms_need_states_that_can_be_counted():
    log, _, columns = offers(0, 500)
    with pytest.raises(offpac.InputError, match="--bin"):
        offpac.fit(log, "optimum", columns=columns)


def test_a_rule_on_a_thousand_labels_names_some_of_them():
    rng = np.random.default_rng(0)
    label, action = rng.integers(1000, size=5000), rng.integers(2, size=5000)
    log = pd.DataFrame({"shop": [f"s{each}" for each in label], "size": rng.normal(size=5000)})
    log = log.assign(action=action, reward=rng.normal(4.0 * (action == label % 2)))
    rule = offpac.fit(log, columns={"state": ["shop", "size"]}).rule
    assert "others in rule.json" in rule and "is given" not in rule


def test_many_actions_taken_at_random_are_seen_to_have_even_chances():
    log, _, columns = offers(5, 1500)
    log["action"] = np.random.default_rng(0).integers(40, size=1500)
    found = offpac.estimate(log, "uniform", columns=columns)
    assert found.overlap[:, 0].max() == 0 and abs(found.gain.expected_return) < 0.02


def test_a_level_of_the_rewards_changes_no_gain():
    log, _, columns = offers(0, 600)
    plain, raised = (
        offpac.fit(log.assign(reward=log.reward + level), columns=columns) for level in (0, 1e9)
    )
    assert raised.gain.low == pytest.approx(plain.gain.low, rel=1e-3)
    assert offpac.estimate(log.assign(reward=0.1), "uniform", columns=columns).verdict == "unclear"


@pytest.mark.parametrize("unit", [1e-60, 1e200])
def test_rewards_too_large_or_small_to_score_are_refused(unit):
    log, _, columns = offers(0, 200)
    with pytest.raises(offpac.InputError, match="Use units in which"):
        offpac.fit(log.assign(reward=unit * log.reward), columns=columns)


def test_an_action_that_has_yet_to_show_its_rare_failure_is_not_called_better():
    action, rng = np.arange(1500) % 6, np.random.default_rng(0)
    fails = (action > 0) & (np.arange(1500) < 24)
    log = pd.DataFrame({"x": rng.normal(size=1500), "action": action, "cost": 100.0 * fails})
    fit = offpac.fit(log.sample(frac=1, random_state=0), columns={"state": "x"})
    assert fit.verdict == "unclear"


def test_ids_that_never_come_back_leave_a_log_counted():
    log = offpac.make_log("bernoulli-bandit", steps=3000)
    assert offpac.estimate(log, "uniform").method == "model"
