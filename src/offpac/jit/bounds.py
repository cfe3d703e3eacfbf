"""The checks that NumPy makes, and that Numba's `boundscheck` leaves out.

Without them an index into `.flat` or an `out=` that is too short writes outside its array, and
`row += other` or `row[mask]` accepts any length. They apply only to code that has `boundscheck`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUTargetOptions
from numba.np import arrayobj, npyimpl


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
    flags.inherit_if_not_set("boundscheck")
    finalize(self, flags, options)


@_around(npyimpl, "numpy_ufunc_kernel")
def _check_output(
    kernel: Any, context: Any, builder: Any, signature: Any, args: Any, ufunc: Any, inner: Any
) -> Any:
    """The operands of `a += b`, or of a function with `out`, must broadcast to the output."""
    if context.enable_boundscheck and len(args) > ufunc.nin:
        shapes = [
            cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape)
            if isinstance(kind, types.Array)
            else []
            for kind, value in zip(signature.args, args, strict=True)
        ]
        fault, output = cgutils.false_bit, shapes[ufunc.nin]
        for position, shape in enumerate(shapes):
            for given, wanted in zip(shape[::-1], output[::-1], strict=False):
                differs = builder.icmp_signed("!=", given, wanted)
                if position < ufunc.nin:
                    differs = builder.and_(differs, builder.icmp_signed("!=", given, given.type(1)))
                fault = builder.or_(fault, differs)
        message = "an array's shape does not match that of the array that takes the result"
        _refuse(context, builder, fault, ValueError, message)
    return kernel(context, builder, signature, args, ufunc, inner)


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
