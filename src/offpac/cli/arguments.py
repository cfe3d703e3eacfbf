"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, overload

from typer import Argument, Option

from offpac.cli.waits import working
from offpac.errors import InputError, as_count, listing, warn

if TYPE_CHECKING:
    from offpac.arrays import Array
    from offpac.sources.mdp import MDP

Source = Annotated[
    str, Argument(metavar="MDP", help="A file, a built-in problem such as chain:8, or gym:ID.")
]
Log = Annotated[str, Argument(help="Transitions in a CSV, TSV, xlsx or Parquet file.")]
Discount = Annotated[float | None, Option(help="Between 0 and 1.", show_default="the source's own")]
Start = Annotated[
    str | None, Option(help="A state's label, or label=probability pairs separated by commas.")
]
Preset = Annotated[str, Option("--algorithm", help="A preset: see `offpac list`.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting, such as behavior.epsilon=0.2."),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        "--key",
        metavar="ROLE=NAME",
        help="Your name for a column or an npz array. Repeat it for a state of several columns.",
    ),
]
Bins = Annotated[
    list[str] | None,
    Option(
        "--bin",
        metavar="NAME=RULE",
        help="Group a numeric column into ranges: by a width (5000), at edges (10,20,50) or into "
        "quantiles (q10). Or give the folder of an earlier fit, to use its ranges.",
    ),
]
Horizon = Annotated[
    str | None, Option(metavar="N", help="Stop after N periods. Needs no discount.")
]
FinalValues = Annotated[
    str | None,
    Option(metavar="FILE", help="What states are worth at the horizon: a table, or a=1,b=2."),
]
Average = Annotated[bool, Option("--average", help="Judge by the long-run reward of a step.")]
Options = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="KEY=VALUE",
        help="For the source: sheet, decimal, encoding, layout, ...",
    ),
]
Steps = Annotated[str | None, Option(metavar="N", help="Steps in each run, such as 2e6.")]
Seeds = Annotated[str | None, Option(metavar="N", help="The number of runs, or seeds as in 3,5,8.")]
Seed = Annotated[int, Option(help="The random seed.")]
Workers = Annotated[str | None, Option(metavar="N", help="Threads.", show_default="all cores")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the cells, and estimate time and disk.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The folder to write to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace other results in that folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Debug = Annotated[bool, Option("--debug", help="Run the parts as plain Python, slowly.")]


def _grouped(flag: str, items: list[str] | None) -> dict[str, list[str]]:
    """Each key of KEY=VALUE items, with its values as typed."""
    parsed: dict[str, list[str]] = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} takes KEY=VALUE, but got {item!r}.")
        parsed.setdefault(key.strip(), []).append(value)
    return parsed


def pairs(flag: str, items: list[str] | None) -> dict[str, str]:
    """KEY=VALUE items. The last of a key's values counts, with a warning if they differ."""
    parsed = _grouped(flag, items)
    for key, values in parsed.items():
        if len(set(values)) > 1:
            warn(f"{flag} gives {key} several values: {listing(values)}. Only the last counts.")
    return {key: values[-1] for key, values in parsed.items()}


def _column_names(columns: list[str] | None) -> dict[str, str | list[str]]:
    roles = _grouped("--column", columns)
    return {role: names[0] if len(set(names)) == 1 else names for role, names in roles.items()}


def settings(items: list[str] | None, flag: str = "--set") -> dict[str, Any]:
    from offpac.mdp.specs import parse_value

    return {key: parse_value(value) for key, value in pairs(flag, items).items()}


@overload
def count(text: str) -> int | str: ...
@overload
def count(text: None) -> None: ...
def count(text: str | None) -> int | str | None:
    """2e6 as an int. Anything else stays as typed, for the library to refuse by name."""
    try:
        return as_count("", text, 0, 2**63 - 1)
    except InputError:
        return text


def seed_list(seeds: str | None) -> list[int | str] | int | str | None:
    """A count such as 30, or the seeds themselves, as in "3,5" or "7," for one."""
    if seeds and "," in seeds:
        return [count(seed) for seed in seeds.split(",") if seed.strip()]
    return count(seeds)


def source_options(columns: list[str] | None, options: list[str] | None) -> dict[str, Any]:
    names = {
        key: value
        for key, value in pairs("--option", options).items()
        if key in ("sheet", "model", "encoding")
    }
    found = settings(options, "--option") | names
    for key in found.keys() & {"discount", "start"}:
        raise InputError(f"Give the {key} as --{key}, not as an --option.")
    if columns and "columns" in found:
        raise InputError("Name the columns with either --column or --option columns, not both.")
    return found | ({"columns": _column_names(columns)} if columns else {})


def log_options(
    columns: list[str] | None, bins: list[str] | None, options: list[str] | None
) -> dict[str, Any]:
    """How to read a log."""
    found = source_options(columns, options)
    if not bins:
        return found
    if "bins" in found:
        raise InputError("Give the bins with either --bin or --option bins, not both.")
    is_stored = len(bins) == 1 and "=" not in bins[0] and Path(bins[0]).expanduser().exists()
    return found | {"bins": bins[0] if is_stored else pairs("--bin", bins)}


def policy(
    source: str, mdp: "MDP", columns: list[str] | None, otherwise: str | None = None
) -> "Array":
    """A policy file may call its state and its action what the model's table calls them."""
    from offpac.sources.policy_table import load_policy, with_columns

    with working(f"Reading {source}"):
        return with_columns(
            lambda names: load_policy(source, mdp, columns=names, otherwise=otherwise),
            _column_names(columns),
        )


def load(
    source: str,
    discount: float | None,
    start: str | None,
    columns: list[str] | None,
    options: list[str] | None,
    criterion: dict[str, Any] | None = None,
) -> "MDP":
    from offpac.sources.load import load_mdp

    given = source_options(columns, options) | (criterion or {})
    with working(f"Reading {source}"):
        return load_mdp(source, discount=discount, start=start, **given)


def criterion(horizon: str | None, final_values: str | None, average: bool) -> dict[str, Any]:
    """Those of the three that were given."""
    given = {"horizon": count(horizon), "final_values": final_values, "average": average or None}
    return {key: value for key, value in given.items() if value is not None}
