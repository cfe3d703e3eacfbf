"""What a hook is given: a `Moment` before the action, and a `Step` after it."""

from typing import TYPE_CHECKING, NamedTuple

from offpac.algorithms.vector import Vector
from offpac.arrays import Array

if TYPE_CHECKING:
    pass


class Moment(NamedTuple):
    """What is known before acting. `probabilities` and `begin_episode` receive it as `step`.

    Its arrays are read-only rows for the current state, with one entry for each action.

    Attributes
    ----------
    t : int
        The step's number: 1 at a run's first step.
    episode_step : int
        0 at an episode's first step.
    state : int
        The current state's position, s.
    state_visits : int
        The visits to s, this one included.
    n_actions, n_available : int
        The length of a row, and the number of actions that are available in s.
    discount : float
        gamma.
    weight : float
        The regularizer's current weight lambda, or 0 if there is none.
    mask : ndarray
        True for each available action.
    theta, q : ndarray
        The actor's logits and the critic's values.
    pi, log_pi : ndarray
        softmax(theta) and its logarithm. Both are 0 for an unavailable action.
    tempered : ndarray
        softmax(behavior.inverse_temperature * theta).

    Examples
    --------
    >>> from offpac.parts import Behavior, Moment
    >>> class Uniform(Behavior):
    ...     def probabilities(self, step: Moment, out):
    ...         out[:] = step.mask / step.n_available
    """

    t: int
    episode_step: int
    state: int
    state_visits: int
    n_actions: int
    n_available: int
    discount: float
    weight: float
    mask: Array
    theta: Array
    q: Array
    pi: Array
    log_pi: Array
    tempered: Array


class Step(NamedTuple):
    """A `Moment` and its transition, which the hooks that run after the action receive.

    It has every entry of `Moment`, and those below. All rows are as they stood before the step.

    Attributes
    ----------
    action : int
        The position of the action taken, a.
    one_hot : ndarray
        e_a. Using it is faster than testing `b == action`, which the processor cannot predict.
    pair_visits : int
        The visits to (s, a), this one included.
    mu : float
        The probability that the behavior gave to a.
    rho : float
        The importance ratio pi(a) / mu(a).
    reward : float
        r.
    terminated, truncated : bool
        Whether the episode ended, or was cut short. After a cut, s' still has a value.
    next_discount : float
        0 if terminated, else the discount.
    next_state : int
        The position of s'.
    next_action : int
        For critics only. Reading it defers their hooks until it is known.
    next_mask, next_theta, next_q, next_pi, next_log_pi : ndarray
        The rows of s'.
    behavior : ndarray
        The behavior's whole row, mu(. | s).
    value, next_value : float
        The critic's v(s) and v(s'). For a critic of action values, v = pi . q.
    td_error : float
        delta = r + next_discount * next_value - value.
    last_pi, last_rho : float
        pi(a) and rho at the episode's previous step, or 0 at its first.
    follow_on : float
        The emphatic trace F = 1 + gamma last_rho F.
    x, next_x, y : Vector
        The critic's features of s and s', and the actor's features of s, if they have any.
        Features of pairs give x(s, a) and y(s, a) for the action taken, and no `next_x`.
    trace : Vector
        A `StateCritic`'s trace, with this step in it. Its `decay` and `emphasis` cannot read it.
    replayed : bool
        Whether the transition comes from the buffer of a `Replay`.

    Examples
    --------
    >>> from offpac.parts import Critic, Step
    >>> class Myopic(Critic):
    ...     def target(self, step: Step) -> float:
    ...         return step.reward
    """

    t: int
    episode_step: int
    state: int
    state_visits: int
    n_actions: int
    n_available: int
    discount: float
    weight: float
    mask: Array
    theta: Array
    q: Array
    pi: Array
    log_pi: Array
    tempered: Array
    action: int
    one_hot: Array
    pair_visits: int
    mu: float
    rho: float
    reward: float
    terminated: bool
    truncated: bool
    next_discount: float
    next_state: int
    next_action: int
    next_mask: Array
    next_theta: Array
    next_q: Array
    next_pi: Array
    next_log_pi: Array
    behavior: Array
    value: float
    next_value: float
    td_error: float
    last_pi: float
    last_rho: float
    follow_on: float
    x: Vector
    next_x: Vector
    y: Vector
    trace: Vector
    replayed: bool
