"""Models from dense and SciPy sparse arrays. Sparse input is never made dense."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from scipy import sparse

from offpac.arrays import Array, as_flags, as_floats, masked_entries
from offpac.errors import InputError, unknown, warn
from offpac.formats.arrays.dead_ends import (
    avoid_dead_ends,
    pay_at_zero_rows,
    require_live_start,
    warn_of_masked_states,
)
from offpac.mdp.builder import SUM_TOLERANCE, Outcomes, RowSumError, build_mdp, check_size
from offpac.mdp.labelled_arrays import align_by_label, layout_from_labels, start_by_position
from offpac.mdp.model import MDP

_Table: TypeAlias = "Array | sparse.coo_array"
# The positions of the state, action and next-state axes.
LAYOUTS = {
    "state,action,next": (0, 1, 2),
    "action,state,next": (1, 0, 2),
    "state,next,action": (0, 2, 1),
}


def read_arrays(
    P: object,
    R: object,
    layout: str | None = None,
    states: Sequence[object] | None = None,
    actions: Sequence[object] | None = None,
    mask: object = None,
    terminated: object = None,
    **settings: Any,
) -> MDP:
    """See `MDP.from_arrays`."""
    given = {"state": states, "action": actions}
    if layout is None:
        layout = layout_from_labels(P, given) or _default_layout(P)
    layout = str(layout).replace(" ", "").lower()
    if layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    tables = {"P": P, "R": R, "mask": mask, "terminated": terminated}
    tables, found = align_by_label(tables, layout, given)
    P, R, mask, terminated = tables.values()
    if states is None and found["state"] is not None:
        settings["start"] = start_by_position(settings.get("start"), found["state"])
    states, actions = found["state"], found["action"]
    cube = _as_array("P", P)
    if not sparse.issparse(cube):
        cube[masked_entries(P)] = 0
    if cube.ndim == 2 and sparse.issparse(cube):
        cube = _unstack(cube, layout)
    if cube.ndim != 3:
        raise InputError(f"P must have three axes ({layout}), but has shape {cube.shape}.")
    n_states, n_actions, n_next = (cube.shape[axis] for axis in LAYOUTS[layout])
    if n_states != n_next:
        raise InputError(
            f"P has shape {cube.shape}, which as {layout!r} means {n_states} states "
            f"but {n_next} next states.{_hint(cube, layout)}"
        )
    check_size(n_states, n_actions)
    for kind, labels, count in (("states", states, n_states), ("actions", actions, n_actions)):
        if labels is not None and len(labels) != count:
            raise InputError(f"P has {count} {kind}, but {len(labels)} labels were given.")
    index, probability = _entries(cube)
    state, action, following = (index[axis].astype(np.int64) for axis in LAYOUTS[layout])

    def at_outcomes(name: str, value: object) -> Array:
        table = _as_array(name, value)
        if sparse.issparse(table) and table.ndim == 2 and table.shape != (n_states, n_actions):
            table = _unstack(table, layout)
        if table.shape == cube.shape:
            return _look_up(table, index)
        if table.shape == (n_states, n_actions):
            return _look_up(table, (state, action))
        if table.shape == (n_states,):
            return _look_up(table, (state,))
        raise InputError(
            f"{name} must have shape (states,) = ({n_states},), (states, actions) = "
            f"({n_states}, {n_actions}) or P's {cube.shape}, but has {table.shape}."
            + _hint(cube, layout)
        )

    def at_pairs(name: str, value: object) -> Array | None:
        """(S, A), or None for a table that has an entry for each next state."""
        table = _as_array(name, value)
        if table.shape not in ((n_states,), (n_states, n_actions)):
            return None
        dense = table.toarray() if sparse.issparse(table) else table
        return np.broadcast_to(dense.reshape(n_states, -1), (n_states, n_actions))

    reward, pair = at_outcomes("R", R), state * n_actions + action
    masks = [] if mask is None else [_as_mask(mask)]
    if masked_entries(R).any():
        masks.append(~masked_entries(R))
    allowed = np.ones(len(pair), bool)
    for each in masks:
        allowed &= at_outcomes("mask", each) != 0
    ends = np.zeros(len(pair), bool)
    if terminated is not None:
        ends = as_flags("terminated", at_outcomes("terminated", terminated))
    names = range(n_states) if states is None else list(states)
    outcomes = Outcomes(pair, probability, following, reward, ends)
    warn_of_masked_states(outcomes, allowed, names, n_actions)
    outcomes, dead = avoid_dead_ends(outcomes, allowed, names, n_actions)
    empty = np.bincount(pair, minlength=n_states * n_actions).reshape(n_states, n_actions) == 0
    if empty.any() and not empty.all():
        by_pair = at_pairs("R", R)
        tables_by_pair: list[Any] = [at_pairs("mask", each) for each in masks]
        if by_pair is not None and all(table is not None for table in tables_by_pair):
            offered = np.all([np.ones_like(empty), *tables_by_pair], axis=0)
            by_state = np.ndim(cast(Array, R)) == 1
            outcomes = pay_at_zero_rows(outcomes, empty, offered, by_pair, by_state, names)
    try:
        mdp = build_mdp(
            n_states if states is None else states,
            n_actions if actions is None else actions,
            outcomes,
            obey_flags=terminated is not None,
            **settings,
        )
    except RowSumError as error:
        raise InputError(f"{error}{_hint(cube, layout)}") from None
    require_live_start(mdp, dead)
    return mdp


def _default_layout(P: Any) -> str:
    """States come first. But n matrices of shape (n, n) may as well be one for each action."""
    listed = isinstance(P, list | tuple) or getattr(P, "dtype", None) == np.dtype(object)
    parts = list(P.values()) if isinstance(P, Mapping) else []
    if listed and np.iterable(P):
        parts = list(P)
    size = len(parts)
    ways = (
        'Give layout="action,state,next" if it has one for each action, or '
        'layout="state,action,next" if it has one for each state.'
    )
    if isinstance(P, Mapping) and size > 1:
        raise InputError(f"P's keys could be actions or states. {ways}")
    if size > 1 and all(getattr(part, "shape", None) == (size, size) for part in parts):
        warn(f"P lists {size} matrices of {size} x {size}, read as one for each state. {ways}")
    return "state,action,next"


def _as_mask(mask: object) -> _Table:
    table = _as_array("mask", mask)
    if sparse.issparse(table):
        as_flags("mask", table.data)
        return table
    return as_flags("mask", np.where(masked_entries(mask), 0, table))


def _as_array(name: str, value: Any) -> Any:
    """A dense array, or a COO array for sparse input or a list of sparse matrices."""
    if sparse.issparse(value):
        return sparse.coo_array(value)
    listed = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)
    if listed and np.iterable(value) and any(map(sparse.issparse, value)):
        shapes = {np.shape(matrix) for matrix in value}
        if len(shapes) > 1:
            raise InputError(f"{name}'s matrices must have one shape, but have {sorted(shapes)}.")
        stacked = sparse.coo_array(sparse.vstack([sparse.coo_array(m) for m in value]))
        return stacked.reshape((len(list(value)), *shapes.pop()))
    return as_floats(name, list(value) if listed and np.iterable(value) else value)


def _unstack(matrix: sparse.coo_array, layout: str) -> sparse.coo_array:
    """A sparse matrix with the first two axes stacked in its rows, as three axes."""
    rows, n_states = matrix.shape
    if layout == "state,next,action" or not n_states or rows % n_states:
        raise InputError(
            "One sparse matrix must have shape (states * actions, states) and a layout that "
            f"ends in 'next', but got {matrix.shape} and {layout!r}."
        )
    lead = (n_states, rows // n_states)
    return matrix.reshape((*(lead if layout.startswith("state") else lead[::-1]), n_states))


def _entries(cube: Any) -> tuple[tuple[Array, ...], Array]:
    if sparse.issparse(cube):
        stored = cube.data != 0
        return tuple(axis[stored] for axis in cube.coords), cube.data[stored].astype(float)
    index = np.nonzero(cube)
    return index, cube[index]


def _look_up(table: Any, index: tuple[Array, ...]) -> Array:
    if not sparse.issparse(table):
        return np.asarray(table[index])
    stored, inverse = np.unique(
        np.ravel_multi_index(table.coords, table.shape), return_inverse=True
    )
    values = np.append(np.bincount(inverse, table.data, len(stored)), 0.0)
    wanted = np.ravel_multi_index(index, table.shape)
    found = np.searchsorted(stored, wanted)
    return np.where(np.append(stored, -1)[found] == wanted, values[found], 0.0)


def _hint(cube: _Table, layout: str) -> str:
    """Name another layout under which P would be valid."""
    index, probability = _entries(cube)
    for other, (state, action, following) in LAYOUTS.items():
        if other != layout and cube.shape[state] == cube.shape[following]:
            pair = index[state].astype(np.int64) * cube.shape[action] + index[action]
            totals = np.bincount(np.unique(pair, return_inverse=True)[1], probability)
            if (np.abs(totals - 1) <= SUM_TOLERANCE).all():
                return f" P would fit layout={other!r}."
    return ""
