"""Groups of an agent's settings, which give it the keys that algorithms made of parts have."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from offpac.algorithms.part import Part, Schedule
from offpac.algorithms.roles import Critic
from offpac.algorithms.setting import Setting
from offpac.errors import InputError, brief

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Exploring(Part, named=False):
    """How often to act uniformly, as in the key `behavior.epsilon`."""

    limits: ClassVar = {"epsilon": (0, 1)}
    epsilon: float | Schedule = 0.1


class Tabular(Part, named=False):
    """Of a table. `features="table"` declines a problem's own features, as it does for a part."""

    features: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.features, str | None) or self.features not in (None, "table"):
            raise InputError(
                "features can only be 'table', since this algorithm learns nothing else, but got "
                f"{brief(self.features)}."
            )

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        return replace(self, features=None)


class Learning(Tabular, named=False):
    """How fast a table learns, as in the key `critic.step_size`. By default as a `Critic` does."""

    step_size: float | Schedule = Critic.step_size
