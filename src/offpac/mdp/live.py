"""A Gymnasium environment that can only be stepped, with its observations numbered."""

import inspect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offpac.errors import InputError, brief
from offpac.mdp.building import as_discount, check_size
from offpac.mdp.loading import gym_name, is_gym, load_mdp, open_env
from offpac.mdp.model import MDP
from offpac.mdp.read_gym import DEFAULT_DISCOUNT, NoTableError, env_name
from offpac.numerics.arrays import checksum

_MOST_STATES = 1_000_000


class Numbering:
    """The elements of a finite space, numbered from 0 with the last component fastest."""

    def __init__(self, space: Any, what: str) -> None:
        self._space, self._what = space, what
        self._ranges = _ranges(space, what)
        self.size = math.prod(map(len, self._ranges))
        self._known: dict[Any, int] = {}

    def index(self, element: Any) -> int:
        try:
            return self._known[element]
        except KeyError:
            return self._known.setdefault(element, self._index(element))
        except TypeError:  # arrays cannot be looked up
            return self._index(element)

    def _index(self, element: Any) -> int:
        index = 0
        try:
            for digit, values in zip(_digits(element), self._ranges, strict=True):
                index = index * len(values) + values.index(digit)
        except (ValueError, TypeError):
            raise InputError(
                f"The {self._what} {brief(element)} is outside its space, {self._space}."
            ) from None
        return index

    def elements(self) -> list[Any]:
        return [_element(self._space, iter(d)) for d in itertools.product(*self._ranges)]

    def labels(self) -> tuple[Any, ...]:
        if isinstance(self._space, spaces.Discrete):
            return tuple(self._ranges[0])
        return tuple(map(str, itertools.product(*self._ranges)))


def _ranges(space: Any, what: str) -> list[range]:
    if isinstance(space, spaces.Tuple):
        return [values for inner in space.spaces for values in _ranges(inner, what)]
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(
            f"An {what} space must be Discrete, MultiDiscrete or a Tuple of them, but this one is "
            f"{brief(space)}. Wrap the environment to make it finite."
        )
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    return [range(a, a + n) for a, n in zip(np.ravel(space.start).tolist(), sizes, strict=True)]


def _digits(element: Any) -> list[Any]:
    if isinstance(element, tuple | list):
        return [digit for inner in element for digit in _digits(inner)]
    return list(np.ravel(element).tolist())


def _element(space: Any, digits: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_element(inner, digits) for inner in space.spaces)
    if isinstance(space, spaces.Discrete):
        return next(digits)
    return np.fromiter(digits, space.dtype, space.nvec.size).reshape(space.shape)


@dataclass(frozen=True, eq=False)
class Live:
    """`open` gives an environment: a new one for an id, and always the same one for an object."""

    name: str
    open: Callable[[], Any]
    discount: float
    states: Numbering
    actions: Numbering
    code: str  # a digest of the file that defines the environment


def load_problem(
    source: Any, *, discount: Any = None, start: Any = None, live: bool = False, **options: Any
) -> MDP | Live:
    """A model, or else a live environment if it has no table or `live` is asked for."""
    if not live:
        try:
            return load_mdp(source, discount=discount, start=start, **options)
        except NoTableError:
            pass
    if not is_gym(source):
        raise InputError(f"Only a Gymnasium environment can be live, but got {brief(source)}.")
    if start is not None:
        raise InputError("A live environment chooses its own start, so none can be given.")
    named = isinstance(source, str)
    opener: Any = partial(open_env, source, options) if named else lambda: source
    env = opener()
    states = Numbering(env.observation_space, "observation")
    actions = Numbering(env.action_space, "action")
    if states.size > _MOST_STATES:
        raise InputError(f"It has {states.size:,} observations, past the limit {_MOST_STATES:,}.")
    check_size(states.size, actions.size)
    discount = as_discount(DEFAULT_DISCOUNT if discount is None else discount)
    name = gym_name(source, options) if named else env_name(env)
    return Live(name, opener, discount, states, actions, _source_digest(type(env.unwrapped)))


def _source_digest(kind: type) -> str:
    try:
        return checksum(Path(inspect.getfile(kind)).read_bytes())
    except (OSError, TypeError):  # defined in a notebook
        return ""
