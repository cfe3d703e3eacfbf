"""`offpac check`."""

import dataclasses

from offpac.cli import arguments as o
from offpac.cli.output import say, say_json
from offpac.cli.waits import working


def check(
    source: o.Source,
    algorithm: o.Preset = "kl",
    set_: o.Settings = None,
    discount: o.Discount = None,
    start: o.Start = None,
    column: o.Columns = None,
    option: o.Options = None,
    json: o.Json = False,
) -> None:
    """Say which of the paper's assumptions hold, and what follows."""
    import offpac

    recipe = offpac.algorithm(algorithm, o.settings(set_))
    with working("Checking"):
        found = offpac.check(o.load(source, discount, start, column, option), recipe)
    if json:
        say_json(dataclasses.asdict(found) | {"contraction_factor": found.contraction_factor()})
    else:
        say(str(found))
