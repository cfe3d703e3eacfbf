"""The parts of `planner`, which plans on the counts of what it has seen. See docs/auto.md.

Each pair's next states form a linked list in one growing table, so memory follows the distinct
transitions. Planning is value iteration, spread over the steps: it goes round the known states,
latest discovered first, which carries news from the frontier to the start in one round.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from offpac.algorithms.actors import Greedy
from offpac.algorithms.behaviors import Restarting, mix_with_uniform
from offpac.algorithms.centred import Centred
from offpac.algorithms.equations import current, greedy
from offpac.algorithms.part import CriticsTable, GrowingTable, Schedule, Table
from offpac.algorithms.step import Moment, Step
from offpac.algorithms.trace_roles import feature_source
from offpac.arrays import Array
from offpac.errors import InputError

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

_NEXT, _COUNT, _LINK = range(3)  # an outcome's columns
_VALUE, _NOVELTY = range(2)  # a state's
_KNOWN, _CURSOR, _ROUNDS, _CHANGE, _SIZE, _CREDIT = range(6)  # the entries of `progress`
_GROWTH = 1.3  # of a count, after which planning starts again
_MOST_ROUNDS = 2000  # after that
_SETTLED = 1e-7  # the change in a round, as a share of the largest value
_UNSETTLED = 1e300
_MOST_DISCOUNT = 0.9999  # so that at discount 1, getting on beats looping for free


class Planning(Centred):
    """Plans on the model that it counts from its own transitions: the critic of `planner`.

        q(s, a) = mean r + gamma sum P(s' | s, a) max q[s'],  over the actions that were tried
        u(s, a) = 1 / n(s, a) + g sum P(s' | s, a) max u[s'],  or the most possible if n = 0

    u is the novelty that `Seeker` follows. The true model is never read. In results, an action that
    was never tried has a q just below those of its state's others.

    Parameters
    ----------
    g : float, default 0.99
        The discount of u.
    effort : float, default 500
        The most outcomes that it goes through for each step, on average.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("planner", {"critic.effort": 100}).critic.effort
    100.0
    """

    limits: ClassVar = {"g": (0, 0.9999), "effort": (1, 1e9)}
    step_size: ClassVar[float] = 0.0  # type: ignore[misc]
    init_scale: ClassVar[float] = 0.0  # type: ignore[misc]
    g: float = 0.99
    effort: float = 500.0
    tries = Table("pair", fill=-1.0)  # -1 until the action is known to be available
    reward = Table("pair")
    planned = Table("pair")
    novelty = Table("pair")
    first_outcome = Table("pair")
    replan_at = Table("pair")
    outcomes = GrowingTable(3)
    best = Table(("state", 2))
    order = Table("state")
    progress = Table(6)

    def objection(self, algorithm: "Algorithm") -> str | None:
        if feature_source(self) is not None:
            return "it counts each state, so it cannot have features"
        if algorithm.replay and algorithm.replay.updates:
            return "it already plans on every transition that it has seen, so replay adds nothing"
        if not isinstance(algorithm.actor, Greedy) or not isinstance(algorithm.behavior, Seeker):
            return "it needs the behavior 'seeker' and the actor 'greedy'"
        return None

    def update(self, step: Step) -> None:
        state, action, progress = step.state, step.action, self.progress
        self.recentred(step)
        self.meet(state, step.mask)
        if not step.terminated:
            self.meet(step.next_state, step.next_mask)
            self.count(state, action, step.next_state)
        n = self.tries[state, action] + 1.0
        self.tries[state, action] = n
        self.reward[state, action] += (step.reward - self.reward[state, action]) / n
        if n >= self.replan_at[state, action]:
            self.replan_at[state, action], progress[_ROUNDS] = _GROWTH * n, _MOST_ROUNDS
            progress[_CHANGE] = _UNSETTLED
        discount = min(step.discount, _MOST_DISCOUNT)
        progress[_CREDIT] = min(progress[_CREDIT], 0.0) + self.effort
        if progress[_CREDIT] > self.effort / 2:  # so that costly states leave half for the rounds
            self.back_up(state, discount)
        while progress[_ROUNDS] > 0 and progress[_CREDIT] > 0:
            self.go_on(discount)

    def meet(self, state: int, mask: Array) -> None:
        """Take note of a state and of its actions."""
        is_new = True
        for b in range(len(mask)):
            is_new &= self.tries[state, b] < 0
            if mask[b] and self.tries[state, b] < 0:
                self.tries[state, b], self.best[state, _NOVELTY] = 0.0, 1 / (1 - self.g)
        if is_new:
            self.order[int(self.progress[_KNOWN])] = state
            self.progress[_KNOWN] += 1

    def count(self, state: int, action: int, next_state: int) -> None:
        outcomes, row = self.outcomes, int(self.first_outcome[state, action])
        while row and outcomes[row, _NEXT] != next_state:
            row = int(outcomes[row, _LINK])
        if not row:
            outcomes[0, 0] += 1
            row = int(outcomes[0, 0])
            outcomes[row, _NEXT], outcomes[row, _LINK] = (
                next_state,
                self.first_outcome[state, action],
            )
            self.first_outcome[state, action] = row
        outcomes[row, _COUNT] += 1

    def go_on(self, discount: float) -> None:
        """Back up the next state in turn. A round that changed next to nothing is the last."""
        progress = self.progress
        if progress[_CURSOR] == 0:
            progress[_ROUNDS] = (progress[_ROUNDS] - 1) * (
                progress[_CHANGE] > _SETTLED * progress[_SIZE]
            )
            progress[_CURSOR], progress[_CHANGE], progress[_SIZE] = progress[_KNOWN], 0.0, 0.0
        progress[_CURSOR] -= 1
        self.back_up(int(self.order[int(progress[_CURSOR])]), discount)

    def back_up(self, state: int, discount: float) -> None:
        outcomes, best, progress = self.outcomes, self.best, self.progress
        top, newest, work = -math.inf, 0.0, 0
        for b in range(len(self.tries[state])):
            n, row = self.tries[state, b], int(self.first_outcome[state, b])
            if n == 0:
                newest = 1 / (1 - self.g)
            if n > 0:
                going = value = novelty = 0.0
                while row:
                    following, count = int(outcomes[row, _NEXT]), outcomes[row, _COUNT]
                    value += count * best[following, _VALUE]
                    novelty += count * best[following, _NOVELTY]
                    row, going, work = int(outcomes[row, _LINK]), going + count, work + 1
                shift = (1.0 - discount * going / n) * self.offset[0]
                self.planned[state, b] = self.reward[state, b] - shift + discount * value / n
                self.novelty[state, b] = (1.0 + self.g * novelty) / n
                top, newest = max(top, self.planned[state, b]), max(newest, self.novelty[state, b])
            work += 1
        top = top if top > -math.inf else 0.0
        change = abs(top - best[state, _VALUE])
        if abs(newest - best[state, _NOVELTY]) > 1e-3 * newest:
            change = _UNSETTLED
        progress[_CHANGE], progress[_SIZE] = (
            max(progress[_CHANGE], change),
            max(progress[_SIZE], abs(top)),
        )
        best[state, _VALUE], best[state, _NOVELTY] = top, newest
        progress[_CREDIT] -= work

    def _reported(self, q: Array, own: Mapping[str, Array]) -> Array:
        tried, values = own["tries"] > 0, super()._reported(own["planned"], own)
        least = np.where(tried, values, np.inf).min(-1, keepdims=True)
        return np.where(tried, values, np.where(least < np.inf, np.nextafter(least, -np.inf), 0.0))

    def _start_from_given(self, own: Mapping[str, Array]) -> None:
        raise InputError("The planner starts from no counts, so it has no use for an initial q.")


class Seeker(Restarting):
    """The behavior of `planner`. Some episodes are greedy in its novelty u, and others in its q.

    Both kinds take an action that was never tried before any other.

    Parameters
    ----------
    epsilon : float or Schedule, default 0.1
        The probability of acting uniformly, in the episodes that follow q.
    share : float, default 0.5
        The share of episodes that follow u.
    restart : float or Schedule, optional
        As for `Explorer`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("planner", {"behavior.share": 0.25}).behavior.share
    0.25
    """

    epsilon: float | Schedule = 0.1
    restart: float | Schedule | None = None
    tries = CriticsTable("pair")
    planned = CriticsTable("pair")
    novelty = CriticsTable("pair")

    def objection(self, algorithm: "Algorithm") -> str | None:
        return None if isinstance(algorithm.critic, Planning) else "it needs the critic 'planning'"

    def probabilities(self, step: Moment, out: Array) -> None:
        explores = self.exploring[0] > 0
        values = self.novelty[step.state] if explores else self.planned[step.state]
        for b in range(step.n_actions):
            out[b] = values[b] if self.tries[step.state, b] > 0 else math.inf
        greedy(out, step.mask, out)
        mix_with_uniform(step, 0.0 if explores else current(self.epsilon), out, out)
