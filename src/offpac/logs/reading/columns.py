"""A table's columns as they were logged: numbers with NaN for a gap, or texts with ""."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.cell_texts import MISSING, decoded, distinct_texts, kind_of
from offpac.formats.tables.column_names import NUMBERS
from offpac.formats.tables.sheet import RawTable, Sheet
from offpac.formats.tables.table_files import decimal_mark
from offpac.mdp import numerals
from offpac.mdp.rules import Column

FEW_VALUES = 50  # so many labels can be counted, however few the rows are
_GAPS = MISSING | {"", "#N/A", "na", "none", "?", "."}
_HEAD = 30  # rows, which show most columns of texts for what they are


def is_gap(text: str) -> bool:
    """Whether a cell among numbers says that there is none."""
    return text in _GAPS


def as_logged(raw: RawTable, key: tuple[str, int], decimal: str | None) -> Column:
    """Numbers if every cell is one or is a gap, and otherwise texts."""
    head = decoded(raw.columns[key][:_HEAD])
    is_typed = pa.types.is_floating(head.type) or pa.types.is_integer(head.type)
    if is_typed or all(is_gap(text) or numerals.readings(text) for text in distinct_texts(head)[1]):
        with suppress(InputError):
            return _compact(read_numbers(raw, key, decimal))
    return pd.Categorical.from_codes(*distinct_texts(raw.columns[key]))


def _compact(numbers: Array) -> Array:
    """Whole numbers in half the memory, if that changes none."""
    fits = not (np.abs(numbers) > 2**23).any() and not (numbers % 1 > 0).any()
    return numbers.astype(np.float32) if fits else numbers


def require_no_typo(raw: RawTable, key: tuple[str, int], decimal: str | None) -> None:
    """Refuse a column of many numbers that a few words would turn into as many categories."""
    column = decoded(raw.columns[key][:10_000])
    if len(column.unique()) > FEW_VALUES and kind_of("", column) == "number":
        read_numbers(raw, key, decimal)


def read_numbers(raw: RawTable, key: tuple[str, int], decimal: str | None) -> Array:
    """A column as numbers, with NaN for a gap. Float32 stays so, to be cut exactly."""
    name, column = f"reading of {brief(raw.match.header[key[1]])}", decoded(raw.columns[key])
    if column.type == pa.string():
        column = pc.if_else(pc.is_in(column, pa.array(sorted(_GAPS))), None, column)
    others = {role: other for (role, _), other in raw.columns.items() if role in NUMBERS}
    table = Sheet(
        raw.name,
        others | {name: column},
        raw.rows,
        raw.unit,
        decimal_mark(decimal),
        raw.usual_decimal,
        numeric=(*others, name),
    )
    readings = table.numbers(name, may_be_blank=True)
    return readings.astype(np.float32) if column.type == pa.float32() else readings
