"""The model: for each state and action, a list of outcomes."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from offpac.arrays import Array, checksum, read_only
from offpac.errors import InputError
from offpac.mdp.labels import Label

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MDP:
    """A finite Markov decision process. Make one with `load_mdp` or `MDP.from_arrays`.

    The outcomes of state s and action a are entries `offsets[i]:offsets[i + 1]`, where
    i = s * n_actions + a, of `probability`, `next_state`, `reward` and `terminated`. A pair with
    no outcomes is an unavailable action. `states` and `actions` are labels in array order.
    """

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
    reward_sd: Array | None = None  # Gaussian noise on each outcome's reward
    groups: Array | None = None  # states that the actor cannot tell apart have the same number
    grid: tuple[str, ...] | None = None  # a map whose cells other than "#" are the states
    moves: str = ""  # each action's direction on the map, one of "LRUD"
    from_costs: bool = False  # the source gave costs, and `reward` is their negative

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))

    @staticmethod
    def from_arrays(
        P: Any,
        R: Any,
        discount: float | None = None,
        layout: str | None = None,
        start: Any = None,
        *,
        states: Sequence[Any] | None = None,
        actions: Sequence[Any] | None = None,
        mask: Any = None,
        terminated: Any = None,
    ) -> "MDP":
        """A model from dense or SciPy sparse arrays.

        `layout` names P's axes: "state,action,next", "action,state,next" or "state,next,action".
        The default is the first, unless P's labels show that it has a matrix for each action.
        R has shape (S,), (S, A) or that of P, and so may `terminated`. An action is unavailable
        where its row of P is zero, its reward is -inf, or `mask` (S, A) is false. `start` is a
        label or a distribution, by default uniform over the states that have actions.
        """
        from offpac.formats.arrays.reader import read_arrays

        return read_arrays(
            P, R, layout, states, actions, mask, terminated, discount=discount, start=start
        )

    @staticmethod
    def from_log(
        log: Any, discount: float | None = None, start: Any = None, **options: Any
    ) -> "MDP":
        """The model counted from logged transitions, in a file or a DataFrame.

        An action that the log never tried in a state is unavailable there. `options` are those
        of docs/logs.md, such as `columns`.
        """
        from offpac.formats import sources
        from offpac.formats.logs import transitions
        from offpac.mdp import builder

        discount = builder.as_discount(discount)
        rows = sources.call_with_options(transitions.read_log, log, options=options)
        return transitions.counted_model(rows, discount, start)

    def save(self, path: Any) -> None:
        """Write a `.csv` or `.npz` file, from which `load_mdp` gives an equal model."""
        from offpac.formats import long_table, npz

        writers = {".csv": long_table.write_long_table, ".npz": npz.write_model}
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise InputError(f"An MDP saves to a .csv or an .npz file, but got {str(path)!r}.")
        writers[suffix](self, Path(path))

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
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
        """(S,): states that have no action, or can only loop to themselves with zero reward."""
        bounds = self.offsets[:: self.n_actions]
        owner = np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(bounds))
        moving = (self.next_state != owner) | (self.reward != 0)
        if self.reward_sd is not None:
            moving |= self.reward_sd != 0
        terminal = np.ones(self.n_states, dtype=bool)
        terminal[owner[moving]] = False
        return read_only(terminal)

    @cached_property
    def _ending(self) -> Array:
        """(S, A): the probability that the step ends the episode."""
        if not self.terminated.any():
            return np.zeros(self.mask.shape)
        return self._sum_by_pair(self.probability * self.terminated)

    @cached_property
    def _continuation(self) -> Any:
        """Sparse (S * A, S): Pr(s' and not terminated). It may list a next state twice."""
        data, columns, offsets = self.probability, self.next_state, self.offsets
        if self.terminated.any():
            going = ~self.terminated
            data, columns = data[going], columns[going]
            offsets = np.concatenate([[0], np.cumsum(going)])[offsets]
        shape = self.n_states * self.n_actions, self.n_states
        return sparse.csr_array((data, columns, offsets.astype(np.int32)), shape=shape)

    @cached_property
    def _digest(self) -> str:
        """Equal for equal models, whatever they are called and however they are drawn."""
        arrays = self.start, self.offsets, self.probability, self.next_state, self.terminated
        labels = self.states, self.actions
        return checksum(*labels, self.discount, *arrays, self.reward, self.reward_sd, self.groups)

    def _sum_by_pair(self, terms: Array) -> Array:
        return segment_sums(terms, self.offsets).reshape(self.n_states, self.n_actions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MDP) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash((self.n_states, len(self.probability), self.discount))

    def __repr__(self) -> str:
        size = f"{self.n_states:,} states, {self.n_actions} actions"
        return f"<MDP {self.name!r}: {size}, discount {self.discount:g}>"


def segment_sums(terms: Array, offsets: Array) -> Array:
    """The sum of `terms[offsets[i]:offsets[i + 1]]` for each i."""
    filled = np.diff(offsets) > 0
    if filled.all():
        return np.asarray(np.add.reduceat(terms, offsets[:-1]))
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(terms, offsets[:-1][filled])
    return sums


def once_per_model(compute: Callable[[MDP], T]) -> Callable[[MDP], T]:
    """Keep a function's result on the model, which never changes. Threads share one result."""
    lock, key = threading.Lock(), f"_once_{compute.__name__}"

    @wraps(compute)
    def remembered(mdp: MDP) -> T:
        if key not in vars(mdp):
            with lock:
                if key not in vars(mdp):
                    vars(mdp)[key] = compute(mdp)
        result: T = vars(mdp)[key]
        return result

    return remembered
