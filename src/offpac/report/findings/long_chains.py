"""The findings of `long-run`: the gap, the least action probability, and condition 21."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from offpac.numerics.statistics import bootstrap
from offpac.report.figures import Section
from offpac.report.findings.slopes import method, rate_columns
from offpac.report.learning_curves import draw_curves
from offpac.report.style import literal, panels, shared_legend
from offpac.results.collection import PlainResults
from offpac.results.plain_result import PlainResult
from offpac.theory.exponents import exponents_of, tracking_exponent

_METRICS = "gap", "least_probability", "condition_21"
_EXPONENT = "regularizer.weight.exponent"


def _with_condition(cell: PlainResult) -> PlainResult:
    """Adds t^-min(1 - eb, E) / (lambda_t (min pi_t)^2), without lambda's scale."""
    ea, eb, el = exponents_of(cell.settings)
    gradient = min(1 - eb, tracking_exponent(ea, eb))  # Theorem 7
    time = np.maximum(cell.steps + cell.settings["actor.step_size.offset"], 1)
    values = time ** float(el - gradient) / cell.series["least_probability"] ** 2
    return replace(cell, series=cell.series | {"condition_21": values})


def findings(results: PlainResults) -> Iterator[Section]:
    cells, rows = [_with_condition(cell) for cell in results.cells], []
    for cell in cells:
        labels = {"mdp": cell.problem.name, "algorithm": cell.algorithm}
        labels["el"] = cell.settings[_EXPONENT]
        for metric in _METRICS:
            finals = cell.series[metric][:, -1]
            low, high = bootstrap(finals)
            last = {"metric": metric, "final": finals.mean(), "from": low, "to": high}
            rows.append(labels | last | rate_columns(cell, metric))
    caption = (
        "condition_21 is t^(el - min(1 - eb, E)) / (min pi)^2, where E is the critic's tracking "
        "exponent. It must tend to 0, so its slope must be negative. "
        f"From and to are a 95% bootstrap interval of the final mean. {method()}"
    )
    yield Section(
        "long-run", "Final values and slopes", caption, _figure(cells), pd.DataFrame(rows)
    )


def _figure(cells: list[PlainResult]) -> Figure:
    by_problem: dict[str, dict[str, PlainResult]] = {}
    for cell in cells:
        late = cell.steps >= cell.steps[-1] / 1e4
        series = {name: values[:, late] for name, values in cell.series.items()}
        label = literal(f"{cell.algorithm}, el = {cell.settings[_EXPONENT]:g}")
        lines = by_problem.setdefault(cell.problem.name, {})
        lines[label] = replace(cell, steps=cell.steps[late], series=series)
    figure, axes = panels(len(by_problem) * len(_METRICS))
    for ax, (name, metric) in zip(axes, itertools.product(by_problem, _METRICS), strict=True):
        draw_curves(ax, by_problem[name], list(by_problem[name]), metric, True, "ci")
        ax.set_title(literal(name))
    shared_legend(figure)
    return figure
