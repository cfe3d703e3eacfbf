"""`Lanes`: a number for each of several runs, held in one vector.

Code that is written for scalars compiles for lanes as it stands. An operation is typed as Numba
types it for scalars. It then becomes a vector instruction that gives the same bits, or else
Numba's scalar code for each lane in turn. A scalar counts as the same number in every lane.

Lanes have no truth value, so code that branches on them does not compile: see `lanewise.py`.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

INDEX = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"lanes({element} x {width})")

    def unify(self, context: Any, other: Any) -> Any:
        if not is_number(other):
            return None
        element = context.unify_pairs(self.element, element_of(other))
        return Lanes(element, self.width) if is_number(element) else None


def is_number(kind: Any) -> bool:
    return isinstance(kind, Lanes | types.Integer | types.Float | types.Boolean)


def element_of(kind: Any) -> Any:
    """The type of one lane."""
    return kind.element if isinstance(kind, Lanes) else types.unliteral(kind)


def width_of(*kinds: Any) -> int:
    return max(getattr(kind, "width", 1) for kind in kinds)


def widened(element: Any, width: int) -> Any:
    """The type of `width` such numbers. One lane is a plain scalar."""
    return element if width == 1 else Lanes(element, width)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    """In a container the vector is packed, since Numba's allocator would not align it."""

    def __init__(self, manager: Any, kind: Lanes) -> None:
        vector = ir.VectorType(manager[kind.element].get_value_type(), kind.width)
        super().__init__(manager, kind, vector)

    def get_data_type(self) -> Any:
        return ir.LiteralStructType([self.be_type], packed=True)

    def as_data(self, builder: Any, value: Any) -> Any:
        return builder.insert_value(self.get_data_type()(ir.Undefined), value, 0)

    def from_data(self, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, 0)

    get_return_type, as_return, from_return = get_data_type, as_data, from_data


def shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INDEX, len(picks))(picks))


def splat(builder: Any, value: Any, width: int) -> Any:
    """A scalar in every lane."""
    single = joined(builder, [value])
    return shuffle(builder, single, single, [0] * width)


def joined(builder: Any, values: list[Any]) -> Any:
    """The vector of these scalars."""
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INDEX(lane))
    return vector


def aggregate(builder: Any, kind: Any, members: list[Any]) -> Any:
    """The struct or the array of LLVM's that has these members."""
    whole = kind(ir.Undefined)
    for place, member in enumerate(members):
        whole = builder.insert_value(whole, member, place)
    return whole


def lane_bits(builder: Any, flags: Any) -> Any:
    """An integer with a bit for each lane's flag."""
    if isinstance(flags.type, ir.VectorType):
        return builder.bitcast(flags, ir.IntType(flags.type.count))
    return flags


def call_llvm(builder: Any, name: str, *args: Any) -> Any:
    """Call one of LLVM's functions of floats, for scalars or for vectors."""
    kind = args[0].type
    suffix = getattr(kind, "element", kind).intrinsic_name
    if isinstance(kind, ir.VectorType):
        suffix = f"v{kind.count}{suffix}"
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _broadcast(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, target.element), target.width)


@lower_cast(Lanes, Lanes)
def _convert(context: Any, builder: Any, source: Lanes, target: Lanes, value: Any) -> Any:
    old, new, kind = source.element, target.element, context.get_value_type(target)
    signed = getattr(old, "signed", False)
    if new == types.boolean:
        compare = builder.fcmp_unordered if isinstance(old, types.Float) else builder.icmp_unsigned
        return compare("!=", value, value.type(None))
    grows = old == types.boolean or new.bitwidth > old.bitwidth
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        return (builder.fpext if grows else builder.fptrunc)(value, kind)
    if isinstance(old, types.Float):
        return (builder.fptosi if new.signed else builder.fptoui)(value, kind)
    if isinstance(new, types.Float):
        return (builder.sitofp if signed else builder.uitofp)(value, kind)
    if grows:
        return (builder.sext if signed else builder.zext)(value, kind)
    return builder.trunc(value, kind)


_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def _compare(symbol: str, element: Any, builder: Any, left: Any, right: Any) -> Any:
    if isinstance(element, types.Float):
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if getattr(element, "signed", 0) else builder.icmp_unsigned
    return compare(symbol, left, right)


def _extreme(symbol: str, element: Any, builder: Any, *values: Any) -> Any:
    """As in Python, a later value wins only if it compares better, so a first NaN stays."""
    best = values[0]
    for value in values[1:]:
        best = builder.select(_compare(symbol, element, builder, value, best), value, best)
    return best


def instruction_for(function: object, element: Any) -> Callable[..., Any] | None:
    """What computes `function` from operands of its result's type, if a vector instruction does."""
    build = ir.IRBuilder
    known: dict[object, Callable[..., Any]] = {
        min: functools.partial(_extreme, "<", element),
        max: functools.partial(_extreme, ">", element),
        **dict.fromkeys((int, float, operator.pos), lambda builder, value: value),
    }
    if isinstance(element, types.Float):
        known |= {
            operator.add: build.fadd,
            operator.sub: build.fsub,
            operator.mul: build.fmul,
            operator.truediv: build.fdiv,
            operator.neg: build.fneg,
            abs: lambda builder, value: call_llvm(builder, "fabs", value),
            math.sqrt: lambda builder, value: call_llvm(builder, "sqrt", value),
        }
    else:
        known |= {
            operator.add: build.add,
            operator.sub: build.sub,
            operator.mul: build.mul,
            operator.and_: build.and_,
            operator.or_: build.or_,
            operator.xor: build.xor,
            operator.not_: build.not_,
            operator.lshift: build.shl,
            operator.rshift: build.ashr if getattr(element, "signed", 0) else build.lshr,
        }
    return known.get(function)


def direct_result(typing: Any, function: object, kinds: Any) -> Any:
    """The type of `min`, `max` or `int` of scalars. Numba would compile a function to find it."""
    elements = [element_of(kind) for kind in kinds]
    if function in (min, max) and len(elements) > 1:
        return typing.unify_types(*elements)
    if function is int and len(elements) == 1:
        return elements[0] if isinstance(elements[0], types.Integer) else types.intp
    return None


def _lower(function: object, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    result, elements = signature.return_type, [kind.element for kind in signature.args]
    if function in _COMPARISONS and elements[0] == elements[1]:
        return _compare(_COMPARISONS[function], elements[0], builder, *args)
    instruction = instruction_for(function, result.element)
    if instruction:
        pairs = zip(args, signature.args, strict=True)
        return instruction(builder, *(context.cast(builder, *pair, result) for pair in pairs))
    callee = context.typing_context.resolve_value_type(function)
    scalar = callee.get_call_type(context.typing_context, tuple(elements), {})
    compute = context.get_function(callee, scalar)
    lanes = ([builder.extract_element(a, INDEX(i)) for a in args] for i in range(result.width))
    return joined(builder, [compute(builder, operands) for operands in lanes])


def _extend(function: object) -> None:
    """Let a function of scalars take lanes."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, keywords: Any) -> Any:
            if keywords or not all(map(is_number, args)) or not 0 < len(args) <= 3:
                return None
            width = width_of(*args)
            if width == 1:
                return None
            if result := direct_result(self.context, function, args):
                return Lanes(result, width)(*(Lanes(element_of(kind), width) for kind in args))
            callee = self.context.resolve_value_type(function)
            scalar = callee.get_call_type(self.context, tuple(map(element_of, args)), {})
            operands = scalar.args
            if not all(map(is_number, (scalar.return_type, *operands))):
                return None
            return Lanes(scalar.return_type, width)(*(Lanes(kind, width) for kind in operands))

    infer_global(function, types.Function(type("Template", (Template,), {"key": function})))
    for count in (1, 2, 3):
        lower_builtin(function, *[Lanes] * count)(functools.partial(_lower, function))


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "xor")
_OPERATORS = (*_BINARY, *(f"i{name}" for name in _BINARY), "and_", "iand", "or_", "ior")
_MATH = ("exp", "expm1", "log", "log1p", "log2", "sqrt", "tanh", "floor", "ceil", "copysign")
_TESTS = ("isnan", "isinf", "isfinite")
for _function in (
    *_COMPARISONS,
    *(abs, min, max, int, float),
    *(getattr(operator, name) for name in (*_OPERATORS, "neg", "pos", "not_", "invert")),
    *(getattr(math, name) for name in (*_MATH, *_TESTS, "cos", "fabs")),
    *(getattr(np, name) for name in (*_MATH, *_TESTS, "abs", "sign", "minimum", "maximum")),
):
    _extend(_function)
