"""A short way through the compiler for our own functions: each is written into its caller.

Numba takes every function through some twenty passes and an LLVM module of its own, for each set
of argument types, and the loop has eighty functions. Here a function's bytecode is read once. For
each set of types, one walk finds its variables' types, following only the branches that constants
leave open. Another generates its code wherever it is called.

That covers numbers, tuples, arrays, loops, calls and errors with fixed messages. A function with
anything else, such as a list or a new array, goes to Numba as usual, as does one with a mistake.
"""

import functools
import logging
import operator
import types as pytypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite.ir import InsertValue
from numba import types
from numba.core import ir
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.callconv import create_error_model
from numba.core.compiler import Flags
from numba.core.errors import NumbaError
from numba.core.interpreter import Interpreter
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.ssa import reconstruct_ssa
from numba.core.targetconfig import ConfigStack
from numba.extending import models, register_model

from offpac.jit import expressions
from offpac.jit.expressions import BranchError, Code, UnsupportedError

_log = logging.getLogger("offpac")
_EXIT = -1  # the label of the block to which `return` leads
_RESULT = "$result"
_ERROR = types.Opaque("constant exception")
# Those of Numba's own functions that ours call are compiled with these.
_FLAGS = Flags()
_FLAGS.nrt, _FLAGS.forceinline, _FLAGS.error_model = True, True, "numpy"


class _Block(NamedTuple):
    """Statements that run in turn. For each merged variable, the one from each previous block."""

    merges: dict[str, dict[int, str]]
    statements: list[Any]
    condition: str | None
    targets: list[int]  # if the condition holds, and if not


def _form(value: Any) -> str:
    """What the right side of an assignment is, such as "call", "var" or "const"."""
    return str(value.op) if isinstance(value, ir.Expr) else type(value).__name__.lower()


def _after(blocks: dict[int, Any], label: int, seen: set[int]) -> Iterator[int]:
    """The labels that can be reached from this one, in depth-first postorder."""
    seen.add(label)
    for target in sorted(blocks[label].terminator.get_targets(), reverse=True):
        if target not in seen:
            yield from _after(blocks, target, seen)
    yield label


@functools.cache
def _blocks_of(code: pytypes.CodeType) -> dict[int, _Block]:
    """A function's blocks, each after those that must precede it. No variable is assigned twice.

    They do not depend on its globals, so all copies of the function share them.
    """
    if code.co_exceptiontable:
        raise UnsupportedError("it handles exceptions")
    cells = tuple(pytypes.CellType() for _ in code.co_freevars)
    blank = pytypes.FunctionType(code, {"__name__": __name__}, None, None, cells)
    identity = FunctionIdentity.from_function(blank)
    function = Interpreter(identity).interpret(ByteCode(identity))
    order = [*_after(function.blocks, min(function.blocks), set())][::-1]
    function.blocks = {label: function.blocks[label] for label in order}
    reconstruct_ssa(function)
    blocks, results = {}, {}
    for label in order:
        *statements, last = function.blocks[label].body
        merges = {}
        while statements and _form(getattr(statements[0], "value", None)) == "phi":
            first = statements.pop(0)
            sources = zip(first.value.incoming_blocks, first.value.incoming_values, strict=True)
            merges[first.target.name] = {k: v.name for k, v in sources if v is not ir.UNDEFINED}
        if isinstance(last, ir.Return):
            blocks[label], results[label] = (
                _Block(merges, statements, None, [_EXIT]),
                last.value.name,
            )
        elif isinstance(last, ir.Branch | ir.Jump):
            condition = last.cond.name if isinstance(last, ir.Branch) else None
            blocks[label] = _Block(
                merges, statements, condition, [*dict.fromkeys(last.get_targets())]
            )
        else:
            blocks[label] = _Block(merges, [*statements, last], None, [])
    return blocks | {_EXIT: _Block({_RESULT: results}, [], None, [])}


class _Step(NamedTuple):
    """An operation, with the variables that it reads and the one that it sets, if any."""

    target: str | None
    code: Code
    operands: Sequence[str]


class _Body:
    """A function, typed for these arguments."""

    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments
        self._blocks = _blocks_of(function.__code__)
        self._kinds: dict[str, Any] = {}
        self._constants: dict[str, Any] = {}
        self._steps: dict[int, list[_Step]] = {}  # of the blocks that can be reached
        self._targets: dict[int, list[int]] = {}
        self._walk()
        while any(map(self._merge, self._steps)):  # a loop has widened a type
            self._walk()
        if _EXIT not in self._steps:
            raise UnsupportedError("it never returns")
        self.result = self._kinds[_RESULT]

    def _walk(self) -> None:
        reached = {next(iter(self._blocks))}
        self._constants.clear()
        for label, block in self._blocks.items():
            if label in reached:
                self._merge(label)
                self._steps[label] = [step for s in block.statements for step in self._read(s)]
                targets = block.targets
                if len(targets) == 2 and block.condition in self._constants:
                    targets = [targets[not self._constants[block.condition]]]
                self._targets[label] = targets
                reached.update(targets)

    def _merge(self, label: int) -> bool:
        """Give the block's merged variables types that hold all their values. Did any change?"""
        changed, unify = False, cpu_target.typing_context.unify_pairs
        for name, sources in self._blocks[label].merges.items():
            old = kind = self._kinds.get(name)
            for source, variable in sources.items():
                if label in self._targets.get(source, ()):
                    given = self._kind(variable)
                    kind = given if kind is None else unify(kind, given)
                    if kind is None:
                        raise UnsupportedError(f"{name} has two types")
            if kind is not None:
                order = list(self._blocks).index
                in_loop = any(order(source) >= order(label) for source in sources)
                self._kinds[name] = kind = types.unliteral(kind) if in_loop else kind
                changed |= kind != old
        return changed

    def _kind(self, name: str) -> Any:
        if name not in self._kinds:
            raise UnsupportedError(f"{name} has no value")
        return self._kinds[name]

    def _read(self, statement: Any) -> Iterator[_Step]:
        """The steps of a statement. A constant needs none."""
        match statement:
            case ir.Assign(target=target, value=value):
                yield from self._assign(target.name, value)
            case ir.SetItem(target=target, index=index, value=value):
                operands = [target.name, index.name, value.name]
                kinds = tuple(map(self._kind, operands))
                yield _Step(None, expressions.operation(operator.setitem, kinds), operands)
            case ir.SetAttr(target=target, attr=name, value=value):
                code = expressions.setting(self._kind(target.name), name, self._kind(value.name))
                yield _Step(None, code, [target.name, value.name])
            case ir.Raise(exception=ir.Var(name=name)) if self._kind(name) == _ERROR:
                yield _Step(None, expressions.raising(self._constants[name]), [])
            case _:
                raise UnsupportedError(str(statement))

    def _assign(self, name: str, value: Any) -> Iterator[_Step]:
        for constant in self._constant(value):
            self._constants[name], self._kinds[name] = constant, _type_of(constant)
            return
        spread = []
        if _form(value) == "call" and value.vararg:
            whole = self._kind(value.vararg.name)
            if not isinstance(whole, types.BaseTuple):
                raise UnsupportedError(str(value))
            for place, kind in enumerate(whole):
                spread.append(f"{name}[{place}]")
                self._kinds[spread[-1]] = kind
                yield _Step(spread[-1], expressions.item(whole, place), [value.vararg.name])
        code, operands = self._expression(value, spread)
        self._kinds[name] = code.kind
        yield _Step(name, code, operands)

    def _constant(self, value: Any) -> Iterator[object]:
        """The value of an expression, if it is known now."""
        known = self._constants
        match _form(value):
            case "const":
                yield value.value
            case "global":
                yield self._function.__globals__.get(value.name, value.value)
            case "freevar":
                yield self._function.__closure__[value.index].cell_contents
            case "arg" if isinstance(self._arguments[value.index], types.Omitted):
                yield self._arguments[value.index].value
            case "var" if value.name in known:
                yield known[value.name]
            case "getattr" if hasattr(owner := known.get(value.value.name), value.attr):
                is_field = value.attr in getattr(owner, "_fields", ())
                if is_field or isinstance(owner, pytypes.ModuleType):
                    yield getattr(owner, value.attr)
            case "getitem" if type(owner := known.get(value.value.name)) is tuple:
                if type(place := known.get(value.index.name)) is int and 0 <= place < len(owner):
                    yield owner[place]
            case "unary" if value.fn is operator.not_:
                yield from (not truth for truth in self._truth(value.value.name))
            case "call" if known.get(value.func.name) is bool and len(value.args) == 1:
                yield from self._truth(value.args[0].name)
            case "call" if isinstance(self._kind(value.func.name), types.ExceptionClass):
                if not (value.kws or value.vararg) and all(v.name in known for v in value.args):
                    yield known[value.func.name](*(known[v.name] for v in value.args))
            case "binop" if value.fn in (operator.is_, operator.is_not):
                kinds = self._kind(value.lhs.name), self._kind(value.rhs.name)
                if types.none in kinds and not any(isinstance(k, types.Optional) for k in kinds):
                    yield value.fn(*kinds)

    def _truth(self, name: str) -> Iterator[bool]:
        if isinstance(self._kind(name), types.BooleanLiteral | types.IntegerLiteral):
            yield bool(self._kinds[name].literal_value)

    def _expression(self, value: Any, spread: list[str]) -> tuple[Code, list[str]]:
        """The code of an expression, and its operands. `spread` are those of a call's `*args`."""
        kind = self._kind

        def applied(function: object, *variables: Any) -> tuple[Code, list[str]]:
            operands = [variable.name for variable in variables]
            return expressions.operation(function, tuple(map(kind, operands))), operands

        def of(variable: Any, make: Callable[..., Code], *more: object) -> tuple[Code, list[str]]:
            return make(kind(variable.name), *more), [variable.name]

        match form := _form(value):
            case "arg":
                return expressions.same(self._arguments[value.index]), [str(value.index)]
            case "var":
                return of(value, expressions.same)
            case "cast":
                return of(value.value, expressions.same)
            case "binop":
                return applied(value.fn, value.lhs, value.rhs)
            case "inplace_binop" if not kind(value.lhs.name).mutable:
                return applied(value.immutable_fn, value.lhs, value.rhs)
            case "unary":
                return applied(value.fn, value.value)
            case "getitem":
                return applied(operator.getitem, value.value, value.index)
            case "getiter" | "iternext":
                return applied(form, value.value)
            case "getattr":
                return of(value.value, expressions.attribute, value.attr)
            case "pair_first" | "pair_second":
                return of(value.value, expressions.item, int(form == "pair_second"))
            case "exhaust_iter":
                return of(value.value, expressions.unpacked, value.count)
            case "static_getitem":  # only unpacking makes it
                return of(value.value, expressions.item, value.index)
            case "build_tuple":
                operands = [variable.name for variable in value.items]
                return expressions.tuple_of([*map(kind, operands)]), operands
            case "call" if self._constants.get(value.func.name) is bool and len(value.args) == 1:
                return of(value.args[0], expressions.truth)
            case "call" if value.varkwarg is None:
                keywords = {name: variable.name for name, variable in value.kws}
                operands = [
                    *(variable.name for variable in value.args),
                    *spread,
                    *keywords.values(),
                ]
                kinds = tuple(map(kind, operands))
                code = expressions.call(kind(value.func.name), kinds, tuple(keywords))
                return code, [value.func.name, *operands]
        raise UnsupportedError(str(value))

    def lower(self, caller: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Generate the code of a call, which leaves the builder at its end."""
        _forward_members(builder)
        with ConfigStack().enter(_FLAGS):
            result = _Generator(self, caller, builder, arguments).result()
        if caller.enable_nrt:
            caller.nrt.incref(builder, self.result, result)
        return result


def _type_of(constant: Any) -> Any:
    """As Numba types a constant."""
    if isinstance(constant, Exception):
        return _ERROR
    if isinstance(constant, list | dict | set):
        raise UnsupportedError(f"a constant {type(constant).__name__}")
    if type(constant) in (bool, int, str):
        return types.literal(constant)
    try:
        kind = cpu_target.typing_context.resolve_value_type(constant)
    except ValueError as error:
        raise UnsupportedError(str(error)) from None
    return kind.copy(readonly=True) if isinstance(kind, types.Array) else kind


def _forward_members(builder: Any) -> None:
    """Have the builder take a member of a tuple from where it was put in, with no instruction."""
    if "extract_value" in vars(builder):
        return
    extract = builder.extract_value

    def forward(whole: Any, place: Any, name: str = "") -> Any:
        while isinstance(whole, InsertValue) and isinstance(place, int) and len(whole.indices) == 1:
            if whole.indices[0] == place:
                return whole.value
            whole = whole.aggregate
        return extract(whole, place, name)

    builder.extract_value = forward


def _context(caller: Any, may_allocate: bool) -> Any:
    """That of our own code, whoever calls it: it checks no indices, and divides as NumPy does."""
    context = caller.subtarget(
        enable_nrt=may_allocate,
        enable_boundscheck=False,
        error_model=create_error_model("numpy", caller),
    )
    vars(context).pop("nrt", None)  # which belongs to the caller's
    return context


class _Generator:
    """Writes a body's code at one place."""

    def __init__(self, body: _Body, caller: Any, builder: Any, arguments: Any) -> None:
        self._body, self._builder = body, builder
        self._contexts = _context(caller, False), _context(caller, True)
        self._values = {str(place): value for place, value in enumerate(arguments)}
        self._starts: dict[int, Any] = {}

    def result(self) -> Any:
        body, builder = self._body, self._builder
        for label in body._blocks:
            if label not in body._steps:
                continue
            if label in self._starts:
                builder.position_at_end(self._starts[label])
            for target, code, operands in body._steps[label]:
                context = self._contexts[code.may_allocate]
                value = code.generate(context, builder, *map(self._value, operands))
                if target:
                    self._values[target] = context.get_dummy_value() if value is None else value
            self._leave(label)
        return self._values[_RESULT]

    def _value(self, name: str) -> Any:
        if name not in self._body._constants:
            return self._values[name]
        kind, context = self._body._kinds[name], self._contexts[False]
        if isinstance(kind, types.Callable | types.Module) and isinstance(kind, types.Dummy):
            return context.get_dummy_value()
        return context.get_constant_generic(self._builder, kind, self._body._constants[name])

    def _leave(self, label: int) -> None:
        builder, targets = self._builder, self._body._targets[label]
        ways = [builder.block]
        if len(targets) == 2:
            ways = [builder.append_basic_block() for _ in targets]
            builder.cbranch(self._value(str(self._body._blocks[label].condition)), *ways)
        for way, target in zip(ways, targets, strict=False):
            builder.position_at_end(way)
            self._jump(label, target)

    def _jump(self, label: int, target: int) -> None:
        body, builder, context = self._body, self._builder, self._contexts[False]
        given = {}
        for name, sources in body._blocks[target].merges.items():
            if label in sources:
                kinds = body._kinds[sources[label]], body._kinds[name]
                given[name] = context.cast(builder, self._value(sources[label]), *kinds)
            elif name in body._kinds:  # it has no value on this way
                given[name] = context.get_constant_null(body._kinds[name])
        end = builder.block
        if sum(target in targets for targets in body._targets.values()) == 1:
            self._starts[target] = end
            self._values |= given
            return
        is_new = target not in self._starts
        if is_new:
            self._starts[target] = builder.append_basic_block()
        builder.branch(self._starts[target])
        builder.position_at_end(self._starts[target])
        for name, value in given.items():
            if is_new:
                self._values[name] = builder.phi(value.type)
            self._values[name].add_incoming(value, end)


class Inlined(CPUDispatcher):  # type: ignore[misc]
    """A function that only compiled code calls."""

    @functools.cached_property
    def bodies(self) -> dict[tuple[Any, ...], _Body | None]:
        """By the types of the arguments. None is for those that are left to Numba."""
        return {}

    @property
    def _numba_type_(self) -> Any:
        return _InlinedType(self)

    def body_for(self, arguments: tuple[Any, ...]) -> _Body | None:
        if arguments not in self.bodies:
            self.bodies[arguments] = None  # for a call of itself
            try:
                with ConfigStack().enter(_FLAGS):
                    self.bodies[arguments] = body = _Body(self.py_func, arguments)
                cpu_target.target_context.insert_func_defn([(body.lower, body, arguments)])
            except BaseException as error:
                if isinstance(error, BranchError) or not isinstance(error, NumbaError):
                    del self.bodies[arguments]
                    raise
                _log.debug("%s is left to Numba: %s", self.py_func.__code__.co_qualname, error)
        return self.bodies[arguments]


class _InlinedType(types.Dispatcher):  # type: ignore[misc]
    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        parameters, arguments = self.dispatcher.fold_argument_types(args, keywords)
        body = self.dispatcher.body_for(tuple(arguments))
        if body is None:
            return super().get_call_type(context, args, keywords)
        return body.result(*arguments).replace(pysig=parameters)

    def is_inlined(self, signature: Any) -> bool:
        return self.dispatcher.bodies.get(signature.args) is not None

    def get_impl_key(self, signature: Any) -> Any:
        return self.dispatcher.bodies.get(signature.args) or super().get_impl_key(signature)


register_model(_InlinedType)(models.OpaqueModel)
