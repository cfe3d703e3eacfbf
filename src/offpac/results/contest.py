"""Arranging a sweep's cells for a comparison: problems, algorithms, their settings, and units.

A *unit* is what intervals are taken across: an instance if there are several, and else a seed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown, warn
from offpac.results.plain_result import PlainResult, are_averages
from offpac.results.pools import is_pooled, series_of

OF_PROBLEM = ("mdp", "discount", "start")
_MANY_INSTANCES = 20  # from here on, settings are chosen on other instances and not other seeds


class Candidate(NamedTuple):
    """One setting of one algorithm. `curves` has the shape (instances, seeds, steps).

    `diverged` marks the runs that diverged, as (instances, seeds).
    """

    values: dict[str, object]
    steps: Array
    curves: Array
    diverged: Array


class Contest(NamedTuple):
    """The algorithms on one problem, each with its settings, on the same instances and seeds."""

    problem: str
    entrants: dict[str, list[Candidate]]
    average: bool = False  # whether returns are rewards for each step

    def split(self) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The instances and seeds that choose settings, and those that score them."""
        everything, even, odd = slice(None), slice(0, None, 2), slice(1, None, 2)
        instances, seeds, _ = next(iter(self.entrants.values()))[0].curves.shape
        if all(len(settings) == 1 for settings in self.entrants.values()):
            return (everything, everything), (everything, everything)
        if instances >= _MANY_INSTANCES or seeds == 1:
            return (even, everything), (odd, everything)
        return (everything, even), (everything, odd)


def curve_of(cell: PlainResult, metric: str) -> Array:
    """A metric's (seeds, steps) values. The score is 1 less the normalised gap."""
    recorded = series_of(cell, "normalised_gap" if metric == "score" else metric)
    if metric in cell.series:
        return cell.series[metric]
    if recorded is None or (cell.is_live and metric not in cell.series):
        known = [*cell.series, *(() if cell.is_live else ("score", "normalised_gap"))]
        raise unknown(f"metric of {cell.algorithm} on {cell.problem.name}:", metric, known)
    return np.asarray(1 - recorded if metric == "score" else recorded)


def are_predictions(cells: Sequence[PlainResult]) -> bool:
    return all(cell.settings.get("actor") == "frozen" for cell in cells)


def _task_keys(cells: Sequence[PlainResult]) -> tuple[str, ...]:
    """In prediction, the two policies say what is to be learned and how its error is weighted."""
    return ("actor.policy", "behavior.policy") if are_predictions(cells) else ()


def is_tunable(key: str, pool: str | None) -> bool:
    """Whether a swept key is a setting, and does not name the problem or the run."""
    is_fixed = key in (pool, "variant", "instance", "steps")
    return not is_fixed and key not in OF_PROBLEM and not key.startswith("mdp.")


def tunable(cells: Sequence[PlainResult], pool: str | None) -> list[str]:
    """The swept keys that are settings of an algorithm."""
    keys, task = dict.fromkeys(key for cell in cells for key in cell.swept), _task_keys(cells)
    return [key for key in keys if is_tunable(key, pool) and key not in task]


def contests(
    cells: Sequence[PlainResult],
    pool: str | None,
    tune: Sequence[str],
    by: Sequence[str],
    metric: str,
) -> Iterator[Contest]:
    """Swept keys that are neither tuned nor in `by` tell algorithms apart."""
    if any(map(is_pooled, cells)):
        raise InputError("These results are pooled already. Compare those that they came from.")
    variants = {str(cell.labels.get("variant", "")) for cell in cells}
    prefixed = all(": " in name for name in variants)
    algorithms = defaultdict[object, set[str]](set)
    for cell in cells:
        algorithms[cell.labels.get("variant")].add(cell.algorithm)
    others = [key for key in tunable(cells, pool) if key not in (*tune, *by)]
    apart = [*_task_keys(cells), *by]
    found: dict[str, dict[str, dict[str, list[PlainResult]]]] = {}
    for cell in cells:
        labels = cell.labels
        problem, name = (
            "" if pool == "mdp" else cell.problem.name,
            labels.get("variant", cell.algorithm),
        )
        if prefixed:
            problem, _, name = name.partition(": ")
        splits = [key for key in labels if key.partition(".")[0] in (*OF_PROBLEM[1:], "steps")]
        problem = _joined(
            problem or "pooled", labels, [key for key in (*splits, *apart) if key != pool]
        )
        if "variant" in labels and len(algorithms[labels["variant"]]) > 1:
            name = f"{name}, {cell.algorithm}"
        settings = found.setdefault(problem, {}).setdefault(_joined(name, labels, others), {})
        settings.setdefault(_joined("", labels, tune), []).append(cell)
    for problem, entrants in found.items():
        groups = (group for settings in entrants.values() for group in settings.values())
        average = all(map(are_averages, groups))
        contest = Contest(problem, _aligned(problem, entrants, pool, tune, metric), average)
        budgets = {name: int(own[0].steps[-1]) for name, own in contest.entrants.items()}
        if len(set(budgets.values())) > 1:
            each = ", ".join(f"{brief(name)} {steps:,}" for name, steps in budgets.items())
            warn(
                f"On {problem}, the algorithms are compared at different {cells[0].clock}: {each}."
            )
        yield contest


def _joined(name: str, labels: Mapping[str, object], keys: Sequence[str]) -> str:
    return ", ".join([name, *(f"{key} = {labels[key]}" for key in keys if key in labels)])


def _aligned(
    problem: str,
    entrants: Mapping[str, Mapping[str, list[PlainResult]]],
    pool: str | None,
    tune: Sequence[str],
    metric: str,
) -> dict[str, list[Candidate]]:
    """Each setting's curves on the instances and seeds that all have, which pairs them."""
    groups = [group for settings in entrants.values() for group in settings.values()]
    by_instance = {id(group): {_instance(cell, pool): cell for cell in group} for group in groups}
    if any(len(by_instance[id(group)]) < len(group) for group in groups):
        raise InputError(
            f"On {problem}, several cells have the same algorithm and settings. Choose among "
            "them with Results.select."
        )
    tables = list(by_instance.values())
    instances = [key for key in tables[0] if all(key in table for table in tables)]
    if not instances:
        raise InputError(
            f"On {problem}, {listing(entrants)} did not run on the same model, so they cannot be "
            'compared. Name each variant "problem: algorithm" to set the problems apart.'
        )
    shared = set.intersection(*(set(table[key].seeds) for table in tables for key in instances))
    seeds = [seed for seed in tables[0][instances[0]].seeds if seed in shared]

    def setting(group: list[PlainResult]) -> Candidate:
        own, steps = [by_instance[id(group)][key] for key in instances], group[0].steps
        for cell in own:  # default evaluation points depend on a model's size
            steps = (
                steps if np.array_equal(steps, cell.steps) else np.intersect1d(steps, cell.steps)
            )
        curves = []
        for cell in own:
            row = {seed: index for index, seed in enumerate(cell.seeds)}
            rows = np.array([row[seed] for seed in seeds], int)
            curves.append(curve_of(cell, metric)[rows][:, np.searchsorted(cell.steps, steps)])
        labels = group[0].labels
        values = {key: labels[key] for key in tune if key in labels}
        diverged = [[seed in cell.diverged for seed in seeds] for cell in own]
        return Candidate(values, steps, np.array(curves), np.array(diverged, bool))

    return {name: list(map(setting, settings.values())) for name, settings in entrants.items()}


def _instance(cell: PlainResult, pool: str | None) -> Hashable:
    return repr(cell.labels.get(pool or "")), cell.problem.digest
