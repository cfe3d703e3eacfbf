"""The wide table: a row for each state and action, and a column for each next state.

It is turned into the rows of a long table, which is then read like any other.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, warn
from offpac.formats.tables.column_names import FLAGS, log_reading, simplify
from offpac.formats.tables.headers import IGNORE, Columns, Roles
from offpac.formats.tables.reader import TableSource, as_sheet, read_raw
from offpac.formats.tables.rows import MOST_COLUMNS
from offpac.formats.tables.sheet import Sheet, decoded, distinct_texts, label_text
from offpac.formats.tables.spellings import loose
from offpac.mdp.builder import SUM_TOLERANCE
from offpac.mdp.labels import tidy
from offpac.mdp.numerals import is_dash

REQUIRED = ("state",), ("action",), ("reward", "cost")
_OPTIONAL = (*FLAGS, "reward_sd", "model")
_AROUND = re.compile(
    r"(?i)(?:p|pr|prob|probability|transitions?|matrix|action|state"
    r"|next(?:[ _]state)?|to|->|\N{RIGHTWARDS ARROW})"
    r"(?:[\s_:=]|(?<=[a-z])-|-(?![\d.]))*"  # a dash before a number may be its sign
    r"[(\[]?(.+?)[)\]]?"
)
_TOTALS = ("total", "sum", "rowsum", "rowtotal", "check", "checksum")


def is_total(label: str) -> bool:
    return simplify(label) in _TOTALS


def named(title: object, labels: Iterable[str]) -> str | None:
    """The label that a heading stands for, perhaps in another case or as in "P(worn)"."""
    known, text = list(labels), tidy(label_text(title))
    for _ in range(3):
        found = (
            [text] if text in known else [label for label in known if loose(label) == loose(text)]
        )
        inner = _AROUND.fullmatch(text)
        if found or not inner:
            return found[0] if found else None
        text = inner[1]
    return None


def read_wide(
    source: TableSource,
    columns: Columns | None,
    sheet: str | None,
    decimal: str | None,
    encoding: str | None,
) -> Sheet | None:
    """Its outcomes as a long table, or None if it has no column that is named for a state."""
    try:
        full = Roles(REQUIRED, _OPTIONAL).choosing(columns)
        # A flag's name, such as "done", may be a state's, so the states are looked for first.
        roles = replace(full, optional=tuple(r for r in _OPTIONAL if r in full.chosen))
        raw = read_raw(source, roles, sheet, encoding)
    except InputError:
        return None
    header, used = raw.match.header, set().union(*raw.match.positions.values())
    states = distinct_texts(raw.columns["state", raw.match.positions["state"][0]])[1]
    dismissed = set(map(simplify, roles.chosen.get(IGNORE, ())))
    titles = [
        t for i, t in enumerate(header) if t and i not in used and simplify(t) not in dismissed
    ]
    if len(states) > MOST_COLUMNS or not any(named(title, states) for title in titles):
        return None
    for title in (title for title in titles if titles.count(title) > 1):
        raise InputError(f"{raw.name} has several columns named {brief(title)}.")
    own = {f"next {index}": [title] for index, title in enumerate(titles)}
    roles = replace(roles, optional=(*roles.optional, *own), chosen={**roles.chosen, **own})
    raw = read_raw(source, roles, sheet, encoding)
    cells = {
        title: raw.columns[role, raw.match.positions[role][0]] for role, (title,) in own.items()
    }
    main = {role: parts for role, parts in raw.match.positions.items() if role not in own}
    table = as_sheet(raw._replace(match=replace(raw.match, positions=main)), roles, decimal, False)
    (state, _), (action, actions) = table.texts("state"), table.texts("action")
    is_sum = (
        np.array([is_total(text) for text in states])[state] & (np.array(actions) == "")[action]
    )
    kept = np.flatnonzero(~is_sum)
    states = table.take(kept).texts("state")[1]
    cells = {title: column.take(kept) for title, column in cells.items()}
    long, following = lengthened(table.take(kept), cells, states)

    full = replace(full, chosen={**full.chosen, IGNORE: [*full.chosen.get(IGNORE, ()), *following]})
    raw = read_raw(source, full, sheet, encoding)
    beside = as_sheet(raw, full, decimal, False).take(np.searchsorted(table.rows, long.rows))
    read = {role: [header[i] for i in raw.match.positions[role]] for role in beside.columns}
    ignored = [t for t in titles if t not in following and t not in beside.titles.values()]
    log_reading(raw.name, read | {"next states": following}, ignored)
    return replace(beside, columns=beside.columns | long.columns, samples={})


def lengthened(
    table: Sheet, cells: Mapping[str, pa.ChunkedArray], states: list[str]
) -> tuple[Sheet, list[str]]:
    """A row for each chance above 0, and the titles of the columns that were next states.

    `table` has the state, the action and the reward or cost, and `cells` the other columns. A blank
    chance is 0, and a row with none is an unavailable action.
    """
    roles = {title: f"chance of {title!r}" for title in cells}
    numeric = {roles[title]: _without_dashes(column) for title, column in cells.items()}
    labels = {title: named(title, states) for title in cells}
    known = [title for title in cells if labels[title]]
    for first, second in ((a, b) for a in known for b in known if a < b and labels[a] == labels[b]):
        raise InputError(f"{table.name}: {brief(first)} and {brief(second)} are the same state.")
    money = "reward" if "reward" in table else "cost"
    whole = replace(
        table,
        columns=table.columns | numeric | {money: _without_dashes(table.columns[money])},
        numeric=(money, *(roles[title] for title in known)),
    )

    def chances(titles: list[str]) -> Array:
        found = [np.nan_to_num(whole.numbers(roles[title], may_be_blank=True)) for title in titles]
        return np.reshape(found, (len(titles), len(table))).T

    matrix = chances(known)
    sums = matrix.sum(1)
    others = [title for title in cells if not labels[title] and not is_total(title)]
    others = [title for title in others if _is_numeric(whole, roles[title])]
    completes = _are_whole(sums + chances(others).sum(1)) and not _are_whole(sums)
    if others and (completes or not _are_whole(sums[sums != 0])):
        warn(f"{table.name}: no row is about {listing(others)}, so those are read as final states.")
        known, matrix = known + others, np.hstack([matrix, chances(others)])
    empty = np.count_nonzero(matrix, 1) == 0
    amounts = whole.numbers(money, may_be_blank=empty)
    for row in np.flatnonzero(empty & (np.nan_to_num(amounts) != 0))[:1]:
        raise InputError(
            f"{table.where(row)}: it has a {money} but no chances. Fill them in, or leave the "
            f"{money} blank if the action is unavailable there."
        )
    if not _are_whole(matrix.sum(1)[~empty]) and _are_whole(matrix.sum(0)):
        raise InputError(
            f"{table.name}: its columns sum to 1 and its rows do not. Each row must be the state "
            "that is left, so transpose it."
        )
    row, column = np.nonzero(matrix)
    ahead = pa.array([labels[title] or tidy(title) for title in known], pa.string()).take(column)
    added = {
        "next_state": ahead,
        "probability": pa.array(matrix[row, column]),
        money: pa.array(amounts[row]),
    }
    rows = table.take(row)
    columns = rows.columns | {role: pa.chunked_array([array]) for role, array in added.items()}
    return replace(rows, columns=columns, suspects={}, samples={}), known


def _are_whole(sums: Array) -> bool:
    return bool((np.abs(sums - 1) <= SUM_TOLERANCE).all())


def _is_numeric(table: Sheet, role: str) -> bool:
    try:
        numbers = table.numbers(role, may_be_blank=True)
    except InputError:
        return False
    return bool(np.nan_to_num(numbers).any() and not ((numbers < 0) | (numbers > 1)).any())


def _without_dashes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Printed matrices show a dash where there is nothing."""
    column = decoded(column)
    if column.type != pa.string():
        return column
    texts = ["" if is_dash(text or "") else text for text in column.to_pylist()]
    return pa.chunked_array([pa.array(texts, pa.string())])
