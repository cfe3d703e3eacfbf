"""Outcomes that take different times, which make a model semi-Markov.

An outcome that takes the time d pays its reward at its start, and discounts what follows by
gamma^d. Under the average, the gain is the reward for each unit of time.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.sparse import csgraph, csr_array

from offpac.arrays import Array, read_only
from offpac.errors import InputError, listing
from offpac.mdp.criterion import TOTAL
from offpac.mdp.model import Model, once_per_model

M = TypeVar("M", bound=Model)


@once_per_model
def mean_duration(mdp: Model) -> Array:
    """(S, A): the time that an action takes on average, or 1 if it is unavailable."""
    if mdp.duration is None:
        return np.broadcast_to(1.0, mdp.mask.shape)
    means = mdp._sum_by_pair(mdp.probability * mdp.duration)
    return read_only(np.where(mdp.mask, means, 1.0))


def discounted_duration(mdp: Model) -> Array:
    """(S, A): an action's time as the discount counts it, (1 - gamma^d) / (1 - gamma)."""
    if mdp.duration is None or mdp.discount == 1:
        return mean_duration(mdp)
    return mdp._sum_by_pair(mdp.probability * (1 - mdp.discount**mdp.duration)) / (1 - mdp.discount)


def require_time_passes(mdp: Model) -> None:
    """Refuse a model in which a policy can go on for ever by actions that take no time.

    Actions that can leave their strongly connected component are dropped, until none can.
    """
    if mdp.duration is None or mdp.duration.all():
        return
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))
    instant = ((mean_duration(mdp) == 0) & (mdp._ending == 0)).ravel()[pair]
    pair, following = pair[instant], mdp.next_state[instant]
    while len(pair):
        state = pair // mdp.n_actions
        links = csr_array((np.ones(len(pair)), (state, following)), shape=(mdp.n_states,) * 2)
        label = csgraph.connected_components(links, connection="strong")[1]
        stays = ~np.isin(pair, pair[label[state] != label[following]])
        if stays.all():
            names = listing(mdp.states[s] for s in np.unique(state)[:20])
            raise InputError(
                f"Time could stand still: actions with a duration of 0 can go round for ever among "
                f"the states {names}. Give one action of each such loop a duration above 0."
            )
        pair, following = pair[stays], following[stays]


def in_equal_steps(mdp: M) -> M:
    """The model for a tool that counts every step as one unit of time, if that changes nothing."""
    if mdp.duration is None:
        return mdp
    if mdp.criterion is TOTAL:
        return replace(mdp, duration=None)
    raise InputError(
        f"This counts every step as one unit of time, and the outcomes of {mdp.name} have "
        "durations. `solve` and `evaluate` take those. If they do not matter, leave them out, as "
        "with --column ignore=duration."
    )


def with_same_values(mdp: M) -> M:
    """A model with no durations, in which every policy has the same discounted values and visits.

    Its discount is that of the shortest outcome. A longer one is split in two, of which the second
    ends the episode. Both chances are right to rounding, however near 0 or 1 they are.
    """
    if mdp.duration is None or mdp.discount == 1:
        return in_equal_steps(mdp)
    if mdp.discount == 0:
        discount, decay = 1.0, np.where(mdp.duration > 0, -np.inf, 0.0)
    else:
        decay = mdp.duration * np.log(mdp.discount)
        discount = float(np.nextafter(np.exp(decay.max()), 1))  # rounded up, so that none is above
        decay = np.minimum(decay - np.log(discount), 0.0)
    decay[mdp.terminated] = -np.inf
    chances = (mdp.probability * np.array([np.exp(decay), -np.expm1(decay)])).T.ravel()
    kept = np.flatnonzero(chances)
    source, ends = np.divmod(kept, 2)
    return replace(
        mdp,
        discount=discount,
        offsets=np.searchsorted(source, mdp.offsets),
        probability=chances[kept],
        next_state=mdp.next_state[source],
        reward=mdp.reward[source],
        terminated=ends == 1,
        reward_sd=None if mdp.reward_sd is None else mdp.reward_sd[source],
        duration=None,
    )
