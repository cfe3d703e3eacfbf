"""A given policy's return, estimated with the counted model or by importance sampling."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, average, ratio
from offpac.errors import InputError, warn
from offpac.exact.certificate import name_states
from offpac.formats.tables.table_files import TableSource
from offpac.logs.advice.counts import CountedLog, Counts
from offpac.logs.advice.estimate import Estimate
from offpac.logs.advice.gain import worth_of
from offpac.logs.advice.importance import weighted_return
from offpac.logs.advice.policy_estimate import PolicyEstimate
from offpac.logs.advice.staged import staged
from offpac.logs.advice.uncertainty import Noise
from offpac.logs.advice.units import episodes_of, units_of
from offpac.logs.reading.transitions import Transitions, counted_model, start_of
from offpac.mdp.model import Start
from offpac.numerics.blas import one_blas_thread
from offpac.sources.mdp import MDP
from offpac.sources.policy_table import policy_for_log

_LEAST_EPISODES = 25  # for importance sampling
METHODS = {
    "model": "the model counted from the log",
    "wis": "weighted importance sampling",
    "dr": "the doubly robust estimator",
}


def counted_estimate(
    transitions: Transitions,
    policy: TableSource | ArrayLike,
    discount: float,
    start: Start,
    method: str,
    propensities: str | None,
) -> PolicyEstimate:
    """`estimate`, for a log whose states are counted."""
    log, start = staged(transitions, start)
    with one_blas_thread():
        counted = CountedLog(log, discount, start).weighted(propensities)
        wanted = _wanted(policy, transitions, counted.counts)
        found = _estimate(
            counted.under(wanted), wanted, method, propensities, _value_range(log, discount)
        )
        found = replace(found, overlap=counted.overlap)
    if start is None:
        return replace(found, basis=f"{found.basis} Totals start from {start_of(transitions)[1]}.")
    return found


def _wanted(policy: TableSource | ArrayLike, log: Transitions, counts: Counts) -> Array:
    """The policy over the counted states. With a horizon, it may be over the log's own."""
    if log.horizon is None:
        return policy_for_log(policy, counts.mdp, counts.logged, log.headers)
    with suppress(InputError):
        return policy_for_log(policy, counts.mdp, counts.logged, log.headers)
    logged = counts.logged.reshape(log.horizon, len(log.states), -1)
    own = MDP._of(counted_model(log, counts.mdp.discount))
    found = policy_for_log(policy, own, logged, log.headers, log.horizon)
    return np.asarray(found * logged.any(2, keepdims=True)).reshape(counts.logged.shape)


def _estimate(
    counted: CountedLog,
    wanted: Array,
    method: str,
    propensities: str | None,
    extremes: tuple[float, float],
) -> PolicyEstimate:
    counts, log, mdp = counted.counts, counted.log, counted.counts.mdp
    tried = wanted * mdp.mask * counted.available
    untried = (1 - tried.sum(1)) * mdp.mask.any(1)
    untried[untried < 1e-12] = 0.0
    policy = tried + untried[:, None] * counts.logged
    basis = "" if counted.weights is None else f" {counted.weights.basis}"
    values = counts.values(policy)
    for name, its in (("your policy", values), ("the logged policy", counts.logged_values)):
        if not np.isfinite(average(mdp.start, its)):
            raise InputError(
                f"At discount 1 {name} has no finite total: in the counted model it loops for "
                f"ever after {name_states(mdp, ~np.isfinite(its))}. Use a discount below 1."
            )
    if method == "model":
        (own, logged, gain), modelled, how = _by_model(counted, policy, values)
    else:
        (own, logged, gain), modelled, how = _by_weights(
            counted, policy, values, method, propensities, untried
        )

    visits = counts.flow(policy).sum(1)
    uncovered = float(ratio(visits @ untried, visits.sum()))
    less, more = _reach(counts, tried, untried, values, extremes)
    if uncovered:
        warn(
            f"{uncovered:.2%} of the policy's steps take an action that the log never tried, or "
            f"could not take, in {name_states(mdp, (untried > 0) & (visits > 0))}. The interval "
            "allows for anything that could follow."
        )
    worth, thin_share = worth_of(counts, policy)
    return PolicyEstimate(
        own.expected_return,
        own.stderr,
        uncovered,
        own.low + less,
        own.high + more,
        gain=replace(gain, uncovered=uncovered, low=gain.low + less, high=gain.high + more),
        logged=logged,
        bounds=(own.expected_return + less, own.expected_return + more),
        modelled=modelled,
        basis=f"{how}{basis} It assumes that the policy was not chosen on these rows, and that the "
        "log shows all that affected both the logged choices and their outcomes.",
        mdp=mdp,
        policy=wanted,
        logged_policy=counted.plain.counts.logged,
        visits=log.total(),
        worth=worth,
        thin_share=thin_share,
        bins=log.bins,
        state_columns=log.state_columns,
    )


def _by_model(
    counted: CountedLog, policy: Array, values: Array
) -> tuple[tuple[Estimate, ...], float, str]:
    """The policy's return, the logged one's and their difference; the modelled share; the basis."""
    noise, base = Noise(counted, units_of(counted.log), values), counted.plain.counts.logged_values
    own, logged = noise.of_model(policy, values), noise.of_logged()
    mine, theirs, gain = (
        noise.estimate(
            float(average(counted.counts.mdp.start, its)), error, noise.start_variance(its)
        )
        for its, error in ((values, own), (base, logged), (values - base, own.plus(logged, -1)))
    )
    return (mine, theirs, gain), 1.0, f"The estimate is from {METHODS['model']}."


def _by_weights(
    counted: CountedLog,
    policy: Array,
    values: Array,
    method: str,
    propensities: str | None,
    untried: Array,
) -> tuple[tuple[Estimate, ...], float, str]:
    """The same by importance sampling. For its `untried` share, the policy acts as was logged."""
    log, counts, episodes = counted.log, counted.counts, episodes_of(counted.log)
    if episodes is None or episodes.size < _LEAST_EPISODES:
        raise InputError(
            f"{method!r} needs at least {_LEAST_EPISODES} episodes with their rows in order, but "
            f"{log.name} has {episodes.size if episodes else 'none'}. Use the method 'model'."
        )
    propensities = propensities or ("estimated" if log.mu is None else "logged")
    mu = (
        log.mu if propensities == "logged" else counts.logged.ravel()[log.pair] / counted.row_weight
    )
    if mu is None or np.isnan(mu).any():
        raise InputError(
            f"Not every row of {log.name} has a behavior_probability. Add them, or choose the "
            "propensities 'estimated'."
        )
    units = units_of(log)
    noise, plain = Noise(counted, units, values), Noise(counted.plain, units, values)
    chosen = policy - untried[:, None] * counts.logged
    chosen /= log.available if propensities == "logged" and log.available is not None else 1.0
    ratios = chosen.ravel()[log.pair] / mu + untried[log.state]
    ratios[counted.keeps(policy)[log.state]] = 1.0
    own = weighted_return(noise, episodes, policy, ratios, method == "dr")
    logged = weighted_return(plain, episodes, counts.logged, np.ones(len(log)), False)
    difference = own.value - logged.value, own.error.plus(logged.error, -1)
    basis = (
        f"The estimate is by {METHODS[method]}, with {propensities} propensities. The counted "
        f"model stands in for {own.modelled:.1%} of the policy's steps, where episodes were cut "
        "off or too few of them followed the policy."
    )
    found = (noise.estimate(value, error) for value, error in (own[:2], logged[:2], difference))
    return tuple(found), own.modelled, basis


def _value_range(log: Transitions, discount: float) -> tuple[float, float]:
    """The least and the most that a state can be worth, with rewards like the log's."""
    last, steady = log.reward[log.terminated], log.reward[~log.terminated]
    totals = [last.min(), last.max()] if last.size else []
    for reward in (steady.min(), steady.max()) if steady.size else ():
        for_ever = math.copysign(math.inf, reward) if reward else 0.0
        totals.append(reward / (1 - discount) if discount < 1 else for_ever)
    return float(min(totals)), float(max(totals))


def _reach(
    counts: Counts, tried: Array, untried: Array, values: Array, extremes: tuple[float, float]
) -> tuple[float, float]:
    """How far below and above the estimate the return can be, for what follows untried actions."""
    if not untried.any():
        return 0.0, 0.0
    # In this chain, taking an untried action ends the episode.
    kept, chains = tried.sum(1, keepdims=True), counts.chains
    survives = np.repeat(kept, np.diff(chains.continuation.indptr[:: tried.shape[1]]))
    stopping = chains.reweighted(
        chains.continuation.data * survives, 1 - kept * (1 - chains.ending)
    )
    within = np.where(kept > 0, ratio(tried, kept), counts.logged)
    leaving = stopping.visits(within, counts.mdp.start)
    leaving = np.where(untried > 0, leaving, 0.0) * untried
    supposed = average(counts.logged, counts.q(values))
    less, more = (float(average(leaving, extreme - supposed)) for extreme in extremes)
    return min(less, 0.0), max(more, 0.0)
