"""Learning curves."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from scipy import special

from offpac.arrays import Array
from offpac.errors import InputError, listing, unknown
from offpac.report.style import axes_or_new, legend, line_style, literal, styled
from offpac.results.collection import PlainResults
from offpac.results.plain_result import (
    STEPS_TAKEN,
    Judged,
    PlainResult,
    sense_of,
    shared_clock,
    standard_error,
)
from offpac.results.pools import series_of, shown_series

MOST_DECADES = 10
_BELOW_ANY_AXIS = np.finfo(float).tiny
BANDS = {"ci": "a 95% confidence interval", "se": "one standard error"}


def as_cells(results: PlainResult | PlainResults | Iterable[PlainResult]) -> list[PlainResult]:
    """An experiment's instances are pooled. Those of `list(results)` stay as they are."""
    if isinstance(results, PlainResults):
        return list(results.pooled.cells)
    cells = list(results) if isinstance(results, Iterable) else [results]
    if not cells or not all(isinstance(cell, PlainResult) for cell in cells):
        raise InputError(
            "results must be what train, sweep or load_results returns, or a list of Result, but "
            f"got this {type(results).__name__}."
        )
    return cells


def varying(cells: Sequence[PlainResult]) -> list[str]:
    """The labels whose values differ between cells."""
    rows = [cell.labels for cell in cells]
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if len({repr(row.get(key)) for row in rows}) > 1]


def describe_cell(cell: PlainResult, keys: Sequence[str], bare: bool = False) -> str:
    """A cell's values of some keys. Names and lone values need no key."""
    values = {key: cell.labels[key] for key in keys if key in cell.labels}
    return _label(values, bare)


def _label(values: Mapping[str, object], bare: bool = False) -> str:
    return ", ".join(
        literal(value, 44)
        if bare or key in ("mdp", "algorithm", "variant")
        else f"{literal(key, 44)} = {literal(value, 30)}"
        for key, value in values.items()
    )


def mean_and_error(values: Array, band: str = "ci") -> tuple[Array, Array]:
    """Over the first axis. Both are NaN wherever a run is not finite."""
    values = np.where(np.isfinite(values), values, np.nan)
    factor = special.stdtrit(len(values) - 1, 0.975) if band == "ci" and len(values) > 1 else 1.0
    return values.mean(0), factor * standard_error(values)


def draw_mean(ax: Axes, steps: Array, values: Array, band: str, **style: Any) -> None:
    """The mean of (runs, steps) values, and its band. A diverged run ends the line."""
    if ax.get_xscale() == "log":
        steps, values = steps[steps > 0], values[:, steps > 0]
    mean, error = mean_and_error(values, band)
    low = mean - error
    if ax.get_yscale() == "log":
        mean = np.where(mean > 0, mean, np.nan)
    (line,) = ax.plot(steps, mean, marker="o" if len(steps) < 3 else None, **style)
    shade = partial(ax.fill_between, color=line.get_color(), alpha=0.2, linewidth=0)
    if ax.get_yscale() != "log":
        shade(steps, low, mean + error)
        return
    # The limits follow the part of the band near the mean. The rest runs off the axis.
    near = np.maximum(np.where(low > 0, low, mean / 10), mean / 1000)
    shown = np.column_stack([np.tile(steps, 2), np.append(near, mean + error)])
    ax.update_datalim(shown[np.isfinite(shown).all(1)])
    limits = ax.dataLim.frozen()
    shade(steps, np.maximum(low, _BELOW_ANY_AXIS), mean + error)
    ax.dataLim = limits


def metric_words(metric: str, problems: Sequence[Judged]) -> str:
    """What a figure of these problems calls a metric."""
    kinds = {sense_of(problem, metric).costs for problem in problems}
    name = metric.replace("_", " ")
    if metric == "expected_return" and problems and all(each.average for each in problems):
        name = "reward for each step"
    if True not in kinds:
        return name
    return re.sub("return|reward", r"\g<0> or cost" if False in kinds else "cost", name)


def marked(label: str, own: Sequence[Judged], among: Sequence[Judged], metric: str) -> str:
    """A label that tells the costs of the problems `own` from any returns `among` them."""
    is_cost, all_are = (all(sense_of(p, metric).costs for p in each) for each in (own, among))
    return label + " (cost)" * (is_cost and not all_are)


def problems_of(cells: Iterable[PlainResult]) -> list[Judged]:
    return [cell.problem for cell in cells]


def optima_of(cells: Iterable[PlainResult]) -> set[float]:
    """Those that are known, as a person reads them."""
    return {sense_of(c.problem).shown(c.optimal_return) for c in cells if not c.is_live}


def label_axes(
    ax: Axes, metric: str, log: bool, clock: str, problems: Sequence[Judged] = ()
) -> None:
    ax.set(xlabel=clock.removesuffix("s"), ylabel=literal(metric_words(metric, problems)))
    if log:
        ax.set(xscale="log", yscale="linear" if metric == "expected_return" else "log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=True))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_curves(
    ax: Axes, lines: dict[str, PlainResult], order: Sequence[str], metric: str, log: bool, band: str
) -> None:
    """`order` lists every line of the figure, so that a line has one colour in all panels."""
    problems = problems_of(lines.values())
    label_axes(ax, metric, log, shared_clock(lines.values()), problems)
    for label, cell in lines.items():
        style = line_style(order.index(label), len(order))
        note = f" ({len(cell.diverged)} diverged)" if cell.diverged else ""
        text = marked(label, [cell.problem], problems, metric) + note
        draw_mean(ax, cell.steps, shown_series(cell, metric), band, label=text, **style)
    if ax.get_yscale() == "log":
        _limit_decades(ax)
    if metric == "expected_return":
        for optimum in optima_of(lines.values()):
            ax.axhline(optimum, color="0.2", linestyle=":", linewidth=1, label="optimum")


def _limit_decades(ax: Axes) -> None:
    """One curve that falls to 1e-300 would flatten all the others."""
    shown = np.concatenate([line.get_ydata() for line in ax.lines])
    shown = shown[np.isfinite(shown)]
    if not len(shown):
        ax.set_ylim(0.1, 1)
        ax.text(0.5, 0.5, "nothing finite and above 0", ha="center", transform=ax.transAxes)
        return
    floor = shown.max() * 10.0**-MOST_DECADES
    if shown.min() < floor:
        ax.set_ylim(floor, 3 * shown.max())


def _lines_of(frame: pd.DataFrame, metric: str) -> dict[str, pd.DataFrame]:
    """Each line of a table of curves, by its label, with a row for each seed."""
    for name in ("seed", "step", metric):
        if name not in frame:
            raise unknown("column of a table of curves:", name, frame)
    before = frame.columns[: list(frame).index("seed")]  # where `Results.curves` has its labels
    labels = [*before, *frame.drop(columns=before).select_dtypes(exclude="floating")]
    keys = [key for key in labels if key not in ("seed", "step", metric)]
    keys = [key for key in keys if frame[key].nunique(dropna=False) > 1]
    if frame.empty or frame.duplicated([*keys, "seed", "step"]).any():
        raise InputError(
            f"A table of curves needs one row for each {listing([*keys, 'seed', 'step'])}. To tell "
            "its curves apart, add a column of text."
        )
    lines = {}
    for values, rows in frame.groupby(keys, sort=False, dropna=False) if keys else [((), frame)]:
        own = {key: value for key, value in zip(keys, values, strict=True) if pd.notna(value)}
        label = _label(own) or literal(metric)
        lines[label] = rows.pivot(index="seed", columns="step", values=metric)
    return lines


def plot_curves(
    results: PlainResult | PlainResults | Iterable[PlainResult] | pd.DataFrame,
    metric: str = "expected_return",
    *,
    ax: Axes | None = None,
    log: bool = False,
    band: str = "ci",
) -> Axes:
    """Draw each result's mean over seeds against the step or the episode, with a band.

    Parameters
    ----------
    results : Result, Results, list of Result or DataFrame
        Each gets a line, labelled with what tells it from the others. An experiment's instances are
        pooled: to see each, pass `list(results)`. A DataFrame is laid out as their `curves` are.
    metric : str
        A recorded metric, "expected_return", "gap" or "normalised_gap". A result's returns are
        drawn as costs if its problem gave costs. A DataFrame's numbers are drawn as they are.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    log : bool
        Makes the step axis logarithmic, and the other one too unless it shows the return. There, a
        band that would reach 0 runs to the bottom of the axis.
    band : {"ci", "se"}
        A 95% t interval of the mean, or one standard error.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, to style further or to save with `ax.figure.savefig`.

    Examples
    --------
    >>> import offpac
    >>> result = offpac.train("chain:4", "kl", steps=1000, seeds=3)
    >>> offpac.plot_curves(result, "gap", log=True).get_ylabel()
    'gap'
    """
    if band not in BANDS:
        raise unknown("band", band, BANDS)
    if isinstance(results, pd.DataFrame):
        return _plot_table(results, metric, ax, log, band)
    cells = as_cells(results)
    keys, lines = varying(cells) or ["algorithm"], dict[str, PlainResult]()
    for cell in cells:
        if series_of(cell, metric) is None:
            raise unknown("metric", metric, [*cell.series, "normalised_gap"])
        label = describe_cell(cell, keys)
        lines[f"{label} #{len(lines) + 1}" if label in lines else label] = cell
    with styled():
        ax = axes_or_new(ax)
        draw_curves(ax, lines, list(lines), metric, log, band)
        legend(ax)
    return ax


def _clock_of(frame: pd.DataFrame) -> str:
    """Only runs by episodes record their steps, which every run has at its first evaluation."""
    counted = frame.reindex(columns=[STEPS_TAKEN])[frame.step == frame.step.min()].notna()
    if counted.any(axis=None) and not counted.all(axis=None):
        raise InputError("Some of these curves count steps, and some episodes. Draw them apart.")
    return "episodes" if counted.any(axis=None) else "steps"


def _plot_table(frame: pd.DataFrame, metric: str, ax: Axes | None, log: bool, band: str) -> Axes:
    lines, clock = _lines_of(frame, metric), _clock_of(frame)
    with styled():
        ax = axes_or_new(ax)
        label_axes(ax, metric, log, clock)
        for number, (label, runs) in enumerate(lines.items()):
            steps, style = runs.columns.to_numpy(), line_style(number, len(lines))
            draw_mean(ax, steps, runs.to_numpy(float), band, label=label, **style)
        if ax.get_yscale() == "log":
            _limit_decades(ax)
        legend(ax)
    return ax
