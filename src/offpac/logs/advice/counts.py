"""A log's counted model, with the counts behind it and the noise that they leave."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offpac.arrays import Array, average, ratio
from offpac.exact.linear import Chains, chains_of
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
    """

    mdp: MDP
    weight: Array
    reward: Array
    scatter: Array
    caution: Array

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
    """

    def __init__(self, log: Transitions, discount: float, start: Start) -> None:
        self._count(log, discount, start)
        self.wary_log, self.wary_mdp = log, self.counts.mdp
        self.dead = ~log.terminated & (self.counts.rows.sum(1) == 0)[log.next_state]
        if log.ends_known and self.dead.any():
            self._stand_in(np.flatnonzero(self.dead))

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
