"""Policy files: `state,action,probability`, by label."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, brief, listing, unknown, warn
from offpac.formats.tables.cell_texts import label_text
from offpac.formats.tables.frame import is_frame
from offpac.formats.tables.headers import Columns, MissingColumnError, Roles
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.table_files import TableSource, read_sheet
from offpac.logs.reading.bins import enclosing
from offpac.mdp.labels import Label, is_integer_text, tidy
from offpac.mdp.policies import as_policy, for_each_period, is_spent
from offpac.mdp.spans import in_period, period_masks
from offpac.mdp.spellings import loose, slips
from offpac.sources.built_in import clinicians_policy
from offpac.sources.load import MDPSource, load_mdp
from offpac.sources.mdp import MDP

T = TypeVar("T")
_ROLES = Roles((("state",), ("action",)), ("probability",))


def load_policy(
    source: "TableSource | Sequence[object] | Mapping[Any, object]",
    mdp: MDPSource,
    *,
    columns: Columns | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    otherwise: TableSource | None = None,
) -> Array:
    """Read a policy from a table of states, actions and probabilities.

    Without a probability column, each state has one row. Terminal states need no rows.

    Parameters
    ----------
    source : str, path or DataFrame
        A CSV, TSV, xlsx or Parquet file or a DataFrame, with the columns `state`, `action` and
        perhaps `probability`. It may also be `"uniform"`, or `"clinicians"` for ICU-Sepsis, or a
        list with an action for each state. With a horizon, a table may have a `period` from 1.
    mdp : MDP or source
        The model whose labels the table uses, or anything that `load_mdp` takes.
    columns : mapping, optional
        Your names for the columns, as in `{"state": "Condition"}`. A state of several columns is
        given by its whole label, or by `{"state": [names]}`.
    sheet : str, optional
        The sheet of a workbook, if several hold such a table.
    decimal : {"point", "comma"}, optional
        The decimal mark, if the numbers do not show it.
    encoding : str, optional
        The encoding of a text file, if it is neither Unicode nor Windows-1252.
    otherwise : str, path or DataFrame, optional
        The policy for states that the table leaves out, as one from a log does. By default they
        are an error.

    Returns
    -------
    ndarray of shape (S, A)
        The probability of each action in each state, in the model's order. A table with periods
        gives (H, S, A).

    Examples
    --------
    >>> import offpac, pandas as pd
    >>> table = pd.DataFrame({"state": [0, 1, 2], "action": [1, 1, 0]})
    >>> offpac.load_policy(table, "chain:3").tolist()
    [[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]]
    """
    if not isinstance(mdp, MDP):
        mdp = load_mdp(mdp)
    named = _named_policy(source, mdp)
    if named is not None:
        return named
    if (
        isinstance(source, str)
        and "," in source
        and not os.path.exists(source)
        and "." not in source
    ):
        source = [action.strip() for action in source.strip("[]").split(",")]
    if not _is_table(source):
        return for_each_period(source, mdp) if mdp.horizon else as_policy(source, mdp.mask, mdp)
    roles = replace(_ROLES, optional=("probability", "period")) if mdp.horizon else _ROLES
    table = read_sheet(source, roles.choosing(columns), sheet, decimal, encoding)
    if "period" in table:
        parts = _by_period(table, mdp.horizon)
    elif period_masks(mdp).ndim == 3:
        parts = [
            replace(table, name=f"{table.name} in period {t + 1}") for t in range(mdp.horizon or 0)
        ]
    else:
        return _policy_of(table, mdp, otherwise)
    return np.stack(
        [_policy_of(part, in_period(mdp, t), otherwise) for t, part in enumerate(parts)]
    )


def stages_of(table: Sheet, horizon: int | None) -> Array:
    """Each row's period, counted from 0."""
    if not horizon:
        raise InputError(f"{table.name} has periods, but the log has no horizon. Give it one.")
    period, every = table.numbers("period"), np.arange(1, horizon + 1)
    period = period + (period.min() == 0)
    table.require(np.isin(period, every), f"the period must be from 1 to {horizon}")
    if missing := np.setdiff1d(every, period).tolist():
        raise InputError(f"{table.name} has no rows for the periods {listing(missing)}.")
    return np.asarray(period - 1, int)


def _by_period(table: Sheet, horizon: int | None) -> list[Sheet]:
    stage = stages_of(table, horizon)
    order = np.argsort(stage, kind="stable")
    return list(map(table.take, np.split(order, np.flatnonzero(np.diff(stage[order])) + 1)))


def _policy_of(table: Sheet, mdp: MDP, otherwise: TableSource | None) -> Array:
    state = _indices(table, "state", mdp.states, False)
    action = _indices(table, "action", mdp.actions, mdp.terminal[state])
    ignored = mdp.terminal[state]
    share = _shares(table, state * mdp.n_actions + action, ignored)
    table.require(
        ignored | (share == 0) | mdp.mask[state, action],
        "this action is not available in this state",
    )
    policy = np.zeros(mdp.mask.shape)
    policy[state, action] = share
    missing = ~mdp.terminal & ~is_spent(mdp) & ~np.isin(np.arange(mdp.n_states), state)
    if otherwise is not None:
        policy[missing] = load_policy(otherwise, mdp)[missing]
    elif missing.any():
        names = listing((mdp.states[index] for index in np.flatnonzero(missing)), 20)
        raise InputError(
            f"{table.name} has no action for {missing.sum()} state(s): {names}. To "
            "fill them from another policy, such as `uniform`, give that as --otherwise, or as "
            "otherwise=... in Python."
        )
    return as_policy(policy, mdp.mask, mdp, table.name)


def policy_for_log(
    source: TableSource | ArrayLike,
    mdp: MDP,
    logged: Array,
    headers: Mapping[str, list[str]],
    horizon: int | None = None,
) -> Array:
    """A policy over a counted model's labels, which may take actions that the log never tried.

    A range, such as "under 6", stands for the states inside it that have no row of their own.
    States that it leaves out act as `logged`. It is (S, A), or (H, S, A) if it has periods, and
    `logged` may be either.
    """
    live = np.asarray(mdp.mask.any(1))
    action = named_action(source, mdp.actions)
    if action is not None:
        return np.outer(live, np.arange(mdp.n_actions) == action).astype(float)
    named = _named_policy(source, mdp)
    if named is not None:
        return named
    if not _is_table(source):
        anywhere, labels = np.broadcast_to(live[:, None], mdp.mask.shape), (mdp.states, mdp.actions)
        if not (horizon and isinstance(source, np.ndarray) and source.ndim == 3):
            return as_policy(source, anywhere, labels=labels)
        if len(source) != horizon:
            raise InputError(f"The policy has {len(source)} periods, and the log has {horizon}.")
        return np.stack([as_policy(each, anywhere, labels=labels) for each in source])

    roles = replace(_ROLES, optional=("probability", "period"), gaps=("state",))
    if headers.get("state") == []:
        roles = replace(roles, required=(("action",),), optional=("state", *roles.optional))
    sheet = with_columns(lambda names: read_sheet(source, roles.choosing(names)), headers)
    if "state" not in sheet:
        sheet.columns["state"] = pa.chunked_array([[str(mdp.states[0])] * len(sheet)])
    if "period" not in sheet:
        return _over_states(sheet, mdp, logged)
    parts = _by_period(sheet, horizon)
    usual = np.broadcast_to(logged, (len(parts), *mdp.mask.shape))
    return np.stack(
        [_over_states(part, mdp, each) for part, each in zip(parts, usual, strict=True)]
    )


def named_action(source: object, actions: Sequence[Label]) -> int | None:
    """The position of the action that a policy's source names, or None if it is no such name."""
    if not isinstance(source, str | int | float | np.generic):
        return None
    text, labels = tidy(label_text(source)), list(map(str, actions))
    found = [i for i, label in enumerate(labels) if label == text]
    found = found or [i for i, label in enumerate(labels) if loose(label) == loose(text)]
    is_file = isinstance(source, str) and os.path.exists(os.path.expanduser(source))
    is_named = source in ("uniform", "clinicians")
    if len(found) == 1 and (is_named or (is_file and os.path.isfile(text))):
        other = "a policy's name" if is_named else f"a file, which you can give as ./{text}"
        raise InputError(
            f"{brief(text)} is one of the log's actions, and also {other}. For the action, give a "
            "table that takes it in every state."
        )
    if len(found) == 1:
        return found[0]
    if is_file or is_named or (isinstance(source, str) and Path(source).suffix[1:].isalpha()):
        return None
    raise InputError(f"The policy is not a file or 'uniform'. {unknown('action', text, labels)}")


def table_of(
    sheet: Sheet, state: Array, states: Sequence[Label], actions: Sequence[Label]
) -> Array:
    """The probabilities that a sheet gives to a log's actions, where `state` is each row's."""
    action = _indices(sheet, "action", tuple(actions), False, "the log has no such action. ")
    table = np.zeros((len(states), len(actions)))
    table[state, action] = _shares(sheet, state * len(actions) + action, np.zeros(len(sheet), bool))
    anywhere = np.broadcast_to(np.isin(np.arange(len(states)), state)[:, None], table.shape)
    return as_policy(table, anywhere, name=sheet.name, labels=(states, actions))


def _over_states(sheet: Sheet, mdp: MDP, logged: Array) -> Array:
    live = np.asarray(mdp.mask.any(1))
    state, states = _extended(sheet, "state", mdp.states)
    table = table_of(sheet, state, states, mdp.actions)
    listed = np.asarray(table.any(1))
    missing, strangers = live & ~listed[: mdp.n_states], list(map(str, states[mdp.n_states :]))
    rule = np.arange(mdp.n_states)  # each state's place among the table's states
    if strangers and missing.any():
        left = np.flatnonzero(missing)
        wider = enclosing([str(mdp.states[index]) for index in left], strangers)
        rule[left[wider >= 0]] = mdp.n_states + wider[wider >= 0]
        missing[left[wider >= 0]] = False
    lacking = [str(mdp.states[index]) for index in np.flatnonzero(missing)]
    is_shifted = strangers and _is_shifted([states[i] for i in np.flatnonzero(listed)], mdp, live)
    if lacking and ((missing == live).all() or is_shifted or slips(strangers, lacking, ())):
        raise InputError(
            f"{sheet.name} spells or numbers its states otherwise than the log. It has "
            f"{listing(strangers, 3)}, and lacks {listing(lacking, 3)}. Label them alike, or give "
            "those a row. A range is written as 'under 5', '5 to <10' or '10 or more'."
        )
    if lacking:
        warn(
            f"{sheet.name} has no action for {len(lacking):,} of the log's states, so the logged "
            f"practice is kept there: {listing(lacking, 20)}."
        )
    kept = np.where(missing[:, None], logged, table[rule]) if lacking else table[rule]
    return np.asarray(kept * live[:, None])


def _is_shifted(own: list[Label], mdp: MDP, live: Array) -> bool:
    """Whether a table's states are the log's, but numbered from one higher or lower."""
    numbers = {int(label) for label in own if is_integer_text(str(label))}
    needed = {mdp.states[index] for index in np.flatnonzero(live)}
    return any(needed <= {n + shift for n in numbers} <= set(mdp.states) for shift in (1, -1))


def _is_table(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or is_frame(source)


def with_columns(read: Callable[[Columns], T], offered: Mapping[str, str | list[str]]) -> T:
    """Read a table by its roles' usual names, and by those `offered` for roles that it lacks."""
    names: dict[str, str | list[str]] = {}
    while True:
        try:
            return read(names)
        except MissingColumnError as error:
            if error.role not in offered or error.role in names:
                raise
            names[error.role] = offered[error.role]


def _named_policy(source: object, mdp: MDP) -> Array | None:
    if isinstance(source, str) and not Path(source).is_file():
        if source == "uniform":
            return uniform_policy(period_masks(mdp))
        if source == "clinicians":
            return as_policy(clinicians_policy(), mdp.mask, mdp, "The clinicians' policy")
    return None


def _shares(table: Sheet, pair: Array, ignored: Array) -> Array:
    share = table.numbers("probability", ignored) if "probability" in table else np.ones(len(table))
    table.require(ignored | (share >= 0), "a probability must be at least 0")
    repeated = np.ones(len(table), dtype=bool)
    repeated[np.unique(pair, return_index=True)[1]] = False
    table.require(ignored | ~repeated, "this state and action already have a row")
    return share


def _extended(
    table: Sheet, role: str, labels: tuple[Label, ...], may_be_blank: Array | bool = False
) -> tuple[Array, list[Label]]:
    """Each row's index among the labels, after which come those that only the table has."""
    codes, texts = table.labels(role, may_be_blank)
    exact = {str(label): index for index, label in enumerate(labels)}
    near: dict[str, int] = {}
    for text, index in exact.items():
        near[loose(text)] = -1 if loose(text) in near else index
    found = np.array([*(exact.get(text, near.get(loose(text), -1)) for text in texts), 0])
    new = np.flatnonzero(found < 0)
    found[new] = len(labels) + np.arange(len(new))
    return found[codes], [*labels, *(texts[index] for index in new)]


def _indices(
    table: Sheet, role: str, labels: tuple[Label, ...], may_be_blank: Array | bool, cause: str = ""
) -> Array:
    found, known = _extended(table, role, labels, may_be_blank)
    table.require(
        found < len(labels), lambda row: f"{cause}{unknown(role, known[found[row]], labels)}"[:-1]
    )
    return found
