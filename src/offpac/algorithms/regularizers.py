"""Regularizers: what the actor's step adds, times the weight lambda."""

from typing import TYPE_CHECKING

from offpac.algorithms.equations import dot
from offpac.algorithms.roles import Regularizer
from offpac.algorithms.step import Step
from offpac.arrays import Array

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class KL(Regularizer):
    """Pulls the policy toward the uniform one: the regularizer of the paper's Algorithm 1.

        direction = -grad KL(uniform || pi) = 1/A - pi

    Unlike that of `Entropy`, its pull does not fade as the policy becomes deterministic. Its
    `weight` is that of `Regularizer`.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"regularizer": offpac.parts.KL(weight=0.1)})
    >>> algo.regularizer.weight.scale
    0.1
    """

    def direction(self, step: Step, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = 1.0 / step.n_available - step.pi[b]


class Entropy(Regularizer):
    """Raises the policy's entropy in the visited state alone, and leaves the values as they are.

        direction = grad H(pi) = -pi (log pi + H)

    Its `weight` is that of `Regularizer`.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"regularizer": offpac.parts.Entropy(weight=0.1)})
    >>> algo.regularizer.weight.scale
    0.1
    """

    def direction(self, step: Step, out: Array) -> None:
        entropy = -dot(step.pi, step.log_pi)
        for b in range(step.n_actions):
            out[b] = -step.pi[b] * (step.log_pi[b] + entropy)


class SoftValues(Regularizer):
    """Counts entropy as reward, inside the values, as the paper's Algorithm 2 does.

        v(s) = pi . (q[s] - lambda log pi)

    It adds no direction: soft critics and actors read its `weight`, which is lambda.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("soft", {"regularizer": offpac.parts.SoftValues(weight=0.1)})
    >>> algo.regularizer.weight.scale
    0.1
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        if not algorithm.reads("weight") and not algorithm.is_exact:
            return "it only supplies a weight, which neither the critic nor the actor reads"
        return None


def needs_soft_values(algorithm: "Algorithm") -> str | None:
    """The objection of a part that works with soft values."""
    if isinstance(algorithm.regularizer, SoftValues):
        return None
    return "it works with soft values, so the regularizer must be SoftValues ('soft-values')"
