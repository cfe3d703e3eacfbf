"""A run's tables at one moment, beside the exact quantities that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offpac.arrays import Array, average, over_actions, safe_log, uniform_policy
from offpac.errors import InputError
from offpac.exact.evaluation import policy_values
from offpac.exact.gains import biases
from offpac.exact.linear import Chains, chains_of
from offpac.mdp.features import Features
from offpac.sources.mdp import MDP


@dataclass(frozen=True, eq=False)
class Tables:
    """A run's tables at one moment, with the exact quantities that follow from them.

    A metric, a part's `refresh` and an exact actor receive one. Tables have shape (..., S, A):
    a user's metric gets one run's, and the others get all the runs of a block along a first
    axis. Properties are computed on demand. Under the average reward, the exact values are biases,
    and q is infinite for an action that changes the gain.

    Attributes
    ----------
    mdp : MDP
        The model.
    theta, q : ndarray
        The actor's logits and the critic's values. A state critic has v(s) in all of q[s].
    policy : ndarray
        The target policy pi.
    t : int
        The number of steps taken.
    weight : float
        The regularizer's lambda for the next step.
    soft : bool
        Whether the exact values are soft values at that weight.

    Examples
    --------
    >>> import offpac
    >>> def first_value(tables: offpac.parts.Tables) -> float:
    ...     return tables.exact_values[0]
    >>> result = offpac.train("chain:3", "exact-gradient", steps=2, seeds=1, metrics=[first_value])
    >>> "first_value" in result.curves
    True
    """

    mdp: MDP
    theta: Array
    q: Array
    policy: Array
    t: int = 0
    weight: float = 0.0
    soft: bool = False
    _behavior: Callable[[], Array] | None = None
    _visits: Array | None = None
    _critic: type | None = None
    _regularizer: type | None = None
    _has_modes: bool = False  # whether the behavior changes between episodes, or restarts them
    _own: Callable[[], dict[str, Array]] = dict
    _features: Features | None = None  # the critic's
    _by_state: bool = False  # whether the critic learns state values
    _earlier: "Tables | None" = None  # with the same policies, whose exact quantities still hold
    _chains: Chains | None = None  # what solves the equations, in place of the model's own

    def __getitem__(self, run: int | np.integer | slice | Array) -> "Tables":
        return replace(
            self,
            theta=self.theta[run],
            q=self.q[run],
            policy=self.policy[run],
            _behavior=lambda: self.behavior[run],
            _visits=None if self._visits is None else self._visits[run],
            _own=lambda: {name: table[run] for name, table in self.own.items()},
            _earlier=None,
        )

    def softened(self, soft: bool) -> "Tables":
        """These tables with soft exact values, or with plain ones."""
        return self if soft == self.soft else replace(self, soft=soft, _earlier=None)

    @cached_property
    def own(self) -> dict[str, Array]:
        """The parts' own tables and weights, by names such as "actor.ratio" or "critic.weights".

        An agent has the arrays of its memory here, by the names that its `init` gave them.
        """
        return self._own()

    @property
    def values(self) -> Array:
        """(..., S): the critic's estimate of v. For a critic of action values it is pi . q."""
        return average(self.policy, self.q)

    @cached_property
    def behavior(self) -> Array:
        """mu. An exact preset has none of its own, so it is the target policy there."""
        if self._earlier:
            return self._earlier.behavior
        return self._behavior() if self._behavior else self.policy

    @property
    def visits(self) -> Array:
        """How often each pair has been sampled."""
        if self._visits is None:
            raise InputError("This run does not count visits. Read `tables.visits` in a metric.")
        return self._visits

    @property
    def _solver(self) -> Chains:
        return self._chains or chains_of(self.mdp)

    @cached_property
    def _values(self) -> tuple[Array, Array]:
        if self._earlier:
            return self._earlier._values
        if self.mdp.average:
            return biases(self.mdp, self.policy)
        return policy_values(self.mdp, self.policy, self.weight if self.soft else 0.0, self._chains)

    @property
    def exact_values(self) -> Array:
        """(..., S): the target policy's true v, or its soft v if `soft`."""
        return self._values[0]

    @property
    def exact_q(self) -> Array:
        """(..., S, A): the target policy's true q, or its soft q if `soft`."""
        return self._values[1]

    @cached_property
    def advantage(self) -> Array:
        """q - v, or for soft values q - lambda log pi - v. It is 0 for unavailable actions."""
        q = self.exact_q - self.weight * safe_log(self.policy) if self.soft else self.exact_q
        best = self.policy.argmax(-1).ravel()  # np.take_along_axis costs more on small tables
        likeliest = q.reshape(len(best), -1)[np.arange(len(best)), best].reshape(*q.shape[:-1], 1)
        gains = np.where(self.mdp.mask, q - likeliest, 0.0)  # so that a sure action's is not noise
        return np.where(
            self.mdp.mask, gains - over_actions(np.add, self.policy * gains)[..., None], 0.0
        )

    @property
    def kl_pull(self) -> Array:
        """-grad KL(uniform || pi) = 1/A - pi."""
        return np.asarray(uniform_policy(self.mdp.mask) - self.policy)

    @cached_property
    def occupancy(self) -> Array:
        """(..., S): the target policy's discounted visits m = p0 (I - G_pi)^-1."""
        if self.mdp.average:
            raise InputError("Under the average reward, the visits of an episode have no limit.")
        return self._solver.visits(self.policy, self.mdp.start)

    @cached_property
    def behavior_distribution(self) -> Array:
        """(..., S): the stationary distribution d_mu, or NaN where it is not unique.

        A behavior with episode modes or restarts is no single chain, so it has the share of its
        visits so far.
        """
        if self._earlier:
            return self._earlier.behavior_distribution
        if not self._has_modes:
            return self._solver.stationary(self.behavior, self.mdp.start)
        start = np.broadcast_to(self.mdp.start, self.q.shape[:-1])
        return np.asarray(self.visits.sum(-1) / self.t if self.t else start)
