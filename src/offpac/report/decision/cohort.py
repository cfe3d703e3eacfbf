"""The page of a model with no choice: where its cohort is in each period, and what that brings."""

from typing import TYPE_CHECKING

import numpy as np

from offpac.exact.solution import Solution
from offpac.report.decision.picture import shown_state
from offpac.report.decision.record import MOST_COLOURS, Cohort, Decision
from offpac.report.decision.summary import MOST_ROWS, finite
from offpac.sources.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd


def spaced(shares: "pd.DataFrame", most: int) -> "pd.DataFrame":
    """The first and the last period, and others at even steps, in at most `most` rows."""
    last = len(shares) - 1
    return shares.iloc[[*range(0, last, -(-last // (most - 1))), last]]


def fullest(shares: "pd.DataFrame", most: int) -> "pd.DataFrame":
    """At most `most` columns, in order. States that never hold much are pooled in the last."""
    if shares.shape[1] <= most:
        return shares
    order = np.argsort(-shares.to_numpy().max(0), kind="stable")
    kept, others = np.sort(order[: most - 1]), order[most - 1 :]
    pooled = shares.iloc[:, kept].copy()
    pooled.insert(most - 1, f"{len(others):,} others", shares.iloc[:, others].sum(axis=1), True)
    return pooled


def as_cohort(
    decision: Decision, mdp: MDP, found: Solution, shares: "pd.DataFrame | None"
) -> Decision:
    """The same page, with the cohort in place of the policy."""
    values = (found.values if found.bias is None else found.bias).ravel()
    live = np.flatnonzero(~mdp.terminal)
    cohort = Cohort(
        states=len(live),
        values=[(shown_state(mdp.states[s]), finite(values[s])) for s in live[:MOST_ROWS]],
    )
    if shares is not None:
        drawn = fullest(spaced(shares, 121), MOST_COLOURS).clip(0, 1).round(6)
        series = [(shown_state(name), own.tolist()) for name, own in drawn.items()]
        cohort = cohort.model_copy(update={"periods": drawn.index.tolist(), "shares": series})
    return decision.model_copy(
        update={
            "cohort": cohort,
            "picture": None,
            "table": [],
            "gist": [],
            "rule": [],
            "sentences": [],
        }
    )
