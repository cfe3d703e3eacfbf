"""Arranging an experiment's cells into figures."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from offpac.report.curves import BANDS, MOST_DECADES, describe_cell, draw_curves, varying
from offpac.report.grids import draw_policy
from offpac.report.sensitivity import draw_sensitivity
from offpac.report.style import panels, shared_legend
from offpac.results.collection import Results
from offpac.results.pools import is_pooled, matches, series_of
from offpac.results.result import Result

MOST_PANELS = 16
MOST_LINES = 24
MOST_POINTS = 200  # on one line of a sensitivity plot
_OF_PROBLEM = ("mdp", "discount", "start")


class Section(NamedTuple):
    """A part of the report: a figure, a DataFrame, or both. `name` is the stem of their files."""

    name: str
    heading: str
    caption: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def metric_stem(name: str, position: int) -> str:
    return f"metric-{name if name.isidentifier() else position}"


def _telling_keys(cells: Sequence[Result]) -> list[str]:
    """The keys that vary, without the algorithm where the variant's name implies it."""
    keys, named = varying(cells), {(c.labels.get("variant"), c.algorithm) for c in cells}
    implied = "variant" in keys and len(named) == len(dict(named))
    return [key for key in keys if key != "algorithm" or not implied]


def _arrange(cells: Sequence[Result], along: str = "") -> tuple[list[str], list[str]]:
    """Which keys make panels and which make lines. Each problem gets its own panel."""
    keys = [key for key in _telling_keys(cells) if key != along]
    by_line = [key for key in keys if key.partition(".")[0] not in _OF_PROBLEM]
    while len(by_line) > 1 and len({describe_cell(cell, by_line) for cell in cells}) > 8:
        by_line.pop(0)
    by_panel = [key for key in keys if key not in by_line]
    name = "variant" if "variant" in cells[0].labels else "algorithm"
    if not by_panel and along != "mdp":
        by_panel = ["mdp"]
    if not by_line and along not in ("algorithm", name):
        by_line = [name]
    return by_panel, by_line


def _panel_figure(
    cells: Sequence[Result], title: str, draw: Callable[..., int], along: str = ""
) -> tuple[Figure, str]:
    """`draw(ax, lines, order)` returns how many cells it drew. Returns a note on the rest too."""
    by_panel, by_line = _arrange(cells, along)
    grouped: dict[str, dict[str, list[Result]]] = {}
    for cell in cells:
        label = describe_cell(cell, by_line, bare=len(by_line) == 1) or (
            "not set" if by_line else "mean"
        )
        grouped.setdefault(describe_cell(cell, by_panel), {}).setdefault(label, []).append(cell)
    shown = dict(list(grouped.items())[:MOST_PANELS])
    order = list(dict.fromkeys(label for lines in shown.values() for label in lines))[:MOST_LINES]
    (figure, axes), count = panels(len(shown), title), 0
    for ax, (heading, lines) in zip(axes, shown.items(), strict=True):
        lines = {label: group for label, group in lines.items() if label in order}
        if lines:
            count += draw(ax, lines, order)
        ax.set_title(heading.replace(", ", "\n") if len(heading) > 34 else heading)
    shared_legend(figure, by_line[0] if len(by_line) == 1 and by_line != ["algorithm"] else "")
    return figure, _left_out(count, len(cells))


def _left_out(shown: int, total: int) -> str:
    return f" It shows the first {shown:,} of {total:,} cells." if shown < total else ""


def _mean_of(cells: Sequence[Result], metric: str, band: str) -> str:
    over = (
        "instances, where there are several, or else seeds"
        if any(map(is_pooled, cells))
        else "seeds"
    )
    text = f"{metric.replace('_', ' ')}: the mean over {over}, with {BANDS[band]}."
    if metric == "normalised_gap":
        text += " It is 0 at the optimum and 1 for the uniform policy."
    return text


def curve_figure(
    cells: Sequence[Result],
    name: str,
    title: str = "",
    metric: str = "expected_return",
    log: bool = False,
    band: str = "ci",
) -> Section:
    def draw(ax: Axes, lines: dict[str, list[Result]], order: list[str]) -> int:
        draw_curves(
            ax, {label: group[0] for label, group in lines.items()}, order, metric, log, band
        )
        return len(lines)

    cells = [cell for cell in cells if series_of(cell, metric) is not None]
    figure, rest = _panel_figure(cells, title, draw)
    heading, caption = metric.replace("_", " ").capitalize(), f"The {_mean_of(cells, metric, band)}"
    if log:
        heading += ", log-log"
        caption += (
            f" The axis spans at most {MOST_DECADES} decades, and leaves out 0. A band that would "
            "reach 0 runs to the bottom of the axis."
        )
    return Section(name, title or heading, caption + rest, figure)


def sensitivity_figure(cells: Sequence[Result], key: str, metric: str) -> Section:
    def draw(ax: Axes, lines: dict[str, list[Result]], order: list[str]) -> int:
        lines = {label: group[:MOST_POINTS] for label, group in lines.items()}
        draw_sensitivity(ax, lines, order, key, metric)
        return sum(map(len, lines.values()))

    cells = [cell for cell in cells if key in cell.labels]
    figure, rest = _panel_figure(cells, "", draw, key)
    caption = f"The final {_mean_of(cells, metric, 'ci')}{rest}"
    return Section(file_stem(f"sensitivity-{key}"), f"Sensitivity to {key}", caption, figure)


def policy_figure(cells: Sequence[Result]) -> Section:
    keys, shown = _telling_keys(cells) or ["mdp"], cells[:MOST_PANELS]
    figure, axes = panels(len(shown), size=(3.7, 3.1))
    for ax, cell in zip(axes, shown, strict=True):
        run, problem = cell.median_run, cell.problem
        draw_policy(ax, problem.grid or (), problem.moves, cell.policies[run], cell.values[run])
        ax.set_title(describe_cell(cell, keys).replace(", ", "\n"))
    caption = "The median run's policy over its exact values. An arrow's length is its probability."
    return Section("policy", "Policy", caption + _left_out(len(shown), len(cells)), figure)


def main_metric(cells: Sequence[Result]) -> str:
    """Returns of different instances cannot be averaged, so pooled cells show normalised gaps."""
    return "normalised_gap" if any(map(is_pooled, cells)) else "expected_return"


def recorded_metrics(cells: Sequence[Result]) -> list[str]:
    standard = ("expected_return", "gap", "normalised_gap", "return_stderr")
    return list(dict.fromkeys(m for cell in cells for m in cell.series if m not in standard))


def draw_figures(results: Results) -> Iterator[Section]:
    """The experiment's own figures, or else its learning curves, and then the standard ones."""
    cells, asked, metric = results.pooled, results.manifest["figures"], main_metric(results.pooled)
    for spec in asked or [{"name": "curves", "metric": metric, "where": {}}]:
        chosen = [cell for cell in cells if matches(cell.labels, spec["where"])]
        chosen = chosen or [cell for cell in results if matches(cell.labels, spec["where"])]
        name = file_stem(spec["name"])  # the manifest may be a stranger's
        yield curve_figure(chosen, name, **{k: spec[k] for k in spec.keys() - {"name", "where"}})
    taken, exact = {spec["name"] for spec in asked}, [cell for cell in cells if not cell.is_live]
    if exact and "gap" not in taken:
        yield curve_figure(exact, "gap", metric=metric.replace("expected_return", "gap"), log=True)
    for index, name in enumerate(() if asked else recorded_metrics(cells), 1):
        having = [cell for cell in cells if name in cell.series]
        log = all(not (cell.series[name] < 0).any() for cell in having)
        yield curve_figure(having, metric_stem(name, index), metric=name, log=log)
    for key in _telling_keys(cells):
        if len({repr(cell.labels[key]) for cell in cells if key in cell.labels}) > 1:
            across = key.partition(".")[0] in _OF_PROBLEM and len(exact) == len(cells)
            yield sensitivity_figure(cells, key, "normalised_gap" if across else metric)
    grids = [c for c in cells if c.problem.grid and len(c.diverged) < len(c.seeds)]
    if grids:
        yield policy_figure(grids)
