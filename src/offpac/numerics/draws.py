"""`Rng`: the random draws of users' hooks and agents, with the same bits compiled or not.

Each draw takes a key of its own from the call's, and spends as many numbers of that key's stream
as it needs. So what one draw rejects never moves the next.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.jit.intrinsics import any_lane, float_of, if_none, if_numbers
from offpac.numerics.random import fork, split, uniform

Size = int | tuple[int, ...] | None
Draw = Callable[[np.uint64, Any, Any], float]  # of one number, from a key and two parameters
_ONE = np.float64(1).view(np.uint64)
_1, _12, _LOW_BYTE = np.uint64(1), np.uint64(12), np.uint64(255)
_LARGEST = 1e300  # of a shape or a weight, so that sums stay finite
_NO_CHANCE = -745.0  # its exponential is 0


def _ziggurat() -> tuple[Array, Array]:
    """The widths and the floors of 256 layers of equal area under exp(-x^2 / 2), from the ground.

    See Marsaglia and Tsang (2000), "The ziggurat method for generating random variables".
    """
    edge = 3.6541528853610088  # where the tail begins
    height = math.exp(-0.5 * edge * edge)
    area = edge * height + math.sqrt(math.pi / 2) * math.erfc(edge / math.sqrt(2))
    widths, floors = [area / height, edge], [0.0, height]
    while len(widths) < 256:
        floors.append(floors[-1] + area / widths[-1])
        widths.append(math.sqrt(-2.0 * math.log(floors[-1])))
    return np.array([*widths, 0.0]), np.array([*floors, 1.0])


_WIDTHS, _FLOORS = _ziggurat()


def _inside(bits: np.uint64) -> float:
    """The top 52 bits as a draw from (0, 1), which is symmetric about 1/2."""
    return float_of((bits >> _12) | _ONE) - (1.0 - 2.0**-53)


def _standard_normal(key: np.uint64) -> float:
    bits, spent = key, 0
    while True:
        layer = np.int64(bits & _LOW_BYTE)
        x: float = (2.0 * _inside(bits) - 1.0) * _WIDTHS[layer]
        if abs(x) < _WIDTHS[layer + 1]:
            return x
        while layer == 0:  # the tail, by rejection from an exponential
            spent += 2
            excess = -math.log(_inside(split(key, spent - 1))) / _WIDTHS[1]
            if excess * excess < -2.0 * math.log(_inside(split(key, spent))):
                return math.copysign(_WIDTHS[1] + excess, x)
        spent += 2
        rise = uniform(key, spent - 1) * (_FLOORS[layer + 1] - _FLOORS[layer])
        if _FLOORS[layer] + rise < math.exp(-0.5 * x * x):
            return x
        bits = split(key, spent)


def _gamma_factor(key: np.uint64, shape: float) -> float:
    """A gamma draw is this times exp(`_gamma_exponent`), which for a tiny shape can underflow.

    See Marsaglia and Tsang (2000), "A simple method for generating gamma variables".
    """
    if shape == 1.0:
        return -math.log(_inside(split(key, 1)))
    d = shape + 2.0 / 3.0 if shape < 1.0 else shape - 1.0 / 3.0
    c, spent = 1.0 / math.sqrt(9.0 * d), 0
    while True:
        spent += 2
        x, u = _standard_normal(split(key, spent)), _inside(split(key, spent + 1))
        w, square = c * x, x * x
        if w > -1.0 and (
            u < 1.0 - 0.0331 * square * square
            or math.log(u) < 0.5 * square + d * (3.0 * math.log1p(w) - w * (3.0 + w * (3.0 + w)))
        ):
            return d * (1.0 + w) * (1.0 + w) * (1.0 + w)


def _gamma_exponent(key: np.uint64, shape: float, unit: float) -> float:
    """The exponent times `unit`, which keeps it finite for any shape of at least `unit`."""
    if shape >= 1.0:
        return 0.0
    return math.log(_inside(split(key, 1))) * (unit / shape) if shape > 0.0 else -math.inf


def _uniform(key: np.uint64, low: float, high: float) -> float:
    if any_lane(high < low):
        raise InputError("uniform(low, high) needs low <= high.")
    return float(low) + (float(high) - float(low)) * uniform(key, 1)


def _integer(key: np.uint64, low: int, high: int) -> int:
    if not (low < high and low == int(low) and high == int(high)):
        raise InputError("integers(low, high) needs whole numbers with low < high.")
    count, bits, spent = np.uint64(np.int64(high) - np.int64(low)), key, 0
    while bits - bits % count > ~count + _1:  # it is in the last round of `count`, which is short
        spent += 1
        bits = split(key, spent)
    return int(np.int64(low) + np.int64(bits % count))


def _normal(key: np.uint64, loc: float, scale: float) -> float:
    if scale < 0:
        raise InputError("normal(loc, scale) needs a scale of at least 0.")
    return float(loc) + float(scale) * _standard_normal(key)


def _gamma(key: np.uint64, shape: float, scale: float) -> float:
    if not (0 <= float(shape) <= _LARGEST and scale >= 0):
        raise InputError("gamma(shape, scale) needs finite numbers of at least 0.")
    shrunk = math.exp(_gamma_exponent(key, float(shape), 1.0))
    return float(scale) * _gamma_factor(key, float(shape)) * shrunk


def _beta(key: np.uint64, a: float, b: float) -> float:
    first, second = float(a), float(b)
    if not (0 < first <= _LARGEST and 0 < second <= _LARGEST):
        raise InputError("beta(a, b) needs finite numbers above 0.")
    left, right, unit = split(key, 1), split(key, 2), min(max(first, second), 1.0)
    lead = (_gamma_exponent(left, first, unit) - _gamma_exponent(right, second, unit)) / unit
    x = _gamma_factor(left, first) * math.exp(min(lead, 0.0))
    return x / (x + _gamma_factor(right, second) * math.exp(min(-lead, 0.0)))


def _entry(row: Array, index: int) -> float:
    return float(1 * row[index])  # Numba makes no float of a flag, as in a mask


def _total(weights: Array) -> float:
    total = 0.0
    for index in range(len(weights)):
        weight = _entry(weights, index)
        total += weight if weight >= 0.0 else math.nan
    if not 0.0 < total <= _LARGEST:
        raise InputError(
            "dirichlet(alpha) and categorical(p) need finite numbers of at least 0, not all 0."
        )
    return total


def _dirichlet(key: np.uint64, alpha: Array) -> Array:
    """Gamma draws over their sum. The largest exponent is taken out, so not all can underflow."""
    unit, top, total = min(_total(alpha), 1.0), -math.inf, 0.0
    shares = np.empty(len(alpha))
    for index in range(len(alpha)):
        shares[index] = _gamma_exponent(split(key, index + 1), _entry(alpha, index), unit)
        top = max(top, shares[index])
    for index in range(len(alpha)):
        exponent, share = (shares[index] - top) / unit, 0.0
        if exponent > _NO_CHANCE:
            share = _gamma_factor(split(key, index + 1), _entry(alpha, index))
            share *= math.exp(exponent) if exponent < 0.0 else 1.0
        shares[index] = share
        total += share
    for index in range(len(alpha)):
        shares[index] /= total
    return shares


def _categorical(key: np.uint64, weights: Array) -> int:
    left, choice = uniform(key, 1) * _total(weights), 0
    for index in range(len(weights)):
        if weights[index] > 0 and left >= 0.0:
            left, choice = left - _entry(weights, index), index
    return choice


def _one(draw: Draw, key: np.uint64, a: Any, b: Any, size: None, kind: type) -> float:
    return draw(key, a, b)


def _each(draw: Draw, key: np.uint64, a: Any, b: Any, size: None, kind: type) -> Array:
    shape = np.broadcast_shapes(np.asarray(a).shape, np.asarray(b).shape)
    return _sized(draw, key, a, b, shape, kind)


def _sized(draw: Draw, key: np.uint64, a: Any, b: Any, size: Any, kind: type) -> Array:
    drawn: Array = np.empty(size, kind)
    first, second = np.broadcast_to(a, drawn.shape), np.broadcast_to(b, drawn.shape)
    for count, place in enumerate(np.ndindex(drawn.shape)):
        drawn[place] = draw(split(key, count + 1), first[place], second[place])
    return drawn


def _drawn(draw: Draw, key: np.uint64, a: Any, b: Any, size: Size, kind: type) -> Any:
    """One number, or an array if there is a size or a parameter is an array."""
    form: Any = if_none(size, if_numbers((a, b), _one, _each), _sized)
    return form(draw, key, a, b, size, kind)


def _next(rng: "Rng") -> np.uint64:
    rng.made[0] += 1.0
    return split(rng.key, int(rng.made[0]))


class Rng(NamedTuple):
    """`self.rng`, in a part's hooks and an agent's methods: random draws from the run's own stream.

    Each call gives a fresh draw. Draws depend only on the seed, the part, the step, the hook and
    how many came before in that call, so threads, pauses and `debug=True` do not change them.
    As in NumPy, a method that takes `size` gives an array if it has one, or if a parameter is one.

    Examples
    --------
    >>> from offpac.parts import Behavior
    >>> class Erratic(Behavior):
    ...     def probabilities(self, step, out):
    ...         out[:] = self.rng.dirichlet(0.5 * step.mask)
    """

    key: np.uint64
    made: Array  # one float, which starts at 0 and counts the draws

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        """A float from [low, high)."""
        return _drawn(_uniform, _next(self), low, high, size, np.float64)

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        """An integer from low, ..., high - 1, or from 0, ..., low - 1 if there is no `high`."""
        first, last = if_none(high, 0, low), if_none(high, low, high)
        return _drawn(_integer, _next(self), first, last, size, np.int64)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        """A normal draw with mean `loc` and standard deviation `scale`."""
        return _drawn(_normal, _next(self), loc, scale, size, np.float64)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Any:
        """A gamma draw, whose mean is `shape * scale`."""
        return _drawn(_gamma, _next(self), shape, scale, size, np.float64)

    def beta(self, a: Any, b: Any, size: Size = None) -> Any:
        """A beta draw, whose mean is `a / (a + b)`."""
        return _drawn(_beta, _next(self), a, b, size, np.float64)

    def dirichlet(self, alpha: Array) -> Array:
        """A new row of probabilities, for a row `alpha`. They are 0 where alpha is."""
        return _dirichlet(_next(self), alpha)

    def categorical(self, p: Array) -> int:
        """An index into the row `p`, with a chance in proportion to its entry."""
        return _categorical(_next(self), p)


_DRAWS = ("uniform", "integers", "normal", "gamma", "beta", "dirichlet", "categorical")
Rng._methods = {name: vars(Rng)[name] for name in _DRAWS}  # type: ignore[attr-defined]


def call_key(stream: np.uint64, hook: int, t: int) -> np.uint64:
    """The `Rng.key` of a call at step t. `hook` tells apart its owner's calls in one step."""
    return split(split(fork(stream, 2**62 + hook), t), 1)


class _NoRun:
    def __getitem__(self, index: int) -> NoReturn:
        raise InputError(OUTSIDE_A_RUN)


OUTSIDE_A_RUN = "self.rng draws only in a hook that has a `step`, and in an agent's `init`."
NO_RNG = Rng(np.uint64(0), cast(Array, _NoRun()))  # `self.rng` anywhere else
