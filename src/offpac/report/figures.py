"""Arranging an experiment's cells into figures."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from offpac.report.curves import BANDS, describe_cell, draw_curves, varying
from offpac.report.grids import draw_policy
from offpac.report.style import panels, shared_legend
from offpac.results.folder import Results
from offpac.results.result import Result

MOST_PANELS = 16
MOST_LINES = 24


class Drawn(NamedTuple):
    name: str
    caption: str
    figure: Any


def _split_keys(cells: Sequence[Result]) -> tuple[list[str], list[str]]:
    """Which keys make panels and which make lines. Each problem gets its own panel."""
    keys = varying(cells)
    by_line = [key for key in keys if key not in ("mdp", "discount", "start")]
    while len(by_line) > 1 and len({describe_cell(cell, by_line) for cell in cells}) > 8:
        by_line.pop(0)
    return [key for key in keys if key not in by_line] or ["mdp"], by_line or ["algorithm"]


def curve_figure(
    cells: Sequence[Result],
    name: str,
    title: str = "",
    metric: str = "expected_return",
    log: bool = False,
    band: str = "ci",
) -> Drawn:
    by_panel, by_line = _split_keys(cells)
    grouped: dict[str, dict[str, Result]] = {}
    for cell in cells:
        label = describe_cell(cell, by_line, bare=len(by_line) == 1) or "default"
        lines = grouped.setdefault(describe_cell(cell, by_panel), {})
        lines[f"{label} #{len(lines) + 1}" if label in lines else label] = cell
    shown = dict(list(grouped.items())[:MOST_PANELS])
    order = list(dict.fromkeys(label for lines in shown.values() for label in lines))[:MOST_LINES]
    figure, axes = panels(len(shown), title)
    count = 0
    for ax, (heading, lines) in zip(axes, shown.items(), strict=True):
        lines = {label: cell for label, cell in lines.items() if label in order}
        draw_curves(ax, lines, order, metric, log, band)
        ax.set_title(heading.replace(", ", "\n") if len(heading) > 34 else heading)
        count += len(lines)
    shared_legend(figure, by_line[0] if len(by_line) == 1 and by_line != ["algorithm"] else "")
    caption = f"The {metric.replace('_', ' ')}: mean over seeds, with {BANDS[band]}."
    return Drawn(name, caption + _left_out(count, len(cells)), figure)


def policy_figure(cells: Sequence[Result]) -> Drawn:
    keys, shown = varying(cells) or ["mdp"], cells[:MOST_PANELS]
    figure, axes = panels(len(shown), size=(3.7, 3.1))
    for ax, cell in zip(axes, shown, strict=True):
        run, problem = cell.median_run, cell.problem
        draw_policy(ax, problem.grid or (), problem.moves, cell.policies[run], cell.values[run])
        ax.set_title(describe_cell(cell, keys).replace(", ", "\n"))
    caption = "The median run's policy over its exact values. An arrow's length is its probability."
    return Drawn("policy", caption + _left_out(len(shown), len(cells)), figure)


def _left_out(shown: int, total: int) -> str:
    return f" It shows the first {shown} of {total:,} cells." if shown < total else ""


def draw_figures(results: Results) -> Iterator[Drawn]:
    """The figures that the experiment asks for, or else the standard ones."""
    for spec in results.manifest.get("figures") or [{"name": "curves"}]:
        options = {key: value for key, value in spec.items() if key != "where"}
        wanted = spec.get("where", {}).items()
        cells = [cell for cell in results if all(cell.labels.get(k) == v for k, v in wanted)]
        yield curve_figure(cells, **options)
    if grids := [c for c in results if c.problem.grid and len(c.diverged) < len(c.seeds)]:
        yield policy_figure(grids)
