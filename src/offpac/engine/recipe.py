"""An algorithm as it applies to one problem: all that its runs share, whatever their seeds."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.aggregation import rows_of
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.protocol import Setting
from offpac.engine.binding import Binding
from offpac.engine.kernels import Debug
from offpac.engine.layout import FIELDS
from offpac.engine.sampler import sampling_fields


class Recipe:
    """`algorithm` must be prepared for the setting.

    `count_visits` keeps each pair's visits even if no part reads them, and `masked` keeps a mask
    even if every action is available.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        setting: Setting,
        debug: Debug = False,
        count_visits: bool = False,
        masked: bool = False,
    ) -> None:
        self.algorithm, self.setting, self.debug = algorithm, setting, debug
        self.count_visits, self.masked = count_visits, masked or not setting.mask.all()
        self.row_of, self.first = rows_of(algorithm.actor.groups, setting.mask)
        self.grouped = len(self.first) < len(setting.mask)
        self.heat = float(getattr(algorithm.behavior, "inverse_temperature", 1.0))

    @cached_property
    def binding(self) -> Binding:
        n_actions = self.setting.mask.shape[1]
        return Binding(self.algorithm, n_actions, self.masked, self.grouped, self.count_visits)

    @property
    def structure(self) -> tuple[object, ...]:
        """Equal for recipes whose runs can share a block."""
        shared = [value for name, value in self._model().items() if FIELDS[name].shared]
        return self.binding.structure, self.setting.mask.shape, self.debug, *shared

    def _model(self) -> Mapping[str, ArrayLike]:
        mdp = self.setting.mdp
        return {} if mdp is None or self.algorithm.is_exact else sampling_fields(mdp)

    def field_values(self) -> dict[str, ArrayLike]:
        """The fields of a `Run` that are the same for every seed."""
        values = {**self._model(), **self.binding.data}
        values |= {"discount": self.setting.discount, "inverse_temperature": self.heat}
        if self.grouped:
            values["homes"] = self.first.astype(np.int64)[self.row_of]
        return values
