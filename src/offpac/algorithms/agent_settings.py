"""Groups of an agent's settings, which give it the keys that algorithms made of parts have."""

from typing import ClassVar

from offpac.algorithms.part import Part, Schedule
from offpac.algorithms.roles import Critic


class Exploring(Part, named=False):
    """How often to act uniformly, as in the key `behavior.epsilon`."""

    limits: ClassVar = {"epsilon": (0, 1)}
    epsilon: float | Schedule = 0.1


class Learning(Part, named=False):
    """How fast a table learns, as in the key `critic.step_size`. By default as a `Critic` does."""

    step_size: float | Schedule = Critic.step_size
