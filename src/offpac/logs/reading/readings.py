"""Numeric columns in a log's state or action: binning them, or pointing out that they need it."""

import math
import shlex
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, warn
from offpac.formats.tables.column_names import NUMBERS, simplify
from offpac.formats.tables.reader import decimal_mark
from offpac.formats.tables.sheet import RawTable, Sheet, decoded, distinct_texts
from offpac.formats.tables.spellings import Indexed
from offpac.logs.reading.bins import Cut, Quantiles, cut, numeric_order, quantile_edges
from offpac.mdp import numerals

_SAMPLE = 100_000  # rows, which are enough to show that most states repeat
_MANY_VALUES = 20
_FEW_ROWS = 10  # for each state
_FINE = (
    100  # a column with this many fractional values is a measurement, unless each has as many rows
)


def bin_columns(
    raw: RawTable, rules: Mapping[str, Cut | Quantiles], decimal: str | None
) -> dict[str, Cut]:
    """Replace readings by their ranges, in place, and return each column's width or edges.

    A next state is cut where its state is.
    """
    positions, header, cuts = raw.match.positions, raw.match.header, {}
    for name, rule in rules.items():
        role, part = _find(raw, name)
        title = header[positions[role][part]]
        if title in cuts:
            raise InputError(f"The bins of {brief(title)} are given twice.")
        roles = [role, "next_state"] if role == "state" and "next_state" in positions else [role]
        for key in [(each, positions[each][part]) for each in roles]:
            readings = read_numbers(raw, key, decimal)
            if isinstance(rule, Quantiles):
                rule = quantile_edges(title, readings, rule.count)
            codes, labels = cut(title, readings, rule)
            del readings
            raw.columns[key] = pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels)])
            cuts[title] = rule
        pa.default_memory_pool().release_unused()
    return cuts


def _find(raw: RawTable, name: str) -> tuple[str, int]:
    """The role of the column that has this name, and which of that role's columns it is."""
    places = {
        raw.match.header[position]: (role, part)
        for role in ("state", "action")
        for part, position in enumerate(raw.match.positions[role])
    }
    alone = {role: (role, 0) for role in ("state", "action") if len(raw.match.positions[role]) == 1}
    loosely = alone | {simplify(title): place for title, place in places.items()}
    place = places.get(name) or loosely.get(simplify(name))
    if place is None:
        raise InputError(
            f"{raw.name}: only a column of the state or the action can be binned, which are "
            f"{listing(places)}, but got {brief(name)}. To make it a part of the state, name each "
            "part by repeating --column state=NAME."
        )
    return place


def read_numbers(raw: RawTable, key: tuple[str, int], decimal: str | None) -> Array:
    """A column of labels as numbers, with NaN for a blank. Float32 stays so, to be cut exactly."""
    name, column = f"reading of {brief(raw.match.header[key[1]])}", decoded(raw.columns[key])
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


def in_numeric_order(indexed: Indexed) -> Indexed:
    """The same labels, with ranges running from low to high."""
    order = numeric_order(indexed.labels)
    place = np.append(np.argsort(order), -1).astype(np.int32)
    labels = [indexed.labels[index] for index in order]
    return Indexed(labels, [place[column] for column in indexed.columns], indexed.merged)


def warn_of_readings(raw: RawTable) -> None:
    """Point out a state or an action that seldom repeats because it holds a measurement."""
    for role in ("state", "action"):
        columns = {str(i): raw.columns[role, i] for i in raw.match.positions[role]}
        table = pa.table(columns)
        if _rows_each(table.slice(0, _SAMPLE)) >= _FINE:
            continue
        found = {int(i): _distinct_numbers(column) for i, column in columns.items()}
        measured = {raw.match.header[i]: x for i, x in found.items() if len(x) >= _MANY_VALUES}
        if not measured:
            continue
        are_ids = list(map(simplify, measured)) == [role] and not any(
            (numbers % 1).any() for numbers in measured.values()
        )
        rows_each = _rows_each(table)
        is_fine = any(np.count_nonzero(numbers % 1) >= _FINE for numbers in measured.values())
        if rows_each < (_FINE if is_fine else 1.5 if are_ids else _FEW_ROWS):
            flags = [shlex.quote(f"{name}={_round_width(x):g}") for name, x in measured.items()]
            warn(
                f"{raw.name}: a {role} has only {rows_each:.2g} rows on average, since each number "
                f"in {listing(measured)} counts as a different one. If those are measurements, "
                f"group them into ranges, as with --bin {' --bin '.join(flags)}, or bins={{...}}."
            )


def _rows_each(table: pa.Table) -> float:
    table = table.unify_dictionaries()
    distinct = table.group_by(table.column_names, use_threads=False).aggregate([])
    return float(len(table) / len(distinct))


def _distinct_numbers(column: pa.ChunkedArray) -> Array:
    """The numbers in a column's first rows, or none if it holds anything else."""
    found = [numerals.readings(text) for text in distinct_texts(column.slice(0, 5000))[1] if text]
    numbers = np.array([min(each.values()) for each in found] if all(found) else [])
    return np.asarray(numbers[np.isfinite(numbers)])


def _round_width(numbers: Array) -> float:
    """1, 2 or 5 times a power of ten, which gives some 10 to 25 ranges."""
    rough = float(np.ptp(np.quantile(numbers, [0.01, 0.99]))) / 10 or 1.0
    power = 10.0 ** math.floor(math.log10(rough))
    return power * max(step for step in (1, 2, 5) if step == 1 or step * power <= rough)
