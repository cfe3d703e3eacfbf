"""The parts of `auto`, which lies outside the paper's theorems. See docs/auto.md.

Saved learners name these parts, so a better `auto` gets new ones and these stay as they are.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from offpac.algorithms.behaviors import mix_with_uniform
from offpac.algorithms.protocol import Actor, Behavior, Moment, Schedule, Setting, Step, Table
from offpac.algorithms.rows import best, larger
from offpac.arrays import Array
from offpac.jit.intrinsics import row, select

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Harmonic(Schedule):
    """patience / (n + patience - 1): a running mean that favours its last 1 / patience part.

    The default suits a critic, which must forget its own early targets faster than the discount
    hands them on: 1 / (1 - gamma) clipped to [100, 1000], or 100 at discount 1.
    """

    limits: ClassVar = {"patience": (1, 1e300)}
    patience: Any = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        if self.patience is not None:
            return self
        horizon = 1 / (1 - setting.discount) if setting.discount < 1 else 0
        return replace(self, patience=min(max(round(horizon), 100), 1000))

    def value(self, n: float) -> float:
        return float(self.patience / (n + (self.patience - 1.0)))


class InverseRoot(Schedule):
    """1 / sqrt(n), which is several times cheaper than the same `Decay`."""

    def value(self, n: float) -> float:
        return 1.0 / math.sqrt(n)


class Explorer(Behavior):
    """Directed exploration, after Laroche and Tachet's Jekyll and Hyde.

    A `share` of the episodes act greedily on a second, optimistic critic, which is Q-learning on
    the reward (1 - g) / sqrt(n(s, a)) at discount g. The others follow pi. Both take a uniform
    action with probability `epsilon`. Each step restarts the episode with probability `restart`,
    so that no state can trap a run.

    By default g is gamma clipped to [0.95, 0.99], and `restart` is (1 - gamma) / 4, or 0.0025
    at discount 1.
    """

    limits: ClassVar = dict.fromkeys(("epsilon", "share", "rate", "restart", "g"), (0, 1))
    epsilon: Any = 0.2
    share: float = 0.5
    rate: float = 0.2
    bonus: Any = InverseRoot(clock="pair_visits")
    g: Any = None
    restart: Any = None
    exploring = Table("run")
    novelty = Table("pair", fill=1.0)

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        gamma = setting.discount
        defaults = {"g": min(max(gamma, 0.95), 0.99), "restart": (1 - gamma) / 4 or 0.0025}
        changes: Any = {k: v for k, v in defaults.items() if getattr(self, k) is None}
        return replace(self, **changes)

    def begin_episode(self, step: Moment) -> None:
        self.exploring[0] = self.random(step, 0) < self.share

    def probabilities(self, step: Moment, out: Array) -> None:
        novelty = row(self.novelty, step.state, step.n_actions)
        top, left = best(novelty, step.mask), self.exploring[0]
        for b in range(step.n_actions):  # of tied actions, the first takes all: each gets its turn
            taken = left * (step.mask[b] & (novelty[b] == top))
            out[b], left = taken + (1.0 - self.exploring[0]) * step.pi[b], left - taken
        mix_with_uniform(step, self.epsilon, out, out)

    def wants_restart(self, step: Step) -> bool:
        return bool(self.random(step, 1) < self.restart)

    def update(self, step: Step) -> None:
        following = row(self.novelty, step.next_state, step.n_actions)
        ahead = select(step.terminated, 0.0, best(following, step.next_mask))
        target = (1.0 - self.g) * self.bonus + self.g * ahead
        here = row(self.novelty, step.state, step.n_actions)
        here[step.action] += self.rate * (target - here[step.action])


class ScaleFree(Actor):
    """theta[s] = (1 + n(s)) (m - max m) / (range of m), where m is a running mean of q[s].

    A natural gradient step with entropy makes theta just such a mean, over the entropy's weight.
    Here that weight vanishes with the visits, and follows the scale of the rewards.
    """

    step_size: ClassVar[float] = 1.0  # type: ignore[misc]
    init_scale: float = 0.0
    rate: Any = Harmonic(patience=3, clock="state_visits")
    mean = Table("pair")

    def averaged(self, step: Step, out: Array) -> None:
        mean = row(self.mean, step.state, step.n_actions)
        for b in range(step.n_actions):
            out[b] = mean[b] + self.rate * (step.q[b] - mean[b])

    def direction(self, step: Step, out: Array) -> None:
        self.averaged(step, out)
        top, spread = best(out, step.mask), 1e-280
        for b in range(step.n_actions):
            spread = larger(spread, select(step.mask[b], top - out[b], 0.0))
        sharpness = (1.0 + step.state_visits) / spread
        for b in range(step.n_actions):
            out[b] = sharpness * (out[b] - top) - step.theta[b]

    def update(self, step: Step) -> None:
        self.averaged(step, row(self.mean, step.state, step.n_actions))
