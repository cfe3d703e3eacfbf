"""What was known before each of a log's actions, and which of its rows are independent."""

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.reading.dependence import classes, determines, evidence, indices
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Column

FOLDS = 5
_LEAST_MATES = 4  # rows that share a unit or a time, on average, for them to tell of one another
_CLEAR = 5.0  # -log p


def units_of(log: Transitions) -> Array:
    """For each row, the number of its customer, store or episode. A single one counts as none."""
    for ids in (log.unit, log.episode):
        if ids is not None and ids.min() < ids.max():
            return indices(ids)
    return np.arange(len(log), dtype=np.int32)


def folds_of(unit: Array, seed: int) -> Array:
    """For each row, the fold that its unit was dealt into."""
    dealt = np.random.default_rng([seed, 7]).permutation(unit.max() + 1) % FOLDS
    return np.asarray(dealt.astype(np.int8)[unit])


def known_before(log: Transitions, rows: Array, stage: int) -> list[Column]:
    """The state's readings, the context and the time of one stage's rows, and the step before."""
    whole = len(rows) == len(log)
    columns = [*log.readings.values(), *log.context.values()]
    if log.time is not None:
        columns.append(np.asarray(log.time, float))
    found = [column if whole else column[rows] for column in columns]
    if stage:
        found += [log.reward[rows - 1], *(1.0 * each for each in classes(log.action[rows - 1]))]
    for group in () if log.has_propensities else (log.unit, log.time):
        if group is not None:
            found += _of_mates(indices(group[rows]), log.action[rows], log.reward[rows])
    return found


def _of_mates(group: Array, action: Array, reward: Array) -> list[Array]:
    """What the other rows of a row's store, customer or day say of its own habits and level.

    That is their share of each action and their mean reward (Mundlak 1978). It is left out where a
    group has one action, since groups can then only be compared with one another.
    """
    size = np.bincount(group)
    if len(size) < 2 or len(group) < _LEAST_MATES * len(size) or determines(group, action):
        return []
    flags = list(classes(action))
    has_habits = evidence(np.zeros_like(group), group, flags) > _CLEAR
    # Each half of a group speaks for the other. Leaving out one row would give its reward away.
    own = 2 * group + np.random.default_rng(0).integers(2, size=len(group), dtype=np.int32)
    rows = np.bincount(own, minlength=2 * len(size))
    return [
        np.where(rows > 0, ratio(np.bincount(own, x, len(rows)), rows), np.nan)[own ^ 1]
        for x in (reward, *(flags[1:] if has_habits else ()))
    ]
