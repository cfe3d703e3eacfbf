"""Labels of states and actions. A label is known by its text, so 37 and "37" are the same."""

import dataclasses
import json
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from functools import cached_property
from typing import TypeAlias

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, unknown

Label: TypeAlias = int | str


def is_integer_text(text: str) -> bool:
    """Whether `text` is exactly how some int prints, which "007" and "1.0" are not."""
    digits = text.removeprefix("-")
    return digits.isascii() and digits.isdigit() and len(text) < 19 and str(int(text)) == text


def tidy(text: str) -> str:
    """Outer spaces, invisible marks and the encoding of accents are not part of a label."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "").strip()


def quoted(part: str) -> str:
    """A text as a part of a label, where its own commas and brackets must not count."""
    return part if part and set(part).isdisjoint(',()"') else json.dumps(part, ensure_ascii=False)


def joined_label(parts: Iterable[str]) -> str:
    """One label such as "(worn, 3)" from several. Different parts never give the same one."""
    return f"({', '.join(map(quoted, parts))})"


def label_parts(label: str) -> list[str]:
    """The parts of a label of several columns, such as "(worn, 3)". Any other is its only part."""
    if not (label.startswith("(") and label.endswith(")")):
        return [label]
    parts = re.findall(r'\s*("(?:[^"\\]|\\.)*"|[^,]+)', label[1:-1])
    try:
        return [json.loads(part) if part.startswith('"') else part.strip() for part in parts]
    except json.JSONDecodeError:
        return [label]


def parts_of(value: object) -> tuple[object, ...] | None:
    """The parts of a tuple, or those by which a dataclass is compared. Other values have none."""
    if isinstance(value, tuple) and not isinstance(value, Enum):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Enum):
        return tuple(getattr(value, f.name) for f in dataclasses.fields(value) if f.compare)
    return None


def rounded(number: float) -> float:
    """A float without its drift: to 12 digits, unless it is whole, when it is an int."""
    number = number if number.is_integer() else float(f"{number:.12g}")
    return int(number) if number.is_integer() and abs(number) < 1e18 else number


def label_of(value: object) -> str:
    """The text that stands for any Python value in tables and files."""
    if isinstance(value, Enum):
        return value.name or str(value)
    if isinstance(value, str):
        return str(value) if value and value == tidy(value) else json.dumps(value)
    if isinstance(value, float | np.floating):
        return str(rounded(float(value)))
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(label_of, value)))}}}"
    parts = parts_of(value)
    return tidy(str(value)) if parts is None else joined_label(map(label_of, parts))


class Labels(tuple[Label, ...]):
    """The labels of states or of actions, whose `index` also takes the value that one stands for.

    `given` has those values if a function gave them. No file or other process gets them.
    """

    given: Sequence[Hashable] | None = None

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {str(label): position for position, label in enumerate(self)}

    @cached_property
    def _by_value(self) -> dict[object, int]:
        return {value: position for position, value in enumerate(self.given or ())}

    def find(self, value: object) -> int | None:
        """The position of a label or a value, or None if it has none."""
        try:
            return self._by_value[value]
        except (KeyError, TypeError):
            found = self._by_text.get(str(value))
        if found is None and isinstance(value, tuple):  # as Gymnasium's are labelled
            parts = tuple(part.item() if isinstance(part, np.generic) else part for part in value)
            found = self._by_text.get(str(parts))
        if found is None:
            found = self._by_text.get(label_of(value), self._by_text.get(tidy(str(value))))
        return found

    def index(self, value: object) -> int:  # type: ignore[override]
        """The position of a label or a value, which is its row in every array."""
        return int(positions("label", self, [value])[0])

    def __contains__(self, value: object) -> bool:
        return self.find(value) is not None

    def __reduce__(self) -> tuple[type, tuple[tuple[Label, ...]]]:
        return Labels, (tuple(self),)


def as_labels(kind: str, labels: Iterable[object] | int) -> tuple[Label, ...]:
    """Distinct labels: ints if all of them read as ints, and strings otherwise."""
    if isinstance(labels, Labels):
        return labels
    if isinstance(labels, int):
        return Labels(range(labels))
    texts = [tidy(str(label)) for label in labels]
    seen: set[str] = set()
    for text in texts:
        if not text:
            raise InputError(f"{kind} labels must not be blank.")
        if text in seen:
            raise InputError(f"{kind} labels must be distinct, but {brief(text)} is repeated.")
        seen.add(text)
    return Labels(map(int, texts) if all(map(is_integer_text, texts)) else texts)


def positions(kind: str, labels: Sequence[Label], wanted: Iterable[object]) -> Array:
    """The array index of each wanted label. A tuple stands for a label of several parts."""
    known, found = labels if isinstance(labels, Labels) else Labels(labels), []
    for label in wanted:
        found.append(known.find(label))
        if found[-1] is None:
            raise unknown(kind, label, labels)
    return np.array(found, dtype=np.int64)
