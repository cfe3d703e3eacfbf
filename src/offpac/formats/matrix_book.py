"""A workbook with a sheet for each action's transition matrix, and a sheet of rewards or costs.

Every sheet has its labels in a header row and in a column, anywhere under its titles. Each matrix
is read as a wide table of one action.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from offpac.errors import InputError, brief, listing
from offpac.formats.tables.cell_texts import MISSING, cell_texts, label_text
from offpac.formats.tables.column_names import is_total, log_reading
from offpac.formats.tables.data_rows import Row, find_header
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.table_files import as_sheet, decimal_mark
from offpac.formats.tables.xlsx import (
    Workbook,
    holds_numbers,
    open_workbook,
    read_page,
    require_readable,
)
from offpac.formats.wide_table import Names, lengthened
from offpac.mdp.labels import tidy
from offpac.mdp.numerals import is_dash, readings

_MONEY = {"reward": r"(?i)rewards?|profits?|payoffs?|^r$", "cost": r"(?i)costs?|^c$"}
_LISTED = Roles((("state",), ("action",), ("reward", "cost")))
_LABELS_WITHIN = 20  # columns
Amounts = dict[str, dict[str, object]]  # each action's cell for each state


class _Grid(NamedTuple):
    """A labelled table. `cells` has a list for each row, and `numbers` each row's number."""

    corner: str
    columns: list[str]
    rows: list[str]
    cells: list[list[object]]
    numbers: list[int]


def _text(cell: object) -> str:
    return tidy(label_text(cell))


def _grid(rows: list[Row], down: Callable[[object], object], across: Names) -> _Grid | None:
    """The table whose column of labels has the most that `down` finds.

    Its header is the row above those that has the most of `across`, or else the nearest.
    """
    labels = [
        [down(cells[side]) if side < len(cells) else None for _, cells in rows]
        for side in range(_LABELS_WITHIN)
    ]
    for side in sorted(range(_LABELS_WITHIN), key=lambda side: -len({*labels[side], None})):
        first = next((index for index, label in enumerate(labels[side]) if label), 0)
        ranks = [
            (len({*map(across.find, cells[side + 1 :]), None}), index)
            for index, (_, cells) in enumerate(rows[:first])
            if any(map(_text, cells[side + 1 :]))
        ]
        if not ranks:
            continue
        top = max(ranks)[1]
        header = rows[top][1]
        body = [
            (number, [*cells[side:], *[""] * len(header)][: len(header) - side + 1])
            for number, cells in rows[top + 1 :]
            if any(map(_text, cells[side : len(header) + 1]))
        ]
        return _Grid(
            corner=_text(header[side]),
            columns=[*map(_text, header[side + 1 :]), ""],
            rows=[_text(cells[0]) for _, cells in body],
            cells=[cells[1:] for _, cells in body],
            numbers=[number for number, _ in body],
        )
    return None


def _mirrored(rows: list[Row]) -> list[Row]:
    """From right to left, for a table that has its labels in its last column."""
    width = max((len(cells) for _, cells in rows), default=0)
    return [(number, [*[""] * (width - len(cells)), *reversed(cells)]) for number, cells in rows]


def _require_clear_labels(place: str, grid: _Grid) -> None:
    for labels in (grid.columns, grid.rows):
        seen = set()
        for label in filter(None, labels):
            require_readable(label, f"{place}: a label")
            if label in seen:
                raise InputError(f"{place} has the label {brief(label)} twice.")
            seen.add(label)


def _has_numbers(cells: Iterable[object]) -> bool:
    return holds_numbers([(0, list(cells))])


def read_matrices(path: Path, roles: Roles, decimal: str | None) -> Sheet | None:
    """Its outcomes as a long table, or None if it has no sheet of rewards and no matrix."""
    questions = Questions(str(path))
    with open_workbook(path) as book:
        pages = {t: list(book.rows(t)) for t in book.titles if not roles.ignores(t)}
        shown = [title for title in pages if book.is_visible(title)]
        found = _money_sheet(path, {title: pages[title] for title in shown})
        if found is None:
            return None
        title, money = found
        sheets = [sheet for sheet in shown if sheet != title]
        amounts = _listed_amounts(book, title, pages[title], roles, questions)
        amounts = amounts or _crossed_amounts(book.place(title), pages, title, sheets, roles)
    is_shared = not any(_action_of(sheet, amounts) for sheet in sheets)
    states = Names(state for own in amounts.values() for state in own)
    grids = {}
    for sheet, rows in ((sheet, pages[sheet]) for sheet in sheets):
        if grid := _grid(rows, states.find, states) or _grid(_mirrored(rows), states.find, states):
            grids[sheet] = grid
    if is_shared:
        actions = {sheet: sheet for sheet in grids if any(map(states.find, grids[sheet].columns))}
    else:
        actions = {sheet: action for sheet in grids if (action := _action_of(sheet, amounts))}
    if not actions:
        return None
    for action in [] if is_shared else [a for a in amounts if a not in actions.values()]:
        questions.add(f"It has {money}s for {brief(action)}, but no sheet is its matrix.")
    unused = [sheet for sheet in pages if sheet != title and sheet not in actions]
    for sheet in [sheet for sheet in unused if holds_numbers(pages[sheet])]:
        questions.add(
            f"The sheet {brief(sheet)} holds numbers, but is not read. A matrix must be visible, "
            f"have the states as its labels, and have its {money}s in {brief(title)}. If it does "
            "not matter, leave it out with --column ignore=NAME."
        )
    parts = []
    for sheet, action in actions.items():
        own = next(iter(amounts.values())) if is_shared else amounts[action]
        with questions.noting():
            wide = _as_wide(f"{path}, sheet {sheet!r}", grids[sheet], states, own, money, is_shared)
            others = {t: column for t, column in wide.others.items() if not roles.ignores(t)}
            columns = wide.columns | {"action": pa.chunked_array([pa.repeat(action, len(wide))])}
            wide = replace(wide, columns=columns, others=others, decimal=decimal_mark(decimal))
            parts.append(lengthened(wide, states)[0])
            questions.add(*(f"{wide.name}: {sentence}" for sentence in parts[-1].unexplained()))
    questions.settle()
    joined = {
        role: pa.chunked_array([chunk for part in parts for chunk in part.columns[role].chunks])
        for role in parts[0].columns
    }
    acting = set(joined["state"].to_pylist())
    for state, cell in next(iter(amounts.values())).items():
        if state not in acting and _is_something(cell) and is_shared:
            raise InputError(f"{path}: {brief(state)} has a {money}, but no chances in any matrix.")
    log_reading(str(path), {"an action's matrix": list(actions), money: [title]}, unused)
    numbers = np.concatenate([part.rows for part in parts])
    return Sheet(f"{path}, sheet of the action", joined, numbers, "row")


def _is_something(cell: object) -> bool:
    """Whether a cell is other than blank, a dash or zero."""
    text = _text(cell)
    return text not in MISSING and not is_dash(text or "-") and set(readings(text).values()) != {0}


def _action_of(sheet: str, actions: Iterable[str]) -> str | None:
    """The action that a sheet is named for. Either name may be wrapped, as in "P(run)"."""
    return Names(actions).find(sheet) or next(filter(Names([sheet]).find, actions), None)


def _money_sheet(path: Path, pages: dict[str, list[Row]]) -> tuple[str, str] | None:
    """The sheet of rewards or costs, and which it has. Its whole name counts before a part."""
    titles = [title for title, rows in pages.items() if holds_numbers(rows)]
    kinds = [
        [(title, kind) for title in titles for kind, word in _MONEY.items() if fits(word, title)]
        for fits in (re.fullmatch, re.search)
    ]
    found = kinds[0] or kinds[1]
    if len(found) == 1 and len(titles) > 1:
        return found[0]
    if len(found) < 2:
        return None
    raise InputError(
        f"{path} has the sheets {listing(dict(found))}, but a workbook of matrices needs exactly "
        "one of rewards or costs. Leave out the others with --column ignore=NAME."
    )


def _listed_amounts(
    book: Workbook, title: str, rows: list[Row], roles: Roles, questions: Questions
) -> Amounts:
    """The amounts if the sheet has a row for each state and action, and else none."""
    header = find_header(rows, _LISTED)
    if not _LISTED.suffices(header.cells):
        return {}
    table = as_sheet(read_page(book, title, header, _LISTED), _LISTED, None, says=False)
    table = replace(table, others={t: c for t, c in table.others.items() if not roles.ignores(t)})
    questions.add(*(f"{table.name}: {sentence}" for sentence in table.unexplained()))
    (state, states), (action, actions) = table.labels("state"), table.labels("action")
    amounts: Amounts = {label: {} for label in actions}
    for row, cell in enumerate(
        table.columns["reward" if "reward" in table else "cost"].to_pylist()
    ):
        if states[state[row]] in amounts[actions[action[row]]]:
            raise InputError(f"{table.where(row)}: this state and action are listed twice.")
        amounts[actions[action[row]]][states[state[row]]] = cell
    return amounts


def _crossed_amounts(
    place: str, pages: dict[str, list[Row]], title: str, sheets: list[str], roles: Roles
) -> Amounts:
    """From a table of states by actions, either way round, or from one column for all actions."""
    rows = pages[title]
    turned: list[Row] = list(enumerate(zip_longest(*(cells for _, cells in rows), fillvalue="")))
    known = Names(
        _text(cell)
        for sheet in sheets
        for _, cells in pages[sheet]
        for cell in cells[:_LABELS_WITHIN]
        if not isinstance(cell, float)
    )
    named = Names(sheets)

    def action(cell: object) -> object:
        """The sheet that a cell names."""
        wrapped = filter(Names([_text(cell)]).find, sheets if isinstance(cell, str) else ())
        return named.find(cell) or next(wrapped, None)

    def money(cell: object) -> bool:
        return any(re.search(word, _text(cell)) for word in _MONEY.values())

    def used(grid: _Grid) -> dict[str, list[object]]:
        both = zip(grid.rows, grid.cells, strict=True)
        return {
            label: cells
            for label, cells in both
            if action(label)
            or not (is_total(label) or roles.ignores(label) or not _has_numbers(cells))
        }

    def fit(grid: _Grid) -> tuple[int, bool, int]:
        is_marked = bool(re.match(r"(?i)state|condition", grid.corner)) and grid is by_state
        return sum(bool(action(label)) for label in grid.rows), is_marked, -len(used(grid))

    for down in (action, money):
        by_state = _grid(turned, down, known) or _grid(turned[::-1], down, known)
        by_action = _grid(rows, down, known)
        grids = [grid for grid in (by_state, by_action) if grid and used(grid)]
        if len(grids) == 2 and fit(grids[0]) == fit(grids[1]) and down is action:
            raise InputError(
                f"{place}: the states and the actions have the same names. Put the states in the "
                "rows, and write 'state' above them."
            )
        grid = max(grids, key=fit, default=None)
        if grid and (down is action or len(used(grid)) == 1):
            _require_clear_labels(place, grid)
            states = [
                (i, s)
                for i, s in enumerate(grid.columns)
                if s and (known.find(s) or not is_total(s))
            ]
            return {label: {s: cells[i] for i, s in states} for label, cells in used(grid).items()}
    raise InputError(
        f"{place} must have a row for each state, and a column for each action, named like the "
        f"sheets: {listing(sheets)}. Or it may have one column, headed 'reward' or 'cost'."
    )


def _as_wide(
    place: str, grid: _Grid, states: Names, amounts: dict[str, object], money: str, is_shared: bool
) -> Sheet:
    """A matrix with each state's amount beside it. One that `is_shared` serves every action."""
    _require_clear_labels(place, grid)
    if re.fullmatch(r"(?i)(to|next)\b.*\b(from|current)\b.*", grid.corner):
        raise InputError(
            f"{place}: its corner says {brief(grid.corner)}, but each row must be the state that "
            "is left, so transpose it."
        )
    rows = {}
    for label, cells, number in zip(grid.rows, grid.cells, grid.numbers, strict=True):
        state = states.find(label)
        has_chances = any(map(_is_something, cells)) and (state or _has_numbers(cells))
        if not has_chances or (state is None and is_total(label)):
            continue
        if state is None or not _text(amounts.get(state, "")):
            raise InputError(
                f"{place}, row {number}: {brief(label)} has no {money} for this action."
            )
        if state in rows:
            raise InputError(f"{place}, row {number}: the state {brief(state)} has two rows.")
        rows[state] = number, cells
    for state in [] if is_shared else [s for s in amounts if s not in rows]:
        require_readable(amounts[state], f"{place}: the {money} of {brief(state)}")
        if _is_something(amounts[state]):
            raise InputError(
                f"{place}: {brief(state)} has a {money} but no chances. Fill them in, or leave the "
                f"{money} blank if the action is unavailable there."
            )
    others = {
        title or f"column {i + 1} of the matrix": _column([cells[i] for _, cells in rows.values()])
        for i, title in enumerate(grid.columns)
        if any(_is_something(cells[i]) for _, cells in rows.values())
    }
    columns = {"state": _column(list(rows)), money: _column([amounts[state] for state in rows])}
    numbers = np.array([number for number, _ in rows.values()], np.int32)
    return Sheet(place, columns, numbers, "row", others=others)


def _column(cells: list[object]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(cell_texts("probability", cells), pa.string())])
