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


@compiled
def _add_up(
    outcomes: tuple[Array, Array, Array, Array, Array], discount: float, values: Array, out: Leads
) -> None:
    (offsets, chances, following, ends, rewards), (n_states, n_actions) = outcomes, out.lead.shape
    for state in range(n_states):
        value = values[state]
        fading = (1 - discount) * value
        for action in range(n_actions):
            pair, total, lost, size, unweighted = state * n_actions + action, 0.0, 0.0, 0.0, 0.0
            for k in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])):
                rise = 0.0 if ends[k] else discount * (values[np.uint32(following[k])] - value)
                fall = value if ends[k] else fading
                term = chances[k] * (rewards[k] + (rise - fall)) - lost  # Kahan's summation
                lost, total = ((total + term) - total) - term, total + term
                span = abs(rewards[k]) + abs(rise) + abs(fall)
                size, unweighted = size + chances[k] * span, unweighted + span
            underflow = 1e-300 if unweighted > 0 else 0.0
            out.lead[state, action], out.slack[state, action] = total, SLACK * size + underflow


def leads_of(mdp: MDP, values: Array, reward: Array | None = None) -> Leads:
    """The leads under the model's rewards, or under another `reward` for each outcome.

    They are sums of differences between values, so they are exactly 0 between equal states, and it
    does not matter whether the probabilities sum to exactly 1. An infinite value counts as 0.
    """
    paid = read_only(mdp.reward if reward is None else reward)
    outcomes = mdp.offsets, mdp.probability, mdp.next_state, mdp.terminated, paid
    found = Leads(np.empty(mdp.mask.shape), np.empty(mdp.mask.shape))
    _add_up(outcomes, mdp.discount, np.where(np.isfinite(values), values, 0.0), found)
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
    chosen = np.arange(mdp.n_states), policy.argmax(1)
    if np.count_nonzero(policy) == np.count_nonzero(policy[chosen]):
        return Leads(leads.lead[chosen] * policy[chosen], leads.slack[chosen] * policy[chosen])
    mixing = (EPSILON * mdp.n_actions + row_error(mdp)) * np.abs(leads.lead)
    return Leads(average(policy, leads.lead), average(policy, leads.slack + mixing))
