"""The `period` column of a model's table: a number, a range, or a blank for the usual rows."""

import re

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, as_count, brief
from offpac.formats.tables.cell_texts import MISSING
from offpac.formats.tables.sheet import Sheet
from offpac.mdp.spans import MAX_PERIODS, ONWARD, period_text

_RANGE = re.compile(r"(?i)(\d{1,9})\s*(?:\+|(?:[-\u2013\u2014]|\.\.|to)\s*(\d{1,9}))")
_USUAL = ("all", "any", "other", "default", "*")
_FORMS = "A period is a whole number, a range such as 1-5 or 6+, or blank for all other periods"


def is_usual(table: Sheet) -> Array:
    """Which rows name no period."""
    codes, texts = table.texts("period")
    return np.array([not t or t in MISSING or t.lower() in _USUAL for t in texts], bool)[codes]


def split_periods(table: Sheet, first_period: object) -> tuple[Sheet, Array | None]:
    """The rows from `first_period` on, and the (N, 2) ranges of `Model.period` if any has one."""
    if "period" not in table or (usual := is_usual(table)).all():
        if first_period is not None:
            raise InputError(f"{table.name} has no periods, so it takes no first_period.")
        return table, None
    ranges = _as_typed(table, usual)
    _require_filled_down(table, usual)
    if first_period is None:
        table.require(
            usual | (ranges[:, 0] > 0),
            "periods count from 1. If these count from 0, say so with --option first_period=0",
        )
    else:
        ranges += 1 - as_count("first_period", first_period, 0)
    is_open = np.isinf(ranges[:, 1])
    table.require(
        usual | (np.where(is_open, ranges[:, 0], ranges[:, 1]) <= MAX_PERIODS),
        f"the period is past the limit of {MAX_PERIODS:,}",
    )
    kept = usual | (ranges[:, 1] >= 1)
    if not (kept & ~usual).any():
        raise InputError(f"{table.name} has no rows from its first_period, {first_period}, on.")
    period = np.where(usual[:, None], 0, ranges.clip(1, ONWARD)).astype(np.int32)
    return (table, period) if kept.all() else (table.take(np.flatnonzero(kept)), period[kept])


def _as_typed(table: Sheet, usual: Array) -> Array:
    """Each row's first and last period. The last of a range with no end is infinite."""
    codes, texts = table.texts("period")
    found = [_RANGE.fullmatch(text) for text in texts]
    ends = [(float(m[1]), float(m[2] or "inf")) if m else (np.nan, np.nan) for m in found]
    ranges = np.array(ends)[codes]
    single = np.flatnonzero(np.isnan(ranges[:, 0]) & ~usual)
    try:
        ranges[single] = table.take(single).numbers("period")[:, None]
    except InputError as error:
        raise InputError(
            f"{error} {_FORMS}. If a spreadsheet turns a range into a date, write it as 1 to 5."
        ) from None
    first, last = ranges.T
    table.require(
        usual | ((first >= 0) & (first % 1 == 0) & (first <= last)),
        lambda row: f"{brief(texts[codes[row]])} is no period. {_FORMS}",
    )
    return ranges


def _require_filled_down(table: Sheet, usual: Array) -> None:
    """Refuse blanks that may mean "as above": each period is typed once, at the head of a group."""
    codes, texts = table.texts("period")
    blank = usual & np.array([text.lower() not in _USUAL for text in texts])[codes]
    is_repeated = (~usual[1:] & (codes[1:] == codes[:-1]) & (np.diff(table.rows) != 0)).any()
    if not blank[0] and not is_repeated and (blank[:-1] & ~usual[1:]).any():
        table.require(
            ~blank,
            "this blank period could mean the one above, or all other periods. Fill the periods "
            "down, or write `all` in such rows",
        )


def require_no_usual_rows(table: Sheet, empty: Array) -> None:
    """Refuse a wide table's `empty` row for a period, where the usual row would take its place."""
    if "period" not in table or not empty.any():
        return
    usual, pair = is_usual(table), table.texts("state")[0].astype(np.int64)
    if "action" in table:
        pair = pair * len(table) + table.texts("action")[0]
    table.require(
        usual | ~empty | ~np.isin(pair, pair[usual & ~empty]),
        "it has no chances, but the row with a blank period would hold then. To make the action "
        "unavailable in some periods, give it rows for the others only, such as 1-5 and 7+",
    )


def period_cells(period: Array) -> Array:
    """Undo `split_periods`."""
    distinct, index = np.unique(period, axis=0, return_inverse=True)
    texts = [period_text(first, last) for first, last in distinct.tolist()]
    return np.array(texts, object)[index.ravel()]
