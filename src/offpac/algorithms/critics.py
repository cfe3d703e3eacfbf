"""Critics: the target that q[s, a] moves toward.

A new critic goes here, as a subclass of `Critic` with a `target` hook. That alone gives it a name
in settings: `ExpectedSarsa` is "expected-sarsa". Export it in `offpac/parts.py`, and if it
deserves a named algorithm, add a recipe to `presets.py`.
"""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from offpac.algorithms.actors import Greedy
from offpac.algorithms.behaviors import has_modes, needs_on_policy
from offpac.algorithms.equations import best, dot
from offpac.algorithms.part import as_schedule
from offpac.algorithms.regularizers import SoftValues, needs_soft_values
from offpac.algorithms.roles import Critic
from offpac.algorithms.step import Step
from offpac.algorithms.trace_roles import feature_source
from offpac.arrays import Array
from offpac.exact.tables import Tables

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class ExpectedSarsa(Critic):
    """Learns the target policy's values from any behavior: the critic of the paper's Algorithm 1.

        target = r + gamma pi' . q[s']

    Its hyperparameters are those of `Critic`.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"critic": offpac.parts.ExpectedSarsa(init_scale=0)})
    >>> algo.critic.init_scale
    0.0
    """

    def target(self, step: Step) -> float:
        return step.reward + step.next_discount * dot(step.next_pi, step.next_q)


class SoftExpectedSarsa(Critic):
    """Learns values that count future entropy as reward: the critic of the paper's Algorithm 2.

        target = r + gamma (pi' . q[s'] + lambda H(pi'))

    The regularizer must be `SoftValues`. Its hyperparameters are those of `Critic`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("soft").critic, offpac.parts.SoftExpectedSarsa)
    True
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_soft_values(algorithm)

    def target(self, step: Step) -> float:
        entropy = -dot(step.next_pi, step.next_log_pi)
        value = dot(step.next_pi, step.next_q) + step.weight * entropy
        return step.reward + step.next_discount * value


class Sarsa(Critic):
    """Learns the values of the policy that acts, from the action a' that it takes next.

        target = r + gamma q[s', a']

    The behavior must be `OnPolicy`, or else the actor `Greedy`, which makes it SARSA for control.
    Its hyperparameters are those of `Critic`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("on-policy").critic, offpac.parts.Sarsa)
    True
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        if isinstance(algorithm.actor, Greedy) and not has_modes(algorithm):
            return None
        return needs_on_policy(algorithm, "it learns the values of the policy that acts")

    def target(self, step: Step) -> float:
        following: float = step.next_q[step.next_action]
        return step.reward + step.next_discount * following


class QLearning(Critic):
    """Learns the optimal values, whatever the behavior and the target policy.

        target = r + gamma max q[s']

    The maximum is over the available actions. Its hyperparameters are those of `Critic`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("q-learning").critic, offpac.parts.QLearning)
    True
    """

    def target(self, step: Step) -> float:
        return step.reward + step.next_discount * best(step.next_q, step.next_mask)


class Exact(Critic):
    """Takes q from the model, to show what an actor does with a critic that makes no errors.

    q becomes the current policy's exact values, or with `SoftValues` its soft ones.

    Parameters
    ----------
    interval : int, default 100
        The number of steps between two evaluations.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"critic": offpac.parts.Exact(interval=10)})
    >>> algo.critic.interval
    10
    """

    step_size: ClassVar[float] = 0.0  # type: ignore[misc]
    init_scale: ClassVar[float] = 0.0  # type: ignore[misc]
    interval: int = 100

    def objection(self, algorithm: "Algorithm") -> str | None:
        if feature_source(self) is not None:
            return "it takes its values from the model, so it has no use for features"
        regularizer = algorithm.regularizer
        if isinstance(regularizer, SoftValues) and as_schedule(regularizer.weight).clock != "steps":
            return "exact soft values need one weight for all states, so its clock must be 'steps'"
        return None

    def refresh(self, tables: Tables) -> dict[str, Array]:
        return {"q": np.where(tables.mdp.mask, tables.exact_q, 0.0)}
