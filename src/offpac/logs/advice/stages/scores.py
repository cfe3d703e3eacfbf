"""Doubly robust scores: for each row, an estimate of what each action would have gained.

With q the predicted outcome of an action, w = 1 / the chance of the action a' that was taken, and y
the outcome, action a scores q(a) + [a = a'] w (y - q(a')). Its mean is right if either q or w is.
"""

from functools import cached_property

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.advice import predictors
from offpac.logs.advice.overlap import falls_short
from offpac.logs.advice.stages.covariates import known_before
from offpac.logs.reading.transitions import Transitions


class Stage:
    """The rows of one step of the episodes, with their chances and their predicted outcomes.

    An action is `rare` in a row where its chance is under `least`. Nothing is gained from it there.
    """

    def __init__(self, log: Transitions, rows: Array, stage: int, fold: Array, least: float):
        self.rows, self.fold, self.action = rows, fold[rows], log.action[rows]
        self._log, self._columns = log, known_before(log, rows, stage)
        self.chances = predictors.chances(self._columns, self.action, len(log.actions), self.fold)
        self.rare = self.chances < least
        logged = log.mu if log.has_propensities else None
        own = np.maximum(self._own(self.chances), least) if logged is None else logged[rows]
        self.weight = 1 / own

    def _own(self, table: Array) -> Array:
        return np.take_along_axis(table, self.action[:, None], 1)[:, 0]

    @cached_property
    def goes_on(self) -> Array:
        return np.asarray(~self._log.ended[self.rows])

    def onward(self, ahead: Array) -> Array:
        """For each row, the number in `ahead` of its episode's next row, or 0 after the last."""
        found = np.zeros(len(self.rows))
        found[self.goes_on] = ahead
        return found

    def outcome(self, ahead: Array, discount: float) -> Array:
        """Each row's reward, and then what the next stage's rows are worth, given in `ahead`."""
        return np.asarray(self._log.reward[self.rows] + self.onward(discount * ahead))

    def offered(self, wanted: Array) -> Array:
        """(A,): the share of the rows that `wanted` an action in which it was on offer.

        That is 1, unless the weights of the rows that took it add up to clearly less.
        """
        wanted = wanted * ~self.rare
        own, count = self._own(wanted) * self.weight, wanted.shape[1]
        mass, squares = (np.bincount(self.action, each, count) for each in (own, own**2))
        total = wanted.sum(0, dtype=float)
        return np.where(falls_short(mass, squares, total), ratio(mass, total), 1.0)

    def predict(self, outcome: Array) -> None:
        count = self.chances.shape[1]
        self.q = predictors.action_means(self._columns, self.action, count, outcome, self.fold)

    def score(self, action: int, outcome: Array) -> Array:
        """What taking one action in every row gains over the `outcome` that was logged."""
        predicted = self._own(self.q)
        lead = self.q[:, action] - predicted
        surprise = (outcome - predicted) * (self.weight * (self.action == action) - 1)
        return np.where(self.rare[:, action], np.minimum(lead, 0), lead + surprise)

    def weight_of(self, action: int) -> Array:
        """The weight that each row's outcome has in that action's score."""
        return np.asarray(
            np.where(self.rare[:, action], 1.0, self.weight * (self.action == action))
        )
