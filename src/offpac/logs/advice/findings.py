"""What `fit` and `estimate` both say of their log."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from offpac.arrays import Array
from offpac.logs.advice.overlap import overlap_of
from offpac.logs.reading.bins import Cut
from offpac.logs.reading.transitions import Transitions


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """The fields that `Fit` and `PolicyEstimate` share. `Fit` describes them."""

    logged_policy: Array
    visits: Array
    worth: Array
    thin_share: float
    bins: dict[str, Cut]
    state_columns: tuple[str, ...]
    basis: str
    overlap: Array = field(default_factory=lambda: np.zeros(0))
    horizon: int | None = None
    is_single: bool = False
    titles: dict[str, str] = field(default_factory=dict)
    propensities: Literal["logged", "estimated"] = "estimated"
    allowed_for: tuple[str, ...] = ()

    def _about(self, log: Transitions) -> Self:
        """With the fields that follow from the log alone."""
        titles = {role: ", ".join(names) for role, names in log.headers.items()}
        reward = titles.get("reward") or titles.get("cost") or "reward"
        known = [*log.readings, *log.context, *log.headers.get("time", ())]
        return replace(
            self,
            overlap=self.overlap
            if self.overlap.size
            else overlap_of(self.logged_policy, self.visits.sum(1)),
            horizon=log.horizon
            or (None if log.is_tabular or log.terminated.all() else int(log.stage.max()) + 1),
            is_single=bool(log.terminated.all()),
            titles={"reward": reward}
            | {k: titles[k] for k in ("action", "episode") if k in titles},
            propensities="logged" if log.has_propensities else "estimated",
            allowed_for=tuple(known),
        )
