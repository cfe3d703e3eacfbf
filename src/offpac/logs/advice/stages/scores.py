"""Doubly robust scores: for each row, an estimate of what a policy would have gained.

With q the predicted outcome of an action, w = 1 / the chance of the action a' that was taken, and y
the outcome, action a scores q(a) + [a = a'] w (y - q(a')). Its mean is right if either q or w is.
Over several stages, each correction is weighted by the stages before it (Jiang and Li 2016).
"""

import math
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.advice import predictors
from offpac.logs.advice.overlap import falls_short
from offpac.logs.advice.stages.covariates import known_before
from offpac.logs.reading.transitions import Transitions


class Scored(NamedTuple):
    """A policy's part in one stage's rows.

    `value` is its predicted outcome, which is the row's own as far as it `keeps` the logged
    practice. Its correction is `weight` times `surprise`.
    """

    value: Array
    keeps: Array
    weight: Array
    surprise: Array
    goes_on: Array

    @property
    def corrected(self) -> Array:
        return np.asarray(self.value + self.weight * self.surprise)


class Stage:
    """The rows of one step of the episodes, with their chances and their predicted outcomes.

    An action is `rare` in a row where its chance is under `least`, and cannot be judged there.
    """

    def __init__(self, log: Transitions, rows: Array, stage: int, fold: Array, least: float):
        self.rows, self.fold, self.action = rows, fold[rows], log.action[rows]
        self._log, self._columns = log, known_before(log, rows, stage)
        self.goes_on = np.asarray(~log.ended[rows])
        self.chances = predictors.chances(self._columns, self.action, len(log.actions), self.fold)
        self.rare = self.chances < least
        logged = log.mu if log.has_propensities else None
        own = np.maximum(self._own(self.chances), least) if logged is None else logged[rows]
        self.weight = 1 / own

    def _own(self, table: Array) -> Array:
        return np.take_along_axis(table, self.action[:, None], 1)[:, 0]

    def onward(self, ahead: Array) -> Array:
        """For each row, the number in `ahead` of its episode's next row, or 0 after the last."""
        found = np.zeros(len(self.rows))
        found[self.goes_on] = ahead
        return found

    def outcome(self, ahead: Array, discount: float) -> Array:
        """Each row's reward, and then what the next stage's rows are worth, given in `ahead`."""
        return np.asarray(self._log.reward[self.rows] + self.onward(discount * ahead))

    def predict(self, outcome: Array) -> None:
        count = self.chances.shape[1]
        self.q = predictors.action_means(self._columns, self.action, count, outcome, self.fold)

    def offered(self, wanted: Array) -> Array:
        """(A,): the share of the rows that `wanted` an action in which it was on offer.

        That is 1, unless the weights of the rows that took it add up to clearly less.
        """
        wanted = wanted * ~self.rare
        own, count = self._own(wanted) * self.weight, wanted.shape[1]
        mass, squares = (np.bincount(self.action, each, count) for each in (own, own**2))
        total = wanted.sum(0, dtype=float)
        return np.where(falls_short(mass, squares, total), ratio(mass, total), 1.0)

    def scored(self, shares: Array, outcome: Array) -> Scored:
        """For `shares` (rows, A) of each action, and the logged practice with what is left."""
        keeps = 1 - shares.sum(1, dtype=np.float32)
        value = keeps * outcome + np.einsum("na,na->n", shares, self.q)
        weight = self._own(shares) * self.weight
        return Scored(value, keeps, weight, outcome - self._own(self.q), self.goes_on)

    def choosing(self, choice: Array | int, outcome: Array) -> Scored:
        """For an action in each row, or -1 for the logged practice.

        A rare action is as good as the logged practice, or as much worse as is predicted.
        """
        chosen = np.reshape(choice, (-1, 1)) == np.arange(self.rare.shape[1])
        found = self.scored(chosen & ~self.rare, outcome)
        rows, actions = np.nonzero(chosen & self.rare)
        found.value[rows] += np.minimum(self.q[rows, actions] - self.q[rows, self.action[rows]], 0)
        return found


def returns_of(stages: list[Scored], discount: float) -> tuple[Array, Array]:
    """Each episode's score for a policy's return, and the weight of its last outcome in that.

    A product of several stages' weights is cut at the root of the number of episodes, which
    trades a vanishing bias for a finite variance (Ionides 2008).
    """
    total, carried = stages[0].value.copy(), np.ones(len(stages[0].value))
    episode, most = np.arange(len(total), dtype=np.int32), math.sqrt(len(total))
    for step, stage in enumerate(stages):
        before = np.minimum(carried[episode], np.maximum(most / np.maximum(stage.weight, 1), 1))
        total[episode] += discount**step * before * stage.weight * stage.surprise
        carried[episode] = before * (stage.keeps + stage.weight)
        episode = episode[stage.goes_on]
    return total, carried
