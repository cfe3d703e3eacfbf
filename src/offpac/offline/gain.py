"""The gain of a policy that was chosen on the log, without the flattery of that choice.

The counted model overrates such a policy, since it was chosen for the rows that happened to be
lucky. Resampling measures by how much. Each unit's weight is moved up or down by `_NUDGE` at
random, and the method plans again. Its policy's gain in the nudged model, less its gain in the
unnudged one, is the flattery that the nudge bought. The log's own noise has 1 / `_NUDGE`^2 times
the nudge's variance, and by Stein's lemma flatters that many times as much.

Each nudge is also made in reverse, which cancels its first-order effect. How the flattery varies
between nudges then shows how unstable the choice is, and that widens the interval.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offpac.arrays import Array, average
from offpac.offline.counts import THIN, CountedLog, Counts, finite_or_zero, ratio
from offpac.offline.estimate import UNKNOWN, Estimate
from offpac.offline.improvement import Method
from offpac.offline.uncertainty import Noise, Units, units_of

_NUDGE = 1 / 3
_DRAWS = 16  # each in both directions
_NO_GAIN = (
    "There is no gain to report: at discount 1, a policy loops for ever in the counted model."
)


def chosen_gain(
    counted: CountedLog, method: Method, policy: Array, seed: int
) -> tuple[Estimate, str]:
    """The gain of `policy`, which `method` chose, and what that estimate rests on."""
    counts, units = counted.counts, units_of(counted.log)
    values, start = counts.values(policy), counts.mdp.start
    if not (np.isfinite(counts.logged_values).all() and np.isfinite(average(start, values))):
        return UNKNOWN, _NO_GAIN
    plan, logged = method.plan(counts), average(start, counts.logged_values)
    draws = []
    for pair in _nudged(counted, units, values, seed):
        both = []
        for nudged in pair:
            choice = method.plan(nudged, plan.values).policy
            claimed = nudged.expected_return(choice) - average(start, nudged.logged_values)
            both.append((counts.expected_return(choice) - logged, claimed))
        if np.isfinite(both).all():
            draws.append(np.mean(both, axis=0))
    if len(draws) < _DRAWS / 2:
        return UNKNOWN, _NO_GAIN
    plain, claimed = np.transpose(draws)
    flattery = (claimed - plain) / _NUDGE**2
    # The shipped policy differs from the method's if it was replayed, or was held back.
    offset = average(start, values) - counts.expected_return(plan.policy)
    noise = Noise(counted, units, values)
    error = noise.of_model(policy, values).plus(noise.of_logged(), -1)
    instability = flattery.var(ddof=1) * (1 + 1 / len(draws))
    gain = noise.estimate(
        float(np.mean(plain - flattery) + offset),
        error,
        instability + noise.start_variance(values - counts.logged_values),
        len(draws) - 1,
    )
    basis = (
        f"The gain allows for the policy's having been chosen on these rows, by choosing it again "
        f"on {2 * _DRAWS} reweightings of the {units.size:,} {units.kind}."
    )
    return gain, basis


def _nudged(
    counted: CountedLog, units: Units, values: Array, seed: int
) -> Iterator[tuple[Counts, Counts]]:
    """Pairs of counts, nudged in opposite directions.

    Reweighting moves a pair's mean as if it had one row fewer, so a single row stays put. Noise in
    the rewards makes up for that row. It is damped where a loop would repeat it without limit.
    """
    counts, mdp, reward = counted.counts, counted.counts.mdp, counted.log.reward
    owner = counts.by_outcome(np.indices(mdp.mask.shape)[0])
    stays = mdp.discount * counts.by_pair(
        counts.weight * ((mdp.next_state == owner) & ~mdp.terminated)
    )
    damping = (1 - ratio(stays, counts.rows)) / (1 - stays / (counts.rows + 1))
    missing = damping * ratio(np.sqrt(counts.state_variance(values, pseudo_rows=1)), counts.rows)
    missing[mdp.terminal] = 0.0
    generator, size = np.random.default_rng([seed, 5]), len(counts.weight)
    deviation = reward - counts.reward[counted.outcome]
    for _ in range(_DRAWS):
        signs = generator.choice([-_NUDGE, _NUDGE], units.size)[units.of_row]
        rows = np.bincount(counted.outcome, signs, size)
        signs *= deviation
        paid = np.bincount(counted.outcome, signs, size)
        del signs
        jolt = counts.by_outcome(_NUDGE * missing * generator.standard_normal(missing.shape))
        up, down = (
            replace(
                counts,
                weight=counts.weight + way * rows,
                reward=counts.reward + way * (paid / (counts.weight + way * rows) + jolt),
            )
            for way in (1, -1)
        )
        yield up, down


def worth_of(counts: Counts, policy: Array) -> tuple[Array, float]:
    """What each state's change adds to the gain at face value, and the share on thin data.

    The worth of a state is m_pi(s) (pi - b) . q_b, and by the performance difference lemma these
    sum to the gain. A state's worth is thin as far as its change moves probability between
    actions of which one has few rows.
    """
    change, q = policy - counts.logged, counts.q(finite_or_zero(counts.logged_values))
    worth = counts.flow(policy).sum(1) * (change * q).sum(1)
    up, down, solid = change.clip(min=0), change.clip(max=0), counts.rows >= THIN
    sound = ratio((up * solid).sum(1), up.sum(1)) * ratio((down * solid).sum(1), down.sum(1))
    size = np.abs(worth) * (np.abs(change).max(1) > 1e-12)
    return worth, float(np.clip(ratio(size @ (1 - sound), size.sum()), 0, 1))
