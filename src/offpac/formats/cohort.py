"""What health economists write: a table with no action, and `C` for the rest of a row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.cell_texts import decoded
from offpac.formats.tables.sheet import Sheet

ROUGHLY = 0.03  # tells rounded chances from ones that are wrong. Building the model is stricter
ONLY_ACTION = "continue"
_ROUNDING = 1e-12


def without_rests(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Array]:
    """A column of chances with 0 in the cells that are marked `C`, and which those are."""
    column = decoded(column)
    if column.type != pa.string():
        return column, np.zeros(len(column), bool)
    marked = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(["C", "c"]))
    return pc.if_else(marked, "0", column) if pc.any(marked).as_py() else column, np.asarray(marked)


def rests(taken: Array, marks: Array, place: Callable[[int], str]) -> Array:
    """What each distribution's other chances, which sum to `taken`, leave for its `C`.

    `marks` counts each one's cells that are marked, and `place` says where it is.
    """
    for index in np.flatnonzero(marks > 1)[:1]:
        raise InputError(
            f"{place(index)}: {marks[index]} of this state's chances are marked C, but only one "
            "can be the rest. Write the others as numbers."
        )
    for index in np.flatnonzero((marks > 0) & (taken > 1 + _ROUNDING))[:1]:
        raise InputError(
            f"{place(index)}: C is the rest of 1, but this state's other chances already sum to "
            f"{taken[index]:.14g}."
        )
    return np.where(taken < 1 - _ROUNDING, 1 - taken, 0.0)


def chances_of(table: Sheet) -> Array:
    """A long table's probabilities, with NaN for `C`."""
    column, marked = without_rests(table.columns["probability"])
    numbers = replace(table, columns=table.columns | {"probability": column}).numbers("probability")
    return np.where(marked, np.nan, numbers) if marked.any() else numbers


def completed(table: Sheet, chances: Array, group: Array) -> Array:
    """`chances_of` with each `C` worked out. The rows of one distribution share a `group`."""
    marked = np.isnan(chances)
    if not marked.any():
        return chances
    group = pd.factorize(group)[0]
    left = rests(
        *_tally(chances, group),
        lambda index: table.where(np.flatnonzero(marked & (group == index))[-1]),
    )
    return np.where(marked, left[group], chances)


def _tally(chances: Array, group: Array) -> tuple[Array, Array]:
    """Each group's sum of numbers, and how many of its chances are `C`."""
    taken = np.bincount(group, np.nan_to_num(chances))
    return taken, np.bincount(group[np.isnan(chances)], minlength=len(taken))


def with_one_action(table: Sheet) -> Sheet:
    only = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [ONLY_ACTION])
    return replace(table, columns=table.columns | {"action": pa.chunked_array([only])})


def require_no_choice(table: Sheet, chances: Array, group: Array) -> None:
    """Refuse a table with no action in which a state has several whole distributions."""
    group, name = pd.factorize(group)[0], "NAME"
    is_several = _tally(chances, group)[0][group] >= 2 - 2 * ROUGHLY
    for title in table.others:
        codes, texts = table.other(title).texts(title)
        part = pd.factorize(group * len(texts) + codes)[0]
        taken, marks = _tally(chances, part)
        if part.max() > group.max() and ((np.abs(taken - 1) <= ROUGHLY) | (marks == 1)).all():
            firsts = np.unique(part, return_index=True)[1]
            is_several, name = np.bincount(group[firsts])[group] > 1, title
            break

    def rule(row: int) -> str:
        codes, states = table.texts("state")
        return (
            f"there is no column 'action', but the state {brief(states[codes[row]])} has more than "
            f"one set of chances. Say what tells them apart, with --column action={name} or "
            f"columns={{'action': {name!r}}}, or as the period with --column period={name}"
        )

    table.require(~is_several, rule)
