"""Modified policy iteration, for large models that never end and mix quickly.

Greedy steps alternate with a few sweeps of the chosen policy. It stops when a greedy step moves no
value by more than 0.9 tolerance (1 - gamma), so that every value is within the tolerance of the
optimum, or else by no more than rounding. It gives up after 40 greedy steps, or if sweeps are slow.
"""

import functools
import math

import numpy as np
from scipy import sparse

from offpac.arrays import Array
from offpac.exact.iterative import sweep
from offpac.exact.linear import Solved, compiled_rows
from offpac.exact.policy_iteration import Optimum
from offpac.jit.hints import select
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP

LARGE = 2_000  # states, above which it is worth trying


@compiled
def _choose(
    rows: tuple[Array, Array, Array],
    reward: Array,
    discount: float,
    q: Array,
    choice: Array,
    chosen: tuple[Array, Array, Array],
    paid: Array,
    best: Array,
) -> int:
    """Turn P v in `q` into r + G v, and act greedily. Returns the number of changed choices.

    `chosen` and `paid` keep the choices' rows of G, padded with zeros, and their rewards.
    """
    (offsets, columns, flows), (n_states, n_actions), changed = rows, reward.shape, 0
    for state in range(n_states):
        greedy, top = 0, -math.inf
        for action in range(n_actions):
            q[state, action] = value = reward[state, action] + discount * q[state, action]
            index = np.uint64(state * n_actions + action)
            better = (value > top) & (offsets[index + np.uint64(1)] > offsets[index])
            greedy, top = select(better, action, greedy), select(better, value, top)
        best[state] = top
        if greedy != choice[state]:
            choice[state], paid[state], changed = greedy, reward[state, greedy], changed + 1
            k, last = offsets[state * n_actions + greedy], offsets[state * n_actions + greedy + 1]
            for slot in range(np.uint64(chosen[2][state]), np.uint64(chosen[2][state + 1])):
                chosen[0][slot] = discount * flows[np.uint64(k)] if k < last else 0.0
                chosen[1][slot] = columns[np.uint64(k)] if k < last else state
                k += 1
    return changed


@np.errstate(all="ignore")
def modified_policy_iteration(mdp: MDP, tolerance: float) -> Optimum | None:
    """Partial evaluations between greedy steps. None if the model is not of that kind."""
    if mdp.n_states <= LARGE or mdp.discount == 1 or mdp.terminated.any():
        return None
    if not mdp.mask.any(1).all():
        return None
    size, rows, reward = mdp.n_states, compiled_rows(mdp._continuation), mdp.expected_reward
    longest = functools.reduce(np.maximum, np.diff(mdp.offsets).reshape(reward.shape).T)
    slots = np.cumsum(np.append(0, longest), dtype=np.int32)
    chosen = np.empty(slots[-1]), np.empty(slots[-1], np.int32), slots
    values, paid, choice = np.zeros(size), np.empty(size), np.full(size, -1)
    goal = max(0.9 * tolerance * (1 - mdp.discount), 8e-15 * mdp.reward_bound / (1 - mdp.discount))
    for count in range(40):
        q = (mdp._continuation @ values if count else np.zeros(reward.size)).reshape(reward.shape)
        best = np.empty(size)
        changed = _choose(rows, reward, mdp.discount, q, choice, chosen, paid, best) / size
        change = best - values
        if max(change.max(), -change.min()) <= goal:
            return Optimum(np.arange(size) * mdp.n_actions + choice, Solved(values, False))
        enough = max(np.ptp(change) * min(0.1, changed), 0.9 * goal)  # closer as choices settle
        matrix = sparse.csr_array(chosen, shape=(size, size))
        values, converged = sweep(matrix, paid, best, enough, mdp.discount)
        if not converged:
            break
    return None
