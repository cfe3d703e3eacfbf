"""The two kinds of array that hold a number for each lane, and the moves between them.

A `LaneRow` keeps its lanes side by side, so that an entry is one vector. Code computes on it.
A `View` is a separate array in memory for each lane. It is where tables live.

`fetch` and `put` move consecutive entries between the two by transposing them in registers, which
is several times as fast as moving them one at a time. In plain Python both kinds are NumPy arrays.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from offpac.arrays import Array, read_only
from offpac.jit.intrinsics import compiled_as
from offpac.jit.lanes import (
    INDEX,
    aggregate,
    element_of,
    is_number,
    joined,
    lane_bits,
    shuffle,
    splat,
    widened,
    width_of,
)

WORD, DOUBLE = ir.IntType(64), ir.DoubleType()
_SHORT = 8  # rows up to this length are indexed by selecting, and moved without a loop
_TILE = 4  # the entries that one load or store moves for a lane


class LaneRow(types.Type):  # type: ignore[misc]
    """`length` vectors of floats. If its `element` is boolean, it reads as whether they are 0."""

    def __init__(self, length: int, width: int, writable: bool, element: Any = None) -> None:
        self.length, self.width, self.writable = length, width, writable
        self.element = element or types.float64
        access = "" if writable else "readonly "
        super().__init__(f"{access}{type(self).__name__}({self.element}, {length} x {width})")

    def load(self, builder: Any, row: Any, index: Any) -> Any:
        return self.read(builder, builder.load(builder.gep(row, [index]), align=8))

    def read(self, builder: Any, stored: Any) -> Any:
        if self.element == types.boolean:
            return builder.fcmp_ordered("!=", stored, stored.type(None))
        return stored

    def lane_pointer(self, builder: Any, row: Any, index: Any, lane: Any) -> Any:
        numbers = builder.bitcast(row, DOUBLE.as_pointer())
        first = builder.gep(numbers, [builder.mul(index, WORD(self.width))])
        return first if self.width == 1 else builder.gep(first, [lane])


class Trues(LaneRow):
    """A row that is known to be all True, so that tests of it cost nothing."""

    def read(self, builder: Any, stored: Any) -> Any:
        return cgutils.true_bit


class View(types.Type):  # type: ignore[misc]
    """Contiguous arrays of one shape, given by an address for each lane."""

    def __init__(self, element: Any, ndim: int, width: int, writable: bool) -> None:
        self.element, self.ndim, self.width, self.writable = element, ndim, width, writable
        super().__init__(f"{'' if writable else 'readonly '}View({element}, {ndim}d x {width})")


def _vector(element: Any, width: int) -> Any:
    return element if width == 1 else ir.VectorType(element, width)


@register_model(LaneRow)
@register_model(Trues)
class _LaneRowModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LaneRow) -> None:
        super().__init__(manager, kind, _vector(DOUBLE, kind.width).as_pointer())


@register_model(View)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: View) -> None:
        shape = types.UniTuple(types.intp, kind.ndim)
        members = [("address", widened(types.intp, kind.width)), ("shape", shape)]
        super().__init__(manager, kind, members)


def make_view(context: Any, builder: Any, kind: View, address: Any, shape: list[Any]) -> Any:
    members = [address, cgutils.pack_array(builder, shape)]
    return aggregate(builder, context.get_value_type(kind), members)


def open_view(builder: Any, kind: View, view: Any) -> tuple[Any, list[Any]]:
    """A view's addresses and shape."""
    shape = cgutils.unpack_tuple(builder, builder.extract_value(view, 1), kind.ndim)
    return builder.extract_value(view, 0), shape


def _like(builder: Any, scalar: Any, other: Any) -> Any:
    if isinstance(other.type, ir.VectorType):
        return splat(builder, scalar, other.type.count)
    return scalar


def _each_lane(builder: Any, value: Any, width: int) -> list[Any]:
    if not isinstance(value.type, ir.VectorType):
        return [value] * width
    return [builder.extract_element(value, INDEX(lane)) for lane in range(width)]


def _require_below(context: Any, builder: Any, index: Any, length: Any) -> None:
    if context.enable_boundscheck:
        bits = lane_bits(builder, builder.icmp_unsigned(">=", index, _like(builder, length, index)))
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", bits, bits.type(0))):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))


def _position(context: Any, builder: Any, index: Any, length: Any) -> Any:
    """Users' indices are checked, and count from the end if negative. Ours never are negative."""
    if context.enable_boundscheck:
        negative = builder.icmp_signed("<", index, index.type(None))
        index = builder.select(negative, builder.add(index, _like(builder, length, index)), index)
    _require_below(context, builder, index, length)
    return index


def _locate(context: Any, builder: Any, kind: View, view: Any, indices: list[Any]) -> Any:
    """Addresses, an offset in bytes that all lanes share, and the shape that is left."""
    address, shape = open_view(builder, kind, view)
    offset, size = WORD(0), WORD(context.get_abi_sizeof(context.get_data_type(kind.element)))
    for axis in reversed(range(kind.ndim)):
        if axis < len(indices):
            index = _position(context, builder, indices[axis], shape[axis])
            distance = builder.mul(index, _like(builder, size, index))
            if isinstance(index.type, ir.VectorType):
                address = builder.add(address, distance)
            else:
                offset = builder.add(offset, distance)
        size = builder.mul(size, shape[axis])
    return address, offset, shape[len(indices) :]


def _pointers(builder: Any, address: Any, offset: Any, width: int, pointee: Any) -> list[Any]:
    bases = [builder.inttoptr(a, cgutils.voidptr_t) for a in _each_lane(builder, address, width)]
    return [builder.bitcast(builder.gep(base, [offset]), pointee.as_pointer()) for base in bases]


def _index_type(kind: Any, index: Any) -> Any:
    """The type to which an index is converted, or None if it is not one that we take."""
    several = isinstance(index, types.BaseTuple)
    items = list(index) if several else [index]
    whole = all(is_number(item) and isinstance(element_of(item), types.Integer) for item in items)
    if not whole or not 0 < len(items) <= getattr(kind, "ndim", 1):
        return None
    converted = [widened(types.intp, width_of(item)) for item in items]
    return types.BaseTuple.from_types(converted) if several else converted[0]


def _indices(builder: Any, kind: Any, index: Any) -> list[Any]:
    several = isinstance(kind, types.BaseTuple)
    return cgutils.unpack_tuple(builder, index, len(kind)) if several else [index]


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        kind = args[0]
        index = _index_type(kind, args[1]) if isinstance(kind, LaneRow | View) else None
        if index is None or not is_number(kind.element):
            return None
        items = list(index) if isinstance(index, types.BaseTuple) else [index]
        left = getattr(kind, "ndim", 1) - len(items)
        if left:
            return View(kind.element, left, kind.width, kind.writable)(kind, index)
        return widened(kind.element, width_of(kind, *items))(kind, index)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        kind, index, value = args
        if not (isinstance(kind, LaneRow | View) and kind.writable and is_number(value)):
            return None
        read = _GetItem(self.context).generic((kind, index), {})
        if read is None or read.return_type != widened(kind.element, width_of(kind, value)):
            return None
        return types.none(*read.args, read.return_type)


@infer_global(len)
class _Length(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        return types.intp(*args) if len(args) == 1 and isinstance(args[0], LaneRow | View) else None


@lower_builtin(len, LaneRow)
def _row_length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return WORD(signature.args[0].length)


@lower_builtin(len, View)
def _view_length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return open_view(builder, signature.args[0], args[0])[1][0]


def _row_index(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (index,) = _indices(builder, signature.args[1], args[1])
    return _position(context, builder, index, WORD(signature.args[0].length))


def _is_entry(builder: Any, index: Any, entry: int) -> Any:
    return builder.icmp_signed("==", index, _like(builder, WORD(entry), index))


def _lane_pointers(builder: Any, kind: LaneRow, row: Any, index: Any) -> list[Any]:
    lanes = enumerate(_each_lane(builder, index, index.type.count))
    return [kind.lane_pointer(builder, row, entry, WORD(lane)) for lane, entry in lanes]


@lower_builtin(operator.getitem, LaneRow, types.Any)
def _get_from_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index = signature.args[0], _row_index(context, builder, signature, args)
    if not isinstance(index.type, ir.VectorType):
        return kind.load(builder, args[0], index)
    if kind.length > _SHORT:
        pointers = _lane_pointers(builder, kind, args[0], index)
        value = kind.read(builder, joined(builder, [builder.load(p) for p in pointers]))
        return value if isinstance(value.type, ir.VectorType) else _like(builder, value, index)
    values = [kind.load(builder, args[0], WORD(entry)) for entry in range(kind.length)]
    chosen, *others = values if kind.width > 1 else [_like(builder, v, index) for v in values]
    for entry, value in enumerate(others, 1):
        chosen = builder.select(_is_entry(builder, index, entry), value, chosen)
    return chosen


@lower_builtin(operator.setitem, LaneRow, types.Any, types.Any)
def _set_in_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, (row, _, value) = signature.args[0], args
    index = _row_index(context, builder, signature, args)
    if not isinstance(index.type, ir.VectorType):
        builder.store(value, builder.gep(row, [index]), align=8)
    elif kind.length > _SHORT:
        values = _each_lane(builder, value, kind.width)
        for item, pointer in zip(values, _lane_pointers(builder, kind, row, index), strict=True):
            builder.store(item, pointer)
    else:
        for entry in range(kind.length):
            old = kind.load(builder, row, WORD(entry))
            new = builder.select(_is_entry(builder, index, entry), value, old)
            builder.store(new, builder.gep(row, [WORD(entry)]), align=8)
    return context.get_dummy_value()


@lower_builtin(operator.getitem, View, types.Any)
def _get_from_view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, indices = signature.args[0], _indices(builder, signature.args[1], args[1])
    address, offset, shape = _locate(context, builder, kind, args[0], indices)
    if shape:
        address = builder.add(address, _like(builder, offset, address))
        return make_view(context, builder, signature.return_type, address, shape)
    pointers = _pointers(builder, address, offset, kind.width, context.get_data_type(kind.element))
    values = [context.unpack_value(builder, kind.element, pointer) for pointer in pointers]
    return values[0] if kind.width == 1 else joined(builder, values)


@lower_builtin(operator.setitem, View, types.Any, types.Any)
def _set_in_view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, indices = signature.args[0], _indices(builder, signature.args[1], args[1])
    address, offset, _ = _locate(context, builder, kind, args[0], indices)
    pointers = _pointers(builder, address, offset, kind.width, context.get_data_type(kind.element))
    for value, pointer in zip(_each_lane(builder, args[2], kind.width), pointers, strict=True):
        context.pack_value(builder, kind.element, value, pointer)
    return context.get_dummy_value()


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose each square of n vectors by n lanes, where n = len(vectors) is a power of 2."""
    width, half, vectors = vectors[0].type.count, 1, list(vectors)
    while half < len(vectors):
        low = [width + lane - half if lane & half else lane for lane in range(width)]
        high = [width + lane if lane & half else lane + half for lane in range(width)]
        for i in range(len(vectors)):
            if not i & half:
                pair = vectors[i], vectors[i + half]
                vectors[i], vectors[i + half] = (shuffle(builder, *pair, p) for p in (low, high))
        half *= 2
    return vectors


def _tile_pointer(builder: Any, pointer: Any, first: Any, size: int) -> Any:
    tile = ir.VectorType(pointer.type.pointee, size)
    return builder.bitcast(builder.gep(pointer, [first]), tile.as_pointer())


def _load_tile(builder: Any, pointers: list[Any], first: Any, size: int) -> list[Any]:
    """Entries first, ..., first + size - 1 after each lane's pointer, as `size` vectors."""
    if len(pointers) == 1:
        places = (builder.add(first, WORD(entry)) for entry in range(size))
        return [builder.load(builder.gep(pointers[0], [place])) for place in places]
    tiles = [builder.load(_tile_pointer(builder, p, first, size), align=8) for p in pointers]
    vectors = []
    for start in range(size):
        pieces = tiles[start::size]
        while len(pieces) > 1:
            both = list(range(2 * pieces[0].type.count))
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [shuffle(builder, *pair, both) for pair in pairs]
        vectors.append(pieces[0])
    return _transposed(builder, vectors)


def _store_tile(builder: Any, pointers: list[Any], first: Any, values: list[Any]) -> None:
    size = len(values)
    if len(pointers) == 1:
        for entry, value in enumerate(values):
            builder.store(value, builder.gep(pointers[0], [builder.add(first, WORD(entry))]))
        return
    vectors = _transposed(builder, values)
    for lane, pointer in enumerate(pointers):
        vector, start = vectors[lane % size], lane - lane % size
        tile = shuffle(builder, vector, vector, list(range(start, start + size)))
        builder.store(tile, _tile_pointer(builder, pointer, first, size), align=8)


def _tiles(builder: Any, length: int) -> Iterator[tuple[Any, int]]:
    """The first entry and the size of each tile of a row. Those of a long row are in a loop."""
    done = 0
    if length > _SHORT:
        done = length - length % _TILE
        with cgutils.for_range(builder, WORD(done // _TILE)) as loop:
            yield builder.mul(loop.index, WORD(_TILE)), _TILE
    for size in (_TILE, _TILE, 2, 1):
        if length - done >= size:
            yield WORD(done), size
            done += size


def _run_pointers(
    context: Any, builder: Any, kind: View, view: Any, first: Any, length: int
) -> Any:
    """For each lane, a pointer to `length` consecutive entries."""
    last = builder.add(first, _like(builder, WORD(length - 1), first))
    _require_below(context, builder, last, open_view(builder, kind, view)[1][0])
    address, offset, _ = _locate(context, builder, kind, view, [first])
    return _pointers(builder, address, offset, kind.width, context.get_data_type(kind.element))


def _entries(_: Any, view: Any, first: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    size = count.literal_value
    kind = types.UniTuple(widened(view.element, view.width), size)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _run_pointers(context, builder, view, args[0], args[1], size)
        return context.make_tuple(builder, kind, _load_tile(builder, pointers, WORD(0), size))

    return kind(view, _index_type(view, first), count), generate


@compiled_as(intrinsic(prefer_literal=True)(_entries))
def entries(view: Array, first: int, count: int) -> tuple[Any, ...]:
    """`view[first : first + count]` as a tuple. `count` must be the constant 1, 2 or 4."""
    return tuple(view[first : first + count].tolist())


def _stretch(_: Any, view: Any, first: Any, count: Any) -> Any:
    kind = View(view.element, 1, 1, False)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, offset, _ = _locate(context, builder, view, args[0], [args[1]])
        return make_view(context, builder, kind, builder.add(address, offset), [args[2]])

    return kind(view, types.intp, types.intp), generate


@compiled_as(intrinsic(_stretch))
def stretch(view: Array, first: int, count: int) -> Array:
    """`view[first : first + count]`, read-only, where there is one lane."""
    return read_only(view[first : first + count])


def _fetch(_: Any, view: Any, first: Any, room: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _run_pointers(context, builder, view, args[0], args[1], room.length)
        if view.width == 1:
            return pointers[0]
        for start, size in _tiles(builder, room.length):
            for entry, value in enumerate(_load_tile(builder, pointers, start, size)):
                builder.store(value, builder.gep(args[2], [builder.add(start, WORD(entry))]), 8)
        return args[2]

    return LaneRow(room.length, view.width, False)(view, _index_type(view, first), room), generate


@compiled_as(intrinsic(_fetch))
def fetch(view: Array, first: int, room: Array) -> Array:
    """`view[first : first + len(room)]`, read-only: a copy in `room`, or the entries themselves."""
    return read_only(view[first : first + len(room)])


def _put(_: Any, view: Any, first: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _run_pointers(context, builder, view, args[0], args[1], row.length)
        for start, size in _tiles(builder, row.length):
            places = [builder.add(start, WORD(entry)) for entry in range(size)]
            _store_tile(builder, pointers, start, [row.load(builder, args[2], p) for p in places])
        return context.get_dummy_value()

    return types.none(view, _index_type(view, first), row), generate


@compiled_as(intrinsic(_put))
def put(view: Array, first: int, row: Array) -> None:
    """`view[first : first + len(row)] = row`."""
    view[first : first + len(row)] = row


def stack_space(builder: Any, element: Any, length: int) -> Any:
    """A pointer to `length` elements in the function's frame."""
    with builder.goto_entry_block():
        space = builder.alloca(ir.ArrayType(element, length))
    space.align = 64
    return builder.bitcast(space, element.as_pointer())


def _of_constants(typer: Callable[..., Any]) -> Any:
    """An intrinsic whose `typer` takes its arguments' values, which must be constants."""

    def with_values(_: Any, *constants: Any) -> Any:
        if not all(isinstance(constant, types.IntegerLiteral) for constant in constants):
            return None
        kind, make = typer(*(constant.literal_value for constant in constants))
        signature = kind(types.StarArgTuple.from_types(constants))
        return signature, lambda context, builder, *_: make(context, builder)

    return intrinsic(prefer_literal=True)(with_values)


def _zeros(length: int, width: int) -> Any:
    def make(context: Any, builder: Any) -> Any:
        row, zero = (
            stack_space(builder, _vector(DOUBLE, width), length),
            _vector(DOUBLE, width)(None),
        )
        for start, size in _tiles(builder, length):
            for entry in range(size):
                builder.store(zero, builder.gep(row, [builder.add(start, WORD(entry))]), 8)
        return row

    return LaneRow(length, width, True), make


@compiled_as(_of_constants(_zeros))
def zeros(length: int, width: int) -> Array:
    """A row of zeros for `width` lanes, on the caller's stack. It must not be returned."""
    return np.zeros(length)


def _blank_rows(count: int, length: int, width: int, *others: int) -> Any:
    lengths = [length] * count + list(others)
    kind = types.BaseTuple.from_types([LaneRow(each, width, True) for each in lengths])

    def make(context: Any, builder: Any) -> Any:
        rows = [stack_space(builder, _vector(DOUBLE, width), each) for each in lengths]
        return context.make_tuple(builder, kind, rows)

    return kind, make


@compiled_as(_of_constants(_blank_rows))
def blank_rows(count: int, length: int, width: int, *others: int) -> tuple[Array, ...]:
    """Rows to write into, on the caller's stack: `count` of one length, and one of each other.

    They must not be returned.
    """
    return (*np.empty((count, length)), *map(np.empty, others))


def _trues(length: int) -> Any:
    kind = Trues(length, 1, False, types.boolean)
    return kind, lambda context, builder: stack_space(builder, DOUBLE, length)


@compiled_as(_of_constants(_trues))
def trues(length: int) -> Array:
    """A read-only row of True, whose tests the compiler removes."""
    return read_only(np.ones(length, dtype=bool))


def _retyped(element: Any) -> Any:
    def typer(_: Any, row: Any) -> Any:
        return LaneRow(row.length, row.width, False, element)(row), lambda *given: given[-1][0]

    return intrinsic(typer)


@compiled_as(_retyped(types.boolean))
def as_flags(row: Array) -> Array:
    """`row != 0`, read-only."""
    return read_only(row != 0)


@compiled_as(_retyped(types.float64))
def frozen(row: Array) -> Array:
    """The same row, read-only."""
    return read_only(row)


def _settle(_: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(row, LaneRow) and row.width > 1:
            kind = ir.FunctionType(ir.VoidType(), [args[0].type])
            builder.asm(kind, "", "r,~{memory}", args, side_effect=True)
        return context.get_dummy_value()

    return types.none(row), generate


@compiled_as(intrinsic(_settle))
def settle(row: Array) -> None:
    """Make later code read this row, and all tables, from memory. It takes no instruction.

    LLVM would keep them in registers, run out of those, and copy them to the stack and back.
    """
