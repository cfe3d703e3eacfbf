"""The arrays that the loop works on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.numerics.random import seed_key, split

WIDEST = 64  # the most runs in a block, and the steps for which schedules are computed at once
# The name of the table that keeps each of these rows for a deferred critic.
HELD_ROWS = {name: f"held_rows.{name}" for name in ("theta", "pi", "log_pi", "tempered")}
_WORD = np.uint32  # unsigned, so that compiled indexing needs no test for a negative index

# One run's position. `going` is 1 - terminated, as a number so that using it needs no branch.
# `row` is the row of theta last updated, and `top` that row's largest entry.
_FIELDS = {
    np.uint64: ("outcome_key", "start_key", "noise_key", "part_key"),
    np.int64: ("episode_step", "diverged_at"),
    np.float64: ("mu", "rho", "reward", "going", "held_step_size"),
    _WORD: ("state", "action", "outcome", "next_state", "row", "top"),
    np.bool_: ("terminated", "truncated", "begun", "restart", "holding", "bad_behavior"),
}
CURSOR = np.dtype(
    (np.record, np.dtype([(n, kind) for kind, names in _FIELDS.items() for n in names], align=True))
)


def new_cursors(seeds: Sequence[int]) -> tuple[Array, Array]:
    """A cursor for each seed, with its random streams, and the keys of the actions' streams."""
    now, roots = np.zeros(len(seeds), CURSOR), np.array([seed_key(seed) for seed in seeds])
    with np.errstate(over="ignore"):
        for index, name in enumerate(_FIELDS[np.uint64]):
            now[name] = split(roots, index + 2)
        return now, split(roots, 1)


class Block(NamedTuple):
    """Runs that advance in lockstep. Tables have the run as their first axis."""

    now: Array  # (runs,) of CURSOR
    held: Array  # the transition that a deferred critic has yet to learn from
    theta: Array  # (runs, rows, A), and likewise its three cached functions
    pi: Array
    log_pi: Array
    tempered: Array
    q: Array  # (runs, S, A)
    pair_visits: Array  # (runs, S, A)
    state_visits: Array  # (runs, S)
    action_keys: Array  # (runs,): apart from the cursors, so that the draws vectorise
    mask: Array  # (S, A)
    row_of: Array  # (S,): each state's row of theta
    spike: Array  # A - 1 zeros, a one and A - 1 zeros: each window of it is a unit vector
    rates: Array  # (schedules, WIDEST): current values, by step or by run according to the clock
    scratch: Array
    discount: float
    inverse_temperature: float
    data: tuple[Any, ...]  # the parts' hyperparameters and own tables


class Model(NamedTuple):
    """An MDP in the form that is quickest to sample."""

    offsets: Array  # empty if every pair has exactly one outcome
    cumulative: Array
    next_state: Array
    reward: Array
    reward_sd: Array  # empty if rewards have no noise
    terminated: Array
    start_states: Array
    start_cumulative: Array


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
