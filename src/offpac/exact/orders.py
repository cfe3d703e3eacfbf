"""Orders in which to eliminate a chain's states.

Eliminating a state links its neighbours to each other, so the order decides the work. A narrow
chain, such as a corridor or a queue, is taken from one end to the other. A wide one, such as a
grid, is cut in two along a short line, which goes last, and so on within each half (nested
dissection: George and Liu 1978).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from offpac.arrays import Array
from offpac.exact.graphs import search_order
from offpac.numerics.on_demand import compiled

_LEAF = 8  # states, below which a piece is not cut
_LONGEST_CUT = 8_000


class Order(NamedTuple):
    """The states, in consecutive groups that are each eliminated together.

    Group g is `states[starts[g]:starts[g + 1]]`. Only the groups from position `below[g]` on may
    have neighbours in it, or pass neighbours on to it.
    """

    states: Array
    starts: Array
    below: Array


def _banded(states: Array, width: int) -> Order:
    starts = np.append(np.arange(0, len(states), min(max(width // 2, 4), 32)), len(states))
    return Order(states, starts, np.zeros(len(starts) - 1, np.int64))


def given_order(rows: sparse.csr_array, widest: int) -> Order | None:
    """The states as they are numbered, unless the rows (S * A, S) jump by more than `widest`."""
    size = rows.shape[1]
    source = np.arange(size, dtype=np.int32).repeat(np.diff(rows.indptr[:: rows.shape[0] // size]))
    width = int(np.abs(source - rows.indices).max(initial=0))
    return _banded(np.arange(size), width) if width <= widest else None


def band_order(graph: sparse.csr_array, widest: float) -> tuple[Order, int] | None:
    """The reverse Cuthill-McKee order and its bandwidth, unless that is above `widest`."""
    degree = max(np.diff(graph.indptr).max(), np.bincount(graph.indices, minlength=1).max())
    if degree > 2 * widest + 1:  # and SciPy would take the square of it in time
        return None
    states = csgraph.reverse_cuthill_mckee(graph)
    position = np.empty(len(states), np.int32)
    position[states] = np.arange(len(states))
    rows = np.repeat(position, np.diff(graph.indptr))
    width = int(np.abs(rows - position[graph.indices]).max(initial=0))
    if width > widest:
        return None
    return _banded(states, width), width


def order_toward(graph: sparse.csr_array, exits: Array) -> Order:
    """The states that are farthest from the `exits` first, which every state must lead to.

    When its turn comes, each state still has a step of its own to a nearer one. So no chance of
    leaving a state can underflow, however unlikely a whole path to an exit is.
    """
    return _banded(search_order(graph.T, exits)[::-1], 32)


def _search(
    offsets: Array, columns: Array, root: int, depth: Array, queue: Array, first: int
) -> int:
    """List the unmarked states around `root` by depth, from `queue[first]`. Returns the end."""
    queue[first], depth[root], head, last = root, 0, first, first + 1
    while head < last:
        state = np.uint32(queue[head])
        for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
            other = np.uint32(columns[k])
            if depth[other] < 0:
                depth[other], queue[np.uint64(last)] = depth[state] + 1, other
                last += 1
        head += 1
    return last


def _best_cut(depth: Array, states: Array, first: int, last: int) -> tuple[int, int]:
    """The level that is shortest for the size of its smaller side, among the central ones."""
    size, begin, cut, best = last - first, first, (first, last), np.inf
    for end in range(first + 1, last):
        if depth[states[end]] != depth[states[begin]]:
            side = min(begin - first, last - end)
            central = 8 * min(end - first, last - begin) >= size
            if side > 0 and central and (end - begin) / side < best:
                cut, best = (begin, end), (end - begin) / side
            begin = end
    return cut


@compiled
def _dissect(
    offsets: Array,
    columns: Array,
    depth: Array,
    states: Array,
    count: int,
    below: Array,
    queue: Array,
    pieces: Array,
) -> bool:
    """Reorder `states[:count]`, and set `below` at each group's start. False if a cut is long."""
    lows, highs = pieces[0], pieces[1]
    lows[0], highs[0], waiting = 0, count, 1
    while waiting:
        waiting -= 1
        low, high = lows[waiting], highs[waiting]
        for i in range(low, high):
            depth[states[i]] = -1
        last = low
        for i in range(low, high):  # lay out the connected pieces, and note where each ends
            if depth[states[i]] < 0:
                first, last = last, _search(offsets, columns, states[i], depth, queue, last)
                below[first] = last
        last = low
        while last < high:
            first, last = last, below[last]
            below[first] = -1
            for i in range(first, last):
                depth[queue[i]] = -1
            _search(offsets, columns, queue[last - 1], depth, states, first)  # from a far state
            begin, end = first, last
            if last - first > _LEAF:
                begin, end = _best_cut(depth, states, first, last)
            if end - begin > _LONGEST_CUT:
                return False
            for i in range(last - end):  # the cut goes last
                states[begin + i], states[end + i] = states[end + i], states[begin + i]
            rest = last - (end - begin)
            below[rest] = first
            if rest > first:
                lows[waiting], highs[waiting] = first, rest
                waiting += 1
    return True


def dissection(graph: sparse.csr_array) -> Order | None:
    """A nested dissection, or None if the graph has no short cuts.

    States with very many neighbours, such as the one that a replacement leads to, go last.
    """
    links = sparse.csr_array((np.ones(graph.nnz, bool), graph.indices, graph.indptr), graph.shape)
    links = sparse.csr_array(links + links.T)
    size, degree = graph.shape[0], np.diff(links.indptr)
    hubs = degree > 20 + 8 * np.median(degree)
    count = size - int(hubs.sum())
    states = np.argsort(hubs, kind="stable").astype(np.int32)
    depth, below = np.zeros(size, np.int32), np.full(size + 1, -1)
    arrays = links.indptr.astype(np.int32), links.indices.astype(np.int32)
    spare = np.empty_like(states), np.empty((2, size), np.int64)
    if not _dissect(*arrays, depth, states, count, below, *spare):
        return None
    below[count] = below[size] = 0
    starts = np.flatnonzero(below >= 0)
    return Order(states, starts, below[starts[:-1]])
