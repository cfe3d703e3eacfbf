"""What a saved model holds beside its outcomes: its map, and its own features and policies."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from offpac.arrays import Array, as_floats
from offpac.errors import InputError
from offpac.mdp.grids import STEPS, cells_of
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
        mdp, grid=rows or None, moves=moves, prediction=Prediction(**own) if own else None
    )


def extras_cells(mdp: Model) -> list[str]:
    """The extras as a column of a table. Each cell is JSON: a name, and one row of that array."""
    lists = {name: array.tolist() for name, array in prediction_arrays(mdp).items()}
    lists |= {"grid": mdp.grid or (), "moves": mdp.moves}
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
