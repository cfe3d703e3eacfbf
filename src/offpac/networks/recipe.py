"""An algorithm's settings, split into what is compiled and what is data.

Floats, schedules, observations and a behavior's table are data, so a new value compiles nothing.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from offpac.algorithms.deep.base import Deep, DeepActorCritic, changed
from offpac.algorithms.deep.network import Network
from offpac.algorithms.part import Decay, Part, Schedule
from offpac.arrays import Array, checksum
from offpac.errors import InputError
from offpac.mdp.observations import observations_of
from offpac.sources.mdp import MDP
from offpac.store.fingerprint import Fingerprint

_Part = TypeVar("_Part", bound=Part)
_LEAST_ROOM = 2**17  # rows of a buffer, so that most runs share one compiled loop
_OUTSIDE_THE_LOOP = "name", "replay.capacity", "actor.weights", "actor.interval"


class Numbers(NamedTuple):
    """One run's. Each float setting is a `Decay`, which may be constant."""

    scale: jax.Array
    exponent: jax.Array
    offset: jax.Array  # plus 1, and `scale` is the value at the first step: neither overflows
    kept: jax.Array  # the rounds that the buffer holds
    corrects: jax.Array  # whether states have their exact weights

    def at(self, t: jax.Array) -> jax.Array:
        """The settings' values at step t, along a new last axis."""
        return self.scale * (1 + (t[..., None] - 1) / self.offset) ** -self.exponent


class Outline:
    """What is compiled of an algorithm. Outlines are equal if they trace the same program."""

    def __init__(self, algorithm: Deep, numbers: list[str], arrays: list[str], room: int) -> None:
        blank = {*numbers, *arrays, *_OUTSIDE_THE_LOOP}
        self.algorithm = _mapped(algorithm, lambda key, value: None if key in blank else value)
        self.numbers, self.room = numbers, room
        self._digest = Fingerprint(self.algorithm, numbers, room).digest

    def bound(self, values: jax.Array, arrays: Mapping[str, jax.Array]) -> Deep:
        """The algorithm as its methods see it."""
        data = {**dict(zip(self.numbers, values, strict=True)), **arrays}
        return _mapped(self.algorithm, data.get)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Outline) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


def _mapped(part: _Part, new: Callable[[str, object], object], prefix: str = "") -> _Part:
    """A copy in which each setting, in any group, is `new(its dotted key, its value)`."""
    values = {}
    for name, value in vars(part).items():
        is_group = isinstance(value, Part) and not isinstance(value, Schedule)
        key = prefix + name
        values[name] = _mapped(value, new, key + ".") if is_group else new(key, value)
    return changed(part, **values)


class NetworkRecipe:
    """A prepared algorithm as it applies to one model, for runs of at most `steps` steps."""

    is_steady = False

    def __init__(self, algorithm: Deep, mdp: MDP, steps: int) -> None:
        self.algorithm, self.mdp = algorithm, mdp
        self.reward_scale, self.round = (
            algorithm.reward_scale or 1.0,
            algorithm.behavior.environments,
        )
        corrects = isinstance(algorithm, DeepActorCritic) and algorithm.actor.weights == "exact"
        interval = algorithm.actor.interval if isinstance(algorithm, DeepActorCritic) else 0
        self.refresh = math.ceil(interval / self.round) if corrects else 0  # in rounds
        self.arrays: dict[str, Array] = {}
        self._schedules: dict[str, Decay] = {}
        _mapped(algorithm, self._take)
        self._kept = math.ceil(algorithm.replay.capacity / self.round)
        room = max(_LEAST_ROOM, min(self._kept * self.round, 1 << steps.bit_length()))
        self.outline = Outline(algorithm, list(self._schedules), list(self.arrays), room)

    def _take(self, key: str, value: object) -> None:
        if key in ("network.observations", "actor.observations") and value is not None:
            looks_up = type(self.algorithm.network).apply is Network.apply
            is_one_hot = isinstance(value, str) and value.lower() in ("one-hot", "one_hot")
            source = "index" if looks_up and is_one_hot else value
            self.arrays[key] = observations_of(self.mdp, source, key)
        elif key == "behavior.policy" and isinstance(value, np.ndarray):
            self.arrays[key] = value
        elif isinstance(value, float):
            self._schedules[key] = changed(Decay(), scale=value)
        elif isinstance(value, Schedule):
            if type(value) is not Decay or value.clock != "steps":
                raise InputError(f"With networks, {key} is a number or a Decay that counts steps.")
            self._schedules[key] = value

    @cached_property
    def numbers(self) -> dict[str, Array]:
        """The fields of `Numbers`."""
        rows = [(s.value(1.0), s.exponent, s.offset + 1) for s in self._schedules.values()]
        with np.errstate(over="ignore"):
            fields = dict(zip(Numbers._fields, np.array(rows, np.float32).T, strict=False))
        return fields | {"kept": np.array(self._kept), "corrects": np.array(self.refresh > 0)}

    @cached_property
    def family(self) -> tuple[object, ...]:
        """Equal for recipes whose runs can advance side by side."""
        shared = checksum(self.mdp._digest, self.reward_scale, *self.arrays.values())
        return self.outline, shared, self.refresh
