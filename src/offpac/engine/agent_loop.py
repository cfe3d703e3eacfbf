"""The loop of an `Agent`, for one run at a time. It only samples, and calls the agent's methods.

`agent_binding.py` copies it for each agent, and fills in the calls.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offpac.algorithms.agent import AgentMoment, AgentStep
from offpac.arrays import Array
from offpac.engine.layout import FIELDS, Log, Run
from offpac.engine.sampler import draw_outcome, draw_state
from offpac.engine.slots import A, unbound
from offpac.jit.intrinsics import borrow, fixed_row, row
from offpac.jit.lane_struct import Field, LaneStruct
from offpac.numerics.random import passed, pick, uniform

TOLERANCE = 1e-6  # of a sum of probabilities
NOWHERE = -1
_POSITIVE = 2**62 - 1  # as a mask, it tells the compiler that an index needs no wrapping


class AgentRun(Run):
    asked: int  # the state for which `mu` holds this step's probabilities already, or NOWHERE
    is_masked: bool  # whether some action may be unavailable


AGENT_FIELDS = FIELDS | {"asked": Field("int64"), "is_masked": Field("bool")}


class Own(NamedTuple):
    """A run's arrays. Kernels are passed it as a plain tuple, whose type Numba finds quickly."""

    mask: Array
    visits: Array  # (S, A), without the step under way
    mu: Array
    settings: tuple[object, ...]
    memory: tuple[Array, ...]


call_probabilities: Callable[[AgentRun, Own, AgentMoment], None] = unbound
call_restart: Callable[[AgentRun, Own, AgentStep], bool] = unbound
call_learn: Callable[[AgentRun, Own, AgentStep], None] = unbound


def simulate(
    block: LaneStruct, index: int, arrays: Own, first: int, last: int, episodes: int
) -> tuple[int, int]:
    """Take steps first, ..., last - 1 of one run, or fewer if so many episodes end.

    Returns the last step that was taken, and the episodes that ended. It also stops short of a
    step whose probabilities are invalid.
    """
    run, own, ended, t = block[index], Own(*borrow(arrays)), 0, first
    state, episode_step = run.state, run.episode_step  # in registers, they shorten each step
    while t < last and ended != episodes:
        if episode_step == 0:
            run.episode_step = 0
            state = draw_state(run, t)
        now = moment(run, own, t, episode_step, state & _POSITIVE)
        ask(run, own, now)
        if not is_valid(run, own.mu, now.mask):
            run.asked = now.state
            break
        action = choose(own.mu, uniform(run.action_key, t))
        reward, state, terminated = draw_outcome(run, now.state * A + action, t)
        mu, state = own.mu[action], state & _POSITIVE
        episode_step, t = episode_step + 1, t + 1
        if learn(run, own, now, action, mu, reward, state, terminated, False) | terminated:
            episode_step, ended = 0, ended + 1
    run.state, run.episode_step = state, episode_step
    return t - 1, ended


def act(
    block: LaneStruct, arrays: Own, t: int, episode_step: int, state: int, counter: int
) -> tuple[bool, int]:
    """Whether the probabilities of a block's one run are valid, and an action drawn from them."""
    run, own = block[0], Own(*borrow(arrays))
    valid = behave(run, own, moment(run, own, t, episode_step, state))
    return valid, choose(own.mu, uniform(run.action_key, counter))


def observe(
    block: LaneStruct,
    arrays: Own,
    t: int,
    state: int,
    action: int,
    mu: float,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> tuple[bool, bool]:
    """Learn from a transition that the loop did not draw. A NaN mu means the agent's own.

    If it does not begin where the last one led, it begins an episode. Returns whether the
    probabilities are valid, and whether the agent wants a restart.
    """
    run, own = block[0], Own(*borrow(arrays))
    now = moment(run, own, t, run.episode_step if state == run.state else 0, state)
    if not behave(run, own, now):
        return False, False
    run.last_mu = own.mu[action] if math.isnan(mu) else mu
    restart = learn(run, own, now, action, run.last_mu, reward, next_state, terminated, truncated)
    run.episode_step = 0 if terminated or truncated or restart else now.episode_step + 1
    run.state, run.restart, run.asked = next_state, restart, NOWHERE
    return True, restart


def replay(block: LaneStruct, arrays: Own, log: Log, first: int) -> int:
    """`observe` these transitions as steps first, first + 1, ... Returns the last step taken."""
    for i in range(len(log.state)):
        state, action, following = int(log.state[i]), int(log.action[i]), int(log.next_state[i])
        t, mu, reward = first + i, log.mu[i], log.reward[i]
        ends, cut = log.terminated[i], log.truncated[i]
        if not observe(block, arrays, t, state, action, mu, reward, following, ends, cut)[0]:
            return t - 1
    return first + len(log.state) - 1


def tabulate(block: LaneStruct, index: int, arrays: Own, t: int, acts: Array, out: Array) -> None:
    """Write one run's probabilities at step t into `out`, for the states that `acts` lists."""
    run, own = block[index], Own(*borrow(arrays))
    for state in acts:
        ask(run, own, moment(run, own, t, run.episode_step, state))
        for b in range(A):
            out[state, b] = own.mu[b]


def moment(run: AgentRun, own: Own, t: int, episode_step: int, state: int) -> AgentMoment:
    """The agent is not told that `A` is a constant, though this loop gains from knowing it.

    Its search for a best action then keeps its branches, which the processor predicts. Unrolled
    into conditional moves, that search made each step wait for the last, and take a third longer.
    """
    return AgentMoment(
        t, episode_step, state, len(own.mu), run.discount, fixed_row(own.mask, state, A)
    )


def ask(run: AgentRun, own: Own, now: AgentMoment) -> None:
    """Have the agent write its probabilities into `own.mu`."""
    for b in range(A):
        own.mu[b] = 0.0
    call_probabilities(run, own, now)


def is_valid(run: AgentRun, mu: Array, mask: Array) -> bool:
    total, valid = 0.0, True
    for b in range(A):
        total += mu[b]
        valid &= mu[b] >= 0.0
    if run.is_masked:
        for b in range(A):
            valid &= mask[b] | (mu[b] <= 0.0)
    return valid & (abs(total - 1.0) < TOLERANCE)


def choose(mu: Array, draw: float) -> int:
    """`pick` for valid probabilities. Only a draw that their sum may not reach waits for it."""
    if draw < 1.0 - TOLERANCE:
        return passed(row(mu, 0, A), draw)
    return pick(mu, draw)


def behave(run: AgentRun, own: Own, now: AgentMoment) -> bool:
    """`ask`, unless `act` has done so for this step. Says whether the probabilities are valid."""
    if run.asked != now.state:
        ask(run, own, now)
        run.asked = now.state
    return is_valid(run, own.mu, now.mask)


def learn(
    run: AgentRun,
    own: Own,
    now: AgentMoment,
    action: int,
    mu: float,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> bool:
    """Give the agent a transition, and say whether it wants a restart."""
    cut, restart = truncated & (not terminated), False
    if not terminated:
        step = step_of(own, now, action, mu, reward, next_state, terminated, cut)
        restart = bool(call_restart(run, own, step))
    call_learn(
        run, own, step_of(own, now, action, mu, reward, next_state, terminated, cut | restart)
    )
    row(own.visits, now.state, A)[np.uint64(action)] += 1
    return restart


def step_of(
    own: Own,
    now: AgentMoment,
    action: int,
    mu: float,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> AgentStep:
    return AgentStep(
        now.t,
        now.episode_step,
        now.state,
        now.n_actions,
        now.discount,
        now.mask,
        action,
        mu,
        reward,
        terminated,
        truncated,
        0.0 if terminated else now.discount,
        next_state,
        fixed_row(own.mask, next_state, A),
    )


def state_visits(own: Own, state: int) -> int:
    """The visits to a state, with the one under way."""
    total = 1
    for b in range(A):
        total += own.visits[state, b]
    return total
