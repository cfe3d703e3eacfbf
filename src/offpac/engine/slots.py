"""The names that `binding.py` fills in when it copies the loop for an algorithm.

Here they are only placeholders. Tests of the upper-case constants cost nothing at run time.
"""

from typing import Any

A: int = 1  # the number of actions
MASKED: bool = False  # some action is unavailable somewhere
GROUPED: bool = False  # some states share a row of theta
LEARNS_Q: bool = False  # the critic has a target
LEARNS_THETA: bool = False  # the actor has a direction
DEFERRED: bool = False  # the critic reads next_action
EPISODIC: bool = False  # some part has a begin_episode hook
CHECKS_MU: bool = False  # the behavior is a user's, so its probabilities are verified
RATIOS: bool = False  # rho is read
LOGS: bool = False  # log pi is read
TEMPERS: bool = False  # the tempered softmax is read
COUNTS_STATES: bool = False  # state visits are read
COUNTS_PAIRS: bool = False

# Each takes (block, run, tick), and then the arguments of the hook it calls.
begin_episode: Any = None
probabilities: Any = None
wants_restart: Any = None
target: Any = None
direction: Any = None
emphasis: Any = None
regularize: Any = None
update: Any = None
deferred_update: Any = None  # a deferred critic's, which `update` leaves out
critic_step_size: Any = None
actor_step_size: Any = None
weight: Any = None
# These take (block, run, step): to keep what a deferred critic reads, and to put it back.
hold: Any = None
recall: Any = None
# These fill `block.rates` for the schedules on one clock.
rates_by_steps: Any = None
rates_by_state_visits: Any = None
rates_by_pair_visits: Any = None
