"""Simulated logs of single decisions and short episodes. Each comes with the options of `fit`."""

import numpy as np
import pandas as pd
from scipy.special import expit

NOTHING_TO_GAIN = {}


def _null(make):
    NOTHING_TO_GAIN[make.__name__] = make
    return make


def _drawn(rng, chance):
    return 1 * (rng.random(len(chance)) < chance)


def _log(action, reward, state=(), context=(), **more):
    """`state` and `context` are arrays with a column for each reading."""
    names = {
        role: [f"{role[0]}{i}" for i in range(len(np.transpose(x)))]
        for role, x in (("state", state), ("context", context))
    }
    cells = dict(
        zip(
            names["state"] + names["context"],
            [*np.transpose(state), *np.transpose(context)],
            strict=True,
        )
    )
    frame = pd.DataFrame(cells | {"action": action, "reward": reward} | more)
    return frame, {
        "columns": {role: each for role, each in names.items() if each},
        "one_step": True,
    }


def _in_groups(rng, level, rate, rows):
    group = np.repeat(np.arange(len(level)), rows)
    return _log(_drawn(rng, rate[group]), level[group] + rng.normal(size=len(group)), episode=group)


@_null
def customers_with_one_action_each(rng):
    return _in_groups(rng, rng.normal(size=100), rng.integers(2, size=100), 40)


@_null
def stores_with_their_own_rates(rng):
    return _in_groups(rng, rng.normal(size=24), rng.uniform(0.1, 0.9, 24), 200)


@_null
def good_stores_act_more(rng):
    level = rng.normal(size=24)
    return _in_groups(rng, level, expit(level), 200)


@_null
def three_of_twelve_unequal_stores_act(rng):
    return _in_groups(rng, rng.normal(size=12), np.arange(12) < 3, rng.integers(20, 400, 12))


@_null
def a_finer_reading_behind_the_bins(rng):
    x = rng.uniform(0, 100, 5000)
    frame, options = _log(_drawn(rng, expit((x - 50) / 10)), rng.normal(-x / 10), x[:, None])
    return frame, options | {"bins": {"s0": 20}}


@_null
def drift(rng):
    time = np.linspace(0, 1, 4000)
    return _log(_drawn(rng, 0.1 + 0.8 * time), rng.normal(time / 2), time=time)


@_null
def busy_weekends(rng):
    day = np.repeat(np.arange(140), 30)
    weekend = day % 7 > 4
    return _log(_drawn(rng, 0.3 + 0.4 * weekend), rng.normal(1.0 * weekend), time=day)


@_null
def a_pareto_cost(rng):
    action = _drawn(rng, np.full(2000, 0.2))
    cost = np.where(action, 1 + rng.pareto(1.5, 2000), rng.normal(3, 1, 2000))
    return _log(action, -cost, rng.normal(size=(2000, 2)))


@_null
def rare_purchases(rng):
    spend = (rng.random(5000) < 0.01) * rng.lognormal(4, 1, 5000)
    return _log(rng.integers(3, size=5000), spend, rng.normal(size=(5000, 4)))


@_null
def rare_failures_of_six_actions(rng):
    fails = rng.random(1500) < 0.015
    return _log(rng.integers(6, size=1500), -100.0 * fails, rng.normal(size=(1500, 2)))


@_null
def a_hidden_cause_with_logged_propensities(rng):
    hidden = rng.integers(2, size=3000)
    chance = 0.2 + 0.6 * hidden
    action = _drawn(rng, chance)
    return _log(action, rng.normal(hidden), propensity=np.where(action, chance, 1 - chance))


@_null
def twenty_columns(rng):
    x = rng.normal(size=(2000, 20))
    lean = x[:, :6].sum(1) / 2
    action, reward = _drawn(rng, expit(lean)), rng.normal(2 * lean + x[:, 0] ** 2)
    return _log(
        action, reward, np.where((rng.random(x.shape) < 0.1) & (np.arange(20) > 5), np.nan, x)
    )


@_null
def causes_that_interact(rng):
    x = rng.normal(size=(3000, 4))
    both = x[:, 0] * x[:, 1]
    return _log(_drawn(rng, expit(1.5 * np.sign(both))), rng.normal(both), x[:, 2:], x[:, :2])


@_null
def staff_follow_a_threshold(rng):
    x = rng.normal(size=(2000, 3))
    return _log(1 * (x[:, 0] + 0.1 * rng.normal(size=2000) > 0.5), rng.normal(np.exp(x[:, 0])), x)


@_null
def eight_equal_actions(rng):
    return _log(rng.integers(8, size=2000), rng.normal(size=2000), rng.normal(size=(2000, 3)))


@_null
def a_small_log(rng):
    x = rng.normal(size=(200, 3))
    return _log(_drawn(rng, expit(x[:, 0])), rng.normal(x[:, 0]), x)


@_null
def a_clinic_whose_treatment_does_nothing(rng):
    return clinic(rng, 1000, effect=0)


def clinic(rng, episodes=3000, effect=1, rule=None):
    """Three visits and eight readings. The sick are treated more, and treatment helps only where
    the second reading is over 0.3. `rule(readings, stage)` gives chances of treating instead."""
    x, visits, names = rng.normal(size=(episodes, 8)), [], [f"s{i}" for i in range(8)]
    for stage in range(3):
        frame, usual = pd.DataFrame(x, columns=names), expit(x[:, 0] + 0.5 * x[:, 2])
        action = _drawn(rng, usual if rule is None else rule(frame, stage, usual))
        reward = rng.normal(effect * action * np.where(x[:, 1] > 0.3, 1, -0.8) - x[:, 0] - x[:, 2])
        visits.append(
            frame.assign(episode=range(episodes), time=stage, action=action, reward=reward)
        )
        x = 0.8 * x + 0.6 * rng.normal(size=x.shape)
        x[:, 0] -= 0.2 * effect * action
    return pd.concat(visits, ignore_index=True), {"columns": {"state": names}, "horizon": 3}


def treating(fit):
    """A fit's chance of action 1, as a function of rows, their stage and the logger's chance."""

    def chance(rows, stage, usual):
        case = fit.advice.case_of({name: rows[name].to_numpy() for name in rows}, len(rows), stage)
        keeps, share = np.array([(each.keeps, each.shares[1]) for each in fit.advice.cases]).T
        return np.where(keeps[case], usual, share[case])

    return chance


def clinic_gain(rule, episodes=40_000):
    """The true gain of a rule, on the same fresh patients with it and without."""
    new, old = (clinic(np.random.default_rng(0), episodes, rule=each)[0] for each in (rule, None))
    return (new.reward.sum() - old.reward.sum()) / episodes


def best_treatment(rows, stage, usual):
    return 1.0 * (rows.s1.to_numpy() > 0.3)
