"""Markov-chain equations by state elimination (Grassmann, Taksar and Heyman 1985).

Removing a state reroutes its incoming probability to where it leads. Each pivot is a sum of
outgoing probabilities, never 1 minus something, so nothing cancels: every entry of the result
keeps its relative accuracy, even when a chain leaks only 1e-200 a step. A zero pivot marks a
closed class.

States go in the groups of an `Order`. A group and its remaining neighbours form a small dense
matrix, its *front*, and what is left of that waits on a stack for a later group's front (the
multifrontal method: Duff and Reid 1983).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from offpac.arrays import Array
from offpac.exact.orders import Order
from offpac.jit.hints import borrow
from offpac.numerics.on_demand import compiled

VALUES, VISITS, STATIONARY, GAINS = range(4)
_MOST_FILL = 70_000_000  # links in each direction, at 8 bytes each
_TINY = 1e-100


class Fronts(NamedTuple):
    """Where each number goes during an elimination. States are known by their position."""

    position: Array
    starts: Array  # of each group, as in `Order`
    below: Array
    member_offsets: Array  # front g has `members[member_offsets[g]:member_offsets[g + 1]]`,
    members: Array  # which begin with its own group
    entry_offsets: Array  # likewise, the transitions that first appear in each front
    entries: Array  # (transitions, 4): index in the sparse rows, row there, source and target


class Elimination(NamedTuple):
    """An elimination's fronts, with the memory and the multiplications that it takes."""

    fronts: Fronts
    fill: int
    stack: int
    widest: int
    work: float


class Eliminated(NamedTuple):
    """The solutions (N, K, S), and for each policy whether an underflow may have spoilt them.

    For `GAINS`, `classes` counts each policy's closed classes.
    """

    x: Array
    doubtful: Array
    classes: Array


class _Space(NamedTuple):
    """The factors, and room to work. Each state has a run of `onward` and of `inflow` entries,
    one for each later member of its front."""

    pivot: Array
    onward: Array  # its chances of moving to them, once it moves
    inflow: Array  # their flows into it: for `VALUES`, those of the latest group alone
    leak: Array
    front: Array
    stack: Array
    waiting: Array  # the groups whose remainders are on the stack
    local: Array  # each member's place in the current front
    x: Array
    power: Array  # of 2, by which x is to be multiplied


@compiled
def _list_members(fronts: Fronts, seen: Array, waiting: Array) -> tuple[int, int]:
    """Fill in the fronts' members. Returns the fill, or -1 if too much, and the stack's size."""
    starts, offsets, members = fronts.starts, fronts.member_offsets, fronts.members
    end = fill = depth = stack = peak = 0
    for g in range(len(starts) - 1):
        for i in range(starts[g], starts[g + 1]):
            members[end], seen[i], end = i, g, end + 1
        for e in range(fronts.entry_offsets[g], fronts.entry_offsets[g + 1]):
            i = max(fronts.entries[e, 2], fronts.entries[e, 3])
            if seen[i] != g:
                members[end], seen[i], end = i, g, end + 1
        while depth and starts[waiting[depth - 1]] >= fronts.below[g]:
            depth -= 1
            child = waiting[depth]
            first = offsets[child] + starts[child + 1] - starts[child]
            stack -= (offsets[child + 1] - first) ** 2
            for k in range(first, offsets[child + 1]):
                if seen[members[k]] != g:
                    members[end], seen[members[k]], end = members[k], g, end + 1
        offsets[g + 1], own = end, starts[g + 1] - starts[g]
        rest = end - offsets[g] - own
        fill += own * rest + own * (own - 1) // 2
        if fill > _MOST_FILL:
            return -1, 0
        waiting[depth], depth, stack = g, depth + 1, stack + rest * rest
        peak = max(peak, stack)
    return fill, peak


def plan_elimination(rows: sparse.csr_array, order: Order) -> Elimination | None:
    """For rows (S * A, S), whatever their probabilities. None if it needs too much memory."""
    size, count = rows.shape[1], len(order.below)
    position = np.empty(size, np.int32)
    position[order.states] = np.arange(size)
    row = np.repeat(np.arange(rows.shape[0], dtype=np.int32), np.diff(rows.indptr))
    source, target = position[row // (rows.shape[0] // size)], position[rows.indices]
    group = np.repeat(np.arange(count, dtype=np.int32), np.diff(order.starts))
    group = group[np.minimum(source, target)]
    index = np.argsort(group, kind="stable").astype(np.int32)
    fronts = Fronts(
        position=position,
        starts=order.starts,
        below=order.below,
        member_offsets=np.zeros(count + 1, np.int64),
        members=np.empty(min(size * count, _MOST_FILL) + 2 * size, np.int32),
        entry_offsets=np.append(0, np.cumsum(np.bincount(group, minlength=count))),
        entries=np.column_stack([index, row[index], source[index], target[index]]),
    )
    fill, stack = _list_members(fronts, np.full(size, -1, np.int32), np.empty(count, np.int64))
    if fill < 0:
        return None
    widths = np.diff(fronts.member_offsets).astype(float)
    work = (widths**3 - (widths - np.diff(order.starts)) ** 3).sum() / 3
    fronts = fronts._replace(members=fronts.members[: fronts.member_offsets[-1]].copy())
    return Elimination(fronts, fill, stack, int(widths.max()), float(work))


def _reroute(front: Array, width: int, i: int, count: int) -> None:
    """Send row i's flow into the first `count` states of a front on to where they lead."""
    row, k = front[i * width : (i + 1) * width], 0
    while k + 4 <= count and width > 24:  # four at a time, for fewer loads and stores
        at = k * width + k
        a = row[k]
        b = row[k + 1] + a * front[at + 1]
        c = row[k + 2] + a * front[at + 2] + b * front[at + width + 2]
        d = row[k + 3] + a * front[at + 3] + b * front[at + width + 3]
        d += c * front[at + 2 * width + 3]
        row[k + 1], row[k + 2], row[k + 3] = b, c, d
        rest, p, q = row[k + 4 :], front[at + 4 :], front[at + width + 4 :]
        r, s = front[at + 2 * width + 4 :], front[at + 3 * width + 4 :]
        for j in range(len(rest) if a + b + c + d != 0 else 0):
            rest[j] += (a * p[j] + b * q[j]) + (c * r[j] + d * s[j])
        k += 4
    while k < count:
        a = row[k]
        if a != 0:
            rest, p = row[k + 1 :], front[k * width + k + 1 :]
            for j in range(len(rest)):
                rest[j] += a * p[j]
        k += 1


def _factor(
    fronts: Fronts, flows: Array, weights: Array, discount: float, space: _Space, sides: Array
) -> bool:
    """Fill in the factors, and return whether any link is tiny.

    Any `sides` (K, S) are pushed along on the way, which is all that `inflow` is needed for then.
    """
    starts, offsets, local, front = fronts.starts, fronts.member_offsets, space.local, space.front
    depth = top = stored = 0
    tiny = False
    for g in range(len(starts) - 1):
        members, own = fronts.members[offsets[g] : offsets[g + 1]], starts[g + 1] - starts[g]
        size, width = len(members), len(members) + 1  # the last column is the chance of ending
        for j in range(size * width):
            front[j] = 0.0
        for i in range(size):
            local[members[i]], front[i * width + size] = i, space.leak[members[i]]
        for e in range(fronts.entry_offsets[g], fronts.entry_offsets[g + 1]):
            flow = discount * weights[fronts.entries[e, 1]] * flows[fronts.entries[e, 0]]
            front[local[fronts.entries[e, 2]] * width + local[fronts.entries[e, 3]]] += flow
        while depth and starts[space.waiting[depth - 1]] >= fronts.below[g]:
            depth -= 1
            child = space.waiting[depth]
            first = offsets[child] + starts[child + 1] - starts[child]
            others = fronts.members[first : offsets[child + 1]]
            top -= len(others) ** 2
            for i in range(len(others)):
                row, left = front[local[others[i]] * width :], space.stack[top + i * len(others) :]
                for j in range(len(others)):
                    row[np.uint32(local[np.uint32(others[j])])] += left[j]
        for i in range(size):
            _reroute(front, width, i, min(i, own))
            if i < own:
                row, pivot = front[i * width + i + 1 : (i + 1) * width], 0.0
                for j in range(len(row)):
                    pivot += row[j]
                for j in range(len(row) if pivot > 0 else 0):
                    row[j] /= pivot
                if pivot == 0:  # entering a closed class is a way out for the states before it
                    row[size - i - 1] = 1.0
                space.pivot[members[i]] = pivot
            else:
                space.leak[members[i]] = front[i * width + size]
                for j in range(size - own):
                    space.stack[np.uint64(top + j)] = front[np.uint64(i * width + own + j)]
                top += size - own
        space.waiting[depth], depth = g, depth + 1
        dropped = stored if len(sides) else 0
        for i in range(own):
            for j in range(i + 1, size):
                out, into = front[np.uint64(i * width + j)], front[np.uint64(j * width + i)]
                space.onward[np.uint64(stored)] = out
                space.inflow[np.uint64(stored - dropped)] = into
                tiny |= ((out > 0) & (out < _TINY)) | ((into > 0) & (into < _TINY))
                stored += 1
        for side in range(len(sides)):
            _push(fronts, g, g + 1, space.inflow, space.pivot, sides[side], True, False)
    return tiny


def _push(
    fronts: Fronts,
    begin: int,
    end: int,
    links: Array,
    pivot: Array,
    x: Array,
    divide: bool,
    keep: bool,
) -> None:
    """Pass x on from the groups `begin:end` to later states, first divided by its pivot if asked.

    With `keep`, the last state of a closed class is not divided, so its x is that of one trip.
    """
    stored = 0
    for g in range(begin, end):
        for k in range(fronts.starts[g], fronts.starts[g + 1]):
            first = fronts.member_offsets[g] + k - fronts.starts[g] + 1
            later, link = fronts.members[first : fronts.member_offsets[g + 1]], links[stored:]
            stored += len(later)
            if x[k] != 0:
                if divide and not (keep and pivot[k] == 0):
                    x[k] /= pivot[k]  # infinite in a closed class that pays
                for j in range(len(later)):
                    if link[j] != 0:
                        x[np.uint32(later[j])] += link[j] * x[k]


def _pull(fronts: Fronts, links: Array, space: _Space, divide: bool, endless: float) -> int:
    """Add the later states' x to each state's, from the last state back to the first.

    With `divide`, x counts visits. Those can span more than a float's range, so each has a power
    of its own. The last state of a closed class that is reached gets `endless` visits, and the
    number of such classes is returned.
    """
    x, power, stored, closed = space.x, space.power, len(links), 0
    for g in range(len(fronts.starts) - 2, -1, -1):
        for k in range(fronts.starts[g + 1] - 1, fronts.starts[g] - 1, -1):
            first = fronts.member_offsets[g] + k - fronts.starts[g] + 1
            later = fronts.members[first : fronts.member_offsets[g + 1]]
            stored -= len(later)
            link, total, scale = links[stored:], x[k], 0
            for j in range(len(later)):
                i = np.uint32(later[j])
                if link[j] != 0 and x[i] != 0:
                    term = link[j] * x[i]
                    if power[i] != scale:
                        if power[i] > scale or total == 0:
                            total, scale = math.ldexp(total, int(scale - power[i])), power[i]
                        term = math.ldexp(term, int(power[i] - scale))
                    total += term
            if divide and total > 0:
                closed += space.pivot[k] == 0
                total = total / space.pivot[k] if space.pivot[k] > 0 else endless
                if total < 1e-7 or 1e7 < total < math.inf:
                    total, extra = math.frexp(total)
                    scale += extra
            x[k], power[k] = total, scale
    return closed


def _may_have_underflowed(space: _Space, tiny_link: bool) -> bool:
    """A product underflows only if it has a tiny factor, and matters only to a tiny pivot."""
    least = 1.0
    for pivot in space.pivot:
        least = min(least, pivot)
    if least > 1e-280:
        return False
    for numbers in (space.pivot, space.leak):
        for number in numbers:
            if 0 < number < _TINY:
                return True
    return tiny_link


@compiled
def _solve(
    fronts: Fronts,
    flows: Array,
    ending: Array,
    policies: Array,
    discount: float,
    sides: Array,
    mode: int,
    space: _Space,
    notes: Array,
) -> None:
    """Replace the `sides`, which are by position, with their solutions by state."""
    fronts, space, flows, sides = borrow(fronts), borrow(space), borrow(flows), borrow(sides)
    groups, early = len(fronts.starts) - 1, sides.shape[1] if mode == VALUES else 0
    (n_states, n_actions), x, power = ending.shape, space.x, space.power
    for n in range(len(policies)):
        weights = policies[n]
        for state in range(n_states):
            ends = total = 0.0
            for action in range(n_actions):
                total += weights[state * n_actions + action]
                ends += weights[state * n_actions + action] * ending[state, action]
            space.leak[fronts.position[state]] = 1 - discount + discount * ends if total else 1.0
        tiny_link = _factor(fronts, flows, weights, discount, space, sides[n][:early])
        notes[1, n] = discount == 1 and _may_have_underflowed(space, tiny_link)
        for side in range(sides.shape[1]):
            for k in range(n_states):
                x[k], power[k] = sides[n, side, k], 0
            counts, is_time = mode in (VISITS, STATIONARY), mode == GAINS and side == 0
            links = space.onward if counts else space.inflow
            if not early:
                _push(fronts, 0, groups, links, space.pivot, x, not counts, mode == GAINS)
            if mode == GAINS and not is_time:  # then entering a class pays its gain, once
                for state in range(n_states):
                    k = fronts.position[state]
                    x[k] = x[k] / sides[n, 0, state] if space.pivot[k] == 0 else 0.0
                _push(fronts, 0, groups, links, space.pivot, x, True, True)
            for again in range(0 if is_time else 2):
                links, endless = space.inflow if counts else space.onward, (math.inf, 1.0)[again]
                notes[0, n] = _pull(fronts, links, space, counts, endless)
                if again or mode != STATIONARY or not notes[0, n]:
                    break
                for k in range(n_states):  # all the time is spent in the closed class
                    x[k] = x[k] > 0 and space.pivot[k] == 0
            highest = 0
            if mode == STATIONARY:
                highest = -(2**62)
                for k in range(n_states):
                    highest = max(highest, power[k]) if x[k] > 0 else highest
            for state in range(n_states):
                k = fronts.position[state]
                shift = max(min(power[k] - highest, 5000), -5000)
                sides[n, side, state] = math.ldexp(x[k], int(shift)) if shift else x[k]
        for k in range(n_states if mode == GAINS else 0):
            notes[0, n] += space.pivot[k] == 0


def eliminate(
    plan: Elimination,
    flows: Array,
    ending: Array,
    policies: Array,
    discount: float,
    sides: Array,
    mode: int,
) -> Eliminated:
    """Solve the equations of each policy (N, S, A) for its right-hand sides (N, K, S).

    `flows` are the entries of the rows that the plan is for, and `ending` (S, A) their chances of
    ending. A `STATIONARY` solution is not normalised, and is NaN if its side leads to several
    closed classes. For `GAINS` the first side is all ones, and becomes the time until a later state
    or a return. The others become their long-run means from each state.
    """
    size, count = len(ending), len(policies)
    space = _Space(
        pivot=np.empty(size),
        onward=np.empty(plan.fill),
        inflow=np.empty(min(plan.fill, plan.widest**2) if mode == VALUES else plan.fill),
        leak=np.empty(size),
        front=np.empty(plan.widest * (plan.widest + 1)),
        stack=np.empty(plan.stack),
        waiting=np.empty(len(plan.fronts.below), np.int64),
        local=np.empty(size, np.int32),
        x=np.empty(size),
        power=np.empty(size, np.int64),
    )
    solved, notes = np.empty(sides.shape), np.zeros((2, count), np.int64)
    solved[..., plan.fronts.position] = sides
    weights = policies.reshape(count, -1)
    _solve(plan.fronts, flows, ending, weights, discount, solved, mode, space, notes)
    if mode == STATIONARY:
        solved[notes[0] > 1] = np.nan
    return Eliminated(solved, notes[1] > 0, notes[0])
