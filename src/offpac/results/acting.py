"""Finding a learned policy's probabilities for one observation."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_flags, greedy_policy, softmax_policy
from offpac.envs.tiles import numbers_of, stored_tiles
from offpac.errors import InputError, brief, unknown
from offpac.mdp.labels import Labels


def allowed_by(mask: ArrayLike | None, n_actions: int) -> Array:
    """A user's mask as a flag for each action."""
    flags = np.ones(n_actions, bool) if mask is None else as_flags("mask", mask)
    if flags.shape != (n_actions,) or not flags.any():
        raise InputError(
            f"mask must have a flag for each of the {n_actions} actions and allow one, but got "
            f"{brief(mask)}."
        )
    return flags


def place_among(states: Sequence[Hashable], observation: object) -> int:
    """An observation of several whole numbers has their tuple, as text, for its label."""
    known = states if isinstance(states, Labels) else Labels(states)  # type: ignore[arg-type]
    place, labels = known.find(observation), []
    if place is not None:
        return place
    if isinstance(observation, tuple | list | np.ndarray):
        numbers = [int(x) if x.is_integer() else x for x in numbers_of(observation).tolist()]
        labels = [tuple(numbers), *numbers[: len(numbers) == 1]]
    for label in labels:
        if label in known:
            return known.index(label)
    raise unknown("state", observation, states)


def masked_policy(policy: Array, q: Array, allowed: Array) -> Array:
    """A table's row among the allowed actions. If it gives those no chance, the critic chooses."""
    chances = policy * allowed
    if allowed.all() or not policy.any():
        return policy
    return chances / chances.sum() if chances.any() else greedy_policy(np.nan_to_num(q), allowed)


def tiled_policy(
    settings: Mapping[str, object],
    weights: Mapping[str, Array],
    observation: object,
    allowed: Array,
) -> Array:
    """The softmax of the actor's tiles, or else the greedy policy of the critic's."""
    role = "actor" if "actor" in weights else "critic"
    if role == "critic" and settings.get("actor") != "greedy":
        raise InputError("This result holds no policy: its actor learned nothing.")
    tiles, point = stored_tiles(str(settings[f"{role}.features"])), numbers_of(observation)
    if len(point) != len(tiles.bins) or not np.isfinite(point).all():
        raise InputError(
            f"An observation must have {len(tiles.bins)} finite numbers, but got "
            f"{brief(observation)}."
        )
    row = tiles.times(weights[role], point)
    return (softmax_policy if role == "actor" else greedy_policy)(row, allowed)
