"""Exact gradients of a softmax policy's objectives."""

from typing import Any

import numpy as np

from offpac.arrays import Array, as_table, softmax
from offpac.errors import InputError, as_number
from offpac.exact.evaluation import check_mdp
from offpac.exact.tables import Tables
from offpac.mdp.labelled_arrays import by_label
from offpac.mdp.model import MDP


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


def gradient(mdp: MDP, theta: Any, *, kl: float = 0.0, entropy: float = 0.0) -> Array:
    """The (S, A) gradient, with respect to the logits theta, of

    J - (kl / S) sum_s KL(uniform || pi(s)),

    where J is the return, or the soft return at weight `entropy`.
    """
    check_mdp(mdp)
    theta = by_label("theta", theta, state=mdp.states, action=mdp.actions)
    logits, entropy = as_table("theta", theta, mdp.mask.shape), as_number("entropy", entropy, 0)
    policy = softmax(logits, mdp.mask)[0]
    tables = Tables(mdp, logits, np.zeros_like(logits), policy, weight=entropy, soft=entropy > 0)
    with np.errstate(invalid="ignore"):
        climb = exact_gradient(tables, as_number("kl", kl, 0))
    if not np.isfinite(climb).all():
        raise InputError("At discount 1 this policy can loop for ever, so it has no gradient.")
    return climb
