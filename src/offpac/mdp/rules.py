"""A policy as a few cases on named columns, which a person can read and a file can hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from offpac.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

Column: TypeAlias = "Array | pd.Categorical"  # numbers with NaN for a gap, or texts with ""


@dataclass(frozen=True)
class Condition:
    """A test of one column.

    A number passes if `low` <= it < `high`. A text passes if it is `among` these, or with `others`
    if it is not. `gaps` says whether an empty cell passes.
    """

    column: str
    low: float = -math.inf
    high: float = math.inf
    among: tuple[str, ...] | None = None
    others: bool = False
    gaps: bool = False

    def holds(self, column: Column) -> Array:
        if isinstance(column, np.ndarray):
            return np.where(
                np.isnan(column), self.gaps, (self.low <= column) & (column < self.high)
            )
        texts = np.asarray(column.categories, dtype=object)
        passes = np.where(texts == "", self.gaps, np.isin(texts, self.among or ()) != self.others)
        return np.asarray(np.append(passes, self.gaps)[column.codes])


@dataclass(frozen=True)
class Case:
    """What to do where all the conditions hold, at one `stage` of an episode or with None at any.

    `shares` has the probability of each action. If it `keeps` the logged practice, they are how
    often the log took each there. `rows` counts the log's rows that it covers.
    """

    conditions: tuple[Condition, ...]
    shares: tuple[float, ...]
    keeps: bool = False
    stage: int | None = None
    rows: int = 0


@dataclass(frozen=True)
class Rule:
    """Cases of which no two hold at once."""

    actions: tuple[str, ...]
    cases: tuple[Case, ...]

    def case_of(self, columns: Mapping[str, Column], size: int, stage: Array | int = 0) -> Array:
        """The position of the case that holds in each of `size` rows, or -1 if none does."""
        found = np.full(size, -1, np.int32)
        for index, case in enumerate(self.cases):
            holds = (
                np.full(size, True) if case.stage is None else np.full(size, stage == case.stage)
            )
            for condition in case.conditions:
                holds &= condition.holds(columns[condition.column])
            found[holds] = index
        return found
