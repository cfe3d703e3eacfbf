"""The table in a CSV, TSV or other delimited text file.

PyArrow parses the body, a block of lines at a time. It needs a rectangle and reports no line
numbers, so a block with a note, a ragged row or a cell of several lines is gone through row by row.
"""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from offpac.arrays import Array
from offpac.errors import InputError, brief, warn
from offpac.formats.tables.column_names import FLAGS, LABELS, NUMBERS
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.rows import HEADER_WITHIN, Body, Row, find_header
from offpac.formats.tables.sheet import RawTable, decoded
from offpac.formats.text import open_text

_HEADER_LINES = 40  # that a header with line breaks in its cells may take
_BLOCK = 1 << 22  # characters
_REPEATING = pa.dictionary(pa.int32(), pa.string())
_NEIGHBOUR = "neighbour"  # the column after a number's, into which its thousands may spill


def read_delimited(path: Path, roles: Roles, encoding: str | None = None) -> RawTable:
    name = str(path)
    with open_text(path, encoding) as file:
        head = list(islice(file, HEADER_WITHIN))
        headers = {mark: find_header(_possible_headers(head, mark), roles) for mark in ",;\t| "}
        delimiter = max(headers, key=lambda mark: headers[mark].score - 3 * (mark == " "))
        header = headers[delimiter]
        if not any(header.cells):
            raise InputError(f"{name} is empty.")
        body = Body(name, "line", header, roles)
        wanted, width = body.wanted, len(header.cells)
        splittable = []
        if delimiter == ",":
            splittable = [(role, i) for role, i in wanted if role in NUMBERS and i + 1 < width]
        read = {i for _, i in wanted}
        body.wanted += sorted({(_NEIGHBOUR, i + 1) for _, i in splittable if i + 1 not in read})
        _read_body(body, "".join(head[header.number :]), file, delimiter, header.number)
    table = body.table()
    if not len(table.rows):
        return table
    for role, position in splittable:
        _warn_of_split_numbers(table, role, position, body.has_short_rows)
    return table._replace(usual_decimal=None if delimiter == ";" else ".")


def _possible_headers(head: list[str], delimiter: str) -> Iterator[Row]:
    """The row that starts on each line, numbered by its last line.

    Each is parsed afresh, so that a stray quotation mark in a title cannot swallow the header.
    """
    for index, line in enumerate(head):
        lines = [line[:100_000]]
        if line.count('"') % 2:
            more = lines + head[index + 1 : index + _HEADER_LINES]
            reader = csv.reader(more, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
            except csv.Error:
                pass  # the quotation mark is never closed, so the line stands alone
            else:
                yield index + reader.line_num, cells
        yield index + 1, next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _read_body(body: Body, begun: str, file: IO[str], delimiter: str, done: int) -> None:
    """Read the text `begun`, which follows line number `done`, and then the rest of the file."""
    block = begun + file.read(_BLOCK) + file.readline()
    while block:
        columns = _rectangle(body, block, delimiter)
        if columns is None:
            lines = io.StringIO(block, newline="").readlines()
            done = _add_by_row(body, lines, file, delimiter, done)
        else:
            count = len(next(iter(columns.values())))
            body.add_columns(np.arange(done + 1, done + count + 1, dtype=np.int32), columns)
            done += count
        block = file.read(_BLOCK) + file.readline()


def _rectangle(body: Body, block: str, delimiter: str) -> dict[int, pa.Array] | None:
    """The needed columns by position, if each of the block's lines is one full row of data."""
    quoted = '"' in block
    if delimiter == " " or not body.match.header[-1] or (quoted and ' "' in block):
        return None  # PyArrow does not skip the spaces before a cell
    names = [str(position) for position in range(len(body.header))]
    needed = sorted({position for _, position in body.wanted}.union(body.sampled))
    types = dict.fromkeys(names, pa.string())
    if quoted:  # a blank row, which is swallowed if the block ends inside quotation marks
        block += "" if block.endswith(("\n", "\r")) else "\n"
        block += delimiter * (len(names) - 1) + "\n"
    else:
        types |= {names[i]: _REPEATING for role, i in body.wanted if role in LABELS + FLAGS}
    content = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=[names[i] for i in needed], check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted:
        if len(table) != _count_lines(content):
            return None
        table = table[:-1]
    columns = {i: _unindented(table[names[i]]) for i in needed}
    doubtful = np.zeros(len(table), bool)  # rows that may be blank, or repeat the header
    for role in body.match.positions.keys() & {"state", "action"}:
        position = body.match.positions[role][0]
        column = columns[position] = columns[position].dictionary_encode()
        odd = pc.is_in(
            pc.utf8_trim_whitespace(column.dictionary), pa.array(["", body.match.header[position]])
        )
        if odd.true_count:
            doubtful |= np.asarray(odd)[column.indices.to_numpy()]
    lines = content.splitlines() if doubtful.any() else []
    texts = (lines[row].decode() for row in np.flatnonzero(doubtful))
    rows = csv.reader(texts, delimiter=delimiter)
    return columns if all(len(body.content(cells)) > 1 for cells in rows) else None


def _unindented(column: pa.ChunkedArray) -> pa.Array:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    texts = cells.dictionary if cells.type == _REPEATING else cells
    if b" " in bytes(texts.buffers()[2] or b"") and pc.any(pc.starts_with(texts, " ")).as_py():
        return pc.ascii_ltrim(decoded(cells), " ")
    return cells


def _count_lines(content: bytes) -> int:
    returns = content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else 0
    return content.count(b"\n") + returns


def _add_by_row(body: Body, lines: list[str], file: IO[str], delimiter: str, done: int) -> int:
    """Add the rows that start in `lines`, and return the number of the last line that they took."""
    reader = csv.reader(chain(lines, file), delimiter=delimiter, skipinitialspace=True)

    def rows() -> Iterator[Row]:
        while reader.line_num < len(lines):
            number = done + reader.line_num + 1
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"{body.name}, line {number}: {error}. Is a quotation mark left open?"
                ) from None
            last = done + reader.line_num
            if last > number and delimiter != " ":
                inner = (line for cell in cells for line in cell.split("\n")[1:])
                if any(line.count(delimiter) >= max(len(body.header) - 1, 2) for line in inner):
                    warn(
                        f"{body.name}, line {number}: a quoted cell runs on to line {last}, over "
                        "what look like rows. Is a quotation mark left open?"
                    )
            yield number, cells

    body.add_rows(rows())
    return done + reader.line_num


def _matches(column: pa.ChunkedArray, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(decoded(column), pattern), bool)


def _bytes_of(column: pa.ChunkedArray) -> Iterator[bytes]:
    """The texts of each chunk run together, which is far quicker to search than cell by cell."""
    return (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)


def _warn_of_split_numbers(table: RawTable, role: str, position: int, ragged: bool) -> None:
    """An unquoted $1,200 is two cells, which no count shows if its row leaves out its last one.

    What shows it is digits in a column that has none elsewhere, or beside money in ragged rows.
    """
    left = table.columns[role, position]
    other, right = next((r, c) for (r, i), c in table.columns.items() if i == position + 1)
    money = np.zeros(len(left), bool)
    if any(b"$" in text or not text.isascii() for text in _bytes_of(left)):
        money = _matches(left, r"^[-+( ]*\p{Sc}[-+( ]*[1-9]\d{0,2}$")
    is_label = other in LABELS or other in FLAGS  # where a stray number is told by other checks
    if is_label and not money.any():
        return
    thousands = _matches(right, r"^\d{3}(\.\d+)?[) ]*\p{Sc}?$")
    split = money & thousands
    if not is_label:
        loose = ragged or not table.match.header[position + 1]
        tail = thousands
        if loose and other not in NUMBERS and not split.any():  # the comma may be a decimal one
            tail = _matches(right, r"^\d+(\.\d+)?[%) ]*\p{Sc}?$")
        if tail.any() and (loose or _matches(right, r"^\pL").any()):
            split |= tail & _matches(left, r"^[-+( ]*\p{Sc}?[-+]?\d{1,3}$")
    if split.any() and _matches(right, r"^[-+( ]*\p{Sc}?\.?\d")[~split].any():
        split &= money & thousands & (ragged | _matches(right, "^0"))
    if split.any():
        row = int(split.argmax())
        read, whole = left[row].as_py(), f"{left[row].as_py()},{right[row].as_py()}"
        warn(
            f"{table.name}, line {table.rows[row]}: the {role} is read as {brief(read)}. If "
            f"{brief(whole)} is one number, it needs quotation marks."
        )
