"""Matching a table's column names to the roles that a reader needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from offpac.errors import InputError, listing, unknown
from offpac.formats.tables.column_names import ALIASES, LABELS, simplify

IGNORE = "ignore"  # the role by which a user says that a column or a sheet does not matter
OTHER = "other"  # stands for the role of a column that has none
CONTEXT = "context"  # a role whose several columns stay apart
Columns = Mapping[str, str | Sequence[str]]


def titles_of(header: Sequence[object]) -> list[str]:
    """A column with no heading is called by its number."""
    return [str(name).strip() or f"column {i + 1}" for i, name in enumerate(header)]


class MissingColumnError(InputError):
    """A table has no column for `roles`, the first of which is `role`.

    `cause` is the message without its advice.
    """

    role = cause = ""
    roles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Match:
    """The positions in `header` of each role's columns, and of the `others` that are not ignored.

    `missing` has the alternatives for each required column that is absent.
    """

    where: str
    header: list[str]
    positions: dict[str, list[int]]
    others: list[int]
    missing: list[tuple[str, ...]]

    @property
    def wanted(self) -> list[tuple[str, int]]:
        """The role and position of each column to read."""
        roles = self.positions | {OTHER: self.others}
        return [(role, position) for role, positions in roles.items() for position in positions]

    def refusal(self, advice: str = "") -> MissingColumnError:
        """The error that names every missing column."""
        roles = tuple(group[0] for group in self.missing)
        wanted = ", and no column ".join(" or ".join(map(repr, group)) for group in self.missing)
        present = [title for i, title in enumerate(self.header) if title != f"column {i + 1}"]
        cause = f"{self.where}: there is no column {wanted} among {listing(present, 20)}."
        flags = " ".join(f"--column {role}=NAME" for role in roles)
        keys = ", ".join(f"{role!r}: NAME" for role in roles)
        error = MissingColumnError(
            f"{cause} Name yours with {flags}, or columns={{{keys}}}.{advice}"
        )
        error.role, error.roles, error.cause = roles[0], roles, cause
        return error


@dataclass(frozen=True)
class Roles:
    """What a reader looks for. Each entry of `required` lists alternatives."""

    required: tuple[tuple[str, ...], ...]
    optional: tuple[str, ...] = ()
    chosen: Mapping[str, list[str]] = field(default_factory=dict)  # the user's own names
    aliases: Mapping[str, str] = field(default_factory=dict)  # names beyond those in ALIASES
    spared: tuple[str, ...] = ()  # required roles whose absence the reader deals with itself
    gaps: tuple[str, ...] = ()  # roles of several columns, in which a blank is a value of its own

    @property
    def names(self) -> list[str]:
        required = [role for group in self.required for role in group]
        return list(dict.fromkeys([*required, *self.optional, IGNORE]))

    @property
    def ignored(self) -> list[str]:
        return self.chosen.get(IGNORE, [])

    def ignores(self, title: str) -> bool:
        return any(n == title or simplify(n) == simplify(title) != "" for n in self.ignored)

    def within(self, header: Sequence[object]) -> "Roles":
        """For one sheet of a workbook, in which `ignore` may name another sheet or its columns."""
        found = self._candidates(titles_of(header)).get(IGNORE, [])
        own = [name for name, positions in zip(self.ignored, found, strict=True) if positions]
        return replace(self, chosen={**self.chosen, IGNORE: own})

    def choosing(self, columns: Columns | None) -> "Roles":
        """With the user's names, given as {role: name} or {role: [names]}."""
        if not isinstance(columns, Mapping | None):
            raise InputError("columns must map roles to your names, as in {'state': 'From'}.")
        roles = {simplify(role): role for role in self.names}
        chosen: dict[str, list[str]] = {}
        for role, given in (columns or {}).items():
            if simplify(role) not in roles:
                raise unknown("column role", role, self.names)
            names = list(map(str, given if isinstance(given, list | tuple) else [given]))
            if not names:
                raise InputError(f"columns gives no name for {role!r}.")
            role = roles[simplify(role)]
            chosen[role] = list(dict.fromkeys([*chosen.get(role, ()), *names]))
        for role, names in chosen.items():
            if len(names) > 1 and role not in (*LABELS, CONTEXT, IGNORE):
                raise InputError(f"The {role} is one column, but got {listing(names)}.")
        return replace(self, chosen=chosen)

    def _candidates(self, header: Sequence[object]) -> dict[str, list[list[int]]]:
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
                aliases = f"{ALIASES.get(role, '')} {self.aliases.get(role, '')}".split()
                parts = [among(simplify(role)) or among(*aliases)]
                if role == "next_state" and len(self.chosen.get("state", ())) > 1:
                    stems = map(simplify, self.chosen["state"])
                    ahead = [among(f"next{stem}", f"{stem}next") for stem in stems]
                    parts = ahead if all(ahead) else parts
            if role in self.chosen or all(parts):
                found[role] = parts
        return found

    def missing(self, header: Sequence[object]) -> list[tuple[str, ...]]:
        """The required columns that a row does not name."""
        found = {role for role, parts in self._candidates(header).items() if all(parts)}
        return [group for group in self.required if found.isdisjoint(group)]

    def suffices(self, header: Sequence[object]) -> bool:
        return all(group[0] in self.spared for group in self.missing(header))

    def match(self, header: Sequence[object], where: str) -> Match:
        """Give each role its columns, or refuse a header that leaves one missing or in doubt."""
        titles = titles_of(header)
        found = self._candidates(titles)
        for role, names in self.chosen.items():
            for name, part in zip(names, found[role], strict=True):
                if not part:
                    raise InputError(f"{where}: {unknown('column', name, titles)}")
        dismissed = {position for part in found.pop(IGNORE, []) for position in part}
        doubts = self._narrow(found, titles)
        positions = {role: [part[0] for part in parts] for role, parts in found.items()}
        settled = dismissed.union(*positions.values())
        others = [i for i in range(len(titles)) if i not in settled]
        match = Match(where, titles, positions, others, self.missing(titles))
        if not self.suffices(titles):
            more = " Any other column of numbers or flags needs --column ignore=NAME."
            raise match.refusal("".join(f" {doubt}" for doubt in doubts) + more * bool(self.spared))
        if doubts:
            raise InputError(f"{where}: {' '.join(doubts)}")
        return match

    def _narrow(self, found: dict[str, list[list[int]]], titles: list[str]) -> list[str]:
        """Drop the roles that give way to another, and say which are still in doubt."""
        doubts = []
        if {"reward", "cost"} <= found.keys():
            named = self.chosen.keys() & {"reward", "cost"}
            del found["cost" if "reward" in named else "reward"]
            if len(named) != 1:
                doubts.append(
                    "It has both a reward and a cost. Choose one, with --column reward=NAME or "
                    "--column cost=NAME, and leave out the other with --column ignore=NAME."
                )
        for role in ("episode", "time") if "next_state" in found else ():
            if role in found and len(found[role][0]) > 1:  # not needed, so none of them has a role
                del found[role]
        doubts += [
            f"It has several columns that could be the {role}: "
            f"{listing(titles[i] for i in part)}. Pick one with --column {role}=NAME."
            for role, parts in found.items()
            for part in parts
            if len(part) > 1
        ]
        state, following = (
            [titles[part[0]] for part in found.get(role, ())] for role in ("state", "next_state")
        )
        if state and following and len(state) != len(following):
            doubts.append(
                f"The state is {listing(state)}, but the next state is {listing(following)}. Give "
                "each as many columns, in the same order, by repeating --column state=NAME or "
                "--column next_state=NAME."
            )
        return doubts
