"""The linear equations of a policy's Markov chain, by the method that suits the model's size.

Every function takes policies with any leading axes, (..., S, A).
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from offpac.errors import InputError
from offpac.exact import elimination
from offpac.exact.iterative import band_order, solve_sparse
from offpac.mdp.model import MDP, once_per_model
from offpac.numerics.arrays import Array, read_only

_MOST_WORK = 4e8  # states * bandwidth^2, up to which elimination is the first choice
_MOST_BAND = 60_000_000  # entries in the band
_MOST_ORDERED = 3_000_000  # transitions, up to which looking for a narrow band is worth its cost
_MOST_MIXED = 10_000_000


def mix_rows(continuation: Any, policy: Array) -> Any:
    """Sparse (S, S): sum_a policy(s, a) Pc(s, a, s')."""
    pairs = np.flatnonzero(policy).astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(policy, axis=1))]).astype(np.int32)
    shape = len(policy), policy.size
    return sparse.csr_array((policy.ravel()[pairs], pairs, offsets), shape=shape) @ continuation


def reachable(graph: Any, sources: Array) -> Array:
    """(S,): the states that some path in a sparse graph leads to from `sources`, themselves too."""
    size = graph.shape[0]
    entry = sparse.csr_array(np.asarray(sources, dtype=float)[None])
    joined = sparse.csr_array(sparse.vstack([graph, entry]))
    joined.resize((size + 1, size + 1))
    found = np.zeros(size + 1, dtype=bool)
    found[csgraph.breadth_first_order(joined, size, return_predecessors=False)] = True
    return found[:size]


def classes(graph: Any) -> tuple[Array, Array]:
    """Each node's communicating class, and whether no edge leaves that class."""
    label = csgraph.connected_components(graph, connection="strong")[1]
    source, sink = (label[nodes] for nodes in graph.nonzero())
    return label, ~np.isin(label, source[source != sink])


class Chains:
    """The Markov chains that policies induce on rows of continuing and ending probabilities."""

    def __init__(self, continuation: Any, ending: Array, discount: float) -> None:
        self.continuation, self.ending, self.discount = continuation, ending, discount
        self.n_states = len(ending)

    @cached_property
    def _banded(self) -> elimination.Banded | None:
        rows = self.continuation
        if rows.nnz > _MOST_ORDERED:
            return None
        position, width = band_order(mix_rows(rows, np.ones(self.ending.shape)))
        if self.n_states * (2 * width + 1) > _MOST_BAND:
            return None
        arrays = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        frozen: Any = map(read_only, (*arrays, self.ending, position))
        return elimination.Banded._make([*frozen, width])

    @cached_property
    def direct(self) -> bool:
        """Whether elimination is used, which is exact to rounding in every entry."""
        return bool(self._banded and self.n_states * self._banded.width**2 <= _MOST_WORK)

    @property
    def work(self) -> float:
        """Roughly the nanoseconds that one policy's values take."""
        if self.direct and self._banded:
            return float(
                self.n_states * (40 + self._banded.width**2 / 8) + 5 * self.continuation.nnz
            )
        return float(200 * self.continuation.nnz)

    def look_ahead(self, values: Array) -> Array:
        """G v, from (..., S) to (..., S, A)."""
        ahead = (self.continuation @ values.reshape(-1, self.n_states).T).T
        if not self.discount:
            return np.zeros((*values.shape, self.ending.shape[1]))
        return np.asarray(self.discount * ahead).reshape(*values.shape, -1)

    def values(self, policy: Array, *rewards: Array) -> list[Array]:
        """(I - G_pi)^-1 r, for each r of shape (..., S)."""
        sides = np.stack([np.broadcast_to(r, policy.shape[:-1]) for r in rewards], axis=-2)
        solved = self._solve(policy, sides, elimination.VALUES)[0]
        return list(np.moveaxis(solved, -2, 0))

    def visits(self, policy: Array, start: Array) -> Array:
        """The unnormalised discounted occupancy, start (I - G_pi)^-1."""
        sides = np.broadcast_to(start, policy.shape[:-1])[..., None, :]
        return self._solve(policy, sides, elimination.VISITS)[0][..., 0, :]

    def stationary(self, policy: Array, start: Array) -> Array:
        """The long-run share of steps in each state, restarting from `start` after each end.

        It is NaN where `start` leads to more than one closed class. States with no action take
        no step, so their share is 0.
        """
        if self._banded is None:
            raise InputError(
                f"The stationary distribution of these {self.n_states:,} states is past the limit "
                "of GTH elimination, which is about 5,000 states if they are densely connected."
            )
        sides = np.broadcast_to(start, policy.shape[:-1])[..., None, :]
        visits, closed = self._solve(policy, sides, elimination.STATIONARY)
        visits = visits[..., 0, :] * policy.any(-1)
        with np.errstate(invalid="ignore"):
            return np.where(closed[..., None] > 1, np.nan, visits / visits.sum(-1, keepdims=True))

    def _solve(self, policy: Array, sides: Array, mode: int) -> tuple[Array, Array]:
        policies = read_only(np.ascontiguousarray(policy, float).reshape(-1, *self.ending.shape))
        solved = np.array(sides, dtype=float, order="C").reshape(len(policies), -1, self.n_states)
        closed = np.zeros(len(policies), np.int64)
        if mode == elimination.STATIONARY or self.direct:
            assert self._banded is not None
            discount = 1.0 if mode == elimination.STATIONARY else self.discount
            elimination.solve_banded(self._banded, policies, discount, solved, mode, closed)
        else:
            for table, side in zip(policies, solved, strict=True):
                side[:] = self._iterate(table, side, mode) if np.isfinite(table).all() else np.nan
        return solved.reshape(sides.shape), closed.reshape(policy.shape[:-2])

    def trapped(self, policy: Array) -> tuple[Any, Array]:
        """One policy's graph, and the states in its closed classes, which never end an episode."""
        graph = mix_rows(self.continuation, policy)
        label, closed = classes(graph)
        ends = ((policy * self.ending).sum(1) > 0) | ~policy.any(1)
        return graph, closed & ~np.isin(label, label[ends])

    def _is_too_large_to_mix(self, policy: Array) -> bool:
        """A stochastic policy's own matrix would be a second copy of the model."""
        return bool(self.continuation.nnz > _MOST_MIXED and np.count_nonzero(policy) > len(policy))

    def _iterate(self, policy: Array, sides: Array, mode: int) -> Array:
        if self.discount < 1 and mode == elimination.VALUES and self._is_too_large_to_mix(policy):

            def ahead(values: Array) -> Any:
                return np.einsum("sa,sa->s", policy, self.look_ahead(values))

            return solve_sparse(
                linalg.LinearOperator((self.n_states,) * 2, ahead, dtype=float), sides
            )
        if self.discount < 1:
            matrix = mix_rows(self.continuation, policy * self.discount)
            return solve_sparse(matrix if mode == elimination.VALUES else matrix.T, sides)
        graph, trapped = self.trapped(policy)
        matrix = mix_rows(self.continuation, policy * ~trapped[:, None])
        if mode != elimination.VALUES:
            visits = solve_sparse(matrix.T, sides)
            return np.where([reachable(graph, trapped & (v > 0)) for v in visits], np.inf, visits)
        values = solve_sparse(matrix, sides * ~trapped)
        for side, value in zip(sides, values, strict=True) if trapped.any() else ():
            gains, loses = (reachable(graph.T, trapped & (s * side > 0)) for s in (1, -1))
            value[gains], value[loses], value[gains & loses] = np.inf, -np.inf, np.nan
        return values


@once_per_model
def chains_of(mdp: MDP) -> Chains:
    return Chains(mdp._continuation, mdp._ending, mdp.discount)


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
    return np.asarray(live_pairs(mdp).any(1))
