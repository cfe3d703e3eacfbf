"""A log's times as numbers. Every reading that fits all the cells is tried, and none is guessed."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.sheet import Sheet, decoded

_CLOCKS = "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"
_DAYS = "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y"
_NAMED = "%d/%b/%Y", "%d/%b/%y", "%b/%d/%Y", "%b/%Y", "%b/%y", "%b/%d", "%d/%b", "%m/%Y"
_FORMATS = *_NAMED, *_CLOCKS, *_DAYS, *(f"{day}/{clock}" for day in _DAYS for clock in _CLOCKS)
_DIGITS = {8: ("%m%d%Y", "%d%m%Y"), 6: ("%m%Y", "%m%d%y", "%d%m%y")}


def read_times(table: Sheet, role: str, unit: Array) -> Array:
    """Numbers that put each unit's rows in order.

    Where readings disagree, the one under which the file is already in order counts, unless the
    file could have been sorted as plain text or numbers.
    """
    plain, readings = _readings(table, role)
    if len(readings) == 1:
        return readings[0]
    in_file, orders = np.argsort(unit, kind="stable"), [by_time(unit, each) for each in readings]
    differing = np.any([order != orders[0] for order in orders], axis=0)
    if not differing.any():
        return readings[0]
    for times, order in zip(readings, orders, strict=True):
        if (order == in_file).all() and (by_time(unit, plain) != in_file).any():
            return times
    row = orders[0][differing.argmax()]
    raise InputError(
        f"{table.where(row)}: the time {time_text(table, row, role)} could have the day or the "
        "month first, or a day or a year, or be a plain number, and that changes the order of the "
        "rows. Write dates as 2024-01-31, or take the rows in file order with --column ignore=NAME."
    )


def by_time(unit: Array, times: Array) -> Array:
    """The rows by unit, then by time, and then in file order. Most logs already are."""
    same = unit[1:] == unit[:-1]
    if np.where(same, times[1:] >= times[:-1], unit[1:] > unit[:-1]).all():
        return np.arange(len(unit))
    return np.lexsort((times, unit))


def time_text(table: Sheet, row: int | np.integer, role: str = "time") -> str:
    return brief(str(table.columns[role][int(row)]))


def _readings(table: Sheet, role: str) -> tuple[Array, list[Array]]:
    """What a program that knows no dates sorts the cells by, and each way they may be meant."""
    column = decoded(table.columns[role])
    for kind in (pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            column = column.cast(kind) if column.type == pa.string() else column
        except pa.ArrowInvalid:
            continue
    if not column.null_count and pa.types.is_temporal(column.type):
        times = np.asarray(column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()))
        return times, [times]
    if not column.null_count and pa.types.is_integer(column.type):
        times = np.asarray(column).astype(np.int64, copy=False)
        return times, [times, *_digits(times)]
    codes, texts = table.labels(role)
    if re.search(r"\d[-/:]\d|\d\.\d+\.\d|[A-Za-z]{3}|Q[1-4]", texts[0]):
        found = _dates(pd.Index(texts))
        whole = [dates.as_unit("us").asi8[codes] for dates in found if dates.notna().all()]
        table.require(
            max((dates.notna() for dates in found), key=np.sum)[codes],
            lambda row: (
                "the time must be a number or a date such as 2024-01-31, written in one way "
                f"throughout, but got {time_text(table, row, role)}"
            ),
        )
        return np.argsort(np.argsort(texts))[codes], whole
    times = table.numbers(role)
    if all(re.fullmatch(r"(19|20)\d\d\.\d\d?", text) for text in texts):  # 2020.10 after 2020.9
        year, period = np.array([text.split(".") for text in texts], np.int64)[codes].T
        return times, [times, year * period.max() + period]
    return times, [times, *_digits(times)]


def _digits(times: Array) -> list[Array]:
    """Whole numbers as dates such as 12312019, under each layout that fits them all."""
    if times.min() < 10_000 or times.max() >= 10**8 or (times % 1).any():
        return []
    (codes, numbers), width = pd.factorize(times), 8 if times.max() >= 10**6 else 6
    if len(numbers) > 366 * 200:
        return []
    texts = pd.Index(numbers.astype(np.int64)).astype(str).str.zfill(width)
    found = (pd.to_datetime(texts, format=form, errors="coerce") for form in _DIGITS[width])
    fitting = (dates for dates in found if dates.year.isin(range(1900, 2100)).all())
    return [dates.as_unit("us").asi8[codes] for dates in fitting]


def _dates(texts: pd.Index) -> list[pd.DatetimeIndex]:
    """The texts under each format that fits the first, with NaT where another does not."""
    texts = texts.str.replace(r"^(Q[1-4])[- ]?(\d{4})$", r"\2\1", regex=True)
    texts = texts.str.replace(r"[- ]?Q([1-4])$", lambda q: f"-{3 * int(q[1]):02}", regex=True)
    short = texts.str.replace(r"([A-Za-z]{3})[a-z]+", r"\1", regex=True)
    short = short.str.replace(r"[-, ]+([^AaPp]|[Aa][PpUu])", r"/\1", regex=True)

    def parse(form: str, count: int | None = None) -> pd.DatetimeIndex:
        some = (texts if form == "ISO8601" else short)[:count]
        return pd.to_datetime(some, format=form, errors="coerce", utc=True)

    fitting = [form for form in ("ISO8601", *_FORMATS) if parse(form, 1).notna().all()]
    return [parse(form) for form in fitting or ["ISO8601"]]
