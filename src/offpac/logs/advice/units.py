"""The parts of a log that are taken to be independent of one another."""

from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.logs.reading.dependence import indices
from offpac.logs.reading.transitions import Transitions

_BLOCKS = 20  # of time, into which a single history is cut
_LEAST_BLOCK = 10  # rows
_DOMINANT = 0.8  # a unit with this share of the rows is the log's single history


class Units(NamedTuple):
    """`of_row` numbers each row's unit, from 0 to `size` - 1. `kind` says what they are."""

    of_row: Array
    size: int
    kind: str


def episodes_of(log: Transitions) -> Units | None:
    if log.episode is None:
        return None
    begins = np.append(False, log.episode[1:] != log.episode[:-1])  # the rows are in order
    episode = np.cumsum(begins, dtype=np.int32)
    return Units(episode, int(episode[-1]) + 1, "episodes")


def named_units(log: Transitions) -> Units | None:
    """The ids of the episode column, each of which may have many episodes, or else the episodes."""
    episodes = episodes_of(log)
    if log.unit is None or log.unit.min() == log.unit.max():
        return episodes
    unit = indices(log.unit)
    units = Units(unit, int(unit.max()) + 1, "units")
    return episodes if episodes is not None and episodes.size == units.size else units


def units_of(log: Transitions) -> Units:
    """The named units. Failing those, blocks of time, or else the rows."""
    units, place = named_units(log), np.arange(len(log), dtype=np.int32)
    is_history = units is not None and np.bincount(units.of_row).max() > _DOMINANT * len(log)
    if units is not None and units.size < len(log) and not is_history:
        return units
    is_timed = log.time is not None and log.terminated.all() and np.ptp(log.time) > 0
    if not (is_history or is_timed) or len(log) < _BLOCKS * _LEAST_BLOCK:
        return Units(place, len(log), "rows")
    if log.time is not None and is_timed:
        place[np.argsort(log.time, kind="stable")] = place.copy()
    return Units(place // -(-len(log) // _BLOCKS), _BLOCKS, "blocks of time")
