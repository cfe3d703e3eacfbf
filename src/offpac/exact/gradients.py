"""Exact gradients of a softmax policy's objectives."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_table, softmax, uniform_policy
from offpac.errors import InputError, as_number
from offpac.exact.tables import Tables
from offpac.mdp.durations import with_same_values
from offpac.mdp.labelled_arrays import by_label
from offpac.sources.load import MDPSource, as_mdp


def direction(
    times: Callable[[Array, Array], Array],
    weighting: Array,
    policy: Array,
    advantage: Array,
    uniform: Array | float,
    weighted_kl: float,
    even_kl: float,
) -> Array:
    """d (pi Adv + weighted_kl (1/A - pi)) + even_kl (1/A - pi), for tables or for one entry."""
    step = policy * advantage
    if weighted_kl:
        step = step + weighted_kl * (uniform - policy)
    step = times(weighting, step)
    return step + even_kl * (uniform - policy) if even_kl else step


def _times(weighting: Array, step: Array) -> Array:
    with np.errstate(invalid="ignore"):  # endless visits to a state where nothing is at stake
        return np.where((step != 0) & (weighting != 0), weighting * step, 0.0)


def expected_step(tables: Tables, weighting: Array, kl: float = 0.0, even_kl: float = 0.0) -> Array:
    """Eq. 7: d(s) pi Adv for a state weighting d, with kl (1/A - pi) added under the same d."""
    uniform = uniform_policy(tables.mdp.mask) if kl or even_kl else 0.0
    terms = weighting[..., None], tables.policy, tables.advantage, uniform
    return direction(_times, *terms, kl, even_kl)


def exact_gradient(tables: Tables, kl: float = 0.0) -> Array:
    """m(s) pi Adv + (kl / S) (1/A - pi), where Adv is soft if the tables are."""
    return expected_step(tables, tables.occupancy, even_kl=kl / tables.mdp.n_states)


def gradient(mdp: MDPSource, theta: ArrayLike, *, kl: float = 0.0, entropy: float = 0.0) -> Array:
    """The exact gradient of a softmax policy's return J, or of a regularised one.

        objective   = J - (kl / S) sum_s KL(uniform || pi(s))
        gradient[s] = m(s) pi Adv + (kl / S) (1/A - pi)

    pi = softmax(theta[s]), m is the `occupancy`, Adv = q - v, and A counts the available actions.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".
    theta : array_like of shape (S, A)
        The logits. One number stands for a table full of it.
    kl : float
        The weight of the pull toward the uniform policy.
    entropy : float
        If above 0, J is the soft return at this weight, and Adv = q - entropy log pi - v, in
        soft values.

    Returns
    -------
    ndarray of shape (S, A)
        The derivative of the objective by each logit.

    Examples
    --------
    >>> import offpac
    >>> offpac.gradient("chain:3", 0)[0].round(4).tolist()
    [-0.0103, 0.0103]
    """
    mdp = with_same_values(as_mdp(mdp, durations=True))
    theta = by_label("theta", theta, state=mdp.states, action=mdp.actions)
    logits, entropy = as_table("theta", theta, mdp.mask.shape), as_number("entropy", entropy, 0)
    policy = softmax(logits, mdp.mask)[0]
    tables = Tables(mdp, logits, np.zeros_like(logits), policy, weight=entropy, soft=entropy > 0)
    with np.errstate(invalid="ignore"):
        climb = exact_gradient(tables, as_number("kl", kl, 0))
    if not np.isfinite(climb).all():
        raise InputError("At discount 1 this policy can loop for ever, so it has no gradient.")
    return climb
