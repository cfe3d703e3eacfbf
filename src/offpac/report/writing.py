"""Drawing a results folder's figures."""

from pathlib import Path

from offpac.report.figures import draw_figures
from offpac.report.style import save_figure, styled
from offpac.results.folder import Results


def write_report(results: Results, folder: Path) -> None:
    with styled():
        for drawn in draw_figures(results):
            save_figure(drawn.figure, folder / drawn.name)
