"""Times that look like numbers but are dates, such as 12312019 and 2020.10."""

import re

import numpy as np
import pandas as pd

from offpac.arrays import Array

_FIRST_ROWS = 1000  # enough to show that most columns hold no dates


def whole_number_readings(times: Array, episode: Array) -> list[Array]:
    """The readings of a column of integers that remain possible."""
    if times.min() < 10_000 or times.max() > 99_999_999 or not _dates(times[:_FIRST_ROWS]):
        return [times]
    codes, distinct = pd.factorize(times)
    dates = [each[codes] for each in _dates(distinct)]
    if dates and times.min() >= 1_000_000:  # with a day and a whole year, it is no coincidence
        return dates
    return _by_file_order([times, *dates], episode)


def _dates(numbers: Array) -> list[Array]:
    """Days, under each layout of the digits that fits all the numbers."""
    texts = pd.Index(numbers).astype(str)
    if numbers.min() >= 1_000_000:
        layouts = [(8, "%m%d%Y"), (8, "%d%m%Y")]
    else:
        layouts = [(6, "%m%Y"), (0, "%Y%m"), (6, "%m%d%y"), (6, "%d%m%y")]
    found = []
    for width, layout in layouts:
        dates = pd.to_datetime(texts.str.zfill(width), format=layout, errors="coerce")
        if ((dates.year >= 1900) & (dates.year <= 2100)).all():
            found.append(dates.to_numpy("datetime64[D]").astype(np.int64))
    return found


def decimal_readings(times: Array, codes: Array, texts: list[str], episode: Array) -> list[Array]:
    """2020.10 may be a number, or the tenth month or week of 2020."""
    if not all(re.fullmatch(r"(19|20)\d\d\.\d\d?", text) for text in texts):
        return [times]
    year, period = np.array([text.split(".") for text in texts], np.int64)[codes].T
    if period.min() < 1 or period.max() > 53:
        return [times]
    is_typed = any(text.endswith("0") for text in texts)
    if not is_typed:  # stored as a number, 2020.10 has become 2020.1
        order = np.argsort(episode, kind="stable")
        before, rows = order[:-1], order[1:]
        same = (episode[before] == episode[rows]) & (year[before] == year[rows])
        period[rows[same & (period[before] + 1 == 10 * period[rows])]] *= 10
    periods = year * max(int(period.max()), 4) + period
    if is_typed and len({len(text) for text in texts}) > 1:  # no number format gives .9 and .10
        return [periods]
    return _by_file_order([times, periods], episode)


def _by_file_order(readings: list[Array], episode: Array) -> list[Array]:
    """The first reading under which the rows already run forwards, or backwards. Else all."""
    order = np.argsort(episode, kind="stable")
    inner = np.diff(episode[order]) == 0
    for sign in (1, -1):
        for times in readings:
            if (sign * np.diff(times[order])[inner] > 0).all():
                return [times]
    return readings
