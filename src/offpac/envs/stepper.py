"""Stepping a Gymnasium environment by the numbers of its observations and actions."""

import contextlib
import inspect
import math
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from offpac.arrays import Array, as_floats
from offpac.envs.identity import layers_of
from offpac.envs.recipe import Env
from offpac.envs.spaces import Numbering, Readings, states_or_readings
from offpac.errors import InputError, brief

_NUMBERS = float, int, np.floating, np.integer, np.bool_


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
        self._env, self._masker = env, masker_of(env)
        self._states = states_or_readings(env.observation_space)
        self.actions = Numbering(env.action_space, "action")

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
        answer = self._env.step(self.actions.element(action))
        _require_form(answer, "step", ("observation", "reward", "terminated", "truncated", "info"))
        observation, reward, terminated, truncated, info = answer
        reward, cut = one_number("reward", reward), bool(one_number("truncated", truncated))
        ended = bool(one_number("terminated", terminated))
        mask = None if ended else self._mask(info)
        if ended or (mask is not None and not mask.any()):
            return Arrival(0, None, reward, True, cut)
        return self._arrival(observation, mask, reward, cut)

    def _arrival(
        self, observation: object, mask: Array | None, reward: float, cut: bool
    ) -> Arrival:
        if isinstance(self._states, Readings):
            return Arrival(0, mask, reward, False, cut, self._states.numbers(observation))
        return Arrival(self._states.index(observation), mask, reward, False, cut)

    def _mask(self, info: object) -> Array | None:
        """What every mask that the environment gives allows."""
        entries = info if isinstance(info, dict) else {}
        allowed = None if self._masker is None else self._masker.action_masks()
        if allowed is not None:
            allowed = self.actions.mask(allowed, "action_masks()")
        for key in ("action_mask", "action_masks"):
            if entries.get(key) is not None:
                own = self.actions.mask(entries[key], f'info["{key}"]')
                allowed = own if allowed is None else allowed & own
        return allowed


def one_number(name: str, value: object) -> float:
    """A reward or a flag, which may come as an array of one entry."""
    if isinstance(value, _NUMBERS) and math.isfinite(value):
        return float(value)
    numbers = as_floats(f"The environment's {name}", value)
    if numbers.size != 1 or not math.isfinite(numbers.item()):
        raise InputError(
            f"The environment's {name} must be one finite number, but is {brief(value)}."
        )
    return float(numbers.item())


def masker_of(env: object) -> Any:
    """The outermost wrapper or environment that has `action_masks()`, as in sb3-contrib, if any."""
    for layer in layers_of(env):
        if callable(inspect.getattr_static(layer, "action_masks", None)):
            return layer
    return None


def _require_form(answer: object, method: str, form: tuple[str, ...]) -> None:
    if not isinstance(answer, (tuple, list)) or len(answer) != len(form):
        raise InputError(
            f"The environment's {method} must return ({', '.join(form)}), but returned "
            f"{brief(answer)}. One written for the old `gym` must be ported to Gymnasium."
        )


@contextlib.contextmanager
def own_global_randomness() -> Iterator[None]:
    """An environment may draw from the global generators, which the user's program relies on."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
