"""`offpac recommend`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from offpac.cli import arguments as o
from offpac.cli.output import note, say
from offpac.cli.waits import working
from offpac.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from offpac.mdp.rules import Rule
    from offpac.rules.rows import Rows


def recommend(
    folder: Annotated[
        Path, Argument(help="A folder that `fit` or `solve` wrote, or its rule.json.")
    ],
    rows: Annotated[str, Argument(help="New cases in a CSV, TSV, xlsx or Parquet file.")],
    stage: Annotated[
        int, Option(metavar="N", help="The steps already taken in the episode: 0 at the first.")
    ] = 0,
    option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="For the rows: sheet, decimal or encoding."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv file.", show_default="print it")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Apply a folder's rule to new cases, and write them as CSV with the action for each."""
    from offpac.arrays import checksum
    from offpac.cli.advice import content_of
    from offpac.cli.output_files import Outputs
    from offpac.formats.reader_options import call_with_options
    from offpac.formats.writers import csv_bytes
    from offpac.rules.applying import as_stage, steps_of
    from offpac.rules.fit_folder import rule_in
    from offpac.rules.rows import read_rows

    if out is not None and out.suffix.lower() != ".csv":
        raise InputError(f"--out must be a .csv file, but got {str(out)!r}.")
    folder = folder.expanduser()
    rule, horizon = rule_in(folder)
    stage, steps = as_stage(rule, stage, horizon), steps_of(rule, horizon)
    options = o.source_options(None, option)
    if out is not None:
        inputs = checksum(repr(rule), content_of(rows), stage, sorted(options.items()))
        sources = [rows, *(f"{folder}/{name}.csv" for name in ("policy", "values", "visits"))]
        outputs = Outputs(
            out.parent, [out.name], f"recommend {out.name}", inputs, overwrite, sources
        )
    rule = rule.spelt_out(stage)
    with working(f"Applying the rule to {rows}"):
        table = _table(rule, call_with_options(read_rows, rows, rule, options=options), stage)
    if steps > 1:
        note(f"This is the advice for step {stage + 1:,} of {steps:,}, which is --stage {stage}.")
    if out is not None:
        outputs.write({out.name: table})
        note(f"The advice for {len(table):,} rows is in {out}")
    elif sys.stdout.isatty():
        say(csv_bytes(table).decode("utf-8-sig").removesuffix("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(csv_bytes(table))


def _table(rule: "Rule", rows: "Rows", stage: int) -> "pd.DataFrame":
    """The rows' own columns, the likeliest action, the advice in words, and the probabilities.

    Where the advice is to go on choosing among several actions as today, none is recommended.
    """
    import numpy as np
    import pandas as pd

    from offpac.rules.applying import advise
    from offpac.rules.outline import SURE
    from offpac.rules.wording import KEEP, NO_ADVICE, case_advice

    found, shares = advise(rule, rows, stage)
    chosen = np.full(len(shares), "", object)
    unseen = f"{KEEP}: the log never saw this state"
    words = np.full(len(shares), NO_ADVICE if np.isnan(shares[-1, 0]) else unseen, object)
    for index in np.unique(found[found >= 0]):
        case = rule.cases[index]
        words[index] = case_advice(rule, case)
        if not case.keeps or max(case.shares) >= SURE:
            chosen[index] = rule.actions[shares[index].argmax()]
    added = [("recommended_action", chosen[found]), ("advice", words[found])]
    added += [(f"probability_{name}", shares[found, i]) for i, name in enumerate(rule.actions)]
    columns: dict[str, object] = {}
    for title, cells in [*rows.as_texts(), *added]:
        while title in columns:
            title += "_"
        columns[title] = cells
    return pd.DataFrame(columns)
