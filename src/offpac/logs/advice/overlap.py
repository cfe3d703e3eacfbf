"""How far a log's actions overlap: whether each had a chance of being taken in each row."""

import numpy as np

from offpac.arrays import Array

BANDS = 0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95, 1.0


def least_chance(n_actions: int, rows: int) -> float:
    """Below this, an action is almost never taken: 2% for one of two, and less in a large log."""
    return min(0.04 / n_actions, 1000 / rows)


def overlap_of(chances: Array, rows: Array | None = None) -> Array:
    """(A, 10): the share of the rows in which each action's chance lies in each of the `BANDS`.

    `chances` has a row for each of the log's, or for each state, with its number of `rows`.
    """
    counts = [np.histogram(each.clip(0, 1), BANDS, weights=rows)[0] for each in chances.T]
    return np.asarray(counts / np.sum(counts, 1, keepdims=True))


def falls_short(mass: Array, squares: Array, rows: Array | int) -> Array:
    """Whether an action was not on offer in all of some rows.

    `mass` and `squares` sum 1 / its chance, and the square of that, over the rows that took it.
    """
    return np.asarray(mass + 3 * np.sqrt(squares) < 0.9 * rows)
