"""Models from dense and SciPy sparse arrays. Sparse input is never made dense.

With no layout, the arrays are read in each one that they fit, and must give a single model.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from offpac.arrays import Array, as_flags
from offpac.errors import InputError, MissingDiscountError, brief, listing, unknown
from offpac.mdp.builder import Outcomes, as_discount, build_mdp, check_size
from offpac.mdp.from_arrays.axes import (
    LAYOUTS,
    Labels,
    Tables,
    as_entries,
    likely_layouts,
    lined_up,
    with_three_axes,
)
from offpac.mdp.labels import as_labels
from offpac.mdp.model import Model

_MEANINGS = {
    "state,action,next": "P[s][a] is the row of state s and action a, as in QuantEcon",
    "action,state,next": "P has a matrix for each action, as in pymdptoolbox",
    "state,next,action": "the action comes last, as in MATLAB",
}


class _Candidate(NamedTuple):
    """The model under one layout, and what the user must still say about it."""

    mdp: Model
    questions: list[str]


def read_arrays(
    P: object,
    R: object,
    layout: str | None = None,
    states: Sequence[object] | None = None,
    actions: Sequence[object] | None = None,
    mask: object = None,
    terminated: object = None,
    duration: object = None,
    discount: object = None,
    **settings: Any,
) -> Model:
    """See `MDP.from_arrays`."""
    if layout is not None:
        layout = str(layout).replace(" ", "").lower()
        if layout not in LAYOUTS:
            raise unknown("layout", layout, LAYOUTS)
    optional = {"mask": mask, "terminated": terminated, "duration": duration}
    tables = {"P": P, "R": R} | {name: t for name, t in optional.items() if t is not None}
    tables, layout = with_three_axes({k: as_entries(k, t) for k, t in tables.items()}, layout)
    given = {k: list(v) for k, v in (("state", states), ("action", actions)) if v is not None}
    try:
        settings["discount"], no_discount = as_discount(discount), None
    except MissingDiscountError as error:
        settings["discount"], no_discount = 1.0, error
    readings = _candidates(tables, layout, dict(given), settings)
    mdp, questions = next(iter(readings.values()))
    if any(other != (mdp, questions) for other in readings.values()):
        choices = "; ".join(f"layout={each!r} if {_MEANINGS[each]}" for each in readings)
        asked = [f"As {name!r}: {q}" for name, each in readings.items() for q in each.questions]
        questions = [f"P fits several layouts, which are different models. Give {choices}.", *asked]
    if questions:
        raise InputError(" ".join([*questions, *([str(no_discount)] if no_discount else [])]))
    if no_discount:
        raise no_discount
    return mdp


def _candidates(
    tables: Tables, layout: str | None, given: Labels, settings: dict[str, Any]
) -> dict[str, _Candidate]:
    """The layout given, or else all that are valid."""
    found, errors = {}, []
    for each in [layout] if layout else likely_layouts(tables["P"], given):
        try:
            found[each] = _read(tables, each, given, settings)
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


class _Cube:
    """P's entries that are not 0, at which the other tables are looked up."""

    def __init__(self, P: Any, layout: str) -> None:
        self.layout = layout
        if P.ndim == 2 and sparse.issparse(P):
            P = self._unstacked(P)
        if P.ndim != 3:
            raise InputError(f"P must have three axes ({layout}), but has shape {P.shape}.")
        self.shape = P.shape
        self.n_states, self.n_actions, n_next = (P.shape[axis] for axis in LAYOUTS[layout])
        if self.n_states != n_next:
            raise InputError(
                f"P has shape {P.shape}, which as {layout!r} means {self.n_states} states "
                f"but {n_next} next states. The layouts are {listing(LAYOUTS)}."
            )
        check_size(self.n_states, self.n_actions)
        if sparse.issparse(P):
            stored = P.data != 0
            self.index = tuple(axis[stored] for axis in P.coords)
            self.probability = P.data[stored].astype(float)
        else:
            self.index = np.nonzero(P)
            self.probability = P[self.index]
        self.state, self.action, self.next_state = (
            self.index[axis].astype(np.int64) for axis in LAYOUTS[layout]
        )

    def at_outcomes(self, name: str, table: Any) -> Array:
        pairs = self.n_states, self.n_actions
        if sparse.issparse(table) and table.ndim == 2 and table.shape != pairs:
            table = self._unstacked(table)
        if name == "duration" and not table.shape:
            table = np.broadcast_to(table, pairs)
        if table.shape == self.shape:
            return _look_up(table, self.index)
        if table.shape in (pairs, pairs[:1]):
            return _look_up(table, (self.state, self.action)[: table.ndim])
        raise InputError(
            f"{name} must have shape (states,) = {pairs[:1]}, (states, actions) = {pairs} or "
            f"P's {self.shape}, but has {table.shape}."
        )

    def at_pairs(self, table: Any) -> Array:
        """(S, A). A table of P's shape has 0 where it depends on the next state."""
        pairs = self.n_states, self.n_actions
        if table.shape in (pairs, pairs[:1]):
            dense = table.toarray() if sparse.issparse(table) else table
            return np.broadcast_to(dense.reshape(self.n_states, -1), pairs)
        if sparse.issparse(table):
            return np.zeros(pairs)
        rows = table.transpose(LAYOUTS[self.layout])
        return np.where(rows.min(2) == rows.max(2), rows[..., 0], 0.0)

    def _unstacked(self, matrix: sparse.coo_array) -> sparse.coo_array:
        """A sparse matrix with the first two axes stacked in its rows, as three axes."""
        rows, size = matrix.shape
        if self.layout == "state,next,action" or not size or rows % size:
            raise InputError(
                "One sparse matrix must have shape (states * actions, states) and a layout that "
                f"ends in 'next', but got {matrix.shape} and {self.layout!r}."
            )
        lead = (size, rows // size)
        return matrix.reshape((*(lead if self.layout.startswith("state") else lead[::-1]), size))


def _look_up(table: Any, index: tuple[Array, ...]) -> Array:
    if not sparse.issparse(table):
        return np.asarray(table[index])
    rows = sparse.csr_array(table.reshape(table.shape[0], -1))
    columns = np.ravel_multi_index(index[1:], table.shape[1:]) if index[1:] else 0 * index[0]
    return np.asarray(rows[index[0], columns]) if len(columns) else np.zeros(0)


def _read(tables: Tables, layout: str, given: Labels, settings: dict[str, Any]) -> _Candidate:
    tables, labels = lined_up(tables, layout, given)
    cube = _Cube(tables["P"], layout)
    shape = cube.n_states, cube.n_actions
    for kind, count in zip(("state", "action"), shape, strict=True):
        if kind in labels and len(labels[kind]) != count:
            raise InputError(f"P has {count} {kind}s, but {len(labels[kind])} labels were given.")
    for name in tables.keys() & {"mask", "terminated"}:
        as_flags(name, tables[name].data if sparse.issparse(tables[name]) else tables[name])
    at = {name: cube.at_outcomes(name, table) for name, table in tables.items() if name != "P"}
    pair = cube.state * cube.n_actions + cube.action
    ends = at["terminated"] != 0 if "terminated" in at else np.zeros(len(pair), bool)

    empty, barred = np.ones(shape, bool), np.zeros(shape, bool)
    empty.ravel()[pair] = False
    offered = at["mask"] != 0 if "mask" in at else np.ones(len(pair), bool)
    barred.ravel()[pair[offered & (at["R"] == -np.inf)]] = True
    kept = offered & ~barred.ravel()[pair]
    columns: Any = pair, cube.probability, cube.next_state, at["R"], ends
    columns += (at["duration"],) if "duration" in at else ()
    columns = columns if kept.all() else [column[kept] for column in columns]
    unpaid = np.zeros(shape)
    if empty.any():
        reward, stops, unpaid = _zero_rows(cube, tables, empty)
        barred |= reward == -np.inf
        stop = np.flatnonzero(stops)
        added = stop, np.ones(len(stop)), stop // cube.n_actions, reward[stops], stops[stops]
        columns = list(map(np.append, columns, (*added, np.ones(len(stop)))))

    start = settings.get("start")
    if "state" in labels and "state" not in given and isinstance(start, int | np.integer):
        own = as_labels("State", labels["state"])
        if isinstance(own[0], str) and str(start) not in own and 0 <= start < len(own):
            settings = settings | {"start": own[start]}  # among words, a number is a position
    mdp = build_mdp(
        labels.get("state", cube.n_states),
        labels.get("action", cube.n_actions),
        Outcomes(*columns[:5])._replace(duration=columns[5] if "duration" in at else None),
        obey_flags="terminated" in tables,
        **settings,
    )
    entered = mdp.start > 0
    entered[cube.next_state[kept & ~ends]] = True
    doomed = entered & barred.any(1) & ~mdp.mask.any(1)
    return _Candidate(mdp, [*_ask_of_rewards(mdp, unpaid), *_ask_of_dead_ends(mdp, doomed)])


def _zero_rows(cube: _Cube, tables: Tables, empty: Array) -> tuple[Array, Array, Array]:
    """Three (S, A) tables: the zero rows' rewards, those that pay and end, and the rewards of
    those that might do so or be unavailable. The other zero rows are unavailable actions.

    `terminated` says that a row ends. So does a state's own reward, if it has only zero rows.
    """
    offered = empty & (cube.at_pairs(tables["mask"]) != 0) if "mask" in tables else empty
    reward = np.where(offered, cube.at_pairs(tables["R"]), 0.0)
    flagged = cube.at_pairs(tables.get("terminated", np.zeros(cube.n_states))) != 0
    usable = offered & np.isfinite(reward)
    singled_out = usable & flagged & ~flagged.all(1, keepdims=True)
    pays = usable & (reward != 0)
    if tables["R"].ndim == 1:
        return reward, singled_out | (pays & empty.all(1, keepdims=True)), np.zeros(empty.shape)
    return reward, singled_out | (pays & flagged), np.where(pays & ~flagged, reward, 0.0)


def _ask_of_rewards(mdp: Model, unpaid: Array) -> list[str]:
    return [
        f"{np.count_nonzero(unpaid):,} action(s) have a zero row in P but a reward, such as "
        f"{unpaid[state, action]:g} for the action {brief(mdp.actions[action])} in the state "
        f"{brief(mdp.states[state])}. If one pays and ends the episode, set `terminated` there. "
        "If it is unavailable, set `mask` to false there, or its reward to 0."
        for state, action in np.argwhere(unpaid)[:1]
    ]


def _ask_of_dead_ends(mdp: Model, doomed: Array) -> list[str]:
    if not doomed.any():
        return []
    return [
        f"The states {listing(mdp.states[s] for s in np.flatnonzero(doomed))} can be reached, but "
        "have no action whose reward is not -inf. To avoid them, give -inf to the actions that "
        "lead there too. To end the episode there, set `mask` to false for all their actions."
    ]
