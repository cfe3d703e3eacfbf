"""Exact gradients of a softmax policy's objectives."""

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_table, softmax
from offpac.errors import InputError, as_number
from offpac.exact.tables import Tables
from offpac.mdp.durations import with_same_values
from offpac.mdp.labelled_arrays import by_label
from offpac.sources.load import MDPSource, as_mdp


def expected_step(tables: Tables, weighting: Array, kl: float = 0.0) -> Array:
    """Eq. 7: d(s) pi Adv for a state weighting d, with kl (1/A - pi) added under the same d."""
    step = tables.policy * tables.advantage
    if kl:
        step += kl * tables.kl_pull
    with np.errstate(invalid="ignore"):  # endless visits to a state where nothing is at stake
        return np.where((step != 0) & (weighting[..., None] != 0), weighting[..., None] * step, 0.0)


def exact_gradient(tables: Tables, kl: float = 0.0) -> Array:
    """m(s) pi Adv + (kl / S) (1/A - pi), where Adv is soft if the tables are."""
    climb = expected_step(tables, tables.occupancy)
    return climb + kl / tables.mdp.n_states * tables.kl_pull if kl else climb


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
