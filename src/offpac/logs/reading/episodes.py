"""Putting a log's rows in order, by episode and by time."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief, warn
from offpac.formats.tables.sheet import Sheet
from offpac.logs.reading.digit_dates import decimal_readings, whole_number_readings

_DAY_AND_MONTH = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def order_rows(table: Sheet, strict: bool) -> tuple[Array, Array]:
    """The rows in order, and each one's episode number, in that order.

    `strict` says that next states will follow from the order, so any doubt about it is an error.
    """
    episode = np.zeros(len(table), np.int32)
    if "episode" in table:
        episode = table.labels("episode", may_be_blank=not strict)[0] + np.int32(not strict)
    try:
        readings = _times(table, episode) if "time" in table else []
    except InputError as error:
        if strict:
            raise
        warn(f"{error} So the times are ignored, and the rows are taken in file order.")
        readings = []
    orders = [_sorted(episode, times) for times in readings]
    order = orders[0] if orders else np.argsort(episode, kind="stable")
    if strict and readings:
        differing = np.any([order != other for other in orders], axis=0)
        if differing.any():
            row = order[differing.argmax()]
            raise InputError(
                f"{table.where(row)}: the time {_time_text(table, row)} could have the day or the "
                "month first, or a day or a year, or be a plain number, and that changes the "
                "order of the rows. Write dates as 2024-01-31."
            )
        _check_intervals(table, order, episode[order], readings)
    return order, episode[order]


def _sorted(episode: Array, times: Array) -> Array:
    """The rows by episode and then by time. Most logs are already in that order."""
    same = episode[1:] == episode[:-1]
    if np.where(same, times[1:] >= times[:-1], episode[1:] > episode[:-1]).all():
        return np.arange(len(episode))
    return np.lexsort((times, episode))


def _time_text(table: Sheet, row: int) -> str:
    return brief(str(table.columns["time"][int(row)]))


def _check_intervals(table: Sheet, order: Array, episode: Array, readings: list[Array]) -> None:
    later = np.flatnonzero(episode[1:] == episode[:-1]) + 1
    intervals = min((np.diff(times[order])[later - 1] for times in readings), key=_unevenness)
    if (intervals == 0).any():
        first, second = order[later[(intervals == 0).argmax()] + np.array([-1, 0])]
        hint = (
            " Name the episode or asset with --column episode=NAME. If each row is a separate "
            "decision, use --option one_step=true."
        )
        if "episode" in table:
            hint = " If several columns make up an episode's id, repeat --column episode=NAME."
        raise InputError(
            f"{table.where(second)}: the time {_time_text(table, second)} repeats that of "
            f"{table.unit} {table.rows[first]} in one episode, so the next state is unclear.{hint}"
        )
    if not len(intervals):
        return
    long = intervals > 1.5 * np.median(intervals)
    if 0 < long.mean() < 0.15:
        warn(
            f"{table.where(order[later[long.argmax()]])}: the time jumps here, and in "
            f"{long.sum() - 1:,} other places. Each jump counts as one step. If rows are missing, "
            "give the rows after it a new episode id."
        )


def _unevenness(intervals: Array) -> float:
    return float(np.ptp(intervals) / max(intervals.min(), 1e-9)) if len(intervals) else 0.0


def _times(table: Sheet, episode: Array) -> list[Array]:
    """The time column as numbers: an array for each way in which it may be meant."""
    column = table.columns["time"]
    if not column.null_count and pa.types.is_integer(column.type):
        return whole_number_readings(np.asarray(column).astype(np.int64, copy=False), episode)
    if not column.null_count and pa.types.is_temporal(column.type):
        width = pa.int32() if column.type.bit_width == 32 else pa.int64()
        return [np.asarray(column.cast(width), np.int64)]
    for kind in (pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            if column.type == pa.string() and not column.null_count:
                times = np.asarray(column.cast(kind).cast(pa.int64()))
                return whole_number_readings(times, episode) if kind == pa.int64() else [times]
        except pa.ArrowInvalid:
            continue
    codes, texts = table.labels("time")
    if not re.search(r"\d[-/:]\d|\d\.\d+\.\d|[A-Za-z]{3}|Q[1-4]", texts[0]):
        times = table.numbers("time")
        if np.abs(times).max() < 1e15 and (times % 1 == 0).all():
            return whole_number_readings(times.astype(np.int64), episode)
        return decimal_readings(times, codes, texts, episode)
    parsed = _dates(pd.Index(texts))
    whole = [dates for dates in parsed if dates.notna().all()]
    if whole:
        return [dates.as_unit("us").asi8[codes] for dates in whole[:2]]
    nearest = max(parsed, key=lambda dates: dates.notna().sum())
    row = int(np.asarray(nearest.isna())[codes].argmax())
    raise InputError(
        f"{table.where(row)}: the time must be a number or a date such as 2024-01-31, written "
        f"in one way throughout, but got {_time_text(table, row)}."
    )


def _dates(texts: pd.Index) -> list[pd.DatetimeIndex]:
    """The texts under each format that may be theirs, with NaT where one does not fit."""
    if re.fullmatch(r"[A-Za-z]{3,9}[- ]\d\d?|\d\d?[- ][A-Za-z]{3,9}", texts[0]):
        return _months(texts)
    if re.search("Q[1-4]", texts[0]):
        texts = texts.str.replace(r"^(Q[1-4])[- ]?(\d{4})$", r"\2\1", regex=True)
        for quarter in range(1, 5):
            texts = texts.str.replace(f"[- ]?Q{quarter}$", f"-{3 * quarter:02}", regex=True)
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d", texts[0]):
        days = _DAY_AND_MONTH[::2] if "." in texts[0][:3] else _DAY_AND_MONTH
        texts, formats = (
            texts.str.replace(r"[-.]", "/", regex=True),
            [day + clock for day in days for clock in _CLOCKS],
        )
    else:
        named = ["%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"]
        months = ["%b %Y", "%B %Y", "%b-%Y", "%B-%Y", "%m/%Y"]
        formats = ["ISO8601", *named, *months, *(clock.strip() for clock in _CLOCKS[1:])]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")

        def parse(some: pd.Index, form: str) -> pd.DatetimeIndex:
            return pd.to_datetime(some, format=form, errors="coerce", utc=True)

        fitting = [form for form in formats if parse(texts[:1], form).notna().all()]
        return [parse(texts, form) for form in fitting or formats[:1]]


def _months(texts: pd.Index) -> list[pd.DatetimeIndex]:
    """Excel shows January 2015 as Jan-15, which may also be a day.

    The day is a second reading only where the texts lie closer together in days than in months.
    """
    month = texts.str.extract(r"^(?:\d\d?[- ])?([A-Za-z]{3})[A-Za-z]*(?:[- ]\d\d?)?$", expand=False)
    pairs = month + " " + texts.str.extract(r"(\d+)", expand=False)
    years = pd.to_datetime(pairs, format="%b %y", errors="coerce", utc=True)
    days = pd.to_datetime(pairs + " 2000", format="%b %d %Y", errors="coerce", utc=True)
    if years.notna().all() and days.notna().all():
        in_months = (years.max() - years.min()).days / 30.4
        if in_months < (days.max() - days.min()).days:
            return [years]
    return [years, days]
