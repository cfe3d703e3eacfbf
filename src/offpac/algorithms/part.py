"""What every part is: a `Part`, which may hold `Table`s and `Schedule`s.

A part is a frozen record of hyperparameters with a few hooks in plain Python. The engine compiles
the hooks into its loop. Inside a hook, `self.x` is the hyperparameter x; if x is a schedule it is
its current value, and if x is a `Table` it is this run's copy.

A part that needs the model defines `refresh(self, tables)`, which is never compiled, and an int
`interval`. It returns new values for the part's tables by name, or for "q" if it is the critic.
"""

import dataclasses
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

import numpy as np
from scipy import sparse

from offpac.algorithms.setting import Setting
from offpac.algorithms.step import Moment, Step
from offpac.arrays import Array, as_floats, checksum, read_only
from offpac.errors import InputError, as_count, as_flag, as_number, brief, unknown
from offpac.mdp.features import Features
from offpac.numerics.draws import NO_RNG
from offpac.numerics.functions import inverse_power
from offpac.numerics.random import fork, uniform

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

CLOCKS = ("steps", "state_visits", "pair_visits")
_AXES: dict[str, tuple[str | int, ...]] = {"run": (1,), "pair": ("state", "action")}
_AXES |= {"state": ("state",), "action": ("action",), "feature": ("feature",)}


@dataclass(frozen=True)
class Table:
    """Declares memory for a part: an array of which each run has its own copy.

    Hooks cannot assign to `self`, so whatever a part learns or counts goes in a table.

    Parameters
    ----------
    per : str, int or tuple
        "pair" for shape (S, A), "state" for (S,), "action" for (A,), "feature" for (d,), or "run"
        for a single entry, `[0]`. Any other shape is a tuple of lengths and of "state", "action"
        and "feature", such as `("state", "state", 3)`. The features are the actor's in an actor,
        and otherwise the critic's.
    fill : float, default 0
        The value that every entry starts at.

    Examples
    --------
    >>> from offpac.parts import ExpectedSarsa, Table
    >>> class Counting(ExpectedSarsa):
    ...     earned = Table("state")
    ...     def update(self, step):
    ...         self.earned[step.state] += step.reward
    """

    per: str | int | tuple[str | int, ...]
    fill: float = 0.0

    def __post_init__(self) -> None:
        if not self.axes:
            raise InputError('A table needs at least one axis. For one number, use Table("run").')

    @property
    def axes(self) -> tuple[str | int, ...]:
        """Each axis, as a length or as "state", "action" or "feature"."""
        axes: list[str | int] = []
        for axis in self.per if isinstance(self.per, tuple | list) else [self.per]:
            if isinstance(axis, str) and axis not in _AXES:
                raise unknown("kind of table", axis, _AXES)
            axes += _AXES[axis] if isinstance(axis, str) else [as_count("A table's length", axis)]
        return tuple(axes)

    if TYPE_CHECKING:  # inside a hook it is an array

        def __get__(self, part: object, owner: type) -> Array: ...


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """The base of all parts: a frozen record of hyperparameters, with hooks.

    Subclasses become frozen dataclasses, in which each annotated attribute is a hyperparameter.
    Besides the hooks of its role, a behavior, critic, actor or regularizer may define
    `begin_episode(self, step)` and `update(self, step)` to keep its own `Table`s.

    Attributes
    ----------
    limits : dict
        The range (low, high) of each hyperparameter that it names.
    rng : Rng
        In a hook, random draws from the run's own stream.

    Examples
    --------
    A part with no hooks groups some of an `Agent`'s settings:

    >>> from offpac.parts import Part
    >>> class Prior(Part):
    ...     strength: float = 1.0
    >>> Prior(strength=2).settings()
    {'strength': 2.0}
    """

    hooks: ClassVar[tuple[str, ...]] = ()
    limits: ClassVar[dict[str, tuple[float, float]]] = {}  # the range of each named number
    stream: ClassVar[np.uint64 | None] = None  # in a hook, the key of its own random stream
    rng = NO_RNG
    _always_scheduled: ClassVar[tuple[str, ...]] = ("step_size", "weight")

    def __init_subclass__(cls, named: bool = True) -> None:
        """`named=False` marks a base or a stand-in, which settings cannot choose."""
        if not named:
            _UNNAMED.add(cls)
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

    def _checked(self, field: "dataclasses.Field[object]", value: object) -> object:
        """Give each number the type of its field, so that a new value never recompiles.

        Only the bare annotations `float`, `int`, `bool` and that of a group of settings count: a
        union goes by its value.
        """
        name, kind = field.name, getattr(field.type, "__name__", str(field.type))
        low, high = self.limits.get(name, (-np.inf, np.inf))
        group = type(field.default)
        is_group = issubclass(group, Part) and not group.hooks and kind == group.__name__
        if is_group and not isinstance(value, group):
            raise InputError(
                f"{name} is a group of settings, a {kind}, so it cannot be {brief(value)}. Set a "
                f"key that begins with '{name}.'."
            )
        if name in self._always_scheduled and not isinstance(value, Schedule):
            return Decay(scale=as_number(name, value, 0))
        if isinstance(value, Schedule):
            if isinstance(self, Schedule) or name in _NEVER_SCHEDULED or kind in ("int", "bool"):
                raise InputError(f"{name} must be a number, not a schedule.")
            if isinstance(value, Decay):
                as_number(f"{name} at its first step", value.value(1), low, high)
            return value
        if name == "features" and sparse.issparse(value):
            return Features.of(value, name)
        if kind == "bool":
            return as_flag(name, value)
        if kind == "int":
            return as_count(name, value, int(max(low, -(10**15))), int(min(high, 10**15)))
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
        """In a hook, a random number that all the part's hooks share. `rng` gives fresh ones.

        Parameters
        ----------
        step : Moment or Step
            The hook's own argument.
        index : int
            Tells apart the draws that one part makes in one step.

        Returns
        -------
        float
            Uniform on [0, 1), and independent for each run, part, step and index.
        """
        return uniform(fork(self.stream, index), step.t)  # type: ignore[arg-type]

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        """Fill in whatever depends on the problem. It runs as plain Python, before a run.

        Parameters
        ----------
        setting : Setting
            What is known of the problem.
        algorithm : Algorithm
            The algorithm that this part belongs to.

        Returns
        -------
        Part
            This part, or a changed copy from `dataclasses.replace`.
        """
        return self

    def objection(self, algorithm: "Algorithm") -> str | None:
        """Refuse a combination of parts. It runs as plain Python, when an algorithm is made.

        Parameters
        ----------
        algorithm : Algorithm
            The algorithm that this part belongs to.

        Returns
        -------
        str or None
            Why this part makes no sense beside the others, or None if it fits.
        """
        return None


_UNNAMED = {Part}  # with the classes that are declared with `named=False`
_NEVER_SCHEDULED = ("inverse_temperature", "init_scale", "groups", "features")


def is_named(kind: type[Part]) -> bool:
    """Whether a setting may choose this class by its name."""
    return kind not in _UNNAMED and not kind.__name__.startswith("_")


def _is_whole(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iub"


class Schedule(Part, named=False):
    """A number that changes with a count, such as a step size.

    Define `value(self, n)`, for n = 1, 2, ... A hook that reads a scheduled hyperparameter
    gets its current value.

    Parameters
    ----------
    clock : str, default "steps"
        What n counts: "steps", "state_visits" or "pair_visits".

    Examples
    --------
    >>> import offpac
    >>> class Reciprocal(offpac.parts.Schedule):
    ...     def value(self, n):
    ...         return 1 / n
    >>> algo = offpac.algorithm("kl", {"critic.step_size": Reciprocal(clock="pair_visits")})
    >>> algo.critic.step_size.value(4)
    0.25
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
    """A power law: the schedule of the paper's step sizes and regularisation.

        value(n) = scale / (n + offset)^exponent

    Parameters
    ----------
    scale : float, default 1
        The numerator.
    exponent : float, default 0
        How fast the value falls. 0 makes it constant.
    offset : float, default 0
        Added to the count, so that the early values fall gently.

    Examples
    --------
    >>> from offpac.parts import Decay
    >>> round(Decay(scale=3, exponent=0.5, offset=99).value(1), 6)
    0.3
    """

    limits: ClassVar = {"scale": (0, 1e308), "exponent": (0, 100), "offset": (0, 1e300)}
    scale: float = 1.0
    exponent: float = 0.0
    offset: float = 0.0

    def value(self, n: float) -> float:
        return self.scale * inverse_power(n + self.offset, self.exponent)


def as_schedule(rate: float | Schedule) -> Schedule:
    """A `step_size` or a `weight` as a part holds it: a number is a constant schedule."""
    return rate if isinstance(rate, Schedule) else Decay(scale=rate)
