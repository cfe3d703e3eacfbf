"""The mistakes in a user's part that can be seen without running it, and would be silent."""

import dis
import inspect
import types
from collections.abc import Container, Iterator, Sequence

from offpac.algorithms.agent import Agent, AgentMoment, AgentStep
from offpac.algorithms.part import Part, Schedule, Table, is_named
from offpac.algorithms.roles import Actor, Critic, ExactActor
from offpac.algorithms.usage import Usage, attribute_loads, usage_of
from offpac.errors import InputError, closest, unknown
from offpac.jit.dependencies import Dependencies
from offpac.store.code import instructions, is_ours

_PYTHON_METHODS = ("refresh", "prepare", "objection")
_USE_A_TABLE = 'Declare `{name} = Table("run")` in the class, and write to `self.{name}[0]`.'
_AGENT_METHODS = {
    "init": "self, setting",
    "probabilities": "self, memory, step, out",
    "learn": "self, memory, step",
    "policy": "self, memory",
    "restart": "self, memory, step",
    "values": "self, memory",
    "grow": "self, memory, steps",
}


def check_definition(part: Part, usage: Usage) -> None:
    """Refuse a user's part whose hooks are misnamed, misdeclared or read what cannot exist."""
    kind, methods = type(part), usage.methods
    if is_ours(kind.__module__):
        return
    _check_spelling(kind, methods, [*kind.hooks, *_PYTHON_METHODS])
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


def _check_spelling(kind: type, called: Container[str], known: Sequence[str]) -> None:
    for name, value in vars(kind).items():
        is_new = inspect.isfunction(value) and not hasattr(kind.__base__, name)
        meant = closest(name, known, 0.8) if is_new and name not in called else None
        if meant and meant != name:
            raise InputError(f"{place_of(value)}: nothing calls {name!r}. Did you mean {meant!r}?")


def check_agent(agent: Agent) -> None:
    """Refuse an agent whose methods are missing or misdeclared, or read what cannot exist."""
    kind, usage = type(agent), usage_of(agent)
    needed = {"init", "probabilities", "learn", "policy", *(["grow"] if agent.growing else [])}
    called = {name for function in _methods_of(agent) for name in function.__code__.co_names}
    absent = [name for name in (*_AGENT_METHODS, "prepare") if name not in vars(kind)]
    _check_spelling(kind, {*called, *_AGENT_METHODS}, absent)
    for name, wanted in _AGENT_METHODS.items():
        method = inspect.getattr_static(kind, name, None)
        if not inspect.isfunction(method):
            if name in needed:
                raise InputError(f"{kind.__name__} must define the method {name}({wanted}).")
        elif method.__code__.co_argcount != wanted.count(",") + 1:
            raise InputError(f"{place_of(method)}: {name} must take ({wanted}).")
    if hasattr(agent, "grow") and not agent.growing:
        raise InputError(
            f"{kind.__name__} defines grow, so it must name the arrays that grow, as in "
            '`growing = ("outcomes",)`.'
        )
    require_writing("probabilities", usage.methods["probabilities"], 3)
    for name in sorted(usage.methods.keys() & {*kind.hooks, *usage.own}):
        _check_use_of_self(usage.methods[name], "Keep it in an array of `memory`.")
    if Dependencies(*_methods_of(agent)).uses_global_randomness:
        raise InputError(
            f"{kind.__name__} draws from `random` or `numpy.random`, so its runs could not be "
            "repeated. Use self.rng, which has uniform, integers, normal, gamma, beta, dirichlet "
            "and categorical."
        )
    early = {
        name
        for function in usage_of(agent, ("probabilities",)).methods.values()
        for name in function.__code__.co_names
    }
    for key in _by_pair_visits(agent):
        if early.issuperset(key.split(".")):
            raise InputError(
                f"{kind.__name__}.probabilities runs before the action is known, so {key} cannot "
                "use the clock 'pair_visits'."
            )


def _methods_of(agent: Agent) -> list[types.FunctionType]:
    """Those that it does not have from `Agent` itself."""
    own = [kind for kind in reversed(type(agent).__mro__) if kind not in Agent.__mro__]
    members = {name: item for kind in own for name, item in vars(kind).items() if name[:2] != "__"}
    return list(filter(inspect.isfunction, members.values()))


def _by_pair_visits(part: Part) -> Iterator[str]:
    """The keys of the schedules on that clock."""
    for name, value in part.settings().items():
        if isinstance(value, Schedule) and value.clock == "pair_visits":
            yield name
        elif isinstance(value, Part):
            yield from (f"{name}.{key}" for key in _by_pair_visits(value))


def check_names(agent: Agent, memory: Sequence[str]) -> None:
    """Refuse a compiled method that names an array, a setting or an entry that is not there."""
    own = [name for name in dir(agent) if not hasattr(Agent, name) and name[:2] != "__"]
    own += ["random", "rng", "stream"]
    for hook, method in usage_of(agent).methods.items():
        code, known = method.__code__, dict[str, tuple[str, Sequence[str]]]()
        arrays = code.co_varnames[1] if hook in agent.hooks else "memory"
        if hook in agent.hooks:
            entries = (AgentMoment if hook == "probabilities" else AgentStep)._fields
            known[code.co_varnames[2]] = f"entry of `step` in {hook}:", entries
            known[code.co_varnames[0]] = f"attribute of {type(agent).__name__}:", own
        known[arrays] = "array in memory:", memory
        for variable, name, line in attribute_loads(code):
            if variable in known and name not in known[variable][1]:
                what, names = known[variable]
                raise InputError(f"{code.co_filename}, line {line}: {unknown(what, name, names)}")
        for place, name in _assignments(method, arrays):
            raise InputError(
                f"{place}: {arrays}.{name} cannot be replaced. Write into it, as in "
                f"`{arrays}.{name}[:] = ...` or `{arrays}.{name}[0] += 1`."
            )


def place_of(function: types.FunctionType) -> str:
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


def _check_use_of_self(function: types.FunctionType, remedy: str = _USE_A_TABLE) -> None:
    """In a hook, `self` is a read-only record of the part, and no instance of its class."""
    for place, step in _placed(function):
        if step.opname == "LOAD_GLOBAL" and step.argval == "super":
            raise InputError(
                f"{place}: a hook cannot use super(). Give the parent's method another name in "
                f"your class, as in `inherited = Parent.{function.__name__}`, and call "
                "`self.inherited(...)`."
            )
    for place, name in _assignments(function, *function.__code__.co_varnames[:1]):
        raise InputError(
            f"{place}: a hook cannot assign to self.{name}, since all runs share the part. "
            + remedy.format(name=name)
        )


def _placed(function: types.FunctionType) -> Iterator[tuple[str, dis.Instruction]]:
    code, line = function.__code__, function.__code__.co_firstlineno
    for step in instructions(code):
        line = (step.positions and step.positions.lineno) or line
        yield f"{code.co_filename}, line {line}", step


def _assignments(function: types.FunctionType, variable: str = "") -> Iterator[tuple[str, str]]:
    """The place and the name of each attribute of this variable that is assigned to."""
    steps = instructions(function.__code__)
    for (place, step), second, third in zip(_placed(function), steps[1:], steps[2:], strict=False):
        loaded = step.argval[-1:] if isinstance(step.argval, tuple) else (step.argval,)
        if "LOAD_FAST" in step.opname and loaded == (variable,):
            in_place = (second.opname, third.opname) == ("COPY", "LOAD_ATTR")
            if in_place or second.opname == "STORE_ATTR":
                yield place, (third if in_place else second).argval


def _check_hook(hook: str, function: types.FunctionType, of_schedule: bool) -> None:
    fills = hook in ("probabilities", "direction")
    wanted = ["self", "n" if of_schedule else "step"]
    if fills:
        wanted.append("out")
    code = function.__code__
    if code.co_argcount != len(wanted):
        raise InputError(f"{place_of(function)}: {hook} must take ({', '.join(wanted)}).")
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
            f"{place_of(function)}: {hook} must write into `{out}`, as in `{out}[b] = ...` or "
            f"`{out}[:] = ...`. What it returns, or assigns to the name `{out}`, is lost."
        )
