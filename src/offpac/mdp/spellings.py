"""Turning label columns into indices, where one label may be spelt in several ways."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import brief
from offpac.mdp.labels import is_integer_text

_SPACE_BY_A_MARK = re.compile(r" (?=[][(){},:])|(?<=[][(){},:]) ")
_DECIMAL = re.compile(r"(?<![\w.])\d{1,20}\.\d{1,30}(e-\d\d)?(?![\w.])")

# What numbers a label, as in "s1", "room B", "stage IV" or "(0, -1)". To change it is no slip.
_NUMBERING = re.compile(r"(?<!\w)-\d+|\d+|(?<![^\W\d_])(?:[^\W\d_]|[ivx]{2,4})(?![^\W\d_])")
_STOP = re.compile(r"(?<=[^\W\d])[.,;:]$")
_DIGITS = re.compile(r"\d+")
_LONG_WORD = 5  # letters


class Indexed(NamedTuple):
    labels: list[str]
    columns: list[Array]  # -1 stays -1
    merged: dict[str, str]  # each spelling that was replaced, and its label


def loose(text: str) -> str:
    """The same for spellings that differ in letter case, in spacing, or as 3 does from 3.0."""
    return _normal(text).casefold()


def _unstopped(text: str) -> str:
    """`loose`, and the same with a stray stop at the end, as in "run."."""
    return _STOP.sub("", loose(text))


def _normal(text: str) -> str:
    folded = " ".join(unicodedata.normalize("NFKC", text).split())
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
    # A stray stop is spelling, unless it could hide a next state of that name.
    alike = {t: loose(t) if len(columns) > 1 else _unstopped(t) for t in spellings if merge}
    usual: dict[str, str] = {}  # of the spellings that are alike, a plain integer or the commonest
    for text in (
        sorted(spellings, key=lambda t: (not is_integer_text(t), -uses[t])) if merge else ()
    ):
        usual.setdefault(alike[text], text)
    label_of = {t: usual[alike[t]] if merge and uses[t] < math.inf else t for t in spellings}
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


def case_question(*indexed: Indexed) -> list[str]:
    """The question about the labels that were merged though they differ in case, if any were."""
    pairs = [
        f"{brief(text)} and {brief(label)}"
        for each in indexed
        for text, label in each.merged.items()
        if loose(text) == loose(label) and _normal(text) != _normal(label)
    ]
    if not pairs:
        return []
    return [
        f"Some labels differ only in case: {', '.join(pairs[:8])}{', ...' * (len(pairs) > 8)}. "
        "If they are different, use --option match_case=true, and if they are the same, "
        "--option match_case=false."
    ]


def _spelling(label: str) -> tuple[tuple[str, ...], str]:
    """A label's numbering, and its other letters."""
    text = loose(label[:200])
    return tuple(_NUMBERING.findall(text)), "".join(filter(str.isalpha, _NUMBERING.sub("", text)))


def one_slip(first: str, second: str) -> bool:
    """Whether labels differ in punctuation, or by a letter added, dropped, changed or moved."""
    (numbering, a), (other, b) = _spelling(first), _spelling(second)
    if numbering != other or max(len(a), len(b)) < 3:
        return _unstopped(first) == _unstopped(second)
    same = next((i for i, letter in enumerate(a) if letter != b[i : i + 1]), len(a))
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]


def near_labels(labels: Iterable[str], known: Iterable[str]) -> list[tuple[str, str]]:
    """Each pair of a label and another, known one that are one slip apart."""

    def keys(label: str) -> set[tuple[tuple[str, ...], str]]:
        """Labels that are one slip apart are the same once each has lost at most a letter."""
        numbering, word = _spelling(label)
        return {(numbering, word[:i] + word[i + 1 :]) for i in range(len(word) + 1)}

    def by_stem(texts: Iterable[str]) -> dict[str, dict[str, str]]:
        """Many labels differ only in their digits, so each spelling is compared once."""
        stems: dict[str, dict[str, str]] = defaultdict(dict)
        for text in texts:
            stems[_DIGITS.sub("0", text)][" ".join(_DIGITS.findall(text))] = text
        return stems

    doubted, wanted = by_stem(labels), defaultdict(list)
    for stem in [stem for stem in doubted if any(map(str.isalpha, stem))]:
        for key in keys(stem):
            wanted[key].append(stem)
    return [
        (label, own[digits])
        for other, own in by_stem(known if wanted else ()).items()
        for stem in sorted({stem for key in keys(other) for stem in wanted.get(key, ())})
        if stem != other and one_slip(stem, other)
        for digits, label in doubted[stem].items()
        if digits in own
    ]


def slips(dead: Iterable[str], acting: Iterable[str], entered: Collection[str]) -> dict[str, str]:
    """The next states with no rows that may be misspelt, each with the state that it may mean.

    `entered` has the states that a row leads to from another. Those are doubted only if they are
    long and start alike, since short words such as "sold" and "old" are often one slip apart.
    """
    return {
        label: meant
        for label, meant in near_labels(dead, acting)
        if meant not in entered
        or _unstopped(label) == _unstopped(meant)
        or (len(_spelling(meant)[1]) >= _LONG_WORD and loose(label)[0] == loose(meant)[0])
    }
