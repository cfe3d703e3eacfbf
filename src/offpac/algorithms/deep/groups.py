"""Groups of the settings of algorithms with networks. docs/networks.md lists their keys."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from numpy.typing import ArrayLike

from offpac.algorithms.behaviors import policy_table, usual_restart
from offpac.algorithms.deep.network import Shaped
from offpac.algorithms.part import Decay, Part, Schedule
from offpac.algorithms.setting import Setting
from offpac.errors import unknown

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Acting(Part, named=False):
    """mu = epsilon / A + (1 - epsilon) p, where p is `policy`, or else the learner's own.

    `environments` episodes run side by side, and a round is one step in each. A step restarts its
    episode with probability `restart`, so that no state can trap a run.
    """

    limits: ClassVar = {"epsilon": (0, 1), "restart": (0, 1), "environments": (1, 4096)}
    epsilon: float | Schedule | None = None
    policy: ArrayLike | None = None
    restart: float | Schedule | None = None
    environments: int = 4

    def prepare(self, setting: Setting, algorithm: "Algorithm") -> Self:
        given = self.policy
        defaults = {
            "epsilon": 0.4 if given is None else 0.0,
            "restart": 0.0 if setting.horizon else usual_restart(setting),
        }
        filled = {name: value for name, value in defaults.items() if vars(self)[name] is None}
        policy = None if given is None else policy_table(given, setting, "behavior.policy")
        return replace(self, policy=policy, **filled)  # type: ignore[arg-type]


class Replaying(Part, named=False):
    """Each round has `updates` updates, on `batch` of the latest `capacity` transitions."""

    limits: ClassVar = {"batch": (1, 65_536), "updates": (1, 256), "capacity": (1, 10_000_000)}
    batch: int = 32
    updates: int = 1
    capacity: int = 50_000


class Valuing(Part, named=False):
    """Adam's step size, and how far the slow copy moves toward the critic at each update."""

    limits: ClassVar = {"target_rate": (0, 1)}
    step_size: float | Schedule = Decay(scale=45, exponent=1, offset=30_000)
    target_rate: float | Schedule = 0.02


class Improving(Shaped, named=False):
    """Adam's step size, the actor's network where it differs from the critic's, and its weights.

    With `weights="exact"`, a replayed state counts by (m(s) / sum m) / f(s). m is the policy's
    occupancy, computed from the model every `interval` steps, and f is the buffer's share of s.
    """

    limits: ClassVar = {"interval": (1, 10**15)}
    step_size: float | Schedule = Decay(scale=30, exponent=1, offset=30_000)
    weights: str = "none"
    interval: int = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.weights, str) or self.weights not in ("none", "exact"):
            raise unknown("kind of weights", self.weights, ("none", "exact"))


class Regularizing(Part, named=False):
    """lambda, in units of `reward_scale`."""

    weight: float | Schedule = Decay(scale=8e6, exponent=2, offset=20_000)
