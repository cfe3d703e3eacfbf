"""Arranging an experiment's cells into figures."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from offpac.report.learning_curves import (
    BANDS,
    MOST_DECADES,
    describe_cell,
    draw_curves,
    metric_words,
    problems_of,
    varying,
)
from offpac.report.policy_map import draw_policy
from offpac.report.style import panels, shared_legend
from offpac.report.swept_setting import draw_sensitivity, is_number
from offpac.results.collection import PlainResults
from offpac.results.lineup import OF_PROBLEM, are_predictions, is_tunable
from offpac.results.plain_result import PlainResult, sense_of
from offpac.results.pools import is_pooled, matches, series_of

MOST_PANELS = 16
MOST_LINES = 24
MOST_POINTS = 200  # on one line of a sensitivity plot


class Section(NamedTuple):
    """A part of the report: a figure, a DataFrame, or both. `name` is the stem of their files.

    The CSV file holds `stored`, if that is not the `table` that the page shows.
    """

    name: str
    heading: str
    caption: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    stored: pd.DataFrame | None = None


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _telling_keys(cells: Sequence[PlainResult]) -> list[str]:
    """The keys that vary, without the algorithm where the variant's name implies it."""
    keys, named = varying(cells), {(c.labels.get("variant"), c.algorithm) for c in cells}
    implied = "variant" in keys and len(named) == len(dict(named))
    return [key for key in keys if key != "algorithm" or not implied]


def _arrange(cells: Sequence[PlainResult], along: str = "") -> tuple[list[str], list[str]]:
    """Which keys make panels and which make lines. Each problem and clock gets its own panel."""
    keys = [key for key in _telling_keys(cells) if key != along]
    by_line = [key for key in keys if key.partition(".")[0] not in (*OF_PROBLEM, "clock")]
    while len(by_line) > 1 and len({describe_cell(cell, by_line) for cell in cells}) > 8:
        by_line.pop(0)
    by_panel = [key for key in keys if key not in by_line]
    name = "variant" if "variant" in cells[0].labels else "algorithm"
    return by_panel or ["mdp"], by_line or [name]


def _panel_figure(
    cells: Sequence[PlainResult], title: str, draw: Callable[..., int], along: str = ""
) -> tuple[Figure, str]:
    """`draw(ax, lines, order)` returns how many cells it drew. Returns a note on the rest too."""
    by_panel, by_line = _arrange(cells, along)
    is_bare = len(by_line) == 1 and all(by_line[0] in cell.labels for cell in cells)
    grouped: dict[str, dict[str, list[PlainResult]]] = {}
    problems = {name: i for i, name in enumerate(dict.fromkeys(c.problem.name for c in cells))}
    for cell in sorted(cells, key=lambda cell: problems[cell.problem.name]):
        label = describe_cell(cell, by_line, is_bare) or describe_cell(cell, ["algorithm"])
        grouped.setdefault(describe_cell(cell, by_panel), {}).setdefault(label, []).append(cell)
    shown = dict(list(grouped.items())[:MOST_PANELS])
    order = list(dict.fromkeys(label for lines in shown.values() for label in lines))[:MOST_LINES]
    (figure, axes), count = panels(len(shown), title), 0
    for ax, (heading, lines) in zip(axes, shown.items(), strict=True):
        lines = {label: group for label, group in lines.items() if label in order}
        if lines:
            count += draw(ax, lines, order)
        ax.set_title(heading.replace(", ", "\n") if len(heading) > 34 else heading)
    shared_legend(
        figure, by_line[0] if is_bare and by_line[0] not in ("algorithm", "variant") else ""
    )
    return figure, _left_out(count, len(cells))


def _left_out(shown: int, total: int) -> str:
    return f" It shows the first {shown:,} of {total:,} cells." if shown < total else ""


def _mean_of(cells: Sequence[PlainResult], metric: str, band: str) -> str:
    over = (
        "instances, where there are several, or else seeds"
        if any(map(is_pooled, cells))
        else "seeds"
    )
    words = metric_words(metric, problems_of(cells))
    text = f"{words}: the mean over {over}, with {BANDS[band]}."
    if metric == "normalised_gap":
        text += " It is 0 at the optimum and 1 for the uniform policy."
    return text


def curve_figure(
    cells: Sequence[PlainResult],
    name: str,
    title: str = "",
    metric: str = "expected_return",
    log: bool = False,
    band: str = "ci",
) -> Section:
    def draw(ax: Axes, lines: dict[str, list[PlainResult]], order: list[str]) -> int:
        draw_curves(
            ax, {label: group[0] for label, group in lines.items()}, order, metric, log, band
        )
        return len(lines)

    cells = [cell for cell in cells if series_of(cell, metric) is not None]
    figure, rest = _panel_figure(cells, title, draw)
    heading = metric_words(metric, problems_of(cells)).capitalize()
    caption = f"The {_mean_of(cells, metric, band)}"
    if log:
        heading += ", log-log"
        caption += (
            f" The axis spans at most {MOST_DECADES} decades, and leaves out 0. A band that would "
            "reach 0 runs to the bottom of the axis."
        )
    return Section(name, title or heading, caption + rest, figure)


def main_metric(cells: Sequence[PlainResult]) -> str:
    """What the cells are judged by. Returns of different instances cannot be averaged."""
    if are_predictions(cells) and all("value_error" in cell.series for cell in cells):
        return "value_error"
    return "normalised_gap" if any(map(is_pooled, cells)) else "expected_return"


def _asked_figure(spec: Mapping[str, Any], name: str, results: PlainResults) -> Section:
    chosen = [cell for cell in results.pooled.cells if matches(cell.labels, spec["where"])]
    chosen = chosen or [cell for cell in results.cells if matches(cell.labels, spec["where"])]
    return curve_figure(chosen, name, **{k: spec[k] for k in spec.keys() - {"name", "where"}})


def _main_figure(name: str, results: PlainResults) -> Section:
    return curve_figure(results.pooled.cells, name, metric=main_metric(results.pooled.cells))


def _gap_figure(name: str, results: PlainResults) -> Section:
    cells = [cell for cell in results.pooled.cells if not cell.is_live]
    metric = "normalised_gap" if any(map(is_pooled, cells)) else "gap"
    return curve_figure(cells, name, metric=metric, log=True)


def _metric_figure(metric: str, name: str, results: PlainResults) -> Section:
    cells = [cell for cell in results.pooled.cells if metric in cell.series]
    log = all(not (cell.series[metric] < 0).any() for cell in cells)
    return curve_figure(cells, name, metric=metric, log=log)


def _sensitivity_figure(key: str, name: str, results: PlainResults) -> Section:
    def draw(ax: Axes, lines: dict[str, list[PlainResult]], order: list[str]) -> int:
        lines = {label: group[:MOST_POINTS] for label, group in lines.items()}
        draw_sensitivity(ax, lines, order, key, metric)
        return sum(map(len, lines.values()))

    cells = [cell for cell in results.pooled.cells if key in cell.labels]
    metric = main_metric(cells)
    figure, rest = _panel_figure(cells, "", draw, key)
    caption = f"The final {_mean_of(cells, metric, 'ci')}{rest}"
    return Section(name, f"Sensitivity to {key}", caption, figure)


def _policy_figure(name: str, results: PlainResults) -> Section:
    (cell,), (figure, (ax,)) = results.cells, panels(1)
    run, problem = cell.median_run, cell.problem
    policy, values = cell.policies[run], cell.values[run]
    draw_policy(ax, problem.grid or (), problem.moves, policy, values, sense_of(problem))
    caption = "The median run's policy over its exact values. An arrow's length is its probability."
    return Section(name, "Policy", caption, figure)


class CellOutline(NamedTuple):
    """What is known of a cell before it runs, which settles the figures that it will be in."""

    swept: Mapping[str, object]
    settings: Mapping[str, object]
    metrics: Collection[str]
    is_live: bool
    has_map: bool


def _numeric_settings(cells: Sequence[CellOutline], pool: str | None) -> list[str]:
    """The settings that are swept over several numbers, which a line can join."""
    found = []
    for key in dict.fromkeys(key for cell in cells for key in cell.swept):
        values = [cell.swept[key] for cell in cells if key in cell.swept]
        if is_tunable(key, pool) and all(map(is_number, values)) and len(set(values)) > 1:
            found.append(key)
    return found


def choose_figures(
    cells: Sequence[CellOutline], asked: Sequence[Mapping[str, Any]], pool: str | None
) -> dict[str, Callable[[str, PlainResults], Section]]:
    """What draws each figure, by the stem of its files. An experiment's own replace the rest."""
    if asked:
        return {_file_stem(spec["name"]): partial(_asked_figure, spec) for spec in asked}
    tuned = _numeric_settings(cells, pool)
    chosen: dict[str, Callable[[str, PlainResults], Section]] = {"curves": _main_figure}
    shown = ["expected_return", "gap", "normalised_gap", "return_stderr"]
    if all(c.settings.get("actor") == "frozen" and "value_error" in c.metrics for c in cells):
        shown.append("value_error")
    elif not tuned and not all(cell.is_live for cell in cells):
        chosen["gap"] = _gap_figure
    for key in tuned:
        chosen[_file_stem(f"sensitivity-{key}")] = partial(_sensitivity_figure, key)
    metrics = dict.fromkeys(name for cell in cells for name in cell.metrics if name not in shown)
    for number, name in enumerate(metrics, 1):
        chosen[f"metric-{name if name.isidentifier() else number}"] = partial(_metric_figure, name)
    if len(cells) == 1 and cells[0].has_map and not pool:
        chosen["policy"] = _policy_figure
    return chosen


def draw_figures(results: PlainResults) -> Iterator[Section]:
    outlines = [
        CellOutline(
            cell.swept,
            cell.settings,
            cell.series,
            cell.is_live,
            has_map=bool(cell.problem.grid) and len(cell.diverged) < len(cell.seeds),
        )
        for cell in results.cells
    ]
    chosen = choose_figures(outlines, results.manifest["figures"], results.manifest["pool"])
    return (draw(name, results) for name, draw in chosen.items())
