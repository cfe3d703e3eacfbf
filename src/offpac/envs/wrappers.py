"""What an environment's wrappers may do to it.

One with running state, such as a normaliser, changes what observations and rewards mean as it is
used. A policy learned through it is of no use without that state, and its returns have no unit.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from offpac.envs.identity import Identity, layers_of, own_data
from offpac.envs.play import survey
from offpac.envs.recipe import Env, Supply
from offpac.envs.stepper import Stepper, own_global_randomness
from offpac.errors import InputError

# Wrappers that leave states, actions and rewards as they are. Their subclasses may not.
_TRANSPARENT = (
    wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit, wrappers.RecordVideo,
    wrappers.RecordEpisodeStatistics, wrappers.RenderCollection, wrappers.HumanRendering,
)  # fmt: skip
_NORMALISERS = wrappers.NormalizeObservation, wrappers.NormalizeReward
_GYMNASIUM = Path(gymnasium.__file__).parent
_STEPS = 2_000
DYNAMICS = "step", "reset"


def is_untouched(layer: object) -> bool:
    """Whether its methods are Gymnasium's own, and none was replaced on the object."""
    if any(callable(getattr(type(layer), name, None)) for name in vars(layer)):
        return False
    codes = [getattr(getattr(type(layer), name, None), "__code__", None) for name in DYNAMICS]
    return all(code and Path(code.co_filename).is_relative_to(_GYMNASIUM) for code in codes)


def active_wrappers(env: Env) -> list[Any]:
    """Those that may change what the environment does, from the outside in."""
    outer = layers_of(env)[:-1]
    return [layer for layer in outer if type(layer) not in _TRANSPARENT or not is_untouched(layer)]


def require_no_running_state(supply: Supply) -> None:
    """Refuse wrappers whose observations or rewards depend on earlier episodes."""
    active = active_wrappers(supply.env)
    running = [w for w in active if isinstance(w, _NORMALISERS) and w.update_running_mean]
    if active:
        with supply.spare() as spare:
            running += filter(partial(_remembers, spare), active_wrappers(spare))
    names = dict.fromkeys(type(layer).__name__ for layer in running)
    if names:
        raise InputError(
            f"Take off {' and '.join(names)}, whose running state changes what observations or "
            "rewards mean from one episode to the next. The policy would not fit the environment's "
            "own observations, nor would returns be in its units. Observations need no scaling, "
            "and a fixed transformation is fine."
        )


def _remembers(env: Env, wrapper: Any) -> bool:
    """Whether a wrapper, given the same episodes twice, has changed and answers differently.

    One with a random generator of its own may just be noisy.
    """
    plays: list[tuple[str, list[str], list[str]]] = []
    for _ in range(2):
        with own_global_randomness():
            Stepper(env).reset(0)
        state = Identity(own_data(wrapper) | {"env": None})
        if state.generators or (plays and plays[0][0] == state.digest):
            return False
        with _recording(wrapper.env) as given, _recording(wrapper) as answered:
            survey(Stepper(env), _STEPS)
        plays.append((state.digest, given, answered))
    return plays[0][1] == plays[1][1] and plays[0][2] != plays[1][2]


@contextlib.contextmanager
def _recording(layer: Any) -> Iterator[list[str]]:
    """Digests of its rewards and observations, but for those after an episode's end."""
    record, reset, step = list[str](), layer.reset, layer.step
    replaced = {name: vars(layer)[name] for name in DYNAMICS if name in vars(layer)}

    def recorded_reset(**arguments: object) -> object:
        answer = reset(**arguments)
        record.append(Identity(answer[0]).digest)
        return answer

    def recorded_step(action: object) -> object:
        answer = step(action)
        record.append(Identity(answer[1] if np.any(answer[2]) else answer[:2]).digest)
        return answer

    layer.reset, layer.step = recorded_reset, recorded_step
    try:
        yield record
    finally:
        del layer.reset, layer.step
        vars(layer).update(replaced)
