"""Matching a table's column names to the roles that a reader needs."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from offpac.errors import InputError, closest, listing, unknown, warn

_ALIASES = {
    "state": ("idstatefrom", "from", "fromstate", "statefrom"),
    "action": ("idaction",),
    "next_state": ("idstateto", "to", "tostate", "stateto"),
    "probability": ("prob",),
    "terminated": ("terminal", "done"),
    "behavior_probability": ("behaviourprobability", "propensity"),
    "model": ("idoutcome",),
    "episode": ("episodeid", "asset", "assetid"),
    "time": ("timestamp", "step", "timestep", "t", "date"),
}
NUMBERS = ("probability", "reward", "cost", "reward_sd", "behavior_probability")


def simplify(name: Any) -> str:
    """Letter case, spaces and punctuation do not matter in a column's name."""
    return "".join(c for c in unicodedata.normalize("NFKC", str(name)).casefold() if c.isalnum())


@dataclass(frozen=True)
class Roles:
    """Each entry of `required` lists alternatives. `chosen` maps roles to the user's own names."""

    required: tuple[tuple[str, ...], ...]
    optional: tuple[str, ...] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(
            dict.fromkeys([*(role for group in self.required for role in group), *self.optional])
        )

    def choosing(self, columns: Mapping[str, str] | None) -> "Roles":
        """With the user's names, given as {role: name} or the other way round."""
        if not isinstance(columns, Mapping | None):
            raise InputError("columns must map roles to your names, as in {'state': 'From'}.")
        roles, chosen = {simplify(role): role for role in self.names}, {}
        for left, right in (columns or {}).items():
            role, name = (left, right) if simplify(left) in roles else (right, left)
            if simplify(role) not in roles:
                raise unknown("column role", left, self.names)
            chosen[roles[simplify(role)]] = str(name)
        return Roles(self.required, self.optional, chosen)

    def candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """For each role, the positions that have its best-matching name."""
        simple, found = [simplify(name) for name in header], {}
        taken = {simplify(name) for name in self.chosen.values()}
        for role in self.names:
            if role in self.chosen:
                exact = [
                    i for i, name in enumerate(header) if str(name).strip() == self.chosen[role]
                ]
                tiers = [
                    exact,
                    [i for i, n in enumerate(simple) if n and n == simplify(self.chosen[role])],
                ]
            else:
                wanted = [{simplify(role)} - taken, set(_ALIASES.get(role, ())) - taken]
                tiers = [[i for i, name in enumerate(simple) if name in names] for names in wanted]
            if positions := next(filter(None, tiers), None):
                found[role] = positions
        return found

    def score(self, header: Sequence[Any]) -> int:
        """How many of the required columns a row names."""
        found = self.candidates(header)
        return sum(not found.keys().isdisjoint(group) for group in self.required)

    def match(self, header: Sequence[Any], where: str) -> dict[str, int]:
        """Each present role's position."""
        found, present = self.candidates(header), [str(n).strip() for n in header if str(n).strip()]
        for role in self.chosen.keys() - found.keys():
            raise InputError(f"{where}: {unknown('column', self.chosen[role], present)}")
        for group in self.required:
            if found.keys().isdisjoint(group):
                raise InputError(
                    f"{where}: there is no column {' or '.join(map(repr, group))} among "
                    f"{listing(present, 20)}. Name yours with --column {group[0]}=NAME, "
                    f"or columns={{{group[0]!r}: NAME}}."
                )
        if {"reward", "cost"} <= found.keys():
            if len(named := self.chosen.keys() & {"reward", "cost"}) != 1:
                raise InputError(
                    f"{where}: it has both a reward and a cost. Choose one, with "
                    "--column reward=NAME or --column cost=NAME."
                )
            del found["cost" if "reward" in named else "reward"]
        for role in ("episode", "time") if "next_state" in found else ():
            if len(found.get(role, ())) > 1:  # they are not needed, so doubt is no error
                del found[role]
        used = {position for positions in found.values() for position in positions}
        unused = [simplify(name) for i, name in enumerate(header) if i not in used]
        for role in self.names:
            if len(found.get(role, ())) > 1:
                names = listing(header[i] for i in found[role])
                raise InputError(f"{where}: several columns could be the {role}: {names}.")
            if role not in found and (near := closest(simplify(role), unused, 0.85)):
                warn(f"{where}: the column {near!r} is ignored. Did you mean {role!r}?")
        return {role: positions[0] for role, positions in found.items()}
