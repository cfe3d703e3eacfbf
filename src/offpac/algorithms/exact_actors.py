"""Actors that step along an exact direction in every state at once, with no sampling."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.regularizers import KL, SoftValues
from offpac.algorithms.roles import ExactActor
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import feature_source
from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, unknown
from offpac.exact.gradients import exact_gradient, expected_step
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
    """Climbs the exact gradient of the return J, after the paper's eq. 3.

        direction[s] = m(s) pi Adv

    m is the discounted occupancy, and Adv = q - v. With `KL` the gradient is that of the
    KL-regularised return, and with `SoftValues` that of the soft return.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("exact-gradient").actor, offpac.parts.PolicyGradient)
    True
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        return _only(algorithm, KL, SoftValues)

    def exact_direction(self, tables: Tables) -> Array:
        return exact_gradient(tables, _kl_weight(tables))


class NaturalPolicyGradient(ExactActor):
    """Climbs the exact gradient in the metric of the policy's Fisher information.

        direction[s] = Adv = q[s] - v(s)

    With `SoftValues`, Adv is the soft advantage. States may not share rows of theta.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("exact-natural").actor, offpac.parts.NaturalPolicyGradient)
    True
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        if self.groups is not None or feature_source(self) is not None:
            return "the advantage is the natural gradient only if each state has its own row"
        return _only(algorithm, SoftValues)

    def exact_direction(self, tables: Tables) -> Array:
        return tables.advantage


class ExpectedUpdate(ExactActor):
    """The mean step under a state weighting of your choice, to study the mismatch without noise.

        direction[s] = d(s) pi Adv

    This is after the paper's eq. 7 (Laroche and Tachet 2021), with Adv = q - v. A `KL`
    regularizer adds d(s) lambda (1/A - pi).

    Parameters
    ----------
    weighting : str, array_like or callable, default "uniform"
        d: "uniform", the target policy's normalised "occupancy" or "stationary" distribution,
        one weight for each state, or a function of the `Tables`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("exact-weighted", {"actor.weighting": "occupancy"}).actor.weighting
    'occupancy'
    """

    weighting: str | ArrayLike | Callable[[Tables], ArrayLike] = "uniform"

    def objection(self, algorithm: "Algorithm") -> str | None:
        if isinstance(self.weighting, str) and self.weighting not in _WEIGHTINGS:
            raise unknown("weighting", self.weighting, _WEIGHTINGS)
        return _only(algorithm, KL, SoftValues)

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        given, size = self.weighting, len(setting.mask)
        if isinstance(given, str) or callable(given):
            return self
        weights = np.asarray(given)
        if weights.shape != (size,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(f"actor.weighting must be {size} weights of at least 0, one a state.")
        return self

    def exact_direction(self, tables: Tables) -> Array:
        return expected_step(tables, self._weights(tables), _kl_weight(tables))

    def _weights(self, tables: Tables) -> Array:
        if not isinstance(self.weighting, str):
            given = self.weighting
            return np.asarray(given(tables) if callable(given) else given)
        if self.weighting == "occupancy":
            return np.asarray(tables.occupancy / tables.occupancy.sum(-1, keepdims=True))
        if self.weighting == "stationary":
            return tables._solver.stationary(tables.policy, tables.mdp.start)
        return uniform_policy(~tables.mdp.terminal)
