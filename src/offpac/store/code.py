"""Reading one function or class: whose it is, what it mentions, and a digest of its code."""

import __future__

import ast
import dis
import functools
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from offpac.arrays import checksum

_LIBRARIES = {"numpy", "numba", "scipy", "pandas", "llvmlite", "matplotlib", "gymnasium"}
_LIBRARIES |= {"jax", "jaxlib", "optax", "flax", "equinox"}
_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")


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


def is_users(module: str | None) -> bool:
    return not is_ours(module) and not is_library(module)


def our_base(value: object, name: str) -> type | None:
    """The class of ours with this name, if the value is an instance of it.

    Stored files know our classes by name, and this package lies below them.
    """
    bases = type(value).__mro__
    return next((b for b in bases if b.__name__ == name and is_ours(b.__module__)), None)


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """A code object, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=64)
def instructions(code: types.CodeType) -> list[dis.Instruction]:
    """A code object's own, without those that only widen the next one's argument."""
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


class Mentions(NamedTuple):
    """The names in a function's code, and in that of the functions inside it."""

    globals: list[str]
    attributes: tuple[str, ...]
    imports: list[str]  # with a leading dot for each level
    names: set[str]  # of anything, with operators and the strings that could be used as names


def _is_plain_power(step: dis.Instruction, before: dis.Instruction) -> bool:
    """Whether it is a square, or a power whose exponent is written as a float."""
    exponent = before.argval if before.opname in ("LOAD_CONST", "LOAD_SMALL_INT") else None
    return step.argrepr.startswith("**") and (exponent == 2 or isinstance(exponent, float))


@functools.lru_cache(maxsize=4096)
def mentions(code: types.CodeType) -> Mentions:
    loads, attributes, imports, names = set[str](), set[str](), set[str](), set[str]()
    for piece in nested_code(code):
        names.update(piece.co_names)
        steps = instructions(piece)
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                loads.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.add("." * steps[index - 2].argval + step.argval)
            elif step.opname == "LOAD_CONST":
                constants = step.argval if isinstance(step.argval, tuple) else [step.argval]
                names.update(item for item in constants if isinstance(item, str))
            elif step.opname == "BINARY_OP" and not _is_plain_power(step, steps[index - 1]):
                names.add(step.argrepr.rstrip("="))
    return Mentions(sorted(loads), tuple(sorted(attributes)), sorted(imports), names)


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


def _source_tree(code: types.CodeType, file: str) -> object | None:
    """The tree of a function's source, provided that the source compiles to this very code."""
    linecache.checkcache(file)
    source = "".join(linecache.getlines(file))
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


@functools.lru_cache(maxsize=4096)
def bytecode_digest(code: types.CodeType) -> str:
    """It holds for one version of Python."""
    return checksum(_bytecode(code))


@functools.lru_cache(maxsize=4096)
def source_digest(code: types.CodeType, file: str) -> str:
    """Of the syntax tree, in any Python. Bytecode stands in if `file` lacks this very code."""
    tree = _source_tree(code, file)
    return checksum(tree) if tree else bytecode_digest(code)
