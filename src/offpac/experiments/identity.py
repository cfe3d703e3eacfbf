"""A digest of what code does, which lasts from one process, Python and offpac to the next.

Our own code and a library's count by name. A user's function counts by its syntax tree, without
docstrings or annotations, and by every helper, class and constant that it reaches. Where there is
no source, or the file no longer matches what is running, its bytecode stands in.
"""

import __future__

import ast
import contextlib
import copyreg
import dataclasses
import dis
import enum
import functools
import importlib
import inspect
import linecache
import secrets
import sys
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from offpac.algorithms.part import Part
from offpac.arrays import checksum
from offpac.jit.dependencies import is_library, is_ours
from offpac.sources.mdp import MDP

_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...), range)
_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")
_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """A code object, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _is_inert(node: object) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Pass)


def _tree(node: object) -> object:
    """Like `ast.dump`, whose output differs between versions of Python."""
    if isinstance(node, list):
        return [_tree(item) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty strings in some f-strings
        return "f", _tree([part for part in node.values if getattr(part, "value", None) != ""])
    fields = {
        name: _tree(value)
        for name, value in ast.iter_fields(node)
        if name not in _NOT_BEHAVIOUR and value is not None
    }
    return type(node).__name__, sorted(item for item in fields.items() if item[1] != [])


@functools.lru_cache(maxsize=64)
def _compiled(source: str, flags: int) -> tuple[ast.Module, list[list[types.CodeType]]]:
    """A file's tree and its code: compiled whole, and a statement at a time as notebooks do."""
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
        units = [module, *(ast.Module([statement], []) for statement in module.body)]
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        codes = [compile(unit, "", "exec", flags, dont_inherit=True) for unit in units]
    return module, [list(nested_code(code)) for code in codes]


def _source_tree(code: types.CodeType) -> object | None:
    """The tree of a function's source, provided that the source compiles to this very code."""
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    try:
        module, units = _compiled(source, code.co_flags & __future__.annotations.compiler_flag)
    except (SyntaxError, ValueError):
        return None
    unit = next((unit for unit in units if code in unit), None)
    if unit is None:
        return None
    place = code.co_name, code.co_firstlineno
    nodes = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and place
        == (
            getattr(node, "name", "<lambda>"),
            [*getattr(node, "decorator_list", ()), node][0].lineno,
        )
    ]
    alike = [other for other in unit if (other.co_name, other.co_firstlineno) == place]
    return (_tree(nodes), alike.index(code)) if nodes else None  # lambdas may share a line


def _bytecode(code: types.CodeType) -> object:
    """Instructions with their arguments resolved, so that a docstring shifts nothing."""

    def resolved(value: object) -> object:
        if isinstance(value, types.CodeType):
            return _bytecode(value)
        return sorted(map(ascii, value)) if isinstance(value, frozenset) else ascii(value)

    steps = [
        (step.opname, resolved(code.co_consts[step.arg or 0]))
        if step.opcode in dis.hasconst
        else (step.opname, step.arg)
        for step in dis.get_instructions(code)
    ]
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
    return steps, arguments, code.co_names, code.co_exceptiontable


class _Reading(NamedTuple):
    digest: str
    loads: list[str]  # global names
    names: set[str]  # of anything, with operators and the strings that could be used as names
    imports: list[str]  # inside the function, with a leading dot for each level


def _is_plain_power(step: dis.Instruction, before: dis.Instruction) -> bool:
    """Whether it is a square, or a power whose exponent is written as a float."""
    exponent = before.argval if before.opname in ("LOAD_CONST", "LOAD_SMALL_INT") else None
    return step.argrepr.startswith("**") and (exponent == 2 or isinstance(exponent, float))


@functools.lru_cache(maxsize=4096)
def _read(code: types.CodeType, file: str) -> _Reading:
    """`file` is for the cache, since equal code may come from different sources."""
    loads, names, imports = set[str](), set[str](), []
    for piece in nested_code(code):
        names.update(piece.co_names)
        steps = [step for step in dis.get_instructions(piece) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                loads.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.append("." * steps[index - 2].argval + step.argval)
            elif step.opname == "LOAD_CONST":
                constants = step.argval if isinstance(step.argval, tuple) else [step.argval]
                names.update(item for item in constants if isinstance(item, str))
            elif step.opname == "BINARY_OP" and not _is_plain_power(step, steps[index - 1]):
                names.add(step.argrepr.rstrip("="))
    digest = checksum(_source_tree(code) or _bytecode(code))
    return _Reading(digest, sorted(loads), names, sorted(set(imports)))


def _is_users(module: str | None) -> bool:
    return not is_ours(module) and not is_library(module)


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


class Identity:
    """Walks values and all that they refer to.

    Attributes
    ----------
    digest : str
        Equal for values that do the same. With an object whose state cannot be read, such as an
        open file, it is never equal to another.
    names : set of str
        Every name, string and binary operator in the user's functions that were reached, except
        for the `**` of a square or of a float exponent.
    has_users_code : bool
        Whether any function or class of the user's was reached.
    """

    def __init__(self, *values: object) -> None:
        self.names: set[str] = set()
        self.has_users_code = False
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
            if not isinstance(value, tuple | Part):  # whether these are shared makes no difference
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
        if kind in (dict, types.MappingProxyType):
            return "dict", value.items()
        if kind in (set, frozenset):
            return "set", sorted(value, key=lambda item: Identity(item).digest)
        if isinstance(value, types.ModuleType):
            if _is_users(value.__name__):
                self._modules.setdefault(value, set())
                return "module", ()
            return "module", ["offpac" if is_ours(value.__name__) else value.__name__]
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

    def _of_function(self, function: types.FunctionType) -> list[object]:
        scope, code = function.__globals__, function.__code__
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                closure[name] = cell.cell_contents
        if not _is_users(scope.get("__name__")):
            name = f"{_package(scope.get('__name__'))}:{function.__qualname__}"
            if _is_users(function.__module__) and hasattr(function, "__wrapped__"):
                return [name, function.__wrapped__, dict(getattr(function, "registry", {}))]
            return [name, closure] if "<locals>" in name else [name]
        reading = _read(code, code.co_filename)
        self.has_users_code = True
        self.names |= reading.names
        loads = set(reading.loads)
        if loads & {"globals", "eval"}:
            loads |= {name for name in scope if not name.startswith("__")}
        used = {name: scope[name] for name in sorted(loads) if name in scope and name[:2] != "__"}
        imported = []
        for name in reading.imports:
            if name.startswith(".") or _is_users(name):
                with contextlib.suppress(ImportError):  # then the function cannot use it either
                    imported.append(importlib.import_module(name, scope.get("__package__")))
        defaults = function.__defaults__, function.__kwdefaults__
        return [reading.digest, *defaults, used, closure, imported, vars(function)]

    def _of_class(self, kind: type) -> list[object]:
        if not _is_users(kind.__module__):
            return [f"{_package(kind.__module__)}:{kind.__qualname__}"]
        self.has_users_code = True
        members = {k: v for k, v in sorted(vars(kind).items()) if _is_written(kind, k, v)}
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        factories = [f.default_factory for f in fields if callable(f.default_factory)]
        own = [f.name for f in fields if f.name in self.annotated(kind)]
        return [kind.__name__, kind.__bases__, members, own, factories]

    def _of_object(self, value: Any) -> list[object]:
        kind = type(value)
        if isinstance(value, MDP):
            return [value._digest]
        if isinstance(value, enum.Enum):
            return [kind, value.name, value.value]
        if is_ours(kind.__module__) and dataclasses.is_dataclass(kind):
            settings = {f.name: getattr(value, f.name) for f in dataclasses.fields(kind)}
            return [kind, {k: v for k, v in sorted(settings.items()) if v is not None}]
        if isinstance(value, Part):  # a setting that a later offpac adds, as None, changes nothing
            return [kind, {k: v for k, v in sorted(vars(value).items()) if v is not None}]
        if not _is_users(kind.__module__) and callable(value):
            for name in ("py_func", "pyfunc", "__wrapped__", "__func__"):
                if _is_users(getattr(getattr(value, name, None), "__module__", "builtins")):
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
            return [secrets.token_hex()]
        if isinstance(state, str):
            return [kind, state]
        return [kind, *(list(part) if isinstance(part, Iterator) else part for part in state[1:])]
