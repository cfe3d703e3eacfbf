"""Choosing cells by their labels, and pooling many instances of a problem into one curve."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from offpac.algorithms.base import BaseAlgorithm
from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown
from offpac.results.plain_result import PlainResult, sense_of, standard_error
from offpac.sources.mdp import MDP
from offpac.store.manifest import plain


def stream_seed(instance: int, seed: int) -> int:
    """The seed with which `train` repeats a run of the instance at this place in its pool."""
    return (seed + instance * 10**12) % 2**63


def matches(labels: Mapping[str, object], wanted: Mapping[str, object]) -> bool:
    """Whether each wanted key has that value, or one of a list of values."""
    return all(
        labels.get(key) == value or (isinstance(value, list) and labels.get(key) in value)
        for key, value in wanted.items()
    )


def choose(cells: Sequence[PlainResult], wanted: Mapping[str, object]) -> list[int]:
    """The places of the cells that have these labels or settings. Each value must match some."""
    rows = {index: cell.settings | cell.labels for index, cell in enumerate(cells)}
    labels = dict.fromkeys(key for cell in cells for key in cell.labels)
    settings = dict.fromkeys(key for cell in cells for key in cell.settings)
    among = ""
    for key, given in wanted.items():
        if key not in labels and key not in settings:
            raise unknown("key to select by:", key, labels | settings)
        held = {index: plain(row[key]) for index, row in rows.items() if key in row}
        choices = list({repr(value): value for value in held.values()}.values())
        value = _as_label(given)
        values = value if isinstance(value, list) and value and value not in choices else [value]
        for one in values:
            if one not in choices:
                raise InputError(
                    f"No cell{among} has {key} = {brief(one)}. "
                    f"Choose from: {listing(choices, 30) or 'nothing, since none has that key'}."
                )
        rows = {index: rows[index] for index in held if held[index] in values}
        among += f" {'and' if among else 'with'} {key} = {brief(value)}"
    return list(rows)


def _as_label(value: object) -> object:
    """A model or an algorithm goes by its name, and any collection is a list."""
    if isinstance(value, MDP | BaseAlgorithm):
        return value.name or type(value).__name__
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return [_as_label(item) for item in value]
    return plain(value)


def series_of(cell: PlainResult, metric: str) -> Array | None:
    """A recorded metric, or the normalised gap: 0 at the optimum, 1 for the uniform policy."""
    if metric != "normalised_gap" or metric in cell.series:
        return cell.series.get(metric)
    room = _room(cell)
    return cell.series["gap"] / room if room else cell.series["gap"] * 0.0


def shown_series(cell: PlainResult, metric: str) -> Array:
    """A metric that the cell has, as a person reads it."""
    series: Array = np.asarray(series_of(cell, metric))
    return np.asarray(sense_of(cell.problem, metric).shown(series))


def _room(cell: PlainResult) -> float:
    """What the optimum gains on the uniform policy, or 0 if that is only rounding."""
    room = cell.optimal_return - cell.problem.uniform_return
    return 0.0 if room <= 1e-12 * abs(cell.optimal_return) else room


def has_scale(cell: PlainResult) -> bool:
    """Whether the normalised gap tells policies apart on its problem."""
    return 0 < _room(cell) < math.inf


def pool(cells: Sequence[PlainResult], key: str) -> tuple[PlainResult, ...]:
    """One result for each group of cells that differ only in `key`.

    Its rows are instances, each the mean over its seeds, so that its intervals are across
    instances. Its series are the normalised gap and the recorded metrics, and it has no tables.
    Its `diverged` has each run, by `stream_seed`.
    """
    groups: dict[str, list[PlainResult]] = {}
    for cell in cells:
        groups.setdefault(_group(cell.labels, key), []).append(cell)
    return tuple(_pooled(g, key) if key in g[0].labels else g[0] for g in groups.values())


def places(cells: Iterable[Mapping[str, object]], key: str) -> Iterator[int]:
    """For each cell's labels, its place from 0 among the cells that it will be pooled with."""
    sizes = Counter[str]()
    for labels in cells:
        group = _group(labels, key)
        yield sizes[group]
        sizes[group] += 1


def _group(labels: Mapping[str, object], key: str) -> str:
    return repr({name: value for name, value in labels.items() if name != key})


def _pooled(group: list[PlainResult], key: str) -> PlainResult:
    first, steps = group[0], group[0].steps
    for cell in group:  # default evaluation points depend on a model's size
        steps = steps if np.array_equal(steps, cell.steps) else np.intersect1d(steps, cell.steps)
    columns = [np.searchsorted(cell.steps, steps) for cell in group]

    def means(metric: str) -> Array:
        rows = zip((series_of(cell, metric) for cell in group), columns, strict=True)
        return np.stack([np.asarray(values)[:, shared].mean(0) for values, shared in rows])

    name = f"{len(group)} models" if key == "mdp" else first.problem.name
    optimum = math.fsum(cell.optimal_return for cell in group) / len(group)
    costs = all(cell.problem.from_costs for cell in group)
    nothing: dict[str, Any] = dict.fromkeys(
        ("policies", "theta", "q", "values"), np.empty((len(group), 0))
    )
    return replace(
        first,
        problem=replace(
            first.problem, name=name, grid=None, optimal_return=optimum, from_costs=costs
        ),
        seeds=tuple(range(len(group))),
        steps=steps,
        series={metric: means(metric) for metric in (*first.series, "normalised_gap")},
        diverged={
            stream_seed(place, seed): step
            for place, cell in enumerate(group)
            for seed, step in cell.diverged.items()
        },
        swept={k: v for k, v in first.swept.items() if k != key},
        snapshots={},
        weights={},
        memory={},
        guaranteed_slopes={
            name: slope
            for name, slope in first.guaranteed_slopes.items()
            if all(cell.guaranteed_slopes.get(name) == slope for cell in group)
        },
        **nothing,
    )


def is_pooled(cell: PlainResult) -> bool:
    return "normalised_gap" in cell.series


def pooled_frame(cells: Sequence[PlainResult]) -> pd.DataFrame:
    """The pooled curves as one table."""
    return pd.DataFrame(
        cell.labels
        | {"instances": len(gaps), "step": step, "normalised_gap": mean, "stderr": error}
        for cell in filter(is_pooled, cells)
        for gaps in [cell.series["normalised_gap"]]
        for step, mean, error in zip(cell.steps, gaps.mean(0), standard_error(gaps), strict=True)
    )
