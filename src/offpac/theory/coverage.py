"""dmin: the least long-run share of steps that any behavior can leave to a state-action pair.

The pair's share is its state's times the action's probability. So for each state, policy iteration
finds the behavior that visits it least, as an average-cost problem with cost 1 in that state.
"""

import numpy as np

from offpac.arrays import Array, average
from offpac.exact.graphs import live_pairs, live_states, sampled_states
from offpac.exact.linear import Chains, chains_of
from offpac.exact.policy_iteration import as_policy_table
from offpac.sources.mdp import MDP
from offpac.theory.assumptions import Floor

_BUDGET = 3e9  # roughly nanoseconds
_USUAL_ROUNDS = 4
_BATCH_ENTRIES = 300_000
_NOISE = 1e-12


def typical_occupancy(mdp: MDP, floor: Floor) -> float:
    """The least d_mu(s, a) at theta = 0, where mu is uniform unless it is fixed."""
    shares = chains_of(mdp).stationary(floor.base, mdp.start)[:, None] * floor.base
    return float(shares[live_pairs(mdp)].min(initial=1))


def least_occupancy(mdp: MDP, floor: Floor) -> float | None:
    """For a connected chain and 0 < epsilon. None if it would take too long."""
    if floor.epsilon == 1:
        return typical_occupancy(mdp, floor)
    live, chains = live_pairs(mdp), Chains(mdp._continuation, mdp._ending, 1.0)
    states, price = np.flatnonzero(live.any(1)), 2 * chains.work + 150 * mdp.mask.size
    if not chains.direct or _USUAL_ROUNDS * len(states) * price > _BUDGET:
        return None
    rarest = np.where(live.sum(1) > 1, floor.epsilon, 1) * np.where(live, floor.base, 1).min(1)
    least, spent = 1.0, 0.0
    for batch in np.array_split(states, -(-len(states) * mdp.mask.size // _BATCH_ENTRIES)):
        targets, free = batch, np.tile(floor.base, (len(batch), 1, 1))
        while len(targets):
            spent += max(len(targets) * price, 1e6)
            if spent > 2 * _BUDGET:
                return None
            mu = floor.epsilon * floor.base + (1 - floor.epsilon) * free
            shares = chains.stationary(mu, mdp.start)
            least = min(least, (shares[np.arange(len(targets)), targets] * rarest[targets]).min())
            changed = _improve(mdp, chains, free, mu, shares, targets)
            targets, free = targets[changed], free[changed]
    return float(least)


def _improve(
    mdp: MDP, chains: Chains, free: Array, mu: Array, shares: Array, targets: Array
) -> Array:
    """Switch `free` to strictly better actions, and say for which targets any were found.

    Costs are counted until the busiest state is next reached. Counted from a rare one, they would
    all be huge, and their differences would be lost in rounding.
    """
    goal = as_policy_table(targets, mdp.n_states)
    with np.errstate(invalid="ignore", over="ignore"):
        cost, time = _until(mdp, chains, mu, shares.argmax(1), goal)
        time *= (shares * goal).sum(1)[:, None, None]
        relative, noise = cost - time, _NOISE * (cost + time)
        best = np.where(mdp.mask, relative + noise, np.inf)
        better = (best.min(2) < average(free, relative - noise)) & live_states(mdp)
    free[better] = as_policy_table(best.argmin(2)[better], mdp.n_actions)
    return np.asarray(better.any(1))


def _until(mdp: MDP, chains: Chains, mu: Array, home: Array, cost: Array) -> list[Array]:
    """The cost and the steps after each action, through any restarts, until `home` is reached."""
    arrived = as_policy_table(home, mdp.n_states)
    away = (1 - arrived) * sampled_states(mdp)
    moving = mu * away[..., None]
    *totals, ends, arrives = chains.values(
        moving, cost * away, away, (moving * mdp._ending).sum(2), arrived
    )
    restarts = [(total @ mdp.start / (arrives @ mdp.start))[:, None] for total in totals]
    return [
        chains.look_ahead(total + ends * again) + mdp._ending * again[..., None]
        for total, again in zip(totals, restarts, strict=True)
    ]
