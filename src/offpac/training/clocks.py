"""What a run's length and its evaluations are counted in: steps, or episodes.

An episode ends when it terminates, when a time limit truncates it, or when the algorithm restarts
it. The clock only says where a run pauses, so both clocks give the same transitions.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np

from offpac.arrays import Array
from offpac.engine.kinds import AnyBlock, AnyRuns
from offpac.engine.steps import advance, play
from offpac.errors import InputError
from offpac.numerics.pace import Pace
from offpac.training.plan import Plan

_LONGEST = 1_000_000  # steps of one episode
_LONGEST_IN_PYTHON = 100_000
_STRIDE = 4096  # steps between looks at the time. Episodes end too irregularly to learn a pace from


class StepClock:
    """A block's runs all take the same number of steps."""

    def __init__(self, block: AnyBlock, first_slice: int) -> None:
        self._block, self._pace = block, Pace(first_slice)

    @property
    def now(self) -> int:
        return self._block.t

    def advance(self, point: int) -> None:
        """Take the runs toward `point`, for no longer than a slice."""
        with self._pace.slice(point - self.now) as count:
            advance(self._block, count)

    def skip_to(self, point: int) -> None:
        """For runs that have all diverged."""
        self._block.t = point

    def state(self) -> dict[str, Array]:
        """What a checkpoint needs besides the runs' own state."""
        return {}

    def restore(self, saved: Mapping[str, Array]) -> None:
        pass


class EpisodeClock:
    """Each seed's episodes end at steps of its own, so the block must hold one run."""

    def __init__(self, block: AnyBlock, plan: Plan) -> None:
        self._block, self._plan, self.now = block, plan, 0
        self._stride = 64 if plan.debug else _STRIDE
        self._longest = longest_episode(plan)

    def advance(self, point: int) -> None:
        runs, longest = cast(AnyRuns, self._block.members[0]), self._longest
        taken = int(runs.field("episode_step")[0])
        if taken < longest:
            self.now += play(self._block, min(self._stride, longest - taken), point - self.now)
        elif runs.diverged_at().all():  # which is the fault to report
            self.skip_to(point)
        else:
            raise endless(self._plan, self.now, longest)

    def skip_to(self, point: int) -> None:
        self.now = point

    def state(self) -> dict[str, Array]:
        return {"episodes": np.array(self.now)}

    def restore(self, saved: Mapping[str, Array]) -> None:
        self.now = int(saved["episodes"])


def time_of(saved: Mapping[str, Array]) -> int:
    """How far a checkpoint has got, on its plan's clock."""
    return int(saved.get("episodes", saved["t"]))


def longest_episode(plan: Plan) -> int:
    """The steps after which an episode is taken to be endless."""
    return _LONGEST_IN_PYTHON if plan.runs_python or plan.algorithm.refreshes else _LONGEST


def endless(plan: Plan, ended: int, steps: int) -> InputError:
    remedy = "a time limit" if plan.mdp is None else "a horizon"
    return InputError(
        f"Episode {ended + 1:,} of a run of {plan.algorithm.name} on {plan.name} has not ended "
        f"after {steps:,} steps, so it may never: the behavior avoids every ending, or is in "
        f'states that have none. Give the problem {remedy}, or use clock="steps".'
    )
