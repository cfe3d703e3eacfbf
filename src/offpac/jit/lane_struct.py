"""`LaneStruct`: named fields for many runs, which compiled code reaches through one pointer.

The runs come in groups of `width`, each laid out like a C struct. In compiled code `struct[group]`
has an attribute for each field: `Lanes` for a number, and a `LaneRow` or a `View` for an array.
With a width of 1 the same expression works in plain Python, and gives numbers and arrays.
"""

import functools
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import ArrayLike, DTypeLike

from offpac.arrays import Array, checksum, read_only
from offpac.jit.lane_arrays import WORD, LaneRow, View, make_view
from offpac.jit.lanes import widened

LINE = 64  # the bytes of a cache line


class Field(NamedTuple):
    """What a field holds for each run.

    With no `shape` it is a number. Otherwise it is a row of floats inside the struct or, if
    `is_view`, an array elsewhere in memory. A view's lengths may be None, and are then data. A
    `shared` field has one value for all the runs of a group.
    """

    dtype: str = "float64"
    shape: tuple[int | None, ...] = ()
    is_view: bool = False
    writable: bool = False
    shared: bool = False


def aligned_zeros(count: int, dtype: DTypeLike) -> Array:
    """`count` zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE, np.uint8)
    first = -raw.ctypes.data % LINE
    return raw[first : first + size].view(dtype)


@functools.cache
def _memory_type(fields: tuple[tuple[str, Field], ...], width: int) -> np.dtype[np.void]:
    """The last axis of each entry is the lane. A view is its addresses, and then its shape."""
    formats: dict[str, np.dtype[Any]] = {}
    for name, field in fields:
        lanes = 1 if field.shared else width
        if field.is_view:
            formats[name] = np.dtype((np.intp, (lanes,)))
            formats[f"{name} shape"] = np.dtype((np.intp, (len(field.shape),)))
        else:
            formats[name] = np.dtype((field.dtype, (*map(int, field.shape), lanes)))  # type: ignore[arg-type]
    names, offsets, end = sorted(formats, key=lambda name: formats[name].itemsize), [], 0
    for name in names:
        size = formats[name].itemsize
        end += -end % (LINE if size % LINE == 0 else 8)
        offsets.append(end)
        end += size
    layout = {"names": names, "formats": [formats[name] for name in names], "offsets": offsets}
    return np.dtype(layout | {"itemsize": end + -end % LINE})  # type: ignore[call-overload,no-any-return]


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, fields: tuple[tuple[str, Field], ...], width: int) -> None:
        self.fields, self.lanes = fields, width
        super().__init__(f"struct_{checksum(repr(fields), width)}")

    def field_type(self, name: str) -> Any:
        field = dict(self.fields).get(name)
        if field is None:
            return None
        element, width = numba.from_dtype(np.dtype(field.dtype)), 1 if field.shared else self.lanes
        if field.is_view:
            return View(element, len(field.shape), width, field.writable)
        if field.shape:
            return LaneRow(int(field.shape[0] or 0), width, field.writable)
        return widened(element, width)

    def pointer(self, builder: Any, struct: Any, name: str, pointee: Any) -> Any:
        offset = _memory_type(self.fields, self.lanes).fields[name][1]  # type: ignore[index]
        return builder.bitcast(builder.gep(struct, [WORD(offset)]), pointee.as_pointer())


_struct_type = functools.cache(_StructType)
register_model(_StructType)(models.OpaqueModel)


@unbox(_StructType)
def _unbox(kind: Any, given: Any, boxing: Any) -> Any:
    address = boxing.pyapi.object_getattr_string(given, "address")
    pointer = boxing.pyapi.long_as_voidptr(address)
    boxing.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.field_type(name)


def _stored(value: Any) -> Any:
    """A flag takes a byte."""
    if isinstance(value, ir.VectorType):
        return ir.VectorType(_stored(value.element), value.count)
    return ir.IntType(8) if value == ir.IntType(1) else value


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    result = kind.field_type(name)
    value = context.get_value_type(result)
    if isinstance(result, LaneRow):
        return kind.pointer(builder, struct, name, value.pointee)
    if isinstance(result, View):
        address = builder.load(kind.pointer(builder, struct, name, value.elements[0]), align=8)
        lengths = kind.pointer(builder, struct, f"{name} shape", WORD)
        shape = [
            builder.load(builder.gep(lengths, [WORD(axis)])) if length is None else WORD(length)
            for axis, length in enumerate(dict(kind.fields)[name].shape)
        ]
        return make_view(context, builder, result, address, shape)
    stored = builder.load(kind.pointer(builder, struct, name, _stored(value)), align=8)
    return builder.trunc(stored, value)  # which changes only a flag


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, (struct, value) = signature.args[0], args
    value = context.cast(builder, value, signature.args[1], kind.field_type(name))
    stored = builder.zext(value, _stored(value.type))
    builder.store(stored, kind.pointer(builder, struct, name, stored.type), align=8)


@infer_global(operator.getitem)
class _GetGroup(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        return args[0](args[0], types.intp) if isinstance(args[0], _StructType) else None


@lower_builtin(operator.getitem, _StructType, types.Integer)
def _get_group(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    size = _memory_type(signature.args[0].fields, signature.args[0].lanes).itemsize
    return cgutils.pointer_add(builder, args[0], builder.mul(args[1], WORD(size)))


@functools.lru_cache(maxsize=256)
def _places(first: int, last: int, width: int) -> tuple[Array, Array]:
    """The group and the lane of each run."""
    return np.divmod(np.arange(first, last), width)


class LaneStruct:
    """The fields of `groups * width` runs, all 0 at first. It keeps its views' arrays alive."""

    def __init__(self, fields: Mapping[str, Field], groups: int, width: int) -> None:
        self.fields, self.groups, self.width = dict(fields), groups, width
        self.size = groups * width
        self._targets: dict[tuple[str, int, int], tuple[Array, Array | None]] = {}
        self._allocate()

    def _allocate(self) -> None:
        layout = tuple(self.fields.items()), self.width
        self._numba_type_ = _struct_type(*layout)
        self._memory = aligned_zeros(self.groups, _memory_type(*layout))
        self.address = self._memory.ctypes.data

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_numba_type_", "address")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy must point to its own arrays."""
        vars(self).update(state)
        self._allocate()
        self._memory[:] = state["_memory"]
        for (name, first, last), target in list(self._targets.items()):
            self.point(name, slice(first, last), *target)

    def fill(self, runs: slice, values: Mapping[str, ArrayLike]) -> None:
        """`write` or `point` each of these fields, as its kind asks."""
        for name, value in values.items():
            if self.fields[name].is_view:
                self.point(name, runs, np.asarray(value))
            else:
                self.write(name, runs, value)

    def read(self, name: str, runs: slice) -> Array:
        """A copy of a number or a row of each of these runs."""
        groups, lanes = _places(runs.start, runs.stop, self.width)
        return np.asarray(self._memory[name][groups, ..., lanes])

    def write(self, name: str, runs: slice, values: ArrayLike) -> None:
        """Set a number or a row of these runs. A shared field is set for their whole groups."""
        groups, lanes = _places(runs.start, runs.stop, self.width)
        self._memory[name][groups, ..., 0 if self.fields[name].shared else lanes] = values

    def point(self, name: str, runs: slice, array: Array, picks: Array | None = None) -> None:
        """Aim these runs' views at one array, or at one each if it has a leading axis.

        `picks` are their positions on that axis, which by default are 0, 1, ...
        Where runs' arrays differ in shape, compiled code sees the largest.
        """
        ndim = len(self.fields[name].shape)
        stride, own = (array.strides[0], array[0]) if array.ndim > ndim else (0, array)
        if not own.flags.c_contiguous or own.dtype != self.fields[name].dtype or own.ndim != ndim:
            raise ValueError(f"The array for {name!r} does not match {self.fields[name]}.")
        self._targets[name, runs.start, runs.stop] = array, picks
        picks = np.arange(runs.stop - runs.start) if picks is None else picks
        self.write(name, runs, array.ctypes.data + stride * picks)
        shapes = self._memory[f"{name} shape"]
        np.maximum(shapes, own.shape, out=shapes)

    def __getitem__(self, run: int) -> Any:
        return _PlainRun(self, run)


class _PlainRun:
    """One run of a struct of width 1, for code that is not compiled."""

    _numbers: dict[str, Array]

    def __init__(self, struct: LaneStruct, run: int) -> None:
        numbers, arrays = {}, {}
        for name, field in struct.fields.items():
            if not field.shape:
                numbers[name] = struct._memory[name][run]
            elif not field.is_view:
                arrays[name] = struct._memory[name][run, :, 0]
        for (name, first, last), (array, picks) in struct._targets.items():
            if first <= run < last:
                index = run - first if picks is None else picks[run - first]
                shared = array.ndim == len(struct.fields[name].shape)
                arrays[name] = array if shared else array[index]
        for name, array in arrays.items():
            vars(self)[name] = array if struct.fields[name].writable else read_only(array)
        vars(self)["_numbers"] = numbers

    def __getattr__(self, name: str) -> Any:
        value = self._numbers[name][0]
        return value.item() if isinstance(value, np.int64 | np.bool_) else value

    def __setattr__(self, name: str, value: object) -> None:
        self._numbers[name][0] = value
