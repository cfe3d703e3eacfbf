"""The runs of a comparison, set on the same instances and steps.

A *unit* is what intervals are taken across: an instance if there are several, and else a seed.
"""

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown, warn
from offpac.results.lineup import Entry, Source, joined, line_up
from offpac.results.plain_result import PlainResult
from offpac.results.pools import has_scale, series_of

_MANY_INSTANCES = 20  # from here on, settings are chosen on other instances and not other seeds


class Candidate(NamedTuple):
    """One setting of one algorithm. `curves` has the shape (instances, seeds, steps).

    `diverged` marks the runs that diverged, as (instances, seeds). `is_ours` is false for runs
    from elsewhere, whose seeds do not name our random streams.
    """

    values: dict[str, object]
    steps: Array
    curves: Array
    diverged: Array
    seeds: tuple[int, ...]
    is_ours: bool


class Contest(NamedTuple):
    """The algorithms on one problem, each with its settings, on the same instances."""

    problem: str
    entrants: dict[str, list[Candidate]]
    instances: tuple[Hashable, ...]
    scaled: Array  # for each instance, whether its score has a scale
    average: bool  # whether returns are rewards for each step
    from_costs: bool

    def split(self, name: str) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The instances and seeds that choose an algorithm's settings, and those that score it.

        One with no choice to make is scored on all its seeds, unless half pair it with a tuned one.
        """
        everything, even, odd = slice(None), slice(0, None, 2), slice(1, None, 2)
        tuned = [own[0].seeds for own in self.entrants.values() if len(own) > 1]
        if tuned and (len(self.instances) >= _MANY_INSTANCES or min(map(len, tuned)) == 1):
            return (even, everything), (odd, everything)
        first, *others = self.entrants[name]
        if others or (first.is_ours and first.seeds in tuned):
            return (everything, even), (everything, odd)
        return (everything, everything), (everything, everything)


def curve_of(cell: PlainResult, metric: str) -> Array:
    """A metric's (seeds, steps) values. The score is 1 less the normalised gap."""
    recorded = series_of(cell, "normalised_gap" if metric == "score" else metric)
    if metric in cell.series:
        return cell.series[metric]
    if recorded is None or (cell.is_live and metric not in cell.series):
        known = [*cell.series, *(() if cell.is_live else ("score", "normalised_gap"))]
        raise unknown(f"metric of {cell.algorithm} on {cell.problem.name}:", metric, known)
    return np.asarray(1 - recorded if metric == "score" else recorded)


def contests(
    sources: Sequence[Source], tune: Sequence[str], by: Sequence[str], metric: str
) -> Iterator[Contest]:
    """A contest for each problem of the sources."""
    for problem, entries in line_up(sources, tune, by).items():
        entrants: dict[str, dict[str, dict[Hashable, PlainResult]]] = {}
        for entry in entries:
            settings = entrants.setdefault(entry.name, {})
            table = settings.setdefault(joined("", entry.cell.labels, tune), {})
            if entry.instance in table:
                raise InputError(
                    f"On {problem}, several cells have the same algorithm and settings. Choose "
                    "among them with Results.select."
                )
            table[entry.instance] = entry.cell
        instances = _shared_instances(problem, entrants)
        steps = _shared_steps(problem, [entry for entry in entries if entry.instance in instances])
        candidates = {}
        for name, settings in entrants.items():
            groups = [[table[key] for key in instances] for table in settings.values()]
            seeds = _shared_seeds(problem, name, [cell for group in groups for cell in group])
            candidates[name] = [_candidate(own, seeds, steps, tune, metric) for own in groups]
        budgets = {name: int(own[0].steps[-1]) for name, own in candidates.items()}
        if len(set(budgets.values())) > 1:
            each = ", ".join(f"{brief(name)} {steps:,}" for name, steps in budgets.items())
            clock = entries[0].cell.clock
            warn(f"On {problem}, the algorithms are compared at different {clock}: {each}.")
        cells = {entry.instance: entry.cell for entry in entries}
        scaled = np.array([has_scale(cells[key]) for key in instances])
        average = all(cell.problem.average for cell in cells.values())
        costs = all(entry.cell.problem.from_costs for entry in entries)
        yield Contest(problem, candidates, instances, scaled, average, costs)


def _shared_instances(
    problem: str, entrants: Mapping[str, Mapping[str, Mapping[Hashable, PlainResult]]]
) -> tuple[Hashable, ...]:
    tables = [table for settings in entrants.values() for table in settings.values()]
    instances = tuple(key for key in tables[0] if all(key in table for table in tables))
    if not instances:
        raise InputError(
            f"On {problem}, {listing(entrants)} did not run on the same model, so they cannot be "
            'compared. Name each variant "problem: algorithm" to set the problems apart.'
        )
    total = len({key for table in tables for key in table})
    if len(instances) < total:
        warn(f"On {problem}, all ran on {len(instances)} of {total} instances. Only those count.")
    return instances


def _shared_seeds(problem: str, name: str, cells: Sequence[PlainResult]) -> tuple[int, ...]:
    """Those of an algorithm that all its settings and instances have."""
    shared = set.intersection(*(set(cell.seeds) for cell in cells))
    if any(len(cell.seeds) > len(shared) for cell in cells):
        warn(f"On {problem}, only the {len(shared)} seeds that all of {brief(name)} has count.")
    return tuple(seed for seed in cells[0].seeds if seed in shared)


def _shared_steps(problem: str, entries: Sequence[Entry]) -> Array | None:
    """Where to read the curves of several sources: at the sparsest's steps, in the span of all.

    A sweep's own cells need none, since their lengths and steps were chosen together.
    """
    if len({entry.source for entry in entries}) == 1:
        return None
    grids, clock = [entry.cell.steps for entry in entries], entries[0].cell.clock
    start, end = max(grid[0] for grid in grids), min(grid[-1] for grid in grids)

    def widest_gap(grid: Array) -> float:
        gaps = np.diff(grid)[(grid[1:] > start) & (grid[:-1] < end)]
        return float(gaps.max()) if len(gaps) else np.inf

    sparsest = max(grids, key=lambda grid: (widest_gap(grid), -len(grid)))
    steps = sparsest[(start <= sparsest) & (sparsest <= end)]
    spans = "; ".join(
        dict.fromkeys(
            f"{brief(entry.name)} {len(grid):,} times from {grid[0]:,} to {grid[-1]:,}"
            for entry, grid in zip(entries, grids, strict=True)
        )
    )
    if not steps.any():
        raise InputError(
            f"On {problem}, the results were evaluated at {clock} too far apart to compare: "
            f"{spans}. Evaluate them at the same {clock}."
        )
    if not all(np.array_equal(steps, grid) for grid in grids):
        between = not all(np.isin(steps, grid).all() for grid in grids)
        warn(
            f"On {problem}, the results were evaluated at different {clock}: {spans}. All are "
            f"compared at the same {len(steps):,}, from {steps[0]:,} to {steps[-1]:,}"
            f"{', by linear interpolation' * between}."
        )
    return np.asarray(steps)


def _candidate(
    cells: Sequence[PlainResult],
    seeds: tuple[int, ...],
    steps: Array | None,
    tune: Sequence[str],
    metric: str,
) -> Candidate:
    """One setting, from its cell on each instance."""
    if steps is None:  # default evaluation points depend on a model's size
        steps = functools.reduce(np.intersect1d, (cell.steps for cell in cells))
    curves, diverged = [], []
    for cell in cells:
        row = {seed: index for index, seed in enumerate(cell.seeds)}
        rows = np.array([row[seed] for seed in seeds], int)
        curves.append(_read_at(steps, cell.steps, curve_of(cell, metric)[rows]))
        end = np.inf if steps[-1] == cell.steps[-1] else cell.steps[cell.steps >= steps[-1]][0]
        diverged.append([seed in cell.diverged and cell.diverged[seed] <= end for seed in seeds])
    labels, is_ours = cells[0].labels, cells[0].settings.get("source") != "policies"
    values = {key: labels[key] for key in tune if key in labels}
    return Candidate(values, steps, np.array(curves), np.array(diverged, bool), seeds, is_ours)


def _read_at(steps: Array, recorded: Array, curves: Array) -> Array:
    """The curves at these steps, along straight lines between those that were recorded."""
    after = np.searchsorted(recorded, steps)
    values, between = curves[:, after].astype(float), recorded[after] != steps
    after = after[between]
    share = (steps[between] - recorded[after - 1]) / (recorded[after] - recorded[after - 1])
    values[:, between] = (1 - share) * curves[:, after - 1] + share * curves[:, after]
    return values
