"""From a state's columns to the codes that a tree splits, and from its leaves to a rule's cases."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from offpac.arrays import Array
from offpac.logs.advice.stages.tree import Coded, Tree, leaves_of
from offpac.logs.reading.bins import Cut, edges_of, rounded_quantiles
from offpac.mdp.rules import Column, Condition

_MOST_CODES = 250
_THRESHOLDS = 50  # that are tried in a column with more distinct numbers than that


class Coding:
    """One column's codes: the ranges between some edges, or its commonest texts.

    A column that the user put into bins is cut only at their edges.
    """

    def __init__(self, title: str, column: Column, cut: Cut | None, is_alone: bool) -> None:
        self.title, self._texts = title, None
        if isinstance(column, np.ndarray):
            some = column[:: 1 + len(column) // 200_000]
            distinct = np.unique(some[~np.isnan(some)])
            if cut is not None:
                edges = np.array(edges_of(title, column, cut))
                edges = edges[:: 1 + len(edges) // _MOST_CODES]
            elif len(distinct) <= (
                _MOST_CODES if is_alone and not (distinct % 1).any() else _THRESHOLDS
            ):
                edges = np.array([float(str(each)) for each in distinct[1:]])
            else:
                edges = np.array(rounded_quantiles(some, _THRESHOLDS, 0.3))
            self._edges = [-math.inf, *edges.tolist(), math.inf]
            codes = np.searchsorted(edges.astype(column.dtype), column, "right").astype(np.uint8)
            codes[np.isnan(column)] = len(edges) + 1
            self.coded = Coded(codes, len(edges) + 2, ordered=True)
        else:
            counts = np.bincount(column.codes, minlength=len(column.categories))
            order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_CODES)]
            self._texts = [str(column.categories[index]) for index in order]
            place = np.full(len(counts), len(order), np.uint8)
            place[order] = np.arange(len(order))
            self.coded = Coded(place[column.codes], len(order) + 1, ordered=False)
        self._uses_last = self.coded.codes.max() == self.coded.size - 1

    def conditions(self, marked: Array) -> list[Condition]:
        """Conditions of which one holds exactly where a code is marked."""
        last = bool(marked[-1] and self._uses_last)
        if self._texts is not None:  # the last code is for the rarer texts
            listed = [text for text, mark in zip(self._texts, marked, strict=False) if mark != last]
            among, gaps = tuple(sorted(text for text in listed if text)), ("" in listed) != last
            return [Condition(self.title, among=among, others=last, gaps=gaps)] * bool(
                listed or last
            )
        steps = np.flatnonzero(np.diff(np.r_[False, marked[:-1], False])).reshape(-1, 2)
        spans = [(self._edges[low], self._edges[high]) for low, high in steps]
        spans = spans or [(math.inf, math.inf)] * last
        return [
            Condition(self.title, low, high, gaps=last and index == len(spans) - 1)
            for index, (low, high) in enumerate(spans)
        ]


def cases_of(tree: Tree, codings: list[Coding]) -> Iterator[tuple[tuple[Condition, ...], int]]:
    """The conditions of each case of a tree, and its action."""
    for path, action in leaves_of(tree):
        tests = [
            codings[index].conditions(marked) for index, marked in path.items() if not marked.all()
        ]
        for conditions in itertools.product(*tests):
            yield conditions, action
