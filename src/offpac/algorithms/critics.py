"""Critics: the target that q[s, a] moves toward."""

from typing import TYPE_CHECKING

from offpac.algorithms.protocol import Critic, Step
from offpac.algorithms.regularizers import needs_soft_values
from offpac.algorithms.rows import dot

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
