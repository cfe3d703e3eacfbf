"""Bind an agent to its loop.

Each call builds `self` and `memory` as named tuples, which the compiler then dissolves. Numbers and
arrays among the hyperparameters are data, so a new value of one does not make a new kernel.
"""

import inspect
import numbers
import types
from collections.abc import Mapping

import numpy as np

from offpac.algorithms.agent import Agent
from offpac.algorithms.part import Part, Schedule, Table
from offpac.algorithms.usage import usage_of
from offpac.arrays import Array, read_only
from offpac.engine.binding import Self
from offpac.errors import InputError
from offpac.jit.dependencies import unwrap
from offpac.jit.lane_arrays import zeros
from offpac.jit.lane_struct import Field
from offpac.numerics.draws import NO_RNG, OUTSIDE_A_RUN, Rng, call_key
from offpac.store.code import is_ours

_COUNTS = {
    "steps": "step.t",
    "state_visits": "state_visits(own, step.state)",
    "pair_visits": "own.visits[step.state, step.action] + 1",
}


class AgentBinding:
    """The generated code for a prepared agent whose memory is like this.

    It has what `Kernels` needs, as a `Binding` does. `settings` are the hyperparameters' values.
    """

    def __init__(self, agent: Agent, memory: Mapping[str, Array], n_actions: int) -> None:
        self.flags: dict[str, object] = {"A": n_actions}
        self.hooks: dict[str, str] = {}
        self.scope: dict[str, object] = {}
        self.selves = {"Memory": Self(tuple(memory), ())}
        self.settings: list[object] = []
        self._data: dict[str, str] = {}
        methods, lines = usage_of(agent).methods, []
        for hook in agent.hooks:
            lines.append(f"def call_{hook}(run, own, step):")
            if hook not in methods:
                lines.append("    return False")
                continue
            self.scope[f"agent_{hook}"], self._hook = _checked(methods[hook], agent), hook
            out = ", own.mu" if hook == "probabilities" else ""
            given = f"{self._self('agent', agent)}, Memory(*own.memory), step{out}"
            lines.append(f"    {'return ' * (hook == 'restart')}agent_{hook}({given})")
        self.source = "\n".join(lines)
        arguments = map(np.asarray, (*self.settings, *memory.values()))
        self.fields = {  # the types of the kernels' arguments
            str(index): Field(array.dtype.name, (None,) * array.ndim)
            for index, array in enumerate(arguments)
        }

    def _self(self, key: str, part: Part) -> str:
        """Code that builds the `self` of the agent or of a schedule, or a group of settings."""
        usage = usage_of(part)
        wanted = usage.own | usage.unseen if part.hooks else part.settings().keys()
        attributes = {}
        for name in sorted(wanted - usage.methods.keys() - {"name"}):
            code = self._value(f"{key}.{name}", part, name) if hasattr(part, name) else None
            if code and not name.startswith("_"):
                attributes[name] = code
            elif name in part.settings() and name not in usage.unseen:
                raise InputError(
                    f"{type(part).__name__}.{name} is a {type(getattr(part, name)).__name__}, but "
                    "compiled code can read only numbers, arrays, text, functions, schedules and "
                    "parts that hold those."
                )
        called = tuple((k, _checked(v, part)) for k, v in usage.methods.items() if k in wanted)
        record = key.replace(".", "_") + "_self"
        self.selves[record] = Self(tuple(attributes), called)
        return f"{record}({', '.join(attributes.values())})"

    def _value(self, key: str, part: Part, name: str) -> str | None:
        """Code that reads an attribute, if compiled code can."""
        value, constant = getattr(part, name), key.replace(".", "_") + "_value"
        if name == "stream":
            return f"fork(run.part_key, {2**40})"  # past any index of a draw
        if value is NO_RNG:
            if isinstance(part, Schedule):
                raise InputError(f"{type(part).__name__}: {OUTSIDE_A_RUN}")
            self.scope |= {"Rng": Rng, "call_key": call_key, "zeros": zeros}
            hook = 1 + Agent.hooks.index(self._hook)  # 0 is `init`
            return f"Rng(call_key(run.part_key, {hook}, step.t), zeros(1, 1))"
        if isinstance(value, Table):
            raise InputError(
                f"{type(part).__name__}.{name} is a Table, but an agent keeps all its arrays in "
                "the memory that its init returns."
            )
        if isinstance(value, Schedule):
            if (value.clock, self._hook) == ("pair_visits", "probabilities"):
                return "math.nan"  # the action is not known yet
            self.scope[constant] = usage_of(value).methods["value"]
            return f"{constant}({self._self(key, value)}, float({_COUNTS[value.clock]}))"
        if isinstance(value, Part):
            return self._self(key, value)
        if isinstance(value, numbers.Real | np.bool_ | np.ndarray | list | tuple):
            array = np.asarray(value, order="C")
            if array.dtype.kind not in "biuf":  # such as a list of words
                self.scope[constant] = tuple(array.tolist())
                return constant
            if key not in self._data:
                self._data[key] = f"own.settings[{len(self.settings)}]"
                self.settings.append(read_only(array) if array.ndim else array.item())
            return self._data[key]
        if inspect.isfunction(unwrap(value)) or value is None or isinstance(value, str):
            self.scope[constant] = value
            return constant
        return None


def _checked(method: types.FunctionType, owner: Part) -> types.FunctionType:
    """A method that a user's agent inherits from one of ours is compiled as the user's.

    Its indices are then checked, as they must be, since the user may have changed the memory.
    """
    module = type(owner).__module__
    if not isinstance(owner, Agent) or is_ours(module) or not is_ours(method.__module__):
        return method
    defaults, cells = method.__defaults__, method.__closure__
    copy = types.FunctionType(method.__code__, method.__globals__, None, defaults, cells)
    copy.__module__ = module
    return copy
