"""What a part's hooks read from `step` and from `self`, and what a metric reads from its tables.

Everything that depends on the answer asks here: what the engine computes, and what is refused.
"""

import inspect
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from offpac.algorithms.protocol import Actor, Moment, Part, Schedule, Step
from offpac.jit.dataflow import Subject, follow
from offpac.jit.dependencies import Dependencies, is_ours

EARLY_HOOKS = ("probabilities", "begin_episode")  # they run before the action is known
_INHERITED = {*dir(Actor), "refresh", "exact_direction"}  # mostly plain Python, and not for hooks


@dataclass(frozen=True)
class Usage:
    """What some of a part's hooks read, directly or through anything that they call.

    Attributes
    ----------
    step
        The entries of `step` that they were seen to read.
    own
        The attributes of `self` that they were seen to read.
    methods
        The hooks, and the part's methods that they may call.
    lost
        A place beyond which `step` could not be followed, so that any entry may be read.
    shown
        Whether `step` is printed, or open to a debugger.
    unseen
        The other attributes that they may read, if `self` could not be followed.
    premature
        For each entry that a hook names before it exists: the hook, the entry and the line.
    """

    step: frozenset[str]
    own: frozenset[str]
    methods: dict[str, types.FunctionType]
    lost: str | None
    shown: bool
    unseen: frozenset[str]
    premature: tuple[tuple[str, str, int], ...]

    def may_read(self, *names: str) -> bool:
        """Whether the hooks' results may depend on one of these entries of `step`."""
        return not set(Step._fields if self.lost else self.step).isdisjoint(names)

    def needs(self, *names: str) -> bool:
        """Whether one of these entries of `step` must hold its true value."""
        return self.shown or self.may_read(*names)


_built_in: dict[object, Usage] = {}  # users' code may be edited at any time, so it is not kept


def usage_of(part: Part, hooks: tuple[str, ...] | None = None) -> Usage:
    """What these hooks of a part read. By default, all of its hooks."""
    hooks = part.hooks if hooks is None else hooks
    if not is_ours(type(part).__module__) or any(map(callable, vars(part).values())):
        return _follow_hooks(part, hooks)
    key = type(part), hooks
    if key not in _built_in:
        _built_in[key] = _follow_hooks(part, hooks)
    return _built_in[key]


def _methods(part: Part, names: Iterable[str]) -> dict[str, types.FunctionType]:
    found = {
        name: inspect.getattr_static(type(part), name, None)
        for name in sorted(names)
        if name not in part.__dataclass_fields__
    }
    return {name: item for name, item in found.items() if isinstance(item, types.FunctionType)}


def _follow_hooks(part: Part, hooks: tuple[str, ...]) -> Usage:
    methods = _methods(part, set(hooks) & set(part.hooks))
    own, steps, premature = Subject(owner=part), [], []
    for hook, function in methods.items():
        step = Subject((Moment if hook in EARLY_HOOKS else Step)._fields, copiers=("_replace",))
        follow(function, own, None if isinstance(part, Schedule) else step)
        steps.append(step)
        premature += [
            (hook, name, line)
            for (code, name), line in step.loads.items()
            if code is function.__code__ and name in Step._fields and name not in step.fields
        ]
    unseen: set[str] = set()
    if own.lost:
        unseen = ({*dir(part)} - _INHERITED | part.settings().keys()) - own.read
        if not isinstance(part, Schedule):
            unseen |= {"random", "stream"} - own.read
    methods |= _methods(part, own.read | unseen)
    read = {name for step in steps for name in step.read if name in step.fields}
    lost = next((step.lost for step in steps if step.lost), None)
    if lost and "target" in part.hooks:
        # Waiting for the next action changes a critic's timing, so a doubt is not enough: the
        # name must appear in its code. Otherwise the entry is withheld, and using it is an error.
        functions = [value for value in part.settings().values() if callable(value)]
        read |= Dependencies(methods, functions).attributes & {"next_action"}
    return Usage(
        step=frozenset(read),
        own=frozenset(own.read),
        methods=methods,
        lost=lost,
        shown=any(step.shown for step in steps),
        unseen=frozenset(unseen),
        premature=tuple(premature),
    )


def tables_read(functions: Iterable[Callable[..., object]], names: Iterable[str]) -> set[str]:
    """Those of `names` that functions of a `Tables`, such as metrics, may read from it."""
    tables = Subject(copiers=("softened",))
    for function in functions:
        follow(function, tables)
    return set(names) if tables.lost or tables.shown else tables.read.intersection(names)
