"""Finding a learned policy's probabilities for one observation."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from offpac.arrays import Array, greedy_policy, softmax_policy
from offpac.errors import InputError, brief, unknown
from offpac.mdp.specs import parse_arguments
from offpac.mdp.tiles import Tiles, numbers_of


def place_among(states: Sequence[Hashable], observation: object) -> int:
    """An observation of several whole numbers has their tuple, as text, for its label."""
    labels = [
        np.asarray(observation).tolist() if np.isscalar(observation) else None,
        str(observation),
    ]
    if isinstance(observation, tuple | list | np.ndarray):
        labels.append(str(tuple(numbers_of(observation).astype(int).tolist())))
    for label in labels:
        if label in states:
            return states.index(label)
    raise unknown("state", observation, states)


def tiled_policy(
    settings: Mapping[str, object], weights: Mapping[str, Array], observation: object
) -> Array:
    """The softmax of the actor's tiles, or else the greedy policy of the critic's."""
    role = "actor" if "actor" in weights else "critic"
    if role == "critic" and settings.get("actor") != "greedy":
        raise InputError("This result holds no policy: its actor learned nothing.")
    named = parse_arguments(str(settings[f"{role}.features"]).partition(":")[2])[1]
    tiles = Tiles(named["tilings"], *(tuple(named[key]) for key in ("bins", "low", "high")))
    point = numbers_of(observation)
    if len(point) != len(tiles.bins) or not np.isfinite(point).all():
        raise InputError(
            f"An observation must have {len(tiles.bins)} finite numbers, but got "
            f"{brief(observation)}."
        )
    row = tiles.times(weights[role], point)
    return (softmax_policy if role == "actor" else greedy_policy)(row, np.ones(len(row), bool))
