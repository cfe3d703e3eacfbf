"""Reducing a rule, and how well a log's actions overlap, to what a page shows of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offpac.arrays import Array
from offpac.mdp.labels import Label
from offpac.mdp.rules import Case, Rule
from offpac.report.decision.picture import shown_action, shown_label
from offpac.report.decision.record import MOST_COLOURS, Mix, Overlap, RuleCase
from offpac.rules.outline import outline
from offpac.rules.wording import conditions_text, sentences

_HEADLINE, _OUTLINE = 120, 800  # the most characters of each
_ALL_BUT_SURE = 0.995  # a probability that a headline rounds to 1


def mix_of(actions: Sequence[Label], chances: Array) -> Mix:
    """The three likeliest actions."""
    main = np.argsort(-chances, kind="stable")[:3]
    return [
        (shown_action(actions[a]), min(1.0, round(float(chances[a]), 6)))
        for a in main
        if chances[a] > 1e-6
    ]


def cases_of(rule: Rule) -> list[RuleCase]:
    """The cases in words. Where there are several stages, each case begins with its own."""
    is_staged = len({case.stage for case in rule.cases}) > 1
    found = []
    for case in rule.cases:
        step = [f"it is step {case.stage + 1}"] if is_staged and case.stage is not None else []
        tests = (conditions_text([condition]) for condition in case.conditions)
        found.append(
            RuleCase(
                conditions=[*step, *(shown_label(test, 300) for test in tests if test)],
                proposed=mix_of(rule.actions, np.array(case.shares)),
                today=mix_of(rule.actions, np.array(case.logged)),
                keeps=case.keeps,
                rows=case.rows,
            )
        )
    return found


def sentences_of(rule: Rule) -> list[str]:
    """The rule's outline, or where to find the rule if that is too long to be read."""
    told = sentences(rule)
    if sum(map(len, told)) > _OUTLINE:
        return ["The advice is too detailed for a few sentences. It is all in policy.csv."]
    return told


def gist_of(rule: Rule) -> list[str]:
    """The rule in one or two short sentences, or none if they cannot hold it."""
    rule = replace(rule, cases=tuple(map(_rounded, rule.cases)))
    if any(max(case.shares) < 1 and not case.keeps for case in rule.cases):
        return []
    regions, otherwise, untold = outline(rule)
    told = sentences(rule)[: len(regions) + int(otherwise.any())]
    is_brief = len(told) <= 2 and sum(map(len, told)) <= _HEADLINE
    return told if regions and is_brief and not untold.any() else []


def _rounded(case: Case) -> Case:
    if case.keeps or max(case.shares) < _ALL_BUT_SURE:
        return case
    return replace(case, shares=tuple(float(share > 0.5) for share in case.shares))


def overlap_of(
    actions: Sequence[Label], shares: Array, edges: Sequence[float], seldom: float, use: Array
) -> Overlap:
    """The overlap of the actions with most `use`. `seldom` is rounded down to an edge above 0."""
    shown = np.sort(np.argsort(-use, kind="stable")[:MOST_COLOURS])
    return Overlap(
        edges=list(edges),
        seldom=max(edge for edge in edges if edge <= max(seldom, edges[1])),
        actions=[(shown_action(actions[a]), shares[a].round(6).tolist()) for a in shown],
        left_out=len(actions) - len(shown),
    )
