"""What a Python function depends on: its code, and every helper and constant that it reaches.

The digest is of bytecode and values, so it is right in a notebook too, where there is no file.
"""

import dis
import enum
import functools
import itertools
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from offpac.arrays import checksum

_LIBRARIES = {"numpy", "numba", "scipy", "pandas", "llvmlite", "matplotlib", "gymnasium"}
_COMPILED_PACKAGES = (
    "offpac.arrays",
    "offpac.jit",
    "offpac.numerics",
    "offpac.algorithms",
    "offpac.engine",
    "offpac.theory.approximation_kernels",
    "offpac.experiments.studies.circling",
)
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, enum.Enum, range)


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether a module's code is fixed by a package version, and so need not be read."""
    root = (module or "").partition(".")[0]
    if root in sys.stdlib_module_names:  # unless a file of the user's has taken the name
        file = getattr(sys.modules.get(root), "__file__", None)
        return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))
    return root in _LIBRARIES


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "offpac"


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=4096)
def _read(code: types.CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """A code object's digest, the globals it loads, and the attributes it loads."""
    content: list[Any] = []
    loads, attributes = set(), set()
    for piece in _nested(code):
        constants = [
            sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
            for constant in piece.co_consts
            if not isinstance(constant, types.CodeType)
        ]
        content += [piece.co_code, piece.co_names, piece.co_varnames, constants]
        for instruction in dis.get_instructions(piece):
            if instruction.opname == "LOAD_GLOBAL":
                loads.add(instruction.argval)
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(instruction.argval)
    return checksum(*content), tuple(sorted(loads)), tuple(sorted(attributes))


def _places(code: types.CodeType) -> tuple[object, ...]:
    """The file's name and the lines, which compiled code has in its messages."""
    lines = [(piece.co_firstlineno, piece.co_linetable) for piece in _nested(code)]
    return os.path.basename(code.co_filename), lines


def attributes_read(function: types.FunctionType) -> tuple[str, ...]:
    return _read(function.__code__)[2]


def globals_read(function: types.FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    return {name: scope[name] for name in _read(function.__code__)[1] if name in scope}


def closure_of(function: types.FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def members(module: types.ModuleType, attributes: tuple[str, ...]) -> dict[str, Any]:
    """What a function that loads these attributes may take from a module."""
    return {name: getattr(module, name) for name in attributes if hasattr(module, name)}


def unwrap(value: Any) -> Any:
    """The Python function behind one that the user has already given to Numba."""
    return value.py_func if type(value).__name__ == "CPUDispatcher" else value


def _takes_from_a_module(function: types.FunctionType, name: str) -> bool:
    """Tells `np.random` from `self.random`."""
    return any(
        second.argval == name and "LOAD_FAST" not in first.opname and first.argval != "self"
        for code in _nested(function.__code__)
        for first, second in itertools.pairwise(dis.get_instructions(code))
    )


class Dependencies:
    """Walks values and all they refer to.

    `functions` are those reached, `attributes` the names that they load, `modules` the users'
    modules reached, and `stable` says whether `digest` would be the same in another process.
    """

    def __init__(self, *values: Any) -> None:
        self.functions: list[types.FunctionType] = []
        self.attributes: set[str] = set()
        self.modules: set[str] = set()
        self.files: set[str] = set()
        self.stable = True
        self.uses_global_randomness = self.prints = False
        self._seen: dict[Any, tuple[int, Any]] = {}
        self._content: list[Any] = []
        for value in values:
            self._visit(value, ())
        arrays = [item for item in self._content if isinstance(item, np.ndarray)]
        others = [... if isinstance(item, np.ndarray) else item for item in self._content]
        self.digest, self._seen, self._content = checksum(*arrays, others), {}, []

    def _visit(self, value: Any, attributes: tuple[str, ...]) -> None:
        value = unwrap(value)
        if isinstance(value, (*_PLAIN, np.ndarray)):
            self._content.append(value)
            return
        if isinstance(value, tuple):
            self._content += [getattr(value, "_fields", "tuple"), len(value)]
            for item in value:
                self._visit(item, attributes)
            return
        key = (id(value), attributes if isinstance(value, types.ModuleType) else ())
        if key in self._seen:
            self._content.append(("again", self._seen[key][0]))
            return
        self._seen[key] = len(self._seen), value
        self._content.append(type(value).__name__)
        for item, names in self._children(value, attributes):
            self._visit(item, names)

    def _children(self, value: Any, attributes: tuple[str, ...]) -> list[tuple[Any, Any]]:
        if isinstance(value, list):
            return [(tuple(value), attributes)]
        if isinstance(value, dict):
            return [(tuple(value.items()), attributes)]
        if isinstance(value, set | frozenset):
            return [(tuple(sorted(value, key=repr)), attributes)]
        if isinstance(value, staticmethod | classmethod):
            return [(value.__func__, ())]
        if isinstance(value, property):
            return [(value.fget, ())]
        if isinstance(value, functools.partial):
            return [((value.func, value.args, value.keywords), ())]
        if isinstance(value, types.MethodType):
            return [((value.__func__, value.__self__), ())]
        if isinstance(value, types.ModuleType):
            return self._of_module(value, attributes)
        if isinstance(value, types.FunctionType) and self._is_followed(value.__module__):
            return self._of_function(value)
        if isinstance(value, type) and not is_library(value.__module__):
            return self._of_class(value)
        if hasattr(value, "__wrapped__") and self._is_followed(getattr(value, "__module__", "")):
            return [(value.__wrapped__, ())]
        if callable(value) and hasattr(value, "__name__"):
            self._note_randomness(type(getattr(value, "__self__", None)).__module__)
            return [((getattr(value, "__module__", ""), value.__name__), ())]
        if hasattr(value, "__dict__") and not is_library(type(value).__module__):
            return [((type(value), vars(value)), ())]
        self.stable = False
        self._note_randomness(type(value).__module__)
        return [((id(value), np.random.default_rng().random()), ())]

    def _is_followed(self, module: str | None) -> bool:
        if is_ours(module):
            return str(module).startswith(_COMPILED_PACKAGES)
        return not is_library(module)

    def _note_randomness(self, module: str) -> None:
        self.uses_global_randomness |= module == "random" or module.startswith("numpy.random")

    def _of_module(self, module: Any, attributes: tuple[str, ...]) -> list[tuple[Any, Any]]:
        name = module.__name__
        if is_library(name):
            self._note_randomness("random" if name == "numpy" and "random" in attributes else name)
            return [(name, ())]
        if not is_ours(name):
            self.modules.add(name)
        return [(tuple(members(module, attributes).items()), attributes)]

    def _of_function(self, function: types.FunctionType) -> list[tuple[Any, Any]]:
        if hasattr(function, "compiled"):
            return [(function.__name__, ())]  # a primitive: see `compiler.TOOLCHAIN`
        digest, names, attributes = _read(function.__code__)
        self.prints |= "print" in names
        self.attributes.update(attributes)
        self.functions.append(function)
        if not is_ours(function.__module__):
            self.modules.add(function.__module__)
            self.files.add(function.__code__.co_filename)
            self._content.append(_places(function.__code__))
            if "random" in attributes and not _takes_from_a_module(function, "random"):
                attributes = tuple(name for name in attributes if name != "random")
        used = (globals_read(function), closure_of(function))
        return [((digest, function.__defaults__, function.__kwdefaults__, *used), attributes)]

    def _of_class(self, kind: type) -> list[tuple[Any, Any]]:
        if hasattr(kind, "_fields"):
            return [((kind._fields, getattr(kind, "_methods", None)), ())]
        if is_ours(kind.__module__):
            return [(kind.__qualname__, ())]
        self.modules.add(kind.__module__)
        own = {
            name: item
            for name, item in vars(kind).items()
            if not name.startswith(("__", "_abc")) or name in ("__call__", "__post_init__")
        }
        return [((kind.__bases__, tuple(sorted(own.items()))), ())]
