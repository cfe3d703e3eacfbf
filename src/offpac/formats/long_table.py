"""The long table, with a row for each outcome. The other layouts of a table are read as one."""

from pathlib import Path

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown
from offpac.formats import cohort
from offpac.formats.extras import with_extras_cells
from offpac.formats.matrix_book import read_matrices
from offpac.formats.period_column import is_usual, split_periods
from offpac.formats.saved_table import SIDE_COLUMNS, split_saved
from offpac.formats.table_labels import as_names, doubtful_states, index_table
from offpac.formats.tables.cell_texts import is_blank
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.end_flags import end_flags
from offpac.formats.tables.headers import Columns, MissingColumnError, Roles
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.table_files import TableSource, as_sheet, format_of, read_raw
from offpac.formats.wide_table import read_wide
from offpac.mdp.builder import Outcomes, as_discount, build_mdp, with_criterion
from offpac.mdp.model import Model, Start
from offpac.mdp.spans import span_keys

_CORE = (("state",), ("action",), ("next_state",), ("probability",), ("reward", "cost"))
_ROLES = Roles(
    _CORE,
    (*FLAGS, "reward_sd", "duration", "model", "period", *SIDE_COLUMNS),
    aliases={"state": "fromto healthstate"},
    spared=("state", "action", "next_state", "probability"),  # which a wide table may lack
)
_COHORT_NEEDS = (
    "A cohort needs no action, and its matrix no next state or probability, but it does need one "
    "amount to add up. Choose it, as in --column reward=qaly, or add a column 'reward' with 1 for "
    "each living state, which gives the life expectancy."
)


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
    first_period: int | None = None,
) -> Model:
    """A wide table and a workbook of matrices are read as the long table that they stand for.

    `match_case` says whether labels that differ in case are different. `distinct` lists states
    that are meant as written, though they look like a slip or a missing value. `first_period`
    is the year or age that the table calls the first period.
    """
    table, asides = _outcomes(source, _ROLES.choosing(columns), sheet, decimal, encoding)
    saved, table = split_saved(table)
    questions = Questions(table.name.partition(", sheet ")[0])
    questions.add(*_unused(table, asides))
    table = _one_model(table, model, questions)
    period = None
    with questions.noting():
        table, period = split_periods(table, first_period)
    if period is None and "period" in table and not is_usual(table).all():
        questions.settle()
    is_cohort = "action" not in table
    table = cohort.with_one_action(table) if is_cohort else table
    with questions.noting():
        ends = end_flags(table)[0]
        probability, reward = cohort.chances_of(table), np.zeros(len(table))
        with questions.noting():
            reward = table.rewards()
        noise = np.nan_to_num(table.numbers("reward_sd", True)) if "reward_sd" in table else None
        duration = None
        with questions.noting():
            duration = _durations(table, ends | (probability == 0))
        orders = saved.states, saved.actions
        states, actions = index_table(
            table, ends, probability, orders, match_case, questions, period
        )
        (state, ahead), (action,) = states.columns, actions.columns
        meant = {*as_names(distinct), *saved.states, str(start)}
        questions.add(*doubtful_states(states, action, ends, meant, bool(match_case)))
        pair = state.astype(np.int64) * len(actions.labels) + action
        if is_cohort:
            cohort.require_no_choice(table, probability, span_keys(pair, period))
        probability = cohort.completed(table, probability, span_keys(pair, period))
        outcomes = Outcomes(
            pair,
            probability,
            np.where(ahead < 0, state, ahead),
            reward,
            ends,
            noise,
            duration,
            period,
        )
    discounted = saved.discount if discount is None else discount
    if discounted is None and period is not None:
        discounted = 1.0  # as under any horizon
    if questions.sentences:
        with questions.noting():
            as_discount(discounted)
    questions.settle()
    mdp = build_mdp(
        states.labels,
        actions.labels,
        outcomes,
        discount=discounted,
        start=saved.start if start is None else start,
        name=questions.name,
        where=table.where,
        from_costs="cost" in table,
        obey_flags="terminated" in table or "done" in table,
        fields=table.fields,
        groups=saved.groups_of(states.labels),
    )
    mdp = with_extras_cells(mdp, saved.extras)
    return with_criterion(
        mdp, saved.horizon, saved.final_values, saved.average and discount is None
    )


def _outcomes(
    source: TableSource, roles: Roles, sheet: str | None, decimal: str | None, encoding: str | None
) -> tuple[Sheet, tuple[str, ...]]:
    """A row for each outcome, and the sheets of numbers that were not read."""
    try:
        raw = read_raw(source, roles, sheet, encoding)
        is_long = raw.match.missing in ([], [("action",)])
        table = as_sheet(raw, roles, decimal) if is_long else read_wide(raw, roles, decimal)
        if table is not None:
            return table, raw.asides
        raise raw.match.refusal(
            " Any other column of numbers or flags needs --column ignore=NAME. A wide table has "
            "instead a column headed by each state's own name, beside state, action, and either "
            "reward or cost."
        )
    except MissingColumnError as error:
        if {"action", "reward"} <= set(error.roles):
            error.args = (f"{error} {_COHORT_NEEDS}",)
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
    found = []
    if asides:
        found.append(
            f"The sheet(s) {listing(asides, 50)} hold numbers, but are not read. Choose the "
            "table's with --option sheet=NAME, or leave out each other with --column ignore=NAME."
        )
    money = table.titles.get("reward") or table.titles.get("cost")
    advice = (
        f" One amount is added up at a time: for another than {brief(money)}, such as QALYs, use "
        f"--column reward=NAME --column ignore={money}."
    )
    if "probability" not in table.titles:
        advice += " If a column is a state, give it a row too, with 1 for staying there."
    return found + [sentence + advice for sentence in table.unexplained()]


def _durations(table: Sheet, is_moot: Array) -> Array | None:
    """A blank is allowed where nothing follows, and a column that is all blank is as none."""
    if "duration" not in table or is_blank(table.columns["duration"]):
        return None
    try:
        return np.nan_to_num(table.numbers("duration", is_moot), nan=1.0)
    except InputError as error:
        raise InputError(
            f"{error} Write every duration as a plain number, all in the unit of time that the "
            "discount or the average is for, such as 1.5 for an hour and a half. If they do not "
            f"matter, leave them out with --column ignore={table.titles.get('duration', 'NAME')}."
        ) from None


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
