"""The tables by state or by case, and the words, that a pooled result is shown with."""

from dataclasses import replace

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.builder import Outcomes, build_mdp
from offpac.sources.mdp import MDP


def grouped(log: Transitions, group: Array, labels: list[str]) -> Transitions:
    """The log with these groups of rows as its states."""
    return replace(log, state=group.astype(np.int32), states=labels)


def state_means(log: Transitions, table: Array) -> Array:
    """(S, A): the mean of each column of `table` over each state's rows."""
    size = len(log.states)
    sums = np.column_stack([np.bincount(log.state, each, size) for each in table.T])
    return ratio(sums, np.bincount(log.state, minlength=size)[:, None])


def one_step_model(log: Transitions, q: Array, known: Array, discount: float) -> MDP:
    """A model of one step, in which each `known` pair pays all that is predicted to follow it."""
    pair, first = np.flatnonzero(known), np.bincount(log.state[log.stage == 0], None, len(q))
    ones = np.ones(len(pair))
    model = build_mdp(
        log.states,
        log.actions,
        Outcomes(pair, ones, pair // q.shape[1], q.ravel()[pair], ones > 0),
        discount=discount,
        start=first / first.sum(),
        name=log.name,
        from_costs=log.from_costs,
    )
    return MDP._of(model)


def basis_of(log: Transitions, units: int) -> str:
    kind = "episodes" if log.unit is not None or not log.terminated.all() else "rows"
    source = "logged" if log.has_propensities else "estimated"
    assumed = (
        "the logged propensities are right"
        if log.has_propensities
        else "the columns with a role hold all that affected both the logged choices and outcomes"
    )
    return (
        f"It rests on doubly robust scores with {source} propensities, and takes the {units:,} "
        f"{kind} to be independent. It assumes that {assumed}."
    )
