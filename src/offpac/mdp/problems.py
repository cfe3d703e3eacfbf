"""Built-in problems. Each docstring's first line is what `offpac list` shows."""

from collections.abc import Callable

import numpy as np

from offpac.errors import as_count
from offpac.mdp.building import MAX_STATES, Outcomes, build_mdp
from offpac.mdp.model import MDP


def chain(states: int = 8, *, discount: float = 0.99) -> MDP:
    """The paper's chain: stop now for 0.8 of the best return, or walk to the end for 1."""
    n = as_count("states", states, 1, MAX_STATES)
    state, walks = np.divmod(np.arange(2 * n), 2)
    ends = (walks == 0) | (state == n - 1)
    reward = np.where(walks, state == n - 1, 0.8 * discount ** (n - 1))
    outcomes = Outcomes(
        np.arange(2 * n), np.ones(2 * n), np.where(ends, 0, state + 1), reward, ends
    )
    return build_mdp(n, 2, outcomes, discount=discount, start=0)


PROBLEMS: dict[str, Callable[..., MDP]] = {"chain": chain}
