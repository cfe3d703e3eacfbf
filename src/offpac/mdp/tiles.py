"""Tile coding (Albus 1975; Sutton and Barto 2018): a point's features are the tiles it lies in.

Each of several grids covers the same box, shifted by its own fraction of a tile. Nearby points
share most of their tiles, so what is learned at one carries over to the others.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, as_count, brief

MOST_TILES = 2**18  # past this, tiles share features by hashing
MOST_BINS = 10**6
_USUAL_TILES = 1500  # in one grid
_ODD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, whose multiples scatter well


def usual_bins(axes: int, most: int) -> int:
    """The bins along each of so many axes that give a grid which can be learned."""
    return min(max(round(float(_USUAL_TILES ** (1 / max(axes, 1)))), 2), most)


def staggered(grids: int, axes: int) -> Array:
    """Each grid's shift along each axis, in steps of 1, 3, 5, ... (Miller and Glanz 1996)."""
    return np.asarray(np.arange(grids)[:, None] * (2 * np.arange(axes) + 1) % grids / grids)


@dataclass(frozen=True)
class Tiles:
    """`tilings` grids with `bins` tiles from `low` to `high`, which give `size` features.

    If that is fewer than the tiles, a tile's feature is a hash of its grid and its place there. Two
    points that collide in one grid are then no likelier to in another.
    """

    tilings: int
    bins: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    size: int

    @staticmethod
    def checked(
        axes: int, tilings: int, bins: ArrayLike, low: ArrayLike, high: ArrayLike
    ) -> "Tiles":
        """From a user's settings, in which one number may stand for every axis."""
        counts = tuple(
            as_count("The tiles' bins", count, 1, MOST_BINS) for count in _each("bins", bins, axes)
        )
        low, high = _each("low", low, axes), _each("high", high, axes)
        if not np.less(low, high).all():
            raise InputError(
                f"The tiles' low must be below their high, but these are {list(low)} and "
                f"{list(high)}."
            )
        tilings = as_count("The number of tilings", tilings, 1, 256)
        size = min(tilings * math.prod(count + 1 for count in counts), MOST_TILES)
        return Tiles(tilings, counts, low, high, size)

    @property
    def name(self) -> str:
        """The setting that gives these very tiles."""
        lists = ",".join(f"{key}={list(getattr(self, key))}" for key in ("bins", "low", "high"))
        size = f",size={self.size}" if self.is_hashed else ""
        return f"tiles:tilings={self.tilings},{lists}{size}".replace(" ", "")

    @property
    def grids(self) -> int:
        """The number of features that are active at a point."""
        return self.tilings

    @property
    def value(self) -> float:
        """That of an active feature. It gives a point length 1, as in a table."""
        return float(self.grids**-0.5)

    @property
    def tiles_in_grid(self) -> int:
        """A grid's shift needs one more tile along each axis."""
        return math.prod(count + 1 for count in self.bins)

    @cached_property
    def is_hashed(self) -> bool:
        return self.size < self.tilings * self.tiles_in_grid

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        bins, shifts = np.array(self.bins, float), staggered(self.tilings, len(self.bins))
        return np.array(self.low), bins / np.subtract(self.high, self.low), bins, shifts

    def cells(self, points: Array) -> Array:
        """The places of points (..., n) in each grid, as (..., grids, n).

        A point outside the box counts as on its edge.
        """
        low, scale, bins, shifts = self._layout
        inside = np.minimum(np.maximum((points - low) * scale, 0.0), bins)
        return np.asarray(inside[..., None, :] + shifts).astype(np.int64)

    @cached_property
    def _strides(self) -> tuple[Array, Array]:
        """What a step along each axis adds to a tile's number, and what its grid adds."""
        if self.is_hashed:
            powers = [pow(_ODD, axis + 1, 2**64) for axis in range(len(self.bins) + 1)]
        else:
            powers = np.cumprod([1, *np.add(self.bins, 1)]).tolist()
        strides = np.array(powers, np.uint64).astype(np.int64)
        return strides[:-1], strides[-1] * np.arange(self.grids)

    def active(self, points: Array) -> Array:
        """The features of points (..., n), as (..., grids)."""
        strides, firsts = self._strides
        numbers: Array = self.cells(points) @ strides + firsts
        if not self.is_hashed:
            return numbers
        mixed = (numbers ^ numbers >> 31) * (_ODD - 2**64)
        return np.asarray((mixed >> 32) % self.size)

    def times(self, weights: Array, point: Array) -> Array:
        """x(point) . weights."""
        return np.asarray(self.value * weights[self.active(point)].sum(0))


def _each(name: str, given: ArrayLike, axes: int) -> tuple[float, ...]:
    numbers = as_floats(f"The tiles' {name}", given)
    if numbers.shape not in ((), (axes,)) or not np.isfinite(numbers).all():
        raise InputError(
            f"The tiles' {name} must be one finite number or {axes}, but got {brief(given)}."
        )
    return tuple(np.broadcast_to(numbers, axes).tolist())
