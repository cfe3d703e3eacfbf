"""Operations that compiled code needs and Numba lacks.

Each is a plain Python function whose `compiled` attribute holds the machine version, so code
that uses them also runs uncompiled.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import box, intrinsic, models, register_model

from offpac.arrays import Array, read_only
from offpac.errors import InputError
from offpac.jit import hints
from offpac.jit.lanes import call_llvm, element_of, is_number, lane_bits, widened, width_of

F = TypeVar("F", bound=Callable[..., Any])


def compiled_as(machine_version: Any) -> Callable[[F], F]:
    """Have the compiler use `machine_version` wherever the decorated function is called."""

    def attach(function: F) -> F:
        function.compiled = machine_version  # type: ignore[attr-defined]
        return function

    return attach


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    kind = widened(types.float64, width_of(a, b, c))
    return kind(kind, kind, kind), lambda context, builder, _, args: call_llvm(
        builder, "fma", *args
    )


def _reinterpreted(element: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda _, x: (widened(element, width_of(x))(x), generate))


fma: Any = intrinsic(_fma)
bits_of: Any = _reinterpreted(types.uint64)


@compiled_as(_reinterpreted(types.float64))
def float_of(bits: Any) -> float:
    """The float with these 64 bits."""
    return float(np.uint64(int(bits) % 2**64).view(np.float64))


def array_over(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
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


def _row_intrinsic(readonly: bool) -> Any:
    def typer(_: Any, table: Any, index: Any, length: Any) -> Any:
        kind = types.Array(table.dtype, 1, "C", readonly=readonly)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(table)(context, builder, args[0]).data
            first = builder.gep(data, [builder.mul(args[1], args[2])], inbounds=True)
            return array_over(context, builder, kind, first, [args[2]])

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


borrow = compiled_as(intrinsic(_borrow))(hints.borrow)


def _select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    width = width_of(condition, yes, no)
    kind = widened(typing.unify_types(element_of(yes), element_of(no)), width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(widened(types.boolean, width_of(condition)), kind, kind), generate


select = compiled_as(intrinsic(_select))(hints.select)


def _any_lane(_: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = lane_bits(builder, args[0])
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(widened(types.boolean, width_of(condition))), generate


@compiled_as(intrinsic(_any_lane))
def any_lane(condition: Any) -> bool:
    """Whether the condition holds for some run of those that advance together."""
    return bool(condition)


def _by_type(test: Callable[[Any], bool]) -> Any:
    """A choice that is made while compiling, so that its two values may differ in type."""

    def typer(_: Any, value: Any, yes: Any, no: Any) -> Any:
        kind, place = (yes, 1) if test(value) else (no, 2)
        return kind(value, yes, no), lambda context, builder, _, args: impl_ret_borrowed(
            context, builder, kind, args[place]
        )

    return intrinsic(typer)


@compiled_as(_by_type(lambda kind: kind in (types.none, types.Omitted(None))))
def if_none(value: object, yes: Any, no: Any) -> Any:
    """`yes if value is None else no`."""
    return yes if value is None else no


@compiled_as(_by_type(lambda kinds: all(map(is_number, kinds))))
def if_numbers(values: tuple[object, ...], yes: Any, no: Any) -> Any:
    """`yes` if each of the values is one number, and else `no`."""
    return yes if all(map(np.isscalar, values)) else no


WITHHELD = "withheld_entry"  # its type's name in the compiler's messages
WHY_WITHHELD = (
    "A hook uses an entry of `step` that its code does not name. Read each entry plainly, as in "
    "`step.reward`, and not by its position or a computed name."
)


class _Withheld:
    def __repr__(self) -> str:
        return "<not available>"

    def refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise InputError(WHY_WITHHELD)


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


def _withheld(_: Any) -> Any:
    return _WithheldType(WITHHELD)(), lambda context, *_: context.get_dummy_value()


@compiled_as(intrinsic(_withheld))
def withheld() -> object:
    """Stands for an entry of `step` with no true value. Using it raises, or fails to compile."""
    return _Withheld()
