"""A comparison as figures, as LaTeX and as files."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from offpac.errors import printable
from offpac.formats.writers import write_csv
from offpac.report.curves import draw_mean, label_axes
from offpac.report.figures import MOST_PANELS
from offpac.report.style import line_style, literal, panels, save_figure, shared_legend, styled
from offpac.results.comparison import MEASURES, Comparison, Entry, measured
from offpac.results.contest import Contest
from offpac.store.output_folder import Folder

_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*-`'"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def _panels(comparison: Comparison) -> tuple[Figure, Iterator[tuple[Axes, Contest]], list[str]]:
    """A figure, its axes with their problems, and all the algorithms' names."""
    shown, total = comparison._contests[:MOST_PANELS], len(comparison._contests)
    figure, axes = panels(len(shown), f"The first {len(shown)} of {total}" * (total > len(shown)))
    for ax, contest in zip(axes, shown, strict=True):
        ax.set_title("\n".join(literal(part, 40) for part in contest.problem.split(", ")))
    names = list(dict.fromkeys(name for contest in shown for name in contest.entrants))
    return figure, zip(axes, shown, strict=True), names


def _spans_decades(entries: list[Entry]) -> bool:
    """Whether errors grow so far that a linear axis would show the smaller ones as 0."""
    errors = np.concatenate([entry.runs.ravel() for entry in entries])
    first = max(np.nanmax(entry.runs[..., 0], initial=0) for entry in entries)
    return bool(first > 0 and not (errors < 0).any() and (errors > 100 * first).any())


def draw_comparison(comparison: Comparison) -> Figure:
    with styled():
        figure, pairs, names = _panels(comparison)
        for ax, contest in pairs:
            entries = [entry for entry in comparison._entries if entry.problem == contest.problem]
            label_axes(ax, comparison.metric, log=False)
            gaps = np.diff(entries[0].steps)
            if len(gaps) > 2 and gaps[-1] > 100 * gaps[0]:  # it was evaluated at log-spaced steps
                ax.set_xscale("log")
            if not comparison.maximize and _spans_decades(entries):
                ax.set_yscale("log")
            for entry in entries:
                label = literal(entry.algorithm)
                if entry.diverged:
                    ax.set_title(f"{ax.get_title()}\n{label}: {entry.diverged} diverged")
                style = line_style(names.index(entry.algorithm), len(names))
                draw_mean(ax, entry.steps, entry.runs.mean(1), "ci", label=label, **style)
            if comparison.threshold is not None:
                ax.axhline(
                    comparison.threshold, color="0.2", linestyle=":", linewidth=1, label="threshold"
                )
        shared_legend(figure)
    return figure


def draw_tuning(comparison: Comparison, key: str, measure: str, top: float, log: bool) -> Figure:
    """Each algorithm's mean over all runs against one tuned key, at the best of the others.

    The axis ends at `top`. A line that would pass it, or that has a diverged run, ends in a cross.
    """
    with styled():
        figure, pairs, names = _panels(comparison)
        for ax, contest in pairs:
            for name, settings in contest.entrants.items():
                means: dict[object, float] = {}
                for setting in settings:
                    mean = measured(measure, setting.steps, setting.curves).mean()
                    x = setting.values[key]
                    means[x] = min(means.get(x, top), mean if np.isfinite(mean) else top)
                xs, ys = np.array(list(means)), np.array(list(means.values()))
                style = line_style(names.index(name), len(names))
                ax.plot(xs, ys, marker="o", markersize=2.5, label=literal(name), **style)
                if top in ys:
                    ax.plot(xs[ys == top], ys[ys == top], "x", color=style["color"], clip_on=False)
            ax.set(xscale="log", yscale="log" if log else "linear", xlabel=literal(key))
            kind = "final" if measure == "final" else "mean"
            ax.set_ylabel(f"{kind} {comparison.metric}".replace("_", " "))
            ax.set_ylim(1e-4 if log else 0, top)
        shared_legend(figure)
    return figure


def _text(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else printable(value)
    return "".join(_LATEX.get(mark, mark) for mark in text)


def _number(value: float, digits: int) -> str:
    if not math.isfinite(value):
        return "never" if value == math.inf else "--"
    mantissa, _, power = f"{value:.{digits}g}".partition("e")
    return f"${mantissa} \\times 10^{{{int(power)}}}$" if power else f"${mantissa}$"


def latex_table(comparison: Comparison) -> str:
    """Each measure is its value, with its interval in brackets."""
    table = comparison.table
    labels = [key for key in table.columns[: list(table).index("final")] if key != "at_edge"]
    measures = [name for name in (*MEASURES, "steps") if name in table]
    counts = [name for name in ("runs", "never", "diverged") if name in table]
    lines = [" & ".join(map(_text, [*labels, *measures, *counts])) + r" \\ \hline"]
    for row in table.to_dict("records"):
        cells = [
            "" if row[key] is None or row[key] != row[key] else _text(row[key]) for key in labels
        ]
        for name in measures:
            digits = 9 if name == "steps" else 3
            value, low, high = (_number(row[name + end], digits) for end in ("", "_low", "_high"))
            cells.append(value if value == low == high else f"{value} ({low}, {high})")
        lines.append(" & ".join([*cells, *(str(row[name]) for name in counts)]) + r" \\")
    columns = "l" * len(labels) + "r" * (len(measures) + len(counts))
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}} \hline", *lines, r"\hline \end{tabular}", ""]
    )


def write_comparison(comparison: Comparison, path: Path, overwrite: bool) -> None:
    folder, kinds = Folder(path, overwrite), ("pdf", "png", "csv", "tex")
    folder.check([*(f"comparison.{kind}" for kind in kinds), "differences.csv"], "compare")
    with folder.replacing("compare") as staging, styled():
        save_figure(draw_comparison(comparison), staging / "comparison")
        write_csv(comparison.table, staging / "comparison.csv")
        write_csv(comparison.differences, staging / "differences.csv")
        (staging / "comparison.tex").write_text(latex_table(comparison), encoding="utf-8")
