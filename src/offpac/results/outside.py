"""The exact scores of policies that were learned outside offpac."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, as_count, brief, warn
from offpac.exact.returns import (
    learned_values,
    require_finite_returns,
    require_gain_to_learn,
    returns_and_gaps,
)
from offpac.mdp.criterion import AVERAGE, TOTAL
from offpac.mdp.periods import unrolled
from offpac.mdp.policies import checked_tables, unwrapped
from offpac.mdp.policy_batches import finished_states, stacked, taking_positions
from offpac.results.plain_result import PlainResult, problem_of
from offpac.sources.mdp import MDP

R = TypeVar("R", bound=PlainResult)


def scored(kind: type[R], mdp: MDP, steps: Iterable[float], policies: object, name: str) -> R:
    """A result like those of `train`, which also unrolls a horizon."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"name must be some text, but got {brief(name)}.")
    points, model = _as_steps(steps), MDP._of(unrolled(mdp)) if mdp.horizon else mdp
    tables = _as_tables(stacked("policies", policies, mdp), mdp, model, len(points))
    uniform, finished = uniform_policy(model.mask), finished_states(model)
    tables[:, :, finished] = uniform[finished]
    lost = np.logical_or.accumulate(np.isnan(tables).any((2, 3)), axis=1)
    tables[lost] = uniform
    try:
        tables = checked_tables(tables, model, "policies")
    except InputError as error:
        advice = "Give probabilities or actions, and not logits or action values."
        if not model.mask[~finished].all():
            advice += " For a learner that ignores masks, give env.as_played(policies)."
        raise InputError(f"{error} {advice}") from None
    if model.criterion is TOTAL:
        require_finite_returns(model)
    if model.criterion is AVERAGE:
        require_gain_to_learn(model)
    returns, gaps = np.stack([returns_and_gaps(model, run) for run in tables], axis=1)
    last, values = tables[:, -1].copy(), learned_values(model, tables[:, -1])
    returns[lost] = gaps[lost] = last[lost[:, -1]] = values[lost[:, -1]] = np.nan
    diverged = {run: int(points[row.argmax()]) for run, row in enumerate(lost) if row.any()}
    if diverged:
        warn(
            f"{len(diverged)} of {len(lost)} runs of {name} diverged, so they have no mean: "
            f"policies{np.argwhere(lost)[0].tolist()} is the first to hold NaN."
        )
    return kind(
        problem=problem_of(model),
        algorithm=name,
        settings={"source": "policies"},
        seeds=tuple(range(len(tables))),
        steps=points,
        series={"expected_return": returns, "gap": gaps},
        policies=last,
        theta=np.full_like(last, np.nan),
        q=np.full_like(last, np.nan),
        values=values,
        diverged=diverged,
    )


def _as_steps(steps: Iterable[float]) -> Array:
    listed = unwrapped(steps)
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise InputError(f"steps must list the step of each policy, but is {brief(steps)}.")
    points = np.array([as_count(f"steps[{i}]", step, 0) for i, step in enumerate(listed)], np.int64)
    for i in np.flatnonzero(np.diff(points) <= 0)[:1]:
        raise InputError(
            f"steps must increase, but steps[{i + 1}] is {points[i + 1]:,}, after {points[i]:,}."
        )
    return points


def _as_tables(given: Array, mdp: MDP, model: MDP, count: int) -> Array:
    """(seeds, count, S, A) for `model`, which is `mdp` or its unrolled form."""
    sizes, width, own = (mdp.n_states, model.n_states), mdp.n_actions, given.shape[2:]
    is_table = own in [(size, width) for size in sizes] or own == (mdp.horizon, *mdp.mask.shape)
    with np.errstate(invalid="ignore"):
        are_actions = own in [(size,) for size in sizes] and not (given % 1 > 0).any()
    if given.shape[1:2] != (count,) or not (is_table or are_actions):
        raise InputError(
            f"policies must have shape (seeds, steps, states, actions) = (seeds, {count}, "
            f"{model.n_states}, {width}), or hold whole actions without the last axis, but has "
            f"{given.shape}. For one seed, give [policies]."
        )
    if is_table:
        tables = given.reshape(len(given), count, -1, width).astype(float, copy=False)
        return np.tile(tables, (model.n_states // tables.shape[2], 1))
    if given.shape == (count, *model.mask.shape) and (given.sum(2) == 1).all():
        raise InputError(
            f"policies of shape {given.shape} could be each state's action, or one seed's "
            "probabilities. Give probabilities, with shape (seeds, steps, states, actions)."
        )
    return taking_positions("policies", np.tile(given, model.n_states // own[0]), model)
