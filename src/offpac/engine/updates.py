"""The loop's writes to the critic and the actor, whether each has a table or features."""

from offpac.algorithms.step import Step
from offpac.algorithms.vector import Vector
from offpac.arrays import Array
from offpac.engine.feature_weights import Trace, add_rows, add_trace, extended, traced
from offpac.engine.layout import Run
from offpac.engine.slots import (
    AT,
    LINEAR_Q,
    LINEAR_THETA,
    PAIR_Q,
    PAIR_THETA,
    TRACED,
    WIDTH,
    A,
    X,
    Y,
    actor_features,
    critic_features,
    trace_decay,
    trace_direction,
    trace_emphasis,
    with_trace,
)
from offpac.engine.softmax import put_logits
from offpac.engine.views import Place
from offpac.jit.intrinsics import any_lane, select
from offpac.jit.lane_arrays import blank_rows, zeros


def decay_of(run: Run, step: Step, when: bool) -> float:
    """The factor on the old trace. A trace never outlives its episode."""
    return select(when, select(step.episode_step > 0, trace_decay(run, step, when), 0.0), 1.0)


def with_state_trace(run: Run, step: Step, trace: Trace) -> Step:
    """Advance a state critic's trace, which is then all that its `update` needs."""
    row = blank_rows(1, 1, WIDTH)[0]
    row[0] = trace_emphasis(run, step)
    note_divergence(run, step.t, step.td_error - step.td_error)
    return with_trace(step, traced(trace, decay_of(run, step, True), step.x, row))


def traced_pairs(run: Run, trace: Trace, decay: float, state: int, row: Array) -> Vector:
    """Make z = decay z + the sum over b of row[b] x(s, b), and return it."""
    share, room = blank_rows(1, 1, WIDTH, X)
    share[0] = row[0]
    z = traced(trace, decay, critic_features(run, state * A, room), share)
    for b in range(1, A):
        if any_lane(row[b] != 0.0):
            share[0] = row[b]
            z = extended(trace, critic_features(run, state * A + b, room), share)
    return z


def move_q(
    run: Run, here: Place, step: Step, trace: Trace, alpha: float, goal: float, when: bool
) -> None:
    old = step.q[step.action]
    change = select(when, alpha * (goal - old), 0.0)
    new = old + change
    if TRACED:
        row = zeros(A, WIDTH)
        trace_direction(run, step, row, when)
        decay = decay_of(run, step, when)
        if PAIR_Q:
            add_trace(
                run.critic_weights, traced_pairs(run, trace, decay, here.state, row), change, 1
            )
        else:
            add_trace(run.critic_weights, traced(trace, decay, here.x, row), change, A)
    elif PAIR_Q:
        add_trace(run.critic_weights, step.x, change, 1)
    elif LINEAR_Q:
        row = zeros(A, WIDTH)
        row[step.action] = change
        add_rows(run.critic_weights, here.x, row)
    else:
        here.record[AT.q + step.action] = new
    note_divergence(run, step.t, new - new)


def move_theta(run: Run, here: Place, step: Step, beta: float, climb: Array, pull: Array) -> None:
    (change, theta), probe = blank_rows(2, A, WIDTH), 0.0
    for b in range(A):
        change[b] = select(step.mask[b], beta * (climb[b] + step.weight * pull[b]), 0.0)
        theta[b] = step.theta[b] + change[b]
    for b in range(A):
        probe += theta[b] - theta[b]
    if PAIR_THETA:
        room = blank_rows(1, Y, WIDTH)[0]
        for b in range(A):
            add_trace(
                run.actor_weights, actor_features(run, here.state * A + b, room), change[b], 1
            )
    elif LINEAR_THETA:
        add_rows(run.actor_weights, here.y, change)
    else:
        put_logits(run, here.home, theta, step.mask)
    note_divergence(run, step.t, probe)


def note_divergence(run: Run, t: int, probe: float) -> None:
    """`probe` is x - x for what was written: 0, unless that was NaN or infinite."""
    if any_lane(probe != 0.0):
        run.diverged_at = select((probe != 0.0) & (run.diverged_at == 0), t, run.diverged_at)
