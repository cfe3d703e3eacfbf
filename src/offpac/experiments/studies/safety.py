"""The study `safety`: what each method of `fit` gains on logs of growing size, and what it risks.

It trains nothing, so it has no experiment file. Its folder holds `gains.csv`, with a row for each
log and method, and all else is drawn from that.
"""

import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from offpac.arrays import checksum
from offpac.errors import InputError, OffpacWarning, as_count
from offpac.experiments.studies import SAFETY, SAFETY_TITLE
from offpac.experiments.studies.logged_problems import random_mdp, wet_chicken
from offpac.formats.writers import write_csv
from offpac.logs.advice.counts import CountedLog
from offpac.logs.advice.improvement import METHODS
from offpac.logs.reading.reader import read_log
from offpac.numerics.blas import one_blas_thread
from offpac.numerics.random import as_seeds
from offpac.report import style
from offpac.report.figures import Section
from offpac.report.page import NAME, write_sections
from offpac.store.files import require_version
from offpac.store.output_folder import MANIFEST, Folder

FORMAT_VERSION = 1
GAINS = "gains.csv"
HARMFUL = -0.1  # a share of the possible gain
_DRAWN = NAME, "safety.png", "safety.pdf", "safety.csv"
_UNITS = {"Wet Chicken": "steps", "random MDPs": "episodes"}
_SIZES = {
    "Wet Chicken": (100, 200, 500, 1000, 2000, 5000, 20_000),
    "random MDPs": (10, 20, 50, 200, 500, 2000),
}


class Design(NamedTuple):
    """Each problem with each size of log, and the logs' seeds."""

    cases: list[tuple[str, int]]
    seeds: tuple[int, ...]

    @staticmethod
    def of(largest: object, seeds: object) -> "Design":
        """`largest` leaves out the larger logs, though never a problem's smallest."""
        most = np.inf if largest is None else as_count("steps", largest)
        cases = [
            (name, size)
            for name, sizes in _SIZES.items()
            for size in sizes
            if size <= max(most, sizes[0])
        ]
        return Design(cases, as_seeds(100 if seeds is None else seeds))


def run(
    design: Design, path: Path, overwrite: bool, advance: Callable[[int], None]
) -> pd.DataFrame:
    """Write the study's folder, and return its summary."""
    folder, inputs, rows = Folder(path, overwrite), checksum(design), []
    folder.check([GAINS, *_DRAWN], SAFETY, inputs)
    with one_blas_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", OffpacWarning)  # small logs have dead ends
        for seed in design.seeds:
            problems = {"Wet Chicken": wet_chicken(), "random MDPs": random_mdp(seed)}
            for name, size in design.cases:
                problem = problems[name]
                counted = CountedLog(read_log(problem.log(size, seed)), problem.mdp.discount, None)
                for method in METHODS.values():
                    gain = problem.gain_of(counted.counts.mdp, method.learn(counted).policy)
                    rows.append((name, size, seed, method.name, gain / problem.possible_gain))
                advance(1)
    gains = pd.DataFrame(rows, columns=["problem", "size", "seed", "method", "gain"])
    with folder.replacing(SAFETY, inputs) as staging:
        write_csv(gains.assign(format_version=FORMAT_VERSION), staging / GAINS)
        return _draw(gains, staging)


def is_in(path: Path) -> bool:
    folder = Folder(path)
    return folder.locate(GAINS).is_file() and not folder.locate(MANIFEST).exists()


def redraw(path: Path, overwrite: bool) -> None:
    folder = Folder(path, overwrite)
    try:
        gains = pd.read_csv(
            folder.locate(GAINS), dtype={"gain": float}, float_precision="round_trip"
        )
        require_version(int(gains.format_version.max()), FORMAT_VERSION, path / GAINS)
        gains = gains[["problem", "size", "method", "gain"]]
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{path / GAINS} cannot be read: {error}") from None
    entry = folder.entries().get(GAINS)
    with folder.replacing(SAFETY, entry[2] if entry else "", keep=[GAINS]) as staging:
        _draw(gains, staging)


def _worst(gains: pd.Series) -> float:
    return float(gains.nsmallest(-(-len(gains) // 20)).mean())


def _draw(gains: pd.DataFrame, folder: Path) -> pd.DataFrame:
    groups = gains.groupby(["problem", "size", "method"], sort=False).gain
    statistics = {"logs": "size", "mean": "mean", "stderr": "sem", "worst 5%": _worst}
    table = groups.agg(**statistics, harmful=lambda x: (x < HARMFUL).sum()).reset_index()
    titles = {"mean": "mean gain", "worst 5%": "mean gain of the worst 5% of logs"}
    with style.styled():
        figure, axes = style.panels(4, SAFETY_TITLE)
        for ax, (problem, column) in zip(axes, itertools.product(_SIZES, titles), strict=True):
            for index, method in enumerate(METHODS):
                line = table[(table.problem == problem) & (table.method == method)]
                ax.plot(
                    line["size"],
                    line[column],
                    marker=".",
                    label=method,
                    **style.line_style(index, 3),
                )
            ax.axhline(0, color="0.3", linewidth=0.8)
            ax.set(title=problem, xscale="log", ylabel=titles[column])
            ax.set_xlabel(f"{_UNITS[problem]} in the log")
        style.shared_legend(figure)
    caption = (
        "A gain is (J - J_b) / (J* - J_b) in the true model: 0 is the logging policy, and 1 the "
        f"optimum. A log is harmful if its gain is below {HARMFUL}. Each method sees only the log, "
        "and where it has no advice the logging policy acts."
    )
    write_sections(SAFETY_TITLE, [Section(SAFETY, "Gain and risk", caption, figure, table)], folder)
    return table
