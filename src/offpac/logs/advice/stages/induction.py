"""A rule for each stage, from the last back to the first, and what the rules gain together.

Each fold is judged by trees that were grown on the others, and the tree that ships is grown on all
the rows. It is of the kind with the best held-out gain, unless one action for all does as well.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from offpac.arrays import Array
from offpac.logs.advice.estimate import Estimate
from offpac.logs.advice.overlap import least_chance
from offpac.logs.advice.stages.cases import Coding, cases_of
from offpac.logs.advice.stages.covariates import folds_of, units_of
from offpac.logs.advice.stages.interval import mean_with_interval
from offpac.logs.advice.stages.scores import Scored, Stage, returns_of
from offpac.logs.advice.stages.tree import KEEP, Coded, Grower, Tree, choices_of
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Case, Rule

_MOST_ROWS = 300_000  # of a stage, on which trees are grown. The others are all held out
# The chance of a false "better" is shared among the rules that could have been chosen. Judging on
# held-out rows at most doubles the variance, which sets a floor.
_RISK, _LEAST_RISK = 0.02, float(special.ndtr(-2.05 * math.sqrt(2)))


class Advice(NamedTuple):
    """`worth` is what each row's advice adds to the gain, as the rows that chose it have it.

    `q` (rows, A) has each action's predicted outcome. `is_fixed` says that hardly any row had a
    choice of actions.
    """

    rule: Rule
    gain: Estimate
    logged_return: float
    worth: Array
    q: Array
    overlap: Array
    units: int
    is_fixed: bool


def _choose(stage: Stage, columns: list[Coded], outcome: Array, seed: int) -> tuple[Tree, Array]:
    """The stage's tree, and each row's action under one that did not learn from that row."""
    rows, count = np.arange(len(outcome), dtype=np.int32), stage.rare.shape[1]
    some = (
        rows
        if len(rows) <= _MOST_ROWS
        else rows[np.random.default_rng(seed).random(len(rows)) < _MOST_ROWS / len(rows)]
    )
    score = np.array(
        [
            *(stage.choosing(each, outcome).gain[some] for each in range(count)),
            0.0 * some,
        ]
    )
    grower = Grower(
        [column._replace(codes=column.codes[some]) for column in columns],
        score / (np.abs(score).max() or 1.0),
        np.ascontiguousarray(stage.rare[some].T),
        stage.action[some],
        stage.weight[some],
        tuple(range(len(columns))),
    )
    fold, every = stage.fold[some], np.arange(len(some))
    whole, by_fold = grower.candidates(every), {}
    held = np.zeros((len(whole), len(some)))
    for each in np.flatnonzero(np.bincount(stage.fold)).tolist():
        own, by_fold[each] = every[fold == each], grower.candidates(every[fold != each])
        for index, tree in enumerate(by_fold[each]):
            held[index, own] = grower.score[choices_of(tree, grower.columns, own), own]
    choice = np.empty(len(rows), np.int16)
    for each, trees in by_fold.items():
        own, kind = rows[stage.fold == each], _preferred(held[:, fold != each])
        choice[own] = choices_of(trees[kind], columns, own)
    return whole[_preferred(held)], choice


def _preferred(scores: Array) -> int:
    """Of some rules with a row of scores each: the best, unless the first is within its error."""
    best = int(scores.sum(1).argmax())
    lead = scores[best] - scores[0]
    return best if lead.sum() > math.sqrt(lead @ lead) else 0


def _gain(
    held: list[Scored],
    shipped: list[Scored],
    logged: Array,
    unit: Array,
    discount: float,
    risk: float,
) -> Estimate:
    """The held-out trees understate the gain a little, and those that ship overstate it.

    The two lists are emptied, to free their memory.
    """

    def gain_of(stages: list[Scored]) -> Estimate:
        total, weight = returns_of(stages, discount)
        surprise = stages[0].surprise
        stages.clear()
        total -= logged
        weight -= 1
        return mean_with_interval(total, unit, weight, surprise, risk)

    fair, hopeful = gain_of(held), gain_of(shipped)
    return replace(
        min(fair, hopeful, key=lambda each: each.expected_return),
        low=min(fair.low, hopeful.low),
        high=max(fair.high, hopeful.high),
    )


def advise(log: Transitions, discount: float, seed: int) -> Advice:
    """The rule for a log whose episodes are in order, and all end."""
    place, count = log.stage.astype(np.int8), len(log.actions)
    fold, least = folds_of(units_of(log), seed), least_chance(count, len(log))
    last = int(place.max())
    alone = len(log.readings) == 1
    codings = [Coding(t, column, log.bins.get(t), alone) for t, column in log.readings.items()]
    logged, held, shipped, cases = np.zeros(0), list[Scored](), list[Scored](), list[Case]()
    worth, q = np.zeros(len(log), np.float32), np.empty((len(log), count), np.float32)
    overlap, options, rare, free = np.zeros((count, 10)), 1.0, 0, 0
    for step in range(last, -1, -1):
        stage = Stage(log, np.flatnonzero(place == step).astype(np.int32), step, fold, least)
        rows = stage.rows
        logged = stage.outcome(logged, discount)
        outcome, hoped = (
            stage.outcome(later[0].value, discount) if later else logged
            for later in (held, shipped)
        )
        stage.predict(outcome)
        columns = [each.coded._replace(codes=each.coded.codes[rows]) for each in codings]
        tree, choice = _choose(stage, columns, outcome, seed)
        final = choices_of(tree, columns, np.arange(len(choice), dtype=np.int32))
        held.insert(0, stage.choosing(choice, outcome))
        shipped.insert(0, stage.choosing(final, hoped))
        worth[rows] = discount**step * shipped[0].gain
        q[rows] = stage.q
        q[rows] += stage.centre

        found = list(cases_of(tree, codings))
        cases[:0] = [
            Case(
                tests, tuple(float(b == a) for b in range(count)), a == KEEP, step if last else None
            )
            for tests, a in found
        ]
        options = min(options * count ** min(len(found), 20), 1e9)
        overlap += stage.overlap
        free += int(((~stage.rare).sum(1, dtype=np.int32) > 1).sum())
        rare += int(((shipped[0].keeps > 0) & (final != KEEP)).sum())
    del stage, codings, columns, choice, final

    gain, first = Estimate(0.0, 0.0, 0.0, 0.0, 0.0), units_of(log)[place == 0]
    if not all(case.keeps for case in cases):
        gain = _gain(held, shipped, logged, first, discount, max(_RISK / options, _LEAST_RISK))
    worth /= len(first)
    return Advice(
        rule=Rule(tuple(log.actions), tuple(cases)),
        gain=replace(gain, uncovered=rare / len(log)),
        logged_return=float(logged.mean()),
        worth=worth,
        q=q,
        overlap=overlap,
        units=int(first.max()) + 1,
        is_fixed=count > 1 and free < 0.1 * len(log),
    )
