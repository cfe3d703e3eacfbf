"""A log's table, with its state as readings, and as labels too where it can be counted."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing
from offpac.formats.tables.column_names import simplify
from offpac.formats.tables.headers import CONTEXT, MissingColumnError, Roles
from offpac.formats.tables.sheet import FileOptions, RawTable, Sheet, distinct_texts
from offpac.formats.tables.table_files import as_sheet, read_raw
from offpac.logs.reading.bins import Cut, Quantiles, cut, quantile_edges
from offpac.logs.reading.columns import FEW_VALUES, as_logged, is_gap, read_numbers, require_no_typo
from offpac.mdp.labels import joined_label
from offpac.mdp.rules import Column

_ROWS_EACH = 10  # that states need, on average, to be counted
_STATES = "state", "next_state"


class Facts(NamedTuple):
    """What `Transitions` keeps of a table's columns, before they are joined into labels."""

    headers: dict[str, list[str]]
    readings: dict[str, Column]
    context: dict[str, Column]
    bins: dict[str, Cut]
    is_tabular: bool


def read_table(
    source: object,
    roles: Roles,
    rules: dict[str, Cut | Quantiles],
    file: FileOptions,
    decimal: str | None,
    must_count: str,
) -> tuple[Sheet, Facts]:
    """The table, whose states are mere numbers if it is not tabular.

    `must_count` says why the log has to be tabular, if it has.
    """
    raw, roles = _read_raw(source, roles, list(rules), file)
    header, positions = raw.match.header, raw.match.positions
    named = "action", "reward", "cost", "episode", "time"
    headers = {"state": [header[i] for i in positions.get("state", ())]}
    headers |= {role: [header[i] for i in positions[role]] for role in named if role in positions}
    readings, context = (
        {header[i]: as_logged(raw, (role, i), decimal) for i in positions.get(role, ())}
        for role in ("state", CONTEXT)
    )
    cuts = _bin_columns(raw, rules, decimal)
    numbered = _numbered_states(raw, readings, cuts, decimal, must_count)
    for role, position in list(raw.columns):
        if role == CONTEXT or (numbered and role in _STATES):
            if isinstance((readings | context).get(header[position]), pd.Categorical):
                require_no_typo(raw, (role, position), decimal)
            del raw.columns[role, position]
    if len(readings) > 1 and not numbered:
        _blank_gaps(raw, readings, cuts)
    table = as_sheet(raw, roles, decimal)
    if numbered:
        table.columns.update(numbered)
    elif not readings:
        table.columns["state"] = _coded(np.zeros(len(table), np.int8), ["all"])
    elif len(readings) > 1:
        _label_blank_states(table, len(readings))
    return table, Facts(headers, readings, context, cuts, not numbered)


def _read_raw(
    source: object, roles: Roles, binned: list[str], file: FileOptions
) -> tuple[RawTable, Roles]:
    """If no column is the state, the binned ones are, or else the log has none."""
    try:
        return read_raw(source, roles, *file), roles
    except MissingColumnError as error:
        binned = [name for name in binned if name not in roles.chosen.get("action", ["action"])]
        if error.role != "state" or (len(error.roles) > 1 and not binned):
            raise
        roles = replace(roles, required=roles.required[1:], optional=("state", *roles.optional))
        if binned:
            roles = replace(roles, chosen={**roles.chosen, "state": binned})
        raw = read_raw(source, roles, *file)
        if "next_state" in raw.match.positions and not binned:
            raise
        return raw, roles


def _coded(codes: Array, texts: list[str]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, texts)])


def _numbered_states(
    raw: RawTable,
    readings: dict[str, Column],
    cuts: dict[str, Cut],
    decimal: str | None,
    must_count: str,
) -> dict[str, pa.ChunkedArray]:
    """The state and the next state as numbers, if they are too many to count. Else nothing."""
    unbinned = {title: column for title, column in readings.items() if title not in cuts}
    numbers = {title: each for title, each in unbinned.items() if isinstance(each, np.ndarray)}
    is_label = len(readings) == 1 and not any((each % 1 > 0).any() for each in numbers.values())
    if is_label or not unbinned:
        return {}

    def keys(role: str) -> Array:
        """A hash of each row's cells."""
        found = np.zeros(len(raw.rows), np.uint64)
        for title, position in zip(readings, raw.match.positions[role], strict=True):
            is_read = role == "state" and title in unbinned
            column = readings[title] if is_read else as_logged(raw, (role, position), decimal)
            found *= np.uint64(1_000_003)
            found += pd.util.hash_array(
                column.astype(float) if column.dtype.kind == "f" else column
            )
        return found

    state, rows = keys("state"), len(raw.rows)
    count = np.count_nonzero(np.diff(np.sort(state))) + 1
    if count <= max(FEW_VALUES, rows / _ROWS_EACH):
        return {}
    if must_count:
        fine = [title for title, each in numbers.items() if len(pd.unique(each)) > FEW_VALUES]
        if not fine and 2 * count <= rows:
            return {}
        bins = " ".join(f"--bin {shlex.quote(f'{title}=q5')}" for title in fine[:8])
        advice = f"Group readings into ranges, as with {bins}, or use" if fine else "Use"
        raise InputError(
            f"{raw.name}: its {rows:,} rows are in {count:,} states, too many to count, and "
            f"{must_count}. {advice} fewer columns as the state."
        )
    hashes = {"state": state}
    if "next_state" in raw.match.positions:
        hashes["next_state"] = keys("next_state")
    # Twenty bits are enough to see whether rows chain.
    return {role: pa.chunked_array([(h >> 44).astype(np.int32)]) for role, h in hashes.items()}


def _blank_gaps(raw: RawTable, readings: dict[str, Column], cuts: dict[str, Cut]) -> None:
    """Spell every gap in the state's columns of numbers alike, in place."""
    for role in _STATES:
        for title, position in zip(readings, raw.match.positions.get(role, ()), strict=False):
            if title not in cuts and isinstance(readings[title], np.ndarray):
                codes, texts = distinct_texts(raw.columns[role, position])
                if any(map(is_gap, filter(None, texts))):
                    blanked = ["" if is_gap(text) else text for text in texts]
                    raw.columns[role, position] = _coded(codes, blanked)


def _label_blank_states(table: Sheet, width: int) -> None:
    """If a state has a gap in every column, such a next state is that one and is not missing."""
    if "" in table.texts("state")[1]:
        for role in table.columns.keys() & _STATES:
            codes, texts = table.texts(role)
            table.columns[role] = _coded(codes, [t or joined_label([""] * width) for t in texts])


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
            readings = read_numbers(raw, key, decimal)
            if isinstance(rule, Quantiles):
                rule = quantile_edges(title, readings, rule.count)
            codes, labels = cut(title, readings, rule)
            del readings
            raw.columns[key] = _coded(codes, labels)
            cuts[title] = rule
        pa.default_memory_pool().release_unused()
    return cuts


def _find(raw: RawTable, name: str) -> tuple[str, int]:
    """The role of the column that has this name, and which of that role's columns it is."""
    places = {
        raw.match.header[position]: (role, part)
        for role in ("state", "action")
        for part, position in enumerate(raw.match.positions.get(role, ()))
    }
    alone = {role: (role, 0) for role, _ in places.values() if len(raw.match.positions[role]) == 1}
    loosely = alone | {simplify(title): place for title, place in places.items()}
    place = places.get(name) or loosely.get(simplify(name))
    if place is None:
        raise InputError(
            f"{raw.name}: only a column of the state or the action can be binned, which are "
            f"{listing(places)}, but got {brief(name)}. To make it a part of the state, name each "
            "part by repeating --column state=NAME."
        )
    return place
