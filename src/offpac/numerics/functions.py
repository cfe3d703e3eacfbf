"""exp, log and powers as branch-free polynomials, which LLVM vectorises.

They use explicit fused multiply-adds and no fastmath, so a vector lane and a scalar call give
the same bits. exp and log are within 2 units in the last place.
"""

import math

import numpy as np

from offpac.jit.intrinsics import bits_of, compiled_as, float_of, fma, select

_LN2_HIGH, _LN2_LOW = math.log(2), 2.3190468138462996e-17
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves round(x) + 1023 in the low bits
_E = tuple(1 / math.factorial(k) for k in range(14))
_L = tuple(2 / (2 * k + 3) for k in range(10))
_SQRT_HALF = np.float64(math.sqrt(0.5)).view(np.uint64)
_ONE = np.float64(1).view(np.uint64)
_TWO_52 = np.float64(2.0**52).view(np.uint64)
_52 = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)


def _exp(x: float) -> float:
    """exp(x) = 2^n exp(r), with |r| <= ln(2) / 2 and exp(r) by its series."""
    rounded = fma(x, _LOG2_E, _ROUNDER)
    n = _ROUNDER - rounded
    r = fma(n, _LN2_LOW, fma(n, _LN2_HIGH, x))
    s = r * r
    even = fma(fma(fma(fma(fma(_E[12], s, _E[10]), s, _E[8]), s, _E[6]), s, _E[4]), s, _E[2])
    odd = fma(fma(fma(fma(fma(_E[13], s, _E[11]), s, _E[9]), s, _E[7]), s, _E[5]), s, _E[3])
    value: float = (fma(fma(odd, r, even), s, r) + 1.0) * float_of(bits_of(rounded) << _52)
    return select(x < -708.0, 0.0, value)


def _log(x: float) -> float:
    """log(x) = n ln(2) + 2 atanh(f / (2 + f)), where x = 2^n (1 + f) and |f| < 0.42."""
    shifted = bits_of(x) + (_ONE - _SQRT_HALF)
    n = float_of((shifted >> _52) | _TWO_52) - (2.0**52 + 1023)
    f = float_of((shifted & _MANTISSA) + _SQRT_HALF) - 1.0
    z = f / (2.0 + f)
    s = z * z
    w = s * s
    even = fma(fma(fma(fma(_L[8], w, _L[6]), w, _L[4]), w, _L[2]), w, _L[0])
    odd = fma(fma(fma(fma(_L[9], w, _L[7]), w, _L[5]), w, _L[3]), w, _L[1])
    value: float = fma(n, _LN2_HIGH, fma(z, fma(fma(odd, s, even), s, -f), f))
    return value


@compiled_as(_exp)
def exp(x: float) -> float:
    """exp(x) for x < 709. It underflows to exactly 0, and keeps a NaN."""
    return float(np.exp(x))


@compiled_as(_log)
def log(x: float) -> float:
    """log(x) for a positive, normal, finite x."""
    return float(np.log(x))


def inverse_power(x: float, exponent: float) -> float:
    """x^-exponent for x >= 1 and exponent >= 0. An exponent of 0 gives exactly 1."""
    return exp(-exponent * log(x))
