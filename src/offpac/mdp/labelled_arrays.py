"""Lining up arrays that carry labels: DataFrames and Series, alone or in a list or a dict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard, TypeVar

import numpy as np

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, listing, warn
from offpac.mdp.labels import is_integer_text, tidy

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Labelled: TypeAlias = "pd.DataFrame | pd.Series"
Labels = dict[str, Sequence[object] | None]  # by kind: "state" or "action"


class _Axis(NamedTuple):
    table: str
    kind: str
    texts: list[str]

    @property
    def is_default(self) -> bool:
        """Whether it counts from 0, as pandas labels an axis that was given no labels."""
        return all(text == str(position) for position, text in enumerate(self.texts))


def is_labelled(value: object) -> "TypeGuard[Labelled]":
    """Whether it is a DataFrame or a Series."""
    return hasattr(value, "iloc") and hasattr(value, "axes")


def _texts(labels: Iterable[object]) -> list[str]:
    return [tidy(str(label)) for label in labels]


def _are_positions(texts: list[str]) -> bool:
    return set(texts) == set(map(str, range(len(texts))))


def by_label(name: str, table: T, **labels: Sequence[object]) -> T | Array:
    """A DataFrame or a Series as an array in a model's order. Anything else stays as it is.

    `labels` has the model's labels for each axis in turn, as in `state=..., action=...`.
    """
    if not is_labelled(table) or table.ndim != len(labels):
        return table
    orders = {kind: _texts(given) for kind, given in labels.items()}
    frame = _upright(table, orders)
    places = []
    for kind, index in zip(orders, frame.axes, strict=True):
        axis, order = _Axis(name, kind, _texts(index)), orders[kind]
        unlabelled = axis.is_default and hasattr(index, "step")  # a RangeIndex
        if unlabelled and axis.texts != order and set(axis.texts) == set(order):
            warn(
                f"{name} has pandas' default labels for its {kind}s, so they are matched by "
                f"position with the model's, which are in the order {listing(labels[kind])}. If "
                f"they are labels, reindex it by the model's {kind}s. If not, give `.to_numpy()`."
            )
            order = axis.texts
        places.append(_positions(axis, order))
    return np.asarray(frame.to_numpy()[np.ix_(*places)])


def _upright(table: Labelled, known: Mapping[str, list[str]]) -> Labelled:
    """A DataFrame with states in its rows, if its labels show that it has them in its columns."""
    if not is_labelled(table) or table.ndim != 2:
        return table

    def evidence(*kinds: str) -> int:
        count = 0
        for kind, index in zip(kinds, table.axes, strict=True):
            texts = _texts(index)
            count += str(index.name).lower() in (kind, f"{kind}s")
            count += set(texts) == set(known.get(kind, ())) and not _are_positions(texts)
        return count

    return table.T if evidence("action", "state") > evidence("state", "action") else table


def layout_from_labels(P: object, given: Labels) -> str | None:
    """The layout of a list or a dict of matrices, where their labels or its keys settle it."""
    by_action, by_state = "action,state,next", "state,action,next"
    if not isinstance(P, Mapping | list | tuple) or not P:
        return None
    first = next(iter(P.values() if isinstance(P, Mapping) else P))
    if is_labelled(first) and first.ndim == 2:
        rows, columns = map(_texts, first.axes)
        if set(rows) != set(columns):
            outer = _texts(P) if isinstance(P, Mapping) else columns
            return by_state if len(P) == len(columns) and set(outer) == set(columns) else None
        if not _are_positions(rows):
            return by_action
    if isinstance(P, Mapping):
        keys = set(_texts(P))
        fits = [k for k, known in given.items() if known is not None and set(_texts(known)) == keys]
        if len(fits) == 1:
            return by_action if fits == ["action"] else by_state
        shape = getattr(first, "shape", None) or np.shape(np.array(first, dtype=object))
        if len(shape) == 2:
            if shape[0] != shape[1]:
                return by_state
            if shape[1] != len(P):
                return by_action
    return None


def _from_dict(name: str, table: object, kinds: list[str]) -> object:
    """A dict of numbers as a Series, and one of vectors as a DataFrame. Keys 0, 1, ... sort."""
    if not isinstance(table, Mapping) or not table:
        return table
    import pandas as pd

    if _are_positions(_texts(table)):
        table = dict(sorted(table.items(), key=lambda item: int(str(item[0]))))
    parts = [pd.Series(part) if isinstance(part, Mapping) else part for part in table.values()]
    first = as_floats(name, parts[0]) if isinstance(parts[0], list | tuple) else parts[0]
    if np.ndim(first) == 0:
        return pd.Series(as_floats(name, parts), _texts(table))
    if np.ndim(first) > 1 or name == "P":
        return table
    inner = next((_texts(part.index) for part in parts if is_labelled(part)), None)
    kind = "state" if kinds[0] == "action" else "action"
    if inner is not None:
        parts = [
            _align(name, part, [kind], {kind: inner}) if is_labelled(part) else part
            for part in parts
        ]
    frame = pd.DataFrame(as_floats(name, parts), _texts(table), inner)
    return frame.T if kinds[0] == "action" else frame


def align_by_label(
    tables: dict[str, Any], layout: str, given: Labels
) -> tuple[dict[str, Any], Labels]:
    """The tables with every labelled axis in one order, and the labels of the model.

    The order is that of the given labels if the tables use them, and else that of P's rows.
    """
    kinds = layout.replace("next", "state").split(",")
    chain = is_labelled(tables["P"]) and np.shape(tables["P"]) == (len(tables["P"]),) * 2
    tables = {name: _from_dict(name, table, kinds) for name, table in tables.items()}
    known = {a.kind: a.texts for a in _axes("P", tables["P"], kinds, chain) if not a.is_default}
    known = {kind: _texts(labels) for kind, labels in given.items() if labels is not None} | known
    for name in list(tables)[1:]:
        if not chain:
            tables[name] = _upright(tables[name], known)
        _refuse_actions_alone(name, tables[name], known)
    axes = [axis for name, table in tables.items() for axis in _axes(name, table, kinds, chain)]
    orders, labels = {}, dict(given)
    for kind in given:
        own = [axis for axis in axes if axis.kind == kind]
        named = next((axis for axis in own if not axis.is_default), None)
        stated = given[kind]
        user = None if stated is None else _texts(stated)
        if user is not None and any(set(user) == set(a.texts) and not a.is_default for a in own):
            orders[kind] = user
        elif named:
            orders[kind] = own[0].texts if set(own[0].texts) == set(named.texts) else named.texts
            if own[0].table != "P":
                orders[kind] = _order_beside_plain(named._replace(texts=orders[kind]), user)
            if user is None and any(axis.table == "P" for axis in axes):
                labels[kind] = orders[kind]
    aligned = dict(tables)
    for name in {axis.table for axis in axes}:
        table = _align(name, tables[name], _kinds(name, tables[name], kinds, chain), orders)
        if chain and _kinds(name, tables[name], kinds, chain) == ["state", "state"]:
            table = np.expand_dims(np.asarray(table), kinds.index("action"))
        aligned[name] = table
    return aligned, labels


def _order_beside_plain(axis: _Axis, given: list[str] | None) -> list[str]:
    """The order of an axis that P has no labels for. Labels 0, 1, ... are positions in P."""
    if given is None and _are_positions(axis.texts):
        return sorted(axis.texts, key=int)
    if given is not None:
        _positions(axis, given)  # which tells of any clash
    elif all(map(is_integer_text, axis.texts)) and axis.texts != sorted(axis.texts, key=int):
        warn(
            f"{axis.table} has the {axis.kind}s {listing(axis.texts)}, which are matched with P's "
            f"by position. If P has another order, give it as `{axis.kind}s`."
        )
    return axis.texts


def _refuse_actions_alone(name: str, table: object, known: Mapping[str, list[str]]) -> None:
    if is_labelled(table) and table.ndim == 1:
        texts = _texts(table.index)
        fits = [kind for kind, labels in known.items() if set(labels) == set(texts)]
        if fits == ["action"] and not _are_positions(texts):
            raise InputError(
                f"{name} has one number for each of the actions {listing(texts)}. Give each "
                "action a number for every state."
            )


def _kinds(name: str, table: object, kinds: list[str], chain: bool) -> list[str]:
    """What each of a table's axes runs over. In a `chain`, P is one square table."""
    if not is_labelled(table):
        return kinds
    if chain and table.ndim == 2 and (name == "P" or table.shape[1] > 1):
        return ["state", "state"]
    return ["state", "action"][: table.ndim]


def _axes(name: str, table: object, kinds: list[str], chain: bool) -> list[_Axis]:
    kinds = _kinds(name, table, kinds, chain)
    if is_labelled(table):
        return [_Axis(name, k, _texts(axis)) for k, axis in zip(kinds, table.axes, strict=True)]
    if not isinstance(table, Mapping | list | tuple):
        return []
    parts = list(table.values() if isinstance(table, Mapping) else table)
    parts = [part for part in parts if is_labelled(part) and part.ndim == 2]
    outer = [_Axis(name, kinds[0], _texts(table))] if isinstance(table, Mapping) else []
    inner = (zip(kinds[1:], part.axes, strict=True) for part in parts)
    return outer + [_Axis(name, kind, _texts(axis)) for each in inner for kind, axis in each]


def _align(name: str, table: Labelled, kinds: list[str], orders: dict[str, list[str]]) -> object:
    def order(kind: str, labels: Iterable[object]) -> list[int]:
        return _positions(_Axis(name, kind, _texts(labels)), orders.get(kind))

    if is_labelled(table):
        places = (order(kind, axis) for kind, axis in zip(kinds, table.axes, strict=True))
        return table.to_numpy()[np.ix_(*places)]
    if isinstance(table, Mapping):
        parts = list(table.values())
        table = [parts[position] for position in order(kinds[0], table)]
    return [_align(name, p, kinds[1:], orders) if is_labelled(p) else p for p in table]


def _positions(axis: _Axis, order: list[str] | None) -> list[int]:
    """Where each label of `order` is on the axis."""
    place = {text: position for position, text in enumerate(axis.texts)}
    unmoved = list(range(len(axis.texts)))
    if order is None or order == axis.texts:
        return unmoved
    if len(place) == len(axis.texts) == len(order) and place.keys() == set(order):
        return [place[text] for text in order]
    if axis.is_default:
        return unmoved
    clash = f"{axis.table} has the {axis.kind}s {listing(axis.texts)}, not {listing(order)}."
    if not place.keys().isdisjoint(order):
        raise InputError(f"{clash} Give it the same labels, once each, or give a plain array.")
    warn(f"{clash} They are matched by position. If that is right, give `.to_numpy()`.")
    return unmoved


def start_by_position(start: object, states: Sequence[object]) -> object:
    """Where the labels came with the tables, an int that is none of them is a position."""
    if (
        isinstance(start, int | np.integer)
        and str(start) not in states
        and 0 <= start < len(states)
    ):
        return states[int(start)]
    return start
