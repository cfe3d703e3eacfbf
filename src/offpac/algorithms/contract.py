"""The mistakes in a user's part that can be seen without running it, and would be silent."""

import inspect
import types

from offpac.algorithms.part import Part, Schedule, Table, is_named
from offpac.algorithms.roles import Actor, Critic, ExactActor
from offpac.algorithms.usage import Usage
from offpac.errors import InputError, closest
from offpac.store.code import instructions, is_ours

_PYTHON_METHODS = ("refresh", "prepare", "objection")


def check_definition(part: Part, usage: Usage) -> None:
    """Refuse a user's part whose hooks are misnamed, misdeclared or read what cannot exist."""
    kind, methods = type(part), usage.methods
    if is_ours(kind.__module__):
        return
    for name, value in vars(kind).items():
        unused = (
            inspect.isfunction(value) and name not in methods and not hasattr(kind.__base__, name)
        )
        meant = closest(name, [*kind.hooks, *_PYTHON_METHODS], 0.8) if unused else None
        if meant and meant != name:
            raise InputError(f"{_place(value)}: nothing calls {name!r}. Did you mean {meant!r}?")
    required = "exact_direction" if isinstance(part, ExactActor) else kind.hooks[0]
    built_in = any(is_ours(base.__module__) and is_named(base) for base in kind.__mro__)
    if not hasattr(kind, required) and not built_in:
        raise InputError(f"{kind.__name__} must define the method {required!r}.")
    if isinstance(part, Critic | Actor) and "features" in usage.own:
        raise InputError(
            f"A hook of {kind.__name__} reads self.features, which are the part's linear features. "
            "A state's are in `step.x` and `step.y`. If you meant a hyperparameter, rename it."
        )
    for hook in Actor.hooks if isinstance(part, ExactActor) else ():
        if hasattr(part, hook):
            raise InputError(
                f"{kind.__name__} samples nothing, so nothing calls its {hook!r}. Do that work in "
                "exact_direction."
            )
    for hook in methods.keys() & set(kind.hooks):
        _check_hook(hook, methods[hook], isinstance(part, Schedule))
    for name in sorted(methods.keys() & {*kind.hooks, *usage.own}):
        _check_use_of_self(methods[name])
    for hook, name, line in usage.premature:
        raise InputError(
            f"{methods[hook].__code__.co_filename}, line {line}: {hook} runs before the action is "
            f"known, so its `step` has no `{name}`."
        )
    if isinstance(part, Schedule) and part.clock == "steps":
        for name in usage.own | usage.unseen:
            if isinstance(inspect.getattr_static(part, name, None), Table):
                raise InputError(
                    f"{kind.__name__} uses the table {name!r}, but all runs share a schedule on "
                    "the clock 'steps'. Keep the table in the part that uses the schedule."
                )


def _place(function: types.FunctionType) -> str:
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


def _check_use_of_self(function: types.FunctionType) -> None:
    """In a hook, `self` is a read-only record of the part, and no instance of its class."""
    code, line = function.__code__, function.__code__.co_firstlineno
    steps = instructions(code)
    for step, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        line = (step.positions and step.positions.lineno) or line
        place = f"{code.co_filename}, line {line}"
        if step.opname == "LOAD_GLOBAL" and step.argval == "super":
            raise InputError(
                f"{place}: a hook cannot use super(). Give the parent's method another name in "
                f"your class, as in `inherited = Parent.{function.__name__}`, and call "
                "`self.inherited(...)`."
            )
        loaded = step.argval[-1:] if isinstance(step.argval, tuple) else (step.argval,)
        if "LOAD_FAST" not in step.opname or loaded != code.co_varnames[:1]:
            continue
        in_place = (second.opname, third.opname) == ("COPY", "LOAD_ATTR")
        if in_place or second.opname == "STORE_ATTR":
            name = (third if in_place else second).argval
            raise InputError(
                f"{place}: a hook cannot assign to self.{name}, since all runs share the part. "
                f'Declare `{name} = Table("run")` in the class, and write to `self.{name}[0]`.'
            )


def _check_hook(hook: str, function: types.FunctionType, of_schedule: bool) -> None:
    fills = hook in ("probabilities", "direction")
    wanted = ["self", "n" if of_schedule else "step"]
    if fills:
        wanted.append("out")
    code = function.__code__
    if code.co_argcount != len(wanted):
        raise InputError(f"{_place(function)}: {hook} must take ({', '.join(wanted)}).")
    if fills:
        require_writing(hook, function, 2)


def require_writing(hook: str, function: types.FunctionType, position: int) -> None:
    """Refuse a function that does not fill in its argument at this position."""
    code = function.__code__
    out, used, rebound, in_place = code.co_varnames[position], False, False, False
    for instruction in instructions(code):
        names = (
            instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        )
        stores = instruction.opname.startswith(("STORE_FAST", "STORE_DEREF"))
        rebound |= stores and names[0] == out and not in_place
        used |= "LOAD" in instruction.opname and out in names
        in_place = instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")
    if rebound or not used:
        raise InputError(
            f"{_place(function)}: {hook} must write into `{out}`, as in `{out}[b] = ...` or "
            f"`{out}[:] = ...`. What it returns, or assigns to the name `{out}`, is lost."
        )
