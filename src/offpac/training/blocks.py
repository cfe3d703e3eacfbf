"""Which seeds of which plans form a block, the unit of work that one `Job` takes.

`train`, a sweep and a cluster all leave that choice to `form_blocks`.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

from offpac.arrays import Array
from offpac.training.job import kind_of
from offpac.training.plan import Member, Plan


def form_blocks(wanted: Mapping[Plan, Sequence[int]], workers: int) -> list[list[Member]]:
    """Blocks that cover each plan's wanted seeds in order, and keep `workers` threads busy.

    Plans of one family share blocks, so that cells with few seeds still fill the vector lanes.
    Families take turns, so that one can run while another compiles or holds the GIL.
    """
    families: dict[Hashable, dict[Hashable, list[Member]]] = {}
    blocks: list[tuple[float, list[Member]]] = []
    for plan, seeds in wanted.items():
        if plan.by_episodes:  # each seed's episodes end at steps of its own
            blocks += [(i / len(seeds), [Member(plan, (seed,))]) for i, seed in enumerate(seeds)]
            continue
        kind = kind_of(plan)
        family, cohort = (kind.family(plan), kind.cohort(plan)) if len(wanted) > 1 else (0, 0)
        families.setdefault(family, {}).setdefault(cohort, []).append(Member(plan, tuple(seeds)))
    for cohorts in families.values():
        members = [member for cohort in cohorts.values() for member in cohort]
        plan, runs = members[0].plan, sum(len(member.seeds) for member in members)
        kind = kind_of(plan)
        threads = math.ceil(workers / len(families)) if kind.gains_from_threads(plan) else 1
        count = math.ceil(math.ceil(runs / kind.most_seeds(plan)) / threads) * threads
        size, lanes = math.ceil(runs / count), kind.lanes(plan)
        *full, last = _cut(members, size + -size % lanes if size > lanes else size)
        left = sum(len(member.seeds) for member in last)
        if full and (2 * left < lanes < size or left == 1 < size < lanes):
            last = full.pop() + last  # alone, it would need a narrower loop compiled
        blocks += [(index / (len(full) + 1), block) for index, block in enumerate([*full, last])]
    return [block for _, block in sorted(blocks, key=lambda pair: pair[0])]


def _cut(members: Sequence[Member], size: int) -> Iterator[list[Member]]:
    block, room = list[Member](), size
    for plan, seeds in members:
        done = 0
        while done < len(seeds):
            taken = seeds[done : done + room]
            block.append(Member(plan, taken))
            done, room = done + len(taken), room - len(taken)
            if room == 0:
                yield block
                block, room = [], size
    if block:
        yield block


def checkpoint_of(saved: Mapping[str, Array], seeds: Sequence[int]) -> dict[str, Array]:
    """The checkpoint that a block of only these consecutive seeds would have made."""
    width, first = len(saved["seeds"]), saved["seeds"].tolist().index(seeds[0])
    part = dict(saved)
    for name, array in saved.items():
        if array.shape[:1] == (width,) and array.dtype.kind != "U":
            part[name] = array[first : first + len(seeds)]
    return part
