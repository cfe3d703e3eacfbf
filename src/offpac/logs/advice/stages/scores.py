"""Doubly robust scores: for each row, an estimate of what a policy would have gained.

With q the predicted outcome of an action, w = 1 / the chance of the action a' that was taken, and y
the outcome, action a scores q(a) + [a = a'] w (y - q(a')). Its mean is right if either q or w is.
Over several stages, each correction is weighted by the stages before it (Jiang and Li 2016).
"""

import math
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array, ratio
from offpac.errors import InputError
from offpac.logs.advice import predictors
from offpac.logs.advice.overlap import falls_short, overlap_of
from offpac.logs.advice.stages.covariates import known_before
from offpac.logs.reading.transitions import Transitions

_SIZES = 1e-25, 1e25  # of the largest reward. Scores are float32, and must have room for weights


class Scored(NamedTuple):
    """A policy's part in one stage's rows.

    `lead` is its predicted outcome less the row's own, which is 0 as far as it `keeps` the logged
    practice. Its correction is `weight` times `surprise`.
    """

    outcome: Array
    lead: Array
    keeps: Array
    weight: Array
    surprise: Array
    goes_on: Array

    @property
    def value(self) -> Array:
        return np.asarray(self.outcome + self.lead)

    @property
    def gain(self) -> Array:
        return np.asarray(self.lead + self.weight * self.surprise)


class Stage:
    """The rows of one step of the episodes, with their chances and their predicted outcomes.

    An action is `rare` in a row where its chance is under `least`, and cannot be judged there. The
    predictions `q` are measured from `centre`, so that float32 loses nothing to a large level.
    """

    def __init__(self, log: Transitions, rows: Array, stage: int, fold: Array, least: float):
        size = np.abs(log.reward).max()
        if size and not _SIZES[0] <= size <= _SIZES[1]:
            raise InputError(
                f"{log.name}: its largest {'cost' if log.from_costs else 'reward'} has the size "
                f"{size:g}. Use units in which that is from {_SIZES[0]:g} to {_SIZES[1]:g}."
            )
        self.rows = slice(None) if len(rows) == len(log) else rows  # a slice copies nothing
        self.fold, self.action = fold[self.rows], log.action[self.rows]
        self._log, self._columns = log, known_before(log, rows, stage)
        self.goes_on = np.asarray(~log.ended[rows])
        chances = predictors.chances(self._columns, self.action, len(log.actions), self.fold)
        self.rare, self.overlap = chances < least, len(rows) / len(log) * overlap_of(chances)
        logged = log.mu if log.has_propensities else None
        own = np.maximum(self._own(chances), least) if logged is None else logged[rows]
        self.weight = (1 / own).astype(np.float32)

    def _own(self, table: Array) -> Array:
        return np.take_along_axis(table, self.action[:, None], 1)[:, 0]

    def onward(self, ahead: Array) -> Array:
        """For each row, the number in `ahead` of its episode's next row, or 0 after the last."""
        found = np.zeros(len(self.action))
        found[self.goes_on] = ahead
        return found

    def outcome(self, ahead: Array, discount: float) -> Array:
        """Each row's reward, and then what the next stage's rows are worth, given in `ahead`."""
        return np.asarray(self._log.reward[self.rows] + self.onward(discount * ahead))

    def predict(self, outcome: Array) -> None:
        count = self.rare.shape[1]
        q = predictors.action_means(self._columns, self.action, count, outcome, self.fold)
        self.centre = float(outcome.mean())
        self.q = np.subtract(q, self.centre, out=q).astype(np.float32)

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
        excess, acts = (outcome - self.centre).astype(np.float32), shares.sum(1, dtype=np.float32)
        lead = np.einsum("na,na->n", shares, self.q) - acts * excess
        excess -= self._own(self.q)
        weight = self._own(shares) * self.weight
        return Scored(outcome, lead, 1 - acts, weight, excess, self.goes_on)

    def choosing(self, choice: Array | int, outcome: Array) -> Scored:
        """For an action in each row, or -1 for the logged practice.

        A rare action is as good as the logged practice, or as much worse as is predicted.
        """
        chosen = np.reshape(choice, (-1, 1)) == np.arange(self.rare.shape[1])
        found = self.scored(chosen & ~self.rare, outcome)
        rows, actions = np.nonzero(chosen & self.rare)
        found.lead[rows] += np.minimum(self.q[rows, actions] - self.q[rows, self.action[rows]], 0)
        return found


def returns_of(stages: list[Scored], discount: float) -> tuple[Array, Array]:
    """Each episode's score for a policy's return, and the weight of its last outcome in that.

    A product of several stages' weights is cut at the root of the number of episodes, which
    trades a vanishing bias for a finite variance (Ionides 2008).
    """
    total, carried = stages[0].value, np.ones(len(stages[0].lead), np.float32)
    episode, most = np.arange(len(total), dtype=np.int32), math.sqrt(len(total))
    for step, stage in enumerate(stages):
        before = np.minimum(carried[episode], np.maximum(most / np.maximum(stage.weight, 1), 1))
        total[episode] += discount**step * before * stage.weight * stage.surprise
        carried[episode] = before * (stage.keeps + stage.weight)
        episode = episode[stage.goes_on]
    return total, carried
