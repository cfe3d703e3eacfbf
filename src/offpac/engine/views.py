"""What the parts see of a run: its rows of the tables, gathered into a `Moment` or a `Step`.

Each is built in full, and the compiler drops whatever no part reads.
"""

from typing import Any

import numpy as np

from offpac.algorithms.protocol import Moment, Step
from offpac.engine.layout import Block
from offpac.engine.slots import DEFERRED, GROUPED, LOGS, MASKED, TEMPERS, A, weight
from offpac.jit.intrinsics import assume, fixed_row, row, trues, window
from offpac.numerics.random import pick, uniform


def theta_row(block: Block, run: int, state: Any) -> int:
    if GROUPED:
        return int(run * block.theta.shape[1] + np.int64(block.row_of[state]))
    return int(run * len(block.mask) + state)


def rows_at(block: Block, run: int, state: Any) -> Any:
    """A state's rows of the mask, theta, q, pi and log pi."""
    index = theta_row(block, run, state)
    return (
        fixed_row(block.mask, state, A) if MASKED else trues(A),
        fixed_row(block.theta, index, A),
        fixed_row(block.q, run * len(block.mask) + state, A),
        fixed_row(block.pi, index, A),
        fixed_row(block.log_pi, index if LOGS else 0, A),
    )


def moment(block: Block, run: int, tick: int, t: int, now: Any) -> Moment:
    state = int(np.int64(now.state))
    mask, theta, q, pi, log_pi = rows_at(block, run, state)
    n_available = 0
    for b in range(A):
        n_available += mask[b]
    visits = row(block.state_visits, run * len(block.mask) + state, 1)[0] + 1
    tempered = fixed_row(block.tempered, theta_row(block, run, state) if TEMPERS else 0, A)
    return Moment(
        t, now.episode_step, state, visits, A, n_available, block.discount,
        weight(block, run, tick), mask, theta, q, pi, log_pi, tempered,
    )  # fmt: skip


def transition(block: Block, run: int, tick: int, t: int, now: Any, next_action: int) -> Step:
    """Where no next action is taken (`next_action` < 0), a deferred critic gets one from pi."""
    m = moment(block, run, tick, t, now)
    action, next_state = int(np.int64(now.action)), int(np.int64(now.next_state))
    assume(action < A)  # so that checking a user's index costs nothing
    mask, theta, q, pi, log_pi = rows_at(block, run, next_state)
    if DEFERRED and next_action < 0:
        next_action = pick(pi, uniform(block.action_keys[run], t + 2**62))
    visits = row(block.pair_visits, run * len(block.mask) + m.state, A)[action] + 1
    return Step(
        m.t, m.episode_step, m.state, m.state_visits, A, m.n_available, m.discount, m.weight,
        m.mask, m.theta, m.q, m.pi, m.log_pi, m.tempered,
        action, window(block.spike, A - 1 - action, A), visits,
        now.mu, now.rho, now.reward, now.terminated, now.truncated,
        m.discount * now.going, next_state, next_action, mask, theta, q, pi, log_pi,
    )  # fmt: skip
