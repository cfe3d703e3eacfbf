"""A user's policy as probabilities for each row of a log, whose states need not be counted."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing
from offpac.formats.tables.cell_texts import distinct_texts, label_text
from offpac.formats.tables.column_names import is_unnamed, simplify
from offpac.formats.tables.frame import is_frame
from offpac.formats.tables.headers import OTHER, Roles
from offpac.formats.tables.table_files import as_sheet, read_raw
from offpac.logs.reading.bins import range_of
from offpac.logs.reading.columns import is_gap
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.labels import joined_label
from offpac.mdp.numerals import readings
from offpac.mdp.rules import Column, Condition
from offpac.mdp.spellings import loose
from offpac.sources.policy_table import named_action, stages_of, table_of, with_columns

_ROLES = Roles((("action",),), ("probability", "period"))
_MOST_CASES = 1000
_ROUNDING = 1e-6  # by which a row's probabilities may miss 1
_ANY = "*"


def policy_for_rows(policy: object, log: Transitions) -> Array:
    """(rows, A): the policy's probabilities in each of the log's rows, or NaN where it has none.

    It is an action's name, "uniform", a table on some of the state's columns, or an array or a
    DataFrame with a row for each of the log's and a column for each action. The result may be a
    view that cannot be written to.
    """
    shape, action = (len(log), len(log.actions)), named_action(policy, log.actions)
    if action is not None:
        return np.broadcast_to(np.eye(1, shape[1], action), shape)
    if isinstance(policy, str) and policy == "uniform" and not os.path.isfile(policy):
        return np.broadcast_to(1 / shape[1], shape)
    if isinstance(policy, pd.DataFrame):
        titles = [loose(label_text(title)) for title in policy.columns]
        actions = list(map(loose, log.actions))
        if sorted(titles) == sorted(set(actions)) == sorted(actions):
            return _by_rows(policy.iloc[:, list(map(titles.index, actions))], log)
    if isinstance(policy, str | os.PathLike) or is_frame(policy):
        return _by_cases(policy, log)
    return _by_rows(policy, log)


def _by_rows(policy: object, log: Transitions) -> Array:
    shape = log.table_rows, len(log.actions)
    try:
        table = np.asarray(policy, float)
    except (TypeError, ValueError):
        table = np.zeros(())
    if table.shape != shape:
        given = f"the shape {table.shape}" if table.ndim else brief(policy)
        raise InputError(
            f"The policy needs probabilities for the log's {shape[0]:,} rows and the actions "
            f"{listing(log.actions)}, but got {given}."
        )
    is_sound = (table >= 0).all(1) & (np.abs(table.sum(1) - 1) <= _ROUNDING)
    for row in np.flatnonzero(~is_sound & ~np.isnan(table).all(1))[:1]:
        raise InputError(
            f"The policy's row {row} must have probabilities that sum to 1, but got "
            f"{brief(table[row].tolist())}."
        )
    return np.asarray(table[log.row])


def _by_cases(source: object, log: Transitions) -> Array:
    """Rows of the table that agree in the state's columns and the period are one case."""
    known = {simplify(title): title for title in log.readings}
    known |= {"state": next(iter(log.readings))} if len(log.readings) == 1 else {}
    optional = tuple(role for role in _ROLES.optional if role not in known)
    roles = replace(_ROLES, optional=optional)
    offered = {"action": log.headers["action"]}
    raw = with_columns(lambda names: read_raw(source, roles.choosing(names), None, None), offered)
    sheet, titles, cells = as_sheet(raw, roles, None), [], []
    for position in [position for role, position in raw.columns if role == OTHER]:
        title = raw.match.header[position]
        if simplify(title) in known:
            titles.append(title if title in log.readings else known[simplify(title)])
            codes, texts = distinct_texts(raw.columns[OTHER, position])
            cells.append(np.array(texts, object)[codes])
        elif title in sheet.others and not is_unnamed(title):
            raise InputError(
                f"{sheet.name}: {brief(title)} is no column of the state, which has "
                f"{listing(log.readings, 20) or 'none'}. Rename it or remove it."
            )
    stage = stages_of(sheet, log.horizon) if "period" in sheet else np.full(len(sheet), -1)
    case = pd.MultiIndex.from_arrays([stage, *cells]).factorize()[0]
    firsts = np.unique(case, return_index=True)[1]
    if len(firsts) > _MOST_CASES:
        raise InputError(
            f"{sheet.name} has {len(firsts):,} cases, and the limit is {_MOST_CASES:,}. Use "
            "ranges, or a DataFrame with a row for each of the log's and a column for each action."
        )
    labels = [joined_label(each[row] for each in cells) for row in firsts]
    table, found, stages = (
        table_of(sheet, case, labels, log.actions),
        np.full(len(log), -1),
        log.stage,
    )
    for index, row in enumerate(firsts):
        holds = (stages == stage[row]) | (stage[row] < 0)
        for title, column in zip(titles, cells, strict=True):
            if column[row] != _ANY:
                holds &= _matches(column[row], title, log.readings[title], sheet.where(row))
        for other in found[holds & (found >= 0)][:1]:
            raise InputError(
                f"{sheet.where(row)}: it overlaps {sheet.unit} {sheet.rows[firsts[other]]}."
            )
        found[holds] = index
    if (found < 0).all():
        raise InputError(f"{sheet.name} fits none of the log's rows. Spell their values alike.")
    return np.asarray(np.vstack([table, np.full(len(log.actions), np.nan)])[found])


def _matches(cell: str, title: str, column: Column, where: str) -> Array:
    """The rows whose reading is this value, or is in this range."""
    if not isinstance(column, np.ndarray):
        texts = list(column.categories)
        among = [cell] if cell in texts else [text for text in texts if loose(text) == loose(cell)]
        return Condition(title, among=tuple(among), gaps=not cell).holds(column)
    if is_gap(cell):
        return np.asarray(np.isnan(column))
    if ends := range_of(cell):
        return Condition(title, *ends).holds(column)
    numbers = readings(cell)
    if not numbers:
        raise InputError(
            f"{where}: {brief(title)} must be a number, or a range such as 'under 5', '5 to <10' "
            f"or '10 or more', but got {brief(cell)}."
        )
    return np.asarray(column == numbers.get(".", next(iter(numbers.values()))))
