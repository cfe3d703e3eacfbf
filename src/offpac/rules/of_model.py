"""A model's states as a table to search, with what its outcomes show the numbers to mean."""

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.mdp.fields import field_table
from offpac.mdp.model import Model
from offpac.mdp.rules import amounts_of
from offpac.mdp.spans import in_period
from offpac.rules.boxes import Table
from offpac.rules.scales import Scale, scale_of

_MOST_CHECKED = 200_000  # pairs of a state and an action


def columns_at(mdp: Model, rows: Array) -> Table:
    """A table of some rows, each of which is given as period * S + state."""
    period, state = np.divmod(rows, mdp.n_states)
    states, place = np.unique(state, return_inverse=True)
    scales = [scale_of(str(name), cells) for name, cells in field_table(mdp).iloc[states].items()]
    first = in_period(mdp, 0)
    if not mdp.fields and len(scales[0].numbers) and not _has_order(first, states, scales[0]):
        scales = [scales[0].unordered()]
    stocks = [scale.name for scale in scales if _is_stock(first, states, scale, scales)]
    scales = [scale.at(place) for scale in scales]
    if mdp.horizon:
        periods = np.arange(mdp.horizon)
        scales.insert(0, Scale("", period, periods, periods, "periods"))
    return Table(scales, tuple(map(str, mdp.actions)), stocks)


def _mean_next(mdp: Model, states: Array, numbers: Array) -> Array:
    """For these states and each action, the mean of a number of the next state. Others have 0."""
    of_state = np.zeros(mdp.n_states)
    of_state[states] = numbers
    return np.asarray((mdp._continuation @ of_state).reshape(mdp.mask.shape)[states])


def _has_order(mdp: Model, states: Array, scale: Scale) -> bool:
    """Whether states with adjacent numbers are more alike than any two, in their rewards or in
    where they lead. If not, or if they number the cells of a map, the numbers are mere names."""
    order = np.argsort(scale.codes)[: min(len(scale.numbers), _MOST_CHECKED)]
    mask = mdp.mask[states[order]]
    neighbours = mask[1:] & mask[:-1]
    if mdp.grid or not neighbours.any():
        return False
    for table in (_mean_next(mdp, states, scale.codes), mdp.expected_reward[states]):
        known = table[order] / (abs(table).max() or 1)
        means = (known * mask).sum(0) / np.maximum(mask.sum(0), 1)
        variance = ((known - means)[mask] ** 2).sum() / (mask.sum() - mask.any(0).sum())
        adjacent = (np.diff(known, axis=0)[neighbours] ** 2).mean()
        if variance > 1e-24 and adjacent <= 1.001 * variance:  # half the mean for any two
            return True
    return False


def _is_stock(mdp: Model, states: Array, scale: Scale, scales: list[Scale]) -> bool:
    """Whether actions are amounts that add to this column, so that only their sum matters to its
    next value. A gambler's stake is no order, though it may be 100 less the capital."""
    amounts = amounts_of(tuple(map(str, mdp.actions)))
    if not amounts or scale.kind != "numbers" or (scale.numbers % 1).any():
        return False
    stock = scale.numbers[scale.codes]
    row, action = np.nonzero(mdp.mask[states[: _MOST_CHECKED // mdp.n_actions + 2]])
    keys = [stock[row] + np.array(list(amounts))[action]]
    keys += [other.codes[row] for other in scales if other is not scale]
    groups = pd.Series(_mean_next(mdp, states, stock)[row, action]).groupby(keys)
    spread = (groups.max() - groups.min()).max()
    return bool(groups.ngroups < len(row) and spread < 1e-3)
