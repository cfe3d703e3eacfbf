"""Modified policy iteration, for large models that never end and mix quickly."""

import math

import numpy as np
from scipy import sparse

from offpac.exact.evaluation import Solution, solution
from offpac.exact.iterative import sweep
from offpac.exact.policy_iteration import as_policy_table, rows_of
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array
from offpac.numerics.compiling import compiled
from offpac.numerics.primitives import select


@compiled
def _back_up(
    rows: tuple[Array, Array, Array],
    reward: Array,
    discount: float,
    values: Array,
    q: Array,
    choice: Array,
    chosen: tuple[Array, Array, Array],
) -> None:
    """q = r + G v and its greedy choice, whose rows of G are copied while they are in the cache."""
    (offsets, columns, flows), (n_states, n_actions) = rows, reward.shape
    filled = 0
    for state in range(n_states):
        best, top = 0, -math.inf
        for action in range(n_actions):
            pair, ahead = np.uint64(state * n_actions + action), 0.0
            first, last = np.uint64(offsets[pair]), np.uint64(offsets[pair + np.uint64(1)])
            for k in range(first, last):
                ahead += flows[k] * values[np.uint32(columns[k])]
            q[state, action] = value = reward[state, action] + discount * ahead
            better = (value > top) & (last > first)
            best, top = select(better, action, best), select(better, value, top)
        choice[state], row = best, state * n_actions + best
        for k in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            chosen[0][np.uint64(filled)] = discount * flows[k]
            chosen[1][np.uint64(filled)] = columns[k]
            filled += 1
        chosen[2][state + 1] = filled


def modified_policy_iteration(mdp: MDP, tolerance: float) -> tuple[Array, Solution | None]:
    """Partial evaluations between greedy steps. On a model that mixes slowly it gives up, and
    returns its latest choice of actions alone."""
    size, rows, reward = mdp.n_states, rows_of(mdp), mdp.expected_reward
    first, room = np.arange(size) * mdp.n_actions, int(np.diff(mdp.offsets).max()) * size
    room = min(room, len(mdp.probability))
    chosen = np.empty(room), np.empty(room, np.int32), np.zeros(size + 1, np.int32)
    values, q, choice = np.zeros(size), np.empty(reward.shape), np.full(size, -1)
    goal = max(0.9 * tolerance * (1 - mdp.discount), 8e-15 * mdp.reward_bound / (1 - mdp.discount))
    for _ in range(40):
        earlier = choice.copy()
        _back_up(rows, reward, mdp.discount, values, q, choice, chosen)
        best = q.ravel()[first + choice]
        change = best - values
        if max(change.max(), -change.min()) <= goal:
            return choice, solution(mdp, as_policy_table(choice, mdp.n_actions), values, q, best)
        changed = np.count_nonzero(choice != earlier) / size
        enough = max(np.ptp(change) * min(0.1, changed), 0.9 * goal)  # closer as choices settle
        matrix, paid = sparse.csr_array(chosen, shape=(size, size)), reward.ravel()[first + choice]
        values, converged = sweep(matrix, paid, best, enough, mdp.discount)
        if not converged:
            break
    return choice, None
