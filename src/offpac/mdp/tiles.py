"""Tile coding (Albus 1975; Sutton and Barto 2018): a point's features are the tiles it lies in.

Each of several grids covers the same box, shifted by its own fraction of a tile. Nearby points
share most of their tiles, so what is learned at one carries over to the others.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, as_count, brief

MOST_DIMENSIONS = 32
_MOST_TILES = 2**18  # past this, tiles share features by hashing
_TILINGS = 16
_USUAL_TILES = 1500  # in one grid, from which the default number of bins follows


class Box(NamedTuple):
    """The usual range of each number of a point. `levels` is 0, or its count of whole values."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    levels: tuple[int, ...]


def numbers_of(observation: object) -> Array:
    """An observation as one flat array. A dict's entries go by the order of their keys."""
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation, key=str))
    if isinstance(observation, tuple):
        return np.concatenate([np.empty(0), *map(numbers_of, observation)])
    return as_floats("An observation", observation).ravel()


@dataclass(frozen=True)
class Tiles:
    tilings: int
    bins: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @staticmethod
    def over(
        box: Box,
        tilings: int = _TILINGS,
        bins: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> "Tiles":
        """A tiling of the box, with whatever the user chose instead."""
        size, smooth = len(box.low), max(box.levels.count(0), 1)
        usual = min(max(round(_USUAL_TILES ** (1 / smooth)), 2), 8)
        chosen = {"bins": [count or usual for count in box.levels], "low": box.low}
        chosen["high"] = box.high
        for name, given in (("bins", bins), ("low", low), ("high", high)):
            if given is not None:
                numbers = as_floats(f"The tiles' {name}", given)
                if numbers.shape not in ((), (size,)) or not np.isfinite(numbers).all():
                    raise InputError(
                        f"The tiles' {name} must be one finite number or {size}, but got "
                        f"{brief(given)}."
                    )
                chosen[name] = np.broadcast_to(numbers, size).tolist()
        if not np.less(chosen["low"], chosen["high"]).all():
            raise InputError(
                f"The tiles' low must be below their high, but these are {list(chosen['low'])} "
                f"and {list(chosen['high'])}."
            )
        return Tiles(
            as_count("The number of tilings", tilings, 1, 256),
            tuple(as_count("The tiles' bins", count, 1, 10**6) for count in chosen["bins"]),
            tuple(chosen["low"]),
            tuple(chosen["high"]),
        )

    @property
    def name(self) -> str:
        """The setting that gives these very tiles."""
        lists = (f"{key}={list(getattr(self, key))}" for key in ("bins", "low", "high"))
        return f"tiles:tilings={self.tilings},{','.join(lists)}".replace(" ", "")

    @cached_property
    def _each(self) -> int:
        """The features of one grid. Its shift needs one more tile along each axis."""
        return min(math.prod(count + 1 for count in self.bins), _MOST_TILES // self.tilings)

    @property
    def size(self) -> int:
        return self.tilings * self._each

    @property
    def value(self) -> float:
        """That of an active feature. It gives a point length 1, as in a table."""
        return float(self.tilings**-0.5)

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        bins, grid = np.array(self.bins), np.arange(self.tilings)
        shifts = grid[:, None] * (2 * np.arange(len(bins)) + 1) % self.tilings / self.tilings
        if math.prod(count + 1 for count in self.bins) == self._each:
            strides = np.cumprod([1, *(bins[:-1] + 1)])
        else:
            strides = np.array([pow(48_271, 7 * axis + 3, 2**31 - 1) for axis in range(len(bins))])
        scale = bins / np.subtract(self.high, self.low)
        return np.array(self.low), scale, 1.0 * bins, shifts, strides, grid * self._each

    def active(self, points: Array) -> Array:
        """The features of points (..., n), as (..., tilings). Outside the box, its edge's."""
        low, scale, bins, shifts, strides, firsts = self._layout
        inside = np.minimum(np.maximum((points - low) * scale, 0.0), bins)
        cells = (inside[..., None, :] + shifts).astype(np.int64) @ strides
        return np.asarray(cells % (2**31 - 1) % self._each + firsts)

    def times(self, weights: Array, point: Array) -> Array:
        """x(point) . weights."""
        return np.asarray(self.value * weights[self.active(point)].sum(0))
