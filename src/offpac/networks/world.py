"""A model as arrays on the device, and drawing from it.

A draw compares 32 random bits with whole running totals, so every probability is right to within
2^-32. Sums in single precision would lose an outcome rarer than about 1e-7.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from offpac.arrays import Array
from offpac.exact.graphs import first_states
from offpac.sources.mdp import MDP


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class World:
    """Outcomes are listed pair after pair, as in the model, so uneven counts cost nothing."""

    offsets: jax.Array
    totals: jax.Array  # of each pair's probabilities so far, times 2^32
    successor: jax.Array  # twice the next state, plus 1 if the episode ends
    reward: jax.Array
    reward_sd: jax.Array | None
    starts: jax.Array
    start_totals: jax.Array
    mask: jax.Array  # all True in a state with no action, whose value is never used
    discount: jax.Array
    reward_range: jax.Array  # as in `Batch`
    horizon: jax.Array
    halvings: int = field(metadata={"static": True})  # that find any pair's outcome

    def start(self, bits: jax.Array) -> jax.Array:
        """The start states that these random bits give."""
        index = jnp.searchsorted(self.start_totals, bits, side="right")
        return self.starts[jnp.minimum(index, len(self.starts) - 1)]

    def outcome(self, pair: jax.Array, bits: jax.Array) -> jax.Array:
        """The positions of the outcomes that these random bits give, where pair = s A + a."""

        def halve(_: int, bounds: jax.Array) -> jax.Array:
            low, high = bounds
            middle = low + (high - low) // 2
            passed = (self.totals[middle] <= bits) & (low < high)
            return jnp.where(passed, jnp.stack([middle + 1, high]), jnp.stack([low, middle]))

        bounds = jnp.stack([self.offsets[pair], self.offsets[pair + 1] - 1])
        return jnp.asarray(jax.lax.fori_loop(0, self.halvings, halve, bounds, unroll=2)[0])


def world_of(mdp: MDP, reward_scale: float) -> World:
    """With rewards in units of `reward_scale`. A start state with no action is never drawn."""
    acts = np.asarray(mdp.mask.any(1))
    starts = first_states(mdp)
    shares = mdp.start[starts] / mdp.start[starts].sum()
    ends = mdp.terminated | ~acts[mdp.next_state]
    reward = mdp.reward / reward_scale
    ranges = [
        (r.min(initial=np.inf), r.max(initial=-np.inf)) for r in (reward[ends], reward[~ends])
    ]
    return World(
        offsets=jnp.asarray(mdp.offsets, jnp.int32),
        totals=_totals(mdp.probability, mdp.offsets),
        successor=jnp.asarray(2 * mdp.next_state.astype(np.int32) + ends),
        reward=jnp.asarray(reward),
        reward_sd=None if mdp.reward_sd is None else jnp.asarray(mdp.reward_sd / reward_scale),
        starts=jnp.asarray(starts),
        start_totals=_totals(shares, np.array([0, len(starts)])),
        mask=jnp.asarray(mdp.mask | ~acts[:, None]),
        discount=jnp.asarray(np.float32(mdp.discount)),
        reward_range=jnp.asarray(np.array(ranges)),
        horizon=jnp.asarray(np.float32(1 / (1 - mdp.discount) if mdp.discount < 1 else np.inf)),
        halvings=int(np.diff(mdp.offsets).max() - 1).bit_length(),
    )


def _totals(probability: Array, offsets: Array) -> jax.Array:
    """The sum over all rows wraps round, but its differences within a row are exact."""
    sums = np.zeros(len(probability) + 1, np.uint64)
    np.cumsum((probability * 2.0**62).astype(np.uint64), out=sums[1:])
    within = sums[1:] - np.repeat(sums[offsets[:-1]], np.diff(offsets))
    return jnp.asarray(np.minimum((within + 2**29) >> 30, 2**32 - 1).astype(np.uint32))
