"""A small decision tree whose leaves take the action with the highest total score.

It is grown by least squares on the scores, cut back to the splits that gain more than their noise,
and each split is then moved to where it gains most. Columns arrive as small codes, so all this
needs only sums by code.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.advice.overlap import falls_short

KEEP = -1  # in place of an action: go on as the log did
_DEPTH = 5
_FREE_DEPTH = 2  # down to which a node is split even if that shows nothing yet
_CLEAR = 10.0  # the squared standard errors by which a deeper split must part the scores
_LEAST_SHARE = 0.01  # of the whole tree's gain, that a split must add
_LEAST_ROWS = 30  # of a leaf
_LEAST_TAKEN = 10  # rows of a leaf that took the action which it advises
_MOST_RARE = 0.05  # the share of a leaf's rows in which that action may be rare
_CAUTION = 0.5  # standard errors that a change must gain


class Coded(NamedTuple):
    """A column as codes below `size`. If they are `ordered`, the last is for a gap."""

    codes: Array
    size: int
    ordered: bool


class _Price(NamedTuple):
    """What a split must add: so many standard errors, and at least this gain."""

    errors: float
    gain: float


@dataclass(frozen=True, eq=False)
class Split:
    """The codes of a column that are marked in `left` go to the first branch."""

    column: int
    left: Array
    branches: "tuple[Tree, Tree]"


Tree: TypeAlias = Split | int


def choices_of(tree: Tree, columns: list[Coded], rows: Array) -> Array:
    """The action that a tree takes in each of some rows, or `KEEP`."""
    if not isinstance(tree, Split):
        return np.full(len(rows), tree, np.int16)
    left, found = tree.left[columns[tree.column].codes[rows]], np.empty(len(rows), np.int16)
    for branch, side in zip(tree.branches, (left, ~left), strict=True):
        found[side] = choices_of(branch, columns, rows[side])
    return found


def leaves_of(tree: Tree) -> Iterator[tuple[dict[int, Array], int]]:
    """For each leaf: the codes of each column that lead to it, and its action."""
    if not isinstance(tree, Split):
        yield {}, tree
        return
    for branch, side in zip(tree.branches, (tree.left, ~tree.left), strict=True):
        for path, action in leaves_of(branch):
            yield (
                {tree.column: side} | path | {tree.column: side & path.get(tree.column, True)},
                action,
            )


@dataclass(frozen=True, eq=False)
class Grower:
    """`score` (A + 1, rows) ends with the zeros of `KEEP`. `rare` is (A, rows), and `weight` is 1 /
    the chance of each row's `action`."""

    columns: list[Coded]
    score: Array
    rare: Array
    action: Array
    weight: Array

    def candidates(self, rows: Array) -> list[Tree]:
        """Trees for these rows, from the simplest up."""
        grown = self._rechosen(self._grow(rows, 0, max(_LEAST_ROWS, len(rows) // 200)), rows)
        found: list[Tree] = [self._best(rows)]
        least = _LEAST_SHARE * float(self._gains(grown, rows).sum())
        for price in (_Price(3.0, least), _Price(1.5, least)):
            moved = self._move(self._prune(grown, rows, price), rows)
            found.append(self._prune(moved, rows, price))
        return [*found, self._table(rows)] if len(self.columns) == 1 else found

    def _best(self, rows: Array, usual: int = KEEP) -> int:
        """The action that gains clearly most, of those that these rows can judge."""
        count, weight = len(self.rare), self.weight[rows]
        taken, mass, squares = (
            np.bincount(self.action[rows], each, count) for each in (None, weight, weight**2)
        )
        judged = (taken >= _LEAST_TAKEN) & (self.rare[:, rows].sum(1) <= _MOST_RARE * len(rows))
        judged &= ~falls_short(mass, squares, len(rows))
        judged = np.append(judged, True)
        usual = usual if judged[usual] or not self.rare[usual, rows].any() else KEEP
        lead = self.score[:, rows] - self.score[usual, rows]
        gain = lead.sum(1) - _CAUTION * np.sqrt(np.einsum("an,an->a", lead, lead))
        best = int(np.where(judged, gain, -np.inf).argmax())
        return usual if gain[best] <= 0 else best if best < count else KEEP

    def _sides(self, split: Split, rows: Array) -> Iterator[tuple[Tree, Array]]:
        left = split.left[self.columns[split.column].codes[rows]]
        return zip(split.branches, (rows[left], rows[~left]), strict=True)

    def _gains(self, tree: Tree, rows: Array) -> Array:
        return np.asarray(self.score[choices_of(tree, self.columns, rows), rows])

    def _grow(self, rows: Array, depth: int, least: int) -> Tree:
        if depth == _DEPTH or len(rows) < 2 * least or not self.columns:
            return KEEP
        score = self.score[:-1, rows]
        score = score - self.rare[:, rows] * np.abs(score).mean()  # so that such rows are set apart
        score -= score.mean(1, keepdims=True)
        noise, found = float(np.einsum("an,an->", score, score)) / len(rows), []
        for index, column in enumerate(self.columns):
            sizes, sums = _by_code(column, rows, score)
            orders = _orders(column, sizes, np.linalg.svd(sums, False)[0][:, 0] @ sums)
            luck = 0 if column.ordered else 0.6 * noise * (np.count_nonzero(sizes) - 2)
            for order in orders:
                size, total = sizes[order].cumsum(), sums[:, order].cumsum(1)
                fit = ratio((total**2).sum(0) * len(rows), size * (len(rows) - size)) - luck
                fit[np.minimum(size, len(rows) - size) < least] = -np.inf
                found.append((fit.max(), index, order[: fit.argmax() + 1]))
        fit, index, first = max(found, key=lambda each: each[0])
        if not fit > (_CLEAR * noise if depth >= _FREE_DEPTH else -np.inf):
            return KEEP
        split = Split(index, np.isin(np.arange(self.columns[index].size), first), (KEEP, KEEP))
        left, right = (self._grow(own, depth + 1, least) for _, own in self._sides(split, rows))
        return replace(split, branches=(left, right))

    def _prune(self, tree: Tree, rows: Array, price: _Price) -> Tree:
        """A split stays if it beats the simpler trees by its price."""
        leaf = self._best(rows)
        if not isinstance(tree, Split):
            return leaf
        left, right = (self._prune(each, own, price) for each, own in self._sides(tree, rows))
        split = replace(tree, branches=(left, right))
        gains = self._gains(split, rows)
        rivals = [
            leaf,
            *(self._rechosen(each, rows) for each in split.branches if isinstance(each, Split)),
        ]
        leads = [gains - self._gains(each, rows) for each in rivals]
        nets = [lead.sum() - max(price.errors * np.sqrt(lead @ lead), price.gain) for lead in leads]
        beaten = [index for index, net in enumerate(nets) if net <= 0]
        return rivals[min(beaten, key=lambda index: leads[index].sum())] if beaten else split

    def _rechosen(self, tree: Tree, rows: Array) -> Tree:
        """The same splits, with the best actions for these rows."""
        if not isinstance(tree, Split):
            return self._best(rows)
        left, right = (self._rechosen(each, own) for each, own in self._sides(tree, rows))
        return replace(tree, branches=(left, right))

    def _move(self, tree: Tree, rows: Array) -> Tree:
        """Move each split along its column to where its branches gain most."""
        if not isinstance(tree, Split):
            return tree
        column, unit = self.columns[tree.column], np.abs(self.score[:, rows]).mean()
        lead = np.zeros(len(rows))
        for sign, branch in zip((1, -1), tree.branches, strict=True):
            choice = choices_of(branch, self.columns, rows)
            lead += sign * (
                self.score[choice, rows] - unit * (choice != KEEP) * self.rare[choice, rows]
            )
        sizes, (sums,) = _by_code(column, rows, lead[None])
        if column.ordered:
            firsts = [o[: sums[o].cumsum().argmax() + 1] for o in _orders(column, sizes, sums)]
            first = max(firsts, key=lambda each: sums[each].sum())
            if sums[first].sum() > sums[tree.left].sum():
                tree = replace(tree, left=np.isin(np.arange(column.size), first))
        left, right = (self._move(each, own) for each, own in self._sides(tree, rows))
        return replace(tree, branches=(left, right))

    def _table(self, rows: Array) -> Tree:
        """An action for each code of the only column."""
        (column,), usual = self.columns, self._best(rows)
        order = rows[np.argsort(column.codes[rows], kind="stable")]
        ends = np.bincount(column.codes[rows], minlength=column.size).cumsum()
        actions = np.array([self._best(own, usual) for own in np.split(order, ends[:-1])])
        tree: Tree = usual
        for action in np.setdiff1d(actions, usual).tolist():
            tree = Split(0, actions == action, (action, tree))
        return tree


def _by_code(column: Coded, rows: Array, numbers: Array) -> tuple[Array, Array]:
    """The rows of each code, and its sum of each row of `numbers`."""
    codes = column.codes[rows].astype(np.intp)
    sums = [np.bincount(codes, each, column.size) for each in numbers]
    return np.bincount(codes, minlength=column.size), np.array(sums)


def _orders(column: Coded, sizes: Array, sums: Array) -> list[Array]:
    """Orders of a column's codes, of which a split takes the first few. Gaps go at either end."""
    codes = np.arange(column.size)
    if not column.ordered:
        return [np.argsort(sums / (sizes + _LEAST_ROWS), kind="stable")]
    return [codes, np.roll(codes, 1)] if sizes[-1] else [codes]
