"""Markov-chain equations by state elimination (Grassmann, Taksar and Heyman), in band storage.

Removing a state reroutes its incoming probability to where it leads. Each pivot is a sum of
outgoing probabilities, never 1 minus something, so nothing cancels: the results keep their
relative accuracy when a chain leaks only 1e-300 a step. A zero pivot marks a closed class.

`band[i, width + j - i]` holds the flow from i to j, in an order that keeps `width` small.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from offpac.numerics.arrays import Array
from offpac.numerics.compiling import compiled


class Banded(NamedTuple):
    """Rows of continuing probabilities, one for each (state, action), and a state order."""

    offsets: Array
    columns: Array
    flows: Array
    leaks: Array  # (S, A): the probability of ending
    position: Array  # each state's place in the band
    width: int


def _eliminate(chain: Banded, policy: Array, discount: float, band: Array, leak: Array) -> None:
    """Leave pivots on the diagonal, rows scaled by them above it, and inflows below it."""
    (n_states, n_actions), width = policy.shape, chain.width
    for i in range(n_states):
        for j in range(2 * width + 1):
            band[i, j] = 0.0
    for state in range(n_states):
        i, ending, total = chain.position[state], 0.0, 0.0
        for action in range(n_actions):
            share, pair = policy[state, action], state * n_actions + action
            total += share
            ending += share * chain.leaks[state, action]
            for k in range(chain.offsets[pair], chain.offsets[pair + 1] if share != 0 else 0):
                j = width + chain.position[chain.columns[k]] - i
                band[i, j] += discount * share * chain.flows[k]
        leak[i] = 1.0 - discount + discount * ending if total != 0 else 1.0
    for k in range(n_states):
        reach = min(width, n_states - 1 - k)
        onward, pivot = band[k, width + 1 : width + 1 + reach], leak[k]
        for j in range(reach):
            pivot += onward[j]
        band[k, width] = pivot
        for j in range(reach if pivot > 0 else 0):
            onward[j] /= pivot
        escape = leak[k] / pivot if pivot > 0 else 1.0
        for d in range(1, reach + 1):
            inflow = band[k + d, width - d]
            if inflow != 0:
                leak[k + d] += inflow * escape
                rerouted = band[k + d, width - d + 1 : width - d + 1 + reach]
                for j in range(reach):
                    rerouted[j] += inflow * onward[j]


def _collect(band: Array, width: int, x: Array) -> None:
    """Turn rewards into values, in place."""
    for k in range(len(x)):
        if x[k] != 0:
            x[k] /= band[k, width]  # infinite in a closed class that pays
            for d in range(1, min(width, len(x) - 1 - k) + 1):
                if band[k + d, width - d] != 0:
                    x[k + d] += band[k + d, width - d] * x[k]
    for k in range(len(x) - 1, -1, -1):
        for d in range(1, min(width, len(x) - 1 - k) + 1):
            if band[k, width + d] != 0:
                x[k] += band[k, width + d] * x[k + d]


def _spread(band: Array, width: int, x: Array, stationary: bool) -> int:
    """Turn a start distribution into visits, in place. Returns the closed classes it reaches."""
    for k in range(len(x)):
        for d in range(1, min(width, len(x) - 1 - k) + 1):
            x[k + d] += x[k] * band[k, width + d]
    closed = _gather(band, width, x, math.inf, stationary)
    if stationary and closed:  # all the time is spent in the closed class
        for k in range(len(x)):
            x[k] = x[k] > 0 and band[k, width] == 0
        _gather(band, width, x, 1.0, stationary)
    return closed


def _gather(band: Array, width: int, x: Array, endless: float, rescale: bool) -> int:
    """Back-substitute, giving `endless` visits to the last state of each closed class reached."""
    closed = 0
    for k in range(len(x) - 1, -1, -1):
        for d in range(1, min(width, len(x) - 1 - k) + 1):
            if band[k + d, width - d] != 0:
                x[k] += x[k + d] * band[k + d, width - d]
        pivot = band[k, width]
        if pivot == 0:
            closed += x[k] > 0
            x[k] = endless if x[k] > 0 else 0.0
            continue
        if rescale and 1e100 * pivot < x[k] < math.inf:
            scale = pivot / x[k]
            for j in range(len(x)):
                x[j] *= scale
        x[k] /= pivot
    return closed


VALUES, VISITS, STATIONARY = range(3)


@compiled
def solve_banded(
    chain: Banded, policies: Array, discount: float, sides: Array, mode: int, closed: Array
) -> None:
    """For each policy (N, S, A), replace its right-hand sides (N, K, S) by the solutions."""
    n_states = policies.shape[1]
    band: Any = np.empty((n_states, 2 * chain.width + 1))
    leak, x = np.empty(n_states), np.empty(n_states)
    for n in range(len(policies)):
        _eliminate(chain, policies[n], discount, band, leak)
        for side in range(sides.shape[1]):
            for state in range(n_states):
                x[chain.position[state]] = sides[n, side, state]
            if mode == VALUES:
                _collect(band, chain.width, x)
            else:
                closed[n] = _spread(band, chain.width, x, mode == STATIONARY)
            for state in range(n_states):
                sides[n, side, state] = x[chain.position[state]]
