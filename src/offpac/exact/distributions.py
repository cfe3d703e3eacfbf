"""Where a policy spends its time."""

from typing import Any

import numpy as np
from scipy import sparse

from offpac.arrays import Array, as_floats
from offpac.errors import InputError
from offpac.exact.certificate import name_states
from offpac.exact.evaluation import check_mdp
from offpac.exact.linear import chains_of
from offpac.mdp.labelled_arrays import by_label, is_labelled
from offpac.mdp.model import MDP
from offpac.mdp.policies import as_policy


def occupancy(mdp: MDP, policy: Any) -> Array:
    """m = p0 (I - G_pi)^-1: the expected discounted visits to each state in one episode.

    The paper's d is (1 - gamma) m, whose mass is below 1 if episodes end.
    """
    check_mdp(mdp)
    chains, table = chains_of(mdp), as_policy(policy, mdp.mask, mdp)
    visits = chains.visits(table, mdp.start)
    if not np.isfinite(visits).all() and not np.isfinite(visits[~chains.trapped(table)[1]]).all():
        raise InputError(
            "The visits pass 1e308, the largest number that can be held: an episode is that "
            "unlikely to end under this policy. Lower the discount."
        )
    return visits


def stationary_distribution(chain: Any, policy: Any = None) -> Array:
    """d = d P by GTH elimination, for a transition matrix or for an MDP and a policy.

    An MDP's chain begins at its start distribution, and returns there after each episode.
    """
    if not isinstance(chain, MDP):
        if is_labelled(chain) and chain.shape == (len(chain), len(chain)):
            chain = by_label("The matrix", chain, row=chain.index, column=chain.index)
        matrix = chain if sparse.issparse(chain) else as_floats("The matrix", chain)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or policy is not None:
            raise InputError("Give a square transition matrix alone, or an MDP and a policy.")
        size = matrix.shape[0]
        filled = np.asarray(abs(matrix).sum(1)).ravel() != 0
        if not filled.all():
            raise InputError(f"Row {filled.argmin()} of the matrix sums to 0, and not to 1.")
        chain = MDP.from_arrays(sparse.coo_array(matrix), np.ones(size), 1.0)
        policy = np.ones((size, 1))
    elif policy is None:
        raise InputError("An MDP's stationary distribution depends on a policy. Give one.")
    table, chains = as_policy(policy, chain.mask, chain), chains_of(chain)
    distribution = chains.stationary(table, chain.start)
    if np.isnan(distribution).any():
        raise InputError(
            "The stationary distribution is not unique: the chain has several closed classes, "
            f"among the states {name_states(chain, chains.trapped(table)[1])}."
        )
    return distribution
