"""State aggregation: states that share a row of theta."""

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array
from offpac.errors import InputError, brief


def rows_of(groups: ArrayLike | None, mask: Array) -> tuple[Array, Array]:
    """Each state's row of theta, and each row's first state."""
    if groups is None:
        return np.arange(len(mask), dtype=np.uint32), np.arange(len(mask))
    if np.shape(groups) != (len(mask),) or not np.isfinite(groups).all():
        raise InputError(
            f"actor.groups must give a number for each of the {len(mask)} states, "
            f"but got {brief(groups)}."
        )
    _, first, row_of = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) == len(mask):
        return rows_of(None, mask)
    require_shared("available actions", mask, row_of, first)
    return row_of.astype(np.uint32), first


def require_shared(what: str, table: Array, row_of: Array, first: Array) -> None:
    differs = (table != table[first][row_of]).any(1)
    if differs.any():
        state = int(differs.argmax())
        raise InputError(
            f"States in one group must have the same {what}, but those at positions "
            f"{first[row_of[state]]} and {state} do not."
        )
