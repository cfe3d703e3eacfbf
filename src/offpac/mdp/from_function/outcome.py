"""One outcome as a user's function gives it: a plain tuple by position, or else by name."""

from array import array
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from offpac.errors import InputError, brief, unknown

_NAMES = "probability", "next_state", "reward", "cost", "terminated", "duration"
_FORMS = (
    "An outcome is (probability, next_state, reward), perhaps with True or False for terminated, "
    "or a dict with those names, which may also have a cost and a duration."
)


class Outcome(NamedTuple):
    probability: float
    next_state: Hashable
    reward: float | None = None
    terminated: bool = False
    cost: float | None = None
    duration: float | None = None


def as_outcome(given: Any) -> Outcome:
    named = given._asdict() if hasattr(given, "_asdict") else given
    if isinstance(named, Mapping):
        for name in named.keys() - _NAMES:
            raise unknown("part of an outcome:", name, _NAMES)
        if not named.keys() >= {"probability", "next_state"}:
            raise InputError(f"{brief(given)} lacks a probability or a next_state. {_FORMS}")
        outcome = Outcome(**named)
    elif isinstance(given, tuple | list) and len(given) in (3, 4):
        outcome = Outcome(*given)
    else:
        raise InputError(f"{brief(given)} is no outcome. {_FORMS} Yield each, or return a list.")
    if not isinstance(outcome.terminated, int | np.bool_) or outcome.terminated not in (0, 1):
        raise InputError(f"terminated must be True or False, in {brief(given)}. {_FORMS}")
    if outcome.reward is None and outcome.cost is None:
        raise InputError(f"{brief(given)} has neither a reward nor a cost.")
    return outcome


def malformed(given: object, cause: Exception) -> InputError:
    """For an outcome of the right form, whose parts are of the wrong types."""
    return InputError(
        f"in {brief(given)}, the amounts must be numbers and the next state must be hashable, as "
        f"a tuple is and a list is not ({cause}). {_FORMS}"
    )


def require_numbers(amounts: tuple[Any, Any], state: object, action: object) -> None:
    try:
        array("d", amounts)
    except (TypeError, OverflowError):
        raise InputError(
            f"State {brief(state)}, action {brief(action)}: the probability and the reward must be "
            f"numbers that a float can hold, but got {brief(amounts)}. {_FORMS}"
        ) from None
