"""The doubly robust estimate of a policy that is given for each row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.logs.advice.estimate import Estimate
from offpac.logs.advice.overlap import least_chance
from offpac.logs.advice.stages.covariates import folds_of, units_of
from offpac.logs.advice.stages.interval import mean_with_interval
from offpac.logs.advice.stages.scores import Scored, Stage, returns_of
from offpac.logs.reading.transitions import Transitions

_ROUNDING = 1e-6  # of the outcomes' spread: float32 scores can show no smaller gain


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
    logged = left = less = more = np.zeros(0)
    stages = list[Scored]()
    worth, q = np.zeros(len(log), np.float32), np.empty((len(log), count), np.float32)
    overlap = np.zeros((count, 10))
    for step in range(int(place.max()), -1, -1):
        rows = np.flatnonzero(place == step).astype(np.int32)
        stage = Stage(log, rows, step, fold, least)
        logged = stage.outcome(logged, discount)
        outcome = stage.outcome(stages[0].value, discount) if stages else logged
        stage.predict(outcome)
        wanted = np.nan_to_num(shares[rows])
        judged = wanted * ~stage.rare * stage.offered(wanted).astype(np.float32)
        stages.insert(0, own := stage.scored(judged, outcome))
        unknown, onward = (wanted - judged).sum(1, dtype=float), own.keeps + own.weight
        left = unknown + onward * stage.onward(left)
        less = unknown * (logged.min() - logged) + discount * onward * stage.onward(less)
        more = unknown * (logged.max() - logged) + discount * onward * stage.onward(more)
        worth[rows], q[rows] = discount**step * own.gain, stage.q + stage.centre
        overlap += stage.overlap

    value, weight = returns_of(stages, discount)
    first, blur = unit[place == 0], _ROUNDING * float(logged.std())
    below, above = float(less.mean()) - blur, float(more.mean()) + blur
    uncovered = min(float(left.sum()) / len(log), 1.0)

    def widened(terms: Array, weights: Array) -> Estimate:
        found = mean_with_interval(terms, first, weights, stages[0].surprise)
        return replace(found, uncovered=uncovered, low=found.low + below, high=found.high + above)

    mine = widened(value, weight)
    return Judgement(
        mine,
        mean_with_interval(logged, first, np.ones(len(first)), stages[0].surprise),
        widened(value - logged, weight - 1),
        (mine.expected_return + float(less.mean()), mine.expected_return + float(more.mean())),
        worth / len(first),
        q,
        overlap,
        int(unit.max()) + 1,
    )
