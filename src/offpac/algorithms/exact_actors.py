"""Actors that step along an exact direction in every state at once, with no sampling."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from offpac.algorithms.protocol import ExactActor, Setting
from offpac.algorithms.regularizers import KL, SoftValues
from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, unknown
from offpac.exact.gradients import exact_gradient, expected_step
from offpac.exact.linear import chains_of
from offpac.exact.tables import Tables

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

_WEIGHTINGS = ("uniform", "occupancy", "stationary")


def _only(algorithm: "Algorithm", *kinds: type) -> str | None:
    if algorithm.regularizer is None or type(algorithm.regularizer) in kinds:
        return None
    return f"its exact form is known only with {' or '.join(k.__name__ for k in kinds)}, or none"


def _kl_weight(tables: Tables) -> float:
    return 0.0 if tables.soft else tables.weight


class PolicyGradient(ExactActor):
    """Eq. 3: the gradient of J, of its KL-regularised form, or of the soft return."""

    def objection(self, algorithm: "Algorithm") -> str | None:
        return _only(algorithm, KL, SoftValues)

    def exact_direction(self, tables: Tables) -> Array:
        return exact_gradient(tables, _kl_weight(tables))


class NaturalPolicyGradient(ExactActor):
    """Adv: the gradient in the metric of the policy's Fisher information."""

    def objection(self, algorithm: "Algorithm") -> str | None:
        if self.groups is not None:
            return "the advantage is the natural gradient only if each state has its own row"
        return _only(algorithm, SoftValues)

    def exact_direction(self, tables: Tables) -> Array:
        return tables.advantage


class ExpectedUpdate(ExactActor):
    """Eq. 7: d(s) pi Adv. A KL regularizer adds d(s) lambda (1/A - pi).

    `weighting` gives d: "uniform", the target policy's normalised "occupancy" or "stationary"
    distribution, one weight for each state, or a function of the `Tables`.
    """

    weighting: Any = "uniform"

    def objection(self, algorithm: "Algorithm") -> str | None:
        if isinstance(self.weighting, str) and self.weighting not in _WEIGHTINGS:
            raise unknown("weighting", self.weighting, _WEIGHTINGS)
        return _only(algorithm, KL, SoftValues)

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        given, size = self.weighting, len(setting.mask)
        if isinstance(given, str) or callable(given):
            return self
        if np.shape(given) != (size,) or not (np.isfinite(given) & (given >= 0)).all():
            raise InputError(f"actor.weighting must be {size} weights of at least 0, one a state.")
        return self

    def exact_direction(self, tables: Tables) -> Array:
        return expected_step(tables, np.asarray(self._weights(tables)), _kl_weight(tables))

    def _weights(self, tables: Tables) -> Any:
        if not isinstance(self.weighting, str):
            return self.weighting(tables) if callable(self.weighting) else self.weighting
        if self.weighting == "occupancy":
            return tables.occupancy / tables.occupancy.sum(-1, keepdims=True)
        if self.weighting == "stationary":
            return chains_of(tables.mdp).stationary(tables.policy, tables.mdp.start)
        return uniform_policy(~tables.mdp.terminal)
