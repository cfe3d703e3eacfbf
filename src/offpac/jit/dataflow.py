"""Which attributes a function takes from an object, wherever it passes that object.

The bytecode is run on sets of possible values, so no source file is needed. An object is followed
through variables, tuples, closures and calls. Whatever else is done with it *loses* it, and the
caller must then assume that anything may be read. Losing is the default, so an operation that is
not listed here costs precision and never soundness.
"""

import contextlib
import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias


@dataclass(eq=False)
class Subject:
    """An object to follow, and what `follow` has found of it.

    Parameters
    ----------
    fields
        Its attributes in order, if it is a named tuple.
    owner
        An object whose methods and values it has.
    copiers
        Its methods that return an object of the same kind.

    Attributes
    ----------
    read
        The attributes that may be taken from it.
    loads
        The line of each `subject.name`, by code and name.
    lost
        A place beyond which it could not be followed.
    shown
        Whether it is printed, or open to a debugger.
    """

    fields: tuple[str, ...] = ()
    owner: object = None
    copiers: tuple[str, ...] = ()
    read: set[str] = field(default_factory=set)
    loads: dict[tuple[types.CodeType, str], int] = field(default_factory=dict)
    lost: str | None = None
    shown: bool = False


Value: TypeAlias = frozenset[object]  # all that something may be: subjects, and the kinds below
_ANYTHING: Value = frozenset(["anything"])  # but never a subject that has not been lost
_NULL: Value = frozenset(["null"])  # the interpreter's filler beside a callable


class _Known:
    """An object that exists already, such as a constant, a module or a helper."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Known) and other.item is self.item


@dataclass(frozen=True)
class _Entry:
    """An entry unpacked from a subject. It counts as read once it is used."""

    subject: Subject
    name: str


@dataclass(frozen=True)
class _Tuple:
    items: tuple[Value, ...]


@dataclass(frozen=True)
class _Slice:
    bounds: tuple[int | None, ...]


@dataclass(frozen=True)
class _Method:
    function: _Known
    receiver: object


@dataclass(frozen=True)
class _Copier:
    subject: Subject


@dataclass(frozen=True)
class _Function:
    """Code, its globals, and a key into `_Flow.cells` for each of its free variables."""

    code: types.CodeType
    scope: _Known
    cells: tuple[object, ...]


def _one(item: object) -> Value:
    return frozenset([item])


def _known(item: object) -> Value:
    return _one(_Known(item))


def _union(values: Sequence[Value]) -> Value:
    return frozenset().union(*values)


def _carries_subject(value: Value) -> bool:
    return any(
        isinstance(item, Subject | _Entry | _Copier | _Function)
        or (isinstance(item, _Method) and isinstance(item.receiver, Subject))
        or (isinstance(item, _Tuple) and any(map(_carries_subject, item.items)))
        for item in value
    )


def _items(item: object) -> tuple[Value, ...] | None:
    """The entries of a tuple, if that is what this is."""
    if isinstance(item, _Tuple):
        return item.items
    if isinstance(item, Subject) and item.fields:
        return tuple(_one(_Entry(item, name)) for name in item.fields)
    if isinstance(item, _Known) and type(item.item) is tuple:
        return tuple(map(_known, item.item))
    return None


class _Program(NamedTuple):
    instructions: list[dis.Instruction]
    position: dict[int, int]  # by offset
    handlers: dict[int, tuple[int, int, int]]  # by offset: the target, slots kept and slots added


@functools.lru_cache(maxsize=4096)
def _program(code: types.CodeType) -> _Program:
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    handlers = {
        offset: (entry.target, entry.depth, 1 + entry.lasti)
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }
    return _Program(instructions, {op.offset: i for i, op in enumerate(instructions)}, handlers)


_BUDGET = 100_000  # instructions, after which every subject is lost
_NULL_COMES_FIRST = sys.version_info < (3, 13)
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", *_GOTOS)
_IDLE = (
    *("NOP", "RESUME", "PRECALL", "KW_NAMES", "EXTENDED_ARG", "NOT_TAKEN", "MAKE_CELL"),
    *("COPY_FREE_VARS", "DELETE_FAST", "DELETE_DEREF", "DELETE_GLOBAL", *_GOTOS),
)
_PUSH_NOTHING = (
    *("STORE_", "DELETE_", "POP_", "END_FOR", "JUMP_IF_", "RAISE_", "RERAISE", "LIST_APPEND"),
    *("LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_"),
)
_TESTS = ("POP_JUMP_", "IS_OP", "TO_BOOL", "UNARY_NOT")
_FORMATS = ("FORMAT_", "CONVERT_VALUE")
_CLOSURE_FLAG = 8
_INSPECTORS = frozenset(map(_Known, (len, isinstance, type, id)))
_PRINTERS = frozenset(map(_Known, (print, repr, str, format)))
_FRAME_READERS = frozenset(
    map(_Known, (eval, exec, locals, vars, super, sys._getframe, inspect.currentframe))
)


class _GaveUp(Exception):
    """The code is too long to follow, or its bytecode is of an unknown kind."""


class _Flow:
    """What is shared by all the calls that one function leads to."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self.subjects = subjects
        self.cells: dict[object, Value] = {}  # all that each closure variable ever holds
        self.rebound: set[str] = set()  # globals and attributes that the code assigns to
        self.from_modules: set[str] = set()
        self.results: dict[object, Value | None] = {}  # None while the call is under way
        self.recursive: set[object] = set()
        self.place: tuple[types.CodeType, int] | None = None
        self.budget = _BUDGET

    def run(self, function: object, arguments: Sequence[Value]) -> None:
        """Repeat the call until closure variables and assignments bring nothing new."""
        before = None
        while before != (self.cells, self.rebound):
            before, self.results = (dict(self.cells), set(self.rebound)), {}
            self.lose(self.call(_known(function), arguments, {}, always=True))
            if not self.cells and not self.rebound:
                return

    def lose(self, *values: Value) -> None:
        """The values go where they cannot be followed."""
        for item in _union(values):
            if isinstance(item, Subject):
                place = self.place and f"{self.place[0].co_filename}, line {self.place[1]}"
                item.lost = item.lost or place or "a function that is not written in Python"
            elif isinstance(item, _Entry):
                item.subject.read.add(item.name)
            elif isinstance(item, _Copier):
                self.lose(_one(item.subject))
            elif isinstance(item, _Tuple):
                self.lose(*item.items)
            elif _carries_subject(_one(item)) and ("lost", item) not in self.results:
                self.results["lost", item] = _ANYTHING
                self.lose(self.call(_one(item), [], {}, more=True))

    def test(self, *values: Value, shown: bool = False) -> None:
        """The values are used in a way that takes no attribute from a subject."""
        for item in _union(values):
            if isinstance(item, Subject):
                item.shown |= shown
            elif isinstance(item, _Tuple):
                self.test(*item.items, shown=shown)
            else:
                self.lose(_one(item))

    def attribute(self, value: Value, name: str) -> Value:
        if name == "set_trace":
            self.test(frozenset(self.subjects), shown=True)
        found = _union([self._attribute(item, name) for item in value])
        return found | _ANYTHING if name in self.rebound else found

    def _attribute(self, item: object, name: str) -> Value:
        if isinstance(item, _Known):
            if isinstance(item.item, types.ModuleType):
                self.from_modules.add(name)
            return _member(item.item, name, item)
        if isinstance(item, Subject):
            if name in item.copiers:
                return _one(_Copier(item))
            if not name.startswith("__") and name not in ("_asdict", "_replace"):
                item.read.add(name)
                return _ANYTHING if item.owner is None else _member(item.owner, name, item)
        self.lose(_one(item))
        return _ANYTHING

    def subscript(self, value: Value, index: Value) -> Value:
        self.lose(index)
        found = []
        for item in value:
            entries = _items(item)
            for key in index:
                where = slice(*key.bounds) if isinstance(key, _Slice) else getattr(key, "item", "")
                if entries and isinstance(where, slice):
                    found.append(_one(_Tuple(entries[where])))
                elif entries and isinstance(where, int) and -len(entries) <= where < len(entries):
                    found.append(entries[where])
                else:
                    self.lose(_one(item))
                    found.append(_ANYTHING)
        return _union(found)

    def unpack(self, value: Value, before: int, after: int | None) -> list[Value]:
        """The targets of an assignment. `after` counts those behind a starred one, if any."""
        count = before if after is None else before + 1 + after
        rows = []
        for item in value:
            entries = _items(item)
            if entries and after is not None and len(entries) >= count - 1:
                end = len(entries) - after
                entries = (*entries[:before], _one(_Tuple(entries[before:end])), *entries[end:])
            if entries is None or len(entries) != count:
                self.lose(_one(item))
                entries = (_ANYTHING,) * count
            rows.append(entries)
        return [_union([row[i] for row in rows]) for i in range(count)]

    def call(
        self,
        callee: Value,
        given: Sequence[Value],
        named: dict[str, Value],
        more: bool = False,
        always: bool = False,
    ) -> Value:
        """The result of a call. It has `more` arguments than these, none of them a subject.

        A function that is given no subject is not entered, unless `always`.
        """
        return _union([self._call(item, list(given), named, more, always) for item in callee])

    def _call(
        self, item: object, given: list[Value], named: dict[str, Value], more: bool, always: bool
    ) -> Value:
        passed = [*given, *named.values()]
        if isinstance(item, _Method):
            return self._call(item.function, [_one(item.receiver), *given], named, more, always)
        if isinstance(item, _Function):
            defaults = dict.fromkeys(item.code.co_varnames, _ANYTHING)
            return self._enter(item, given, named, defaults, more)
        if isinstance(item, _Copier):
            self.lose(*passed)
            return _one(item.subject)
        if item in _INSPECTORS or item in _PRINTERS:
            self.test(*passed, shown=item in _PRINTERS)
            return _ANYTHING
        if item == _Known(breakpoint):
            self.test(frozenset(self.subjects), shown=True)
        if item in _FRAME_READERS:
            self.lose(frozenset(self.subjects))
        if item in (_Known(getattr), _Known(hasattr)) and len(given) > 1:
            names = [getattr(name, "item", None) for name in given[1]]
            if all(isinstance(name, str) for name in names):
                return _union([*(self.attribute(given[0], str(n)) for n in names), *given[2:]])
        if isinstance(item, _Known) and (always or any(map(_carries_subject, passed))):
            target = item.item
            if isinstance(target, types.FunctionType):
                return self._enter(self._function(target), given, named, _defaults(target), more)
            if isinstance(target, functools.partial):
                given = [*map(_known, target.args), *given]
                named = {key: _known(value) for key, value in target.keywords.items()} | named
            inner = _inner_callable(item)
            return self.call(inner, given, named, more, always)
        self.lose(_one(item), *passed)
        return _ANYTHING

    def _function(self, function: types.FunctionType) -> _Function:
        keys = tuple(map(_Known, function.__closure__ or ()))
        for key, cell in zip(keys, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                self.store(key, _known(cell.cell_contents))
        return _Function(function.__code__, _Known(function.__globals__), keys)

    def store(self, cell: object, value: Value) -> None:
        self.cells[cell] = self.cells.get(cell, frozenset()) | value

    def _enter(
        self,
        function: _Function,
        given: list[Value],
        named: dict[str, Value],
        defaults: dict[str, Value],
        more: bool,
    ) -> Value:
        code = function.code
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        variables = {name: _ANYTHING if more else defaults.get(name, _ANYTHING) for name in names}
        variables.update(zip(names[: code.co_argcount], given, strict=False))
        for name, value in named.items():
            if name in names[code.co_posonlyargcount :]:
                variables[name] = value
            else:
                self.lose(value)
        if code.co_flags & inspect.CO_VARARGS:
            rest = _one(_Tuple(tuple(given[code.co_argcount :])))
            variables[code.co_varnames[len(names)]] = rest | _ANYTHING if more else rest
        key = function, tuple(variables.items())
        if key not in self.results:
            self.results[key], place = None, self.place
            result = self.results[key] = _Frame(self, function).run(variables)
            if key in self.recursive or code.co_flags & inspect.CO_GENERATOR:
                self.lose(result)
            self.place = place or self.place
        found = self.results[key]
        if found is None:
            self.recursive.add(key)
        return _ANYTHING if found is None or code.co_flags & inspect.CO_GENERATOR else found


def _defaults(function: types.FunctionType) -> dict[str, Value]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    values = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return {name: _known(v) for name, v in (values | (function.__kwdefaults__ or {})).items()}


def _inner_callable(callee: _Known) -> Value:
    """What calling this object calls."""
    target = callee.item
    if isinstance(target, functools.partial):
        return _known(target.func)
    if isinstance(target, types.MethodType):
        return _one(_Method(_Known(target.__func__), _Known(target.__self__)))
    if type(target).__name__ == "CPUDispatcher":
        return _known(vars(target)["py_func"])
    method = inspect.getattr_static(type(target), "__call__", None)
    if isinstance(method, types.FunctionType):
        return _one(_Method(_Known(method), callee))
    return _ANYTHING


def _member(owner: object, name: str, receiver: object) -> Value:
    """An attribute of an existing object, found without running any of its code."""
    try:
        found = inspect.getattr_static(owner, name)
    except AttributeError:
        return _ANYTHING
    if isinstance(found, staticmethod):
        return _known(found.__func__)
    is_class = isinstance(owner, type)
    if isinstance(found, classmethod):
        return _one(_Method(_Known(found.__func__), _Known(owner if is_class else type(owner))))
    is_own = name in getattr(owner, "__dict__", ())
    if isinstance(found, types.FunctionType):
        return _known(found) if is_own or is_class else _one(_Method(_Known(found), receiver))
    if hasattr(type(found), "__get__") and (is_class or not is_own):
        return _ANYTHING
    return _known(found)


_State: TypeAlias = tuple[list[Value], dict[str, Value]]  # the stack, and the local variables


class _Frame:
    """One call, run along every path until no instruction can meet a new value."""

    def __init__(self, flow: _Flow, function: _Function) -> None:
        self.flow, self.function, self.code = flow, function, function.code
        self.program = _program(self.code)
        self.cells: dict[str, object] = {name: (self.code, name) for name in self.code.co_cellvars}
        self.cells.update(zip(self.code.co_freevars, function.cells, strict=True))
        self.stack: list[Value] = []
        self.variables: dict[str, Value] = {}
        self.result: Value = frozenset()

    def run(self, arguments: dict[str, Value]) -> Value:
        for name in arguments.keys() & set(self.code.co_cellvars):
            self.flow.store(self.cells[name], arguments[name])
        states: dict[int, _State] = {0: ([], arguments)}
        waiting = {0}
        while waiting:
            self.flow.budget -= 1
            if self.flow.budget < 0:
                raise _GaveUp
            index = min(waiting)
            waiting.remove(index)
            for following, state in self._successors(index, states[index]):
                merged = _merge(states[following], state) if following in states else state
                if merged != states.get(following):
                    states[following] = merged
                    waiting.add(following)
        return self.result

    def _successors(self, index: int, state: _State) -> Iterator[tuple[int, _State]]:
        op = self.program.instructions[index]
        line = op.positions.lineno if op.positions else None
        self.flow.place = self.code, line or self.code.co_firstlineno
        if op.offset in self.program.handlers:
            target, kept, added = self.program.handlers[op.offset]
            below = [*state[0], *[_ANYTHING] * kept][:kept]
            yield self.program.position[target], (below + [_ANYTHING] * added, state[1])
        for jump in (False, True) if op.opcode in _JUMPS else (False,):
            self.stack, self.variables = list(state[0]), state[1]
            self._execute(index, op, dis.stack_effect(op.opcode, op.arg, jump=jump))
            if jump:
                yield self.program.position[op.argval], (self.stack, self.variables)
            elif op.opname not in _ENDS:
                yield index + 1, (self.stack, self.variables)

    def _pop(self, count: int) -> list[Value]:
        if count > len(self.stack):
            raise _GaveUp
        return [self.stack.pop() for _ in range(count)][::-1]

    def _execute(self, index: int, op: dis.Instruction, effect: int) -> None:
        name, stack = op.opname, self.stack
        if name in _IDLE:
            return
        if name == "POP_TOP":
            self._pop(1)
        elif name == "COPY":
            stack.append(stack[-op.argval])
        elif name == "SWAP":
            stack[-1], stack[-op.argval] = stack[-op.argval], stack[-1]
        elif name == "PUSH_NULL":
            stack.append(_NULL)
        elif name == "RETURN_GENERATOR":
            stack.append(_ANYTHING)
        elif name == "RETURN_VALUE":
            self.result |= stack.pop()
        elif name == "RETURN_CONST":
            self.result |= _known(op.argval)
        elif name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            self._call(index, op, effect)
        elif name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            self._define(op, effect)
        elif not (self._move(op, effect) or self._take_apart(op, effect)):
            self._consume(op, effect)

    def _move(self, op: dis.Instruction, effect: int) -> bool:
        """Carry out a load or a store of a name, if that is what this is."""
        name, flow, stack = op.opname, self.flow, self.stack
        if "_FAST" in name:  # one instruction may do two things, as STORE_FAST_LOAD_FAST does
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            variables = op.argval if isinstance(op.argval, tuple) else [op.argval]
            for verb, variable in zip(verbs, variables, strict=True):
                if verb == "LOAD":
                    stack.append(self.variables.get(variable, _ANYTHING))
                else:
                    self.variables = self.variables | {variable: stack.pop()}
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            stack.append(_known(op.argval))
        elif name == "LOAD_DEREF":
            stack.append(flow.cells.get(self.cells[op.argval], _ANYTHING))
        elif name == "STORE_DEREF":
            cell, value = self.cells[op.argval], stack.pop()
            flow.store(cell, value)
            if isinstance(cell, _Known):  # it outlives the call
                flow.lose(value)
        elif name == "LOAD_GLOBAL":
            value = self._global(op.argval)
            stack += [value] if effect == 1 else _beside_null(value)
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            owner = stack.pop()
            for subject in owner:
                if isinstance(subject, Subject) and flow.place:
                    subject.loads.setdefault((self.code, op.argval), flow.place[1])
            value = flow.attribute(owner, op.argval)
            stack += [value] if effect == 0 else _beside_null(value)
        else:
            return False
        return True

    def _global(self, name: str) -> Value:
        scope = self.function.scope.item
        assert isinstance(scope, dict)
        for names in (scope, vars(sys.modules["builtins"])):
            if name in names:
                value = _known(names[name])
                return value | _ANYTHING if name in self.flow.rebound else value
        return _ANYTHING

    def _take_apart(self, op: dis.Instruction, effect: int) -> bool:
        """Build, index or unpack a tuple, if that is what this does."""
        name, flow, stack = op.opname, self.flow, self.stack
        if name == "BUILD_TUPLE":
            stack.append(_one(_Tuple(tuple(map(self._shallow, self._pop(op.argval))))))
        elif name == "BUILD_SLICE":
            stack.append(self._slice(self._pop(1 - effect)))
        elif name == "BINARY_SLICE":
            value, *bounds = self._pop(3)
            stack.append(flow.subscript(value, self._slice(bounds)))
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and op.argrepr == "[]"):
            stack.append(flow.subscript(*self._pop(2)))
        elif name == "UNPACK_SEQUENCE":
            stack += reversed(flow.unpack(stack.pop(), op.argval, None))
        elif name == "UNPACK_EX":
            stack += reversed(flow.unpack(stack.pop(), op.argval % 256, op.argval // 256))
        else:
            return False
        return True

    def _shallow(self, value: Value) -> Value:
        """The value without tuples of tuples, which a loop could nest for ever."""
        deep = frozenset(
            item
            for item in value
            if isinstance(item, _Tuple) and any(isinstance(i, _Tuple) for i in _union(item.items))
        )
        self.flow.lose(deep)
        return value - deep | _ANYTHING if deep else value

    def _slice(self, bounds: list[Value]) -> Value:
        self.flow.lose(*bounds)
        constants = [getattr(item, "item", "") for bound in bounds for item in bound]
        numbers = [number for number in constants if number is None or isinstance(number, int)]
        if all(len(bound) == 1 for bound in bounds) and len(numbers) == len(bounds):
            return _one(_Slice(tuple(numbers)))
        return _ANYTHING

    def _call(self, index: int, op: dis.Instruction, effect: int) -> None:
        flow = self.flow
        if op.opname == "CALL_FUNCTION_EX":
            callee, starred, *keywords = (v for v in self._pop(1 - effect) if v != _NULL)
            results = []
            for item in starred:
                given = _items(item)
                if given is None:
                    flow.lose(_one(item))
                results.append(flow.call(callee, given or [], {}, bool(keywords) or given is None))
            self.stack.append(_union(results))
            return
        names: tuple[str, ...] = ()
        if op.opname == "CALL_KW":
            names = self.program.instructions[index - 1].argval
            self._pop(1)
        for earlier in reversed(self.program.instructions[max(index - 4, 0) : index]):
            if earlier.opname == "KW_NAMES":
                names = self.code.co_consts[earlier.arg or 0]
            if earlier.opname not in ("PRECALL", "EXTENDED_ARG"):
                break
        callee, *values = (value for value in self._pop(op.argval + 2) if value != _NULL)
        split = len(values) - len(names)
        named = dict(zip(names, values[split:], strict=True))
        self.stack.append(flow.call(callee, values[:split], named))

    def _define(self, op: dis.Instruction, effect: int) -> None:
        """Make an inner function. It finds its free variables by name, not in the closure."""
        *extras, made = self._pop(1 - effect)
        self.flow.lose(*(extras[:-1] if (op.arg or 0) & _CLOSURE_FLAG else extras))
        if op.opname == "MAKE_FUNCTION":
            (code,) = (getattr(item, "item", None) for item in made)
            assert isinstance(code, types.CodeType)
            cells = tuple(self.cells[name] for name in code.co_freevars)
            made = _one(_Function(code, self.function.scope, cells))
        self.stack.append(made)

    def _consume(self, op: dis.Instruction, effect: int) -> None:
        """Any other instruction loses its operands, and may give anything."""
        name = op.opname
        if name in ("STORE_GLOBAL", "STORE_ATTR"):
            self.flow.rebound.add(op.argval)
        if name == "LOAD_BUILD_CLASS":  # a class's body reaches variables in ways of its own
            raise _GaveUp
        if name.startswith(_PUSH_NOTHING) and effect < 0:
            count = -effect
        elif name == "LOAD_SUPER_ATTR":
            count = 3
        elif name.startswith(("LOAD_", "BUILD_")) and name != "LOAD_SPECIAL" and effect == 1:
            count = 0
        else:
            count = min(max(1 - effect, 1), len(self.stack))
        operands = self._pop(count)
        if name.startswith(_TESTS + _FORMATS):
            self.flow.test(*operands, shown=name.startswith(_FORMATS))
        else:
            self.flow.lose(*operands)
        self.stack += [_ANYTHING] * (count + effect)


def _beside_null(value: Value) -> list[Value]:
    return [_NULL, value] if _NULL_COMES_FIRST else [value, _NULL]


def _merge(old: _State, new: _State) -> _State:
    if len(old[0]) != len(new[0]):
        raise _GaveUp
    variables = old[1] | {name: old[1].get(name, value) | value for name, value in new[1].items()}
    return [left | right for left, right in zip(old[0], new[0], strict=True)], variables


def follow(function: object, *arguments: Subject | None) -> set[str] | None:
    """Record in each subject what a call of `function` may do with it.

    Parameters
    ----------
    function
        Any callable. It is never called.
    *arguments
        A `Subject` for each argument of interest, and None for the others.

    Returns
    -------
    set of str or None
        The attributes that the code followed takes from modules, or None if that is not known.
    """
    flow = _Flow([argument for argument in arguments if argument])
    try:
        flow.run(function, [_one(argument) if argument else _ANYTHING for argument in arguments])
    except (_GaveUp, RecursionError):
        flow.lose(frozenset(flow.subjects))
        return None
    return flow.from_modules
