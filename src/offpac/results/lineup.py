"""Which problem and which algorithm each cell of some results stands for in a comparison.

Within one source, its labels say so. Between sources, problems are matched by their content.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from offpac.errors import InputError, brief, warn
from offpac.results.plain_result import PlainResult
from offpac.results.pools import is_pooled

OF_PROBLEM = ("mdp", "discount", "start")
_MOST_NAMING_KEYS = 3


class Source(NamedTuple):
    """One of the results to compare. `tag` is what to call it if nothing else tells it apart."""

    cells: Sequence[PlainResult]
    pool: str | None
    tag: str


@dataclass(eq=False)
class Entry:
    """A cell, with the place of its source in the list and the name of its algorithm."""

    cell: PlainResult
    source: int
    name: str
    instance: Hashable


class _Group(NamedTuple):
    """The entries on a problem. `terms` are what defines it besides its models' `digests`."""

    name: str
    source: int
    digests: set[str]
    terms: dict[str, str]
    entries: list[Entry]


def are_predictions(cells: Sequence[PlainResult]) -> bool:
    return all(cell.settings.get("actor") == "frozen" for cell in cells)


def _task_keys(cells: Sequence[PlainResult]) -> tuple[str, ...]:
    """In prediction, the two policies say what is to be learned and how its error is weighted."""
    return ("actor.policy", "behavior.policy") if are_predictions(cells) else ()


def is_tunable(key: str, pool: str | None) -> bool:
    """Whether a swept key is a setting, and does not name the problem or the run."""
    is_fixed = key in (pool, "variant", "instance", "steps")
    return not is_fixed and key not in OF_PROBLEM and not key.startswith("mdp.")


def tunable(source: Source) -> list[str]:
    """The swept keys that are settings of an algorithm."""
    keys = dict.fromkeys(key for cell in source.cells for key in cell.swept)
    task = _task_keys(source.cells)
    return [key for key in keys if is_tunable(key, source.pool) and key not in task]


def joined(name: str, labels: Mapping[str, object], keys: Sequence[str]) -> str:
    return ", ".join([name, *(f"{key} = {labels[key]}" for key in keys if key in labels)])


def line_up(
    sources: Sequence[Source], tune: Sequence[str], by: Sequence[str]
) -> dict[str, list[Entry]]:
    """Each problem's entries. Swept keys in neither `tune` nor `by` tell algorithms apart."""
    groups = [g for n, source in enumerate(sources) for g in _groups(source, n, tune, by)]
    problems = _matched(groups)
    _rename_clashes(problems, sources)
    counts, named = Counter[str](), {}
    for problem in problems:
        counts[problem.name] += 1
        name = problem.name + f" ({counts[problem.name]})" * (counts[problem.name] > 1)
        if name != problem.name:
            warn(
                f"In {sources[problem.source].tag}, {problem.name} is not the same problem as an "
                f"earlier one of that name, so it is compared apart, as {brief(name)}."
            )
        named[name] = sorted(problem.entries, key=lambda entry: entry.source)
    return named


def _groups(source: Source, place: int, tune: Sequence[str], by: Sequence[str]) -> list[_Group]:
    cells, pool, _ = source
    if any(map(is_pooled, cells)):
        raise InputError("These results are pooled already. Compare those that they came from.")
    prefixed = all(": " in str(cell.labels.get("variant", "")) for cell in cells)
    algorithms, copies = defaultdict[object, set[str]](set), defaultdict[str, set[str]](set)
    for cell in cells:
        algorithms[cell.labels.get("variant")].add(cell.algorithm)
        copies[cell.problem.digest].add(repr(cell.labels.get(pool or "")))
    others = [key for key in tunable(source) if key not in (*tune, *by)]
    apart = [key for key in (*_task_keys(cells), *by) if key != pool]
    found: dict[str, _Group] = {}
    for cell in cells:
        labels, digest = cell.labels, cell.problem.digest
        problem = "pooled" if pool == "mdp" else cell.problem.name
        name, facts = str(labels.get("variant", cell.algorithm)), cell.settings | labels
        terms = {key: repr(facts[key]) for key in ("steps", *apart) if key in facts}
        if prefixed:
            problem, _, name = name.partition(": ")
            terms["variant"] = problem
        splits = [key for key in labels if key.partition(".")[0] in (*OF_PROBLEM[1:], "steps")]
        problem = joined(problem, labels, [key for key in (*splits, *apart) if key != pool])
        if "variant" in labels and len(algorithms[labels["variant"]]) > 1:
            name = f"{name}, {cell.algorithm}"
        copy = repr(labels.get(pool or "")) if len(copies[digest]) > 1 else None
        group = found.setdefault(problem, _Group(problem, place, set(), terms, []))
        group.digests.add(digest)
        group.entries.append(Entry(cell, place, joined(name, labels, others), (digest, copy)))
    return list(found.values())


def _matched(groups: Sequence[_Group]) -> list[_Group]:
    """A group joins each problem of another source that has one of its models, on its terms."""
    problems: dict[int, _Group] = {}
    narrow_last = sorted(enumerate(groups), key=lambda g: (-len(g[1].terms), -len(g[1].digests)))
    for place, group in narrow_last:
        homes = [
            problem
            for problem in problems.values()
            if problem.source != group.source
            and problem.digests & group.digests
            and group.terms.items() <= problem.terms.items()
        ]
        for home in homes:
            home.entries.extend(group.entries)
        if not homes:
            problems[place] = group
    return [problems[place] for place in sorted(problems)]


def _rename_clashes(problems: Sequence[_Group], sources: Sequence[Source]) -> None:
    """Where sources use one name on one model, add the settings that differ, or else their tags."""
    users = defaultdict[tuple[str, Hashable], dict[int, PlainResult]](dict)
    for place, problem in enumerate(problems):
        for entry in problem.entries:
            users[entry.name, (place, entry.instance)].setdefault(entry.source, entry.cell)
    clashes = defaultdict[str, list[list[PlainResult]]](list)
    for (name, _), cells in users.items():
        if len(cells) > 1:
            clashes[name].append(list(cells.values()))
    telling = {name: _telling_keys(rivals, sources) for name, rivals in clashes.items()}
    for entry in {entry for problem in problems for entry in problem.entries}:
        if keys := telling.get(entry.name):
            entry.name = joined(entry.name, entry.cell.settings, keys)
        elif entry.name in telling:
            entry.name += f" ({sources[entry.source].tag})"


def _telling_keys(clashes: Sequence[Sequence[PlainResult]], sources: Sequence[Source]) -> list[str]:
    """A few settings that no source sweeps, and that tell each list's cells apart, if any do."""
    swept = {key for source in sources if len(source.cells) > 1 for key in tunable(source)}
    differing = (
        key
        for cells in clashes
        for key in dict.fromkeys(key for cell in cells for key in cell.settings)
        if key not in swept and len({repr(cell.settings.get(key)) for cell in cells}) > 1
    )
    keys = list(dict.fromkeys(differing))
    suffice = all(len({joined("", c.settings, keys) for c in own}) == len(own) for own in clashes)
    return keys if suffice and len(keys) <= _MOST_NAMING_KEYS else []
