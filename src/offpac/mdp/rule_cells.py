"""A rule's cases as boxes in a grid, so that rows find theirs without trying each case in turn.

Each column is cut into cells that no condition divides.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from offpac.arrays import Array
from offpac.mdp.numerals import PLAIN_NUMBER
from offpac.mdp.spellings import loose

if TYPE_CHECKING:
    from offpac.mdp.rules import Column, Condition


@dataclass(frozen=True, eq=False)
class Axis:
    """One column's cells, and the runs of them that each case covers, in order of the cases.

    The cells are the ranges between `edges`, or else the `texts` and then one for any other text.
    The last cell is for a gap.
    """

    edges: Array  # from -inf to inf, or empty
    texts: list[str]
    is_ordered: bool  # it has ranges, or texts that are all numbers
    size: int
    case: Array
    start: Array
    stop: Array

    def cell_of(self, column: "Column") -> Array:
        """Each value's cell. A text may be spelt loosely, as 3.0 for 3, where that is clear."""
        import pandas as pd

        if len(self.edges):
            values = np.asarray(column)
            with np.errstate(over="ignore"):  # as a float32, 0.7 is below the float64 0.7
                inner = self.edges[1:-1].astype("f4" if values.dtype == np.float32 else "f8")
            cells = np.searchsorted(inner, values, "right")
            return np.where(np.isnan(values), self.size - 1, cells)
        codes, distinct = pd.factorize(column)
        exact = {text: cell for cell, text in enumerate(self.texts)} | {"": self.size - 1}
        other, spelt = len(self.texts), [str(value) for value in np.asarray(distinct)]
        alike: dict[str | float, int] = {}
        for cell, text in enumerate(self.texts if set(spelt).difference(exact) else ()):
            alike[_sense(text)] = other if _sense(text) in alike else cell
        found = [exact[t] if t in exact else alike.get(_sense(t), other) for t in spelt]
        return np.asarray(np.array([*found, self.size - 1])[codes])

    def meeting(self, cells: Array) -> Array:
        """Which cases cover one of the cells under this mask."""
        before = np.append(0, cells.cumsum())
        return np.asarray(np.bincount(self.case, before[self.stop] - before[self.start]) > 0)

    def covered_by(self, cases: Array) -> Array:
        """Which cells one of the cases under this mask covers."""
        begun, ended = (
            np.bincount(ends, cases[self.case], self.size + 1) for ends in (self.start, self.stop)
        )
        return np.asarray((begun - ended).cumsum()[:-1] > 0)


def _sense(text: str) -> str | float:
    """What a text means. A code such as 007, or one too long for a float, is no number."""
    digits = text.lstrip("+-").partition(".")[0]
    is_code = len(digits) > 15 or (len(digits) > 1 and digits[0] == "0")
    return (
        float(f"{float(text):.15g}")
        if PLAIN_NUMBER.fullmatch(text) and not is_code
        else loose(text)
    )


def in_order(texts: Sequence[str]) -> tuple[list[str], bool]:
    """The texts, by size if they are all numbers, and whether they are."""
    are_numbers = bool(texts) and all(isinstance(_sense(text), float) for text in texts)
    return sorted(texts, key=float) if are_numbers else list(texts), are_numbers


def axis_of(tests: "Mapping[int, Sequence[Condition]]", n_cases: int) -> Axis:
    """The axis of one column, from the conditions on it by the position of their case."""
    distinct: dict[tuple[Condition, ...], int] = {(): 0}  # most cases share theirs with others
    kind = np.zeros(n_cases, np.int64)
    kind[list(tests)] = [distinct.setdefault(tuple(own), len(distinct)) for own in tests.values()]
    every = [test for own in distinct for test in own]
    texts, is_ordered = in_order(list({text: 0 for test in every for text in test.among or ()}))
    edges = []
    if all(test.among is None for test in every):
        edges = sorted({-math.inf, math.inf, *(e for test in every for e in (test.low, test.high))})
    place = {mark: cell for cell, mark in enumerate([*edges, *texts])}
    gap = len(edges) - 1 if edges else len(texts) + 1

    def runs(own: "Sequence[Condition]") -> list[tuple[int, int]]:
        """At least one run, though it be empty."""
        gaps = [(gap, gap + all(test.gaps for test in own))]
        if edges:
            start, stop = max(place[t.low] for t in own), min(place[t.high] for t in own)
            return [(start, max(start, stop)), *gaps]
        sets = [{place[text] for text in test.among or ()} for test in own]
        sets = [set(range(gap)) - s if t.others else s for t, s in zip(own, sets, strict=True)]
        return [*((cell, cell + 1) for cell in set.intersection(*sets)), *gaps]

    found = [runs(own) if own else [(0, gap + 1)] for own in distinct]
    offsets = np.cumsum([0, *map(len, found)])
    case, run = _spread(offsets[kind], offsets[kind + 1])
    start, stop = np.array([run for own in found for run in own])[run].T
    return Axis(np.array(edges), texts, is_ordered or bool(edges), gap + 1, case, start, stop)


def _spread(start: Array, stop: Array) -> tuple[Array, Array]:
    """For every whole number of each range in turn: which range it is in, and the number."""
    owner = np.repeat(np.arange(len(start)), stop - start)
    return owner, np.arange(len(owner)) + (stop - (stop - start).cumsum())[owner]


def locate(columns: Iterable[tuple[Axis, Array]], size: int, n_cases: int) -> Array:
    """Each row's case or -1, from the rows' cells along each axis.

    Rows that agree in the columns so far are a group. Each column splits the groups, and thins the
    pairs of a group and a case that may yet hold in it.
    """
    import pandas as pd

    group_of, n_groups = np.zeros(size, np.int64), 1
    group, case = np.zeros(n_cases, np.int64), np.arange(n_cases)
    for axis, cells in columns:
        group_of, keys = pd.factorize(group_of * axis.size + cells, sort=True)
        pair, run = _spread(np.searchsorted(axis.case, case), np.searchsorted(axis.case, case + 1))
        base = group[pair] * axis.size
        owner, group = _spread(
            *np.searchsorted(keys, [base + axis.start[run], base + axis.stop[run]])
        )
        case, n_groups = axis.case[run[owner]], len(keys)
    found = np.full(n_groups, -1, np.int32)
    found[group] = case
    return np.asarray(found[group_of])
