"""The syntax of Cassandra's `.mdp` and `.pomdp` files: from text to a preamble and entries."""

from typing import NamedTuple

from offpac.errors import InputError, brief, closest
from offpac.mdp.numerals import PLAIN_NUMBER

_PREAMBLE = ("discount", "values", "states", "actions", "observations", "start")
_ENTRIES = ("T", "O", "R")
_SIGNS = ("+", "-")


class Statement(NamedTuple):
    """`T: a : s 0.5 0.5` has the keyword T, the fields a and s, and the words 0.5 and 0.5."""

    where: str
    keyword: str
    fields: list[str]
    words: list[str]

    def error(self, rule: object) -> InputError:
        return InputError(f"{self.where}: {rule}")

    def numbers(self, count: int) -> list[float]:
        for word in self.words:
            if not is_number(word) or abs(float(word)) == float("inf"):
                raise self.error(f"{self.keyword} needs numbers here, but got {brief(word)}.")
        if len(self.words) != count:
            raise self.error(
                f"{self.keyword} needs {count:,} number(s) here, but has {len(self.words)}."
            )
        return [float(word) for word in self.words]


def is_number(word: str) -> bool:
    return word.isascii() and bool(PLAIN_NUMBER.fullmatch(word))


def parse(text: str, name: str) -> tuple[dict[str, Statement], list[Statement]]:
    """The preamble by keyword, and the T, O and R entries in order."""
    lines: list[int] = []
    tokens: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        words = line.partition("#")[0].replace(":", " : ").split()
        tokens += words
        lines += [number] * len(words)
    tokens += ["", "", ""]
    preamble: dict[str, Statement] = {}
    entries, i = [], 0
    while i < len(lines):
        where, (keyword, length) = f"{name}, line {lines[i]}", _keyword(tokens, i)
        if keyword not in (*_ENTRIES, *_PREAMBLE, "start include", "start exclude"):
            match = closest(tokens[i], _PREAMBLE)
            raise InputError(
                f"{where}: expected a keyword and a colon, such as 'states:' or 'T:', but got "
                f"{brief(tokens[i])}.{f' Did you mean {match!r}?' if match else ''}"
            )
        statement, i = Statement(where, keyword, [], []), i + length
        while keyword in _ENTRIES and tokens[i - 1] == ":":
            if tokens[i] in ("", ":"):
                raise statement.error(f"a field of {keyword} is missing after a colon.")
            statement.fields.append(tokens[i])
            i += 2 if tokens[i + 1] == ":" else 1
        while i < len(lines) and not _keyword(tokens, i)[0]:
            statement.words.append(tokens[i])
            i += 1
        if keyword in _ENTRIES:
            entries.append(statement)
        elif preamble.setdefault(keyword.partition(" ")[0], statement) is not statement:
            raise statement.error(f"{keyword!r} is given twice.")
    for entry in entries:
        _take_value_from_fields(entry, "observations" in preamble)
    for statement in (
        *entries,
        *(preamble[key] for key in preamble.keys() & {"discount", "start"}),
    ):
        _join_signs(statement.words)
    return preamble, entries


def _take_value_from_fields(entry: Statement, observed: bool) -> None:
    """Some programs put a colon before the number too, as in `T: go : a : b : 1.0`."""
    most = 4 if entry.keyword == "R" and (observed or len(entry.fields) > 4) else 3
    if len(entry.fields) == most + 1:
        last = entry.fields[-1]
        if last in _SIGNS or (is_number(last) and not entry.words):
            entry.words.insert(0, entry.fields.pop())


def _join_signs(words: list[str]) -> None:
    """The format lets a sign stand apart from its number, as in `- 5`."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in _SIGNS and is_number(joined[-1] + word):
            joined[-1] += word
        else:
            joined.append(word)
    words[:] = joined


def _keyword(tokens: list[str], i: int) -> tuple[str, int]:
    """The keyword that starts at token i, if one does, and its length with its colon."""
    word = tokens[i].lower()
    if word == "start" and tokens[i + 1].lower() in ("include", "exclude") and tokens[i + 2] == ":":
        return f"start {tokens[i + 1].lower()}", 3
    if tokens[i + 1] == ":" or word == ":":
        return word.upper() if word.upper() in _ENTRIES else word, 2
    return "", 0
