"""x = b + M x for a large, sparse, substochastic M, by methods that only multiply by M.

Sweeps are quickest where the chain mixes fast, and BiCGSTAB serves the rest. Either is repeated
on what is left of the residual, until that is rounding in every state by the state's own scale.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from offpac.arrays import Array
from offpac.numerics.blas import one_blas_thread

Matrix: TypeAlias = sparse.sparray | linalg.LinearOperator
Method: TypeAlias = Callable[[Matrix, Array], Array | None]
_RESIDUAL = 4e-15


def sweep(matrix: Matrix, b: Array, x: Array, enough: float, rate: float) -> tuple[Array, bool]:
    """x <- b + M x in place, until the residual is `enough` or is rounding, or progress is slow.

    If all M's rows sum to `rate`, the error's constant part is removed outright (MacQueen 1966).
    """
    earlier = np.inf
    for count in range(400):
        residual = matrix @ x
        residual += b
        residual -= x
        low, high = residual.min(), residual.max()
        if max(high, -low) <= max(enough, _RESIDUAL * max(x.max(), -x.min())):
            return x, True
        if count % 20 == 0:
            if not high - low < 0.2 * earlier:
                break
            earlier = high - low
        residual += rate / (1 - rate) * (high + low) / 2
        x += residual
    return x, False


def negligible(b: Array) -> float:
    """The scale below which these methods do not resolve x. A few huge entries do not raise it."""
    return 1e-25 * float(np.median(np.abs(b[b != 0]))) if b.any() else 0.0


def _refine(matrix: Matrix, b: Array, correct: Method, rounds: int) -> Array | None:
    x, floor, residual = np.zeros_like(b), negligible(b), b
    for attempt in range(rounds):
        if not residual.any():
            return x
        step = correct(matrix, residual)
        if step is None or not np.isfinite(step).all():
            return None
        x += step
        if b.min() >= 0 or b.max() <= 0:
            x[x * np.sign(b.sum()) < 0] = 0.0
        residual = b + matrix @ x - x
        scale = np.abs(b) + matrix @ np.abs(x) + floor
        residual[np.abs(residual) <= _RESIDUAL * (1 + attempt) ** 2 * scale] = 0.0
    return None


def by_sweeps(matrix: Matrix, b: Array) -> Array | None:
    """The solution, or None as soon as it is clear that sweeps are slow."""
    sums = matrix @ np.ones(len(b))
    rate = float(sums.max()) if np.ptp(sums) < 1e-11 and sums.max() < 1 else 0.0

    def correct(matrix: Matrix, residual: Array) -> Array | None:
        step, converged = sweep(matrix, residual, residual.copy(), 0.0, rate)
        return step if converged else None

    return _refine(matrix, b, correct, 5)


def _krylov_step(matrix: Matrix, residual: Array) -> Array:
    system = linalg.LinearOperator(matrix.shape, lambda x: x - matrix @ x, dtype=float)
    scale = np.abs(residual).max()
    step = linalg.bicgstab(system, residual / scale, rtol=1e-9, maxiter=300)[0] * scale
    if np.abs(residual - system @ step).max() < 0.5 * scale:
        return np.asarray(step)
    step = residual
    for _ in range(600):  # BiCGSTAB broke down, and plain sweeps always make progress
        step = residual + matrix @ step
    return np.asarray(step)


def by_bicgstab(matrix: Matrix, b: Array) -> Array | None:
    """The solution, or None if it was not reached in about 30,000 products with M."""
    with one_blas_thread():
        return _refine(matrix, b, _krylov_step, 25)
