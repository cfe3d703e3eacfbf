"""Numbers and flags as people type them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from offpac.arrays import Array

# The mark in 1,234 or 1.234 may be a decimal point or may group thousands.
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
PLAIN_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+|inf)(?:e[+-]?\d+)?"
_NUMBERED = re.compile(rf"(\D*?)({_NUMBER})(\D*)")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "x", "wahr", "vrai"), True) | (
    dict.fromkeys(("false", "f", "no", "n", "", "falsch", "faux"), False)
)
_BIT = re.compile(r"(?:-?0|\+?(1))(?:[.,]0*)?(?:e[+-]?0+)?")  # as in 1.000e+00


def parse_flag(text: str) -> bool | None:
    """True or false, from a word or from 1 or 0 in any notation. None for anything else."""
    text = text.strip().casefold()
    bit = _BIT.fullmatch(text)
    return bool(bit[1]) if bit else _FLAGS.get(text)


def numbers_in(texts: Sequence[str]) -> Array | None:
    """The number in each label, if the labels are alike but for that, as "s1" and "s2" are."""
    numbers, words = [], set()
    for text in texts:
        found = _NUMBERED.fullmatch(text)
        words.add(found and (found[1], found[3]))
        if found is None or len(words) > 1:
            return None
        numbers.append(float(found[2]))
    values = np.array(numbers)
    hyphens = words != {("", "")} and (values <= 0).all()  # as in "bay-1"
    return -values if hyphens else values


def is_money(text: str) -> bool:
    return any(unicodedata.category(c) == "Sc" for c in text)


def is_dash(text: str) -> bool:
    return text.strip() in ("-", "\u2013", "\u2014", "\u2212")


def _bare(text: str) -> tuple[str, float]:
    """The text without currency, spacing or accounting signs, and what to divide it by."""
    text = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", text))
    text = "".join(c for c in text if unicodedata.category(c) not in ("Sc", "Cf")).strip()
    text = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))|(?<=^[+-]) +", "", text.removeprefix("'"))
    unsigned = ""
    if text.startswith("(") and text.endswith(")"):
        unsigned = text[1:-1].strip()
    elif text.endswith("-"):
        unsigned = text[:-1].rstrip()
    if unsigned and unsigned[0] not in "+-":
        text = "-" + unsigned
    return (text[:-1].rstrip(), 100.0) if text.endswith("%") else (text, 1.0)


def readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that can read it."""
    bare, divisor = _bare(text)
    if is_dash(bare) and is_money(text):  # how accounts show a zero
        return dict.fromkeys(".,", 0.0)
    fraction = re.fullmatch(r"([+-]?\d{1,15}) ?/ ?([1-9]\d{0,14})", bare)
    if fraction:
        return dict.fromkeys(".,", int(fraction[1]) / int(fraction[2]) / divisor)
    found = {}
    for mark, other in (".,", ",."):
        digits = bare.replace(other, "") if _GROUPED[mark].fullmatch(bare) else bare
        plain = digits.replace(mark, ".")
        if other not in digits and PLAIN_NUMBER.fullmatch(plain):
            found[mark] = float(plain) / divisor
    return found
