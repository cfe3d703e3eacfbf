"""What a model's policies are judged by."""

from enum import StrEnum


class Criterion(StrEnum):
    """`MDP.criterion`. Each is also its own name as text, such as "average"."""

    DISCOUNTED = "discounted"  # the sum of gamma^t r, with gamma below 1
    TOTAL = "total"  # the plain sum until the episode ends, which may be infinite
    HORIZON = "horizon"  # the sum over so many periods, and then a final value
    AVERAGE = "average"  # the reward for each step, in the long run

    @staticmethod
    def of(discount: float, horizon: int | None = None, average: bool = False) -> "Criterion":
        if horizon is not None:
            return Criterion.HORIZON
        if average:
            return Criterion.AVERAGE
        return Criterion.DISCOUNTED if discount < 1 else Criterion.TOTAL


DISCOUNTED, TOTAL, HORIZON, AVERAGE = Criterion
