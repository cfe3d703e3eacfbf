"""The settings of a run, as distinct from those of its problem and its algorithm."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from offpac.metrics.catalog import Metric

Count: TypeAlias = float | str  # a whole number, which may be written as 2e6 or "2_000_000"
Metrics: TypeAlias = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]


@dataclass(frozen=True, eq=False, kw_only=True)
class RunSettings:
    """As the user gave them: `make_plan` checks them, and `train` says what each one means.

    A field here is also a key of experiment files, and is read from `train`'s argument of that
    name. None leaves the choice to `make_plan`.
    """

    steps: Count | None = None
    clock: str | None = None
    seeds: Count | Iterable[Count] | None = None
    eval_every: Count | None = None
    eval_at: ArrayLike | None = None
    eval_log: Count | None = None
    metrics: Metrics = ()
    snapshots: bool = False
    episodes: Count | None = None
    theta: ArrayLike | None = None
    q: ArrayLike | None = None

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "RunSettings":
        """Those of some named values that are run settings."""
        return cls(**{name: values[name] for name in RUN_SETTINGS if name in values})

    def given(self) -> dict[str, object]:
        """The settings that are not left at their defaults, as an experiment file has them."""
        values = vars(self)
        return {f.name: values[f.name] for f in fields(self) if values[f.name] is not f.default}


RUN_SETTINGS = tuple(field.name for field in fields(RunSettings))
