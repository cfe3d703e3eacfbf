"""The digest of a cell's code in keys that have no numerics version.

That digest was of bytecode, ours included. `old_code.json` is a record of what our functions and
classes put into it on Python 3.11, and the user's are read here as they were then. A key that is
rebuilt from it proves that the code and settings are unchanged. Any mistake can only miss a match.
"""

import dis
import enum
import functools
import inspect
import json
import types
from pathlib import Path
from typing import Any

import numpy as np

from offpac.algorithms.part import Part
from offpac.arrays import Array, checksum
from offpac.experiments.identity import nested_code
from offpac.jit.dependencies import is_library, is_ours
from offpac.training.plan import Plan

_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, enum.Enum, range)


@functools.cache
def _record() -> dict[str, Any]:
    """A node is a list of reprs, of lists like itself, and of other nodes' positions."""
    return dict(json.loads(Path(__file__).with_suffix(".json").read_bytes()))


class _Recorded(str):
    """The name of something in the record."""


class _Repr(str):
    def __repr__(self) -> str:
        return str(self)


def _methods(kind: type[Part]) -> dict[str, object]:
    """A class's hooks, then the methods that they name, and so on."""
    methods: dict[str, object] = {}
    names = set(kind.hooks)
    while True:
        candidates = sorted(names - methods.keys() - kind.__dataclass_fields__.keys())
        found = {name: inspect.getattr_static(kind, name, None) for name in candidates}
        new = {name: item for name, item in found.items() if isinstance(item, types.FunctionType)}
        if not new:
            return methods
        methods |= new
        names |= OldCode(*new.values()).attributes


def code_of_plan(plan: Plan) -> "OldCode":
    return OldCode([_code_of(part) for part in plan.algorithm.parts.values()], plan.metrics)


def _code_of(part: Part) -> list[object]:
    kind = type(part)
    hooks = _Recorded(f"{kind.__name__} hooks") if is_ours(kind.__module__) else _methods(kind)
    inner = [v for v in part.settings().values() if isinstance(v, Part) or callable(v)]
    return [kind, hooks, *(_code_of(v) if isinstance(v, Part) else v for v in inner)]


class OldCode:
    """`digest` is of some values, and `attributes` are those seen to be read by the user's.

    It raises LookupError for code that had no lasting digest.
    """

    def __init__(self, *values: object) -> None:
        self.attributes: set[str] = set()
        self._texts: list[str] = []
        self._arrays: list[Array] = []
        self._seen: dict[object, tuple[int, object]] = {}
        for value in values:
            self._visit(value, ())
        self.digest = checksum(*self._arrays, list(map(_Repr, self._texts)))

    def _is_new(self, key: object, value: object) -> bool:
        if key in self._seen:
            self._texts.append(repr(("again", self._seen[key][0])))
            return False
        self._seen[key] = len(self._seen), value
        return True

    def _replay(self, item: str | int | list[Any]) -> None:
        if isinstance(item, str):
            self._texts.append(item)
        elif isinstance(item, list):
            for inner in item:
                self._replay(inner)
        elif self._is_new(item, None):
            self._replay(_record()["nodes"][item])

    def _visit(self, value: Any, attributes: tuple[str, ...]) -> None:
        if type(value).__name__ == "CPUDispatcher":
            value = value.py_func
        if isinstance(value, type | types.FunctionType) and is_ours(value.__module__):
            value = _Recorded(value.__qualname__)
        if isinstance(value, _Recorded):
            self._replay(_record()["names"][value])
        elif isinstance(value, np.ndarray):
            self._arrays.append(value)
            self._texts.append(repr(...))
        elif isinstance(value, _PLAIN):
            self._texts.append(repr(value))
        elif isinstance(value, tuple):
            self._texts += [repr(getattr(value, "_fields", "tuple")), repr(len(value))]
            for item in value:
                self._visit(item, attributes)
        elif self._is_new(
            (id(value), attributes if isinstance(value, types.ModuleType) else ()), value
        ):
            self._texts.append(repr(type(value).__name__))
            self._visit(*self._inside(value, attributes))

    def _inside(self, value: Any, attributes: tuple[str, ...]) -> tuple[object, tuple[str, ...]]:
        if isinstance(value, list | dict):
            return tuple(value.items() if isinstance(value, dict) else value), attributes
        if isinstance(value, set | frozenset):
            return tuple(sorted(value, key=repr)), attributes
        if isinstance(value, staticmethod | classmethod):
            return value.__func__, ()
        if isinstance(value, functools.partial):
            return (value.func, value.args, value.keywords), ()
        if isinstance(value, types.ModuleType):
            if is_library(value.__name__):
                return value.__name__, ()
            return tuple(
                (n, getattr(value, n)) for n in attributes if hasattr(value, n)
            ), attributes
        if isinstance(value, types.FunctionType) and not is_library(value.__module__):
            return self._of_function(value)
        if isinstance(value, type) and not is_library(value.__module__):
            own = [
                (name, item)
                for name, item in sorted(vars(value).items())
                if not name.startswith(("__", "_abc")) or name in ("__call__", "__post_init__")
            ]
            return (value.__bases__, tuple(own)), ()
        if callable(value) and hasattr(value, "__name__"):
            return (getattr(value, "__module__", ""), value.__name__), ()
        if hasattr(value, "__dict__") and not is_library(type(value).__module__):
            return (type(value), vars(value)), ()
        raise LookupError(type(value))

    def _of_function(self, function: types.FunctionType) -> tuple[object, tuple[str, ...]]:
        content: list[object] = []
        loads, attributes = set(), set()
        for piece in nested_code(function.__code__):
            constants = [
                sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
                for constant in piece.co_consts
                if not isinstance(constant, types.CodeType)
            ]
            content += [piece.co_code, piece.co_names, piece.co_varnames, constants]
            for step in dis.get_instructions(piece):
                if step.opname == "LOAD_GLOBAL":
                    loads.add(step.argval)
                elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    attributes.add(step.argval)
                elif step.opname == "IMPORT_NAME" and not is_library(step.argval):
                    raise LookupError(step.argval)  # the digest left that module out
        self.attributes |= attributes
        scope = function.__globals__
        used = {name: scope[name] for name in sorted(loads) if name in scope}
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = function.__defaults__, function.__kwdefaults__
        return (checksum(*content), *defaults, used, closure), tuple(sorted(attributes))
