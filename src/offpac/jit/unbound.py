"""A pass that refuses a variable that has no value yet. Numba would read it as 0."""

from typing import Any

from numba import types
from numba.core import analysis, cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.extending import intrinsic


def _requirement(name: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with cgutils.if_unlikely(builder, builder.not_(args[0])):
            message = f"{name.partition('.')[0]!r} is read before it has a value"
            context.call_conv.return_user_exc(builder, UnboundLocalError, (message,))
        return context.get_dummy_value()

    return intrinsic(lambda _, is_set: (types.none(types.boolean), generate))


def _reads(statement: Any) -> set[str]:
    if not isinstance(statement, ir.Assign):
        return {variable.name for variable in statement.list_vars()}
    value = statement.value
    if isinstance(value, ir.Var):  # a comprehension puts a variable aside, whether set or not
        return set() if statement.target.is_temp else {value.name}
    return {v.name for v in value.list_vars()} if isinstance(value, ir.Expr) else set()


def _read_before_set(blocks: dict[int, Any]) -> list[str]:
    """The user's variables that some path from the start reads without having set them."""
    uses = analysis.compute_use_defs(blocks)
    needed = {label: set(names) for label, names in uses.usemap.items()}
    waiting = True
    while waiting:
        waiting = False
        for label in sorted(blocks, reverse=True):
            for target in blocks[label].terminator.get_targets():
                more = needed[target] - uses.defmap[label] - needed[label]
                needed[label] |= more
                waiting |= bool(more)
    return sorted(name for name in needed[min(blocks)] if not name.startswith("$"))


@register_pass(mutates_CFG=False, analysis_only=False)
class RefuseUnbound(FunctionPass):  # type: ignore[misc]
    """Gives a flag to each variable that some path reads before it is set."""

    _name = "offpac_refuse_unbound"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        first, doubtful = blocks[min(blocks)], _read_before_set(blocks)
        flags = {name: first.scope.redefine("$is_set", first.loc) for name in doubtful}
        for block in blocks.values() if flags else ():
            statements, block.body = block.body, []
            for statement in statements:
                place = statement.loc
                for name in sorted(_reads(statement) & flags.keys()):
                    test, nothing = (block.scope.redefine("$unbound", place) for _ in range(2))
                    block.append(
                        ir.Assign(ir.Global("is_set", _requirement(name), place), test, place)
                    )
                    block.append(
                        ir.Assign(ir.Expr.call(test, [flags[name]], (), place), nothing, place)
                    )
                block.append(statement)
                if isinstance(statement, ir.Assign) and statement.target.name in flags:
                    block.append(
                        ir.Assign(ir.Const(True, place), flags[statement.target.name], place)
                    )
        for flag in flags.values():
            first.prepend(ir.Assign(ir.Const(False, first.loc), flag, first.loc))
        state.func_ir._definitions = build_definitions(blocks)
        return bool(flags)
