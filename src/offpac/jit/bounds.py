"""The checks that NumPy makes, and that Numba's `boundscheck` leaves out.

Without them an index into `.flat` or an `out=` that is too short writes outside its array,
`row += other` or `row[mask]` accepts any length, and `q -= q[0]` reads what it has just written.
They apply only to code that has `boundscheck`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUTargetOptions
from numba.core.targetconfig import ConfigStack
from numba.extending import intrinsic
from numba.np import arrayobj, npyimpl

_MISFIT = "an array's shape does not match that of the array that takes the result"


def override(owner: object, name: str, value: object) -> None:
    """Replace a private attribute of Numba's. Plain assignment would hide that it had gone."""
    if not hasattr(owner, name):
        raise ImportError(
            f"Numba {numba.__version__} has no {type(owner).__name__}.{name}, which offpac relies "
            "on. Install the version of Numba that offpac declares."
        )
    setattr(owner, name, value)


def _around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in the place of Numba's, which it receives as its first argument."""

    def install(function: Callable[..., Any]) -> None:
        bound = functools.partial(function, getattr(owner, name, None))
        override(owner, name, lambda *args, **keywords: bound(*args, **keywords))

    return install


def _refuse(context: Any, builder: Any, fault: Any, kind: type[Exception], message: str) -> None:
    with cgutils.if_unlikely(builder, fault):
        context.call_conv.return_user_exc(builder, kind, (message,))


@_around(CPUTargetOptions, "finalize")
def _check_inside_numpy(finalize: Any, self: Any, flags: Any, options: Any) -> None:
    """Numba's own versions of NumPy's functions are checked if their caller is."""
    caller = ConfigStack.top_or_none()
    if options.get("boundscheck") is None and caller is not None and caller.boundscheck:
        flags.boundscheck = True
    finalize(self, flags, options)


def _misfits(builder: Any, shape: list[Any], output: list[Any]) -> Any:
    """Whether a shape cannot be broadcast to the output's."""
    fault = cgutils.true_bit if len(shape) > len(output) else cgutils.false_bit
    for given, wanted in zip(shape[::-1], output[::-1], strict=False):
        differences = (builder.icmp_signed("!=", given, fit) for fit in (wanted, given.type(1)))
        fault = builder.or_(fault, builder.and_(*differences))
    return fault


def _own_copy(context: Any, builder: Any, kind: Any, value: Any, when: Any) -> Any:
    """A new reference to an array, or `when` needed to a copy of it."""
    held = cgutils.alloca_once_value(builder, value)
    with builder.if_else(when, likely=False) as (copying, sharing):
        with copying:
            fresh = kind.copy(layout="F" if kind.layout == "F" else "C", readonly=False)
            copy = arrayobj._array_copy(context, builder, fresh(kind), [value])
            builder.store(context.cast(builder, copy, fresh, kind), held)
        with sharing:
            context.nrt.incref(builder, kind, value)
    return builder.load(held)


@_around(npyimpl, "numpy_ufunc_kernel")
def _check_output(
    kernel: Any, context: Any, builder: Any, signature: Any, args: Any, ufunc: Any, inner: Any
) -> Any:
    """In `a += b`, or a function with `out`, operands must fit the output, and are read first."""
    kinds, args, last = signature.args, list(args), ufunc.nin
    arrays = [i for i, kind in enumerate(kinds) if isinstance(kind, types.Array)]
    if not (context.enable_boundscheck and context.enable_nrt and last in arrays):
        return kernel(context, builder, signature, args, ufunc, inner)

    def measured(i: int) -> tuple[list[Any], Any]:
        array = context.make_array(kinds[i])(context, builder, args[i])
        shape, strides = (cgutils.unpack_tuple(builder, v) for v in (array.shape, array.strides))
        return shape, arrayobj.get_array_memory_extents(
            context, builder, kinds[i], array, shape, strides, array.data
        )

    output, written = measured(last)
    operands = [i for i in arrays if i < last and args[i] is not args[last]]
    for i in operands:
        shape, read = measured(i)
        _refuse(context, builder, _misfits(builder, shape, output), ValueError, _MISFIT)
        overlaps = arrayobj.extents_may_overlap(context, builder, *read, *written)
        args[i] = _own_copy(context, builder, kinds[i], args[i], overlaps)
    result = kernel(context, builder, signature, args, ufunc, inner)
    for i in operands:
        context.nrt.decref(builder, kinds[i], args[i])
    return result


_shapes_differ = arrayobj.raise_with_shape_context


def _refuse_shapes(typing: Any, given: Any, wanted: Any) -> Any:
    """For `a[:] = b`. Numba's message gives the shapes, and takes four seconds to compile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if context.enable_boundscheck:
            _refuse(context, builder, cgutils.true_bit, ValueError, _MISFIT)
            return context.get_dummy_value()
        numbas = typing.resolve_value_type(_shapes_differ)
        call = numbas.get_call_type(typing, signature.args, {})
        return context.get_function(numbas, call)(builder, args)

    return types.none(given, wanted), generate


override(arrayobj, "raise_with_shape_context", intrinsic(_refuse_shapes))


@_around(arrayobj.FancyIndexer, "prepare")
def _check_masks(prepare: Any, self: Any) -> None:
    """A mask must be as long as its axis."""
    prepare(self)
    for indexer, length in zip(self.indexers, self.shapes, strict=True):
        if self.context.enable_boundscheck and isinstance(indexer, arrayobj.BooleanArrayIndexer):
            fault = self.builder.icmp_signed("!=", indexer.size, length)
            message = "a mask's length does not match that of its axis"
            _refuse(self.context, self.builder, fault, IndexError, message)


def _flat_position(context: Any, builder: Any, array: Any, index: Any) -> Any:
    if context.enable_boundscheck:
        index = builder.select(
            cgutils.is_neg_int(builder, index), builder.add(index, array.nitems), index
        )
        cgutils.do_boundscheck(context, builder, index, array.nitems)
    return index


@_around(arrayobj, "make_array_flat_cls")
def _check_flat(make_class: Any, kind: Any) -> type:
    """An index into `.flat` is checked, and counts from the end if it is negative."""

    class Checked(make_class(kind)):  # type: ignore[misc]
        def getitem(self, context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
            index = _flat_position(context, builder, array, index)
            return super().getitem(context, builder, kind, array, index)

        def setitem(
            self, context: Any, builder: Any, kind: Any, array: Any, index: Any, value: Any
        ) -> Any:
            index = _flat_position(context, builder, array, index)
            return super().setitem(context, builder, kind, array, index, value)

    return Checked
