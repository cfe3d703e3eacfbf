"""The type and the code of one operation on operands of known types, for `inlining.py`.

Each is what Numba has for it, looked up once in a process. The commonest have shorter code here,
with the same results, since the time that compiling takes goes with the number of instructions.

This code counts no references. So an operation that might make a new array is refused.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError, TypingError
from numba.core.registry import cpu_target
from numba.core.typing import fold_arguments
from numba.extending import _Intrinsic, models, register_model

from offpac.jit.lane_arrays import WORD
from offpac.jit.lanes import Lanes, aggregate, direct_result, instruction_for, is_number


class UnsupportedError(NumbaError):
    """The function is left to Numba, which compiles it or says what is wrong with it."""


class BranchError(TypingError):
    """The function branches on lanes, so Numba need not try it."""


class Code(NamedTuple):
    """A result's type, and what generates it from a context, a builder and the operands.

    Where the generator needs an allocator, as to copy between slices, the context may have one.
    """

    kind: Any
    generate: Callable[..., Any]
    may_allocate: bool = False


class _Counter(types.Type):  # type: ignore[misc]
    """A range whose step is 1 or -1, or an iterator over it, which points to where it stands."""

    def __init__(self, step: int, is_iterator: bool = False) -> None:
        self.step, self.is_iterator = step, is_iterator
        super().__init__(f"{'iterator' if is_iterator else 'range'} by {step}")


@register_model(_Counter)
class _CounterModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Counter) -> None:
        start = types.CPointer(types.int64) if kind.is_iterator else types.int64
        super().__init__(manager, kind, [("start", start), ("stop", types.int64)])


def _typing() -> Any:
    return cpu_target.typing_context


@functools.cache
def has_references(kind: Any) -> bool:
    """Whether Numba would count references to such a value, as it does to an array."""
    return bool(cpu_target.target_context.data_model_manager[kind].contains_nrt_meminfo())


def _items(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, types.BaseTuple) else [kind]


def same(kind: Any) -> Code:
    """The operand itself."""
    return Code(kind, lambda context, builder, value: value)


def item(kind: Any, place: int) -> Code:
    """A member of a tuple, or of the pair that an iterator gives."""
    members = (kind.first_type, kind.second_type) if isinstance(kind, types.Pair) else kind.types
    if not -len(members) <= place < len(members):
        raise UnsupportedError("an index is outside its tuple")
    place %= len(members)
    return Code(
        members[place], lambda context, builder, whole, *_: builder.extract_value(whole, place)
    )


def unpacked(kind: Any, count: int) -> Code:
    """The right side of an assignment to so many names."""
    if not isinstance(kind, types.BaseTuple) or len(kind) != count:
        raise UnsupportedError(f"unpacking {kind}")
    return same(kind)


def tuple_of(given: Sequence[Any], record: type | None = None) -> Code:
    """A tuple of the operands. Only one without names remembers which are constants."""
    kinds = [types.unliteral(kind) for kind in given] if record else list(given)
    if record:
        kind = types.BaseTuple.from_types(kinds, record)
    elif kinds and all(each == kinds[0] for each in kinds):
        kind = types.UniTuple(kinds[0], len(kinds))
    else:
        kind = types.Tuple(kinds)

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        values = _cast(context, builder, values, given, kind.types)
        return aggregate(builder, context.get_value_type(kind), values)

    return Code(kind, generate)


def _cast(context: Any, builder: Any, values: Any, given: Any, wanted: Any) -> Any:
    return [context.cast(builder, *each) for each in zip(values, given, wanted, strict=True)]


@functools.cache
def attribute(owner: Any, name: str) -> Code:
    """`owner.name`."""
    if isinstance(owner, types.BaseNamedTuple) and name in owner.fields:
        return item(owner, owner.fields.index(name))
    kind = _typing().resolve_getattr(owner, name)
    if isinstance(kind, types.BoundFunction) and kind.this == owner:
        return same(kind)
    if kind is None or has_references(kind):
        raise UnsupportedError(f"the attribute {name}")
    return Code(
        kind,
        lambda context, builder, value: context.get_getattr(owner, name)(
            context, builder, owner, value, name
        ),
    )


@functools.cache
def setting(owner: Any, name: str, given: Any) -> Code:
    """`owner.name = given`."""
    signature = _typing().resolve_setattr(owner, name, given)
    if signature is None or has_references(given):
        raise UnsupportedError(f"setting the attribute {name}")

    def generate(context: Any, builder: Any, target: Any, value: Any) -> None:
        value = context.cast(builder, value, given, signature.args[1])
        context.get_setattr(name, signature)(builder, (target, value))

    return Code(types.none, generate)


def raising(error: Exception) -> Code:
    """`raise error`."""
    return Code(
        types.none,
        lambda context, builder: context.call_conv.return_user_exc(
            builder, type(error), error.args
        ),
    )


def truth(kind: Any) -> Code:
    """`bool(operand)`."""
    if isinstance(kind, Lanes):
        raise BranchError(f"{kind} has no truth value")
    if not is_number(kind):
        raise UnsupportedError(f"the truth of {kind}")
    return Code(
        types.boolean,
        lambda context, builder, value: context.cast(builder, value, kind, types.boolean),
    )


@functools.cache
def operation(function: Any, kinds: tuple[Any, ...]) -> Code:
    """An operator, or "getiter" or "iternext", which are the steps of a `for`."""
    first, last = kinds[0], kinds[-1]
    if isinstance(first, _Counter) and isinstance(function, str):
        return _start(first) if function == "getiter" else _advance(first)
    is_fixed = function is operator.getitem and isinstance(last, types.IntegerLiteral)
    if is_fixed and isinstance(first, types.BaseTuple):
        return item(first, last.literal_value)
    callee = function if isinstance(function, str) else _typing().resolve_value_type(function)
    # Iterating over arrays and tuples, or slicing them, only borrows their memory.
    borrows = isinstance(function, str) or function is operator.getitem
    borrows &= isinstance(first, types.Array | types.BaseTuple | types.SimpleIteratorType)
    if function is operator.getitem:
        borrows &= all(isinstance(kind, types.Integer | types.SliceType) for kind in _items(last))
    code = _numbas(callee, kinds, (), borrows)
    if function in (operator.getitem, operator.setitem) and _is_entry(*kinds):
        return Code(code.kind, functools.partial(_entry, kinds))
    if function is operator.pow and last == types.literal(2) and is_number(code.kind):
        product = operation(operator.mul, (code.kind, code.kind))

        def square(context: Any, builder: Any, value: Any, _: Any) -> Any:
            value = context.cast(builder, value, first, code.kind)
            return product.generate(context, builder, value, value)

        return Code(code.kind, square)
    return code


@functools.cache
def call(callee: Any, kinds: tuple[Any, ...], names: tuple[str, ...]) -> Code:
    """A call whose operands are the callee and its arguments, of which the last have `names`."""
    if isinstance(callee, types.NamedTupleClass):
        code = _record(callee.instance_class, kinds, names)
    elif isinstance(callee, types.BoundFunction):
        return _numbas(callee, kinds, names, borrows=False)
    else:
        function = callee.typing_key if isinstance(callee, types.Function) else None
        short = None if names else _built_in(function, kinds)
        borrows = isinstance(function, _Intrinsic) or function in (zip, enumerate)
        code = short or _numbas(callee, kinds, names, borrows)
    return code._replace(
        generate=lambda context, builder, _, *values: code.generate(context, builder, *values)
    )


def _record(record: Any, kinds: tuple[Any, ...], names: tuple[str, ...]) -> Code:
    given = (*record._fields[: len(kinds) - len(names)], *names)
    if len(kinds) != len(given) or sorted(given) != sorted(record._fields):
        raise UnsupportedError(f"the arguments of {record.__name__}")
    order = [given.index(name) for name in record._fields]
    kind, generate, _ = tuple_of([kinds[place] for place in order], record)
    return Code(
        kind,
        lambda context, builder, *values: generate(context, builder, *(values[i] for i in order)),
    )


def _numbas(callee: Any, kinds: tuple[Any, ...], names: tuple[str, ...], borrows: bool) -> Code:
    """Numba's own code. That of a method takes its owner first."""
    count = len(kinds) - len(names)
    keywords = dict(zip(names, kinds[count:], strict=True))
    signature = _typing().resolve_function_type(callee, kinds[:count], keywords)
    if signature is None:
        raise UnsupportedError(f"{callee} of {kinds}")
    borrows = borrows or (hasattr(callee, "is_inlined") and callee.is_inlined(signature))
    if has_references(signature.return_type) and not borrows:
        raise UnsupportedError(f"{callee} may allocate")
    # For each parameter: an operand's place, several places, or a default in a list.
    sources: Sequence[Any] = range(len(kinds))
    if signature.pysig is not None:
        handlers = (lambda *given: given[2], lambda *given: [given[2]], lambda *given: given[2])
        places = {name: count + i for i, name in enumerate(names)}
        sources = fold_arguments(signature.pysig, sources[:count], places, *handlers)

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        arguments, values = list(values[: len(values) - len(kinds)]), values[-len(kinds) :]
        for source, wanted in zip(sources, signature.args, strict=True):
            if isinstance(source, int):
                arguments.append(context.cast(builder, values[source], kinds[source], wanted))
            elif isinstance(source, list):
                arguments.append(context.get_constant_generic(builder, wanted, source[0]))
            else:
                given = [values[i] for i in source], [kinds[i] for i in source]
                members = _cast(context, builder, *given, wanted)
                arguments.append(aggregate(builder, context.get_value_type(wanted), members))
        return context.get_function(callee, signature)(builder, arguments)

    return Code(signature.return_type, generate, not has_references(signature.return_type))


def _built_in(function: Any, kinds: tuple[Any, ...]) -> Code | None:
    """Short code for a call of one of Python's own functions, if there is any."""
    if function is len and len(kinds) == 1 and isinstance(kinds[0], types.Array) and kinds[0].ndim:
        return Code(
            types.intp,
            lambda context, builder, array: _lengths(context, builder, kinds[0], array, "shape")[0],
        )
    if function is range:
        return _range(kinds)
    scalars = all(is_number(kind) and not isinstance(kind, Lanes) for kind in kinds)
    result = direct_result(_typing(), function, kinds) if scalars else None
    if result is None:
        return None
    compute: Any = instruction_for(function, result)
    return Code(
        result,
        lambda context, builder, *values: compute(
            builder, *_cast(context, builder, values, kinds, [result] * len(kinds))
        ),
    )


def _range(kinds: tuple[Any, ...]) -> Code | None:
    step = getattr(kinds[2], "literal_value", 0) if len(kinds) == 3 else 1
    callee = _typing().resolve_value_type(range)
    if abs(step) != 1 or _numbas(callee, kinds, (), False).kind != types.range_state64_type:
        return None

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        ends = _cast(context, builder, values, kinds, [types.int64] * len(kinds))[:2]
        return _pair(builder, *[WORD(0), *ends][-2:])

    return Code(_Counter(step), generate)


def _pair(builder: Any, first: Any, second: Any) -> Any:
    return aggregate(builder, ir.LiteralStructType([first.type, second.type]), [first, second])


def _start(kind: _Counter) -> Code:
    def generate(context: Any, builder: Any, ends: Any) -> Any:
        start, stop = cgutils.unpack_tuple(builder, ends, 2)
        return _pair(builder, cgutils.alloca_once_value(builder, start), stop)

    return Code(_Counter(kind.step, is_iterator=True), generate)


def _advance(kind: _Counter) -> Code:
    def generate(context: Any, builder: Any, iterator: Any) -> Any:
        counter, stop = cgutils.unpack_tuple(builder, iterator, 2)
        index = builder.load(counter)
        builder.store(builder.add(index, WORD(kind.step), flags=["nsw"]), counter)
        return _pair(
            builder, index, builder.icmp_signed("<" if kind.step > 0 else ">", index, stop)
        )

    return Code(types.Pair(types.int64, types.boolean), generate)


def _field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    return builder.extract_value(array, context.data_model_manager[kind].get_field_position(name))


def _lengths(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    return cgutils.unpack_tuple(builder, _field(context, builder, kind, array, name), kind.ndim)


def _is_entry(array: Any, index: Any, *stored: Any) -> bool:
    """Whether the index picks one number of an array, and anything to be stored is one."""
    if not (isinstance(array, types.Array) and array.aligned and len(_items(index)) == array.ndim):
        return False
    is_whole = all(isinstance(kind, types.Integer) for kind in _items(index))
    return is_whole and all(map(is_number, (array.dtype, *stored)))


def _entry(kinds: Any, context: Any, builder: Any, array: Any, index: Any, *stored: Any) -> Any:
    """Read one number of an array, or write it."""
    kind, given = kinds[0], _items(kinds[1])
    several = isinstance(kinds[1], types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, index, len(given)) if several else [index]
    indices = _cast(context, builder, indices, given, [types.intp] * len(given))
    shape = _lengths(context, builder, kind, array, "shape")
    for axis, position in enumerate(indices):
        if given[axis].signed and getattr(given[axis], "literal_value", -1) < 0:
            negative = builder.icmp_signed("<", position, WORD(0))
            indices[axis] = builder.select(negative, builder.add(position, shape[axis]), position)
    strides = _lengths(context, builder, kind, array, "strides") if kind.layout == "A" else None
    data, checked = _field(context, builder, kind, array, "data"), context.enable_boundscheck
    pointer = cgutils.get_item_pointer2(
        context, builder, data, shape, strides, kind.layout, indices, boundscheck=checked
    )
    if not stored:
        return context.unpack_value(builder, kind.dtype, pointer)
    value = context.cast(builder, stored[0], kinds[2], kind.dtype)
    return context.pack_value(builder, kind.dtype, value, pointer)
