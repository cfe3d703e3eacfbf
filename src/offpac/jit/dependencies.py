"""The fingerprint of code that is to be compiled, which names it in the cache.

It differs from that of saved work in what the compiler copies: our own compiled functions count by
their code too, and a user's by their lines as well, which its messages give.
"""

import itertools
import os
import types
from typing import Any

from offpac.store.code import (
    bytecode_digest,
    instructions,
    is_library,
    is_ours,
    is_users,
    mentions,
    nested_code,
)
from offpac.store.fingerprint import Fingerprint

_COMPILED_PACKAGES = (
    "offpac.arrays",
    "offpac.jit",
    "offpac.numerics",
    "offpac.algorithms",
    "offpac.engine",
    "offpac.theory.approximation_kernels",
    "offpac.experiments.studies.circling",
)


def globals_read(function: types.FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    return {name: scope[name] for name in mentions(function.__code__).globals if name in scope}


def closure_of(function: types.FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def members(module: types.ModuleType, attributes: tuple[str, ...]) -> dict[str, Any]:
    """What a function that loads these attributes may take from a module."""
    return {name: getattr(module, name) for name in attributes if hasattr(module, name)}


def unwrap(value: Any) -> Any:
    """The Python function behind one that the user has already given to Numba."""
    return value.py_func if type(value).__name__ == "CPUDispatcher" else value


def _takes_from_a_module(code: types.CodeType, name: str) -> bool:
    """Tells `np.random` from `self.random`."""
    return any(
        second.argval == name and "LOAD_FAST" not in first.opname and first.argval != "self"
        for piece in nested_code(code)
        for first, second in itertools.pairwise(instructions(piece))
    )


class Dependencies(Fingerprint):
    """`functions` are those whose code was read. `modules` and `files` are the user's among it."""

    def __init__(self, *values: object) -> None:
        self.functions: list[types.FunctionType] = []
        self.modules: set[str] = set()
        self.files: set[str] = set()
        self.uses_global_randomness = self.prints = False
        super().__init__(*values)

    @staticmethod
    def _is_read(module: str | None) -> bool:
        return is_users(module) or str(module).startswith(_COMPILED_PACKAGES)

    def _of_function(self, function: types.FunctionType) -> list[object]:
        if not self._is_read(function.__module__):
            return super()._of_function(function)
        if hasattr(function, "compiled"):
            return [function.__name__]  # a primitive: see `compiler.TOOLCHAIN`
        code = function.__code__
        loads, attributes, _, names = mentions(code)
        self.functions.append(function)
        self.prints |= "print" in loads
        content: list[object] = [bytecode_digest(code)]
        if not is_ours(function.__module__):
            self.names |= names
            self.modules.add(function.__module__)
            self.files.add(code.co_filename)
            content.append(os.path.basename(code.co_filename))
            content += [(piece.co_firstlineno, piece.co_linetable) for piece in nested_code(code)]
            if "random" in attributes and not _takes_from_a_module(code, "random"):
                attributes = tuple(name for name in attributes if name != "random")
        scope, keywords = globals_read(function), function.__kwdefaults__ or {}
        defaults = *(function.__defaults__ or ()), *keywords.values()
        used = *scope.values(), *closure_of(function), *defaults
        return [*content, (*scope, *keywords), *(self._taken(item, attributes) for item in used)]

    def _taken(self, value: object, attributes: tuple[str, ...], *outer: object) -> object:
        """A module stands for the members that a function with these attributes may take."""
        if not isinstance(value, types.ModuleType):
            return value
        name = value.__name__
        if is_library(name) or value in outer:
            self.uses_global_randomness |= name == "numpy" and "random" in attributes
            return name if value in outer else value
        if not is_ours(name):
            self.modules.add(name)
        taken = members(value, attributes).items()
        return {key: self._taken(item, attributes, value, *outer) for key, item in taken}

    def _of_module(self, module: types.ModuleType) -> list[object]:
        self._note_randomness(module.__name__)
        if is_users(module.__name__):
            self.modules.add(module.__name__)
        return super()._of_module(module)

    def _of_class(self, kind: type) -> list[object]:
        if is_users(kind.__module__):
            self.modules.add(kind.__module__)
        record = getattr(kind, "_fields", None), getattr(kind, "_methods", None)
        return [*super()._of_class(kind), *record]

    def _of_object(self, value: Any) -> list[object]:
        self._note_randomness(type(value).__module__)
        return super()._of_object(value)

    def _note_randomness(self, module: str) -> None:
        self.uses_global_randomness |= module == "random" or module.startswith("numpy.random")
