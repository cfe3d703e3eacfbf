"""The actor of `learned-ratio`: the paper's eq. 5, with a density ratio learned from samples."""

from typing import ClassVar

from offpac.algorithms.actors import OffPolicyGradient
from offpac.algorithms.equations import current
from offpac.algorithms.part import Decay, Schedule, Table
from offpac.algorithms.schedules import Harmonic
from offpac.algorithms.step import Step


class LearnedRatioGradient(OffPolicyGradient):
    """`CorrectedGradient` without a model: the density ratio is learned by a TD rule run backward.

        u[s] += ratio_step_size * (p0(s) n + inflow - u[s]),    emphasis = u[s] / mean u

    u estimates m / d_mu, from the balance m = p0 + m G_pi, as in COP-TD (Hallak and Mannor 2017)
    with a discount. The inflow is gamma rho u of each transition into s since its last visit, which
    was n steps ago. n is 1 / d_mu(s) on average, and the mean of u over the steps is the sum of m.

    p0 is the share of the episodes so far that began in each state. So a run of one endless
    episode learns the ratio for the state that it began in.

    Parameters
    ----------
    ratio_step_size : float or Schedule
        The step size of u. By default 1 / sqrt(k), at the state's kth visit.
    mean_step_size : float or Schedule
        That of the running mean of u. By default 10 / (t + 9).

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("learned-ratio", {"actor.ratio_step_size": 0.01}).actor.ratio_step_size
    0.01
    """

    limits: ClassVar = OffPolicyGradient.limits | {
        "ratio_step_size": (0, 1),
        "mean_step_size": (0, 1),
    }
    ratio_step_size: float | Schedule = Decay(exponent=0.5, clock="state_visits")
    mean_step_size: float | Schedule = Harmonic(patience=10)
    u = Table("state", fill=1.0)
    mean_u = Table("run", fill=1.0)
    inflow = Table("state")
    last_visit = Table("state")
    starts = Table("state")
    episodes = Table("run")

    def emphasis(self, step: Step) -> float:
        return float(self.u[step.state] / self.mean_u[0])

    def update(self, step: Step) -> None:
        s = step.state
        self.starts[s] += step.episode_step == 0
        self.episodes[0] += step.episode_step == 0
        started = self.starts[s] / self.episodes[0] * (step.t - self.last_visit[s])
        self.u[s] += current(self.ratio_step_size) * (started + self.inflow[s] - self.u[s])
        self.mean_u[0] += current(self.mean_step_size) * (self.u[s] - self.mean_u[0])
        self.inflow[s], self.last_visit[s] = 0.0, step.t
        self.inflow[step.next_state] += step.next_discount * step.rho * self.u[s]
