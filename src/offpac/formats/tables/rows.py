"""Finding the header and the data among the rows of a text file or a worksheet."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief, warn
from offpac.formats.tables.column_names import FLAGS, LABELS
from offpac.formats.tables.headers import SAMPLE_ROWS, Match, Roles
from offpac.formats.tables.sheet import RawTable, check_length, decoded, label_text

HEADER_WITHIN = 200  # rows
MOST_COLUMNS = 2000
_CHUNK = 20_000
Row = tuple[int, Sequence[object]]  # its number in the source, and its cells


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
    """Collects the rows under a header, without blank rows, comments and closing notes.

    `wanted` has the role and position of each column to keep. `convert` makes texts of a column's
    cells, given its role, the cells and their row numbers.
    """

    def __init__(self, name: str, unit: str, header: Header, roles: Roles) -> None:
        self.name, self.unit, self.header = name, unit, header.cells
        self.match: Match = roles.match(header.cells, f"{name}, {unit} {header.number}")
        self.wanted = self.match.wanted
        self.convert: Callable[[str, list[object], list[int]], list[str]] | None = None
        self.has_short_rows = False
        self._titles = [title for title in self.match.header if title]
        self._count = 0
        self._numbers = [np.zeros(0, np.int32)]
        self._pieces: dict[tuple[str, int], list[pa.Array]] = defaultdict(list)
        self._samples: dict[int, list[pa.Array]] = defaultdict(list)
        self._notes: list[Row] = []  # rows of one cell, since the last row of data

    @property
    def sampled(self) -> list[int]:
        """The ignored columns of which more rows are needed."""
        return self.match.sampled if self._count < SAMPLE_ROWS else []

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Take rows of any kind, one by one."""
        self._add_data(self._data_rows(rows))

    def add_columns(self, numbers: Array, columns: Mapping[int, pa.Array]) -> None:
        """Take rows that are known to be data, as the text of each wanted or sampled position."""
        self._add_data(self._broken_rows())
        self._keep(numbers, {key: columns[key[1]] for key in self.wanted}, columns)

    def table(self) -> RawTable:
        for number, cells in self._notes:
            text = "".join(map(str, cells)).strip()
            warn(f"{self.name}, {self.unit} {number} is ignored as a note: {brief(text)}.")
        columns = {key: pa.chunked_array(arrays) for key, arrays in self._pieces.items()}
        samples = {i: pa.chunked_array(parts)[:SAMPLE_ROWS] for i, parts in self._samples.items()}
        numbers = np.concatenate(self._numbers)
        return RawTable(self.name, self.unit, numbers, self.match, columns, samples)

    def content(self, cells: Sequence[object]) -> list[str]:
        """A row's filled cells. A rule, a comment and a repeated header have none."""
        texts = (str(cell).strip(" \t\xa0\x1a\0\ufeff") for cell in cells)
        filled = [text for text in texts if text]
        is_rule = all(re.fullmatch("[-=:_]{3,}", text) for text in filled)
        return [] if is_rule or filled == self._titles or filled[0].startswith("# ") else filled

    def _add_data(self, rows: Iterator[Row]) -> None:
        while True:
            sampled = self.sampled
            positions = [position for _, position in self.wanted] + sampled
            pick, step = itemgetter(*positions), len(positions)
            places: list[int] = []
            flat: list[object] = []  # keeping the rows' own lists would wake the collector
            for number, cells in islice(rows, _CHUNK):
                places.append(number)
                flat += pick(cells)
            if not places:
                return
            wanted = {}
            for index, (role, position) in enumerate(self.wanted):
                values = flat[index::step]
                texts = self.convert(role, values, places) if self.convert else values
                wanted[role, position] = pa.array(texts, pa.string())
            samples = {
                position: pa.array(map(label_text, flat[index::step]), pa.string())
                for index, position in enumerate(sampled, len(self.wanted))
            }
            self._keep(np.array(places, np.int32), wanted, samples)

    def _keep(
        self,
        numbers: Array,
        wanted: Mapping[tuple[str, int], pa.Array],
        samples: Mapping[int, pa.Array],
    ) -> None:
        for position in self.sampled:
            self._samples[position].append(decoded(samples[position]))
        for (role, position), texts in wanted.items():
            repeats = role in LABELS or role in FLAGS
            piece = texts.dictionary_encode() if repeats else decoded(texts)
            self._pieces[role, position].append(piece)
        self._numbers.append(numbers)
        self._count += len(numbers)
        check_length(self.name, self._count)

    def _broken_rows(self) -> Iterator[Row]:
        """Rows that looked like closing notes, but have data after them."""
        notes, self._notes = self._notes, []
        return iter(notes)

    def _data_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Each is padded to the header's width."""
        header, positions, place = self.header, self.match.positions, f"{self.name}, {self.unit}"
        width, first, second = len(header), positions["state"][0], max(map(max, positions.values()))
        second = positions.get("action", [second])[0]
        named = max(i + 1 for i, title in enumerate(self.match.header) if title)
        for number, cells in rows:
            usual = len(cells) == width == named and cells[first] != header[first]
            if not (usual and str(cells[first]).strip() and str(cells[second]).strip()):
                filled = self.content(cells)
                if not filled:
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
                        self._notes.append((number, cells))
                    continue
                self.has_short_rows |= is_short
            if self._notes:
                yield from self._broken_rows()
            yield number, cells
