"""One step of an `ExactActor`, which runs in NumPy."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import cast

import numpy as np

from offpac.algorithms.part import Schedule
from offpac.algorithms.roles import ExactActor
from offpac.arrays import Array
from offpac.engine.runs import OVERFLOWING, Runs
from offpac.errors import InputError, brief
from offpac.exact.tables import Tables
from offpac.store.code import is_ours

_NEVER = -1e4  # a logit this far below its row's largest has a probability of exactly 0


def take_exact_step(runs: Runs, tables: Tables, sizes: Array, moving: Array | None = None) -> None:
    """Move the logits of all runs, or the `moving` ones, each by its own step size."""
    actor = cast(ExactActor, runs.algorithm.actor)
    declared = {name.removeprefix("actor."): table for name, table in runs.tables.items()}
    own = {name: table for name, table in declared.items() if hasattr(actor, name)}
    if own:  # one run at a time, so that `self.count[0]` is each run's, as it is in a hook
        rows = [slice(run, run + 1) for run in range(len(sizes))]
        direction = np.concatenate(
            [_direction(actor, tables[row], {k: v[row] for k, v in own.items()}) for row in rows]
        )
    else:
        direction = _direction(actor, tables, {})
    free = runs.mask if moving is None else runs.mask & moving[:, None, None]
    change = np.where(free, sizes[:, None, None] * direction, 0.0)
    if not is_ours(type(actor).__module__) and not np.isfinite(change).all():
        change = _with_zero_probabilities(runs, tables, change)
    runs.add_to_theta(change)


def _direction(actor: ExactActor, tables: Tables, own: Mapping[str, Array]) -> Array:
    """The actor's answer, with a `self` that has its tables and its schedules' current values."""
    seen, name = copy.copy(actor), type(actor).__name__
    schedules = {key: value for key, value in vars(actor).items() if isinstance(value, Schedule)}
    vars(seen).update({key: each.value(tables.t + 1.0) for key, each in schedules.items()}, **own)
    try:
        direction = np.asarray(seen.exact_direction(tables))
    except dataclasses.FrozenInstanceError as error:
        raise InputError(
            f"{name}.exact_direction {error}, since all runs share the part. Declare it as a "
            "Table in the class, and write into that, as in `self.velocity[:] = ...`."
        ) from None
    shape = tables.theta.shape
    if direction.dtype.kind not in "biuf" or direction.shape[-2:] not in (shape[1:], shape[2:], ()):
        raise InputError(
            f"{name}.exact_direction must return numbers of shape (runs, S, A) = {shape}, but "
            f"returned {direction.shape or brief(direction)}."
        )
    return np.broadcast_to(direction, shape)


def _with_zero_probabilities(runs: Runs, tables: Tables, change: Array) -> Array:
    """The change with finite logits in place of minus infinity. Diverging runs are left alone.

    What else a probability of 0 has made infinite or NaN is refused.
    """
    sound = (np.abs(tables.theta) < OVERFLOWING).all((1, 2), keepdims=True)
    dropped, moved = sound & (change == -np.inf), tables.theta + change
    top = np.where(runs.mask, moved, -np.inf).max(-1, keepdims=True)
    own_rows = not runs.recipe.grouped and "actor" not in runs.recipe.features
    if own_rows:
        change = np.where(dropped, top + _NEVER - tables.theta, change)
    has_zeros = (dropped | (tables.policy == 0)).any((1, 2), keepdims=True)
    for run, state, action in np.argwhere(sound & has_zeros & ~np.isfinite(change))[:1]:
        advice = "Where a probability is 0, keep it out of logarithms and divisions with np.where."
        if dropped[run, state, action] and not own_rows:
            advice = "With actor.features or actor.groups, an action cannot get probability 0."
        raise InputError(
            f"{type(runs.algorithm.actor).__name__}.exact_direction gave "
            f"{change[run, state, action]} at step {tables.t + 1:,}, in the state "
            f"{brief(runs.mdp.states[state])} for the action {brief(runs.mdp.actions[action])}. "
            + advice
        )
    return change
