"""Operations that compiled code needs and Numba lacks.

Each is a plain Python function whose `compiled` attribute holds the machine version, so code
that uses them also runs uncompiled.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import box, intrinsic, models, register_model

from offpac.arrays import Array, read_only
from offpac.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


def compiled_as(machine_version: Any) -> Callable[[F], F]:
    """Have the compiler use `machine_version` wherever the decorated function is called."""

    def attach(function: F) -> F:
        function.compiled = machine_version  # type: ignore[attr-defined]
        return function

    return attach


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), generate


def _bitcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


fma: Any = intrinsic(_fma)
bits_of: Any = intrinsic(lambda _, x: (types.uint64(types.float64), _bitcast))


@compiled_as(intrinsic(lambda _, x: (types.float64(types.uint64), _bitcast)))
def float_of(bits: Any) -> float:
    """The float with these 64 bits."""
    return float(np.uint64(bits).view(np.float64))


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A contiguous array over `data` that owns nothing, and so needs no reference counts."""
    array = context.make_array(kind)(context, builder)
    size = context.get_constant(types.intp, context.get_abi_sizeof(data.type.pointee))
    strides = [size]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()


def _row_intrinsic(readonly: bool, by_entry: bool = False) -> Any:
    def typer(_: Any, table: Any, index: Any, length: Any) -> Any:
        kind = types.Array(table.dtype, 1, "C", readonly=readonly)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(table)(context, builder, args[0]).data
            offset = args[1] if by_entry else builder.mul(args[1], args[2])
            first = builder.gep(data, [offset], inbounds=True)
            return _view(context, builder, kind, first, [args[2]])

        return kind(table, types.intp, types.intp), generate

    return intrinsic(typer)


@compiled_as(_row_intrinsic(readonly=False))
def row(table: Array, index: int, length: int) -> Array:
    """Row `index` of a contiguous table seen as (-1, length). A constant length unrolls loops."""
    return table.reshape(-1)[index * length : (index + 1) * length]


@compiled_as(_row_intrinsic(readonly=True))
def fixed_row(table: Array, index: int, length: int) -> Array:
    """`row`, read-only."""
    return read_only(row(table, index, length))


@compiled_as(_row_intrinsic(readonly=True, by_entry=True))
def window(vector: Array, first: int, length: int) -> Array:
    """`vector[first : first + length]`, read-only."""
    return read_only(vector[first : first + length])


def _zeros(_: Any, length: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = types.Array(types.float64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), length.literal_value))
        data = builder.bitcast(space, ir.DoubleType().as_pointer())
        count = context.get_constant(types.intp, length.literal_value)
        cgutils.memset(builder, data, count.type(8 * length.literal_value), 0)
        return _view(context, builder, kind, data, [count])

    return kind(length), generate


@compiled_as(intrinsic(prefer_literal=True)(_zeros))
def zeros(length: int) -> Array:
    """Zeros on the caller's stack, which must not outlive it. `length` must be a constant."""
    return np.zeros(length)


def _trues(_: Any, length: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = types.Array(types.boolean, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.insert_const_bytes(builder.module, b"\1" * length.literal_value)
        count = context.get_constant(types.intp, length.literal_value)
        return _view(context, builder, kind, data, [count])

    return kind(length), generate


@compiled_as(intrinsic(prefer_literal=True)(_trues))
def trues(length: int) -> Array:
    """A constant row of True, whose tests the compiler removes. `length` must be a constant."""
    return read_only(np.ones(length, dtype=bool))


def _borrow(_: Any, value: Any) -> Any:
    def strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, item)
            array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
            return array._getvalue()
        if isinstance(kind, types.BaseTuple):
            items = zip(kind, cgutils.unpack_tuple(builder, item, len(kind)), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *p) for p in items])
        return item

    return value(value), lambda context, builder, _, args: strip(context, builder, value, args[0])


@compiled_as(intrinsic(_borrow))
def borrow(value: Any) -> Any:
    """The same arrays, or tuples of them, without reference counts. The caller keeps them alive."""
    return value


def _select(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    kind = _.unify_types(types.unliteral(yes), types.unliteral(no))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), generate


@compiled_as(intrinsic(_select))
def select(condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, without a branch for the processor to mispredict."""
    return yes if condition else no


def _assume(_: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.assume(args[0])
        return context.get_dummy_value()

    return types.none(types.boolean), generate


@compiled_as(intrinsic(_assume))
def assume(condition: Any) -> None:
    """Promise the compiler that `condition` holds."""
    assert condition


WITHHELD = "withheld_entry"  # its type's name in the compiler's messages


class _Withheld:
    def __init__(self, message: str) -> None:
        self._message = message

    def __repr__(self) -> str:
        return "<not available>"

    def refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise InputError(self._message)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
for _name in (
    *("index", "int", "float", "bool", "array", "hash", "len", "iter", "getitem", "neg", "abs"),
    *("eq", "ne", "lt", "le", "gt", "ge", *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)),
):
    setattr(_Withheld, f"__{_name}__", _Withheld.refuse)


class _WithheldType(types.Dummy):  # type: ignore[misc]
    """Compiled code can do nothing with it but pass it on, or print it as None."""


register_model(_WithheldType)(models.OpaqueModel)
box(_WithheldType)(lambda kind, value, boxing: boxing.pyapi.make_none())


def _withheld(_: Any, message: Any) -> Any:
    return _WithheldType(WITHHELD)(message), lambda context, *_: context.get_dummy_value()


@compiled_as(intrinsic(_withheld))
def withheld(message: str) -> object:
    """Stands for a value that does not exist. Using it raises `message`, or fails to compile."""
    return _Withheld(message)
