"""A policy with a row for each state, as a rule on the columns that the states are made of."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing
from offpac.logs.reading.bins import range_of
from offpac.mdp.labels import label_parts
from offpac.mdp.rule_cells import in_order
from offpac.mdp.rules import Case, Condition, Rule

_SAME = 1e-9  # probabilities this near differ only by rounding

Box = tuple[tuple[int, ...], ...]  # the positions of some values of each column


class _Values(NamedTuple):
    """A column's values in order. Those of one `stretch` are neighbours if they are adjacent."""

    texts: list[str]
    stretch: list[int] | None  # None if they have no order
    spans: list[tuple[float, float]]  # empty unless they are ranges


def rule_of_table(
    states: Sequence[int | str],
    state_columns: Sequence[str],
    actions: Sequence[int | str],
    policy: Array,
    logged: Array | None = None,
    rows: Array | None = None,
    *,
    staged: bool = False,
    binned: Collection[str] = (),
) -> Rule:
    """The exact policy as cases, with neighbours that have the same advice merged.

    Parameters
    ----------
    states, actions : sequence
        The labels.
    state_columns : sequence of str
        The names of the parts of a state's label, without the period.
    policy, logged : ndarray of shape (S, A)
        The advice, and how often the log took each action, if there is one.
    rows : ndarray of shape (S,) or (S, A)
        The log's rows in each state. A state that has none, or no advice, gets no case.
    staged : bool
        Whether each label begins with a period, counted from 1.
    binned : collection of str
        The columns whose values are ranges of a reading.
    """
    counts = np.zeros(len(states)) if rows is None else np.reshape(rows, (len(states), -1)).sum(1)
    live = np.flatnonzero((policy.sum(1) > 0) & ((counts > 0) | (rows is None))).tolist()
    parts = [_parts(str(states[state]), state_columns, staged) for state in live]
    stages = [int(own.pop(0)) - 1 if staged else None for own in parts]
    columns = [
        _values([own[j] for own in parts], name in binned) for j, name in enumerate(state_columns)
    ]
    places = [{text: (i,) for i, text in enumerate(column.texts)} for column in columns]
    keeps = np.zeros(len(states), bool) if logged is None else abs(policy - logged).max(1) < _SAME
    alike: dict[tuple[int | None, bool, tuple[float, ...]], dict[Box, list[int]]] = defaultdict(
        dict
    )
    for state, stage, own in zip(live, stages, parts, strict=True):
        box: Box = tuple(place[text] for place, text in zip(places, own, strict=True))
        alike[stage, bool(keeps[state]), tuple(policy[state].tolist())][box] = [state]

    @cache
    def condition(j: int, held: tuple[int, ...]) -> Condition:
        texts, _, spans = columns[j]
        name, gaps = state_columns[j], not texts[held[-1]]
        if spans:
            return Condition(name, spans[held[0]][0], spans[held[-1]][1], gaps=gaps)
        return Condition(name, among=tuple(texts[i] for i in held if texts[i]), gaps=gaps)

    by_action = np.zeros((len(states), 0)) if logged is None else counts[:, None] * logged
    tallies, cases = np.column_stack([counts, by_action]).tolist(), []
    for (stage, is_kept, shares), boxes in alike.items():
        for j in reversed(range(len(columns) if len(boxes) > 1 else 0)):
            boxes = _merged(boxes, j, columns[j].stretch)
        for box, members in boxes.items():
            total, *taken = map(sum, zip(*(tallies[state] for state in members), strict=True))
            usual = [count / (total or 1) for count in taken]
            conditions = tuple(condition(j, held) for j, held in enumerate(box))
            case = Case(conditions, shares, is_kept, stage, round(total), tuple(usual))
            cases.append((stage or 0, box, case))
    cases.sort(key=lambda each: each[:2])
    return Rule(tuple(map(str, actions)), tuple(case for *_, case in cases))


def _parts(label: str, names: Sequence[str], staged: bool) -> list[str]:
    """The period if there is one, and then the value of each column."""
    period, parts = [], [label]
    if staged:
        parts = label_parts(label)
        period = [parts.pop(0)]
    if len(names) > len(parts) == 1:
        parts = label_parts(parts[0])
    if names and len(parts) != len(names):
        raise InputError(f"The state {brief(label)} is not made of {listing(names)}.")
    return period + parts[: len(names)]


def _values(column: list[str], is_binned: bool) -> _Values:
    """A gap comes last, and neighbours no number. Among ranges, it is an empty one."""
    texts, are_numbers = in_order([text for text in dict.fromkeys(column) if text])
    gap = [""] * ("" in column)
    if not is_binned:
        return _Values(texts + gap, [0] * len(texts) + [1] if are_numbers else None, [])
    span_of = {text: range_of(text) or (0.0, 0.0) for text in texts + gap}
    texts.sort(key=span_of.__getitem__)
    holes = [span_of[text][0] != span_of[before][1] for before, text in pairwise(texts)]
    spans = [span_of[text] for text in texts + gap]
    return _Values(texts + gap, np.cumsum([0, *holes, 1]).tolist(), spans)


def _merged(boxes: dict[Box, list[int]], j: int, stretch: list[int] | None) -> dict[Box, list[int]]:
    """Join neighbouring boxes that differ only in column `j`, where each has one value."""
    lines: dict[tuple[Box, Box], list[tuple[list[int], list[int]]]] = defaultdict(list)
    for box in sorted(boxes, key=lambda box: box[j]):
        runs, value = lines[box[:j], box[j + 1 :]], box[j][0]
        if not runs or (
            stretch and (runs[-1][0][-1] != value - 1 or stretch[value - 1] != stretch[value])
        ):
            runs.append(([], []))
        runs[-1][0].append(value)
        runs[-1][1].extend(boxes[box])
    return {
        (*before, tuple(values), *after): members
        for (before, after), runs in lines.items()
        for values, members in runs
    }
