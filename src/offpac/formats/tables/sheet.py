"""A table's columns by role, read as labels, numbers or flags, with errors that name the row."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing
from offpac.formats.tables.cell_texts import MISSING as MISSING
from offpac.formats.tables.cell_texts import (
    SPREADSHEET_ERRORS,
    UNREADABLE,
    holds_quantities,
    kind_of,
)
from offpac.formats.tables.cell_texts import decoded as decoded
from offpac.formats.tables.cell_texts import distinct_texts as distinct_texts
from offpac.formats.tables.column_names import LABELS, NUMBERS
from offpac.formats.tables.headers import Match
from offpac.mdp import numerals
from offpac.mdp.builder import MAX_OUTCOMES


class FileOptions(NamedTuple):
    """What the user said about a table's file."""

    sheet: object
    encoding: str | None


class RawTable(NamedTuple):
    """What a source gives: the columns that `match` wants, by role and position."""

    name: str
    unit: str
    rows: Array
    match: Match
    columns: dict[tuple[str, int], pa.ChunkedArray]
    usual_decimal: str | None = "."
    asides: tuple[str, ...] = ()  # the workbook's other sheets that hold numbers, unless ignored


def check_length(name: str, count: int) -> None:
    if count > MAX_OUTCOMES:
        raise InputError(f"{name} is too large: the limit is {MAX_OUTCOMES:,} rows.")


def _clearly_marked(column: pa.ChunkedArray, mark: str) -> Iterator[str]:
    """The texts that hold `mark` where it cannot be taken for the other kind of mark."""
    for chunk in column.chunks:
        if mark.encode() in bytes(chunk.buffers()[2] or b""):
            marked = chunk.filter(pc.match_substring(chunk, mark))
            clear = pc.invert(pc.match_substring_regex(marked, numerals.AMBIGUOUS))
            yield from marked.filter(clear)[:1000].to_pylist()


@dataclass(frozen=True, eq=False)
class Sheet:
    """`columns` are Arrow arrays, and `rows` the number that each row has in its source."""

    name: str
    columns: dict[str, pa.ChunkedArray]
    rows: Array
    unit: str = "line"
    decimal: str | None = None  # the decimal mark, if the user gave it
    usual_decimal: str | None = "."  # the mark to assume where no number shows it
    titles: dict[str, str] = field(default_factory=dict)  # each role's name in the source
    fields: tuple[str, ...] | None = None  # the titles of a state of several columns
    others: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # with no role, by title
    numeric: tuple[str, ...] = NUMBERS  # the columns that may show the decimal mark

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, row: int | np.integer) -> str:
        return f"{self.name}, {self.unit} {self.rows[row]}"

    def take(self, rows: Array) -> "Sheet":
        columns, others = (
            {key: decoded(column.take(rows)) for key, column in each.items()}
            for each in (self.columns, self.others)
        )
        return replace(self, columns=columns, rows=self.rows[rows], others=others)

    def other(self, title: str) -> "Sheet":
        """A sheet that reads one of the `others` by its title, as this one reads a role."""
        columns = self.columns | {title: decoded(self.others[title])}
        return replace(self, columns=columns, numeric=(*self.numeric, title))

    def unexplained_titles(self) -> list[str]:
        """The `others` that are not plainly notes."""
        return [
            title
            for title, column in self.others.items()
            if kind_of(title, column) in ("number", "flag") or holds_quantities(column)
        ]

    def unexplained(self) -> list[str]:
        """The question about the `unexplained_titles`, if there are any."""
        titles = self.unexplained_titles()
        if not titles:
            return []
        return [
            f"Numbers or flags could change the answer, and those in the column(s) "
            f"{listing(titles, 50)} have no role. Give each one, as in --column terminated=NAME, "
            f"or leave it out with --column ignore=NAME or columns={{'ignore': {titles[:50]!r}}}."
        ]

    def release(self, *roles: str) -> None:
        """Give the memory of columns that have been read back to the system."""
        for role in self.columns.keys() & roles:
            self.columns[role] = pa.nulls(len(self))
        pa.default_memory_pool().release_unused()

    def require(self, valid: Array, rule: str | Callable[[int], str]) -> None:
        """Refuse the first row that is not valid."""
        if not valid.all():
            row = int(valid.argmin())
            raise InputError(f"{self.where(row)}: {rule if isinstance(rule, str) else rule(row)}.")

    def texts(self, role: str) -> tuple[Array, list[str]]:
        return distinct_texts(self.columns[role])

    def labels(
        self, role: str, may_be_blank: Array | bool = False, blanks: Collection[str] = ()
    ) -> tuple[Array, list[str]]:
        """`texts`, where a blank cell or one of `blanks`, if allowed, has the index -1."""
        codes, texts = self.texts(role)
        is_checked = role in LABELS and "offpac_format" not in self  # saved labels are meant
        errors = SPREADSHEET_ERRORS.intersection(texts if is_checked else ())
        if errors:
            self.require(
                np.array([text not in errors for text in texts])[codes] | may_be_blank,
                lambda row: f"the {role} is the spreadsheet error {texts[codes[row]]}",
            )
        filled = np.array([bool(t) and t not in blanks and t not in errors for t in texts], bool)
        if filled.all():
            return codes, texts
        self.require(filled[codes] | may_be_blank, f"the {role} is missing")
        index = np.where(filled, np.cumsum(filled) - 1, -1).astype(np.int32)
        return index[codes], list(compress(texts, filled))

    def flags(self, role: str) -> Array:
        """False throughout if the column is absent."""
        if role not in self:
            return np.zeros(len(self), dtype=bool)
        codes, texts = self.texts(role)
        flags = [numerals.parse_flag(text) for text in texts]
        self.require(
            np.array([flag is not None for flag in flags])[codes],
            lambda row: f"{role} must be true or false, but got {brief(texts[codes[row]])}",
        )
        return np.array(flags, dtype=bool)[codes]

    def numbers(self, role: str, may_be_blank: Array | bool = False) -> Array:
        """Finite numbers, and NaN for a blank cell where that is allowed."""
        values = self._plain_numbers(role)
        if values is None:
            values = self._typed_numbers(role)
        self.require(~np.isnan(values) | may_be_blank, f"the {role} is missing")
        self.require(~np.isinf(values), lambda row: f"the {role} must be finite, not {values[row]}")
        return values

    def _plain_numbers(self, role: str) -> Array | None:
        """The whole column at once, if it holds only numbers that can be read in one way."""
        column = decoded(self.columns[role])
        try:
            values: Array = np.array(column.cast(pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        if column.type != pa.string():
            return values
        with np.errstate(all="ignore"):
            near = (np.abs(values) >= 1) & (np.round(values, 3) == values)
        near &= np.asarray(pc.binary_length(column)) >= 5
        doubtful = pc.any(pc.match_substring_regex(column.filter(near), numerals.AMBIGUOUS)).as_py()
        return None if self.decimal == "," or (doubtful and self._mark != ".") else values

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark: the user's, or the one that the unambiguous numbers all use."""
        if self.decimal:
            return self.decimal
        numbers = [column for role, column in self.columns.items() if role in self.numeric]
        typed = [column for column in numbers if column.type == pa.string()]
        marks: set[str] = set()
        for column in typed:
            for mark in ".,":
                for text in islice(_clearly_marked(column, mark), 1000):
                    found = numerals.readings(text)
                    if len(found) == 1 and "e" not in text.lower():
                        marks |= found.keys()
        return marks.pop() if len(marks) == 1 else None if marks else self.usual_decimal

    def _typed_numbers(self, role: str) -> Array:
        values, native = np.empty(len(self)), self.columns[role].type != pa.string()
        alone = replace(self, columns={role: self.columns[role]}, others={})
        currency = self._currency(role)
        for first in range(0, len(self), 500_000):  # distinct texts are costly, so go by parts
            part = alone.take(np.arange(first, min(first + 500_000, len(self))))
            codes, texts = part.texts(role)
            parsed = np.full(len(texts), np.nan)
            for index, text in enumerate(texts):
                if currency and numerals.is_dash(text):  # how accounts show a zero
                    parsed[index] = 0.0
                    continue
                try:
                    parsed[index] = (
                        np.nan if text in MISSING or not text else self._number(text, native)
                    )
                except InputError as error:
                    part.require(codes != index, f"the {role} {error}")
            values[first : first + len(part)] = parsed[codes]
        return values

    def _currency(self, role: str) -> str:
        """The column's currency sign, if it has one. Amounts in two currencies cannot be added."""
        column = self.columns[role]
        if column.type != pa.string():
            return ""
        found = pc.extract_regex(column, r"(?P<sign>\p{Sc})")
        signs = pc.struct_field(found, "sign")
        distinct = signs.drop_null().unique().to_pylist()
        if len(distinct) > 1:
            row = pc.index(signs, distinct[1]).as_py()
            raise InputError(
                f"{self.where(row)}: the {role} {brief(column[row].as_py())} is in {distinct[1]}, "
                f"but others are in {distinct[0]}. Convert them to one currency."
            )
        return "".join(distinct)

    def _number(self, text: str, native: bool) -> float:
        if text.startswith(UNREADABLE):
            raise InputError(f"is {text.removeprefix(UNREADABLE)}")
        found = numerals.readings(text)
        if not found or native:
            raise InputError(f"{brief(text)} is not a number")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        # Money seldom has a third decimal, so its point may group thousands.
        doubtful = self._mark is None or self._mark not in text or numerals.is_money(text)
        if self._mark is None or (doubtful and not self.decimal and not self._is_shown):
            choices = " or ".join(f"{value:g}" for value in sorted(found.values()))
            raise InputError(
                f"{brief(text)} could be {choices}. Say which mark is the decimal one, with "
                "--option decimal=point or --option decimal=comma"
            )
        return found[self._mark]

    @cached_property
    def _is_shown(self) -> bool:
        """Whether the numbers themselves show the decimal mark."""
        return replace(self, usual_decimal=None)._mark is not None

    def rewards(self, may_be_blank: Array | bool = False) -> Array:
        """The rewards, or else the negated costs."""
        if "reward" in self:
            return self.numbers("reward", may_be_blank)
        return 0.0 - self.numbers("cost", may_be_blank)
