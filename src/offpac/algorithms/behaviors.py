"""Behaviors: the policy mu that chooses the actions."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.equations import best, current, greedy
from offpac.algorithms.part import Schedule, Table
from offpac.algorithms.roles import Behavior
from offpac.algorithms.schedules import InverseRoot
from offpac.algorithms.setting import Setting
from offpac.algorithms.step import Moment, Step
from offpac.arrays import Array, uniform_policy
from offpac.jit.intrinsics import select
from offpac.mdp.policies import as_policy

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


def mix_with_uniform(step: Moment, epsilon: float, policy: Array, out: Array) -> None:
    """out = epsilon / A + (1 - epsilon) policy."""
    share = epsilon / step.n_available
    for b in range(step.n_actions):
        out[b] = share * step.mask[b] + (1.0 - epsilon) * policy[b]


class Mixture(Behavior):
    """The paper's behavior: a flattened copy of the target policy, mixed with a uniform one.

        mu = epsilon / A + (1 - epsilon) softmax(inverse_temperature * theta[s])

    Parameters
    ----------
    epsilon : float or Schedule, default 0.1
        The probability of acting uniformly.
    inverse_temperature : float, default 0.1
        0 ignores theta, and 1 follows the target policy.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"behavior": offpac.parts.Mixture(epsilon=0.3)})
    >>> algo.behavior.epsilon
    0.3
    """

    limits: ClassVar = {"epsilon": (0, 1), "inverse_temperature": (0, 1e300)}
    epsilon: float | Schedule = 0.1
    inverse_temperature: float = 0.1

    def probabilities(self, step: Moment, out: Array) -> None:
        mix_with_uniform(step, current(self.epsilon), step.tempered, out)


def policy_table(policy: ArrayLike | None, setting: Setting, name: str) -> Array:
    """The (S, A) table for None, which is uniform, or for any form that a policy may have."""
    if policy is None:
        return uniform_policy(setting.mask)
    if setting._box and np.ndim(policy) == 1:  # there are no states whose actions it could list
        policy = np.tile(setting._by_label(name, policy, "action"), (len(setting.mask), 1))
    labels = setting._labels() if setting._labels else None
    return as_policy(policy, setting.mask, setting.mdp, name, shared=True, labels=labels)


class Fixed(Behavior):
    """A behavior that never changes, such as the policy that wrote a log.

        mu = policy[s]

    Parameters
    ----------
    policy : array_like, optional
        A table of shape (S, A), or one row that all states share. By default the problem's own
        behavior, if it has one, and else uniform.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"behavior": offpac.parts.Fixed(policy=[0.2, 0.8])})
    >>> algo.behavior.policy.tolist()
    [0.2, 0.8]
    """

    policy: ArrayLike | None = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        task = setting.prediction
        policy = task.behavior if self.policy is None and task else self.policy
        return replace(self, policy=policy_table(policy, setting, "behavior.policy"))

    def probabilities(self, step: Moment, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = self.policy[step.state, b]  # type: ignore[index]


class FixedAmongAvailable(Fixed, named=False):
    """Stands in for `Fixed` where the available actions show only as states are met.

    mu = policy[s], given that the action is available. If it favours none of those, uniform.

    """

    def probabilities(self, step: Moment, out: Array) -> None:
        total = 0.0
        for b in range(step.n_actions):
            out[b] = self.policy[step.state, b] * step.mask[b]  # type: ignore[index]
            total += out[b]
        if step.n_available < step.n_actions:  # only a live run, which has one lane, gets here
            whole = select(total > 0, total, 1.0 * step.n_available)
            for b in range(step.n_actions):
                out[b] = select(total > 0, out[b], 1.0 * step.mask[b]) / whole


class OnPolicy(Behavior):
    """Acts by the target policy itself, so that every importance ratio is 1.

        mu = pi

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("on-policy").behavior, offpac.parts.OnPolicy)
    True
    """

    def probabilities(self, step: Moment, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = step.pi[b]


class EpsilonGreedy(Behavior):
    """Mostly takes the action that the critic values most. Tied actions share equally.

        mu = epsilon / A + (1 - epsilon) greedy(q[s])

    Parameters
    ----------
    epsilon : float or Schedule, default 0.1
        The probability of acting uniformly.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"behavior": offpac.parts.EpsilonGreedy(epsilon=0.2)})
    >>> algo.behavior.epsilon
    0.2
    """

    limits: ClassVar = {"epsilon": (0, 1)}
    epsilon: float | Schedule = 0.1

    def probabilities(self, step: Moment, out: Array) -> None:
        greedy(step.q, step.mask, out)
        mix_with_uniform(step, current(self.epsilon), out, out)


def usual_restart(setting: Setting) -> float:
    """The chance of a restart at each step, which lets an episode last about four horizons."""
    return (1 - setting.discount) / 4 or 0.0025


class Explorer(Behavior):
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

    limits: ClassVar = dict.fromkeys(("epsilon", "share", "rate", "restart", "g"), (0, 1))
    epsilon: float | Schedule = 0.2
    share: float = 0.5
    rate: float = 0.2
    bonus: float | Schedule = InverseRoot(clock="pair_visits")
    g: float | Schedule | None = None
    restart: float | Schedule | None = None
    exploring = Table("run")
    novelty = Table("pair", fill=1.0)

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        g = min(max(setting.discount, 0.95), 0.99) if self.g is None else self.g
        restart = usual_restart(setting) if self.restart is None else self.restart
        return replace(self, g=g, restart=restart)

    def begin_episode(self, step: Moment) -> None:
        self.exploring[0] = self.random(step, 0) < self.share

    def wants_restart(self, step: Step) -> bool:
        return self.random(step, 1) < current(self.restart)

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


def needs_on_policy(algorithm: "Algorithm", why: str) -> str | None:
    """The objection of a part that is right only if actions come from pi."""
    if isinstance(algorithm.behavior, OnPolicy):
        return None
    return f"{why}, so the behavior must be OnPolicy ('on-policy')"


def has_modes(algorithm: "Algorithm") -> bool:
    """Whether the behavior changes between episodes or restarts them, so that d_mu is unknown."""
    return any(hasattr(algorithm.behavior, hook) for hook in ("begin_episode", "wants_restart"))
