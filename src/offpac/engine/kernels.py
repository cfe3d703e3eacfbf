"""A copy of the loop for one binding and one width, compiled on demand or as plain Python."""

import threading
import types
from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, cast

import numpy as np

from offpac.engine import (
    agent_loop,
    feature_weights,
    loop,
    schedule_values,
    softmax,
    updates,
    views,
)
from offpac.engine.agent_binding import AgentBinding
from offpac.engine.binding import Binding, Self
from offpac.errors import InputError
from offpac.jit.compiler import Compiled
from offpac.jit.dependencies import Dependencies
from offpac.jit.intrinsics import withheld
from offpac.jit.lane_arrays import settle
from offpac.jit.lanewise import lanewise
from offpac.jit.plain import as_plain_python
from offpac.numerics.random import fork

Hook: TypeAlias = Callable[..., object]
# True for plain Python, or a function that also wraps each ("Class.hook", function).
Debug: TypeAlias = bool | Callable[[str, Hook], Hook]
_LOOP = schedule_values, feature_weights, views, softmax, updates, loop
_compiled: dict[object, "Kernels"] = {}
_lock = threading.Lock()


class Kernels:
    """The entry points of `loop.py` or `agent_loop.py`, under the same names."""

    def __init__(
        self, binding: Binding | AgentBinding, width: int, debug: Debug, flags: Mapping[str, bool]
    ) -> None:
        modules = (agent_loop,) if isinstance(binding, AgentBinding) else _LOOP
        templates = {module.__name__: vars(module) for module in modules}
        scope = {name: value for names in templates.values() for name, value in names.items()}
        for name, value in scope.items():
            if isinstance(value, types.FunctionType) and value.__module__ in templates:
                scope[name] = types.FunctionType(value.__code__, scope)
        adapt: Callable[[Any], Any] = as_plain_python if debug else lambda value: value
        scope |= {**binding.flags, **flags} | {
            name: adapt(value) for name, value in binding.scope.items()
        }
        scope |= {"WIDTH": width, "fork": fork, "lanewise": lanewise, "withheld": withheld}
        scope |= {"settle": settle}
        scope |= {name: _record_type(own, adapt) for name, own in binding.selves.items()}
        if callable(debug):
            scope |= {name: debug(hook, scope[name]) for name, hook in binding.hooks.items()}
        exec(compile(binding.source, "<offpac binding>", "exec"), scope)
        self._scope, self._debug = scope, debug

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = self._scope[name]
        with _lock:
            if self._debug:
                vars(self)[name] = np.errstate(all="ignore")(function)
            elif name not in vars(self):
                vars(self)[name] = Compiled(function, one_signature=name != "replay")
        return cast(Callable[..., Any], vars(self)[name])


def _record_type(own: Self, adapt: Callable[[Hook], Hook]) -> type:
    record = cast(Callable[..., type], namedtuple)("Self", own.attributes)
    methods = {name: adapt(method) for name, method in own.methods}
    for name, method in {"_methods": methods, **methods}.items():
        setattr(record, name, method)
    return record


def dependencies_of(binding: Binding | AgentBinding) -> Dependencies:
    """All that the binding's code reaches now. A user may have edited it since it last ran."""
    found = Dependencies(binding.source, binding.flags, binding.scope, binding.selves)
    if found.uses_global_randomness:
        raise InputError(
            "A part draws from `random` or `numpy.random`, so its runs could not be repeated. "
            "Use self.rng, which has uniform, integers, normal, gamma, beta, dirichlet and "
            "categorical."
        )
    return found


def kernels_for(
    binding: Binding | AgentBinding, digest: str, width: int, debug: Debug, **flags: bool
) -> Kernels:
    """`digest` is that of the binding's dependencies, and `flags` are more of `slots.py`."""
    if debug:
        return Kernels(binding, width, debug, flags)
    key = digest, width, *flags.items(), *binding.fields.items()
    with _lock:
        if key not in _compiled:
            _compiled[key] = Kernels(binding, width, debug, flags)
        return _compiled[key]
