"""Which states lead to which. Nothing here depends on the sizes of probabilities or rewards."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.mdp.model import once_per_model
from offpac.sources.mdp import MDP


def first_states(mdp: MDP) -> Array:
    """The states in which a learner's episode can begin. One with no action has no steps."""
    starts = np.flatnonzero((mdp.start > 0) & mdp.mask.any(1))
    if not len(starts):
        raise InputError("Every start state is terminal, so there is nothing to learn from.")
    return starts


def mix_rows(continuation: sparse.csr_array, policy: Array) -> sparse.csr_array:
    """Sparse (S, S): sum_a policy(s, a) Pc(s, a, s')."""
    pairs = np.flatnonzero(policy).astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(policy, axis=1))]).astype(np.int32)
    shape = len(policy), policy.size
    return sparse.csr_array((policy.ravel()[pairs], pairs, offsets), shape=shape) @ continuation


def _with_source(graph: sparse.sparray, targets: Array, lengths: Array) -> sparse.csr_array:
    """The graph with steps of length 1, and one more node, which steps to the `targets`."""
    rows, size = sparse.csr_array(graph), graph.shape[0] + 1
    columns = np.concatenate([rows.indices, targets], dtype=np.int32)
    offsets = np.concatenate([rows.indptr, [len(columns)]], dtype=np.int32)
    steps = np.ones(len(columns))
    steps[rows.nnz :] = lengths
    return sparse.csr_array((steps, columns, offsets), shape=(size, size))


def search_order(graph: sparse.sparray, sources: Array) -> Array:
    """The states that some path leads to from those marked in `sources`, nearest first."""
    joined, size = _with_source(graph, np.flatnonzero(sources), np.ones(1)), graph.shape[0]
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


def greatest_in_each(label: Array, numbers: Array) -> Array:
    """For each entry, the greatest of the numbers that have its label."""
    greatest = np.full(label.max() + 1, -np.inf)
    np.maximum.at(greatest, label, numbers)
    return np.asarray(greatest[label])


def least_reachable(graph: sparse.csr_array, numbers: Array) -> Array:
    """(S,): the least of the states' `numbers` that each state leads to. NaN marks none."""
    size, marked = len(numbers), np.flatnonzero(~np.isnan(numbers))
    levels, rank = np.unique(numbers[marked], return_inverse=True)
    if len(levels) == 1:
        return np.full(size, levels[0])
    # From one added source, a path's length is that of its first step, plus less than S.
    joined = _with_source(graph.T, marked, size * (rank + 1.0))
    return np.asarray(levels[(csgraph.dijkstra(joined, indices=size)[:-1] // size).astype(int) - 1])


@once_per_model
def sampled_states(mdp: MDP) -> Array:
    """(S,): the states that a run can reach and take a step in."""
    reached = reachable(mix_rows(mdp._continuation, mdp.mask.astype(float)), mdp.start > 0)
    return np.asarray(reached & mdp.mask.any(1))


@once_per_model
def has_endings(mdp: MDP) -> bool:
    """Whether some run could end an episode."""
    outcomes = np.diff(mdp.offsets[:: mdp.n_actions])  # of each state
    reached = np.repeat(sampled_states(mdp), outcomes)
    return bool((reached & mdp.terminated & (mdp.probability > 0)).any())


@once_per_model
def live_pairs(mdp: MDP) -> Array:
    """(S, A): the available actions of the sampled states, terminal ones aside."""
    return np.asarray(mdp.mask & (sampled_states(mdp) & ~mdp.terminal)[:, None])


def live_states(mdp: MDP) -> Array:
    """(S,): the sampled states, terminal ones aside."""
    return np.asarray(live_pairs(mdp).any(1))
