"""Where a policy can go on for ever, and where it can be sure to stop."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from offpac.arrays import Array
from offpac.exact.graphs import mix_rows, reachable
from offpac.mdp.model import once_per_model, segment_sums
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP


class Loops(NamedTuple):
    """The largest sets of states within which some actions can roam for ever (end components).

    `label` (S,) numbers the sets from 0, and a state in none has a number of its own. `inside`
    (S, A) marks the actions that stay within a set.
    """

    label: Array
    inside: Array


@compiled
def _spread_loss(offsets: Array, pairs: Array, allowed: Array, left: Array, queue: Array) -> None:
    n_actions, size = allowed.shape[1], 0
    for state in range(len(left)):
        if left[state] == 0:
            queue[size], size = state, size + 1
    while size:
        lost, size = queue[size - 1], size - 1
        for k in range(offsets[lost], offsets[lost + 1]):
            state, action = divmod(pairs[k], n_actions)
            if allowed[state, action]:
                allowed[state, action] = False
                left[state] -= 1
                if left[state] == 0:
                    queue[size], size = state, size + 1


class _Pruner:
    """Forbids the actions that may lead to a state with none left, and so on backward."""

    def __init__(self, mdp: MDP) -> None:
        inward = mdp._continuation.tocsc()
        self._inward = inward.indptr.astype(np.int32), inward.indices.astype(np.int32)

    def prune(self, allowed: Array, spared: Array | bool = False) -> None:
        left = allowed.sum(1) + spared
        _spread_loss(*self._inward, allowed, left, np.empty_like(left))


def leaving(mdp: MDP, label: Array) -> Array:
    """(S, A): whether the action may lead to a state with another label."""
    rows = mdp._continuation
    own = np.repeat(label, np.diff(rows.indptr[:: mdp.n_actions]))
    return segment_sums(own != label[rows.indices], rows.indptr).reshape(mdp.mask.shape) > 0


def loops_of(mdp: MDP, actions: Array) -> Loops:
    """The loops that the marked actions (S, A) can stay in."""
    label, endless = np.arange(mdp.n_states, dtype=np.int32), actions & (mdp._ending == 0)
    if not endless.any():
        return Loops(label, endless)
    moving, pruner = endless & leaving(mdp, label), _Pruner(mdp)
    staying = endless & ~moving
    while True:
        pruner.prune(moving)
        graph = mix_rows(mdp._continuation, 1.0 * moving)
        label = csgraph.connected_components(graph, connection="strong")[1]
        crossing = moving & leaving(mdp, label)
        if not crossing.any():
            return Loops(label, moving | staying)
        moving &= ~crossing


@once_per_model
def free_loops(mdp: MDP) -> Loops:
    """The loops that pay nothing."""
    return loops_of(mdp, mdp.mask & (mdp.expected_reward == 0))


@once_per_model
def free_actions(mdp: MDP) -> Array:
    """(S, A): the actions that pay nothing, and after which it is possible never to pay again."""
    free = mdp.mask & (mdp.expected_reward == 0)
    if free.any():
        _Pruner(mdp).prune(free, np.asarray(~mdp.mask.any(1)))
    return np.asarray(free)


def sure_to_stop(mdp: MDP, resting: Array) -> tuple[Array, Array]:
    """The states from which some policy surely ends or gets to a `resting` state, and the actions
    that keep that possible."""
    allowed, pruner = mdp.mask.copy(), None
    while True:
        exits = resting | (allowed & (mdp._ending > 0)).any(1)
        reached = reachable(mix_rows(mdp._continuation, 1.0 * allowed).T, exits)
        if not allowed[~reached].any():
            return reached, allowed
        allowed[~reached] = False
        pruner = pruner or _Pruner(mdp)
        pruner.prune(allowed, resting)
