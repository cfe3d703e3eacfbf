"""Lemma 1: one rate at which the chains of all behaviors forget where they began."""

import math

import numpy as np

from offpac.exact.graphs import mix_rows, sampled_states
from offpac.sources.mdp import MDP
from offpac.theory.assumptions import Floor

_MOST_STATES = 2_000
_BUDGET = 2e9  # multiplications


def _rate(delta: float, steps: int) -> float:
    return math.inf if delta >= 1 else -math.log1p(-delta) / steps


def mixing_bound(mdp: MDP, floor: Floor) -> tuple[int, float] | None:
    """The k with the best rate, and delta = epsilon^k sum_s' min_s P^k(s, s') for the base policy.

    Every behavior's chain is then within 2 (1 - delta)^floor(n / k) of its stationary
    distribution in l_1 after n steps. None if no such k was found in reasonable time.
    """
    states = np.flatnonzero(sampled_states(mdp))
    size = len(states)
    if size > _MOST_STATES:
        return None
    moves = mix_rows(mdp._continuation, floor.base)[states][:, states]
    ends, start = (floor.base * mdp._ending).sum(1)[states], mdp.start[states]
    power, best, found = np.eye(size), 0.0, None
    for k in range(1, 2 + int(_BUDGET / (size * (moves.nnz + 8 * size) + 1e5))):
        power = moves @ power + np.outer(ends, start @ power / start.sum())
        delta = min(1.0, floor.epsilon**k * float(power.min(0).sum()))
        if delta > 1e-300 and _rate(delta, k) > best:
            best, found = _rate(delta, k), (k, delta)
        if delta > 0.9 or _rate(floor.epsilon ** (k + 1), k + 1) <= best:
            break
    return found
