"""The gain of a policy that was chosen on the log, without the flattery of that choice.

The counted model overrates such a policy, since it was chosen for the rows that happened to be
lucky. So the gain is cross-fitted. By the performance difference lemma it is

    sum over s, a of  m_pi(s) (pi(a | s) - b(a | s)) (q_b(s, a) - v_b(s)),

where m_pi counts the discounted visits. The log's units are dealt into folds. For each fold, pi, b
and v_b come from the other folds, and the advantage q_b - v_b from the fold's own rows.

The variance is that of a fixed policy's gain, plus terms for the choice itself: how far it moves
between the folds, and the chance that all of them back the same lucky action.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from offpac.arrays import Array, average, ratio
from offpac.errors import warn
from offpac.logs.advice.counts import THIN, CountedLog, Counts, finite_or_zero
from offpac.logs.advice.estimate import UNKNOWN, Z95, Estimate
from offpac.logs.advice.improvement import Method
from offpac.logs.advice.uncertainty import Noise, Units, units_of

_FOLDS = 10
_DEALS = 2
_TRACE = 1e-6  # the weight that a held-out row keeps, so that every fold has the same outcomes
# Folds choose on fewer rows, so they understate the gain. The interval's upper end gets back this
# share of what they took off.
_GIVEN_BACK = 0.25
_NO_GAIN = (
    "There is no gain to report: at discount 1, a policy loops for ever in the counted model."
)
NO_CHOICES = (
    "The log never varies the action within a state, so it cannot show what another would have "
    "done. The logged practice is kept, and the gain is 0."
)


class _CrossFit(NamedTuple):
    face_value: float  # the method's return in the counted model
    gain: float
    perhaps: float  # a further gain that no fold could judge
    instability: float  # the variance from the choice itself


def has_choices(rows: Array) -> bool:
    """Whether any state has rows of two actions. `rows` counts those of each pair."""
    return bool(((rows > 0).sum(1) > 1).any())


def chosen_gain(
    counted: CountedLog, method: Method, policy: Array, seed: int
) -> tuple[Estimate, str]:
    """The gain of `policy`, which `method` chose, and what that estimate rests on."""
    counts, units = counted.counts, units_of(counted.log)
    values, start = counts.values(policy), counts.mdp.start
    if not (np.isfinite(counts.logged_values).all() and np.isfinite(average(start, values))):
        return UNKNOWN, _NO_GAIN
    if not has_choices(counts.rows):
        if counts.mdp.n_actions > 1:
            warn(f"{counted.log.name}: {NO_CHOICES}")
        return Estimate(0.0, 0.0, 0.0, 0.0, 0.0), NO_CHOICES
    noise, logged = Noise(counted, units, values), float(average(start, counts.logged_values))
    face_value = float(average(start, values) - logged)
    flattery = instability = doubtful = 0.0
    if not np.array_equal(policy, counts.logged):
        own, fitted, perhaps, instability = _cross_fit(counted, units, method, noise, seed)
        # A replayed policy may fall short of the method's, and is then flattered less.
        flattery = max(own - logged - fitted, 0.0)
        doubtful = perhaps + abs(own - logged - face_value)
    gain = noise.estimate(
        face_value - flattery,
        noise.of_model(policy, values).plus(noise.of_logged(), -1),
        instability + noise.start_variance(values - counts.logged_values),
    )
    if gain is UNKNOWN:
        return gain, _NO_GAIN
    given_back = min(_GIVEN_BACK * flattery + doubtful, flattery)
    basis = (
        f"The gain is cross-fitted: the {units.size:,} {units.kind} were dealt into "
        f"{min(_FOLDS, units.size)} parts, and each part judged a policy chosen on the others."
    )
    return replace(gain, high=gain.high + given_back), basis


def _cross_fit(
    counted: CountedLog, units: Units, method: Method, noise: Noise, seed: int
) -> _CrossFit:
    counts, mdp, folds = counted.counts, counted.counts.mdp, min(_FOLDS, units.size)
    plan, owner = method.plan(counts), counts.by_outcome(np.indices(mdp.mask.shape)[0])

    whole, gains, variances = _moved(counts, counts, plan.policy), [], []
    mean_variance = ratio(counts.squares(counts.logged_values), counts.rows**2) + noise.unseen
    alone = np.zeros(mdp.mask.shape)
    for rest, held_rows, held_rewards in _folds(counted, units, folds, seed):
        change = _moved(counts, rest, method.plan(rest, plan.values).policy)
        values = rest.logged_values
        ahead = np.where(mdp.terminated, 0.0, mdp.discount * values[mdp.next_state])
        totals = counts.by_pair(held_rewards + held_rows * (ahead - values[owner]))
        gains.append(folds * (change * ratio(totals, counts.rows)).sum())
        alone += (mdp.mask & (rest.rows < 0.5)) / _DEALS
        # The jackknife counts each pair of interacting rows twice, hence the half.
        variances.append((folds - 1) / 2 * ((change - whole) ** 2 * mean_variance).sum())
    lone, perhaps = _lone_gain(counts, noise, whole * alone)
    own = counts.expected_return(plan.policy)
    instability = float(np.mean(variances)) + _winners_variance(counts, whole, mean_variance)
    return _CrossFit(own, float(np.mean(gains) + lone), perhaps, instability)


def _winners_variance(counts: Counts, change: Array, mean_variance: Array) -> float:
    """A further variance, for a lucky action that stands out enough to win in every fold.

    It is twice what stretches a state's own 95% interval to Bonferroni's for its number of actions.
    With less, logs of a few states with equal actions were called better over 2.5% of the time.
    It fades out over the next two standard errors, where luck can no longer explain the winner.
    """
    variance = (change**2 * mean_variance).sum(1)
    clarity = ratio((change * counts.q(counts.logged_values)).sum(1), np.sqrt(variance))
    needed = -special.ndtri(0.025 / np.maximum(counts.mdp.mask.sum(1), 1))
    doubt = ((needed + 2 - clarity) / 2).clip(0, 1)
    return float(2 * (doubt * ((needed / Z95) ** 2 - 1)) @ variance)


def _moved(counts: Counts, rest: Counts, policy: Array) -> Array:
    """m_pi (pi - b), where pi tilts all the rows' frequencies as `policy` tilts those of `rest`.

    Without that, dropping an action with two rows would be credited for only one of them.
    """
    logged = counts.logged * (rest.rows > 0.5)
    tilted = logged * ratio(policy, rest.logged)
    tilted *= ratio(logged.sum(1, keepdims=True), tilted.sum(1, keepdims=True))
    change = np.where(tilted.any(1, keepdims=True), tilted - logged, 0.0)
    return np.asarray(counts.flow(counts.logged + change).sum(1, keepdims=True) * change)


def _lone_gain(counts: Counts, noise: Noise, change: Array) -> tuple[float, float]:
    """The gain from changes to pairs whose rows all fell into one fold, and what more it may be.

    No other fold can judge such a pair. Its advantage counts only as far as it exceeds the largest
    luck of any row in the log. Where the action is dropped, the remainder may be real too.
    """
    advantage = counts.q(counts.logged_values) - counts.logged_values[:, None]
    luck = np.abs(noise.row_surprise(counts.logged_values)).max()
    doubtful = advantage.clip(-luck, luck) if luck > 0 else advantage
    perhaps = (change.clip(max=0) * doubtful).sum()
    return float((change * (advantage - doubtful)).sum()), max(float(perhaps), 0.0)


def _folds(
    counted: CountedLog, units: Units, folds: int, seed: int
) -> Iterator[tuple[Counts, Array, Array]]:
    """For each fold: the counts without it, and its own rows and total reward by outcome."""
    counts, generator = counted.counts, np.random.default_rng([seed, 5])
    size = len(counts.weight)
    for _ in range(_DEALS):
        fold_of_row = (generator.permutation(units.size) % folds).astype(np.int8)[units.of_row]
        for fold in range(folds):
            held = np.flatnonzero(fold_of_row == fold)
            outcome = counted.outcome[held]
            rows = np.bincount(outcome, minlength=size)
            excess = np.bincount(outcome, counted.log.reward[held] - counts.reward[outcome], size)
            weight = counts.weight - (1 - _TRACE) * rows
            reward = counts.reward - (1 - _TRACE) * excess / weight
            yield replace(counts, weight=weight, reward=reward), rows, excess + rows * counts.reward


def worth_of(counts: Counts, policy: Array) -> tuple[Array, float]:
    """What each state's change adds to the gain at face value, and the share on thin data.

    The performance difference lemma splits the gain in two ways. The worth is m_b(s) (pi - b) .
    q_pi, which is what today's practice loses in that state. The thin share goes by m_pi(s)
    (pi - b) . q_b, which stresses the states that the new policy relies on. A state's part is thin
    as far as its change moves probability between actions of which one has few rows.
    """
    change = policy - counts.logged
    worth, relied = (
        counts.flow(visitor).sum(1) * (change * counts.q(finite_or_zero(values))).sum(1)
        for visitor, values in (
            (counts.logged, counts.values(policy)),
            (policy, counts.logged_values),
        )
    )
    up, down, solid = change.clip(min=0), change.clip(max=0), counts.rows >= THIN
    sound = ratio((up * solid).sum(1), up.sum(1)) * ratio((down * solid).sum(1), down.sum(1))
    size = np.abs(relied) * (np.abs(change).max(1) > 1e-12)
    return worth, float(np.clip(ratio(size @ (1 - sound), size.sum()), 0, 1))
