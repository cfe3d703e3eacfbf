"""Python's arithmetic for users' compiled code: an operation gives Python's number, or raises.

Numba computes as C does, and NumPy in each number's own type. In users' code:

- A flag, or an integer of any width, counts as Python's `int`. Where that would raise, or would
  need more than 64 bits, or does not fit the array that it is stored in, an error names the line.
- A float of any width counts as a 64-bit float, which gives an infinity or NaN rather than raising.
  That is how a run that diverges is found.
- Whole arrays follow NumPy, except that integer results are worked out entry by entry as above.

Each operation widens its operands, tests them against `_FAULTS`, and leaves the rest to Numba.
`operations.py` puts that into a function, and `plain.py` has the same rules for uncompiled code.
"""

import math
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np import npyimpl

from offpac.errors import InputError
from offpac.jit.intrinsics import fma
from offpac.jit.lanes import element_of, is_number, lane_bits, widened, width_of

Function = Callable[..., Any]
Generator = Callable[[Any, Any, Any, Any], Any]  # of code, from context, builder, types and values
INVERTED_FLAG = "`~` of a flag is -1 or -2 in Python. Write `not`."

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
_BITWISE = (operator.and_, operator.or_, operator.xor)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc)
IN_PLACE: dict[Function, Function] = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in (*_BINARY, "and_", "or_", "xor")
}
SYNONYMS: dict[Function, Function] = {
    pow: operator.pow,
    np.power: operator.pow,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.negative: operator.neg,
    np.invert: operator.invert,
    np.abs: abs,
}
_OTHERS = (operator.neg, operator.pos, operator.invert, abs, min, max, divmod, sum, float)
_FUNCTIONS = {*IN_PLACE, *IN_PLACE.values(), *SYNONYMS, *_COMPARISONS, *_ROUNDINGS, *_OTHERS}


def is_arithmetic(value: object) -> bool:
    """Whether this is an operator, or a function of numbers from Python, `math` or NumPy."""
    if isinstance(value, np.ufunc):
        return value.signature is None  # unlike `matmul`
    is_built_in = isinstance(value, type(abs)) or value is int or value is float
    return is_built_in and (value in _FUNCTIONS or value.__module__ == "math")


# The tests have no branches, so that they compile for lanes too.
_MOST, _LEAST = 2**63 - 1, -(2**63)
_NEARLY_MOST = 2.0**63 * (1 - 2.0**-40)  # which leaves room for the rounding of a float's estimate


def _sum_overflows(a: int, b: int) -> bool:
    return (a > _MOST - max(b, 0)) | (a < _LEAST - min(b, 0))


def _difference_overflows(a: int, b: int) -> bool:
    return (a > _MOST + min(b, 0)) | (a < _LEAST + max(b, 0))


def _product_overflows(a: int, b: int) -> bool:
    return abs(float(a) * float(b)) > _NEARLY_MOST


def _quotient_overflows(a: int, b: int) -> bool:
    return (a == _LEAST) & (b == -1)


def _power_overflows(a: int, b: int) -> bool:
    return abs(float(a) ** b) > _NEARLY_MOST


def _shift_overflows(a: int, b: int) -> bool:
    return ((a << min(b, 63)) >> min(b, 63) != a) | ((b > 63) & (a != 0))


def _negation_overflows(a: int) -> bool:
    return a == _LEAST


def _total_overflows(items: list[int], start: int) -> bool:
    total = float(start)
    for item in items:
        total += item
    return abs(total) > _NEARLY_MOST


def _has_zero_divisor(a: float, b: int) -> bool:
    return b == 0


def _has_negative_count(a: int, b: int) -> bool:
    return b < 0


def _inverts_zero(a: int, b: int) -> bool:
    return (a == 0) & (b < 0)


def _power_is_rounded(a: int, b: int) -> bool:
    return abs(float(a) ** b) > 2.0**53


def _is_negative(a: int) -> bool:
    return a < 0


def _is_outside(a: int, least: int, most: int) -> bool:
    return (a < least) | (a > most)


def _has_no_integer(x: float) -> bool:
    return not abs(x) < 2.0**63


def inverse_power(a: int, b: int) -> float:
    """`a ** b` where `b` is written with a minus sign, so that the result is typed as a float."""
    return float(float(a) ** float(b))


def _shift_right(a: int, b: int) -> int:
    return a >> min(b, 63)


def _round_to(x: float, digits: int) -> float:
    """Scaling may round to a tie. The part that it dropped then says which side `x` is on."""
    scale = 10.0 ** abs(digits)
    scaled = x * scale if digits >= 0 else x / scale
    if not abs(scaled) < 2.0**53:
        return x
    dropped = fma(x, scale, -scaled) if digits >= 0 else fma(-scaled, scale, x)
    is_tie = abs(scaled - np.trunc(scaled)) == 0.5
    whole = np.rint(scaled + 0.5 * np.sign(dropped) if is_tie else scaled)
    return float(whole / scale if digits >= 0 else whole * scale if whole else whole)


_TOO_LARGE = "An integer needs more than 64 bits. Use floats, as in `float(n) ** 5`."
_BY_ZERO = "A number is divided by the integer 0."
_NEGATIVE_SHIFT = "A shift's count is negative."
_NEGATIVE_POWER = "An integer has a negative power. Make it a float, as in `2.0 ** n`."
_NO_INTEGER = "A float that is NaN, infinite or over 9e18 is made an integer."
# What is wrong with integer operands, in the order in which it is tested.
_FAULTS: dict[Function, dict[Function, str]] = {
    operator.add: {_sum_overflows: _TOO_LARGE},
    operator.sub: {_difference_overflows: _TOO_LARGE},
    operator.mul: {_product_overflows: _TOO_LARGE},
    operator.floordiv: {_quotient_overflows: _TOO_LARGE},
    divmod: {_quotient_overflows: _TOO_LARGE},
    operator.mod: {},
    operator.pow: {_has_negative_count: _NEGATIVE_POWER, _power_overflows: _TOO_LARGE},
    inverse_power: {_inverts_zero: "0 has a negative power.", _power_is_rounded: _TOO_LARGE},
    operator.lshift: {_has_negative_count: _NEGATIVE_SHIFT, _shift_overflows: _TOO_LARGE},
    operator.rshift: {_has_negative_count: _NEGATIVE_SHIFT},
    operator.neg: {_negation_overflows: _TOO_LARGE},
    abs: {_negation_overflows: _TOO_LARGE},
}
_POWERS = (operator.pow, inverse_power)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)
CAN_WRAP = frozenset(_FAULTS) - {divmod}


class OperandError(Exception):
    """An operation is refused for its types. It is not Numba's error, so Numba lets it pass."""


def _entry(kind: Any) -> Any:
    """The type of one lane or one entry."""
    return kind.dtype if isinstance(kind, types.Array) else element_of(kind)


def _is_whole(kind: Any) -> bool:
    return isinstance(_entry(kind), types.Integer | types.Boolean)


def _like(kind: Any, element: Any) -> Any:
    return widened(element, width_of(kind))


def _numbas(typing: Any, function: Function, kinds: Any) -> tuple[Any, Generator]:
    """The result's type and the code that Numba has for a function."""
    callee = typing.resolve_value_type(function)
    call = typing.resolve_function_type(callee, tuple(kinds), {})

    def generate(context: Any, builder: Any, given: Any, values: Any) -> Any:
        wanted = call.args[0] if len(call.args) < len(given) else call.args  # *args
        values = [context.cast(builder, *each) for each in zip(values, given, wanted, strict=True)]
        if len(call.args) < len(given):
            values = [context.make_tuple(builder, wanted, values)]
        return context.get_function(callee, call)(builder, values)

    return call.return_type, generate


def _pythons(function: Function, result: Any) -> tuple[Any, Generator]:
    """The same for a function of this module."""
    return result, lambda context, builder, given, values: context.compile_internal(
        builder, function, result(*given), values
    )


def _widest(function: Function, element: Any, whole: bool, flags: bool) -> Any:
    """The type in which an operand is used, given whether all are integers, or all flags."""
    if flags and function in (*_BITWISE, *_COMPARISONS, min, max):
        return element
    if function is float or (not whole and (element == types.uint64 or function in _POWERS)):
        return types.float64
    return types.int64 if _is_whole(element) else types.float64


def _computation(typing: Any, function: Function, kinds: Any, whole: bool) -> tuple[Any, Generator]:
    """The result's type and its code, for operands that are wide and have no fault."""
    if function is round and len(kinds) == 2 and width_of(*kinds) == 1:
        return _pythons(_round_to, types.float64)
    if function in _ROUNDINGS and whole and len(kinds) == 1:
        return kinds[0], lambda context, builder, given, values: values[0]
    if function is operator.rshift and whole:
        return _pythons(_shift_right, kinds[0])
    if function is inverse_power and whole:
        return _pythons(inverse_power, _like(kinds[0], types.float64))
    return _numbas(typing, operator.pow if function is inverse_power else function, kinds)


class Operation(NamedTuple):
    """An operator or a function, at a place in a user's file."""

    function: Function
    place: str

    def typed(self, typing: Any, kinds: tuple[Any, ...]) -> tuple[Any, Generator | None]:
        """The result's type and its code. There is no code where Numba's own will do."""
        function = IN_PLACE.get(self.function) or SYNONYMS.get(self.function, self.function)
        inner = [kind.type if isinstance(kind, types.Optional) else kind for kind in kinds]
        inner = [types.unliteral(kind) for kind in inner]
        if isinstance(self.function, np.ufunc) and len(kinds) != self.function.nin:  # it has `out`
            return _numbas(typing, self.function, kinds)[0], None
        if function is operator.setitem:
            return types.none, self._storing(typing, *inner)
        by_products = function is operator.pow and isinstance(kinds[-1], types.IntegerLiteral)
        if by_products and _entry(inner[0]) == types.float64:  # as in x**2
            return _numbas(typing, self.function, kinds)[0], None
        if all(map(is_number, inner)) and function is not sum:
            return self._on_numbers(typing, function, inner)
        has_integers = any(isinstance(_entry(kind), types.Integer) for kind in inner)
        whole, array = all(map(_is_whole, inner)), isinstance(inner[0], types.Array)
        into_integers = (
            self.function in IN_PLACE and array and inner[0].dtype in types.integer_domain
        )
        if (function in CAN_WRAP and has_integers and whole) or (into_integers and not whole):
            return self._on_arrays(typing, function, inner)
        named = operator.pow if function is inverse_power else self.function
        result, own = _numbas(typing, named, kinds)
        if (
            function is sum
            and isinstance(result, types.Integer)
            and isinstance(kinds[0], types.IterableType)
        ):
            return result, self._totalling(typing, kinds)
        if whole and _entry(result) == types.float32:  # as for the logarithms of bytes
            return self._on_arrays(typing, function, inner)
        if not isinstance(result, types.Array) or not _is_whole(result):
            return result, None
        # Left to itself, Numba joins operations on arrays into a loop that skips their own types.
        return result, None if function in _COMPARISONS else own

    def _on_numbers(self, typing: Any, function: Function, kinds: Any) -> tuple[Any, Any]:
        flags = all(_entry(kind) == types.boolean for kind in kinds)
        if flags and function is operator.invert:
            raise OperandError(f"{self.place}: {INVERTED_FLAG}")
        if isinstance(function, type) and issubclass(function, np.integer):
            return self._narrowing(typing, kinds[0], typing.resolve_value_type(function).dtype)
        whole = all(map(_is_whole, kinds))
        elements = [_widest(function, _entry(kind), whole, flags) for kind in kinds]
        wide = [widened(element, width_of(*kinds)) for element in elements]
        faults = _FAULTS.get(function, {}) if whole else {}
        if function in _DIVISIONS and _is_whole(kinds[1]):
            faults = {_has_zero_divisor: _BY_ZERO} | faults
        if function in _ROUNDINGS and not whole and len(kinds) == 1:
            faults = {_has_no_integer: _NO_INTEGER}
        result, compute = _computation(typing, function, wide, whole)
        if not (faults or whole or function is round) and elements == [*map(_entry, kinds)]:
            return result, None

        def generate(context: Any, builder: Any, given: Any, values: Any) -> Any:
            each = zip(values, given, wide, strict=True)
            values = [self._widen(context, builder, *operand) for operand in each]
            for test, message in faults.items():
                self._require_no(context, builder, test, message, wide, values)
            return compute(context, builder, wide, values)

        return result, generate

    def _on_arrays(self, typing: Any, function: Function, kinds: Any) -> tuple[Any, Generator]:
        entries = [_entry(kind) for kind in kinds]
        entry, compute = self._on_numbers(typing, function, entries)
        if self.function not in IN_PLACE or not isinstance(kinds[0], types.Array):
            ndim = max(getattr(kind, "ndim", 0) for kind in kinds)
            return _each_entry(compute, types.Array(entry, ndim, "C"), entries)
        if not (isinstance(entries[0], types.Integer) and _is_whole(entry) and kinds[0].mutable):
            raise OperandError(f"{self.place}: This array cannot take the result in place.")
        _, narrow = self._narrowing(typing, entry, entries[0])

        def update(context: Any, builder: Any, given: Any, values: Any) -> Any:
            return narrow(context, builder, [entry], [compute(context, builder, given, values)])

        _, loop = _each_entry(update, kinds[0], entries)
        return kinds[0], lambda context, builder, given, values: loop(
            context, builder, [*given, given[0]], [*values, values[0]]
        )

    def _storing(self, typing: Any, target: Any, value: Any) -> Generator:
        """Code that only tests a value, before `target[...] = value`."""
        entry = target.dtype if isinstance(target, types.Array) else getattr(target, "element", 0)
        is_array = isinstance(value, types.Array)
        if not isinstance(entry, types.Integer) or not is_number(_entry(value)):
            return lambda context, *_: context.get_dummy_value()
        result, narrow = self._narrowing(typing, value.dtype if is_array else value, entry)
        if is_array:
            result, narrow = _each_entry(narrow, types.Array(entry, value.ndim, "C"), [value.dtype])

        def generate(context: Any, builder: Any, given: Any, values: Any) -> Any:
            narrowed = narrow(context, builder, given[1:], values[1:])
            if is_array:
                context.nrt.decref(builder, result, narrowed)
            return context.get_dummy_value()

        return generate

    def _narrowing(self, typing: Any, kind: Any, entry: Any) -> tuple[Any, Generator]:
        """The conversion of a number to a type of integer."""
        whole, as_whole = self._on_numbers(typing, int, [kind])
        limits, result = (entry.minval, min(entry.maxval, _MOST)), _like(kind, entry)

        def generate(context: Any, builder: Any, given: Any, values: Any) -> Any:
            if kind == result:
                return context.cast(builder, values[0], given[0], result)
            value = as_whole(context, builder, given, values)
            bounds = [context.get_constant(types.int64, limit) for limit in limits]
            message, kinds = f"A number does not fit in {entry}.", [whole, *[types.int64] * 2]
            self._require_no(context, builder, _is_outside, message, kinds, [value, *bounds])
            return context.cast(builder, value, whole, result)

        return result, generate

    def _totalling(self, typing: Any, kinds: Any) -> Generator:
        """The code of `sum`, whose start may be left out."""
        kinds = [*kinds, types.int64][:2]
        _, total = _numbas(typing, sum, kinds)

        def generate(context: Any, builder: Any, given: Any, values: Any) -> Any:
            values = [*values, context.get_constant(types.int64, 0)][:2]
            self._require_no(context, builder, _total_overflows, _TOO_LARGE, kinds, values)
            return total(context, builder, kinds, values)

        return generate

    def _widen(self, context: Any, builder: Any, value: Any, kind: Any, wide: Any) -> Any:
        value = context.cast(builder, value, kind, wide)
        if _entry(kind) == types.uint64 and _is_whole(wide):
            self._require_no(context, builder, _is_negative, _TOO_LARGE, [wide], [value])
        return value

    def _require_no(
        self, context: Any, builder: Any, fault: Function, message: str, kinds: Any, values: Any
    ) -> None:
        flags = widened(types.boolean, width_of(*kinds))
        bits = lane_bits(builder, context.compile_internal(builder, fault, flags(*kinds), values))
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", bits, bits.type(0))):
            context.call_conv.return_user_exc(builder, InputError, (message,))


def _each_entry(compute: Generator, result: Any, entries: Any) -> tuple[Any, Generator]:
    """Code for numbers as a loop over arrays, which broadcast. A further one takes the result."""

    def kernel(context: Any, builder: Any, signature: Any) -> SimpleNamespace:
        return SimpleNamespace(generate=lambda *values: compute(context, builder, entries, values))

    ufunc = SimpleNamespace(nin=len(entries), nout=1)
    return result, lambda context, builder, given, values: npyimpl.numpy_ufunc_kernel(
        context, builder, result(*given), values, ufunc, kernel
    )
