"""The gain of a policy that was chosen on the log, without the flattery of that choice.

The counted model overrates such a policy, since it was chosen for the rows that happened to be
lucky. So the gain is cross-fitted. By the performance difference lemma it is

    sum over s, a of  m_pi(s) (pi(a | s) - b(a | s)) (q_b(s, a) - v_b(s)),

where m_pi counts the discounted visits. The log's units are dealt into folds. For each fold, pi, b
and v_b come from the other folds, and the advantage q_b - v_b from the fold's own rows.

The interval is that of a fixed policy's gain, with one allowance for the choice. The *flattery*,
which is what cross-fitting takes off, has noise of its own: it is least just when an action is so
lucky that it wins in every fold. A second figure has almost no noise, but errs high: the flattery
to expect if all actions that are not clearly apart were tied. The interval is widened by a share of
the distance between the two, so it becomes a fixed policy's as the choices become clear.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array, average, ratio
from offpac.errors import warn
from offpac.logs.advice.counts import THIN, CountedLog, Counts, finite_or_zero
from offpac.logs.advice.estimate import UNKNOWN, Estimate
from offpac.logs.advice.improvement import Method
from offpac.logs.advice.uncertainty import Noise
from offpac.logs.advice.units import Units, units_of

_FOLDS = 10
_DEALS = 2
_TRACE = 1e-6  # the weight that a held-out row keeps, so that every fold has the same outcomes
# Folds choose on fewer rows, so they understate the gain. The interval's upper end gets back this
# share of what they took off.
_GIVEN_BACK = 0.25
# These two were chosen so that logs of equal actions are called better about 2% of the time.
_APART = 2.0  # the standard errors that a gap between two actions may owe to luck
_SHARE = 0.8  # of the distance between the two figures for the flattery
_DRAWS, _LEAST_DRAWS, _MOST_DRAWN = 400, 8, 1_000_000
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
    tied: float  # the flattery to expect if close actions were tied


def has_choices(rows: Array) -> bool:
    """Whether any state has rows of two actions. `rows` counts those of each pair."""
    return bool(((rows > 0).sum(1) > 1).any())


def chosen_gain(
    counted: CountedLog, method: Method, policy: Array, seed: int
) -> tuple[Estimate, str]:
    """The gain of `policy`, which `method` chose, and what that estimate rests on."""
    acting, units = counted.under(policy), units_of(counted.log)
    counts, base = acting.counts, counted.plain.counts.logged_values
    values, start = counts.values(policy), counts.mdp.start
    if not (np.isfinite(base).all() and np.isfinite(average(start, values))):
        return UNKNOWN, _NO_GAIN
    if not has_choices(counts.rows):
        if counts.mdp.n_actions > 1:
            warn(f"{counted.log.name}: {NO_CHOICES}")
        return Estimate(0.0, 0.0, 0.0, 0.0, 0.0), NO_CHOICES
    noise, logged = Noise(acting, units, values), float(average(start, base))
    face_value = float(average(start, values) - logged)
    flattery = doubt = given_back = 0.0
    if not np.allclose(policy, counts.logged, 0, 1e-12):
        own, fitted, perhaps, tied = _cross_fit(counted, units, method, noise, seed)
        # A replayed policy may fall short of the method's, and is then flattered less.
        flattery = max(own - logged - fitted, 0.0)
        doubt = _SHARE * abs(tied - flattery)
        given_back = _GIVEN_BACK * flattery + perhaps + abs(own - logged - face_value)
        # With few units the flattery is mostly noise, and no reason to call the policy worse.
        given_back = min(max(given_back, flattery - max(face_value, tied)), flattery)
    gain = noise.estimate(
        face_value - flattery,
        noise.of_model(policy, values).plus(noise.of_logged(), -1),
        noise.start_variance(values - base),
        doubt,
    )
    if gain is UNKNOWN:
        return gain, _NO_GAIN
    basis = (
        f"The gain is cross-fitted: the {units.size:,} {units.kind} were dealt into "
        f"{min(_FOLDS, units.size)} parts, and each part judged a policy chosen on the others."
    )
    basis += "" if counted.weights is None else f" {counted.weights.basis}"
    return replace(gain, high=gain.high + given_back), basis


def _cross_fit(
    counted: CountedLog, units: Units, method: Method, noise: Noise, seed: int
) -> _CrossFit:
    counts, mdp, folds = counted.counts, counted.counts.mdp, min(_FOLDS, units.size)
    plan, practice = method.plan(counts), counted.without_weights()

    policy, gains = counted.admitted(plan.policy), []
    alone = np.zeros(mdp.mask.shape)
    for held in _folds(units, folds, seed):
        part = _Part.of(counted, held)
        rest, plain = part.rest, part if counted.weights is None else _Part.of(practice, held)
        chosen = counted.admitted(method.plan(rest, plan.values).policy, (rest, plain.rest))
        change, values = _moved(counts, rest, chosen), plain.rest.logged_values
        totals = part.advantages(values)
        gains.append(folds * (change * ratio(totals, counts.rows)).sum())
        if counted.weights is not None:  # where it changes, it gives up what the logger knew
            visits = counts.flow(np.where(change.any(1, keepdims=True), chosen, counts.logged))
            known = ratio((plain.advantages(values) - totals).sum(1), counts.rows.sum(1))
            gains[-1] -= folds * (visits.sum(1) * (np.abs(change).max(1) > 1e-12)) @ known
        alone += (mdp.mask & (rest.rows < 0.5)) / _DEALS
    lone, perhaps = _lone_gain(counts, noise, _moved(counts, counts, policy) * alone)
    own = counted.under(policy).counts.expected_return(policy)
    tied = _tied_flattery(counts, method, policy)
    return _CrossFit(own, float(np.mean(gains) + lone), perhaps, tied)


def _tied_flattery(counts: Counts, method: Method, policy: Array) -> float:
    """The mean luck of the action that would look best, summed over the policy's visits.

    It is simulated with normal noise, from values in which each action's gap from the chosen one
    is less by what luck could explain.
    """
    rows, belief = counts.rows * counts.efficiency, method.belief(counts)
    variance = ratio(counts.squares(counts.logged_values), rows * counts.rows)
    q, chosen = counts.q(counts.logged_values), policy.argmax(1)[:, None]
    slack = _APART * np.sqrt(variance + np.take_along_axis(variance, chosen, 1))
    values = (q - np.take_along_axis(q, chosen, 1) + slack).clip(max=0.0)
    is_open = (belief > 0).any(1) & (counts.mdp.mask.sum(1) > 1)
    values, variance, belief, logged, visits = (
        each[is_open]
        for each in (values, variance, belief, counts.logged, counts.flow(policy).sum(1))
    )
    draws = int(np.clip(_MOST_DRAWN // max(values.size, 1), _LEAST_DRAWS, _DRAWS))
    luck = np.random.default_rng(0).normal(size=(draws, *values.shape)) * np.sqrt(variance)
    luck -= (luck * logged).sum(2, keepdims=True)
    looks = belief * (luck + values - average(logged, values)[:, None])
    best = np.where(belief > 0, looks, -np.inf).argmax(2)[..., None]
    return float(np.take_along_axis(luck, best, 2).mean(0)[:, 0] @ visits)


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
    luck = np.abs(noise.counted.row_surprise(counts.logged_values)).max()
    doubtful = advantage.clip(-luck, luck) if luck > 0 else advantage
    perhaps = (change.clip(max=0) * doubtful).sum()
    return float((change * (advantage - doubtful)).sum()), max(float(perhaps), 0.0)


def _folds(units: Units, folds: int, seed: int) -> Iterator[Array]:
    """The rows of each fold."""
    generator = np.random.default_rng([seed, 5])
    for _ in range(_DEALS):
        fold_of_row = (generator.permutation(units.size) % folds).astype(np.int8)[units.of_row]
        yield from (np.flatnonzero(fold_of_row == fold) for fold in range(folds))


class _Part(NamedTuple):
    """A fold: the counts without it, and its own rows and total reward by outcome."""

    rest: Counts
    rows: Array
    rewards: Array

    @staticmethod
    def of(counted: CountedLog, held: Array) -> "_Part":
        counts, outcome = counted.counts, counted.outcome[held]
        each, size = np.broadcast_to(counted.row_weight, len(counted.log))[held], len(counts.weight)
        rows = np.bincount(outcome, each, size)
        excess = np.bincount(outcome, each * (counted.paid(held) - counts.reward[outcome]), size)
        weight = counts.weight - (1 - _TRACE) * rows
        reward = counts.reward - (1 - _TRACE) * excess / weight
        rest = replace(counts, weight=weight, reward=reward)
        return _Part(rest, rows, excess + rows * counts.reward)

    def advantages(self, values: Array) -> Array:
        """(S, A): the sum of r + gamma v(s') - v(s) over the fold's own rows of each pair."""
        counts, mdp = self.rest, self.rest.mdp
        ahead = np.where(mdp.terminated, 0.0, mdp.discount * values[mdp.next_state])
        here = values[:, None] * counts.by_pair(self.rows)
        return np.asarray(counts.by_pair(self.rewards + self.rows * ahead) - here)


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
