"""A workbook with a sheet for each action's transition matrix, and a sheet of rewards or costs.

A sheet of durations is laid out by state and action, as the rewards may be.

Every sheet is a table with labels in its header and in one column, which are found by the names
that they hold. Each matrix, with the rewards beside it, is then a wide table of one action.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from offpac.errors import InputError, brief, listing
from offpac.formats.tables.cell_texts import MISSING, label_text
from offpac.formats.tables.column_names import is_total, log_reading
from offpac.formats.tables.data_rows import Row, find_header
from offpac.formats.tables.headers import IGNORE, Roles
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.table_files import as_sheet
from offpac.formats.tables.xlsx import (
    Workbook,
    holds_numbers,
    open_workbook,
    read_page,
    require_readable,
)
from offpac.formats.wide_table import Names, lengthened, require_distinct_headings
from offpac.mdp.numerals import is_dash, readings

_MONEY = {"reward": r"(?i)rewards?|profits?|payoffs?|^r$", "cost": r"(?i)costs?|^c$"}
_LISTED = (("state",), ("action",), ("reward", "cost"))
_STATE = r"(?i)state|condition"
_ROW_LABELS = "row labels"  # the heading that the column of labels is given
Amounts = dict[str, dict[str, str]]  # each action's cell for each state
Finder = Callable[[object], object]  # what a cell names, if anything


class _Corner(NamedTuple):
    """Where the header crosses the column of labels, and how many names each of them holds."""

    header: Row
    side: int
    across: int
    down: int

    @property
    def text(self) -> str:
        return "".join(map(label_text, self.header[1][self.side : self.side + 1]))


def read_matrices(path: Path, roles: Roles, decimal: str | None) -> Sheet | None:
    """Its outcomes as a long table, or None if it has no sheet of rewards and no matrix."""
    questions = Questions(str(path))
    with open_workbook(path) as book:
        heads = {title: book.head(title) for title in book.titles if not roles.ignores(title)}
        filled = [title for title, rows in heads.items() if holds_numbers(rows)]
        found = _money_sheet(path, list(filter(book.is_visible, filled)))
        if found is None:
            return None
        title, money = found
        pages = {t: rows for t, rows in heads.items() if t != title and book.is_visible(t)}
        timing = next((t for t in pages if re.fullmatch(r"(?i)\s*durations?\s*", t)), "")
        pages.pop(timing, None)
        heads.pop(timing, None)
        amounts = _listed_amounts(book, title, roles, questions)
        amounts = amounts or _crossed_amounts(book, title, pages, roles)
        states = Names(state for own in amounts.values() for state in own)
        corners = {t: c for t, rows in pages.items() if (c := _by_side(rows, states.find, states))}
        is_shared = not any(_action_of(sheet, amounts) for sheet in pages)
        if is_shared:
            actions = {sheet: sheet for sheet, corner in corners.items() if corner.across}
        else:
            actions = {sheet: name for sheet in corners if (name := _action_of(sheet, amounts))}
        if not actions:
            return None
        for action in [] if is_shared else [a for a in amounts if a not in actions.values()]:
            questions.add(f"It has {money}s for {brief(action)}, but no sheet is its matrix.")
        times = _crossed_amounts(book, timing, pages, roles) if timing else None
        for sheet in [sheet for sheet in filled if sheet not in (title, timing, *actions)]:
            questions.add(
                f"The sheet {brief(sheet)} holds numbers, but is not read. A matrix must be "
                f"visible, have the states as its labels, and have its {money}s in {brief(title)}. "
                "If it does not matter, leave it out with --column ignore=NAME."
            )
        parts = []
        for sheet, action in actions.items():
            own = next(iter(amounts.values())) if is_shared else amounts[action]
            with questions.noting():
                matrix = _labelled(book, sheet, corners[sheet], roles, decimal)
                columns = {money: own}
                if times is not None:
                    cells = times.get(_action_of(sheet, times) or "", {}).items()
                    columns["duration"] = {states.find(s) or s: cell for s, cell in cells}
                parts.append(lengthened(_as_wide(matrix, states, action, columns), states)[0])
                questions.add(*(f"{matrix.name}: {each}" for each in parts[-1].unexplained()))
                if not is_shared:
                    _require_chances(matrix.name, own, money, parts[-1:])
    questions.settle()
    if is_shared:
        _require_chances(str(path), own, money, parts)
    joined = {
        role: pa.chunked_array([chunk for part in parts for chunk in part.columns[role].chunks])
        for role in parts[0].columns
    }
    unused = [sheet for sheet in heads if sheet != title and sheet not in actions]
    read = {"an action's matrix": list(actions), money: [title]}
    log_reading(str(path), read | ({"duration": [timing]} if timing else {}), unused)
    numbers = np.concatenate([part.rows for part in parts])
    return Sheet(f"{path}, sheet of the action", joined, numbers, "row")


def _money_sheet(path: Path, titles: list[str]) -> tuple[str, str] | None:
    """The sheet of rewards or costs, and which it has. Its whole name counts before a part."""
    whole, partial = (
        [(title, kind) for title in titles for kind, word in _MONEY.items() if fits(word, title)]
        for fits in (re.fullmatch, re.search)
    )
    found = whole or partial
    if len(found) > 1:
        raise InputError(
            f"{path} has the sheets {listing(dict(found))}, but a workbook of matrices needs "
            "exactly one of rewards or costs. Leave out the others with --column ignore=NAME."
        )
    return found[0] if found and len(titles) > 1 else None


def _action_of(sheet: str, actions: Iterable[str]) -> str | None:
    """The action that a sheet is named for. Either name may be wrapped, as in "P(run)"."""
    return Names(actions).find(sheet) or next(filter(Names([sheet]).find, actions), None)


def _is_something(text: str) -> bool:
    """Whether a cell is other than blank, a dash or zero."""
    return text not in MISSING and not is_dash(text or "-") and set(readings(text).values()) != {0}


def _columns(rows: list[Row]) -> list[Sequence[object]]:
    return list(zip_longest(*(cells for _, cells in rows), fillvalue=""))


def _fullest(lines: Iterable[Sequence[object]], find: Finder) -> tuple[int, int]:
    """The index of the first row or column that holds the most names, and their number."""
    counts = [len(set(map(find, set(line) - {""})) - {None}) for line in lines] or [0]
    return counts.index(max(counts)), max(counts)


def _by_side(rows: list[Row], find: Finder, across: Names) -> _Corner | None:
    """The table whose labels `find` knows, under the row that has the most of `across`.

    Among equals that is the nearest row of words, or else the first row, so that no data is lost.
    """
    columns = _columns(rows)
    side, down = _fullest(columns, find)
    first = next(i for i, cell in enumerate(columns[side]) if find(cell)) if down else 0
    above = [row for row in rows[:first] if len(row[1]) > 1 or side]
    above.sort(key=lambda row: row[0] if holds_numbers([row]) else -row[0])
    top, count = _fullest((cells for _, cells in above), across.find)
    return _Corner(above[top], side, count, down) if above else None


def _by_header(rows: list[Row], find: Finder, down: Names) -> _Corner | None:
    """The table whose headings `find` knows."""
    rows = [row for row in rows if len(row[1]) > 1]
    top, across = _fullest((cells for _, cells in rows), find)
    below = ([] if find(head) else cells for head, *cells in _columns(rows[top:]))
    side, count = _fullest(below, down.find)
    return _Corner(rows[top], side, across, count) if across and count else None


def _labelled(
    book: Workbook, title: str, corner: _Corner, roles: Roles, decimal: str | None = None
) -> Sheet:
    """A sheet's table, with its labels in the role of the state, and all else among `others`."""
    if re.fullmatch(r"(?i)(to|next)\b.*\b(from|current)\b.*", corner.text):
        raise InputError(
            f"{book.place(title)}: its corner says {brief(corner.text)}, but each row must be the "
            "state that is left, so transpose it."
        )
    number, cells = corner.header
    header = [*cells, *[""] * (corner.side - len(cells))]
    header[corner.side : corner.side + 1] = [_ROW_LABELS]
    own = Roles((("state",),), chosen={"state": [_ROW_LABELS], IGNORE: roles.ignored})
    raw = read_page(book, title, (number, header), own)
    require_distinct_headings(raw, [raw.match.header[i] for i in raw.match.others])
    return as_sheet(raw, own, decimal, says=False)


def _rows_of(table: Sheet, known: Finder) -> dict[str, tuple[int, list[str]]]:
    """Each label's row and other cells. Totals and notes are left out, unless they are `known`."""
    codes, labels = table.texts("state")
    columns = [column.to_pylist() for column in table.others.values()]
    rows = {}
    for row, (code, *cells) in enumerate(zip(codes, *columns, strict=True)):
        label = labels[code]
        if not known(label) and (is_total(label) or not holds_numbers([(row, cells)])):
            continue
        if label in rows:
            raise InputError(f"{table.where(row)}: {brief(label)} has two rows.")
        rows[label] = row, cells
    return rows


def _listed_amounts(book: Workbook, title: str, roles: Roles, questions: Questions) -> Amounts:
    """The amounts if the sheet has a row for each state and action, and else none."""
    own = Roles(_LISTED, chosen={IGNORE: roles.ignored})
    header = find_header(book.head(title), own)
    if not own.suffices(header.cells):
        return {}
    raw = read_page(book, title, (header.number, header.cells), own)
    table = as_sheet(raw, own, None, says=False)
    questions.add(*(f"{table.name}: {sentence}" for sentence in table.unexplained()))
    (state, states), (action, actions) = table.labels("state"), table.labels("action")
    cells = table.columns["reward" if "reward" in table else "cost"].to_pylist()
    amounts: Amounts = {label: {} for label in actions}
    for row, cell in enumerate(cells):
        if states[state[row]] in amounts[actions[action[row]]]:
            raise InputError(f"{table.where(row)}: this state and action are listed twice.")
        amounts[actions[action[row]]][states[state[row]]] = cell
    return amounts


def _crossed_amounts(
    book: Workbook, title: str, pages: dict[str, list[Row]], roles: Roles
) -> Amounts:
    """From a table of states by actions, either way round, or from one column for all actions.

    The axis that names more actions is theirs. If both name as many, the longer has the states.
    """
    rows, sheets = book.head(title), Names(pages)
    seen = (cell for page in pages.values() for _, cells in page for cell in cells)
    states = Names({label_text(cell).strip() for cell in seen if not isinstance(cell, float)})

    def action(cell: object) -> str | None:
        wrapped = filter(Names([str(cell)]).find, pages if isinstance(cell, str) else ())
        return sheets.find(cell) or next(wrapped, None)

    def money(cell: object) -> str | None:
        return next((kind for kind, word in _MONEY.items() if re.search(word, str(cell))), None)

    for find in (action, money):
        upright, turned = _by_header(rows, find, states), _by_side(rows, find, states)
        if upright and turned:
            is_tie = upright.across == turned.down and upright.side == turned.side
            if is_tie and upright.header == turned.header:
                turned = None if re.match(_STATE, upright.text) else turned
            elif (upright.across, upright.down) >= (turned.down, turned.across):
                turned = None
            else:
                upright = None
        found = [
            read(_labelled(book, title, corner, roles), find, states)
            for read, corner in ((_by_column, upright), (_by_row, turned))
            if corner
        ]
        if len(found) == 2 and len(found[0]) == len(found[1]):
            raise InputError(
                f"{book.place(title)}: the states and the actions have the same names. Put the "
                "states in the rows, and write 'state' above them."
            )
        amounts = {k: v for k, v in min(found, key=len, default={}).items() if not roles.ignores(k)}
        if amounts and (find is action or len(amounts) == 1):
            return amounts
    raise InputError(
        f"{book.place(title)} must have a row for each state, and a column for each action, named "
        f"like the sheets: {listing(pages)}. Or it may have one column, headed 'reward' or 'cost'."
    )


def _by_column(table: Sheet, action: Finder, states: Names) -> Amounts:
    """Any column of numbers but a total is an action's, so that none is overlooked."""
    rows, counted = _rows_of(table, states.find), table.unexplained_titles()
    return {
        title: {state: cells[i] for state, (_, cells) in rows.items()}
        for i, title in enumerate(table.others)
        if action(title) or (title in counted and not is_total(title))
    }


def _by_row(table: Sheet, action: Finder, states: Names) -> Amounts:
    kept = [(i, s) for i, s in enumerate(table.others) if states.find(s) or not is_total(s)]
    rows = _rows_of(table, action)
    return {label: {state: cells[i] for i, state in kept} for label, (_, cells) in rows.items()}


def _as_wide(matrix: Sheet, states: Names, action: str, given: dict[str, dict[str, str]]) -> Sheet:
    """The rows of a matrix that have chances, with the action and the cells `given` by role."""
    rows: dict[str, int] = {}
    for label, (row, cells) in _rows_of(matrix, states.find).items():
        state = states.find(label) or label
        if not any(map(_is_something, cells)):
            continue
        for role in [role for role, own in given.items() if not own.get(state)]:
            raise InputError(f"{matrix.where(row)}: {brief(label)} has no {role} for this action.")
        if rows.setdefault(state, row) != row:
            raise InputError(f"{matrix.where(row)}: {brief(state)} has two rows.")
    added = {"state": list(rows), "action": [action] * len(rows)}
    added |= {role: [own[state] for state in rows] for role, own in given.items()}
    columns = {role: pa.chunked_array([cells], pa.string()) for role, cells in added.items()}
    return replace(matrix.take(np.array(list(rows.values()), np.int64)), columns=columns)


def _require_chances(place: str, amounts: dict[str, str], money: str, parts: list[Sheet]) -> None:
    """Refuse an amount that none of these matrices would pay."""
    acting = {state for part in parts for state in part.texts("state")[1]}
    for state in [s for s, cell in amounts.items() if s not in acting and _is_something(cell)]:
        require_readable(amounts[state], f"{place}: the {money} of {brief(state)}")
        raise InputError(
            f"{place}: {brief(state)} has a {money} but no chances. Fill them in, or leave the "
            f"{money} blank if the action is unavailable there."
        )
