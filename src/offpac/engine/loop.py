"""The learning loop. Simulation, `Learner` and log replay all run `learn`.

It is written for one run, and compiled for `WIDTH` runs at once, with one in each vector lane. So
it chooses with `select`, and branches only on constants or on `any_lane`. A step gathers rows
from the records, computes on them, and scatters what changed. The hooks and constants of
`slots.py` are filled in for each algorithm.
"""

import math

from offpac.algorithms.step import Moment, Step
from offpac.arrays import Array
from offpac.engine.feature_weights import Trace
from offpac.engine.layout import STORED, TICKS, Log, Run
from offpac.engine.sampler import draw_position, draw_state, outcome_at
from offpac.engine.slots import (
    AT,
    CHECKS_MU,
    COUNTS_PAIRS,
    COUNTS_STATES,
    DEFERRED,
    EPISODIC,
    FOLLOWS,
    GREEDY,
    LEARNS_Q,
    LEARNS_THETA,
    LINEAR_V,
    MASKED,
    MAY_BE_NOISY,
    MAY_BE_RANDOM,
    READS_BEHAVIOR,
    REPLAYS,
    WIDTH,
    A,
    X,
    Y,
    actor_step_size,
    begin_episode,
    critic_step_size,
    deferred_update,
    direction,
    emphasis,
    fill_curves,
    hold,
    load,
    probabilities,
    rates_by_pair_visits,
    rates_by_state_visits,
    rates_by_steps,
    recall,
    regularize,
    spare_of,
    store,
    target,
    trace_of,
    update,
    wants_restart,
)
from offpac.engine.updates import move_q, move_theta, with_state_trace
from offpac.engine.views import (
    NO_ACTION,
    ROOM,
    Past,
    Place,
    Transition,
    moment,
    past_of,
    place_of,
    step_of,
)
from offpac.jit.intrinsics import any_lane, select
from offpac.jit.lane_arrays import blank_rows, fetch, put, zeros
from offpac.jit.lane_struct import LaneStruct
from offpac.numerics.random import fork, pick, uniform

_AHEAD = TICKS // 32  # the steps for which schedules are computed in a run that may stop early


def simulate(block: LaneStruct, groups: int, first: int, last: int) -> None:
    """Take steps first, ..., last - 1 in every run. Groups take turns, and so share schedules."""
    while first < last:
        end = min(first - first % TICKS + TICKS, last)
        for group in range(groups):
            run = block[group]
            load(run)
            fill_curves(run, first, end)
            for t in range(first, end):
                take_step(run, t)
            store(run)
        first = end


def play(block: LaneStruct, first: int, last: int, episodes: int) -> tuple[int, int]:
    """`simulate` for a block of one run, which stops early once so many episodes have ended.

    Returns the last step that it took, and how many ended.
    """
    run, t, ended = block[0], first, 0
    load(run)
    while t < last and ended < episodes:
        if t == first or t % _AHEAD == 0:
            fill_curves(run, t, min(t + _AHEAD, last))
        take_step(run, t)
        t, ended = t + 1, ended + int(run.episode_step == 0)
    store(run)
    return t - 1, ended


def take_step(run: Run, t: int) -> None:
    """Act, draw the outcome from the model, and learn."""
    room, mu = blank_rows(ROOM, A, WIDTH, X, Y), zeros(A, WIDTH)
    here = place_of(run, draw_state(run, t), room)
    now = arrive(run, t, here, room)
    behave(run, now, mu)
    action = choose(run, now, mu, t)
    pair = here.state * A + action
    position = draw_position(run, pair, t) if MAY_BE_RANDOM else pair
    reward, next_state, terminated = outcome_at(run, position, t, MAY_BE_NOISY)
    taken = Transition(action, mu[action], reward, next_state, terminated, False)
    learn(run, here, now, mu, taken, room)


def replay(block: LaneStruct, log: Log, first: int) -> None:
    """Learn from given transitions in a block of one run, as steps first, first + 1, ..."""
    run = block[0]
    load(run)
    for i in range(len(log.state)):
        t = first + i
        if t == first or t % TICKS == 0:
            fill_curves(run, t, first + len(log.state))
        ends = log.terminated[i], log.truncated[i]
        action, next_state = int(log.action[i]), int(log.next_state[i])
        taken = Transition(action, log.mu[i], log.reward[i], next_state, ends[0], ends[1])
        learn_given(run, t, int(log.state[i]), taken)
    store(run)


def observe(
    block: LaneStruct,
    t: int,
    state: int,
    action: int,
    mu: float,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> tuple[bool, bool]:
    """`replay` for one transition. Returns whether the run is sound, and wants a restart."""
    run = block[0]
    load(run)
    fill_curves(run, t, t + 1)
    learn_given(run, t, state, Transition(action, mu, reward, next_state, terminated, truncated))
    store(run)
    return is_sound(run), run.restart


def act(block: LaneStruct, t: int, state: int, counter: int) -> tuple[bool, int]:
    """Whether a block's one run is sound, and an action for it. Nothing is learned."""
    run, room, mu = block[0], blank_rows(ROOM, A, WIDTH, X, Y), zeros(A, WIDTH)
    load(run)
    fill_curves(run, t, t + 1)
    now = arrive(run, t, place_of(run, state, room), room)
    behave(run, now, mu)
    store(run)
    return is_sound(run), choose(run, now, mu, counter)


def tabulate_behavior(block: LaneStruct, groups: int, t: int) -> None:
    """Write every run's mu at step t into its `behavior`."""
    for group in range(groups):
        run = block[group]
        load(run)
        fill_curves(run, t, t + 1)
        for state in range(len(run.records)):
            room, mu = blank_rows(ROOM, A, WIDTH, X, Y), zeros(A, WIDTH)
            now = arrive(run, t, place_of(run, state, room), room)
            if any_lane(now.n_available > 0):
                probabilities(run, now, mu, now.n_available > 0)
            put(run.behavior[state], 0, mu)


def is_sound(run: Run) -> bool:
    return run.diverged_at == 0 and not run.bad_behavior


def arrive(run: Run, t: int, here: Place, room: tuple[Array, ...]) -> Moment:
    """What is known before acting."""
    visits = here.record[AT.state_visits] + 1.0 if COUNTS_STATES else 0.0
    rates_by_steps(run, t)
    rates_by_state_visits(run, visits)
    return moment(run, t, run.episode_step, here, visits, room)


def behave(run: Run, now: Moment, mu: Array) -> None:
    """Write the behavior's probabilities into `mu`."""
    if EPISODIC and any_lane(not run.begun):
        begin_episode(run, now, not run.begun)
        run.begun = True
    probabilities(run, now, mu, True)
    if CHECKS_MU:
        total, valid = 0.0, True
        for b in range(A):
            total += mu[b]
            valid &= (mu[b] == 0.0) | ((mu[b] > 0.0) & now.mask[b])
        valid &= abs(total - 1.0) < 1e-6
        run.bad_behavior |= (not valid) & (run.diverged_at == 0)


def choose(run: Run, now: Moment, mu: Array, counter: int) -> int:
    action = pick(mu, uniform(run.action_key, counter))
    astray = not now.mask[action]
    if MASKED and any_lane(astray):  # a diverged run must stay in the table
        for b in range(A):
            action = select(astray & now.mask[b], b, action)
    return action


def learn_given(run: Run, t: int, state: int, given: Transition) -> None:
    """Learn from a transition that the loop did not draw. A NaN mu means the behavior's own.

    If it does not begin where the last one led, that one's episode was cut short.
    """
    if run.episode_step > 0 and state != run.state:
        run.episode_step, run.begun = 0, False
    room, mu = blank_rows(ROOM, A, WIDTH, X, Y), zeros(A, WIDTH)
    here = place_of(run, state, room)
    now = arrive(run, t, here, room)
    behave(run, now, mu)
    action, chance, reward, next_state, terminated, truncated = given
    run.last_mu = select(math.isnan(chance), mu[action], chance)
    taken = Transition(action, run.last_mu, reward, next_state, terminated, truncated)
    learn(run, here, now, mu, taken, room)


def learn(
    run: Run, here: Place, now: Moment, mu: Array, taken: Transition, room: tuple[Array, ...]
) -> None:
    """Apply the parts to a transition. Every read comes before every write."""
    t, action = now.t, taken.action
    if DEFERRED and any_lane(run.holding):
        cut = run.holding & (here.state != run.held_next_state)
        untaken = action_after_cut(run, now, t - 1, run.held_next_state, cut)
        learn_held(run, t - 1, select(cut, untaken, action))
        now = moment(run, t, now.episode_step, here, float(now.state_visits), room)  # q has changed
    visits = here.record[AT.pair_visits + action] + 1.0 if COUNTS_PAIRS else 0.0
    rates_by_pair_visits(run, visits)
    spare = blank_rows(ROOM, A, WIDTH, X, Y)
    past = past_of(run)
    untaken = action_after_cut(run, now, t, taken.next_state, taken.truncated)
    step = step_of(run, here, now, mu, taken, past, visits, spare, untaken, replayed=False)
    restart = wants_restart(run, step) & (not step.terminated)
    ended = step.terminated | step.truncated | restart
    improve(run, here, step, trace_of(run), ended)

    if COUNTS_PAIRS:
        here.record[AT.pair_visits + action] = visits
    if COUNTS_STATES:
        here.record[AT.state_visits] = step.state_visits
    run.state, run.episode_step = step.next_state, select(ended, 0, step.episode_step + 1)
    run.restart = restart
    if FOLLOWS:
        run.last_pi, run.last_rho, run.follow_on = step.pi[action], step.rho, step.follow_on
    if EPISODIC:
        run.begun = not ended
    if REPLAYS:
        remember(run, step)
        for turn in range(run.replays):
            run.turn = turn + 1
            relearn(run, t, turn)
        run.turn = 0


def improve(run: Run, here: Place, seen: Step, trace: Trace, ended: bool) -> None:
    """Move the critic and the actor, and let the parts keep their own tables."""
    step = with_state_trace(run, seen, trace) if LINEAR_V else seen
    goal = 0.0 if DEFERRED else target(run, step, True)
    climb, pull = zeros(A, WIDTH), zeros(A, WIDTH)
    direction(run, step, climb)
    regularize(run, step, pull)
    alpha, beta = critic_step_size(run), actor_step_size(run) * emphasis(run, step)
    update(run, step)
    if DEFERRED:
        defer(run, here, step, alpha, ended)
    elif LEARNS_Q:
        move_q(run, here, step, trace, alpha, goal, True)
    if LEARNS_THETA:
        move_theta(run, here, step, beta, climb, pull)


def remember(run: Run, step: Step) -> None:
    """Put a transition in the place of the buffer's oldest."""
    row = zeros(STORED, WIDTH)
    row[0], row[1], row[2] = step.state, step.action, 2 * step.next_state + step.terminated
    row[3], row[4], row[5] = step.reward, step.mu, step.follow_on if FOLLOWS else 1.0
    put(run.buffer[(step.t - 1) % run.capacity], 0, row)


def relearn(run: Run, t: int, turn: int) -> None:
    """Learn from a transition of the buffer, as if it were a whole episode."""
    draw = uniform(fork(run.action_key, turn), t)
    row = fetch(run.buffer[int(draw * min(t, run.capacity))], 0, zeros(STORED, WIDTH))
    room, spare = blank_rows(ROOM, A, WIDTH, X, Y), blank_rows(ROOM, A, WIDTH, X, Y)
    here, word, mu = place_of(run, int(row[0]), room), int(row[2]), zeros(A, WIDTH)
    taken = Transition(int(row[1]), row[4], row[3], word >> 1, word & 1 == 1, False)
    state_visits, pair_visits = counts_at(here, taken.action)
    rates_by_state_visits(run, state_visits)
    rates_by_pair_visits(run, pair_visits)
    then = moment(run, t, 0, here, state_visits, room)
    if READS_BEHAVIOR:
        probabilities(run, then, mu, True)
    past = Past(last_pi=0.0, last_rho=0.0, follow_on=row[5])
    step = step_of(run, here, then, mu, taken, past, pair_visits, spare, NO_ACTION, replayed=True)
    improve(run, here, step, spare_of(run), True)


def counts_at(here: Place, action: int) -> tuple[float, float]:
    """The visits so far to a state, and to it with an action."""
    state_visits = here.record[AT.state_visits] if COUNTS_STATES else 0.0
    return state_visits, here.record[AT.pair_visits + action] if COUNTS_PAIRS else 0.0


def defer(run: Run, here: Place, step: Step, alpha: float, ended: bool) -> None:
    """Keep a transition until the next action is known. If there will be none, learn now."""
    run.holding, run.held_step_size, run.held_episode_step = not ended, alpha, step.episode_step
    run.held_state, run.held_action, run.held_next_state = step.state, step.action, step.next_state
    run.held_reward, run.held_mu, run.held_rho = step.reward, step.mu, step.rho
    hold(run, step)
    if any_lane(ended):
        criticise(run, here, step, alpha, ended)


def action_after_cut(run: Run, now: Moment, t: int, state: int, cut: bool) -> int:
    """The behavior's action in the state where step t was cut, if there is no pi to draw from."""
    action = NO_ACTION
    if DEFERRED and GREEDY and any_lane(cut):
        room, mu = blank_rows(ROOM, A, WIDTH, X, Y), zeros(A, WIDTH)
        there = arrive(run, now.t, place_of(run, state, room), room)
        probabilities(run, there, mu, cut)
        rates_by_state_visits(run, float(now.state_visits))  # which `arrive` has changed
        action = select(cut, choose(run, there, mu, t + 2**62), NO_ACTION)
    return action


def learn_held(run: Run, t: int, next_action: int) -> None:
    """Make the critic's deferred update for step t."""
    room, spare = blank_rows(ROOM, A, WIDTH, X, Y), blank_rows(ROOM, A, WIDTH, X, Y)
    here, action = place_of(run, run.held_state, room), run.held_action
    state_visits, pair_visits = counts_at(here, action)
    then = moment(run, t, run.held_episode_step, here, state_visits, room)
    taken = Transition(action, run.held_mu, run.held_reward, run.held_next_state, False, False)
    mu, past = run.unknown, past_of(run)
    step = step_of(
        run, here, then, mu, taken, past, pair_visits, spare, next_action, replayed=False
    )
    criticise(run, here, recall(run, step), run.held_step_size, run.holding)


def criticise(run: Run, here: Place, step: Step, alpha: float, when: bool) -> None:
    """Run a deferred critic's hooks, in the same order as any other critic's."""
    goal = target(run, step, when)
    deferred_update(run, step, when)
    move_q(run, here, step, trace_of(run), alpha, goal, when)
