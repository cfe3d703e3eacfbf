"""Labels of states and actions. A label is known by its text, so 37 and "37" are the same."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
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


def joined_label(parts: Iterable[str]) -> str:
    """One label such as "(worn, 3)" from several. Different parts never give the same one."""
    quoted = (
        part if part and set(part).isdisjoint(',()"') else json.dumps(part, ensure_ascii=False)
        for part in parts
    )
    return f"({', '.join(quoted)})"


def as_labels(kind: str, labels: Iterable[object] | int) -> tuple[Label, ...]:
    """Distinct labels: ints if all of them read as ints, and strings otherwise."""
    if isinstance(labels, int):
        return tuple(range(labels))
    texts = [tidy(str(label)) for label in labels]
    seen: set[str] = set()
    for text in texts:
        if not text:
            raise InputError(f"{kind} labels must not be blank.")
        if text in seen:
            raise InputError(f"{kind} labels must be distinct, but {brief(text)} is repeated.")
        seen.add(text)
    return tuple(map(int, texts)) if all(map(is_integer_text, texts)) else tuple(texts)


def positions(kind: str, labels: Sequence[Label], wanted: Iterable[object]) -> Array:
    """The array index of each wanted label. A tuple stands for a label of several parts."""
    index = {str(label): position for position, label in enumerate(labels)}
    found = []
    for label in wanted:
        text = tidy(str(label))
        if text not in index and isinstance(label, tuple):
            parts = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
            text = str(parts) if str(parts) in index else joined_label(map(str, parts))
        if text not in index:
            raise unknown(kind, label, labels)
        found.append(index[text])
    return np.array(found, dtype=np.int64)
