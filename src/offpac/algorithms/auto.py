"""The parts of `auto`, which lies outside the paper's theorems. See docs/auto.md.

Saved learners name these parts, so a better `auto` gets new ones and these stay as they are.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from offpac.algorithms.behaviors import mix_with_uniform
from offpac.algorithms.protocol import Actor, Behavior, Moment, Schedule, Setting, Step, Table
from offpac.algorithms.rows import best, current, larger
from offpac.algorithms.trace_protocol import feature_source
from offpac.arrays import Array
from offpac.jit.intrinsics import select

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
        or 100 at discount 1.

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
        return replace(self, patience=min(max(round(horizon), 100), 1000))

    def value(self, n: float) -> float:
        patience = current(self.patience)
        return float(patience / (n + (patience - 1.0)))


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


class Restarting(Behavior):
    """A behavior of which some episodes explore, and that restarts so that no state can trap it."""

    limits: ClassVar = dict.fromkeys(("epsilon", "share", "rate", "restart", "g"), (0, 1))
    epsilon: float | Schedule = 0.2
    share: float = 0.5
    exploring = Table("run")
    if TYPE_CHECKING:  # each subclass lists it last
        restart: float | Schedule | None = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        usual = (1 - setting.discount) / 4 or 0.0025
        return replace(self, restart=usual if self.restart is None else self.restart)

    def begin_episode(self, step: Moment) -> None:
        self.exploring[0] = self.random(step, 0) < self.share

    def wants_restart(self, step: Step) -> bool:
        return self.random(step, 1) < current(self.restart)


class Explorer(Restarting):
    """Directed exploration, after Laroche and Tachet's Jekyll and Hyde: the behavior of `auto`.

    Some episodes follow pi. The others act greedily on a second, optimistic critic u, which is
    Q-learning on a reward for rarely tried actions:

        u[s, a] += rate * ((1 - g) bonus + g max u[s'] - u[s, a])

    Parameters
    ----------
    epsilon : float or Schedule, default 0.2
        The probability of acting uniformly, in both kinds of episode.
    share : float, default 0.5
        The share of episodes that explore.
    rate : float, default 0.2
        The step size of u.
    bonus : float or Schedule
        By default 1 / sqrt(n), where n counts the visits to (s, a).
    g : float or Schedule, optional
        The discount of u. By default gamma, clipped to [0.95, 0.99].
    restart : float or Schedule, optional
        The probability that a step restarts the episode, so that no state can trap a run. By
        default (1 - gamma) / 4, or 0.0025 at discount 1.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("auto", {"behavior": offpac.parts.Explorer(share=0.25)})
    >>> algo.behavior.share
    0.25
    """

    rate: float = 0.2
    bonus: float | Schedule = InverseRoot(clock="pair_visits")
    g: float | Schedule | None = None
    restart: float | Schedule | None = None
    novelty = Table("pair", fill=1.0)

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        g = min(max(setting.discount, 0.95), 0.99) if self.g is None else self.g
        return replace(super().prepare(setting, algorithm), g=g)

    def probabilities(self, step: Moment, out: Array) -> None:
        novelty = self.novelty[step.state]
        top, left = best(novelty, step.mask), self.exploring[0]
        for b in range(step.n_actions):  # of tied actions, the first takes all: each gets its turn
            taken = left * (step.mask[b] & (novelty[b] == top))
            out[b], left = taken + (1.0 - self.exploring[0]) * step.pi[b], left - taken
        mix_with_uniform(step, current(self.epsilon), out, out)

    def update(self, step: Step) -> None:
        following = self.novelty[step.next_state]
        ahead = select(step.terminated, 0.0, best(following, step.next_mask))
        g = current(self.g)
        target = (1.0 - g) * current(self.bonus) + g * ahead
        here = self.novelty[step.state]
        here[step.action] += self.rate * (target - here[step.action])


class ScaleFree(Actor):
    """The actor of `auto`, which needs no tuning to the scale of the rewards.

        theta[s] = (1 + n(s)) (m - max m) / (range of m)

    m is a running mean of q[s], and n(s) counts visits. A natural gradient step with entropy
    makes theta just such a mean, over the entropy's weight. Here that weight vanishes with the
    visits, and follows the scale of the rewards.

    Parameters
    ----------
    rate : float or Schedule
        The step size of m. By default 3 / (n(s) + 2).
    init_scale : float, default 0
        As for `Actor`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("auto").actor, offpac.parts.ScaleFree)
    True
    """

    step_size: ClassVar[float] = 1.0  # type: ignore[misc]
    init_scale: float = 0.0
    rate: float | Schedule = Harmonic(patience=3, clock="state_visits")
    mean = Table("pair")

    def objection(self, algorithm: "Algorithm") -> str | None:
        if feature_source(self) is not None:
            return "it sets each state's logits outright, so it cannot have features"
        return None

    def averaged(self, step: Step, out: Array) -> None:
        mean = self.mean[step.state]
        for b in range(step.n_actions):
            out[b] = mean[b] + current(self.rate) * (step.q[b] - mean[b])

    def direction(self, step: Step, out: Array) -> None:
        self.averaged(step, out)
        top, spread = best(out, step.mask), 1e-280
        for b in range(step.n_actions):
            spread = larger(spread, select(step.mask[b], top - out[b], 0.0))
        sharpness = (1.0 + step.state_visits) / spread
        for b in range(step.n_actions):
            out[b] = sharpness * (out[b] - top) - step.theta[b]

    def update(self, step: Step) -> None:
        self.averaged(step, self.mean[step.state])
