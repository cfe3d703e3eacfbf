"""Schedules other than the power law, `Decay`."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from offpac.algorithms.equations import current
from offpac.algorithms.part import Decay, Schedule
from offpac.algorithms.setting import Setting

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Harmonic(Schedule):
    """The step size of a running mean that favours its last 1 / patience part.

        value(n) = patience / (n + patience - 1)

    Parameters
    ----------
    patience : float, optional
        1 gives the plain mean. The default suits a critic, which must forget its own early
        targets faster than the discount hands them on: 1 / (1 - gamma) clipped to [100, 1000],
        100 at discount 1, and 1000 under the average reward.

    Examples
    --------
    >>> from offpac.parts import Harmonic
    >>> Harmonic(patience=3).value(4)
    0.5
    """

    limits: ClassVar = {"patience": (1, 1e300)}
    patience: float | None = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        if self.patience is not None:
            return self
        horizon = 1 / (1 - setting.discount) if setting.discount < 1 else 0
        patience = 1000 if setting.average else min(max(round(horizon), 100), 1000)
        return replace(self, patience=patience)

    def value(self, n: float) -> float:
        patience = current(self.patience)
        return float(patience / (n + (patience - 1.0)))


class PerReward(Decay):
    """A `Decay` divided by rmax, the largest size of a reward, so that its unit does not matter.

    Where rmax is unknown, it is taken as 1.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("reinforce").actor.step_size == offpac.parts.PerReward(scale=0.1)
    True
    """

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Decay:  # type: ignore[override]
        scale = self.scale / (setting.reward_bound or 1.0)
        return Decay(scale=scale, exponent=self.exponent, offset=self.offset, clock=self.clock)


class InverseRoot(Schedule):
    """1 / sqrt(n), which is several times cheaper than the same `Decay`.

    Examples
    --------
    >>> from offpac.parts import InverseRoot
    >>> InverseRoot().value(16)
    0.25
    """

    def value(self, n: float) -> float:
        return 1.0 / math.sqrt(n)
