"""A comparison as figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from offpac.report.figures import MOST_PANELS
from offpac.report.learning_curves import draw_mean, label_axes, metric_words
from offpac.report.style import line_style, literal, panels, shared_legend, styled
from offpac.results.across import Across
from offpac.results.contest import Contest
from offpac.results.plain_result import sense_of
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
            label_axes(ax, metric, log=False, clock=clock, problems=entries)
            sense = sense_of(entries[0], metric)
            gaps = np.diff(entries[0].steps)
            if len(gaps) > 2 and gaps[-1] > 100 * gaps[0]:  # it was evaluated at log-spaced steps
                ax.set_xscale("log")
            if not maximize and not sense.costs and _spans_decades(entries):
                ax.set_yscale("log")
            for entry in entries:
                label = literal(entry.algorithm)
                if entry.diverged:
                    ax.set_title(f"{ax.get_title()}\n{label}: {entry.diverged} diverged")
                style = line_style(names.index(entry.algorithm), len(names))
                runs = sense.shown(entry.runs.mean(1))
                draw_mean(ax, entry.steps, runs, "ci", label=label, **style)
            if threshold is not None:
                level = sense.shown(threshold)
                ax.axhline(level, color="0.2", linestyle=":", linewidth=1, label="threshold")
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
            ax.set_ylabel(literal(f"{kind} {metric_words(metric, [contest])}"))
            ax.set_ylim(1e-4 if log else 0, top)
        shared_legend(figure)
    return figure


def draw_across(across: Across, names: Sequence[str], what: str) -> Figure:
    """The interquartile means, the profiles and the chances of improvement, side by side.

    `names` has every algorithm, in the order that gives them their colours. `what` is the score.
    """
    means, pairs = across.iqm, across.improvement
    styles = {name: line_style(index, len(names)) for index, name in enumerate(names)}
    with styled():
        height = min(max(2.6, 0.36 * max(len(means), len(pairs))), 30)
        figure, axes = panels(3 if len(pairs) else 2, size=(3.9, height))
        labels = [literal(name, 40) for name in means.algorithm]
        _draw_intervals(
            axes[0], means, "iqm", labels, [styles[n]["color"] for n in means.algorithm]
        )
        axes[0].set(title="Interquartile mean", xlabel=what)
        for name, rows in across.profiles.groupby("algorithm", sort=False):
            style = styles[str(name)]
            axes[1].plot(rows.score, rows.share, label=literal(name), **style)
            axes[1].fill_between(
                rows.score, rows.low, rows.high, color=style["color"], alpha=0.15, linewidth=0
            )
        axes[1].set(title="Performance profile", xlabel=what, ylabel="share of runs above it")
        axes[1].set(xlim=(0, 1), ylim=(-0.02, 1.02))
        if len(pairs):
            both = zip(pairs["first"], pairs.second, strict=True)
            labels = [f"{literal(first, 40)}\nover {literal(second, 40)}" for first, second in both]
            colours = [styles[name]["color"] for name in pairs["first"]]
            _draw_intervals(axes[2], pairs, "probability", labels, colours)
            axes[2].axvline(0.5, color="0.2", linestyle=":", linewidth=1)
            axes[2].set(title="Probability of improvement", xlabel="chance", xlim=(-0.03, 1.03))
        shared_legend(figure)
    return figure


def _draw_intervals(
    ax: Axes, table: pd.DataFrame, column: str, labels: Sequence[str], colours: Sequence[ColorType]
) -> None:
    """A point and a bar for each row. Minus infinity is an arrow at the left edge."""
    numbers = table[[column, "low", "high"]].to_numpy()
    finite = numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
    edge = finite.min() - (0.1 * np.ptp(finite) or 0.1)
    for row, (own, colour) in enumerate(zip(numbers, colours, strict=True)):
        ax.plot(np.maximum(own[1:], edge), [row, row], color=colour, linewidth=2.5, alpha=0.6)
        ax.plot(own[0], row, "o", color=colour)
        if np.isneginf(own).any():
            ax.plot(edge, row, "<", color=colour)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
