"""Drives one block of seeds through a plan, in short slices, evaluating as it goes."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.protocol import Setting
from offpac.algorithms.usage import tables_read
from offpac.arrays import Array
from offpac.engine.runs import Runs
from offpac.engine.steps import advance, tables_of
from offpac.exact.evaluation import policy_values
from offpac.exact.linear import chains_of
from offpac.exact.returns import returns_and_gaps
from offpac.numerics.pace import SLICE_SECONDS, Pace
from offpac.theory.metrics import measure
from offpac.training.plan import ModelPlan

_BATCH_ENTRIES = 200_000  # table entries that are saved up and evaluated in one call


class Job:
    """Its numbers depend on the plan and the seed alone, not on how it is sliced or resumed."""

    def __init__(self, plan: ModelPlan, seeds: Sequence[int]) -> None:
        self.plan, self.seeds = plan, tuple(seeds)
        used = tables_read(plan.metrics.values(), ("visits", "behavior_distribution"))
        counts = "visits" in used or ("behavior_distribution" in used and has_modes(plan.algorithm))
        setting, streams = Setting.of(plan.mdp), [plan.stream_seed(seed) for seed in seeds]
        self.runs = Runs(plan.algorithm, setting, streams, plan.theta, plan.q, plan.debug, counts)
        shape, names = (len(seeds), len(plan.points)), ["expected_return", "gap", *plan.metrics]
        self._records = {f"series.{name}": np.full(shape, np.nan) for name in names}
        for name in ("theta", "q") if plan.snapshots else ():
            self._records[f"snapshots.{name}"] = np.full(shape + plan.mdp.mask.shape, np.nan)
        self._recorded = 0
        self._waiting: list[tuple[Array, Array]] = []
        slow = plan.debug or plan.algorithm.is_exact or plan.algorithm.refreshes
        self._pace = Pace(1 if slow else 256)

    @property
    def finished(self) -> bool:
        return self._recorded == len(self.plan.points)

    def run(self, progress: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        """Advance until done or stopped. `progress` hears of the steps taken in each slice."""
        while not self.finished:
            before = self.runs.t
            self._slice()
            progress((self.runs.t - before) * len(self.runs.seeds))
            if should_stop():
                return

    def checkpoint(self) -> dict[str, Array]:
        """All that `resume` needs, between calls of `run`."""
        done = {name: record[:, : self._recorded] for name, record in self._records.items()}
        return self.runs.state() | done | {"seeds": np.array(self.seeds)}

    @staticmethod
    def part_of(saved: Mapping[str, Array], runs: slice) -> dict[str, Array]:
        """The checkpoint that a block of only these runs would have made."""
        width, part = len(saved["seeds"]), dict(saved)
        for name, array in saved.items():
            if array.shape[:1] == (width,) and array.dtype.kind != "U":
                part[name] = array[runs]
        return part

    def resume(self, saved: Mapping[str, Array]) -> None:
        self.runs.restore(saved)
        self._recorded = saved["series.gap"].shape[1]
        for name, record in self._records.items():
            record[:, : self._recorded] = saved[name]

    def _slice(self) -> None:
        runs, points, clock = self.runs, self.plan.points, time.perf_counter
        deadline = clock() + SLICE_SECONDS
        room = max(1, min(_BATCH_ENTRIES // runs.block.q.size, self._batch_limit()))
        while (index := self._recorded + len(self._waiting)) < len(points):
            if left := int(points[index]) - runs.t:
                with self._pace.slice(left) as count:
                    advance(runs, count)
            if runs.t == points[index]:
                self._measure(index)
                self._waiting.append((runs.block.theta.copy(), runs.block.q.copy()))
            if len(self._waiting) == room or clock() > deadline:
                break
        self._evaluate()
        if runs.diverged_at().all():  # nothing is left to compute
            runs.t, self._recorded = self.plan.steps, len(points)

    def _batch_limit(self) -> int:
        return int(1e9 * SLICE_SECONDS / (chains_of(self.plan.mdp).work * len(self.runs.seeds)))

    def _measure(self, index: int) -> None:
        plan, runs = self.plan, self.runs
        if plan.algorithm.is_exact and index == 0:
            advance(runs, 0)  # fills in q
        if plan.metrics or plan.snapshots:
            tables, healthy = tables_of(runs), runs.diverged_at() == 0
            for name, metric in plan.metrics.items():
                self._records[f"series.{name}"][:, index] = measure(name, metric, tables, healthy)
            for name in ("theta", "q") if plan.snapshots else ():
                self._records[f"snapshots.{name}"][:, index] = getattr(tables, name)

    def _evaluate(self) -> None:
        if not self._waiting:
            return
        theta, q = (np.stack(tables, axis=1) for tables in zip(*self._waiting, strict=True))
        columns = slice(self._recorded, self._recorded + len(self._waiting))
        returns, gaps = returns_and_gaps(self.plan.mdp, self.runs.policy(theta, q))
        self._records["series.expected_return"][:, columns] = returns
        self._records["series.gap"][:, columns] = gaps
        self._recorded, self._waiting = columns.stop, []

    def output(self) -> dict[str, Array]:
        """A finished job's results. Each array has one row for each seed."""
        runs, diverged = self.runs, self.runs.diverged_at()
        theta, q = runs.block.theta, runs.block.q
        policy = runs.policy(theta, q)
        values = policy_values(self.plan.mdp, policy)[0]
        finals = {"policy": policy, "theta": theta[:, runs.row_of], "q": q}
        spoilt = (diverged > 0)[:, None] & (self.plan.points >= diverged[:, None])
        for record in self._records.values():
            record[spoilt] = np.nan
        return (
            {
                "seeds": np.array(self.seeds),
                "diverged_at": diverged,
                "values": np.where(diverged[:, None], np.nan, values),
            }
            | {k: np.where(diverged[:, None, None], np.nan, v) for k, v in finals.items()}
            | self._records
        )
