"""Learning in a live environment whose observations are continuous.

The learner's few states are slots. Each observation's tiles are written into the next slot in turn,
so the loop needs nothing but sparse features.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from offpac.arrays import Array
from offpac.engine.runs import Runs
from offpac.envs.stepper import Arrival
from offpac.training.live_job import LiveJob


class TiledJob(LiveJob):
    """One seed, whose result has weights and no tables."""

    _slot = 0

    def _meet(self, arrival: Arrival) -> int:
        runs = cast(Runs, self._learner._runs)
        self._slot = (self._slot + 1) % len(runs.mask)
        if arrival.numbers is not None:
            for features in runs.recipe.features.values():
                assert features.tiles
                features.active.reshape(len(runs.mask), -1)[self._slot] = features.tiles.active(
                    arrival.numbers
                )
        self._needs_mask |= arrival.mask is not None
        if arrival.mask is not None or runs.recipe.masked:
            mask = np.ones(runs.mask.shape[1], bool) if arrival.mask is None else arrival.mask
            runs.set_mask(self._slot, mask)
            if not mask.all():
                self._warn_of_masks("is no part of the observations")
        return self._slot

    def _learned(self) -> dict[str, Array]:
        weights = self._learner._runs.weights()
        return {f"weights.{role}": np.array(table[0]) for role, table in weights.items()}

    def _policy(self, learned: dict[str, Array], is_last: bool) -> Callable[[Arrival], Array]:
        runs = cast(Runs, self._learner._runs)
        features, everything = runs.recipe.features, np.ones(runs.mask.shape[1], bool)
        fixed = {"actor": runs.theta[0, 0], "critic": runs.q[0, 0]}

        def totals(arrival: Arrival) -> Array:
            rows = dict(fixed)
            for role, own in features.items():
                assert own.tiles and arrival.numbers is not None
                rows[role] = own.tiles.times(learned[f"weights.{role}"], arrival.numbers)
            mask = everything if arrival.mask is None else arrival.mask
            theta, q = rows["actor"][None], rows["critic"].reshape(1, -1)
            return np.asarray(runs.algorithm.actor.target_policy(theta, q, mask[None])[0].cumsum())

        return totals

    def _tables(self) -> dict[str, Array]:
        nothing = np.empty((0, self.plan.live.actions.size))
        return (
            dict.fromkeys(("theta", "q", "policy"), nothing)
            | {"values": np.empty(0)}
            | self._learned()
        )
