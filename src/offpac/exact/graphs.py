"""Which states lead to which. Nothing here depends on the sizes of probabilities or rewards."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from offpac.arrays import Array
from offpac.mdp.model import MDP, once_per_model


def mix_rows(continuation: sparse.csr_array, policy: Array) -> sparse.csr_array:
    """Sparse (S, S): sum_a policy(s, a) Pc(s, a, s')."""
    pairs = np.flatnonzero(policy).astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(policy, axis=1))]).astype(np.int32)
    shape = len(policy), policy.size
    return sparse.csr_array((policy.ravel()[pairs], pairs, offsets), shape=shape) @ continuation


def search_order(graph: sparse.sparray, sources: Array) -> Array:
    """The states that some path leads to from those marked in `sources`, nearest first."""
    rows, size = sparse.csr_array(graph), graph.shape[0]
    columns = np.concatenate([rows.indices, np.flatnonzero(sources)], dtype=np.int32)
    offsets = np.concatenate([rows.indptr, [len(columns)]], dtype=np.int32)
    joined = sparse.csr_array((np.ones(len(columns)), columns, offsets), shape=(size + 1, size + 1))
    return np.asarray(csgraph.breadth_first_order(joined, size, return_predecessors=False)[1:])


def reachable(graph: sparse.sparray, sources: Array) -> Array:
    """(S,): the states that some path leads to from those marked in `sources`, themselves too."""
    found = np.zeros(graph.shape[0], dtype=bool)
    if np.any(sources):
        found[search_order(graph, sources)] = True
    return found


def classes(graph: sparse.sparray) -> tuple[Array, Array]:
    """Each node's communicating class, and whether no edge leaves that class."""
    count, label = csgraph.connected_components(graph, connection="strong")
    source, sink = (label[nodes] for nodes in graph.nonzero())
    left = np.bincount(source[source != sink], minlength=count) > 0
    return label, ~left[label]


def endless_classes(graph: sparse.sparray, ends: Array) -> tuple[Array, Array]:
    """The states in closed classes where none `ends` the episode, and one state of each class."""
    label, closed = classes(graph)
    trapped = closed & (np.bincount(label, ends)[label] == 0)
    members, chosen = np.flatnonzero(trapped), np.zeros(len(label), dtype=bool)
    chosen[members[np.unique(label[members], return_index=True)[1]]] = True
    return trapped, chosen


@once_per_model
def sampled_states(mdp: MDP) -> Array:
    """(S,): the states that a run can reach and take a step in."""
    reached = reachable(mix_rows(mdp._continuation, mdp.mask.astype(float)), mdp.start > 0)
    return np.asarray(reached & mdp.mask.any(1))


@once_per_model
def live_pairs(mdp: MDP) -> Array:
    """(S, A): the available actions of the sampled states, terminal ones aside."""
    return np.asarray(mdp.mask & (sampled_states(mdp) & ~mdp.terminal)[:, None])


def live_states(mdp: MDP) -> Array:
    """(S,): the sampled states, terminal ones aside."""
    return np.asarray(live_pairs(mdp).any(1))
