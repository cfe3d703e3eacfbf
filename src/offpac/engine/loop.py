"""The learning loop. Simulation, `Learner` and log replay all run `learn`.

A block of runs advances one step at a time, in short passes over the runs. Independent runs keep
the processor busy, and the passes that are pure arithmetic vectorise. The hooks and constants
of `slots.py` are filled in for each algorithm.
"""

import math
from typing import Any

import numpy as np

from offpac.algorithms.protocol import Step
from offpac.arrays import Array
from offpac.engine.layout import WIDEST, Block, Log, Model
from offpac.engine.slots import (
    CHECKS_MU,
    COUNTS_PAIRS,
    COUNTS_STATES,
    DEFERRED,
    EPISODIC,
    LEARNS_Q,
    LEARNS_THETA,
    MASKED,
    RATIOS,
    A,
    actor_step_size,
    begin_episode,
    critic_step_size,
    deferred_update,
    direction,
    emphasis,
    hold,
    probabilities,
    rates_by_pair_visits,
    rates_by_state_visits,
    rates_by_steps,
    recall,
    regularize,
    target,
    update,
    wants_restart,
)
from offpac.engine.softmax import refresh_policies
from offpac.engine.views import moment, rows_at, theta_row, transition
from offpac.jit.intrinsics import borrow, row, select, zeros
from offpac.numerics.random import normal, pick, pick_cumulative, uniform


def simulate(block: Block, model: Model, first: int, count: int) -> None:
    """Take steps first, ..., first + count - 1 in every run."""
    block, model = borrow(block), borrow(model)
    for done in range(count):
        t, tick = first + done, done % WIDEST
        if tick == 0:
            rates_by_steps(block, t, min(WIDEST, count - done))
        rates_by_state_visits(block)
        draw_actions(block, t)
        for run in range(len(block.now)):
            choose(block, run, tick, t)
        for run in range(len(block.now)):
            move(model, block.now[run], t, A)
        for run in range(len(block.now) if len(model.reward_sd) else 0):
            add_noise(model, block.now[run], t)
        rates_by_pair_visits(block)
        written = 0.0
        for run in range(len(block.now)):
            written += learn(block, run, tick, t)
        if not math.isfinite(written):
            note_divergence(block, t)
        refresh_policies(block)
        for run in range(len(block.now)):
            now = block.now[run]
            now.state = select(now.episode_step == 0, draw_start(model, now, t), now.next_state)


def replay(block: Block, transitions: Log, first: int) -> None:
    """Learn from given transitions in a block of one run, as steps first, first + 1, ..."""
    block, given = borrow(block), borrow(transitions)
    now, count = block.now[0], len(given.state)
    for i in range(count):
        t, tick = first + i, i % WIDEST
        if tick == 0:
            rates_by_steps(block, t, min(WIDEST, count - i))
        now.state, now.action, now.next_state = given.state[i], given.action[i], given.next_state[i]
        now.reward, now.going = given.reward[i], 1 - given.terminated[i]
        now.terminated, now.truncated = given.terminated[i], given.truncated[i]
        rates_by_state_visits(block)
        mu = zeros(A)
        behave(block, 0, tick, t, mu)
        weigh(block, 0, mu[now.action] if math.isnan(given.mu[i]) else given.mu[i])
        rates_by_pair_visits(block)
        if not math.isfinite(learn(block, 0, tick, t)):
            note_divergence(block, t)
        refresh_policies(block)


def act(block: Block, t: int, counter: int) -> int:
    """Draw an action in a block of one run, without learning."""
    block = borrow(block)
    rates_by_steps(block, t, 1)
    rates_by_state_visits(block)
    draw_actions(block, counter)
    choose(block, 0, 0, t)
    return int(block.now[0].action)


def tabulate_behavior(block: Block, t: int, out: Array) -> None:
    """Write every run's mu into `out`, which has shape (runs, S, A) and starts at zero."""
    block, n_states = borrow(block), len(block.mask)
    rates_by_steps(block, t, 1)
    for state in range(n_states):
        for run in range(len(block.now)):
            block.now[run].state = state
        rates_by_state_visits(block)
        for run in range(len(block.now)):
            step = moment(block, run, 0, t, block.now[run])
            if step.n_available:
                probabilities(block, run, 0, step, row(out, run * n_states + state, A))


def behave(block: Block, run: int, tick: int, t: int, mu: Array) -> None:
    """Write the behavior's probabilities at the run's state into `mu`."""
    now = block.now[run]
    step = moment(block, run, tick, t, now)
    if EPISODIC and not now.begun:
        begin_episode(block, run, tick, step)
        now.begun = True
    probabilities(block, run, tick, step, mu)
    if CHECKS_MU:
        total, valid = 0.0, True
        for b in range(A):
            total += mu[b]
            valid &= (mu[b] == 0.0) | ((mu[b] > 0.0) & step.mask[b])
        if not (valid and abs(total - 1.0) < 1e-6) and now.diverged_at == 0:
            now.bad_behavior = True


def draw_actions(block: Block, counter: int) -> None:
    """Put each run's random number for `choose` at the start of the scratch space."""
    keys, draws = block.action_keys, row(block.scratch, 0, WIDEST)
    for run in range(len(keys)):
        draws[run] = uniform(keys[run], counter)


def choose(block: Block, run: int, tick: int, t: int) -> None:
    now, mu, stored = block.now[run], zeros(A), row(block.scratch, WIDEST, A)
    behave(block, run, tick, t, mu)
    action = pick(mu, block.scratch[run])
    if MASKED and not block.mask[now.state, action]:  # a diverged run must stay in the table
        for b in range(A):
            action = select(block.mask[now.state, b], b, action)
    for b in range(A):  # read from the stack, mu[action] would compile to a branch
        stored[b] = mu[b]
    now.action = action
    weigh(block, run, stored[np.uint64(action)])


def weigh(block: Block, run: int, mu: float) -> None:
    """Record mu(a) and rho. Dividing here keeps the wait for the result out of `learn`."""
    now = block.now[run]
    now.mu = mu
    if RATIOS:
        now.rho = row(block.pi, theta_row(block, run, np.int64(now.state)), A)[now.action] / mu


def move(model: Model, now: Any, t: int, n_actions: int) -> None:
    """Draw the outcome of the chosen action."""
    outcome: Any = np.int64(now.state) * n_actions + np.int64(now.action)
    if len(model.offsets):
        first, last = model.offsets[outcome], model.offsets[outcome + 1]
        outcome = pick_cumulative(
            model.cumulative, first, last - first, uniform(now.outcome_key, t)
        )
    index = np.uint64(outcome)
    now.outcome = index
    now.next_state, now.reward = model.next_state[index], model.reward[index]
    now.terminated, now.going = model.terminated[index] != 0, 1 - model.terminated[index]


def add_noise(model: Model, now: Any, t: int) -> None:
    now.reward += model.reward_sd[now.outcome] * normal(now.noise_key, t)


def draw_start(model: Model, now: Any, t: int) -> Any:
    index, count = 0, len(model.start_states)
    if count > 1 and now.episode_step == 0:
        index = pick_cumulative(model.start_cumulative, 0, count, uniform(now.start_key, t))
    return model.start_states[np.uint64(index)]


def learn(block: Block, run: int, tick: int, t: int) -> float:
    """Apply the parts to the run's transition, and return the sum of the entries written.

    Every read comes before every write.
    """
    now, written = block.now[run], 0.0
    if DEFERRED and now.holding:
        learn_held(block, run, tick, t - 1)
    step = transition(block, run, tick, t, now, -1)
    goal = 0.0 if DEFERRED else target(block, run, tick, step)
    climb, pull = zeros(A), zeros(A)
    direction(block, run, tick, step, climb)
    regularize(block, run, tick, step, pull)
    beta = actor_step_size(block, run, tick) * emphasis(block, run, tick, step)
    now.restart = wants_restart(block, run, tick, step) & (not step.terminated)
    update(block, run, tick, step)

    ended, cell = step.terminated | step.truncated | now.restart, run * len(block.mask) + step.state
    if DEFERRED and not ended:
        block.held[run] = now
        now.holding, now.held_step_size = True, critic_step_size(block, run, tick)
        hold(block, run, step)
    elif DEFERRED:
        written = criticise(block, run, tick, step, critic_step_size(block, run, tick))
    elif LEARNS_Q:
        written = move_q(block, run, step, critic_step_size(block, run, tick), goal)
    if LEARNS_THETA:
        now.row = theta_row(block, run, step.state)
        theta = row(block.theta, now.row, A)
        for b in range(A):
            moved = theta[b] + beta * (climb[b] + step.weight * pull[b])
            climb[b] = select(step.mask[b], moved, theta[b])
        for b in range(A):
            theta[b] = climb[b]
            written += climb[b]
    if COUNTS_PAIRS:
        row(block.pair_visits, cell, A)[step.action] = step.pair_visits
    if COUNTS_STATES:
        row(block.state_visits, cell, 1)[0] = step.state_visits
    now.episode_step = select(ended, 0, step.episode_step + 1)
    if EPISODIC:
        now.begun = not ended
    return written


def learn_held(block: Block, run: int, tick: int, t: int) -> None:
    """Make the critic's deferred update, now that the next action is known."""
    now, held = block.now[run], block.held[run]
    next_action = select(now.state == held.next_state, np.int64(now.action), -1)
    step = recall(block, run, transition(block, run, tick, t, held, next_action))
    now.holding = False
    value = criticise(block, run, tick, step, now.held_step_size)
    if not math.isfinite(value) and now.diverged_at == 0:
        now.diverged_at = t


def criticise(block: Block, run: int, tick: int, step: Step, alpha: float) -> float:
    """Run a deferred critic's hooks, in the same order as any other critic's."""
    goal = target(block, run, tick, step)
    deferred_update(block, run, tick, step)
    return move_q(block, run, step, alpha, goal)


def move_q(block: Block, run: int, step: Step, alpha: float, goal: float) -> float:
    q = row(block.q, run * len(block.mask) + step.state, A)
    value: float = q[step.action] + alpha * (goal - q[step.action])
    q[step.action] = value
    return value


def note_divergence(block: Block, t: int) -> None:
    """Mark the runs whose step has just written their first NaN or infinity."""
    for run in range(len(block.now)):
        now = block.now[run]
        _, theta, q, _, _ = rows_at(block, run, np.int64(now.state))
        for b in range(A):
            if now.diverged_at == 0 and not (math.isfinite(theta[b]) and math.isfinite(q[b])):
                now.diverged_at = t
