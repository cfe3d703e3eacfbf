"""The jobs on a known model, which advance in short slices and evaluate exactly as they go."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.protocol import Setting
from offpac.algorithms.usage import tables_read
from offpac.arrays import Array
from offpac.engine.block import most_runs
from offpac.engine.runs import Runs
from offpac.engine.steps import advance, tables_of
from offpac.exact.evaluation import policy_values
from offpac.exact.linear import chains_of
from offpac.exact.returns import returns_and_gaps
from offpac.numerics.pace import SLICE_SECONDS, Pace
from offpac.theory.metrics import measure
from offpac.training.plan import ModelPlan

_BATCH_ENTRIES = 200_000  # table entries that are saved up and evaluated in one call
_NUMPY_ENTRIES = 100_000  # table entries in a block whose cost is for each NumPy call
_CALL_SECONDS = 2e-4  # of one round of such calls. Like the other costs, seen on an AVX2 machine


class _ModelJob:
    """What sampled and exact jobs share. `Job` describes the methods."""

    def __init__(self, plan: ModelPlan, seeds: Sequence[int], first_slice: int) -> None:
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
        self._pace = Pace(first_slice)

    @property
    def finished(self) -> bool:
        return self._recorded == len(self.plan.points)

    def run(self, progress: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        while not self.finished:
            before = self.runs.t
            self._slice()
            progress((self.runs.t - before) * len(self.runs.seeds))
            if should_stop():
                return

    def checkpoint(self) -> dict[str, Array]:
        done = {name: record[:, : self._recorded] for name, record in self._records.items()}
        return self.runs.state() | done | {"seeds": np.array(self.seeds)}

    def resume(self, saved: Mapping[str, Array]) -> None:
        self.runs.restore(saved)
        self._recorded = saved["series.gap"].shape[1]
        for name, record in self._records.items():
            record[:, : self._recorded] = saved[name]

    def _slice(self) -> None:
        runs, points, clock = self.runs, self.plan.points, time.perf_counter
        deadline = clock() + SLICE_SECONDS
        room = max(1, min(_BATCH_ENTRIES // runs.q.size, self._batch_limit()))
        index = self._recorded
        while index < len(points):
            left = int(points[index]) - runs.t
            if left:
                with self._pace.slice(left) as count:
                    advance(runs.block, count)
            if runs.t == points[index]:
                self._measure(index)
                self._waiting.append((runs.theta.copy(), runs.q.copy()))
                index += 1
            if len(self._waiting) == room or clock() > deadline:
                break
        self._evaluate()
        if runs.diverged_at().all():  # nothing is left to compute
            runs.t, self._recorded = self.plan.steps, len(points)

    def _batch_limit(self) -> int:
        return int(1e9 * SLICE_SECONDS / (chains_of(self.plan.mdp).work * len(self.runs.seeds)))

    def _measure(self, index: int) -> None:
        plan, runs = self.plan, self.runs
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
        runs, diverged = self.runs, self.runs.diverged_at()
        theta, q = runs.theta, runs.q
        policy = runs.policy(theta, q)
        values = policy_values(self.plan.mdp, policy)[0]
        finals = {"policy": policy, "theta": theta, "q": q}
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


class SampledJob(_ModelJob):
    """Runs that sample the model's transitions, in the compiled loop."""

    def __init__(self, plan: ModelPlan, seeds: Sequence[int]) -> None:
        slow = plan.debug or plan.algorithm.refreshes
        super().__init__(plan, seeds, first_slice=1 if slow else 256)

    @staticmethod
    def most_seeds(plan: ModelPlan) -> int:
        if plan.algorithm.refreshes:
            return ExactJob.most_seeds(plan)
        return most_runs(*plan.mdp.mask.shape)

    @staticmethod
    def gains_from_threads(plan: ModelPlan) -> bool:
        return not plan.algorithm.refreshes or ExactJob.gains_from_threads(plan)

    @staticmethod
    def seconds(plan: ModelPlan) -> float:
        runs = len(plan.seeds)
        sampling = runs * plan.steps * 1e-9 * (5 + 13 * plan.mdp.n_actions) * (1 + 3 / runs)
        refreshes = sum(plan.steps / every for every in plan.algorithm.refreshes.values())
        return sampling + _solving_seconds(plan, refreshes)


class ExactJob(_ModelJob):
    """Runs whose actor follows an exact direction, in NumPy, and samples nothing."""

    def __init__(self, plan: ModelPlan, seeds: Sequence[int]) -> None:
        super().__init__(plan, seeds, first_slice=1)

    def _measure(self, index: int) -> None:
        if index == 0:
            advance(self.runs.block, 0)  # fills in q
        super()._measure(index)

    @staticmethod
    def most_seeds(plan: ModelPlan) -> int:
        return max(1, _NUMPY_ENTRIES // plan.mdp.mask.size)

    @staticmethod
    def gains_from_threads(plan: ModelPlan) -> bool:
        return plan.mdp.n_states >= 50  # below that, the time goes to Python, which holds the GIL

    @staticmethod
    def seconds(plan: ModelPlan) -> float:
        return _solving_seconds(plan, plan.steps)


def _solving_seconds(plan: ModelPlan, updates: float) -> float:
    """The time of a plan's evaluations, and of this many updates that solve the model."""
    solving = len(plan.seeds) * chains_of(plan.mdp).work * 1e-9
    evaluation = solving + 2e-5 + len(plan.metrics) * (solving + _CALL_SECONDS)
    return 0.01 + len(plan.points) * evaluation + updates * (2 * solving + _CALL_SECONDS)
