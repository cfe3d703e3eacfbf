"""The table in a CSV, TSV or other delimited text file."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief, warn
from offpac.formats.tables.column_names import FLAGS, LABELS, NUMBERS
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.rows import HEADER_WITHIN, Body, Row, find_header
from offpac.formats.tables.sheet import RawTable, decoded
from offpac.formats.text import open_text

_HEADER_LINES = 40  # that a header with line breaks in its cells may take
_NEIGHBOUR = "neighbour"  # the column after a number's, into which its thousands may spill


def read_delimited(path: Path, roles: Roles) -> RawTable:
    name = str(path)
    with open_text(path) as file:
        head = list(islice(file, HEADER_WITHIN))
        headers = {mark: find_header(_possible_headers(head, mark), roles) for mark in ",;\t| "}
        delimiter = max(headers, key=lambda mark: headers[mark].score - 3 * (mark == " "))
        header = headers[delimiter]
        if not any(header.cells):
            raise InputError(f"{name} is empty.")
        body = Body(name, "line", header, roles)
        wanted, width = body.match.wanted, len(header.cells)
        splittable = []
        if delimiter == ",":
            splittable = [(role, i) for role, i in wanted if role in NUMBERS and i + 1 < width]
        read = {i for _, i in wanted}
        wanted += sorted({(_NEIGHBOUR, i + 1) for _, i in splittable if i + 1 not in read})
        rows = _rows(chain(head[header.number :], file), delimiter, name, header.number, width)
        table = body.gather(rows, wanted)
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


def _rows(lines: Iterable[str], delimiter: str, name: str, first: int, width: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = first + 1
    try:
        for cells in reader:
            last = first + reader.line_num
            if last > number and delimiter != " ":
                inner = (line for cell in cells for line in cell.split("\n")[1:])
                if any(line.count(delimiter) >= max(width - 1, 2) for line in inner):
                    warn(
                        f"{name}, line {number}: a quoted cell runs on to line {last}, over what "
                        "look like rows. Is a quotation mark left open?"
                    )
            yield number, cells
            number = last + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: {error}. Is a quotation mark left open?"
        ) from None


def _matches(column: pa.ChunkedArray, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(decoded(column), pattern), bool)


def _warn_of_split_numbers(table: RawTable, role: str, position: int, ragged: bool) -> None:
    """An unquoted $1,200 is two cells, which no count shows if its row leaves out its last one.

    What shows it is digits in a column that has none elsewhere, or beside money in ragged rows.
    """
    left = table.columns[role, position]
    other, right = next((r, c) for (r, i), c in table.columns.items() if i == position + 1)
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
