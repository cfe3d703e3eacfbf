"""The tables in an xlsx workbook, whose cells do not always hold what the sheet shows."""

import contextlib
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice, repeat
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.errors import InputError, listing, unknown, warn
from offpac.formats.tables.cell_texts import UNREADABLE, cell_texts, decoded
from offpac.formats.tables.column_names import FLAGS, LABELS
from offpac.formats.tables.data_rows import HEADER_WITHIN, Row, data_rows, find_header
from offpac.formats.tables.headers import OTHER, Roles
from offpac.formats.tables.sheet import FileOptions, RawTable
from offpac.mdp.numerals import is_dash, is_money, readings

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

_MOST_BYTES = 1_000_000_000  # unpacked
_CHUNK = 20_000  # rows
_UNCALCULATED = (
    f"{UNREADABLE}a formula that was saved without being calculated. Open the workbook in a "
    "spreadsheet program, recalculate it and save it"
)
_STRUCK = f"{UNREADABLE}struck through. Delete it if it should not count, or else clear its format"
_Area = tuple[str, tuple[int, int, int, int]]  # A1:B2, and its left, top, right and bottom


class _Markup(NamedTuple):
    """What a sheet's XML says that openpyxl leaves out when it reads a row at a time."""

    has_formulas: bool
    merged: list[str]  # ranges, such as A1:B2
    hidden: list[int]  # rows


class Workbook:
    """The sheets of an open workbook."""

    def __init__(self, path: Path, file: IO[bytes], archive: zipfile.ZipFile) -> None:
        import openpyxl  # which is slow to import

        self.name, self._archive = str(path), archive
        self._formulas = cache(partial(openpyxl.load_workbook, file, read_only=True))
        self._values = openpyxl.load_workbook(file, read_only=True, data_only=True)
        self.titles: list[str] = [page.title for page in self._values.worksheets]
        parts = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
        settings = b"".join(map(archive.read, parts))
        # XlsxWriter and its like store 0 for each formula, and leave the work to the next opening.
        self._has_placeholders = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
        self._is_stale = bool(re.search(rb'calcOnSave="(0|false)"', settings))
        self._markups: dict[str, _Markup] = {}

    def place(self, title: str) -> str:
        return f"{self.name}, sheet {title!r}"

    def is_visible(self, title: str) -> bool:
        return bool(self._values[title].sheet_state == "visible")

    def markup(self, title: str) -> _Markup:
        if title not in self._markups:
            xml = self._archive.read(self._values[title]._worksheet_path)
            hidden = re.findall(rb'[<:]row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"', xml)
            self._markups[title] = _Markup(
                has_formulas=bool(re.search(rb"<(\w+:)?f[ >/]", xml)),
                merged=[area.decode() for area in re.findall(rb'mergeCell ref="([^"]+)"', xml)],
                hidden=list(map(int, hidden)),
            )
        return self._markups[title]

    def rows(self, title: str, width: int | None = None, last: int | None = None) -> Iterator[Row]:
        """The rows that hold anything. A cell with no usable value is text that says why."""
        from openpyxl.utils import range_boundaries

        markup, page = self.markup(title), self._values[title]
        page.reset_dimensions()  # some programs state them wrongly
        sources: Iterable[tuple[ReadOnlyCell, ...]] = repeat(())
        if markup.has_formulas:
            self._formulas()[title].reset_dimensions()
            sources = self._formulas()[title].iter_rows(max_col=width, max_row=last)
        corners: dict[int, list[_Area]] = {}
        for area in markup.merged:
            bounds = range_boundaries(area)
            corners.setdefault(bounds[1], []).append((area, bounds))
        covering: list[_Area] = []
        both = zip(page.iter_rows(max_col=width, max_row=last), sources, strict=False)
        for number, (row, source) in enumerate(both, 1):
            cells = ["" if cell.value is None else _shown(cell) for cell in row]
            for i, cell in enumerate(source):
                if cell.data_type == "f" and self._is_uncalculated(row[i]):
                    cells[i] = _UNCALCULATED
            if covering or number in corners:
                covering = _mark_merged(cells, number, covering + corners.get(number, []))
            while cells and cells[-1] == "":
                cells.pop()
            if cells:
                yield number, cells

    def head(self, title: str) -> list[Row]:
        return list(self.rows(title, last=HEADER_WITHIN))

    def _is_uncalculated(self, stored: "ReadOnlyCell") -> bool:
        if stored.value is None:
            return bool(stored.data_type != "str")  # which is a result of ""
        return self._is_stale or (self._has_placeholders and stored.value in (0, "0"))


def _shown(cell: "ReadOnlyCell") -> object:
    if cell.data_type == "e":
        return f"{UNREADABLE}the spreadsheet error {cell.value}"
    if cell.has_style and cell.font.strike:
        return _STRUCK
    if isinstance(cell.value, str) and is_dash(cell.value):
        style = cell.number_format.replace("[$-", "")  # [$-409] is a locale
        return 0 if is_money(style) or "_(*" in style else cell.value  # how accounts show a zero
    return cell.value


def _mark_merged(cells: list[object], number: int, areas: list[_Area]) -> list[_Area]:
    """Mark the cells of a row that only show a merged range's value. Return the ranges that go on.

    Text that is merged across a row is a title, and an empty range hides nothing.
    """
    going_on = []
    for area, bounds in areas:
        left, top, right, bottom = bounds
        cells += [""] * (right - len(cells))
        first, said = (
            cells[left - 1],
            f"{UNREADABLE}in the merged cells {area}. Unmerge and fill them",
        )
        if number > top:
            cells[left - 1] = said
        elif not isinstance(first, str) or readings(first):
            cells[left:right] = [said] * (right - left)
        if number < bottom and (first != "" or number > top):
            going_on.append((area, bounds))
    return going_on


@contextlib.contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file, warnings.catch_warnings():
            if sum(item.file_size for item in archive.infolist()) > _MOST_BYTES:
                raise InputError(f"{path} unpacks to over 1 GB, which is the limit. Use CSV.")
            warnings.filterwarnings("ignore", module="openpyxl")
            yield Workbook(path, file, archive)
    except (InputError, Warning):
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise InputError(f"{path} cannot be read as an .xlsx workbook: {error!r}.") from None


def holds_numbers(rows: Iterable[Row]) -> bool:
    """Whether a sheet is more than notes: some cell is a number or a flag."""
    return any(
        isinstance(cell, int | float) or cell == _UNCALCULATED or readings(str(cell))
        for _, cells in rows
        for cell in cells
    )


def read_xlsx(path: Path, roles: Roles, options: FileOptions) -> RawTable:
    """The table on the given sheet, or on the one that best names the required columns."""
    sheet = options.sheet
    with open_workbook(path) as book:
        if sheet is not None and str(sheet) not in book.titles:
            raise unknown(f"sheet of {path}:", sheet, book.titles)
        titles = [t for t in book.titles if not roles.ignores(t)] or book.titles
        heads = {title: book.head(title) for title in (titles if sheet is None else [str(sheet)])}
        headers = {title: find_header(rows, roles) for title, rows in heads.items()}
        best = max(headers, key=lambda title: headers[title].rank)
        rivals = [title for title in headers if headers[title].rank[0] == headers[best].rank[0]]
        if len(rivals) > 1 and all(roles.suffices(headers[t].cells) for t in rivals):
            raise InputError(
                f"{path} has a table on several sheets: {listing(rivals)}. Choose one with "
                "--option sheet=NAME, or sheet=NAME."
            )
        table = read_page(book, best, (headers[best].number, headers[best].cells), roles)
    asides = [title for title, rows in heads.items() if title != best and holds_numbers(rows)]
    return table._replace(asides=tuple(asides))


def read_page(book: Workbook, title: str, header: Row, roles: Roles) -> RawTable:
    """The rows under a header, as far as the column after its last one."""
    name, top, titles = book.place(title), header[0], [*header[1], ""]
    width = len(titles)
    for position, cell in enumerate(titles, 1):
        require_readable(cell, f"{name}, row {top}: the name of column {position}")
    match = roles.within(titles).match(titles, f"{name}, row {top}")
    role_at = {position: role for role, position in match.wanted}
    rows = (row for row in book.rows(title, width) if row[0] > top)
    numbers: list[int] = []
    chunks: dict[int, list[pa.Array]] = {i: [] for i in range(width)}
    while part := list(islice(rows, _CHUNK)):
        numbers += [number for number, _ in part]
        for i in chunks:
            role = role_at.get(i, OTHER)
            values = [cells[i] if i < len(cells) else "" for _, cells in part]
            texts = pa.array(cell_texts(role, values), pa.string())
            chunks[i].append(texts.dictionary_encode() if role in (*LABELS, *FLAGS) else texts)
    columns = {
        i: pa.chunked_array(arrays or [pa.array([], pa.string())]) for i, arrays in chunks.items()
    }
    table = data_rows(name, "row", np.array(numbers, np.int32), match, columns)
    for (role, _), column in table.columns.items():
        marked = pc.starts_with(decoded(column), UNREADABLE)
        for row in np.flatnonzero(marked)[:1] if role != OTHER else ():
            require_readable(column[row].as_py(), f"{name}, row {table.rows[row]}: the {role}")
    hidden = np.intersect1d(table.rows, book.markup(title).hidden).astype(int)
    if len(hidden):
        warn(
            f"{name}, row {hidden[0]}: {len(hidden):,} hidden or filtered row(s) are read like "
            "the rest. Delete them if they should not count."
        )
    return table


def require_readable(cell: object, what: str) -> None:
    if isinstance(cell, str) and cell.startswith(UNREADABLE):
        raise InputError(f"{what} is {cell.removeprefix(UNREADABLE)}.")
