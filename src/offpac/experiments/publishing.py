"""Writing a results folder with its report, and drawing it again."""

from pathlib import Path

from offpac.experiments.destination import locked
from offpac.experiments.findings import ANALYSES
from offpac.report.page import remove_report, write_report
from offpac.results.collection import Results
from offpac.results.folder import load_results, write_results


def publish(results: Results, folder: Path) -> None:
    write_results(results, folder, before_replacing=lambda: remove_report(folder))
    _report(results, folder)


def redraw(folder: Path) -> Results:
    """Draw the figures and the report from the folder's data alone."""
    results = load_results(folder)
    with locked(folder):
        _report(results, folder)
    return results


def _report(results: Results, folder: Path) -> None:
    analysis = ANALYSES.get(results.manifest.get("analysis") or "")
    write_report(results, folder, analysis(results) if analysis else ())
