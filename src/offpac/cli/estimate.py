"""`offpac estimate`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from offpac.cli import advice
from offpac.cli import arguments as o
from offpac.cli.output import note, say, say_json, say_table
from offpac.cli.waits import working
from offpac.errors import InputError

if TYPE_CHECKING:
    from offpac import PolicyEstimate

FORMAT_VERSION = 1  # of estimate.json


def estimate(
    log: o.Log,
    policy: Annotated[
        str,
        Option(
            metavar="ACTION|FILE",
            help="An action's name, or a table of state, action and perhaps probability.",
        ),
    ],
    discount: o.Discount = None,
    horizon: advice.Horizon = None,
    start: o.Start = None,
    method: Annotated[
        str | None,
        Option(
            help="`model`, `wis` (weighted importance sampling) or `dr` (doubly robust).",
            show_default="what suits the log",
        ),
    ] = None,
    propensities: Annotated[
        str | None,
        Option(help="`logged` or `estimated`, for wis and dr.", show_default="logged, if there"),
    ] = None,
    column: o.Columns = None,
    bin_: o.Bins = None,
    option: o.Options = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write estimate.json and report.html here.")
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Estimate a policy of yours from logged transitions, and compare it with the logged one."""
    import offpac
    from offpac.arrays import checksum
    from offpac.cli.output_files import Outputs
    from offpac.cli.page import page_of
    from offpac.report.decision.record import FILES, PAGE

    choices: dict[str, Any] = o.log_options(column, bin_, option) | {
        "discount": discount,
        "start": start,
        "method": method,
        "propensities": propensities,
    }
    choices |= advice.deadline(horizon)
    _require_other_rows(Path(policy), checksum(advice.content_of(log)))
    if out is not None:
        content = advice.content_of(log), advice.content_of(policy) or policy
        inputs = checksum(*content, sorted(choices.items()))
        names = "estimate.json", *FILES
        outputs = Outputs(out, names, "estimate", inputs, overwrite, [log, policy])
    with working("Reading the log and estimating"):
        result = offpac.estimate(log, policy, **choices)
    facts = advice.facts_of(result, FORMAT_VERSION) | advice.figures_of(result)
    facts |= {"bounds": result.bounds, "logged": advice.figures_of(result.logged)}
    facts |= {"method": result.method, "modelled": result.modelled}
    if out is not None:
        with working("Writing the results"):
            outputs.write({"estimate.json": facts} | page_of(result, policy))
    if json:
        say_json(facts)
    else:
        _say_estimate(result)
    if out is not None:
        note(f"Open {out / PAGE}")
    elif not json:
        note("Add --out DIR to write a page that explains this.")


def _say_estimate(result: "PolicyEstimate") -> None:
    say(advice.verdict_text(result, "your policy"))
    advice.say_evidence(result)
    say()
    title, sense = result.titles["reward"], result.mdp._sense
    rows = [
        (name, sense.shown(own.expected_return), *sense.ends(own.low, own.high))
        for name, own in (("yours", result), ("logged", result.logged))
    ]
    say_table(["policy", title, "95% from", "to"], rows)
    if result.uncovered:
        low, high = sense.ends(*result.bounds)
        say(
            f"\nThe log says nothing about {result.uncovered:.2%} of your policy's steps. With "
            f"outcomes like the log's, its total {title} lies between {low:.6g} and {high:.6g}, "
            "before allowing for chance."
        )
    say(f"\n{textwrap.fill(result.basis, 100)}")


def _require_other_rows(policy: Path, log: str) -> None:
    """Refuse the policy of a fit to this very log, whose checksum is `log`."""
    import json

    try:
        is_same = json.loads(policy.with_name("fit.json").read_bytes())["log"] == log
    except (OSError, ValueError, KeyError, TypeError):
        return
    if is_same and policy.name == "policy.csv":
        raise InputError(
            f"{policy} was fitted to this very log, so an estimate from it would flatter it. The "
            "gain in fit.json allows for that. Give another log, or, if you have since made the "
            "policy your own, save it under another name."
        )
