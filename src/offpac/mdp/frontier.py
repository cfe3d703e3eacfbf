"""A model that was followed only as far as its horizon, and what it therefore cannot tell.

A value is unknown if an `unexplored` state can be reached from there before the horizon. No episode
from the start is ever in such a state in such a period, so its own values are exact.
"""

import numpy as np
from scipy import sparse

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.mdp.model import Model, once_per_model


@once_per_model
def _steps_to_unexplored(mdp: Model) -> Array:
    """(S,): the fewest steps that lead to an unexplored state, or infinity."""
    from scipy.sparse.csgraph import dijkstra

    assert mdp.unexplored is not None
    going = ~mdp.terminated | mdp.unexplored[mdp.next_state]
    edges = mdp.next_state[going], mdp._owners()[going]
    back = sparse.csr_array((np.ones(going.sum()), edges), shape=(mdp.n_states, mdp.n_states))
    sources = np.flatnonzero(mdp.unexplored)
    return np.asarray(dijkstra(back, indices=sources, unweighted=True, min_only=True))


def unknown_cells(mdp: Model) -> Array:
    """(H, S): the periods and states whose values depend on what was not explored."""
    if mdp.unexplored is None:
        return np.zeros((mdp.horizon or 0, mdp.n_states), bool)
    return np.asarray(_steps_to_unexplored(mdp) < np.arange(mdp.horizon or 0, 0, -1)[:, None])


def require_explored(mdp: Model) -> None:
    """Refuse a criterion or a start under which an episode would run past what is known."""
    if mdp.unexplored is None:
        return
    steps = _steps_to_unexplored(mdp)[mdp.start > 0].min()
    if steps < (mdp.horizon or np.inf):
        raise InputError(
            f"{mdp.name} holds only the states that its own start reaches within its own horizon, "
            f"which is enough for {steps:,.0f} period(s) from this start. Build it again with "
            "MDP.from_function, and give that the start and the horizon or discount."
        )
