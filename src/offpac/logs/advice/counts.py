"""A log's counted model, with the counts behind it and the noise that they leave."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offpac.arrays import Array, average, ratio
from offpac.exact.linear import Chains, chains_of
from offpac.logs.advice.overlap import BANDS, overlap_of
from offpac.logs.advice.weights import Weights, estimated_weights, logged_weights
from offpac.logs.reading.transitions import Transitions, count_outcomes
from offpac.mdp.model import Start, segment_sums
from offpac.sources.mdp import MDP

THIN = 10  # a pair with fewer rows is thinly covered


@dataclass(frozen=True, eq=False)
class Counts:
    """A counted model whose rows may have any positive weights.

    Attributes
    ----------
    mdp : MDP
        Its outcomes, discount and start. The probabilities and rewards are those below.
    weight, reward, scatter : ndarray
        For each outcome: its rows, their mean reward, and the variance of their rewards.
    caution : ndarray of shape (S, A)
        What planning adds to each pair's reward, for its chance of leading to a dead end.
    efficiency : ndarray of shape (S, A), or 1
        The share of a pair's rows that would tell as much if their weights were equal.
    """

    mdp: MDP
    weight: Array
    reward: Array
    scatter: Array
    caution: Array
    efficiency: Array | float = 1.0

    def by_pair(self, terms: Array) -> Array:
        """(S, A): the sum of a number over each pair's outcomes."""
        return segment_sums(terms, self.mdp.offsets).reshape(self.mdp.mask.shape)

    def by_outcome(self, table: Array) -> Array:
        """For each outcome, its pair's entry in an (S, A) table."""
        return np.repeat(table.ravel(), np.diff(self.mdp.offsets))

    @cached_property
    def rows(self) -> Array:
        """(S, A): n(s, a)."""
        return self.by_pair(self.weight)

    @cached_property
    def logged(self) -> Array:
        """(S, A): how often the log took each action in each state."""
        return ratio(self.rows, self.rows.sum(1, keepdims=True))

    @cached_property
    def mean_reward(self) -> Array:
        return ratio(self.by_pair(self.weight * self.reward), self.rows)

    @cached_property
    def chains(self) -> Chains:
        chance, ends = self.weight / self.by_outcome(self.rows), self.mdp.terminated
        return chains_of(self.mdp).reweighted(chance[~ends], self.by_pair(chance * ends))

    def values(self, policy: Array, extra: Array | float = 0.0) -> Array:
        """A policy's values, when each pair pays `extra` more than it does in the log."""
        return self.chains.values(policy, average(policy, self.mean_reward + extra))[0]

    def q(self, values: Array) -> Array:
        return np.asarray(self.mean_reward + self.chains.look_ahead(values))

    def expected_return(self, policy: Array) -> float:
        return float(average(self.mdp.start, self.values(policy)))

    @cached_property
    def logged_values(self) -> Array:
        return self.values(self.logged)

    def flow(self, policy: Array, start: Array | None = None) -> Array:
        """(S, A): how often a policy takes each pair, discounted. An endless loop counts as 0."""
        visits = self.chains.visits(policy, self.mdp.start if start is None else start)
        return np.asarray(np.nan_to_num(visits, posinf=0.0)[:, None] * policy)

    def surprise(self, values: Array) -> Array:
        """For each outcome, r + gamma v(s') less the mean of that over its pair."""
        mdp, values = self.mdp, finite_or_zero(values)
        ahead = np.where(mdp.terminated, 0.0, mdp.discount * values[mdp.next_state])
        return np.asarray(self.reward + ahead - self.by_outcome(self.q(values)))

    def squares(self, values: Array) -> Array:
        """(S, A): the sum of squares of r + gamma v(s') about its mean, over each pair's rows."""
        return self.by_pair(self.weight * (self.surprise(values) ** 2 + self.scatter))

    def state_variance(self, values: Array, pseudo_rows: float) -> Array:
        """(S, 1): the variance of r + gamma v(s') within a pair, pooled over each state's pairs.

        A state gets `pseudo_rows` at the whole log's variance. That in turn gets one at the
        variance between pairs, which is all that a log with no repeated pair has.
        """
        squares, freedom = self.squares(values), np.maximum(self.rows - 1, 0)
        q = self.q(finite_or_zero(values))
        gaps = q - average(self.logged, q)[:, None]
        between = (self.rows * gaps**2).sum() / self.rows.sum()
        overall = (squares.sum() + between) / (freedom.sum() + 1)
        pooled = (squares.sum(1) + pseudo_rows * overall) / (freedom.sum(1) + pseudo_rows)
        return np.asarray(pooled[:, None])


def finite_or_zero(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers), numbers, 0.0)


class CountedLog:
    """A log with its `counts`, and with stand-ins for what follows its dead ends.

    A dead end is a state that the log enters and then stops, so its future is unknown. A row that
    leads to one becomes an end, and pays a lump sum for the rest:

    - in `log` and `counts`, which estimate, the logged value of the state that it came from;
    - in `wary_log` and `wary_mdp`, which choose, that of the worst state, and in all no more than
      the row's state is worth. So it never makes its action look good.

    `weighted` gives one whose rows have `weights`. Its `plain` is the log as it was counted at
    first, which is the model of the logged practice.
    """

    weights: Weights | None = None
    _plain: "CountedLog"

    def __init__(self, log: Transitions, discount: float, start: Start) -> None:
        self._count(log, discount, start)
        self.wary_log, self.wary_mdp = log, self.counts.mdp
        self.dead = ~log.terminated & (self.counts.rows.sum(1) == 0)[log.next_state]
        if log.ends_known and self.dead.any():
            self._stand_in(np.flatnonzero(self.dead))

    @property
    def plain(self) -> "CountedLog":
        return self if self.weights is None else self._plain

    @property
    def row_weight(self) -> Array | float:
        return 1.0 if self.weights is None else self.weights.of_row

    @property
    def available(self) -> Array:
        """(S, A): the share of a state's rows in which each action had a real chance."""
        shares = self.log.available if self.weights is None else self.weights.available
        return np.ones(self.counts.rows.shape) if shares is None else shares

    @property
    def overlap(self) -> Array:
        """(A, 10): the share of the rows in which each action's chance lies in each band."""
        log, counts = self.log, self.counts
        if self.weights is None:
            return overlap_of(counts.logged, counts.rows.sum(1))
        # A row whose action had the chance p stands for 1 / p rows in which it had that chance.
        stands_for = self.weights.of_row * ratio(self.available, counts.logged).ravel()[log.pair]
        band = np.searchsorted(BANDS[1:-1], 1 / stands_for, "right")
        shape = len(log.actions), len(BANDS) - 1
        totals = np.bincount(log.action * shape[1] + band, stands_for, shape[0] * shape[1])
        found = totals.reshape(shape) / len(log)
        found[:, 0] += (1 - found.sum(1)).clip(min=0)
        return found

    def paid(self, rows: Array | slice = slice(None)) -> Array:
        """These rows' rewards, less what their circumstances account for."""
        luck = None if self.weights is None else self.weights.luck
        return np.asarray(self.log.reward[rows] - (0.0 if luck is None else luck[rows]))

    def row_surprise(self, values: Array) -> Array:
        """For each row, r + gamma v(s') less the mean of that over its pair."""
        surprise = (self.counts.surprise(values) - self.counts.reward)[self.outcome]
        surprise += self.paid()
        return np.asarray(surprise)

    def weighted(self, propensities: str | None = None) -> "CountedLog":
        """With the weights that keep other causes from misleading the model, if it needs any.

        They are from the logged propensities if every row has one, unless "estimated" is asked for.
        """
        if self.log.has_propensities and propensities != "estimated":
            return self._with(logged_weights(self.log))
        counts, values = self.counts, finite_or_zero(self.counts.logged_values)
        advantage, surprise = counts.q(values) - values[:, None], self.row_surprise(values)
        surprise[np.abs(surprise) < 1e-9 * np.abs(counts.q(values)).max()] = 0.0
        return self._with(estimated_weights(self.log, counts.logged, surprise, advantage))

    def keeps(self, policy: Array) -> Array:
        """(S,): where a policy has the log's own frequencies, which stand for its practice."""
        return np.asarray((np.abs(policy - self.counts.logged) < 1e-12).all(1))

    def under(self, policy: Array) -> "CountedLog":
        """The model for a policy: its rows have no weights where that keeps the practice."""
        kept = self.keeps(policy)
        if self.weights is None or not kept.any():
            return self
        rows, luck = kept[self.log.state], self.weights.luck
        luck = None if luck is None else np.where(rows, 0.0, luck)
        weight = np.where(rows, 1.0, self.weights.of_row)
        available = np.where(kept[:, None], 1.0, self.available)
        return self.plain._with(Weights(weight, luck, available, self.weights.basis))

    def without_weights(self) -> "CountedLog":
        """The logged practice, with the rewards that were `paid`. Its values are `plain`'s."""
        if self.weights is None or self.weights.luck is None:
            return self.plain
        return self.plain._with(self.weights._replace(of_row=np.broadcast_to(1.0, len(self.log))))

    def admitted(self, policy: Array, models: tuple[Counts, Counts] | None = None) -> Array:
        """A policy, with the logged practice kept in the states where it should be.

        Those are where it leans on an action that part of the state almost never took, and where
        the logger did better by what it knew. `models` stand in for the weighted and plain counts.
        """
        if self.weights is None:
            return policy
        counts, plain = models or (self.counts, self.plain.counts)
        barred, values = self.available < 1, finite_or_zero(plain.logged_values)
        leans = ((policy - counts.logged) * barred).sum(1) > -1e-12
        policy = np.where(barred, 0.0, policy)
        policy = ratio(policy, policy.sum(1, keepdims=True))
        kept = (leans & (barred & counts.mdp.mask).any(1)) | (
            average(policy, counts.q(values)) <= values
        )
        return np.where(kept[:, None], (counts if models else plain).logged, policy)

    def _with(self, weights: Weights | None) -> "CountedLog":
        if weights is None:
            return self
        other, counts, outcome = copy.copy(self), self.counts, self.outcome
        other.weights, other._plain = weights, self
        weight, paid = np.bincount(outcome, weights.of_row), other.paid()
        reward = np.bincount(outcome, weights.of_row * paid) / weight
        scatter = np.bincount(outcome, weights.of_row * (paid - reward[outcome]) ** 2) / weight
        chance = weight / counts.by_outcome(counts.by_pair(weight))
        efficiency = ratio(counts.rows, self.log.total(weights.of_row**2)) + (counts.rows == 0)
        mdp = replace(counts.mdp, probability=chance, reward=reward)
        other.counts = Counts(mdp, weight, reward, scatter, counts.caution, efficiency)
        other.wary_mdp = replace(mdp, reward=reward + (self.wary_mdp.reward - counts.reward))
        return other

    def _count(self, log: Transitions, discount: float, start: Start) -> None:
        model, self.outcome = count_outcomes(log, discount, start)
        mdp = MDP._of(model)
        weight = np.bincount(self.outcome).astype(float)
        scatter = np.bincount(self.outcome, (log.reward - mdp.reward[self.outcome]) ** 2) / weight
        self.log = log
        self.counts = Counts(mdp, weight, mdp.reward, scatter, np.zeros(mdp.mask.shape))

    def _stand_in(self, rows: Array) -> None:
        log, counts, mdp = self.log, self.counts, self.counts.mdp
        # The logged values, if a dead end is worth the average state's: v = known + average * lost.
        leaves = mdp.discount * ratio(log.total(self.dead), counts.rows)
        lost = counts.chains.values(counts.logged, average(counts.logged, leaves))[0]
        known, share = finite_or_zero(counts.logged_values), counts.rows.sum(1) / len(log)
        kept = 1 - share @ lost
        values = known + lost * (share @ known / kept if kept > 1e-12 else 0.0)

        here, worst = values[log.state[rows]], values[share > 0].min()
        neutral, wary, ends = log.reward.copy(), log.reward.copy(), log.terminated | self.dead
        neutral[rows] += mdp.discount * here
        wary[rows] = np.minimum(wary[rows] + mdp.discount * worst, here)
        self._count(replace(log, reward=neutral, terminated=ends), mdp.discount, mdp.start)
        counts, self.wary_log = self.counts, replace(self.log, reward=wary)
        self.counts = replace(counts, caution=ratio(log.total(wary - neutral), counts.rows))
        self.wary_mdp = replace(counts.mdp, reward=np.bincount(self.outcome, wary) / counts.weight)
