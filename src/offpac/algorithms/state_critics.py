"""Critics that predict the target policy's state values from another behavior.

x and x' are the features of s and s', z is the trace, lambda is `trace_decay`, and
delta = r + gamma' w . x' - w . x, where gamma' is 0 after termination. Right-hand sides read the
old weights and the new z. The forms are those of Ghiassian and Sutton (2021), unless noted.
"""

import math
from typing import ClassVar

from offpac.algorithms.equations import current
from offpac.algorithms.part import Schedule, Table
from offpac.algorithms.step import Step
from offpac.algorithms.trace_roles import StateCritic
from offpac.algorithms.vector import Vector
from offpac.jit.intrinsics import any_lane, select


class TD(StateCritic):
    """Off-policy TD(lambda), with an importance ratio for each step. It can diverge.

        z = rho (gamma lambda z + x),    w += alpha delta z

    Its hyperparameters are those of `StateCritic`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("td", {"critic.trace_decay": 0.9}).critic.trace_decay
    0.9
    """

    def decay(self, step: Step) -> float:
        return step.rho * step.discount * current(self.trace_decay)

    def emphasis(self, step: Step) -> float:
        return step.rho

    def update(self, step: Step) -> None:
        step.trace.add_to(self.weights, current(self.step_size) * step.td_error)


class ETD(TD):
    """Emphatic TD(lambda) (Sutton, Mahmood and White 2016), whose mean update is always stable.

        z = rho (gamma lambda z + (lambda + (1 - lambda) F) x),    w += alpha delta z

    F is `step.follow_on`. Its hyperparameters are those of `StateCritic`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("etd").critic, offpac.parts.ETD)
    True
    """

    def emphasis(self, step: Step) -> float:
        decay = current(self.trace_decay)
        return step.rho * (decay + (1.0 - decay) * step.follow_on)


class TDC(TD):
    """TD with a gradient correction (Sutton et al. 2009), which second weights h estimate.

        w += alpha (delta z - gamma' (1 - lambda) (z . h) x')
        h += eta alpha (delta z - (h . x) x)

    z is that of `TD`.

    Parameters
    ----------
    second_step_ratio : float or Schedule, default 1
        eta.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("tdc", {"critic.second_step_ratio": 4}).critic.second_step_ratio
    4.0
    """

    limits: ClassVar = TD.limits | {"second_step_ratio": (0, 1e300)}
    second_step_ratio: float | Schedule = 1.0
    h = Table("feature")

    def update(self, step: Step) -> None:
        self.move(step, step.trace, step.td_error, 1.0, 1.0)

    def move(self, step: Step, along: Vector, size: float, scale: float, new_scale: float) -> None:
        """Add alpha `size` `along` and the correction to w, and move h.

        The true h is `scale` times the table `h`, and afterwards `new_scale` times.
        """
        alpha, overlap = current(self.step_size), step.trace.dot(self.h)
        ahead = step.next_discount * (1.0 - current(self.trace_decay))
        along.add_to(self.weights, alpha * size)
        step.next_x.add_to(self.weights, -alpha * ahead * scale * overlap)
        expected = scale * step.x.dot(self.h)
        second = alpha * current(self.second_step_ratio) / new_scale
        step.trace.add_to(self.h, second * step.td_error)
        step.x.add_to(self.h, -second * expected)


class GTD2(TDC):
    """Gradient TD (Sutton et al. 2009), which descends the projected Bellman error.

        w += alpha ((h . x) x - gamma' (1 - lambda) (z . h) x')

    z, h and the hyperparameters are those of `TDC`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("gtd2").critic, offpac.parts.GTD2)
    True
    """

    def update(self, step: Step) -> None:
        self.move(step, step.x, step.x.dot(self.h), 1.0, 1.0)


class TDRC(TDC):
    """`TDC` with a regularised h (Ghiassian et al. 2020), which seldom needs eta tuned.

        h += eta alpha (delta z - (h . x) x - h)

    Shrinking every entry would cost d operations, so the true h is `h_scale[0]` times the table
    `h`. Its hyperparameters are those of `TDC`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("tdrc").critic, offpac.parts.TDRC)
    True
    """

    h_scale = Table("run", fill=1.0)

    def update(self, step: Step) -> None:
        alpha, scale = current(self.step_size), self.h_scale[0]
        kept = 1.0 - alpha * current(self.second_step_ratio)
        shrunk = scale * select(kept == 0, 1e-30, kept)
        self.move(step, step.trace, step.td_error, scale, shrunk)
        extreme = (abs(shrunk) < 1e-20) | (abs(shrunk) > 1e20)
        if any_lane(extreme):
            for j in range(len(self.h)):
                self.h[j] *= select(extreme, shrunk, 1.0)
        self.h_scale[0] = select(extreme, 1.0, shrunk)


class TreeBackup(StateCritic):
    """Tree backup (Precup, Sutton and Singh 2000), whose trace has no importance ratio.

        z = gamma lambda pi- z + x,    w += alpha rho delta z

    pi- is the target's probability of the previous action. Its hyperparameters are those of
    `StateCritic`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("tree-backup").critic, offpac.parts.TreeBackup)
    True
    """

    def decay(self, step: Step) -> float:
        return step.discount * current(self.trace_decay) * step.last_pi

    def update(self, step: Step) -> None:
        step.trace.add_to(self.weights, current(self.step_size) * step.rho * step.td_error)


class VTrace(TreeBackup):
    """V-trace (Espeholt et al. 2018), which cuts the importance ratio in the trace and the error.

        z = gamma lambda min(1, rho-) z + x,    w += alpha min(c, rho) delta z

    So it learns the values of the policy that is in proportion to min(c mu, pi), which lies between
    the behavior and the target. The error metrics still measure against the target's.

    Parameters
    ----------
    ratio_cap : float or Schedule, default 1
        c. With infinity, as in Ghiassian and Sutton (2021), it learns the target's values.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("v-trace").critic.ratio_cap
    1.0
    """

    limits: ClassVar = TreeBackup.limits | {"ratio_cap": (0, math.inf)}
    ratio_cap: float | Schedule = 1.0

    def decay(self, step: Step) -> float:
        return step.discount * current(self.trace_decay) * min(1.0, step.last_rho)

    def update(self, step: Step) -> None:
        ratio = min(step.rho, current(self.ratio_cap))
        step.trace.add_to(self.weights, current(self.step_size) * ratio * step.td_error)
