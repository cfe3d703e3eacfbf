"""Finding the header and the data among the rows of a text file or a worksheet."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import brief
from offpac.formats.tables.cell_texts import decoded, matches, picked
from offpac.formats.tables.column_names import LABELS, NUMBERS, is_total
from offpac.formats.tables.headers import Match, Roles
from offpac.formats.tables.sheet import RawTable, check_length
from offpac.mdp.numerals import readings

HEADER_WITHIN = 200  # rows
MOST_COLUMNS = 16_384
SPACES = " \t\xa0\x1a\0\ufeff"
Row = tuple[int, Sequence[object]]  # its number in the source, and its cells

_RULE = "[-=:_]{3,}"


class HeaderRow(NamedTuple):
    rank: tuple[int, int]  # the higher, the likelier that it is the header
    number: int
    cells: Sequence[object]


def find_header(rows: Iterable[Row], roles: Roles) -> HeaderRow:
    """The first row that lacks the fewest required columns."""
    best = HeaderRow((-len(roles.required), 0), 0, ())
    for number, cells in rows:
        missing = len(roles.missing(cells))
        rank = -missing, min(3, sum(bool(str(name).strip()) for name in cells))
        if rank > best.rank:
            best = HeaderRow(rank, number, cells)
        if not missing and rank[1]:
            break
    return best


def data_rows(
    name: str, unit: str, numbers: Array, match: Match, cells: Mapping[int, pa.ChunkedArray]
) -> RawTable:
    """The table in columns of text, less blank rows, rules, comments and repeated headers.

    Notes and totals below the last row of data are left out too.
    """
    keys = [p[0] for role, p in match.positions.items() if role in ("state", "action", *NUMBERS)]
    doubtful = np.zeros(len(numbers), bool)
    for i in keys:  # a row that is no data leaves one of these blank, or is a rule or a header
        if pa.types.is_dictionary(cells[i].type):
            odd = rf"^[\s\pZ\pC]*({_RULE}|\Q{match.header[i]}\E)?[\s\pZ\pC]*$"
            doubtful |= matches(cells[i], odd)
        else:
            doubtful |= np.asarray(pc.binary_length(cells[i])) == 0
    comments = matches(cells[0], "^# ")
    for i in [i for role, i in match.wanted if role in NUMBERS and comments.any()]:
        doubtful |= comments & ~matches(cells[i], r"^\PL*\d")
    rows, kept = np.flatnonzero(doubtful), np.ones(len(numbers), bool)
    if len(rows):
        part = {i: pc.utf8_trim(decoded(column.take(rows)), SPACES) for i, column in cells.items()}
        kept[rows[_are_dividers(part, match)]] = False
        for row in np.flatnonzero(kept)[::-1][:HEADER_WITHIN]:
            note = _closing_note(int(row), cells, match) if doubtful[row] else None
            if note is None:
                break
            kept[row] = False
            said = name, unit, numbers[row], brief(note)
            logging.getLogger("offpac").info("%s, %s %s is left out as a note: %s.", *said)
    check_length(name, int(kept.sum()))
    columns = {(role, i): cells[i] for role, i in match.wanted}
    if not kept.all():
        rows = np.flatnonzero(kept)
        columns = {key: picked(column, rows) for key, column in columns.items()}
    return RawTable(name, unit, numbers[kept], match, columns)


def _are_dividers(cells: Mapping[int, pa.ChunkedArray], match: Match) -> Array:
    """Which rows are blank, a rule, a comment or the header again."""
    blank = {i: np.asarray(pc.binary_length(column)) == 0 for i, column in cells.items()}
    filled = sum(~each for each in blank.values())
    is_rule = np.all([blank[i] | matches(cells[i], f"^{_RULE}$") for i in cells], 0)
    is_header = np.all(
        [blank[i] | np.asarray(pc.equal(cells[i], match.header[i])) for i in cells], 0
    )
    is_comment = matches(cells[0], "^# ") | (matches(cells[0], "^#") & (filled == 1))
    return np.asarray(is_rule | (is_header & (filled > 1)) | is_comment)


def _closing_note(row: int, cells: Mapping[int, pa.ChunkedArray], match: Match) -> str | None:
    """The text of a row that has one cell, or is a total with no labels, unless it is data."""
    texts = {i: column[row].as_py().strip(SPACES) for i, column in cells.items()}
    filled = [i for i, text in texts.items() if text]
    text = texts[filled[0]]
    labels = {i for role, i in match.wanted if role in LABELS}
    if readings(text) or (
        len(filled) > 1 and not (is_total(text) and labels.isdisjoint(filled[1:]))
    ):
        return None
    if match.header[filled[0]].startswith("offpac_"):  # a saved list may be longer than the table
        return None
    above = decoded(cells[filled[0]][:row])
    return None if pc.any(pc.equal(above, text)).as_py() else str(text)
