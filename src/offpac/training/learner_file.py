"""A saved `Learner`: an `.npz` of plain arrays. docs/training.md describes the format."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np
from scipy import sparse

from offpac.algorithms import presets
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.centred import uncentred
from offpac.algorithms.overrides import describe
from offpac.algorithms.state_critics import VTrace
from offpac.algorithms.trace_roles import features_of
from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.text import require_file
from offpac.mdp.features import Features
from offpac.store.archives import load_arrays, pack_json, unpack_json, write_npz
from offpac.store.files import require_version

FORMAT_VERSION = 2
_ROWS = "values", "active", "offsets", "size"


class Header(TypedDict):
    algorithm: str
    settings: dict[str, object]
    discount: float
    reward_bound: float | None
    seed: int
    draws: int


def write_learner(
    path: Path, algorithm: Algorithm, facts: Mapping[str, object], arrays: dict[str, Array]
) -> None:
    header = pack_json({**facts, "algorithm": algorithm.name, "settings": describe(algorithm)})
    for role, part in algorithm.parts.items():
        features = features_of(part)
        if features:
            arrays = arrays | {
                f"features.{role}.{k}": np.asarray(getattr(features, k)) for k in _ROWS
            }
    write_npz({"offpac_learner": np.array(FORMAT_VERSION), "header": header} | arrays, path)


def read_learner(path: Path) -> tuple[Header, dict[str, Array]]:
    """The header and the arrays."""
    require_file(path)
    arrays = load_arrays(path)
    if "offpac_learner" not in arrays:
        raise InputError(f"{path} is not a saved Learner.")
    require_version(int(arrays["offpac_learner"]), FORMAT_VERSION, path)
    return unpack_json(arrays["header"]), arrays


def _is_code(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def algorithm_for(
    header: Header, arrays: Mapping[str, Array], given: Algorithm | None
) -> Algorithm:
    """What a saved learner carries on with: the rule that it had, whatever today's defaults are.

    One built on the `auto` of 0.1.0 keeps its critic, and a V-trace from before the cap has none.
    """
    settings = header["settings"]
    algorithm = _saved_algorithm(header, arrays) if given is None else presets.algorithm(given)
    if settings.get("critic") == "expected-sarsa":
        algorithm = uncentred(algorithm)
    if isinstance(algorithm.critic, VTrace) and "critic.ratio_cap" not in settings:
        settings["critic.ratio_cap"] = math.inf
        algorithm = presets.algorithm(algorithm, {"critic.ratio_cap": math.inf})
    if "critic.init_scale" in settings.keys() & describe(algorithm):  # which has done its work
        return presets.algorithm(algorithm, {"critic.init_scale": settings["critic.init_scale"]})
    return algorithm


def _saved_algorithm(header: Header, arrays: Mapping[str, Array]) -> Algorithm:
    """The algorithm from its settings. A file never makes us import anything."""
    settings = dict(header["settings"])
    for key in {"critic.features", "actor.features"} & settings.keys():
        *rows, size = (arrays[f"features.{key.partition('.')[0]}.{name}"] for name in _ROWS)
        matrix = sparse.csr_array(tuple(rows), shape=(len(rows[2]) - 1, int(size)))
        matrix.check_format()
        settings[key] = Features.of(matrix, key, str(settings[key]))
    own = [value for value in settings.values() if _is_code(value)]
    if own:
        raise InputError(
            f"it uses your own {brief(own[0])}, and a file holds no code. Pass the algorithm too, "
            "as in Learner.load(path, algorithm)."
        )
    return presets.algorithm("kl", settings, name=header["algorithm"])


def require_same(header: Header, algorithm: Algorithm) -> None:
    """A user's class may have moved to another module, but nothing else may differ."""
    saved, given = (
        {key: str(v).partition(":")[2] if _is_code(v) else v for key, v in settings.items()}
        for settings in (header["settings"], describe(algorithm))
    )
    for key in saved | given:
        if saved.get(key) != given.get(key):
            raise InputError(
                f"it was saved with {key} = {brief(saved.get(key))}, but the algorithm given has "
                f"{brief(given.get(key))}."
            )
