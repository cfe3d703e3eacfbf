"""The names that `binding.py` fills in when it copies the loop for an algorithm.

Here they are only placeholders. Tests of the upper-case constants cost nothing at run time.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from offpac.algorithms.step import Moment, Step
from offpac.algorithms.vector import Vector
from offpac.arrays import Array
from offpac.engine.layout import Record, Run

if TYPE_CHECKING:
    from offpac.engine.feature_weights import Trace

WIDTH: int = 1  # the runs that advance together, one in each vector lane
A: int = 1  # the number of actions
AT: Record = Record.of(A)
MASKED: bool = False  # some action is unavailable somewhere
MAY_BE_RANDOM: bool = True  # the model may have a pair with several outcomes
MAY_BE_NOISY: bool = True  # it may have noisy rewards
GROUPED: bool = False  # some states share a row of theta
LEARNS_Q: bool = False  # the critic has a target
LEARNS_THETA: bool = False  # the actor has a direction
DEFERRED: bool = False  # the critic reads next_action
GREEDY: bool = False  # the target policy is greedy in q, so there is no softmax pi
EPISODIC: bool = False  # some part has a begin_episode hook
CHECKS_MU: bool = False  # the behavior is a user's, so its probabilities are verified
LOGS: bool = False  # log pi is read
TEMPERS: bool = False  # the tempered softmax is read
COUNTS_STATES: bool = False  # state visits are read
COUNTS_PAIRS: bool = False
VALUES: bool = False  # state values or the TD error are read
FOLLOWS: bool = False  # the previous step's pi or rho is read, or the follow-on trace
REPLAYS: bool = False
READS_BEHAVIOR: bool = False  # the behavior's whole row is read
LINEAR_Q: bool = False  # the critic has features, and learns action values
LINEAR_V: bool = False  # it learns state values
LINEAR_THETA: bool = False  # the actor has features
PAIR_Q: bool = False  # the critic's features are those of a state and an action together
PAIR_THETA: bool = False  # the same for the actor's
TRACED: bool = False  # the critic keeps a trace
DENSE_TRACE: bool = False
X: int = 1  # the number of the critic's features if they are dense, and else 1
Y: int = 1  # the same for the actor's


def unbound(*arguments: object) -> NoReturn:
    raise TypeError("The loop runs only as a copy that a Binding has made.")


# The parts' hooks. A last argument that is a flag says for which runs to call one.
begin_episode: Callable[[Run, Moment, bool], None] = unbound
probabilities: Callable[[Run, Moment, Array, bool], None] = unbound
wants_restart: Callable[[Run, Step], bool] = unbound
target: Callable[[Run, Step, bool], float] = unbound
direction: Callable[[Run, Step, Array], None] = unbound
emphasis: Callable[[Run, Step], float] = unbound
regularize: Callable[[Run, Step, Array], None] = unbound
update: Callable[[Run, Step], None] = unbound
deferred_update: Callable[[Run, Step, bool], None] = unbound  # which `update` then leaves out
trace_decay: Callable[[Run, Step, bool], float] = unbound
trace_emphasis: Callable[[Run, Step], float] = unbound
trace_direction: Callable[[Run, Step, Array, bool], None] = unbound
# The features of a state or of the pair s A + a, or None, given a row to gather them into; and the
# critic's trace.
critic_features: Callable[[Run, int, Array], Vector] = unbound
actor_features: Callable[[Run, int, Array], Vector] = unbound
trace_of: Callable[[Run], "Trace"] = unbound
spare_of: Callable[[Run], "Trace"] = unbound  # for replayed steps
with_trace: Callable[[Step, Vector], Step] = unbound
# To copy the resident arrays into the run, and back.
load: Callable[[Run], None] = unbound
store: Callable[[Run], None] = unbound
# To keep the rows that a deferred critic reads, and to put them back.
hold: Callable[[Run, Step], None] = unbound
recall: Callable[[Run, Step], Step] = unbound
# Schedules' present values, and what sets them for a count of each clock. Those by steps are read
# from curves, which must first be filled for a range of steps.
critic_step_size: Callable[[Run], float] = unbound
actor_step_size: Callable[[Run], float] = unbound
weight: Callable[[Run], float] = unbound
fill_curves: Callable[[Run, int, int], None] = unbound
rates_by_steps: Callable[[Run, int], None] = unbound
rates_by_state_visits: Callable[[Run, float], None] = unbound
rates_by_pair_visits: Callable[[Run, float], None] = unbound
