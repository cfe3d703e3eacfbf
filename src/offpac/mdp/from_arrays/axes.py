"""Which of the arrays' axes is which, and the order of the states and actions along them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from offpac.arrays import as_floats, masked_entries
from offpac.errors import InputError, brief, listing
from offpac.mdp.labelled_arrays import (
    LabelledAxis,
    are_positions,
    arranged,
    as_pandas,
    axes_of,
    is_labelled,
    is_turned,
    places_by_spelling,
    texts_of,
)
from offpac.mdp.labels import is_integer_text
from offpac.mdp.spellings import slips

Tables: TypeAlias = dict[str, Any]  # P, R, and perhaps mask, terminated and duration
Labels: TypeAlias = dict[str, Sequence[object]]  # by kind: "state" or "action"

# The positions of the state, action and next-state axes.
LAYOUTS = {
    "state,action,next": (0, 1, 2),
    "action,state,next": (1, 0, 2),
    "state,next,action": (0, 2, 1),
}
_FILLS = {"P": 0.0, "R": np.nan, "duration": np.nan}  # for labels that a table leaves out


def as_entries(name: str, value: Any) -> Any:
    """A dense or a COO array, or else a frame, dict or list that has labels somewhere."""
    value = as_pandas(value)
    if is_labelled(value):
        return value
    if sparse.issparse(value):
        return sparse.coo_array(value)
    if isinstance(value, Mapping):
        keys = list(value)
        keys = sorted(keys, key=lambda k: int(str(k))) if are_positions(texts_of(keys)) else keys
        return {key: as_entries(name, value[key]) for key in keys}
    if getattr(value, "dtype", None) == np.dtype(object) and np.ndim(value):
        value = list(value)
    parts = value if isinstance(value, list | tuple) else []
    if any(is_labelled(part) or isinstance(part, Mapping) for part in parts):
        return [as_entries(name, part) for part in parts]
    if any(map(sparse.issparse, parts)):
        shapes = {np.shape(part) for part in parts}
        if len(shapes) > 1:
            raise InputError(f"{name}'s matrices must have one shape, but have {sorted(shapes)}.")
        stacked = sparse.coo_array(sparse.vstack([sparse.coo_array(part) for part in parts]))
        return stacked.reshape((len(parts), *shapes.pop()))
    array = as_floats(name, value)
    array[masked_entries(value)] = {"R": -np.inf, "duration": np.nan}.get(name, 0)
    return array


def _is_plain(table: object) -> bool:
    return isinstance(table, np.ndarray) or sparse.issparse(table)


def with_three_axes(tables: Tables, layout: str | None) -> tuple[Tables, str | None]:
    """Where P is one frame, it has a row for each pair, or it is the matrix of a single action."""
    P = tables["P"]
    if not is_labelled(P) or P.ndim != 2:
        return tables, layout

    def by_outer_label(table: Any) -> object:
        if not is_labelled(table) or table.index.nlevels != 2:
            return table
        return {key: part.droplevel(0) for key, part in table.groupby(level=0, sort=False)}

    def as_one_action(name: str, table: Any) -> object:
        is_matrix = name == "P" or (is_labelled(table) and table.ndim == 2 and table.shape[1] > 1)
        return [table] if is_matrix else table

    if P.index.nlevels == 2 and P.columns.nlevels == 1:
        return {name: by_outer_label(table) for name, table in tables.items()}, layout
    return {name: as_one_action(name, table) for name, table in tables.items()}, "action,state,next"


def _gathered(axes: list[LabelledAxis], order: Sequence[str] = ()) -> list[str]:
    """The labels of several parts' axes, beginning with the longest."""
    longest = sorted(axes, key=lambda axis: -axis.size)
    return list(dict.fromkeys(text for axis in longest for text in axis.labels(order)))


def likely_layouts(P: Any, given: Labels) -> list[str]:
    """Those under which P's next states are most like its states, by label or else by number."""
    axes = axes_of(P)
    if len(axes) != 3:  # one stacked matrix has row s * A + a, as `to_arrays` writes it
        return list(LAYOUTS)[:1]

    def overlap(these: list[str], others: list[str]) -> float:
        if are_positions(these) and set(these) == set(others):
            return 0.0  # states and actions alike may be numbered so
        shared = len(places_by_spelling(these).keys() & set(others))
        return shared / max(len(these), len(others), 1)

    def likeness(state: int, action: int, following: int) -> float:
        states, actions = _gathered(axes[state]), _gathered(axes[action])
        score = 2 * overlap(states, _gathered(axes[following], states))
        score = score + 1 if score else float(axes[state][0].size == axes[following][0].size)
        for kind, own in (("state", states), ("action", actions)):
            if own and kind in given:
                score += overlap(texts_of(given[kind]), own)
        return score

    scores = {layout: likeness(*places) for layout, places in LAYOUTS.items()}
    return [layout for layout, score in scores.items() if score == max(scores.values())]


def lined_up(tables: Tables, layout: str, given: Labels) -> tuple[Tables, Labels]:
    """The tables as plain arrays in one order, and the model's labels.

    The order is that of the given labels, unless they only rename P's own. Otherwise it is P's.
    """
    if all(map(_is_plain, tables.values())):
        return tables, given
    axes = {name: axes_of(table) for name, table in tables.items()}
    if len(axes["P"]) != 3:
        raise InputError(f"P must have three axes ({layout}), but has {len(axes['P'])}.")
    state, action, following = (axes["P"][place] for place in LAYOUTS[layout])
    own = {"state": _states(state, following, "state" in given), "action": _gathered(action)}
    sizes = {"state": state[0].size, "action": action[0].size}
    orders = {kind: labels for kind, labels in own.items() if labels}
    for kind, labels in given.items():
        names = texts_of(labels)
        renames = len(names) == len(own[kind]) and places_by_spelling(names).keys().isdisjoint(
            own[kind]
        )
        orders[kind] = own[kind] if renames and not are_positions(own[kind]) else names
    kinds = {name: _kinds(name, tables[name], axes[name], layout, orders) for name in tables}
    for kind, size in sizes.items():
        along = [
            (name, axis)
            for name in tables
            for each, parts in zip(kinds[name], axes[name], strict=True)
            for axis in (parts if each == kind else ())
        ]
        if kind not in orders:
            orders[kind] = _order_beside_plain(kind, along, size)
        elif kind not in given:
            _require_one_order(kind, along, orders[kind], state if kind == "state" else action)
    plain = {}
    for name, table in tables.items():
        plain[name] = as_entries(name, arranged(name, table, kinds[name], orders, _FILLS.get(name)))
        if kinds[name] == ["action", "state"]:
            plain[name] = plain[name].T
    has_labels = not _is_plain(tables["P"])
    return plain, (dict(orders) if has_labels else {}) | given


def _states(leaving: list[LabelledAxis], entered: list[LabelledAxis], are_given: bool) -> list[str]:
    """P's own states. A next state with no row is one more, as in a table of counts."""
    rows = _gathered(leaving)
    columns, known = _gathered(entered, rows), places_by_spelling(rows)
    if not rows:
        return sorted(columns, key=int) if are_positions(columns) else columns
    added = [label for label in columns if label not in known]
    if are_given or len(added) == len(columns):
        return rows
    for label, meant in slips(added, rows, columns).items():
        raise InputError(
            f"P has no row for the next state {brief(label)}. Is it {brief(meant)}? If it is a "
            "state that ends the episode, list all the states in `states`."
        )
    states = rows + added
    is_merged = len(states) > max(axis.size for axis in leaving)
    return sorted(states, key=int) if is_merged and all(map(is_integer_text, states)) else states


def _kinds(
    name: str,
    table: object,
    axes: list[list[LabelledAxis]],
    layout: str,
    orders: dict[str, list[str]],
) -> list[str]:
    """What each of a table's dimensions runs over."""
    if len(axes) > 3:
        raise InputError(f"{name} must have at most three axes, but has {len(axes)}.")
    if len(axes) == 3:
        return layout.replace("next", "state").split(",")
    if len(axes) == 2:
        is_keyed_by_action = isinstance(table, Mapping) and layout.startswith("action")
        kinds = ["action", "state"] if is_keyed_by_action else ["state", "action"]
        return kinds[::-1] if is_turned([axes[0][0], axes[1][0]], kinds, orders) else kinds
    if axes and is_turned([axes[0][0], LabelledAxis(0)], ["state", "action"], orders):
        raise InputError(
            f"{name} has one number for each of the actions {listing(axes[0][0].texts)}. Give "
            "each action a number for every state."
        )
    return ["state"][: len(axes)]


def _order_beside_plain(kind: str, along: list[tuple[str, LabelledAxis]], size: int) -> list[str]:
    """The order of an axis that P has no labels for. It is that of the first table that has."""
    numbers = texts_of(range(size))
    name, axis = next(
        ((name, axis) for name, axis in along if axis.labels()), ("P", LabelledAxis(size))
    )
    if axis.size != size or set(axis.labels()) <= set(numbers):
        return numbers
    if all(map(is_integer_text, axis.texts)) and axis.texts != sorted(axis.texts, key=int):
        raise InputError(
            f"{name} has the {kind}s {listing(axis.texts)}, and P has no labels. Give P's order "
            f"as `{kind}s`."
        )
    return list(axis.texts)


def _require_one_order(
    kind: str, along: list[tuple[str, LabelledAxis]], order: list[str], in_P: list[LabelledAxis]
) -> None:
    """Words that were gathered from several of P's axes have no order for a plain array to take."""
    if len(order) > max(axis.size for axis in in_P) and not all(map(is_integer_text, order)):
        for name in [name for name, axis in along if not axis.labels(order)][:1]:
            raise InputError(
                f"{name} has no labels for its {kind}s, and no one axis of P's rows lists them "
                f"all: {listing(order)}. Give {name} labels, or give their order as `{kind}s`."
            )
