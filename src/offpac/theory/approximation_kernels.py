"""The compiled loops of `stochastic_approximation`, around the user's functions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offpac.algorithms.part import Decay
from offpac.arrays import Array
from offpac.jit.intrinsics import borrow, fixed_row, row
from offpac.numerics.random import fork, normal, pick, uniform


class StepSizes(NamedTuple):
    """A `Decay`'s numbers, in a form that compiled code can give to its `value`."""

    scale: float
    exponent: float
    offset: float


Writer = Callable[..., None]  # a user's function, which writes its answer into its last argument
_value: Callable[..., float] = Decay.value


def _no_noise(theta: Array, w: Array, y: int, draws: Array, out: Array) -> None:
    pass


def _fill(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


def _copy(out: Array, w: Array) -> None:
    for i in range(len(w)):
        out[i] = w[i]


def _is_distribution(chances: Array) -> bool:
    total, least = 0.0, 0.0
    for chance in chances:
        total, least = total + chance, min(least, chance)
    return abs(total - 1.0) < 1e-6 and least >= 0


def _is_finite(vector: Array) -> bool:
    total = 0.0
    for entry in vector:
        total += entry
    return math.isfinite(total)


def make_kernels(
    operator: Writer, chain: Writer, drift: Writer, noise: Writer | None
) -> tuple[Callable[..., Any], ...]:
    """`advance`, `matrix` and `mean_step`."""
    shaped, noise = noise is not None, noise or _no_noise

    def advance(
        ws: Array,
        thetas: Array,
        ys: Array,
        keys: Array,
        schedules: tuple[StepSizes, StepSizes],
        spread: float,
        space: tuple[Array, ...],
        first: int,
        count: int,
    ) -> tuple[int, int]:
        """Returns the step and the state at which `chain` broke its contract, or zeros."""
        n, m = ws.shape[1], thetas.shape[1]
        goal, draws, extra, move, chances = borrow(space)
        for t in range(first, first + count):
            alpha, beta = _value(schedules[0], t), _value(schedules[1], t)
            for run in range(len(ys)):
                w, theta, y = fixed_row(ws, run, n), fixed_row(thetas, run, m), ys[run]
                if not (_is_finite(w) and _is_finite(theta)):
                    continue
                for i in range(n):
                    draws[i] = normal(fork(keys[run], 1), t * n + i) if shaped or spread else 0.0
                    extra[i] = spread * draws[i]
                _copy(goal, w)
                _fill(move, 0.0)
                _fill(chances, 0.0)
                operator(theta, w, y, goal)
                noise(theta, w, y, draws, extra)
                drift(theta, w, y, t, move)
                for i in range(n):
                    row(ws, run, n)[i] += alpha * (goal[i] - w[i] + extra[i])
                for i in range(m):
                    row(thetas, run, m)[i] += beta * move[i]
                if _is_finite(theta):
                    chain(theta, y, chances)
                    if not _is_distribution(chances):
                        return t, y
                    ys[run] = pick(chances, uniform(keys[run], t))
        return 0, 0

    def matrix(theta: Array, size: int) -> Array:
        rows = np.zeros((size, size))
        for y in range(size):
            chain(fixed_row(theta, 0, len(theta)), y, row(rows, y, size))
        return rows

    def mean_step(theta: Array, w: Array, shares: Array) -> Array:
        """sum_y d(y) (F(theta, w, y) - w)."""
        total, goal = np.zeros(len(w)), np.zeros(len(w))
        for y in range(len(shares)):
            _copy(goal, w)
            operator(fixed_row(theta, 0, len(theta)), fixed_row(w, 0, len(w)), y, goal)
            for i in range(len(w) if shares[y] else 0):
                total[i] += shares[y] * (goal[i] - w[i])
        return total

    return advance, matrix, mean_step
