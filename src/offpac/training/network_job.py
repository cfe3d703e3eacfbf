"""The job of an algorithm with networks. It imports JAX only when it is used."""

from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from offpac.arrays import checksum
from offpac.engine.kinds import AnyBlock
from offpac.training.model_job import ModelJob, solving_seconds
from offpac.training.plan import Member, ModelPlan, NetworkPlan

_CPU_BYTES, _DEVICE_BYTES = 50e6, 6e9  # of the runs of one job


class NetworkJob(ModelJob):
    """Runs whose loop JAX compiles. Cells that differ only in numbers share a job."""

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__(members, first_slice=4 if members[0].plan.debug else 64)

    def _start(self, plans: list[ModelPlan], seeds: list[list[int]]) -> AnyBlock:
        from offpac.networks.runs import NetworkBlock

        recipes = [cast(NetworkPlan, plan).network_recipe for plan in plans]
        return NetworkBlock(recipes, seeds, plans[0].debug)

    @staticmethod
    def family(plan: ModelPlan) -> Hashable:
        recorded = checksum(plan.points), tuple(plan.metrics.items()), plan.snapshots
        return cast(NetworkPlan, plan).network_recipe.family, recorded, plan.debug

    @staticmethod
    def cohort(plan: ModelPlan) -> Hashable:
        return plan

    @staticmethod
    def most_seeds(plan: NetworkPlan) -> int:
        each = 16 * plan.network_recipe.outline.room + 40 * _weights(plan) + 40 * plan.pairs
        return max(
            1, int((_CPU_BYTES if NetworkJob.gains_from_threads(plan) else _DEVICE_BYTES) / each)
        )

    @staticmethod
    def lanes(plan: NetworkPlan) -> int:
        return 1

    @staticmethod
    def gains_from_threads(plan: NetworkPlan) -> bool:
        from offpac.networks.runs import is_batched

        return not is_batched()

    @staticmethod
    def seconds(plan: NetworkPlan) -> float:
        recipe, replay = plan.network_recipe, plan.algorithm.replay
        rounds = plan.steps / recipe.round
        each = 2e-5 + replay.updates * _weights(plan) * (4e-9 + 3e-10 * replay.batch)
        refreshes = rounds / recipe.refresh if recipe.refresh else 0
        return len(plan.seeds) * rounds * each + solving_seconds(plan, refreshes)


def _weights(plan: NetworkPlan) -> int:
    """About how many one network has."""
    inputs = plan.network_recipe.arrays["network.observations"].shape[-1]
    sizes = np.array([inputs, *np.ravel(plan.algorithm.network.hidden), plan.mdp.n_actions])
    return int(sizes[:-1] @ sizes[1:])
