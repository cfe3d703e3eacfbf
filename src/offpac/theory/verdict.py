"""The answer to whether one assumption holds."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Verdict:
    """`holds` is None where it cannot be told.

    If it fails, `fix` is the nearest change that would satisfy it. `overrides` has that change as
    dotted keys, unless it is the MDP that must change.
    """

    holds: bool | None
    reason: str
    fix: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)


def failed(reason: str, overrides: dict[str, Any]) -> Verdict:
    changes = ", ".join(f"{key}={value}" for key, value in overrides.items())
    return Verdict(False, reason, f"Set {changes}.", overrides)
