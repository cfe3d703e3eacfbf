"""The analyses that shipped studies put in their reports."""

from collections.abc import Callable, Iterator

from offpac.errors import warn
from offpac.experiments.studies import long_run, mismatch, optimality, tracking
from offpac.report.figures import Section
from offpac.report.style import styled
from offpac.results.collection import Results

ANALYSES: dict[str, Callable[[Results], Iterator[Section]]] = {
    "tracking": tracking.findings,
    "optimality": optimality.findings,
    "mismatch": mismatch.findings,
    "long-run": long_run.findings,
}


def findings_of(results: Results) -> list[Section]:
    if not (analysis := ANALYSES.get(name := results.manifest.get("analysis") or "")):
        return []
    try:
        with styled():
            return list(analysis(results))
    except KeyError as error:  # a user's copy of a study may have dropped a metric or an axis
        warn(f"The analysis {name!r} is left out, since these results have no {error}.")
        return []
