"""The algorithm of a saved `Learner`, as plain data and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse

from offpac.algorithms import presets
from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.base import BaseAlgorithm
from offpac.algorithms.overrides import built_in_parts, describe, override, part_name
from offpac.algorithms.trace_roles import features_of
from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.mdp.features import Features
from offpac.store.migrations.earlier_parts import as_saved
from offpac.store.saved_learner import LearnerHeader

_ROWS = "values", "active", "offsets", "size"


def feature_arrays(algorithm: BaseAlgorithm) -> dict[str, Array]:
    """Its parts' features, which its settings only name."""
    return {
        f"features.{role}.{name}": np.asarray(getattr(features, name))
        for role, part in algorithm.parts.items()
        if (features := features_of(part))
        for name in (*_ROWS, "actions")
        if getattr(features, name) is not None
    }


def _is_code(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def algorithm_for(
    header: LearnerHeader, arrays: Mapping[str, Array], given: Algorithm | Agent | None
) -> Algorithm | Agent:
    """What a saved learner carries on with: the rule that it had, whatever today's defaults are."""
    settings = header["settings"]
    algorithm = (
        _saved_algorithm(header, arrays) if given is None else presets.without_networks(given)
    )
    if not isinstance(algorithm, Algorithm):
        return algorithm
    algorithm, added = as_saved(algorithm, settings)
    settings |= added
    if added:
        algorithm = override(algorithm, added)
    if "critic.init_scale" in settings.keys() & describe(algorithm):  # which has done its work
        return override(algorithm, {"critic.init_scale": settings["critic.init_scale"]})
    return algorithm


def _saved_algorithm(header: LearnerHeader, arrays: Mapping[str, Array]) -> Algorithm | Agent:
    """The algorithm from its settings. A file never makes us import anything."""
    settings = dict(header["settings"])
    for key in {"critic.features", "actor.features"} & settings.keys():
        prefix = f"features.{key.partition('.')[0]}."
        *rows, size = (arrays[prefix + name] for name in _ROWS)
        matrix = sparse.csr_array(tuple(rows), shape=(len(rows[2]) - 1, int(size)))
        matrix.check_format()
        actions = int(arrays.get(prefix + "actions", 0)) or None
        settings[key] = replace(Features.of(matrix, key, str(settings[key])), actions=actions)
    own = [value for value in (header.get("agent"), *settings.values()) if _is_code(value)]
    if own:
        raise InputError(
            f"it uses your own {brief(own[0])}, and a file holds no code. Pass the algorithm too, "
            "as in Learner.load(path, algorithm)."
        )
    base = cast(Agent, built_in_parts(Agent)[header["agent"]]()) if "agent" in header else "kl"
    return presets.without_networks(presets.algorithm(base, settings, name=header["algorithm"]))


def require_same(header: LearnerHeader, algorithm: BaseAlgorithm) -> None:
    """A user's class may have moved to another module, but nothing else may differ."""
    kind = part_name(type(algorithm)) if isinstance(algorithm, Agent) else None
    then = {"the agent": header.get("agent"), **header["settings"]}
    saved, given = (
        {key: str(v).partition(":")[2] if _is_code(v) else v for key, v in settings.items()}
        for settings in (then, {"the agent": kind, **describe(algorithm)})
    )
    for key in saved | given:
        if saved.get(key) != given.get(key):
            raise InputError(
                f"it was saved with {key} = {brief(saved.get(key))}, but the algorithm given has "
                f"{brief(given.get(key))}."
            )
