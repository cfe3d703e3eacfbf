"""What a part's hooks read from `step` and from `self`, and what a metric reads from its tables.

A name counts as read if the code that the hooks reach loads an attribute of that name from anything
that could be `step` or `self`. The scan may miss a read, as in `step[3]`, so the engine withholds
every entry that it did not find: a part gets the true value or a refusal, never a wrong value.
"""

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from offpac.algorithms.part import Part, Schedule
from offpac.algorithms.roles import Actor
from offpac.algorithms.step import Moment, Step
from offpac.jit.dependencies import Dependencies
from offpac.store.code import instructions, is_ours, mentions, nested_code

EARLY_HOOKS = ("probabilities", "begin_episode")  # they run before the action is known
_RANDOM = {"random", "stream", "rng"}
_INHERITED = {*dir(Actor), "refresh", "exact_direction"} - _RANDOM  # not for hooks
_BY_NAME = {"getattr", "hasattr", "attrgetter", "_asdict"}  # with these, a string may be a read
_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_SHOWING = {"print", "breakpoint", "set_trace"}


class _Load(NamedTuple):
    """`variable.name` in some code. `variable` is empty if the owner is not known."""

    variable: str
    name: str
    line: int


@dataclass(frozen=True)
class Usage:
    """What some of a part's hooks read, directly or through anything that they call.

    Attributes
    ----------
    step
        The entries of `step` that they name.
    own
        The attributes of `self` that they name.
    unseen
        The other attributes of `self`, if they may reach one by a computed name.
    methods
        The hooks, and the part's methods that they may call.
    shown
        Whether they print or open a debugger. Then they get every entry that has a true value.
    premature
        For each entry that a hook names before it exists: the hook, the entry and the line.
    """

    step: frozenset[str]
    own: frozenset[str]
    unseen: frozenset[str]
    methods: dict[str, types.FunctionType]
    shown: bool
    premature: tuple[tuple[str, str, int], ...]

    def may_read(self, *names: str) -> bool:
        """Whether one of these entries of `step` must hold its true value."""
        return self.shown or not self.step.isdisjoint(names)


_built_in: dict[object, Usage] = {}  # users' code may be edited at any time, so it is not kept


def is_built_in(part: Part) -> bool:
    """Whether all the code that its hooks can reach is offpac's."""
    return is_ours(type(part).__module__) and not any(map(callable, vars(part).values()))


def usage_of(part: Part, hooks: tuple[str, ...] | None = None) -> Usage:
    """What these hooks of a part read. By default, all of its hooks."""
    hooks = part.hooks if hooks is None else hooks
    if not is_built_in(part):
        return _scan_hooks(part, hooks)
    key = type(part), hooks
    if key not in _built_in:
        _built_in[key] = _scan_hooks(part, hooks)
    return _built_in[key]


def tables_read(functions: Iterable[Callable[..., object]], names: Iterable[str]) -> set[str]:
    """Those of `names` that functions of a `Tables`, such as metrics, may read from it."""
    metrics = list(functions)
    codes = [
        function.__code__
        for function in (*metrics, *Dependencies(*metrics).functions)
        if isinstance(function, types.FunctionType)
    ]
    if any(_mentions(code, _BY_NAME) for code in codes):
        return set(names)
    return {load.name for code in codes for load in attribute_loads(code)}.intersection(names)


def _scan_hooks(part: Part, hooks: tuple[str, ...]) -> Usage:
    methods = _methods(part, set(hooks) & set(part.hooks))
    step, own, unseen, premature, shown = set[str](), set[str](), set[str](), [], False
    readable = {*dir(part)} - _INHERITED | part.settings().keys()
    for hook, function in methods.items():
        entries = (Moment if hook in EARLY_HOOKS else Step)._fields
        waiting = list(_code_behind(part, {hook}))
        for code, is_method in waiting:
            selves = code.co_varnames[:1] if is_method else ()
            names = set()
            for load in attribute_loads(code):
                if load.variable in selves or (load.name in readable and load.variable != "step"):
                    names.add(load.name)
                if load.variable not in (*selves, "self") and load.name in entries:
                    step.add(load.name)
            own |= names
            if _mentions(code, _BY_NAME):
                names |= readable
                unseen |= readable
            shown |= _mentions(code, _SHOWING)
            waiting += {found for found in _code_behind(part, names) if found not in waiting}
        premature += [
            (hook, load.name, load.line)
            for load in attribute_loads(function.__code__)
            if load.variable in function.__code__.co_varnames[1:2]
            and load.name in {*Step._fields} - {*entries}
        ]
    if isinstance(part, Schedule):  # its hook takes a count, and no step
        step, shown, unseen = set(), False, unseen - _RANDOM
    methods |= _methods(part, own | unseen)
    return Usage(
        frozenset(step), frozenset(own), frozenset(unseen - own), methods, shown, tuple(premature)
    )


def _code_behind(part: Part, names: set[str]) -> Iterator[tuple[types.CodeType, bool]]:
    """All the code that these attributes reach, each with whether it is a method of the part."""
    methods = _methods(part, names)
    for name in names:
        value = inspect.getattr_static(part, name, None)
        if name in methods:
            yield methods[name].__code__, True
        for function in Dependencies(value).functions if callable(value) else ():
            if function is not methods.get(name):
                yield function.__code__, False


def _methods(part: Part, names: Iterable[str]) -> dict[str, types.FunctionType]:
    found = {
        name: inspect.getattr_static(type(part), name, None)
        for name in sorted(names)
        if name not in part.__dataclass_fields__
    }
    return {name: item for name, item in found.items() if isinstance(item, types.FunctionType)}


def _mentions(code: types.CodeType, names: set[str]) -> bool:
    return not names.isdisjoint((*mentions(code).globals, *mentions(code).attributes))


@functools.lru_cache(maxsize=4096)
def attribute_loads(code: types.CodeType) -> tuple[_Load, ...]:
    """The attributes that code loads, except from a global or an attribute, as in `math.pi`."""
    loads = []
    for piece in nested_code(code):
        for owner, load in itertools.pairwise(instructions(piece)):
            if load.opname in _LOADS and owner.opname not in (*_LOADS, "LOAD_GLOBAL"):
                variable = ""
                if "LOAD_FAST" in owner.opname or owner.opname == "LOAD_DEREF":
                    variable = owner.argval[-1] if isinstance(owner.argval, tuple) else owner.argval
                line = (load.positions and load.positions.lineno) or piece.co_firstlineno
                loads.append(_Load(variable, load.argval, line))
        for constant in piece.co_consts if _mentions(code, _BY_NAME) else ():
            texts = constant if isinstance(constant, tuple) else [constant]
            loads += [_Load("", t, piece.co_firstlineno) for t in texts if isinstance(t, str)]
    return tuple(loads)
