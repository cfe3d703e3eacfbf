"""A comparison as a table for a paper. The CSV files have the settings and the counts."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from offpac.errors import printable
from offpac.results.across import Across
from offpac.results.scoring import MEASURES

_ESCAPES = {mark: "\\" + mark for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*`'"}
_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_CAPTION = r"""% For the caption: Means over the scoring runs, $\pm$ a 95\% $t$ interval. An average
% is over the {clock} of learning. The best mean is in bold, and starred if it is significantly
% better than every other, by $t$ tests with Bonferroni's correction."""


def _text(value: object) -> str:
    return "".join(_ESCAPES.get(mark, mark) for mark in printable(value)).replace("--", "-{}-{}")


def _power(number: float) -> int:
    return math.floor(math.log10(abs(number))) if number else 0


def _is_plain(number: float) -> bool:
    """Whether it reads well without a power of ten."""
    return math.isfinite(number) and -3 <= _power(number) < 6


def _cells(rows: pd.DataFrame, pairs: pd.DataFrame, measure: str, maximize: bool) -> Iterator[str]:
    """One measure of the algorithms on one problem. `pairs` are their differences."""
    means = rows[measure]
    best = means.max() if maximize else means.min()
    wins = pairs.better[pairs.measure == measure].value_counts()
    decimals = max([0, *(2 - _power(mean) for mean in means if _is_plain(mean))])
    for row in rows.to_dict("records"):
        mean = row[measure]
        if not math.isfinite(mean):
            yield f"{row['diverged']} diverged" if row["diverged"] else "--"
            continue
        power, places = (0, decimals) if _is_plain(mean) else (_power(mean), 2)
        reach = row[f"{measure}_high"] - mean
        value, error = (f"{number / 10**power:.{places}f}" for number in (mean, reach))
        star = ""
        if mean == best and len(rows) > 1:
            value = rf"\mathbf{{{value}}}"
            star = r"\makebox[0pt][l]{$^*$}" * (int(wins.get(row["algorithm"], 0)) == len(rows) - 1)
        text = rf"{value} \pm {error}" if math.isfinite(reach) else value
        yield (rf"$({text}) \times 10^{{{power}}}$" if power else f"${text}$") + star


def latex_table(
    table: pd.DataFrame,
    differences: pd.DataFrame,
    words: str,
    threshold: float | None,
    maximize: Mapping[str, bool],
    clock: str,
) -> str:
    """A row for each algorithm, in a block for each problem if there are several.

    `words` are what to call the metric, and `maximize` says on each problem whether more is better.
    """
    name, has_problems = _text(words), table.problem.nunique() > 1
    has_steps = threshold is not None and (table.steps < math.inf).any()
    labels = ["Problem", "Algorithm"] if has_problems else ["Algorithm"]
    numbers = [f"Final {name}", f"Average {name}"]
    numbers += [f"Median {clock} to ${threshold:g}$"] if has_steps else []
    lines = [
        _CAPTION.format(clock=clock),
        rf"\begin{{tabular}}{{{'l' * len(labels)}{'r' * len(numbers)}}}",
        r"\hline",
        " & ".join(labels + numbers) + r" \\ \hline",
    ]
    for problem, rows in table.groupby("problem", sort=False):
        pairs = differences[differences.problem == problem]
        columns = [[_text(problem)] + [""] * (len(rows) - 1)] if has_problems else []
        columns.append([_text(algorithm) for algorithm in rows.algorithm])
        columns += [
            list(_cells(rows, pairs, measure, maximize[str(problem)])) for measure in MEASURES
        ]
        if has_steps:
            columns.append([f"{n:,.0f}" if n < math.inf else "not reached" for n in rows.steps])
        lines += [" & ".join(cells) + r" \\" for cells in zip(*columns, strict=True)]
        lines.append(r"\hline")
    return "\n".join([*lines, r"\end{tabular}", ""])


def _estimate(value: float, low: float, high: float) -> str:
    texts = [f"{number:.3f}".replace("inf", r"\infty") for number in (value, low, high)]
    return f"${texts[0]}$" if math.isnan(low) else "${}$ $[{}, {}]$".format(*texts)


def latex_across(across: Across, what: str) -> str:
    """The interquartile means of `what`, and then the probabilities of improvement."""
    means = {_text(row[0]): row[1:4] for row in across.iqm.to_numpy()}
    pairs = {f"{_text(r[0])} over {_text(r[1])}": r[2:] for r in across.improvement.to_numpy()}
    lines = [
        rf"% For the caption: Across {across.iqm.problems[0]} problems, with 95\% stratified "
        "bootstrap intervals.",
        *(f"% {printable(note)}" for note in across.notes),
        r"\begin{tabular}{lr}",
        r"\hline",
    ]
    for heading, rows in (
        (f"Algorithm & Interquartile mean of the {what}", means),
        ("Pair & Probability of improvement", pairs),
    ):
        if rows:
            lines.append(rf"{heading} \\ \hline")
            lines += [rf"{label} & {_estimate(*ends)} \\" for label, ends in rows.items()]
            lines.append(r"\hline")
    return "\n".join([*lines, r"\end{tabular}", ""])
