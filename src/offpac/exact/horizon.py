"""A finite horizon, by backward induction.

From the final values v_H, each earlier period has q_t = r + gamma P v_(t+1), and v_t is the best of
those or the policy's mean. There is no iteration, so the only error is rounding, which is bounded
from the sizes of the terms. The first period is checked against the model by other code.
"""

from functools import cached_property

import numpy as np

from offpac.arrays import Array, average, read_only
from offpac.errors import InputError
from offpac.exact.certificate import TOLERANCE, Certificate, Solution, overflow_error
from offpac.exact.linear import compiled_rows
from offpac.jit.compiler import compiled
from offpac.mdp.model import MDP
from offpac.mdp.periods import final_values_of, onward_rows

_MOST_ENTRIES = 500_000_000  # of a table with a row for each period


def _require_room(mdp: MDP, columns: int, what: str) -> None:
    if (mdp.horizon or 0) * mdp.n_states * columns > _MOST_ENTRIES:
        raise InputError(
            f"{what} for {mdp.horizon:,} periods of {mdp.n_states:,} states is past the limit of "
            f"{_MOST_ENTRIES:,} numbers."
        )


def _action_values(mdp: MDP, following: Array) -> Array:
    """q, from the next period's values."""
    ahead = (onward_rows(mdp) @ following).reshape(mdp.mask.shape)
    return np.where(mdp.mask, mdp.expected_reward + mdp.discount * ahead, -np.inf)


class _Schedule(Solution):
    """Its tables for every period and action are made only if they are asked for."""

    def __init__(self, mdp: MDP, values: Array, bound: float, **known: Array) -> None:
        found = float(mdp.start @ values[0])
        vars(self).update(known, values=values, expected_return=found, error_bound=bound, _mdp=mdp)

    @cached_property
    def q(self) -> Array:
        mdp = vars(self)["_mdp"]
        _require_room(mdp, mdp.n_actions, "Each action's value")
        return np.stack([_action_values(mdp, following) for following in self.values[1:]])

    @cached_property
    def policy(self) -> Array:
        mdp = vars(self)["_mdp"]
        _require_room(mdp, mdp.n_actions, "Each action's probability")
        return np.asarray(1.0 * (self.choices[..., None] == np.arange(mdp.n_actions)))


@compiled
def _induct(
    rows: tuple[Array, Array, Array], reward: Array, discount: float, values: Array, choices: Array
) -> None:
    """`reward` is -inf for an unavailable action. A state with none stays where it is."""
    (offsets, columns, flows), (n_states, n_actions) = rows, reward.shape
    for period in range(len(choices) - 1, -1, -1):
        following = values[period + 1]
        for state in range(n_states):
            best, choice = -np.inf, -1
            for action in range(n_actions):
                pair, ahead = np.uint64(state * n_actions + action), 0.0
                for k in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + np.uint64(1)])):
                    ahead += flows[k] * following[np.uint32(columns[k])]
                q = reward[state, action] + discount * ahead
                best, choice = (q, action) if q > best else (best, choice)
            values[period, state] = best if choice >= 0 else discount * following[state]
            choices[period, state] = choice


def _blank_values(mdp: MDP) -> Array:
    _require_room(mdp, 1, "A value")
    values = np.empty(((mdp.horizon or 0) + 1, mdp.n_states))
    values[-1] = final_values_of(mdp)
    return values


def solve_horizon(mdp: MDP, tolerance: float) -> Solution:
    values = _blank_values(mdp)
    choices = np.empty((len(values) - 1, mdp.n_states), np.int16)
    reward = read_only(np.where(mdp.mask, mdp.expected_reward, -np.inf))
    _induct(compiled_rows(onward_rows(mdp)), reward, mdp.discount, values, choices)
    with np.errstate(all="ignore"):
        first = _action_values(mdp, values[1]).max(1)
    return _certified(mdp, values, first, tolerance, choices=choices)


def evaluate_horizon(mdp: MDP, policy: Array) -> Solution:
    """`policy` is (H, S, A)."""
    values, acts = _blank_values(mdp), mdp.mask.any(1)
    with np.errstate(all="ignore"):
        for period in reversed(range(len(policy))):
            first = average(policy[period], _action_values(mdp, values[period + 1]))
            values[period] = np.where(acts, first, mdp.discount * values[period + 1])
    return _certified(mdp, values, first, TOLERANCE, policy=policy)


def _certified(mdp: MDP, values: Array, first: Array, tolerance: float, **known: Array) -> Solution:
    largest = max(float(values.max()), -float(values.min()))
    if not np.isfinite([largest, values.min()]).all():
        raise overflow_error(mdp)
    steps = min(len(values), 1 / max(1 - mdp.discount, 1e-300))
    terms = 2 + np.sqrt(np.diff(mdp.offsets).max())  # a sum's roundings add like a random walk's
    bound = float(steps * terms * np.finfo(float).eps * (largest + mdp.reward_bound))
    missed = np.abs(first - values[0])[mdp.mask.any(1)].max() > 10 * bound
    fault = "the first period does not follow from the second" if missed else None
    precise = bound <= tolerance * max(1.0, largest / 1e4)
    solution = _Schedule(mdp, values, bound, **known)
    return Certificate(solution, fault, precise, False, tolerance).accept()
