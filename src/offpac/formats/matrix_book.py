"""A workbook with a sheet for each action's transition matrix, and a sheet of rewards or costs.

Every sheet has its labels in a header row and in a column, anywhere under its titles.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from offpac.errors import InputError, brief, listing, warn
from offpac.formats.tables.column_names import log_reading
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.reader import decimal_mark
from offpac.formats.tables.rows import HEADER_WITHIN, Row
from offpac.formats.tables.sheet import Sheet, cell_texts, label_text
from offpac.formats.tables.xlsx import read_pages
from offpac.formats.wide_table import REQUIRED, is_total, lengthened, named
from offpac.mdp.builder import SUM_TOLERANCE
from offpac.mdp.labels import tidy

_MONEY = {"reward": r"(?i)reward|profit|payoff|^r$", "cost": r"(?i)cost|^c$"}


class _Grid(NamedTuple):
    """A labelled table. `cells[row][column]` is a cell, and `numbers` has each row's number."""

    corner: str
    columns: list[str]
    cells: dict[str, dict[str, object]]
    numbers: dict[str, int]


def _text(cell: object) -> str:
    return tidy(label_text(cell))


def _is_something(cell: object) -> bool:
    return _text(cell) not in ("", "0", "-")


def _grid(
    place: str, rows: list[Row], fits: Callable[[list[str], list[str]], bool]
) -> _Grid | None:
    """The first header row and label column whose labels `fits(columns, rows)` accepts."""
    for index, (_, header) in enumerate(rows[:HEADER_WITHIN]):
        for side in range(min(len(header) - 1, 20)):
            titles = {i: _text(cell) for i, cell in enumerate(header) if i > side and _text(cell)}
            body = [
                (number, cells)
                for number, cells in rows[index + 1 :]
                if len(cells) > side and _text(cells[side])
            ]
            labels = [_text(cells[side]) for _, cells in body]
            if not isinstance(header[side], str) or not fits(list(titles.values()), labels):
                continue
            for kind, texts in (("column", list(titles.values())), ("row", labels)):
                for text in (text for text in texts if texts.count(text) > 1):
                    raise InputError(f"{place} has several {kind}s named {brief(text)}.")
            cells = {
                label: {title: own[i] if i < len(own) else "" for i, title in titles.items()}
                for label, (_, own) in zip(labels, body, strict=True)
            }
            numbers = {label: number for label, (number, _) in zip(labels, body, strict=True)}
            return _Grid(_text(header[side]), list(titles.values()), cells, numbers)
    return None


def _mostly(titles: list[str], labels: list[str]) -> bool:
    return 2 * sum(named(title, labels) is not None for title in titles) >= max(len(titles), 1)


def _is_square(titles: list[str], labels: list[str]) -> bool:
    return _mostly(labels, titles) or (len(labels) > 1 and _mostly(titles, labels))


def read_matrices(path: Path, decimal: str | None) -> Sheet | None:
    """Its outcomes as a long table, or None if it has no sheet of rewards beside a matrix."""
    pages = read_pages(path)
    found = {
        title: _grid(f"{path}, sheet {title!r}", rows, _is_square) for title, rows in pages.items()
    }
    kinds = [
        (title, kind) for title in pages for kind, word in _MONEY.items() if re.search(word, title)
    ]
    kinds = [each for each in kinds if not found[each[0]]] or kinds
    matrices = {t: _without_sums(g) for t, g in found.items() if g and t not in dict(kinds)}
    if not matrices:
        return None
    if len(kinds) != 1:
        raise InputError(
            f"{path} has matrices on the sheets {listing(matrices)}. Beside them it needs exactly "
            f"one sheet named 'rewards' or 'costs', and has {listing(dict(kinds)) or 'none'}."
        )
    ((title, money),) = kinds
    states = _states(list(matrices.values()))
    amounts = _amounts(f"{path}, sheet {title!r}", pages[title], states, list(matrices), money)
    parts = [
        _outcomes(f"{path}, sheet {sheet!r}", grid, states, *amounts[sheet], money, decimal)
        for sheet, grid in matrices.items()
    ]
    read = {"an action's matrix": list(matrices), money: [title]}
    ignored = [t for t in pages if t != title and t not in matrices]
    log_reading(str(path), read, ignored)
    for sheet in (sheet for sheet in ignored if _has_chances(pages[sheet])):
        warn(
            f"{path}: the sheet {brief(sheet)} is ignored, but looks like a matrix. If it is, head "
            f"its rows and its columns with the states, such as {listing(states, 3)}."
        )
    joined = {
        role: pa.chunked_array([chunk for part in parts for chunk in part.columns[role].chunks])
        for role in parts[0].columns
    }
    return Sheet(
        f"{path}, sheet of the action", joined, np.concatenate([p.rows for p in parts]), "row"
    )


def _has_chances(rows: list[Row]) -> bool:
    """Whether two rows, or two columns, hold numbers from 0 to 1 that sum to 1."""
    cells = [
        (number, column, cell)
        for number, own in rows
        for column, cell in enumerate(own)
        if isinstance(cell, int | float) and 0 <= cell <= 1
    ]
    *lines, chances = np.reshape(cells, (-1, 3)).T
    return any((abs(np.bincount(x.astype(int), chances) - 1) < 0.02).sum() > 1 for x in lines)


def _without_sums(grid: _Grid) -> _Grid:
    """A column that is named as a total and holds only ones is no state, and nor is its row."""
    rows = {label: cells for label, cells in grid.cells.items() if not is_total(label)}
    sums = [
        title
        for title in filter(is_total, grid.columns)
        if all(
            _text(cell) in ("", "0", "1", "100%")
            or (isinstance(cell, float) and abs(cell - 1) <= SUM_TOLERANCE)
            for cell in (cells[title] for cells in rows.values())
        )
    ]
    if not sums:
        return grid
    return grid._replace(columns=[title for title in grid.columns if title not in sums], cells=rows)


def _states(matrices: list[_Grid]) -> list[str]:
    """The labels that head both a row and a column, as the first sheet that has each spells it."""
    columns = list(dict.fromkeys(label for grid in matrices for label in grid.columns))
    states: list[str] = []
    for grid in matrices:
        states += [
            label
            for label in grid.cells
            if not named(label, states)
            and (named(label, columns) or any(named(title, [label]) for title in columns))
        ]
    return states


def _column(cells: list[object]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(cell_texts("probability", cells), pa.string())])


def _listed_amounts(place: str, rows: list[Row]) -> dict[str, dict[str, object]] | None:
    """Each action's cell for each state, if the sheet has a row for each state and action."""
    roles = Roles(REQUIRED)
    for index, (_, header) in enumerate(rows[:HEADER_WITHIN]):
        if roles.score(header) < len(REQUIRED):
            continue
        places = [parts[0] for parts in roles.match(header, place).positions.values()]
        cells: dict[str, dict[str, object]] = {}
        for number, own in rows[index + 1 :]:
            state, action, amount = (own[i] if i < len(own) else "" for i in places)
            if _text(state) in cells.setdefault(_text(action), {}):
                raise InputError(f"{place}, row {number}: this state and action are listed twice.")
            cells[_text(action)][_text(state)] = amount
        return cells
    return None


def _about_actions(titles: list[str], sheets: list[str]) -> bool:
    return any(
        named(sheet, titles) or named(title, [sheet]) for sheet in sheets for title in titles
    )


def _crossed_amounts(
    place: str, rows: list[Row], states: list[str], sheets: list[str], money: str
) -> dict[str, dict[str, object]]:
    """Each action's cell for each state, from a table of states by actions, either way round."""

    def by_state(titles: list[str], labels: list[str]) -> bool:
        alone = len(titles) == 1 and bool(re.search(_MONEY[money], titles[0]))
        return _mostly(labels, states) and (_about_actions(titles, sheets) or alone)

    grid = _grid(place, rows, by_state)
    turned = _grid(place, rows, lambda titles, labels: by_state(labels, titles))
    if grid and turned and not re.match(r"(?i)state|condition", grid.corner):
        raise InputError(
            f"{place}: the states and the actions have the same names. Put the states in the rows, "
            "and write 'state' above them."
        )
    if grid:
        return {
            title: {label: row[title] for label, row in grid.cells.items()}
            for title in grid.columns
        }
    if turned:
        return turned.cells
    raise InputError(
        f"{place} must have a row for each state, such as {listing(states, 3)}, and a column "
        f"for each action, named like the sheets: {listing(sheets)}."
    )


def _amounts(
    place: str, rows: list[Row], states: list[str], sheets: list[str], money: str
) -> dict[str, tuple[str, dict[str, object]]]:
    """For each matrix's sheet, its action's name and each state's cell."""
    listed = _listed_amounts(place, rows)
    cells = listed or _crossed_amounts(place, rows, states, sheets, money)
    found = {}
    for sheet in sheets:
        title = named(sheet, cells) or next((t for t in cells if named(t, [sheet])), None)
        if title is None and (listed or _about_actions(list(cells), sheets)):
            raise InputError(f"{place} has no {money}s for {brief(sheet)}, only {listing(cells)}.")
        own = cells[title or next(iter(cells))]
        found[sheet] = title or sheet, {named(label, states) or label: own[label] for label in own}
    used = {action for action, _ in found.values()}
    for title in cells.keys() - used if used & cells.keys() else ():
        if not is_total(title) and any(isinstance(x, int | float) for x in cells[title].values()):
            raise InputError(
                f"{place} has {money}s for {brief(title)}, but no sheet is its matrix."
            )
    return found


def _outcomes(
    place: str,
    grid: _Grid,
    states: list[str],
    action: str,
    amounts: Mapping[str, object],
    money: str,
    decimal: str | None,
) -> Sheet:
    if re.fullmatch(r"(?i)(to|next)\b.*\b(from|current)\b.*", grid.corner):
        raise InputError(
            f"{place}: its corner says {brief(grid.corner)}, but each row must be the state that "
            "is left, so transpose it."
        )
    rows = [label for label, cells in grid.cells.items() if any(map(_text, cells.values()))]
    rows = [
        label for label in rows if named(label, states) or not re.match(r"(?i)total|sum", label)
    ]
    labels = [named(label, states) or label for label in rows]
    for label in (label for label in labels if not _text(amounts.get(label, ""))):
        if any(map(_is_something, grid.cells[rows[labels.index(label)]].values())):
            raise InputError(f"{place} has a row for {brief(label)}, which has no {money} for it.")
    for title in (title for title in grid.columns if not named(title, states)):
        if any(re.search(word, title) for word in _MONEY.values()):
            warn(
                f"{place}: the column {brief(title)} is ignored. Only the sheet of {money}s counts."
            )
    idle = [s for s in states if s not in labels and _is_something(amounts.get(s, ""))]
    if idle:
        warn(
            f"{place} has no chances for {listing(idle)}, so {brief(action)} is unavailable there, "
            f"though it has a {money}."
        )
    columns = {
        "state": pa.chunked_array([pa.array(labels, pa.string())]),
        "action": pa.chunked_array([pa.array([action] * len(rows), pa.string())]),
        money: _column([amounts.get(label, "") for label in labels]),
    }
    numbers = np.array([grid.numbers[label] for label in rows])
    table = Sheet(place, columns, numbers, "row", decimal_mark(decimal))
    cells = {title: _column([grid.cells[label][title] for label in rows]) for title in grid.columns}
    return lengthened(table, cells, states)[0]
