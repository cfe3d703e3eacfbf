"""Predicting a log's actions and outcomes from what was known before them.

Each prediction is cross-fitted: it comes from a model that did not see its row's fold. The model is
additive, with a bent line for each column of numbers and a level for each label. Where what it
leaves can still be predicted, as when columns interact, boosted trees take that up.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from offpac.arrays import Array
from offpac.mdp.rules import Column

_MOST_ROWS = 60_000  # that a model learns from, and that it predicts at once
_MOST_LABELS = 60  # of one column, past which the rarer ones share a level
_BEND = 0.3  # the scale of a bend beside that of a line, so that bends need more evidence
_PENALTIES = np.logspace(-2, 6, 17)
_BOOSTING = {"learning_rate": 0.2, "max_leaf_nodes": 10, "early_stopping": False, "random_state": 0}


def _sample(rows: Array) -> Array:
    if len(rows) <= _MOST_ROWS:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))]


def _folds(fold: Array) -> Iterator[tuple[Array, list[Array]]]:
    """For each fold: rows of the others to learn from, and its own rows in pieces."""
    learning = _sample(np.arange(len(fold), dtype=np.int32))
    for each in np.flatnonzero(np.bincount(fold)):
        own, others = np.flatnonzero(fold == each), learning[fold[learning] != each]
        yield others if len(others) else own, np.array_split(own, 1 + len(own) // _MOST_ROWS)


class _Terms:
    """One column as the terms of an additive model, and as a number for trees."""

    def __init__(self, column: Column, rows: Array) -> None:
        self._is_number = isinstance(column, np.ndarray)
        if isinstance(column, np.ndarray):
            self._cells, known = column, column[rows][np.isfinite(column[rows])].astype(float)
            self._has_gaps, known = len(known) < len(rows), known if len(known) else np.zeros(1)
            bends = int(np.clip(len(rows) ** (1 / 3) / 3, 1, 10))
            self._bends = np.unique(np.quantile(known, np.arange(1, bends + 1) / (bends + 1)))
            self._ends = known.min(), known.max()
            self._centre, self._scale = known.mean(), known.std() or 1.0
        else:
            self._cells = np.asarray(column.codes)
            counts = np.bincount(self._cells[rows] + 1, minlength=len(column.categories) + 1)
            self._rank = np.argsort(np.argsort(-counts, kind="stable"))
            self._levels = min(int(np.count_nonzero(counts)), _MOST_LABELS)

    def number(self, rows: Array) -> Array:
        if self._is_number:
            return np.asarray((self._cells[rows].clip(*self._ends) - self._centre) / self._scale)
        return np.asarray(self._rank[self._cells[rows] + 1], float)

    def additive(self, rows: Array) -> Array:
        line = self.number(rows)[:, None]
        if not self._is_number:
            return np.asarray(line == np.arange(self._levels), float)
        bends = _BEND * np.abs(line - (self._bends - self._centre) / self._scale)
        return np.hstack(
            [np.nan_to_num(line), np.nan_to_num(bends), *[np.isnan(line)] * self._has_gaps]
        )


def _terms_of(columns: Sequence[Column], size: int) -> list[_Terms]:
    rows = _sample(np.arange(size, dtype=np.int32))
    return [_Terms(column, rows) for column in columns]


def _additive(terms: list[_Terms], rows: Array) -> Array:
    return np.hstack([np.ones((len(rows), 1)), *(each.additive(rows) for each in terms)])


def _numbers(terms: list[_Terms], rows: Array, *more: Array) -> Array:
    table = np.column_stack([*(each.number(rows) for each in terms), *more])
    table[:, np.isnan(table).all(0)] = 0.0
    return table


def _ridge(table: Array, target: Array) -> Array:
    """Slopes with the penalty that generalised cross-validation picks. The first is a constant."""
    centre = table.mean(0)
    table, excess = table - centre, target - target.mean()
    sizes, axes = np.linalg.eigh(table.T @ table)
    along, shrunk = (excess @ table) @ axes, sizes.clip(0) + _PENALTIES[:, None]
    left = excess @ excess - (along**2 * (2 * shrunk - sizes) / shrunk**2).sum(1)
    freedom = np.maximum(len(target) - 1 - 1.4 * (sizes / shrunk).sum(1), 1e-9)
    slopes = axes @ (along / shrunk[np.argmin(left.clip(1e-300) / freedom**2)])
    slopes[0] = target.mean() - centre @ slopes
    return np.asarray(slopes)


def _is_predictable(table: Array, left: Array, fold: Array) -> bool:
    """Whether a few trees that learn from some of the folds predict `left` in the others."""
    learning = fold % 3 != 0
    if min(learning.sum(), (~learning).sum()) < 100:
        return False
    trees = HistGradientBoostingRegressor(max_iter=12, max_bins=63, **_BOOSTING)
    guess = trees.fit(table[learning], left[learning]).predict(table[~learning])
    agreement = (guess - guess.mean()) * left[~learning]
    return bool(agreement.sum() > 2.5 * np.sqrt(agreement @ agreement))


def _bears_on(terms: Array, taken: Array) -> bool:
    """Whether a column's terms tell of the actions, by a chi-squared test at the 1% level."""
    terms, shares = terms - terms.mean(0), taken.mean(0)
    scores = terms.T @ taken[:, shares > 0] / np.sqrt(shares[shares > 0])
    solved, _, rank, _ = np.linalg.lstsq(terms.T @ terms, scores, rcond=1e-10)
    freedom = rank * (np.count_nonzero(shares) - 1)
    return bool(freedom and special.chdtrc(freedom, (scores * solved).sum()) < 0.01)


@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def chances(columns: Sequence[Column], action: Array, n_actions: int, fold: Array) -> Array:
    """(rows, A): the probability of each action, given the columns."""
    terms, found = _terms_of(columns, len(action)), np.zeros((len(action), n_actions), np.float32)
    some = _sample(np.arange(len(action), dtype=np.int32))
    taken = 1.0 * (action[some, None] == np.arange(n_actions))
    telling = [each for each in terms if _bears_on(each.additive(some), taken)]
    if not telling:  # so few numbers are estimated that the rows need not be held out
        found[:] = np.bincount(action, minlength=n_actions) / len(action)

    def fill(make: partial[LogisticRegression], table_of: partial[Array]) -> None:
        for learning, pieces in _folds(fold):
            seen = np.unique(action[learning])
            model = make().fit(table_of(learning), action[learning]) if len(seen) > 1 else None
            for rows in pieces:
                found[rows] = 0.0
                found[rows[:, None], seen] = model.predict_proba(table_of(rows)) if model else 1.0

    if telling:
        is_small = _additive(telling, some[:1]).size * n_actions < 600
        solver = "newton-cholesky" if is_small else "lbfgs"
        fill(partial(LogisticRegression, solver=solver, max_iter=1000), partial(_additive, telling))
    table, commonest = _numbers(terms, some, fold[some] * 0), np.argsort(-taken.sum(0))
    left = (taken - found[some]).T[commonest[: min(n_actions - 1, 3)]]
    if terms and any(_is_predictable(table, each, fold[some]) for each in left):
        additive = found.copy()
        fill(
            partial(HistGradientBoostingClassifier, max_iter=40, l2_regularization=5, **_BOOSTING),
            partial(lambda rows: _numbers(terms, rows, additive[rows])),
        )
    return found


@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def action_means(
    columns: Sequence[Column], action: Array, n_actions: int, target: Array, fold: Array
) -> Array:
    """(rows, A): the mean of `target` after each action, given the columns.

    The actions share one model, and each has a further one for what that leaves of its own rows.
    """
    terms, found = _terms_of(columns, len(action)), np.empty((len(action), n_actions))
    for learning, pieces in _folds(fold):
        table, taken = _additive(terms, learning), action[learning, None] == np.arange(n_actions)
        both = np.hstack([table, 100.0 * taken])  # so large a scale is all but free of the penalty
        shared = _ridge(both, target[learning])
        left, slopes = (
            target[learning] - both @ shared,
            np.tile(shared[:-n_actions], (n_actions, 1)),
        )
        slopes[:, 0] += 100.0 * shared[-n_actions:]
        for each in np.flatnonzero(taken.sum(0) > 20) if terms and n_actions > 1 else ():
            slopes[each] += _ridge(table[taken[:, each]], left[taken[:, each]])
        for rows in pieces:
            found[rows] = _additive(terms, rows) @ slopes.T

    left = target - np.take_along_axis(found, action[:, None], 1)[:, 0]
    some = _sample(np.arange(len(action), dtype=np.int32))
    if terms and _is_predictable(_numbers(terms, some, action[some]), left[some], fold[some]):
        for learning, pieces in _folds(fold):
            trees = HistGradientBoostingRegressor(max_iter=60, **_BOOSTING)
            trees.fit(_numbers(terms, learning, action[learning]), left[learning])
            for rows in pieces:
                table = _numbers(terms, rows, action[rows])
                for other in range(n_actions):
                    table[:, -1] = other
                    found[rows, other] += trees.predict(table)
    return found


def means(columns: Sequence[Column], target: Array, fold: Array) -> Array:
    """(rows,): the mean of `target`, given the columns."""
    return np.asarray(action_means(columns, np.zeros(len(target), np.int8), 1, target, fold)[:, 0])
