"""Counter-based random streams: a draw is a pure function of a stream's key and a counter.

The generator is SplitMix64 (Steele, Lea and Flood 2014). Having no state, a run's numbers cannot
depend on its block, its thread or where it was paused.
"""

import math
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, as_count, brief
from offpac.jit.intrinsics import float_of

Key = TypeVar("Key", np.uint64, Array)  # one stream's key, or those of many
MAX_SEEDS = 1_000_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE = np.float64(1).view(np.uint64)
_12, _27, _30, _31 = np.uint64(12), np.uint64(27), np.uint64(30), np.uint64(31)


def seed_key(seed: int) -> np.uint64:
    """The key of a seed's root stream."""
    return np.uint64(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])


def split(key: Key, counter: int) -> Key:
    """64 random bits, which can serve as the key of a further stream."""
    z = key + np.uint64(counter) * _GOLDEN
    z = (z ^ (z >> _30)) * _FIRST
    z = (z ^ (z >> _27)) * _SECOND
    return z ^ (z >> _31)


def fork(key: np.uint64, index: int) -> np.uint64:
    """The key of a stream far from `key`'s. It costs one addition where `index` is a constant."""
    return key + split(_FIRST, index)


def uniform(key: np.uint64, counter: int) -> float:
    """A draw from [0, 1)."""
    return float_of((split(key, counter) >> _12) | _ONE) - 1.0


def normal(key: np.uint64, counter: int) -> float:
    """A standard normal draw, by the Box-Muller transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(key, 2 * counter)))
    return radius * math.cos(2.0 * math.pi * uniform(key, 2 * counter + 1))


def pick(probabilities: Array, draw: float) -> int:
    """The index that `draw` falls on. It is never one of probability 0, unless all are."""
    whole = probabilities[0]
    for index in range(1, len(probabilities)):
        whole += probabilities[index]
    return passed(probabilities, draw * whole)


def passed(probabilities: Array, point: float) -> int:
    """How many of the running totals, the last one aside, are at most `point`."""
    choice, total = 0, 0.0
    for index in range(len(probabilities) - 1):
        total += probabilities[index]
        choice += int(total <= point)
    return choice


def as_seed(value: object, name: str = "seed") -> int:
    return as_count(name, value, 0, 2**63 - 1)


def as_seeds(seeds: object) -> tuple[int, ...]:
    """A count n means 0, ..., n - 1."""
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return tuple(range(as_count("seeds", seeds, 1, MAX_SEEDS)))
    listed = tuple(as_seed(s, "A seed") for s in islice(seeds, MAX_SEEDS + 1))
    if not 0 < len(listed) <= MAX_SEEDS or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be 1 to {MAX_SEEDS:,} distinct numbers, not {brief(seeds)}.")
    return listed
