"""Built-in problems. Each docstring's first line is what `offpac list` shows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offpac.errors import InputError, as_count, as_flag, as_number, brief
from offpac.mdp.building import MAX_STATES, Outcomes, build_mdp, from_rows
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array, as_floats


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


def aliased(shared: bool = True, *, discount: float = 0.99) -> MDP:
    """Two states share a row of theta but want opposite actions, so the mismatch matters."""
    rows = [(0, a, 1.0, 1 + a, 0.0, False) for a in (0, 1)]
    pay = {(1, 0): 2.0, (1, 1): 0.0, (2, 0): 0.0, (2, 1): 1.0}
    rows += [(s, a, 1.0, 0, reward, True) for (s, a), reward in pay.items()]
    groups = np.array([0, 1, 1]) if as_flag("shared", shared) else None
    return from_rows(3, 2, rows, discount=discount, start=0, groups=groups)


def bernoulli_bandit(means: Sequence[float] = (0.2, 0.5, 0.8), *, discount: float = 0.99) -> MDP:
    """One-step episodes. Each arm pays 1 with the probability given, and otherwise 0."""
    chances = [as_number("A mean", mean, 0, 1) for mean in _arms(means)]
    rows = [(0, a, p if r else 1 - p, 0, r, True) for a, p in enumerate(chances) for r in (0, 1)]
    return from_rows(1, len(chances), rows, discount=discount)


def gaussian_bandit(
    means: Sequence[float] = (0.2, 0.5, 0.8), sd: Any = 1.0, *, discount: float = 0.99
) -> MDP:
    """One-step episodes. Each arm pays a normal reward; sd is one number, or one for each arm."""
    rewards, noise = _arms(means), as_floats("sd", sd)
    n = len(rewards)
    if noise.shape not in ((), (n,)):
        raise InputError(f"sd must be one number or {n}, but got {brief(sd)}.")
    ones = np.ones(n)
    outcomes = Outcomes(np.arange(n), ones, np.zeros(n, int), rewards, ones > 0, noise * ones)
    return build_mdp(1, n, outcomes, discount=discount)


def _arms(means: Any) -> Array:
    if (values := as_floats("means", means)).ndim != 1:
        raise InputError(f"means must be a list such as [0.2,0.8], but got {brief(means)}.")
    return values


PROBLEMS: dict[str, Callable[..., MDP]] = {
    make.__name__.replace("_", "-"): make
    for make in (chain, aliased, bernoulli_bandit, gaussian_bandit)
}
