"""Searching for a few boxes of states, each with one move, and a default action for the rest.

Each row may allow several actions, and any of them will do. The search is greedy: it takes a row
that the default does not suit, and grows the box around it that holds most such rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.mdp.rules import Case, Condition, Level, Rule, amounts_of
from offpac.rules.scales import Scale
from offpac.rules.wording import case_advice, runs, sentence, values_text, where

_TRIED = 3  # of the commonest actions, as a default or in a box
_SAMPLE = 20_000  # rows, on which a large table's default is chosen
_MOST_NAMED = {"labels": 6, "codes": 2}  # values that a rule may list


class Box(NamedTuple):
    """A mask of the values of each column, and the position of an action or a level to reach."""

    held: tuple[Array, ...]
    move: int | Level


class Shape(NamedTuple):
    """Boxes that agree wherever they share a row, and the action outside them."""

    boxes: list[Box]
    default: int


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with a value in each column, and the names of the `stocks` that actions add to."""

    scales: list[Scale]
    actions: tuple[str, ...]
    stocks: list[str]

    def at(self, rows: Array) -> "Table":
        """Some of the rows."""
        return replace(self, scales=[scale.at(rows) for scale in self.scales])

    def taken(self, move: int | Level) -> Array:
        """The action that a move means in each row, or -1 if there is none."""
        if not isinstance(move, Level):
            return np.full(len(self.scales[0].codes), move)
        scale = next(scale for scale in self.scales if scale.name == move.column)
        found = np.full(len(scale.values), -1)
        for amount, action in amounts_of(self.actions).items():
            found[scale.numbers == move.level - amount] = action
        return np.asarray(found[scale.codes])

    def inside(self, held: Sequence[Array]) -> Array:
        """Which rows have these values."""
        passes = [own[scale.codes] for scale, own in zip(self.scales, held, strict=True)]
        return np.asarray(np.all(passes, axis=0))

    def choices(self, shape: Shape) -> Array:
        """Each row's action."""
        found = self.taken(shape.default)
        for box in shape.boxes:
            found = np.where(self.inside(box.held), self.taken(box.move), found)
        return found


def simplest(table: Table, allowed: Array, usual: int, most: int) -> Shape | None:
    """The shortest shape found, with at most `most` boxes, that takes only `allowed` actions.

    Between equals, the default is to order nothing, or else the `usual` action.
    """
    if len(allowed) > 2 * _SAMPLE:
        some = np.sort(np.random.default_rng(0).choice(len(allowed), _SAMPLE, replace=False))
        tried = simplest(table.at(some), allowed[some], usual, most)
        defaults = [] if tried is None else [tried.default]
    else:
        idle = [amounts_of(table.actions).get(0, usual)] * bool(table.stocks)
        commonest = np.argsort(-allowed.sum(0), kind="stable")[:_TRIED].tolist()
        defaults = list(dict.fromkeys([*idle, usual, *commonest]))
    found = []
    for default in defaults:
        shape = covering(table, allowed, default, most)
        if shape is not None and _lists_few(table, shape):
            found.append(shape)
            most = len(shape.boxes)
    return min(found, key=lambda shape: _length(table, shape), default=None)


def covering(table: Table, allowed: Array, default: int, most: int) -> Shape | None:
    """Boxes over all the rows that do not allow the default, if `most` are enough."""
    need, chosen, boxes = ~allowed[:, default], np.full(len(allowed), -1), list[Box]()
    rows, columns = np.arange(len(allowed)), np.arange(len(table.scales))
    while need.any():
        if len(boxes) == most:
            return None
        seed, best, box = int(need.argmax()), (0, 0), None
        for move in _moves(table, allowed, seed, default):
            taken = table.taken(move)
            bad = (taken < 0) | ~allowed[rows, taken] | ((chosen >= 0) & (chosen != taken))
            for first in columns:
                held = _grown(table, seed, need & ~bad, bad, np.roll(columns, -first))
                inside = table.inside(held)
                merit = int((inside & need).sum()), sum(bool(own.all()) for own in held)
                if merit > best and inside[seed] and not (inside & bad).any():
                    best, box = merit, Box(held, move)
        if box is None:  # the columns do not tell this row from another
            return None
        inside = table.inside(box.held)
        chosen, need = np.where(inside, table.taken(box.move), chosen), need & ~inside
        boxes.append(box)
    return Shape(boxes, default)


def _moves(table: Table, allowed: Array, seed: int, default: int) -> list[int | Level]:
    """The moves that suit a row, with levels first if the default is to order nothing."""
    own = np.flatnonzero(allowed[seed])
    own = own[np.argsort(-allowed[:, own].sum(0), kind="stable")[:_TRIED]].tolist()
    amount_of = {action: amount for amount, action in amounts_of(table.actions).items()}
    levels = []
    for scale in (scale for scale in table.scales if scale.name in table.stocks):
        stock = int(scale.numbers[scale.codes[seed]])
        levels += [Level(scale.name, stock + amount_of[a]) for a in own if amount_of[a]]
    return [*levels, *own] if amount_of.get(default) == 0 else [*own, *levels]


def _grown(table: Table, seed: int, need: Array, bad: Array, order: Array) -> tuple[Array, ...]:
    """Widen a row along each column in turn, as far as it goes without holding a `bad` one."""
    held = [np.arange(len(scale.values)) == scale.codes[seed] for scale in table.scales]
    within = np.array([scale.codes == scale.codes[seed] for scale in table.scales])
    for j in order:
        scale, size = table.scales[j], len(table.scales[j].numbers)
        within[j] = True
        beside = within.all(0)
        barred = scale.seen(beside & bad)
        held[j] = scale.seen(beside & need) & ~barred if barred.any() else ~barred
        if held[j][:size].any():
            anchor = scale.codes[seed] if scale.codes[seed] < size else held[j].argmax()
            stretch = barred[:size].cumsum()
            held[j][:size] = (stretch == stretch[anchor]) & ~barred[:size]
        within[j] = held[j][scale.codes]
    served = within.all(0) & need
    return tuple(_trimmed(s, own, served) for s, own in zip(table.scales, held, strict=True))


def _trimmed(scale: Scale, held: Array, served: Array) -> Array:
    """The least values that hold the `served` rows. A range that is open at an end stays so."""
    if held.all():
        return held
    wanted, size = scale.seen(served), len(scale.numbers)
    if len(places := np.flatnonzero(wanted[:size])):
        wanted[0 if held[0] else places[0] : size if held[size - 1] else places[-1] + 1] = True
    return wanted


def _named(scale: Scale, held: Array) -> int:
    """How many values a test of this column must list."""
    names = held[len(scale.numbers) :]
    return int(
        names.sum() if len(scale.numbers) and not held.all() else min(names.sum(), (~held).sum())
    )


def _lists_few(table: Table, shape: Shape) -> bool:
    return all(
        sum(_named(scale, box.held[j]) for box in shape.boxes) <= _MOST_NAMED.get(scale.kind, 0)
        for j, scale in enumerate(table.scales)
    )


def _length(table: Table, shape: Shape) -> tuple[int, int, int]:
    """The boxes, the things that their tests mention, and the names that those let through."""
    tests = [test for box in shape.boxes for test in zip(table.scales, box.held, strict=True)]
    tests = [(scale, held) for scale, held in tests if not held.all()]
    mentions = sum(max(1, _named(scale, held)) for scale, held in tests)
    return len(shape.boxes), mentions, sum(held[len(s.numbers) :].sum() for s, held in tests)


def sentences_of(table: Table, shape: Shape) -> list[str]:
    """A sentence for each box, or for several that have one move and differ in one column."""
    merged: list[Box] = []
    for box in sorted(shape.boxes, key=lambda box: [own.argmax() for own in box.held]):
        for i, other in enumerate(merged):
            pairs = list(zip(box.held, other.held, strict=True))
            if box.move == other.move and sum((a != b).any() for a, b in pairs) == 1:
                merged[i] = Box(tuple(a | b for a, b in pairs), box.move)
                break
        else:
            merged.append(box)
    rule, found = Rule(table.actions, ()), []
    for held, move in merged:
        tests = [(s, own) for s, own in zip(table.scales, held, strict=True) if not own.all()]
        when = [_periods(own) for scale, own in tests if scale.kind == "periods"]
        place = [
            values_text(scale.name, scale.values, own, len(scale.numbers))
            for scale, own in tests
            if scale.kind != "periods"
        ]
        names = {scale.name for scale, _ in tests if scale.kind != "periods"}
        is_named = isinstance(move, Level) and names == {move.column}
        advice = case_advice(rule, _case(table, move), is_named)
        found.append(", ".join([*when, *[where(place)] * bool(place), advice]))
        if not tests:
            return [sentence(f"always {advice}")]
    advice = case_advice(rule, _case(table, shape.default))
    if (
        any(isinstance(box.move, Level) for box in merged)
        and amounts_of(table.actions).get(0) == shape.default
    ):
        advice = "order nothing"
    return [
        *map(sentence, found),
        sentence(f"otherwise, {advice}" if found else f"always {advice}"),
    ]


def _periods(held: Array) -> str:
    spans = [f"{a + 1:,}" if b == a + 1 else f"{a + 1:,} to {b:,}" for a, b in runs(held)]
    return f"in period{'s' * int(held.sum() > 1)} {' and '.join(spans)}"


def _case(table: Table, move: int | Level) -> Case:
    if isinstance(move, Level):
        return Case((), (), up_to=move)
    return Case((), tuple(float(action == move) for action in range(len(table.actions))))


def rule_of(table: Table, shape: Shape) -> Rule:
    """The shape as cases of which no two hold at once."""

    def split(boxes: list[Box], j: int) -> Iterator[Case]:
        """The cases from column `j` on, where the earlier columns leave only these boxes."""
        if not boxes or all(own.all() for own in boxes[0].held[j:]):
            yield _case(table, boxes[0].move if boxes else shape.default)
            return
        scale, member = table.scales[j], np.array([box.held[j] for box in boxes])
        kinds = (1 << np.arange(len(boxes))) @ member
        for kind in dict.fromkeys(kinds[np.diff(kinds, prepend=-1) != 0].tolist()):
            held = kinds == kind
            cases = list(split([box for box in boxes if box.held[j][held.argmax()]], j + 1))
            if held.all():
                yield from cases
            elif scale.kind == "periods":
                yield from (replace(c, stage=t) for t in held.nonzero()[0].tolist() for c in cases)
            else:
                for test in _conditions(scale, held):
                    yield from (replace(c, conditions=(test, *c.conditions)) for c in cases)

    return Rule(table.actions, tuple(split(shape.boxes, 0)))


def _conditions(scale: Scale, held: Array) -> list[Condition]:
    """Tests of which exactly one passes each of these values."""
    if scale.kind != "numbers":
        texts = list(map(str, scale.values[held]))
        return [Condition(scale.name, among=tuple(filter(None, texts)), gaps="" in texts)]
    edges = np.concatenate([[-np.inf], scale.numbers[1:], [np.inf]])
    return [Condition(scale.name, float(edges[a]), float(edges[b])) for a, b in runs(held)]
