"""Critics: the target that q[s, a] moves toward."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from offpac.algorithms.behaviors import needs_on_policy
from offpac.algorithms.protocol import Critic, Step
from offpac.algorithms.regularizers import SoftValues, needs_soft_values
from offpac.algorithms.rows import best, dot
from offpac.arrays import Array
from offpac.exact.tables import Tables

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class ExpectedSarsa(Critic):
    """r + gamma pi' . q[s']."""

    def target(self, step: Step) -> float:
        return step.reward + step.next_discount * dot(step.next_pi, step.next_q)


class SoftExpectedSarsa(Critic):
    """r + gamma (pi' . q[s'] + lambda H(pi'))."""

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_soft_values(algorithm)

    def target(self, step: Step) -> float:
        entropy = -dot(step.next_pi, step.next_log_pi)
        value = dot(step.next_pi, step.next_q) + step.weight * entropy
        return step.reward + step.next_discount * value


class Sarsa(Critic):
    """r + gamma q[s', a'], where a' is the next action taken."""

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_on_policy(algorithm, "it learns the values of the policy that acts")

    def target(self, step: Step) -> float:
        following: float = step.next_q[step.next_action]
        return step.reward + step.next_discount * following


class QLearning(Critic):
    """r + gamma max q[s']."""

    def target(self, step: Step) -> float:
        return step.reward + step.next_discount * best(step.next_q, step.next_mask)


class Exact(Critic):
    """q = the current policy's exact values, or its soft ones, every `interval` steps."""

    step_size: ClassVar[float] = 0.0  # type: ignore[misc]
    init_scale: ClassVar[float] = 0.0  # type: ignore[misc]
    interval: int = 100

    def objection(self, algorithm: "Algorithm") -> str | None:
        regularizer = algorithm.regularizer
        if isinstance(regularizer, SoftValues) and regularizer.weight.clock != "steps":
            return "exact soft values need one weight for all states, so its clock must be 'steps'"
        return None

    def refresh(self, tables: Tables) -> dict[str, Array]:
        return {"q": np.where(tables.mdp.mask, tables.exact_q, 0.0)}
