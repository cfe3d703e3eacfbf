"""What the parts see of a run: its rows of the tables, gathered into a `Moment` or a `Step`.

Each is built in full, and the compiler drops whatever no part reads. The rows are gathered into
`room`, which is `ROOM` blank rows on the stack of the caller.
"""

from typing import NamedTuple

from offpac.algorithms.protocol import Moment, Step
from offpac.arrays import Array
from offpac.engine.layout import Run
from offpac.engine.slots import AT, DEFERRED, GROUPED, LOGS, MASKED, TEMPERS, A, weight
from offpac.jit.intrinsics import any_lane, select
from offpac.jit.rows import as_flags, fetch, frozen, trues
from offpac.numerics.random import pick, uniform

ROOM = 7


class Place(NamedTuple):
    """A state, its record, and the record with its row of theta, which a group shares."""

    state: int
    record: Array
    home: Array


class Transition(NamedTuple):
    """What was done in a state, with which probability, and what came of it."""

    action: int
    mu: float
    reward: float
    next_state: int
    terminated: bool
    truncated: bool


def place_of(run: Run, state: int) -> Place:
    record = run.records[state]
    return Place(state, record, run.records[run.homes[state]] if GROUPED else record)


def rows_at(run: Run, place: Place, room: tuple[Array, ...]) -> tuple[Array, ...]:
    """A state's rows of the mask, theta, q, pi, log pi and the tempered softmax."""
    return (
        as_flags(fetch(place.record, AT.mask, room[0])) if MASKED else trues(A),
        fetch(place.home, AT.theta, room[1]),
        fetch(place.record, AT.q, room[2]),
        fetch(place.home, AT.pi, room[3]),
        fetch(place.home, AT.log_pi, room[4]) if LOGS else run.unknown,
        fetch(place.home, AT.tempered, room[5]) if TEMPERS else run.unknown,
    )


def n_true(mask: Array) -> int:
    count = 0
    for b in range(A):
        count += mask[b]
    return count


def moment(run: Run, t: int, here: Place, visits: float, room: tuple[Array, ...]) -> Moment:
    mask, theta, q, pi, log_pi, tempered = rows_at(run, here, room)
    return Moment(
        t, run.episode_step, here.state, int(visits), A, n_true(mask), run.discount, weight(run, t),
        mask, theta, q, pi, log_pi, tempered,
    )  # fmt: skip


def step_of(
    run: Run, m: Moment, taken: Transition, visits: float, next_action: int, room: tuple[Array, ...]
) -> Step:
    """Where no next action is taken (`next_action` < 0), a deferred critic gets one from pi."""
    mask, theta, q, pi, log_pi, _ = rows_at(run, place_of(run, taken.next_state), room)
    if DEFERRED and any_lane(next_action < 0):
        drawn = pick(pi, uniform(run.action_key, m.t + 2**62))
        next_action = select(next_action < 0, drawn, next_action)
    one_hot = room[6]
    for b in range(A):
        one_hot[b] = select(taken.action == b, 1.0, 0.0)
    return Step(
        m.t, m.episode_step, m.state, m.state_visits, A, m.n_available, m.discount,
        weight(run, m.t), m.mask, m.theta, m.q, m.pi, m.log_pi, m.tempered,
        taken.action, frozen(one_hot), int(visits), taken.mu, m.pi[taken.action] / taken.mu,
        taken.reward, taken.terminated, taken.truncated, select(taken.terminated, 0.0, m.discount),
        taken.next_state, next_action, mask, theta, q, pi, log_pi,
    )  # fmt: skip
