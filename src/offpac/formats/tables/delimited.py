"""The table in a CSV, TSV or other delimited text file, which PyArrow parses.

PyArrow reads rows of one width. It hands back the others, which are parsed again at their own.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.formats.tables.cell_texts import matches, picked
from offpac.formats.tables.column_names import FLAGS, LABELS, NUMBERS
from offpac.formats.tables.data_rows import (
    HEADER_WITHIN,
    MOST_COLUMNS,
    HeaderRow,
    data_rows,
    find_header,
)
from offpac.formats.tables.headers import Match, Roles
from offpac.formats.tables.sheet import FileOptions, RawTable
from offpac.formats.tables.split_numbers import refuse_split_numbers
from offpac.formats.text import read_text
from offpac.mdp.numerals import readings

_BLOCK = 1 << 24  # bytes, and so the longest row
_CODED = pa.dictionary(pa.int32(), pa.string())
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_OPEN = "Is a quotation mark left open?"
Piece = tuple[Array, pa.Table]  # rows of one width, and the place of each among all the rows


def read_delimited(path: Path, roles: Roles, options: FileOptions) -> RawTable:
    name, text = str(path), read_text(path, options.encoding)
    head = text[: _after_lines(text, HEADER_WITHIN)]
    mark, header, rows = _find_layout(name, head, roles)
    above = header.number + sum(cell.count("\n") for row in rows[: header.number] for cell in row)
    where = f"{name}, line {above}"
    if not roles.suffices(header.cells):
        _refuse_open_quotes(name, rows)
    titles = rows[header.number - 1]
    titles = titles[1:] if mark == " " and titles[0] == "#" else titles  # as NumPy writes them
    below = [row for row in rows[header.number :] if sum(map(bool, row)) > 1]
    is_quoted = head.startswith('"', _after_lines(head, above))
    if _has_row_names(roles.match(titles, where), below, mark, is_quoted):
        titles = ["", *titles]
    match = roles.match(titles, where)

    text = text[_after_lines(text, above) :]
    has_quotes, content = '"' in text, _in_arrow(_unpadded(text, mark))
    del text
    coded = {i for role, i in match.wanted if role in (*LABELS, *FLAGS)}
    pieces = _parse(name, content, mark, mode(map(len, below or [titles])), coded)
    del content
    lines = _line_numbers(name, pieces, above, mark, match, has_quotes)
    short = [places for places, piece in pieces if piece.num_columns < len(titles)]
    cells = _aligned(name, pieces, lines, len(titles), coded)
    del pieces
    trimmed = {i: column if i in coded else _trimmed(column) for i, column in cells.items()}
    table = data_rows(name, "line", lines, match, trimmed)
    if mark == ",":
        is_ragged = any(np.isin(lines[places], table.rows).any() for places in short)
        refuse_split_numbers(table, cells, lines, is_ragged)
    del cells, trimmed
    pa.default_memory_pool().release_unused()
    return table._replace(usual_decimal=None if mark == ";" else ".")


def _after_lines(text: str, count: int) -> int:
    """Where the text goes on after its first lines."""
    end = 0
    for _ in range(count):
        end = text.find("\n", end) + 1 or len(text)
    return end


def _unpadded(text: str, mark: str) -> str:
    """Without the spaces that align columns, or that stand before a quoted cell."""
    if mark == " ":
        return re.sub(rf"(?m)({_QUOTED})|^ +| (?= |$)", r"\1", text)
    if '"' in text and re.search(f'[{mark}] +"', text):
        return re.sub(rf"(?m)(?:^|(?<=[{mark}])) *({_QUOTED})", r"\1", text)
    return text


def _in_arrow(text: str) -> pa.Buffer:
    """The text in memory that Arrow owns.

    Arrow's reading thread may be the last to let go of its input. To free one of Python's buffers
    it must take Python's lock, and asking for that while Python exits aborts the process.
    """
    starts = range(0, len(text), _BLOCK)  # by parts, so that a large text is held only twice
    buffer = pa.allocate_buffer(sum(len(text[i : i + _BLOCK].encode()) for i in starts))
    with pa.FixedSizeBufferWriter(buffer) as writer:
        for i in starts:
            writer.write(text[i : i + _BLOCK].encode())
    return buffer


def _parse(
    name: str, content: pa.Buffer, mark: str, width: int, coded: Collection[int] = ()
) -> list[Piece]:
    """All the rows, as text. Most should have `width` cells. The columns in `coded` repeat."""
    if width > MOST_COLUMNS:
        raise InputError(f"{name} has a row of {width:,} cells, past the limit {MOST_COLUMNS:,}.")
    if not content.size:
        return []
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    types = {str(i): _CODED if i in coded else pa.string() for i in range(width)}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=_BLOCK, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{name} cannot be read as a table: {error}. {_OPEN}") from None
    aside = [place for rows in others.values() for place in rows]
    pieces = [(np.delete(np.arange(len(table) + len(aside), dtype=np.int32), aside), table)]
    for size, rows in others.items():
        ((_, piece),) = _parse(name, _in_arrow("\n".join(rows.values())), mark, size, coded)
        pieces.append((np.array(list(rows), np.int32), piece))
    return [(places, piece) for places, piece in pieces if len(places)]


def _find_layout(name: str, head: str, roles: Roles) -> tuple[str, HeaderRow, list[list[str]]]:
    """The separator under which a row best names the columns, that row, and all the first rows."""
    layouts = []
    for mark in [mark for mark in ",;\t| " if mark in head or mark == ","]:
        pieces = _parse(name, _in_arrow(_unpadded(head, mark)), mark, 1)
        found = {
            place: list(cells)
            for places, piece in pieces
            for place, *cells in zip(places, *piece.to_pydict().values(), strict=True)
        }
        rows = [found[place] for place in range(len(found))]
        header = find_header(enumerate(rows, 1), roles)
        layouts.append(((header.rank[0], mark != " ", header.rank[1]), mark, header, rows))
        if roles.suffices(header.cells) and (roles.required or len(header.cells) > 1):
            break
    _, mark, header, rows = max(layouts, key=lambda layout: layout[0])
    if not any(header.cells):
        raise InputError(f"{name} is empty.")
    return mark, header, rows


def _refuse_open_quotes(name: str, rows: list[list[str]]) -> None:
    """A title that opens a quotation takes in the header."""
    if rows[-1][-1].count("\n") > 1:
        raise InputError(f"{name}, line {len(rows)}: a quoted cell never ends. {_OPEN}")


def _has_row_names(match: Match, rows: list[list[str]], mark: str, is_quoted: bool) -> bool:
    """Whether each row starts with a name that has no heading, as R writes them.

    The extra cell could instead be the last one, or come from a comma in each row's number. Where
    the numbers allow either, the names must be R's own: quoted, or counting from 1.
    """
    if not rows or any(len(row) != len(match.header) + 1 or not row[-1].strip() for row in rows):
        return False
    if "state" in match.positions and len({row[0] for row in rows}) < len(rows):
        return False
    numbers = [i for role, i in match.wanted if role in NUMBERS]
    fits = [all(readings(row[i + shift]) for row in rows for i in numbers) for shift in (0, 1)]
    are_counted = mark != "," and all(row[0] == str(n) for n, row in enumerate(rows, 1))
    return (is_quoted or are_counted) if fits[0] == fits[1] else fits[1]


def _line_numbers(
    name: str, pieces: list[Piece], above: int, mark: str, match: Match, has_quotes: bool
) -> Array:
    """The line on which each row starts. A cell may have several, but none that is a row."""
    heights = np.ones(sum(len(places) for places, _ in pieces), np.int32)
    swallowing = []
    needed = max(
        (i for own in match.positions.values() for i in own), default=len(match.header) - 1
    )
    for places, piece in pieces if has_quotes else ():
        for column in piece.columns:
            texts = (getattr(chunk, "dictionary", chunk).buffers()[2] for chunk in column.chunks)
            if not any(b"\n" in bytes(text or b"") for text in texts):
                continue
            for row in np.flatnonzero(matches(column, "\n")):
                inner = [line.split(mark) for line in column[row].as_py().split("\n")[1:]]
                heights[places[row]] += len(inner)
                if any(len(cells) > needed and any(map(readings, cells)) for cells in inner):
                    swallowing.append(places[row])
    lines = np.cumsum(heights, dtype=np.int32) - heights + np.int32(above + 1)
    if swallowing and mark != " ":
        raise InputError(
            f"{name}, line {lines[min(swallowing)]}: a quoted cell runs on over what look like "
            f"rows. {_OPEN}"
        )
    return lines


def _aligned(
    name: str, pieces: list[Piece], lines: Array, width: int, coded: Collection[int]
) -> dict[int, pa.ChunkedArray]:
    """The header's columns in the file's order. Short rows are padded, and long ones refused."""
    chunks: dict[int, list[pa.Array]] = {i: [] for i in range(width)}
    for places, piece in pieces:
        for column in piece.columns[width:]:
            spills = matches(column, r"\S") & ~matches(piece[0], "^# ")
            if spills.any():
                raise InputError(
                    f"{name}, line {lines[places[spills.argmax()]]}: it has {piece.num_columns} "
                    f"cells, but the header has {width}. A cell that holds the separator, such as "
                    "a decimal comma, needs quotation marks. Row names need a heading."
                )
        for i in chunks:
            if i < piece.num_columns:
                chunks[i] += piece[i].chunks
            else:
                blank = pa.repeat("", len(piece))
                chunks[i].append(blank.dictionary_encode() if i in coded else blank)
    columns = {
        i: pa.chunked_array(chunks[i], _CODED if i in coded else pa.string()) for i in chunks
    }
    places = np.concatenate([np.zeros(0, np.int32), *(places for places, _ in pieces)])
    if (places[1:] < places[:-1]).any():
        order = np.argsort(places, kind="stable")
        columns = {i: picked(column, order) for i, column in columns.items()}
    return columns


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    has_spaces = any(b" " in bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return pc.ascii_trim(column, " ") if has_spaces else column
