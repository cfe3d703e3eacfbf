"""A table's columns by role, read as labels, numbers or flags, with errors that name the row."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief, warn
from offpac.formats.tables.column_names import LABELS, NUMBERS
from offpac.formats.tables.headers import Match
from offpac.formats.writers import unguard
from offpac.mdp import numerals
from offpac.mdp.builder import MAX_OUTCOMES
from offpac.mdp.labels import tidy

_SPREADSHEET_ERRORS = frozenset(
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#NV", "#WERT!"]
)
_NOT_NUMBERS = frozenset(["NaN", "nan", "NAN", "<NA>", "NaT", "\\N"])
_NULLS = frozenset(["NA", "N/A", "n/a", "None", "null", "NULL"])


class RawTable(NamedTuple):
    """What a source gives: the columns that `match` wants, by role and position."""

    name: str
    unit: str
    rows: Array
    match: Match
    columns: dict[tuple[str, int], pa.ChunkedArray]
    samples: dict[int, pa.ChunkedArray]  # the first rows of the columns in `match.sampled`
    usual_decimal: str | None = "."


def _missing_values(role: str, texts: list[str]) -> list[str]:
    """What programs write for a missing value. Some are also words, so count only among numbers."""
    if role not in LABELS:
        return []
    found = _NOT_NUMBERS.intersection(texts)
    words = _NULLS.intersection(texts)
    if words and role != "action":
        others = [text for text in texts[:100] if text and text not in words | found]
        if others and all(map(numerals.readings, others)):
            found |= words
    return sorted(found)


def check_length(name: str, count: int) -> None:
    if count > MAX_OUTCOMES:
        raise InputError(f"{name} is too large: the limit is {MAX_OUTCOMES:,} rows.")


def label_text(value: object) -> str:
    """How a cell that is not text reads as a label. A whole float is an int that lost its type."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping | list | tuple | set | frozenset | np.ndarray):
        plain = _plain(value)
        return str(tuple(plain) if isinstance(plain, list) else plain)
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _plain(value: object) -> object:
    """Built-in values that print in full, and alike whatever the order of a dict's keys."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        fields = {str(key): _plain(item) for key, item in value.items() if item is not None}
        return {
            key: int(item) if isinstance(item, float) and item.is_integer() else item
            for key, item in sorted(fields.items())
        }
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return list(map(_plain, value)) if isinstance(value, list) else value


def cell_texts(role: str, values: list[object]) -> list[str]:
    """A real number is written with an exponent, so that it cannot be misread as typed text."""
    numeric = (
        role in NUMBERS
        or role in ("offpac_start", "offpac_final", "value")
        or role.startswith("next ")
    )
    return [f"{v:.17e}" if numeric and isinstance(v, float) else label_text(v) for v in values]


def distinct_texts(column: pa.ChunkedArray) -> tuple[Array, list[str]]:
    """Each row's index into the column's distinct texts, in order of first appearance."""
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    tidied = [unguard(tidy(label_text(value))) for value in encoded.dictionary.to_pylist()]
    distinct = {text: index for index, text in enumerate(dict.fromkeys(tidied))}
    merged = np.array([distinct[text] for text in tidied], dtype=np.int32)
    return merged[encoded.indices.to_numpy()], list(distinct)


def _clearly_marked(column: pa.ChunkedArray, mark: str) -> Iterator[str]:
    """The texts that hold `mark` where it cannot be taken for the other kind of mark."""
    for chunk in column.chunks:
        if mark.encode() in bytes(chunk.buffers()[2] or b""):
            marked = chunk.filter(pc.match_substring(chunk, mark))
            clear = pc.invert(pc.match_substring_regex(marked, numerals.AMBIGUOUS))
            yield from marked.filter(clear)[:1000].to_pylist()


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column without its dictionary, which may list values that no row has."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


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
    suspects: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # ignored, but may matter
    samples: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # ignored: the first rows
    numeric: tuple[str, ...] = NUMBERS  # the columns that may show the decimal mark

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, row: int | np.integer) -> str:
        return f"{self.name}, {self.unit} {self.rows[row]}"

    def take(self, rows: Array) -> "Sheet":
        """`rows` must ascend."""
        samples = {name: c.take(rows[rows < len(c)]) for name, c in self.samples.items()}
        taken = {role: decoded(column.take(rows)) for role, column in self.columns.items()}
        suspects = {name: decoded(column.take(rows)) for name, column in self.suspects.items()}
        return replace(
            self, columns=taken, rows=self.rows[rows], suspects=suspects, samples=samples
        )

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

    def _require_filled(self, role: str, filled: Array) -> None:
        self.require(filled, f"the {role} is missing")

    def texts(self, role: str) -> tuple[Array, list[str]]:
        return distinct_texts(self.columns[role])

    def labels(self, role: str, may_be_blank: Array | bool = False) -> tuple[Array, list[str]]:
        """`texts`, where a blank cell, if allowed, has the index -1."""
        codes, texts = self.texts(role)
        for text in sorted(_SPREADSHEET_ERRORS.intersection(texts)) if role in LABELS else ():
            place = self.where((codes == texts.index(text)).argmax())
            warn(f"{place}: the {role} {text!r} is a spreadsheet's error, but is read as a label.")
        for text in _missing_values(role, texts):
            needed = (codes == texts.index(text)) & ~np.asarray(may_be_blank)
            if needed.any():
                warn(
                    f"{self.where(needed.argmax())}: the {role} {text!r} looks like a missing "
                    "value, but is read as a label. Fill it in, or remove its rows."
                )
        if "" not in texts:
            return codes, texts
        blank = texts.index("")
        self._require_filled(role, (codes != blank) | may_be_blank)
        return np.where(codes == blank, -1, codes - (codes > blank)), [t for t in texts if t]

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
        self._require_filled(role, ~np.isnan(values) | may_be_blank)
        self.require(~np.isinf(values), lambda row: f"the {role} must be finite, not {values[row]}")
        return values

    def _plain_numbers(self, role: str) -> Array | None:
        """The whole column at once, if it holds only numbers that can be read in one way."""
        column = self.columns[role]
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
        alone = replace(self, columns={role: self.columns[role]}, suspects={}, samples={})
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
                    parsed[index] = self._number(text, native) if text else np.nan
                except InputError as error:
                    part.require(codes != index, f"the {role} {brief(text)} {error}")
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
        found = numerals.readings(text)
        if not found or native:
            raise InputError("is not a number")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        # Money seldom has a third decimal, so its point may group thousands.
        doubtful = self._mark is None or self._mark not in text or numerals.is_money(text)
        if self._mark is None or (doubtful and not self.decimal and not self._is_shown):
            raise InputError(
                f"could be {' or '.join(f'{v:g}' for v in sorted(found.values()))}. Say which mark "
                "is the decimal one, with --option decimal=point or --option decimal=comma"
            )
        if self._mark not in text and not self.decimal:
            warn(f"{self.name}: {self._mark!r} is its decimal mark, so the other groups thousands.")
        return found[self._mark]

    @cached_property
    def _is_shown(self) -> bool:
        """Whether the numbers themselves show the decimal mark."""
        return replace(self, usual_decimal=None)._mark is not None

    def rewards(self, may_be_blank: Array | bool = False) -> Array:
        """The rewards, or else the negated costs."""
        if "reward" in self:
            return self.numbers("reward", may_be_blank)
        warn_of_costs(self.name)
        return 0.0 - self.numbers("cost", may_be_blank)


def warn_of_costs(name: str) -> None:
    warn(f"{name} gives costs. They are negated, so returns and values are minus the cost.")
