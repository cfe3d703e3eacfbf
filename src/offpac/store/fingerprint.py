"""A digest of values and of all the code and data that they reach.

Our own code and a library's count by name. A user's function counts by its syntax tree, without
docstrings or annotations, and by every helper, class and constant that it reaches. Where there is
no source, or the file no longer matches what is running, its bytecode stands in.

Saved work is found by these digests, so they must not change from one offpac to the next.
"""

import contextlib
import copyreg
import dataclasses
import enum
import functools
import importlib
import inspect
import secrets
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from offpac.arrays import checksum
from offpac.store.code import is_library, is_ours, is_users, mentions, our_base, source_digest

_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...), range)
_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0].lstrip("_")


def _is_written(kind: type, name: str, member: object) -> bool:
    """Whether a member of a class was written by its author, rather than added by Python."""
    if isinstance(member, _SLOTS) or name.startswith(("_abc_", "__annotate")):
        return False
    if issubclass(kind, tuple) and name in (*getattr(kind, "_fields", ()), "__new__"):
        return False
    function = inspect.unwrap(getattr(member, "__func__", member))  # type: ignore[arg-type]
    if isinstance(function, types.FunctionType) and name.startswith("_"):
        generated = function.__code__.co_qualname.startswith("__create_fn__")
        return not generated and not is_library(function.__globals__.get("__name__"))
    return not (name.startswith("_") and name.endswith("_"))


class Fingerprint:
    """Walks values and all that they refer to.

    Attributes
    ----------
    digest : str
        Equal for values that do the same.
    stable : bool
        False if some object's state cannot be read, as with an open file. Then `digest` is never
        equal to another.
    names : set of str
        Every name, string and binary operator in the user's functions that were reached, except
        for the `**` of a square or of a float exponent.
    has_users_code : bool
        Whether any function or class of the user's was reached.
    """

    def __init__(self, *values: object) -> None:
        self.names: set[str] = set()
        self.stable, self.has_users_code = True, False
        self._content: list[object] = []
        self._strings: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}
        self._modules: dict[types.ModuleType, set[str]] = {}  # with the members walked so far
        self._visit(values)
        while self._visit_members():
            pass
        self.digest = checksum(*self._content)
        self._content, self._seen, self._modules, self._strings = [], {}, {}, set()

    @staticmethod
    def annotated(kind: type) -> Iterable[str]:
        """The names that a class's own body annotates."""
        if sys.version_info >= (3, 14):  # which evaluates them on demand, and may fail to
            import annotationlib

            return annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF)
        return inspect.get_annotations(kind)

    @staticmethod
    def _is_read(module: str | None) -> bool:
        """Whether a module's functions count by their code, rather than by name."""
        return is_users(module)

    def _visit_members(self) -> bool:
        """Any function may be handed a module, so each name is looked up in each module."""
        found = False
        for module, seen in list(self._modules.items()):
            members = vars(module)
            for name in sorted((members.keys() & (self.names | self._strings)) - seen):
                seen.add(name)
                if not name.startswith("__"):
                    self._visit((name, members[name]))
                    found = True
        return found

    def _visit(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self._content.append(value)
            if isinstance(value, str):
                self._strings.add(value)
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self._content.append(np.asarray(value))
            if isinstance(value, np.ma.MaskedArray):
                self._content.append(np.ma.getmaskarray(value))
        elif id(value) in self._seen:
            self._content.append(("again", self._seen[id(value)][0]))
        else:
            # Whether a tuple or a part is shared makes no difference.
            if not isinstance(value, tuple) and not our_base(value, "Part"):
                self._seen[id(value)] = len(self._seen), value
            label, children = self._parts(value)
            self._content.append(("begin", label))
            for child in children:
                self._visit(child)
            self._content.append(("end",))

    def _parts(self, value: Any) -> tuple[str, Iterable[object]]:
        """A label for a value, and the values that make it what it is."""
        kind = type(value)
        if kind in (tuple, list):
            return kind.__name__, value
        if our_base(value, "Labels"):
            return "tuple", value
        if kind in (dict, types.MappingProxyType):
            return "dict", value.items()
        if kind in (set, frozenset):
            return "set", sorted(value, key=lambda item: type(self)(item).digest)
        if isinstance(value, types.ModuleType):
            return "module", self._of_module(value)
        if isinstance(value, types.FunctionType):
            return "function", self._of_function(value)
        if isinstance(value, type):
            return "class", self._of_class(value)
        if isinstance(value, types.MethodType):
            return "method", (value.__func__, value.__self__)
        if isinstance(value, property):
            return "property", (value.fget, value.fset)
        if isinstance(value, functools.cached_property):
            return "property", [value.func]
        if isinstance(value, functools.partial | functools.partialmethod):
            return "partial", (value.func, value.args, value.keywords)
        return "object", self._of_object(value)

    def _of_module(self, module: types.ModuleType) -> list[object]:
        if is_users(module.__name__):
            self._modules.setdefault(module, set())
            return []
        return ["offpac" if is_ours(module.__name__) else module.__name__]

    def _of_function(self, function: types.FunctionType) -> list[object]:
        scope, code = function.__globals__, function.__code__
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                closure[name] = cell.cell_contents
        if not is_users(scope.get("__name__")):
            name = f"{_package(scope.get('__name__'))}:{function.__qualname__}"
            if is_users(function.__module__) and hasattr(function, "__wrapped__"):
                return [name, function.__wrapped__, dict(getattr(function, "registry", {}))]
            return [name, closure] if "<locals>" in name else [name]
        reading = mentions(code)
        self.has_users_code = True
        self.names |= reading.names
        loads = set(reading.globals)
        if loads & {"globals", "eval"}:
            loads |= {name for name in scope if not name.startswith("__")}
        used = {name: scope[name] for name in sorted(loads) if name in scope and name[:2] != "__"}
        imported = []
        for name in reading.imports:
            if name.startswith(".") or is_users(name):
                with contextlib.suppress(ImportError):  # then the function cannot use it either
                    imported.append(importlib.import_module(name, scope.get("__package__")))
        defaults = function.__defaults__, function.__kwdefaults__
        digest = source_digest(code, code.co_filename)
        return [digest, *defaults, used, closure, imported, vars(function)]

    def _of_class(self, kind: type) -> list[object]:
        if not is_users(kind.__module__):
            return [f"{_package(kind.__module__)}:{kind.__qualname__}"]
        self.has_users_code = True
        members = {k: v for k, v in sorted(vars(kind).items()) if _is_written(kind, k, v)}
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        factories = [f.default_factory for f in fields if callable(f.default_factory)]
        own = [f.name for f in fields if f.name in self.annotated(kind)]
        return [kind.__name__, kind.__bases__, members, own, factories]

    def _of_object(self, value: Any) -> list[object]:
        kind = type(value)
        if our_base(value, "MDP"):
            return [value._digest]
        if isinstance(value, enum.Enum):
            return [kind, value.name, value.value]
        if is_ours(kind.__module__) and dataclasses.is_dataclass(kind):
            settings = {f.name: getattr(value, f.name) for f in dataclasses.fields(kind)}
            return [kind, {k: v for k, v in sorted(settings.items()) if v is not None}]
        if our_base(value, "Part"):  # a setting that a later offpac adds, as None, changes nothing
            return [kind, {k: v for k, v in sorted(vars(value).items()) if v is not None}]
        if not is_users(kind.__module__) and callable(value):
            for name in ("py_func", "pyfunc", "__wrapped__", "__func__"):
                if self._is_read(getattr(getattr(value, name, None), "__module__", "builtins")):
                    return [getattr(value, name)]
            owner = getattr(value, "__self__", None)
            if isinstance(owner, types.ModuleType):
                return [_package(owner.__name__), value.__name__]
            if hasattr(value, "__name__"):
                return [_package(kind.__module__), value.__name__, owner]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        try:  # its state, as `copy` would take it
            state = copyreg.dispatch_table.get(kind, lambda item: item.__reduce_ex__(4))(value)
        except Exception:
            self.stable = False
            return [secrets.token_hex()]
        if isinstance(state, str):
            return [kind, state]
        return [kind, *(list(part) if isinstance(part, Iterator) else part for part in state[1:])]
