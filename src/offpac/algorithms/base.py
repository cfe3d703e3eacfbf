"""What every kind of algorithm has in common."""

from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from offpac.algorithms.part import Part
    from offpac.algorithms.setting import Setting


class BaseAlgorithm:
    """All that keys, plans, sweeps and results need of an `Algorithm` or an `Agent`.

    Each kind is a frozen dataclass, with a field `name` that labels its results.
    """

    name: str

    def settings(self) -> dict[str, Any]:
        """What the first word of a dotted key can name, with its value."""
        raise NotImplementedError

    def prepared(self, setting: "Setting") -> Self:
        """The algorithm with every default that depends on the problem filled in."""
        raise NotImplementedError

    def reads(self, *names: str) -> bool:
        """Whether its compiled code may read one of these entries of `step`."""
        raise NotImplementedError

    @property
    def pieces(self) -> "dict[str, Part]":
        """All the settings and code that decide its numbers, which its name does not."""
        raise NotImplementedError

    @property
    def parts(self) -> "dict[str, Part]":
        """Its behavior, critic, actor and regularizer, by role, as far as it is made of those."""
        return {}

    @property
    def is_exact(self) -> bool:
        """Whether it steps from the model's exact values, and samples nothing."""
        return False

    @property
    def refreshes(self) -> dict[str, int]:
        """The interval of each part that has a `refresh`, by role."""
        return {
            role: int(getattr(part, "interval", 0))
            for role, part in self.parts.items()
            if hasattr(part, "refresh")
        }
