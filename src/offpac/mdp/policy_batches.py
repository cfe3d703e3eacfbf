"""Many policies as one array, from nested lists and other libraries' arrays."""

from collections.abc import Mapping

import numpy as np

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, brief
from offpac.mdp.labelled_arrays import by_label, is_labelled
from offpac.mdp.model import Model
from offpac.mdp.policies import as_policy, checked_tables, indexed, unwrapped
from offpac.mdp.spans import period_masks


def is_batch(policies: object, mdp: Model) -> bool:
    """Whether it has more axes than one policy can. With a horizon, that has three."""
    axes = 0
    while isinstance(policies, list | tuple) and policies:
        axes, policies = axes + 1, policies[0]
    axes += 2 if isinstance(policies, Mapping) else len(getattr(policies, "shape", ()))
    return axes > (3 if mdp.horizon else 2)


def stacked(name: str, policies: object, mdp: Model) -> Array:
    """One array of integers or floats, whose labelled parts are in the model's order."""

    def plain(part: object) -> object:
        if isinstance(part, list | tuple):
            return list(map(plain, part))
        if isinstance(part, Mapping):
            return as_policy(part, mdp.mask, mdp, name)
        if not is_labelled(part):
            return part.filled(0) if isinstance(part, np.ma.MaskedArray) else part
        if part.ndim == 1:
            raise InputError(f"{name} holds a Series. Give each policy as a table or a dict.")
        return by_label(name, part, 0.0, state=mdp.states, action=mdp.actions)

    parts = plain(unwrapped(policies))
    numbers = as_floats(name, parts)
    if not numbers.size:
        raise InputError(f"{name} is empty: it has shape {numbers.shape}.")
    return numbers.astype(np.int64) if np.asarray(parts).dtype.kind in "iu" else numbers


def as_batch(policies: object, mdp: Model) -> Array:
    """Valid policies (..., S, A), or with a horizon (..., H, S, A)."""
    tables, periods = stacked("policy", policies, mdp).astype(float, copy=False), mdp.horizon
    if tables.shape[-2:] != mdp.mask.shape or (periods and tables.shape[-3] not in (1, periods)):
        shape = (periods, *mdp.mask.shape) if periods else mdp.mask.shape
        raise InputError(
            f"A policy must have shape {shape}, and a batch has its own axes before those, but "
            f"this has {tables.shape}."
        )
    if period_masks(mdp).ndim == 3 and tables.shape[-3] == 1:
        tables = tables.repeat(periods or 1, -3)
    tables = checked_tables(tables, mdp, "policy")
    if periods:
        return np.broadcast_to(tables, (*tables.shape[:-3], periods, *mdp.mask.shape))
    return tables


def finished_states(mdp: Model) -> Array:
    """(S,): the terminal states. An unrolled model has them again in each period."""
    if mdp._rolled_up is None:
        return mdp.terminal
    return np.asarray(mdp.terminal | np.tile(mdp._rolled_up.terminal, mdp._periods or 1))


def taking_positions(name: str, actions: Array, mdp: Model) -> Array:
    """The tables (..., S, A) that take the actions at these positions (..., S). NaN stays."""
    tables = 1.0 * (actions[..., None] == np.arange(mdp.n_actions))
    tables[np.isnan(actions)] = np.nan
    for *which, state in np.argwhere(~tables.any(-1) & ~finished_states(mdp))[:1].tolist():
        raise InputError(
            f"{indexed(name, which)}: an action is a position from 0 to {mdp.n_actions - 1}, but "
            f"state {brief(mdp.states[state])} has {actions[(*which, state)]:g}."
        )
    return np.asarray(tables)
