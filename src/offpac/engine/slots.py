"""The names that `binding.py` fills in when it copies the loop for an algorithm.

Here they are only placeholders. Tests of the upper-case constants cost nothing at run time.
"""

from collections.abc import Callable
from typing import NoReturn

from offpac.algorithms.protocol import Moment, Step
from offpac.arrays import Array
from offpac.engine.layout import Record, Run

WIDTH: int = 1  # the runs that advance together, one in each vector lane
A: int = 1  # the number of actions
AT: Record = Record.of(A)
MASKED: bool = False  # some action is unavailable somewhere
GROUPED: bool = False  # some states share a row of theta
LEARNS_Q: bool = False  # the critic has a target
LEARNS_THETA: bool = False  # the actor has a direction
DEFERRED: bool = False  # the critic reads next_action
EPISODIC: bool = False  # some part has a begin_episode hook
CHECKS_MU: bool = False  # the behavior is a user's, so its probabilities are verified
LOGS: bool = False  # log pi is read
TEMPERS: bool = False  # the tempered softmax is read
COUNTS_STATES: bool = False  # state visits are read
COUNTS_PAIRS: bool = False


def _unbound(*arguments: object) -> NoReturn:
    raise TypeError("The loop runs only as a copy that a Binding has made.")


# The parts' hooks. A last argument that is a flag says for which runs to call one.
begin_episode: Callable[[Run, Moment, bool], None] = _unbound
probabilities: Callable[[Run, Moment, Array, bool], None] = _unbound
wants_restart: Callable[[Run, Step], bool] = _unbound
target: Callable[[Run, Step, bool], float] = _unbound
direction: Callable[[Run, Step, Array], None] = _unbound
emphasis: Callable[[Run, Step], float] = _unbound
regularize: Callable[[Run, Step, Array], None] = _unbound
update: Callable[[Run, Step], None] = _unbound
deferred_update: Callable[[Run, Step, bool], None] = _unbound  # which `update` then leaves out
# To keep the rows that a deferred critic reads, and to put them back.
hold: Callable[[Run, Step], None] = _unbound
recall: Callable[[Run, Step], Step] = _unbound
# Schedules' values at step t, and what computes them: for a range of steps, or for a count.
critic_step_size: Callable[[Run, int], float] = _unbound
actor_step_size: Callable[[Run, int], float] = _unbound
weight: Callable[[Run, int], float] = _unbound
rates_by_steps: Callable[[Run, int, int], None] = _unbound
rates_by_state_visits: Callable[[Run, float], None] = _unbound
rates_by_pair_visits: Callable[[Run, float], None] = _unbound
