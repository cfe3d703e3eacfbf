"""Rows that follow an episode's end and are no steps: padding, resets and final observations."""

import logging

import numpy as np

from offpac.arrays import Array
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.logs.reading.dependence import joint
from offpac.logs.reading.transitions import Transitions

_MOST = 0.9  # of the ends, since one environment's last row may lie before another's first
_MOST_ENVIRONMENTS = 1024  # whose rows may take turns in a file


def find_filler(
    log: Transitions, order: Array, autoreset: bool | None, table: Sheet, questions: Questions
) -> Array:
    """The rows to leave out. `log` is in file order, with next states only if the table has them.

    Such rows earn nothing. Where they may equally be steps, `autoreset` must say.
    """
    ended, idle = log.ended, np.nan_to_num(log.reward) == 0
    if ended.all() or not ended.any():
        return order[:0]
    past, before = _past_an_end(log, order)
    copies = all((each[past] == each[before]).all() for each in (log.state, log.action, log.reward))
    is_spare = len(past) > 0 and (copies or idle[past].all()) and (log.action[past] >= 0).any()
    if is_spare and ended[past].all():
        logging.getLogger("offpac").info("%s: %s rows are padding.", log.name, f"{len(past):,}")
        return past
    if autoreset is False:
        return order[:0]
    if is_spare and not ended[past].any():
        found, are_resets = past, True
    else:
        found, are_resets = _resets(log, order, table, autoreset, questions)
    if are_resets and autoreset is None:
        questions.add(
            f"{table.where(found[0])}: this row follows an episode's end and earns nothing, as do "
            f"{len(found) - 1:,} others. If they are a vector environment's resets, final "
            "observations or padding, leave them out with --option autoreset=true. If they are "
            "steps, use autoreset=false."
        )
    return found if autoreset or are_resets else order[:0]


def _past_an_end(log: Transitions, order: Array) -> tuple[Array, Array]:
    """The rows that come after an end with the same id, and the row before each."""
    if log.unit is None:
        return order[:0], order[:0]
    flagged, begins = log.ended[order], np.diff(log.unit[order], prepend=-1) != 0
    ends_before = np.cumsum(flagged, dtype=np.int32) - flagged
    places = np.flatnonzero(ends_before > np.maximum.accumulate(ends_before * begins))
    return order[places], order[places - 1]


def _resets(
    log: Transitions, order: Array, table: Sheet, autoreset: bool | None, questions: Questions
) -> tuple[Array, bool]:
    """The rows that could be resets, and whether the log shows signs that they are.

    A reset follows each end, pays 0, and goes from the final state to a start. The log's first row
    shows what a start is like, and a real step is one that other rows make too.
    """
    given, ended, first = "next_state" in table, log.ended, log.state[order[0]]
    stride = _environments(log) if given else 1
    order = np.arange(len(log)) if stride > 1 else order
    places = np.flatnonzero(ended[order[:-stride]])
    ends, after = order[places], order[places + stride]
    fits = (np.nan_to_num(log.reward[after]) == 0) & ((log.action[after] >= 0) | (log.unit is None))
    if given:
        fits &= (log.state[after] == log.next_state[ends]) | (log.next_state[ends] < 0)
    stays = ended[after] & given & (log.state == log.next_state)[after]  # padding with no id
    found = after[fits & (stays | ~ended[after])]
    if autoreset or not len(found):
        return found, False
    following = log.next_state
    if not given:
        following = np.full_like(log.state, first)
        following[order[:-1]] = log.state[order[1:]]
    move = joint(log.pair, following)

    def are_new(rows: Array) -> Array:
        return np.asarray(np.bincount(move)[move[rows]] == np.bincount(move[rows])[move[rows]])

    cut = ends[~log.terminated[ends]]
    if given and len(cut) and (following[cut] == first).all() and are_new(cut).sum() >= 3:
        questions.add(
            f"{table.where(cut[0])}: every truncated row leads to the start, as when an "
            "environment resets in the same step. Log the final state, or leave the next states "
            "out with --column ignore=NAME. If the rows are right, use --option autoreset=false."
        )
    odd = are_new(found) & (log.state[found] != first)
    if ended[found].all():
        return found, bool(odd.all() and not np.isin(log.state[found], log.state[~ended]).any())
    is_last = found[-1] == order[-1] and np.ptp(log.action[found]) == 0
    restarts = (following[found] == first).mean() >= _MOST
    shown = restarts or len(found) >= 3 if given else is_last or (restarts and len(found) >= 3)
    return found, bool(len(found) >= _MOST * len(ends) and odd.any() and shown)


def _environments(log: Transitions) -> int:
    """The least k for which every row leads to the one k later in the file, or else 1."""
    going = np.flatnonzero(~log.ended)
    for stride in range(1, min(_MOST_ENVIRONMENTS, len(log) // 2) + 1):
        rows = going[: np.searchsorted(going, len(log) - stride)]
        parts = rows[:100], rows
        if all((log.next_state[each] == log.state[each + stride]).all() for each in parts):
            return stride
    return 1
