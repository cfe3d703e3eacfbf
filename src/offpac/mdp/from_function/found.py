"""The states or actions found so far: which values are the same one, and their order and labels.

Values are the same if Python says so, as it does of 1 and 1.0, or if their floats agree to 12
digits, as 0.1 + 0.2 and 0.3 do. The user's functions only ever get values that they gave.
"""

import copy
import dataclasses
import math
import numbers
from collections.abc import Hashable, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.mdp.labels import (
    Labels,
    is_integer_text,
    joined_label,
    label_of,
    parts_of,
    quoted,
    rounded,
    tidy,
)

_PLAIN = frozenset({int, str, bool, type(None), np.int64, np.int32, np.bool_})
_CANCELLED = 1e-12  # the share of a number below which what is left of it is rounding


class Found:
    """Values in the order of their finding. `position` has them under every spelling seen."""

    def __init__(self) -> None:
        self.values: list[Hashable] = []
        self.position: dict[Hashable, int] = {}
        self.twins: list[tuple[Hashable, int]] = []  # each value that is another but for drift
        self._settled: list[Hashable] = []
        self._drifted: dict[Hashable, int] = {}

    def add(self, value: Hashable, before: Hashable = None) -> int:
        """The position of a value that `position` lacks. `before` is the state that led to it."""
        settled = value
        for part in value if isinstance(value, tuple) else (value,):
            if type(part) not in _PLAIN:
                settled = _without_drift(value, before)
                break
        place = self._drifted.get(settled) if self._drifted else None
        if place is None and settled is not value:
            place = self.position.get(settled)
        if place is None:
            place = len(self.values)
            self.values.append(value)
            self._settled.append(settled)
            if settled is not value:
                self._drifted[settled] = place
        else:
            self.twins.append((value, place))
        self.position[value] = place
        return place

    def labelled(self, kind: str, sort: bool = True) -> tuple[Labels, Array]:
        """The labels, sorted if wanted, and the row of each value."""
        order = _order(self._settled) if sort else range(len(self.values))
        texts = _texts([self._settled[place] for place in order])
        given = [self.values[place] for place in order]
        if len(set(texts)) < len(texts):
            first: dict[str, Hashable] = {}
            for text, value in zip(texts, given, strict=True):
                if first.setdefault(text, value) is not value:
                    raise InputError(
                        f"The {kind}s {brief(first[text])} and {brief(value)} are not equal, but a "
                        f"table would show both as {text[:80]}. If they are one, give it as one "
                        "type, which compares by value. If not, let them print differently."
                    )
        labels = Labels(map(int, texts) if all(map(is_integer_text, texts)) else texts)
        labels.given = given
        return labels, np.argsort(order).astype(np.int32)


def _without_drift(value: Any, before: object) -> Any:
    """The value with its floats rounded, or the very same object if that changes none."""
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            raise InputError("NaN is not equal to itself, so it cannot be in a state or an action.")
        number = float(value)
        scale = abs(before) if isinstance(before, int | float) and abs(before) < 1e300 else 0
        number = 0 if abs(number) < _CANCELLED * scale else rounded(number)
        return value if number == value else number
    parts = parts_of(value)
    if not parts:
        return value
    earlier = parts_of(before) or ()
    new = list(map(_without_drift, parts, earlier + (None,) * len(parts)))
    if all(a is b for a, b in zip(new, parts, strict=True)):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(new)
    settled = copy.copy(value)
    for name, part in zip(_names(value), new, strict=True):
        object.__setattr__(settled, name, part)
    return settled


def are_alike(first: object, second: object) -> bool:
    """Whether two values differ by no more than drift, in any of their parts."""
    if isinstance(first, numbers.Real) and isinstance(second, numbers.Real):
        return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-9)
    ours, theirs = parts_of(first), parts_of(second)
    if ours is None or theirs is None:
        return first == second
    return len(ours) == len(theirs) and all(map(are_alike, ours, theirs))


def _order(values: Sequence[Any]) -> Sequence[int]:
    places = range(len(values))
    with suppress(TypeError):
        if not isinstance(values[0], frozenset | Enum):
            return sorted(places, key=values.__getitem__)
    return sorted(places, key=lambda place: _rank(values[place]))


def _rank(value: object) -> tuple[object, ...]:
    """An order of all values: numbers, those of several parts, enums as declared, and the rest."""
    if isinstance(value, int | float | numbers.Real):
        return 0, value
    if isinstance(value, Enum):
        members = list(type(value))
        return 2, members.index(value) if value in members else len(members)
    if isinstance(value, frozenset):
        return 3, len(value), sorted(map(_rank, value))
    parts = parts_of(value)
    return (4, label_of(value)) if parts is None else (1, *map(_rank, parts))


def _names(value: Any) -> tuple[str, ...]:
    """What a named tuple or a dataclass calls its parts."""
    if dataclasses.is_dataclass(value):
        return tuple(field.name for field in dataclasses.fields(value) if field.compare)
    return tuple(getattr(value, "_fields", ()))


def _records(values: Sequence[Hashable]) -> list[Hashable]:
    """One value of each type that names its parts."""
    examples = dict(zip(map(type, values), values, strict=True))
    return [value for value in examples.values() if parts_of(value) and _names(value)]


def _texts(values: Sequence[Any]) -> list[str]:
    """`label_of` each value, but that records of several types keep their types' names.

    Tuples share their parts, so those are spelt once.
    """
    if len(_records(values)) > 1:
        return [tidy(str(v)) if _names(v) else label_of(v) for v in values]
    if all(issubclass(k, tuple) and not issubclass(k, Enum) for k in set(map(type, values))):
        forms = {size: joined_label(["%s"] * size) for size in set(map(len, values))}
        if set(map(type, chain.from_iterable(values))) <= {int, bool, np.int64}:
            return [forms[len(value)] % value for value in values]
        part = lru_cache(None, typed=True)(lambda each: quoted(label_of(each)))
        return [forms[len(value)] % tuple(map(part, value)) for value in values]
    return [str(value) if type(value) is int else label_of(value) for value in values]


def fields_of(states: Sequence[Hashable]) -> tuple[str, ...] | None:
    """The names of the states' parts, if all that have parts agree on them."""
    records = _records(states)
    if records:
        return _names(records[0]) if len(records) == 1 else None
    sizes = {len(state) for state in states if type(state) is tuple}
    size = sizes.pop() if len(sizes) == 1 else 0
    return tuple(f"state_{number}" for number in range(1, size + 1)) or None
