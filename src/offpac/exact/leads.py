"""How far each action is ahead of some values, with a strict limit on the rounding in that."""

from typing import NamedTuple

import numpy as np

from offpac.arrays import Array, average, read_only
from offpac.mdp.model import once_per_model
from offpac.numerics.on_demand import compiled
from offpac.sources.mdp import MDP

EPSILON = float(np.finfo(float).eps)
SLACK = 4 * EPSILON  # of a sum's terms: each is rounded five times, and the sum twice


class Leads(NamedTuple):
    """`lead` (S, A) is r + G v - v, and the exact figure is within `slack` of it."""

    lead: Array
    slack: Array

    def plus(self, other: "Leads") -> "Leads":
        return Leads(self.lead + other.lead, self.slack + other.slack)


def row_times(rows: tuple[Array, Array, Array], index: int, values: Array) -> float:
    """For kernels: one sparse row times the values."""
    (offsets, columns, flows), total = rows, 0.0
    span = range(np.uint64(offsets[np.uint64(index)]), np.uint64(offsets[np.uint64(index + 1)]))
    k = np.uint64(span.start)
    while k < span.stop:  # `for` would be unrolled, which is slower for short rows
        total += flows[k] * values[np.uint32(columns[k])]
        k += np.uint64(1)
    return total


@compiled
def _add_up(
    outcomes: tuple[Array, Array, Array, Array, Array],
    discount: float,
    values: Array,
    out: Leads,
    q: Array,
) -> None:
    (offsets, chances, following, ends, rewards), (n_states, n_actions) = outcomes, out.lead.shape
    for state in range(n_states):
        value = values[state]
        fading = (1 - discount) * value
        for action in range(n_actions):
            pair, total, lost, size, unweighted = state * n_actions + action, 0.0, 0.0, 0.0, 0.0
            worth = mass = 0.0
            for k in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])):
                ahead = 0.0 if ends[k] else values[np.uint32(following[k])]
                rise = 0.0 if ends[k] else discount * (ahead - value)
                fall = value if ends[k] else fading
                term = chances[k] * (rewards[k] + (rise - fall)) - lost  # Kahan's summation
                lost, total = ((total + term) - total) - term, total + term
                span = abs(rewards[k]) + abs(rise) + abs(fall)
                size, unweighted = size + chances[k] * span, unweighted + span
                worth, mass = (
                    worth + chances[k] * (rewards[k] + discount * ahead),
                    mass + chances[k],
                )
            underflow = 1e-300 if unweighted > 0 else 0.0
            out.lead[state, action], out.slack[state, action] = total, SLACK * size + underflow
            if len(q):
                q[state, action] = worth / mass if mass > 0 else -np.inf


def leads_of(mdp: MDP, values: Array, reward: Array | None = None, q: Array | None = None) -> Leads:
    """The leads under the model's rewards, or under another `reward` for each outcome.

    They are sums of differences between values, so they are exactly 0 between equal states, and it
    does not matter whether the probabilities sum to exactly 1. An infinite value counts as 0.
    If an array `q` (S, A) is given, the same pass fills it with r + G v.
    """
    paid = read_only(mdp.reward if reward is None else reward)
    outcomes = mdp.offsets, mdp.probability, mdp.next_state, mdp.terminated, paid
    found = Leads(np.empty(mdp.mask.shape), np.empty(mdp.mask.shape))
    finite = np.where(np.isfinite(values), values, 0.0)
    _add_up(outcomes, mdp.discount, finite, found, np.empty((0, 0)) if q is None else q)
    return found


def rises_of(mdp: MDP, values: Array) -> Leads:
    """G v - v: the leads with no rewards."""
    return leads_of(mdp, values, np.zeros(len(mdp.reward)))


@once_per_model
def row_sums(mdp: MDP) -> Array:
    """(S, A): the sum of each pair's probabilities, or 1 if it is unavailable."""
    return read_only(np.where(mdp.mask, mdp._sum_by_pair(mdp.probability), 1.0))


@once_per_model
def row_error(mdp: MDP) -> float:
    """The most by which any pair's probabilities sum to other than 1."""
    return float(np.abs(row_sums(mdp) - 1).max())


def mean_of(mdp: MDP, policy: Array, leads: Leads) -> Leads:
    """(S,): the leads of a policy's mixture of actions."""
    pairs = np.flatnonzero(policy != 0)
    states = pairs // mdp.n_actions
    if (states[1:] > states[:-1]).all():  # nothing is mixed
        weights = policy.take(pairs)
        return Leads(*(np.bincount(states, x.take(pairs) * weights, mdp.n_states) for x in leads))
    mixing = (EPSILON * mdp.n_actions + row_error(mdp)) * np.abs(leads.lead)
    return Leads(average(policy, leads.lead), average(policy, leads.slack + mixing))
