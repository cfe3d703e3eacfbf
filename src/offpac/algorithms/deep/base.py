"""`Deep`: what algorithms with networks share, and the `Batch` that their losses are given."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from offpac.algorithms.deep.groups import Acting, Improving, Regularizing, Replaying, Valuing
from offpac.algorithms.deep.libraries import Tree, jax, jnp, optax
from offpac.algorithms.deep.network import Network
from offpac.algorithms.part import Part
from offpac.algorithms.roles import Regularizer
from offpac.algorithms.setting import Setting, require_criterion
from offpac.algorithms.whole import Whole
from offpac.errors import InputError

_Part = TypeVar("_Part", bound=Part)


class Batch(NamedTuple):
    """n replayed transitions, as JAX arrays. The `loss` of an algorithm with networks receives it.

    Attributes
    ----------
    state, action, next_state : (n,)
        Their positions. After termination, `next_state` is some state, which means nothing.
    reward : (n,)
        r, divided by the algorithm's `reward_scale`.
    next_discount : (n,)
        0 if the episode terminated, else the discount. A restart is no termination.
    mask, next_mask : (n, A)
        True for each available action. Every row has at least one.
    weight : (n,)
        How much the state counts for the actor: 1, unless `actor.weights` is "exact".
    key
        A fresh JAX random key.
    reward_range : (2, 2)
        The problem's least and greatest reward, of steps that end an episode and of the others.
    horizon
        1 / (1 - discount).

    Examples
    --------
    >>> from offpac.parts import Batch
    >>> def target(batch: Batch, next_value):
    ...     return batch.reward + batch.next_discount * next_value
    """

    state: jax.Array
    action: jax.Array
    reward: jax.Array
    next_state: jax.Array
    next_discount: jax.Array
    mask: jax.Array
    next_mask: jax.Array
    weight: jax.Array
    key: jax.Array
    reward_range: jax.Array
    horizon: jax.Array

    def bounded(self, value: jax.Array, bonus: float | jax.Array = 0.0) -> jax.Array:
        """Clipped to the values that a policy can have, if each step may also earn up to `bonus`.

        The bounds are the reward of ending at once, and that of going on for ever.
        """
        ending, going = self.reward_range + jnp.stack([0, bonus])
        endless = jnp.where(going == 0, 0, going * self.horizon)
        least, most = jnp.minimum(ending, endless)[0], jnp.maximum(ending, endless)[1]
        return jnp.clip(value, least, most)

    def taken(self, table: jax.Array) -> jax.Array:
        """The entry of each row of an (n, A) table for the action that was taken."""
        return jnp.where(self.action[:, None] == jnp.arange(table.shape[1]), table, 0).sum(1)


def changed(part: _Part, **values: object) -> _Part:
    """A copy with other settings, unchecked, so that they may be JAX's."""
    other = copy.copy(part)
    vars(other).update(values)
    return other


class Deep(Whole, named=False):
    """An algorithm that learns networks from replay. A subclass defines `init`, `act` and `loss`.

    JAX traces the methods. In them, each float setting is a JAX number, and a schedule is its
    current value. `params` has an entry for each network, which learns at the `step_size` of the
    group of settings with that name. `slow` is the slow copy of `params`.
    """

    regularized_by: ClassVar[type[Regularizer] | None] = None  # what metrics take lambda to weigh
    limits: ClassVar = {"reward_scale": (1e-300, 1e300)}
    network: Network = Network()
    behavior: Acting = Acting()
    replay: Replaying = Replaying()
    critic: Valuing = Valuing()
    reward_scale: float | None = None

    if TYPE_CHECKING:

        def init(self, key: jax.Array, n_actions: int) -> dict[str, Tree]: ...
        def act(self, params: Tree, states: jax.Array, mask: jax.Array) -> jax.Array: ...
        def loss(self, params: Tree, slow: Tree, batch: Batch) -> jax.Array: ...

    def values(self, params: Tree, states: jax.Array) -> jax.Array:
        """The critic's (n, A) action values, in units of `reward_scale`."""
        return self.network.outputs(params["critic"], states)

    def optimizer(self) -> optax.GradientTransformation:
        """What turns a network's gradient into a direction, before the step size."""
        return optax.scale_by_adam()

    def prepared(self, setting: Setting) -> Self:
        """With its defaults filled in. Rewards count in units of the largest expected one."""
        name = self.name or type(self).__name__
        if setting.mdp is None:
            raise needs_model(name)
        require_criterion(name, setting, learns_average=False)
        largest = float(np.abs(setting.mdp.expected_reward).max()) or 1.0
        return replace(super().prepared(setting), reward_scale=self.reward_scale or largest)


class DeepActorCritic(Deep, named=False):
    """One with a second network, whose softmax is the policy. Otherwise the policy is greedy."""

    actor: Improving = Improving()
    regularizer: Regularizing = Regularizing()

    @property
    def actor_network(self) -> Network:
        """`network`, with the actor's own `hidden` and `observations` if it has them."""
        own = {name: vars(self.actor)[name] for name in ("hidden", "observations")}
        return changed(self.network, **{k: v for k, v in own.items() if v is not None})

    @property
    def weight(self) -> jax.Array:
        """lambda, in a method."""
        return jnp.asarray(self.regularizer.weight)

    def logits(self, params: Tree, states: jax.Array) -> jax.Array:
        """The actor's (n, A) logits."""
        return self.actor_network.outputs(params["actor"], states)

    def policy(
        self, params: Tree, states: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """pi and log pi. Both are 0 for an action that is not available."""
        logs = jax.nn.log_softmax(jnp.where(mask, self.logits(params, states), -jnp.inf))
        return jnp.exp(logs), jnp.where(mask, logs, 0)


def needs_model(name: str) -> InputError:
    return InputError(
        f"{name!r} has networks, which learn only from a model, in `train` or a sweep. A live "
        "environment, a Learner or a log needs another algorithm, such as 'auto'."
    )
