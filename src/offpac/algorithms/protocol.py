"""The protocol between parts and the engine.

A part is a frozen record of hyperparameters with a few hooks in plain Python. The engine compiles
the hooks into its loop. Inside a hook, `self.x` is the hyperparameter x; if x is a schedule it is
its current value, and if x is a `Table` it is this run's copy.

A part that needs the model defines `refresh(self, tables)`, which is never compiled, and an int
`interval`. It returns new values for the part's tables by name, or for "q" if it is the critic.
"""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from offpac.arrays import Array, as_floats, checksum, read_only, softmax
from offpac.errors import InputError, as_count, as_flag, as_number, unknown
from offpac.mdp.labelled_arrays import by_label, is_labelled
from offpac.numerics.functions import inverse_power
from offpac.numerics.random import fork, uniform

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm
    from offpac.exact.tables import Tables
    from offpac.mdp.model import MDP

CLOCKS = ("steps", "state_visits", "pair_visits")


class Moment(NamedTuple):
    """What is known before acting. `probabilities` and `begin_episode` receive it as `step`."""

    t: int  # 1 at a run's first step
    episode_step: int  # 0 at an episode's first step
    state: int
    state_visits: int  # counts include the current visit
    n_actions: int
    n_available: int
    discount: float
    weight: float  # the regularizer's current weight, or 0
    mask: Array  # this and the rest are read-only rows, with one entry for each action
    theta: Array
    q: Array
    pi: Array
    log_pi: Array  # 0 for an unavailable action, like pi
    tempered: Array  # softmax(behavior.inverse_temperature * theta)


class Step(NamedTuple):
    """A `Moment` and its transition. All tables are as they stood before the step."""

    t: int
    episode_step: int
    state: int
    state_visits: int
    n_actions: int
    n_available: int
    discount: float
    weight: float
    mask: Array
    theta: Array
    q: Array
    pi: Array
    log_pi: Array
    tempered: Array
    action: int
    one_hot: Array  # e_a. Faster than testing b == action, which the processor cannot predict
    pair_visits: int
    mu: float  # the probability that the behavior gave to `action`
    rho: float  # pi(a) / mu(a)
    reward: float
    terminated: bool
    truncated: bool
    next_discount: float  # 0 if terminated, else the discount
    next_state: int
    next_action: int  # for critics only; reading it defers their hooks until it is known
    next_mask: Array
    next_theta: Array
    next_q: Array
    next_pi: Array
    next_log_pi: Array


@dataclass(frozen=True)
class Setting:
    """What a part may know of the problem before a run. A `Learner` has no `mdp`."""

    mask: Array
    discount: float
    reward_bound: float | None
    mdp: "MDP | None" = None
    _labels: Callable[[], tuple[Sequence[Any], Sequence[Any]]] | None = None  # if it has no model

    @staticmethod
    def of(mdp: "MDP") -> "Setting":
        return Setting(mdp.mask, mdp.discount, mdp.reward_bound, mdp)

    def _by_label(self, name: str, table: Any, *kinds: str) -> Any:
        """A DataFrame or a Series over these kinds of axes as an array in the problem's order."""
        if not is_labelled(table):
            return table
        labels: Any = map(range, self.mask.shape)
        if self.mdp is not None:
            labels = self.mdp.states, self.mdp.actions
        elif self._labels is not None:
            labels = self._labels()
        known = dict(zip(("state", "action"), labels, strict=True))
        return by_label(name, table, **{kind: known[kind] for kind in kinds or known})


@dataclass(frozen=True)
class Table:
    """Declares a part's own table, of which each run has a copy that starts at `fill`.

    `per` is "pair" for shape (S, A), "state" for (S,), or "run" for a single entry, `[0]`.
    """

    per: str
    fill: float = 0.0

    def __post_init__(self) -> None:
        if self.per not in ("run", "state", "pair"):
            raise unknown("kind of table", self.per, ("run", "state", "pair"))

    if TYPE_CHECKING:  # inside a hook it is an array

        def __get__(self, part: Any, owner: Any) -> Array: ...


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """Subclasses become frozen dataclasses: each annotated attribute is a hyperparameter."""

    hooks: ClassVar[tuple[str, ...]] = ()
    limits: ClassVar[dict[str, tuple[float, float]]] = {}  # the range of each named number
    stream: ClassVar[Any] = None  # inside a hook, the key of the part's own random stream

    def __init_subclass__(cls) -> None:
        for name, value in list(vars(cls).items()):
            inherited = cls.__dataclass_fields__.get(name)
            if inherited and name not in cls.__annotations__:  # a new default, not annotated again
                cls.__annotations__[name] = inherited.type
            if isinstance(value, Table):
                cls.__annotations__.pop(name, None)
            elif name in cls.__annotations__ and isinstance(value, list | np.ndarray):
                setattr(cls, name, dataclasses.field(default_factory=value.copy))
        dataclass(frozen=True, kw_only=True, eq=False)(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, self._checked(field, getattr(self, field.name)))

    def _checked(self, field: Any, value: Any) -> Any:
        """Give each number the type of its field, so that a new value never recompiles."""
        name, kind = field.name, getattr(field.type, "__name__", str(field.type))
        low, high = self.limits.get(name, (-np.inf, np.inf))
        if name in ("step_size", "weight") and not isinstance(value, Schedule):
            return Decay(scale=as_number(name, value, 0))
        if isinstance(value, Schedule):
            if isinstance(self, Schedule) or name in _NEVER_SCHEDULED or kind in ("int", "bool"):
                raise InputError(f"{name} must be a number, not a schedule.")
            if isinstance(value, Decay):
                as_number(f"{name} at its first step", value.value(1), low, high)
            return value
        if kind == "bool":
            return as_flag(name, value)
        if kind == "int":
            return as_count(name, value, int(max(low, -(10**15))))
        if value is None and field.default is None:
            return None
        number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if kind == "float" or name in self.limits or number:
            return as_number(name, value, low, high, finite=name not in self.limits)
        if isinstance(value, list | tuple | np.ndarray):
            array = np.array(value) if _is_whole(value) else as_floats(name, value)
            return read_only(array)
        return value

    def settings(self) -> dict[str, Any]:
        """The hyperparameters by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((type(self), self._key()))

    def _key(self) -> str:
        values = self.settings().values()
        return checksum(*((type(v), v._key()) if isinstance(v, Part) else v for v in values))

    def random(self, step: Moment | Step, index: int) -> float:
        """In a hook, a draw from [0, 1): independent for each run, part, step and index."""
        return uniform(fork(self.stream, index), step.t)

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        """Plain Python, before a run: this part with whatever depends on the problem filled in."""
        return self

    def objection(self, algorithm: "Algorithm") -> str | None:
        """Plain Python: why this part makes no sense beside the others, if it does not."""
        return None


_NEVER_SCHEDULED = ("inverse_temperature", "init_scale", "groups")


def _is_whole(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iub"


class Schedule(Part):
    """A number that changes with a count. Define `value(self, n)`, for n = 1, 2, ...

    `clock` names the count: "steps", "state_visits" or "pair_visits".
    """

    hooks = ("value",)
    clock: str = "steps"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clock not in CLOCKS:
            raise unknown("clock", self.clock, CLOCKS)

    if TYPE_CHECKING:

        def value(self, n: float) -> float: ...


class Decay(Schedule):
    """scale / (n + offset)^exponent. The exponent 0 makes it constant."""

    limits: ClassVar = {"scale": (0, 1e308), "exponent": (0, 100), "offset": (0, 1e300)}
    scale: float = 1.0
    exponent: float = 0.0
    offset: float = 0.0

    def value(self, n: float) -> float:
        return self.scale * inverse_power(n + self.offset, self.exponent)


_SHARED_HOOKS = ("begin_episode", "update")


class Behavior(Part):
    """Chooses actions. Define `probabilities(self, step, out)`, which writes mu into `out`.

    `wants_restart(self, step)` may truncate the episode after a step.
    """

    hooks = ("probabilities", "wants_restart", *_SHARED_HOOKS)


class Critic(Part):
    """Define `target(self, step)`. Then q[s, a] += step_size * (target - q[s, a]).

    q starts uniform within init_scale / sqrt(S) of 0.
    """

    hooks = ("target", *_SHARED_HOOKS)
    step_size: Any = Decay(scale=101, exponent=0.501, offset=100_000)
    init_scale: float = 1.0


class Actor(Part):
    """Define `direction(self, step, out)`, and optionally `emphasis(self, step)`. Then

    theta[s] += step_size * emphasis * (direction + weight * the regularizer's direction).

    theta starts uniform within init_scale / sqrt(S) of 0. `groups` has a number for each state,
    and states with the same number share a row of theta.
    """

    hooks: ClassVar[tuple[str, ...]] = ("direction", "emphasis", *_SHARED_HOOKS)
    step_size: Any = Decay(scale=100, exponent=0.751, offset=100_000)
    init_scale: float = 1.0
    groups: Any = None

    def initial_theta(self) -> Array | None:
        """Plain Python: logits to start from in place of random ones."""
        return None

    def target_policy(self, theta: Array, q: Array, mask: Array) -> Array:
        """Plain Python: the policy that is evaluated and reported, for tables (..., S, A)."""
        return softmax(theta, mask)[0]


class ExactActor(Actor):
    """Define `exact_direction(self, tables)` in NumPy. Then theta += step_size * that.

    It needs no behavior and no critic, and applies the regularizer itself.
    """

    hooks = ()

    if TYPE_CHECKING:

        def exact_direction(self, tables: "Tables") -> Array: ...


class Regularizer(Part):
    """Define `direction(self, step, out)`, which the actor's step adds `weight` times."""

    hooks = ("direction", *_SHARED_HOOKS)
    weight: Any = Decay(scale=0.025, exponent=1 / 16, offset=100_000)
