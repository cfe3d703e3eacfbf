"""A policy as a few cases on named columns, which a person can read and a file can hold."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from offpac.arrays import Array
from offpac.mdp.rule_cells import Axis, axis_of, locate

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
    often the log took each there. `rows` counts the log's rows that it covers, and `logged` has how
    often those took each action. Without a log it is empty.
    """

    conditions: tuple[Condition, ...]
    shares: tuple[float, ...]
    keeps: bool = False
    stage: int | None = None
    rows: int = 0
    logged: tuple[float, ...] = ()


@dataclass(frozen=True)
class Rule:
    """Cases of which no two hold at once."""

    actions: tuple[str, ...]
    cases: tuple[Case, ...]

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """Each column that the rule reads, in order of appearance."""
        tests: dict[str, dict[int, list[Condition]]] = defaultdict(lambda: defaultdict(list))
        for index, case in enumerate(self.cases):
            for condition in case.conditions:
                tests[condition.column][index].append(condition)
        return {name: axis_of(own, len(self.cases)) for name, own in tests.items()}

    @cached_property
    def stage_axis(self) -> Axis:
        """The stages, as a column of numbers."""
        tests = {
            index: [Condition("stage", case.stage, case.stage + 1)]
            for index, case in enumerate(self.cases)
            if case.stage is not None
        }
        return axis_of(tests, len(self.cases))

    def case_of(self, columns: Mapping[str, Column], size: int, stage: Array | int = 0) -> Array:
        """The position of the case that holds in each of `size` rows, or -1 if none does."""
        stages = np.broadcast_to(self.stage_axis.cell_of(np.atleast_1d(stage)), size)
        cells = ((axis, axis.cell_of(columns[name])) for name, axis in self.axes.items())
        return locate(chain([(self.stage_axis, stages)], cells), size, len(self.cases))
