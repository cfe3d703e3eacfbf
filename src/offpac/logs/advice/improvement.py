"""The methods of `fit` that plan in the counted model. Each is a form of policy iteration."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from offpac.arrays import Array, average, ratio, safe_log
from offpac.errors import InputError, as_count, warn
from offpac.exact.certificate import name_states
from offpac.exact.returns import optimum_of
from offpac.logs.advice.counts import CountedLog, Counts, finite_or_zero

_MOST_ROUNDS = 200


class Learned(NamedTuple):
    """A policy, and how it was reached.

    `shortfall` is the worst state's distance from the optimum that was aimed at, as a share of the
    most that choosing well gains over choosing at random.
    """

    policy: Array
    settings: dict[str, object]
    passes: int
    settled: bool = True
    shortfall: float = 0.0


class Proposal(NamedTuple):
    """A policy, with the values that it was chosen by."""

    policy: Array
    values: Array
    rounds: int


@dataclass(frozen=True)
class Method(ABC):
    name: ClassVar[str]

    @abstractmethod
    def plan(self, counts: Counts, values: Array | None = None) -> Proposal:
        """The policy for these counts. `values` from a plan for similar ones saves rounds."""

    def belief(self, counts: Counts) -> Array:
        """(S, A): the share of an action's advantage that counts in its favour."""
        return np.asarray(1.0 * counts.mdp.mask)

    def learn(self, counted: CountedLog) -> Learned:
        endless = ~np.isfinite(counted.counts.logged_values)
        if endless.any():
            raise InputError(
                "At discount 1 the logged policy has no finite total: in the log, no episode ends "
                f"after the states {name_states(counted.counts.mdp, endless)}. Use a discount "
                "below 1, or say that the episodes end with --option ends=terminated."
            )
        plan = self.plan(counted.counts)
        return Learned(plan.policy, asdict(self), plan.rounds, plan.rounds < _MOST_ROUNDS)


@dataclass(frozen=True)
class Cautious(Method):
    """Tilt the logged frequencies b toward the actions whose advantage stands out from the noise.

    With n = n(s, a), m = b . q, and sd the state's noise, an action's advantage counts as

        u = (q - m) n / (n + doubt) - penalty sd / (n + 2),

    and pi maximises pi . u less the divergence sum_a tau (pi log(pi / b) - pi + b), which has the
    temperature tau = sd / (trust sqrt(n)). The values take u less that divergence, so this is a
    regularised MDP with one solution, and it becomes the plain one as the rows grow.
    """

    name = "cautious"
    trust: float = 15.0
    doubt: float = 20.0
    penalty: float = 0.5

    def belief(self, counts: Counts) -> Array:
        rows = counts.rows * counts.efficiency
        return np.asarray(rows / (rows + self.doubt))

    def plan(self, counts: Counts, values: Array | None = None) -> Proposal:
        logged, rows, base = counts.logged, counts.rows * counts.efficiency, counts.logged_values
        rounding = 1e-11 * np.abs(counts.q(base)).max() + 1e-150
        noise = np.maximum(np.sqrt(counts.state_variance(base, pseudo_rows=5)), rounding)
        temperature = noise / (self.trust * np.sqrt(np.where(rows > 0, rows, 1.0)))
        belief, penalty = self.belief(counts), self.penalty * noise / (rows + 2)
        penalty -= average(logged, penalty)[:, None]
        values, policy, rounds = base if values is None else values, logged, 0
        while rounds < _MOST_ROUNDS:
            q, earlier, rounds = counts.q(values) + counts.caution, policy, rounds + 1
            advantage = belief * (q - average(logged, q)[:, None]) - penalty
            policy = _tilted(logged, advantage, temperature)
            if rounds > 1 and np.abs(policy - earlier).max() < 0.01:
                break
            # Doubting an advantage is the same as acting as logged for that share of the time.
            acting = belief * policy
            acting += (1 - acting.sum(1, keepdims=True)) * logged
            divergence = policy * (safe_log(policy) - safe_log(logged) - 1) + logged
            price = (temperature * divergence + policy * penalty).sum(1, keepdims=True)
            values = counts.values(acting, counts.caution - price)
        policy = np.where(policy < 0.01 * logged, 0.0, policy)  # nobody would act on such a share
        return Proposal(ratio(policy, policy.sum(1, keepdims=True)), values, rounds)

    def learn(self, counted: CountedLog) -> Learned:
        learned, counts = super().learn(counted), counted.counts
        endless = ~np.isfinite(counts.values(learned.policy))
        if endless.any():
            warn(
                "At discount 1 the counted model favours looping for ever, so the logged practice "
                f"is kept in the states {name_states(counts.mdp, endless)}. Use a discount below 1."
            )
            learned = learned._replace(
                policy=np.where(endless[:, None], counts.logged, learned.policy)
            )
        new, old = (counts.values(p, counts.caution) for p in (learned.policy, counts.logged))
        is_worse = not average(counts.mdp.start, new - old) >= -1e-10 * np.abs(old).max()
        return learned._replace(policy=counts.logged) if is_worse else learned


def _tilted(logged: Array, advantage: Array, temperature: Array) -> Array:
    """b exp((u - c) / tau), where Newton's method finds each state's c so that these sum to 1.

    The log of the sum is convex and falls with c, so from below the steps never overshoot.
    """
    policy, live = np.zeros_like(logged), logged.any(1)
    tau = temperature[live]
    heights = np.where(logged[live] > 0, advantage[live] + tau * safe_log(logged[live]), -np.inf)
    heights -= heights.max(1, keepdims=True)
    for _ in range(50):
        shares = np.exp(heights / tau)
        total = shares.sum(1, keepdims=True)
        if total.max() < 1 + 1e-12:
            break
        heights -= total * np.log(total) / (shares / tau).sum(1, keepdims=True)
    policy[live] = shares / total
    return policy


@dataclass(frozen=True)
class LowerSpibb(Method):
    """An action with at most `threshold` rows is taken no more often than the log took it.

    From Laroche, Trichelair and Tachet des Combes (2019), and Scholl et al. (2022).
    """

    name = "lower-spibb"
    threshold: int = 7

    def belief(self, counts: Counts) -> Array:
        return _is_trusted(counts, self.threshold).astype(float)

    def plan(self, counts: Counts, values: Array | None = None) -> Proposal:
        return _best_trusting(counts, self.threshold, values)


@dataclass(frozen=True)
class CountedOptimum(Method):
    """The counted model's best policy."""

    name = "optimum"

    def plan(self, counts: Counts, values: Array | None = None) -> Proposal:
        return _best_trusting(counts, 0, values)

    def learn(self, counted: CountedLog) -> Learned:
        return Learned(optimum_of(counted.wary_mdp).policy, {}, 1)


def _is_trusted(counts: Counts, threshold: int) -> Array:
    return np.asarray(np.ceil(counts.rows.round() * counts.efficiency) > threshold)


def _best_trusting(counts: Counts, threshold: int, values: Array | None) -> Proposal:
    """Policy iteration from the logged policy, which fills each state's actions by falling q.

    An action with at most `threshold` rows gets no more than its logged share.
    """
    caps = np.where(_is_trusted(counts, threshold), 1.0, counts.logged)
    policy, rounds = counts.logged, 0
    values = counts.values(policy, counts.caution) if values is None else values
    while rounds < _MOST_ROUNDS:
        q, rounds = counts.q(finite_or_zero(values)) + counts.caution, rounds + 1
        order, proposed = np.argsort(-q, axis=1, kind="stable"), np.zeros_like(caps)
        filled = np.minimum(np.take_along_axis(caps, order, 1).cumsum(1), 1.0)
        np.put_along_axis(proposed, order, np.diff(filled, prepend=0.0), 1)
        gains = ((proposed - policy) * q).sum(1) > 1e-12 * np.abs(q).max()
        if rounds > 1 and not gains.any():
            break
        proposed = np.where(gains[:, None], proposed, policy)
        following = counts.values(proposed, counts.caution)
        if not np.isfinite(following).all():  # at discount 1, a loop of lucky rows
            break
        policy, values = proposed, following
    return Proposal(policy, values, rounds)


METHODS = {method.name: method for method in (Cautious(), LowerSpibb(), CountedOptimum())}


def method_named(name: object) -> Method | None:
    """The method, or None if `name` means something else, such as a preset."""
    if not isinstance(name, str):
        return None
    kind, _, threshold = name.strip().lower().replace("_", "-").partition(":")
    if kind == LowerSpibb.name and threshold:
        return LowerSpibb(as_count("The N of lower-spibb:N", threshold, 0))
    return None if threshold else METHODS.get(kind)
