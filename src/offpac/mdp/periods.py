"""A finite horizon: what goes on from period to period, and one state for each period."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from offpac.arrays import Array
from offpac.mdp.builder import Outcomes, build_mdp, check_size
from offpac.mdp.frontier import unknown_cells
from offpac.mdp.labels import joined_label
from offpac.mdp.model import Model, once_per_model
from offpac.mdp.spans import in_period, outcomes_in, spans_in, spans_of


def final_values_of(mdp: Model) -> Array:
    return np.zeros(mdp.n_states) if mdp.final_values is None else mdp.final_values


@once_per_model
def onward_rows(mdp: Model) -> sparse.csr_array:
    """(S * A, S): the chance of being in each state in the next period.

    A terminal state is stayed in, so that its final value counts. Any other ending leads nowhere.
    """
    if mdp.final_values is None:
        return mdp._continuation
    return replace(mdp, terminated=mdp.terminated & ~mdp._absorbing[mdp.next_state])._continuation


def outcome_counts(mdp: Model) -> Array:
    """(H,): how many outcomes hold in each period."""
    if mdp.period is None:
        return np.full(mdp.horizon or 0, len(mdp.reward))
    sizes = np.append(np.diff(spans_of(mdp).offsets), 0)
    return np.array([sizes[spans_in(mdp, t)].sum() for t in range(mdp.horizon or 0)])


@once_per_model
def unrolled(mdp: Model) -> Model:
    """The same problem with no horizon, whose states are pairs such as "(1, worn)".

    Periods count from 1, and final values are paid with the last reward of an episode.
    """
    periods, size = mdp.horizon or 0, mdp.n_states
    check_size(periods * size, mdp.n_actions)
    check_size(periods * size, mdp.n_actions, int(outcome_counts(mdp).sum()))
    period: Array = np.arange(periods)[:, None]
    index: Array | slice = slice(None)  # of the outcomes, which broadcast against the periods
    if mdp.period is not None:
        each = [outcomes_in(mdp, t)[0] for t in range(periods)]
        index, period = np.concatenate(each), period.repeat(list(map(len, each)))
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))[index]
    ahead, terminated = mdp.next_state[index], mdp.terminated[index]
    ends = terminated | (period == periods - 1)
    paid = ends & (~terminated | mdp._absorbing[ahead])
    later = paid * mdp.discount ** (periods - period) * final_values_of(mdp)[ahead]

    def spread(column: Array) -> Array:
        return np.broadcast_to(column[index], ends.shape).flatten()

    outcomes = Outcomes(
        pair=(pair + period * mdp.mask.size).ravel(),
        probability=spread(mdp.probability),
        next_state=(ahead + size * np.minimum(period + 1, periods - 1)).ravel(),
        reward=(mdp.reward[index] + later).ravel(),
        terminated=ends.ravel(),
        reward_sd=None if mdp.reward_sd is None else spread(mdp.reward_sd),
    )
    if mdp.unexplored is not None:  # no episode comes to these, and their values would be wrong
        known = ~unknown_cells(mdp).ravel()[outcomes.pair // mdp.n_actions]
        outcomes = Outcomes._make(None if column is None else column[known] for column in outcomes)
    # An episode that starts where there is no action is given one, to be paid its final value.
    owed = mdp.discount**periods * final_values_of(mdp)
    idle = np.flatnonzero((mdp.start > 0) & ~in_period(mdp, 0).mask.any(1) & (owed != 0))
    if len(idle):
        ones = np.ones(len(idle))
        added = Outcomes(idle * mdp.n_actions, ones, idle, owed[idle], ones > 0, 0 * ones)
        joined = zip(outcomes, added, strict=True)
        outcomes = Outcomes._make(None if a is None else np.concatenate([a, b]) for a, b in joined)
    built = build_mdp(
        [joined_label([str(t), str(state)]) for t in range(1, periods + 1) for state in mdp.states],
        mdp.actions,
        outcomes,
        discount=1,
        start=np.pad(mdp.start, (0, (periods - 1) * size)),
        name=f"{mdp.name} over {periods:,} periods",
        from_costs=mdp.from_costs,
        obey_flags=True,
    )
    return replace(built, discount=mdp.discount, _periods=periods, _rolled_up=mdp)
