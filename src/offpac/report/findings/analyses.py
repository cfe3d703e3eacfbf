"""The analyses that an experiment file may name."""

from collections.abc import Callable, Iterator

from offpac.errors import warn
from offpac.report.figures import Section
from offpac.report.findings import late_misses, long_chains, tracking, tuned
from offpac.report.style import styled
from offpac.results.collection import PlainResults

ANALYSES: dict[str, Callable[[PlainResults], Iterator[Section]]] = {
    "tracking": tracking.findings,
    "optimality": late_misses.findings,
    "mismatch": tuned.mismatch,
    "features": tuned.features,
    "networks": tuned.networks,
    "collision": tuned.collision,
    "long-run": long_chains.findings,
}


def findings_of(results: PlainResults) -> list[Section]:
    """The sections that a shipped study's analysis puts in its report."""
    name = results.manifest.get("analysis") or ""
    if name not in ANALYSES:
        return []
    try:
        with styled():
            return list(ANALYSES[name](results))
    except KeyError as error:  # a user's copy of a study may have dropped a metric or an axis
        warn(f"The analysis {name!r} is left out, since these results have no {error}.")
        return []


def files_of_findings(analysis: str | None) -> list[str]:
    """The files that an analysis may write, beyond those of the usual report."""
    endings = ".png", ".pdf", ".csv", "-differences.csv"
    return [analysis + ending for ending in endings] if analysis in ANALYSES else []
