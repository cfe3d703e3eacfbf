"""Checking a user's policy table against a model's available actions."""

import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from offpac.arrays import Array, as_floats, masked_entries, uniform_policy
from offpac.errors import InputError, as_number, brief
from offpac.mdp.fields import of_each_state
from offpac.mdp.labelled_arrays import LabelledAxis, as_pandas, by_label, is_labelled
from offpac.mdp.labels import Label, positions
from offpac.mdp.model import Model, once_per_model
from offpac.mdp.rounding import rows_sum_to_one
from offpac.mdp.spans import period_masks

_Labels: TypeAlias = tuple[Sequence[Any], Sequence[Any]]  # of the states and the actions


@once_per_model
def is_spent(mdp: Model) -> Array:
    """(S,): states that absorb, or in which every action ends the episode and pays nothing."""
    if mdp.period is not None:
        live = mdp._owners()[~mdp.terminated | (mdp.reward != 0)]
        return np.asarray(mdp._absorbing | (np.bincount(live, minlength=mdp.n_states) == 0))
    going = np.diff(mdp._continuation.indptr[:: mdp.n_actions]) > 0
    return np.asarray(mdp._absorbing | (~going & ~mdp.expected_reward.any(1)))


def unwrapped(policy: Any) -> Any:
    """A frame with a row for each state, or other libraries' arrays as NumPy has them."""
    if isinstance(policy, Mapping):
        return {state: unwrapped(entry) for state, entry in policy.items()}
    if isinstance(policy, list | tuple):
        return (list if isinstance(policy, list) else tuple)(map(unwrapped, policy))
    if not is_labelled(policy):
        policy = policy.detach().cpu() if hasattr(policy, "detach") else policy  # PyTorch's
        return np.asanyarray(policy)[()] if hasattr(policy, "__array__") else policy
    frame = as_pandas(policy)
    rows = frame.reset_index(drop=frame.index.name != "state") if frame.ndim == 2 else None
    if rows is None or set(rows) - {"probability"} != {"state", "action"}:
        return frame
    rows = rows.assign(probability=rows.get("probability", 1.0))
    return rows.groupby(["state", "action"])["probability"].sum().unstack(fill_value=0.0)


def _is_flat(policy: object) -> bool:
    """Whether it has one entry for each state, or for each action."""
    if isinstance(policy, Mapping):
        return not any(isinstance(value, Mapping | list | np.ndarray) for value in policy.values())
    if isinstance(policy, list | tuple):
        return not any(isinstance(entry, list | tuple) or np.ndim(entry) for entry in policy)
    return getattr(policy, "ndim", 0) == 1


def _agreed(readings: Sequence[Callable[[], Array]], question: str) -> Array:
    """The policy that all the valid readings give. If none is valid, the first one's error."""
    found, errors = [], []
    for read in readings:
        try:
            found.append(read())
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    if not all(np.array_equal(found[0], other) for other in found[1:]):
        raise InputError(question)
    return found[0]


def _taking_actions(
    listed: Any, states: Sequence[Label], actions: Sequence[Label], ended: Array, name: str
) -> Array:
    """The table of a policy that is one action for each state, in order or by the state's label.

    A whole number is a position, unless some action has a number as its label.
    """
    if is_labelled(listed) and not LabelledAxis.of(listed.index).texts:
        listed = by_label(name, listed, state=states)
    if hasattr(listed, "items"):
        where = positions("state", states, list(listed.keys()))
        taken = [action for _, action in listed.items()]
        if len(np.unique(where)) < len(where):
            raise InputError(f"{name} lists a state twice.")
    else:
        where, taken = np.arange(len(states)), np.array(listed, object).tolist()
        if len(taken) != len(states):
            raise InputError(
                f"{name} must have shape (states, actions) = {len(states), len(actions)}, or list "
                f"an action for each state, but lists {len(taken)}."
            )
    numeric = [action for action in actions if re.fullmatch(r"-?\d+(\.\d+)?", str(action))]
    by_number = {float(a): a for a in numeric} or {float(i): a for i, a in enumerate(actions)}
    live = [(state, action) for state, action in zip(where, taken, strict=True) if not ended[state]]
    texts = set(map(str, actions))
    named = [
        by_number.get(float(a), a) if isinstance(a, numbers.Real) and str(a) not in texts else a
        for _, a in live
    ]
    table = np.zeros((len(states), len(actions)))
    table[[state for state, _ in live], positions(f"action of {name}:", actions, named)] = 1.0
    return table


def _from_choices(rows: Sequence[int], choices: Sequence[Any], mdp: Model, name: str) -> Array:
    """The table in which each row has an action, or a mapping from actions to probabilities."""
    table = np.zeros(mdp.mask.shape)
    for row, choice in zip(rows, choices, strict=True):
        try:
            for action, share in choice.items() if isinstance(choice, Mapping) else [(choice, 1)]:
                (column,) = positions("action", mdp.actions, [action])
                table[row, column] += as_number("A probability", share)
        except InputError as error:
            raise InputError(f"{name}, in state {brief(mdp.states[row])}: {error}") from None
    return table


def for_each_period(policy: Any, mdp: Model) -> Array:
    """(H, S, A), from one policy for all periods or from one for each."""
    policy, shape, periods = unwrapped(policy), mdp.mask.shape, mdp.horizon or 0

    masks = np.broadcast_to(period_masks(mdp), (periods, *shape))

    def each_of(policies: Iterable[object]) -> Array:
        return np.stack(
            [
                as_policy(each, masks[t], mdp, f"policy of period {t + 1}")
                for t, each in enumerate(policies)
            ]
        )

    def one_for_all() -> Array:
        if period_masks(mdp).ndim == 3:
            return each_of([policy] * periods)
        return np.broadcast_to(as_policy(policy, mdp.mask, mdp), (periods, *shape))

    def one_for_each() -> Array:
        if len(policy) != periods:
            raise InputError(
                f"policy must have shape {shape}, or be one for each of the {periods:,} periods, "
                f"but has {len(policy):,} rows."
            )
        return each_of(policy)

    if not isinstance(policy, list | tuple | np.ndarray) or _is_flat(policy):
        return one_for_all()
    if len(policy) != shape[0] or not all(_is_flat(row) and len(row) == shape[1] for row in policy):
        return one_for_each()
    if np.asarray(policy).dtype.kind == "f":
        return one_for_all()
    return _agreed(
        [one_for_all, one_for_each],
        f"With {periods} periods, states and actions, these whole numbers could be each period's "
        "actions or each state's probabilities. Write probabilities as floats, such as 1.0, or "
        "give a table of them for each period.",
    )


def require_covered(target: Array, behavior: Array, mdp: Model | None) -> None:
    """No importance ratio can make up for an action that the behavior never takes."""
    for state, action in np.argwhere((target > 0) & (behavior == 0))[:1].tolist():
        labels = (mdp.states[state], mdp.actions[action]) if mdp else (state, action)
        raise InputError(
            f"In state {brief(labels[0])} the target policy may take the action "
            f"{brief(labels[1])}, which the behavior never takes. So the target's values cannot "
            "be learned from it. Give the behavior some chance of that action."
        )


def as_policy(
    policy: object,
    mask: Array,
    mdp: Model | None = None,
    name: str = "policy",
    *,
    shared: bool = False,
    labels: _Labels | None = None,
) -> Array:
    """A valid (S, A) policy, from a table of probabilities or from an action for each state.

    With `shared` it may also be one row of probabilities for all states. A row that could as well
    list the states' actions is then refused, so that no list means two things. Without a model,
    `labels` may give the states and the actions.
    """
    states, actions = (mdp.states, mdp.actions) if mdp else labels or map(range, mask.shape)
    if isinstance(policy, str | os.PathLike):
        raise InputError(
            f"{name} must be a table, but is {brief(policy)}. `offpac.load_policy` makes one from "
            'a file, or from the word "uniform".'
        )
    policy = unwrapped(policy)
    ended = np.asarray(~mask.any(1))
    if mdp:
        ended = mdp.terminal if mdp.period is None else mdp.terminal | ended

    def checked(given: object) -> Array:
        table = as_floats(name, given)
        table[masked_entries(given)] = 0
        if table.shape != mask.shape:
            raise InputError(
                f"{name} must have shape (states, actions) = {mask.shape}, but has {table.shape}."
            )
        return _checked(table, mask, ended, mdp, name, (states, actions))

    def as_actions() -> Array:
        return checked(_taking_actions(policy, states, actions, ended, name))

    def as_row() -> Array:
        row = as_floats(name, by_label(name, policy, 0.0, action=actions))
        return checked(np.tile(row, (len(states), 1)))

    if mdp and callable(policy):
        rows = np.flatnonzero(~ended & mask.any(1)).tolist()
        return checked(_from_choices(rows, of_each_state(mdp, name, policy, rows), mdp, name))
    if mdp and isinstance(policy, Mapping) and any(isinstance(c, Mapping) for c in policy.values()):
        rows = positions("state", states, policy).tolist()
        return checked(_from_choices(rows, list(policy.values()), mdp, name))
    if not _is_flat(policy):
        return checked(by_label(name, policy, 0.0, state=states, action=actions))
    if not shared or isinstance(policy, Mapping) or len(policy) != len(actions):
        return as_actions()
    return _agreed(
        [as_row, as_actions],
        f"{name}, {brief(policy)}, could be each state's action or the probabilities that all "
        "states share. Give a table with a row of probabilities for each state.",
    )


def indexed(name: str, which: Sequence[int | np.integer]) -> str:
    """One policy of a batch, as in "policy[2, 0]"."""
    return f"{name}{list(map(int, which))}" if which else name


def checked_tables(tables: Array, mdp: Model, name: str) -> Array:
    """Valid policies, from floats of shape (..., S, A), which are overwritten."""
    mask = period_masks(mdp)
    return _checked(
        tables, mask, mdp.terminal | ~mask.any(-1), mdp, name, (mdp.states, mdp.actions)
    )


def _checked(
    table: Array, mask: Array, ended: Array, mdp: Model | None, name: str, labels: _Labels
) -> Array:
    """The tables, rescaled. The rows of `ended` states are ignored, and spent ones' may be zero."""
    states, actions = labels
    ignored = ended | (is_spent(mdp) & ~table.any(-1)) if mdp else ended
    np.copyto(table, uniform_policy(mask), where=ignored[..., None])
    for wrong, rule in (
        (~(table >= 0), "probabilities must be at least 0"),
        (~mask & (table != 0), "an unavailable action must have probability 0"),
    ):
        if wrong.any():
            *which, state, action = place = tuple(np.argwhere(wrong)[0])
            raise InputError(
                f"{indexed(name, which)}: {rule}, but state {brief(states[state])}, "
                f"action {brief(actions[action])} has {table[place]:.8g}."
            )
    totals = np.where(ignored, 1.0, table.sum(-1))
    rows = (table * ~ignored[..., None]).reshape(-1, len(actions))
    off = ~ignored & ~rows_sum_to_one(rows).reshape(totals.shape)
    if off.any():
        *which, state = place = tuple(np.argwhere(off)[0])
        raise InputError(
            f"{indexed(name, which)}: each state's probabilities must sum to 1, "
            f"but those of state {brief(states[state])} sum to {totals[place]:.8g}."
        )
    return np.asarray(table / np.where(np.abs(totals - 1) > 1e-13, totals, 1.0)[..., None])
