"""Policy files: `state,action,probability`, by label."""

from pathlib import Path

import numpy as np

from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, listing, unknown
from offpac.formats.built_in import clinicians_policy
from offpac.formats.sources import Source, load_mdp
from offpac.formats.tables.headers import Columns, Roles
from offpac.formats.tables.reader import TableSource, read_sheet
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.spellings import loose
from offpac.mdp.labels import Label
from offpac.mdp.model import MDP
from offpac.mdp.policies import as_policy, is_spent

_ROLES = Roles((("state",), ("action",)), ("probability",))


def load_policy(
    source: TableSource,
    mdp: Source,
    *,
    columns: Columns | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Array:
    """Read a policy from a table of states, actions and probabilities.

    Without a probability column, each state has one row. Terminal states need no rows.

    Parameters
    ----------
    source : str, path or DataFrame
        A CSV, TSV, xlsx or Parquet file or a DataFrame, with the columns `state`, `action` and
        perhaps `probability`. It may also be `"uniform"`, or `"clinicians"` for ICU-Sepsis.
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

    Returns
    -------
    ndarray of shape (S, A)
        The probability of each action in each state, in the model's order.

    Examples
    --------
    >>> import offpac, pandas as pd
    >>> table = pd.DataFrame({"state": [0, 1, 2], "action": [1, 1, 0]})
    >>> offpac.load_policy(table, "chain:3").tolist()
    [[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]]
    """
    if not isinstance(mdp, MDP):
        mdp = load_mdp(mdp)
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


def _indices(
    table: Sheet, role: str, labels: tuple[Label, ...], may_be_blank: Array | bool
) -> Array:
    codes, texts = table.labels(role, may_be_blank)
    exact = {str(label): index for index, label in enumerate(labels)}
    near: dict[str, int] = {}
    for text, index in exact.items():
        near[loose(text)] = -1 if loose(text) in near else index
    found = np.array([*(exact.get(text, near.get(loose(text), -1)) for text in texts), 0])[codes]
    table.require(found >= 0, lambda row: str(unknown(role, texts[codes[row]], labels))[:-1])
    return np.asarray(found)
