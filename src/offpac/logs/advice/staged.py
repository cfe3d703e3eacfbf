"""A log with a deadline, as one whose states are pairs of a period and a state."""

from dataclasses import replace

import numpy as np

from offpac.logs.reading.transitions import Transitions
from offpac.mdp.builder import as_start, check_size
from offpac.mdp.labels import as_labels, joined_label
from offpac.mdp.model import Start


def staged(log: Transitions, start: Start) -> tuple[Transitions, Start]:
    """The log and the start, over states such as "(1, worn)". With no horizon, they are kept."""
    if log.horizon is None:
        return log, start
    periods, size, stage = log.horizon, len(log.states), log.stage
    check_size(periods * size, len(log.actions))
    later = 0, (periods - 1) * size
    if start is not None:
        start = np.pad(as_start(start, as_labels("State", log.states)), later)
    ends = log.terminated | (stage == periods - 1)
    if not log.ends_known:  # a state with no rows is then an end
        ends |= (np.bincount(log.state, minlength=size) == 0)[log.next_state]
    unrolled = replace(
        log,
        states=[joined_label([str(t + 1), str(s)]) for t in range(periods) for s in log.states],
        state=stage * np.int32(size) + log.state,
        next_state=np.minimum(stage + 1, periods - 1) * np.int32(size) + log.next_state,
        terminated=ends,
        ends_known=True,
        starts=np.pad(log.starts, later) if len(log.starts) else log.starts,
        available=None if log.available is None else np.tile(log.available, (periods, 1)),
        headers=log.headers | {"state": ["period", *log.state_columns]},
    )
    return unrolled, start
