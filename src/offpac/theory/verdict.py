"""The answer to whether one assumption holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Verdict:
    """The answer to whether one assumption holds.

    Attributes
    ----------
    holds : bool or None
        None where it cannot be told.
    reason : str
        Why, in words.
    fix : str
        If it fails, the nearest change that would satisfy it.
    overrides : mapping
        That change as dotted keys for `offpac.algorithm`, unless it is the MDP that must change.
    """

    holds: bool | None
    reason: str
    fix: str = ""
    overrides: Mapping[str, object] = field(default_factory=dict)


def failed(reason: str, overrides: Mapping[str, object]) -> Verdict:
    changes = ", ".join(f"{key}={value}" for key, value in overrides.items())
    return Verdict(False, reason, f"Set {changes}.", overrides)
