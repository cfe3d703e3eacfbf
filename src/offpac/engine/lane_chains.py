"""The equations of a small model, solved for four runs at once, with one in each vector lane.

This is the elimination of `exact/elimination.py`, in which nothing is subtracted, laid out as one
list of links so that it needs no branch. It does not follow closed classes or rescale. A run that
may need either is *doubtful*, and is left to the general methods. That depends on the run alone.

It serves learning steps only. What is reported comes from `exact/linear.py`, which verifies it.
"""

import functools
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from offpac.algorithms.actors import CorrectedGradient
from offpac.arrays import Array
from offpac.engine.recipe import Recipe
from offpac.exact import gradients
from offpac.exact.elimination import STATIONARY, VALUES
from offpac.exact.linear import Chains, Solved, chains_of
from offpac.jit.compiler import Compiled
from offpac.jit.intrinsics import fma, select
from offpac.jit.lane_arrays import LaneRow
from offpac.jit.lane_struct import aligned_zeros
from offpac.mdp.model import once_per_model
from offpac.sources.mdp import MDP

LANES = 4
ZEROS = 9  # the last row of a kernel's room, which it leaves all 0
# Past these, the three spare lanes of a lone run would cost more than the Python that is saved.
_MOST_WORK, _MOST_STATES, _MOST_TRANSITIONS = 150_000, 1000, 20_000
# At discount 1, an underflow grows by at most the inverse of the pivots' product.
_LEAST_PRODUCT = 1e-150


class Layout(NamedTuple):
    """A model, and the links that each state has when its turn comes. State S is the ending."""

    offsets: Array  # the model's sparse rows,
    columns: Array
    flows: Array
    ending: Array  # and each pair's chance of ending
    fours: Array  # whether a state and the next three are linked to each other and the same others
    order: Array
    first: Array  # a state's links to those before it are `first[s]:middle[s]`,
    middle: Array
    end: Array  # and to those after it, `middle[s]:end[s]`
    targets: Array


@intrinsic  # type: ignore[untyped-decorator]
def in_lanes(_: Any, room: Any, row: Any) -> Any:
    """A row of a contiguous table of floats, with vectors for entries. Only for compiled code."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_array(room)(context, builder, args[0])
        data = builder.gep(
            table.data, [builder.mul(args[1], builder.extract_value(table.shape, 1))]
        )
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return LaneRow(0, LANES, True, types.float64)(room, types.intp), generate


def gather(table: Array, first: int, room: Array, row: int) -> None:
    """Put runs first, first + 1, ... side by side in a row. Spare lanes repeat the last run."""
    for lane in range(LANES):
        run = min(first + lane, len(table) - 1)
        for i in range(table.shape[1]):
            room[row, i * LANES + lane] = table[run, i]


def scatter(room: Array, row: int, table: Array, first: int, doubtful: Array) -> bool:
    """Undo `gather` for the lanes whose check, in the next row, is finite. Says if all are."""
    sound = True
    for lane in range(min(LANES, len(table) - first)):
        if math.isfinite(room[row + 1, lane]):
            for i in range(table.shape[1]):
                table[first + lane, i] = room[row, i * LANES + lane]
        else:
            doubtful[first + lane], sound = True, False
    return sound


def _reroute(layout: Layout, state: int, row: Array, links: Array) -> None:
    """Send a state's flow into the earlier states on to where they lead."""
    fours, _, first, middle, end, targets = layout[4:]
    link, stop = np.int64(first[state]), middle[state]
    while link < stop:
        via = targets[link]
        a, p = row[via], np.int64(middle[via])
        links[link], row[via] = a, 0.0
        if fours[via] & (link + 4 <= stop):  # fewer loads and stores
            second, third, fourth = targets[p], targets[p + 1], targets[p + 2]
            q, r, s = middle[second], middle[third], middle[fourth]
            links[link + 1] = b = row[second] + a * links[p]
            links[link + 2] = c = row[third] + a * links[p + 1] + b * links[q]
            links[link + 3] = d = row[fourth] + a * links[p + 2] + b * links[q + 1] + c * links[r]
            row[second] = row[third] = row[fourth] = 0.0
            p, q, r = p + 3 - s, q + 2 - s, r + 1 - s
            for k in range(middle[fourth], end[fourth]):
                flow = fma(b, links[q + k], fma(a, links[p + k], row[targets[k]]))
                row[targets[k]] = fma(d, links[k], fma(c, links[r + k], flow))
            link += 4
        else:
            for k in range(middle[via], end[via]):
                row[targets[k]] = fma(a, links[k], row[targets[k]])
            link += 1


def factor(
    layout: Layout, policy: Array, discount: float, row: Array, links: Array, pivots: Array
) -> float:
    """Fill in the links and the pivots. `row` is all 0, before and after.

    Returns 0, or NaN if the run is doubtful. Only the last state may close a class.
    """
    offsets, columns, flows, ending, _, order, _first, middle, end, targets = layout
    n_states, product = len(order), 1.0
    n_actions = len(ending) // n_states
    for turn in range(n_states):
        state, ends, total = order[turn], 0.0, 0.0
        for pair in range(state * n_actions, (state + 1) * n_actions):
            share = policy[pair]
            ends, total, share = ends + share * ending[pair], total + share, discount * share
            for k in range(offsets[pair], offsets[pair + 1]):
                row[columns[k]] = fma(share, flows[k], row[columns[k]])
        row[n_states] = select(total != 0, 1 - discount + discount * ends, 1.0)
        _reroute(layout, state, row, links)
        row[state] = pivot = 0.0
        for link in range(middle[state], end[state]):
            pivot += row[targets[link]]
        for link in range(middle[state], end[state]):
            links[link], row[targets[link]] = row[targets[link]] / pivot, 0.0
        pivots[state] = pivot
        product *= select((pivot == 0) & (turn == n_states - 1), 1.0, pivot)
    return select((product > _LEAST_PRODUCT) | (discount < 1), 0.0, math.nan)


def find_values(layout: Layout, links: Array, pivots: Array, x: Array) -> None:
    """Turn rewards into (I - G)^-1 rewards."""
    order, first, middle, end, targets = layout[5:]
    x[len(order)] = 0.0
    for turn in range(len(order)):
        state = order[turn]
        total = x[state]
        for link in range(first[state], middle[state]):
            total += links[link] * x[targets[link]]
        x[state] = total / pivots[state]
    for turn in range(len(order)):
        state = order[len(order) - 1 - turn]
        total = x[state]
        for link in range(middle[state], end[state] - 1):
            total += links[link] * x[targets[link]]
        x[state] = total


def find_visits(layout: Layout, links: Array, pivots: Array, x: Array, long_run: bool) -> None:
    """Turn a start into start (I - G)^-1. In the `long_run`, a closed class has all the visits."""
    order, first, middle, end, targets = layout[5:]
    for turn in range(len(order)):
        state = order[turn]
        for link in range(middle[state], end[state] - 1):
            x[targets[link]] += links[link] * x[state]
    last = order[len(order) - 1]
    closed = (pivots[last] == 0) & (x[last] > _LEAST_PRODUCT) & long_run
    for state in range(len(order)):
        x[state] = select(closed, 0.0, x[state])
    for turn in range(len(order)):
        state = order[len(order) - 1 - turn]
        x[state] = visits = select(closed & (turn == 0), 1.0, x[state] / pivots[state])
        for link in range(first[state], middle[state]):
            x[targets[link]] += links[link] * visits


def _solve(
    layout: Layout,
    policies: Array,
    discount: float,
    sides: Array,
    mode: int,
    room: Array,
    doubtful: Array,
) -> bool:
    policy, links, pivots = in_lanes(room, 0), in_lanes(room, 1), in_lanes(room, 2)
    x, checks, row, sound = in_lanes(room, 3), in_lanes(room, 4), in_lanes(room, ZEROS), True
    for first in range(0, len(policies), LANES):
        gather(policies, first, room, 0)
        gather(sides, first, room, 3)
        checks[0] = factor(layout, policy, discount, row, links, pivots)
        if mode == VALUES:
            find_values(layout, links, pivots, x)
        else:
            find_visits(layout, links, pivots, x, mode == STATIONARY)
        for state in range(sides.shape[1]):
            checks[0] += x[state]
        sound &= scatter(room, 3, sides, first, doubtful)
    return sound


@functools.cache
def kernel(function: Callable[..., Any]) -> Compiled:
    """A function that uses lanes, compiled. The sources are those that its digest would miss."""
    source = Path(__file__).read_bytes() + Path(gradients.__file__).read_bytes()
    return Compiled(function, one_signature=True, source=source)


class LaneChains(Chains):
    """`Chains` for one right-hand side, whose solutions differ from `general`'s by rounding."""

    def __init__(self, general: Chains, order: Array) -> None:
        super().__init__(general.continuation, general.ending, general.discount)
        self._general, self.layout = general, _lay_out(general, order)

    @property
    def room(self) -> Array:
        """This thread's rows to work in, each long enough for a vector for every link or pair."""
        return _room(threading.get_ident(), 1 + max(len(self.layout.targets), self.ending.size))

    def solve(self, policy: Array, sides: Array, mode: int) -> Solved:
        policies = np.array(policy, float, order="C").reshape(-1, self.ending.size)
        solved = np.array(sides, float, order="C").reshape(len(policies), self.n_states)
        discount = 1.0 if mode == STATIONARY else float(self.discount)
        left, eliminated = np.zeros(len(policies), dtype=bool), True
        if not kernel(_solve)(self.layout, policies, discount, solved, mode, self.room, left):
            doubtful = policies[left].reshape(-1, *self.ending.shape)
            solved[left], eliminated = self._general.solve(doubtful, solved[left], mode)
        return Solved(solved.reshape(sides.shape), eliminated)


@functools.lru_cache(maxsize=32)
def _room(thread: int, length: int) -> Array:
    return aligned_zeros((ZEROS + 1) * LANES * length, float).reshape(ZEROS + 1, -1)


def _lay_out(chains: Chains, order: Array) -> Layout:
    rows, size = chains.continuation, chains.n_states
    position, pairs = np.argsort(order), rows.tocoo()
    linked = np.zeros((size, size + 1), dtype=bool)
    linked[position[pairs.row // chains.ending.shape[1]], position[pairs.col]] = True
    linked[:, :size] |= linked[:, :size].T.copy()
    linked[:, size] = True
    for turn in range(size):
        sources = turn + 1 + np.flatnonzero(linked[turn + 1 :, turn])
        linked[sources, turn + 1 :] |= linked[turn, turn + 1 :]
    np.fill_diagonal(linked, False)
    end, later = np.cumsum(linked.sum(1)), np.triu(linked).sum(1)
    first, middle = end - linked.sum(1), end - later
    twins = np.append(linked.diagonal(1)[:-1] & (np.diff(later) == -1), [False] * 3)
    fours = twins[:-2] & twins[1:-1] & twins[2:]
    targets = np.append(order, size)[linked.nonzero()[1]]
    by_state = (each[position] for each in (first, middle, end))
    offsets, columns, *others = (
        each.astype(np.uint32) for each in (rows.indptr, rows.indices, order, *by_state, targets)
    )
    chances = rows.data.astype(float), chains.ending.flatten()
    return Layout(offsets, columns, *chances, fours[position], *others)


@once_per_model
def _lane_chains(mdp: MDP) -> LaneChains | None:
    general = chains_of(mdp)
    if mdp.n_states > _MOST_STATES or general.continuation.nnz > _MOST_TRANSITIONS or mdp.average:
        return None
    plan = general._shared_plan
    if plan is None or plan.work > _MOST_WORK or mdp.mask.size > _MOST_TRANSITIONS:
        return None
    return LaneChains(general, np.argsort(plan.fronts.position))


def lane_chains(recipe: Recipe) -> LaneChains | None:
    """The solver for these runs' steps, if they solve often and the model is small."""
    algorithm, mdp = recipe.algorithm, recipe.setting.mdp
    solves_often = algorithm.is_exact or isinstance(algorithm.actor, CorrectedGradient)
    return _lane_chains(mdp) if solves_often and mdp is not None and not recipe.debug else None
