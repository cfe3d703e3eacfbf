"""What the parts see of a run: its rows of the tables, gathered into a `Moment` or a `Step`.

Each is built in full, and the compiler drops whatever no part reads. The rows are gathered into
`room`, which is `blank_rows(ROOM, A, WIDTH, X, Y)` on the stack of the caller.
"""

import math
from typing import NamedTuple

from offpac.algorithms.equations import dot
from offpac.algorithms.step import Moment, Step
from offpac.algorithms.vector import Vector
from offpac.arrays import Array
from offpac.engine.feature_weights import weighted_rows, weighted_sum
from offpac.engine.layout import Run
from offpac.engine.slots import (
    AT,
    DEFERRED,
    FOLLOWS,
    GROUPED,
    LINEAR_Q,
    LINEAR_THETA,
    LINEAR_V,
    LOGS,
    MASKED,
    PAIR_Q,
    PAIR_THETA,
    TEMPERS,
    VALUES,
    A,
    actor_features,
    critic_features,
    weight,
)
from offpac.engine.softmax import softmaxes
from offpac.jit.intrinsics import any_lane, select
from offpac.jit.lane_arrays import as_flags, fetch, frozen, trues
from offpac.numerics.random import pick, uniform

ROOM = 7
NO_ACTION = -1  # in place of a next action that is not known, or never taken


class Place(NamedTuple):
    """A state, its record, the record with its row of theta, and any features of the state."""

    state: int
    record: Array
    home: Array
    x: Vector
    y: Vector


class Transition(NamedTuple):
    """What was done in a state, with which probability, and what came of it."""

    action: int
    mu: float
    reward: float
    next_state: int
    terminated: bool
    truncated: bool


class Past(NamedTuple):
    """What a step knows of those before it in its episode."""

    last_pi: float
    last_rho: float
    follow_on: float


def place_of(run: Run, state: int, room: tuple[Array, ...]) -> Place:
    record = run.records[state]
    home = run.records[run.homes[state]] if GROUPED else record
    x = None if PAIR_Q else critic_features(run, state, room[7])
    y = None if PAIR_THETA else actor_features(run, state, room[8])
    return Place(state, record, home, x, y)  # type: ignore[arg-type]


def rows_at(run: Run, place: Place, room: tuple[Array, ...]) -> tuple[Array, ...]:
    """A state's rows of the mask, theta, q, pi, log pi and the tempered softmax."""
    mask = as_flags(fetch(place.record, AT.mask, room[0])) if MASKED else trues(A)
    if LINEAR_Q:
        q = available(mask, linear_q(run, place, room))
    else:
        q = run.unknown if LINEAR_V else fetch(place.record, AT.q, room[2])
    if LINEAR_THETA:
        theta = available(mask, linear_theta(run, place, room))
        softmaxes(run, theta, mask, room[3], room[4], room[5])
        pi, log_pi, tempered = available(mask, room[3]), frozen(room[4]), frozen(room[5])
    else:
        theta, pi = fetch(place.home, AT.theta, room[1]), fetch(place.home, AT.pi, room[3])
        log_pi = fetch(place.home, AT.log_pi, room[4]) if LOGS else run.unknown
        tempered = fetch(place.home, AT.tempered, room[5]) if TEMPERS else run.unknown
    return mask, theta, q, pi, log_pi, tempered


def linear_q(run: Run, place: Place, room: tuple[Array, ...]) -> Array:
    if PAIR_Q:
        for b in range(A):
            x = critic_features(run, place.state * A + b, room[7])
            room[2][b] = weighted_sum(run.critic_weights, x)
        return room[2]
    return weighted_rows(run.critic_weights, place.x, room[2])


def linear_theta(run: Run, place: Place, room: tuple[Array, ...]) -> Array:
    if PAIR_THETA:
        for b in range(A):
            y = actor_features(run, place.state * A + b, room[8])
            room[1][b] = weighted_sum(run.actor_weights, y)
        return room[1]
    return weighted_rows(run.actor_weights, place.y, room[1])


def available(mask: Array, row: Array) -> Array:
    """The row, with 0 for unavailable actions as a table has, even in a state with none."""
    if MASKED:
        for b in range(A):
            row[b] = select(mask[b], row[b], 0.0)
    return frozen(row)


def n_true(mask: Array) -> int:
    count = 0
    for b in range(A):
        count += mask[b]
    return count


def moment(
    run: Run, t: int, episode_step: int, here: Place, visits: float, room: tuple[Array, ...]
) -> Moment:
    mask, theta, q, pi, log_pi, tempered = rows_at(run, here, room)
    return Moment(
        t, episode_step, here.state, int(visits), A, n_true(mask), run.discount, weight(run),
        mask, theta, q, pi, log_pi, tempered,
    )  # fmt: skip


def past_of(run: Run) -> Past:
    if not FOLLOWS:
        return Past(math.nan, math.nan, math.nan)
    follows = run.episode_step > 0
    carried = select(follows, run.discount * run.last_rho * run.follow_on, 0.0)
    return Past(select(follows, run.last_pi, 0.0), select(follows, run.last_rho, 0.0), 1 + carried)


def value_of(run: Run, place: Place, pi: Array, q: Array) -> float:
    return place.x.dot(run.critic_weights) if LINEAR_V else dot(pi, q)


def step_of(
    run: Run,
    here: Place,
    m: Moment,
    mu: Array,
    taken: Transition,
    past: Past,
    visits: float,
    room: tuple[Array, ...],
    next_action: int,
    replayed: bool,
) -> Step:
    """In place of `NO_ACTION`, a deferred critic gets a next action drawn from pi."""
    there = place_of(run, taken.next_state, room)
    mask, theta, q, pi, log_pi, _ = rows_at(run, there, room)
    if DEFERRED and any_lane(next_action < 0):
        drawn = pick(pi, uniform(run.action_key, m.t + 2**62))
        next_action = select(next_action < 0, drawn, next_action)
    one_hot, ahead = room[6], select(taken.terminated, 0.0, m.discount)
    for b in range(A):
        one_hot[b] = select(taken.action == b, 1.0, 0.0)
    value = value_of(run, here, m.pi, m.q) if VALUES else math.nan
    next_value = value_of(run, there, pi, q) if VALUES else math.nan
    pair = here.state * A + taken.action
    x = critic_features(run, pair, room[7]) if PAIR_Q else here.x
    y = actor_features(run, pair, room[8]) if PAIR_THETA else here.y
    return Step(
        m.t, m.episode_step, m.state, m.state_visits, A, m.n_available, m.discount,
        weight(run), m.mask, m.theta, m.q, m.pi, m.log_pi, m.tempered,
        taken.action, frozen(one_hot), int(visits), taken.mu, m.pi[taken.action] / taken.mu,
        taken.reward, taken.terminated, taken.truncated, ahead,
        taken.next_state, next_action, mask, theta, q, pi, log_pi,
        frozen(mu), value, next_value, taken.reward + ahead * next_value - value,
        past.last_pi, past.last_rho, past.follow_on,
        x, there.x, y, None, replayed,  # type: ignore[arg-type]
    )  # fmt: skip
