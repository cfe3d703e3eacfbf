"""The `Job` protocol: all that `train`, a sweep and a cluster know of how runs are computed.

A new kind of job is a class with these members, an entry in `_KINDS`, and a `Plan.kind`.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from offpac.arrays import Array
from offpac.training.live_job import LiveJob
from offpac.training.model_job import AgentJob, ExactJob, SampledJob
from offpac.training.network_job import NetworkJob
from offpac.training.plan import Kind, Member, Plan
from offpac.training.tiled_job import TiledJob

PlanType = TypeVar("PlanType", bound=Plan, contravariant=True)


class Job(Protocol):
    """Takes a block of members, each some seeds of a plan, through their plans.

    A seed's numbers depend on the plan and the seed alone, not on its block, nor on how the work
    is sliced or resumed. Lists have an entry for each member.
    """

    @property
    def finished(self) -> bool:
        """Whether `output` is ready."""

    def run(self, progress: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        """Advance until finished or stopped. `progress` hears of the steps in each slice."""

    def checkpoint(self) -> list[dict[str, Array]] | None:
        """All that `resume` needs, between calls of `run`. None if the state cannot be saved."""

    def resume(self, saved: Mapping[str, Array]) -> None:
        """Carry on from a checkpoint of the same plan and seeds. The job must have one member."""

    def output(self) -> list[dict[str, Array]]:
        """A finished job's results. Each array has one row for each seed."""


class JobKind(Protocol[PlanType]):
    """A class of jobs, with what can be said of its work before any is done."""

    def __call__(self, members: Sequence[Member]) -> Job: ...

    def family(self, plan: PlanType) -> Hashable:
        """Equal for plans that can share a job."""

    def cohort(self, plan: PlanType) -> Hashable:
        """Equal for plans of one family whose runs can also be evaluated as one batch."""

    def most_seeds(self, plan: PlanType) -> int:
        """How many seeds one job should take at most."""

    def lanes(self, plan: PlanType) -> int:
        """How many seeds advance at the cost of one."""

    def gains_from_threads(self, plan: PlanType) -> bool:
        """Whether narrower blocks on more threads finish sooner than wide ones."""

    def seconds(self, plan: PlanType) -> float:
        """One core's time for all of the plan's seeds, within a factor of about three."""


_KINDS: dict[Kind, JobKind[Any]] = {
    "sampled": SampledJob,
    "agent": AgentJob,
    "exact": ExactJob,
    "networks": NetworkJob,
    "live": LiveJob,
    "tiled": TiledJob,
}


def kind_of(plan: Plan) -> JobKind[Plan]:
    return _KINDS[plan.kind]


def new_job(members: Sequence[Member]) -> Job:
    return kind_of(members[0].plan)(members)
