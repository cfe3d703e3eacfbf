"""A saved model's extras: its map, notes on its states, and its own features and policies."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from offpac.arrays import Array, as_floats
from offpac.errors import InputError
from offpac.mdp.grids import STEPS, cells_of
from offpac.mdp.labels import positions
from offpac.mdp.model import Model, Prediction


def prediction_arrays(mdp: Model) -> dict[str, Array]:
    """Those of `features`, `policy`, `behavior` and `weights` that the model brings."""
    fields = mdp.prediction._asdict() if mdp.prediction else {}
    return {name: np.asarray(array, float) for name, array in fields.items() if array is not None}


def with_extras(
    mdp: Model, grid: Iterable[str] | None, moves: Iterable[str], arrays: Mapping[str, object]
) -> Model:
    """The model with a map and with the `prediction_arrays` among `arrays`, which must fit it."""
    rows, moves = tuple(grid or ()), "".join(moves)
    if rows and len(cells_of(rows)) != mdp.n_states:
        raise InputError(f"its map does not have a cell for each of its {mdp.n_states} states.")
    if moves and (len(moves) != mdp.n_actions or not set(moves) <= set(STEPS)):
        raise InputError(f"its map does not have a move for each of its {mdp.n_actions} actions.")
    own = {name: as_floats(name, arrays[name]) for name in Prediction._fields if name in arrays}
    width = own["features"].shape[-1] if own else 0
    shapes = {"features": (mdp.n_states, width), "weights": (width,)}
    for name, array in own.items():
        shape = shapes.get(name, mdp.mask.shape)
        if array.shape != shape:
            raise InputError(f"its {name} must have shape {shape}, but have {array.shape}.")
    return replace(
        _with_state_notes(mdp, arrays.get("fields"), arrays.get("unexplored")),
        grid=rows or None,
        moves=moves,
        prediction=Prediction(**own) if own else None,
    )


def _with_state_notes(mdp: Model, fields: Any, unexplored: Any) -> Model:
    """The model with the names of its states' parts, and the labels of the states not followed."""
    flags = None
    if unexplored is not None:
        flags = np.zeros(mdp.n_states, bool)
        flags[positions("unexplored state", mdp.states, unexplored)] = True
    names = tuple(map(str, fields)) if fields else mdp.fields
    return replace(mdp, fields=names, unexplored=flags)


def state_notes(mdp: Model) -> dict[str, list[Any]]:
    """Those of `fields` and `unexplored` that the model has, as lists that JSON can hold."""
    notes: dict[str, list[Any]] = {"fields": list(mdp.fields)} if mdp.fields else {}
    if mdp.unexplored is not None:
        notes["unexplored"] = [mdp.states[row] for row in np.flatnonzero(mdp.unexplored)]
    return notes


def extras_cells(mdp: Model) -> list[str]:
    """The extras as a column of a table. Each cell is JSON: a name, and one row of that array."""
    lists = {name: array.tolist() for name, array in prediction_arrays(mdp).items()}
    lists |= {"grid": mdp.grid or (), "moves": mdp.moves} | state_notes(mdp)
    return [json.dumps([name, row]) for name, rows in lists.items() for row in rows]


def with_extras_cells(mdp: Model, cells: Iterable[str]) -> Model:
    """Undo `extras_cells`."""
    lists: dict[str, list[str]] = {}
    try:
        for name, row in map(json.loads, cells):
            lists.setdefault(name, []).append(row)
        return with_extras(mdp, lists.get("grid"), lists.get("moves", ""), lists)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{mdp.name}: the column 'offpac_extras' does not fit the model: {error} To read the "
            "model without its map, features and policies, delete that column."
        ) from None
