"""Writing a results folder with its report, and drawing it again."""

from pathlib import Path

from offpac.experiments.destination import locked
from offpac.experiments.findings import findings_of
from offpac.report.page import remove_report, write_report
from offpac.results.collection import Results
from offpac.results.folder import load_results, write_results


def publish(results: Results, folder: Path) -> None:
    write_results(results, folder, before_replacing=lambda: remove_report(folder))
    write_report(results, folder, findings_of(results))


def redraw(folder: Path) -> None:
    """Draw the figures and the report from the folder's data alone."""
    results = load_results(folder)
    with locked(folder):
        write_report(results, folder, findings_of(results))
