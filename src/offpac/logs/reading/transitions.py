"""A log as arrays, and the model that is counted from it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.formats.tables.sheet import Sheet
from offpac.logs.reading.bins import Cut
from offpac.mdp.builder import Outcomes, build_mdp
from offpac.mdp.model import Model, Start
from offpac.mdp.rules import Column

_STEPS = "row", "state", "action", "reward", "next_state", "terminated", "truncated"
_OPTIONAL = "mu", "episode", "unit", "time"


@dataclass(frozen=True, eq=False)
class Transitions:
    """A log's steps as parallel arrays, in order. What the log does not say is None or empty.

    While the log is being read, an index of -1 stands for a blank cell.
    """

    name: str
    states: list[str]
    actions: list[str]
    from_costs: bool
    row: Array  # each step's place in the table
    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array
    mu: Array | None = None  # the logged chance of the action, or NaN
    episode: Array | None = None  # numbers the runs of steps that follow one another
    unit: Array | None = None  # the id in the episode column: a customer may have many episodes
    time: Array | None = None
    readings: dict[str, Column] = field(default_factory=dict)  # the state's, before binning
    context: dict[str, Column] = field(default_factory=dict)
    starts: Array = field(default_factory=lambda: np.zeros(0))  # (S,): the episodes begun in each
    available: Array | None = None  # (S, A): the share of a state's rows that offered an action
    bins: dict[str, Cut] = field(default_factory=dict)  # each binned column's width or edges
    headers: dict[str, list[str]] = field(default_factory=dict)  # the titles of each role's columns
    table_rows: int = 0  # the length of the table, some of whose rows may be no steps
    horizon: int | None = None  # the most steps in an episode, if that is a deadline
    is_tabular: bool = True  # or else the state is its `readings`, and `states` has one label
    ends_known: bool = False  # all real ends are marked, so a state with no rows is not one

    def __len__(self) -> int:
        return len(self.state)

    @property
    def state_columns(self) -> tuple[str, ...]:
        return tuple(self.headers.get("state", ["state"]))

    @property
    def pair(self) -> Array:
        return np.asarray(self.state * np.int32(len(self.actions)) + self.action)

    @property
    def stage(self) -> Array:
        """Each row's step in its episode, from 0. The rows must be in order."""
        assert self.episode is not None
        place = np.arange(len(self), dtype=np.int32)
        begins = np.append(True, self.episode[1:] != self.episode[:-1])
        return np.asarray(place - np.maximum.accumulate(place * begins))

    @property
    def ended(self) -> Array:
        return np.asarray(self.terminated | self.truncated)

    @property
    def has_propensities(self) -> bool:
        return self.mu is not None and not np.isnan(self.mu).any()

    def take(self, rows: Array) -> "Transitions":
        """The steps with these indices, or under this mask. All of them are not copied."""
        is_mask = rows.dtype == bool
        if rows.all() if is_mask else len(rows) == len(self) and (rows[1:] > rows[:-1]).all():
            return self
        arrays = {name: getattr(self, name) for name in (*_STEPS, *_OPTIONAL)}
        return replace(
            self,
            readings={title: column[rows] for title, column in self.readings.items()},
            context={title: column[rows] for title, column in self.context.items()},
            **{name: array[rows] for name, array in arrays.items() if array is not None},
        )

    def require(self, table: Sheet, valid: Array, rule: str) -> None:
        """Refuse the first step that is not valid, by its place in the table."""
        if not valid.all():
            raise InputError(f"{table.where(self.row[valid.argmin()])}: {rule}.")

    def total(self, values: Array | None = None) -> Array:
        """(S, A): each pair's sum of `values`, or its number of rows."""
        shape = len(self.states), len(self.actions)
        return np.bincount(self.pair, values, shape[0] * shape[1]).reshape(shape)


def start_of(log: Transitions) -> tuple[Array, str]:
    """The default start distribution, and what it is in words."""
    if log.starts.sum() > (not log.terminated.any()):  # one history that goes on has no start
        return log.starts / log.starts.sum(), f"the first states of {log.starts.sum():,} episodes"
    return log.total().sum(1) / len(log), "the states of all the log's rows"


def counted_model(log: Transitions, discount: float | None, start: Start = None) -> Model:
    """The frequencies of each pair's outcomes, with each outcome's mean reward."""
    return count_outcomes(log, discount, start)[0]


def count_outcomes(log: Transitions, discount: float | None, start: Start) -> tuple[Model, Array]:
    """The counted model, and which of its outcomes each row is."""
    size = len(log.states)
    keys = (log.pair.astype(np.int64) * size + log.next_state) * 2 + log.terminated
    outcome, distinct = pd.factorize(keys, sort=True)
    counts, (pair, following) = np.bincount(outcome), np.divmod(distinct // 2, size)
    reward = np.bincount(outcome, log.reward) / counts
    mdp = build_mdp(
        log.states,
        log.actions,
        Outcomes(pair, counts / log.total().ravel()[pair], following, reward, distinct % 2 == 1),
        discount=discount,
        start=start_of(log)[0] if start is None else start,
        name=log.name,
        from_costs=log.from_costs,
    )
    return mdp, outcome
