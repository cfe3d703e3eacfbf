"""The values of a schedule on the clock "steps", computed for up to `TICKS` steps at once.

That vectorises over the steps, and runs with the same curve share the work. Step t has entry
t % TICKS, where TICKS is a power of 2.
"""

from collections.abc import Callable

from offpac.arrays import Array
from offpac.engine.layout import TICKS
from offpac.engine.slots import WIDTH
from offpac.jit.lanewise import lanewise


def fill_curve(
    schedule: object, value: Callable[..., float], curve: Array, first: int, last: int
) -> None:
    """Write steps first, ..., last - 1, as far as the last entry."""
    origin = first - first % TICKS
    for tick in range(first - origin, min(last - origin, TICKS)):
        curve[tick] = lanewise(1, value, (schedule, float(origin + tick)), True, 0.0)


def on_curve(curve: Array, common: Array, is_common: bool, t: int) -> float:
    """Step t's entry. If all the lanes have the `common` curve, one load serves them."""
    value: float = common[t & (TICKS - 1)] if WIDTH == 1 or is_common else curve[t & (TICKS - 1)]
    return value
