"""An experiment as a list of cells, each a plan with a key that identifies its numbers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import offpac
from offpac.algorithms.algorithm import code_of
from offpac.algorithms.overrides import describe
from offpac.learning.plan import Plan
from offpac.numerics.arrays import checksum
from offpac.numerics.survey import Survey


@dataclass(frozen=True, eq=False)
class Cell:
    plan: Plan
    swept: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        """It changes with anything that could change a seed's numbers, and with nothing else."""
        plan = self.plan
        code = Survey(code_of(plan.algorithm), plan.metrics).digest
        recipe = (
            code,
            describe(plan.algorithm),
            plan.points,
            plan.snapshots,
            plan.theta,
            plan.q,
            plan.debug,
        )
        return checksum(offpac.__version__, plan.digest, *recipe)


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    cells: list[Cell]
    figures: list[dict[str, Any]] = field(default_factory=list)

    @property
    def total_steps(self) -> int:
        return sum(cell.plan.steps * len(cell.plan.seeds) for cell in self.cells)
