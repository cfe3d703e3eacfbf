"""Refusing a number that its own comma has split in two, as an unquoted 1,200 is.

No count of cells shows it if its row leaves out the last cell, which is often a note. What shows
it is digits where they do not belong.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.cell_texts import decoded, matches
from offpac.formats.tables.column_names import NUMBERS, is_unnamed
from offpac.formats.tables.headers import IGNORE, OTHER
from offpac.formats.tables.sheet import RawTable

_HEAD = r"^[-+( ]*\p{Sc}?[-+]?\d{1,3}$"
_THOUSANDS = r"^\d{3}(\.\d+)?[) ]*\p{Sc}?$"
_DECIMALS = r"^\d{1,2}[%) ]*\p{Sc}?$"
_NUMBER = r"^[-+( ]*\p{Sc}?\.?\d[^\pL]*$"


def refuse_split_numbers(
    table: RawTable, cells: Mapping[int, pa.ChunkedArray], lines: Array, is_ragged: bool
) -> None:
    """`cells` are all the file's columns, as typed. It `is_ragged` if some rows are short."""
    match = table.match
    roles = {i: role for role, i in match.wanted}
    for i in [i for i, role in roles.items() if role in NUMBERS and i + 1 in cells]:
        left, right, neighbour = cells[i], cells[i + 1], roles.get(i + 1, IGNORE)
        if neighbour == "next_state" and i + 2 in cells and "state" in match.positions:
            split = _pushed_on(cells[match.positions["state"][0]], right, cells[i + 2])
        elif neighbour in (OTHER, IGNORE, "reward_sd"):
            is_spare = is_unnamed(match.header[i + 1]) and i + 2 not in cells
            split = _stray_digits(left, right, neighbour == IGNORE, is_spare, is_ragged)
        else:
            continue
        if split.any():
            split &= matches(left, _HEAD) & np.isin(lines, table.rows)
        for row in np.flatnonzero(split)[:1]:
            first, second = left[row].as_py(), right[row].as_py()
            raise InputError(
                f"{table.name}, line {lines[row]}: the {roles[i]} could be {brief(first)} or "
                f"{brief(f'{first},{second}')}. If that is one number, it needs quotation marks. "
                f"If {brief(second)} is a cell of its own, put a space before it."
            )


def _pushed_on(
    states: pa.ChunkedArray, following: pa.ChunkedArray, beyond: pa.ChunkedArray
) -> Array:
    """Rows whose next state is three digits and no state, while the cell beyond is a state."""
    split = matches(following, _THOUSANDS)
    if split.any():
        known = decoded(states.unique())
        split[split] = ~np.asarray(pc.is_in(decoded(following.filter(split)), known))
        split[split] = np.asarray(pc.is_in(decoded(beyond.filter(split)), known), bool)
    return split


def _stray_digits(
    left: pa.ChunkedArray, right: pa.ChunkedArray, is_ignored: bool, is_spare: bool, is_ragged: bool
) -> Array:
    """Rows of `right` whose digits may be the end of the number in `left`."""
    thousands = matches(right, _THOUSANDS)
    tails = thousands if is_ignored else thousands | matches(right, _DECIMALS)
    if not tails.any():
        return tails
    numbers, filled = matches(right, _NUMBER), matches(right, r"\S")
    are_few, are_alone = 2 * numbers.sum() <= len(right), (numbers == tails).all()
    has_words = (filled & ~numbers & ~matches(right, r"(?i)^\s*(n/?a|nan|null|none|-)\s*$")).any()
    if (are_few and has_words) or (is_spare and are_alone):
        return tails
    is_money = matches(left, r"\p{Sc}") & (numbers == thousands).all() & (not is_ignored)
    return np.asarray(thousands & (is_ragged | is_money | (are_few & matches(right, "^0"))))
