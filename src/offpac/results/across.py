"""A comparison summed up across its problems: which of them count, and the tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from offpac.errors import listing
from offpac.numerics.aggregates import Stratum, improvement, iqm, profile
from offpac.results.scoring import Finalist, pairs_of

LEVELS = np.arange(101) / 100


class Across(NamedTuple):
    """The tables that `Comparison` describes, and what they leave out."""

    iqm: pd.DataFrame
    profiles: pd.DataFrame
    improvement: pd.DataFrame
    notes: tuple[str, ...]


def sum_up(
    entries: Sequence[Sequence[Finalist]], metric: str | None, measure: str, baseline: str | None
) -> Across:
    """`entries` has each problem's finalists. `metric` is None if it is not normalised."""
    counted, notes = _counted(entries, metric)
    strata: dict[str, list[Stratum]] = {}
    for entry in counted:
        strata.setdefault(entry.algorithm, []).append(_stratum(entry, metric, measure))
    means, shares, chances = [], [], []
    for name, own in strata.items():
        lost = sum(int(e.lost[e.scaled].sum()) for e in counted if e.algorithm == name)
        runs = sum(each.scores.size for each in own)
        means.append((name, *np.minimum(np.ravel(iqm(own)), 1), len(own), runs, lost))
        shares += [(name, *row) for row in zip(LEVELS, *profile(own, LEVELS), strict=True)]
    for first, second in pairs_of(list(strata), baseline):
        chances.append((first, second, *np.ravel(improvement(strata[first], strata[second]))))
    if any(len(each.scores) == 1 for own in strata.values() for each in own):
        notes.append("An algorithm with a single run on some problem has no intervals.")
    ends = ["low", "high"]
    return Across(
        pd.DataFrame(means, columns=["algorithm", "iqm", *ends, "problems", "runs", "diverged"]),
        pd.DataFrame(shares, columns=["algorithm", "score", "share", *ends]),
        pd.DataFrame(chances, columns=["first", "second", "probability", *ends]),
        tuple(notes),
    )


def _are_several(entries: Sequence[Sequence[Finalist]]) -> bool:
    return len(entries) > 1 or any(group[0].of_instances for group in entries)


def _counted(
    entries: Sequence[Sequence[Finalist]], metric: str | None
) -> tuple[list[Finalist], list[str]]:
    """The finalists on the problems that can be summed up, and why the others cannot."""
    if not _are_several(entries):
        return [], []
    if metric is None:
        return [], ["Only the score is summed up across problems, since it has one scale on all."]
    names = dict.fromkeys(entry.algorithm for group in entries for entry in group)
    kept, notes = [], []
    for group in entries:
        problem, scaled = group[0].problem, group[0].scaled
        missing = [name for name in names if all(entry.algorithm != name for entry in group)]
        if missing:
            notes.append(f"Left out: {problem}, where {listing(missing)} did not run.")
            continue
        if not scaled.all():
            part = f"{(~scaled).sum()} instances of " if scaled.any() else ""
            notes.append(
                f"Left out: {part}{problem}, where the score has no scale, since the uniform "
                "policy is optimal or its return is infinite."
            )
        if scaled.any():
            kept.append(group)
    if not _are_several(kept):
        return [], [*notes, "Too few problems are left to sum up across."]
    return [entry for group in kept for entry in group], notes


def _stratum(entry: Finalist, metric: str | None, measure: str) -> Stratum:
    values = entry.of_runs(measure)
    scores = (values if metric == "score" else 1 - values).round(12)  # rounding breaks no tie
    scores = np.where(entry.lost | np.isnan(scores), -np.inf, scores)[entry.scaled]
    # An instance's random streams go by its place in the pool, whatever its model.
    units = entry.scaled.tobytes() if entry.of_instances else entry.units
    return Stratum(scores, units, entry.of_instances)
