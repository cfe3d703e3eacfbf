"""Resampling a log by its independent units: whole episodes, or rows where episodes are few.

Rows will do as units because, given its state and action, a row's outcome is independent of all
earlier rows. Episodes are better where there are enough, since they need no such assumption.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.formats.logs.transitions import Transitions

LEAST_EPISODES = 25  # with fewer, the units are rows


class Units(NamedTuple):
    """`of_row` numbers each row's unit, from 0 to `size` - 1. `kind` is "episodes" or "rows"."""

    of_row: Array
    size: int
    kind: str


def units_of(log: Transitions) -> Units:
    """The parts of a log that are taken to be independent."""
    if log.episode is not None:
        begins = np.append(False, log.episode[1:] != log.episode[:-1])  # the rows are in order
        episode = np.cumsum(begins, dtype=np.int32)
        if episode[-1] + 1 >= LEAST_EPISODES:
            return Units(episode, int(episode[-1]) + 1, "episodes")
    return Units(np.arange(len(log), dtype=np.int32), len(log), "rows")


def row_weights(units: Units, draws: int, seed: int) -> Iterator[Array]:
    """A weight for each row, `draws` times over, by the Bayesian bootstrap (Rubin 1981).

    A unit's rows share one exponential weight of mean 1. None is 0, so no pair loses its rows.
    """
    generator = np.random.default_rng([seed, 5])
    for _ in range(draws):
        yield generator.standard_exponential(units.size)[units.of_row]
