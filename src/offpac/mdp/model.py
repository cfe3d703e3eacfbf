"""The model: for each state and action, a list of outcomes."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from offpac.arrays import Array, checksum, read_only
from offpac.errors import InputError, brief, listing
from offpac.mdp.criterion import AVERAGE, HORIZON, Criterion
from offpac.mdp.labels import Label
from offpac.mdp.sense import Sense

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
M = TypeVar("M", bound="Model")
# Where episodes start: a label, "label=probability" pairs, or a distribution by label or in order.
Start: TypeAlias = Label | ArrayLike | Mapping[Any, float] | None
FinalValues: TypeAlias = (
    "ArrayLike | Mapping[Any, float] | Callable[[Any], float] | os.PathLike[str] | pd.DataFrame"
    " | None"
)


class Prediction(NamedTuple):
    """A problem's own features (S, d), target policy, behavior and initial weights."""

    features: Array
    policy: Array | None = None
    behavior: Array | None = None
    weights: Array | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """The data of a model, as the readers build it. Users get its subclass `MDP`, whose docstring
    describes the fields."""

    name: str
    states: tuple[Label, ...]
    actions: tuple[Label, ...]
    discount: float
    start: Array
    offsets: Array
    probability: Array
    next_state: Array
    reward: Array
    terminated: Array
    reward_sd: Array | None = None
    duration: Array | None = None
    groups: Array | None = None
    grid: tuple[str, ...] | None = None
    moves: str = ""
    from_costs: bool = False
    prediction: Prediction | None = None
    horizon: int | None = None
    final_values: Array | None = None
    average: bool = False
    fields: tuple[str, ...] | None = None
    unexplored: Array | None = None
    period: Array | None = None
    _periods: int | None = None  # the horizon of the model that this one unrolls
    _rolled_up: "Model | None" = None  # that model

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))

    @property
    def criterion(self) -> Criterion:
        """What judges a policy: "discounted", "total" at discount 1, "horizon" or "average"."""
        return Criterion.of(self.discount, self.horizon, self.average)

    @property
    def _sense(self) -> Sense:
        """How a person reads the model's amounts."""
        return Sense(self.from_costs)

    @property
    def _terms(self) -> str:
        """The criterion in words."""
        if self.criterion is AVERAGE:
            return f"average {self._sense.reward}"
        if self.duration is not None and self.discount < 1:
            return f"discount {self.discount:g} for each unit of time"
        periods = f"{self.horizon:,} periods, " if self.criterion is HORIZON else ""
        return f"{periods}discount {self.discount:g}"

    @cached_property
    def _start_text(self) -> str:
        """The start in words, such as "state 'good'"."""
        where = np.flatnonzero(self.start)
        if len(where) == 1:
            return f"state {brief(self.states[where[0]])}"
        if np.ptp(self.start[where]) > 0:
            likeliest = where[np.argsort(-self.start[where], kind="stable")[:4]]
            shares = [f"{brief(self.states[s])} with {self.start[s]:.4g}" for s in likeliest]
            more = f", and {len(where) - 4:,} more" if len(where) > 4 else ""
            return f"state {', '.join(shares)}{more}"
        if len(where) == self.n_states:
            return f"uniform over all {len(where):,} states"
        names = listing((self.states[s] for s in where), 4)
        return f"uniform over {len(where):,} of the {self.n_states:,} states: {names}"

    @property
    def n_states(self) -> int:
        """S, the number of states."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """A, the number of actions, whether or not each state has them all."""
        return len(self.actions)

    @cached_property
    def mask(self) -> Array:
        """(S, A): whether the action is available in the state."""
        return read_only(np.diff(self.offsets).reshape(self.n_states, self.n_actions) > 0)

    @cached_property
    def expected_reward(self) -> Array:
        """(S, A): r(s, a). Rewards that cancel to within rounding give exactly 0."""
        terms = self.probability * self.reward
        mean = self._sum_by_pair(terms)
        if terms.min() < 0 < terms.max():
            mean[np.abs(mean) <= 1e-15 * self._sum_by_pair(np.abs(terms, out=terms))] = 0.0
        return read_only(mean)

    @cached_property
    def reward_bound(self) -> float:
        """The largest absolute reward of any outcome, noise aside."""
        return float(max(self.reward.max(), -self.reward.min()))

    @cached_property
    def terminal(self) -> Array:
        """(S,): states in which no episode goes on.

        They have no action or can only loop to themselves with zero reward, and every way into
        them ends the episode.
        """
        terminal = self._absorbing.copy()
        if terminal.any():
            terminal[self.next_state[~self.terminated]] = False
        return read_only(terminal)

    @cached_property
    def _absorbing(self) -> Array:
        """(S,): states that have no action, or can only loop to themselves with zero reward."""
        owner = self._owners()
        moving = (self.next_state != owner) | (self.reward != 0)
        if self.reward_sd is not None:
            moving |= self.reward_sd != 0
        absorbing = np.ones(self.n_states, dtype=bool)
        absorbing[owner[moving]] = False
        return read_only(absorbing)

    @cached_property
    def _ending(self) -> Array:
        """(S, A): the probability that the step ends the episode."""
        ending = np.zeros(self.mask.shape)
        if self.terminated.any():
            self._require_steady()
            may_end, lengths = np.diff(self._ends_before()) > 0, np.diff(self.offsets)
            theirs = may_end.repeat(lengths)  # few, as a rule
            terms = self.probability[theirs] * self.terminated[theirs]
            ending.ravel()[may_end] = segment_sums(terms, np.append(0, lengths[may_end].cumsum()))
        return ending

    def _ends_before(self) -> Array:
        """For each of the `offsets`, how many earlier outcomes end the episode."""
        return np.flatnonzero(self.terminated).searchsorted(self.offsets)

    @cached_property
    def _continuation(self) -> csr_array:
        """Sparse (S * A, S): Pr(s' and not terminated). It may list a next state twice."""
        self._require_steady()
        data, columns, offsets = self.probability, self.next_state, self.offsets
        if self.terminated.any():
            going = ~self.terminated
            data, columns = data[going], columns[going]
            offsets = offsets - self._ends_before()
        shape = self.n_states * self.n_actions, self.n_states
        return csr_array((data, columns, offsets.astype(np.int32)), shape=shape)

    @cached_property
    def _digest(self) -> str:
        """Equal for the same decision problem, whatever its name, map and own features."""
        arrays = self.start, self.offsets, self.probability, self.next_state, self.terminated
        labels = self.states, self.actions
        rest = self.reward, self.reward_sd, self.groups
        terms = (self.horizon, self.final_values) if self.criterion in (HORIZON, AVERAGE) else ()
        times = () if self.duration is None else ("duration", self.duration)
        spans = () if self.period is None else ("period", self.period)
        return checksum(*labels, self.discount, *arrays, *rest, *terms, *times, *spans)

    def _owners(self) -> Array:
        """The state that each outcome leaves. It is as long as the outcomes, so it is not kept."""
        bounds = self.offsets[:: self.n_actions]
        return np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(bounds))

    def _require_steady(self) -> None:
        """A pair's outcomes of different periods must never be added up."""
        if self.period is not None:
            raise InputError(
                f"The outcomes of {self.name} change with the period, and this needs the same ones "
                "in every period. `solve`, `evaluate`, `train` and `to_env` take such a model."
            )

    def _sum_by_pair(self, terms: Array) -> Array:
        self._require_steady()
        return segment_sums(terms, self.offsets).reshape(self.n_states, self.n_actions)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or self._digest != other._digest:
            return False
        ours, theirs = (m.prediction or Prediction(np.empty(0)) for m in (self, other))
        is_drawn_alike = (self.grid, self.moves) == (other.grid, other.moves)
        return is_drawn_alike and all(map(np.array_equal, ours, theirs))  # type: ignore[arg-type]

    def __hash__(self) -> int:
        return hash((self.n_states, len(self.probability), self.discount))

    def __repr__(self) -> str:
        size = f"{self.n_states:,} states, {self.n_actions} actions"
        return f"<MDP {self.name!r}: {size}, {self._terms}>"


def segment_sums(terms: Array, offsets: Array) -> Array:
    """The sum of `terms[offsets[i]:offsets[i + 1]]` for each i."""
    filled = np.diff(offsets) > 0
    if filled.all():
        return np.asarray(np.add.reduceat(terms, offsets[:-1]))
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(terms, offsets[:-1][filled])
    return sums


def once_per_model(compute: Callable[[M], T]) -> Callable[[M], T]:
    """Keep a function's result on the model, which never changes. Threads share one result."""
    lock, key = threading.Lock(), f"_once_{compute.__name__}"

    @wraps(compute)
    def remembered(mdp: M) -> T:
        if key not in vars(mdp):
            with lock:
                if key not in vars(mdp):
                    vars(mdp)[key] = compute(mdp)
        result: T = vars(mdp)[key]
        return result

    return remembered
