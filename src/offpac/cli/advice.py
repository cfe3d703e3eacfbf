"""What `offpac fit` and `offpac estimate` share: the verdict in words and as JSON."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from offpac.cli.output import say

if TYPE_CHECKING:
    from offpac import Estimate, Fit, PolicyEstimate


def content_of(log: str) -> list[str | None]:
    """The checksum of a table's file, or of each file in its folder."""
    from offpac.store.files import file_digest

    path = Path(log).expanduser()
    parts = (file for file in path.rglob("*") if file.suffix in (".parquet", ".arrow", ".hdf5"))
    files = sorted(parts) if path.is_dir() else [path]
    return [file_digest(file) for file in files if os.access(file, os.R_OK)]


def figures_of(estimate: "Estimate") -> dict[str, float]:
    names = "expected_return", "stderr", "uncovered", "low", "high"
    return {name: getattr(estimate, name) for name in names}


def facts_of(result: "Fit | PolicyEstimate", format_version: int) -> dict[str, object]:
    import offpac

    return {
        "format_version": format_version,
        "offpac": offpac.__version__,
        "verdict": result.verdict,
        "gain": figures_of(result.gain),
        "thin_share": result.thin_share,
        "rows": int(result.visits.sum()),
        "discount": result.mdp.discount,
        "bins": result.bins,
        "costs_negated": result.mdp.from_costs,
        "basis": result.basis,
    }


def say_verdict(result: "Fit | PolicyEstimate", subject: str) -> None:
    """The first lines of output. `subject` names the policy."""
    from offpac.logs.advice.counts import THIN
    from offpac.logs.advice.gain import has_choices

    gain, mdp = result.gain, result.mdp
    words = f"{subject.capitalize()} is {result.verdict} than the logged one"
    if result.verdict == "unclear":
        words = f"The log cannot tell whether {subject} is better than the logged one"
    if not has_choices(result.visits):
        words += ", since it never varies the action within a state"
    if math.isnan(gain.expected_return):
        say(f"{words}: there is no estimate of the gain.")
    else:
        say(
            f"{words}: the {'saving' if mdp.from_costs else 'gain'} is {gain.expected_return:.4g} "
            f"(95% interval {gain.low:.4g} to {gain.high:.4g})."
        )
    say(f"{result.thin_share:.0%} of that rests on thin data: actions with under {THIN} rows.")
    size = f"{mdp.n_states:,} state(s), {mdp.n_actions} action(s)"
    say(f"\n{mdp.name}: {result.visits.sum():,} transitions, {size}")
    if mdp.from_costs:
        say("Costs were negated: returns and values are minus the cost.")
