"""The algorithm of `dqn`."""

from __future__ import annotations

from offpac.algorithms.deep.base import Batch, Deep
from offpac.algorithms.deep.libraries import Tree, jax, jnp


class DQN(Deep):
    """Deep Q-learning (Mnih et al. 2015), with a slow copy of the critic in the target.

        loss = (q(s, a) - r - gamma max slow_q(s'))^2

    The policy is greedy. The error is squared, since Huber's loss does not fit the mean where
    outcomes are random.

    Parameters
    ----------
    network : Network
        The critic's.
    behavior, replay, critic : Part
        Groups of settings, such as `behavior.epsilon`, `replay.batch` and `critic.step_size`.
    reward_scale : float, optional
        The unit in which rewards are learned. By default the largest size of an expected reward.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("dqn", {"replay.batch": 64}).replay.batch
    64
    """

    def init(self, key: jax.Array, n_actions: int) -> dict[str, Tree]:
        """One run's first parameters."""
        return {"critic": self.network.create(key, n_actions)}

    def act(self, params: Tree, states: jax.Array, mask: jax.Array) -> jax.Array:
        """The (n, A) chances of the actions, before `behavior.epsilon` is mixed in."""
        q = jnp.where(mask, self.values(params, states), -jnp.inf)
        best = q == q.max(1, keepdims=True)
        return best / best.sum(1, keepdims=True)

    def loss(self, params: Tree, slow: Tree, batch: Batch) -> jax.Array:
        """What an update descends, by `params`."""
        ahead = jnp.where(batch.next_mask, self.values(slow, batch.next_state), -jnp.inf).max(1)
        target = batch.reward + batch.next_discount * ahead
        return ((batch.taken(self.values(params, batch.state)) - target) ** 2).mean()
