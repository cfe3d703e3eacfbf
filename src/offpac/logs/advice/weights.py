"""Weights for a log's rows, so that each action is seen in the same circumstances as the others.

A row counts b(a | s) / mu, where mu is the chance that its action had. That is the logged
propensity, or else an estimate from all that was known: the state and its finer readings, the
context and the time. Units and times of many rows, such as stores or days, are then balanced
exactly. What those same things predict of a row's outcome is taken off its reward, so an error in
the weights misleads only as far as that prediction errs too.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from offpac.arrays import Array, ratio
from offpac.logs.advice.influences import LIKELY, Residuals, levels_of, phase_of
from offpac.logs.advice.units import named_units
from offpac.logs.reading.dependence import joint
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Column

_FOLDS = 4
_RARE = 0.02  # an action with less chance, and under a tenth of its state's, is almost never taken
_COVERED = 0.9  # an action that was open in this share of a state's rows counts as always open
_LARGE = 8  # the rows of a group that is likely to show each action
_SPELL, _MOST_SPELLS = 30, 4096  # the rows in a spell of time, and the spells in a log
_SWEEPS = 6


class Weights(NamedTuple):
    """How to count a log whose state is not all that its actions went by.

    Attributes
    ----------
    of_row : ndarray
        Each row's weight. They average 1 in each pair.
    luck : ndarray or None
        What each row's circumstances add to its outcome. It averages 0 in each state.
    available : ndarray of shape (S, A)
        The share of a state's rows in which an action had a real chance.
    basis : str
        A sentence on where the weights come from.
    """

    of_row: Array
    luck: Array | None
    available: Array
    basis: str


def logged_weights(log: Transitions) -> Weights | None:
    """Those of the logged propensities, or None if each pair has just one."""
    assert log.mu is not None
    weight = _normalised(log, 1 / log.mu)
    available = np.ones(log.total().shape) if log.available is None else log.available
    if np.abs(weight - 1).max() < 1e-6 and available.min() == 1:
        return None
    return Weights(weight, None, available, "The rows are weighted by their logged propensities.")


def estimated_weights(
    log: Transitions, logged: Array, surprise: Array, advantage: Array
) -> Weights | None:
    """Weights from what was known before each action, or None if only the state bears on them.

    `logged` has each state's frequencies. A row's outcome, less its state's mean, is its
    `surprise` plus its pair's `advantage`.
    """
    if not (((logged > 0).sum(1) > 1).any() and (surprise.any() or log.context)):
        return None
    residuals = Residuals(log, logged, surprise)
    columns = _telling_columns(log, residuals)
    if not columns and not any(residuals.could_mislead(group) for _, group in _groups(log)):
        return None
    outcome, names = surprise + advantage.ravel()[log.pair], list(columns)
    if names:
        del residuals
        chance, luck = _predicted(log, logged, [columns.pop(name) for name in names], outcome)
        weight, unseen = _inverse_chances(log, logged, chance)
        residuals = Residuals(log, chance, surprise, is_by_row=True)
        del chance
    else:
        weight, luck, unseen = np.ones(len(log)), np.zeros(len(log)), np.zeros(logged.shape)
    groups = {}
    for name, group in _groups(log):
        if residuals.could_mislead(group):
            lacking = _lacking(log, logged, group)
            # A logger that sticks to its action leaves such gaps too, and does no harm.
            if lacking.max() < 1 - _COVERED or residuals.on_outcomes(group) < LIKELY / 3:
                groups[name], unseen = group, np.maximum(unseen, lacking)
    if not (names or groups):
        return None
    del residuals
    for _ in range(_SWEEPS if groups else 1):
        for group in groups.values():
            _balance(log, logged, weight, group)
            luck += _mean_within(group, outcome - luck)
        weight = _normalised(log, weight)
        luck -= _mean_within(log.state, luck)
    available = np.where(1 - unseen >= _COVERED, 1.0, (1 - unseen).clip(1e-6))
    available = available if log.available is None else np.minimum(available, log.available)
    known = ", ".join(dict.fromkeys([*names, *groups]))
    basis = f"The rows are weighted by propensities estimated from the state and from: {known}."
    return Weights(weight, luck, available, basis)


def _normalised(log: Transitions, weight: Array) -> Array:
    return np.asarray(weight / _mean_within(log.pair, weight))


def _mean_within(group: Array, values: Array) -> Array:
    return np.asarray(ratio(np.bincount(group, values), np.bincount(group))[group])


def _telling_columns(log: Transitions, residuals: Residuals) -> dict[str, Column]:
    """Those of the finer readings, the context and the time that could mislead, by name."""
    known: dict[str, Column] = {name: log.readings[name] for name in log.bins.keys() & log.readings}
    known = dict(sorted(known.items())) | log.context
    clock = None if log.time is None else log.time.astype(float, copy=False)
    if clock is not None:
        known["the time"] = clock
    if log.episode is not None and log.horizon is None and not log.terminated.all():
        step = log.stage.astype(np.float32)
        if clock is None or not np.array_equal(step, clock - clock[0]):
            known["the step in the episode"], clock = step, step if clock is None else clock
    found = {
        name: column
        for name, column in known.items()
        # Columns of context may bear on the actions only together.
        if (name in log.context and len(log.context) > 1) or residuals.column_could_mislead(column)
    }
    phase = None if clock is None else phase_of(clock, residuals, len(log.actions))
    return found if phase is None else found | {"a cycle in the time": phase}


def _groups(log: Transitions) -> Iterator[tuple[str, Array]]:
    """The units and the times, each of which may have its own habits and its own outcomes."""
    units = named_units(log)
    if units is not None and 1 < units.size < len(log) and not _is_assigned(log, units.of_row):
        yield f"the {units.kind}", units.of_row
    spells = min(len(log) // _SPELL + 1, _MOST_SPELLS)
    if log.time is not None:
        moments = np.sort(log.time)
        moments = moments[np.append(True, moments[1:] > moments[:-1])]
        if len(moments) < len(log):
            yield "the moment", np.searchsorted(moments, log.time).astype(np.int32)
        if len(moments) > spells:
            yield "the time", levels_of(log.time.astype(float, copy=False), spells)
    elif units is not None and units.size == 1:
        yield "the time", np.arange(len(log), dtype=np.int32) // -(-len(log) // spells)


def _is_assigned(log: Transitions, unit: Array) -> bool:
    """Whether each unit keeps to one policy, as in an experiment on whole units.

    Such units can only be compared with one another, and the interval allows for that.
    """
    some = unit % (1 + len(log) // 200_000) == 0
    unit, state, action = unit[some], log.state[some], log.action[some]
    cell = joint(unit, state)
    rows, alike = (np.bincount(each)[each] for each in (cell, joint(cell, action)))
    visits = log.total()
    usual = (rows - 1) @ (1 - ratio(visits, visits.sum(1, keepdims=True))[state, action])
    return bool((rows - alike).sum() < 0.1 * usual)


def _predicted(
    log: Transitions, logged: Array, columns: list[Column], outcome: Array
) -> tuple[Array, Array]:
    """Each row's chances of the actions, and what its circumstances add to its outcome."""
    from offpac.logs.advice.predictors import chances, means  # scikit-learn is slow to load

    # Neighbouring rows share a fold, so that a run of one action is not learned by heart.
    run = int(np.clip(len(log) // 200, 1, 50))
    fold = np.random.default_rng(0).integers(_FOLDS, size=len(log) // run + 1, dtype=np.int8)
    fold = np.repeat(fold, run)[: len(log)]
    state = pd.Categorical.from_codes(log.state, pd.RangeIndex(len(logged)))
    # The state's own part in a column, such as its bin's middle, is in the outcome's mean already.
    within = [
        (each - _mean_within(log.state, np.nan_to_num(each, nan=float(np.nanmean(each))))).astype(
            np.float32
        )
        for each in columns
        if isinstance(each, np.ndarray)
    ]
    luck = means([state, *columns, *within], outcome, fold)
    del within
    commonest = np.argsort(-logged.sum(0))[: min(logged.shape[1] - 1, 3)]
    odds = np.log((logged + 0.01) / (1.01 - logged)).astype(np.float32)
    habits = [odds[log.state, each] for each in commonest] if len(logged) > 30 else []
    chance = chances([state, *columns, *habits], log.action, logged.shape[1], fold)
    rows = log.total().sum(1)
    for _ in range(_SWEEPS):  # until the chances agree with each state's frequencies
        for action, column in enumerate(chance.T):
            column += 1e-9
            mean = ratio(np.bincount(log.state, column, len(logged)), rows)
            column *= ratio(logged[:, action], mean).astype(np.float32)[log.state]
        chance /= chance.sum(1, keepdims=True)
    return chance, luck


def _inverse_chances(log: Transitions, logged: Array, chance: Array) -> tuple[Array, Array]:
    """The rows' weights, and the share of each state's rows in which an action had no real chance.

    That shows in the chances themselves, or in weights that fall short of the action's rows.
    """
    least, rows = np.minimum(_RARE, logged / 10), log.total()
    own = np.maximum(chance[np.arange(len(log)), log.action], least.ravel()[log.pair])
    weight = logged.ravel()[log.pair] / own
    unseen = _share_by_state(log, lambda action: chance[:, action] < least[log.state, action])
    short = rows - log.total(weight)
    is_short = short > 3 * np.sqrt(log.total(weight**2))
    return weight, np.maximum(unseen, ratio(short, rows) * is_short)


def _lacking(log: Transitions, logged: Array, group: Array) -> Array:
    """(S, A): the share of a state's rows whose group never took an action, and not by chance."""
    is_small = np.bincount(group) < _LARGE

    def lacks(action: int) -> Array:
        taken = np.bincount(group, log.action == action)
        expected = np.bincount(group, logged[log.state, action])
        return np.asarray(((taken == 0) & (is_small | (expected >= 5)))[group])

    return np.asarray(_share_by_state(log, lacks) * (logged > 0) * (logged < 1))


def _share_by_state(log: Transitions, flags_of: Callable[[int], Array]) -> Array:
    size = len(log.states)
    counts = [np.bincount(log.state, flags_of(each), size) for each in range(len(log.actions))]
    return ratio(np.column_stack(counts), np.bincount(log.state, minlength=size)[:, None])


def _balance(log: Transitions, logged: Array, weight: Array, group: Array) -> None:
    """Scale weights in place, so that each group takes each action as often as its states do."""
    for action in range(len(log.actions)):
        own, wanted = log.action == action, np.bincount(group, logged[log.state, action])
        weight[own] *= ratio(wanted, np.bincount(group[own], weight[own], len(wanted)))[group[own]]
