"""Reading the rows that a rule is applied to."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.cell_texts import UNREADABLE, distinct_texts, label_text
from offpac.formats.tables.frame import is_frame
from offpac.formats.tables.headers import CONTEXT, Roles
from offpac.formats.tables.sheet import RawTable
from offpac.formats.tables.table_files import TableSource, read_raw
from offpac.logs.reading.columns import is_gap, read_numbers
from offpac.mdp.rule_cells import Axis
from offpac.mdp.rules import Column, Rule

_STORED_NUMBER = re.compile(r"-?\d\.\d{17}e[+-]\d+")  # as a worksheet's numbers are read


class Rows(NamedTuple):
    """A table, and the columns of it that a rule reads."""

    table: RawTable
    columns: dict[str, Column]

    @property
    def size(self) -> int:
        return len(self.table.rows)

    def where(self, row: int) -> str:
        return _where(self.table, row)

    def as_texts(self) -> list[tuple[str, Array]]:
        """Every column's title and cells, in the table's own order."""
        found = []
        for (_, position), column in sorted(self.table.columns.items(), key=lambda c: c[0][1]):
            codes, texts = distinct_texts(column)
            shown = [
                label_text(float(text)) if _STORED_NUMBER.fullmatch(text) else text
                for text in texts
            ]
            cells = np.array([text.removeprefix(UNREADABLE) for text in shown], object)
            found.append((self.table.match.header[position], cells[codes]))
        return found


def read_rows(
    source: TableSource,
    rule: Rule,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Rows:
    """Every row of a DataFrame, or of a file but for its empty lines."""
    names = list(rule.axes)
    roles = Roles(((CONTEXT,),), chosen={CONTEXT: names}) if names else Roles(())
    table = read_raw(source, roles, sheet, encoding)
    table = _with_rows(table, np.arange(len(source)) if is_frame(source) else _filled(table))  # type: ignore[arg-type]
    places = zip(rule.axes.items(), table.match.positions.get(CONTEXT, ()), strict=True)
    return Rows(table, {name: _read(table, place, axis, decimal) for (name, axis), place in places})


def _where(table: RawTable, row: int) -> str:
    return f"{table.name}, {table.unit} {table.rows[row]}"


def _filled(table: RawTable) -> Array:
    """The rows that hold something. In a lone column, an empty one between others is a gap."""
    filled = np.zeros(len(table.rows), bool)
    for column in table.columns.values():
        if not filled.all():
            codes, texts = distinct_texts(column)
            filled |= np.array(list(map(bool, texts)))[codes]
    if len(table.columns) == 1:
        filled = np.logical_or.accumulate(filled[::-1])[::-1]
    return np.asarray(table.rows[filled])


def _with_rows(table: RawTable, rows: Array) -> RawTable:
    """The table with just these rows. Any that it lacks are blank."""
    if np.array_equal(rows, table.rows):
        return table
    place = pd.Index(table.rows).get_indexer(rows)
    taken = pa.array(place, mask=place < 0)
    return table._replace(rows=rows, columns={k: c.take(taken) for k, c in table.columns.items()})


def _read(table: RawTable, position: int, axis: Axis, decimal: str | None) -> Column:
    """Numbers, or texts in which a gap is "" and a number is spelt as the rule spells it."""
    if len(axis.edges):
        return read_numbers(table, (CONTEXT, position), decimal)
    codes, texts = distinct_texts(table.columns[CONTEXT, position])
    spelt = np.array(texts, object)
    is_new = axis.cell_of(spelt) == len(axis.texts)
    spelt[is_new & np.array(list(map(is_gap, texts)), bool)] = ""
    is_new &= spelt != ""
    if axis.is_ordered and is_new.any():  # such as 1,200, or a word that has no place there
        numbers = np.zeros(len(texts))
        numbers[codes] = read_numbers(table, (CONTEXT, position), decimal)
        spelt[is_new] = list(map(label_text, numbers[is_new].tolist()))
    for text in [text for text in spelt[is_new] if text.startswith(UNREADABLE)][:1]:
        raise InputError(
            f"{_where(table, int((codes == texts.index(text)).argmax()))}: "
            f"{brief(table.match.header[position])} is {text.removeprefix(UNREADABLE)}."
        )
    merged, distinct = pd.factorize(spelt)
    return pd.Categorical.from_codes(merged[codes], distinct)
