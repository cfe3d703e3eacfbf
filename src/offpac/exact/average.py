"""Average reward, for any model: periodic ones, and ones with several recurrent classes.

A policy's gain g and bias h solve g = P g and g + h = r + P h, with h averaging 0 in each recurrent
class. An episode that ends earns 0 from then on. Each class's stationary distribution gives its
gain. The bias is the total of r - g until the class's commonest state is reached, so that no sum is
longer than it must be. Nothing is iterated in time, so periods do no harm.

`solve_average` is Howard's policy iteration (Puterman 1994, section 9.2): first any action that
leads to a higher gain, and then, of those that keep the gain, any with a higher r + P h. It starts
from the optimum at a discount near 1. Both equations are then checked state by state.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from offpac.arrays import Array, average, checksum
from offpac.errors import InputError
from offpac.exact.certificate import TOLERANCE, Certificate, Solution, name_states
from offpac.exact.graphs import classes, mix_rows
from offpac.exact.linear import RESIDUAL, Chains
from offpac.exact.options import options_of
from offpac.exact.policy_iteration import as_policy_table, optimise, policy_of
from offpac.mdp.model import MDP

_NOISE = 1e-13  # of a state's own terms


class LongRun(NamedTuple):
    """`share` is each state's part of its recurrent class's steps, and 0 if it is transient.

    `label` numbers the classes, `homes` marks the commonest state of each, and `until_home` is the
    chain that ends there.
    """

    gain: Array
    bias: Array
    share: Array
    label: Array
    homes: Array
    until_home: Chains

    def time_spent(self, start: Array) -> Array:
        """The long-run share of the steps in each state, from a start distribution."""
        arrivals = self.until_home.visits(np.ones((len(start), 1)), start)
        return np.asarray(
            self.share * np.bincount(self.label, np.where(self.homes, arrivals, 0))[self.label]
        )


def _shares(graph: sparse.csr_array, label: Array, recurrent: Array) -> Array:
    """The stationary distributions of all the recurrent classes, found together.

    One state of each takes over the transitions of the next class's, which joins them in a ring and
    keeps the proportions within each. A class that another dwarfs is done again without it.
    """
    share, left = np.zeros(len(label)), np.flatnonzero(recurrent)
    while len(left):
        _, firsts, own = np.unique(label[left], return_index=True, return_inverse=True)
        rows = left.copy()
        rows[firsts] = np.roll(left[firsts], -1)
        ring, ones = Chains(graph[rows][:, left], np.zeros((len(left), 1)), 1.0), np.ones(len(left))
        found = ring.stationary(ones[:, None], ones / len(left))
        totals = np.bincount(own, found)[own]
        done = totals > 1e-100
        if not done.any():
            raise InputError("The long-run distribution of this policy cannot be found.")
        share[left[done]], left = found[done] / totals[done], left[~done]
    return share


def _above(mdp: MDP, outcome_gain: Array) -> Array:
    """r - g for each pair, outcome by outcome, so that what all rewards share is not rounded."""
    return mdp._sum_by_pair(mdp.probability * (mdp.reward - outcome_gain))


def long_run(mdp: MDP, policy: Array) -> LongRun:
    graph, ones = mix_rows(mdp._continuation, policy), np.ones((mdp.n_states, 1))
    ends, paid = average(policy, mdp._ending) + ~policy.any(1), average(policy, mdp.expected_reward)
    label, closed = classes(graph)
    recurrent = closed & (np.bincount(label, ends)[label] == 0)
    share = _shares(graph, label, recurrent)
    order, homes = np.lexsort((-share, label)), np.zeros(mdp.n_states, bool)
    homes[order[np.unique(label[order], return_index=True)[1]]] = True
    homes &= recurrent
    onward = mix_rows(graph, 1.0 * ~homes[:, None])
    chain = Chains(onward, np.where(homes, 1.0, ends)[:, None], 1.0)

    def in_the_long_run(numbers: Array) -> Array:
        means = np.bincount(label, share * np.where(recurrent, numbers, 0.0))[label]
        if homes.sum() == 1 and not ends.any():
            return np.full(mdp.n_states, means[homes][0])
        return np.where(recurrent, means, chain.values(ones, np.where(homes, means, 0.0))[0])

    with np.errstate(all="ignore"):
        gain = in_the_long_run(paid)
        excess = average(policy, _above(mdp, gain[mdp._owners()]))
        (total,) = chain.values(ones, np.where(homes, 0.0, excess - in_the_long_run(excess)))
        bias = total - in_the_long_run(total)
    if not np.isfinite(bias).all():
        raise InputError(
            "The bias passes 1e308, the largest number that can be held: from the states "
            f"{name_states(mdp, ~np.isfinite(bias))}, it takes that long to settle. Use a discount."
        )
    return LongRun(gain, bias, share, label, homes, chain)


def _outlook(mdp: MDP, found: LongRun) -> tuple[Array, Array, Array, Array]:
    """For each pair: P g - g and r - g + P h - h, each with the size of its terms.

    They are sums of differences, so they are exactly 0 between equal states.
    """
    owner = mdp._owners()
    outcome_gain = found.gain[owner]
    gains, biases = (np.where(mdp.terminated, 0.0, x[mdp.next_state]) for x in found[:2])
    rises, scale = gains - outcome_gain, np.abs(gains) + np.abs(outcome_gain)
    rises[np.abs(rises) <= _NOISE * (scale + np.abs(found.gain).max())] = 0.0

    def mean(terms: Array) -> Array:
        return mdp._sum_by_pair(mdp.probability * terms)

    advantage = _above(mdp, outcome_gain) + mean(biases - found.bias[owner])
    own = np.abs(found.gain) + np.abs(found.bias) + found.share @ np.abs(found.bias)
    size = np.abs(mdp.expected_reward) + own[:, None] + mean(np.abs(biases))
    return mean(rises), mean((rises != 0) * scale), advantage, size


def _ranked(mdp: MDP, found: LongRun) -> tuple[Array, Array]:
    """Each pair's advantage and its size. It is infinite if the action changes the gain."""
    drift, drift_size, advantage, size = _outlook(mdp, found)
    changes = np.abs(drift) > 100 * _NOISE * drift_size
    return np.where(
        mdp.mask, np.where(changes, np.copysign(np.inf, drift), advantage), -np.inf
    ), size


def solve_average(mdp: MDP, tolerance: float) -> Solution:
    patient = replace(mdp, average=False, discount=1 - min(1e-6, 0.01 / mdp.n_states))
    idle, states = np.asarray(~mdp.mask.any(1)), np.arange(mdp.n_states)
    policy = policy_of(optimise(options_of(patient, mdp.mask, idle)).pair, mdp.n_actions)
    choice, seen = np.where(idle, -1, policy.argmax(1)), set()
    while checksum(choice) not in seen:
        seen.add(checksum(choice))
        policy = as_policy_table(choice, mdp.n_actions)
        found = long_run(mdp, policy)
        advantage, size = _ranked(mdp, found)
        best = advantage.argmax(1)
        top, now = advantage[states, best], np.nan_to_num(advantage[states, choice], neginf=0.0)
        better = top == np.inf
        if not better.any():
            better = top - now > _NOISE * (size[states, best] + size[states, choice])
        choice = np.where(better, best, choice)
    return _certified(mdp, policy, found, True, tolerance)


def evaluate_average(mdp: MDP, policy: Array) -> Solution:
    return _certified(mdp, policy, long_run(mdp, policy), False, TOLERANCE)


def _certified(
    mdp: MDP, policy: Array, found: LongRun, optimal: bool, tolerance: float
) -> Solution:
    """The gain's error is the mean residual over a class, plus the most an action could add."""
    drift, drift_size, advantage, size = (average(policy, terms) for terms in _outlook(mdp, found))
    ranked, sizes = _ranked(mdp, found)
    floor = 1e-6 * mdp.reward_bound + 1e-250
    wrong = (np.abs(drift) > RESIDUAL * drift_size) | (
        np.abs(advantage) > RESIDUAL * (size + floor)
    )
    bound = np.bincount(found.label, found.share * (np.abs(advantage) + 4e-16 * size)).max()
    if optimal:
        excess = (ranked - 2 * _NOISE * (sizes + size[:, None])).max(1).clip(min=0)
        wrong, bound = wrong | (excess > RESIDUAL * (size + floor)), bound + excess.max()
    fault = f"they miss their equations in {name_states(mdp, wrong)}" if wrong.any() else None
    solution = Solution(
        found.gain,
        ranked + found.bias[:, None],
        policy,
        float(mdp.start @ found.gain),
        float(bound + _NOISE * np.abs(found.gain).max()),
        found.bias,
    )
    precise = solution.error_bound <= tolerance * max(1.0, np.abs(found.gain).max() / 1e4)
    return Certificate(solution, fault, precise, False, tolerance).accept()
