"""Behaviors: the policy mu that chooses the actions."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from offpac.algorithms.protocol import Behavior, Moment, Setting
from offpac.algorithms.rows import greedy
from offpac.arrays import Array, uniform_policy
from offpac.mdp.policies import as_policy

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


def mix_with_uniform(step: Moment, epsilon: float, policy: Array, out: Array) -> None:
    """out = epsilon / A + (1 - epsilon) policy."""
    share = epsilon / step.n_available
    for b in range(step.n_actions):
        out[b] = share * step.mask[b] + (1.0 - epsilon) * policy[b]


class Mixture(Behavior):
    """mu = epsilon / A + (1 - epsilon) softmax(inverse_temperature * theta[s])."""

    limits: ClassVar = {"epsilon": (0, 1), "inverse_temperature": (0, 1e300)}
    epsilon: Any = 0.1
    inverse_temperature: float = 0.1

    def probabilities(self, step: Moment, out: Array) -> None:
        mix_with_uniform(step, self.epsilon, step.tempered, out)


def policy_table(policy: Any, setting: Setting, name: str) -> Array:
    """The (S, A) table for None (uniform), one row that all states share, or a table."""
    if policy is None:
        return uniform_policy(setting.mask)
    kinds = ("action",) if np.ndim(policy) == 1 else ("state", "action")
    policy = setting._by_label(name, policy, *kinds)
    if np.shape(policy) == setting.mask.shape[1:]:
        policy = np.broadcast_to(policy, setting.mask.shape)
    return as_policy(policy, setting.mask, setting.mdp, name)


class Fixed(Behavior):
    """mu = policy[s], for a table or for one row that all states share. By default uniform."""

    policy: Any = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        return replace(self, policy=policy_table(self.policy, setting, "behavior.policy"))

    def probabilities(self, step: Moment, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = self.policy[step.state, b]


class OnPolicy(Behavior):
    """mu = pi."""

    def probabilities(self, step: Moment, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = step.pi[b]


class EpsilonGreedy(Behavior):
    """mu = epsilon / A + (1 - epsilon) greedy(q[s])."""

    limits: ClassVar = {"epsilon": (0, 1)}
    epsilon: Any = 0.1

    def probabilities(self, step: Moment, out: Array) -> None:
        greedy(step.q, step.mask, out)
        mix_with_uniform(step, self.epsilon, out, out)


def needs_on_policy(algorithm: "Algorithm", why: str) -> str | None:
    """The objection of a part that is right only if actions come from pi."""
    if isinstance(algorithm.behavior, OnPolicy):
        return None
    return f"{why}, so the behavior must be OnPolicy ('on-policy')"


def has_modes(algorithm: "Algorithm") -> bool:
    """Whether the behavior changes between episodes or restarts them, so that d_mu is unknown."""
    return any(hasattr(algorithm.behavior, hook) for hook in ("begin_episode", "wants_restart"))
