"""Regularizers: what the actor's step adds, times the weight lambda."""

from typing import TYPE_CHECKING

from offpac.algorithms.protocol import Regularizer, Step
from offpac.algorithms.rows import dot
from offpac.arrays import Array

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class KL(Regularizer):
    """-grad KL(uniform || pi) = 1/A - pi."""

    def direction(self, step: Step, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = 1.0 / step.n_available - step.pi[b]


class Entropy(Regularizer):
    """grad H(pi) = -pi (log pi + H), for the visited state alone."""

    def direction(self, step: Step, out: Array) -> None:
        entropy = -dot(step.pi, step.log_pi)
        for b in range(step.n_actions):
            out[b] = -step.pi[b] * (step.log_pi[b] + entropy)


class SoftValues(Regularizer):
    """Entropy inside the values. It adds no direction: soft critics and actors read its weight."""

    def objection(self, algorithm: "Algorithm") -> str | None:
        if not algorithm.reads("weight") and not algorithm.is_exact:
            return "it only supplies a weight, which neither the critic nor the actor reads"
        return None


def needs_soft_values(algorithm: "Algorithm") -> str | None:
    """The objection of a part that works with soft values."""
    if isinstance(algorithm.regularizer, SoftValues):
        return None
    return "it works with soft values, so the regularizer must be SoftValues ('soft-values')"
