"""An algorithm as it applies to one problem: all that its runs share, whatever their seeds."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.actors import Frozen
from offpac.algorithms.aggregation import rows_of
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.behaviors import Fixed, OnPolicy
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import features_of
from offpac.engine.binding import Binding
from offpac.engine.kernels import Debug
from offpac.engine.layout import FIELDS
from offpac.engine.sampler import sampling_fields
from offpac.engine.widths import NARROW, WIDE, lanes_for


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
        found = {role: features_of(part) for role, part in algorithm.parts.items()}
        self.features = {role: features for role, features in found.items() if features}
        fixed = type(algorithm.actor) is Frozen and type(algorithm.behavior) in (Fixed, OnPolicy)
        self.is_steady = fixed and algorithm.regularizer is None  # neither policy ever changes

    @cached_property
    def binding(self) -> Binding:
        shape = len(self.setting.mask), self.setting.mask.shape[1]
        return Binding(self.algorithm, shape, self.masked, self.grouped, self.count_visits)

    @property
    def structure(self) -> tuple[object, ...]:
        """Equal for recipes whose runs can share a block."""
        shared = [value for name, value in self._model().items() if FIELDS[name].shared]
        return self.binding.structure, self.setting.mask.shape, self.debug, *shared

    @property
    def size(self) -> tuple[int, int]:
        """A run's memory, as the shape of a table that takes as much."""
        n_states, n_actions = self.setting.mask.shape
        own = sum(memory.entries(n_states) for memory in self.binding.tables.values())
        return n_states + own // (5 * n_actions), n_actions

    @property
    def shown(self) -> int:
        """Roughly the entries of a snapshot's largest table."""
        visible = [memory for memory in self.binding.tables.values() if not memory.hidden]
        sizes = [memory.entries(len(self.setting.mask)) for memory in visible]
        return max([self.setting.mask.size, *sizes])

    def lanes(self, runs: int = WIDE) -> int:
        """How many of so many runs advance together."""
        alone = self.debug or self.algorithm.is_exact or self.binding.linear.is_sparse
        return 1 if alone else lanes_for(*self.size, runs, bool(self.features))

    def model_flags(self, width: int) -> dict[str, bool]:
        """A wide loop leaves out the draws that the model has no use for. Others serve any model.

        Even a branch that is never taken would make it set many vectors aside.
        """
        model = self._model() if width > NARROW else {}
        kinds = {"MAY_BE_RANDOM": "is_random", "MAY_BE_NOISY": "is_noisy"}
        return {flag: bool(model.get(field, True)) for flag, field in kinds.items()}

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
