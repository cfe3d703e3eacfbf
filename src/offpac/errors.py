"""Errors, warnings, and the checks of simple arguments that raise them."""

import difflib
import inspect
import math
import numbers
import warnings
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from itertools import islice
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message gives the rule, the value received and, where known, the fix.

    It is a `ValueError`.

    Examples
    --------
    >>> import offpac
    >>> try:
    ...     offpac.solve("chain:3", entropy=-1)
    ... except offpac.InputError as error:
    ...     print(error)
    entropy must be at least 0, but got -1.
    """


class MissingDiscountError(InputError):
    """Neither a source nor its caller gave a discount."""


class OffpacWarning(UserWarning):
    """Something the user should know about an input or a result.

    Examples
    --------
    To make every such warning an error within a block:

    >>> import warnings, offpac
    >>> with warnings.catch_warnings(action="error", category=offpac.OffpacWarning):
    ...     best = offpac.solve("chain:3")
    """


def warn(message: str) -> None:
    """Issue an `OffpacWarning` that points at the first caller outside this package."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OffpacWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    shown = [brief(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def brief(value: object) -> str:
    """A value's repr, cut to a length that suits a message."""
    is_scalar = getattr(value, "shape", None) == ()
    text = repr(value.item() if is_scalar and hasattr(value, "item") else value)
    return text if len(text) <= 80 else text[:77] + "..."


def closest(name: object, known: Iterable[object], likeness: float = 0.6) -> str | None:
    """The known name that `name` may be a misspelling of."""
    by_text = {str(item).casefold(): str(item) for item in islice(known, 20_000)}
    matches = difflib.get_close_matches(str(name).casefold()[:200], by_text, 1, likeness)
    return by_text[matches[0]] if matches else None


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not one of `known`, with a suggestion where one is close."""
    known = list(known)
    match = closest(name, known)
    hint = f" Did you mean {match!r}?" if match else ""
    choices = f" Choose from: {listing(known, 30)}." if known else " There are none to choose from."
    return InputError(f"Unknown {kind} {brief(name)}.{hint}{choices}")


def failure(place: str, error: Exception) -> InputError:
    """An error of a user's function, or in what it gave, with the place at which it arose."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return InputError(f"{place}: {kind}{error}")


def as_number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, finite: bool = True
) -> float:
    """`value` as a float in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, but got {brief(value)}.")
    number = float(value)
    if math.isnan(number) or (finite and math.isinf(number)):
        raise InputError(f"{name} must be a finite number, but got {number}.")
    if not low <= number <= high:
        rule = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be {rule}, but got {brief(value)}.")
    return number


def as_flag(name: str, value: object) -> bool:
    if getattr(value, "shape", ()) != () or value not in (False, True):
        raise InputError(f"{name} must be True or False, but got {brief(value)}.")
    return bool(value)


def as_count(name: str, value: object, low: int = 1, high: int = 10**15) -> int:
    """`value` as an int in [low, high]. It may be written as 2e6 or "2_000_000"."""
    try:
        number = Decimal(str(value))
        whole = number.is_finite() and number == number.to_integral_value()
    except InvalidOperation:
        whole = False
    if not whole:
        raise InputError(f"{name} must be a whole number, but got {brief(value)}.")
    if not low <= number <= high:
        rule = f"at least {low:,}" if number < low else f"at most {high:,}"
        raise InputError(f"{name} must be {rule}, but got {brief(value)}.")
    return int(number)


def printable(value: object, keep: str = "") -> str:
    """Text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in str(value))
