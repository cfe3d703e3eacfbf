"""Logs for the counted model whose true gains are known. benchmarks/advice.py uses them too.

In those of `IDLE` the action does nothing, though something tempts one to think so. Each takes a
random generator, and gives a table and the options to read it with.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import signal, special

import offpac
from offpac.experiments.studies.logged_problems import LoggedProblem


def queue(_=None, arrivals=0.45, prices=(0, 0.5, 1.8), shares=(0.1, 0.8, 0.1)):
    """Up to 14 jobs wait at a cost of 1/2 each. Faster service costs more."""
    P, cost = np.zeros((15, 3, 15)), np.zeros((15, 3, 15))
    for jobs, action in np.ndindex(15, 3):
        served = (0.3, 0.5, 0.7)[action] * (jobs > 0)
        for came, left in np.ndindex(2, 2):
            chance = (arrivals if came else 1 - arrivals) * (served if left else 1 - served)
            P[jobs, action, np.clip(jobs + came - left, 0, 14)] += chance
        cost[jobs, action] = jobs / 2 + prices[action]
    mdp = offpac.MDP.from_arrays(P, -cost, 0.95, "state,action,next", start=0)
    return LoggedProblem(mdp, np.tile(shares, (15, 1)), 100)


def running(generator, lengths, chance, level, states=3, actions=2):
    """Episodes whose states come at random. `chance` and `level` have an entry for each row.

    `chance` is that of action 1, or else of any but 0. The reward is `level` plus normal noise.
    """
    size = sum(lengths)
    other = generator.integers(1, actions, size)
    return pd.DataFrame(
        {
            "episode": np.repeat(np.arange(len(lengths)), lengths),
            "time": np.concatenate([np.arange(each) for each in lengths]),
            "state": generator.integers(states, size=size),
            "action": other * (generator.random(size) < chance),
            "reward": level + generator.normal(size=size),
        }
    ), {"discount": 0.9, "ends": "truncated"}


def stores(generator, lengths=(200,) * 24, tied=False):
    """Each has its own level and its own rate of the action, which may be tied to the level."""
    level = generator.normal(size=len(lengths))
    rate = special.expit(level) if tied else generator.uniform(0.1, 0.9, len(lengths))
    return running(generator, lengths, np.repeat(rate, lengths), np.repeat(level, lengths))


def trial(generator, units=8, treated=4, steps=200):
    """Some whole units always take the action, and each unit has its own level."""
    rate, level = np.arange(units) < treated, generator.normal(size=units)
    return running(generator, [steps] * units, np.repeat(rate, steps), np.repeat(level, steps))


def frailty(generator):
    """Short episodes, in which the frail are treated more and do worse."""
    level = np.repeat(generator.normal(size=800), 5)
    return running(generator, [5] * 800, special.expit(-level), level)


def drift(generator, episodes=40, steps=100, within=True):
    """The action's rate rises from 0.1 to 0.9 and the reward by 0.5, in each episode or in all."""
    size = episodes * steps
    late = np.arange(size) % steps / steps if within else np.arange(size) / size
    log, options = running(generator, [steps] * episodes, 0.1 + 0.8 * late, 0.5 * late)
    return log if within else log.assign(time=np.arange(size)), options


def seasons(generator, period=24, episodes=1, steps=4000):
    wave = np.tile(np.sin(2 * np.pi * np.arange(steps) / period), episodes)
    return running(generator, [steps] * episodes, 0.5 + 0.35 * wave, 0.5 * wave)


def wandering(generator, size, memory):
    """An autoregression with the variance 1."""
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], generator.normal(size=size))


def sticky(generator):
    """One history, in which the action and the noise both persist."""
    chance, level = wandering(generator, 4000, 0.98) > 0, wandering(generator, 4000, 0.95)
    return running(generator, [4000], chance, level)


def weather(generator):
    """Each day's weather moves the actions and the rewards of 20 machines."""
    day = np.tile(generator.normal(size=200), 20)
    return running(generator, [200] * 20, special.expit(day), 0.5 * day)


def binned(generator, noise=1.0):
    """A reading wanders from 0 to 100. The action and the reward both follow it within its bin."""
    x = 100 * special.ndtr(wandering(generator, 5000, 0.8))
    log, options = running(generator, [100] * 50, special.expit((x - 50) / 10), 0.0)
    log = log.drop(columns="state").assign(x=x, reward=noise * log.reward - x / 10)
    return log, options | {"columns": {"state": "x"}, "bins": {"x": 20}}


def known_cause(generator, logged=False):
    """A cause of both action and reward is given as context, or shows in the propensities."""
    cause = generator.normal(size=4000)
    chance = special.expit(cause)
    log, options = running(generator, [100] * 40, chance, cause)
    if logged:
        return log.assign(propensity=np.where(log.action, chance, 1 - chance)), options
    return log.assign(load=cause), options | {"columns": {"context": "load"}}


def decisions(action, reward, state=0):
    return pd.DataFrame({"state": state, "action": action, "reward": reward}), {}


def pareto(generator, sign=-1, shares=(0.8, 0.2)):
    """The last action's cost, or reward, is Pareto(1.5). The others' have its mean, and no skew."""
    action = generator.choice(len(shares), 2000, p=shares)
    heavy, light = 1 + generator.pareto(1.5, 2000), 3 + generator.normal(size=2000)
    return decisions(action, sign * np.where(action == len(shares) - 1, heavy, light))


def lognormal(generator):
    action = generator.random(1000) < 0.2
    heavy = generator.lognormal(-2, 2, 1000)
    return decisions(1 * action, -np.where(action, heavy, 1 + 0.3 * generator.normal(size=1000)))


def equal(generator, states, actions, rows=2000, rare=None):
    """Single decisions among equal actions, whose rewards are normal, or else rare."""
    reward = generator.normal(size=rows) if rare is None else 1 * (generator.random(rows) < rare)
    state, action = (generator.integers(count, size=rows) for count in (states, actions))
    return decisions(action, reward, state)


def plain(generator, states, actions):
    return running(generator, [100] * 30, 1 - 1 / actions, 0.0, states, actions)


IDLE = {
    "24 stores": stores,
    "24 stores, rate tied to level": partial(stores, tied=True),
    "3 stores": partial(stores, lengths=(800,) * 3),
    "unequal stores": partial(stores, lengths=(2000, 900, 300, *[40] * 20)),
    "a trial on 8 units": trial,
    "a trial on 2 units of 40": partial(trial, units=40, treated=2, steps=60),
    "frailty in short episodes": frailty,
    "drift within episodes": drift,
    "drift across episodes": partial(drift, within=False),
    "drift in one history": partial(drift, episodes=1, steps=4000),
    "a daily cycle in one history": seasons,
    "a weekly cycle in 40 episodes": partial(seasons, period=7, episodes=40, steps=100),
    "slow seasons": partial(seasons, period=730.5),
    "persistent actions and noise": sticky,
    "shared weather": weather,
    "a binned reading": binned,
    "a binned reading, no noise": partial(binned, noise=0.0),
    "a cause in the context": known_cause,
    "a cause in the propensities": partial(known_cause, logged=True),
    "a Pareto cost": pareto,
    "a Pareto cost, 5 actions": partial(pareto, shares=(0.2,) * 5),
    "a Pareto reward": partial(pareto, sign=1),
    "a lognormal cost": lognormal,
    "2 equal actions": partial(equal, states=1, actions=2),
    "30 equal actions": partial(equal, states=1, actions=30),
    "3 states, 4 equal actions": partial(equal, states=3, actions=4),
    "rare rewards": partial(equal, states=2, actions=3, rare=0.01),
    "episodes, 2 states": partial(plain, states=2, actions=2),
    "episodes, 15 states": partial(plain, states=15, actions=3),
}


def tickets(generator, episodes=5000, days=5):
    """A ticket must sell within some days. Three prices are drawn evenly."""
    choice = generator.integers(3, size=(episodes, days))
    sold = generator.random(choice.shape) < SELLS[choice]
    episode, day = np.nonzero(sold.cumsum(1) - sold == 0)
    price = PRICES[choice[episode, day]]
    columns = {"episode": episode, "time": day, "state": "unsold", "action": price}
    return pd.DataFrame(columns | {"reward": price * sold[episode, day]})


def ticket_value(policy):
    """The return of a policy with a row for each day, and a column for each of the `PRICES`."""
    value = 0.0
    for shares in policy[::-1]:
        value = shares @ (SELLS * PRICES + (1 - SELLS) * value)
    return value


PRICES, SELLS = np.array([60, 100, 200]), np.array([0.6, 0.25, 0.08])
