"""The findings of `mismatch`: each update at its best step size.

A variant is named "problem: update". The step size is chosen on half of the seeds and scored on
the others, so that luck in the choice does not flatter it.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.numerics.statistics import bootstrap
from offpac.report.figures import Section
from offpac.report.style import line_style, literal, panels, shared_legend
from offpac.results.collection import Results
from offpac.results.pools import series_of

_SCALE = "actor.step_size.scale"
_CAPTION = (
    "The final normalised gap is 0 at the optimum and 1 for the uniform policy. The figure shows "
    "its mean over all runs. The table takes the scale that is best on the even seeds, and gives "
    "the mean on the odd ones, with a 95% bootstrap interval over instances, or over seeds if "
    "there is one instance. The excess is a paired interval of the gap minus uncorrected's. "
    "`edge` marks a best scale at an end of the grid."
)
Finals = dict[float, Array]  # by scale: (instances, seeds)


def _final_gaps(results: Results) -> dict[str, dict[str, Finals]]:
    found: dict[str, dict[str, dict[float, list[Array]]]] = {}
    for cell in results:
        problem, _, update = cell.labels["variant"].rpartition(": ")
        rows = (
            found.setdefault(problem, {}).setdefault(update, {}).setdefault(cell.labels[_SCALE], [])
        )
        rows.append(np.asarray(series_of(cell, "normalised_gap"))[:, -1])
    return {
        problem: {name: {k: np.array(v) for k, v in gaps.items()} for name, gaps in updates.items()}
        for problem, updates in found.items()
    }


def _tuned(gaps: Finals) -> tuple[float, Array]:
    """The best scale, and its scores: one for each instance, or for each seed if there is one."""
    best = min(gaps, key=lambda scale: np.nan_to_num(gaps[scale][:, ::2].mean(), nan=math.inf))
    held = gaps[best][:, 1::2] if gaps[best].shape[1] > 1 else gaps[best] * np.nan
    return best, held.mean(1) if len(held) > 1 else held[0]


def _row(gaps: Finals, baseline: Finals) -> dict[str, object]:
    best, scores = _tuned(gaps)
    row = {"scale": best, "edge": best in (min(gaps), max(gaps)), "gap": scores.mean()}
    row |= dict(zip(("low", "high"), bootstrap(scores), strict=True))
    excess = bootstrap(scores - _tuned(baseline)[1]) if gaps is not baseline else [math.nan] * 2
    return row | dict(zip(("excess from", "excess to"), excess, strict=True))


def findings(results: Results) -> Iterator[Section]:
    problems, rows = _final_gaps(results), []
    figure, axes = panels(len(problems))
    for ax, (problem, updates) in zip(axes, problems.items(), strict=True):
        for index, (update, gaps) in enumerate(updates.items()):
            rows.append({"problem": problem, "update": update} | _row(gaps, updates["uncorrected"]))
            means, style = [runs.mean() for runs in gaps.values()], line_style(index, len(updates))
            ax.plot(list(gaps), means, marker="o", markersize=3, label=literal(update), **style)
        ax.set(xscale="log", yscale="log", title=literal(problem), ylim=(1e-4, 3))
        ax.set(xlabel="the actor's scale", ylabel="final normalised gap")
    shared_legend(figure)
    yield Section("mismatch", "Each update, tuned", _CAPTION, figure, pd.DataFrame(rows))
