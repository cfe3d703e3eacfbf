"""Weighted importance sampling (Precup et al. 2000), and its doubly robust form.

An episode's weight at step t is the product of pi / mu over its steps so far. It keeps its last
weight once it is over. With the weights w normalised over the episodes at each step, the estimates
are (Thomas and Brunskill 2016)

    sum_t gamma^t sum_i w_it r_it,   or   mean v(s_0) + sum_t gamma^t sum_i w_it (r + gamma v' - q),

where v and q are the counted model's. The log has no rewards for what follows a cut-off episode,
and few episodes follow a policy for long. So in both cases the counted model's values finish the
sum: for one episode where it was cut off, and for all from the first step at which fewer than
`LEAST_FOLLOWERS` episodes effectively carry the weight.
"""

from typing import NamedTuple

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.advice.counts import finite_or_zero
from offpac.logs.advice.uncertainty import Error, Noise
from offpac.logs.advice.units import Units

LEAST_FOLLOWERS = 30
_MOST_LOG_WEIGHT = 150.0  # so that sums of squares stay finite


class Weighted(NamedTuple):
    """An estimate, its error, and the share of the policy's steps that the model stood in for."""

    value: float
    error: Error
    modelled: float


def weighted_return(
    noise: Noise, episodes: Units, policy: Array, ratios: Array, robust: bool
) -> Weighted:
    """`ratios` is pi / mu for each row."""
    counted, counts, episode = noise.counted, noise.counted.counts, episodes.of_row
    log, mdp, values = counted.log, counts.mdp, finite_or_zero(counts.values(policy))
    firsts = np.flatnonzero(np.diff(episode, prepend=-1))
    lasts = np.append(firsts[1:], len(log)) - 1
    step = np.arange(len(log)) - firsts[episode]
    weight = _running_products(ratios, firsts, episode)

    def by_step(terms: Array) -> Array:
        """The sum at each step, with the last term of each episode that is over."""
        going = np.bincount(step, terms)
        return np.asarray(going + np.bincount(step[lasts] + 1, terms[lasts]).cumsum()[:-1])

    totals = by_step(weight)
    enough = ratio(totals**2, by_step(weight**2)) >= min(LEAST_FOLLOWERS, len(firsts) / 2)
    horizon = len(totals) if enough.all() else int(enough.argmin())
    scale = ratio(mdp.discount ** np.arange(len(totals)), totals) * (
        np.arange(len(totals)) < horizon
    )
    share = weight * scale[step]

    going = ~mdp.terminated[counted.outcome]
    handed = step == horizon - 1
    handed[lasts] = True
    handed &= going
    ahead = mdp.discount * values[log.next_state]
    if robust:  # each row is compared with the others of its pair, which it has not flattered
        rows = counts.rows.ravel()[log.pair]
        terms = (log.reward + going * ahead - counts.q(values).ravel()[log.pair]) * ratio(
            rows, rows - 1
        )
    else:
        terms = log.reward + handed * ahead
    opening = values[log.state[firsts]] * (robust or horizon == 0) / len(firsts)
    left: Array = np.bincount(log.next_state, mdp.discount * share * handed, mdp.n_states)
    if horizon == 0:
        left = np.bincount(log.state[firsts], minlength=mdp.n_states) / len(firsts)

    # An episode moves the estimate by its own terms, and by its part in each step's total weight.
    sums = np.bincount(step, share * terms)
    means = ratio(sums, totals)
    later = np.append(means[::-1].cumsum()[::-1], 0.0)[step[lasts] + 1]
    influence = np.bincount(episode, share * terms - weight * means[step]) - weight[lasts] * later
    by_row = np.bincount(firsts, influence + opening - opening.mean(), len(log))
    sampled = Error(by_row, log.total(share))
    rest = noise.of_model(policy, values, left)
    modelled = ratio(rest.flow.sum(), rest.flow.sum() + share.sum())
    return Weighted(float(sums.sum() + opening.sum()), sampled.plus(rest), float(modelled))


def _running_products(ratios: Array, firsts: Array, episode: Array) -> Array:
    """Each row's product of the ratios of its episode so far."""

    def running(terms: Array) -> Array:
        totals = terms.cumsum()
        return np.asarray(totals - (totals - terms)[firsts][episode])

    logs = running(np.log(np.where(ratios > 0, ratios, 1.0)))
    return np.where(running(1 * (ratios == 0)) > 0, 0.0, np.exp(logs.clip(max=_MOST_LOG_WEIGHT)))
