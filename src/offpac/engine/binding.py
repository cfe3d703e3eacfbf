"""Bind an algorithm's parts into a copy of the loop.

The loop calls hooks through small generated functions. Each builds the part's `self` as a named
tuple of values from the block, which the compiler then dissolves. Hyperparameters are data, so
only a change of code or of structure makes a new kernel.
"""

import contextlib
import inspect
import numbers
import threading
import types
from collections import namedtuple
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

from offpac.algorithms.actors import SOFTMAX_ENTRIES, Greedy
from offpac.algorithms.algorithm import ROLES, Algorithm
from offpac.algorithms.protocol import CLOCKS, Moment, Part, Schedule, Step, Table
from offpac.algorithms.usage import EARLY_HOOKS, usage_of
from offpac.arrays import read_only
from offpac.engine import loop, softmax, views
from offpac.engine.layout import HELD_ROWS, WIDEST
from offpac.errors import InputError
from offpac.jit.compiler import Compiled
from offpac.jit.dependencies import Dependencies, is_ours, unwrap
from offpac.jit.intrinsics import withheld
from offpac.numerics.random import fork

# The loop's name for each hook: (role, hook, arguments, result where the part has no such hook).
_CALLS = {
    "probabilities": ("behavior", "probabilities", "step, out", "None"),
    "wants_restart": ("behavior", "wants_restart", "step", "False"),
    "target": ("critic", "target", "step", "0.0"),
    "direction": ("actor", "direction", "step, out", "None"),
    "emphasis": ("actor", "emphasis", "step", "1.0"),
    "regularize": ("regularizer", "direction", "step, out", "None"),
}
_RATES = {
    "critic_step_size": "critic.step_size",
    "actor_step_size": "actor.step_size",
    "weight": "regularizer.weight",
}
_VISITS = {
    "state_visits": "block.state_visits[run, block.now[run].state]",
    "pair_visits": "block.pair_visits[run, block.now[run].state, block.now[run].action]",
}
_COUNTS = {
    "steps": "step.t",
    "state_visits": "step.state_visits",
    "pair_visits": "step.pair_visits",
}
# True for plain Python, or a function that also wraps each ("Class.hook", function).
Debug: TypeAlias = bool | Callable[[str, Any], Any]
_ENTRIES = ("simulate", "replay", "act", "tabulate_behavior")
_kernels: dict[str, dict[str, Callable[..., Any]]] = {}
_lock = threading.Lock()


class Binding:
    """The generated code for a prepared algorithm, and the data that it expects.

    `data` lists what `Block.data` must hold: a value, or the dotted name of an entry of `tables`.
    """

    def __init__(
        self, algorithm: Algorithm, n_actions: int, masked: bool, grouped: bool, count_visits: bool
    ) -> None:
        self.data: list[Any] = []
        self.tables: dict[str, Table] = {}
        self.n_schedules = 0
        self._scope: dict[str, Any] = {"fork": fork, "withheld": withheld}
        self._fills: dict[str, list[str]] = {clock: [] for clock in CLOCKS}
        self._hooks: dict[str, str] = {}  # from a name in the scope to "Class.hook"
        self._values: dict[str, str] = {}
        self._late: dict[str, str] = {}  # code for each schedule's value at an earlier `step`
        self._algorithm = algorithm
        self._usages = {role: usage_of(part) for role, part in algorithm.parts.items()}
        self._deferred = "critic" in self._usages and "next_action" in self._usages["critic"].step
        self._source = self._generate(algorithm)

        def needed(*names: str) -> bool:
            return any(usage.needs(*names) for usage in self._usages.values())

        self.flags: dict[str, Any] = {
            "A": n_actions,
            "MASKED": masked,
            "GROUPED": grouped,
            "LEARNS_Q": "critic_target" in self._scope,
            "LEARNS_THETA": "actor_direction" in self._scope,
            "DEFERRED": self._deferred,
            "EPISODIC": any(f"{role}_begin_episode" in self._scope for role in ROLES),
            "CHECKS_MU": not is_ours(type(algorithm.behavior or algorithm).__module__),
            "RATIOS": needed("rho"),
            "LOGS": needed("log_pi", "next_log_pi"),
            "TEMPERS": needed("tempered"),
            "COUNTS_STATES": needed("state_visits") or bool(self._fills["state_visits"]),
            "COUNTS_PAIRS": count_visits
            or needed("pair_visits")
            or bool(self._fills["pair_visits"]),
        }

    def kernels(self, debug: Debug) -> dict[str, Callable[..., Any]]:
        """The loop's entry points: compiled on first use, or plain Python if `debug`."""
        found = Dependencies(self._source, self.flags, self._scope)
        if found.uses_global_randomness:
            raise InputError(
                "A part draws from `random` or `numpy.random`, so its runs could not be repeated. "
                "Use self.random(step, index), which is uniform on [0, 1)."
            )
        if debug:
            scope = self._specialise()
            for name, hook in self._hooks.items() if callable(debug) else ():
                scope[name] = cast(Any, debug)(hook, scope[name])
            return {name: np.errstate(all="ignore")(scope[name]) for name in _ENTRIES}
        with _lock:
            if found.digest not in _kernels:
                scope = self._specialise()
                _kernels[found.digest] = {name: Compiled(scope[name]) for name in _ENTRIES}
            return _kernels[found.digest]

    def _specialise(self) -> dict[str, Any]:
        templates = {module.__name__: vars(module) for module in (views, softmax, loop)}
        scope = {name: value for names in templates.values() for name, value in names.items()}
        for name, value in scope.items():
            if isinstance(value, types.FunctionType) and value.__module__ in templates:
                scope[name] = types.FunctionType(value.__code__, scope)
        scope |= self.flags | self._scope
        exec(compile(self._source, "<offpac binding>", "exec"), scope)
        return scope

    def _generate(self, algorithm: Algorithm) -> str:
        selves = {role: self._record(role, part) for role, part in algorithm.parts.items()}

        def call(role: str, hook: str, arguments: str) -> str | None:
            name = f"{role}_{hook}"
            if name not in self._scope:
                return None
            own = selves[role]
            if role == "critic" and self._deferred and hook not in EARLY_HOOKS:
                for key, current in self._values.items():
                    read = key.removeprefix("critic.") in self._usages[role].own
                    if current in self._late and (read or self._usages[role].unseen):
                        own = own.replace(current, self._late[current])
            return f"{name}({own}, {arguments.replace('step', self._step(role, hook))})"

        lines = []
        for name, (role, hook, arguments, default) in _CALLS.items():
            result = call(role, hook, arguments) or default
            lines += [f"def {name}(block, run, tick, {arguments}):", f"    return {result}"]
        waiting = ["critic"] if self._deferred else []
        for name, hook, roles in (
            ("begin_episode", "begin_episode", list(selves)),
            ("update", "update", [role for role in selves if role not in waiting]),
            ("deferred_update", "update", waiting),
        ):
            calls = [f"    {code}" for role in roles if (code := call(role, hook, "step"))]
            lines += [f"def {name}(block, run, tick, step):", *calls, "    return None"]
        lines += self._holding()
        for name, key in _RATES.items():
            lines += [f"def {name}(block, run, tick):", f"    return {self._values.get(key, 0.0)}"]
        for clock, fills in self._fills.items():
            arguments = "block, first, count" if clock == "steps" else "block"
            lines += [f"def rates_by_{clock}({arguments}):", *fills, "    return None"]
        return "\n".join(lines)

    def _step(self, role: str, hook: str) -> str:
        """Code for a hook's `step`. If it cannot be followed, what has no value is withheld."""
        usage, early = self._usages[role], hook in EARLY_HOOKS
        if not (usage.lost or usage.shown):
            return "step"
        reasons = self._algorithm.lacking(role, early)
        if isinstance(self._algorithm.actor, Greedy):
            for field in SOFTMAX_ENTRIES - usage.step:
                reasons[field] = "a greedy actor has no softmax policy"
        if not self._deferred:
            reasons.setdefault("next_action", "it must be read plainly, as `step.next_action`")
        name = type(self._algorithm.parts[role]).__name__
        entries = {
            field: f"withheld({f'The {role} {name} cannot use `{field}`: {reason}.'!r})"
            for field, reason in reasons.items()
        }
        return _rebuilt(Moment if early else Step, entries)

    def _holding(self) -> list[str]:
        """Code for `hold`, which keeps the rows that the actor is about to change, and `recall`.

        Only what a deferred critic reads is kept. Counts and schedules are worked out again.
        """
        lines, entries = ["def hold(block, run, step):"], {}
        if self._deferred:
            usage = self._usages["critic"]
            entries = {count: f"step.{count} - 1" for count in ("state_visits", "pair_visits")}
            same = "theta_row(block, run, step.state) == theta_row(block, run, step.next_state)"
            for name, key in HELD_ROWS.items():
                if usage.needs(name, f"next_{name}"):
                    self.tables[key] = Table("pair")  # only its first row is used
                    kept = f"{self._datum(key)}[run]"
                    lines += [f"    for b in range(A): row({kept}, 0, A)[b] = step.{name}[b]"]
                    entries[name] = earlier = f"fixed_row({kept}, 0, A)"
                    entries[f"next_{name}"] = f"({earlier} if {same} else step.next_{name})"
        lines += ["    return None", "def recall(block, run, step):"]
        lines += [f"    step = {_rebuilt(Step, entries)}"]
        weight = self._late.get(self._values.get("regularizer.weight", ""))
        if self._deferred and weight and self._usages["critic"].needs("weight"):
            lines += [f"    step = {_rebuilt(Step, {'weight': weight})}"]
        return [*lines, "    return step"]

    def _record(self, key: str, part: Part) -> str:
        """Code that builds a part's `self`, with the attributes that its hooks read."""
        usage = self._usages.get(key) or usage_of(part)
        name, methods = key.replace(".", "_"), usage.methods
        required = usage.own | {k.partition(".")[2] for k in _RATES.values() if key in k}
        wanted, fields = required | usage.unseen, {}
        for field in sorted(wanted - methods.keys() - {"hooks", "limits"}):
            if hasattr(part, field) and not field.startswith("_"):
                with contextlib.suppress(*() if field in required else (InputError,)):
                    fields[field] = self._values[f"{key}.{field}"] = self._value(key, part, field)
        record = cast(Any, namedtuple)("Self", fields)
        record._methods = {k: v for k, v in methods.items() if k in wanted}
        for method_name, method in methods.items():
            setattr(record, method_name, method)
            if method_name in part.hooks:
                self._scope[f"{name}_{method_name}"] = method
                self._hooks[f"{name}_{method_name}"] = f"{type(part).__name__}.{method_name}"
        self._scope[f"{name}_self"] = record
        return f"{name}_self({', '.join(fields.values())})"

    def _value(self, key: str, part: Part, field: str) -> str:
        value, full = getattr(part, field), f"{key}.{field}"
        if field == "stream":
            role = list(ROLES).index(key.partition(".")[0])
            return f"fork(block.now[run].part_key, {2**40 + role})"  # past any index of a draw
        if isinstance(value, Schedule):
            return self._schedule(full, value)
        if isinstance(value, Table):
            self.tables[full] = value
            return self._datum(full) + "[run]"
        if isinstance(value, numbers.Real | np.bool_):
            return self._datum(value)
        if isinstance(value, np.ndarray | list | tuple):
            return self._datum(read_only(np.ascontiguousarray(value)))
        if inspect.isfunction(unwrap(value)) or value is None or isinstance(value, str):
            self._scope[name := full.replace(".", "_") + "_value"] = value
            return name
        raise InputError(
            f"{full} is a {type(value).__name__}, but hooks can read only numbers, arrays, "
            "text, functions, schedules and tables."
        )

    def _datum(self, value: Any) -> str:
        self.data.append(value)
        return f"block.data[{len(self.data) - 1}]"

    def _schedule(self, key: str, schedule: Schedule) -> str:
        """Add a pass that computes the schedule's values, and return code that reads one."""
        slot, self.n_schedules = self.n_schedules, self.n_schedules + 1
        call = f"{key.replace('.', '_')}_value({self._record(key, schedule)}"
        value = f"{call}, rates[run])"
        if schedule.clock == "steps":
            runs, count, index = "count", "first + run", "tick"
        else:
            runs, count, index = "len(block.now)", _VISITS[schedule.clock] + " + 1", "run"
        self._fills[schedule.clock] += [
            f"    rates = row(block.rates, {slot}, {WIDEST})",
            f"    for run in range({runs}): rates[run] = {count}",
            f"    for run in range({runs}): rates[run] = {value}",
        ]
        current = f"row(block.rates, {slot * WIDEST} + {index}, 1)[0]"
        self._late[current] = f"float({call}, np.float64({_COUNTS[schedule.clock]})))"
        return current


def _rebuilt(kind: type[Moment] | type[Step], entries: dict[str, str]) -> str:
    """Code for a copy of `step` with other code for some of its entries."""
    return f"{kind.__name__}({', '.join(entries.get(f, f'step.{f}') for f in kind._fields)})"
