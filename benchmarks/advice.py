"""How good `fit`'s advice is, and how honest its interval and those of `estimate` are.

Usage: python benchmarks/advice.py [LOGS [CASE ...]], where a case is a part of its name. In the
cases that begin with "idle" the action does nothing, and something else tempts one to think so.
"""

import functools
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import offpac
from offpac.experiments.studies.logged_problems import LoggedProblem, random_mdp, wet_chicken
from offpac.formats.writers import policy_frame
from offpac.logs.advice.counts import CountedLog
from offpac.logs.advice.improvement import LowerSpibb
from offpac.logs.reading.reader import read_log

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from counted_logs import IDLE, queue

warnings.simplefilter("ignore", offpac.OffpacWarning)
LAYOUT = "state,action,next"


def dense_costs(seed, progress=None, states=30):
    """Every step costs something. With no `progress`, a state's actions are all the same."""
    generator = np.random.default_rng([seed, 7])
    P, _ = offpac.load_mdp(f"garnet:{states},actions=3,seed={seed}").to_arrays(LAYOUT)
    costs = 10 * generator.random((states, 3, 1)) + 3 * generator.normal(size=P.shape)
    if progress is None:
        P[:], costs[:] = P[:, :1], costs[:, :1]
    mdp = offpac.MDP.from_arrays(P, -costs, 0.9, LAYOUT, start=np.full(states, 1 / states))
    problem = LoggedProblem(mdp, generator.dirichlet([2, 2, 2], states), time_limit=30)
    return problem if progress is None else problem.cooled(progress)


def inventory(_):
    """Orders, holding and lost sales cost money. The logger mostly orders up to 7."""
    P, cost, demand = np.zeros((16, 6, 16)), np.zeros((16, 6, 16)), np.arange(40)
    chance = stats.poisson.pmf(demand, 3)
    for stock, order in np.ndindex(16, 6):
        held = min(15, stock + order)
        left, lost = np.maximum(held - demand, 0), np.maximum(demand - held, 0)
        np.add.at(P[stock, order], left, chance)
        np.add.at(
            cost[stock, order], left, chance * (4 * (order > 0) + order + left / 2 + 8 * lost)
        )
    mdp = offpac.MDP.from_arrays(P, -cost / np.maximum(P, 1e-300), 0.95, LAYOUT, start=3)
    return LoggedProblem(mdp, 0.2 / 6 + 0.8 * np.eye(6)[np.clip(7 - np.arange(16), 0, 5)], 50)


def machine(_):
    """It wears, and now and then fails at great cost. The logger replaces it too late."""
    P, cost = np.zeros((20, 2, 20)), np.zeros((20, 2, 20))
    for age in range(20):
        fails = 0.002 * age**1.5
        np.add.at(
            P[age, 0],
            [0, min(age + 1, 19), max(age, 1)],
            [fails, 0.6 * (1 - fails), 0.4 * (1 - fails)],
        )
        cost[age, 0], cost[age, 0, 0], P[age, 1, 0], cost[age, 1] = 0.1 * age, 100, 1, 15
    replaces = 0.02 + 0.9 / (1 + np.exp((9 - np.arange(20)) / 1.5))
    mdp = offpac.MDP.from_arrays(P, -cost, 0.98, LAYOUT, start=0)
    return LoggedProblem(mdp, np.c_[1 - replaces, replaces], 50)


def fleet(_):
    """Mileage grows by chance. The logger now and then replaces an engine far too early."""
    P, cost, miles = np.zeros((60, 2, 60)), np.zeros((60, 2, 1)), np.arange(60)
    for step, chance in enumerate([0.35, 0.6, 0.05]):
        np.add.at(P, (miles, 0, np.minimum(miles + step, 59)), chance)
        P[:, 1, step] = chance
    cost[:, 0, 0], cost[:, 1] = 0.003 * miles, 10
    replaces = 0.003 + 0.0003 * miles
    mdp = offpac.MDP.from_arrays(P, -cost * np.ones(60), 0.99, LAYOUT, start=0)
    return LoggedProblem(mdp, np.c_[1 - replaces, replaces], 80)


def clicks(seed, equal=False):
    """One choice among 34 items, which are clicked 0.5% of the time."""
    rates = np.full(34, 0.005) if equal else np.random.default_rng(seed).gamma(4, 0.005 / 4, 34)
    mdp = offpac.load_mdp(f"bernoulli-bandit:means={rates.tolist()}".replace(" ", ""))
    return LoggedProblem(mdp, np.full(mdp.mask.shape, 1 / 34), 1)


def equal_arms(arms):
    mdp = offpac.load_mdp(f"bernoulli-bandit:means={[0.5] * arms}".replace(" ", ""))
    return LoggedProblem(mdp, np.full(mdp.mask.shape, 1 / arms), 1)


CASES = {
    "Wet Chicken, 500 steps": (lambda _: wet_chicken(), 500),
    "Wet Chicken, 5,000 steps": (lambda _: wet_chicken(), 5000),
    "random MDPs, 20 episodes": (random_mdp, 20),
    "random MDPs, 200 episodes": (random_mdp, 200),
    "random MDPs, 2,000 episodes": (random_mdp, 2000),
    "dense costs, a poor logger, 10 episodes": (lambda seed: dense_costs(seed, 0.5), 10),
    "dense costs, a good logger, 30 episodes": (lambda seed: dense_costs(seed, 0.9), 30),
    "inventory, 10 episodes": (inventory, 10),
    "inventory, 100 episodes": (inventory, 100),
    "rare failures, 20 episodes": (machine, 20),
    "rare failures, 200 episodes": (machine, 200),
    "rare replacements, 100 episodes": (fleet, 100),
    "queue, 50 episodes": (queue, 50),
    "rare clicks, 10,000 rows": (clicks, 10_000),
    "no gain: rare clicks": (lambda seed: clicks(seed, equal=True), 10_000),
    "no gain: 2 arms, 200 rows": (lambda _: equal_arms(2), 200),
    "no gain: 10 arms, 2,000 rows": (lambda _: equal_arms(10), 2000),
    "no gain: 30 states, 30 episodes": (dense_costs, 30),
    "no gain: 300 states, 100 episodes": (lambda seed: dense_costs(seed, states=300), 100),
}


def covers(estimate, truth):
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def idle_log(kind, seed):
    log, options = IDLE[kind](np.random.default_rng(seed))
    fit = offpac.fit(log, **options)
    better = fit.verdict == "better"
    return {"covered": covers(fit.gain, 0.0), "better": better, "wrongly": better}


def one_log(case, seed):
    if case.startswith("idle: "):
        return idle_log(case.removeprefix("idle: "), seed)
    make, size = CASES[case]
    problem = make(seed)
    mdp, log, possible = problem.mdp, problem.log(size, seed), problem.possible_gain
    fit = offpac.fit(log, discount=mdp.discount)
    gain = problem.gain_of(fit.mdp, fit.policy)
    rival = LowerSpibb().learn(CountedLog(read_log(log), mdp.discount, None)).policy
    shares = np.array([gain, problem.gain_of(fit.mdp, rival)]) / (
        possible if possible > 1e-9 else np.nan
    )
    row = {"gain": shares[0], "SPIBB's": shares[1], "harmful": shares[0] < -0.1}
    row |= {"SPIBB's harmful": shares[1] < -0.1, "covered": covers(fit.gain, gain)}
    row |= {"better": fit.verdict == "better", "wrongly": fit.verdict == "better" and gain < 1e-9}

    policy = (problem.logger + offpac.solve(mdp).policy) / 2
    table, truth = policy_frame(mdp.states, mdp.actions, policy), problem.return_of(policy)
    start = {} if problem.time_limit else {"start": mdp.states[0]}
    for method in ("model", "wis", "dr") if problem.time_limit and size >= 25 else ("model",):
        found = offpac.estimate(log, table, discount=mdp.discount, method=method, **start)
        row[method] = float(covers(found, truth))
        row[f"{method} gain"] = float(covers(found.gain, truth - problem.return_of(problem.logger)))
    return row


def sepsis():
    mdp = offpac.load_mdp("icu-sepsis")
    problem = LoggedProblem(mdp, offpac.load_policy("clinicians", mdp), time_limit=30)
    log = offpac.make_log(mdp, problem.logger, steps=200_000)
    log, began = log[log.episode < 10_000], time.perf_counter()
    fit = offpac.fit(log, discount=1)
    seconds, gain = time.perf_counter() - began, problem.gain_of(fit.mdp, fit.policy)
    print(f"ICU-Sepsis: {problem.return_of(problem.logger) + gain:.4f} in {seconds:.1f} s.")
    print(f"The true gain is {gain:.4f}. {fit}")


if __name__ == "__main__":
    logs, wanted = int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:] or [""]
    cases, means = [*CASES, *(f"idle: {kind}" for kind in IDLE)], {}
    with ProcessPoolExecutor() as pool:
        for case in (case for case in cases if any(part in case for part in wanted)):
            rows = pool.map(functools.partial(one_log, case), range(logs))
            means[case] = pd.DataFrame(list(rows)).mean()
    print(pd.DataFrame(list(means.values()), list(means)).to_string(float_format="%.3f", na_rep=""))
    if any(part in "ICU-Sepsis" for part in wanted):
        sepsis()
