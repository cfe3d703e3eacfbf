"""Gymnasium's spaces as numbers: an index for a finite one, and readings for any other."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from offpac.arrays import Array
from offpac.envs.tiles import Box, numbers_of, quantiles
from offpac.errors import InputError, brief
from offpac.mdp.tiles import MOST_BINS

Space: TypeAlias = "spaces.Space[Any]"
_MOST_STATES = 1_000_000
_MOST_READINGS = 32
_FEW_LEVELS = 16  # of a Box of whole numbers, which then have a tile each
_NO_BOUND = 1e30


def states_or_readings(space: Space) -> "Numbering | Readings":
    """Numbered states if a table can hold them, and otherwise readings, for tiles."""
    if _ranges(space) is not None:
        states = Numbering(space, "observation")
        if states.size <= _MOST_STATES:
            return states
    return Readings(space)


class Numbering:
    """The elements of a finite space, numbered from 0 with the last component fastest."""

    def __init__(self, space: Space, what: str) -> None:
        ranges = _ranges(space)
        if ranges is None:
            raise InputError(
                f"An {what} space must be Discrete, MultiDiscrete, MultiBinary or a Tuple of them, "
                f"but this one is {brief(space)}. Wrap the environment to make it finite."
            )
        self._space, self._what, self._ranges = space, what, ranges
        self.size = math.prod(map(len, ranges))
        self._known: dict[object, int] = {}

    def index(self, element: object) -> int:
        try:
            return self._known[element]
        except KeyError:
            return self._known.setdefault(element, self._index(element))
        except TypeError:  # arrays cannot be looked up
            return self._index(element)

    def _index(self, element: object) -> int:
        index = 0
        try:
            for digit, values in zip(_digits(element), self._ranges, strict=True):
                index = index * len(values) + values.index(digit)
        except (ValueError, TypeError):
            raise InputError(
                f"The {self._what} {brief(element)} is outside its space, {self._space}."
            ) from None
        return index

    def element(self, index: int) -> object:
        """The element with this number. It is made anew, since an environment may change it."""
        if isinstance(self._space, spaces.Discrete):
            return self._ranges[0][index]
        digits = []
        for values in reversed(self._ranges):
            index, place = divmod(index, len(values))
            digits.append(values[place])
        return _element(self._space, reversed(digits))

    def mask(self, given: object, name: str = 'info["action_mask"]') -> Array:
        """Which elements an `action_mask` allows, as a flag for each number.

        A space of several components takes a tuple with a mask for each, those masks end to end,
        or one flag for each combination.
        """
        sizes = [len(values) for values in self._ranges]
        flags = np.array(_digits(given))
        by_component = len(sizes) > 1 and len(flags) == sum(sizes)
        if flags.dtype.kind not in "biuf" or not set(flags.tolist()) <= {0, 1}:
            raise InputError(f"{name} must hold 0 and 1, but is {brief(given)}.")
        if by_component and len(flags) == self.size and not isinstance(given, tuple):
            raise InputError(
                f"{name} is {brief(given)}, which could be about the components of "
                f"{self._space} or their combinations. Give a tuple with a mask for each component."
            )
        if by_component:
            pieces = np.split(flags != 0, np.cumsum(sizes)[:-1])
            return np.ravel(functools.reduce(np.logical_and.outer, pieces))
        if len(flags) != self.size:
            raise InputError(
                f"{name} must have a flag for each of the {self.size} actions of "
                f"{self._space}, but has {len(flags)}."
            )
        return np.asarray(flags != 0)

    def labels(self) -> tuple[int | str, ...]:
        if isinstance(self._space, spaces.Discrete):
            return tuple(self._ranges[0])
        return tuple(map(str, itertools.product(*self._ranges)))


def _ranges(space: Space) -> list[range] | None:
    """The values of each component, or None if the space is not made of finite ones."""
    if isinstance(space, spaces.Tuple):
        inner = [_ranges(component) for component in space.spaces]
        return None if None in inner else [values for ranges in inner for values in ranges or ()]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return None
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    return [range(a, a + n) for a, n in zip(np.ravel(space.start).tolist(), sizes, strict=True)]


def _digits(element: Any) -> list[Any]:
    if isinstance(element, tuple | list):
        return [digit for inner in element for digit in _digits(inner)]
    return list(np.ravel(element).tolist())


def _element(space: Any, digits: Iterator[int]) -> object:
    if isinstance(space, spaces.Discrete):
        return next(digits)
    if isinstance(space, spaces.Tuple):
        return tuple(_element(inner, digits) for inner in space.spaces)
    return np.fromiter(digits, space.dtype, math.prod(space.shape)).reshape(space.shape)


class Readings:
    """The numbers of a space's elements, in the order of `numbers_of`."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._low, self._high, self._levels = _bounds(space)
        if not 0 < len(self._low) <= _MOST_READINGS:
            raise InputError(
                f"An observation has {len(self._low):,} numbers, and tiles take 1 to "
                f"{_MOST_READINGS}. Wrap the environment to keep those that matter."
            )
        if self._levels.max() > MOST_BINS:
            raise InputError(
                f"{brief(space)} has {self._levels.max():,.0f} values, past the limit of "
                f"{MOST_BINS:,}."
            )

    def numbers(self, observation: object) -> Array:
        numbers = numbers_of(observation)
        if numbers.shape != self._low.shape or not np.isfinite(numbers).all():
            raise InputError(
                f"The observation {brief(observation)} is not a finite element of {self._space}."
            )
        return numbers

    def box(self, survey: Array) -> Box:
        """From a row of numbers for each of some observations. Whole numbers keep all levels."""
        low, high = np.clip([self._low, self._high], -_NO_BOUND, _NO_BOUND)
        high = np.where(high > low, high, low + np.maximum(np.abs(low), 1))
        ends, levels = list(zip(low.tolist(), high.tolist(), strict=True)), self._levels.astype(int)
        seen = [ends[k] if count else quantiles(survey[:, k]) for k, count in enumerate(levels)]
        return Box(tuple(low.tolist()), tuple(high.tolist()), tuple(levels.tolist()), tuple(seen))


def _bounds(space: Space) -> Array:
    """Rows of lower bounds, upper bounds and levels. Whole numbers have a bin each."""
    ranges = _ranges(space)
    if ranges is not None:
        return np.array([(each.start, each.stop, len(each)) for each in ranges], float).T
    if isinstance(space, spaces.Dict):
        return np.hstack([_bounds(space[key]) for key in sorted(space.keys(), key=str)])
    if isinstance(space, spaces.Tuple):
        return np.hstack([_bounds(inner) for inner in space.spaces])
    if not isinstance(space, spaces.Box):
        raise InputError(f"Tiles cannot cover an observation space that holds {brief(space)}.")
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    if space.low.dtype.kind == "f":
        return np.array([low, high, np.zeros(len(low))])
    levels = np.where(high - low < _FEW_LEVELS, high - low + 1, 0)
    return np.array([low, high + 1, levels])
