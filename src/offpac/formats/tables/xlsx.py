"""The table in an xlsx workbook, whose cells do not always hold what the sheet shows."""

import contextlib
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import openpyxl
from openpyxl.styles.numbers import BUILTIN_FORMATS_MAX_SIZE
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from offpac.errors import InputError, listing, unknown, warn
from offpac.formats.tables.column_names import NUMBERS
from offpac.formats.tables.headers import SUSPECT, Roles
from offpac.formats.tables.rows import HEADER_WITHIN, MOST_COLUMNS, Body, Header, Row, find_header
from offpac.formats.tables.sheet import RawTable, cell_texts
from offpac.mdp.numerals import is_dash, is_money

_MOST_BYTES = 1_000_000_000  # unpacked
_MONEY_FORMATS = (5, 6, 7, 8, 41, 42, 43, 44)  # the built-in currency and accounting ones
_RECALCULATE = "Open the workbook in a spreadsheet program, recalculate it and save it"


class _Unreadable(str):
    """Stands for a cell that has no usable value, and says why."""


class _Zero(str):
    """A dash in a cell that is formatted as money."""


def _is_for_money(book: openpyxl.Workbook, number_format: int) -> bool:
    if number_format < BUILTIN_FORMATS_MAX_SIZE:
        return number_format in _MONEY_FORMATS
    custom = book._number_formats[number_format - BUILTIN_FORMATS_MAX_SIZE :][:1]
    return any(is_money(text.replace("[$-", "")) for text in custom)  # [$-409] is a locale


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """One pass over a sheet's stored cells.

    openpyxl's own row iterator cannot tell an uncalculated formula from a blank, does not give
    merged cells or hidden rows, and fills in every column up to a row's last formatted one.
    """

    def __init__(self, page: ReadOnlyWorksheet) -> None:
        book = page.parent
        super().__init__(
            page._get_source(),
            page._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        self.formula_columns: set[int] = set()
        self.has_results = False  # whether any formula holds a value other than 0
        self.struck: set[tuple[int, int]] = set()  # the row and position of each such cell
        styles = list(enumerate(book._cell_styles))
        self.struck_styles = {i for i, style in styles if book._fonts[style.fontId].strike}
        self.money_styles = {i for i, style in styles if _is_for_money(book, style.numFmtId)}

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None:
            self.formula_columns.add(cell["column"] - 1)
            self.has_results |= bool(cell["value"])
            if cell["value"] is None and cell["data_type"] != "str":  # "str" is a result of ""
                cell["value"] = _Unreadable(f"a formula with no stored value. {_RECALCULATE}")
        if cell["data_type"] == "e" and cell["value"] is not None:
            cell["value"] = _Unreadable(f"the spreadsheet error {cell['value']}")
        if cell["style_id"] in self.struck_styles and cell["value"] is not None:
            self.struck.add((cell["row"], cell["column"] - 1))
        if cell["style_id"] in self.money_styles and is_dash(str(cell["value"])):
            cell["value"] = _Zero(cell["value"])
        return cell

    def rows(self, width: int, used: set[int] | None = None) -> Iterator[Row]:
        """The rows that hold anything. An unreadable cell outside `used` counts as blank."""
        with self.source:
            for number, cells in self.parse():
                filled = {}
                for cell in cells:
                    position, value = cell["column"] - 1, cell["value"]
                    matters = used is None or position in used or not isinstance(value, _Unreadable)
                    if value is not None and position < width and matters:
                        filled[position] = value
                if filled:
                    length = max(filled) + 1 if used is None else width
                    yield number, [filled.get(position, "") for position in range(length)]


def read_xlsx(path: Path, roles: Roles, sheet: object) -> RawTable:
    with _opened(path) as (pages, settings):
        title, header = _choose_page(str(path), pages, roles, sheet)
        return _read_page(f"{path}, sheet {title!r}", pages[title], header, roles, settings)


def read_pages(path: Path) -> dict[str, list[Row]]:
    """The filled rows of each visible sheet. A cell with no usable value is text that says why."""
    with _opened(path) as (pages, _):
        return {
            title: list(islice(_Parser(page).rows(MOST_COLUMNS), HEADER_WITHIN + MOST_COLUMNS))
            for title, page in pages.items()
            if page.sheet_state == "visible"
        }


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, ReadOnlyWorksheet], bytes]]:
    """The sheets by title, and the workbook's settings."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > _MOST_BYTES:
                raise InputError(f"{path} unpacks to over 1 GB, which is the limit. Use CSV.")
            has_settings = "xl/workbook.xml" in archive.namelist()
            settings = archive.read("xl/workbook.xml") if has_settings else b""
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield {page.title: page for page in book.worksheets}, settings
    except (InputError, Warning):
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise InputError(f"{path} cannot be read as an .xlsx workbook: {error!r}.") from None


def _choose_page(
    name: str, pages: dict[str, ReadOnlyWorksheet], roles: Roles, wanted: object
) -> tuple[str, Header]:
    if wanted is not None and str(wanted) not in pages:
        raise unknown(f"sheet of {name}:", wanted, pages)
    headers = {
        title: find_header(islice(_Parser(pages[title]).rows(MOST_COLUMNS), HEADER_WITHIN), roles)
        for title in (pages if wanted is None else [str(wanted)])
    }
    whole = [t for t, header in headers.items() if roles.score(header.cells) == len(roles.required)]
    if len(whole) > 1:
        raise InputError(
            f"{name} has a table on several sheets: {listing(whole)}. Choose one with "
            "--option sheet=NAME, or sheet=NAME."
        )
    title = max(headers, key=lambda title: headers[title].score)
    return title, headers[title]


def _read_page(
    name: str, page: ReadOnlyWorksheet, header: Header, roles: Roles, settings: bytes
) -> RawTable:
    for position, title in enumerate(header.cells, 1):
        if isinstance(title, _Unreadable):
            warn(f"{name}, row {header.number}: the name of column {position} is {title}.")
    titles = ["" if isinstance(title, _Unreadable) else title for title in header.cells]
    body, parser = Body(name, "row", header._replace(cells=titles), roles), _Parser(page)

    def convert(role: str, cells: list[object], numbers: list[int]) -> list[str]:
        for number, cell in zip(numbers, cells, strict=True):
            if isinstance(cell, _Unreadable) and role != SUSPECT:
                raise InputError(f"{name}, row {number}: the {role} is {cell}.")
        if role in NUMBERS:
            cells = [0 if isinstance(cell, _Zero) else cell for cell in cells]
        return cell_texts(role, cells)

    rows = (row for row in parser.rows(len(titles), body.match.used) if row[0] > header.number)
    body.convert = convert
    body.add_rows(rows)
    table = body.table()
    _refuse_merged_cells(table, parser)
    _warn_of_hidden_rows(table, parser)
    _warn_of_struck_rows(table, parser)
    if parser.formula_columns & body.match.used:
        # XlsxWriter and its like store 0 for each formula, and leave the work to the next opening.
        placeholders = re.search(rb'fullCalcOnLoad="(1|true)"', settings) and not parser.has_results
        if placeholders or re.search(rb'calcOnSave="(0|false)"', settings):
            warn(f"{name}: its formulas were saved without being calculated. {_RECALCULATE}.")
    return table


def _refuse_merged_cells(table: RawTable, parser: _Parser) -> None:
    """A merged range shows its value in every row and column, but only its first cell holds it."""
    used = table.match.used
    for area in parser.merged_cells.mergeCell if parser.merged_cells else ():
        start, stop = np.searchsorted(table.rows, [area.min_row, area.max_row + 1])
        columns = [i for i in sorted(used) if area.min_col <= i + 1 <= area.max_col]
        if start < stop and columns:
            corner = table.rows[stop - 1] == area.min_row and columns[-1] + 1 == area.min_col
            if not corner:
                raise InputError(
                    f"{table.name}: the cells {area.ref} are merged, so only the first holds a "
                    f"value for {table.match.header[columns[0]]!r}. Unmerge them, and fill each."
                )


def _warn_of_struck_rows(table: RawTable, parser: _Parser) -> None:
    used = table.match.used
    struck = [number for number, position in parser.struck if position in used]
    read = np.intersect1d(table.rows, struck).astype(int)
    if len(read):
        warn(
            f"{table.name}, row {read[0]}: {len(read):,} row(s) with struck-through cells are read "
            "like the rest. Delete them if they should not count."
        )


def _warn_of_hidden_rows(table: RawTable, parser: _Parser) -> None:
    styles = parser.row_dimensions.items()
    hidden = [int(number) for number, style in styles if style.get("hidden") in ("1", "true")]
    read = np.intersect1d(table.rows, hidden).astype(int)
    if len(read):
        warn(
            f"{table.name}, row {read[0]}: {len(read):,} hidden or filtered row(s) are read like "
            "the rest. Delete them if they should not count."
        )
