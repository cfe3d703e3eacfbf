"""A critic that a constant added to every reward does not disturb.

Where no episode ends, such a constant c adds c / (1 - gamma) to every value and changes no choice.
A table that starts at 0 must climb all that way, and its uneven climb swamps the differences
between actions. So this critic keeps its values relative to an `offset`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from offpac.algorithms.critics import ExpectedSarsa
from offpac.algorithms.differential import DifferentialSarsa
from offpac.algorithms.equations import dot
from offpac.algorithms.part import Table
from offpac.algorithms.roles import Critic
from offpac.algorithms.setting import Setting
from offpac.algorithms.step import Step
from offpac.arrays import Array
from offpac.jit.intrinsics import select

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

_FAR = 1e300
_UNDECIDED_STEPS = 100


class CentredSarsa(ExpectedSarsa):
    """`ExpectedSarsa` with its values measured from an offset: the critic of `auto`.

        target = r + gamma (pi' . q[s'] + offset) - offset,  offset = mean r / (1 - gamma)

    The offset is 0 at discount 1, once an episode has ended, or if an initial q is given. It is
    also 0 where the mean reward is negative by less than the rewards' range: that is usually a task
    with a goal, whose search is helped by starting at 0. Hooks see q without the offset, and
    results have it added back. The hyperparameters are those of `Critic`. Under the average reward,
    `DifferentialSarsa` takes its place.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("auto").critic, offpac.parts.CentredSarsa)
    True
    """

    lowest = Table("run", fill=_FAR)
    highest = Table("run", fill=-_FAR)
    goes_on = Table("run", fill=1.0)
    offset = Table("run")
    seen = Table("run")
    mean = Table("run")
    decided = Table("run")

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Critic:  # type: ignore[override]
        is_replaced = setting.average and type(self) is CentredSarsa
        return DifferentialSarsa(**self.settings()) if is_replaced else self

    def centre(self, step: Step) -> float:
        seen = self.seen[0] + 1.0
        mean = self.mean[0] + (step.reward - self.mean[0]) / seen
        used = (mean > 0) | (mean < self.lowest[0] - self.highest[0]) | (self.decided[0] > 0)
        self.seen[0], self.mean[0] = seen, mean
        self.decided[0] = select(used & (seen >= _UNDECIDED_STEPS), 1.0, 0.0)
        return select(used, mean, 0.0)

    def recentred(self, step: Step) -> float:
        """The offset, with this step's reward taken in."""
        self.lowest[0] = min(self.lowest[0], step.reward)
        self.highest[0] = max(self.highest[0], step.reward)
        self.goes_on[0] = select(step.terminated | (step.discount == 1), 0.0, self.goes_on[0])
        self.offset[0] = self.goes_on[0] * self.centre(step) / max(1.0 - step.discount, 1e-300)
        return float(self.offset[0])

    def target(self, step: Step) -> float:
        offset, ahead = self.recentred(step), dot(step.next_pi, step.next_q)
        return step.reward - (1.0 - step.next_discount) * offset + step.next_discount * ahead

    def _reported(self, q: Array, own: Mapping[str, Array]) -> Array:
        return q + own["offset"][..., None] if "offset" in own else q

    def _start_from_given(self, own: Mapping[str, Array]) -> None:
        if "goes_on" in own:
            own["goes_on"][:] = 0.0
