"""Turning label columns into indices, where one label may be spelt in several ways."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import brief, closest, listing, warn
from offpac.mdp.labels import is_integer_text
from offpac.mdp.model import MDP

_STOPS = ".,;:"  # a stray one after a label is likely a slip
_SPACE_BY_A_MARK = re.compile(r" (?=[][(){},:])|(?<=[][(){},:]) ")
_DECIMAL = re.compile(r"(?<![\w.])\d{1,20}\.\d{1,30}(e-\d\d)?(?![\w.])")

ENDS_THERE = "reaching one ends the episode with no further reward or cost"


class Indexed(NamedTuple):
    labels: list[str]
    columns: list[Array]  # -1 stays -1
    merged: dict[str, str]  # each spelling that was replaced, and its label


def loose(text: str) -> str:
    """The same for spellings that differ in letter case, in spacing, or as 3 does from 3.0."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if "." in folded and len(folded) > 16:  # 0.1 + 0.2 prints as 0.30000000000000004
        folded = _DECIMAL.sub(lambda n: f"{float(n[0]):.15g}" if len(n[0]) > 16 else n[0], folded)
    if folded.startswith(("(", "[", "{")):  # a label of several parts
        if '"' not in folded:
            folded = _SPACE_BY_A_MARK.sub("", folded)
        return re.sub(r"(?<=[\[(,: ])(-?\d+)\.0*(?=[\],)} ])", r"\1", folded)
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded)


def _twins(states: list[str], following: list[str]) -> dict[str, str]:
    """Each next state that no row starts from, and the one state that it is but for the precision
    of its numbers or the kind of its brackets. No row may lead to that state as it is spelt."""

    def rough(text: str) -> str:
        text = _DECIMAL.sub(lambda n: str(np.float32(n[0])), loose(text))
        return " ".join(re.sub(r"[][(),]", " ", text).split())

    entered = set(following)
    strays = [text for text in entered.difference(states) if re.search(r"\d[., ]", text)]
    if not strays or set(map(rough, strays)).isdisjoint(map(rough, set(states) - entered)):
        return {}
    alike = defaultdict(list)
    for text in entered.union(states):
        alike[rough(text)].append(text)
    pairs = (sorted(alike[rough(text)], key=text.__ne__) for text in strays)
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and pair[1] not in entered}


def index_labels(
    columns: Sequence[tuple[Array, list[str]]], merge: bool, order: Sequence[str] = ()
) -> Indexed:
    """Labels come in the given order, else in numeric order, else by first appearance."""
    spellings = list(dict.fromkeys([*order, *(text for _, texts in columns for text in texts)]))
    uses: dict[str, float] = defaultdict(float, dict.fromkeys(order, math.inf))
    for codes, texts in columns:
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
        for text, count in zip(texts, counts, strict=True):
            uses[text] += count
    usual: dict[str, str] = {}  # of the spellings that are alike, a plain integer or the commonest
    for text in (
        sorted(spellings, key=lambda t: (not is_integer_text(t), -uses[t])) if merge else ()
    ):
        usual.setdefault(loose(text), text)
    label_of = {t: usual[loose(t)] if merge and uses[t] < math.inf else t for t in spellings}
    if merge and len(columns) == 2:
        states, following = ([label_of[text] for text in texts] for _, texts in columns)
        twins = _twins([*order, *states], following)
        label_of = {text: twins.get(label, label) for text, label in label_of.items()}
    labels = list(dict.fromkeys(label_of.values()))
    if not order and all(map(is_integer_text, labels)):
        labels.sort(key=int)
    position = {label: index for index, label in enumerate(labels)}
    indices = [
        np.array([*(position[label_of[text]] for text in texts), -1], np.int32)[codes]
        for codes, texts in columns
    ]
    return Indexed(
        labels, indices, {text: label for text, label in label_of.items() if text != label}
    )


def warn_of_merges(name: str, *indexed: Indexed) -> None:
    merges = [merge for each in indexed for merge in each.merged.items()]
    pairs = [f"{brief(text)} as {brief(label)}" for text, label in merges]
    if pairs:
        more = ", ..." if len(pairs) > 8 else ""
        warn(
            f"{name}: reading {', '.join(pairs[:8])}{more}. If they are "
            "different, use --option match_case=true, or match_case=True."
        )
    for each in indexed:
        known = set(each.labels)
        for label in [t for t in each.labels if t != t.rstrip(_STOPS) in known][:3]:
            warn(f"{name}: {label!r} and {label.rstrip(_STOPS)!r} are read as different labels.")


def warn_of_dead_ends(
    name: str, labels: list[str], dead: Array, acting: Array, meaning: str = ENDS_THERE
) -> None:
    """A misspelt next state would end all costs, so name each state that has no rows."""
    ends, others = (
        [labels[i] for i in np.flatnonzero(dead)],
        [labels[i] for i in np.flatnonzero(acting)],
    )
    near = []
    for end in filter(_letters, ends[:20]):
        match = closest(end, others)
        if match and _letters(match) != _letters(end):  # labels often differ only in a number
            near.append(f" Is {brief(end)} a misspelling of {brief(match)}?")
    if ends:
        warn(
            f"{name}: {len(ends)} state(s) have no rows, so {meaning}: "
            f"{listing(ends, 20)}.{''.join(near)}"
        )


def warn_of_slips(name: str, mdp: MDP, entered: Array) -> None:
    """A misspelt state or action takes its rows away from the right one, and no sum shows it.

    It looks like a word near another, which lacks just what the misspelt one has.
    """
    rare = mdp.mask.sum(0) == 1
    for labels, mask, suspects in (
        (mdp.states, mdp.mask, ~entered & ~mdp.mask.all(1)),
        (mdp.actions, mdp.mask.T, rare),
    ):
        for index in np.flatnonzero(suspects & mask.any(1))[:20]:
            word, apart = _letters(labels[index]), ~(mask & mask[index]).any(1) & mask.any(1)
            others = (
                labels[i] for i in np.flatnonzero(apart)[:2000] if _letters(labels[i]) != word
            )
            match = closest(labels[index], others, 0.75) if len(word) > 2 else None
            if match:
                warn(f"{name}: is {labels[index]!r} a misspelling of {match!r}?")


def _letters(label: object) -> str:
    """Blank for a label of several parts, whose neighbours are alike by design."""
    if str(label).startswith("("):
        return ""
    return "".join(filter(str.isalpha, str(label))).casefold()
