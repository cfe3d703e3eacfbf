"""A pass of Numba's compiler that gives a user's function the arithmetic of `arithmetic.py`.

Before the function is typed, each operation becomes a call of an `Operation`. Afterwards those
that Numba gets right by itself are put back, so code on floats compiles as if nothing had happened.
"""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.errors import ConstantInferenceError
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.typed_passes import NopythonTypeInference
from numba.extending import intrinsic, is_jitted

from offpac.jit.arithmetic import SYNONYMS, Function, Operation, inverse_power, is_arithmetic


def _constant(function_ir: Any, variable: Any) -> object:
    try:
        return function_ir.infer_constant(variable)
    except ConstantInferenceError:
        return None


def _has_minus_sign(function_ir: Any, variable: Any) -> bool:
    value, source = _constant(function_ir, variable), guard(get_definition, function_ir, variable)
    is_negation = isinstance(source, ir.Expr) and source.op == "unary" and source.fn is operator.neg
    return is_negation or (isinstance(value, int) and value < 0)


def _operation_in(function_ir: Any, value: Any) -> tuple[Function, list[Any]] | None:
    """The function and the operands of an expression, if it is arithmetic."""
    function: Any
    match getattr(value, "op", None):
        case "binop" | "inplace_binop":
            function, operands = value.fn, [value.lhs, value.rhs]
        case "unary":
            function, operands = value.fn, [value.value]
        case "call" if value.args and not value.vararg:
            function, operands = _constant(function_ir, value.func), [*value.args]
            if value.kws and function not in (round, sum):  # whose only keyword can follow as it is
                return None
            operands += [operand for _, operand in value.kws]
        case _:
            return None
    if isinstance(function, type) and issubclass(function, np.integer):
        return function, operands
    if not is_arithmetic(function):
        return None
    is_power = SYNONYMS.get(function, function) is operator.pow
    if is_power and _has_minus_sign(function_ir, operands[-1]):
        return inverse_power, operands
    return function, operands


def _as_intrinsic(operation: Operation) -> Any:
    def typer(typing: Any, *kinds: Any) -> Any:
        result, generate = operation.typed(typing, kinds)

        def unpacking(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            assert generate is not None
            return generate(context, builder, kinds, cgutils.unpack_tuple(builder, args[0]))

        return result(types.StarArgTuple.from_types(kinds)), unpacking

    typer.__name__ = operation.function.__name__  # for Numba's messages
    return intrinsic(prefer_literal=True)(typer)


@register_pass(mutates_CFG=True, analysis_only=False)
class PythonsArithmetic(NopythonTypeInference):  # type: ignore[misc]
    """Takes the place of Numba's type inference."""

    _name = "offpac_pythons_arithmetic"

    def run_pass(self, state: Any) -> bool:
        replaced: list[tuple[Any, Any, Operation]] = []
        for block in state.func_ir.blocks.values():
            statements, block.body = block.body, []
            for statement in statements:
                replaced += _rewrite(state, block, statement)
                block.append(statement)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        state.typingctx.refresh()  # to learn of the new intrinsics
        super().run_pass(state)
        for statement, original, operation in replaced:
            kinds = tuple(state.typemap[operand.name] for operand in statement.value.args)
            if operation.typed(state.typingctx, kinds)[1] is None:
                _put_back(state, statement, original)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


def _rewrite(state: Any, block: Any, statement: Any) -> list[tuple[Any, Any, Operation]]:
    """Add to a block what a statement needs. Returns it, if changed, with its old expression."""
    place, value = statement.loc, getattr(statement, "value", None)

    def assigned(value: Any) -> Any:
        variable = block.scope.redefine("$arithmetic", place)
        block.append(ir.Assign(value, variable, place))
        return variable

    def call(function: Function, operands: Sequence[Any]) -> tuple[Any, Operation]:
        operation = Operation(function, f"{Path(place.filename).name}, line {place.line}")
        callee = assigned(ir.Global("operation", _as_intrinsic(operation), place))
        return ir.Expr.call(callee, operands, (), place), operation

    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        assigned(call(operator.setitem, [statement.target, value])[0])
    elif isinstance(value, ir.Global) and is_jitted(value.value):
        if not value.value.targetoptions.get("forceinline"):  # Numba made it of an inner function
            value.value = state.as_helper(value.value.py_func)
    elif isinstance(statement, ir.Assign) and (found := _operation_in(state.func_ir, value)):
        statement.value, operation = call(*found)
        return [(statement, value, operation)]
    return []


def _put_back(state: Any, statement: Any, original: Any) -> None:
    typing, kinds = state.typingctx, state.typemap
    operands = tuple(kinds[operand.name] for operand in statement.value.args)
    is_call = original.op == "call"
    callee = kinds[original.func.name] if is_call else typing.resolve_value_type(original.fn)
    keywords = {name: kinds[item.name] for name, item in original.kws} if is_call else {}
    positional = operands[: len(operands) - len(keywords)]
    state.calltypes[original] = typing.resolve_function_type(callee, positional, keywords)
    statement.value = original
