"""Policy iteration that changes an action only for a strictly better one, so ties cannot cycle."""

from collections.abc import Iterator

import numpy as np

from offpac.exact.linear import chains_of
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array, checksum, read_only
from offpac.numerics.compiling import compiled

STOP = -1  # the choice of a state that takes no action


def as_policy_table(choice: Array, n_actions: int) -> Array:
    """The (S, A) policy that takes the chosen actions."""
    return np.asarray(choice[:, None] == np.arange(n_actions), dtype=float)


def continuation_rows(mdp: MDP) -> tuple[Array, Array, Array]:
    """The continuing probabilities as compiled code takes them: offsets, columns and flows."""
    matrix = mdp._continuation
    return read_only(matrix.indptr), read_only(matrix.indices), read_only(matrix.data)


@compiled
def _improve(
    rows: tuple[Array, Array, Array],
    reward: Array,
    allowed: Array,
    discount: float,
    margin: Array,
    values: Array,
    choice: Array,
    sweeps: int,
) -> bool:
    """Gauss-Seidel sweeps, in alternating directions, that carry improvements along a path."""
    (offsets, columns, flows), (n_states, n_actions) = rows, reward.shape
    q, changed = np.zeros(n_actions), False
    for sweep in range(sweeps):
        for i in range(n_states):
            state = i if sweep % 2 else n_states - 1 - i
            best = current = choice[state]
            for action in range(n_actions):
                if allowed[state, action]:
                    pair, ahead = state * n_actions + action, 0.0
                    for k in range(offsets[pair], offsets[pair + 1]):
                        ahead += flows[k] * values[columns[k]]
                    q[action] = reward[state, action] + discount * ahead
            value = 0.0 if current == STOP else q[current]
            for action in range(n_actions):
                if allowed[state, action] and q[action] > value + margin[state, action]:
                    best, value = action, q[action]
            changed |= best != current
            choice[state], values[state] = best, value
        if not changed:
            break
    return changed


def iterate_policies(mdp: MDP, choice: Array, allowed: Array) -> Iterator[tuple[Array, Array]]:
    """Yield ever better (choice, values), ending with the best among the allowed actions."""
    chains, reward, seen = chains_of(mdp), mdp.expected_reward, set()
    rows = continuation_rows(mdp)
    # At discount 1, a switch made on rounding noise could close a loop, so the margin is wider.
    noise = 2e-15 if chains.direct and mdp.discount < 1 else 1e-12
    while (key := checksum(choice)) not in seen:
        seen.add(key)
        policy = as_policy_table(choice, mdp.n_actions)
        paid = (policy * reward).sum(1)
        if chains.direct:
            values, size = chains.values(policy, paid, np.abs(paid))
            margin = noise * (np.abs(reward) + chains.look_ahead(size))
        else:
            (values,) = chains.values(policy, paid)
            margin = np.full(reward.shape, noise * np.abs(values).max())
        yield choice, values
        choice = choice.copy()
        margin = np.ascontiguousarray(margin)
        if not _improve(
            rows, reward, read_only(allowed), mdp.discount, margin, values.copy(), choice, 12
        ):
            return
