"""Calling scalar code with lanes: in vectors if it compiles that way, and else lane by lane.

Code that branches on a run's own numbers, or that uses NumPy's whole-array operations, does not
compile for lanes. It is then compiled for plain numbers and arrays, and called once for each lane.
Both ways give the same bits.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from offpac.jit.intrinsics import array_over, compiled_as
from offpac.jit.lane_arrays import DOUBLE, WORD, LaneRow, View, open_view, stack_space
from offpac.jit.lanes import Lanes, is_number, lane_bits, widened

T = TypeVar("T")
_log = logging.getLogger("offpac")


class HookError(Exception):
    """A hook does not compile even for scalars. It is not Numba's error, so Numba lets it pass."""


def _scalar_type(kind: Any) -> Any:
    """What one lane of a value is to ordinary code."""
    if isinstance(kind, Lanes):
        return kind.element
    if isinstance(kind, LaneRow | View):
        return types.Array(kind.element, getattr(kind, "ndim", 1), "C", readonly=not kind.writable)
    if isinstance(kind, types.BaseTuple):
        items = [_scalar_type(item) for item in kind]
        return types.BaseTuple.from_types(items, getattr(kind, "instance_class", None))
    return kind


def _owns_memory(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_owns_memory, kind))
    return bool(getattr(kind, "writable", False))


class _Lane:
    """Generates the code that takes one lane out of values, and that puts back what changed."""

    def __init__(self, context: Any, builder: Any, lane: Any) -> None:
        self._context, self._builder, self._lane = context, builder, lane
        self._copies: list[tuple[LaneRow, Any, Any]] = []

    def take(self, kind: Any, value: Any) -> Any:
        context, builder, scalar = self._context, self._builder, _scalar_type(kind)
        if isinstance(kind, Lanes):
            return builder.extract_element(value, self._lane)
        if isinstance(kind, LaneRow):
            return array_over(context, builder, scalar, self._row(kind, value), [WORD(kind.length)])
        if isinstance(kind, View):
            address, shape = open_view(builder, kind, value)
            if kind.width > 1:
                address = builder.extract_element(address, self._lane)
            data = builder.inttoptr(address, context.get_data_type(kind.element).as_pointer())
            return array_over(context, builder, scalar, data, shape)
        if isinstance(kind, types.BaseTuple):
            items = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
            return context.make_tuple(builder, scalar, [self.take(*item) for item in items])
        return value

    def _row(self, kind: LaneRow, row: Any) -> Any:
        if kind.width == 1 and kind.element == types.float64:
            return row
        context, builder = self._context, self._builder
        copy = stack_space(builder, context.get_data_type(kind.element), kind.length)
        with cgutils.for_range(builder, WORD(kind.length)) as loop:
            stored = builder.load(kind.lane_pointer(builder, row, loop.index, self._lane))
            entry = builder.gep(copy, [loop.index])
            context.pack_value(builder, kind.element, kind.read(builder, stored), entry)
        if kind.writable:
            self._copies.append((kind, row, copy))
        return copy

    def put_back(self) -> None:
        builder = self._builder
        for kind, row, copy in self._copies:
            with cgutils.for_range(builder, WORD(kind.length)) as loop:
                value = builder.load(builder.gep(copy, [loop.index]))
                builder.store(value, kind.lane_pointer(builder, row, loop.index, self._lane))


def _vector_call(typing: Any, hook: Any, arguments: Any, when: Any) -> Any:
    """The hook's signature for all lanes at once, or None."""
    if isinstance(when, Lanes) and _owns_memory(arguments):  # it would write for the other lanes
        return None
    try:
        return typing.resolve_function_type(hook, tuple(arguments), {})
    except Exception as error:  # Numba's templates fail in many ways on types that they never met
        code = hook.dispatcher.py_func.__code__
        _log.debug("%s runs lane by lane: %s", code.co_qualname, error)
        return None


def _scalar_call(typing: Any, hook: Any, arguments: Any) -> Any:
    try:
        return typing.resolve_function_type(hook, tuple(_scalar_type(arguments)), {})
    except NumbaError as error:
        raise HookError(str(error)) from None


def _lanewise(typing: Any, width: Any, hook: Any, arguments: Any, when: Any, default: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes, element = width.literal_value, types.unliteral(default)
    result = types.none if default == types.none else widened(element, lanes)
    vector = _vector_call(typing, hook, arguments, when)
    if vector and result != types.none and not is_number(vector.return_type):
        vector = None
    # A user's hook may raise in a lane without `when`, whose numbers mean nothing.
    may_retry = isinstance(when, Lanes) and hook.dispatcher.targetoptions["boundscheck"]
    call = vector if vector and not may_retry else _scalar_call(typing, hook, arguments)
    if not (vector or result == types.none or typing.can_convert(call.return_type, element)):
        code = hook.dispatcher.py_func.__code__
        raise HookError(
            f"{code.co_qualname} must return one number, not {call.return_type}.\n"
            f'File "{code.co_filename}", line {code.co_firstlineno}'
        )

    def invoke(context: Any, builder: Any, given: Any, wanted: Any) -> Any:
        values = cgutils.unpack_tuple(builder, given, len(arguments))
        value = context.get_function(hook, call)(builder, values)
        if result == types.none:
            return context.get_dummy_value()
        return context.cast(builder, value, call.return_type, wanted)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not vector:
            return by_lane(context, builder, args)
        if not may_retry:
            return invoke(context, builder, args[2], result)
        compiled = hook.dispatcher.overloads[vector.args]
        context.add_linking_libs([compiled.library])
        pairs = zip(cgutils.unpack_tuple(builder, args[2]), arguments, vector.args, strict=True)
        values = [context.cast(builder, *pair) for pair in pairs]
        status, value = context.call_internal_no_propagate(builder, compiled.fndesc, vector, values)
        if result == types.none:
            value = context.get_dummy_value()
        else:
            value = context.cast(builder, value, vector.return_type, result)
        found = cgutils.alloca_once_value(builder, value)
        with cgutils.if_unlikely(builder, status.is_error):
            builder.store(by_lane(context, builder, args), found)
        return builder.load(found)

    def by_lane(context: Any, builder: Any, args: Any) -> Any:
        flags = context.cast(builder, args[3], when, widened(types.boolean, lanes))
        values = stack_space(builder, DOUBLE, lanes)
        if result != types.none:
            values = builder.bitcast(values, context.get_data_type(element).as_pointer())
            for lane in range(lanes):
                fill = context.cast(builder, args[4], default, element)
                context.pack_value(builder, element, fill, builder.gep(values, [WORD(lane)]))

        def visit(lane: Any) -> None:
            mover = _Lane(context, builder, lane)
            value = invoke(context, builder, mover.take(arguments, args[2]), element)
            mover.put_back()
            if result != types.none:
                context.pack_value(builder, element, value, builder.gep(values, [lane]))

        _for_set_bits(builder, builder.zext(lane_bits(builder, flags), WORD), visit)
        if result == types.none:
            return context.get_dummy_value()
        stored = ir.VectorType(values.type.pointee, lanes) if lanes > 1 else values.type.pointee
        loaded = builder.load(builder.bitcast(values, stored.as_pointer()), align=8)
        return builder.trunc(loaded, context.get_value_type(result))  # which narrows only flags

    return result(width, hook, arguments, when, default), generate


def _for_set_bits(builder: Any, bits: Any, visit: Callable[[Any], None]) -> None:
    left = cgutils.alloca_once_value(builder, bits)
    test, body, end = (builder.append_basic_block(name) for name in ("lanes", "lane", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(left)
    builder.cbranch(builder.icmp_unsigned("!=", bits, WORD(0)), body, end)
    builder.position_at_end(body)
    builder.store(builder.and_(bits, builder.sub(bits, WORD(1))), left)
    visit(builder.cttz(bits, cgutils.true_bit))
    builder.branch(test)
    builder.position_at_end(end)


@compiled_as(intrinsic(prefer_literal=True)(_lanewise))
def lanewise(
    width: int, hook: Callable[..., T], arguments: tuple[object, ...], when: bool, default: T
) -> T:
    """`hook(*arguments)` for `width` lanes, of which at least one has `when`.

    The result has the type of `default`, and means nothing in the other lanes. Their memory is
    left alone.
    """
    return hook(*arguments)
