"""Continuous observations: reading them as numbers, and the range that those usually have."""

from typing import Any

import numpy as np
from gymnasium import spaces

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.mdp.tiles import MOST_DIMENSIONS, Box, numbers_of

_UNBOUNDED = 1e6  # environments write "no bound" as anything from 1e10 to infinity


def is_continuous(space: "spaces.Space[Any]") -> bool:
    """Whether a space needs tiles: it is or holds a Box or a Dict."""
    if isinstance(space, spaces.Tuple):
        return any(map(is_continuous, space.spaces))
    return isinstance(space, spaces.Box | spaces.Dict)


class Readings:
    """The numbers of a space's elements, in the order of `numbers_of`."""

    def __init__(self, space: "spaces.Space[Any]") -> None:
        self._space = space
        self._low, self._high, self._levels = _bounds(space)
        if not 0 < len(self._low) <= MOST_DIMENSIONS:
            raise InputError(
                f"An observation has {len(self._low):,} numbers, and tiles take 1 to "
                f"{MOST_DIMENSIONS}. Wrap the environment to keep those that matter."
            )

    @property
    def is_bounded(self) -> bool:
        return bool(np.abs([self._low, self._high]).max() < _UNBOUNDED)

    def numbers(self, observation: object) -> Array:
        numbers = numbers_of(observation)
        if numbers.shape != self._low.shape or not np.isfinite(numbers).all():
            raise InputError(
                f"The observation {brief(observation)} is not a finite element of {self._space}."
            )
        return numbers

    def box(self, seen: Array) -> Box:
        """The declared bounds. Where there are none, the extremes `seen`, to two digits."""
        ends = []
        for declared, extreme in ((self._low, np.min), (self._high, np.max)):
            found = [float(f"{x:.2g}") for x in extreme(seen, axis=0)] if len(seen) else declared
            ends.append(np.where(np.abs(declared) < _UNBOUNDED, declared, found))
        low, high = (np.array([float(f"{x:.7g}") for x in end]) for end in ends)
        if len(seen):  # rounding may have closed a range that is narrow for its distance from 0
            closed = (high - low) < np.ptp(seen, axis=0) / 2
            low, high = np.where(closed, seen.min(0), low), np.where(closed, seen.max(0), high)
        high = np.where(high > low, high, low + 1)
        return Box(
            tuple(low.tolist()), tuple(high.tolist()), tuple(self._levels.astype(int).tolist())
        )


def _bounds(space: "spaces.Space[Any]") -> Array:
    """Rows of lower bounds, upper bounds and levels. Whole numbers have a bin each."""
    if isinstance(space, spaces.Dict):
        return np.hstack([_bounds(space[key]) for key in sorted(space.keys(), key=str)])
    if isinstance(space, spaces.Tuple):
        return np.hstack([_bounds(inner) for inner in space.spaces])
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        is_whole = (space.dtype is not None and space.dtype.kind in "biu") & (high - low < 16)
        return np.array([low, high + is_whole, np.where(is_whole, high - low + 1, 0)])
    if isinstance(space, spaces.MultiBinary):
        return np.array([[0.0], [2.0], [2.0]]).repeat(np.prod(space.shape), axis=1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return np.array([np.ravel(space.start), np.ravel(space.start) + sizes, sizes], float)
    raise InputError(f"Tiles cannot cover an observation space that holds {brief(space)}.")
