"""Tables of returns, with the columns that a person with costs reads."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from offpac.mdp.sense import Sense

if TYPE_CHECKING:
    import pandas as pd

# Each column of returns: the name of its costs, and where they come from. An interval's ends swap.
Names = dict[str, tuple[str, str]]


def _plain(**names: str) -> Names:
    return {column: (name, column) for column, name in names.items()}


def _interval(value: str, low: str, high: str, name: str) -> Names:
    return {value: (name, value), low: (f"{name}_low", high), high: (f"{name}_high", low)}


VALUES = _plain(
    value="cost",
    policy_value="policy_cost",
    optimal_value="optimal_cost",
    bias="relative_cost",
    q="action_cost",
)
SUMMARY = _plain(
    final_return="final_cost", optimal_return="optimal_cost", episode_return="episode_cost"
)
COMPARISON = (
    _interval("final", "final_low", "final_high", "final_cost")
    | _interval("area", "area_low", "area_high", "area_cost")
    | _interval("difference", "low", "high", "cost_difference")
)


def with_costs(
    table: "pd.DataFrame", names: Names, costs: ArrayLike, *, for_file: bool = False
) -> "pd.DataFrame":
    """The table with columns of costs in the place of its returns, for the rows that have `costs`.

    The columns of returns move to the end. A file keeps them whole, for programs to read.
    Otherwise they are kept only for the rows that have rewards.
    """
    is_cost = np.broadcast_to(costs, len(table))
    if not is_cost.any():
        return table
    own = {column: names[column] for column in table if column in names}
    shown = table.rename(columns={column: name for column, (name, _) in own.items()})
    for column, (name, source) in own.items():
        shown[name] = Sense(costs=True).shown(table[source]).where(is_cost)
        if for_file or not is_cost.all():
            shown[column] = table[column].where(for_file | ~is_cost)
    return shown
