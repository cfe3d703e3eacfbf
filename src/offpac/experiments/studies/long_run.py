"""The findings of `long-run`: the gap, the least action probability, and condition 21."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from offpac.numerics.statistics import bootstrap
from offpac.report.figures import Section, curve_figure
from offpac.report.rates import method, rate_columns
from offpac.results.collection import Results
from offpac.results.result import Result
from offpac.theory.exponents import exponents_of


def _with_condition(cell: Result) -> Result:
    """Adds t^-(1 - eb) / (lambda_t (min pi_t)^2), without lambda's scale."""
    _, eb, el = exponents_of(cell.settings)
    time = np.maximum(cell.steps + cell.settings["actor.step_size.offset"], 1)
    values = time ** float(el - (1 - eb)) / cell.series["least_probability"] ** 2
    return replace(cell, series=cell.series | {"condition_21": values})


def findings(results: Results) -> Iterator[Section]:
    cells, rows = [_with_condition(cell) for cell in results], []
    for cell in cells:
        labels = {"mdp": cell.problem.name, "algorithm": cell.algorithm}
        labels["el"] = cell.settings["regularizer.weight.exponent"]
        for metric in ("gap", "least_probability", "condition_21"):
            finals = cell.series[metric][:, -1]
            low, high = bootstrap(finals)
            last = {"metric": metric, "final": finals.mean(), "from": low, "to": high}
            rows.append(labels | last | rate_columns(cell, metric))
    caption = (
        "condition_21 is t^-(1 - eb - el) / (min pi)^2, which must tend to 0, so its slope must be "
        f"negative. From and to are a 95% bootstrap interval of the final mean. {method()}"
    )
    yield Section("long-run", "Final values and slopes", caption, table=pd.DataFrame(rows))
    for metric in ("gap", "least_probability", "condition_21"):
        yield curve_figure(cells, metric.replace("_", "-"), metric=metric, log=True)
