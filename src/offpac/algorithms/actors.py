"""Actors that learn from sampled transitions: the direction in which theta[s] moves."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from offpac.algorithms.protocol import Actor, Setting, Step
from offpac.algorithms.regularizers import SoftValues, needs_soft_values
from offpac.algorithms.rows import clip, dot, score
from offpac.numerics.arrays import Array

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class _Clipping(Actor):
    """An actor that clips what it reads of q to [-C, C], where C is `q_bound`.

    By default C = (rmax + lambda log A) / (1 - gamma), where the second term is for soft values
    only. Nothing is clipped at discount 1, or where rmax is unknown.
    """

    limits: ClassVar = {"q_bound": (0, math.inf)}
    q_bound: Any = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        if self.q_bound is not None:
            return self
        if setting.reward_bound is None or setting.discount == 1:
            return replace(self, q_bound=math.inf)
        bound = setting.reward_bound
        if isinstance(algorithm.regularizer, SoftValues):
            weight = algorithm.regularizer.weight
            scale = weight.scale if hasattr(weight, "scale") else weight.value(1.0)
            bound += scale * math.log(setting.mask.sum(1).max())
        return replace(self, q_bound=bound / (1 - setting.discount))


class OffPolicyGradient(_Clipping):
    """rho clip(q[s, a]) (e_a - pi)."""

    def direction(self, step: Step, out: Array) -> None:
        score(step, step.rho * clip(step.q[step.action], self.q_bound), out)


class SoftGradient(_Clipping):
    """pi (z - pi . z), where z = clip(q[s] - lambda log pi)."""

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_soft_values(algorithm)

    def direction(self, step: Step, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = clip(step.q[b] - step.weight * step.log_pi[b], self.q_bound)
        mean = dot(step.pi, out)
        for b in range(step.n_actions):
            out[b] = step.pi[b] * (out[b] - mean)
