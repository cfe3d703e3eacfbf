"""Actors that learn from sampled transitions: the direction in which theta[s] moves."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.behaviors import Fixed, has_modes, needs_on_policy, policy_table
from offpac.algorithms.equations import best, clip, current, dot, larger, score
from offpac.algorithms.part import Decay, Schedule, Table, as_schedule
from offpac.algorithms.regularizers import SoftValues, needs_soft_values
from offpac.algorithms.roles import Actor
from offpac.algorithms.schedules import Harmonic
from offpac.algorithms.setting import Setting
from offpac.algorithms.step import Moment, Step
from offpac.algorithms.trace_roles import StateCritic, feature_source
from offpac.algorithms.usage import usage_of
from offpac.arrays import Array, greedy_policy, safe_log
from offpac.errors import InputError
from offpac.exact.certificate import name_states
from offpac.exact.graphs import mix_rows, reachable
from offpac.exact.tables import Tables
from offpac.jit.intrinsics import select
from offpac.mdp.policies import require_covered

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

SOFTMAX_ENTRIES = frozenset(
    (
        *("pi", "next_pi", "log_pi", "next_log_pi", "tempered", "rho"),
        *("value", "next_value", "td_error", "last_pi", "last_rho", "follow_on"),
    )
)


class _Clipping(Actor):
    """An actor that clips what it reads of q to [-C, C], where C is `q_bound`.

    By default C = (rmax + lambda log A) / (1 - gamma), where the second term is for soft values
    only. Nothing is clipped at discount 1, or where rmax is unknown.
    """

    limits: ClassVar = {"q_bound": (0, math.inf)}
    q_bound: float | Schedule | None = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        if self.q_bound is not None:
            return self
        if setting.reward_bound is None or setting.discount == 1:
            return replace(self, q_bound=math.inf)
        bound = setting.reward_bound
        if isinstance(algorithm.regularizer, SoftValues):
            weight = as_schedule(algorithm.regularizer.weight)
            scale = weight.scale if hasattr(weight, "scale") else weight.value(1.0)
            bound += scale * math.log(setting.mask.sum(1).max())
        return replace(self, q_bound=bound / (1 - setting.discount))


class OffPolicyGradient(_Clipping):
    """The actor of the paper's Algorithm 1, which corrects for the action but not for the state.

        direction = rho clip(q[s, a]) (e_a - pi)

    Parameters
    ----------
    q_bound : float or Schedule, optional
        The bound C of `clip`, which limits to [-C, C]; infinity turns it off. By default
        C = (rmax + lambda log A) / (1 - gamma), whose second term is for soft values only.
        By default nothing is clipped at discount 1, or where rmax is unknown.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"actor": offpac.parts.OffPolicyGradient(q_bound=5)})
    >>> algo.actor.q_bound
    5.0
    """

    def direction(self, step: Step, out: Array) -> None:
        score(step, step.rho * clip(step.q[step.action], current(self.q_bound)), out)


class SoftGradient(_Clipping):
    """The actor of the paper's Algorithm 2, which averages over the actions and so needs no rho.

        direction = pi (z - pi . z),  z = clip(q[s] - lambda log pi)

    The clip follows the authors' code; their prose suggests clipping q alone. The regularizer
    must be `SoftValues`.

    Parameters
    ----------
    q_bound : float or Schedule, optional
        The bound C of `clip`, which limits to [-C, C]; infinity turns it off. By default
        C = (rmax + lambda log A) / (1 - gamma), whose second term is for soft values only.
        By default nothing is clipped at discount 1, or where rmax is unknown.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("soft", {"actor": offpac.parts.SoftGradient(q_bound=5)})
    >>> algo.actor.q_bound
    5.0
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_soft_values(algorithm)

    def direction(self, step: Step, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = clip(step.q[b] - step.weight * step.log_pi[b], current(self.q_bound))
        mean = dot(step.pi, out)
        for b in range(step.n_actions):
            out[b] = step.pi[b] * (out[b] - mean)


class SampledSoftGradient(_Clipping):
    """`SoftGradient` with the sampled action in place of the average over all actions.

        direction = rho (clip(q[s, a]) - lambda log pi(a)) (e_a - pi)

    It is derived from a remark in the paper's Section 5. The regularizer must be `SoftValues`.

    Parameters
    ----------
    q_bound : float or Schedule, optional
        The bound C of `clip`, which limits to [-C, C]; infinity turns it off. By default
        C = (rmax + lambda log A) / (1 - gamma), whose second term is for soft values only.
        By default nothing is clipped at discount 1, or where rmax is unknown.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("soft-sampled").actor, offpac.parts.SampledSoftGradient)
    True
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_soft_values(algorithm)

    def direction(self, step: Step, out: Array) -> None:
        gain = (
            clip(step.q[step.action], current(self.q_bound))
            - step.weight * step.log_pi[step.action]
        )
        score(step, step.rho * gain, out)


class OnPolicyGradient(OffPolicyGradient):
    """The classical on-policy actor, derived from the paper's eq. 4.

        direction = clip(q[s, a]) (e_a - pi),  emphasis = gamma^k

    k counts steps from 0 in each episode. The behavior must be `OnPolicy`. Its hyperparameters
    are those of `OffPolicyGradient`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("on-policy").actor, offpac.parts.OnPolicyGradient)
    True
    """

    discounting = Table("run", fill=1.0)

    def objection(self, algorithm: "Algorithm") -> str | None:
        return needs_on_policy(algorithm, "gamma^k weights states rightly only along pi's own path")

    def emphasis(self, step: Step) -> float:
        return float(self.discounting[0])

    def begin_episode(self, step: Moment) -> None:
        self.discounting[0] = 1.0

    def update(self, step: Step) -> None:
        factor = self.discounting[0] * step.discount
        self.discounting[0] = select(factor > 1e-200, factor, 0.0)  # subnormal numbers are slow


class CorrectedGradient(OffPolicyGradient):
    """`OffPolicyGradient` with the state mismatch removed, derived from the paper's eq. 5.

        emphasis = (m(s) / sum m) / d_mu(s)

    m is the target policy's discounted occupancy, and d_mu is the behavior's stationary
    distribution. Both come from the model, so this is a baseline, and cannot learn from a log.

    Parameters
    ----------
    interval : int, default 100
        The number of steps between two computations of the ratio.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("corrected", {"actor": offpac.parts.CorrectedGradient(interval=10)})
    >>> algo.actor.interval
    10
    """

    interval: int = 100
    ratio = Table("state")

    def objection(self, algorithm: "Algorithm") -> str | None:
        if has_modes(algorithm):
            return "d_mu is known only for a behavior that has no episode modes and no restarts"
        return None

    def emphasis(self, step: Step) -> float:
        return float(self.ratio[step.state])

    def refresh(self, tables: Tables) -> dict[str, Array]:
        wanted = tables.occupancy / tables.occupancy.sum(-1, keepdims=True)
        sampled, needed = tables.behavior_distribution, (wanted != 0) & ~tables.mdp.terminal
        if tables.t == 0 and (missed := (needed & ~(sampled > 0)).any(0)).any():
            raise InputError(
                "The density ratio does not exist: in the long run the behavior never returns to "
                f"the states {name_states(tables.mdp, missed)}, which the target policy visits."
            )
        return {"ratio": np.where(needed, wanted / sampled, 0.0)}


class _Emphatic(Actor):
    """An actor that weights states by the follow-on trace, as far as `correction` says."""

    limits: ClassVar = _Clipping.limits | {"correction": (0, 1)}
    correction: float | Schedule = 1.0

    def emphasis(self, step: Step) -> float:
        return 1.0 + current(self.correction) * (step.follow_on - 1.0)


class EmphaticGradient(_Emphatic, OffPolicyGradient):
    """`OffPolicyGradient` with emphatic weights, which need no model.

        emphasis = 1 - c + c F

    F is `step.follow_on`. With c = 1 the mean step is the gradient of the target policy's value
    from the states that the behavior visits (Imani, Graves and White 2018).

    Parameters
    ----------
    correction : float or Schedule, default 1
        c.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("kl", {"actor": "emphatic-gradient"}).actor.correction
    1.0
    """


class ACE(_Emphatic):
    """The actor-critic with emphatic weightings (Imani, Graves and White 2018).

        direction = rho delta (e_a - pi),  emphasis = 1 - c + c F

    delta is the critic's TD error, and F is `step.follow_on`. With c = 0 it is the actor of
    Off-PAC (Degris, White and Sutton 2012).

    Parameters
    ----------
    correction : float or Schedule, default 1
        c.
    step_size : float or Schedule, default 0.005
        beta.
    init_scale : float, default 0
        As for `Actor`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("off-pac").actor.correction
    0.0
    """

    step_size: float | Schedule = Decay(scale=0.005)
    init_scale: float = 0.0

    def direction(self, step: Step, out: Array) -> None:
        score(step, step.rho * step.td_error, out)


class Natural(Actor):
    """Follows the natural gradient of a softmax, which needs no importance ratio.

        direction = q[s] - pi . q[s]

    Its hyperparameters are those of `Actor`.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("natural").actor, offpac.parts.Natural)
    True
    """

    def direction(self, step: Step, out: Array) -> None:
        value = dot(step.pi, step.q)
        for b in range(step.n_actions):
            out[b] = step.q[b] - value


class _Still(Actor):
    """An actor that takes no steps."""

    step_size: ClassVar[float] = 0.0  # type: ignore[misc]
    init_scale: ClassVar[float] = 0.0  # type: ignore[misc]

    def objection(self, algorithm: "Algorithm") -> str | None:
        if feature_source(self) is not None:
            return "it takes no steps, so it has no use for features"
        if algorithm.regularizer is None or isinstance(algorithm.regularizer, SoftValues):
            return None
        return "it takes no steps, so the regularizer would do nothing"


class Greedy(_Still):
    """For value-based methods: the target policy is greedy in q, and theta is unused.

    Tied actions share equally. The other parts must not read pi or rho.

    Examples
    --------
    >>> import offpac
    >>> isinstance(offpac.algorithm("q-learning").actor, offpac.parts.Greedy)
    True
    """

    def objection(self, algorithm: "Algorithm") -> str | None:
        if any(usage_of(part).step & SOFTMAX_ENTRIES for part in algorithm.parts.values()):
            return "it has no softmax policy, which the behavior or the critic reads"
        if isinstance(algorithm.critic, StateCritic):
            return "it needs action values, and the critic learns only state values"
        return super().objection(algorithm)

    def target_policy(self, theta: Array, q: Array, mask: Array) -> Array:
        return greedy_policy(q, mask)


def _visited(policy: Array, setting: Setting) -> Array:
    """(S,): the states that a policy can get to. With no model, that may be any."""
    mdp = setting.mdp
    if mdp is None:
        return np.ones(len(policy), bool)
    return reachable(mix_rows(mdp._continuation, policy), mdp.start > 0)


class Frozen(_Still):
    """A target policy that never changes, for prediction: only the critic learns.

    Parameters
    ----------
    policy : array_like, optional
        A table of shape (S, A), or one row that all states share. By default the problem's own
        target policy, if it has one, and else the softmax of the initial theta.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("sarsa", {"actor": offpac.parts.Frozen(policy=[0.2, 0.8])})
    >>> algo.actor.policy.tolist()
    [0.2, 0.8]
    """

    policy: ArrayLike | None = None

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        task = setting.prediction
        policy = task.policy if self.policy is None and task else self.policy
        if policy is None:
            return self
        table = policy_table(policy, setting, "actor.policy")
        if type(algorithm.behavior) is Fixed:
            followed = np.asarray(algorithm.behavior.prepare(setting, algorithm).policy)
            require_covered(table * _visited(followed, setting)[:, None], followed, setting.mdp)
        return replace(self, policy=table)

    def initial_theta(self) -> Array | None:
        if self.policy is None:
            return None
        policy = np.asarray(self.policy)
        return np.where(policy > 0, safe_log(policy), -1e4)  # exp(-1e4) is exactly 0


class ScaleFree(Actor):
    """The actor of `auto`, which needs no tuning to the scale of the rewards.

        theta[s] = (1 + n(s)) (m - max m) / (range of m)

    m is a running mean of q[s], and n(s) counts visits. A natural gradient step with entropy
    makes theta just such a mean, over the entropy's weight. Here that weight vanishes with the
    visits, and follows the scale of the rewards. Under the average reward, `Decisive` takes its
    place.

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

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> "ScaleFree":
        is_replaced = setting.average and type(self) is ScaleFree
        return Decisive(**self.settings()) if is_replaced else self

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


class Decisive(ScaleFree):
    """`ScaleFree`, but the policy that is scored and reported takes the likeliest actions only.

    In an endless run, the least chance of an action that leads into a trap makes the trap certain.
    So under the average reward no softmax policy may be any good.

    Examples
    --------
    >>> import offpac
    >>> offpac.train("access-control", steps=10, seeds=1).settings["actor"]
    'decisive'
    """

    def target_policy(self, theta: Array, q: Array, mask: Array) -> Array:
        return greedy_policy(theta, mask)
