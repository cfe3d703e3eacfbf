"""How the final result depends on one swept key."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from offpac.errors import unknown
from offpac.report.learning_curves import (
    as_cells,
    describe_cell,
    marked,
    mean_and_error,
    metric_words,
    optima_of,
    problems_of,
    varying,
)
from offpac.report.style import axes_or_new, legend, line_style, literal, styled
from offpac.results.collection import PlainResults
from offpac.results.plain_result import PlainResult
from offpac.results.pools import series_of, shown_series

_MOST_TICKS = 30


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and np.isfinite(value)


def _place_values(ax: Axes, values: list[Any]) -> tuple[dict[str, float], bool]:
    """Each value's position by its repr, and whether they are numbers."""
    distinct = list({repr(value): value for value in values}.values())
    numeric = all(map(is_number, distinct))
    places = distinct if numeric else list(range(len(distinct)))
    if numeric and min(places) > 0 and max(places) >= 8 * min(places):
        ax.set_xscale("log")
    if not numeric or len(places) <= 7:
        shown = slice(None, None, -(-len(places) // _MOST_TICKS))
        texts = [literal(f"{v:.3g}" if isinstance(v, float) else v, 24) for v in distinct[shown]]
        crowded = max(map(len, texts)) * len(texts) > 22
        if crowded:
            ax.set_xticks(places[shown], texts, rotation=35, ha="right")
        else:
            ax.set_xticks(places[shown], texts)
        ax.xaxis.set_minor_locator(NullLocator())
    if not numeric:
        ax.set_xlim(-0.5, len(places) - 0.5)
    return dict(zip(map(repr, distinct), places, strict=True)), numeric


def draw_sensitivity(
    ax: Axes, lines: dict[str, list[PlainResult]], order: Sequence[str], key: str, metric: str
) -> None:
    """Numbers are joined by lines. Other values stand side by side."""
    everything = [cell for cells in lines.values() for cell in cells]
    place, numeric = _place_values(ax, [cell.labels[key] for cell in everything])
    for number, (label, cells) in enumerate(lines.items()):
        finals = [mean_and_error(shown_series(cell, metric)[:, -1]) for cell in cells]
        xs = np.array([place[repr(cell.labels[key])] for cell in cells], dtype=float)
        mean, error = np.array(finals)[xs.argsort()].T
        style = line_style(order.index(label), len(order))
        if not numeric:
            xs, style["linestyle"] = xs + 0.6 * ((number + 0.5) / len(lines) - 0.5), "none"
        label = marked(label, problems_of(cells), problems_of(everything), metric)
        if any(cell.diverged for cell in cells):
            label += " (some diverged)"
        ax.errorbar(np.sort(xs), mean, error, marker="o", markersize=3.5, label=label, **style)
    optima = optima_of(everything)
    if metric == "expected_return" and len(optima) == 1:
        ax.axhline(optima.pop(), color="0.2", linestyle=":", linewidth=1, label="optimum")
    words = metric_words(metric, problems_of(everything))
    ax.set(xlabel=literal(key, 44), ylabel=literal(f"final {words}"))


def plot_sensitivity(
    results: PlainResults | Iterable[PlainResult],
    key: str,
    metric: str = "expected_return",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a metric's last value against a swept key, with 95% t intervals.

    Parameters
    ----------
    results : Results or list of Result
        A sweep's cells. Those that differ in other keys get lines of their own.
    key : str
        The swept key for the horizontal axis, such as "behavior.epsilon".
    metric : str
        A recorded metric, "expected_return", "gap" or "normalised_gap".
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, to style further or to save with `ax.figure.savefig`.

    Examples
    --------
    >>> import offpac
    >>> grid = {"behavior.epsilon": [0.1, 0.5]}
    >>> results = offpac.sweep({"mdp": "chain:4", "algorithm": "kl", "steps": 1000, "grid": grid})
    >>> offpac.plot_sensitivity(results, "behavior.epsilon").get_ylabel()
    'final expected return'
    """
    everything = as_cells(results)
    cells = [cell for cell in everything if key in cell.labels]
    if not cells:
        raise unknown("swept key", key, varying(everything))
    others, lines = [k for k in varying(cells) if k != key], dict[str, list[PlainResult]]()
    for cell in cells:
        if series_of(cell, metric) is None:
            raise unknown("metric", metric, cell.series)
        lines.setdefault(describe_cell(cell, others or ["algorithm"]), []).append(cell)
    with styled():
        ax = axes_or_new(ax)
        draw_sensitivity(ax, lines, list(lines), key, metric)
        legend(ax)
    return ax
