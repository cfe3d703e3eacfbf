"""Estimating policies' returns from rows of a log that they were not learned from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offpac.arrays import Array, average
from offpac.logs.advice.counts import CountedLog, Counts, finite_or_zero, ratio
from offpac.logs.advice.estimate import Estimate
from offpac.logs.advice.improvement import Learned
from offpac.logs.advice.uncertainty import Noise, Units, units_of


def estimate_returns(
    counted: CountedLog, learn: Callable[[CountedLog], Learned], share: float, seed: int
) -> tuple[dict[str, Estimate], str]:
    """Estimates for the "learned" and the "logged" policy, and what they rest on."""
    log, mdp, logged = counted.log, counted.counts.mdp, counted.counts.logged
    units = units_of(log)
    kept = round(share * units.size)
    if not 0 < kept < units.size:
        return {}, f"There is no held-out estimate, since a share of {share:g} splits off no rows."
    basis = (
        f"For the held-out returns, a second policy was learned without {kept:,} of the "
        f"{units.size:,} {units.kind}. It and the log's action frequencies were then evaluated in "
        "the model counted from those."
    )
    held = (np.random.default_rng([seed, 4]).permutation(units.size) < kept)[units.of_row]
    del units
    # A state that only the training rows lack is not a real end.
    log = replace(log, terminated=log.terminated | counted.dead, ends_known=True)
    learned = learn(CountedLog(log.take(~held), mdp.discount, mdp.start)).policy
    learned = np.where(learned.any(1, keepdims=True), learned, logged)
    covered = log.total(held) > 0
    test = CountedLog(log.take(held | ~covered.ravel()[log.pair]), mdp.discount, mdp.start)
    estimates = {
        "learned": _estimate(test, learned, covered, 0.0),
        "logged": _estimate(test, logged, covered, _frequency_variance(counted.counts)),
    }
    if any(np.isnan(each.expected_return) for each in estimates.values()):
        basis += " A missing one is of a policy that loops for ever in that model."
    return estimates, basis


def _frequency_variance(counts: Counts) -> float:
    """What taking the logger's policy from its frequencies adds to the variance of its return."""
    values = finite_or_zero(counts.logged_values)
    spread = average(counts.logged, (counts.q(values) - values[:, None]) ** 2)
    return float(counts.flow(counts.logged).sum(1) ** 2 @ ratio(spread, counts.rows.sum(1)))


def _estimate(test: CountedLog, policy: Array, covered: Array, more: float) -> Estimate:
    values, size = test.counts.values(policy), len(test.log)
    noise = Noise(test, Units(np.arange(size, dtype=np.int32), size, "rows"), values)
    error = noise.of_model(policy, values)
    found = noise.estimate(float(average(test.counts.mdp.start, values)), error, more)
    return replace(found, uncovered=float(ratio(error.flow[~covered].sum(), error.flow.sum())))
