"""A compact copy of each state's chosen row, which sweeps read far faster than the whole model."""

import numpy as np

from offpac.arrays import Array

Rows = tuple[Array, Array, Array]  # a sparse matrix's offsets, columns and entries


def room_for(longest: Array) -> Rows:
    """Empty rows, of which number 2 s is state s's. The next is the room that it leaves unused.

    So a choice can change without moving the others.
    """
    ends = np.cumsum(longest, dtype=np.int32)
    offsets = np.append(np.int32(0), ends).repeat(2)
    return offsets, np.empty(ends[-1], np.int32), np.empty(ends[-1])


def copy_row(rows: Rows, index: int, factor: float, chosen: Rows, state: int) -> float:
    """For kernels: make a multiple of a row the state's. Returns its entry for that state."""
    (offsets, columns, flows), (slots, targets, shares), stays = rows, chosen, 0.0
    slot = np.uint64(slots[2 * state])
    for k in range(np.uint64(offsets[index]), np.uint64(offsets[index + 1])):
        targets[slot], shares[slot] = columns[k], factor * flows[k]
        stays += shares[slot] if columns[k] == state else 0.0
        slot += np.uint64(1)
    slots[2 * state + 1] = slot
    return stays


def typical_reach(chosen: Rows) -> float:
    """How far a chain's longer steps go in its numbering. Elimination's cost grows with that."""
    offsets, columns, _ = chosen
    sample = np.arange(0, offsets[-1], 1 + offsets[-1] // 9973)
    row = np.searchsorted(offsets, sample, "right") - 1
    reach = np.abs(row // 2 - columns[sample])[row % 2 == 0]
    return float(np.quantile(reach, 0.7)) if len(reach) else 0.0
