"""The long table, with a row for each outcome: reading it, and writing it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown
from offpac.formats.extras import extras_cells, with_extras_cells
from offpac.formats.matrix_book import read_matrices
from offpac.formats.table_labels import as_names, doubtful_states, index_table
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.end_flags import end_flags
from offpac.formats.tables.headers import Columns, MissingColumnError, Roles
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.table_files import TableSource, as_sheet, format_of, read_raw
from offpac.formats.wide_table import read_wide
from offpac.formats.writers import label_column, write_csv
from offpac.mdp.builder import Outcomes, as_discount, build_mdp, with_criterion
from offpac.mdp.labels import positions
from offpac.mdp.model import Model, Start
from offpac.store.files import require_version

# 2 added a horizon and the average, and 3 the extras. A file has the lowest version that holds it.
FORMAT_VERSION = 3
_CORE = (("state",), ("action",), ("next_state",), ("probability",), ("reward", "cost"))
# Lists beside the table, which keep what a plain long table cannot. Other programs ignore them.
_LISTS = "format", "discount", "state", "start", "group", "action", "horizon", "average", "final"
_SIDE = tuple(f"offpac_{name}" for name in (*_LISTS, "extras"))
# Roles that a table may have and a model cannot, with what a model assumes instead.
_UNSUPPORTED = {
    "duration": "every step takes one period",
    "period": "the same outcomes hold in every period, unless the period is part of the state",
}
_ROLES = Roles(
    _CORE,
    (*FLAGS, "reward_sd", "model", *_UNSUPPORTED, *_SIDE),
    spared=("state", "next_state", "probability"),  # which a wide table may lack
)


def write_long_table(mdp: Model, path: Path) -> None:
    state, action = np.divmod(
        np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets)), mdp.n_actions
    )
    columns: dict[str, Any] = {
        "state": label_column(mdp.states, state),
        "action": label_column(mdp.actions, action),
        "next_state": label_column(mdp.states, mdp.next_state),
        "probability": mdp.probability,
        "cost" if mdp.from_costs else "reward": 0.0 - mdp.reward if mdp.from_costs else mdp.reward,
        "terminated": mdp.terminated,
        "reward_sd": mdp.reward_sd,
    }
    terms = [mdp.horizon] if mdp.horizon else None, [1] if mdp.average else None, mdp.final_values
    extras = extras_cells(mdp) or None
    version = 3 if extras else 2 if mdp.horizon or mdp.average else 1
    side = [version], [mdp.discount], mdp.states, mdp.start, mdp.groups, mdp.actions, *terms
    columns |= zip(_SIDE, (*side, extras), strict=True)
    lists = {k: pd.Series(pd.array(v)) for k, v in columns.items() if v is not None}
    write_csv(pd.DataFrame(lists), path)


def read_long_table(
    source: TableSource,
    discount: float | None = None,
    start: Start = None,
    *,
    columns: Columns | None = None,
    model: str | int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    match_case: bool | None = None,
    distinct: object = (),
) -> Model:
    """A wide table and a workbook of matrices are read as the long table that they stand for.

    `match_case` says whether labels that differ in case are different. `distinct` lists states
    that are meant as written, though they look like a slip or a missing value.
    """
    table, asides = _outcomes(source, _ROLES.choosing(columns), sheet, decimal, encoding)
    side, table = _split_side_lists(table)
    questions = Questions(table.name.partition(", sheet ")[0])
    questions.add(*_unused(table, asides))
    table = _one_model(table, model, questions)
    with questions.noting():
        ends = end_flags(table)[0]
        probability, reward = table.numbers("probability"), np.zeros(len(table))
        with questions.noting():
            reward = table.rewards()
        noise = np.nan_to_num(table.numbers("reward_sd", True)) if "reward_sd" in table else None
        orders = side.get("state", ()), side.get("action", ())
        states, actions = index_table(table, ends, probability, orders, match_case, questions)
        (state, ahead), (action,) = states.columns, actions.columns
        meant = {*as_names(distinct), *side.get("state", ()), str(start)}
        questions.add(*doubtful_states(states, action, ends, meant, bool(match_case)))
        pair = state.astype(np.int64) * len(actions.labels) + action
        outcomes = Outcomes(
            pair, probability, np.where(ahead < 0, state, ahead), reward, ends, noise
        )
    discounted = side.get("discount") if discount is None else discount
    if questions.sentences:
        with questions.noting():
            as_discount(discounted)
    questions.settle()
    mdp = build_mdp(
        states.labels,
        actions.labels,
        outcomes,
        discount=discounted,
        start=side.get("start") if start is None else start,
        name=questions.name,
        where=table.where,
        from_costs="cost" in table,
        obey_flags="terminated" in table or "done" in table,
        groups=_groups(side, states.labels),
    )
    if "extras" in side:
        mdp = with_extras_cells(mdp, side["extras"])
    average = bool(side.get("average")) and discount is None
    return with_criterion(mdp, side.get("horizon"), side.get("final"), average)


def _outcomes(
    source: TableSource, roles: Roles, sheet: str | None, decimal: str | None, encoding: str | None
) -> tuple[Sheet, tuple[str, ...]]:
    """A row for each outcome, and the sheets of numbers that were not read."""
    try:
        raw = read_raw(source, roles, sheet, encoding)
        table = (
            read_wide(raw, roles, decimal) if raw.match.missing else as_sheet(raw, roles, decimal)
        )
        if table is not None:
            return table, raw.asides
        raise raw.match.refusal(
            " Any other column of numbers or flags needs --column ignore=NAME. A wide table has "
            "instead a column headed by each state's own name, beside state, action, and either "
            "reward or cost."
        )
    except MissingColumnError as error:
        if sheet is not None or not isinstance(source, Path) or format_of(source) != ".xlsx":
            raise
        table = read_matrices(source, roles, decimal)
        if table is None:
            raise InputError(
                f"{error} A workbook of matrices has a sheet for each action, and exactly one "
                "sheet named 'rewards' or 'costs'."
            ) from None
        return table, ()


def _unused(table: Sheet, asides: tuple[str, ...]) -> list[str]:
    """The questions about the columns and sheets that could matter, and would be left out."""
    found = [
        f"The column {brief(table.titles[role])} gives a {role}, but in offpac's models {instead}. "
        f"If it does not matter, leave it out with --column ignore={table.titles[role]}."
        for role, instead in _UNSUPPORTED.items()
        if role in table and any(table.texts(role)[1])
    ]
    if asides:
        found.append(
            f"The sheet(s) {listing(asides, 50)} hold numbers, but are not read. Choose the "
            "table's with --option sheet=NAME, or leave out each other with --column ignore=NAME."
        )
    return found + table.unexplained()


def _split_side_lists(table: Sheet) -> tuple[dict[str, Any], Sheet]:
    """What offpac saved beside the table, and the rows that hold outcomes."""
    if "offpac_format" not in table:
        return {}, table

    def filled(role: str) -> Sheet:
        if role not in table:
            raise InputError(f"{table.name} was saved by offpac, but has lost the column {role!r}.")
        return table.take(np.flatnonzero(table.labels(role, may_be_blank=True)[0] >= 0))

    def single(role: str) -> float:
        values = filled(role).numbers(role)
        if len(values) != 1:
            raise InputError(f"{table.name}: the column {role!r} must hold exactly one number.")
        return float(values[0])

    require_version(single("offpac_format"), FORMAT_VERSION, table.name)
    listed = filled("offpac_state")
    codes, states = listed.labels("offpac_state")
    listed.require(codes == np.arange(len(codes)), "this offpac_state is listed twice")
    side = {
        "discount": single("offpac_discount"),
        "state": states,
        "action": filled("offpac_action").labels("offpac_action")[1],
        "start": dict(zip(states, listed.numbers("offpac_start"), strict=True)),
        "group": listed.numbers("offpac_group") if "offpac_group" in table else None,
    }
    side |= {
        key: single(f"offpac_{key}") for key in ("horizon", "average") if f"offpac_{key}" in table
    }
    if "offpac_extras" in table:
        side["extras"] = filled("offpac_extras").columns["offpac_extras"].to_pylist()
    if "offpac_final" in table:
        side["final"] = dict(zip(states, listed.numbers("offpac_final"), strict=True))
    blank = [table.labels(role, True)[0] < 0 for role in ("state", "action", "probability")]
    return side, table.take(np.flatnonzero(~np.all(blank, axis=0)))


def _groups(side: dict[str, Any], states: list[str]) -> Array | None:
    """A state that was added to the file since is a group of its own."""
    if side.get("group") is None:
        return None
    groups = np.arange(len(states)) + int(side["group"].max()) + 1
    groups[positions("state", states, side["state"])] = side["group"]
    return groups


def _one_model(table: Sheet, model: str | int | None, questions: Questions) -> Sheet:
    if "model" not in table:
        if model is not None:
            raise InputError(f"{table.name} has no idoutcome column, so it has no model {model!r}.")
        return table
    codes, names = table.labels("model")
    if model is None and len(names) > 1:
        questions.add(
            f"{table.name} packs {len(names)} models in its idoutcome column: {listing(names)}. "
            f"Pick one, with --option model={names[0]} or model={names[0]!r}."
        )
    if model is not None and str(model) not in names:
        raise unknown(f"model of {table.name}:", model, names)
    return table.take(np.flatnonzero(codes == (0 if model is None else names.index(str(model)))))
