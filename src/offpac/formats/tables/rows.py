"""Finding the header and the data among the rows of a text file or a worksheet."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from offpac.errors import InputError, brief, warn
from offpac.formats.tables.column_names import FLAGS, LABELS
from offpac.formats.tables.headers import SAMPLE_ROWS, Match, Roles
from offpac.formats.tables.sheet import RawTable, check_length, label_text

HEADER_WITHIN = 200  # rows
MOST_COLUMNS = 2000
_CHUNK = 20_000
Row = tuple[int, Sequence[Any]]  # its number in the source, and its cells


class Header(NamedTuple):
    score: int
    number: int
    cells: Sequence[object]


def find_header(rows: Iterable[Row], roles: Roles) -> Header:
    """The first row that names the most required columns."""
    best = Header(-4, 0, ())
    for number, cells in rows:
        names = cells[:MOST_COLUMNS]
        required = roles.score(names)
        score = 4 * required + min(3, sum(bool(str(name).strip()) for name in names))
        if score > best.score:
            best = Header(score, number, names)
        if required == len(roles.required):
            break
    return best


class Body:
    """The rows under a header, without blank rows, comments and closing notes."""

    def __init__(self, name: str, unit: str, header: Header, roles: Roles) -> None:
        self.name, self.unit, self.header = name, unit, header.cells
        self.match: Match = roles.match(header.cells, f"{name}, {unit} {header.number}")
        self.has_short_rows = False

    def gather(
        self,
        rows: Iterator[Row],
        wanted: list[tuple[str, int]],
        convert: Callable[[str, list[Any], list[int]], list[str]] | None = None,
    ) -> RawTable:
        """The wanted columns as text. `convert` takes a role, its cells and their row numbers."""
        pieces: dict[tuple[str, int], list[pa.Array]] = {key: [] for key in wanted}
        numbers, data = [np.zeros(0, np.int32)], self._data_rows(rows)
        head = list(islice(data, SAMPLE_ROWS if self.match.sampled else 0))
        samples = {
            i: pa.chunked_array([[label_text(cells[i]) for _, cells in head]], pa.string())
            for i in self.match.sampled
        }
        data = chain(head, data)
        pick = itemgetter(*(position for _, position in wanted))
        while True:
            places, flat = [], list[Any]()  # keeping the rows' own lists would wake the collector
            for number, cells in islice(data, _CHUNK):
                places.append(number)
                flat += pick(cells)
            numbers.append(np.array(places, np.int32))
            check_length(self.name, (len(numbers) - 2) * _CHUNK + len(places))
            for index, (role, position) in enumerate(wanted):
                values = flat[index :: len(wanted)]
                texts = pa.array(convert(role, values, places) if convert else values, pa.string())
                repeats = role in LABELS or role in FLAGS
                pieces[role, position].append(texts.dictionary_encode() if repeats else texts)
            if len(places) < _CHUNK:
                break
        columns = {key: pa.chunked_array(arrays) for key, arrays in pieces.items()}
        return RawTable(self.name, self.unit, np.concatenate(numbers), self.match, columns, samples)

    def _data_rows(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Each is padded to the header's width."""
        header, positions, place = self.header, self.match.positions, f"{self.name}, {self.unit}"
        width, first, second = len(header), positions["state"][0], positions["action"][0]
        titles = [title for title in self.match.header if title]
        named = max(i + 1 for i, title in enumerate(self.match.header) if title)
        notes: list[Row] = []
        for number, cells in rows:
            usual = len(cells) == width == named and cells[first] != header[first]
            if not (usual and str(cells[first]).strip() and str(cells[second]).strip()):
                texts = (str(cell).strip(" \t\xa0\x1a\0\ufeff") for cell in cells)
                filled = [text for text in texts if text]
                is_rule = all(re.fullmatch("[-=:_]{3,}", text) for text in filled)
                if is_rule or filled == titles or filled[0].startswith("# "):
                    continue
                spills = len(cells) > width and any(str(cell).strip() for cell in cells[named:])
                if spills and len(filled) > 1:
                    raise InputError(
                        f"{place} {number}: it has {len(cells)} cells, but the header has {named}. "
                        "A cell that holds the separator, such as a decimal comma, needs quotation "
                        "marks."
                    )
                is_short = len(cells) < named
                cells = [*cells, *[""] * (width - len(cells))]
                if len(filled) == 1 and "\n" not in filled[0] and "offpac_format" not in positions:
                    if not filled[0].startswith("#"):
                        notes.append((number, cells))
                    continue
                self.has_short_rows |= is_short
            if notes:  # they were not at the end, so they are broken rows
                yield from notes
                notes = []
            yield number, cells
        for number, cells in notes:
            text = "".join(map(str, cells)).strip()
            warn(f"{place} {number} is ignored as a note: {brief(text)}.")
