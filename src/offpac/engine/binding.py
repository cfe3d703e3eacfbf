"""Bind an algorithm's parts to the loop.

The loop calls hooks through small generated functions. Each builds the part's `self` as a named
tuple of the run's fields, which the compiler then dissolves. Hyperparameters are data, so only a
change of code or of structure makes a new kernel.
"""

import contextlib
import inspect
import numbers
import types
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.actors import SOFTMAX_ENTRIES, Greedy
from offpac.algorithms.algorithm import ROLES, Algorithm
from offpac.algorithms.part import CLOCKS, Decay, Part, Schedule, Table
from offpac.algorithms.step import Moment, Step
from offpac.algorithms.trace_roles import StateCritic, features_of
from offpac.algorithms.usage import EARLY_HOOKS, is_built_in, usage_of
from offpac.arrays import checksum, read_only
from offpac.engine.layout import FIELDS, STORED, TICKS, Record
from offpac.engine.linear_binding import LinearBinding
from offpac.engine.memory import BUFFER, Memory, axes_of, is_dense
from offpac.errors import InputError
from offpac.jit.dependencies import unwrap
from offpac.jit.lane_arrays import zeros
from offpac.jit.lane_struct import Field
from offpac.mdp.features import Features
from offpac.numerics.draws import NO_RNG, OUTSIDE_A_RUN, Rng, call_key
from offpac.store.code import is_ours

# The loop's name for each call: its arguments, its result if no part has the hook, and the hook.
_CALLS: dict[str, tuple[str, float | None, str, *tuple[str, ...]]] = {
    "begin_episode": ("step, when", None, "begin_episode", *ROLES),
    "probabilities": ("step, out, when", None, "probabilities", "behavior"),
    "wants_restart": ("step", False, "wants_restart", "behavior"),
    "target": ("step, when", 0.0, "target", "critic"),
    "direction": ("step, out", None, "direction", "actor"),
    "emphasis": ("step", 1.0, "emphasis", "actor"),
    "regularize": ("step, out", None, "direction", "regularizer"),
    "update": ("step", None, "update", *ROLES),
    "trace_decay": ("step, when", 0.0, "decay", "critic"),
    "trace_emphasis": ("step", 1.0, "emphasis", "critic"),
    "trace_direction": ("step, out, when", None, "direction", "critic"),
    "deferred_update": ("step, when", None, "update", "critic"),
}
_RATES = {
    "critic_step_size": "critic.step_size",
    "actor_step_size": "actor.step_size",
    "weight": "regularizer.weight",
}
_COUNTS = {"steps": "t", "state_visits": "step.state_visits", "pair_visits": "step.pair_visits"}
_ALWAYS_GIVEN = {"t", "state", "mask"}  # `check_part` reads them beside any hook
# The rows that the actor changes before a deferred critic reads them.
_CHANGING = "theta", "pi", "log_pi", "tempered", "next_theta", "next_pi", "next_log_pi"


class Self(NamedTuple):
    """What a part's `self` has in a hook."""

    attributes: tuple[str, ...]
    methods: tuple[tuple[str, types.FunctionType], ...]


class Binding:
    """The generated code for a prepared algorithm, and the fields that it adds to a `Run`.

    Attributes
    ----------
    source, flags, scope, selves
        The code, the constants of `slots.py`, and what the code refers to by name.
    fields, data
        All the fields of a run, and the values of those that are hyperparameters.
    tables
        The parts' tables, the weights and the trace, by their dotted names.
    curves
        For each schedule on the clock "steps": its fields' prefix, and what tells its values apart.
        That is empty if they are all 1.
    held_rows
        The entries of `step` that a deferred critic needs kept.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        shape: tuple[int, int],
        masked: bool,
        grouped: bool,
        count_visits: bool,
    ) -> None:
        self._shape, n_actions = shape, shape[1]
        self.linear = linear = LinearBinding(algorithm, n_actions)
        self.scope: dict[str, object] = {}
        self.selves: dict[str, Self] = {}
        self.hooks: dict[str, str] = {}  # from a name in the scope to "Class.hook"
        self.fields = FIELDS | linear.fields
        self.data, self.tables = dict(linear.data), dict(linear.tables)
        self.curves: dict[str, str] = {}
        self.held_rows: list[str] = []
        self._fills: dict[str, list[str]] = {clock: [] for clock in CLOCKS}
        self._curve_fills: list[str] = []
        self._values: dict[str, str] = {}
        self._attributes: dict[str, dict[str, str]] = {}  # code for those of each part's `self`
        self._late: dict[str, str] = {}  # code for each schedule's value at an earlier `step`
        self._algorithm, self._n_actions = algorithm, n_actions
        self._usages = {role: usage_of(part) for role, part in algorithm.parts.items()}
        self._deferred = "critic" in self._usages and "next_action" in self._usages["critic"].step
        self.source = self._generate()
        if algorithm.is_exact:  # it has no hooks, from which its tables would have been found
            for name, table in inspect.getmembers(type(algorithm.actor)):
                if isinstance(table, Table):
                    self._table(f"actor.{name}", table)

        def needed(*names: str) -> bool:
            return any(usage.may_read(*names) for usage in self._usages.values())

        tempers, logs = needed("tempered"), needed("log_pi", "next_log_pi")
        has_theta = "actor.weights" not in linear.tables
        self.record = record = Record.of(
            n_actions,
            mask=masked,
            q="critic.weights" not in linear.tables,
            theta=has_theta,
            pi=has_theta,
            tempered=has_theta and tempers,
            log_pi=has_theta and logs,
            state_visits=needed("state_visits") or bool(self._fills["state_visits"]),
            pair_visits=count_visits or needed("pair_visits") or bool(self._fills["pair_visits"]),
        )
        self.flags = linear.flags | {
            "A": n_actions,
            "AT": record,
            "MASKED": masked,
            "GROUPED": grouped,
            "LEARNS_Q": "critic_target" in self.scope,
            "LEARNS_THETA": "actor_direction" in self.scope,
            "DEFERRED": self._deferred,
            "GREEDY": isinstance(algorithm.actor, Greedy),
            "EPISODIC": any(f"{role}_begin_episode" in self.scope for role in ROLES),
            "CHECKS_MU": not is_ours(type(algorithm.behavior or algorithm).__module__),
            "LOGS": logs,
            "TEMPERS": tempers,
            "VALUES": bool(linear.flags["LINEAR_V"]) or needed("value", "next_value", "td_error"),
            "FOLLOWS": needed("last_pi", "last_rho", "follow_on"),
            "COUNTS_STATES": record.state_visits >= 0,
            "COUNTS_PAIRS": record.pair_visits >= 0,
        }
        self.flags |= {
            "REPLAYS": algorithm.replay is not None,
            "READS_BEHAVIOR": needed("behavior"),
        }
        if algorithm.replay:
            capacity = algorithm.replay.capacity
            self.tables[BUFFER] = Memory("buffer", (None, STORED), hidden=True, capacity=capacity)
            self.data |= {"replays": algorithm.replay.updates, "capacity": capacity}
        self.fields |= {
            "records": Field(shape=(None, record.size), is_view=True, writable=True),
            "behavior": Field(shape=(None, n_actions), is_view=True, writable=True),
            "unknown": Field(shape=(n_actions,), shared=True),
        }
        for memory in self.tables.values():
            self.fields |= memory.fields()
        self.data["unknown"] = np.nan

    @property
    def structure(self) -> tuple[object, ...]:
        """Equal for bindings that can share a kernel and a group of lanes."""
        fixed = [
            np.shape(value) if self.fields[name].shape else value
            for name, value in self.data.items()
            if self.fields[name].shared or self.fields[name].is_view
        ]
        named = self.flags, self.scope, self.selves, self.fields
        return self.source, *fixed, *(tuple(mapping.items()) for mapping in named)

    def _generate(self) -> str:
        for role, part in self._algorithm.parts.items():
            self._bind(role, part)
        lines = []
        for name, (arguments, default, hook, *roles) in _CALLS.items():
            if hook == "update":
                waiting = {"critic"} if self._deferred else set()
                roles = [r for r in roles if (r in waiting) == (name == "deferred_update")]
            lines += [f"def {name}(run, {arguments}):", f"    t, result = step.t, {default}"]
            for role in roles:
                if f"{role}_{hook}" in self.scope:
                    lines.append(f"    {self._call(role, hook, arguments, default)}")
            lines.append("    return result")
        lines += self._holding() + self.linear.lines
        lines += ["def with_trace(step, z):", f"    return {_rebuilt(Step, {'trace': 'z'})}"]
        for way, name in enumerate(("load", "store")):
            moves = [line for memory in self.tables.values() for line in memory.moves()[way]]
            lines += [f"def {name}(run):", *moves, "    return None"]
        for name, key in _RATES.items():
            lines += [f"def {name}(run):", f"    return {self._values.get(key, 0.0)}"]
        for clock, fills in self._fills.items():
            lines += [f"def rates_by_{clock}(run, count):", *fills, "    return None"]
        lines += ["def fill_curves(run, first, last):", *self._curve_fills, "    return None"]
        return "\n".join(lines)

    def _call(self, role: str, hook: str, arguments: str, default: float | None) -> str:
        """A line of code that calls one part's hook, and keeps its result."""
        late = role == "critic" and self._deferred and hook not in EARLY_HOOKS
        own = self._self(role, late).replace("<hook>", str(zlib.crc32(hook.encode())))
        given = [own, self._step(role, hook)]
        if "out" in arguments:
            given.append("out")
        when = "when" if "when" in arguments else "True"
        line = f"result = lanewise(WIDTH, {role}_{hook}, ({', '.join(given)}), {when}, {default})"
        return f"if not step.replayed: {line}" if (role, hook) == ("behavior", "update") else line

    def _self(self, key: str, late: bool = False) -> str:
        """Code that builds a part's `self`. If `late`, schedules have their values at `step`."""
        read = self._usages[key].own | self._usages[key].unseen if late else ()
        values = [
            self._late.get(code, code) if name in read else code
            for name, code in self._attributes[key].items()
        ]
        return f"{key.replace('.', '_')}_self({', '.join(values)})"

    def _step(self, role: str, hook: str) -> str:
        """Code for a hook's `step`. A user's has only the entries that it was seen to read."""
        part, usage, early = self._algorithm.parts[role], self._usages[role], hook in EARLY_HOOKS
        if is_built_in(part):
            return "step"
        unread = set(Step._fields) - usage.step - _ALWAYS_GIVEN
        if usage.shown:
            untrue = {"next_action", *self._algorithm.lacking(role, early)}
            if isinstance(self._algorithm.actor, Greedy):
                untrue |= SOFTMAX_ENTRIES
            unread &= untrue
        return _rebuilt(Moment if early else Step, dict.fromkeys(unread, "withheld()"))

    def _holding(self) -> list[str]:
        """Code for `hold`, which keeps the rows that the actor is about to change, and `recall`.

        Only what a deferred critic reads is kept. Counts and schedules are worked out again.
        """
        lines, entries = ["def hold(run, step):"], {}
        if self._deferred:
            usage = self._usages["critic"]
            entries = {name: f"run.held_{name}" for name in ("episode_step", "rho")}
            self.held_rows = [name for name in _CHANGING if usage.may_read(name)]
            for name in self.held_rows:
                self.fields[f"held_{name}"] = Field(shape=(self._n_actions,), writable=True)
                lines.append(f"    for b in range(A): run.held_{name}[b] = step.{name}[b]")
                entries[name] = f"frozen(run.held_{name})"
            weight = self._late.get(self._values.get("regularizer.weight", ""))
            if weight and usage.may_read("weight"):
                entries["weight"] = weight
        recall = [
            "def recall(run, step):",
            "    t = step.t",
            f"    return {_rebuilt(Step, entries)}",
        ]
        return [*lines, "    return None", *recall]

    def _bind(self, key: str, part: Part) -> None:
        """Add a part's hooks to the scope, and fields for the attributes that they read."""
        usage = self._usages.get(key) or usage_of(part)
        name, methods = key.replace(".", "_"), usage.methods
        required = usage.own | {k.partition(".")[2] for k in _RATES.values() if key in k}
        wanted, fields = required | usage.unseen, {}
        for field in sorted(wanted - methods.keys() - {"hooks", "limits"}):
            if hasattr(part, field) and not field.startswith("_"):
                with contextlib.suppress(*() if field in required else (InputError,)):
                    fields[field] = self._values[f"{key}.{field}"] = self._value(key, part, field)
        for hook in methods.keys() & set(part.hooks):
            self.hooks[f"{name}_{hook}"] = f"{type(part).__name__}.{hook}"
        self.scope |= {f"{name}_{k}": v for k, v in methods.items() if k in part.hooks}
        called = tuple(item for item in methods.items() if item[0] in wanted)
        self.selves[f"{name}_self"] = Self(tuple(fields), called)
        self._attributes[key] = fields

    def _value(self, key: str, part: Part, field: str) -> str:
        value, full = getattr(part, field), f"{key}.{field}"
        if field == "stream":
            role = list(ROLES).index(key.partition(".")[0])
            return f"fork(run.part_key, {2**40 + role})"  # past any index of a draw
        if value is NO_RNG:
            if isinstance(part, Schedule):
                raise InputError(f"{type(part).__name__}: {OUTSIDE_A_RUN}")
            self.scope |= {"Rng": Rng, "call_key": call_key, "zeros": zeros}
            stream, hook = self._value(key, part, "stream"), "<hook> + 2**32 * run.turn"
            return f"Rng(call_key({stream}, {hook}, t), zeros(1, WIDTH))"
        if isinstance(value, Schedule):
            return self._schedule(full, value)
        if isinstance(value, Table):
            return self._table(full, value)
        if isinstance(value, Features):
            raise InputError(f"A hook cannot read {full}. A state's are in `step.x` and `step.y`.")
        if isinstance(value, numbers.Real | np.bool_ | np.ndarray | list | tuple):
            return self._datum(np.asarray(value))
        if inspect.isfunction(unwrap(value)) or value is None or isinstance(value, str):
            self.scope[name := full.replace(".", "_") + "_value"] = value
            return name
        raise InputError(
            f"{full} is a {type(value).__name__}, but hooks can read only numbers, arrays, "
            "text, functions, schedules and tables."
        )

    def _table(self, key: str, table: Table) -> str:
        role = "actor" if key.startswith("actor.") else "critic"
        features = features_of(getattr(self._algorithm, role))
        if key in self.linear.tables and table is not vars(StateCritic)["weights"]:
            raise InputError(f"{key} is the name of the {role}'s own weights. Rename your table.")
        if key not in self.tables:
            name, axes = f"table_{len(self.tables)}_", axes_of(key, table, self._shape, features)
            self.tables[key] = Memory(name, axes, float(table.fill))
            if table.axes == ("feature",) and features and is_dense(features, self._n_actions):
                self.tables[key] = self.tables[key]._replace(resident=f"{name}resident")
        return f"run.{self.tables[key].resident or self.tables[key].field}"

    def _field(self, field: Field) -> str:
        name = f"field_{len(self.fields)}_"
        self.fields[name] = field
        return name

    def _datum(self, value: ArrayLike) -> str:
        """Code that reads a hyperparameter. Only floats and arrays differ between lanes."""
        array = np.asarray(value, order="C")
        if array.dtype.kind not in "biuf":  # such as a list of words, which becomes a constant
            name = f"constant_{len(self.scope)}"
            self.scope[name] = tuple(array.tolist())
            return name
        if array.ndim:
            rows = (None,) * (array.ndim - 1)
            last = self._n_actions if rows and array.shape[-1] == self._n_actions else None
            name = self._field(Field(array.dtype.name, (*rows, last), is_view=True))
            self.data[name] = read_only(array)
        else:
            name = self._field(Field(array.dtype.name, shared=array.dtype.kind != "f"))
            self.data[name] = array[()]
        return f"run.{name}"

    def _schedule(self, key: str, schedule: Schedule) -> str:
        """Add code that computes the schedule's values, and return code that reads one."""
        known = len(self.data)
        self._bind(key, schedule)
        hook, own = f"{key.replace('.', '_')}_value", self._self(key)

        def value(count: str) -> str:
            return f"lanewise(WIDTH, {hook}, ({own}, float({count})), True, 0.0)"

        present, late = value("count"), value(_COUNTS[schedule.clock])
        if schedule.clock == "steps":
            # Runs whose curves differ at most by a factor share one, which the first computes.
            settings, scale = list(self.data)[known:], 1.0
            if type(schedule) is Decay:
                field = self._values[f"{key}.scale"].removeprefix("run.")
                scale, self.data[field] = schedule.scale, 1.0
            name, factor = self._field(Field("bool", shared=True)), self._datum(scale)
            self.fields[f"{name}common"] = Field(shape=(TICKS,), is_view=True, shared=True)
            self.fields[f"{name}curve"] = Field(shape=(TICKS,), is_view=True, writable=True)
            self.fields[f"{name}leads"] = Field("bool")
            is_flat = type(schedule) is Decay and schedule.exponent == 0
            self.curves[name] = "" if is_flat else checksum(*(self.data[key] for key in settings))
            fill = f"({own}, {hook}, run.{name}curve, first, last), run.{name}leads"
            self._curve_fills.append(f"    if any_lane(run.{name}leads):")
            self._curve_fills.append(f"        lanewise(WIDTH, fill_curve, {fill}, None)")
            entry = f"on_curve(run.{name}curve, run.{name}common, run.{name}, count)"
            present, late = f"{factor} * {entry}", f"{factor} * {late}"
        current = f"run.{self._field(Field())}"
        self._fills[schedule.clock].append(f"    {current} = {present}")
        self._late[current] = late
        return current


def _rebuilt(kind: type[Moment] | type[Step], entries: dict[str, str]) -> str:
    """Code for a copy of `step` with other code for some of its entries."""
    return f"{kind.__name__}({', '.join(entries.get(f, f'step.{f}') for f in kind._fields)})"
