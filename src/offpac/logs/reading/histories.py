"""Signs in a log's own rows that an ignored column tells its histories apart, or ends them."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import brief, warn
from offpac.formats.tables.column_names import names_a_period, names_an_individual, suggested_kind
from offpac.formats.tables.ignored_columns import depends_on, warn_of_column
from offpac.formats.tables.sheet import Sheet, distinct_texts
from offpac.logs.reading.filler_rows import Steps
from offpac.mdp.numerals import parse_flag, readings

_SUGGESTIVE, _CONVINCING = 2.0, 5.0  # logs of odds
_SHORT = 30  # rows, too few to give such odds
_MOST_STATUSES = 8


def _samples(table: Sheet) -> Iterator[tuple[str, Array, list[str]]]:
    """The ignored columns whose first rows vary, and repeat."""
    for name, column in list(table.samples.items()):
        if 1 < len(column.unique()) <= max(0.75 * len(column), 2):
            yield name, *distinct_texts(column)


def warn_of_restarts(table: Sheet, episode: Array) -> None:
    """Episodes that are numbered afresh in each run share their ids. `episode` is in file order."""
    starts = np.flatnonzero(np.append(True, episode[1:] != episode[:-1]))
    ids, title = episode[starts], table.titles["episode"]
    if len(ids) <= np.ptp(ids) + 1 or len(episode) < 1.5 * len(ids):
        return
    if "time" in table and not re.search("^ep|episode|traj", title.lower()):
        return  # an asset may well come back later
    again = starts[pd.Index(ids).duplicated().argmax()]
    counts_up = ((np.diff(ids) == 1) | (ids[1:] == ids[0])).all()
    runs = []
    if counts_up and any(again >= len(column) for column in table.samples.values()):
        runs = ["RUN"]
    for name, codes, texts in _samples(table):
        seen = starts[starts < len(codes)]
        is_steady = np.isin(np.flatnonzero(np.diff(codes)) + 1, seen).all()
        in_blocks = np.count_nonzero(np.diff(codes)) + 1 == len(texts)
        is_key = pd.Index(_joint(episode[seen], codes[seen])).is_unique
        if again < len(codes) and is_steady and in_blocks and is_key and not names_a_period(name):
            runs.append(name)
    if runs:
        warn(
            f"{table.where(again)}: the ids in {brief(title)} start again here, and rows that "
            "share one are read as one episode. If each run numbers its own episodes, name both "
            f"columns, with --column episode={runs[0]} --column episode={title}."
        )


def warn_of_ids(table: Sheet, steps: Steps, order: Array) -> None:
    """For a log that is read as one history, in which each row leads to the next."""
    for name, codes, texts in _samples(table):
        if "" in texts or len(texts) == len(codes) or names_a_period(name):
            continue
        rows = order[order < len(codes)]
        group, state, going = codes[rows], steps.state[rows], ~steps.ended[rows[:-1]]
        pair = _joint(state, steps.action[rows])
        changes = group[1:] != group[:-1]
        if not (changes & going).any():
            continue
        if names_an_individual(name):
            is_id = True
        elif depends_on(group, state) or depends_on(group, steps.action[rows]):
            is_id = False
        elif changes.sum() + 1 == len(texts):
            is_id = _starts_afresh(state, pair, changes & going, ~changes & going)
        else:
            is_id = _takes_turns(state, pair, group)
        if is_id:
            warn_of_column(table, name, "episode")
            return


def _joint(left: Array, right: Array) -> Array:
    """An index for each pair of indices, which may be -1."""
    return np.asarray(pd.factorize(left.astype(np.int64) * (int(right.max()) + 2) + right)[0])


def _starts_afresh(state: Array, pair: Array, joins: Array, inner: Array) -> bool:
    """Whether the moves from one block of rows to the next are more like starts than steps."""
    move, origin, entered = _joint(pair[:-1], state[1:]), pair[:-1], state[1:][joins]
    share = np.bincount(state)[entered] / len(state)
    made, left = np.bincount(move, inner)[move[joins]], np.bincount(origin, inner)[origin[joins]]
    as_steps = (made + share / 2) / (left + 1 / 2)
    firsts = pd.Series(np.append(state[0], entered))
    earlier = firsts.groupby(firsts).cumcount().to_numpy()[1:]
    as_starts = (earlier + share) / (np.arange(len(entered)) + 2)
    odds = np.log(as_starts / as_steps).sum()
    if len(state) < _SHORT:
        alike = (firsts == state[0]).all() and not made.all()
        return bool(odds > (0 if alike else _SUGGESTIVE))
    return bool(odds > min(_CONVINCING, _SUGGESTIVE + len(state) / 100))


def _takes_turns(state: Array, pair: Array, group: Array) -> bool:
    """Whether a state follows from its group's last row better than from the log's last row."""
    grouped = np.argsort(group, kind="stable")
    same = np.diff(group[grouped]) == 0
    rows, before = grouped[1:][same], grouped[:-1][same]
    outcome = state[rows]

    def chances(context: Array, prior: Array) -> Array:
        """Of each row's state in its context, counted from the other rows."""
        both = _joint(context, outcome)
        return np.asarray((np.bincount(both)[both] - 1 + prior) / np.bincount(context)[context])

    share = np.bincount(outcome)[outcome] / len(rows)
    joined, alone = chances(pair[rows - 1], share), chances(group[rows], share)
    as_feature = chances(_joint(pair[rows - 1], group[rows]), (joined + alone) / 2)
    rival = max(np.log(each).sum() for each in (joined, alone, as_feature))
    gain = np.log(chances(pair[before], share)).sum() - rival
    return bool(gain > 2 * _CONVINCING + 0.02 * len(rows))


def warn_of_ends(table: Sheet, steps: Steps, order: Array, last: Array) -> None:
    """Point out a flag or a status that marks the rows at which histories stop.

    `last` marks the rows that are known to be an episode's last, whatever the reason.
    """
    if not table.samples:
        return
    stops = last.copy()
    if "episode" not in table and steps.following is not None:
        stops[order[:-1]] |= steps.following[order[:-1]] != steps.state[order[1:]]
    for name, codes, texts in _samples(table):
        flags = [parse_flag(text) for text in texts[:_MOST_STATUSES]]
        is_flag = len(texts) == 2 and None not in flags
        if len(texts) > _MOST_STATUSES or (len(texts) > 3 and any(map(readings, texts))):
            continue
        going = ~steps.ended[: len(codes)]
        stopping = stops[: len(codes)][going]
        for index, text in enumerate(texts):
            marked = (codes == index)[going]
            if not marked.any() or (is_flag and not flags[index] and marked.sum() < 3):
                continue
            is_named = suggested_kind(text) == "end" and " " not in text
            is_exact = is_flag and marked.sum() > 1 and (marked == stopping).all()
            if is_named and not depends_on(codes, steps.action[: len(codes)]):
                is_exact = stopping[marked].all() or ("episode" not in table and marked[-1])
            if is_exact or _coincide(marked, stopping):
                warn_of_column(table, name, "end" if is_flag and flags[index] else "status")
                break


def _coincide(marked: Array, stopping: Array) -> bool:
    """Whether only stops are marked, or all stops are, too often for chance."""
    hits = int((marked & stopping).sum())
    if hits < 3 or stopping.mean() > 0.6:
        return False
    if hits == marked.sum():
        return bool(-hits * np.log(stopping.mean()) > _CONVINCING)
    covers = hits >= stopping.sum() - 1 and hits >= 0.6 * marked.sum()
    return bool(covers and -hits * np.log(marked.mean()) > 2 * _CONVINCING)
