"""Whether a column goes with a log's actions and outcomes, beyond what else was known."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from offpac.arrays import Array
from offpac.logs.reading.dependence import by_size, classes, evidence, joint, residuals
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Column

FEW = 8  # values, as a status has, or the weights of a stratified sample
_SAMPLE = 100_000  # rows, on which other columns are allowed for
_LEVELS = 200  # of one column that are allowed for, the commonest first
_KNOTS = 10


def outcomes(log: Transitions) -> Iterator[Array]:
    """What advice depends on: the reward, and flags for where a row leads or else what follows."""
    yield log.reward
    if log.terminated.all():
        return
    yield from classes(np.where(log.terminated, -1, log.next_state))
    if not log.is_tabular and log.episode is not None:
        yield np.bincount(log.episode, log.reward)[log.episode]


class Levels:
    """Ways to divide a log's rows by a column, from coarse to fine.

    `needed` is the evidence that counts, as -log p. `numbers` has NaN for a gap.
    """

    def __init__(self, codes: Array, numbers: Array | None, needed: float) -> None:
        self.codes, self.needed, count = codes, needed, np.count_nonzero(np.bincount(codes))
        self.views = [codes] if 2 * count <= len(codes) else []
        if numbers is not None and count > 2 and not np.isnan(numbers).all():
            self.views = [by_size(numbers, FEW), by_size(numbers, 2), *self.views]

    @classmethod
    def of(cls, column: Column, needed: float) -> "Levels":
        if isinstance(column, np.ndarray):
            return cls(ranks(column), column, needed)
        return cls(column.codes.astype(np.int32), None, needed)

    def tell_of(
        self, strata: Array, responses: list[Array], *more: Array, rows: Array | slice = slice(None)
    ) -> bool:
        """Whether a response depends on them within strata. Both are given for these `rows`."""
        views = [*more, *self.views]
        needed = self.needed + np.log(max(len(views), 1))
        return any(evidence(strata, levels[rows], responses) > needed for levels in views)

    def steer(self, log: Transitions) -> bool:
        """Whether they go with the actions, within each state."""
        return self.tell_of(log.state, list(classes(log.action)))

    def leans(self, log: Transitions) -> Array:
        """Many small groups show more once those that lean to the same action are joined."""
        usual = log.action == np.bincount(log.action).argmax()
        return np.asarray(np.bincount(self.codes, residuals(log.state, usual))[self.codes] > 0)

    def confound(self, log: Transitions) -> bool:
        """Whether they go with both the actions and their outcomes, within each state."""
        return self.steer(log) and self.tell_of(log.pair, list(outcomes(log)), self.leans(log))

    def carry(self, log: Transitions, links: Array) -> bool:
        """Whether they bear on outcomes, and an action changes them in the row that it leads to."""
        if not (self.views and len(links)):
            return False
        levels = self.views[0]
        alike = joint(joint(log.state, log.next_state), levels)[links]
        carries = evidence(alike, log.action[links], classes(levels[links + 1])) > self.needed
        return carries and self.tell_of(log.pair, list(outcomes(log)))


def ranks(numbers: Array) -> Array:
    return np.searchsorted(np.unique(numbers), numbers).astype(np.int32)


class Unexplained:
    """What is left of the actions and outcomes, once the known columns have explained their part.

    Each is regressed on a curve in every column. A residual is orthogonal to those curves, so it
    goes with a new column only if both depend on what the curves miss.
    """

    def __init__(self, log: Transitions) -> None:
        self.log = log
        self.known = [*log.context.values(), *(() if log.is_tabular else log.readings.values())]
        drawn = np.random.default_rng(0).choice(len(log), min(len(log), _SAMPLE), replace=False)
        self.rows = np.sort(drawn)

    def actions_go_with(self, levels: Levels) -> bool:
        return levels.tell_of(self.log.state[self.rows], self._actions, rows=self.rows)

    def outcomes_go_with(self, levels: Levels) -> bool:
        pair, leans = self.log.pair[self.rows], levels.leans(self.log)
        return levels.tell_of(pair, self._outcomes, leans, rows=self.rows)

    @cached_property
    def _actions(self) -> list[Array]:
        return self._residuals(self.log.state, classes(self.log.action))

    @cached_property
    def _outcomes(self) -> list[Array]:
        return self._residuals(self.log.pair, outcomes(self.log))

    def _residuals(self, strata: Array, responses: Iterator[Array]) -> list[Array]:
        rows = self.rows
        knots = int(np.clip(len(rows) / 20 / len(self.known), 2, _KNOTS))
        parts = [_indicators(strata[rows]), *(_curves(each[rows], knots) for each in self.known)]
        if not self.log.is_tabular:
            parts.append(_indicators(self.log.stage[rows]))
        basis = sparse.hstack(parts, "csr")
        targets = np.stack([residuals(strata[rows], each[rows]) for each in responses], 1)
        gram = (basis.T @ basis).toarray() + 1e-6 * np.eye(basis.shape[1])
        left = targets - basis @ linalg.cho_solve(linalg.cho_factor(gram), basis.T @ targets)
        return list((left * (np.abs(left) > 1e-5 * targets.std(0))).T)  # the rest is rounding


def _indicators(codes: Array) -> sparse.csr_array:
    """A flag for each of the commonest values, and one for the rest."""
    codes = pd.factorize(codes)[0]
    place = np.argsort(np.argsort(-np.bincount(codes))).clip(max=_LEVELS)
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), place[codes])))


def _curves(column: Column, count: int) -> sparse.csr_array:
    """Functions that span the broken lines through a column's quantiles, and a flag for a gap."""
    if not isinstance(column, np.ndarray):
        return _indicators(column.codes)
    gap = np.isnan(column)
    if len(pd.unique(column)) <= count:
        return _indicators(ranks(column))
    knots = np.unique(np.quantile(column[~gap], np.linspace(0, 1, count)))
    place = np.where(gap, len(knots), np.interp(column, knots, np.arange(len(knots))))
    low, rows = place.astype(int), np.arange(len(column))
    weights = np.append(1 - (place - low), place - low)
    return sparse.csr_array((weights, (np.tile(rows, 2), np.append(low, low + 1))))
