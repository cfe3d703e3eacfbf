"""Checking a user's policy table against a model's available actions."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_floats, masked_entries, uniform_policy
from offpac.errors import InputError, brief, warn
from offpac.mdp.labelled_arrays import by_label
from offpac.mdp.labels import as_labels, positions
from offpac.mdp.model import MDP
from offpac.mdp.rounding import rows_sum_to_one


def is_spent(mdp: MDP) -> Array:
    """(S,): states that absorb, or in which every action ends the episode and pays nothing."""
    going = np.diff(mdp._continuation.indptr[:: mdp.n_actions]) > 0
    return np.asarray(mdp._absorbing | (~going & ~mdp.expected_reward.any(1)))


def _lists_actions(policy: object) -> bool:
    if isinstance(policy, Mapping):
        return not any(isinstance(value, Mapping | list | np.ndarray) for value in policy.values())
    if isinstance(policy, list | tuple):
        return not any(isinstance(entry, list | tuple) or np.ndim(entry) for entry in policy)
    return getattr(policy, "ndim", 0) == 1


def taking_actions(
    listed: Any, states: Sequence[object], actions: Sequence[object], ended: Array, name: str
) -> Array:
    """The table of a policy that is one action for each state, in order or by the state's label.

    A whole number is a position among actions whose labels are words.
    """
    labels = as_labels("State", states)
    if hasattr(listed, "items") and not hasattr(getattr(listed, "index", None), "step"):
        where, taken = (
            positions("state", labels, list(listed.keys())),
            [a for _, a in listed.items()],
        )
    else:
        where, taken = np.arange(len(states)), list(listed)
        if len(taken) != len(states):
            raise InputError(
                f"{name} must have shape (states, actions) = {len(states), len(actions)}, or list "
                f"an action for each state, but lists {len(taken)}."
            )
    table, known = np.zeros((len(states), len(actions))), as_labels("Action", actions)
    live = [(state, action) for state, action in zip(where, taken, strict=True) if not ended[state]]
    whole = [round(a) if isinstance(a, numbers.Real) and a % 1 == 0 else a for _, a in live]
    if isinstance(known[0], str) and all(isinstance(a, int) and str(a) not in known for a in whole):
        known = tuple(range(len(actions)))
    table[[state for state, _ in live], positions(f"action of {name}:", known, whole)] = 1.0
    return table


def for_each_period(policy: Any, mdp: MDP) -> Array:
    """(H, S, A), from one policy for all periods or from one for each."""
    shape, periods = mdp.mask.shape, mdp.horizon or 0
    listed = isinstance(policy, list | tuple | np.ndarray) and not _lists_actions(policy)
    cells = np.array(policy, object) if listed and not isinstance(policy, np.ndarray) else policy
    has_words = listed and np.ndim(cells) == 2 and any(isinstance(x, str) for x in np.ravel(cells))
    is_table = listed and np.shape(cells) == shape and not has_words
    if is_table and periods == shape[0] == shape[1] > 1 and np.array(policy).dtype.kind in "iu":
        raise InputError(
            f"With {periods} periods, states and actions, these whole numbers could be each "
            "period's actions or each state's probabilities. Write probabilities as floats, such "
            "as 1.0, or give a table of them for each period."
        )
    if not listed or is_table:
        return np.broadcast_to(as_policy(policy, mdp.mask, mdp), (periods, *shape))
    tables = list(policy)
    if len(tables) != periods:
        raise InputError(
            f"policy must have shape {shape}, or be one for each of the {periods:,} periods, but "
            f"has {len(tables):,} rows."
        )
    return np.stack(
        [as_policy(t, mdp.mask, mdp, f"policy of period {i}") for i, t in enumerate(tables, 1)]
    )


def for_each_state(row: ArrayLike, mask: Array, name: str) -> Array:
    """(S, A), from one row of probabilities that all states share."""
    entries = np.asarray(row).tolist()
    if len(mask) == len(entries) > 1 and entries.count(1) == 1 and set(entries) == {0, 1}:
        warn(
            f"{name} is read as the probabilities that all states share, though with "
            f"{len(mask)} states and actions it could also be each state's action. To leave no "
            "doubt, give a table with a row for each state."
        )
    return np.broadcast_to(row, mask.shape)


def require_covered(target: Array, behavior: Array, mdp: MDP | None) -> None:
    """No importance ratio can make up for an action that the behavior never takes."""
    for state, action in np.argwhere((target > 0) & (behavior == 0))[:1].tolist():
        labels = (mdp.states[state], mdp.actions[action]) if mdp else (state, action)
        raise InputError(
            f"In state {brief(labels[0])} the target policy may take the action "
            f"{brief(labels[1])}, which the behavior never takes. So the target's values cannot "
            "be learned from it. Give the behavior some chance of that action."
        )


def as_policy(policy: object, mask: Array, mdp: MDP | None = None, name: str = "policy") -> Array:
    """A valid (S, A) policy. Terminal states' rows are ignored, and spent ones' may be zero."""
    states: Sequence[object] = mdp.states if mdp else range(mask.shape[0])
    actions: Sequence[object] = mdp.actions if mdp else range(mask.shape[1])
    if _lists_actions(policy):
        ended = mdp.terminal if mdp else mask.sum(1) == 0
        policy = taking_actions(policy, states, actions, ended, name)
    table = as_floats(name, by_label(name, policy, state=states, action=actions))
    table[masked_entries(policy)] = 0
    if table.shape != mask.shape:
        raise InputError(
            f"{name} must have shape (states, actions) = {mask.shape}, but has {table.shape}."
        )
    ignored = mdp.terminal | (is_spent(mdp) & ~table.any(1)) if mdp else ~mask.any(1)
    table[ignored] = uniform_policy(mask[ignored])
    for wrong, rule in (
        (~(table >= 0), "probabilities must be at least 0"),
        (~mask & (table != 0), "an unavailable action must have probability 0"),
    ):
        if wrong.any():
            state, action = np.argwhere(wrong)[0]
            raise InputError(
                f"{name}: {rule}, but state {brief(states[state])}, "
                f"action {brief(actions[action])} has {table[state, action]:.8g}."
            )
    totals = np.where(ignored, 1.0, table.sum(1))
    off = ~ignored & ~rows_sum_to_one(table * ~ignored[:, None])
    if off.any():
        state = off.argmax()
        raise InputError(
            f"{name}: each state's probabilities must sum to 1, "
            f"but those of state {brief(states[state])} sum to {totals[state]:.8g}."
        )
    return np.asarray(table / np.where(np.abs(totals - 1) > 1e-13, totals, 1.0)[:, None])
