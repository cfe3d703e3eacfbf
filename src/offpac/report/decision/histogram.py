"""The shapes of a `Spread`'s histograms, in percent of one picture, with costs as positive."""

import math
from typing import NamedTuple

from offpac.mdp.sense import Sense
from offpac.report.decision.record import Spread

_TAIL = 0.05
_SPIKE = 1.5  # the width of a bar that stands for one total
_LOWEST = 2.0  # the height at which a rare total still shows
_MOST_TICKS = 6


class Bar(NamedTuple):
    """It reaches from `top` to the ground. The worst episodes' part is drawn over a whole bar."""

    left: float
    width: float
    top: float
    is_worst: bool


class Histogram(NamedTuple):
    """Each policy's `bars` and 5% and 95% `points`, over one axis. A single total has no ticks."""

    decimals: int
    bars: dict[str, list[Bar]]
    points: dict[str, list[float]]
    ticks: list[tuple[float, float]]
    tick_decimals: int


def _decimals(spread: Spread) -> int:
    """Enough for three digits of the figures, and for two of the narrowest range."""
    policies = spread.policies.values()
    size = max((abs(x) for own in policies for x in (own.worst, own.high)), default=0.0) or 1.0
    ranges = [own.high - own.worst for own in policies if own.high - own.worst > 1e-9 * size]
    return max(0, 2 - math.floor(math.log10(min([size, *(10 * each for each in ranges)]))))


def histogram_of(spread: Spread, sense: Sense) -> Histogram:
    middles = [sense.shown(middle) for own in spread.policies.values() for middle, _ in own.bars]
    if len(set(middles)) < 2:
        return Histogram(_decimals(spread), {}, {}, [], 0)
    margin = max(spread.width / 2, 0.02 * (max(middles) - min(middles)))
    first, last = min(middles) - margin, max(middles) + margin
    width = 90 * spread.width / (last - first) or _SPIKE

    def place(shown: float) -> float:
        return round(100 * float((shown - first) / (last - first)), 2)

    def bar(middle: float, height: float, is_worst: bool) -> Bar:
        left, top = place(sense.shown(middle)) - width / 2, 100 - max(100 * height, _LOWEST)
        return Bar(round(left, 2), round(width, 2), round(top, 2), is_worst)

    drawn: dict[str, list[Bar]] = {}
    points: dict[str, list[float]] = {}
    for name, own in spread.policies.items():
        drawn[name], tail, tallest = [], _TAIL, max(share for _, share in own.bars) or 1.0
        for middle, share in own.bars:
            drawn[name].append(bar(middle, share / tallest, False))
            if tail > 1e-9:
                drawn[name].append(bar(middle, min(share, tail) / tallest, True))
            tail -= share
        points[name] = [place(end) for end in sense.ends(own.low, own.high)]
    power = math.floor(math.log10((last - first) / _MOST_TICKS))
    steps = (size * 10.0**power for size in (1, 2, 5, 10))
    step = next(step for step in steps if (last - first) / step <= _MOST_TICKS + 1e-9)
    ticks = [k * step for k in range(math.ceil(first / step), math.floor(last / step) + 1)]
    places = max(0, -math.floor(math.log10(step) + 1e-9))
    return Histogram(_decimals(spread), drawn, points, [(x, place(x)) for x in ticks], places)
