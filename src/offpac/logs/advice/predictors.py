"""Predicting a log's actions and outcomes from what was known before them.

Each prediction is cross-fitted: it comes from a model that did not see its row's fold. The model is
additive, with a bent line for each column of numbers and a level for each label. Where what it
leaves can still be predicted, as when columns interact, boosted trees take that up.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import special, stats
from sklearn.base import ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from offpac.arrays import Array, ratio
from offpac.mdp.rules import Column

_MOST_ROWS = 60_000  # that a model learns from, and that it predicts at once
_MOST_LABELS = 60  # of one column, past which the rarer ones share a level
_MOST_PATTERNS = 5
_COMMON = 0.2  # an action's share of the rows
_BEND = 0.3  # the scale of a bend beside that of a line, so that bends need more evidence
_PENALTIES = np.logspace(-2, 6, 17)
_BOOSTING = {"max_iter": 30, "learning_rate": 0.25, "max_leaf_nodes": 8, "early_stopping": False}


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
            size = np.abs(known).max() or 1.0  # so that no square overflows
            self._centre, self._scale = known.mean(), size * (known / size).std() or 1.0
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


def _additive(terms: list[_Terms], size: int) -> Callable[[Array], Array]:
    """A function from rows to their terms, after a constant. A small log's are made only once."""

    def table_of(rows: Array) -> Array:
        return np.hstack([np.ones((len(rows), 1)), *(each.additive(rows) for each in terms)])

    return table_of if size > _MOST_ROWS else partial(table_of(np.arange(size)).take, axis=0)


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


def _patterns(
    table: Array, left: Array, least: float = 0.0, floor: float = 0.0
) -> list[tuple[int, int]]:
    """The pairs of columns on whose thirds `left` still depends, the clearest first. A column with
    itself stands for its 32 ranges.

    Each has a chi-squared test of its cells' sums, at a level of 1% for all of them together, and
    must explain the share `least` of the variance. A cell's squares count as at least `floor`.
    """
    ranks = stats.rankdata(np.nan_to_num(table, nan=np.inf), axis=0) / (len(table) + 1)
    left, width = left - left.mean(), table.shape[1]
    fine = (32 * ranks).astype(int) + 32 * np.arange(width)
    thirds = 1.0 * ((3 * ranks).astype(int)[:, :, None] == np.arange(3)).reshape(len(left), -1)

    def by_cell(numbers: Array) -> list[Array]:
        pairs = ((thirds.T * numbers) @ thirds).reshape(width, 3, width, 3).swapaxes(1, 2)
        alone = np.bincount(fine.ravel(), numbers.repeat(width), 32 * width)
        return [pairs[np.triu_indices(width, 1)].reshape(-1, 9), alone.reshape(width, 32)]

    found: list[tuple[float, tuple[int, int]]] = []
    places = list(itertools.combinations(range(width), 2)), [(i, i) for i in range(width)]
    for sums, squares, pairs in zip(by_cell(left), by_cell(left**2), places, strict=True):
        explained, cells = ratio(sums**2, squares.clip(floor)).sum(1), (squares > 0).sum(1)
        clear = special.chdtrc(cells, explained) * len(cells) < 0.005
        clear &= explained - cells > least * len(left)
        found += [(-x, pair) for x, pair, keep in zip(explained, pairs, clear, strict=True) if keep]
    return [pair for _, pair in sorted(found)[:_MOST_PATTERNS]]


def _with_products(table: Array, pairs: list[tuple[int, int]]) -> Array:
    """Trees are slow to find that two columns interact, unless they are given their product."""
    return np.column_stack([table, *(table[:, i] * table[:, j] for i, j in pairs if i != j)])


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

    def fill(model: ClassifierMixin, table_of: Callable[[Array], Array]) -> None:
        for learning, pieces in _folds(fold):
            seen = np.unique(action[learning])
            if len(seen) > 1:
                model.fit(table_of(learning), action[learning])
            for rows in pieces:
                found[rows] = 0.0
                found[rows[:, None], seen] = (
                    model.predict_proba(table_of(rows)) if len(seen) > 1 else 1
                )

    if telling:
        table_of = _additive(telling, len(action))
        solver = "newton-cholesky" if table_of(some[:1]).size * n_actions < 600 else "lbfgs"
        fill(LogisticRegression(solver=solver, max_iter=1000, tol=1e-3), table_of)
    table, commonest = _numbers(terms, some, found[some, 0]), np.argsort(-taken.sum(0))
    left = (taken - found[some]).T[commonest[: min(n_actions - 1, 3)]]
    # Where every action is rare, a cell that lacks one by luck must not pass for a pattern.
    floor = float(taken.mean(0).max() < _COMMON)
    pairs = [pair for each in left for pair in _patterns(table, each, 0, floor)] if terms else []
    if pairs:
        additive = found.copy()
        fill(
            HistGradientBoostingClassifier(l2_regularization=5, **_BOOSTING),
            lambda rows: _with_products(_numbers(terms, rows, additive[rows]), pairs),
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
    table_of = _additive(terms, len(action))
    for learning, pieces in _folds(fold):
        table, taken = table_of(learning), action[learning, None] == np.arange(n_actions)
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
            found[rows] = table_of(rows) @ slopes.T

    left = target - np.take_along_axis(found, action[:, None], 1)[:, 0]
    some = _sample(np.arange(len(action), dtype=np.int32))
    pairs = _patterns(_numbers(terms, some, action[some]), left[some], 0.03) if terms else []
    for learning, pieces in _folds(fold) if pairs else ():
        table = _with_products(_numbers(terms, learning, action[learning]), pairs)
        trees = HistGradientBoostingRegressor(**_BOOSTING).fit(table, left[learning])
        for rows, other in itertools.product(pieces, range(n_actions)):
            table = _numbers(terms, rows, np.full(len(rows), other))
            found[rows, other] += trees.predict(_with_products(table, pairs))
    return found


def means(columns: Sequence[Column], target: Array, fold: Array) -> Array:
    """(rows,): the mean of `target`, given the columns."""
    return np.asarray(action_means(columns, np.zeros(len(target), np.int8), 1, target, fold)[:, 0])
