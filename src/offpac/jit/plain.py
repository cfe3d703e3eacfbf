"""Users' code as plain Python, with the arithmetic that it has when compiled.

What is read from an array is one of NumPy's numbers, for which True + True is True and an integer
wraps. So each operator in a function's code is replaced by one that follows `arithmetic.py`. The
function keeps its globals, its closure and its lines, so `print` and a debugger work as usual.
Here an integer may have any size, and what Python refuses raises Python's own error.
"""

import functools
import math
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
from bytecode import BinaryOp, Bytecode, Instr

from offpac.errors import InputError
from offpac.jit.arithmetic import (
    CAN_WRAP,
    IN_PLACE,
    INVERTED_FLAG,
    SYNONYMS,
    Function,
    is_arithmetic,
)
from offpac.jit.dependencies import unwrap
from offpac.store.code import is_users

T = TypeVar("T")
_OPERATORS = {
    "ADD": "add",
    "SUBTRACT": "sub",
    "MULTIPLY": "mul",
    "TRUE_DIVIDE": "truediv",
    "FLOOR_DIVIDE": "floordiv",
    "REMAINDER": "mod",
    "POWER": "pow",
    "LSHIFT": "lshift",
    "RSHIFT": "rshift",
    "AND": "and",
    "OR": "or",
    "XOR": "xor",
}
_BINARY = {
    BinaryOp[prefix + key]: getattr(operator, f"__{mark}{name}__")
    for key, name in _OPERATORS.items()
    for prefix, mark in (("", ""), ("INPLACE_", "i"))
}
_UNARY: dict[str, Function] = {"UNARY_NEGATIVE": operator.neg, "UNARY_INVERT": operator.invert}
_RAISE_ON_FLOATS = (operator.truediv, operator.floordiv, operator.mod, operator.pow, divmod)


def _number(value: Any) -> Any:
    """One of NumPy's numbers as Python's."""
    return value.item() if isinstance(value, np.bool_ | np.integer | np.floating) else value


def _is_whole(value: object) -> bool:
    return value.dtype.kind in "biu" if isinstance(value, np.ndarray) else isinstance(value, int)


def _exact(value: Any) -> Any:
    """An array's entries as Python's numbers."""
    return value.astype(object) if isinstance(value, np.ndarray) else _number(value)


def _compute(given: Function, *operands: Any, **options: Any) -> Any:
    function = IN_PLACE.get(given) or SYNONYMS.get(given, given)
    if function is sum:
        return sum(map(_number, operands[0]), *map(_number, operands[1:]), **options)
    values = [_number(operand) for operand in operands]
    if function is round or (given is pow and len(values) != 2):
        return given(*values, **options)
    if options or len(values) != getattr(given, "nin", len(values)):
        return given(*operands, **options)
    if all(isinstance(value, int | float) for value in values):
        return _on_numbers(function, values)
    if not any(isinstance(value, np.ndarray) for value in values):
        return given(*operands)
    flags = all(np.asarray(value).dtype == bool for value in values)
    if not all(map(_is_whole, values)):
        return given(*values)
    if function not in CAN_WRAP or flags:
        result = given(*values)
        is_coarse = getattr(result, "dtype", "") in (np.float16, np.float32)  # as bytes give
        return given(*(1.0 * value for value in values)) if is_coarse else result
    result = np.asarray(function(*map(_exact, values)))
    is_float = any(isinstance(entry, float) for entry in result.flat)
    if given not in IN_PLACE or not isinstance(values[0], np.ndarray):
        return result.astype(float if is_float else np.int64)
    if is_float or values[0].dtype == bool:
        return given(*values)  # which NumPy refuses
    values[0][...] = result
    return values[0]


def _on_numbers(function: Function, values: list[Any]) -> Any:
    if function is operator.invert and isinstance(values[0], bool):
        raise InputError(INVERTED_FLAG)
    if isinstance(function, np.ufunc):
        return function(*(+value for value in values))  # which makes a flag an integer
    if function in _RAISE_ON_FLOATS and not all(map(_is_whole, values)):
        by_integer_zero = function is not operator.pow and _is_whole(values[1]) and values[1] == 0
        return function(*(values if by_integer_zero else map(np.float64, values)))
    try:
        return function(*values)
    except (ValueError, OverflowError):
        if function in (math.floor, math.ceil, math.trunc) or function.__module__ != "math":
            raise
        return getattr(np, function.__name__, function)(*values)  # an infinity or NaN


def _store(value: Any, target: Any, key: Any) -> None:
    is_whole = isinstance(target, np.ndarray) and target.dtype.kind in "iu"
    target[key] = _exact(value) if is_whole else value  # NumPy checks only Python's numbers


class _NumericFunction:
    """Stands for a function of numbers."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, *operands: Any, **options: Any) -> Any:
        return _compute(self._function, *operands, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


class _Module:
    """Stands for a module, whose members are adapted as they are read."""

    def __init__(self, module: types.ModuleType) -> None:
        object.__setattr__(self, "__dict__", vars(module))

    def __getattribute__(self, name: str) -> Any:
        members = object.__getattribute__(self, "__dict__")
        if name in members:
            return as_plain_python(members[name])
        return getattr(sys.modules.get(members["__name__"]), name)


def as_plain_python(value: T) -> T:
    """A user's function, and all that it calls, with that arithmetic. Other values stay."""
    found = unwrap(value)
    if isinstance(found, types.FunctionType) and is_users(found.__module__):
        code = _rewritten(found.__code__, found.__code__.co_filename)
        copy = types.FunctionType(code, found.__globals__, None, None, found.__closure__)
        copy.__defaults__, copy.__kwdefaults__ = found.__defaults__, found.__kwdefaults__
        copy.__dict__ = found.__dict__
        return cast(T, copy)
    if type(found) is tuple and any(map(callable, found)):
        return cast(T, tuple(map(as_plain_python, found)))
    if isinstance(found, types.ModuleType):
        is_followed = found in (math, np, operator) or is_users(found.__name__)
        return cast(T, _Module(found)) if is_followed else value
    is_function = is_arithmetic(found) and not isinstance(found, type)
    return cast(T, _NumericFunction(found)) if is_function else value


class _Call:
    """`operands @ _Call(f)` is `f(*operands)`. Unlike a call, it has one form in every Python."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __rmatmul__(self, operands: tuple[object, ...]) -> object:
        return self._function(*operands)


def _calling(function: Function, count: int) -> list[Instr]:
    """Instructions that replace the top `count` values of the stack by a function of them."""
    return [
        Instr("BUILD_TUPLE", count),
        Instr("LOAD_CONST", _Call(function)),
        Instr("BINARY_OP", BinaryOp.MATRIX_MULTIPLY),
    ]


def _replacing(step: Instr, file: str) -> Iterator[Instr]:
    argument: Any = step.arg
    if step.name == "BINARY_OP" and argument in _BINARY:
        yield from _calling(functools.partial(_compute, _BINARY[argument]), 2)
    elif step.name in _UNARY:
        yield from _calling(functools.partial(_compute, _UNARY[step.name]), 1)
    elif step.name == "COMPARE_OP":
        yield from _calling(lambda left, right: (_number(right), _number(left)), 2)
        yield from (Instr("UNPACK_SEQUENCE", 2), step)
    elif step.name in ("STORE_SUBSCR", "STORE_SLICE"):
        yield from _calling(slice, 2) if step.name == "STORE_SLICE" else ()
        yield from (*_calling(_store, 3), Instr("POP_TOP"))
    elif step.name == "LOAD_GLOBAL" and argument[0] and sys.version_info >= (3, 13):
        yield Instr("LOAD_GLOBAL", (False, argument[1]))  # a call's marker would lie on top of it
        yield from (*_calling(as_plain_python, 1), Instr("PUSH_NULL"))
    elif step.name in ("LOAD_GLOBAL", "LOAD_DEREF"):
        yield from (step, *_calling(as_plain_python, 1))
    elif step.name == "LOAD_CONST" and isinstance(argument, types.CodeType):
        yield Instr("LOAD_CONST", _rewritten(argument, file))
    else:
        yield step


@functools.lru_cache(maxsize=1024)
def _rewritten(code: types.CodeType, file: str) -> types.CodeType:
    """`file` is for the cache, since equal code may come from different files."""
    program = Bytecode.from_code(code)
    steps = list(program)
    program.clear()
    for step in steps:
        if not isinstance(step, Instr):
            program.append(step)
            continue
        for new in _replacing(step, file):
            new.location = step.location
            program.append(new)
    return program.to_code()
