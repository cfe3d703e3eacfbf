"""The page of a `Decision`: one file with no script, in which Jinja escapes every value."""

import functools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from offpac.mdp.labels import label_parts
from offpac.mdp.sense import Sense
from offpac.report.decision.histogram import histogram_of
from offpac.report.decision.record import (
    PAGE,
    RECORD,
    WHY_MISSING,
    Decision,
    read_decision,
    record_bytes,
)
from offpac.report.decision.shapes import (
    action_colours,
    bands_of,
    branches_of,
    draw,
    interval_marks,
)
from offpac.store.output_folder import MANIFEST, Folder

_UNKNOWN = "\N{EN DASH}"


def _decimals(number: float, digits: int) -> int:
    """The decimal places that give so many significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(abs(number)))) if number else 0


def amount(number: float | None, decimals: int | None = None) -> str:
    """A number to three significant digits, or to `decimals` places."""
    if number is None:
        return _UNKNOWN
    places = _decimals(number, 3) if decimals is None else decimals
    if number == 0:
        return "0"
    if abs(number) >= 1e15 or _decimals(number, 1) > 6:
        text = f"{number:.3g}"
    else:
        text = f"{number:,.{max(places, _decimals(number, 1))}f}"
    return text.replace("-", "\N{MINUS SIGN}")


def percent(share: float | None) -> str:
    """A share, which reads as 0% or 100% only if it is."""
    if share is None:
        return _UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    near_an_end = 0 < share < 0.0995 or 0.9005 < share < 1
    return f"{share:.1%}".replace(".0%", "%") if near_an_end else f"{share:,.0%}"


def discount_text(discount: float, upward: bool) -> str:
    """An end of a range, rounded inward to three digits of its distance from 1."""
    places = _decimals(1 - discount, 3)
    scaled = round(discount * 10**places, 6)
    return f"{(math.ceil(scaled) if upward else math.floor(scaled)) / 10**places:.12g}"


def state_parts(label: str, columns: Sequence[str]) -> list[tuple[str, str]]:
    """Each part of a state beside its column's name, or the parts in a row if they have none."""
    parts = label_parts(label)
    if len(parts) > 1 and len(parts) == len(columns):
        return [(name, _in_a_row(part)) for name, part in zip(columns, parts, strict=True)]
    return [("", _in_a_row(label))]


def _in_a_row(label: str) -> str:
    parts = label_parts(label)
    return ", ".join(map(_in_a_row, parts)) if len(parts) > 1 else label or "empty"


def _without_brackets(text: str) -> str:
    """Words in which the quoted labels of several parts have lost their brackets."""
    return re.sub(r"(?<=')\([^']*\)(?=')", lambda label: _in_a_row(label[0]), text)


def _total_decimals(decision: Decision) -> int:
    """Enough for the totals' difference to show, as well as the totals."""
    totals = [total.value or 0.0 for total in (decision.proposed, decision.today) if total]
    gain = (decision.gain.value or 0.0) if decision.gain else 0.0
    usual = _decimals(max(map(abs, totals)), 3)
    return max(usual, min(_decimals(gain, 2), usual + 6))


def _relative_gain(decision: Decision) -> float | None:
    """The gain as a share of today's total, unless that is near 0 or changes its sign."""
    if decision.gain is None or decision.today is None:
        return None
    gain, today = decision.gain.value, decision.today.value
    if not gain or not today or not 0 <= (today + gain) / today <= 5:
        return None
    return abs(gain / today)


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "amount": amount,
        "percent": percent,
        "count": "{:,}".format,
        "discount": discount_text,
        "parts": state_parts,
        "without_brackets": _without_brackets,
    }
    return environment


def render(decision: Decision) -> str:
    few = decision.evidence.few if decision.evidence else 0
    drawing = draw(decision.picture, few) if decision.picture else None
    return (
        _templates()
        .get_template("page.html")
        .render(
            d=decision,
            few=few,
            decimals=_total_decimals(decision),
            relative=_relative_gain(decision),
            marks=interval_marks(decision.gain),
            half_life=math.log(0.5, decision.discount) if 0 < decision.discount < 1 else None,
            drawing=drawing,
            histogram=decision.spread and histogram_of(decision.spread, Sense(decision.costs)),
            why_missing=WHY_MISSING,
            bands=bands_of(decision.cohort) if decision.cohort else [],
            colours=action_colours(decision, drawing),
            branches=branches_of(decision.rule),
        )
    )


def files_of(decision: Decision) -> dict[str, bytes]:
    """The page and its record, by file name."""
    return {RECORD: record_bytes(decision), PAGE: render(decision).encode()}


def is_in(path: Path) -> bool:
    """Whether a folder's report is a decision page, and not an experiment's."""
    folder = Folder(path)
    return folder.locate(RECORD).is_file() and not folder.locate(MANIFEST).exists()


def redraw(path: Path, overwrite: bool = False) -> None:
    """Draw a folder's page from its record alone. The other files stay as they are."""
    folder = Folder(path, overwrite)
    decision, entries = read_decision(folder.locate(RECORD)), folder.entries()
    command, inputs = entries[RECORD][1:] if RECORD in entries else (decision.command, "")
    with folder.replacing(command, inputs, keep=entries) as staging:
        (staging / PAGE).write_bytes(render(decision).encode())
