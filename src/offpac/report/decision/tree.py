"""A rule's cases as the branches of a tree, and the gist of a rule that fits into a headline."""

from collections.abc import Sequence
from typing import NamedTuple

from offpac.report.decision.record import RuleCase

_BRIEF = 70  # characters of conditions, up to which a headline can hold them


class Branch(NamedTuple):
    """Conditions, and then either a `case` or more branches."""

    conditions: list[str]
    case: RuleCase | None
    branches: list["Branch"]


class Gist(NamedTuple):
    """A rule that is `usual`'s advice everywhere, but for one `exception` if there is one."""

    usual: RuleCase
    exception: RuleCase | None = None


def branches_of(cases: Sequence[RuleCase], depth: int = 0) -> list[Branch]:
    """Cases that begin with the same conditions share a branch. All share the first `depth`."""
    groups: dict[tuple[str, ...], list[RuleCase]] = {}
    for case in cases:
        groups.setdefault(tuple(case.conditions[depth : depth + 1]), []).append(case)
    found = []
    for first, group in groups.items():
        if len(group) == 1 or not first:
            found += [Branch(case.conditions[depth:], case, []) for case in group]
        elif len(below := branches_of(group, depth + 1)) == 1:
            found.append(below[0]._replace(conditions=[*first, *below[0].conditions]))
        else:
            found.append(Branch([*first], None, below))
    return found


def gist_of(cases: Sequence[RuleCase]) -> Gist | None:
    """None if the rule mixes actions, or needs more than one short exception."""
    groups: dict[str | None, list[RuleCase]] = {}
    for case in cases:
        if not case.keeps and len(case.proposed) != 1:
            return None
        groups.setdefault(None if case.keeps else case.proposed[0][0], []).append(case)
    if len(groups) == 1:
        return None if cases[0].keeps else Gist(cases[0])
    if len(groups) != 2:
        return None
    one, other = groups.values()
    gists = [
        Gist(usual[0], rare[0])
        for usual, rare in ((one, other), (other, one))
        if len(rare) == 1 and not rare[0].keeps and sum(map(len, rare[0].conditions)) <= _BRIEF
    ]
    return min(gists, key=lambda gist: gist.exception.rows if gist.exception else 0, default=None)
