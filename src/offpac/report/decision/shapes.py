"""The shapes of a decision page's pictures, for its template to place.

Cells are SVG paths in units of one cell, which stretch to any width. Ticks are HTML, placed by
percentages, so that they stay legible on a phone.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offpac.report.decision.record import (
    Cohort,
    Decision,
    Picture,
    PictureAxis,
    PolicyCells,
    RuleCase,
    Total,
)

# Okabe and Ito's colours, which those with colour blindness can tell apart. The first two also
# differ most in grey, for a printer without colour.
_NAMED = "#a6d3f0", "#c24f00", "#009e73", "#f0e442", "#00568a", "#cc79a7", "#e69f00", "#555555"
_GRADED = "#fde725", "#a0da39", "#4ac16d", "#1fa187", "#277f8e", "#365c8d", "#46327e", "#440154"
_ARROW = "#a6d3f0", "#f3c58f", "#a5dcc4", "#e6bfd6"  # pale, to lie under an arrow


class Tick(NamedTuple):
    text: str
    percent: float


class Drawing(NamedTuple):
    """A picture of `across` by `down` cells.

    Attributes
    ----------
    colours : sequence of str
        One for each action.
    paths : list of list of str
        For each layer, a path for each action.
    thin : str
        A path over the cells that have few rows.
    bars : str
        A path of each cell's rows, for a strip.
    signs : list of list of tuple
        For each layer of a grid, each cell's column, row and character.
    """

    across: int
    down: int
    colours: tuple[str, ...]
    paths: list[list[str]]
    thin: str
    bars: str
    signs: list[list[tuple[int, int, str]]]
    x: list[Tick]
    y: list[Tick]


class Band(NamedTuple):
    colour: str
    points: str


class Branch(NamedTuple):
    """Conditions, and then either a `case` or more branches."""

    conditions: list[str]
    case: RuleCase | None
    branches: list["Branch"]


def _box(left: float, top: float, height: float) -> str:
    return f"M{left:g} {top:.5g}h1v{height:.3g}h-1z"


def _ticks(axis: PictureAxis | None, room: int, *, upright: bool = False) -> list[Tick]:
    """As many as fit in `room` characters, or in `room` lines if the axis is `upright`."""
    if axis is None:
        return []
    count = len(axis.ticks)
    need = 1 if upright else min(14, max(map(len, axis.ticks))) + 2
    steps = (n * 10**power for power in range(9) for n in (1, 2, 5))
    step = next(step for step in steps if count * need <= room * step)
    shift = 0.0 if axis.edges else 0.5
    return [Tick(axis.ticks[i], 100 * (i + shift) / count) for i in range(0, count, step)]


def _paths(layer: PolicyCells, places: list[tuple[int, int]]) -> list[str]:
    """Each cell is filled from the top, with the commonest action first."""
    paths: list[list[str]] = [[] for _ in layer.shares[0]]
    for (left, row), shares in zip(places, layer.shares, strict=True):
        top = float(row)
        for path, share in zip(paths, shares, strict=True):
            if share:
                path.append(_box(left, top, share))
                top += share
    return ["".join(path) for path in paths]


def _signs(
    picture: Picture, layer: PolicyCells, places: list[tuple[int, int]]
) -> list[tuple[int, int, str]]:
    if not picture.arrows or not picture.marks:
        return []
    signs = []
    for (left, top), mark, shares in zip(places, picture.marks, layer.shares, strict=True):
        if max(shares) > 0.5:
            arrow = picture.arrows[shares.index(max(shares))]
            signs.append((left, top, mark + arrow if mark == "S" else arrow))
        elif mark in "SGH":
            signs.append((left, top, mark))
    return signs


def draw(picture: Picture, few: int) -> Drawing:
    """Cells with fewer than `few` rows are thin."""
    across, down = (len(axis.ticks) if axis else 1 for axis in (picture.x, picture.y))
    rows = range(down - 1, -1, -1) if picture.kind == "map" else range(down)
    places = [(left, top) for top in rows for left in range(across)]
    counted = list(zip(places, picture.rows or [], strict=False))
    most = max([1, *(picture.rows or [])])
    palette = _GRADED if picture.graded else _ARROW + _NAMED[4:] if picture.arrows else _NAMED
    y = _ticks(picture.y, 14, upright=True)
    return Drawing(
        across=across,
        down=down,
        colours=palette[: len(picture.actions)],
        paths=[_paths(layer, places) for layer in picture.layers],
        thin="".join(_box(*place, 1) for place, count in counted if 0 < count < few),
        bars="".join(_box(left, 1 - n / most, n / most) for (left, _), n in counted if n),
        signs=[_signs(picture, layer, places) for layer in picture.layers],
        x=_ticks(picture.x, 56 if picture.kind == "strip" else 44),
        y=[Tick(text, 100 - at) for text, at in y] if picture.kind == "map" else y,
    )


def branches_of(cases: Sequence[RuleCase], depth: int = 0) -> list[Branch]:
    """Cases that begin with the same conditions share a branch. All share the first `depth`."""
    groups: dict[tuple[str, ...], list[RuleCase]] = {}
    for case in cases:
        groups.setdefault(tuple(case.conditions[depth : depth + 1]), []).append(case)
    found = []
    for first, group in groups.items():
        if len(group) == 1 or not first:
            found += [Branch(case.conditions[depth:], case, []) for case in group]
        elif len(below := branches_of(group, depth + 1)) == 1:
            found.append(below[0]._replace(conditions=[*first, *below[0].conditions]))
        else:
            found.append(Branch([*first], None, below))
    return found


def action_colours(decision: Decision, drawing: Drawing | None) -> dict[str, str]:
    """One colour for each action all over the page. Those of the picture come first."""
    colours: dict[str, str] = {}
    if decision.picture and drawing:
        colours = dict(zip(decision.picture.actions, drawing.colours, strict=True))
        if decision.picture.graded:
            return colours
    overlap = decision.evidence and decision.evidence.overlap
    names = [name for case in decision.rule if not case.keeps for name, _ in case.proposed]
    names += [name for name, _ in overlap.actions] if overlap else []
    spare = [colour for colour in _NAMED if colour not in colours.values()]
    others = [name for name in dict.fromkeys(names) if name not in colours]
    return colours | dict(zip(others, spare, strict=False))


def bands_of(cohort: Cohort) -> list[Band]:
    """A polygon for each state, stacked from the bottom, in units of periods and percent."""
    bands, floor = [], [100.0] * len(cohort.periods)
    for colour, (_, shares) in zip(_NAMED, cohort.shares, strict=False):
        top = [below - 100 * share for below, share in zip(floor, shares, strict=True)]
        outline = zip([*cohort.periods, *cohort.periods[::-1]], [*top, *floor[::-1]], strict=True)
        bands.append(Band(colour, " ".join(f"{x},{y:.2f}" for x, y in outline)))
        floor = top
    return bands


def interval_marks(gain: Total | None) -> dict[str, float] | None:
    """Where 0, the estimate and its interval's ends lie along a line, in percent."""
    if gain is None or gain.value is None or gain.low is None or gain.high is None:
        return None
    marks = {"zero": 0.0, "value": gain.value, "low": gain.low, "high": gain.high}
    least, most = min(marks.values()), max(marks.values())
    if gain.low == gain.high:
        return None
    return {name: round(20 + 60 * (at - least) / (most - least), 2) for name, at in marks.items()}
