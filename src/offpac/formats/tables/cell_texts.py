"""A column's cells as text, and the kind of thing that they hold."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.formats.tables.column_names import FLAGS, LABELS
from offpac.formats.writers import unguard
from offpac.mdp.labels import tidy
from offpac.mdp.numerals import is_dash, parse_flag, readings

Kind: TypeAlias = Literal["text", "row number", "number", "flag"]

UNREADABLE = "\ufffe"  # starts the text of a cell with no usable value, which goes on to say why
SPREADSHEET_ERRORS = frozenset(
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#NV", "#WERT!"]
)
# What programs write for a missing value. Some are words too.
MISSING = frozenset(
    ["NA", "N/A", "n/a", "NaN", "nan", "NAN", "<NA>", "NaT", "\\N", "None", "null", "NULL"]
)
_INDEX = re.compile(r"column 1|Unnamed: 0[.\d]*|\.\.\.1|__index_level_0__|index|X")
_IDENTIFIER = re.compile(
    r"(?i)(.*[ _.])?(#|id|idx|index|row|line|no\.?|nr\.?|n°)|row.?(id|num(ber)?)"
)
_LEAST_COUNTED = 4  # fewer rows may count up by chance, as two periods or a flag's 0 and 1 do
_ENOUGH = 10_000  # distinct cells to tell a column's kind by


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
    is_label = role in (
        *LABELS,
        *FLAGS,
        "time",
        "model",
        "context",
        "offpac_state",
        "offpac_action",
    )
    return [
        f"{value:.17e}" if isinstance(value, float) and not is_label else label_text(value)
        for value in values
    ]


def distinct_texts(column: pa.ChunkedArray) -> tuple[Array, list[str]]:
    """Each row's index into the column's distinct texts, in order of first appearance."""
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    tidied = [unguard(tidy(label_text(value))) for value in encoded.dictionary.to_pylist()]
    distinct = {text: index for index, text in enumerate(dict.fromkeys(tidied))}
    merged = np.array([distinct[text] for text in tidied], dtype=np.int32)
    return merged[encoded.indices.to_numpy()], list(distinct)


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column without its dictionary, which may list values that no row has."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def picked(column: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    """Some rows of a column. Its dictionary, if it has one, lists just theirs, in their order."""
    taken = decoded(column.take(rows))
    return taken.dictionary_encode() if pa.types.is_dictionary(column.type) else taken


def matches(column: pa.ChunkedArray, pattern: str) -> Array:
    """Which cells of a column of text fit a regular expression."""
    found = [np.zeros(0, bool)]
    for chunk in column.chunks:
        is_coded = pa.types.is_dictionary(chunk.type)
        fits = np.asarray(
            pc.match_substring_regex(chunk.dictionary if is_coded else chunk, pattern)
        )
        found.append(fits[chunk.indices.to_numpy()] if is_coded else fits)
    return np.concatenate(found)


def is_blank(column: pa.ChunkedArray) -> bool:
    """Whether no cell holds anything."""
    return not _filled_texts(column[:100]) and not _filled_texts(column)


def _filled_texts(column: pa.ChunkedArray) -> list[str]:
    """The first distinct cells that are not blank or missing."""
    texts = (tidy(label_text(value)) for value in decoded(column).unique()[:_ENOUGH].to_pylist())
    return [text for text in texts if text and text not in MISSING and not text.endswith("#N/A")]


def kind_of(title: str, column: pa.ChunkedArray) -> Kind:
    """What a column holds. A few words among numbers or flags do not make it text."""
    if pa.types.is_duration(column.type):
        return "number"
    texts = [text for text in _filled_texts(column) if not is_dash(text)]
    numbers = sum(
        bool(readings(text)) or text.startswith(UNREADABLE) or text.lower() in ("inf", "-inf")
        for text in texts
    )
    flags = sum(parse_flag(text) is not None for text in texts)
    if numbers == len(texts) and _counts_rows(title, column):
        return "row number"
    if texts and 2 * numbers >= len(texts) > flags:
        return "number"
    return "flag" if 2 * flags > len(texts) else "text"


def holds_quantities(column: pa.ChunkedArray) -> bool:
    """Whether every filled cell is a number and its unit, as "10 days" is."""
    texts = _filled_texts(column)
    return bool(texts) and all(re.fullmatch(r"[-+]?[\d.,]*\d ?[^\W\d_]+", text) for text in texts)


def _counts_rows(title: str, column: pa.ChunkedArray) -> bool:
    """Whether it counts up by one, or is named as an index or an id and does not repeat.

    The index of joined DataFrames starts again from 0.
    """
    try:
        values = np.asarray(decoded(column).cast(pa.float64(), safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
    if (
        pa.types.is_boolean(column.type)
        or not (np.isfinite(values) & (values == values.round())).all()
    ):
        return False
    counts = np.diff(values) == 1
    if _INDEX.fullmatch(title) and values[0] == 0 and (counts | (values[1:] == 0)).all():
        return True
    if _INDEX.fullmatch(title) or _IDENTIFIER.fullmatch(title):
        return bool(counts.all()) or len(np.unique(values)) == len(values)
    return len(values) >= _LEAST_COUNTED and values[0] in (0, 1) and bool(counts.all())
