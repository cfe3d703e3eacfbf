"""The roles that a part can have in an algorithm, each with its hooks and its equation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from numpy.typing import ArrayLike

from offpac.algorithms.part import Decay, Part, Schedule
from offpac.arrays import Array, softmax_policy
from offpac.mdp.features import FeatureSource

if TYPE_CHECKING:
    from offpac.exact.tables import Tables

_SHARED_HOOKS = ("begin_episode", "update")


class Behavior(Part, named=False):
    """The base of parts that choose actions.

    Define `probabilities(self, step, out)`, which writes mu into `out`. It must sum to 1, and be
    0 for unavailable actions. `wants_restart(self, step)` may truncate the episode after a step.

    Examples
    --------
    >>> import offpac
    >>> class Uniform(offpac.parts.Behavior):
    ...     def probabilities(self, step, out):
    ...         out[:] = step.mask / step.n_available
    >>> algo = offpac.algorithm("kl", {"behavior": Uniform()})
    """

    hooks = ("probabilities", "wants_restart", *_SHARED_HOOKS)


class Critic(Part, named=False):
    """The base of parts that learn action values.

    Define `target(self, step)`. Each step then does

        q[s, a] += step_size * (target - q[s, a])

    Parameters
    ----------
    step_size : float or Schedule
        alpha. By default the paper's, 101 / (t + 100000)^0.501.
    init_scale : float, default 1
        q starts uniform within init_scale / sqrt(S) of 0. With features, w does, with d for S.
    features : array_like, sparse array or str, optional
        x, of shape (S, d), or a built-in kind such as "random:8". Then q[s, a] = w[:, a] . x(s),
        and w[:, a] moves by x(s) times the change above. By default the problem's own, if it has
        any, which "table" declines. With shape (S, A, d), q[s, a] = w . x(s, a).
    initial_weights : array_like, optional
        w at the start: one number, one for each feature, or an array of w's shape. By default the
        problem's own, if they come with its features, and else as `init_scale` says.

    Attributes
    ----------
    learns_average : bool
        Set it in a critic that is for the average reward, and for no other criterion.

    Examples
    --------
    >>> import offpac
    >>> class Myopic(offpac.parts.Critic):
    ...     def target(self, step):
    ...         return step.reward
    >>> algo = offpac.algorithm("kl", {"critic": Myopic(step_size=0.1)})
    """

    hooks: ClassVar[tuple[str, ...]] = ("target", *_SHARED_HOOKS)
    learns_average: ClassVar[bool] = False
    step_size: float | Schedule = Decay(scale=101, exponent=0.501, offset=100_000)
    init_scale: float = 1.0
    features: "FeatureSource | None" = None
    initial_weights: ArrayLike | None = None

    def _reported(self, q: Array, own: Mapping[str, Array]) -> Array:
        """The values that results show, from the runs' q and this part's tables."""
        return q

    def _start_from_given(self, own: Mapping[str, Array]) -> None:
        """Adjust this part's tables to an initial q that the user gave."""


class Actor(Part, named=False):
    """The base of parts that improve the target policy.

    Define `direction(self, step, out)`, and optionally `emphasis(self, step)`, which is
    otherwise 1. Each step then does

        theta[s] += step_size * emphasis * (direction + lambda * the regularizer's direction)

    Parameters
    ----------
    step_size : float or Schedule
        beta. By default the paper's, 100 / (t + 100000)^0.751.
    init_scale : float, default 1
        theta starts uniform within init_scale / sqrt(S) of 0.
    groups : array_like, optional
        A number for each state. States with the same number share a row of theta.
    features : array_like, sparse array or str, optional
        y, of shape (S, d), or a built-in kind such as "random:8". Then the logits are y(s) times
        weights of shape (d, A), which move by the outer product of y(s) and the change above.
        With shape (S, A, d), theta[s, a] = u . y(s, a), and u moves by y(s, b) times the change
        for each action b.

    Examples
    --------
    >>> import offpac
    >>> class Ascent(offpac.parts.Actor):
    ...     def direction(self, step, out):
    ...         out[:] = step.q
    >>> algo = offpac.algorithm("kl", {"actor": Ascent(step_size=0.01)})
    """

    hooks: ClassVar[tuple[str, ...]] = ("direction", "emphasis", *_SHARED_HOOKS)
    step_size: float | Schedule = Decay(scale=100, exponent=0.751, offset=100_000)
    init_scale: float = 1.0
    groups: ArrayLike | None = None
    features: "FeatureSource | None" = None

    def initial_theta(self) -> Array | None:
        """Plain Python: logits to start from in place of random ones."""
        return None

    def target_policy(self, theta: Array, q: Array, mask: Array) -> Array:
        """Plain Python: the policy that is evaluated and reported, for tables (..., S, A)."""
        return softmax_policy(theta, mask)


class ExactActor(Actor, named=False):
    """The base of actors that step in every state at once, from the model's exact values.

    Define `exact_direction(self, tables)` in NumPy, for `Tables` of shape (runs, S, A). Then

        theta += step_size * exact_direction

    It needs no behavior and no critic, and applies the regularizer itself. Its hyperparameters
    are those of `Actor`. As in a hook, `self.x` is a schedule's current value. An actor with a
    `Table` is called for one run at a time, and the table has that first axis of length 1 too.
    A direction of minus infinity gives the action probability 0.

    Examples
    --------
    >>> import offpac
    >>> class Weighted(offpac.parts.ExactActor):
    ...     def exact_direction(self, tables):
    ...         return tables.policy * tables.advantage
    >>> offpac.Algorithm(actor=Weighted()).is_exact
    True
    """

    hooks = ()

    if TYPE_CHECKING:

        def exact_direction(self, tables: "Tables") -> Array: ...


class Regularizer(Part, named=False):
    """The base of parts that add a pull to the actor's step, usually to keep it exploring.

    Define `direction(self, step, out)`, which the actor's step adds `weight` times.

    Parameters
    ----------
    weight : float or Schedule
        lambda. By default 0.025 / (t + 100000)^(1/16), as in the paper's experiment.

    Examples
    --------
    >>> import offpac
    >>> class Shrink(offpac.parts.Regularizer):
    ...     def direction(self, step, out):
    ...         out[:] = -step.theta
    >>> algo = offpac.algorithm("kl", {"regularizer": Shrink(weight=0.01)})
    """

    hooks = ("direction", *_SHARED_HOOKS)
    weight: float | Schedule = Decay(scale=0.025, exponent=1 / 16, offset=100_000)
