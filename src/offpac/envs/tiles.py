"""Tiles for an environment's observations, fitted to the readings that it really gives.

A space's bounds can be far wider than its readings, and a survey's range far narrower than a good
policy's. So there are grids over both, and those of the survey have no edge: past its range their
tiles go on, ever wider. Learning uses whichever tell the observations apart.
"""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, as_count, brief
from offpac.mdp.features import MOST_WEIGHTS, Features, FeatureSource, from_setting
from offpac.mdp.specs import parse_arguments
from offpac.mdp.tiles import MOST_TILES, Tiles, staggered, usual_bins

_TILINGS = 16
_BINS = 6
_QUANTILES = np.linspace(0, 1, 17)
_CROWDED = 10_000  # tiles in a grid, past which a run is too short to learn each on its own
_STRIPES = 4  # grids for each reading alone, which such a grid gets besides
_LEAST_SIZE = 2**14


class Box(NamedTuple):
    """What is known of each number of an observation, which is called a reading.

    `low` and `high` are its space's bounds. `levels` is its count of whole values, or 0 if it is
    continuous. `seen` has its `quantiles` in a survey.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    levels: tuple[int, ...]
    seen: tuple[tuple[float, ...], ...]


def numbers_of(observation: object) -> Array:
    """A copy of an observation as one flat array. A dict's entries go by their keys' order."""
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation, key=str))
    if isinstance(observation, tuple):
        return np.concatenate([np.empty(0), *map(numbers_of, observation)])
    return as_floats("An observation", observation).ravel()


def quantiles(readings: Array) -> tuple[float, ...]:
    """Two or more distinct ones, each rounded to three digits of the gap beside it.

    A reading that never moved gets a tiny range, past which the widening tiles suit any scale.
    """
    marks = np.unique(np.quantile(readings, _QUANTILES, method="nearest"))
    if len(marks) == 1:
        marks = np.append(marks, marks + 1e-9 * max(abs(marks[0]), 1))
    gaps = np.diff(marks, prepend=-np.inf, append=np.inf)
    digits = 2 - np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:]))).astype(int)
    return tuple(map(round, marks.tolist(), digits.tolist()))


@dataclass(frozen=True)
class FittedTiles(Tiles):
    """The grids of `Tiles`, as many again over what was `seen`, and stripes if those are crowded.

    Within what was seen, a reading's place is the mean of its share of the range and its rank, so
    that neither outliers nor skew leave most readings in one tile. Outside, it grows as a log.
    """

    seen: tuple[tuple[float, ...], ...]

    is_hashed = True

    @property
    def name(self) -> str:
        return f"{super().name},seen={[list(marks) for marks in self.seen]}".replace(" ", "")

    @property
    def grids(self) -> int:
        return self.tilings + len(self._fitted_grids[0])

    @cached_property
    def _fitted_grids(self) -> tuple[Array, Array]:
        """Each one's tiles across each reading's range, and its shifts. 0 tiles ignores it."""
        axes = len(self.bins)
        bins, shifts = np.tile(self.bins, (self.tilings, 1)), staggered(self.tilings, axes)
        if self.tiles_in_grid > _CROWDED:
            alone = np.diag(np.maximum(self.bins, _BINS)).repeat(_STRIPES, axis=0)
            bins = np.vstack([bins, alone])
            shifts = np.vstack([shifts, np.tile(staggered(_STRIPES, axes), (axes, 1))])
        return bins, shifts + 0.5 / max(self.tilings, _STRIPES)  # no whole number is on an edge

    @cached_property
    def _places(self) -> list[list[float]]:
        """The places of each reading's quantiles, from 0 to 1."""
        return [
            (((marks - marks[0]) / np.ptp(marks) + np.linspace(0, 1, len(marks))) / 2).tolist()
            for marks in map(np.array, self.seen)
        ]

    def _place(self, axis: int, reading: float) -> float:
        marks, places = self.seen[axis], self._places[axis]
        first, last = marks[0], marks[-1]
        if reading < first:
            return -math.log1p(2 * (first - reading) / (last - first)) / 2
        if reading >= last:
            return 1 + math.log1p(2 * (reading - last) / (last - first)) / 2
        k = bisect.bisect(marks, reading) - 1  # `np.interp` takes five times as long for one
        slope = (places[k + 1] - places[k]) / (marks[k + 1] - marks[k])
        return slope * (reading - marks[k]) + places[k]

    def cells(self, points: Array) -> Array:
        """The places of one point in each grid."""
        bins, shifts = self._fitted_grids
        places = [self._place(*reading) for reading in enumerate(points.tolist())]
        fitted = np.floor(bins * places + shifts).astype(np.int64)
        return np.concatenate([super().cells(points), fitted])


def tiles_over(
    box: Box,
    tilings: int = _TILINGS,
    bins: ArrayLike | None = None,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    size: int | None = None,
    seen: list[list[float]] | None = None,
) -> Tiles:
    """Tiles with the user's settings. With a whole range, they are plain grids over just that."""
    usual = usual_bins(box.levels.count(0), _BINS)
    tiles = Tiles.checked(
        len(box.levels),
        tilings,
        [count or usual for count in box.levels] if bins is None else bins,
        box.low if low is None else low,
        box.high if high is None else high,
    )
    if seen is not None or low is None or high is None:
        marks = box.seen if seen is None else _checked_marks(seen, len(box.levels))
        room = min(max(4 * tiles.size, _LEAST_SIZE), MOST_TILES)  # twice the tiles of both sets
        tiles = FittedTiles(tiles.tilings, tiles.bins, tiles.low, tiles.high, room, marks)
    if size is None:
        return tiles
    return replace(tiles, size=as_count("The tiles' size", size, 1, MOST_WEIGHTS))


def _checked_marks(seen: object, axes: int) -> tuple[tuple[float, ...], ...]:
    rows = [as_floats("The tiles' seen", row) for row in seen] if isinstance(seen, list) else []
    if len(rows) != axes or not all(
        row.ndim == 1 and len(row) > 1 and np.isfinite(row).all() and (np.diff(row) > 0).all()
        for row in rows
    ):
        raise InputError(
            f"The tiles' seen must be {axes} lists of rising numbers, but got {brief(seen)}."
        )
    return tuple(tuple(row.tolist()) for row in rows)


def as_tiles(source: FeatureSource, what: str, box: Box) -> Tiles:
    """The tiles that a part's `features` ask for, in a continuous problem."""
    if isinstance(source, Features) and source.tiles:
        return source.tiles
    if not isinstance(source, str) or source.partition(":")[0].strip().lower() != "tiles":
        raise InputError(
            f"The observations are continuous, so {what} must be 'tiles', but got {brief(source)}."
        )
    return from_setting(tiles_over, box, source, what)


@lru_cache(maxsize=16)
def stored_tiles(name: str) -> Tiles:
    """The tiles that have this `name`, as in a result's settings."""
    named = parse_arguments(name.partition(":")[2])[1]
    tiles = tiles_over(Box((), (), (0,) * len(named["bins"]), ()), **named)
    if tiles.is_hashed and "size" not in named:
        return _FirstHash(tiles.tilings, tiles.bins, tiles.low, tiles.high, tiles.size)
    return tiles


class _FirstHash(Tiles):
    """Stored tiles that are hashed and name no size. Each grid had the same hash, in a block."""

    def active(self, points: Array) -> Array:
        prime, block = 2**31 - 1, self.size // self.tilings
        strides = [pow(48_271, 7 * axis + 3, prime) for axis in range(len(self.bins))]
        within = self.cells(points) @ strides % prime % block
        return np.asarray(within + block * np.arange(self.tilings))
