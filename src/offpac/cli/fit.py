"""`offpac fit`."""

import math
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from offpac.cli import advice
from offpac.cli import arguments as o
from offpac.cli.output import note, say, say_json
from offpac.cli.waits import working
from offpac.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from offpac import MDP, Fit
    from offpac.arrays import Array

FORMAT_VERSION = 2  # of fit.json. Version 1 had `held_out`, and no `log`
_FIT_FILES = ("policy.csv", "values.csv", "visits.csv", "fit.json")


def fit(
    log: o.Log,
    discount: o.Discount = None,
    horizon: advice.Horizon = None,
    start: o.Start = None,
    algorithm: Annotated[
        str,
        Option(
            help="`cautious`, `lower-spibb`, `optimum`, or a preset to replay the rows through."
        ),
    ] = "cautious",
    set_: o.Settings = None,
    column: o.Columns = None,
    bin_: o.Bins = None,
    option: o.Options = None,
    seed: o.Seed = 0,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Learn a policy from logged transitions, and say whether it beats the logged one."""
    import offpac
    from offpac.arrays import checksum
    from offpac.cli.output_files import Outputs
    from offpac.cli.page import page_of
    from offpac.logs.advice.improvement import method_named
    from offpac.report.decision.record import FILES, PAGE
    from offpac.rules.stored import RULE, rule_bytes
    from offpac.store.fingerprint import Fingerprint

    if set_ and method_named(algorithm):
        raise InputError(
            f"The method {algorithm!r} has no settings. --set needs a preset, as in "
            "--algorithm auto."
        )
    recipe = algorithm if method_named(algorithm) else offpac.algorithm(algorithm, o.settings(set_))
    choices: dict[str, Any] = {"discount": discount, "start": start, "seed": seed}
    choices = o.log_options(column, bin_, option) | choices | advice.deadline(horizon)
    replay = None if isinstance(recipe, str) else recipe.pieces.get("replay")
    parts = recipe if isinstance(recipe, str) else (recipe.parts or recipe.pieces, replay)
    content = advice.content_of(log)
    inputs = Fingerprint(content, parts, sorted(choices.items())).digest
    names = (RULE, *_FIT_FILES, *FILES)
    outputs = None if out is None else Outputs(out, names, "fit", inputs, overwrite, [log])
    with working("Reading the log and fitting"):
        result = offpac.fit(log, recipe, **choices)
    with working("Writing the results"):
        facts, tables = _facts(result) | {"seed": seed, "log": checksum(content)}, _tables(result)
        page = page_of(result)
    if outputs is None:
        out = Path("results", f"fit-{checksum(facts)[:8]}")
        outputs = Outputs(out, (), "fit", inputs, overwrite)
    rule = rule_bytes(result.advice, result.horizon)
    outputs.write(tables | {RULE: rule, "fit.json": facts} | page)
    if json:
        say_json(facts)
    else:
        _say_fit(result, facts)
    note(f"Open {out}/{PAGE}. For new cases, run: offpac recommend {shlex.quote(str(out))} ROWS")


def _optimum(mdp: "MDP") -> tuple[float, "Array"]:
    """The counted optimum's return and values. At discount 1, a lucky loop makes them unknown."""
    import numpy as np

    from offpac.exact.returns import optimum_of

    try:
        best = optimum_of(mdp)
    except InputError:
        return np.nan, np.full(mdp.n_states, np.nan)
    return best.expected_return, best.values


def _facts(result: "Fit") -> dict[str, Any]:
    mdp = result.mdp
    return advice.facts_of(result, FORMAT_VERSION) | {
        "rule": result.rule,
        "logged_return": result.logged_return,
        "passes": result.passes,
        "settled": result.settled,
        "expected_return": result.expected_return,
        "optimal_return": _optimum(mdp)[0],
        "thin_states": int(result.thin.sum()),
        "untried_pairs": int((~mdp.mask[~mdp.terminal]).sum()),
        "algorithm": result.algorithm,
        "settings": result.settings,
    }


def _tables(result: "Fit") -> dict[str, "pd.DataFrame"]:
    from offpac.formats.cost_columns import VALUES, with_costs
    from offpac.formats.writers import pair_frame, policy_frame, value_frame

    mdp = result.mdp
    values = value_frame(mdp, result.policy, result.values).assign(
        visits=result.visits.sum(1), thin=result.thin, optimal_value=_optimum(mdp)[1]
    )
    pairs = pair_frame(mdp.states, mdp.actions, mdp.mask, visits=result.visits, q=result.q)
    return {
        "policy.csv": policy_frame(mdp.states, mdp.actions, result.policy),
        "values.csv": with_costs(values, VALUES, mdp.from_costs, for_file=True),
        "visits.csv": with_costs(pairs, VALUES, mdp.from_costs, for_file=True),
    }


def _say_fit(result: "Fit", facts: dict[str, Any]) -> None:
    """The rule comes first only if the log shows that it is better."""
    from offpac.logs.advice.improvement import METHODS
    from offpac.rules.wording import sentences

    rule = "\n".join(sentences(result.advice))
    if result.verdict == "better":
        say(f"{rule}\n")
    say(advice.verdict_text(result, "the recommended policy"))
    if result.verdict != "better":
        say(f"\nThe policy, which the log does not show to be better:\n{rule}")
    advice.say_evidence(result)
    returns = result.logged_return, result.logged_return + result.gain.expected_return
    if not math.isnan(returns[1]):
        today, advised = (advice.amount(result.mdp._sense.shown(each)) for each in returns)
        say(f"Expected {result.titles['reward']}: {today} today, and {advised} with this policy.")
    if facts["thin_states"] or facts["untried_pairs"]:
        say(
            f"Coverage: {facts['thin_states']:,} states are thin, and {facts['untried_pairs']:,} "
            "state-action pairs were never tried."
        )
    if result.algorithm not in METHODS or not result.settled:
        ending = "settled" if result.settled else "did not settle"
        say(f"The policy {ending} by pass {result.passes:,}.")
    say(f"\n{textwrap.fill(result.basis, 100)}")
