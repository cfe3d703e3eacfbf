"""Lining up arrays that carry labels: DataFrames and Series, alone or in a list or a dict."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offpac.errors import InputError, listing, warn
from offpac.mdp.labels import tidy

Labels = dict[str, Sequence[Any] | None]  # by kind: "state" or "action"


class _Axis(NamedTuple):
    table: str
    kind: str
    texts: list[str]

    @property
    def is_default(self) -> bool:
        """Whether it counts from 0, as pandas labels an axis that was given no labels."""
        return all(text == str(position) for position, text in enumerate(self.texts))


def _is_labelled(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "axes")


def _texts(labels: Any) -> list[str]:
    return [tidy(str(label)) for label in labels]


def align_by_label(
    tables: dict[str, Any], layout: str, given: Labels
) -> tuple[dict[str, Any], Labels]:
    """The tables with every labelled axis in one order, and the labels of the model.

    The order is that of the given labels if the tables use them, and else that of P's rows.
    """
    kinds = layout.replace("next", "state").split(",")
    chain = _is_labelled(tables["P"]) and np.shape(tables["P"]) == (len(tables["P"]),) * 2
    axes = [axis for name, table in tables.items() for axis in _axes(name, table, kinds, chain)]
    orders, labels = {}, dict(given)
    for kind in given:
        own = [axis for axis in axes if axis.kind == kind]
        named = next((axis for axis in own if not axis.is_default), None)
        user = None if given[kind] is None else _texts(given[kind])
        if user is not None and any(set(user) == set(a.texts) and not a.is_default for a in own):
            orders[kind] = user
        elif named:
            orders[kind] = own[0].texts if set(own[0].texts) == set(named.texts) else named.texts
            if user is None and any(axis.table == "P" for axis in axes):
                labels[kind] = orders[kind]
    aligned = dict(tables)
    for name in {axis.table for axis in axes}:
        table = _align(name, tables[name], _kinds(name, tables[name], kinds, chain), orders)
        if chain and _kinds(name, tables[name], kinds, chain) == ["state", "state"]:
            table = np.expand_dims(table, kinds.index("action"))
        aligned[name] = table
    return aligned, labels


def _kinds(name: str, table: Any, kinds: list[str], chain: bool) -> list[str]:
    """What each of a table's axes runs over. In a `chain`, P is one square table."""
    if not _is_labelled(table):
        return kinds
    if chain and table.ndim == 2 and (name == "P" or table.shape[1] > 1):
        return ["state", "state"]
    return ["state", "action"][: table.ndim]


def _axes(name: str, table: Any, kinds: list[str], chain: bool) -> list[_Axis]:
    kinds = _kinds(name, table, kinds, chain)
    if _is_labelled(table):
        return [_Axis(name, k, _texts(axis)) for k, axis in zip(kinds, table.axes, strict=True)]
    if not isinstance(table, Mapping | list | tuple):
        return []
    parts = list(table.values() if isinstance(table, Mapping) else table)
    if not parts or not all(_is_labelled(part) and part.ndim == 2 for part in parts):
        return []
    outer = [_Axis(name, kinds[0], _texts(table))] if isinstance(table, Mapping) else []
    inner = (zip(kinds[1:], part.axes, strict=True) for part in parts)
    return outer + [_Axis(name, kind, _texts(axis)) for each in inner for kind, axis in each]


def _align(name: str, table: Any, kinds: list[str], orders: dict[str, list[str]]) -> Any:
    def order(kind: str, labels: Any) -> list[int]:
        return _positions(_Axis(name, kind, _texts(labels)), orders.get(kind))

    if _is_labelled(table):
        places = (order(kind, axis) for kind, axis in zip(kinds, table.axes, strict=True))
        return table.to_numpy()[np.ix_(*places)]
    if isinstance(table, Mapping):
        parts = list(table.values())
        table = [parts[position] for position in order(kinds[0], table)]
    return [_align(name, part, kinds[1:], orders) for part in table]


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
        raise InputError(f"{clash} Give every table the same labels, once each.")
    warn(f"{clash} They are matched by position.")
    return unmoved


def start_by_position(start: object, states: Sequence[Any]) -> object:
    """Where the labels came with the tables, an int that is none of them is a position."""
    if (
        isinstance(start, int | np.integer)
        and str(start) not in states
        and 0 <= start < len(states)
    ):
        return states[int(start)]
    return start
