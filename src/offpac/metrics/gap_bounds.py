"""Upper bounds on the gap, as metrics. Each is infinite where it says nothing, as at discount 1.

The lemmas are applied to the live states alone, so S counts those. Their start distribution d must
be positive there: it is the MDP's own if that is, and otherwise uniform.
"""

import numpy as np

from offpac.arrays import Array, uniform_policy
from offpac.exact.control import solve
from offpac.exact.gradients import expected_step
from offpac.exact.graphs import live_pairs, live_states
from offpac.exact.linear import chains_of
from offpac.exact.returns import optimum_of
from offpac.exact.tables import Tables
from offpac.mdp.criterion import TOTAL
from offpac.sources.mdp import MDP


def live_norm(tables: Tables, terms: Array) -> Array:
    """The l_2 norm over the live pairs. Its squares cannot underflow."""
    return np.asarray(np.hypot.reduce(np.abs(terms[..., live_pairs(tables.mdp)]), -1, initial=0))


def least_probability(tables: Tables) -> Array:
    """The least probability that the target policy gives to an available action."""
    return np.asarray(tables.policy[..., live_pairs(tables.mdp)].min(-1, initial=1))


def _no_bound(tables: Tables) -> Array:
    return np.full(len(tables.policy), np.inf)


def _covering_start(mdp: MDP) -> tuple[Array, Array]:
    """The live states, and d."""
    live = live_states(mdp)
    start = mdp.start * live
    return live, start / start.sum() if start[live].all() else uniform_policy(live)


def advantage_bound(tables: Tables) -> Array:
    """A bound on the gap: max Adv / (1 - gamma)."""
    if tables.mdp.criterion is TOTAL:
        return _no_bound(tables)
    largest = tables.softened(False).advantage[..., live_pairs(tables.mdp)].max(-1, initial=0)
    return np.asarray(largest / (1 - tables.mdp.discount))


def lemma26_bound(tables: Tables) -> Array:
    """A bound on the gap: 2 eta max m* / d, at the least eta with |grad J_eta| <= eta / (2 S A).

    That premise is a quadratic inequality in eta / S, whose least root is `size / reach`.
    """
    mdp, pairs = tables.mdp, live_pairs(tables.mdp)
    if mdp.criterion is TOTAL:
        return _no_bound(tables)
    (live, start), chains = _covering_start(mdp), chains_of(mdp)
    climb = expected_step(tables.softened(False), chains.visits(tables.policy, start))
    size, pull = live_norm(tables, climb), tables.kl_pull[..., pairs]
    along = -(climb[..., pairs] * pull).sum(-1) / np.where(size > 0, size, 1)
    reach = along + np.sqrt(along**2 - (pull**2).sum(-1) + (0.5 / pairs.sum(1).max()) ** 2)
    ratio = (chains.visits(optimum_of(mdp).policy, mdp.start)[live] / start[live]).max(initial=0)
    return np.where(reach > 0, 2 * size / reach * live.sum() * ratio, np.inf)


def lemma43_bound(tables: Tables) -> Array:
    """A bound on the gap from the soft gradient and the least probability, at eta = lambda.

    S max(me / md) |grad Js(d)|^2 / (2 eta min d (min pi)^2) + eta log A / (1 - gamma).
    """
    mdp, eta = tables.mdp, tables.weight
    if mdp.criterion is TOTAL or not eta > 0 or not live_pairs(mdp).any():
        return _no_bound(tables)
    (live, start), chains = _covering_start(mdp), chains_of(mdp)
    own = chains.visits(tables.policy, start)
    best = chains.visits(solve(mdp, entropy=eta).policy, mdp.start)
    steep = live_norm(tables, expected_step(tables.softened(True), own)) / least_probability(tables)
    factor = live.sum() * (best[live] / own[..., live]).max(-1) / (2 * eta * start[live].min())
    bias = eta * np.log(live_pairs(mdp).sum(1).max()) / (1 - mdp.discount)
    return np.where(np.isnan(steep), np.inf, factor * steep**2 + bias)
