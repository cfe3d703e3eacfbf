"""Arrays with a row for each available state and action, as QuantEcon keeps them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, brief
from offpac.mdp.builder import check_size
from offpac.mdp.labelled_arrays import as_pandas, is_labelled
from offpac.mdp.labels import as_labels, positions


def _indices(kind: str, given: ArrayLike, labels: Sequence[object] | None) -> Array:
    """Whole numbers are positions, unless the labels are numbers too."""
    values = np.asarray(given)
    is_whole = values.dtype.kind in "iu" or (values.dtype.kind == "f" and not (values % 1).any())
    if labels is not None:
        known = as_labels(kind.capitalize(), labels)
        if not is_whole or isinstance(known[0], int):
            return np.asarray(
                positions(kind, known, (values.astype(int) if is_whole else values).tolist())
            )
    if not is_whole or values.min() < 0 or (labels is not None and values.max() >= len(labels)):
        raise InputError(
            f"The {kind}s of `pairs` must be positions from 0, or labels among `{kind}s`, but got "
            f"{brief(given)}."
        )
    return values.astype(np.int64)


def spread_pairs(
    tables: dict[str, object],
    pairs: object,
    states: Sequence[object] | None,
    actions: Sequence[object] | None,
) -> tuple[dict[str, object], Sequence[object] | None, Sequence[object] | None]:
    """The tables in the layout "state,action,next", with the states' and the actions' labels."""
    P = as_pandas(tables["P"])
    if is_labelled(P) and P.ndim == 2:
        states = list(P.columns) if states is None else states
        order = np.argsort(_indices("state", list(P.columns), states))
        P = P.iloc[:, order]
    rows = sparse.coo_array(P if sparse.issparse(P) else as_floats("P", P))
    columns = list(pairs) if isinstance(pairs, Sequence | np.ndarray) else []
    if rows.ndim != 2 or [np.shape(each) for each in columns] != [rows.shape[:1]] * 2:
        raise InputError(
            "With `pairs`, P has a row for each pair, and `pairs` is (states, actions). "
            f"But P has shape {rows.shape}, and pairs is {brief(pairs)}."
        )
    if actions is None and np.asarray(columns[1]).dtype.kind in "UO":
        actions = list(dict.fromkeys(columns[1]))
    state, action = _indices("state", columns[0], states), _indices("action", columns[1], actions)
    shape = rows.shape[1], int(action.max()) + 1 if actions is None else len(actions)
    if state.max() >= shape[0]:
        raise InputError(f"`pairs` has the state {state.max()}, but P has {shape[0]} columns.")
    check_size(*shape)
    pair = state * shape[1] + action
    for row in np.flatnonzero(np.bincount(pair)[pair] > 1)[:1]:
        raise InputError(f"Row {row} of P has the same state and action as a later row.")
    for row in np.flatnonzero(abs(rows).sum(1) == 0)[:1]:
        raise InputError(f"Row {row} of P sums to 0. Leave an unavailable pair out of `pairs`.")

    def spread(name: str, given: object) -> object:
        table = sparse.coo_array(given) if sparse.issparse(given) else as_floats(name, given)
        if name == "duration" and not table.shape:
            return table
        if table.shape == rows.shape:
            listed = sparse.coo_array(table)
            places = state[listed.row], action[listed.row], listed.col
            return sparse.coo_array((listed.data, places), shape=(*shape, shape[0]))
        if table.shape != pair.shape:
            raise InputError(
                f"{name} must have shape {pair.shape} or {rows.shape}, not {table.shape}."
            )
        by_pair = np.zeros(shape)
        by_pair[state, action] = table
        return by_pair

    given = tables | {"P": rows}
    return {k: None if v is None else spread(k, v) for k, v in given.items()}, states, actions
