"""A control problem as a list of options for each state, and a first guess at its best policy."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from offpac.arrays import Array
from offpac.exact.chosen_rows import Rows
from offpac.exact.graphs import greatest_in_each
from offpac.exact.linear import Chains, compiled_rows
from offpac.jit.hints import borrow, select
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP

STOP = -1  # in place of a pair or an action: take no further step


@compiled
def _add_departures(rows: Rows, owner: Array, discount: float, totals: Array) -> None:
    """Add each option's discounted chance of leaving its state."""
    offsets, columns, flows = rows
    for option in range(len(owner)):
        away, state = 0.0, owner[option]
        for k in range(np.uint64(offsets[option]), np.uint64(offsets[option + 1])):
            away += select(columns[k] != state, flows[k], 0.0)
        totals[option] += discount * away


@compiled
def _regroup(rows: Rows, owner: Array, label: Array, free: Array, order: Array, out: Rows) -> None:
    """Sort the rows by their new `owner`, whose next place is `free`, and label their columns."""
    (offsets, columns, flows), (starts, targets, shares), slot = rows, out, np.uint64(0)
    for option in range(len(owner)):
        state = np.uint32(owner[option])
        order[np.uint64(free[state])] = option
        free[state] += 1
    for place in range(len(order)):
        old = np.uint64(order[place])
        for k in range(np.uint64(offsets[old]), np.uint64(offsets[old + np.uint64(1)])):
            targets[slot], shares[slot] = label[np.uint32(columns[k])], flows[k]
            slot += np.uint64(1)
        starts[place + 1] = slot


def _first_of(owner: Array, n_states: int) -> Array:
    return np.append(0, np.cumsum(np.bincount(owner, minlength=n_states)))


@dataclass(frozen=True, eq=False)
class Options:
    """Each option is a row of `rows`, and belongs to the state `owner`, in ascending order.

    Unlike a model's, states may have any number of options, and may stand for several of the
    model's states. `pair` is each option's s * n_actions + a in the model, or `STOP`.
    """

    owner: Array
    rows: sparse.csr_array
    ending: Array
    reward: Array
    pair: Array
    discount: float

    @property
    def n_states(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def first(self) -> Array:
        """(S + 1,): where each state's options begin."""
        return _first_of(self.owner, self.n_states)

    @property
    def leak(self) -> Array:
        """The share of a state's value that each option does not hand on."""
        return np.asarray(1 - self.discount + self.discount * self.ending)

    @cached_property
    def tries(self) -> Array:
        """How often each option is taken, discounted, until it leaves its state. 1 if never."""
        out = self.leak
        _add_departures(compiled_rows(self.rows), self.owner, self.discount, out)
        return np.asarray(1 / np.where(out > 1e-300, out, 1.0))

    def chain(self, choice: Array) -> Chains:
        """The chain of one option for each state, as that of a model with a single action."""
        return Chains(self.rows[choice], self.ending[choice, None], self.discount)

    def renumbered(self, label: Array) -> "Options":
        """The options with state s called `label[s]`. States with one label are merged."""
        label = label.astype(np.int32)
        owner, size, count = label.take(self.owner), int(label.max()) + 1, self.rows.nnz
        first, order = _first_of(owner, size), np.empty(len(owner), np.intp)
        moved = np.zeros(len(owner) + 1, np.int32), np.empty(count, np.int32), np.empty(count)
        _regroup(compiled_rows(self.rows), owner, label, first, order, moved)
        rows = sparse.csr_array(moved[::-1], shape=(len(owner), size))
        columns = self.ending[order], self.reward[order], self.pair[order]
        return Options(owner[order], rows, *columns, self.discount)


def options_of(mdp: MDP, allowed: Array, stops: Array, label: Array | None = None) -> Options:
    """A model's `allowed` actions (S, A), and an option to stop in each state marked in `stops`.

    A state's option to stop comes last, so that it loses ties. Unless transitions are left out or
    renumbered, they are the model's own and not a copy.
    """
    rows, pairs = mdp._continuation, np.flatnonzero(allowed).astype(np.int32)
    if np.diff(rows.indptr)[~allowed.ravel()].any():
        rows = rows[pairs]
        offsets = rows.indptr
    else:
        offsets = np.append(rows.indptr[pairs], rows.indptr[-1])
    owner, stopping = pairs // mdp.n_actions, np.flatnonzero(stops).astype(np.int32)
    places = np.searchsorted(owner, stopping, "right")
    if label is not None:
        places[:] = len(pairs)

    def with_stops(column: Array, entries: Array | float) -> Array:
        return np.insert(column, places, entries) if len(places) else column

    shape = len(pairs) + len(places), mdp.n_states
    options = Options(
        with_stops(owner, stopping),
        sparse.csr_array((rows.data, rows.indices, with_stops(offsets, offsets[places])), shape),
        with_stops(mdp._ending[allowed], 1.0),
        with_stops(mdp.expected_reward[allowed], 0.0),
        with_stops(pairs, STOP),
        mdp.discount,
    )
    return options if label is None else options.renumbered(label)


@dataclass(frozen=True, eq=False)
class Task:
    """A model in which only the `allowed` pairs may be taken, and some states may stop instead.

    `rest` (S,) is what stopping pays, or -inf. States with the same `label` count as one, which has
    all their options.
    """

    mdp: MDP
    allowed: Array
    rest: Array
    label: Array | None = None

    @staticmethod
    def of(mdp: MDP, allowed: Array) -> "Task":
        """The task in which only a state with no allowed action stops, for nothing."""
        return Task(mdp, allowed, np.where(allowed.any(1), -np.inf, 0.0))

    @property
    def index(self) -> Array:
        """(S,): each state's number in `options`."""
        return np.arange(self.mdp.n_states) if self.label is None else self.label

    @property
    def options(self) -> Options:
        """Made afresh each time, since they can take as much memory as the model."""
        options = options_of(self.mdp, self.allowed, self.rest > -np.inf, self.label)
        if not self.rest[self.rest > -np.inf].any():
            return options
        rest = np.empty(options.n_states)
        rest[self.index] = greatest_in_each(self.index, self.rest)
        paid = np.where(options.pair == STOP, rest[options.owner], options.reward)
        return replace(options, reward=paid)


Heap = tuple[Array, Array, Array]  # states and their hopes, the best first, and each state's place


def _empty_heap(size: int) -> Heap:
    return np.empty(size, np.int32), np.empty(size), np.full(size, -1, np.int32)


def _put(heap: Heap, at: int, state: int, hope: float) -> None:
    states, hopes, place = heap
    states[np.uint64(at)], hopes[np.uint64(at)], place[np.uint32(state)] = state, hope, at


def _entry(heap: Heap, at: int) -> tuple[int, float]:
    return heap[0][np.uint64(at)], heap[1][np.uint64(at)]


def _precedes(state: int, hope: float, other: int, others_hope: float) -> bool:
    return (hope > others_hope) | ((hope == others_hope) & (state < other))


def _lift(heap: Heap, at: int, state: int, hope: float) -> None:
    """Put a state at a free place, or as far above it as it belongs."""
    while at > 0:
        above = (at - 1) >> 1
        other, others_hope = _entry(heap, above)
        if _precedes(other, others_hope, state, hope):
            break
        _put(heap, at, other, others_hope)
        at = above
    _put(heap, at, state, hope)


def _drop_best(heap: Heap, left: int) -> None:
    """Close the gap at the top, which leaves `left` states."""
    at = 0
    while 2 * at + 2 <= left:
        state, hope = _entry(heap, 2 * at + 2)
        below = 2 * at + 1 + _precedes(state, hope, *_entry(heap, 2 * at + 1))
        _put(heap, at, *_entry(heap, below))
        at = below
    if at < left:
        _lift(heap, at, *_entry(heap, left))


@compiled
def _settle(
    inward: Rows,
    owner: Array,
    total: Array,
    weight: Array,
    discount: float,
    hope: Array,
    rank: Array,
    choice: Array,
    heaps: tuple[Heap, Heap],
) -> None:
    """Every state waits in the first heap, and joins the second once its hope has risen.

    That one is only the frontier, so it stays shallow.
    """
    (offsets, options, flows), (idle, heap), count, idling, waiting = inward, borrow(heaps), 0, 0, 0
    for option in range(len(owner)):
        state = np.uint32(owner[option])
        if weight[option] > 0:
            value = total[option] / weight[option]
            if value > hope[state] or choice[state] < 0:
                hope[state], choice[state] = value, option
    for each in range(len(hope)):
        if choice[each] >= 0:
            _lift(idle, idling, each, hope[each])
            idling += 1
    while (waiting or idling) and count < len(hope):
        if idling and not (waiting and _precedes(heap[0][0], heap[1][0], *_entry(idle, 0))):
            settled, idling = np.uint32(idle[0][0]), idling - 1
            _drop_best(idle, idling)
        else:
            settled, waiting = np.uint32(heap[0][0]), waiting - 1
            _drop_best(heap, waiting)
        if rank[settled] >= 0:
            continue
        rank[settled], count, worth = count, count + 1, hope[settled]
        for k in range(np.uint64(offsets[settled]), np.uint64(offsets[settled + 1])):
            into = np.uint32(options[k])
            state = np.uint32(owner[into])
            if rank[state] < 0:
                total[into] += discount * flows[k] * worth
                weight[into] += discount * flows[k]
                value = total[into] / weight[into]
                if value > hope[state] or choice[state] < 0:
                    if heap[2][state] < 0:
                        heap[2][state], waiting = waiting, waiting + 1
                    hope[state], choice[state] = value if value == value else -math.inf, into
                    _lift(heap, heap[2][state], owner[into], hope[state])


def first_guess(options: Options) -> tuple[Array, Array]:
    """An option for each state, and the state's rank from the most valuable down.

    States are settled as in Dijkstra's algorithm, supposing that a step to an unsettled state just
    stays put (McMahan and Gordon 2005). So the guess heads for rewards by likely steps and not by
    slips, and at discount 1 it surely stops if any policy does.
    """
    total, size = options.reward.copy(), options.n_states
    if options.discount == 1:  # of equal ways to the end, prefer the quicker
        total -= 1e-9 * (np.median(np.abs(total[total != 0])) if total.any() else 1.0)
    rank, choice = np.full(size, -1), np.full(size, -1)
    inward, hope = compiled_rows(options.rows.tocsc()), np.full(size, -np.inf)
    heaps = _empty_heap(size), _empty_heap(size)
    _settle(inward, options.owner, total, options.leak, options.discount, hope, rank, choice, heaps)
    return choice, rank


def quick_routes(mdp: MDP, allowed: Array, arrived: Array) -> Array:
    """(S,): allowed pairs that soon lead to an `arrived` state, or end the episode."""
    routes = options_of(mdp, allowed, arrived)
    routes = replace(routes, reward=-1.0 * (routes.pair != STOP))
    return np.asarray(routes.pair[first_guess(routes)[0]])
