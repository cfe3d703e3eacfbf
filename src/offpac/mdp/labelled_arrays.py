"""Lining up arrays that carry labels: frames, Series and dicts, alone or nested.

An axis is matched by its labels, as they are or as R rewrites them in a heading. One that only
has a library's default labels is matched by position. Any other axis is refused.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard, TypeVar

import numpy as np

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, listing
from offpac.mdp.labels import is_integer_text, tidy

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Labelled: TypeAlias = "pd.DataFrame | pd.Series"
Orders: TypeAlias = Mapping[str, list[str]]  # the model's labels by kind, such as "state"

_DEFAULT_HEADINGS = ("V", 1), ("X", 1), ("column_", 0), ("column_", 1)  # of R and polars
_ROW_NAMES = "", "unnamed: 0", "state"  # headings of a first column that labels the rows


def texts_of(labels: Iterable[object]) -> list[str]:
    return [tidy(str(label)) for label in labels]


def are_positions(texts: Sequence[str]) -> bool:
    """Whether they are 0, 1, ... in some order."""
    return set(texts) == set(map(str, range(len(texts))))


def as_r_writes(label: str) -> str:
    """R's `make.names`, which turns 1 into X1, and "low stock" into low.stock."""
    starts_well = re.match(r"[^\W\d_]|\.(?!\d)", label)
    return ("" if starts_well else "X") + re.sub(r"[^\w.]", ".", label)


def places_by_spelling(order: Sequence[str]) -> dict[str, int]:
    """Each label's position, also as R writes a heading, and as a float."""
    in_r: dict[str, list[int]] = {}
    for position, label in enumerate(order):
        in_r.setdefault(as_r_writes(label), []).append(position)
    unique = {heading: found[0] for heading, found in in_r.items() if len(found) == 1}
    unique |= {f"{label}.0": place for place, label in enumerate(order) if is_integer_text(label)}
    return unique | {label: position for position, label in enumerate(order)}


class LabelledAxis(NamedTuple):
    """One axis of a table. It has no `texts` if it is plain, or just counts as pandas does."""

    size: int
    texts: Sequence[str] = ()
    name: str = ""

    @staticmethod
    def of(index: "pd.Index") -> "LabelledAxis":
        counts = index.name is None and getattr(index, "step", 0) == 1 and 0 in index[:1]
        return LabelledAxis(len(index), () if counts else texts_of(index), str(index.name).lower())

    def labels(self, order: Sequence[str] = ()) -> Sequence[str]:
        """Its texts, unless they are default headings such as V1, V2 that `order` does not have."""
        for prefix, first in _DEFAULT_HEADINGS:
            if all(text == f"{prefix}{first + i}" for i, text in enumerate(self.texts)):
                return (
                    self.texts
                    if self.texts and {*self.texts} <= {*places_by_spelling(order)}
                    else ()
                )
        return self.texts


def _is_polars(value: object) -> bool:
    return type(value).__module__.startswith("polars") and hasattr(value, "to_pandas")


def is_labelled(value: object) -> "TypeGuard[Labelled]":
    """Whether it is a DataFrame or a Series, of pandas or of polars."""
    return (hasattr(value, "iloc") and hasattr(value, "axes")) or _is_polars(value)


def as_pandas(value: Any) -> Any:
    """A frame in pandas' form, with a first column of labels as its index. Others stay."""
    value = value.to_pandas() if _is_polars(value) else value
    if is_labelled(value) and value.ndim == 2 and value.shape[1] > 1:
        heading, first = value.columns[0], value.iloc[:, 0]
        names_rows = str(heading).lower() in _ROW_NAMES or all(isinstance(x, str) for x in first)
        if names_rows and not LabelledAxis.of(value.index).texts:
            return value.set_index(heading)
    return value


def axes_of(table: Any) -> list[list[LabelledAxis]]:
    """For each dimension of a table, the axes that its parts have there."""
    if is_labelled(table):
        return [[LabelledAxis.of(index)] for index in table.axes]
    if not isinstance(table, Mapping | list):
        return [[LabelledAxis(size)] for size in np.shape(table)]
    found = [[LabelledAxis(len(table), texts_of(table) if isinstance(table, Mapping) else ())]]
    for part in table.values() if isinstance(table, Mapping) else table:
        for depth, axes in enumerate(axes_of(part), 1):
            found += [[]] if depth == len(found) else []
            found[depth] += axes
    return found


def is_turned(axes: Sequence[LabelledAxis], kinds: Sequence[str], orders: Orders) -> bool:
    """Whether the labels and names of two axes show that they run over `kinds` in reverse."""

    def evidence(kinds: Sequence[str]) -> int:
        count = 0
        for axis, kind in zip(axes, kinds, strict=True):
            count += axis.name in (kind, f"{kind}s")
            if not are_positions(axis.texts):
                count += set(axis.texts) <= places_by_spelling(orders.get(kind, ())).keys()
        return count

    return evidence(kinds[::-1]) > evidence(kinds)


def by_label(
    name: str, table: T, fill: float | None = None, /, **labels: Sequence[object]
) -> T | Array:
    """A DataFrame or a Series as an array in a model's order. Anything else stays as it is.

    `labels` has the model's labels for each axis in turn, as in `state=..., action=...`. With
    `fill`, the table may leave some out.
    """
    frame = as_pandas(table)
    if not is_labelled(frame) or frame.ndim != len(labels):
        return table
    kinds, orders = list(labels), {kind: texts_of(given) for kind, given in labels.items()}
    if frame.ndim == 2 and is_turned(
        [LabelledAxis.of(index) for index in frame.axes], kinds, orders
    ):
        frame = frame.T
    return np.asarray(arranged(name, frame, kinds, orders, fill))


def arranged(
    name: str, table: Any, kinds: Sequence[str], orders: Orders, fill: float | None
) -> Any:
    """A table whose dimensions run over `kinds`, as an array or a list in the order of `orders`."""
    shape = [len(orders[kind]) for kind in kinds]
    if is_labelled(table):
        axes = [LabelledAxis.of(index) for index in table.axes]
        if kinds[0] == kinds[-1] and table.shape == (len(table), len(table)):
            named = [axis for axis in axes if axis.labels(orders[kinds[0]])]
            if len(named) == 1 and not are_positions(named[0].texts):
                axes = named * 2  # a square table's rows and columns are in one order
        places = [_places(name, *each, orders, fill) for each in zip(kinds, axes, strict=True)]
        if list(table.shape) == shape:
            return table.to_numpy()[np.ix_(*map(np.argsort, places))]
        filled = np.full(shape, fill, float)
        filled[np.ix_(*places)] = as_floats(name, table)
        return filled
    if isinstance(table, Mapping):
        parts = [np.broadcast_to(np.array(fill, float), shape[1:])] * shape[0]
        where = _places(name, kinds[0], LabelledAxis(len(table), texts_of(table)), orders, fill)
        for place, part in zip(where, table.values(), strict=True):
            parts[place] = arranged(name, part, kinds[1:], orders, fill)
        return parts
    if isinstance(table, list):
        return [arranged(name, part, kinds[1:], orders, fill) for part in table]
    return table


def _places(
    name: str, kind: str, axis: LabelledAxis, orders: Orders, fill: float | None
) -> list[int]:
    """Where each entry of an axis goes."""
    order = orders[kind]
    texts, is_whole = axis.labels(order), axis.size == len(order)
    if axis.size and not texts:
        if not is_whole:
            raise InputError(f"{name} has {axis.size:,} {kind}s, not {len(order):,}.")
        if not axis.texts and are_positions(order) and order != sorted(order, key=int):
            raise InputError(
                f"{name} has pandas' default labels for its {kind}s, and the model's {kind}s are "
                f"in the order {listing(order)}. If they are labels, name that axis {kind!r}. If "
                "they are positions, give `.to_numpy()`."
            )
        return list(range(axis.size))
    known = {label: position for position, label in enumerate(order)}
    if is_whole and are_positions(texts) and known.keys().isdisjoint(texts):
        return list(map(int, texts))
    known = known if known.keys() >= set(texts) else places_by_spelling(order)
    places = [known[text] for text in texts if text in known]
    if len(set(places)) == axis.size and (is_whole or fill is not None):
        return places
    raise InputError(
        f"{name} has the {kind}s {listing(texts)}, not {listing(order)}. Give it those labels, "
        "once each, or give `.to_numpy()` to match by position."
    )
