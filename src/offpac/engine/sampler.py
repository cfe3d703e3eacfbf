"""An MDP's tables for sampling."""

import numpy as np

from offpac.arrays import Array, read_only
from offpac.engine.layout import Model
from offpac.errors import InputError
from offpac.jit.compiler import compiled
from offpac.mdp.model import MDP, once_per_model


@compiled
def _running_totals(probability: Array, offsets: Array, out: Array) -> None:
    for pair in range(len(offsets) - 1):
        total = 0.0
        for outcome in range(offsets[pair], offsets[pair + 1]):
            total += probability[outcome]
            out[outcome] = total


@once_per_model
def sampling_model(mdp: MDP) -> Model:
    """An episode that would start in a state with no actions has no steps, so it is skipped."""
    starts = np.flatnonzero((mdp.start > 0) & mdp.mask.any(1))
    if not len(starts):
        raise InputError("Every start state is terminal, so there is nothing to learn from.")
    cumulative = np.empty_like(mdp.probability)
    _running_totals(mdp.probability, mdp.offsets, cumulative)
    model = Model(
        offsets=mdp.offsets[:0] if (np.diff(mdp.offsets) == 1).all() else mdp.offsets,
        cumulative=cumulative,
        next_state=mdp.next_state.view(np.uint32),
        reward=mdp.reward,
        reward_sd=np.empty(0) if mdp.reward_sd is None else mdp.reward_sd,
        terminated=mdp.terminated.view(np.uint8),
        start_states=starts.astype(np.uint32),
        start_cumulative=np.cumsum(mdp.start[starts]) / mdp.start[starts].sum(),
    )
    return Model(*map(read_only, model))
