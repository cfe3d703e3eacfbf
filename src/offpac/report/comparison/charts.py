"""A comparison as figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from offpac.report.figures import MOST_PANELS
from offpac.report.learning_curves import draw_mean, label_axes
from offpac.report.style import line_style, literal, panels, shared_legend, styled
from offpac.results.contest import Contest
from offpac.results.scoring import Finalist, measured


def _panels(problems: Sequence[str]) -> tuple[Figure, dict[str, Axes]]:
    """A figure, and the axes of each problem that it has room for."""
    shown, total = problems[:MOST_PANELS], len(problems)
    figure, axes = panels(len(shown), f"The first {len(shown)} of {total}" * (total > len(shown)))
    for ax, problem in zip(axes, shown, strict=True):
        ax.set_title("\n".join(literal(part, 40) for part in problem.split(", ")))
    return figure, dict(zip(shown, axes, strict=True))


def _spans_decades(entries: list[Finalist]) -> bool:
    """Whether errors grow so far that a linear axis would show the smaller ones as 0."""
    errors = np.concatenate([entry.runs.ravel() for entry in entries])
    first = max(np.nanmax(entry.runs[..., 0], initial=0) for entry in entries)
    return bool(first > 0 and not (errors < 0).any() and (errors > 100 * first).any())


def draw_comparison(
    finalists: Sequence[Finalist], metric: str, threshold: float | None, maximize: bool, clock: str
) -> Figure:
    """Each algorithm's mean curve on its scoring runs, with a panel for each problem."""
    names = list(dict.fromkeys(entry.algorithm for entry in finalists))
    with styled():
        figure, axes = _panels(list(dict.fromkeys(entry.problem for entry in finalists)))
        for problem, ax in axes.items():
            entries = [entry for entry in finalists if entry.problem == problem]
            label_axes(ax, metric, log=False, clock=clock, average=entries[0].average)
            gaps = np.diff(entries[0].steps)
            if len(gaps) > 2 and gaps[-1] > 100 * gaps[0]:  # it was evaluated at log-spaced steps
                ax.set_xscale("log")
            if not maximize and _spans_decades(entries):
                ax.set_yscale("log")
            for entry in entries:
                label = literal(entry.algorithm)
                if entry.diverged:
                    ax.set_title(f"{ax.get_title()}\n{label}: {entry.diverged} diverged")
                style = line_style(names.index(entry.algorithm), len(names))
                draw_mean(ax, entry.steps, entry.runs.mean(1), "ci", label=label, **style)
            if threshold is not None:
                ax.axhline(threshold, color="0.2", linestyle=":", linewidth=1, label="threshold")
        shared_legend(figure)
    return figure


def draw_tuning(
    contests: Sequence[Contest], metric: str, key: str, measure: str, top: float, log: bool
) -> Figure:
    """Each algorithm's mean over all runs against one tuned key, at the best of the others.

    The axis ends at `top`. A line that would pass it, or that has a diverged run, ends in a cross.
    """
    names = list(dict.fromkeys(name for contest in contests for name in contest.entrants))
    with styled():
        figure, axes = _panels([contest.problem for contest in contests])
        for ax, contest in zip(axes.values(), contests, strict=False):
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
            ax.set_ylabel(f"{kind} {metric}".replace("_", " "))
            ax.set_ylim(1e-4 if log else 0, top)
        shared_legend(figure)
    return figure
