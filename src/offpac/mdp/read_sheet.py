"""Finding the table in a CSV, TSV, xlsx or Parquet file, or in a DataFrame."""

import csv
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offpac.errors import InputError, brief, listing, unknown, warn
from offpac.mdp.building import MAX_OUTCOMES
from offpac.mdp.headers import NUMBERS, Roles
from offpac.mdp.sheet import Sheet, decoded, label_text
from offpac.mdp.text import open_text, require_file

_HEADER_WITHIN = 200  # rows
_CHUNK = 20_000
_LABELS = "state", "action", "next_state", "episode", "terminated", "truncated"  # these repeat
_MOST_XLSX_BYTES = 1_000_000_000  # unpacked
_DECIMALS = {"point": ".", ".": ".", "comma": ",", ",": ",", None: None}
Row = tuple[int, Sequence[Any]]  # its number in the source, and its cells


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns") and hasattr(source, "iloc")


def read_sheet(source: Any, roles: Roles, sheet: Any = None, decimal: str | None = None) -> Sheet:
    """The columns that have a role. The file's content, not its name, says what kind it is."""
    if decimal not in _DECIMALS:
        raise unknown("decimal mark", decimal, ["point", "comma"])
    if is_frame(source):
        fields = _from_frame(source, roles)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a file's path or a DataFrame, but got {brief(source)}.")
    else:
        require_file(path := Path(source).expanduser())
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PK\x03\x04":
            fields = _from_xlsx(path, roles, sheet)
        elif sheet is not None:
            raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
        else:
            fields = _from_parquet(path, roles) if magic == b"PAR1" else _from_text(path, roles)
    table = Sheet(**fields, decimal=_DECIMALS[decimal])
    if not len(table):
        raise InputError(f"{table.name} has a header, but no rows.")
    return table


def _from_frame(frame: Any, roles: Roles) -> dict[str, Any]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = {}
    for role, position in roles.match(list(frame.columns), "DataFrame").items():
        series = frame.iloc[:, position]
        try:
            columns[role] = _simple(pa.chunked_array(pa.table({"c": series})["c"]))
        except (pa.ArrowException, TypeError, OverflowError):  # mixed types, or tuples
            cells = series.astype(object).where(series.notna(), None)
            columns[role] = pa.chunked_array([_as_texts(role, cells)], pa.string())
    filled = np.flatnonzero(frame.notna().any(axis=1))
    if len(filled) < len(frame):
        columns = {role: column.take(filled) for role, column in columns.items()}
    return {"name": "DataFrame", "columns": columns, "rows": filled, "unit": "row"}


def _simple(column: Any) -> Any:
    """A column in one of the types that `Sheet` reads."""
    column = decoded(column)
    if pa.types.is_nested(column.type):
        texts = [None if cell is None else str(tuple(cell)) for cell in column.to_pylist()]
        return pa.chunked_array([pa.array(texts, pa.string())])
    textual = (
        pa.types.is_large_string,
        pa.types.is_string_view,
        pa.types.is_null,
        pa.types.is_binary,
    )
    return column.cast(pa.string()) if any(test(column.type) for test in textual) else column


def _from_parquet(path: Path, roles: Roles) -> dict[str, Any]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        header = file.schema_arrow.names
        positions = roles.match(header, str(path))
        _check_length(str(path), file.metadata.num_rows)
        columns = {role: _simple(file.read([header[i]]).column(0)) for role, i in positions.items()}
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file: {error}") from None
    rows = np.arange(1, file.metadata.num_rows + 1, dtype=np.int32)
    return {"name": str(path), "columns": columns, "rows": rows, "unit": "row"}


def _check_length(name: str, count: int) -> None:
    if count > MAX_OUTCOMES:
        raise InputError(f"{name} is too large: the limit is {MAX_OUTCOMES:,} rows.")


def _find_header(rows: Iterable[Row], roles: Roles) -> tuple[int, int, Sequence[Any]]:
    """The score, number and cells of the first row that names the most required columns."""
    best: tuple[tuple[int, int], int, Sequence[Any]] = (-1, 0), 0, ()
    for number, cells in islice(rows, _HEADER_WITHIN):
        names = ["" if cell is None else cell for cell in cells[:2000]]
        rank = roles.score(names), min(3, sum(bool(str(name).strip()) for name in names))
        if rank > best[0]:
            best = rank, number, names
        if rank[0] == len(roles.required):
            break
    return 4 * best[0][0] + best[0][1], best[1], best[2]


def _csv_rows(lines: Iterable[str], delimiter: str, name: str, first: int = 0) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = first + 1
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: {error}. Is a quotation mark left open?"
        ) from None


def _from_text(path: Path, roles: Roles) -> dict[str, Any]:
    name = str(path)
    with open_text(path) as file:
        head = list(islice(file, _HEADER_WITHIN))

        def header_under(delimiter: str) -> tuple[int, int, Sequence[Any]]:
            split = (next(_csv_rows([line[:100_000]], delimiter, name)) for line in head)
            return _find_header(((n, cells) for n, (_, cells) in enumerate(split, 1)), roles)

        headers = {delimiter: header_under(delimiter) for delimiter in ",;\t| "}
        delimiter = max(headers, key=lambda d: headers[d][0] - 3 * (d == " "))
        _, number, header = headers[delimiter]
        if not any(header):
            raise InputError(f"{name} is empty.")
        rows = _csv_rows(chain(head[number:], file), delimiter, name, number)
        fields = _gather(name, "line", number, header, rows, roles, lambda _, cells: cells)
    return fields | {"usual_decimal": None if delimiter == ";" else "."}


def _as_texts(role: str, cells: Iterable[Any]) -> list[str]:
    """A real number is written with an exponent, so that it cannot be misread as typed text."""
    numeric = role in NUMBERS or role == "offpac_start"
    return [f"{c:.17e}" if numeric and isinstance(c, float) else label_text(c) for c in cells]


def _from_xlsx(path: Path, roles: Roles, wanted: Any) -> dict[str, Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > _MOST_XLSX_BYTES:
                raise InputError(f"{path} unpacks to over 1 GB, which is the limit. Use CSV.")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return _from_book(
                str(path), {page.title: page for page in book.worksheets}, roles, wanted
            )
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise InputError(f"{path} cannot be read as an .xlsx workbook: {error!r}.") from None


def _from_book(name: str, pages: dict[str, Any], roles: Roles, wanted: Any) -> dict[str, Any]:
    def rows(title: str) -> Iterator[Row]:
        pages[title].reset_dimensions()  # some programs write the wrong size
        for number, cells in enumerate(pages[title].iter_rows(values_only=True), 1):
            yield number, ["" if cell is None else cell for cell in cells]

    if wanted is not None and str(wanted) not in pages:
        raise unknown(f"sheet of {name}:", wanted, pages)
    headers = {
        t: _find_header(rows(t), roles) for t in (pages if wanted is None else [str(wanted)])
    }
    whole = [
        t for t, (_, _, header) in headers.items() if roles.score(header) == len(roles.required)
    ]
    if len(whole) > 1:
        raise InputError(
            f"{name} has a table on several sheets: {listing(whole)}. Choose one with "
            "--option sheet=NAME, or sheet=NAME."
        )
    title = max(headers, key=lambda t: headers[t][0])
    _, number, header = headers[title]
    body = (row for row in rows(title) if row[0] > number)
    return _gather(f"{name}, sheet {title!r}", "row", number, header, body, roles, _as_texts)


def _gather(
    name: str,
    unit: str,
    header_number: int,
    header: Sequence[Any],
    rows: Iterator[Row],
    roles: Roles,
    convert: Callable[[str, Any], Any],
) -> dict[str, Any]:
    positions = roles.match(header, f"{name}, {unit} {header_number}")
    pieces: dict[str, list[Any]] = {role: [] for role in positions}
    numbers, body = [np.zeros(0, np.int32)], _body(f"{name}, {unit}", header, rows, positions)
    pick = itemgetter(*positions.values())
    while True:
        places, flat = [], list[Any]()  # keeping the rows' own lists would wake the collector
        for number, cells in islice(body, _CHUNK):
            places.append(number)
            flat += pick(cells)
        numbers.append(np.array(places, np.int32))
        _check_length(name, (len(numbers) - 2) * _CHUNK + len(places))
        for index, role in enumerate(positions):
            texts = pa.array(convert(role, flat[index :: len(positions)]), pa.string())
            pieces[role].append(texts.dictionary_encode() if role in _LABELS else texts)
        if len(places) < _CHUNK:
            break
    columns = {role: pa.chunked_array(arrays) for role, arrays in pieces.items()}
    return {"name": name, "columns": columns, "rows": np.concatenate(numbers), "unit": unit}


def _body(
    place: str, header: Sequence[Any], rows: Iterator[Row], positions: dict[str, int]
) -> Iterator[Row]:
    """Data rows, padded to the header's width, without blank rows, comments and closing notes."""
    width, first, second = len(header), positions["state"], positions["action"]
    named = max(i + 1 for i, title in enumerate(header) if str(title).strip())
    notes: list[Row] = []
    for number, cells in rows:
        usual = len(cells) == width == named and cells[first] != header[first]
        if not (usual and str(cells[first]).strip() and str(cells[second]).strip()):
            filled = [text for cell in cells if (text := str(cell).strip(" \t\xa0\x1a\0\ufeff"))]
            repeated = filled == [text for title in header if (text := str(title).strip())]
            comment = filled and filled[0].startswith("# ")
            if (
                not filled
                or repeated
                or comment
                or all(re.fullmatch("[-=:_]{3,}", t) for t in filled)
            ):
                continue
            if (
                any(str(cell).strip() for cell in cells[named:])
                and filled[1:]
                and len(cells) > width
            ):
                raise InputError(
                    f"{place} {number}: it has {len(cells)} cells, but the header has {named}. A "
                    "cell that holds the separator, such as a decimal comma, needs quotation marks."
                )
            cells = [*cells, *[""] * (width - len(cells))]
            if len(filled) == 1 and "\n" not in filled[0] and "offpac_format" not in positions:
                notes += [] if filled[0].startswith("#") else [(number, cells)]
                continue
        if notes:  # they were not at the end, so they are broken rows
            yield from notes
            notes = []
        yield number, cells
    for number, cells in notes:
        warn(f"{place} {number} is ignored as a note: {brief(''.join(map(str, cells)).strip())}.")
