"""What `offpac fit` and `offpac estimate` share: the verdict in words and as JSON."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from offpac.cli.arguments import count
from offpac.cli.output import say
from offpac.errors import printable

if TYPE_CHECKING:
    from offpac import Estimate, Fit, PolicyEstimate

Horizon = Annotated[
    str | None, Option(metavar="N", help="Episodes end after N steps at most. Needs no discount.")
]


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
        "horizon": result.horizon,
        "bins": result.bins,
        "costs_negated": result.mdp.from_costs,
        "basis": result.basis,
    }


def deadline(horizon: str | None) -> dict[str, int | str]:
    return {} if horizon is None else {"horizon": count(horizon)}


def span_of(result: "Fit | PolicyEstimate") -> str:
    """What a return is the total of."""
    if result.is_single:
        return "for each decision"
    span = "for each episode" if result.horizon or result.mdp.discount == 1 else "in all"
    return span + f", discounted by {result.mdp.discount:g} a step" * (result.mdp.discount < 1)


def verdict_text(result: "Fit | PolicyEstimate", subject: str) -> str:
    """Whether the policy that `subject` names beats the logged one, and by how much."""
    from offpac.logs.advice.gain import has_choices
    from offpac.mdp.sense import Sense

    gain, title = result.gain, result.titles["reward"]
    words = f"{subject.capitalize()} is {result.verdict} than the logged one"
    if result.verdict == "unclear":
        words = f"The log cannot tell whether {subject} is better than the logged one"
    if not has_choices(result.visits):
        words += ", since it never varies the action within a state"
    if math.isnan(gain.expected_return):
        return f"{words}: there is no estimate of the {result.mdp._sense.gain}."
    turned = Sense(costs=result.mdp.from_costs and gain.expected_return < 0)
    name = turned.word(result.mdp._sense.gain, "extra cost")
    value, low, high = map(
        amount, (turned.shown(gain.expected_return), *turned.ends(gain.low, gain.high))
    )
    unit = f" in {printable(title)}" * (title.casefold() not in ("reward", "cost"))
    return f"{words}: the {name} is {value}{unit} (95% interval {low} to {high}) {span_of(result)}."


def amount(value: float) -> str:
    """Four digits, or all the whole ones."""
    return f"{value:,.0f}" if 9999 < abs(value) < 1e15 else f"{value:.4g}"


def say_evidence(result: "Fit | PolicyEstimate") -> None:
    """How much of the gain rests on few rows, and the log's size."""
    from offpac.logs.advice.counts import THIN

    mdp = result.mdp
    if result.thin_share >= 0.005:
        say(f"{result.thin_share:.0%} of that rests on thin data: actions with under {THIN} rows.")
    states = f"{mdp.n_states:,} state(s), " * bool(result.state_columns)
    say(f"\n{mdp.name}: {result.visits.sum():,} transitions, {states}{mdp.n_actions} action(s)")
