"""Dotted keys, such as `critic.step_size.exponent`: the one way to name a hyperparameter."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from offpac import algorithms
from offpac.algorithms.algorithm import ROLES, Algorithm
from offpac.algorithms.base import BaseAlgorithm
from offpac.algorithms.import_paths import import_named
from offpac.algorithms.part import Decay, Part, Schedule, is_named
from offpac.algorithms.replay import Replay
from offpac.errors import InputError, brief, unknown
from offpac.mdp.features import Features
from offpac.mdp.specs import check_depth

# These are shown only if set, so that descriptions from 0.1.0 still match.
_LATER = "features", "initial_weights", "replay"
_Root = TypeVar("_Root", bound=BaseAlgorithm)
_Owner = TypeVar("_Owner", bound=BaseAlgorithm | Part)


def part_name(kind: type) -> str:
    """How a part is written in a setting: `expected-sarsa`, or `module:Class` for a user's."""
    if not kind.__module__.startswith("offpac."):
        return f"{kind.__module__}:{kind.__qualname__}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", kind.__name__).lower()


def function_name(function: object) -> str:
    """How a function is written in a setting."""
    return f"{function.__module__}:{getattr(function, '__qualname__', '')}"


def built_in_parts(base: type[Part]) -> dict[str, type[Part]]:
    """The parts of this kind, by their names in settings."""
    return {name: kind for name, kind in _named_parts().items() if issubclass(kind, base)}


@functools.cache
def _named_parts() -> dict[str, type[Part]]:
    """Those of every module in the package, so that a new one need not be listed anywhere."""
    modules = [
        importlib.import_module(f"{algorithms.__name__}.{found.name}")
        for found in pkgutil.iter_modules(algorithms.__path__)
    ]
    return {
        part_name(kind): kind
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Part) and is_named(kind)
    }


def flatten(settings: Mapping[str, object], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def describe(owner: BaseAlgorithm | Part, prefix: str = "") -> dict[str, Any]:
    """Every dotted key with its value, in types that JSON can hold."""
    described: dict[str, Any] = {}
    for name, value in owner.settings().items():
        key = prefix + name
        if value is None and name in _LATER:
            continue
        if isinstance(value, Features):
            described[key] = value.name
        elif isinstance(value, Part):
            described |= {key: part_name(type(value))} | describe(value, key + ".")
        elif callable(value):
            described[key] = function_name(value)
        else:
            described[key] = value.tolist() if isinstance(value, np.ndarray) else value
    return described


def override(algorithm: _Root, overrides: Mapping[str, object]) -> _Root:
    """The algorithm with some values, or whole parts, replaced."""
    if not isinstance(overrides, Mapping):
        raise InputError(f"Overrides must map dotted keys to values, but got {brief(overrides)}.")
    check_depth(overrides, "The key")
    return _apply(algorithm, flatten(overrides), "", algorithm)


def _apply(owner: _Owner, overrides: dict[str, object], prefix: str, root: BaseAlgorithm) -> _Owner:
    children = owner.settings()
    changes: dict[str, Any] = {}
    for name in dict.fromkeys(key.partition(".")[0] for key in overrides):
        below = {k[len(name) + 1 :]: v for k, v in overrides.items() if k.startswith(name + ".")}
        key = prefix + name
        if name not in children:
            raise _no_such_key(".".join([key, *list(below)[:1]]), root, owner, prefix)
        value = children[name]
        if name in overrides:
            value = _as_value(key, overrides[name], value, root)
        if below:
            is_replay = key == "replay" and isinstance(root, Algorithm)
            if is_replay and value is None and name not in overrides:
                value = Replay()
            if isinstance(value, float) and below.keys() <= Decay().settings().keys():
                value = Decay(scale=value)
            if not isinstance(value, Part):
                raise _no_such_key(f"{key}.{next(iter(below))}", root, owner, prefix)
            value = _apply(value, below, key + ".", root)
        changes[name] = value
    try:
        return replace(owner, **changes)  # type: ignore[type-var]
    except InputError as error:
        place = prefix
        if prefix and not str(error).startswith(tuple(changes)):
            place = prefix.removesuffix(".") + ": "
        raise InputError(f"{place}{error}") from None


def _no_such_key(
    key: str, root: BaseAlgorithm, owner: BaseAlgorithm | Part, prefix: str
) -> InputError:
    role = key.partition(".")[0]
    if role in ROLES and not prefix and root.settings().get(role, True) is None:
        return InputError(f"{root.name!r} has no {role}, so it has no use for {key!r}.")
    known = describe(owner, prefix) | {prefix + name: None for name in owner.settings()}
    return unknown(f"setting of {root.name!r}:", key, known)


def _as_value(key: str, value: object, current: object, root: BaseAlgorithm) -> object:
    """Turn the name or the class of a part into a part."""
    base: type[Part] | None = Schedule if isinstance(current, Schedule) else None
    if isinstance(root, Algorithm):
        base = (ROLES | {"replay": Replay}).get(key, base)
    elif isinstance(current, Part) and base is None:  # a group of an agent's settings
        if isinstance(value, str) and value == part_name(type(current)):
            return current
        base = type(current)
    is_schedule = isinstance(value, str) and value in built_in_parts(Schedule)
    if is_schedule and base is None and isinstance(current, float | None):
        base = Schedule
    if isinstance(value, str) and ":" in value and (base or isinstance(current, float)):
        value = import_named(value)
    elif isinstance(value, str) and base is not None:
        if value == "none":
            return None
        known = built_in_parts(base)
        plain = {name.replace("-", ""): kind for name, kind in known.items()}
        if value.replace("-", "") not in plain:
            raise unknown(f"value of {key}:", value, known)
        value = plain[value.replace("-", "")]
    if isinstance(value, type) and issubclass(value, Part):
        try:
            return value()
        except TypeError as error:
            raise InputError(f"{key}: every hyperparameter needs a default ({error}).") from None
    return value
