"""The usual benchmarks for improving on a log: each is a true model and a logging policy."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import optimize

from offpac.arrays import Array, softmax, uniform_policy
from offpac.exact.evaluation import state_values
from offpac.exact.returns import optimum_of
from offpac.logs.advice.simulated_log import make_log
from offpac.mdp import problems
from offpac.mdp.builder import Outcomes, build_mdp
from offpac.sources.mdp import MDP


@dataclass(frozen=True, eq=False)
class LoggedProblem:
    """`time_limit` cuts its episodes. Without one, a log is a single long episode."""

    mdp: MDP
    logger: Array
    time_limit: int | None = None

    def log(self, size: int, seed: int) -> pd.DataFrame:
        """A log of `size` episodes, or of that many steps if there is no time limit."""
        steps = size * (self.time_limit or 1)
        log = make_log(self.mdp, self.logger, steps=steps, time_limit=self.time_limit, seed=seed)
        return log[log.episode < size]

    def return_of(self, policy: Array) -> float:
        return float(self.mdp.start @ state_values(self.mdp, policy).x)

    def gain_of(self, counted: MDP, policy: Array) -> float:
        """The true gain of a policy over a log's labels. Where it is silent, the logger acts."""
        states, actions = (
            pd.Index(list(map(str, ours))).get_indexer(list(map(str, theirs)))
            for ours, theirs in (
                (self.mdp.states, counted.states),
                (self.mdp.actions, counted.actions),
            )
        )
        advised, whole = policy.any(1), self.logger.copy()
        whole[states[advised]] = 0.0
        whole[np.ix_(states[advised], actions)] = policy[advised]
        return self.return_of(whole) - self.return_of(self.logger)

    @functools.cached_property
    def possible_gain(self) -> float:
        return optimum_of(self.mdp).expected_return - self.return_of(self.logger)

    def progress(self, policy: Array) -> float:
        """How far a policy is on the way from the uniform one to the optimum."""
        uniform = self.return_of(uniform_policy(self.mdp.mask))
        return (self.return_of(policy) - uniform) / (optimum_of(self.mdp).expected_return - uniform)

    def cooled(self, progress: float) -> "LoggedProblem":
        """With the softmax of q* as the logger, at the temperature that gives this progress."""
        mask = self.mdp.mask
        q = np.where(mask, optimum_of(self.mdp).q, 0.0)

        def logger(log_heat: float) -> Array:
            return softmax(q * np.exp(log_heat), mask)[0]

        found = optimize.brentq(lambda x: self.progress(logger(x)) - progress, -15, 20, xtol=1e-4)
        return replace(self, logger=logger(found))


@functools.cache
def wet_chicken() -> LoggedProblem:
    """Its logger heads for (2, 2), and acts at random a tenth of the time."""
    x, y = np.divmod(np.arange(25), 5)
    habit = np.select([x > 2, y < 2, y > 2], [2, 4, 3], default=x)
    return LoggedProblem(MDP._of(problems.wet_chicken()), 0.02 + 0.9 * np.eye(5)[habit])


def random_mdp(seed: int) -> LoggedProblem:
    """50 states, and one goal where it is hardest to reach (after Laroche et al. 2019)."""
    generator, pair = np.random.default_rng([seed, 6]), np.repeat(np.arange(200), 4)
    following = np.concatenate([generator.choice(50, 4, replace=False) for _ in range(200)])
    chances = generator.dirichlet(np.ones(4), 200).ravel()
    # Value iteration for every goal at once: values[goal, state].
    values, arrives = np.zeros((50, 50)), following == np.arange(50)[:, None]
    for _ in range(50):
        ahead = chances * np.where(arrives, 1.0, 0.95 * values[:, following])
        values = ahead.reshape(50, 50, 4, 4).sum(3).max(2)
    goal = 1 + np.where(values[1:, 0] > 0.95**50, values[1:, 0], np.inf).argmin()
    outcomes = Outcomes(pair, chances, following, 1.0 * arrives[goal], arrives[goal])
    mdp = MDP._of(build_mdp(50, 4, outcomes, discount=0.95, start=0))
    problem = LoggedProblem(mdp, uniform_policy(mdp.mask), time_limit=50).cooled(0.95)
    best, logger = optimum_of(mdp).q.argmax(1), problem.logger
    while problem.progress(logger) > 0.9:
        state = generator.integers(50)
        logger[state, best[state]] *= 0.9
        logger[state] /= logger[state].sum()
    return problem
