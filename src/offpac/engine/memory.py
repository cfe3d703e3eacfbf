"""The arrays that a run keeps besides its records: parts' tables, weights and traces."""

import math
from typing import NamedTuple

from offpac.algorithms.part import Table
from offpac.errors import InputError
from offpac.jit.lane_struct import Field
from offpac.mdp.features import MOST_WEIGHTS, Features

BUFFER = "replay.buffer"
LEAST_ROOM = 1024  # the rows that the replay buffer starts with, and grows by
_FEW = 16  # features, for which leaving out the zeros saves nothing
_MOST_DENSE = 64
_MOST_RESIDENT = 512  # weights


class Memory(NamedTuple):
    """One array for each run. None in `axes` stands for the number of states.

    `field` points at it. If it has a `resident` field too, the loop works on a copy in there,
    which has the lanes side by side. The engine's own arrays are flat, and `hidden` from users
    unless they are weights.
    """

    field: str
    axes: tuple[int | None, ...]
    fill: float = 0.0
    dtype: str = "float64"
    resident: str = ""
    hidden: bool = False
    capacity: int = 0  # of the replay buffer, whose None is its rows: one more at each step

    def shape(self, n_states: int) -> tuple[int, ...]:
        """At the start."""
        rows = min(LEAST_ROOM, self.capacity) or n_states
        return tuple(rows if length is None else length for length in self.axes)

    def entries(self, n_states: int) -> int:
        """Once it is full, where that is known."""
        rows, *others = self.shape(n_states)
        return (self.capacity or rows) * math.prod(others)

    def fields(self) -> dict[str, Field]:
        fields = {self.field: Field(self.dtype, self.axes, is_view=True, writable=True)}
        if self.resident:
            fields[self.resident] = Field(shape=self.axes, writable=True)
        return fields

    def moves(self) -> tuple[list[str], list[str]]:
        """The code that copies it into its resident field, and that which copies it back."""
        if not self.resident:
            return [], []
        loop, ends = f"    for k in range({self.axes[0]}):", (self.resident, self.field)
        inner, outer = (f"run.{name}[k]" for name in ends)
        return [f"{loop} {inner} = {outer}"], [f"{loop} {outer} = {inner}"]


def is_dense(features: Features, n_actions: int) -> bool:
    """Whether the loop treats every feature as active, which lets runs share vector lanes."""
    share = len(features.values) / (features.size * (len(features.offsets) - 1))
    small = features.size <= _FEW or (features.size <= _MOST_DENSE and share >= 0.25)
    return small and features.size * n_actions <= _MOST_RESIDENT and not features.tiles


def axes_of(
    name: str, table: Table, shape: tuple[int, int], features: Features | None
) -> tuple[int | None, ...]:
    """A declared table's lengths, for a problem of this shape (S, A)."""
    known = {"state": None, "action": shape[1], "feature": features.size if features else None}
    axes = tuple(known[axis] if isinstance(axis, str) else axis for axis in table.axes)
    size = math.prod(shape[0] if length is None else length for length in axes)
    if size > max(2 * MOST_WEIGHTS, math.prod(shape)):
        raise InputError(
            f"The table {name} would have {size:,} entries, past the limit of {2 * MOST_WEIGHTS:,}."
        )
    return axes
