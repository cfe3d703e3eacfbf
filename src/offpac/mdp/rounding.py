"""Whether probabilities sum to 1, allowing for the digits that they were printed with."""

import numpy as np

from offpac.arrays import Array

SUM_TOLERANCE = 1e-5 + 1e-12  # which covers single precision
_MOST_SLACK = 0.005  # or a long row of coarse numbers could hide a missing outcome
_MOST_PLACES = 6


def sums_to_one(probability: Array, row: Array, totals: Array) -> Array:
    """For each row, whether its total is 1 but for rounding. Such a row should be rescaled.

    `probability` lists the entries of one table, and `row` says which total each is part of. If
    the table was printed to d places, each entry may be off by half of 10^-d. So 0.3333 three
    times is a distribution, and 0.3333, 0.3333, 0.3324 is not. No row may be off by over 0.005.
    """
    off = np.abs(totals - 1)
    if not ((off > SUM_TOLERANCE) & (off <= _MOST_SLACK)).any():
        return np.asarray(off <= SUM_TOLERANCE)
    places = _places(probability)
    printed = places > 0
    slack = np.bincount(row[printed], minlength=len(totals)) * 0.5 * 10.0 ** -places.max()
    precision = np.finfo(np.float32).eps
    return np.asarray(off <= np.clip(slack + precision, SUM_TOLERANCE, _MOST_SLACK))


def rows_sum_to_one(table: Array) -> Array:
    """`sums_to_one` for the rows of a dense matrix."""
    row, column = np.nonzero(table)
    return sums_to_one(table[row, column], row, table.sum(1))


def _places(numbers: Array) -> Array:
    """Each number's decimal places. It is 0 for one that was not rounded, such as 1/3."""
    places, single = np.zeros(len(numbers), np.int64), numbers.astype(np.float32)
    for count in range(_MOST_PLACES, -1, -1):
        places[numbers.round(count).astype(np.float32) == single] = count
    return places
