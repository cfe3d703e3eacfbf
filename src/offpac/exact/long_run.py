"""A policy's average reward, for any chain: periodic ones, and ones with several classes.

The gain g and the bias h solve g = P g and g + h = r + P h, with h averaging 0 in each recurrent
class. An episode that ends earns 0 from then on. Each class has a *home*, one of its commonest
states, and everything follows from the chain that stops there: the visits between two times at home
give the shares of the states, and the total of r - g until home gives the bias. Nothing is iterated
in time, so periods do no harm.

Where outcomes have durations d, every mean is over time, and g d takes the place of g.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from offpac.arrays import Array, average
from offpac.exact import bounds, decimals
from offpac.exact.certificate import (
    TOLERANCE,
    Certificate,
    is_within,
    least_of,
    rounding_of,
    settle,
)
from offpac.exact.elimination import VALUES, VISITS
from offpac.exact.graphs import classes, greatest_in_each, least_reachable, mix_rows
from offpac.exact.leads import EPSILON, Leads, leads_of, mean_of, rises_of, row_sums
from offpac.exact.linear import Chains, Solved, Unsolved, chains_of
from offpac.exact.solution import Solution
from offpac.mdp.durations import mean_duration
from offpac.sources.mdp import MDP

NOISE = 1e-13  # of a gain: two that are this close may be the same
_RAREST_HOME = 10  # times as rare as the commonest state of its class


class LongRun:
    """Where a policy's chain settles, and what it earns there.

    `label` numbers the communicating classes. `share` is each state's part of its recurrent class's
    steps, and 0 if it is transient.
    """

    def __init__(self, mdp: MDP, policy: Array) -> None:
        self.mdp, self.policy, self._ones = mdp, policy, np.ones((mdp.n_states, 1))
        self._graph = mix_rows(mdp._continuation, policy)
        self._ends = average(policy, mdp._ending) + ~policy.any(1)
        self.label, closed = classes(self._graph)
        self.recurrent = closed & (self._class_sums(self._ends) == 0)
        crowd = 1.0 * self.recurrent
        for _ in range(30):  # a first guess at the commonest states
            crowd += crowd @ self._graph
        visits = crowd
        for _ in range(30):
            visits = self._move_home(np.lexsort((-crowd, -visits, self.label)))
            if visits.max() <= _RAREST_HOME:
                self.share = visits / np.maximum(self._class_sums(visits), 1e-300)
                return
        raise Unsolved("The long-run distribution of a policy cannot be found. Use a discount.")

    def _move_home(self, order: Array) -> Array:
        """Take each class's first state in `order`. Returns the visits on a trip from home."""
        self._homes = np.zeros(len(order), bool)
        self._homes[order[np.unique(self.label[order], return_index=True)[1]]] = True
        self._homes &= self.recurrent
        onward = mix_rows(self._graph, 1.0 * ~self._homes[:, None])
        self._until_home = Chains(onward, np.where(self._homes, 1.0, self._ends)[:, None], 1.0)
        visits = self._until_home.solve(self._ones, (self._homes @ self._graph)[None], VISITS)
        self._eliminated = visits.eliminated
        return np.asarray(visits.x[0])

    def _class_sums(self, numbers: Array) -> Array:
        return np.asarray(np.bincount(self.label, numbers)[self.label])

    @cached_property
    def _time(self) -> Array | float:
        """How long a step from each state takes."""
        mdp = self.mdp
        if mdp.duration is None:
            return 1.0
        return average(self.policy, mean_duration(mdp) / row_sums(mdp))

    @cached_property
    def _pace(self) -> Array | float:
        """How long a step takes in each state's recurrent class, or 1 outside them."""
        if self.mdp.duration is None:
            return 1.0
        return np.where(self.recurrent, self._class_sums(self.share * self._time), 1.0)

    def _class_means(self, numbers: Array) -> Array:
        """What each state's class pays for each unit of time, if its steps pay `numbers`."""
        return self._class_sums(self.share * np.where(self.share > 0, numbers, 0.0)) / self._pace

    def _range(self, at_home: Array) -> tuple[Array, Array]:
        """The least and the most that the homes in reach of each state have, with 0 for an end."""
        numbers = np.where(self._homes, at_home, np.where(self._ends > 0, 0.0, np.nan))
        return least_reachable(self._graph, numbers), -least_reachable(self._graph, -numbers)

    def _means(self, numbers: Array) -> Solved:
        """The long-run mean of the states' `numbers`, from each state."""
        means = self._class_means(numbers)
        low, high = self._range(means)
        if not (low < high).any():
            return Solved(low, True)
        found = self._until_home.solve(self._ones, np.where(self._homes, means, 0.0)[None], VALUES)
        return found._replace(x=np.clip(found.x[0], low, high))

    def until_home(self, paid: Array) -> Array:
        """The total of what the states pay beyond its long-run mean, until a home or the end."""
        excess = np.where(self._homes, 0.0, paid - self._means(paid).x * self._time)
        return self._until_home.values(self._ones, excess)[0]

    @cached_property
    def _gain(self) -> Solved:
        return self._means(average(self.policy, self.mdp.expected_reward / row_sums(self.mdp)))

    @property
    def gain(self) -> Array:
        return self._gain.x

    @cached_property
    def bias(self) -> Array:
        total = self.until_home(average(self.policy, _excess(self.mdp, self.gain)))
        return np.asarray(
            total - self._means(np.where(np.isfinite(total), total, 0.0) * self._time).x
        )

    @cached_property
    def leads(self) -> Leads:
        """r - g + P h - h."""
        return leads_of(self.mdp, self.bias, beyond(self.mdp, self.gain))

    def time_spent(self, start: Array) -> Array:
        """The long-run number of steps from each state for each unit of time, from a start."""
        arrivals = self._until_home.visits(self._ones, start)
        reached = self._class_sums(np.where(self._homes, arrivals, 0))
        return np.asarray(self.share * reached / self._pace)

    def errors(self, tolerance: float) -> Array:
        """(S,): a limit on the error of the gain."""
        in_class = least_of(self._class_limits(), self.gain, tolerance / 2)
        in_class = in_class + timing_error(self.mdp, self.gain)
        low, high = self._range(self.gain)
        inherited = self._range(np.where(self._homes, in_class, 0.0))[1]
        return np.asarray(inherited + least_of(self._mixing_limits(high - low), low, tolerance / 2))

    def _class_limits(self) -> Iterator[Array]:
        """A class's gain is off by the mean of the leads, or by the error of an elimination."""
        own = mean_of(self.mdp, self.policy, self.leads)
        miss = np.where(self.recurrent, np.abs(own.lead) + own.slack, 0.0)
        worst = greatest_in_each(self.label, miss) / self._pace
        yield 1.001 * worst
        steps = self._until_home.values(self._ones, self._ones[:, 0] * self.recurrent)[0]
        unseen = greatest_in_each(self.label, 1e-300 * steps) + 1e-20 * (not self._eliminated)
        yield 1.1 * self._class_means(miss) + unseen * worst
        if self._eliminated:
            size = average(self.policy, bounds.reward_sizes(self.mdp))
            relative = 2 * bounds.elimination_error(self.mdp, self.policy)
            relative *= 1 if self.mdp.duration is None else 2  # the time is a mean too
            most = greatest_in_each(self.label, size) / self._pace
            yield relative * self._class_means(size) + unseen * most

    def _mixing_limits(self, spread: Array) -> Iterator[Array]:
        """A transient state's gain is a mixture of those of the classes in its reach."""
        yield spread
        own = mean_of(self.mdp, self.policy, rises_of(self.mdp, self.gain))
        miss, size = np.abs(own.lead) + own.slack, np.abs(self.gain) * self._homes
        relative = bounds.elimination_error(self.mdp, self.policy)
        relative = relative if self._gain.eliminated else np.inf
        yield bounds.by_totals(self._until_home, self._ones, miss, size, relative)


def beyond(mdp: MDP, gain: Array) -> Array:
    """r - g d for each outcome, so that what all the rewards share is not rounded."""
    due = gain[mdp._owners()]
    return np.asarray(mdp.reward - (due if mdp.duration is None else due * mdp.duration))


def timing_error(mdp: MDP, gain: Array) -> Array | float:
    """The products in `beyond` are exact for durations that are off by a rounding each."""
    return 0.0 if mdp.duration is None else EPSILON * np.abs(gain)


def _excess(mdp: MDP, gain: Array) -> Array:
    return mdp._sum_by_pair(mdp.probability * beyond(mdp, gain))


def drifts(mdp: MDP, gain: Array) -> Array:
    """(S, A): 1 if an action leads to a higher gain, -1 if to a lower, and otherwise 0."""
    here, there = gain[mdp._owners()], np.where(mdp.terminated, 0.0, gain[mdp.next_state])
    scale = np.abs(here) + np.abs(there)
    chance = mdp.probability * (np.abs(there - here) > NOISE * (scale + EPSILON * scale.max()))
    drift, size = mdp._sum_by_pair(chance * (there - here)), mdp._sum_by_pair(chance * scale)
    return np.asarray(np.sign(drift) * (np.abs(drift) > 100 * NOISE * size))


def average_solution(
    mdp: MDP, policy: Array, gain: Array, bias: Array, bound: float, drift: Array
) -> Solution:
    after = (_excess(mdp, gain) + chains_of(mdp).look_ahead(bias)) / row_sums(mdp)
    q = np.where((drift == 0) | (policy == 1), after, np.copysign(np.inf, drift))
    q = np.where(mdp.mask, q, -np.inf)
    return Solution(
        gain, q, policy, float(mdp.start @ gain), bound, bias, mdp._start_text, mdp.from_costs
    )


def average_in_decimals(mdp: MDP, policy: Array, budget: float) -> Solution:
    gain, bias = decimals.evaluate(mdp, policy, budget)
    assert bias is not None
    return average_solution(mdp, policy, gain, bias, rounding_of(mdp, gain), drifts(mdp, gain))


def evaluate_average(mdp: MDP, policy: Array) -> Solution:
    def in_floats() -> Certificate:
        run = LongRun(mdp, policy)
        errors, drift = run.errors(TOLERANCE), drifts(mdp, run.gain)
        solution = average_solution(mdp, policy, run.gain, run.bias, float(errors.max()), drift)
        return Certificate(solution, is_within(errors, run.gain, TOLERANCE))

    return settle(mdp, [in_floats], lambda most: average_in_decimals(mdp, policy, most), TOLERANCE)
