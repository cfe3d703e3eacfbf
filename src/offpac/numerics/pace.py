"""Where a long run pauses."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from offpac.arrays import Array

SLICE_SECONDS = 0.1  # compiled code cannot be interrupted, so it returns this often


class Pace:
    """Learns how many steps fit in a slice."""

    def __init__(self, stride: int) -> None:
        self._stride = stride

    @contextlib.contextmanager
    def slice(self, most: int) -> Iterator[int]:
        """The number of steps to take now, from 1 to `most`."""
        count, began = min(most, self._stride), time.perf_counter()
        yield count
        each = (time.perf_counter() - began + 1e-9) / count
        self._stride = max(1, min(8 * self._stride, int(SLICE_SECONDS / each)))


def log_spaced(last: int, count: int) -> Array:
    """Whole steps from 1 to `last`. The early ones may repeat."""
    return np.asarray(np.geomspace(1, max(last, 1), count).round().clip(max=last))
