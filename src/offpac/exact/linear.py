"""The linear equations of a policy's Markov chain. Every exact quantity comes through here.

No solution is returned until it has been put back into its equations, and has met each state's
to within rounding of that state's own scale, with the sign and size that the right-hand side
allows. One that fails is recomputed by the next of these methods, and after the last refused:

1. sweeps, for a large chain that mixes quickly;
2. elimination, where the chain is small or has short cuts;
3. BiCGSTAB;
4. elimination at any cost that memory allows;
5. elimination toward the exits, an order in which no pivot underflows.

A small residual proves little if episodes are very long, so methods 1 and 3 also find their
length. Functions take policies with any leading axes, (..., S, A).
"""

import copy
import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from offpac.arrays import Array, checksum, over_actions, read_only
from offpac.errors import InputError, warn
from offpac.exact import iterative, orders
from offpac.exact.elimination import (
    GAINS,
    STATIONARY,
    VALUES,
    VISITS,
    Eliminated,
    Elimination,
    eliminate,
    plan_elimination,
)
from offpac.exact.graphs import endless_classes, mix_rows, reachable
from offpac.mdp.model import once_per_model
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP

RESIDUAL = 1e-10  # the most that an equation may be off, relative to the size of its terms
_MOST_WORK = 4e8  # states * bandwidth^2, up to which one elimination plan serves all policies
_MOST_BAND = 60_000_000  # entries in that band
_MOST_ORDERED = 3_000_000  # transitions, up to which looking for a narrow band is worth its cost
_MOST_MIXED = 10_000_000
_NARROW = 24  # a band this narrow beats a dissection
_CHEAP = 6_000  # multiplications for each transition, up to which elimination beats BiCGSTAB
_AFFORDABLE = 2e11  # multiplications
_LONGEST_EPISODE = 1e6  # steps, up to which a small residual gives eight digits


class Solved(NamedTuple):
    """`eliminated` says that every entry is right to rounding, however long episodes are."""

    x: Array
    eliminated: bool


class Unsolved(InputError):
    """The equations are past what floats, or the memory allowed, can do."""


def _acts(policy: Array) -> Array:
    return over_actions(np.logical_or, policy != 0)


def _for_each(policy: Array, start: Array) -> Array:
    """(..., 1, S): `start` as the one right-hand side of each policy."""
    return np.full(policy.shape[:-1], start, float)[..., None, :]


def compiled_rows(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """A sparse matrix as compiled code takes it: offsets, columns and entries."""
    offsets, columns = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return read_only(offsets), read_only(columns), read_only(matrix.data)


@compiled
def _verify(
    rows: tuple[Array, Array, Array],
    policies: Array,
    discount: float,
    sides: Array,
    solved: Array,
    transposed: bool,
    floor: float,
    spare: Array,
    failed: Array,
) -> None:
    """Mark the policies with a finite entry that breaks its equation, or is out of range."""
    (offsets, columns, flows), (count, n_states, n_actions) = rows, policies.shape
    total, scale = spare[0], spare[1]
    for n in range(count):
        for side in range(sides.shape[1]):
            low = high = largest = 0.0
            for state in range(n_states):
                b, x = sides[n, side, state], solved[n, side, state]
                total[state], scale[state] = b - x, abs(b) + abs(x)
                low, high = min(low, b), high + b if transposed else max(high, b)
                largest = max(largest, abs(x)) if math.isfinite(x) else largest
            for state in range(n_states):
                for action in range(n_actions):
                    share, pair = discount * policies[n, state, action], state * n_actions + action
                    for k in range(offsets[pair], offsets[pair + 1] if share != 0 else 0):
                        i, j = (columns[k], state) if transposed else (state, columns[k])
                        term = share * flows[k] * solved[n, side, j]
                        total[i] += term
                        scale[i] += abs(term)
            tiny = floor + 1e-250 * (1 + largest)
            for state in range(n_states):
                x = solved[n, side, state]
                if math.isfinite(x):
                    rate = x * (1 - discount) * (1 - 1e-3)
                    wrong = (x < 0 and low == 0) or (x > 0 and high == 0) or not low <= rate <= high
                    if wrong or abs(total[state]) > RESIDUAL * (scale[state] + tiny):
                        failed[n] = True


class Chains:
    """The Markov chains that policies induce on rows of continuing and ending probabilities."""

    def __init__(self, continuation: sparse.csr_array, ending: Array, discount: float) -> None:
        self.continuation, self.ending, self.discount = continuation, ending, discount
        self.n_states = len(ending)
        self._rows, self._ending = compiled_rows(continuation), read_only(ending)
        self._last_plan: tuple[str, Elimination | None] = "", None

    def reweighted(self, flows: Array, ending: Array) -> "Chains":
        """The same transitions with other positive probabilities. Their planning is shared."""
        _ = self._shared_plan  # so that the copy inherits it
        other, old = copy.copy(self), self.continuation
        other.continuation = sparse.csr_array((flows, old.indices, old.indptr), shape=old.shape)
        other.ending, other._ending = ending, read_only(ending)
        other._rows = compiled_rows(other.continuation)
        return other

    @cached_property
    def _band(self) -> tuple[orders.Order, int] | None:
        if self.continuation.nnz > _MOST_ORDERED:
            return None
        widest = min(math.sqrt(_MOST_WORK / self.n_states), (_MOST_BAND / self.n_states - 1) / 2)
        return orders.band_order(self._graph(np.ones(self.ending.shape)), widest)

    @cached_property
    def _shared_plan(self) -> Elimination | None:
        if self.continuation.nnz > _MOST_ORDERED:
            return None
        given = orders.given_order(self.continuation, _NARROW)
        if given:
            return plan_elimination(self.continuation, given)
        if self._band is None:
            return None
        order, width = self._band
        plans = [plan_elimination(self.continuation, order)]
        if width > _NARROW and self.n_states * width**2 > 1e6:
            cut = orders.dissection(self._graph(np.ones(self.ending.shape)))
            plans.append(cut and plan_elimination(self.continuation, cut))
        return min(filter(None, plans), key=lambda plan: plan.work, default=None)

    @property
    def direct(self) -> bool:
        """Whether elimination is the first choice for every policy."""
        return self._band is not None

    @property
    def has_plan(self) -> bool:
        """Whether one plan of elimination serves all policies."""
        return self._shared_plan is not None

    @property
    def work(self) -> float:
        """Roughly the nanoseconds that one policy's values take.

        A run's default evaluation steps follow from this, and saved work is keyed by those. So a
        change here would keep finished sweeps from being extended.
        """
        if self._band is None:
            return float(200 * self.continuation.nnz)
        return float(self.n_states * (40 + self._band[1] ** 2 / 8) + 5 * self.continuation.nnz)

    def look_ahead(self, values: Array) -> Array:
        """G v, from (..., S) to (..., S, A)."""
        if not self.discount:
            return np.zeros((*values.shape, self.ending.shape[1]))
        ahead = (self.continuation @ values.reshape(-1, self.n_states).T).T
        return np.asarray(self.discount * ahead).reshape(*values.shape, -1)

    def values(self, policy: Array, *rewards: Array) -> list[Array]:
        """(I - G_pi)^-1 r, for each r of shape (..., S)."""
        sides = np.stack([np.broadcast_to(r, policy.shape[:-1]) for r in rewards], axis=-2)
        return list(np.moveaxis(self.solve(policy, sides, VALUES).x, -2, 0))

    def visits(self, policy: Array, start: Array) -> Array:
        """The unnormalised discounted occupancy, start (I - G_pi)^-1."""
        return self.solve(policy, _for_each(policy, start), VISITS).x[..., 0, :]

    def stationary(self, policy: Array, start: Array) -> Array:
        """The long-run share of steps in each state, restarting from `start` after each end.

        It is NaN where `start` leads to more than one closed class. States with no action take
        no step, so their share is 0.
        """
        solved = self.solve(policy, _for_each(policy, start), STATIONARY)
        visits = solved.x[..., 0, :] * _acts(policy)
        with np.errstate(invalid="ignore"):
            return np.asarray(visits / visits.sum(-1, keepdims=True))

    def gains(self, policies: Array, sides: Array) -> Eliminated:
        """The elimination's `GAINS` for policies (N, S, A), unverified. It needs `has_plan`."""
        assert self._shared_plan is not None
        weights = read_only(np.ascontiguousarray(policies, float))
        return eliminate(self._shared_plan, self._rows[2], self._ending, weights, 1.0, sides, GAINS)

    def trapped(self, policy: Array) -> tuple[sparse.csr_array, Array]:
        """One policy's graph, and the states in its closed classes, which never end an episode."""
        graph = self._graph(1.0 * (policy != 0))
        return graph, endless_classes(graph, self._ends(policy) > 0)[0]

    def solve(self, policy: Array, sides: Array, mode: int) -> Solved:
        """The verified solutions for sides (..., K, S). A policy that holds NaN gets NaN."""
        policies = read_only(np.ascontiguousarray(policy, float).reshape(-1, *self.ending.shape))
        given = np.require(sides, float, ["C", "W"]).reshape(len(policies), -1, self.n_states)
        discount, eliminated = 1.0 if mode == STATIONARY else self.discount, True
        if self._shared_plan is None:
            solved, failed = np.empty_like(given), np.ones(len(policies), dtype=bool)
        else:
            model = self._rows[2], self._ending, policies, discount
            solved, failed, _ = eliminate(self._shared_plan, *model, given, mode)
            failed |= self._failures(policies, given, solved, mode, 0.0)
        for n in failed.nonzero()[0]:
            solved[n], sure = self._solve_one(policies[n], given[n], mode)
            eliminated &= sure
        return Solved(solved.reshape(sides.shape), eliminated)

    def _graph(self, policy: Array) -> sparse.csr_array:
        return mix_rows(self.continuation, policy)

    def _ends(self, policy: Array) -> Array:
        """(..., S): the chance that the next step ends the episode, or 1 if there is none."""
        return np.asarray(np.einsum("...sa,sa->...s", policy, self.ending) + ~_acts(policy))

    def _failures(
        self, policies: Array, sides: Array, solved: Array, mode: int, floor: float
    ) -> Array:
        discount, failed = self.discount, np.zeros(len(policies), dtype=bool)
        if mode == STATIONARY:  # what ends is what starts
            ended = np.einsum("nks,ns->nk", solved, self._ends(policies))
            discount, sides, floor = 1.0, sides * ended[..., None], 1e-250
            sides[..., 0] += 1e-300  # so that its range is not just 0
        spare = np.empty((2, self.n_states))
        _verify(self._rows, policies, discount, sides, solved, mode != VALUES, floor, spare, failed)
        return failed

    def _solve_one(self, policy: Array, sides: Array, mode: int) -> Solved:
        if not (np.isfinite(policy).all() and np.isfinite(sides).all()):
            return Solved(np.full_like(sides, np.nan), True)
        with np.errstate(all="ignore"):
            for x, eliminated in self._attempts(policy, sides, mode):
                floor = 0.0 if eliminated else max(map(iterative.negligible, sides))
                if not self._failures(policy[None], sides[None], x[None], mode, floor)[0]:
                    return Solved(x, eliminated)
        if mode == STATIONARY:
            raise InputError(
                f"The stationary distribution of these {self.n_states:,} states is past the limit "
                "of elimination, which is about 8,000 states if they are densely connected."
            )
        raise Unsolved(
            f"No method could solve the equations of these {self.n_states:,} states: they are too "
            "densely connected for elimination, and the policy's episodes are too long for "
            "iteration. Use a smaller discount."
        )

    def _attempts(self, policy: Array, sides: Array, mode: int) -> Iterator[Solved]:
        """One policy's solutions by each method that reaches one, in this module's order."""
        rough: list[tuple[Array, float]] = []

        def iterate(method: iterative.Method) -> Iterator[Solved]:
            found = None
            if mode != STATIONARY and not rough:
                found = self._iterate(method, policy, sides, mode)
            if found and found[1] <= _LONGEST_EPISODE:
                yield Solved(found[0], False)
            elif found:
                rough.append(found)

        yield from iterate(iterative.by_sweeps)
        graph, ends = self._graph(policy), self._ends(policy)
        plan = self._plan(graph)
        cheap = plan is not None and plan.work <= _CHEAP * (graph.nnz + 10_000)
        if not cheap:
            yield from iterate(iterative.by_bicgstab)
        ones, discount = read_only(np.ones((1, self.n_states, 1))), self.discount
        model = read_only(graph.data), read_only(ends[:, None]), ones
        for careful in (False, True) if plan else ():
            if careful:
                exits = (ends > 0) | endless_classes(graph, ends > 0)[1]
                plan = plan_elimination(graph, orders.order_toward(graph, exits))
            if plan and plan.work <= _AFFORDABLE:
                factor = 1.0 if mode == STATIONARY else discount
                solved, doubtful, _ = eliminate(plan, *model, factor, sides[None], mode)
                if careful or not doubtful[0]:
                    yield Solved(solved[0], True)
        if cheap:
            yield from iterate(iterative.by_bicgstab)
        for x, steps in rough:
            warn(
                f"Episodes last up to {steps:.2g} steps and the model is too densely connected for "
                f"elimination, so results may be off by {4e-15 * steps:.0e} of their size."
            )
            yield Solved(x, False)

    def _plan(self, graph: sparse.csr_array) -> Elimination | None:
        """The plan for one policy's graph. Successive policies of a run mostly share theirs."""
        key, (known, plan) = checksum(graph.indptr, graph.indices), self._last_plan
        if key != known:
            order = orders.given_order(graph, _NARROW)
            if order is None:
                band = orders.band_order(graph, _NARROW)
                order = band[0] if band else orders.dissection(graph)
            plan = order and plan_elimination(graph, order)
            self._last_plan = key, plan
        return plan

    def _iterate(
        self, method: iterative.Method, policy: Array, sides: Array, mode: int
    ) -> tuple[Array, float] | None:
        """The solutions, and a bound on the expected length of an episode."""
        trapped, graph = np.zeros(self.n_states, dtype=bool), None
        if self.discount == 1:
            graph, trapped = self.trapped(policy)
        weights = policy * (self.discount * ~trapped)[:, None]
        if self.continuation.nnz > _MOST_MIXED and np.count_nonzero(policy) > len(policy):
            matrix = self._operator(weights)  # its own matrix would be a second copy of the model
        else:
            matrix = self._graph(weights)
        steps = 1 / (1 - self.discount) if self.discount < 1 else math.inf
        if steps > _LONGEST_EPISODE:
            times = method(matrix, np.ones(self.n_states))
            if times is None or not 0 < times.min() <= times.max() < 1e11:
                return None
            steps = float(times.max())
        solved = np.empty_like(sides)
        for side, x in zip(sides, solved, strict=True):
            found = method(matrix, side * ~trapped) if mode == VALUES else method(matrix.T, side)
            if found is None:
                return None
            x[:] = found
            if graph is None or not trapped.any():
                continue
            if mode == VALUES:
                gains, loses = (reachable(graph.T, trapped & (s * side > 0)) for s in (1, -1))
                x[gains], x[loses], x[gains & loses] = np.inf, -np.inf, np.nan
            else:
                x[trapped & reachable(graph, side > 0)] = np.inf
        return solved, steps

    def _operator(self, weights: Array) -> linalg.LinearOperator:
        return linalg.LinearOperator(
            (self.n_states, self.n_states),
            lambda x: np.einsum(
                "sa,sa->s", weights, (self.continuation @ x).reshape(weights.shape)
            ),
            lambda x: (weights * x[:, None]).ravel() @ self.continuation,
            dtype=float,
        )


@once_per_model
def chains_of(mdp: MDP) -> Chains:
    """The chains of a model's policies, with what has been planned for them so far."""
    return Chains(mdp._continuation, mdp._ending, mdp.discount)
