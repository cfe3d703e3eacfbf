"""Stepping a Gymnasium environment by the numbers of its observations and actions."""

import functools
import inspect
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from offpac.arrays import Array
from offpac.envs.identity import layers_of
from offpac.envs.readings import Readings, is_continuous
from offpac.envs.recipe import Env
from offpac.errors import InputError, brief


class Numbering:
    """The elements of a finite space, numbered from 0 with the last component fastest."""

    def __init__(self, space: "spaces.Space[Any]", what: str) -> None:
        self._space, self._what = space, what
        self._ranges = _ranges(space, what)
        self.size = math.prod(map(len, self._ranges))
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

    def mask(self, given: object, name: str = 'info["action_mask"]') -> Array:
        """Which elements an `action_mask` allows, as a flag for each number.

        A space of several components takes a tuple with a mask for each, those masks end to end,
        or one flag for each combination.
        """
        sizes = [len(values) for values in self._ranges]
        flags = np.array(_digits(given))
        by_component = len(sizes) > 1 and len(flags) == sum(sizes)
        if flags.dtype.kind not in "biuf" or not ((flags == 0) | (flags == 1)).all():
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

    def elements(self) -> list[Any]:
        return [_element(self._space, iter(d)) for d in itertools.product(*self._ranges)]

    def labels(self) -> tuple[Any, ...]:
        if isinstance(self._space, spaces.Discrete):
            return tuple(self._ranges[0])
        return tuple(map(str, itertools.product(*self._ranges)))


def _ranges(space: "spaces.Space[Any]", what: str) -> list[range]:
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


class Arrival(NamedTuple):
    """What a reset or a step leads to. `mask` is None if the environment gave none.

    A state in which no action is allowed ends the episode. After the end, `state` means nothing.
    """

    state: int
    mask: Array | None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    numbers: Array | None = None  # in place of `state`, if the observation is continuous


class Stepper:
    """An environment with numbered states and actions, whose answers are checked."""

    def __init__(self, env: Env) -> None:
        self._env = env
        space = env.observation_space
        self._states = Readings(space) if is_continuous(space) else Numbering(space, "observation")
        self._actions = Numbering(env.action_space, "action")
        self._elements = self._actions.elements()
        self._masker = masker_of(env)

    def reset(self, seed: int | None = None) -> Arrival:
        try:
            answer = self._env.reset(seed=seed)
        except TypeError as error:
            if "keyword argument 'seed'" not in str(error):
                raise
            raise InputError(
                "The environment's reset must take a `seed`, as in Gymnasium."
            ) from None
        _require_form(answer, "reset", ("observation", "info"))
        mask = self._mask(answer[1])
        if mask is not None and not mask.any():
            raise InputError("After reset, the action_mask allows no action.")
        return self._arrival(answer[0], mask, 0.0, False)

    def step(self, action: int) -> Arrival:
        answer = self._env.step(self._elements[action])
        _require_form(answer, "step", ("observation", "reward", "terminated", "truncated", "info"))
        observation, reward, terminated, truncated, info = answer
        mask = None if terminated else self._mask(info)
        if terminated or (mask is not None and not mask.any()):
            return Arrival(0, None, float(reward), True, bool(truncated))
        return self._arrival(observation, mask, float(reward), bool(truncated))

    def _arrival(
        self, observation: object, mask: Array | None, reward: float, cut: bool
    ) -> Arrival:
        if isinstance(self._states, Readings):
            return Arrival(0, mask, reward, False, cut, self._states.numbers(observation))
        return Arrival(self._states.index(observation), mask, reward, False, cut)

    def _mask(self, info: object) -> Array | None:
        """What every mask that the environment gives allows."""
        entries = info if isinstance(info, dict) else {}
        given = {f'info["{key}"]': entries.get(key) for key in ("action_mask", "action_masks")}
        if self._masker is not None:
            given["action_masks()"] = self._masker.action_masks()
        found = [self._actions.mask(mask, name) for name, mask in given.items() if mask is not None]
        return functools.reduce(np.logical_and, found) if found else None


def masker_of(env: object) -> Any:
    """The outermost wrapper or environment that has `action_masks()`, as in sb3-contrib, if any."""
    for layer in layers_of(env):
        if callable(inspect.getattr_static(layer, "action_masks", None)):
            return layer
    return None


def _require_form(answer: object, method: str, form: tuple[str, ...]) -> None:
    if not isinstance(answer, tuple | list) or len(answer) != len(form):
        raise InputError(
            f"The environment's {method} must return ({', '.join(form)}), but returned "
            f"{brief(answer)}. One written for the old `gym` must be ported to Gymnasium."
        )
