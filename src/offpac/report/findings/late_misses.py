"""The findings of `optimality`: how often a late step misses the order of Theorem 5 or 7.

The theorems' constants are unknown, so each threshold here is one that can be computed.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from offpac.arrays import Array
from offpac.numerics.statistics import bootstrap
from offpac.report.figures import Section
from offpac.report.style import line_style, literal, panels, shared_legend
from offpac.results.collection import PlainResults
from offpac.results.plain_result import PlainResult
from offpac.theory.exponents import LAMBDA

_E0 = 0.2  # Theorem 7's e0. With the paper's step sizes, it says something for e0 < 0.249
_CAPTION = (
    "For kl, the ratio is gap / (2 lambda_k (1 - 1/A) sum m*). Half of that divisor bounds "
    "the gap where the update rests, and can be attained, so noise alone would cross it. For soft "
    f"it is |grad Js|^2 / k^-{_E0}. A step k is drawn uniformly from the second half of the first "
    "`steps` steps, and misses if its ratio is above 1. Low to high is a 95% bootstrap interval "
    "over seeds; where no seed of n misses, the chance is below 3 / n. `covered` says whether the "
    "theorem's assumptions hold."
)


def _ratios(cell: PlainResult) -> Array:
    """(seeds, steps): what the theorem bounds, over its order."""
    if cell.settings["regularizer"] == "kl":
        return np.asarray(cell.series["gap"] / (2 * cell.series["resting_gap"]))
    return np.asarray(cell.series["soft_gradient_norm"] ** 2 * cell.steps**_E0)


def _second_half(cell: PlainResult, values: Array, last: int) -> Array:
    """Each seed's mean over the steps from last / 2 to last."""
    late = (2 * cell.steps > last) & (cell.steps <= last)
    return np.asarray(np.average(values[:, late], 1, np.diff(cell.steps, prepend=0)[late]))


def _rows(cell: PlainResult) -> Iterator[dict[str, object]]:
    ratios, steps = _ratios(cell), cell.steps
    lengths = steps[-1] / 10 ** np.arange(3, -0.1, -0.25)
    for last in np.unique(steps[np.abs(steps - lengths[:, None]).argmin(1)]):
        if last > 0:
            misses = _second_half(cell, np.where(np.isnan(ratios), np.nan, ratios > 1), last)
            low, high = bootstrap(misses)
            yield {
                "mdp": cell.problem.name.partition(",")[0],
                "algorithm": cell.algorithm,
                "el": cell.settings[f"{LAMBDA}.exponent"],
                "covered": len(cell.guaranteed_slopes) == 2,
                "steps": int(last),
                "miss rate": misses.mean(),
                "low": low,
                "high": high,
                "mean ratio": _second_half(cell, ratios, last).mean(),
            }


def findings(results: PlainResults) -> Iterator[Section]:
    table = pd.DataFrame(row for cell in results.cells for row in _rows(cell))
    if not len(table):
        return
    decades = table[table["steps"].isin(np.unique(table["steps"])[::-4])]
    yield Section("optimality", "Misses", _CAPTION, _figure(table), decades)


def _figure(table: pd.DataFrame) -> Figure:
    groups, exponents = table.groupby(["algorithm", "mdp"], sort=False), list(table["el"].unique())
    figure, axes = panels(2 * len(groups))
    for column, ((algorithm, mdp), rows) in enumerate(groups):
        top, bottom = axes[column], axes[column + len(groups)]
        for el, line in rows.groupby("el", sort=False):
            style = line_style(exponents.index(el), len(exponents))
            style["label"] = f"{el:g}"
            top.plot(line["steps"], line["miss rate"], **style)
            top.fill_between(
                line["steps"],
                line["low"],
                line["high"],
                color=style["color"],
                alpha=0.2,
                linewidth=0,
            )
            bottom.plot(line["steps"], line["mean ratio"], **style)
        bottom.axhline(1, color="0.2", linestyle=":", linewidth=1)
        top.set(
            xscale="log",
            ylim=(-0.05, 1.05),
            ylabel="miss rate",
            title=literal(f"{algorithm}, {mdp}"),
        )
        bottom.set(xscale="log", yscale="log", xlabel="length of the run", ylabel="mean ratio")
    shared_legend(figure, "lambda's exponent")
    return figure
