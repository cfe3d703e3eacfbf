"""What `train` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from offpac.numerics.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The runs of one algorithm on one problem. Arrays have one row for each of `seeds`.

    `curves` has the columns seed, step, expected_return, gap, and one for each further metric.
    `diverged` maps the seed of each run that reached NaN or infinity to the step where it did.
    Such a run's curves are NaN from there on, and so are its final tables and `final_return`.
    """

    mdp: str
    algorithm: str
    states: tuple[Any, ...]
    actions: tuple[Any, ...]
    seeds: tuple[int, ...]
    steps: Array
    series: dict[str, Array]  # each metric, with shape (seeds, steps)
    policies: Array
    theta: Array
    q: Array
    optimal_return: float
    diverged: dict[int, int]
    settings: dict[str, Any] = field(default_factory=dict)  # every dotted key, resolved

    @property
    def curves(self) -> pd.DataFrame:
        if "_curves" not in vars(self):
            vars(self)["_curves"] = pd.DataFrame(self.columns())
        return vars(self)["_curves"]

    def columns(self) -> dict[str, Array]:
        """The columns of `curves`."""
        index = {
            "seed": np.repeat(self.seeds, len(self.steps)),
            "step": np.tile(self.steps, len(self.seeds)),
        }
        return index | {name: values.ravel() for name, values in self.series.items()}

    @property
    def final_return(self) -> float:
        """The mean over seeds of the last exact return."""
        return float(self.series["expected_return"][:, -1].mean())

    @property
    def stderr(self) -> float:
        """The standard error of `final_return`, or NaN for a single seed."""
        finals = self.series["expected_return"][:, -1]
        if len(finals) < 2 or not np.isfinite(finals).all():
            return float("nan")
        return float(finals.std(ddof=1) / np.sqrt(len(finals)))

    def __repr__(self) -> str:
        trouble = f", {len(self.diverged)} diverged" if self.diverged else ""
        return (
            f"<Result of {self.algorithm} on {self.mdp}: return {self.final_return:.6g} "
            f"(optimum {self.optimal_return:.6g}), {len(self.seeds)} seeds{trouble}>"
        )
