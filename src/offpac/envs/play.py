"""Playing an environment without learning: a survey at random, and rollouts of a policy."""

import bisect
import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.envs.stepper import Arrival, Stepper, own_global_randomness

LONGEST = 100_000  # steps of one rollout
_NEGLIGIBLE = 1e-6  # a rollout may end once its rewards are discounted below this
_LEAST_EPISODES = 30
_STEPS_PER_EPISODE = 20  # on average; with longer episodes there are fewer
_STARTS = 100  # that a survey sees, however long the episodes are


def survey(env: Stepper, steps: int) -> list[Arrival]:
    """The states in which a fixed random player acts.

    It holds each action for a heavy-tailed time (Dabney et al. 2021), and so gets much further
    than a player who draws at every step.
    """
    draws, met, action, until = np.random.default_rng(0), [], 0, 0
    everything = np.ones(env.actions.size, bool)
    with own_global_randomness():
        arrival = env.reset(0)
        for step in range(steps):
            met.append(arrival)
            mask = everything if arrival.mask is None else arrival.mask
            if step >= until or not mask[action]:
                (allowed,) = mask.nonzero()
                action = int(allowed[draws.integers(len(allowed))])
                until = step + int(1 / (1 - draws.random()))
            arrival = env.step(action)
            if arrival.terminated or arrival.truncated or step < _STARTS:
                arrival, until = env.reset(), 0
    return met


class Rollouts(NamedTuple):
    """A policy's mean return, its standard error, and the mean with no discount."""

    expected_return: float
    return_stderr: float
    episode_return: float


def roll_out(
    env: Stepper,
    first: Arrival,
    totals: Callable[[Arrival], Array],
    draws: np.random.Generator,
    episodes: int,
    discount: float,
    patience: int,
) -> Generator[int, None, Rollouts]:
    """Play up to so many episodes from `first`, and yield 0 now and then.

    `totals` gives the running totals of the actions' probabilities. After `patience` steps an
    episode is left once the discount has made the rest negligible, and then there is no
    undiscounted mean. If one outlasts `LONGEST` steps, there is no estimate at all.
    """
    returns: list[tuple[float, float]] = []
    arrival, steps = first, 0
    while len(returns) < _LEAST_EPISODES or (
        len(returns) < episodes and steps < _STEPS_PER_EPISODE * episodes
    ):
        total, plain, weight = 0.0, 0.0, 1.0
        for length in range(1, LONGEST + 1):
            action = bisect.bisect(totals(arrival), draws.random(), hi=env.actions.size - 1)
            arrival, steps = env.step(action), steps + 1
            total, plain = total + weight * arrival.reward, plain + arrival.reward
            weight *= discount
            if steps % 100 == 0:
                yield 0
            if arrival.terminated or arrival.truncated:
                break
            if weight < _NEGLIGIBLE and length >= patience:
                plain = math.nan
                break
        else:
            return Rollouts(math.nan, math.nan, math.nan)
        returns.append((total, plain))
        arrival = env.reset()
    discounted, undiscounted = np.array(returns).T.copy()
    error = discounted.std(ddof=1) / math.sqrt(len(returns))
    return Rollouts(discounted.mean(), error, undiscounted.mean())
