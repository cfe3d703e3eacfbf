"""Checking a user's policy table against a model's available actions."""

from collections.abc import Sequence

import numpy as np

from offpac.arrays import Array, as_floats, masked_entries, uniform_policy
from offpac.errors import InputError, brief
from offpac.mdp.builder import SUM_TOLERANCE
from offpac.mdp.labelled_arrays import by_label
from offpac.mdp.model import MDP


def is_spent(mdp: MDP) -> Array:
    """(S,): states in which every action ends the episode and pays nothing."""
    going = np.diff(mdp._continuation.indptr[:: mdp.n_actions]) > 0
    return np.asarray(~going & ~mdp.expected_reward.any(1))


def as_policy(policy: object, mask: Array, mdp: MDP | None = None, name: str = "policy") -> Array:
    """A valid (S, A) policy. Terminal states' rows are ignored, and spent ones' may be zero."""
    states: Sequence[object] = mdp.states if mdp else range(mask.shape[0])
    actions: Sequence[object] = mdp.actions if mdp else range(mask.shape[1])
    table = as_floats(name, by_label(name, policy, state=states, action=actions))
    table[masked_entries(policy)] = 0
    if table.shape != mask.shape:
        raise InputError(
            f"{name} must have shape (states, actions) = {mask.shape}, but has {table.shape}."
        )
    ignored = mdp.terminal | (is_spent(mdp) & ~table.any(1)) if mdp else ~mask.any(1)
    table[ignored] = uniform_policy(mask[ignored])
    for wrong, rule in (
        (~(table >= 0), "probabilities must be at least 0"),
        (~mask & (table != 0), "an unavailable action must have probability 0"),
    ):
        if wrong.any():
            state, action = np.argwhere(wrong)[0]
            raise InputError(
                f"{name}: {rule}, but state {brief(states[state])}, "
                f"action {brief(actions[action])} has {table[state, action]:.8g}."
            )
    totals = np.where(ignored, 1.0, table.sum(1))
    off = np.abs(totals - 1) > SUM_TOLERANCE
    if off.any():
        state = off.argmax()
        raise InputError(
            f"{name}: each state's probabilities must sum to 1, "
            f"but those of state {brief(states[state])} sum to {totals[state]:.8g}."
        )
    return np.asarray(table / np.where(np.abs(totals - 1) > 1e-13, totals, 1.0)[:, None])
