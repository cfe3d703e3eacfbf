"""The values of a schedule on the clock "steps", computed for up to `TICKS` steps at once.

That vectorises over the steps, and runs with the same curve share the work. Step t has entry
t % TICKS. Both functions cover steps first, ..., last - 1, as far as the last entry.
"""

from collections.abc import Callable

from offpac.arrays import Array
from offpac.engine.layout import TICKS
from offpac.engine.slots import WIDTH
from offpac.jit.lane_arrays import blank_rows, fetch
from offpac.jit.lanewise import lanewise


def fill_curve(
    schedule: object, value: Callable[..., float], curve: Array, first: int, last: int
) -> None:
    origin = first - first % TICKS
    for tick in range(first - origin, min(last - origin, TICKS)):
        curve[tick] = lanewise(1, value, (schedule, float(origin + tick)), True, 0.0)


def scale_curve(curve: Array, scale: float, rates: Array, first: int, last: int) -> None:
    origin, values = first - first % TICKS, fetch(curve, 0, blank_rows(1, TICKS, WIDTH)[0])
    for tick in range(first - origin, min(last - origin, TICKS)):
        rates[tick] = scale * values[tick]
