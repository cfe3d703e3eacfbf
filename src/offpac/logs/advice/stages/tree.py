"""A small decision tree whose leaves take the action with the highest total score.

It is grown by least squares on the scores, cut back to the splits that stand out from the noise
and change an action, and each split is then moved to where it gains most. Where a linear function
explains the scores better, as when effects change gradually, the tree is grown on that instead.
Columns arrive as small codes, so all this needs only sums by code.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from offpac.arrays import Array
from offpac.logs.advice.overlap import falls_short

KEEP = -1  # in place of an action: go on as the log did
_DEPTH, _SMOOTH_DEPTH = 5, 3
_FREE_DEPTH = 2  # down to which a node is split even if that shows nothing yet
_CLEAR = 3.5  # the standard errors by which a split must part the scores, or else must gain
_TELLING = 3.0  # those of a column's slope, for it to be in the linear model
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


@dataclass(frozen=True, eq=False)
class Split:
    """The codes of a column that are marked in `left` go to the first branch.

    `explained` is how much more of the scores' squares it explains than luck would. It is 0 unless
    the two sides differ clearly.
    """

    column: int
    left: Array
    branches: "tuple[Tree, Tree]"
    explained: float = 0.0


Tree: TypeAlias = Split | int


def choices_of(tree: Tree, columns: list[Coded], rows: Array) -> Array:
    """The action that a tree takes in each of some rows, or `KEEP`."""
    if not isinstance(tree, Split):
        return np.full(len(rows), tree, np.int16)
    left, found = tree.left[columns[tree.column].codes[rows]], np.empty(len(rows), np.int16)
    for branch, side in zip(tree.branches, (left, ~left), strict=True):
        found[side] = choices_of(branch, columns, rows[side])
    return found


def _explained(tree: Tree) -> float:
    return tree.explained + sum(map(_explained, tree.branches)) if isinstance(tree, Split) else 0.0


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
    splittable: tuple[int, ...]  # the columns that a tree may read

    def candidates(self, rows: Array) -> list[Tree]:
        """One action for all these rows, a tree, and perhaps an action for each code."""
        least = max(_LEAST_ROWS, len(rows) // 200)
        grower, grown = self, self._grow(rows, 0, _DEPTH, least)
        smooth, explained = self._smoothed(rows)
        if explained > _explained(grown):
            grower, grown = smooth, smooth._grow(rows, 0, _SMOOTH_DEPTH, least)
        price = _LEAST_SHARE * float(grower._gains(grown, rows).sum())
        tree = grower._prune(grower._move(grower._prune(grown, rows, price), rows), rows, price)
        return [self._best(rows), tree, *([self._table(rows)] if len(self.columns) == 1 else [])]

    def _smoothed(self, rows: Array) -> tuple["Grower", float]:
        """With scores that are linear in the ordered columns that tell of them, and what that
        explains of their squares."""
        score, lines = self.score.take(rows, 1), {-1: np.ones(len(self.action))}
        excess = score - score.sum(1, keepdims=True) / max(len(rows), 1)
        noise = np.einsum("an,an->a", excess, excess) / max(len(rows), 1)
        for index, column in enumerate(self.columns):
            if column.ordered:
                sizes, sums = _by_code(column, rows, excess)
                middles = sizes[:-1].cumsum() - sizes[:-1] / 2 + 0.5
                line = np.append(special.ndtri(middles / (sizes[:-1].sum() + 1)), 0.0)
                if ((sums @ line) ** 2 > _TELLING**2 * noise * (sizes @ line**2)).any():
                    lines[index] = line[column.codes]
        table = np.array(list(lines.values()))
        smooth = np.linalg.lstsq(table.take(rows, 1).T, score.T)[0].T @ table
        left = score - smooth.take(rows, 1)
        explained = (len(rows) + 1 - len(lines)) * noise.sum() - np.einsum("an,an->", left, left)
        grower = replace(self, score=smooth, splittable=tuple(lines)[1:])
        return grower, float(explained) if grower.splittable else 0.0

    def _best(self, rows: Array, usual: int = KEEP) -> int:
        """The action that gains clearly most, of those that these rows can judge."""
        count, weight = len(self.rare), self.weight[rows]
        taken, mass, squares = (
            np.bincount(self.action[rows], each, count) for each in (None, weight, weight**2)
        )
        judged = (taken >= _LEAST_TAKEN) & (
            self.rare.take(rows, 1).sum(1) <= _MOST_RARE * len(rows)
        )
        judged &= ~falls_short(mass, squares, len(rows))
        judged = np.append(judged, True)
        usual = usual if judged[usual] or not self.rare[usual, rows].any() else KEEP
        lead = self.score.take(rows, 1) - self.score[usual, rows]
        gain = lead.sum(1) - _CAUTION * np.sqrt(np.einsum("an,an->a", lead, lead))
        best = int(np.where(judged, gain, -np.inf).argmax())
        return usual if gain[best] <= 0 else best if best < count else KEEP

    def _sides(self, split: Split, rows: Array) -> Iterator[tuple[Tree, Array]]:
        left = split.left[self.columns[split.column].codes[rows]]
        return zip(split.branches, (rows[left], rows[~left]), strict=True)

    def _gains(self, tree: Tree, rows: Array) -> Array:
        return np.asarray(self.score[choices_of(tree, self.columns, rows), rows])

    def _grow(self, rows: Array, depth: int, deepest: int, least: int) -> Tree:
        if depth == deepest or len(rows) < 2 * least or not self.splittable:
            return self._best(rows)
        score = self.score[:-1].take(rows, 1)
        score -= self.rare.take(rows, 1) * np.abs(score).mean()  # so that such rows are set apart
        score -= score.mean(1, keepdims=True)
        noise, found = float(np.einsum("an,an->", score, score)) / len(rows), []
        if noise < 1e-24:
            return self._best(rows)
        for index, column in ((index, self.columns[index]) for index in self.splittable):
            sizes, sums = _by_code(column, rows, score)
            luck = 0 if column.ordered else 0.6 * noise * (np.count_nonzero(sizes) - 2)
            for order in _orders(column, sizes, sums):
                size, total = sizes[order].cumsum(), sums[:, order].cumsum(1)
                rest = len(rows) - size
                fit = (total**2).sum(0) * len(rows) / np.maximum(size * rest, 1) - luck
                fit[np.minimum(size, rest) < least] = -np.inf
                found.append((fit.max(), index, order[: fit.argmax() + 1]))
        fit, index, first = max(found, key=lambda each: each[0])
        needed = _CLEAR**2 * noise / max(len(score) - 1, 1) ** 0.5
        if fit == -np.inf or (depth >= _FREE_DEPTH and fit < needed):
            return self._best(rows)
        explained = float(fit - needed / 2) if fit >= needed else 0.0
        split = Split(index, _marked(self.columns[index], first), (KEEP, KEEP), explained)
        left, right = (
            self._grow(own, depth + 1, deepest, least) for _, own in self._sides(split, rows)
        )
        return replace(split, branches=(left, right))

    def _prune(self, tree: Tree, rows: Array, least: float) -> Tree:
        """A split stays if it gains `least` over one action for all, and over each branch alone."""
        leaf = self._best(rows)
        if not isinstance(tree, Split):
            return leaf
        left, right = (self._prune(each, own, least) for each, own in self._sides(tree, rows))
        if left == right:
            return leaf
        split, deeper = replace(tree, branches=(left, right)), [left, right]
        rivals = [leaf, *(self._rechosen(each, rows) for each in deeper if isinstance(each, Split))]
        gains, beaten = self._gains(split, rows), []
        for rival in rivals:
            lead = gains - self._gains(rival, rows)
            if lead.sum() <= max(least, 0 if tree.explained else _CLEAR * np.sqrt(lead @ lead)):
                beaten.append((lead.sum(), rival))
        return min(beaten, key=lambda each: each[0])[1] if beaten else split

    def _rechosen(self, tree: Tree, rows: Array) -> Tree:
        """The same splits, with the best actions for these rows."""
        if not isinstance(tree, Split):
            return self._best(rows)
        left, right = (self._rechosen(each, own) for each, own in self._sides(tree, rows))
        return replace(tree, branches=(left, right))

    def _move(self, tree: Tree, rows: Array) -> Tree:
        """Move each split along its column to where its branches gain most, if that gains more
        than its standard error."""
        if not isinstance(tree, Split):
            return tree
        column, unit = self.columns[tree.column], np.abs(self.score[:, rows]).mean()
        lead = np.zeros(len(rows))
        for sign, branch in zip((1, -1), tree.branches, strict=True):
            choice = choices_of(branch, self.columns, rows)
            lead += sign * (
                self.score[choice, rows] - unit * (choice != KEEP) * self.rare[choice, rows]
            )
        sizes, (sums, squares) = _by_code(column, rows, np.array([lead, lead**2]))
        if column.ordered:
            firsts = [o[: sums[o].cumsum().argmax() + 1] for o in _orders(column, sizes, sums)]
            moved = _marked(column, max(firsts, key=lambda each: sums[each].sum()))
            if sums[moved].sum() - sums[tree.left].sum() > np.sqrt(
                squares[moved ^ tree.left].sum()
            ):
                tree = replace(tree, left=moved)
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
    codes = column.codes.take(rows).astype(np.intp)
    sums = [np.bincount(codes, each, column.size) for each in numbers]
    return np.bincount(codes, minlength=column.size), np.array(sums)


def _marked(column: Coded, codes: Array) -> Array:
    return np.bincount(codes, minlength=column.size) > 0


def _orders(column: Coded, sizes: Array, sums: Array) -> list[Array]:
    """Orders of a column's codes, of which a split takes the first few. Gaps go at either end."""
    codes = np.arange(column.size)
    if not column.ordered:
        widest = np.linalg.svd(sums, full_matrices=False)[0][:, 0] @ sums
        return [np.argsort(widest / (sizes + _LEAST_ROWS), kind="stable")]
    return [codes, np.roll(codes, 1)] if sizes[-1] else [codes]
