"""Critics that a constant added to every reward does not disturb.

Where no episode ends, such a constant c adds c / (1 - gamma) to every value and changes no choice.
A table that starts at 0 must climb all that way, and its uneven climb swamps the differences
between actions. So these critics keep their values relative to an `offset`.
"""

from collections.abc import Mapping
from dataclasses import replace

from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.critics import ExpectedSarsa
from offpac.algorithms.protocol import Critic, Step, Table
from offpac.algorithms.rows import dot
from offpac.arrays import Array
from offpac.jit.intrinsics import select

_FAR = 1e300


class Centred(Critic):
    """The offset is that of the reward nearest to 0, of those between the least and the most seen.

    It is 0 at discount 1, and for good once an episode has ended.
    """

    lowest = Table("run", fill=_FAR)
    highest = Table("run", fill=-_FAR)
    offset = Table("run")

    def recentred(self, step: Step) -> float:
        """The offset, with this step's reward taken in."""
        counted = select(step.terminated | (step.discount == 1), 0.0, step.reward)
        low, high = min(self.lowest[0], counted), max(self.highest[0], counted)
        self.lowest[0], self.highest[0] = low, high
        self.offset[0] = min(max(0.0, low), high) / max(1.0 - step.discount, 1e-300)
        return float(self.offset[0])

    def _reported(self, q: Array, own: Mapping[str, Array]) -> Array:
        return q + own["offset"][..., None] if "offset" in own else q

    def _start_from_given(self, own: Mapping[str, Array]) -> None:
        for name in own.keys() & {"lowest", "highest"}:
            own[name][:] = 0.0


class CentredSarsa(Centred, ExpectedSarsa):
    """`ExpectedSarsa` with its values measured from an offset: the critic of `auto`.

        target = r + gamma (pi' . q[s'] + offset) - offset

    The offset is c / (1 - gamma), where c is the number nearest to 0 within the range of the rewards
    seen. It is 0 at discount 1, once an episode has ended, or if an initial q is given. Hooks see q
    without it, and results have it added back. Its hyperparameters are those of `Critic`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("auto").critic, offpac.parts.CentredSarsa)
    True
    """

    def target(self, step: Step) -> float:
        offset, ahead = self.recentred(step), dot(step.next_pi, step.next_q)
        return step.reward - (1.0 - step.next_discount) * offset + step.next_discount * ahead


def uncentred(algorithm: Algorithm) -> Algorithm:
    """With the critic that `auto` had in version 0.1.0 in the place of today's."""
    critic = algorithm.critic
    if type(critic) is not CentredSarsa:
        return algorithm
    return replace(algorithm, critic=ExpectedSarsa(**critic.settings()))
