"""A rule in plain words, with the user's own column names and labels. All of it is plain text."""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from offpac.arrays import Array
from offpac.errors import printable
from offpac.mdp.labels import label_parts
from offpac.mdp.numerals import PLAIN_NUMBER
from offpac.mdp.rule_cells import Axis
from offpac.mdp.rules import Case, Condition, Rule, amounts_of
from offpac.rules.outline import SURE, Region, is_complete, outline

KEEP = "keep today's practice"
NO_ADVICE = "none: the rule does not cover this state"
_MOST_LISTED = 8


def rule_text(rule: Rule) -> str:
    """The rule as one paragraph."""
    return " ".join(sentences(rule))


def sentences(rule: Rule) -> list[str]:
    """The rule in a few sentences. Each is true, and one says so if they leave anything out."""
    regions, otherwise, untold = outline(rule)
    everywhere = "in every state" if rule.axes else "for everyone"
    if not regions:
        return [sentence(f"{KEEP} {everywhere}")]
    found = []
    for region in sorted(regions, key=lambda region: [own.argmax() for own in region.cells]):
        place, advice = _place(rule, region), _advice(rule, region)
        found.append(f"{place}, {advice}" if place else _advice(rule, region, f" {everywhere}"))
    if untold.any():
        rows = np.array([case.rows for case in rule.cases])
        size = f", with {percent(rows[untold].sum() / rows.sum())} of the log's rows," * bool(
            rows.any()
        )
        found.append(f"some other states{size} have advice of their own: it is all in policy.csv")
    if otherwise.any():
        found.append(f"otherwise, {case_advice(rule, rule.cases[otherwise.argmax()])}")
    if any(case.rows for case in rule.cases) and not is_complete(rule, with_oddities=True):
        found.append(f"{_unseen(rule)}, {KEEP}")
    return [sentence(text) for text in found]


def case_advice(rule: Rule, case: Case, is_named: bool = False) -> str:
    """What one case says to do, such as "choose 'replace'".

    With `is_named`, the column of a level goes without saying.
    """
    if case.keeps:
        return KEEP
    if case.up_to:
        level, name = number_text(case.up_to.level), printable(case.up_to.column)
        if 0 in amounts_of(rule.actions):
            return f"order up to {level}" if is_named else f"order {name} up to {level}"
        return f"choose the action numbered {level} minus {name}"
    if max(case.shares) >= SURE:
        return f"choose {action_text(rule.actions[np.argmax(case.shares)])}"
    taken = sorted(zip(case.shares, rule.actions, strict=True), key=lambda pair: -pair[0])
    mix = [f"{action_text(action)} {percent(share)}" for share, action in taken if share > 0]
    return "choose " + _listed([f"{mix[0]} of the time", *mix[1:]], "and")


def conditions_text(conditions: Sequence[Condition]) -> str:
    """Conditions such as "mileage is 150,000 or more and make is 'A' or 'B'", or "" for none."""
    axes = Rule((), (Case(tuple(conditions), ()),)).axes
    tests = ((name, axis, axis.covered_by(np.array([True]))) for name, axis in axes.items())
    return _all_of(
        [_test(name, axis, cells, False) for name, axis, cells in tests if not cells.all()]
    )


def values_text(name: str, values: Array, held: Array, n_ordered: int) -> str:
    """A test of a column that has just these values, of which so many of the first are in order."""

    def shown(index: int) -> str:
        text = str(values[index])
        return text if PLAIN_NUMBER.fullmatch(text) else _quoted(text) if text else "blank"

    def span(start: int, stop: int) -> str:
        first, last = shown(start), shown(stop - 1)
        if first != last and PLAIN_NUMBER.fullmatch(first) and (start == 0) != (stop == n_ordered):
            return f"{last} or less" if start == 0 else f"{first} or more"
        return first if first == last else f"from {first} to {last}"

    if not n_ordered and held.sum() > max(2, (~held).sum()):
        left = [shown(index) for index in np.flatnonzero(~held).tolist()]
        return f"{printable(name)} is anything but {_listed(left, 'or')}"
    choices = [span(start, stop) for start, stop in runs(held[:n_ordered])]
    choices += [shown(n_ordered + index) for index in np.flatnonzero(held[n_ordered:]).tolist()]
    is_nested = any(" or " in choice or choice.startswith("from ") for choice in choices)
    return f"{printable(name)} is {', or '.join(choices) if is_nested else _listed(choices, 'or')}"


def where(tests: Sequence[str]) -> str:
    """Tests that must all pass, as a clause."""
    return f"where {_all_of(tests)}"


def action_text(label: str) -> str:
    """An action's label in quotes, or each of its parts."""
    return " with ".join(map(_quoted, label_parts(label) or [label]))


def percent(share: float) -> str:
    """A share, which reads 0% or 100% only if it is."""
    if 0 < share < 0.005 or 0.995 <= share < SURE:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def number_text(number: float) -> str:
    """A threshold with all its digits, such as 150,000 or 0.35."""
    exact = Decimal(repr(float(number) + 0.0)).normalize()
    return (
        f"{exact:g}"
        if abs(exact.adjusted()) > 15
        else format(exact, ",f" if abs(exact) >= 1e4 else "f")
    )


def _unseen(rule: Rule) -> str:
    """The rows that no case covers."""
    if not is_complete(rule, with_oddities=False):
        return "in a state that the log never saw"
    odd = "a gap or a label" if any(axis.texts for axis in rule.axes.values()) else "a gap"
    return f"for {odd} that the log never had"


def _quoted(text: str) -> str:
    return f"'{printable(text)}'"


def sentence(text: str) -> str:
    """With a capital and a full stop."""
    return f"{text[0].upper()}{text[1:]}."


def _listed(items: Sequence[str], word: str) -> str:
    if len(items) > _MOST_LISTED:
        shown = _MOST_LISTED - 2
        items = [*items[:shown], f"{len(items) - shown:,} others in rule.json"]
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _all_of(tests: Sequence[str]) -> str:
    return (", and " if any(" or " in test for test in tests[:-1]) else " and ").join(tests)


def runs(cells: Array) -> list[tuple[int, int]]:
    """Where each unbroken run of a mask starts and stops."""
    ends = np.flatnonzero(np.diff(cells, prepend=False, append=False)).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


def _place(rule: Rule, region: Region) -> str:
    """Such as "at steps 1 to 3, where age is under 40", or "" for everywhere."""
    (stages, *cells), parts = region.cells, []
    if not stages.all():
        steps = rule.stage_axis.edges[1:-2][stages[1:-2]].astype(int) + 1
        first, last = steps[0], steps[-1]
        parts.append(f"at step {first}" if first == last else f"at steps {first} to {last}")
    pairs = zip(rule.axes.items(), cells, strict=True)
    unlisted = {test.column for case in rule.cases for test in case.conditions if test.others}
    tests = [
        _test(name, axis, own, name not in unlisted) for (name, axis), own in pairs if not own.all()
    ]
    return ", ".join([*parts, where(tests)] if tests else parts)


def _advice(rule: Rule, region: Region, scope: str = "") -> str:
    """What the cases of a region have in common. A mix is given with its range."""
    cases = [rule.cases[index] for index in np.flatnonzero(region.cases)]
    shares = [case.shares[region.action] for case in cases]
    choose = f"choose {action_text(rule.actions[region.action])}"
    if min(shares) >= SURE:
        return choose + scope
    if len({case.shares for case in cases}) == 1:
        return case_advice(rule, cases[0]) + f",{scope}" * bool(scope)
    often = " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares)))))
    more = " more often than today" * all(case.logged for case in cases)
    return f"{choose}{more}{scope}: {often} of the time, as policy.csv has it for each state"


def _test(name: str, axis: Axis, cells: Array, knows_all: bool) -> str:
    """A test of one column. With `knows_all`, its texts are all that the rule applies to."""
    held = cells[: len(axis.texts) or axis.size - 1]
    if len(axis.edges):
        choices = [_range(axis.edges[start], axis.edges[stop]) for start, stop in runs(held)]
    elif cells[-2] or not axis.texts:
        left = [axis.texts[cell] for cell in np.flatnonzero(~cells[:-2])]
        left = left if axis.is_ordered else list(map(_quoted, left))
        choices = [f"anything but {_listed(left, 'or')}" if left else "given"] * bool(cells[-2])
    elif axis.is_ordered:
        choices = [_numbers(axis.texts, start, stop, knows_all) for start, stop in runs(held)]
    elif knows_all and held.sum() > max(3, (~held).sum()):
        left = [_quoted(axis.texts[cell]) for cell in np.flatnonzero(~held)]
        choices = [f"anything but {_listed(left, 'or')}" if left else "given"]
    else:
        choices = [_quoted(axis.texts[cell]) for cell in np.flatnonzero(held)]
    blank = " (or blank)" * bool(cells[-1])
    return f"{printable(name)} is {_listed(choices, 'or') + blank if choices else 'blank'}"


def _range(low: float, high: float) -> str:
    if low == -math.inf:
        return "given" if high == math.inf else f"under {number_text(high)}"
    if high == math.inf:
        return f"{number_text(low)} or more"
    return f"from {number_text(low)} to under {number_text(high)}"


def _numbers(texts: list[str], start: int, stop: int, knows_all: bool) -> str:
    """A run of the numbers that a column takes."""
    first, last = texts[start], texts[stop - 1]
    if first == last:
        return first
    if knows_all and (start == 0) != (stop == len(texts)):
        return f"{last} or less" if start == 0 else f"{first} or more"
    is_unbroken = float(last) - float(first) == stop - 1 - start
    if stop - start > 2 and (knows_all or is_unbroken):
        return f"from {first} to {last}"
    return _listed(texts[start:stop], "or")
