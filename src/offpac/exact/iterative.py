"""x = b + M x for a large, sparse, substochastic M, solved until the residual is rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from offpac.errors import InputError
from offpac.numerics.arrays import Array

_RESIDUAL = 4e-15  # relative to the largest entry of x
_MOST_FILL = 30_000_000  # bounds the memory of a sparse factorisation


def band_order(pattern: Any) -> tuple[Array, int]:
    """Each state's position in reverse Cuthill-McKee order, and the resulting bandwidth."""
    order = csgraph.reverse_cuthill_mckee(sparse.csr_array(pattern))
    position = np.empty(len(order), np.int64)
    position[order] = np.arange(len(order))
    rows, columns = pattern.nonzero()
    return position, int(np.abs(position[rows] - position[columns]).max(initial=0))


def solve_sparse(matrix: Any, sides: Array) -> Array:
    """The solution for each row of `sides`, by the first of three methods that suits M.

    Sweeps are quickest where the chain mixes fast, a factorisation where it is local like a grid,
    and BiCGSTAB serves the rest.
    """
    solutions = np.empty_like(sides)
    correct: Callable[[Array], Array] | None = None
    sums = matrix @ np.ones(matrix.shape[0])
    rate = float(sums.max()) if np.ptp(sums) < 1e-11 and sums.max() < 1 else 0.0
    for b, x in zip(sides, solutions, strict=True):
        x[:], converged = sweep(matrix, b, b.copy(), 0.0, rate)
        if not converged:
            correct = correct or _corrector(matrix)
            x[:] = _refine(matrix, b, x, correct)
    return solutions


def _is_small(residual: Array, x: Array, slack: float = 1.0) -> bool:
    return bool(np.abs(residual).max() <= slack * _RESIDUAL * np.abs(x).max())


def sweep(matrix: Any, b: Array, x: Array, enough: float, rate: float) -> tuple[Array, bool]:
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


def _corrector(matrix: Any) -> Callable[[Array], Array]:
    size = matrix.shape[0]
    identity = sparse.eye_array(size, format="csr")
    system = (identity if sparse.issparse(matrix) else linalg.aslinearoperator(identity)) - matrix
    width = band_order(matrix)[1] if sparse.issparse(matrix) else size
    if width**2 <= 50 * size and size * min(width, 60) <= _MOST_FILL:
        factors = linalg.splu(sparse.csc_array(system))
        return lambda residual: np.asarray(factors.solve(residual))

    def krylov(residual: Array) -> Array:
        scale = np.abs(residual).max()
        with np.errstate(all="ignore"):
            step = linalg.bicgstab(system, residual / scale, rtol=1e-9, maxiter=300)[0] * scale
            if np.abs(residual - system @ step).max() < 0.5 * scale:
                return np.asarray(step)
        step = residual
        for _ in range(600):  # BiCGSTAB broke down, and plain sweeps always make progress
            step = residual + matrix @ step
        return np.asarray(step)

    return krylov


def _refine(matrix: Any, b: Array, x: Array, correct: Callable[[Array], Array]) -> Array:
    for attempt in range(60):
        residual = b + matrix @ x - x
        if _is_small(residual, x, 1 + 4 * attempt):
            return x
        x = x + correct(residual)
    raise InputError(
        f"The linear system of these {len(b):,} states did not converge: its residual is still "
        f"{np.abs(residual).max():.3g}. Episodes are too long for it; use a smaller discount."
    )
