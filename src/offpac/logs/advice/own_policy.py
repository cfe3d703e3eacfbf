"""`estimate`: what a given policy would earn, from a log of another."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, average, ratio
from offpac.errors import InputError, unknown, warn
from offpac.exact.certificate import name_states
from offpac.formats.tables.table_files import TableSource
from offpac.logs.advice.counts import CountedLog, Counts
from offpac.logs.advice.estimate import Estimate, verdict_of
from offpac.logs.advice.gain import worth_of
from offpac.logs.advice.importance import weighted_return
from offpac.logs.advice.uncertainty import LEAST_EPISODES, Noise, episodes_of, units_of
from offpac.logs.reading.bins import Cut
from offpac.logs.reading.propensities import require_no_hidden_cause
from offpac.logs.reading.reader import load_log
from offpac.logs.reading.transitions import Transitions, start_of
from offpac.mdp.model import Start
from offpac.numerics.blas import one_blas_thread
from offpac.sources.mdp import MDP, LogSource
from offpac.sources.policy_table import policy_for_log

METHODS = {
    "model": "the model counted from the log",
    "wis": "weighted importance sampling",
    "dr": "the doubly robust estimator",
}
_PROPENSITIES = "logged", "estimated"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PolicyEstimate(Estimate):
    """The `Estimate` of a policy's return that `estimate` gives, with what lies behind it.

    Where the policy takes an action that the log never tried in that state, `expected_return`
    supposes that it does as well as the logged practice. `bounds`, `low` and `high` do not.

    Attributes
    ----------
    gain : Estimate
        The policy's return minus the logged one's, from the same rows.
    logged : Estimate
        The logged policy's return.
    bounds : tuple of float
        The estimate if, from an untried action on, every step paid the log's least reward, or its
        most. Both are `expected_return` if the policy never leaves the data.
    modelled : float
        The share of the policy's discounted steps whose rewards come from the counted model.
    basis : str
        What the estimate rests on.
    mdp : MDP
        The counted model, which has the labels.
    policy, logged_policy : ndarray of shape (S, A)
        Their probabilities.
    visits, worth, thin_share, bins, state_columns
        As in `Fit`.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> found = offpac.estimate(log, [[0, 1], [0, 1], [0, 1]], discount=0.99)
    >>> found.verdict, found.bounds[0] == found.bounds[1]
    ('better', True)
    """

    gain: Estimate
    logged: Estimate
    bounds: tuple[float, float]
    modelled: float
    basis: str
    mdp: MDP
    policy: Array
    logged_policy: Array
    visits: Array
    worth: Array
    thin_share: float
    bins: dict[str, Cut]
    state_columns: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """One word: "better" or "worse" if the gain's interval excludes 0, or else "unclear"."""
        return verdict_of(self.gain)

    def __repr__(self) -> str:
        return (
            f"<PolicyEstimate {self.expected_return:.6g} ({self.low:.6g} to {self.high:.6g}): "
            f"{self.verdict}, gain {self.gain.expected_return:.4g}>"
        )


def estimate(
    log: LogSource,
    policy: TableSource | ArrayLike,
    *,
    discount: float | None = None,
    method: str = "model",
    propensities: str | None = None,
    start: Start = None,
    **options: object,
) -> PolicyEstimate:
    """Estimate a policy's return from a log, and its difference from the logged policy's.

    The policy must not have been chosen on the same rows, or the estimate flatters it. For one
    that `fit` chose, use `Fit.gain`.

    Parameters
    ----------
    log : str, path, DataFrame, dict of arrays or Minari dataset
        One row for each transition.
    policy : str, path, DataFrame or array of shape (S, A)
        A table of `state`, `action` and perhaps `probability`. The state and the action may also
        have the log's own columns. States that it leaves out keep the logged practice. An array
        follows the labels of `MDP.from_log`. "uniform" takes the tried actions equally often.
    discount : float
        gamma, between 0 and 1. A log of single decisions needs none.
    method : {"model", "wis", "dr"}
        The counted model, weighted importance sampling, or the doubly robust estimator. The last
        two need at least 25 episodes in order.
    propensities : {"logged", "estimated"}, optional
        For "wis" and "dr": the log's `behavior_probability`, or how often it took each action in
        each state. By default the first, if the log has that column.
    start : label, array_like or mapping, optional
        Where returns are measured from, for "model". By default it is taken from the log.
    **options
        How to read the log, such as `columns` and `bins`. See docs/logs.md.

    Returns
    -------
    PolicyEstimate
        An `Estimate` of the return, with `gain`, `verdict` and `bounds`.

    Examples
    --------
    >>> import offpac, pandas as pd
    >>> log = offpac.make_log("bernoulli-bandit", steps=3000)
    >>> third_arm = pd.DataFrame({"state": [0], "action": [2]})
    >>> found = offpac.estimate(log, third_arm, method="wis")
    >>> round(found.expected_return, 1), round(found.gain.expected_return, 1), found.verdict
    (0.8, 0.3, 'better')
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if propensities not in (None, *_PROPENSITIES):
        raise unknown("kind of propensities", propensities, _PROPENSITIES)
    if method == "model" and propensities is not None:
        raise InputError("The counted model uses no propensities. Choose the method 'wis' or 'dr'.")
    if method != "model" and start is not None:
        raise InputError(
            f"{method!r} starts where the log's episodes do. For a start, use 'model'."
        )
    transitions, discount = load_log(log, discount, options)
    if method == "model" or propensities == "estimated":
        require_no_hidden_cause(transitions, allow_gaps=True)
    with one_blas_thread():
        counted = CountedLog(transitions, discount, start)
        wanted = policy_for_log(
            policy, counted.counts.mdp, counted.counts.logged, transitions.headers
        )
        found = _estimate(
            counted, wanted, method, propensities, _value_range(transitions, discount)
        )
    if start is None:
        return replace(found, basis=f"{found.basis} Returns start from {start_of(transitions)[1]}.")
    return found


def _estimate(
    counted: CountedLog,
    wanted: Array,
    method: str,
    propensities: str | None,
    extremes: tuple[float, float],
) -> PolicyEstimate:
    counts, log, mdp = counted.counts, counted.log, counted.counts.mdp
    tried = wanted * mdp.mask * (1.0 if log.available is None else log.available)
    untried = (1 - tried.sum(1)) * mdp.mask.any(1)
    untried[untried < 1e-12] = 0.0
    policy = tried + untried[:, None] * counts.logged
    values = counts.values(policy)
    for name, its in (("your policy", values), ("the logged policy", counts.logged_values)):
        if not np.isfinite(average(mdp.start, its)):
            raise InputError(
                f"At discount 1 {name} has no finite return: in the counted model it loops for "
                f"ever after {name_states(mdp, ~np.isfinite(its))}. Use a discount below 1."
            )
    if method == "model":
        (own, logged, gain), modelled, basis = _by_model(counted, policy, values)
    else:
        (own, logged, gain), modelled, basis = _by_weights(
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
        basis=f"{basis} It assumes that the policy was not chosen on these rows, and that the "
        "state holds all that affected both the logged choices and their outcomes.",
        mdp=mdp,
        policy=wanted,
        logged_policy=counts.logged,
        visits=counts.rows.astype(np.int64),
        worth=worth,
        thin_share=thin_share,
        bins=log.bins,
        state_columns=log.state_columns,
    )


def _by_model(
    counted: CountedLog, policy: Array, values: Array
) -> tuple[tuple[Estimate, ...], float, str]:
    """The policy's return, the logged one's and their difference; the modelled share; the basis."""
    noise, base = Noise(counted, units_of(counted.log), values), counted.counts.logged_values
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
    if episodes is None or episodes.size < LEAST_EPISODES:
        raise InputError(
            f"{method!r} needs at least {LEAST_EPISODES} episodes with their rows in order, but "
            f"{log.name} has {episodes.size if episodes else 'none'}. Use the method 'model'."
        )
    propensities = propensities or ("estimated" if log.mu is None else "logged")
    mu = log.mu if propensities == "logged" else counts.logged.ravel()[log.pair]
    if mu is None or np.isnan(mu).any():
        raise InputError(
            f"Not every row of {log.name} has a behavior_probability. Add them, or choose the "
            "propensities 'estimated'."
        )
    noise = Noise(counted, episodes, values)
    chosen = policy - untried[:, None] * counts.logged
    chosen /= log.available if propensities == "logged" and log.available is not None else 1.0
    ratios = chosen.ravel()[log.pair] / mu + untried[log.state]
    own = weighted_return(noise, policy, ratios, method == "dr")
    logged = weighted_return(noise, counts.logged, np.ones(len(log)), False)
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
