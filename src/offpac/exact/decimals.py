"""Elimination and policy iteration in long decimals, for the models that floats cannot settle.

The number of digits is chosen beforehand, from the longest that any policy's episodes could last,
so every value comes out right to the last digit of a float. Average reward needs no method of its
own: the discount is taken so near 1 that v = gain / (1 - discount) + bias to as many digits.

It is slow, so the work is counted, and it gives up with `TooCostly` past a `budget` of roughly
that many microseconds.
"""

import decimal
import heapq
import math
import operator
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.exact.options import STOP, Task
from offpac.exact.policy_iteration import GainingLoop
from offpac.sources.mdp import MDP

PRECISION = 1e-24  # the most that a value is off before it is rounded, or that share of the rewards
_ZERO = Decimal(0)


class TooCostly(Exception):
    """The work passed its budget."""


class _Row(NamedTuple):
    """One state's equation: leak v = reward + the sum of flow (v' - v) over the other states."""

    flows: dict[int, Decimal]
    leak: Decimal
    reward: Decimal

    def lead(self, values: list[Decimal], state: int) -> Decimal:
        own = values[state]
        rise = sum(flow * (values[other] - own) for other, flow in self.flows.items())
        return self.reward + rise - self.leak * own


class _LongDecimals:
    """The digits that a model needs under the marked or weighted actions, and the work so far."""

    def __init__(self, mdp: MDP, weights: Array, budget: float) -> None:
        self.mdp, self._budget = mdp, budget
        used = np.repeat(weights.ravel(), np.diff(mdp.offsets))
        rarest = np.zeros(mdp.n_states)
        logs = np.log10(mdp.probability[used > 0]) + np.log10(1.0 * used[used > 0])
        np.minimum.at(rarest, mdp._owners()[used > 0], logs)
        if mdp.discount < 1:
            steps = math.ceil(-math.log10(1 - mdp.discount))
        else:  # from anywhere, the end or a recurrent state is at most S of the rarest steps away
            steps = math.ceil(math.log10(mdp.n_states) - rarest.sum())
        times = np.append([] if mdp.duration is None else mdp.duration, 1)
        uneven = math.ceil(np.ptp(np.log10(times[times > 0])))
        steps += uneven
        unit = math.floor(math.log10(min(1.0, mdp.reward_bound or 1.0))) - 26 - uneven
        span = math.ceil(math.log10(mdp.reward_bound or 1.0)) - unit
        self.fading = Decimal(f"1e{-2 * steps - span}") if mdp.average else None
        self.noise = Decimal(f"1e{unit if mdp.average else unit - steps}")
        digits = 2 * steps + span * (1 + mdp.average) + 20
        self.context = decimal.localcontext(prec=digits, Emin=-(10**9), Emax=10**9)
        self._cost = 1 + (digits / 250) ** 1.8
        self.spend(4 * len(logs), 1.0)
        if 10 * mdp.n_states * self._cost > self._budget:
            raise TooCostly

    def spend(self, operations: int, cost: float | None = None) -> None:
        self._budget -= operations * (cost or self._cost)
        if self._budget < 0:
            raise TooCostly

    def row(self, pairs: Iterable[tuple[int, float]], label: Array, fading: Decimal | None) -> _Row:
        """The equation of a mixture of one state's pairs, where state s is called `label[s]`."""
        mdp, ended, reward = self.mdp, _ZERO, _ZERO
        flows: dict[int, Decimal] = defaultdict(Decimal)
        fading, total = fading or 1 - Decimal(mdp.discount), _ZERO
        for pair, weight in pairs:
            own, span = label[pair // mdp.n_actions], slice(*mdp.offsets[pair : pair + 2])
            chances = [Decimal(p) for p in mdp.probability[span].tolist()]
            scale, lasts = Decimal(weight) / sum(chances), Decimal(1)
            if mdp.duration is not None:  # only under the average, where `fading` is all but 0
                times = map(Decimal, mdp.duration[span].tolist())
                lasts = sum(map(operator.mul, chances, times), _ZERO) / sum(chances)
            total += Decimal(weight) * lasts
            columns = label[mdp.next_state[span]], mdp.reward[span], mdp.terminated[span]
            for p, other, paid, ends in zip(chances, *(c.tolist() for c in columns), strict=True):
                reward += scale * p * Decimal(paid)
                if ends:
                    ended += scale * p
                elif other != own:
                    flows[other] += (1 - fading) * scale * p
        return _Row(flows, fading * total + (1 - fading) * ended, reward)

    def solve(self, rows: list[_Row]) -> list[Decimal]:
        """Grassmann, Taksar and Heyman's elimination, always of a state with few links."""
        flows, leak, reward = map(list, zip(*((dict(f), *rest) for f, *rest in rows), strict=True))
        sources: list[set[int]] = [set() for _ in rows]
        for state, row in enumerate(flows):
            for other in row:
                sources[other].add(state)
        heap, order = [(0, state) for state in range(len(rows))], []
        while heap:
            known, state = heapq.heappop(heap)
            row, links = flows[state], len(flows[state]) * len(sources[state])
            if links > known:
                heapq.heappush(heap, (links, state))
                continue
            if links * len(heap) / 4 * self._cost > self._budget:  # links only grow from here
                raise TooCostly
            self.spend(links + 3 * (len(row) + len(sources[state]) + 1))
            pivot = leak[state] + sum(row.values())
            if not pivot:
                raise GainingLoop([state])
            leak[state], reward[state] = leak[state] / pivot, reward[state] / pivot
            for other in row:
                row[other] /= pivot
                sources[other].discard(state)
            for source in sources[state]:
                share = flows[source].pop(state)
                leak[source] += share * leak[state]
                reward[source] += share * reward[state]
                for other in row.keys() - {source}:
                    flows[source][other] = flows[source].get(other, _ZERO) + share * row[other]
                    sources[other].add(source)
            order.append(state)
        for state in reversed(order):
            reward[state] += sum(flow * reward[other] for other, flow in flows[state].items())
        return reward


def _stop(value: float) -> _Row:
    return _Row({}, Decimal(1), Decimal(value))


def evaluate(mdp: MDP, policy: Array, budget: float) -> tuple[Array, Array | None]:
    """A policy's values, or its gain and bias. At discount 1 it must surely end or stop acting."""
    long, states = _LongDecimals(mdp, policy, budget), np.arange(mdp.n_states)

    def values(fading: Decimal | None) -> Array:
        mixes = [
            [(state * mdp.n_actions + action, p) for action, p in enumerate(row) if p]
            for state, row in enumerate(policy.tolist())
        ]
        rows = [long.row(mix, states, fading) if mix else _stop(0) for mix in mixes]
        return np.array(long.solve(rows))

    with long.context:
        if long.fading is None:
            return values(None).astype(float), None
        near, far = values(long.fading), values(2 * long.fading)
        gain, bias = 2 * long.fading * (near - far), 2 * far - near
        gain, bias = (np.where(abs(x) < long.noise, 0, x).astype(float) for x in (gain, bias))
        return gain, bias


def optimise(task: Task, hint: Array, budget: float) -> tuple[Array, Array]:
    """Each state's best pair and its value, from pairs that surely stop if the discount is 1."""
    long, options, label = _LongDecimals(task.mdp, task.allowed, budget), task.options, task.index
    pairs, first, wanted = options.pair.tolist(), options.first.tolist(), np.empty_like(hint)
    wanted[label] = hint
    spans = [range(first[state], first[state + 1]) for state in range(options.n_states)]
    choice = [next(k for k in span if pairs[k] == wanted[s]) for s, span in enumerate(spans)]
    with long.context:
        rows = [
            _stop(paid) if pair == STOP else long.row([(pair, 1.0)], label, long.fading)
            for pair, paid in zip(pairs, options.reward.tolist(), strict=True)
        ]
        before = None
        while choice != before:
            before = list(choice)
            try:
                values = long.solve([rows[option] for option in choice])
            except GainingLoop as loop:
                raise GainingLoop(options.pair[np.take(choice, loop.args[0])]) from None
            long.spend(2 * sum(len(row.flows) + 1 for row in rows))
            for state in (*range(len(spans)), *reversed(range(len(spans)))):
                lead, option = max((rows[k].lead(values, state), k) for k in spans[state])
                moving = rows[option].leak + sum(rows[option].flows.values())
                if lead > long.noise:  # its new value is passed on at once
                    choice[state] = option
                    values[state] += lead / (moving or 1)
    return options.pair[choice][label], np.array(values, float)[label]
