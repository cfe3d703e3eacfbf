"""`offpac fit` and `offpac log`."""

import dataclasses
import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from offpac.cli import options as o
from offpac.cli.output import note, say, say_frame, say_json, say_table, working
from offpac.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from offpac import Fit

FORMAT_VERSION = 1  # of fit.json
_FIT_FILES = ("policy.csv", "values.csv", "visits.csv", "fit.json")


def fit(
    log: Annotated[str, Argument(help="Transitions in a CSV, TSV, xlsx or Parquet file.")],
    discount: o.Discount = None,
    start: o.Start = None,
    algorithm: o.Preset = "auto",
    set_: o.Settings = None,
    column: o.Columns = None,
    bin_: o.Bins = None,
    option: o.Options = None,
    held_out: Annotated[float, Option(help="The share kept back to estimate returns.")] = 0.2,
    seed: o.Seed = 0,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Learn a policy from logged transitions."""
    import offpac
    from offpac.arrays import checksum
    from offpac.cli.destination import Outputs
    from offpac.experiments.identity import Identity

    recipe = offpac.algorithm(algorithm, o.settings(set_))
    choices: dict[str, Any] = {
        "discount": discount,
        "start": start,
        "held_out": held_out,
        "seed": seed,
    }
    choices = o.log_options(column, bin_, option) | choices
    inputs = Identity(_content_of(log), recipe.parts, sorted(choices.items())).digest
    outputs = None if out is None else Outputs(out, _FIT_FILES, "fit", inputs, overwrite, [log])
    with working("Fitting"):
        result = offpac.fit(log, recipe, **choices)
    facts, tables = _facts(result) | {"seed": seed}, _tables(result)
    if outputs is None:
        out = Path("results", f"fit-{checksum(facts)[:8]}")
        outputs = Outputs(out, (), "fit", inputs, overwrite)
    outputs.write(tables | {"fit.json": facts})
    note(f"The policy, the values and the visit counts are in {out}")
    if json:
        say_json(facts)
    else:
        _say_fit(result, facts, tables["values.csv"])


def _content_of(log: str) -> list[str | None]:
    """The checksum of a log's file, or of each file in its folder."""
    from offpac.files import file_digest

    path = Path(log).expanduser()
    files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
    return [file_digest(file) for file in files if os.access(file, os.R_OK)]


def _facts(result: "Fit") -> dict[str, Any]:
    import offpac
    from offpac.exact.returns import optimum_of

    mdp = result.mdp
    return {
        "format_version": FORMAT_VERSION,
        "offpac": offpac.__version__,
        "rows": int(result.visits.sum()),
        "discount": mdp.discount,
        "bins": result.bins,
        "costs_negated": mdp.from_costs,
        "passes": result.passes,
        "settled": result.settled,
        "expected_return": result.expected_return,
        "optimal_return": optimum_of(mdp).expected_return,
        "held_out": {name: dataclasses.asdict(e) for name, e in result.held_out.items()},
        "basis": result.basis,
        "thin_states": int(result.thin.sum()),
        "untried_pairs": int((~mdp.mask[~mdp.terminal]).sum()),
        "algorithm": result.algorithm,
        "settings": result.settings,
    }


def _tables(result: "Fit") -> dict[str, "pd.DataFrame"]:
    from offpac.exact.returns import optimum_of
    from offpac.formats.writers import pair_frame, policy_frame, value_frame

    mdp = result.mdp
    values = value_frame(mdp, result.policy, result.values).assign(
        visits=result.visits.sum(1), thin=result.thin, optimal_value=optimum_of(mdp).values
    )
    return {
        "policy.csv": policy_frame(mdp.states, mdp.actions, result.policy * ~mdp.terminal[:, None]),
        "values.csv": values,
        "visits.csv": pair_frame(
            mdp.states, mdp.actions, mdp.mask, visits=result.visits, q=result.q
        ),
    }


def _say_fit(result: "Fit", facts: dict[str, Any], values: "pd.DataFrame") -> None:
    mdp = result.mdp
    size = f"{mdp.n_states:,} states, {mdp.n_actions} actions"
    say(f"{mdp.name}: {facts['rows']:,} transitions, {size}")
    say(
        f"The policy {'settled' if result.settled else 'did not settle'} by pass {result.passes:,}."
    )
    say(
        f"In the model counted from all rows it returns {result.expected_return:.6g}, and the best "
        f"policy {facts['optimal_return']:.6g}. Both are optimistic."
    )
    say(
        f"Coverage: {facts['thin_states']:,} states are thin, and {facts['untried_pairs']:,} "
        "state-action pairs were never tried."
    )
    if mdp.from_costs:
        say("Costs were negated: returns and values are minus the cost.")
    if result.held_out:
        say()
        rows = [
            (name, e.expected_return, 1.96 * e.stderr, f"{e.uncovered:.1%}")
            for name, e in result.held_out.items()
        ]
        say_table(["policy", "held-out return", "± (95%)", "steps with no held-out row"], rows)
    say(f"\n{textwrap.fill(result.basis, 100)}\n")
    say_frame(values, 20)


def log(
    source: o.Source,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .parquet file.")] = Path("log.csv"),
    policy: Annotated[str, Option(metavar="FILE", help="A policy file.")] = "uniform",
    steps: o.Steps = "100_000",
    time_limit: Annotated[str | None, Option(metavar="N", help="Truncate episodes here.")] = None,
    seed: o.Seed = 0,
    discount: o.Discount = None,
    start: o.Start = None,
    column: o.Columns = None,
    option: o.Options = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Generate logged transitions from a model and a policy."""
    import offpac
    from offpac.arrays import checksum
    from offpac.cli.destination import Outputs

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must be a .csv or a .parquet file, but got {str(out)!r}.")
    mdp = o.load(source, discount, start, column, option)
    counts: dict[str, Any] = {"steps": steps, "time_limit": time_limit, "seed": seed}
    behavior = o.policy(policy, mdp, column)
    inputs = checksum(mdp._digest, behavior, o.count(steps), o.count(time_limit), seed)
    outputs = Outputs(
        out.parent, [out.name], f"log {out.name}", inputs, overwrite, [source, policy]
    )
    frame = offpac.make_log(mdp, behavior, **counts)
    outputs.write({out.name: frame})
    note(f"{len(frame):,} transitions are in {out}")
