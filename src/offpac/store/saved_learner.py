"""A saved `Learner`: an `.npz` of plain arrays. docs/training.md describes the format."""

from collections.abc import Mapping
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.store.archives import load_arrays, pack_json, unpack_json, write_npz
from offpac.store.files import require_version

FORMAT_VERSION = 3  # which added agents. Other learners are still written as version 2


class LearnerHeader(TypedDict):
    algorithm: str
    settings: dict[str, object]
    discount: float
    reward_bound: float | None
    average: NotRequired[bool]
    seed: int
    draws: int
    agent: NotRequired[str]  # its class


def write_learner(path: Path, header: LearnerHeader, arrays: Mapping[str, Array]) -> None:
    version = np.array(FORMAT_VERSION if "agent" in header else 2)
    write_npz({"offpac_learner": version, "header": pack_json(header), **arrays}, path)


def read_learner(path: Path) -> tuple[LearnerHeader, dict[str, Array]]:
    """The header and the arrays."""
    arrays = load_arrays(path)
    if "offpac_learner" not in arrays:
        raise InputError(f"{path} is not a saved Learner.")
    require_version(int(arrays["offpac_learner"]), FORMAT_VERSION, path)
    return unpack_json(arrays["header"]), arrays
