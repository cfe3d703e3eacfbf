"""The doubly robust estimate of a policy that is given for each row (Jiang and Li 2016)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.logs.advice.estimate import Estimate
from offpac.logs.advice.overlap import least_chance, overlap_of
from offpac.logs.advice.stages.covariates import folds_of, units_of
from offpac.logs.advice.stages.interval import mean_with_interval
from offpac.logs.advice.stages.scores import Stage
from offpac.logs.reading.transitions import Transitions


class Judgement(NamedTuple):
    """The policy's return, the logged one's and their difference. The rest is as in `Advice`."""

    own: Estimate
    logged: Estimate
    gain: Estimate
    bounds: tuple[float, float]
    worth: Array
    q: Array
    overlap: Array
    units: int


def judge(log: Transitions, shares: Array, discount: float) -> Judgement:
    """`shares` (rows, A) has the policy's probabilities, or NaN where it acts as was logged.

    It is also supposed to act as was logged where its action is rare. The bounds let anything
    between the least and the most that ever followed such a stage happen there instead.
    """
    unit, place, count = units_of(log), log.stage, len(log.actions)
    fold, least = folds_of(unit, 0), least_chance(count, len(log)) / 4
    logged = predicted = value = weight = left = less = more = np.zeros(0)
    worth, q = np.zeros(len(log), np.float32), np.empty((len(log), count), np.float32)
    overlap = np.zeros((count, 10))
    for step in range(int(place.max()), -1, -1):
        rows = np.flatnonzero(place == step).astype(np.int32)
        stage = Stage(log, rows, step, fold, least)
        logged, predicted, value = (stage.outcome(x, discount) for x in (logged, predicted, value))
        stage.predict(predicted)
        wanted = np.nan_to_num(shares[rows])
        judged = wanted * ~stage.rare * stage.offered(wanted)
        gain, own = np.zeros(len(rows)), 1.0 - judged.sum(1, dtype=float)
        for action in np.flatnonzero(judged.any(0)).tolist():
            gain += judged[:, action] * stage.score(action, value)
            own += judged[:, action] * stage.weight_of(action)
        unknown = (wanted - judged).sum(1, dtype=float)
        left = unknown + own * stage.onward(left)
        less = unknown * (logged.min() - logged) + discount * own * stage.onward(less)
        more = unknown * (logged.max() - logged) + discount * own * stage.onward(more)
        own[stage.goes_on] *= weight
        value, weight, worth[rows], q[rows] = value + gain, own, discount**step * gain, stage.q
        predicted = predicted * (1 - judged.sum(1)) + (judged * stage.q).sum(1)
        overlap += len(rows) / len(log) * overlap_of(stage.chances)

    first, below, above = unit[place == 0], float(less.mean()), float(more.mean())
    uncovered = min(float(left.sum()) / len(log), 1.0)

    def widened(terms: Array, weights: Array) -> Estimate:
        found = mean_with_interval(terms, first, weights)
        return replace(found, uncovered=uncovered, low=found.low + below, high=found.high + above)

    mine = widened(value, weight)
    return Judgement(
        mine,
        mean_with_interval(logged, first, np.ones(len(first))),
        widened(value - logged, weight - 1),
        (mine.expected_return + below, mine.expected_return + above),
        worth / len(first),
        q,
        overlap,
        int(unit.max()) + 1,
    )
