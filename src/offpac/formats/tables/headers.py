"""Matching a table's column names to the roles that a reader needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from offpac.errors import InputError, closest, listing, unknown, warn
from offpac.formats.tables.column_names import ALIASES, LABELS, simplify, suggested_kind

IGNORE = "ignore"  # the role by which a user says that a column does not matter
SUSPECT = "suspect"  # an ignored column that is read only to see whether it should have been
SAMPLE_ROWS = 20_000  # of any other ignored column, which are read for the same reason
_MOST_SAMPLED = 100  # columns
Columns = Mapping[str, str | Sequence[str]]
_SETTLED_BY = {
    "weight": ("probability",),
    "start": ("episode",),
    "next state": ("next_state",),
    "episode": ("episode", "next_state"),
}


class MissingColumnError(InputError):
    """A table has no column for `role`. `cause` is the message without its advice."""

    role = cause = ""


@dataclass(frozen=True)
class Match:
    """The positions in `header` of each role's columns, and of those to check among the rest."""

    header: list[str]
    positions: dict[str, list[int]]
    suspects: list[int]
    sampled: list[int]

    @property
    def used(self) -> set[int]:
        return {position for positions in self.positions.values() for position in positions}

    @property
    def wanted(self) -> list[tuple[str, int]]:
        """The role and position of each column to read."""
        roles = self.positions | {SUSPECT: self.suspects}
        return [(role, position) for role, positions in roles.items() for position in positions]


@dataclass(frozen=True)
class Roles:
    """Each entry of `required` lists alternatives. `chosen` maps roles to the user's own names."""

    required: tuple[tuple[str, ...], ...]
    optional: tuple[str, ...] = ()
    chosen: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        required = [role for group in self.required for role in group]
        return list(dict.fromkeys([*required, *self.optional, IGNORE]))

    def choosing(self, columns: Columns | None) -> "Roles":
        """With the user's names, given as {role: name}, {role: [names]} or {name: role}."""
        if not isinstance(columns, Mapping | None):
            raise InputError("columns must map roles to your names, as in {'state': 'From'}.")
        roles = {simplify(role): role for role in self.names}
        chosen: dict[str, list[str]] = {}
        for left, given in (columns or {}).items():
            rights = list(given) if isinstance(given, list | tuple) else [given]
            if not rights:
                raise InputError(f"columns gives no name for {left!r}.")
            for right in rights:
                role, name = (left, right) if simplify(left) in roles else (right, left)
                if simplify(role) not in roles:
                    raise unknown("column role", left, self.names)
                names = chosen.setdefault(roles[simplify(role)], [])
                if str(name) not in names:
                    names.append(str(name))
        for role, names in chosen.items():
            if len(names) > 1 and role not in (*LABELS, IGNORE):
                raise InputError(f"The {role} is one column, but got {listing(names)}.")
        return Roles(self.required, self.optional, chosen)

    def candidates(self, header: Sequence[object]) -> dict[str, list[list[int]]]:
        """For each role that is present, and each of its parts, the best-matching positions."""
        simple = [simplify(name) for name in header]
        taken = {simplify(name) for names in self.chosen.values() for name in names}

        def named(name: str) -> list[int]:
            exact = [i for i, title in enumerate(header) if str(title).strip() == name]
            wanted = simplify(name)
            return exact or [i for i, title in enumerate(simple) if title and title == wanted]

        def among(*names: str) -> list[int]:
            return [i for i, title in enumerate(simple) if title in names and title not in taken]

        found = {}
        for role in self.names:
            if role in self.chosen:
                parts = [named(name) for name in self.chosen[role]]
            else:
                parts = [among(simplify(role)) or among(*ALIASES.get(role, "").split())]
                if role == "next_state" and len(self.chosen.get("state", ())) > 1:
                    stems = map(simplify, self.chosen["state"])
                    ahead = [among(f"next{stem}", f"{stem}next") for stem in stems]
                    parts = ahead if all(ahead) else parts
            if role in self.chosen or all(parts):
                found[role] = parts
        return found

    def score(self, header: Sequence[object]) -> int:
        """How many of the required columns a row names."""
        found = {role for role, parts in self.candidates(header).items() if all(parts)}
        return sum(not found.isdisjoint(group) for group in self.required)

    def match(self, header: Sequence[object], where: str) -> Match:
        """Give each role its columns, or refuse a header that leaves one missing or in doubt."""
        flag = self.chosen.get("done", [""])[0]
        if flag in ("terminated", "truncated") and flag not in map(simplify, header):
            others = {role: names for role, names in self.chosen.items() if role != "done"}
            turned = replace(self, chosen=others | {flag: ["done"]})  # it was {name: role}
            return turned.match(header, where)
        found, titles = self.candidates(header), [str(name).strip() for name in header]
        self._require_columns(found, [title for title in titles if title], where)
        dismissed = {position for part in found.pop(IGNORE, []) for position in part}
        if {"reward", "cost"} <= found.keys():
            named = self.chosen.keys() & {"reward", "cost"}
            if len(named) != 1:
                raise InputError(
                    f"{where}: it has both a reward and a cost. Choose one, with "
                    "--column reward=NAME or --column cost=NAME."
                )
            del found["cost" if "reward" in named else "reward"]
        for role in ("episode", "time") if "next_state" in found else ():
            if role in found and len(found[role][0]) > 1:  # not needed, so doubt is no error
                names = listing(titles[i] for i in found.pop(role)[0])
                warn(f"{where}: {names} are ignored. Pick one with --column {role}=NAME.")
        for role, parts in found.items():
            for part in parts:
                if len(part) > 1:
                    names = listing(titles[i] for i in part)
                    raise InputError(
                        f"{where}: several columns could be the {role}: {names}. Pick one with "
                        f"--column {role}=NAME."
                    )
        positions = {role: [part[0] for part in parts] for role, parts in found.items()}
        _require_like_states(positions, titles, where)
        settled = dismissed.union(*positions.values())
        rest = [i for i in range(len(titles)) if i not in settled]
        for role in [role for role in self.names if role not in (*positions, "done", IGNORE)]:
            near = closest(simplify(role), (simplify(titles[i]) for i in rest), 0.85)
            if near and near != simplify(role):
                warn(f"{where}: the column {near!r} is ignored. Did you mean {role!r}?")
        suspects = [i for i in rest if _may_matter(titles[i], positions)]
        return Match(titles, positions, suspects, [i for i in rest if titles[i]][:_MOST_SAMPLED])

    def _require_columns(
        self, found: dict[str, list[list[int]]], present: list[str], where: str
    ) -> None:
        for role, names in self.chosen.items():
            for name, part in zip(names, found[role], strict=True):
                if not part:
                    raise InputError(f"{where}: {unknown('column', name, present)}")
        for group in self.required:
            if found.keys().isdisjoint(group):
                wanted = " or ".join(map(repr, group))
                cause = f"{where}: there is no column {wanted} among {listing(present, 20)}."
                error = MissingColumnError(
                    f"{cause} Name yours with --column {group[0]}=NAME, "
                    f"or columns={{{group[0]!r}: NAME}}."
                )
                error.role, error.cause = group[0], cause
                raise error


def _may_matter(title: str, positions: dict[str, list[int]]) -> bool:
    """Whether a name suggests something that the columns with a role do not already give."""
    kind = suggested_kind(title)
    return kind is not None and positions.keys().isdisjoint(_SETTLED_BY.get(kind, ()))


def _require_like_states(positions: dict[str, list[int]], titles: list[str], where: str) -> None:
    state = positions["state"]
    following = positions.get("next_state", state)
    if len(state) != len(following):
        raise InputError(
            f"{where}: the state is {listing(titles[i] for i in state)}, but the next state is "
            f"{listing(titles[i] for i in following)}. Give each as many columns, in the same "
            "order, by repeating --column state=NAME or --column next_state=NAME."
        )
