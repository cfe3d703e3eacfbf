"""The findings of `tracking`: the critic's measured rate beside Theorem 2's."""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from offpac.report.figures import Section, curve_figure
from offpac.report.findings.slopes import method, rate_columns
from offpac.report.style import line_style, literal, panels, shared_legend
from offpac.results.collection import PlainResults
from offpac.theory.exponents import exponents_of, tracking_slope


def findings(results: PlainResults) -> Iterator[Section]:
    rows = []
    for cell in results.cells:
        ea, eb, _ = map(float, exponents_of(cell.settings))
        labels = {"algorithm": cell.algorithm, "ea": ea, "eb": eb}
        promised = {"guaranteed": tracking_slope(ea, eb) or math.nan}
        rows.append(labels | rate_columns(cell, "critic_error", decades=2) | promised)
    table = pd.DataFrame(rows)
    yield Section(
        "tracking",
        "The slope of the critic's squared error",
        f"ea and eb are the critic's and the actor's exponents. {method(2)}",
        _slopes_figure(table),
        table,
    )
    cells = [
        replace(
            cell,
            swept={"ea, eb": f"{row['ea']:g}, {row['eb']:g}"},
            problem=replace(cell.problem, name=cell.algorithm),
            algorithm="",
        )
        for cell, row in zip(results.cells, rows, strict=True)
    ]
    yield curve_figure(cells, "metric-critic_error", metric="critic_error", log=True)


def _slopes_figure(table: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(1)
    pairs = table.drop_duplicates(["ea", "eb"]).reset_index(drop=True)
    place = {(row.ea, row.eb): index for index, row in pairs.iterrows()}
    ends = pairs.index - 0.35, pairs.index + 0.35
    ax.hlines(pairs["guaranteed"], *ends, color="0.1", label="guaranteed")
    ax.hlines(-pairs["ea"], *ends, color="0.4", linestyle=":", label="-ea")
    groups = table.groupby("algorithm", sort=False)
    for index, (name, rows) in enumerate(groups):
        shift = 0.5 * ((index + 0.5) / len(groups) - 0.5)
        xs = [place[pair] + shift for pair in zip(rows["ea"], rows["eb"], strict=True)]
        colour = line_style(index, len(groups))["color"]
        ax.vlines(xs, rows["low"], rows["high"], color=colour)
        ax.plot(
            xs, rows["slope"], "os^"[index % 3], color=colour, markersize=4, label=literal(name)
        )
    ax.set_xticks(pairs.index, [f"{ea:g}, {eb:g}" for ea, eb in place])
    ax.set(xlabel="exponents ea, eb", ylabel="slope of the critic's squared error")
    shared_legend(figure)
    return figure
