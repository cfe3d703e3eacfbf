"""What a network, or a learner outside offpac, sees of each state.

With a horizon there is a row for each period and state, as in `unrolled`, since the best action
depends on both.
"""

import re
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offpac.arrays import Array, as_floats, ratio, read_only
from offpac.errors import InputError, brief, unknown
from offpac.mdp.features import MOST_ENTRIES, from_setting, random_features
from offpac.mdp.fields import field_table
from offpac.mdp.grids import cells_of
from offpac.mdp.labelled_arrays import as_pandas, by_label, is_labelled
from offpac.mdp.model import Model
from offpac.mdp.periods import unrolled

if TYPE_CHECKING:
    import pandas as pd

ObservationSource: TypeAlias = "str | ArrayLike | sparse.sparray | pd.DataFrame"
KINDS = "index", "one-hot", "coordinates", "random:N"
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?(?:e[+-]\d+)?|\b(?:True|False)\b")
_FLAGS = {"True": 1.0, "False": 0.0}


def observations_of(mdp: Model, source: ObservationSource, what: str = "observations") -> Array:
    """A read-only (S, d) array of float32, or for "index" the (S,) positions of the states."""
    mdp = unrolled(mdp) if mdp.horizon else mdp
    kind = source.strip().lower().replace("_", "-") if isinstance(source, str) else None
    if kind == "index":
        return read_only(np.arange(mdp.n_states))
    if kind is None:
        rows = _given(mdp, source, what)
    elif kind == "one-hot":
        _require_room(mdp.n_states, mdp.n_states, what)
        rows = np.eye(mdp.n_states, dtype=np.float32)
    elif kind == "coordinates":
        rows = _in_each_period(mdp, _coordinates(mdp._rolled_up or mdp, what))
    elif kind.partition(":")[0] == "random":
        drawn = from_setting(random_features, np.arange(mdp.n_states), kind, what)
        rows = _dense(drawn, what)
    else:
        raise unknown(f"kind of {what}:", source, KINDS)
    return read_only(np.ascontiguousarray(rows, np.float32))


def _require_room(rows: int, columns: int, what: str) -> None:
    if rows * columns > MOST_ENTRIES:
        raise InputError(
            f"{what} of {columns:,} numbers for each of {rows:,} states would take "
            f'{4e-9 * rows * columns:,.1f} GB. Use fewer, as with "coordinates" or "random:64".'
        )


def _dense(table: object, what: str) -> Array:
    if isinstance(table, sparse.sparray | sparse.spmatrix):
        _require_room(table.shape[0], table.shape[-1], what)
        table = table.toarray()
    return as_floats(what, table)


def _scaled(columns: Array) -> Array:
    """Each column from -1 to 1, or 0 if it never changes."""
    low, high = columns.min(0), columns.max(0)
    return ratio(2 * columns - low - high, high - low)


def _in_each_period(mdp: Model, rows: Array) -> Array:
    """With a horizon, the rows over again for each period, which becomes their first column."""
    if not mdp._periods:
        return rows
    period = _scaled(np.arange(mdp._periods)[:, None]).repeat(len(rows), 0)
    return np.hstack([period, np.tile(rows, (mdp._periods, 1))])


def _of_fields(mdp: Model) -> Array | None:
    """A column for each field. Names have no order, so over two of them get a column each.

    None if a state that is not terminal lacks the fields, or single precision would merge two.
    """
    table = field_table(mdp)
    placed, columns = table.notna().all(axis=1).to_numpy(), []
    if not (placed | mdp.terminal).all() or not placed.any():
        return None
    for _, field in table[placed].items():
        if field.dtype.kind in "if":
            columns.append(field.to_numpy(float)[:, None])
            continue
        codes, names = field.factorize()
        _require_room(mdp.n_states, len(names), "coordinates")
        columns.append(codes[:, None] == (np.arange(len(names)) if len(names) > 2 else [1]))
    scaled = _scaled(np.hstack(columns).astype(float))
    rows = np.zeros((mdp.n_states, scaled.shape[1]), np.float32)
    rows[placed] = scaled
    return rows if len(np.unique(rows[placed], axis=0)) == len(scaled) else None


def _coordinates(mdp: Model, what: str) -> Array:
    """A map's rows and columns, the fields, or the numbers in the labels, if not terminal."""
    if mdp.grid:
        return _scaled(cells_of(mdp.grid))
    if mdp.fields and (rows := _of_fields(mdp)) is not None:
        return rows

    def refusal(reason: str) -> InputError:
        return InputError(
            f'{what}: "coordinates" are the numbers in the labels of the states, and {reason}. '
            'Use "one-hot", "random:64", or an array with a row for each state.'
        )

    found = [_NUMBER.findall(str(state)) for state in mdp.states]
    live = np.flatnonzero(~mdp.terminal | mdp.terminal.all()).tolist()
    size, first = len(found[live[0]]), brief(mdp.states[live[0]])
    if not size:
        raise refusal(f"{first} has none")
    for state in live:
        if len(found[state]) != size:
            label = brief(mdp.states[state])
            raise refusal(f"{first} has {size} while {label} has {len(found[state])}")
    placed = [state for state, texts in enumerate(found) if len(texts) == size]
    rows = np.zeros((mdp.n_states, size), np.float32)
    rows[placed] = _scaled(np.array([[float(_FLAGS.get(x, x)) for x in found[s]] for s in placed]))
    seen: dict[bytes, int] = {}
    for state in live:
        twin = seen.setdefault(rows[state].tobytes(), state)
        if twin != state:
            labels = " from ".join(brief(mdp.states[each]) for each in (twin, state))
            raise refusal(f"those do not tell {labels}")
    return rows


def _given(mdp: Model, source: object, what: str) -> Array:
    """A user's rows, as they are. A frame is lined up by its labels."""
    source, plain = as_pandas(source), mdp._rolled_up or mdp
    rows = _dense(source, what)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or len(rows) not in (plain.n_states, mdp.n_states) or not rows.size:
        periods = f", or {mdp.n_states:,} for the periods and states" if mdp._periods else ""
        raise InputError(
            f"{what} must have a row of numbers for each of the {plain.n_states:,} states"
            f"{periods}, but has shape {rows.shape}."
        )
    owner = mdp if len(rows) == mdp.n_states else plain
    if is_labelled(source):
        import pandas as pd

        order = by_label(what, pd.Series(range(len(rows)), source.index), state=owner.states)
        rows = rows[order]
    for state, column in np.argwhere(~(np.abs(rows) <= np.finfo(np.float32).max))[:1]:
        raise InputError(
            f"{what} must be finite in single precision, but state {brief(owner.states[state])} "
            f"has {rows[state, column]} in column {column}."
        )
    return rows if owner is mdp else _in_each_period(mdp, rows)
