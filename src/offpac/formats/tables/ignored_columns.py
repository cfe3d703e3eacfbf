"""Warnings of ignored columns whose name and content both suggest that they matter."""

import re

import numpy as np

from offpac.arrays import Array
from offpac.errors import brief, warn
from offpac.formats.tables.column_names import simplify, suggested_kind
from offpac.formats.tables.sheet import Sheet, distinct_texts
from offpac.mdp.numerals import parse_flag, readings

_NAME_THE_FLAG = "name it with --column terminated=NAME or --column truncated=NAME"
_MEANINGS = {
    "end": f"an end flag. If it is, {_NAME_THE_FLAG}",
    "status": "a mark of where episodes end. If it is, add a column terminated that is true in "
    "those rows",
    "state": "a part of the state. If it is, name each part by repeating --column state=NAME, and "
    "likewise for any next_state",
    "going on": f"the opposite of an end flag. If it is, invert it and {_NAME_THE_FLAG}",
    "start": "a mark of where episodes start. If it is, give a log an episode column and end "
    "flags, or give --start",
    "discount": "a discount. Only the one given by --discount applies, at every step. If a 0 "
    "there ends the episode, add a terminated column",
    "weight": "a weight or a count, but each row counts once. If a row stands for several, repeat "
    "it. If this is the chance of its action, use --column behavior_probability=NAME",
    "next state": "the next state, which is taken from the next row instead. If it is, name it "
    "with --column next_state=NAME",
    "episode": "an episode's id, but all the rows are read as one history. If it is, name it with "
    "--column episode=NAME",
    "unlinked next state": "the next state, but each row is read as a whole episode. If it is, "
    "name it with --column next_state=NAME",
    "unlinked episode": "an episode's id, but each row is read as a whole episode. If it is, name "
    "it with --column episode=NAME",
}
_LINKS = ("next state", "episode")
_SAMPLE, _FEW = 10_000, 100  # rows that are enough, if they hold more than a few distinct texts


def warn_of_ignored(
    table: Sheet, ended: Array, discount: object = None, one_step: bool = False
) -> None:
    """`ended` marks the rows that are known to end an episode, so a copy of it is harmless."""
    for name, column in table.suspects.items():
        kind = suggested_kind(name) or "end"  # if it suggests nothing, it is a flag's own name
        codes, texts = distinct_texts(column.slice(0, _SAMPLE))
        if len(texts) <= _FEW:
            codes, texts = distinct_texts(column)
        if simplify(name) == "steptype" or _fits(kind, codes, texts, ended, discount):
            warn_of_column(table, name, f"unlinked {kind}" if one_step and kind in _LINKS else kind)
    table.suspects.clear()
    for name in [name for name in table.samples if _is_named_like_the_state(table, name)]:
        part = distinct_texts(table.samples[name])[0]
        state = distinct_texts(table.columns["state"].slice(0, len(part)))[0]
        if not depends_on(part, state):
            warn_of_column(table, name, "state")


def warn_of_column(table: Sheet, name: str, kind: str) -> None:
    """Say what an ignored column looks like, and check it no further."""
    table.samples.pop(name, None)
    warn(
        f"{table.name}: the column {brief(name)} is ignored, but looks like "
        f"{_MEANINGS[kind]}. If it does not matter, say so with --column ignore=NAME."
    )


def depends_on(column: Array, key: Array) -> bool:
    """Whether rows that share an index in `key`, which may be -1, agree in `column`."""
    value = np.zeros(key.max(initial=0) + 2, column.dtype)
    value[key] = column
    return bool((value[key] == column).all())


def _is_named_like_the_state(table: Sheet, name: str) -> bool:
    """As `state_2` is, or `state_y` beside `next_state_y`."""
    stem, simple = re.sub(r"\d+$", "", simplify(table.titles["state"])), simplify(name)
    if not stem or not simple.startswith(stem):
        return False
    suffix = simple.removeprefix(stem)
    twins = {f"next{simple}", f"{simple}next", f"{stem}next{suffix}"}
    return suffix.isdigit() or not twins.isdisjoint(map(simplify, table.samples))


def _fits(kind: str, codes: Array, texts: list[str], ended: Array, discount: object) -> bool:
    """Whether a column's content is of the kind that its name suggests, and says something new."""
    if kind == "next state":
        return any(texts)
    if kind == "episode":
        return 1 < len(texts) < len(codes)
    flags = [parse_flag(text) for text in texts]
    if None not in flags and kind != "weight":
        marked, ended = np.array(flags)[codes], ended[: len(codes)]
        if kind == "start":
            return bool((marked[1:] & ~ended[:-1]).any() or (marked[0] and not marked.all()))
        if kind == "end":
            return bool((marked & ~ended).any())
        return bool(marked.any() and (~marked & ~ended).any())
    found = [readings(text) for text in texts[:_SAMPLE] if text]
    if not found or not all(found):
        return False
    numbers = {min(each.values()) for each in found}
    if kind == "weight":
        return len(numbers) > 1 and min(numbers) >= 0
    if kind == "end":  # some flag, with a code for the reason or the outcome
        return numbers <= {-1, 0, 1, 2}
    if kind == "discount" and isinstance(discount, float) and numbers == {discount}:
        return False
    return min(numbers) >= 0 and max(numbers) <= 1
