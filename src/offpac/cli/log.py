"""`offpac log`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from offpac.cli import arguments as o
from offpac.cli.output import note
from offpac.cli.waits import working
from offpac.errors import InputError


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
    from offpac.cli.output_files import Outputs

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must be a .csv or a .parquet file, but got {str(out)!r}.")
    mdp = o.load(source, discount, start, column, option)
    counts: dict[str, Any] = {"steps": steps, "time_limit": time_limit, "seed": seed}
    behavior = o.policy(policy, mdp, column)
    inputs = checksum(mdp._digest, behavior, o.count(steps), o.count(time_limit), seed)
    outputs = Outputs(
        out.parent, [out.name], f"log {out.name}", inputs, overwrite, [source, policy]
    )
    with working("Simulating"):
        frame = offpac.make_log(mdp, behavior, **counts)
    outputs.write({out.name: frame})
    note(f"{len(frame):,} transitions are in {out}")
