"""The columns that a model's states are made of, each with its values in order."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.mdp.numerals import numbers_in
from offpac.mdp.rule_cells import in_order

_MOST_TEXTS = 100_000  # that are searched for numbers
_MOST_WORDS = 3  # such as "broken", among values that are otherwise numbers


@dataclass(frozen=True, eq=False)
class Scale:
    """A column's distinct `values`, and the position among them of each row's.

    The first values rise with their `numbers`, and any others are names with no order. Values of
    the kind "numbers" are all plain numbers in order, and "codes" are numbers that only name.
    """

    name: str
    codes: Array
    values: Array
    numbers: Array
    kind: Literal["numbers", "periods", "labels", "codes"]

    def seen(self, rows: Array) -> Array:
        """Which values the rows under this mask have."""
        found = np.zeros(len(self.values), bool)
        found[self.codes[rows]] = True
        return found

    def at(self, rows: Array) -> "Scale":
        """The same column for some of its rows."""
        return replace(self, codes=self.codes[rows])

    def unordered(self) -> "Scale":
        """The same column, if its numbers are mere names."""
        return replace(self, numbers=np.zeros(0), kind="codes")


def scale_of(name: str, cells: pd.Series) -> Scale:
    """Numbers are put in order, and so are labels that differ only in one, as "s1" and "s2" do."""
    codes, distinct = pd.factorize(cells)
    values, has_gap = distinct.to_numpy(), (codes < 0).any()
    if values.dtype.kind in "iuf" and not has_gap and (abs(values) < 2**53).all():
        numbers, is_plain, numbered = values.astype(float), True, np.ones(len(values), bool)
    else:
        values = np.array([*map(str, values), *[""] * int(has_gap)], object)
        numbers, is_plain, numbered = _numbers_of(values)
    order = np.append(np.flatnonzero(numbered)[np.argsort(numbers)], np.flatnonzero(~numbered))
    codes = np.argsort(order).astype(np.int32)[codes]
    return Scale(name, codes, values[order], np.sort(numbers), "numbers" if is_plain else "labels")


def _numbers_of(texts: Array) -> tuple[Array, bool, Array]:
    """The texts' numbers, whether the texts are nothing more, and which texts have one."""
    if len(texts) <= _MOST_TEXTS:
        numbered = np.array([any(map(str.isdigit, text)) for text in texts])
        numbers = numbers_in(texts[numbered].tolist()) if numbered.any() else None
        is_mostly = (~numbered).sum() <= _MOST_WORDS
        if numbers is not None and is_mostly and len(set(numbers)) == len(numbers):
            return numbers, in_order(texts.tolist())[1], numbered
    return np.zeros(0), False, np.zeros(len(texts), bool)
