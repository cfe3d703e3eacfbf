"""Ranges that turn a numeric reading into a label, such as "5000 to <10000".

A range holds its lower edge and not its upper one. Its label spells both edges exactly, so a
policy file needs nothing else to be applied to new readings.
"""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress, pairwise
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, as_count, as_number, brief, warn
from offpac.formats.text import read_text
from offpac.mdp.labels import label_parts

Cut: TypeAlias = float | list[float]  # a width, or edges
BinRule: TypeAlias = float | str | Sequence[float] | Array
BinRules: TypeAlias = Mapping[str, BinRule] | str | os.PathLike[str]

MOST_BINS = 100_000  # of one column
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
_RANGE = re.compile(
    rf"(?:under ?|< ?){_NUMBER}|{_NUMBER} ?to ?< ?{_NUMBER}|{_NUMBER} or more|>= ?{_NUMBER}"
)


@dataclass(frozen=True)
class Quantiles:
    """This many ranges, with about as many rows in each."""

    count: int


def as_rules(bins: BinRules | None) -> dict[str, Cut | Quantiles]:
    """Each column's rule, from a mapping or from the JSON file of an earlier result."""
    if isinstance(bins, str | os.PathLike):
        bins = _stored_rules(Path(bins).expanduser())
    if not isinstance(bins, Mapping | None):
        raise InputError(
            f"bins must map columns to rules, as in {{'age': 10}}, but got {brief(bins)}."
        )
    return {str(name): _as_rule(str(name), rule) for name, rule in (bins or {}).items()}


def _stored_rules(path: Path) -> Mapping[str, BinRule]:
    try:
        stored = json.loads(read_text(path / "fit.json" if path.is_dir() else path))["bins"]
    except (json.JSONDecodeError, RecursionError, KeyError, TypeError):
        stored = None
    if not stored or not isinstance(stored, dict):
        raise InputError(f"{path} holds no bins. Give the folder of a fit that was made with some.")
    return stored


def _as_rule(name: str, rule: BinRule) -> Cut | Quantiles:
    what = f"The bins of {brief(name)}"
    if isinstance(rule, str):
        quantiles = re.fullmatch(r"q(\d+)", rule.strip().lower())
        if quantiles:
            return Quantiles(as_count(f"{what}: their number", quantiles[1], 2, MOST_BINS))
        rule = _typed_cut(what, rule.strip())
    if not isinstance(rule, Sequence | np.ndarray | pd.Series | pd.Index):
        width = as_number(f"{what}: their width", rule)
        if width <= 0:
            raise InputError(f"{what}: their width must be above 0, but got {width:g}.")
        return width
    edges = [as_number(f"{what}: an edge", edge, finite=False) for edge in rule]
    finite = [edge for edge in edges if math.isfinite(edge)]
    if not finite or any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"{what} need edges that rise, but got {brief(edges)}.")
    return finite


def _typed_cut(what: str, text: str) -> Cut:
    pieces = [piece.strip() for piece in text.strip("[]()").split(",")]
    if any(re.match(r"0\d", piece) for piece in pieces):
        raise InputError(
            f"{what}: commas separate edges, so write {brief(text)} with no commas inside a number."
        )
    try:
        numbers = [_typed_number(piece) for piece in pieces if piece]
    except ValueError:
        numbers = []
    if not numbers:
        raise InputError(
            f"{what} must be a width such as 5000, edges such as 10,20,50, or a number of "
            f"quantiles such as q10, but got {brief(text)}."
        )
    return numbers if len(pieces) > 1 or text.startswith("[") else numbers[0]


def _typed_number(text: str) -> float:
    return float(f"{text[:-1].strip()}e-2") if text.endswith("%") else float(text)


def quantile_edges(name: str, readings: Array, count: int) -> list[float]:
    """Edges at the quantiles, each with as few digits as moves it by under 2% of a range's rows."""
    edges = rounded_quantiles(readings, count, 0.02)
    if not edges:
        raise InputError(f"{brief(name)} has no quantiles, since its readings do not vary.")
    if len(edges) + 1 < count:
        warn(
            f"{brief(name)} has {len(edges) + 1} bins, not {count}, since equal readings cannot "
            "be parted."
        )
    return edges


def rounded_quantiles(readings: Array, count: int, slack: float) -> list[float]:
    """Short numbers that are within `slack` of a range's rows from the quantiles."""
    ranked = np.sort(readings[~np.isnan(readings)])
    if not len(ranked) or ranked[0] == ranked[-1]:
        return []
    second = ranked[np.searchsorted(ranked, ranked[0], "right")]  # so that no range is empty
    exact = np.unique(np.maximum(ranked[np.arange(1, count) * len(ranked) // count], second))
    edges, rows = set(), slack * len(ranked) / count
    for edge, rank in zip(exact, np.searchsorted(ranked, exact), strict=True):
        rounded = (float(f"{edge:.{digits}g}") for digits in range(1, 18))
        edges.add(next(e for e in rounded if abs(np.searchsorted(ranked, e) - rank) <= rows))
    return sorted(edges)


def edges_of(name: str, readings: Array, rule: Cut) -> list[float]:
    return rule if isinstance(rule, list) else _multiples_around(name, readings, rule)


def cut(name: str, readings: Array, rule: Cut) -> tuple[Array, list[str]]:
    """Each reading's index into the labels of the ranges that occur. A missing one's is blank."""
    edges = edges_of(name, readings, rule)
    with np.errstate(over="ignore"):  # as a float32, 0.7 is below the float64 0.7
        codes = np.searchsorted(np.array(edges, readings.dtype), readings, "right").astype(np.int32)
    codes[np.isnan(readings)] = len(edges) + 1
    labels = [*map(range_label, [-math.inf, *edges], [*edges, math.inf]), ""]
    occurs = np.bincount(codes, minlength=len(labels)) > 0
    if occurs[:-1].sum() == 1 and np.nanmin(readings) < np.nanmax(readings):
        warn(
            f"The readings of {brief(name)}, from {np.nanmin(readings):g} to "
            f"{np.nanmax(readings):g}, all fall in the one range {labels[occurs.argmax()]!r}."
        )
    return (occurs.cumsum(dtype=np.int32) - 1)[codes], list(compress(labels, occurs))


def _multiples_around(name: str, readings: Array, width: float) -> list[float]:
    """The multiples of `width` beside the readings, in decimals, so that 3 times 0.1 is 0.3."""
    with np.errstate(over="ignore"):
        steps = pd.unique(np.floor(np.divide(readings, width, dtype=float)))
    steps = steps[~np.isnan(steps)]
    if len(steps) > MOST_BINS or (np.abs(steps) > 1e14).any():
        raise InputError(
            f"The bins of {brief(name)} are too narrow: a width of {width:g} is too fine for "
            f"readings from {np.nanmin(readings):g} to {np.nanmax(readings):g}. The limit is "
            f"{MOST_BINS:,} bins."
        )
    near = np.unique(steps.astype(np.int64)[:, None] + np.arange(-1, 3))
    return [float(step * Decimal(repr(width))) for step in near.tolist()] or [0.0]


def range_label(low: float, high: float) -> str:
    """How the range from `low` up to `high` is written."""
    first, last = (repr(edge + 0.0).removesuffix(".0") for edge in (low, high))
    if low == -math.inf:
        return f"under {last}"
    return f"{first} or more" if high == math.inf else f"{first} to <{last}"


def range_of(label: str) -> tuple[float, float] | None:
    """Undo `range_label`. People may also type "<5" and ">=5"."""
    match = _RANGE.fullmatch(" ".join(label.casefold().split()))
    if match is None:
        return None
    return float(match[2] or match[4] or match[5] or "-inf"), float(match[1] or match[3] or "inf")


class StateColumn(NamedTuple):
    """Each state's index into a column's `values`, and where each begins if all are ranges."""

    codes: Array
    values: Array
    edges: Array | None


def state_columns(labels: Sequence[int | str]) -> list[StateColumn]:
    """The columns that states are made of. Labels of unequal shapes are one column."""
    if isinstance(labels[0], int):
        codes, values = pd.factorize(np.array(labels))
        return [StateColumn(codes, values, None)]
    parts, found = [label_parts(str(label)) for label in labels], []
    is_even = parts[0] and len(set(map(len, parts))) == 1
    for column in zip(*parts, strict=True) if is_even else [labels]:
        codes, values = pd.factorize(np.array(column, object))
        edges = [ends[0] for ends in map(range_of, values) if ends]
        are_ranges = len(set(edges)) == len(values)
        found.append(StateColumn(codes, values, np.array(edges) if are_ranges else None))
    return found


def enclosing(labels: Sequence[str], wider: Sequence[str]) -> Array:
    """For each label, which of the `wider` ones holds it, or -1 if none does.

    One holds another if each of its parts is the same, or is a range around that range or number.
    Ranges that overlap, or that hold only a part of a label's, are refused.
    """
    found, parts = np.full(len(labels), -1), pd.DataFrame(map(label_parts, labels)).fillna("")
    spans = [np.array([_span(part) for part in parts[column]]).T for column in parts]
    for index, own in enumerate(map(label_parts, wider)):
        if len(own) != len(spans) or not any(map(range_of, own)):
            continue
        inside, meets = np.ones((2, len(labels)), bool)
        for column, ((low, high), part) in enumerate(zip(spans, own, strict=True)):
            ends = range_of(part)
            if ends is None:
                meets &= parts[column].to_numpy() == part
            else:
                meets &= (low < ends[1]) & ((ends[0] <= low) | (ends[0] < high))
                inside &= (ends[0] <= low) & (high <= ends[1])
        for place in np.flatnonzero(meets & ~inside)[:1]:
            raise InputError(
                f"The policy's {brief(wider[index])} cuts through the log's "
                f"{brief(labels[place])}. Bin the log so that the policy's thresholds are edges."
            )
        for place in np.flatnonzero(meets & (found >= 0))[:1]:
            raise InputError(f"The policy's ranges overlap, at {brief(labels[place])}.")
        found[meets] = index
    return found


def _span(part: str) -> tuple[float, float]:
    number = float(part) if re.fullmatch(_NUMBER, part) else math.nan
    return range_of(part) or (number, number)


def numeric_order(labels: Sequence[str]) -> Array:
    """The order of labels by each part in turn: ranges and numbers by size, and then words."""

    def rank(part: str) -> tuple[float, str]:
        span = range_of(part)
        if span:
            return span[0], ""
        return (float(part), "") if re.fullmatch(_NUMBER, part) else (math.inf, part)

    keys = [[rank(part) for part in label_parts(label)] for label in labels]
    return np.array(sorted(range(len(labels)), key=keys.__getitem__))
