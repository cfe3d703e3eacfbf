"""Algorithms as earlier releases had them, for the learners and the work that those stored."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from offpac.store.code import our_base

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm
    from offpac.algorithms.part import Part


def uncentred(algorithm: "Algorithm") -> "Algorithm":
    """With the critic that `auto` had in version 0.1.0 in the place of today's."""
    critic = algorithm.critic
    earlier = our_base(critic, "ExpectedSarsa")
    if earlier is None or our_base(critic, "CentredSarsa") is not type(critic):
        return algorithm
    return replace(algorithm, critic=earlier(**critic.settings()))


def as_first_keyed(part: "Part") -> "Part":
    """V-trace with an infinite cap keeps the key that it had before there was that setting."""
    if not our_base(part, "VTrace") or vars(part)["ratio_cap"] != math.inf:
        return part
    earlier = copy.copy(part)
    vars(earlier)["ratio_cap"] = None  # which a fingerprint leaves out
    return earlier


def as_saved(
    algorithm: "Algorithm", saved: Mapping[str, object]
) -> tuple["Algorithm", dict[str, object]]:
    """The algorithm that a learner with these settings had, and the settings added since.

    One built on the `auto` of 0.1.0 keeps its critic, and a V-trace from before the cap has none.
    """
    if saved.get("critic") == "expected-sarsa":
        algorithm = uncentred(algorithm)
    if our_base(algorithm.critic, "VTrace") and "critic.ratio_cap" not in saved:
        return algorithm, {"critic.ratio_cap": math.inf}
    return algorithm, {}
