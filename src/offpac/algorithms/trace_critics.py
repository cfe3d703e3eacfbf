"""Critics that learn action values with a trace, or along a direction of their own."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from offpac.algorithms.critics import ExpectedSarsa, QLearning, Sarsa
from offpac.algorithms.equations import best, current, score
from offpac.algorithms.part import Decay, Schedule, Table
from offpac.algorithms.setting import Setting
from offpac.algorithms.step import Step
from offpac.algorithms.trace_roles import TraceCritic, feature_source
from offpac.arrays import Array

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Retrace(TraceCritic):
    """Retrace(lambda) (Munos et al. 2016): `ExpectedSarsa` with a trace that is safe off-policy.

        target = r + gamma pi' . q[s'],    decay = gamma lambda min(1, rho)

    Parameters
    ----------
    trace_decay : float or Schedule, default 0.9
        lambda. At 0 it is `ExpectedSarsa`.
    init_scale : float, default 1
        As for `Critic`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("retrace").critic.trace_decay
    0.9
    """

    trace_decay: float | Schedule = 0.9
    init_scale: float = 1.0
    target = ExpectedSarsa.target

    def decay(self, step: Step) -> float:
        return step.discount * current(self.trace_decay) * min(1.0, step.rho)


class SarsaLambda(TraceCritic):
    """SARSA(lambda) (Rummery and Niranjan 1994): `Sarsa` with an accumulating trace.

        target = r + gamma q[s', a'],    decay = gamma lambda

    Parameters
    ----------
    trace_decay : float or Schedule, default 0.9
        lambda. At 0 it is `Sarsa`.
    step_size : float or Schedule
        alpha. By default 10 / sqrt(t + 10,000), since longer returns are noisier.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("sarsa-lambda", {"critic.trace_decay": 0.5}).critic.trace_decay
    0.5
    """

    trace_decay: float | Schedule = 0.9
    step_size: float | Schedule = Decay(scale=10, exponent=0.5, offset=10_000)
    target = Sarsa.target
    objection = Sarsa.objection


class WatkinsQ(TraceCritic):
    """Watkins's (1989) Q(lambda), which is `Retrace` for a greedy target policy.

        target = r + gamma max q[s'],    decay = gamma lambda if a is greedy, and else 0

    Its hyperparameters are those of `TraceCritic`.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("q-learning", {"critic": offpac.parts.WatkinsQ(trace_decay=0.9)})
    """

    target = QLearning.target

    def decay(self, step: Step) -> float:
        is_greedy: bool = step.q[step.action] == best(step.q, step.mask)
        return step.discount * current(self.trace_decay) * is_greedy


class Compatible(TraceCritic):
    """Fits the advantage with the actor's compatible features (Sutton et al. 2000).

        psi = y (e_a - pi),    u += alpha rho (delta - u . psi) psi,    q[s] = y . u

    y are the actor's features, and delta is the TD error of a table of state values that it also
    learns. At rest, u is the least-squares fit under d_mu pi. The mean step of the paper's first
    actor is then what it would be with exact values, however few the features. q is the advantage
    plus a number for each state, and is no estimate of the return.

    Parameters
    ----------
    step_size : float or Schedule, default 0.02
        alpha, for both u and the state values.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"critic": "compatible", "actor.features": "random:4"})
    """

    trace_decay: ClassVar[float] = 0.0  # type: ignore[misc]
    step_size: float | Schedule = Decay(scale=0.02)
    values = Table("state")

    def objection(self, algorithm: "Algorithm") -> str | None:
        if algorithm.actor.groups is not None:
            return "it needs the actor's features, so give those in place of actor.groups"
        if algorithm.regularizer is not None and algorithm.actor_reads("log_pi"):
            return "it learns plain advantages, and this actor needs soft values"
        return None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        return replace(self, features=feature_source(algorithm.actor))

    def error(self, step: Step) -> float:
        ahead: float = step.next_discount * self.values[step.next_state] - self.values[step.state]
        return step.reward + ahead

    def target(self, step: Step) -> float:
        return self.error(step) + step.value

    def direction(self, step: Step, out: Array) -> None:
        score(step, step.rho, out)

    def update(self, step: Step) -> None:
        self.values[step.state] += current(self.step_size) * step.rho * self.error(step)
