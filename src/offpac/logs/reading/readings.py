"""A log's table, with the numeric columns of its state or action put into bins."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing
from offpac.formats.tables.column_names import NUMBERS, simplify
from offpac.formats.tables.headers import CONTEXT, MissingColumnError, Roles
from offpac.formats.tables.sheet import RawTable, Sheet, decoded, distinct_texts
from offpac.formats.tables.table_files import as_sheet, decimal_mark, read_raw
from offpac.logs.reading.bins import Cut, Quantiles, cut, quantile_edges


class Facts(NamedTuple):
    """What `Transitions` keeps of a table's columns, before they are joined into labels."""

    headers: dict[str, list[str]]
    readings: dict[str, Array]
    context: dict[str, Array]
    bins: dict[str, Cut]


def read_table(
    source: object,
    roles: Roles,
    rules: dict[str, Cut | Quantiles],
    sheet: str | None,
    decimal: str | None,
    encoding: str | None,
) -> tuple[Sheet, Facts]:
    """If no column is the state, the binned ones are. The context joins the table's `others`."""
    try:
        raw = read_raw(source, roles, sheet, encoding)
    except MissingColumnError as error:
        binned = [name for name in rules if name not in roles.chosen.get("action", ["action"])]
        if error.role != "state" or not binned:
            raise
        roles = replace(roles, chosen={**roles.chosen, "state": binned})
        raw = read_raw(source, roles, sheet, encoding)
    header, positions = raw.match.header, raw.match.positions
    headers = {role: [header[i] for i in positions[role]] for role in ("state", "action")}
    readings = _as_logged(raw, "state", decimal) if rules or len(headers["state"]) > 1 else {}
    context, cuts = _as_logged(raw, CONTEXT, decimal), _bin_columns(raw, rules, decimal)
    table = as_sheet(raw, roles, decimal)
    table.others.update({header[i]: raw.columns[CONTEXT, i] for i in positions.get(CONTEXT, ())})
    return table, Facts(headers, readings, context, cuts)


def _bin_columns(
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
            readings = _read_numbers(raw, key, decimal)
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


def _read_numbers(raw: RawTable, key: tuple[str, int], decimal: str | None) -> Array:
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


def _as_logged(raw: RawTable, role: str, decimal: str | None) -> dict[str, Array]:
    """Each of a role's columns as it was logged: numbers, or else a `Categorical` of its texts."""
    found = {}
    for position in raw.match.positions.get(role, ()):
        title = raw.match.header[position]
        try:
            found[title] = _read_numbers(raw, (role, position), decimal)
        except InputError:
            found[title] = pd.Categorical.from_codes(*distinct_texts(raw.columns[role, position]))
    return found
