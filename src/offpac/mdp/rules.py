"""A policy as a few cases on named columns, which a person can read and a file can hold."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from offpac.arrays import Array
from offpac.mdp.numerals import numbers_in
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
class Level:
    """Order up to a level: take the action whose amount is `level` less the value of `column`."""

    column: str
    level: int


@lru_cache(maxsize=8)
def amounts_of(actions: tuple[str, ...]) -> dict[int, int]:
    """Each action's position by its amount, if all are whole amounts such as "3" or "order 3"."""
    numbers = numbers_in(actions)
    if numbers is None or not all(0 <= number < 2**53 and number % 1 == 0 for number in numbers):
        return {}
    found = {int(number): position for position, number in enumerate(numbers)}
    return found if len(found) == len(actions) else {}


@dataclass(frozen=True)
class Case:
    """What to do where all the conditions hold, at one `stage` of an episode or with None at any.

    `shares` has the probability of each action. If it `keeps` the logged practice, they are how
    often the log took each there. `rows` counts the log's rows that it covers, and `logged` has how
    often those took each action. Without a log it is empty. A case that orders `up_to` a level has
    no shares.
    """

    conditions: tuple[Condition, ...]
    shares: tuple[float, ...]
    keeps: bool = False
    stage: int | None = None
    rows: int = 0
    logged: tuple[float, ...] = ()
    up_to: Level | None = None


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

    def spelt_out(self, stage: int) -> "Rule":
        """The rule for one stage, with a case for each amount that a level can take to reach."""
        if not any(case.up_to for case in self.cases):
            return self

        def cases_of(case: Case) -> Iterator[Case]:
            if case.up_to is None:
                yield case
            elif case.stage in (stage, None):
                for amount, action in amounts_of(self.actions).items():
                    stock = float(case.up_to.level - amount)
                    test = Condition(case.up_to.column, stock, math.nextafter(stock, math.inf))
                    shares = tuple(float(own == action) for own in range(len(self.actions)))
                    yield Case((*case.conditions, test), shares, stage=case.stage)

        return replace(self, cases=tuple(own for case in self.cases for own in cases_of(case)))

    def case_of(self, columns: Mapping[str, Column], size: int, stage: Array | int = 0) -> Array:
        """The position of the case that holds in each of `size` rows, or -1 if none does."""
        stages = np.broadcast_to(self.stage_axis.cell_of(np.atleast_1d(stage)), size)
        cells = ((axis, axis.cell_of(columns[name])) for name, axis in self.axes.items())
        return locate(chain([(self.stage_axis, stages)], cells), size, len(self.cases))
