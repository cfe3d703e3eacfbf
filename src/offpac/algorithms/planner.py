"""`planner`: an agent that plans on the counts of what it has seen. See docs/auto.md.

Each pair's next states form a linked list of *outcomes*, so memory follows the distinct
transitions. Planning is value iteration, spread over the steps: it goes round the known states,
latest discovered first, which carries news from the frontier to the start in one round.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from offpac.algorithms.agent import Agent, AgentMoment, AgentStep, Memory
from offpac.algorithms.agent_settings import Tabular
from offpac.algorithms.behaviors import usual_restart
from offpac.algorithms.equations import current, greedy
from offpac.algorithms.part import Part, Schedule
from offpac.algorithms.setting import Setting
from offpac.arrays import Array, greedy_policy
from offpac.errors import InputError

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

_GROWTH = 1.3  # of a count, after which planning starts again
_MOST_ROUNDS = 2000  # after that
_SETTLED = 1e-7  # the change in a round, as a share of the largest value
_MOST_DISCOUNT = 0.9999  # so that at discount 1, getting on beats looping for free
_OPTIMISM = 1.5  # in standard errors
_POOLED = 2.0  # the tries that a state's pooled variance counts for in each action's own


class Planning(Tabular):
    """How a `Planner` plans: its settings under `critic`.

    Parameters
    ----------
    g : float, default 0.99
        The discount of the novelty u.
    effort : float, default 500
        The most outcomes that it goes through for each step, on average.
    features : "table", optional
        Declines the features that a problem brings, which it cannot use.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("planner", {"critic.effort": 100}).critic.effort
    100.0
    """

    limits: ClassVar = {"g": (0, 0.9999), "effort": (1, 1e9)}
    g: float = 0.99
    effort: float = 500.0


class Seeker(Part):
    """How a `Planner` acts: its settings under `behavior`.

    Parameters
    ----------
    epsilon : float or Schedule, default 0.1
        The probability of acting uniformly, in the episodes that follow q.
    share : float, default 0.5
        The share of its steps that are in episodes that follow the novelty u.
    restart : float or Schedule, optional
        As for `Explorer`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("planner", {"behavior.share": 0.25}).behavior.share
    0.25
    """

    limits: ClassVar = dict.fromkeys(("epsilon", "share", "restart"), (0, 1))
    epsilon: float | Schedule = 0.1
    share: float = 0.5
    restart: float | Schedule | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.epsilon, Schedule) and self.epsilon.clock == "pair_visits":
            raise InputError("epsilon is needed before the action, so it cannot count pair_visits.")

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        return replace(self, restart=usual_restart(setting)) if self.restart is None else self


class Planner(Agent):
    """Plans on the model that it counts from its own transitions. The true one is never read.

        q(s, a) = mean r + gamma sum P(s' | s, a) max q[s'],  over the actions that were tried
        u(s, a) = 1 / n(s, a) + g sum P(s' | s, a) max u[s'],  or the most possible if n = 0

    Some episodes are greedy in the novelty u. The others are greedy in q plus 1.5 standard errors,
    so they go where a good policy goes, and try the actions there that may yet be best. Both kinds
    take an action that was never tried before any other. Its policy is greedy in q, and in results
    an action that was never tried has a q just below those of its state's others.

    Parameters
    ----------
    behavior : Seeker
        How it acts.
    critic : Planning
        How it plans.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("planner"), offpac.parts.Planner)
    True
    """

    growing = ("outcome_state", "outcome_count", "outcome_link")
    behavior: Seeker = Seeker()
    critic: Planning = Planning()

    def init(self, setting: Setting) -> dict[str, Array]:
        pairs, states = setting.mask.shape, len(setting.mask)
        return {
            "mask": setting.mask,
            # The counted model
            "offered": np.zeros(pairs, bool),  # whether the action was seen to be available
            "tries": np.zeros(pairs, np.int64),
            "reward": np.zeros(pairs),  # the mean
            "reward_scatter": np.zeros(pairs),  # the sum of squared deviations from it
            "first_outcome": np.zeros(pairs, np.uint32),  # outcome 0 ends every list
            "outcome_state": np.zeros(1, np.uint32),
            "outcome_count": np.zeros(1, np.int64),
            "outcome_link": np.zeros(1, np.uint32),
            "n_outcomes": np.zeros(1, np.int64),
            "known": np.zeros(states, np.uint32),  # the states, in the order of their discovery
            "n_known": np.zeros(1, np.int64),
            # The plan. Its values are measured from the offset
            "planned": np.zeros(pairs),
            "scatter": np.zeros(pairs),  # that of the reward, plus that of the next state's value
            "novelty": np.zeros(pairs),
            "state_value": np.zeros(states),
            "state_novelty": np.zeros(states),
            "reward_range": np.array([math.inf, -math.inf]),
            "is_endless": np.full(1, setting.discount < 1),
            "offset": np.zeros(1),
            # How far planning has got
            "replan_at": np.zeros(pairs),
            "rounds_left": np.zeros(1, np.int64),
            "states_left": np.zeros(1, np.int64),  # in this round
            "largest_change": np.zeros(1),
            "largest_value": np.zeros(1),
            "credit": np.zeros(1),  # the outcomes that this step may still go through
            # Acting
            "seeks": np.zeros(1, bool),  # whether this episode follows u
            "owed": np.zeros(1),  # the steps by which such episodes are short of their share
        }

    def grow(self, memory: Memory, steps: int) -> dict[str, Array]:
        needed = int(memory.n_outcomes[0]) + 1 + steps
        if len(memory.outcome_state) >= needed:
            return {}
        more = needed + needed // 4 - len(memory.outcome_state)
        return {name: np.pad(getattr(memory, name), (0, more)) for name in self.growing}

    def probabilities(self, memory: Memory, step: AgentMoment, out: Array) -> None:
        # Episodes that seek novelty avoid endings, so by a toss they would take most of the steps.
        if step.episode_step == 0:
            memory.seeks[0] = memory.owed[0] + self.behavior.share >= 0.5
        state, seeks = step.state, memory.seeks[0]
        scatter, freedom, available = 0.0, 0, 0
        for b in range(step.n_actions):
            scatter += memory.scatter[state, b]
            freedom += max(memory.tries[state, b] - 1, 0)
            available += step.mask[b]
        for b in range(step.n_actions):
            n = memory.tries[state, b]
            if n == 0:
                out[b] = math.inf
            elif seeks:
                out[b] = memory.novelty[state, b]
            else:
                pooled = _POOLED * scatter / max(freedom, 1)
                variance = (memory.scatter[state, b] + pooled) / (n - 1 + _POOLED)
                out[b] = memory.planned[state, b] + _OPTIMISM * math.sqrt(variance / n)
        greedy(out, step.mask, out)
        epsilon = 0.0 if seeks else current(self.behavior.epsilon)
        for b in range(step.n_actions):
            out[b] = epsilon * step.mask[b] / available + (1.0 - epsilon) * out[b]

    def restart(self, memory: Memory, step: AgentStep) -> bool:
        return bool(self.rng.uniform() < current(self.behavior.restart))

    def learn(self, memory: Memory, step: AgentStep) -> None:
        state, action, effort = step.state, step.action, self.critic.effort
        memory.owed[0] += self.behavior.share - memory.seeks[0]
        _recentre(memory, step)
        _meet(memory, state, step.mask, self.critic.g)
        if not step.terminated:
            _meet(memory, step.next_state, step.next_mask, self.critic.g)
        _count(memory, step)
        if memory.tries[state, action] >= memory.replan_at[state, action]:
            memory.replan_at[state, action] = _GROWTH * memory.tries[state, action]
            memory.rounds_left[0], memory.largest_change[0] = _MOST_ROUNDS, math.inf
        discount = min(step.discount, _MOST_DISCOUNT)
        memory.credit[0] = min(memory.credit[0], 0.0) + effort
        if memory.credit[0] > effort / 2:  # so that costly states leave half for the rounds
            _back_up(memory, state, discount, self.critic.g)
        while memory.rounds_left[0] > 0 and memory.credit[0] > 0:
            _back_up(memory, _next_in_turn(memory), discount, self.critic.g)

    def values(self, memory: Memory) -> Array:
        tried, values = memory.tries > 0, memory.planned + memory.offset
        least = np.where(tried, values, np.inf).min(-1, keepdims=True)
        return np.where(tried, values, np.where(least < np.inf, np.nextafter(least, -np.inf), 0.0))

    def policy(self, memory: Memory) -> Array:
        return greedy_policy(self.values(memory), memory.mask)


def _recentre(memory: Memory, step: AgentStep) -> None:
    """Where no episode ends, spare the values the climb to a level that all rewards share.

    The offset is the value of earning, for ever, the number nearest to 0 within their range.
    """
    lowest = memory.reward_range[0] = min(memory.reward_range[0], step.reward)
    highest = memory.reward_range[1] = max(memory.reward_range[1], step.reward)
    memory.is_endless[0] &= not step.terminated
    level = min(max(0.0, lowest), highest)
    memory.offset[0] = level / (1.0 - step.discount) if memory.is_endless[0] else 0.0


def _meet(memory: Memory, state: int, mask: Array, g: float) -> None:
    """Take note of a state and of its actions."""
    was_known = False
    for b in range(len(mask)):
        was_known |= memory.offered[state, b]
        if mask[b] and not memory.offered[state, b]:
            memory.offered[state, b], memory.state_novelty[state] = True, 1 / (1 - g)
    if not was_known and mask.any():
        memory.known[memory.n_known[0]] = state
        memory.n_known[0] += 1


def _count(memory: Memory, step: AgentStep) -> None:
    """Add a transition to the counted model. A pair's tries that no outcome counts were endings."""
    pair = step.state, step.action
    surprise = step.reward - memory.reward[pair]
    memory.tries[pair] += 1
    memory.reward[pair] += surprise / memory.tries[pair]
    memory.reward_scatter[pair] += surprise * (step.reward - memory.reward[pair])
    if step.terminated:
        return
    outcome = int(memory.first_outcome[pair])
    while outcome and memory.outcome_state[outcome] != step.next_state:
        outcome = int(memory.outcome_link[outcome])
    if not outcome:
        outcome = memory.n_outcomes[0] = memory.n_outcomes[0] + 1
        memory.outcome_state[outcome] = step.next_state
        memory.outcome_link[outcome] = memory.first_outcome[pair]
        memory.first_outcome[pair] = outcome
    memory.outcome_count[outcome] += 1


def _next_in_turn(memory: Memory) -> int:
    """The state to back up next. A round that changed next to nothing is the last."""
    if memory.states_left[0] == 0:
        has_moved = memory.largest_change[0] > _SETTLED * memory.largest_value[0]
        memory.rounds_left[0] = memory.rounds_left[0] - 1 if has_moved else 0
        memory.states_left[0] = memory.n_known[0]
        memory.largest_change[0] = memory.largest_value[0] = 0.0
    memory.states_left[0] -= 1
    return int(memory.known[memory.states_left[0]])


def _back_up(memory: Memory, state: int, discount: float, g: float) -> None:
    """Set a state's q, u and scatter from those of its next states."""
    top, newest, work = -math.inf, 0.0, 0
    for b in range(memory.tries.shape[1]):
        pair, work = (state, b), work + 1
        n, outcome = memory.tries[pair], int(memory.first_outcome[pair])
        if n == 0:
            newest = 1 / (1 - g) if memory.offered[pair] else newest
            continue
        going = value = square = novelty = 0.0
        while outcome:
            following, count = memory.outcome_state[outcome], float(memory.outcome_count[outcome])
            ahead = memory.state_value[following]
            value, square = value + count * ahead, square + count * ahead * ahead
            novelty += count * memory.state_novelty[following]
            outcome, going, work = int(memory.outcome_link[outcome]), going + count, work + 1
        shift = (1.0 - discount * going / n) * memory.offset[0]
        q, u = memory.reward[pair] - shift + discount * value / n, (1.0 + g * novelty) / n
        scatter = discount * discount * max(square - value * value / n, 0.0)
        memory.planned[pair], memory.novelty[pair] = q, u
        memory.scatter[pair] = memory.reward_scatter[pair] + scatter
        top, newest = max(top, q), max(newest, u)
    top = top if top > -math.inf else 0.0
    change = abs(top - memory.state_value[state])
    if abs(newest - memory.state_novelty[state]) > 1e-3 * newest:
        change = math.inf
    memory.largest_change[0] = max(memory.largest_change[0], change)
    memory.largest_value[0] = max(memory.largest_value[0], abs(top))
    memory.state_value[state], memory.state_novelty[state] = top, newest
    memory.credit[0] -= work
