"""The wide table: a row for each state and action, and a column for each next state.

It is turned into the rows of a long table, which is then read like any other.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing
from offpac.formats.cohort import ROUGHLY, rests, without_rests
from offpac.formats.period_column import require_no_usual_rows
from offpac.formats.tables.cell_texts import decoded, distinct_texts, label_text
from offpac.formats.tables.column_names import FLAGS, is_total, is_unnamed, log_reading
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.sheet import RawTable, Sheet
from offpac.formats.tables.table_files import as_sheet
from offpac.formats.writers import unguard
from offpac.mdp.labelled_arrays import as_r_writes
from offpac.mdp.labels import tidy
from offpac.mdp.spellings import loose

_AROUND = re.compile(
    r"(?i)(?:p|pr|prob|probability|transitions?|matrix|action|state"
    r"|next(?:[ _.]state)?|to|->|\N{RIGHTWARDS ARROW})"
    r"(?:[\s_:=]|(?<=[a-z])[-.]|-(?![\d.]))*"  # a dash may be a number's sign
    r"[(\[]?(.+?)[)\]]?"
)
_PARQUET_INDEX = "__index_level_0__"  # pandas saves row names as the last column
_DASHES = pa.array(["-", "\u2013", "\u2014", "\u2212"])


class Names:
    """Finds the label that a heading stands for.

    The heading may be in another case, be wrapped as in "P(worn)", or be what R makes of the label.
    """

    def __init__(self, labels: Iterable[str]) -> None:
        self._exact = dict.fromkeys(label for label in labels if label)
        self._loose: dict[str, str | None] = {}
        for label in self._exact:
            for key in {loose(label), loose(as_r_writes(label))}:
                self._loose[key] = None if key in self._loose else label

    def find(self, heading: object) -> str | None:
        text = unguard(tidy(label_text(heading)))
        for _ in range(3):
            found = text if text in self._exact else self._loose.get(loose(text))
            inner = _AROUND.fullmatch(text)
            if found or not inner:
                return found
            text = inner[1]
        return None


def read_wide(raw: RawTable, roles: Roles, decimal: str | None) -> Sheet | None:
    """Its outcomes as a long table, or None if it has no column that is named for a state."""
    header, positions = raw.match.header, dict(raw.match.positions)
    cells = {i: column for (_, i), column in raw.columns.items()}
    side = header.index(_PARQUET_INDEX) if _PARQUET_INDEX in header else 0
    if "state" not in positions and side in raw.match.others and is_unnamed(header[side]):
        positions["state"] = [side]  # row names
    if "state" not in positions or roles.chosen.keys() & {"next_state", "probability"}:
        return None

    def sheet() -> Sheet:
        used = set().union(*positions.values())
        match = replace(raw.match, positions=positions, others=[i for i in cells if i not in used])
        columns = {(role, i): cells[i] for role, i in match.wanted}
        return as_sheet(raw._replace(match=match, columns=columns), roles, decimal, says=False)

    # A state may be called what a role is, such as "done" or "terminal".
    own = Names(distinct_texts(cells[positions["state"][0]])[1])
    for role in positions.keys() - {"state", "action", "reward", "cost", *roles.chosen}:
        if role in ("next_state", "probability") or own.find(header[positions[role][0]]):
            del positions[role]
    table = sheet()
    if "action" not in table:  # which leaves only its label to show a row of totals
        codes, labels = table.texts("state")
        table = table.take(np.arange(len(table) - is_total(labels[codes[-1]])))
    states = Names(table.texts("state")[1])
    if not any(map(states.find, table.others)):
        return None
    require_distinct_headings(raw, [header[i] for i in cells if states.find(header[i])])
    long, following = lengthened(table, states, spare=[r for r in FLAGS if r not in roles.chosen])
    if "action" not in table:
        _require_matching(table, states, following)
    read = {role: [header[i] for i in parts] for role, parts in positions.items() if role in long}
    ignored = [*long.others, *(title for i, title in enumerate(header) if i not in cells)]
    log_reading(raw.name, read | {"next states": following}, ignored)
    return long


def _require_matching(table: Sheet, states: Names, following: list[str]) -> None:
    """In a cohort's matrix, a row with no column and a column with no row may be one state."""
    headed = set(map(states.find, following))
    rows = [label for label in table.texts("state")[1] if label and label not in headed]
    columns = [title for title in following if not states.find(title)]
    if rows and columns:
        raise InputError(
            f"{table.name}: the row(s) {listing(rows)} have no column, and the column(s) "
            f"{listing(columns)} have no row. If they are the same states, spell them alike. If "
            "not, give each such column a row, with 1 for staying there."
        )


def require_distinct_headings(raw: RawTable, titles: list[str]) -> None:
    for title in [title for title, count in Counter(titles).items() if count > 1]:
        raise InputError(f"{raw.name} has several columns named {brief(title)}.")


def lengthened(table: Sheet, states: Names, spare: Iterable[str] = ()) -> tuple[Sheet, list[str]]:
    """A row for each chance above 0, and the titles of the columns that were next states.

    Those are among `table.others`: the ones that name a state, and the ones whose numbers fit in
    what those leave of 1, which are terminal states. So may the columns of the `spare` roles be.
    A blank chance is 0, a `C` is the rest of its row, and a row with no chance is an unavailable
    action. Any number fits beside a `C`, so only the other rows can show a terminal state.
    """
    money = "reward" if "reward" in table else "cost"
    roles = {table.titles[role]: role for role in spare if role in table}
    cells = table.others | {title: table.columns[role] for title, role in roles.items()}
    keys = {title: f"chance of {title!r}" for title in cells}
    labels = {title: label for title in table.others if (label := states.find(title))}
    _require_distinct(table.name, labels)
    numbers, marked = {money: table.columns[money]}, {}
    for title, column in cells.items():
        numbers[keys[title]], marked[title] = without_rests(column)
    whole = replace(
        table,
        columns=table.columns | {key: _without_dashes(column) for key, column in numbers.items()},
        numeric=(money, *(keys[title] for title in labels)),
    )
    chances = {title: np.nan_to_num(whole.numbers(keys[title], True)) for title in labels}
    sums = sum(chances.values(), np.zeros(len(table)))
    rest = {title: _as_chances(whole, keys[title]) for title in cells if title not in labels}
    has_rest = np.any([marked[t] for t in cells if t in labels or rest[t] is not None], 0)
    for title, column in rest.items():
        if column is None or not (column[~has_rest].any() or marked[title].any()):
            continue
        if not marked[title].any() and not _fits(column, sums):
            continue
        if is_unnamed(title):
            raise InputError(f"{table.name}: {title} has chances, but no heading. Name its state.")
        chances[title] = column
    matrix = np.reshape(list(chances.values()), (len(chances), len(table))).T
    if has_rest.any():
        marks = np.array([marked[title] for title in chances]).T
        matrix = np.where(marks, rests(matrix.sum(1), marks.sum(1), table.where)[:, None], matrix)
    totals = [
        title
        for title, column in rest.items()
        if is_total(title) and column is not None and np.allclose(column, matrix.sum(1), 0, ROUGHLY)
    ]
    _require_states_in_rows(table, matrix, list(chances), labels)
    empty = np.count_nonzero(matrix, 1) == 0
    amounts = whole.numbers(money, may_be_blank=empty)
    table.require(
        ~empty | (np.nan_to_num(amounts) == 0),
        f"it has a {money} but no chances. Fill them in, or leave the {money} blank if the action "
        "is unavailable there",
    )
    require_no_usual_rows(table, empty)
    row, column = np.nonzero(matrix)
    ahead = [labels.get(title) or tidy(title) for title in chances]
    added = {
        "next_state": pa.array(ahead, pa.string()).take(column),
        "probability": pa.array(matrix[row, column]),
        money: pa.array(amounts[row]),
    }
    gone = {*chances, *totals}
    kept = {role: c for role, c in table.columns.items() if role not in map(roles.get, gone)}
    left = replace(table, others={t: c for t, c in table.others.items() if t not in gone})
    asked = {title: left.others[title] for title in left.unexplained_titles()}
    rows = replace(table, columns=kept, others=asked).take(row)
    columns = rows.columns | {role: pa.chunked_array([array]) for role, array in added.items()}
    return replace(rows, columns=columns), list(chances)


def _fits(column: Array, sums: Array) -> bool:
    """Whether these chances fit in what the rows' `sums` leave of 1."""
    return not ((sums + column > 1 + ROUGHLY).any() or (sums[column > 0] > 1 - 1e-9).any())


def _require_distinct(name: str, labels: dict[str, str]) -> None:
    first: dict[str, str] = {}
    for title, label in labels.items():
        if first.setdefault(label, title) != title:
            raise InputError(
                f"{name}: {brief(first[label])} and {brief(title)} are the same state."
            )


def _require_states_in_rows(
    table: Sheet, matrix: Array, titles: list[str], labels: dict[str, str]
) -> None:
    """Refuse a transposed matrix, and headings that may only count the columns."""
    rows, columns = (np.abs(matrix.sum(axis) - 1) <= ROUGHLY for axis in (1, 0))
    if not rows[matrix.any(1)].all() and columns.all():
        raise InputError(
            f"{table.name}: its columns sum to 1 and its rows do not. Each row must be the state "
            "that is left, so transpose it."
        )
    are_counted = all(re.fullmatch(r"X[1-9]\d*", title) for title in titles)
    if are_counted and len(labels) < len(titles) and "0" in table.texts("state")[1]:
        raise InputError(
            f"{table.name}: the headings {listing(titles, 3)} may be R's numbers for the columns, "
            "while the states count from 0. Head each column with its state."
        )


def _as_chances(table: Sheet, key: str) -> Array | None:
    try:
        numbers = np.nan_to_num(table.numbers(key, may_be_blank=True))
    except InputError:
        return None
    return numbers if (numbers >= 0).all() else None


def _without_dashes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Printed matrices show a dash where there is nothing."""
    column = decoded(column)
    if column.type != pa.string():
        return column
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), _DASHES), "", column)
