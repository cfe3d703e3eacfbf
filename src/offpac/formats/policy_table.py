"""Policy files: `state,action,probability`, by label."""

from pathlib import Path
from typing import Any

import numpy as np

from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, listing, unknown
from offpac.formats.built_in import clinicians_policy
from offpac.formats.tables.headers import Columns, Roles
from offpac.formats.tables.reader import read_sheet
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.spellings import loose
from offpac.mdp.model import MDP
from offpac.mdp.policies import as_policy, is_spent

_ROLES = Roles((("state",), ("action",)), ("probability",))


def load_policy(
    source: Any,
    mdp: MDP,
    *,
    columns: Columns | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Array:
    """The (S, A) policy in a file or a DataFrame, or "uniform", or ICU-Sepsis's "clinicians".

    Without a probability column, each state has one row. Terminal states need no rows.
    A state of several columns is given by its label, or by `columns={"state": [names]}`.
    """
    if isinstance(source, str) and not Path(source).is_file():
        if source == "uniform":
            return uniform_policy(mdp.mask)
        if source == "clinicians":
            return as_policy(clinicians_policy(), mdp.mask, mdp, "The clinicians' policy")
    table = read_sheet(source, _ROLES.choosing(columns), sheet, decimal, encoding)
    state = _indices(table, "state", mdp.states, False)
    action = _indices(table, "action", mdp.actions, mdp.terminal[state])
    ignored = mdp.terminal[state]
    share = table.numbers("probability", ignored) if "probability" in table else np.ones(len(table))
    table.require(ignored | (share >= 0), "a probability must be at least 0")
    table.require(
        ignored | (share == 0) | mdp.mask[state, action],
        "this action is not available in this state",
    )
    repeated = np.ones(len(table), dtype=bool)
    repeated[np.unique(state * mdp.n_actions + action, return_index=True)[1]] = False
    table.require(ignored | ~repeated, "this state and action already have a row")
    policy = np.zeros(mdp.mask.shape)
    policy[state, action] = share
    missing = ~mdp.terminal & ~is_spent(mdp) & ~np.isin(np.arange(mdp.n_states), state)
    if missing.any():
        names = listing(mdp.states[i] for i in np.flatnonzero(missing)[:20])
        raise InputError(f"{table.name} has no action for {missing.sum()} state(s): {names}.")
    return as_policy(policy, mdp.mask, mdp, table.name)


def _indices(table: Sheet, role: str, labels: tuple[Any, ...], may_be_blank: Any) -> Array:
    codes, texts = table.labels(role, may_be_blank)
    exact = {str(label): index for index, label in enumerate(labels)}
    near: dict[str, int] = {}
    for text, index in exact.items():
        near[loose(text)] = -1 if loose(text) in near else index
    found = np.array([*(exact.get(text, near.get(loose(text), -1)) for text in texts), 0])[codes]
    table.require(found >= 0, lambda row: str(unknown(role, texts[codes[row]], labels))[:-1])
    return np.asarray(found)
