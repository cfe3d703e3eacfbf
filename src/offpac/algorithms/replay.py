"""`Replay`: learning again from stored transitions."""

from typing import TYPE_CHECKING, ClassVar

from offpac.algorithms.behaviors import OnPolicy
from offpac.algorithms.part import Part
from offpac.algorithms.usage import usage_of

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Replay(Part):
    """Experience replay (Lin 1992): after each step, learn again from some earlier ones.

    Each is drawn uniformly from the latest `capacity` transitions, and goes through the critic, the
    actor and the regularizer as they stand now, with `step.replayed` true. It keeps the mu and the
    `follow_on` that it had. It counts as no step and no visit, and is a one-step update that leaves
    the trace alone.

    Parameters
    ----------
    updates : int, default 4
        The replayed updates for each step, at most 10,000.
    capacity : int, default 50,000
        The size of the buffer, at most 10,000,000. It grows as it fills, by 48 bytes for each
        transition in each run.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("q-learning", {"replay.updates": 8}).replay
    Replay(updates=8, capacity=50000)
    """

    limits: ClassVar = {"updates": (0, 10_000), "capacity": (1, 10_000_000)}
    updates: int = 4
    capacity: int = 50_000

    def objection(self, algorithm: "Algorithm") -> str | None:
        if algorithm.is_exact:
            return "an exact actor samples nothing"
        if isinstance(algorithm.behavior, OnPolicy):
            return "stored transitions come from older policies, and this algorithm is on-policy"
        for role, part in algorithm.parts.items():
            in_order = usage_of(part).step & {"next_action", "episode_step"}
            if role != "behavior" and (in_order or hasattr(part, "begin_episode")):
                return f"the {role} {type(part).__name__} needs the steps of an episode in order"
        return None
