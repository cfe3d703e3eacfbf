"""The long table, with a row for each outcome: reading it, and writing it."""

import zipfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, as_flag, listing, unknown
from offpac.files import require_version
from offpac.formats.criteria import as_saved
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.end_flags import end_flags
from offpac.formats.tables.headers import Columns, MissingColumnError, Roles
from offpac.formats.tables.ignored_columns import warn_of_ignored
from offpac.formats.tables.reader import TableSource, read_sheet
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.spellings import (
    index_labels,
    warn_of_dead_ends,
    warn_of_merges,
    warn_of_slips,
)
from offpac.formats.wide_table import read_wide
from offpac.formats.writers import label_column, write_csv
from offpac.mdp.builder import Outcomes, RowSumError, build_mdp, check_size
from offpac.mdp.labels import positions
from offpac.mdp.model import MDP
from offpac.mdp.specs import Start

FORMAT_VERSION = 2  # which added a horizon and the average. Other models are still version 1
_CORE = (("state",), ("action",), ("next_state",), ("probability",), ("reward", "cost"))
# Lists beside the table, which keep what a plain long table cannot. Other programs ignore them.
_LISTS = "format", "discount", "state", "start", "group", "action", "horizon", "average", "final"
_SIDE = tuple(f"offpac_{name}" for name in _LISTS)
_ROLES = Roles(_CORE, (*FLAGS, "reward_sd", "model", *_SIDE))


def write_long_table(mdp: MDP, path: Path) -> None:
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
    version = FORMAT_VERSION if mdp.horizon or mdp.average else 1
    side = [version], [mdp.discount], mdp.states, mdp.start, mdp.groups, mdp.actions, *terms
    columns |= zip(_SIDE, side, strict=True)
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
    match_case: bool = False,
) -> MDP:
    """A wide table and a workbook of matrices are read as the long table that they stand for."""
    table = _outcomes(source, columns, sheet, decimal, encoding)
    side, table = _split_side_lists(table)
    table = _one_model(table, model)
    ends, cut = end_flags(table)
    warn_of_ignored(table, ends | cut, discount)
    visited, following = table.labels("state"), table.labels("next_state", may_be_blank=ends)
    chosen, probability, reward = (
        table.labels("action"),
        table.numbers("probability"),
        table.rewards(),
    )
    noise = np.nan_to_num(table.numbers("reward_sd", True)) if "reward_sd" in table else None
    failure = None
    # Spellings are merged unless that makes some pair's probabilities add up wrongly.
    for merges in product(
        [False] if as_flag("match_case", match_case) else [True, False], repeat=2
    ):
        states = index_labels([visited, following], merges[0], side.get("state", ()))
        actions = index_labels([chosen], merges[1], side.get("action", ()))
        check_size(len(states.labels), len(actions.labels))
        (state, ahead), (action,) = states.columns, actions.columns
        pair = state.astype(np.int64) * len(actions.labels) + action
        try:
            mdp = build_mdp(
                states.labels,
                actions.labels,
                Outcomes(pair, probability, np.where(ahead < 0, state, ahead), reward, ends, noise),
                discount=side.get("discount") if discount is None else discount,
                start=side.get("start") if start is None else start,
                name=table.name.partition(", sheet ")[0],
                where=table.where,
                from_costs="cost" in table,
                groups=_groups(side, states.labels),
            )
        except RowSumError as error:
            failure = failure or error
            if not (states.merged or actions.merged):
                break
            continue
        warn_of_merges(table.name, states, actions)
        acting, entered = mdp.mask.any(1), np.isin(np.arange(mdp.n_states), ahead[~ends])
        warn_of_dead_ends(table.name, states.labels, entered & ~acting, np.asarray(acting))
        warn_of_slips(table.name, mdp, entered)
        terms = side.get("horizon"), side.get("final"), side.get("average")
        return as_saved(mdp, *terms, has_discount=discount is not None)
    raise failure or AssertionError


def _outcomes(
    source: TableSource,
    columns: Columns | None,
    sheet: str | None,
    decimal: str | None,
    encoding: str | None,
) -> Sheet:
    try:
        return read_sheet(source, _ROLES.choosing(columns), sheet, decimal, encoding)
    except MissingColumnError as error:
        table = read_wide(source, columns, sheet, decimal, encoding)
        if (
            table is None
            and sheet is None
            and isinstance(source, Path)
            and zipfile.is_zipfile(source)
        ):
            from offpac.formats.matrix_book import read_matrices

            table = read_matrices(source, decimal)
        if table is None and error.role == "next_state":
            raise InputError(
                f"{error} A wide table has instead a column headed by each state's own name, "
                "beside state, action, and either reward or cost."
            ) from None
        if table is None:
            raise
        return table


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


def _one_model(table: Sheet, model: str | int | None) -> Sheet:
    if "model" not in table:
        if model is not None:
            raise InputError(f"{table.name} has no idoutcome column, so it has no model {model!r}.")
        return table
    codes, names = table.labels("model")
    if model is None and len(names) > 1:
        raise InputError(
            f"{table.name} packs {len(names)} models in its idoutcome column: {listing(names)}. "
            f"Pick one, with --option model={names[0]} or model={names[0]!r}."
        )
    if model is not None and str(model) not in names:
        raise unknown(f"model of {table.name}:", model, names)
    return table if model is None else table.take(np.flatnonzero(codes == names.index(str(model))))
