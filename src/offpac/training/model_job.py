"""The jobs on a known model, which advance in short slices and evaluate exactly as they go."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from offpac.arrays import Array, checksum
from offpac.engine.agent_runs import AgentRuns
from offpac.engine.block import Block
from offpac.engine.climbing import climber
from offpac.engine.cohorts import cohort_key
from offpac.engine.kinds import AnyBlock, JobRuns
from offpac.engine.runs import OVERFLOWING, Runs
from offpac.engine.steps import fill_exact_q, tables_of
from offpac.engine.widths import most_runs
from offpac.exact.linear import chains_of
from offpac.exact.returns import learned_values, regret_of, returns_and_gaps
from offpac.metrics.catalog import Metric, measure, regret, value_error
from offpac.numerics.pace import SLICE_SECONDS
from offpac.results.plain_result import STEPS_TAKEN
from offpac.training.clocks import EpisodeClock, StepClock
from offpac.training.outputs import spoil
from offpac.training.plan import AgentPlan, Member, ModelPlan

_BATCH_ENTRIES = 200_000  # table entries that are saved up and evaluated in one call
_NUMPY_ENTRIES = 12_000  # table entries in a block whose cost is for each NumPy call
_AGENT_BYTES = 16_000_000  # of memory in one job
_CALL_SECONDS = 2e-4  # of one round of such calls. Like the other costs, seen on an AVX2 machine


def _measure_many(runs: JobRuns, metric: Metric, saved: Array) -> Array:
    """From (runs, evaluations, S, A): the regret of visits, or a metric of a steady run's q."""
    if metric is regret:
        return regret_of(runs.mdp, saved)
    tables = replace(tables_of(runs), q=saved.swapaxes(0, 1))
    return measure("", metric, tables, runs.diverged_at).T


class ModelJob:
    """What the jobs on a model share. `Job` describes the methods."""

    def __init__(self, members: Sequence[Member], first_slice: int) -> None:
        plans = [cast(ModelPlan, member.plan) for member in members]
        self.plan, self.members = plans[0], members
        seeds = [list(map(plan.stream_seed, seeds)) for plan, seeds in members]
        self.block = self._start(plans, seeds)
        self._runs: Sequence[JobRuns] = self.block.members
        shape = self.block.size, len(self.plan.points)
        names = ["expected_return", "gap", *self.plan.recorded]
        self._records = {f"series.{name}": np.full(shape, np.nan) for name in names}
        for name, table in self.block.cohorts[0].snapshot().items() if self.plan.snapshots else ():
            self._records[f"snapshots.{name}"] = np.full(
                shape + table.shape[1:], np.nan, np.result_type(table, float)
            )
        self._recorded = 0
        # These metrics follow from one table each, so they wait to be computed with the returns.
        patient = (regret, value_error) if self._runs[0].recipe.is_steady else (regret,)
        self._later = {k: v for k, v in self.plan.metrics.items() if v in patient}
        self._metrics = {k: v for k, v in self.plan.metrics.items() if v not in patient}
        self._waiting: list[list[dict[str, Array]]] = []  # for each evaluation and cohort
        self._clock: EpisodeClock | StepClock = (
            EpisodeClock(self.block, self.plan)
            if self.plan.by_episodes
            else StepClock(self.block, first_slice)
        )

    def _start(self, plans: list[ModelPlan], seeds: list[list[int]]) -> AnyBlock:
        pairs = zip(plans, seeds, strict=True)
        members = [Runs(plan.recipe, own, plan.theta, plan.q) for plan, own in pairs]
        return Block(members, list(map(self.cohort, plans)) if len(plans) > 1 else None)

    @staticmethod
    def family(plan: ModelPlan) -> Hashable:
        recorded = checksum(plan.points), tuple(plan.metrics.items()), plan.snapshots
        return plan.recipe.structure, tuple(plan.algorithm.refreshes.items()), recorded

    @staticmethod
    def cohort(plan: ModelPlan) -> Hashable:
        return cohort_key(plan.recipe, bool(plan.metrics))

    @property
    def finished(self) -> bool:
        return self._recorded == len(self.plan.points)

    def run(self, progress: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        while not self.finished:
            before = self._clock.now
            self._slice()
            progress((self._clock.now - before) * self.block.size)
            if should_stop():
                return

    def _by_member(self, arrays: Mapping[str, Array]) -> list[dict[str, Array]]:
        return [
            {name: array[runs.lanes] for name, array in arrays.items()} | {"seeds": np.array(seeds)}
            for runs, (_, seeds) in zip(self._runs, self.members, strict=True)
        ]

    def checkpoint(self) -> list[dict[str, Array]]:
        done = {name: record[:, : self._recorded] for name, record in self._records.items()}
        pairs = zip(self._runs, self._by_member(done), strict=True)
        return [runs.state() | self._clock.state() | own for runs, own in pairs]

    def resume(self, saved: Mapping[str, Array]) -> None:
        (runs,) = self.block.members
        runs.restore(saved)
        self._clock.restore(saved)
        self._recorded = saved["series.gap"].shape[1]
        for name, record in self._records.items():
            if name in saved:  # older checkpoints have no snapshots of the parts' tables
                record[:, : self._recorded] = saved[name]

    def _slice(self) -> None:
        block, points, clock = self.block, self.plan.points, self._clock
        deadline, index = time.perf_counter() + SLICE_SECONDS, self._recorded
        solving = 1e-9 * chains_of(self.plan.mdp).work * block.size
        entries = self.plan.pairs * block.size // len(block.cohorts)
        room = max(1, min(_BATCH_ENTRIES // entries, int(SLICE_SECONDS / solving)))
        while index < len(points):
            if clock.now < points[index]:
                clock.advance(int(points[index]))
            if clock.now == points[index]:
                self._measure(index)
                self._waiting.append(list(map(self._copies, block.cohorts)))
                index += 1
            if len(self._waiting) == room or time.perf_counter() > deadline:
                break
        self._evaluate()
        lost = [runs.diverged_at().all() for runs in block.cohorts]
        if all(lost):  # nothing is left to compute
            clock.skip_to(self.plan.steps)
            self._recorded = len(points)

    def _measure(self, index: int) -> None:
        plan = self.plan
        if plan.by_episodes:
            self._records[f"series.{STEPS_TAKEN}"][:, index] = self.block.t
        for runs in self.block.cohorts if self._metrics else ():
            tables = tables_of(runs)
            for name, metric in self._metrics.items():
                values = measure(name, metric, tables, runs.diverged_at)
                self._records[f"series.{name}"][runs.lanes, index] = values
        for runs in self.block.cohorts if plan.snapshots else ():
            for name, table in runs.snapshot().items():
                self._records[f"snapshots.{name}"][runs.lanes, index] = table

    def _copies(self, runs: JobRuns) -> dict[str, Array]:
        """What the target policy follows from, unless it never changes, and what metrics do."""
        copies = {} if runs.recipe.is_steady else runs.sources()
        for name, metric in self._later.items():
            copies[f"series.{name}"] = np.array(runs.visits if metric is regret else runs.q)
        return copies

    def _evaluate(self) -> None:
        columns = slice(self._recorded, self._recorded + len(self._waiting))
        for runs, *waiting in zip(self.block.cohorts, *self._waiting, strict=True):
            if waiting:
                saved = {k: np.stack([each[k] for each in waiting], axis=1) for k in waiting[0]}
                for name, metric in self._later.items():
                    values = _measure_many(runs, metric, saved.pop(f"series.{name}"))
                    self._records[f"series.{name}"][runs.lanes, columns] = values
                sources = saved.values() or (runs.theta[:, None], runs.q[:, None])
                returns, gaps = returns_and_gaps(runs.mdp, runs.policy(*sources))
                self._records["series.expected_return"][runs.lanes, columns] = returns
                self._records["series.gap"][runs.lanes, columns] = gaps
        self._recorded, self._waiting = columns.stop, []

    def output(self) -> list[dict[str, Array]]:
        finals = []
        for runs in self.block.cohorts:
            policy = runs.policy(*runs.sources().values())
            own = {"policy": policy, "values": learned_values(runs.mdp, policy)}
            finals.append(own | {"diverged_at": runs.diverged_at()} | runs.learned())
        joined = {name: np.concatenate([each[name] for each in finals]) for name in finals[0]}
        diverged = joined.pop("diverged_at")
        largest = np.maximum(*(np.abs(joined[name]).max((1, 2)) for name in ("theta", "q")))
        steps = np.broadcast_to(self.plan.points, self._records["series.gap"].shape)
        if self.plan.by_episodes:
            steps = self._records[f"series.{STEPS_TAKEN}"]
        for name in self.plan.metrics:  # one may overflow before the tables do
            lost = ~np.isfinite(self._records[f"series.{name}"])
            since = np.logical_and.accumulate(lost[:, ::-1], 1).sum(1)
            for run in np.flatnonzero((diverged == 0) & (largest > OVERFLOWING) & (since > 0)):
                diverged[run] = max(steps[run, -since[run]], 1)
        spoil(joined.values(), diverged > 0)
        spoilt = (diverged > 0)[:, None] & (steps >= diverged[:, None])
        for record in self._records.values():
            record[spoilt] = np.nan
        return self._by_member(joined | self._records | {"diverged_at": diverged})


class SampledJob(ModelJob):
    """Runs that sample the model's transitions, in the compiled loop."""

    def __init__(self, members: Sequence[Member]) -> None:
        slow = members[0].plan.debug or members[0].plan.algorithm.refreshes
        super().__init__(members, first_slice=1 if slow else 256)

    @staticmethod
    def most_seeds(plan: ModelPlan) -> int:
        most = most_runs(*plan.recipe.size)
        return max(most, ExactJob.most_seeds(plan)) if plan.algorithm.refreshes else most

    @staticmethod
    def lanes(plan: ModelPlan) -> int:
        return plan.recipe.lanes()

    @staticmethod
    def gains_from_threads(plan: ModelPlan) -> bool:
        return not plan.algorithm.refreshes or ExactJob.gains_from_threads(plan)

    @staticmethod
    def seconds(plan: ModelPlan) -> float:
        sampling = len(plan.seeds) * plan.likely_steps * 1e-9 * (4 + 4 * plan.mdp.n_actions)
        refreshes = sum(plan.likely_steps / every for every in plan.algorithm.refreshes.values())
        return sampling + solving_seconds(plan, refreshes)


class AgentJob(SampledJob):
    """Runs of an `Agent`, which share no vector lanes, and so gain nothing from sharing a job."""

    def _start(self, plans: list[ModelPlan], seeds: list[list[int]]) -> AgentRuns:
        (plan,), (own,) = plans, seeds
        return AgentRuns(cast(AgentPlan, plan).agent_recipe, own, plan.theta, plan.q)

    @staticmethod
    def family(plan: ModelPlan) -> Hashable:
        return plan

    cohort = family

    @staticmethod
    def most_seeds(plan: ModelPlan) -> int:
        return max(1, min(_AGENT_BYTES // cast(AgentPlan, plan).agent_recipe.bytes, 64))

    @staticmethod
    def lanes(plan: ModelPlan) -> int:
        return 1


class ExactJob(ModelJob):
    """Runs whose actor follows an exact direction, and samples nothing."""

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__(members, first_slice=1)
        compiled = all(map(climber, cast(Block, self.block).cohorts))
        self._reads_q = bool(self.plan.metrics) or self.plan.snapshots or not compiled

    def _measure(self, index: int) -> None:
        if self._reads_q:
            fill_exact_q(cast(Block, self.block))
        super()._measure(index)

    def _slice(self) -> None:
        super()._slice()
        if self.finished:
            fill_exact_q(cast(Block, self.block))

    @staticmethod
    def most_seeds(plan: ModelPlan) -> int:
        return max(1, _NUMPY_ENTRIES // plan.mdp.mask.size)

    @staticmethod
    def lanes(plan: ModelPlan) -> int:
        return 1

    @staticmethod
    def gains_from_threads(plan: ModelPlan) -> bool:
        return plan.mdp.n_states >= 50  # below that, the time goes to Python, which holds the GIL

    @staticmethod
    def seconds(plan: ModelPlan) -> float:
        return solving_seconds(plan, plan.steps)


def solving_seconds(plan: ModelPlan, updates: float) -> float:
    """The time of a plan's evaluations, and of this many updates that solve the model."""
    solving = len(plan.seeds) * chains_of(plan.mdp).work * 1e-9
    evaluation = solving + 2e-5 + len(plan.metrics) * (solving + _CALL_SECONDS)
    if plan.by_episodes:  # its seeds share no calls
        evaluation += len(plan.seeds) * _CALL_SECONDS
    return 0.003 + len(plan.points) * evaluation + updates * (2 * solving + _CALL_SECONDS)
