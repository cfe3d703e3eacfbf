"""Linear features and traces in the loop. Weights with C columns are flat: entry j C + b.

Dense features list every entry, so runs share lanes. Sparse ones list the active entries, and then
the loop has one lane. Features of pairs have weights with one column, and a row for each action.
"""

from typing import NamedTuple

import numpy as np

from offpac.algorithms.vector import Vector
from offpac.arrays import Array, read_only
from offpac.engine.slots import DENSE_TRACE, WIDTH
from offpac.jit.intrinsics import select
from offpac.jit.lane_arrays import blank_rows, frozen, stretch


class Trace(NamedTuple):
    """`values` has a row for each listed feature. An entry below `least` is dropped.

    A sparse trace lists `active[: length[0]]`, and `places[j] - 1` is where feature j is in it.
    """

    active: Array
    values: Array
    places: Array
    length: Array
    least: float


def every_feature(size: int) -> Array:
    """What dense features list. As a constant, it gives each weight a place that LLVM knows."""
    return read_only(np.arange(size, dtype=np.int64))


def sparse_row(offsets: Array, active: Array, values: Array, row: int, size: int) -> Vector:
    first, count = offsets[row], offsets[row + 1] - offsets[row]
    return Vector(stretch(active, first, count), stretch(values, first, count), size)


def weighted_rows(weights: Array, x: Vector, out: Array) -> Array:
    """The row x . weights, written into `out`."""
    for b in range(len(out)):
        out[b] = 0.0
    for k in range(len(x.active)):
        for b in range(len(out)):
            out[b] += x.values[k] * weights[x.active[k] * len(out) + b]
    return out


def weighted_sum(weights: Array, x: Vector) -> float:
    """x . weights. Unlike `x.dot`, it costs nothing if nobody reads it."""
    total: float = weighted_rows(weights, x, blank_rows(1, 1, WIDTH)[0])[0]
    return total


def add_rows(weights: Array, x: Vector, row: Array) -> None:
    """weights += the outer product of x and `row`."""
    for k in range(len(x.active)):
        for b in range(len(row)):
            weights[x.active[k] * len(row) + b] += x.values[k] * row[b]


def add_trace(weights: Array, z: Vector, factor: float, columns: int) -> None:
    """weights += factor z."""
    for k in range(len(z.active)):
        for b in range(columns):
            weights[z.active[k] * columns + b] += factor * z.values[k * columns + b]


def traced(trace: Trace, decay: float, x: Vector, row: Array) -> Vector:
    """Make z = decay z + the outer product of x and `row`, and return it."""
    columns = len(row)
    if DENSE_TRACE:
        for k in range(len(x.active)):
            for b in range(columns):
                faded = decay * trace.values[k * columns + b]
                kept = select(abs(faded) < trace.least, 0.0, faded)  # subnormal numbers are slow
                trace.values[k * columns + b] = kept + x.values[k] * row[b]
        return Vector(x.active, frozen(trace.values), x.size)
    trace.length[0] = fade(trace, decay, columns)
    return extended(trace, x, row)


def extended(trace: Trace, x: Vector, row: Array) -> Vector:
    """Make z = z + the outer product of x and `row`, and return it."""
    if DENSE_TRACE:
        add_rows(trace.values, x, row)
        return Vector(x.active, frozen(trace.values), x.size)
    columns, length = len(row), trace.length[0]
    for k in range(len(x.active)):
        j = x.active[k]
        if trace.places[j] == 0:
            for b in range(columns):
                trace.values[length * columns + b] = 0.0
            trace.active[length], trace.places[j], length = j, length + 1, length + 1
        for b in range(columns):
            trace.values[(trace.places[j] - 1) * columns + b] += x.values[k] * row[b]
    trace.length[0] = length
    listed = stretch(trace.active, 0, length)
    return Vector(listed, stretch(trace.values, 0, length * columns), x.size)


def fade(trace: Trace, decay: float, columns: int) -> int:
    """Multiply a sparse trace by `decay`, drop what vanishes, and return its new length."""
    length = 0
    for k in range(trace.length[0]):
        j, vanishes = trace.active[k], True
        for b in range(columns):
            faded = decay * trace.values[k * columns + b]
            trace.values[length * columns + b] = faded
            vanishes &= abs(faded) < trace.least
        trace.active[length] = j
        length += not vanishes
        trace.places[j] = 0 if vanishes else length
    return length
