"""What the loop works on: the fields of a run, and the record that it keeps for each state."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.jit.lane_struct import Field, aligned_zeros
from offpac.numerics.random import seed_key, split

TICKS = 2048  # the steps for which schedules are computed at once
STORED = 6  # the numbers that a transition takes in the buffer
_STREAMS = "action_key", "outcome_key", "start_key", "noise_key", "part_key"


def _number(dtype: str, shared: bool = False) -> Any:
    return Field(dtype, shared=shared)


def _array(dtype: str, *shape: int | None) -> Any:
    return Field(dtype, shape, is_view=True)


class Run:
    """One run as the loop sees it. In compiled code each number has a lane for each of several.

    A `Binding` adds the fields that depend on the algorithm: hyperparameters and parts' tables.
    """

    # Where the run stands. `state` is where the last step led, even if that ended the episode.
    state: int = _number("int64")
    episode_step: int = _number("int64")
    begun: bool = _number("bool")  # whether the parts know of this episode's beginning
    restart: bool = _number("bool")  # whether the behavior cut the last step's episode short
    diverged_at: int = _number("int64")
    bad_behavior: bool = _number("bool")
    last_mu: float = _number("float64")  # of the last transition that was given to the run

    # Of the previous step, if a part reads them.
    last_pi: float = _number("float64")
    last_rho: float = _number("float64")
    follow_on: float = _number("float64")

    # The transition that a deferred critic has yet to learn from.
    holding: bool = _number("bool")
    held_step_size: float = _number("float64")
    held_state: int = _number("int64")
    held_action: int = _number("int64")
    held_reward: float = _number("float64")
    held_next_state: int = _number("int64")
    held_mu: float = _number("float64")
    held_rho: float = _number("float64")
    held_episode_step: int = _number("int64")

    action_key: np.uint64 = _number("uint64")
    outcome_key: np.uint64 = _number("uint64")
    start_key: np.uint64 = _number("uint64")
    noise_key: np.uint64 = _number("uint64")
    part_key: np.uint64 = _number("uint64")

    replays: int = _number("int64", shared=True)  # for each step
    turn: int = _number("int64", shared=True)  # 1, 2, ... in a step's replays, and else 0
    capacity: int = _number("int64", shared=True)
    buffer: Array  # the transitions to replay, in rows of STORED. It grows to `capacity` rows

    discount: float = _number("float64")
    inverse_temperature: float = _number("float64")
    homes: Array = _array("int64", None)  # for each state, the first that shares its row of theta
    critic_weights: Array  # flat, if it has features
    actor_weights: Array
    records: Array  # (S, Record.size)
    behavior: Array  # (S, A): where `tabulate_behavior` writes
    unknown: Array  # a row of NaN, which stands for a softmax that no part reads

    # The model, as `sampler.py` lays it out.
    is_random: bool = _number("bool", shared=True)  # whether some pair has several outcomes
    is_noisy: bool = _number("bool", shared=True)
    has_starts: bool = _number("bool", shared=True)  # whether there are several start states
    offsets: Array = _array("int64", None)
    cumulative: Array = _array("float64", None)
    outcomes: Array = _array("int64", None, 2)
    reward_sd: Array = _array("float64", None)
    first_start: int = _number("int64")
    n_starts: int = _number("int64")
    start_states: Array = _array("int64", None)
    start_cumulative: Array = _array("float64", None)
    start_guide: Array = _array("int64", None)


FIELDS = {name: field for name, field in vars(Run).items() if isinstance(field, Field)}


def stream_keys(seeds: Sequence[int]) -> dict[str, Array]:
    """The keys of each seed's random streams, by their field."""
    roots = np.array([seed_key(seed) for seed in seeds])
    with np.errstate(over="ignore"):
        return {name: split(roots, index) for index, name in enumerate(_STREAMS, 1)}


class Record(NamedTuple):
    """Where each row starts among the floats that a run keeps for one state, or -1 if nowhere.

    With them side by side, a step touches few cache lines, and one address for each lane.
    """

    theta: int
    pi: int
    tempered: int
    log_pi: int
    q: int
    mask: int
    pair_visits: int
    state_visits: int
    size: int

    @staticmethod
    def of(n_actions: int, **wanted: bool) -> "Record":
        """The layout with every row but those that are not wanted."""
        starts, size = [], 0
        for name in Record._fields[:-1]:
            starts.append(size if wanted.get(name, True) else -1)
            if wanted.get(name, True):
                size += 1 if name == "state_visits" else n_actions
        return Record(*starts, max(size + -size % 4, 4))  # type: ignore[call-arg]

    def allocate(self, n_runs: int, n_states: int) -> Array:
        """Zeros of shape (runs, S, size)."""
        length = n_states * self.size
        stride = length + -length % 8
        if stride % 128 == 0:  # or the runs' records of a state would compete for one cache set
            stride += 8
        memory = aligned_zeros(n_runs * stride, float).reshape(n_runs, stride)
        return memory[:, :length].reshape(n_runs, n_states, self.size)


class Log(NamedTuple):
    """Transitions to learn from, or to record into. A NaN `mu` means "ask the behavior"."""

    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array
    mu: Array

    @staticmethod
    def empty(length: int) -> "Log":
        kinds = np.int32, np.int32, np.float64, np.int32, np.bool_, np.bool_, np.float64
        return Log(*(np.zeros(length, kind) for kind in kinds))
