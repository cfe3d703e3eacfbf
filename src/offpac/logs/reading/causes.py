"""Whether a column goes with a log's actions and outcomes, beyond what else was known."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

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
    goes with a new column only if both depend on what the curves miss. That may be a threshold or
    an interaction, so a finding must also survive a curve in the forecasts of boosted trees.
    """

    def __init__(self, log: Transitions) -> None:
        self.log = log
        self.known = [*log.context.values(), *(() if log.is_tabular else log.readings.values())]
        self._left: dict[tuple[bool, bool], list[Array]] = {}

    @cached_property
    def _rows(self) -> Array:
        size = len(self.log)
        return np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False)

    def go_with(self, levels: Levels, *, of_actions: bool) -> bool:
        """Whether what is left of the actions, or else of the outcomes, depends on the levels."""
        log, rows = self.log, self._rows
        strata = (log.state if of_actions else log.pair)[rows]
        more = [] if of_actions else [levels.leans(log)]
        for with_trees in (False, True):
            key = of_actions, with_trees
            if key not in self._left:
                responses = classes(log.action) if of_actions else outcomes(log)
                targets = [residuals(strata, each[rows]) for each in responses]
                self._left[key] = self._residuals(strata, np.stack(targets, 1), with_trees)
            if not levels.tell_of(strata, self._left[key], *more, rows=rows):
                return False
        return True

    def _residuals(self, strata: Array, targets: Array, with_trees: bool) -> list[Array]:
        known = [each[self._rows] for each in self.known]
        if not self.log.is_tabular:
            known.append(self.log.stage[self._rows].astype(float))
        if with_trees:
            known += [_forecasts([strata, *known], each) for each in targets.T]
        knots = int(np.clip(len(strata) / 20 / len(known), 2, _KNOTS))
        basis = sparse.hstack([_indicators(strata), *(_curves(c, knots) for c in known)], "csr")
        gram = (basis.T @ basis).toarray() + 1e-6 * np.eye(basis.shape[1])
        left = targets - basis @ linalg.cho_solve(linalg.cho_factor(gram), basis.T @ targets)
        return list((left * (np.abs(left) > 1e-5 * targets.std(0))).T)  # the rest is rounding


def _forecasts(columns: list[Column], target: Array) -> Array:
    """Each row's target as boosted trees foretell it from the other rows, which are shuffled."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_predict

    numbers = [each if isinstance(each, np.ndarray) else each.codes for each in columns]
    trees = HistGradientBoostingRegressor(
        learning_rate=0.2, max_iter=40, max_leaf_nodes=12, early_stopping=False
    )
    with threadpool_limits(1):
        features = np.nan_to_num(np.stack(numbers, 1, dtype=float), nan=-1e300)
        return np.asarray(cross_val_predict(trees, features, target, cv=3))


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
