"""Which seeds of which plan form a block, the unit of work that one `Job` takes.

`train`, a sweep and a cluster all leave that choice to `form_blocks`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.training.job import kind_of
from offpac.training.plan import Plan


class SeedBlock(NamedTuple):
    plan: Plan
    seeds: tuple[int, ...]


def form_blocks(wanted: Mapping[Plan, Sequence[int]], workers: int) -> list[SeedBlock]:
    """Blocks that cover each plan's wanted seeds in order, and keep `workers` threads busy.

    One plan's blocks have nearly equal widths.
    """
    blocks = []
    for plan, seeds in wanted.items():
        kind = kind_of(plan)
        threads = math.ceil(workers / len(wanted)) if kind.gains_from_threads(plan) else 1
        fewest = math.ceil(len(seeds) / kind.most_seeds(plan))
        count = min(len(seeds), math.ceil(fewest / threads) * threads)
        blocks += [SeedBlock(plan, tuple(part.tolist())) for part in np.array_split(seeds, count)]
    return blocks


def checkpoint_of(saved: Mapping[str, Array], seeds: Sequence[int]) -> dict[str, Array]:
    """The checkpoint that a block of only these consecutive seeds would have made."""
    width, first = len(saved["seeds"]), saved["seeds"].tolist().index(seeds[0])
    part = dict(saved)
    for name, array in saved.items():
        if array.shape[:1] == (width,) and array.dtype.kind != "U":
            part[name] = array[first : first + len(seeds)]
    return part
