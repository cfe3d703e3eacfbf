"""Algorithms as earlier releases had them, for the learners and the work that those stored."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from offpac.store.code import our_base
from offpac.store.fingerprint import Fingerprint

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm
    from offpac.algorithms.part import Part
    from offpac.algorithms.presets import AnyAlgorithm
    from offpac.training.plan import Plan

_Algorithm = TypeVar("_Algorithm", bound="AnyAlgorithm")


def uncentred(algorithm: _Algorithm) -> _Algorithm:
    """With the critic that `auto` had in version 0.1.0 in the place of today's."""
    critic = algorithm.parts.get("critic")
    earlier = our_base(critic, "ExpectedSarsa")
    if critic is None or earlier is None or our_base(critic, "CentredSarsa") is not type(critic):
        return algorithm
    return replace(algorithm, critic=earlier(**critic.settings()))


def as_first_keyed(part: "Part") -> "Part":
    """V-trace with an infinite cap keeps the key that it had before there was that setting."""
    if not our_base(part, "VTrace") or vars(part)["ratio_cap"] != math.inf:
        return part
    earlier = copy.copy(part)
    vars(earlier)["ratio_cap"] = None  # which a fingerprint leaves out
    return earlier


def may_have_wrapped(plan: "Plan") -> bool:
    """Whether a user's hooks have integers that earlier releases' arithmetic could get wrong."""
    parts = () if plan.algorithm.is_exact else plan.algorithm.parts.values()
    settings = [value for part in parts for value in part.settings().values() if callable(value)]
    code = Fingerprint([type(part) for part in parts], settings)
    counts = {"t", "episode_step", "state_visits", "pair_visits"}
    operations = {"**", "pow", "power", "<<", ">>", "round"}
    return code.has_users_code and (plan.debug or bool(code.names & (counts | operations)))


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
