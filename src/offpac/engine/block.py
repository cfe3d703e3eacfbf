"""A block: runs that advance together, in groups of one run for each vector lane.

Its runs may differ in their model, and in any hyperparameter that is a float or an array. A run's
numbers do not depend on its neighbours, or on the number of lanes.
"""

import copy
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array
from offpac.engine.kernels import dependencies_of, kernels_for
from offpac.engine.layout import TICKS, stream_keys
from offpac.engine.memory import BUFFER, LEAST_ROOM
from offpac.jit.lane_struct import LaneStruct

if TYPE_CHECKING:
    from offpac.engine.runs import Runs


class Block:
    """Makes one block of `members`, whose recipes have equal `structure` and that took no steps.

    Neighbours with equal `keys` form one of its `cohorts`, each of which is a `Runs` too.
    `t` steps have been taken in all of its `size` runs.
    """

    def __init__(self, members: Sequence["Runs"], keys: Sequence[Hashable] | None = None) -> None:
        first, self.size, self.t = members[0], sum(len(runs.seeds) for runs in members), 0
        self.members, self._binding, self._debug = list(members), first.binding, first.recipe.debug
        found = dependencies_of(first.binding)
        self.width = 1 if found.prints else first.recipe.lanes(self.size)
        self._flags = first.recipe.model_flags(self.width)
        self._find_kernels(found.digest)
        groups = math.ceil(self.size / self.width)
        self.struct = LaneStruct(first.binding.fields, groups, self.width)
        self.refreshes = first.algorithm.refreshes
        self._behavior: Array | None = None
        self._tabulated: Array | None = None  # where the kernel writes it
        records, tables = self._gather(keys or range(len(members)))
        self._buffer = tables.get(BUFFER)
        self.full_at = math.inf if self._buffer is None else 0  # the step at which it must grow
        own = stream_keys([seed for runs in members for seed in runs.seeds]) | {"records": records}
        own |= {memory.field: tables[name] for name, memory in first.binding.tables.items()}
        self.struct.fill(slice(0, self.size), own)
        for runs in members:
            values = runs.recipe.field_values()
            self.struct.fill(runs.lanes, values)
        self._fill_spare_lanes(values | own)
        self._share_curves()

    def _gather(self, keys: Sequence[Hashable]) -> tuple[Array, dict[str, Array]]:
        """Move the members' arrays side by side, so that a cohort's are slices too."""
        first, members = self.members[0], self.members
        records, tables, self.cohorts = first.records, first.tables, members
        first.block, first.lanes = self, slice(0, self.size)
        if len(members) == 1:
            return records, tables
        records = first.binding.record.allocate(self.size, len(first.mask))
        np.concatenate([runs.records for runs in members], out=records)
        tables = {name: np.concatenate([runs.tables[name] for runs in members]) for name in tables}
        done, self.cohorts = 0, []
        for _, group in itertools.groupby(zip(keys, members, strict=True), lambda pair: pair[0]):
            seeds: list[int] = []
            for _, runs in group:
                begin, seeds = done + len(seeds), seeds + runs.seeds
                runs.moved(records, tables, slice(begin, done + len(seeds))).block = self
            cohort = copy.copy(runs).moved(records, tables, slice(done, done + len(seeds)))
            cohort.seeds, done = seeds, done + len(seeds)
            self.cohorts.append(cohort)
        return records, tables

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"kernels": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._find_kernels(dependencies_of(self._binding).digest)

    def _find_kernels(self, digest: str) -> None:
        self.kernels = kernels_for(self._binding, digest, self.width, self._debug, **self._flags)

    def _fill_spare_lanes(self, values: Mapping[str, ArrayLike]) -> None:
        """They repeat the last run, in memory of their own. Nothing reads their results."""
        spare = slice(self.size, self.struct.size)
        if spare.start == spare.stop:
            return
        copies = dict(values)
        for name, value in values.items():
            field = self.struct.fields[name]
            if np.ndim(value) > len(field.shape):
                copies[name] = np.repeat(np.asarray(value)[-1:], spare.stop - spare.start, axis=0)
        self.struct.fill(spare, copies)

    def _share_curves(self) -> None:
        """The first run with some curve computes it for the others, unless it is flat."""
        everyone = slice(0, self.struct.size)
        for name in self._binding.curves:
            curves = [runs.binding.curves[name] for runs in self.members for _ in runs.seeds]
            curves += curves[-1:] * (self.struct.size - self.size)
            _, leaders, picks = np.unique(curves, return_index=True, return_inverse=True)
            values = np.ones((len(leaders), TICKS + 8))[:, :TICKS]  # in different cache sets
            is_common = np.ptp(picks.reshape(-1, self.width), axis=1) == 0
            self.struct.point(f"{name}curve", everyone, values, picks)
            self.struct.point(f"{name}common", everyone, values, picks)
            self.struct.write(name, everyone, is_common.repeat(self.width))
            leads = (leaders[picks] == np.arange(len(picks))) & (np.array(curves) != "")
            self.struct.write(f"{name}leads", everyone, leads)

    def simulate(self, count: int) -> None:
        """Take `count` sampled steps in every run."""
        for first, last in self.stretches(count):
            self.kernels.simulate(self.struct, self.struct.groups, first, last)

    def play(self, count: int, episodes: int) -> int:
        """Take from 1 to `count` sampled steps in the one run, and say how many episodes ended.

        It stops as soon as `episodes` have.
        """
        first, last = next(self.stretches(count))
        self.t, ended = map(int, self.kernels.play(self.struct, first, last, episodes))
        self.forget_behavior()
        return ended

    def stretches(self, count: int) -> Iterator[tuple[int, int]]:
        """The next `count` steps, in ranges for which the replay buffer has room."""
        end = self.t + count
        while self.t < end:
            if self.t >= self.full_at:
                self.make_room()
            last = int(min(end, self.full_at))
            yield self.t + 1, last + 1
            self.t = last
        self.forget_behavior()

    def make_room(self, least: int = 0) -> None:
        """Give the replay buffer free rows, and at least so many in all, within its capacity."""
        if self._buffer is None:
            return
        memory, rows = self._binding.tables[BUFFER], self._buffer.shape[1]
        if rows <= self.t:
            least = max(least, self.t + max(LEAST_ROOM, self.t // 2))
        more = max(min(least, memory.capacity) - rows, 0)
        self.full_at = math.inf if rows + more == memory.capacity else rows + more
        if more:
            self._buffer = table = np.pad(self._buffer, ((0, 0), (0, more), (0, 0)))
            self.struct.point(memory.field, slice(0, self.size), table)
            self._fill_spare_lanes({memory.field: table})
            for runs in (*self.members, *self.cohorts):
                runs.tables[BUFFER] = table if len(self.members) == 1 else table[runs.lanes]

    def behavior_policy(self) -> Array:
        """(runs, S, A): the mu that the next step would use in each state.

        Asking leaves no trace in the behavior's tables, even if it writes to them.
        """
        if self._behavior is None:
            first = self.members[0]
            names = [name for name in first.tables if name.startswith("behavior.")]
            tables = [runs.tables[name] for runs in self.cohorts for name in names]
            saved = list(map(np.copy, tables))
            if self._tabulated is None:
                self._tabulated = np.empty((self.struct.size, *first.mask.shape))
                self.struct.point("behavior", slice(0, self.struct.size), self._tabulated)
            self.kernels.tabulate_behavior(self.struct, self.struct.groups, self.t + 1)
            for table, before in zip(tables, saved, strict=True):
                table[:] = before
            self._behavior = self._tabulated.copy()
        return self._behavior

    def forget_behavior(self) -> None:
        """To be called when a table has changed."""
        self._behavior = None
