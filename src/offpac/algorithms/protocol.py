"""The protocol between parts and the engine.

A part is a frozen record of hyperparameters with a few hooks in plain Python. The engine compiles
the hooks into its loop. Inside a hook, `self.x` is the hyperparameter x; if x is a schedule it is
its current value, and if x is a `Table` it is this run's copy.

A part that needs the model defines `refresh(self, tables)`, which is never compiled, and an int
`interval`. It returns new values for the part's tables by name, or for "q" if it is the critic.
"""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offpac.algorithms.vector import Vector
from offpac.arrays import Array, as_floats, checksum, read_only, softmax_policy
from offpac.envs.tiles import Box
from offpac.errors import InputError, as_count, as_flag, as_number, unknown
from offpac.mdp.features import Features, FeatureSource
from offpac.mdp.labelled_arrays import as_pandas, by_label, is_labelled
from offpac.numerics.functions import inverse_power
from offpac.numerics.random import fork, uniform

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm
    from offpac.exact.tables import Tables
    from offpac.mdp.model import Prediction
    from offpac.sources.mdp import MDP

CLOCKS = ("steps", "state_visits", "pair_visits")
_T = TypeVar("_T")
_UNSET: Any = None  # so that a user's test can still build a `Step` from the first thirty entries
_AXES: dict[str, tuple[str | int, ...]] = {"run": (1,), "pair": ("state", "action")}
_AXES |= {"state": ("state",), "action": ("action",), "feature": ("feature",)}


class Moment(NamedTuple):
    """What is known before acting. `probabilities` and `begin_episode` receive it as `step`.

    Its arrays are read-only rows for the current state, with one entry for each action.

    Attributes
    ----------
    t : int
        The step's number: 1 at a run's first step.
    episode_step : int
        0 at an episode's first step.
    state : int
        The current state's position, s.
    state_visits : int
        The visits to s, this one included.
    n_actions, n_available : int
        The length of a row, and the number of actions that are available in s.
    discount : float
        gamma.
    weight : float
        The regularizer's current weight lambda, or 0 if there is none.
    mask : ndarray
        True for each available action.
    theta, q : ndarray
        The actor's logits and the critic's values.
    pi, log_pi : ndarray
        softmax(theta) and its logarithm. Both are 0 for an unavailable action.
    tempered : ndarray
        softmax(behavior.inverse_temperature * theta).

    Examples
    --------
    >>> from offpac.parts import Behavior, Moment
    >>> class Uniform(Behavior):
    ...     def probabilities(self, step: Moment, out):
    ...         out[:] = step.mask / step.n_available
    """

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


class Step(NamedTuple):
    """A `Moment` and its transition, which the hooks that run after the action receive.

    It has every entry of `Moment`, and those below. All rows are as they stood before the step.

    Attributes
    ----------
    action : int
        The position of the action taken, a.
    one_hot : ndarray
        e_a. Using it is faster than testing `b == action`, which the processor cannot predict.
    pair_visits : int
        The visits to (s, a), this one included.
    mu : float
        The probability that the behavior gave to a.
    rho : float
        The importance ratio pi(a) / mu(a).
    reward : float
        r.
    terminated, truncated : bool
        Whether the episode ended, or was cut short. After a cut, s' still has a value.
    next_discount : float
        0 if terminated, else the discount.
    next_state : int
        The position of s'.
    next_action : int
        For critics only. Reading it defers their hooks until it is known.
    next_mask, next_theta, next_q, next_pi, next_log_pi : ndarray
        The rows of s'.
    behavior : ndarray
        The behavior's whole row, mu(. | s).
    value, next_value : float
        The critic's v(s) and v(s'). For a critic of action values, v = pi . q.
    td_error : float
        delta = r + next_discount * next_value - value.
    last_pi, last_rho : float
        pi(a) and rho at the episode's previous step, or 0 at its first.
    follow_on : float
        The emphatic trace F = 1 + gamma last_rho F.
    x, next_x, y : Vector
        The critic's features of s and s', and the actor's features of s, if they have any.
    trace : Vector
        A `StateCritic`'s trace, with this step in it. Its `decay` and `emphasis` cannot read it.
    replayed : bool
        Whether the transition comes from the buffer of a `Replay`.

    Examples
    --------
    >>> from offpac.parts import Critic, Step
    >>> class Myopic(Critic):
    ...     def target(self, step: Step) -> float:
    ...         return step.reward
    """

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
    one_hot: Array
    pair_visits: int
    mu: float
    rho: float
    reward: float
    terminated: bool
    truncated: bool
    next_discount: float
    next_state: int
    next_action: int
    next_mask: Array
    next_theta: Array
    next_q: Array
    next_pi: Array
    next_log_pi: Array
    behavior: Array = _UNSET
    value: float = _UNSET
    next_value: float = _UNSET
    td_error: float = _UNSET
    last_pi: float = _UNSET
    last_rho: float = _UNSET
    follow_on: float = _UNSET
    x: Vector = _UNSET
    next_x: Vector = _UNSET
    y: Vector = _UNSET
    trace: Vector = _UNSET
    replayed: bool = False


@dataclass(frozen=True)
class Setting:
    """What a part may know of the problem before a run. `prepare` receives it.

    Attributes
    ----------
    mask : ndarray of shape (S, A)
        True where an action is available.
    discount : float
        gamma.
    reward_bound : float or None
        rmax, the largest size of a reward, if it is known.
    mdp : MDP or None
        The model. A `Learner` has none.

    Examples
    --------
    >>> import offpac
    >>> offpac.parts.Setting.of(offpac.load_mdp("chain:3")).discount
    0.99
    """

    mask: Array
    discount: float
    reward_bound: float | None
    mdp: "MDP | None" = None
    _labels: Callable[[], tuple[Sequence[object], Sequence[object]]] | None = None  # if no model
    _box: Box | None = None  # if the observations are continuous. The mask's rows are then slots

    @property
    def prediction(self) -> "Prediction | None":
        """The features and policies that the problem brings, if any."""
        return self.mdp.prediction if self.mdp else None

    @staticmethod
    def of(mdp: "MDP") -> "Setting":
        """The setting of a problem whose model is known."""
        return Setting(mdp.mask, mdp.discount, mdp.reward_bound, mdp)

    def _by_label(self, name: str, table: _T, *kinds: str, columns: bool = False) -> _T | Array:
        """A DataFrame or a Series over these kinds of axes as an array in the problem's order.

        With `columns`, a DataFrame's columns are a further axis, which keeps its order.
        """
        if not is_labelled(table):
            return table
        labels: Iterable[Sequence[object]] = map(range, self.mask.shape)
        if self.mdp is not None:
            labels = self.mdp.states, self.mdp.actions
        elif self._labels is not None:
            labels = self._labels()
        known = dict(zip(("state", "action"), labels, strict=True))
        axes = {kind: known[kind] for kind in kinds or known}
        if columns and hasattr(table, "columns"):
            axes["column"] = list(as_pandas(table).columns)
        return by_label(name, table, **axes)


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


class CriticsTable(Table):
    """In another part, the critic's table of the same name."""


class GrowingTable(Table):
    """Rows of `per` numbers, of which a step may add one. Entry [0, 0] counts those after row 0."""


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
    """

    hooks: ClassVar[tuple[str, ...]] = ()
    limits: ClassVar[dict[str, tuple[float, float]]] = {}  # the range of each named number
    stream: ClassVar[np.uint64 | None] = None  # in a hook, the key of its own random stream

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

    def _checked(self, field: "dataclasses.Field[object]", value: object) -> object:
        """Give each number the type of its field, so that a new value never recompiles.

        Only the bare annotations `float`, `int` and `bool` count: a union goes by its value.
        """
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
        if name == "features" and sparse.issparse(value):
            return Features.of(value, name)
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
        """In a hook, a repeatable random number.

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


_NEVER_SCHEDULED = ("inverse_temperature", "init_scale", "groups", "features")


def _is_whole(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iub"


class Schedule(Part):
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


_SHARED_HOOKS = ("begin_episode", "update")


class Behavior(Part):
    """The base of parts that choose actions.

    Define `probabilities(self, step, out)`, which writes mu into `out`. It must sum to 1, and be
    0 for unavailable actions. `wants_restart(self, step)` may truncate the episode after a step.

    Examples
    --------
    >>> import offpac
    >>> class Uniform(offpac.parts.Behavior):
    ...     def probabilities(self, step, out):
    ...         out[:] = step.mask / step.n_available
    >>> algo = offpac.algorithm("kl", {"behavior": Uniform()})
    """

    hooks = ("probabilities", "wants_restart", *_SHARED_HOOKS)


class Critic(Part):
    """The base of parts that learn action values.

    Define `target(self, step)`. Each step then does

        q[s, a] += step_size * (target - q[s, a])

    Parameters
    ----------
    step_size : float or Schedule
        alpha. By default the paper's, 101 / (t + 100000)^0.501.
    init_scale : float, default 1
        q starts uniform within init_scale / sqrt(S) of 0. With features, w does, with d for S.
    features : array_like, sparse array or str, optional
        x, of shape (S, d), or a built-in kind such as "random:8". Then q[s, a] = w[:, a] . x(s),
        and w[:, a] moves by x(s) times the change above. By default the problem's own, if it has
        any, which "table" declines.
    initial_weights : array_like, optional
        w at the start: one number, one for each feature, or an array of w's shape. By default the
        problem's own, if they come with its features, and else as `init_scale` says.

    Examples
    --------
    >>> import offpac
    >>> class Myopic(offpac.parts.Critic):
    ...     def target(self, step):
    ...         return step.reward
    >>> algo = offpac.algorithm("kl", {"critic": Myopic(step_size=0.1)})
    """

    hooks: ClassVar[tuple[str, ...]] = ("target", *_SHARED_HOOKS)
    step_size: float | Schedule = Decay(scale=101, exponent=0.501, offset=100_000)
    init_scale: float = 1.0
    features: "FeatureSource | None" = None
    initial_weights: ArrayLike | None = None

    def _reported(self, q: Array, own: Mapping[str, Array]) -> Array:
        """The values that results show, from the runs' q and this part's tables."""
        return q

    def _start_from_given(self, own: Mapping[str, Array]) -> None:
        """Adjust this part's tables to an initial q that the user gave."""


class Actor(Part):
    """The base of parts that improve the target policy.

    Define `direction(self, step, out)`, and optionally `emphasis(self, step)`, which is
    otherwise 1. Each step then does

        theta[s] += step_size * emphasis * (direction + lambda * the regularizer's direction)

    Parameters
    ----------
    step_size : float or Schedule
        beta. By default the paper's, 100 / (t + 100000)^0.751.
    init_scale : float, default 1
        theta starts uniform within init_scale / sqrt(S) of 0.
    groups : array_like, optional
        A number for each state. States with the same number share a row of theta.
    features : array_like, sparse array or str, optional
        y, of shape (S, d), or a built-in kind such as "random:8". Then the logits are y(s) times
        weights of shape (d, A), which move by the outer product of y(s) and the change above.

    Examples
    --------
    >>> import offpac
    >>> class Ascent(offpac.parts.Actor):
    ...     def direction(self, step, out):
    ...         out[:] = step.q
    >>> algo = offpac.algorithm("kl", {"actor": Ascent(step_size=0.01)})
    """

    hooks: ClassVar[tuple[str, ...]] = ("direction", "emphasis", *_SHARED_HOOKS)
    step_size: float | Schedule = Decay(scale=100, exponent=0.751, offset=100_000)
    init_scale: float = 1.0
    groups: ArrayLike | None = None
    features: "FeatureSource | None" = None

    def initial_theta(self) -> Array | None:
        """Plain Python: logits to start from in place of random ones."""
        return None

    def target_policy(self, theta: Array, q: Array, mask: Array) -> Array:
        """Plain Python: the policy that is evaluated and reported, for tables (..., S, A)."""
        return softmax_policy(theta, mask)


class ExactActor(Actor):
    """The base of actors that step in every state at once, from the model's exact values.

    Define `exact_direction(self, tables)` in NumPy, for `Tables` of shape (runs, S, A). Then

        theta += step_size * exact_direction

    It needs no behavior and no critic, and applies the regularizer itself. Its hyperparameters
    are those of `Actor`. As in a hook, `self.x` is a schedule's current value. An actor with a
    `Table` is called for one run at a time, and the table has that first axis of length 1 too.
    A direction of minus infinity gives the action probability 0.

    Examples
    --------
    >>> import offpac
    >>> class Weighted(offpac.parts.ExactActor):
    ...     def exact_direction(self, tables):
    ...         return tables.policy * tables.advantage
    >>> offpac.Algorithm(actor=Weighted()).is_exact
    True
    """

    hooks = ()

    if TYPE_CHECKING:

        def exact_direction(self, tables: "Tables") -> Array: ...


class Regularizer(Part):
    """The base of parts that add a pull to the actor's step, usually to keep it exploring.

    Define `direction(self, step, out)`, which the actor's step adds `weight` times.

    Parameters
    ----------
    weight : float or Schedule
        lambda. By default 0.025 / (t + 100000)^(1/16), as in the paper's experiment.

    Examples
    --------
    >>> import offpac
    >>> class Shrink(offpac.parts.Regularizer):
    ...     def direction(self, step, out):
    ...         out[:] = -step.theta
    >>> algo = offpac.algorithm("kl", {"regularizer": Shrink(weight=0.01)})
    """

    hooks = ("direction", *_SHARED_HOOKS)
    weight: float | Schedule = Decay(scale=0.025, exponent=1 / 16, offset=100_000)
