"""The algorithm of `deep-kl`."""

from __future__ import annotations

from offpac.algorithms.deep.base import Batch, DeepActorCritic
from offpac.algorithms.deep.libraries import Tree, jax
from offpac.algorithms.regularizers import KL


class DeepKL(DeepActorCritic):
    """The paper's Algorithm 1, with networks and replay.

        critic: descends (q(s, a) - r - gamma clip(pi' . slow_q(s')))^2
        actor:  climbs pi . q(s) + lambda mean(log pi)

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
    >>> offpac.algorithm("deep-kl", {"actor.weights": "exact"}).actor.weights
    'exact'
    """

    regularized_by = KL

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
        next_pi, _ = self.policy(jax.lax.stop_gradient(params), batch.next_state, batch.next_mask)
        ahead = batch.bounded((next_pi * self.values(slow, batch.next_state)).sum(1))
        q = self.values(params, batch.state)
        error = batch.taken(q) - (batch.reward + batch.next_discount * ahead)
        return (error**2).mean() + self.actor_loss(params, jax.lax.stop_gradient(q), batch)

    def actor_loss(self, params: Tree, q: jax.Array, batch: Batch) -> jax.Array:
        """The actor's share of the loss, given the critic's (n, A) values."""
        pi, log_pi = self.policy(params, batch.state, batch.mask)
        worth = (pi * q).sum(1) + self.weight * log_pi.sum(1) / batch.mask.sum(1)
        return -(batch.weight * worth).mean()
