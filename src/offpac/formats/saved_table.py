"""The CSV that offpac saves: a long table, and beside it lists of what such a table cannot hold."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.formats.extras import extras_cells
from offpac.formats.period_column import period_cells
from offpac.formats.tables.sheet import Sheet
from offpac.formats.writers import label_column, write_csv
from offpac.mdp.labels import positions
from offpac.mdp.model import Model
from offpac.store.files import require_version

# 2 added a horizon and the average, and 3 durations, periods and the extras.
# A file has the lowest version that holds it.
FORMAT_VERSION = 3
_LISTS = "format", "discount", "state", "start", "group", "action", "horizon", "average", "final"
SIDE_COLUMNS = tuple(f"offpac_{name}" for name in (*_LISTS, "extras"))


class Saved(NamedTuple):
    """The lists beside a table. A table that offpac did not save has the defaults."""

    states: Sequence[str] = ()
    actions: Sequence[str] = ()
    discount: float | None = None
    horizon: float | None = None
    average: bool = False
    start: Mapping[str, float] | None = None
    final_values: Mapping[str, float] | None = None
    groups: Mapping[str, float] | None = None
    extras: Sequence[str] = ()

    def groups_of(self, states: list[str]) -> Array | None:
        """A state that was added to the file since is a group of its own."""
        if self.groups is None:
            return None
        groups = np.arange(len(states)) + int(max(self.groups.values())) + 1
        groups[positions("state", states, self.groups)] = list(self.groups.values())
        return groups


def write_long_table(mdp: Model, path: Path) -> None:
    state, action = np.divmod(
        np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets)), mdp.n_actions
    )
    columns: dict[str, Any] = {
        "period": None if mdp.period is None else period_cells(mdp.period),
        "state": label_column(mdp.states, state),
        "action": label_column(mdp.actions, action),
        "next_state": label_column(mdp.states, mdp.next_state),
        "probability": mdp.probability,
        "cost" if mdp.from_costs else "reward": 0.0 - mdp.reward if mdp.from_costs else mdp.reward,
        "terminated": mdp.terminated,
        "reward_sd": mdp.reward_sd,
        "duration": mdp.duration,
    }
    terms = [mdp.horizon] if mdp.horizon else None, [1] if mdp.average else None, mdp.final_values
    extras = extras_cells(mdp) or None
    is_timed = mdp.duration is not None or mdp.period is not None
    version = 3 if extras or is_timed else 2 if mdp.horizon or mdp.average else 1
    side = [version], [mdp.discount], mdp.states, mdp.start, mdp.groups, mdp.actions, *terms
    columns |= zip(SIDE_COLUMNS, (*side, extras), strict=True)
    lists = {k: pd.Series(pd.array(v)) for k, v in columns.items() if v is not None}
    write_csv(pd.DataFrame(lists), path)


def split_saved(table: Sheet) -> tuple[Saved, Sheet]:
    """What offpac saved beside the table, and the rows that hold outcomes."""
    if "offpac_format" not in table:
        return Saved(), table

    def filled(role: str) -> Sheet:
        return table.take(np.flatnonzero(table.labels(role, may_be_blank=True)[0] >= 0))

    def single(role: str) -> float:
        values = filled(role).numbers(role)
        if len(values) != 1:
            raise InputError(f"{table.name}: the column {role!r} must hold exactly one number.")
        return float(values[0])

    def by_state(role: str) -> dict[str, float] | None:
        return dict(zip(states, listed.numbers(role), strict=True)) if role in table else None

    require_version(single("offpac_format"), FORMAT_VERSION, table.name)
    for role in ("offpac_state", "offpac_action", "offpac_discount", "offpac_start"):
        if role not in table:
            raise InputError(f"{table.name} was saved by offpac, but has lost the column {role!r}.")
    listed, extras = filled("offpac_state"), "offpac_extras"
    codes, states = listed.labels("offpac_state")
    listed.require(codes == np.arange(len(codes)), "this offpac_state is listed twice")
    saved = Saved(
        states=states,
        actions=filled("offpac_action").labels("offpac_action")[1],
        discount=single("offpac_discount"),
        horizon=single("offpac_horizon") if "offpac_horizon" in table else None,
        average="offpac_average" in table and bool(single("offpac_average")),
        start=by_state("offpac_start"),
        final_values=by_state("offpac_final"),
        groups=by_state("offpac_group"),
        extras=filled(extras).columns[extras].to_pylist() if extras in table else (),
    )
    blank = [table.labels(role, True)[0] < 0 for role in ("state", "action", "probability")]
    return saved, table.take(np.flatnonzero(~np.all(blank, axis=0)))
