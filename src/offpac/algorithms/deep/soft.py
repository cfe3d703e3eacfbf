"""The algorithm of `deep-soft`."""

from __future__ import annotations

import math

from offpac.algorithms.deep.base import Batch, DeepActorCritic
from offpac.algorithms.deep.libraries import Tree, jax
from offpac.algorithms.regularizers import SoftValues


class DeepSoft(DeepActorCritic):
    """The paper's Algorithm 2, with networks and replay, which makes it discrete soft actor-critic.

        critic: descends (q(s, a) - r - gamma clip(pi' . (slow_q(s') - lambda log pi')))^2
        actor:  climbs pi . (q(s) - lambda log pi)

    The clip is to the values that the rewards allow, which stops overestimates from feeding on
    themselves. By default the actor weighs states as the buffer does, and corrects no mismatch.

    Parameters
    ----------
    network : Network
        The critic's, and the actor's unless `actor.hidden` or `actor.observations` is set.
    behavior, replay, critic, actor, regularizer : Part
        Groups of settings, such as `actor.step_size`, `actor.weights` and `regularizer.weight`.
    reward_scale : float, optional
        The unit of rewards and of lambda. By default the largest size of an expected reward.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("deep-soft", {"actor.weights": "exact"}).actor.weights
    'exact'
    """

    regularized_by = SoftValues

    def init(self, key: jax.Array, n_actions: int) -> dict[str, Tree]:
        """One run's first parameters."""
        first, second = jax.random.split(key)
        critic = self.network.create(first, n_actions)
        return {"critic": critic, "actor": self.actor_network.create(second, n_actions)}

    def act(self, params: Tree, states: jax.Array, mask: jax.Array) -> jax.Array:
        """The (n, A) chances of the actions, before `behavior.epsilon` is mixed in."""
        return self.policy(params, states, mask)[0]

    def loss(self, params: Tree, slow: Tree, batch: Batch) -> jax.Array:
        """What an update descends, by `params`."""
        fixed = jax.lax.stop_gradient(params)
        next_pi, next_log_pi = self.policy(fixed, batch.next_state, batch.next_mask)
        ahead = (next_pi * (self.values(slow, batch.next_state) - self.weight * next_log_pi)).sum(1)
        ahead = batch.bounded(ahead, bonus=self.weight * math.log(batch.mask.shape[1]))
        q = self.values(params, batch.state)
        error = batch.taken(q) - (batch.reward + batch.next_discount * ahead)
        return (error**2).mean() + self.actor_loss(params, jax.lax.stop_gradient(q), batch)

    def actor_loss(self, params: Tree, q: jax.Array, batch: Batch) -> jax.Array:
        """The actor's share of the loss, given the critic's (n, A) values."""
        pi, log_pi = self.policy(params, batch.state, batch.mask)
        worth = (pi * (q - self.weight * log_pi)).sum(1)
        return -(batch.weight * worth).mean()
