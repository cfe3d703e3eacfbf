"""Linking a log's rows into episodes, and refusing rows that contradict one another."""

import shlex
from contextlib import suppress
from dataclasses import replace

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.logs.reading.deadlines import with_horizon
from offpac.logs.reading.filler_rows import find_filler
from offpac.logs.reading.times import by_time, read_times, time_text
from offpac.logs.reading.transitions import Transitions

_CHAINED = 0.99  # the share of rows that lead to the next, in a log with no ids that is in order
_REGULAR = 0.85  # the share of intervals that are alike, in a log that is kept at regular times
_COMMON = 30  # rows of a pair, among which a history's last one is only where the record stops
_SEVERAL = "If several columns make up an episode's id, repeat --column episode=NAME."


def link(
    log: Transitions,
    table: Sheet,
    ends: str | None,
    gaps: str | None,
    autoreset: bool | None,
    horizon: int | None,
    questions: Questions,
) -> tuple[Transitions, Array]:
    """The log's steps in order, with their next states and ends, and which lead to the next step.

    A step that was cut off before its next state showed has -1 for it.
    """
    given = "next_state" in table
    unit = np.zeros(len(log), np.int8) if log.unit is None else log.unit
    if "time" in table:
        with suppress(InputError) if given else questions.noting():
            log = replace(log, time=read_times(table, "time", unit))
    orders = [] if log.time is None else [by_time(unit, log.time)]
    orders += [np.argsort(unit, kind="stable")] if given or not orders else []
    if not given:
        _require_clear_times(log, orders[0], unit, table, questions)
    is_step = np.ones(len(log), bool)
    is_step[find_filler(log, orders[0], autoreset, table, questions)] = False
    steps = [order if is_step.all() else order[is_step[order]] for order in orders]
    if given:
        order, going, is_ordered = _chained(log, steps, table, questions)
    else:
        order, going, is_ordered = steps[0], _goes_on(log, steps[0]), True
        rows, later = orders[0][:-1], orders[0][1:]
        if autoreset:  # a row that is left out may show the final state
            shown = (log.truncated & ~log.terminated)[rows] & ~is_step[later]
            log.next_state[rows[shown]] = log.state[later[shown]]
        cut = _jumps(log, order, going, gaps, table, questions)
        going[cut], log.truncated[order[cut]] = False, True
        log.next_state[order[going]] = log.state[order[1:][going[:-1]]]
    del orders, steps
    episode = np.cumsum(np.append(True, ~going[:-1]), dtype=np.int32) if is_ordered else None
    log = replace(log.take(order), episode=episode)
    log = with_horizon(log, horizon, table) if horizon else log
    return _with_ends(log, going, ends, table, questions), going


def _with_ends(
    log: Transitions, going: Array, ends: str | None, table: Sheet, questions: Questions
) -> Transitions:
    """Settle whether episodes end, or only their records do, at last rows that have no flag."""
    last, is_known = ~going & ~log.ended, bool(ends) or "terminated" in table or "done" in table
    if ends == "terminated":
        if "next_state" in table and log.unit is None:
            raise InputError(f"{table.name} has no episode column, so `ends` has nothing to mark.")
        return replace(log, terminated=log.terminated | last, ends_known=True)
    is_shown = "next_state" in table and not log.horizon
    unseen = np.flatnonzero(last & ((log.next_state < 0) | bool(log.horizon)) & (log.action >= 0))
    is_lone = log.unit is None and (log.ended.any() or (log.pair == log.pair[-1]).sum() >= _COMMON)
    if len(unseen) and not (is_known or is_lone or is_shown):
        questions.add(
            f"{table.where(log.row[unseen[0]])}: nothing shows what follows this last row of an "
            f"episode, or {len(unseen) - 1:,} others. If episodes really end there, use --option "
            "ends=terminated. If only their records do, use ends=truncated, which leaves them out."
        )
    is_cut = "next_state" not in table and (len(unseen) > 0 or "truncated" in table)
    return replace(log, ends_known=is_known or is_cut)


def _goes_on(log: Transitions, order: Array) -> Array:
    """For each row in `order`, whether the next one is in its episode."""
    going = np.append(~log.ended[order[:-1]], False)
    if log.unit is not None:
        going[:-1] &= log.unit[order[:-1]] == log.unit[order[1:]]
    return going


def _chained(
    log: Transitions, orders: list[Array], table: Sheet, questions: Questions
) -> tuple[Array, Array, bool]:
    """Of these orders, the one in which most rows' next states are the next rows' states.

    Also which rows lead to the next in it, and whether the log is in that order at all.
    """

    def breaks(order: Array) -> Array:
        differs = log.next_state[order] != np.roll(log.state[order], -1)
        return np.asarray(_goes_on(log, order) & differs)

    order, broken = min(((each, breaks(each)) for each in orders), key=lambda both: both[1].sum())
    going = _goes_on(log, order)
    stays = log.unit is None and (log.state == log.next_state)[~log.ended].all()
    if broken.any() and (log.unit is not None or (stays and broken.sum() >= len(log.states))):
        here, there = order[broken.argmax() + np.arange(2)]
        advice = (
            "Every row stays where it is, as when a logger writes both from one buffer. To take "
            f"next states from the next rows, use --column ignore={_title(table, 'next_state')}."
            if (log.state == log.next_state)[order[going]].all()
            else f"Mark ends with terminated or truncated, and order with a time. {_SEVERAL} If "
            f"rows are missing or shuffled, use --column ignore={_title(table, 'episode')}."
        )
        meant, found = (
            (brief(log.states[state]) for state in (log.next_state[here], log.state[there]))
            if log.is_tabular
            else ("one state", "another")
        )
        questions.add(
            f"{table.where(here)}: it leads to {meant}, but its episode's next row, {table.unit} "
            f"{table.rows[there]}, is in {found}. {advice}"
        )
    return order, going & ~broken, bool(broken.sum() <= (1 - _CHAINED) * going.sum())


def _title(table: Sheet, role: str) -> str:
    return shlex.quote(table.titles.get(role, "NAME"))


def _require_clear_times(
    log: Transitions, order: Array, unit: Array, table: Sheet, questions: Questions
) -> None:
    """Rows of one time keep their order, if the file lists them together and runs forwards."""
    if log.time is None:
        return
    same = unit[order[:-1]] == unit[order[1:]]
    tied = same & (log.time[order[:-1]] == log.time[order[1:]])
    if not tied.any():
        return
    moves = np.diff(np.argsort(np.argsort(unit, kind="stable"))[order])  # within the unit's rows
    is_reversed = 2 * (moves[same & ~tied] < 0).sum() > (same & ~tied).sum()
    is_panel = log.unit is None and (np.append(tied, False) | np.append(False, tied)).all()
    unclear = tied & ((moves != 1) | is_reversed | is_panel)
    if unclear.any():
        first, second = order[unclear.argmax() + np.arange(2)]
        advice = (
            "Name the episode or asset with --column episode=NAME. If each row is a separate "
            "decision, use --option one_step=true."
        )
        questions.add(
            f"{table.where(second)}: the time {time_text(table, second)} repeats that of "
            f"{table.unit} {table.rows[first]} in one episode, and the file does not show which "
            f"follows which. {advice if log.unit is None else _SEVERAL} To take all rows in file "
            f"order, use --column ignore={_title(table, 'time')}."
        )


def _jumps(
    log: Transitions,
    order: Array,
    going: Array,
    gaps: str | None,
    table: Sheet,
    questions: Questions,
) -> Array:
    """Where in `order` to cut, since rows are missing from a log that is kept at regular times."""
    places = np.flatnonzero(going)
    if log.time is None or gaps == "step" or not len(places):
        return places[:0]
    intervals = np.diff(log.time[order])[places]
    usual = np.median(intervals)
    is_regular = usual > 0 and (np.abs(intervals - usual) <= usual / 8).mean() >= _REGULAR
    places = places[(intervals > 1.5 * usual) & is_regular]
    if len(places) and gaps is None:
        questions.add(
            f"{table.where(order[places[0] + 1])}: the time jumps here, and in {len(places) - 1:,} "
            "other places. If rows are missing, cut the record there with --option "
            "gaps=truncated. If each jump is one step, use gaps=step."
        )
    return np.asarray(places)


def close(log: Transitions) -> Transitions:
    """Leave out the rows that have no action, and those that were cut off before a next state.

    Where rows say whether they ended, dropping only those that did not would overstate how often a
    pair ends. So a cut-off row of such a pair copies another row of it that went on.
    """
    acting, going = log.action >= 0, log.next_state >= 0
    if acting.all() and going.all():
        return log
    terminated, pair = log.terminated.copy(), log.pair
    terminated[:-1] |= (terminated & ~acting)[1:] & going[:-1]  # entering the end
    ending = np.intersect1d(pair[log.terminated & acting], pair[going])
    needy = acting & ~going & ~terminated & np.isin(pair, ending)
    donors = np.flatnonzero(going & np.isin(pair, pair[needy]))
    donors = donors[np.argsort(pair[donors], kind="stable")]
    first, last = (np.searchsorted(pair[donors], pair[needy], side) for side in ("left", "right"))
    chosen = donors[np.random.default_rng(0).integers(first, last)]
    following, reward = np.where(going, log.next_state, log.state), log.reward.copy()
    following[needy], reward[needy] = following[chosen], reward[chosen]
    log = replace(log, next_state=following, reward=reward, terminated=terminated)
    log = log.take(acting & (going | terminated | needy))
    if not len(log):
        raise InputError(f"{log.name} holds no transition: no episode has a second row.")
    return log
