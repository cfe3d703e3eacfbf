"""Whether a person reads a problem's amounts as rewards or as costs.

Every number inside offpac is a reward. Whatever shows one to a person passes it through
`Sense(problem.from_costs)`, which turns it back into a cost if the problem gave costs.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import pandas as pd

    from offpac.arrays import Array

_Amounts = TypeVar("_Amounts", float, "Array", "pd.Series", "pd.DataFrame")


@dataclass(frozen=True)
class Sense:
    """The signs and words of a problem that gave `costs`, or else rewards."""

    costs: bool = False

    def shown(self, rewards: _Amounts) -> _Amounts:
        """Rewards, returns or values in the problem's own terms. Zero never gets a minus sign."""
        return 0.0 - rewards if self.costs else rewards

    def ends(self, low: _Amounts, high: _Amounts) -> tuple[_Amounts, _Amounts]:
        """The ends of an interval of returns in the problem's own terms, the smaller first."""
        return (self.shown(high), self.shown(low)) if self.costs else (low, high)

    def word(self, for_rewards: str, for_costs: str) -> str:
        """Whichever wording fits, as in `word("below", "above")`."""
        return for_costs if self.costs else for_rewards

    @property
    def reward(self) -> str:
        """What one step's amount is called."""
        return self.word("reward", "cost")

    @property
    def total(self) -> str:
        """What the sum of the steps' amounts is called."""
        return self.word("return", "cost")

    @property
    def gain(self) -> str:
        """What an improvement is called. Its size is the same in both senses."""
        return self.word("gain", "saving")
