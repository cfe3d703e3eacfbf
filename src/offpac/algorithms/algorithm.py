"""An algorithm: four parts that make sense together."""

import functools
import inspect
import types
from dataclasses import dataclass, field, replace
from typing import Any

from offpac.algorithms.protocol import Actor, Behavior, Critic, Part, Regularizer, Setting
from offpac.errors import InputError, brief
from offpac.numerics.survey import Survey, is_ours

ROLES: dict[str, type[Part]] = {
    "behavior": Behavior,
    "critic": Critic,
    "actor": Actor,
    "regularizer": Regularizer,
}


def _read_class(kind: type[Part]) -> tuple[dict[str, Any], set[str]]:
    methods: dict[str, Any] = {}
    read: set[str] = set()
    while new := {
        name: method
        for name in sorted({*kind.hooks, *read} - methods.keys() - kind.__dataclass_fields__.keys())
        if isinstance(method := inspect.getattr_static(kind, name, None), types.FunctionType)
    }:
        methods |= new
        read |= Survey(*new.values()).attributes
    return methods, read


_read_built_in: Any = functools.cache(
    _read_class
)  # a user's class or helpers may be edited at any time


def _code(part: Part) -> tuple[dict[str, Any], set[str]]:
    methods, read = (_read_built_in if is_ours(type(part).__module__) else _read_class)(type(part))
    functions = [value for value in part.settings().values() if callable(value)]
    return methods, read | Survey(*functions).attributes if functions else read


def methods_of(part: Part) -> dict[str, Any]:
    """A part's hooks, and the methods of its own that they call."""
    return _code(part)[0]


def names_read(part: Part | None) -> set[str]:
    """The attributes that a part's hooks load, from `step` or from anything else."""
    return _code(part)[1] if part else set()


@dataclass(frozen=True)
class Algorithm:
    """An immutable recipe of parts. `name` labels its results, and nothing else."""

    behavior: Behavior
    critic: Critic
    actor: Actor
    regularizer: Regularizer | None = None
    name: str = field(default="custom", compare=False)

    def __post_init__(self) -> None:
        for role, kind in ROLES.items():
            part = getattr(self, role)
            if not isinstance(part, kind) and not (part is None and role == "regularizer"):
                hint = " Add () to make one." if isinstance(part, type) else ""
                raise InputError(f"{role} must be a {kind.__name__}, but got {brief(part)}.{hint}")
        for role, part in self.parts.items():
            if reason := part.objection(self):
                raise InputError(f"The {role} {type(part).__name__} does not fit here: {reason}.")

    @property
    def parts(self) -> dict[str, Part]:
        """The parts that are present, by role."""
        return {role: part for role in ROLES if (part := getattr(self, role)) is not None}

    def reads(self, *names: str) -> bool:
        """Whether any hook loads one of these attributes."""
        return any(not names_read(part).isdisjoint(names) for part in self.parts.values())

    def prepared(self, setting: Setting) -> "Algorithm":
        """The algorithm with every default that depends on the problem filled in."""
        parts: Any = {role: part.prepare(setting, self) for role, part in self.parts.items()}
        return replace(self, **parts)


def code_of(owner: Algorithm | Part) -> list[Any]:
    """The classes, hooks and function-valued settings of an algorithm's parts, for a `Survey`."""
    if isinstance(owner, Algorithm):
        return [code_of(part) for part in owner.parts.values()]
    values = owner.settings().values()
    nested = [
        code_of(v) if isinstance(v, Part) else v
        for v in values
        if isinstance(v, Part) or callable(v)
    ]
    return [type(owner), methods_of(owner), *nested]
