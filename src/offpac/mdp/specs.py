"""The text form of values and problem parameters, as in `garnet:100,actions=4`."""

import ast
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from offpac.errors import InputError, brief

MAX_DEPTH = 32
_NESTING = dict.fromkeys("[({", 1) | dict.fromkeys("])}", -1)


def too_deep(what: str) -> InputError:
    return InputError(f"{what} is nested more than {MAX_DEPTH} deep, which is past the limit.")


def check_depth(settings: Mapping[str, object], what: str) -> None:
    """Refuse tables, lists and dotted keys that nest so deeply that reading them would fail."""
    for key, value in settings.items():
        level: list[Any] = [{key: value}]
        for _ in range(MAX_DEPTH):
            tables = [item for item in level if isinstance(item, Mapping)]
            if any(isinstance(k, str) and k.count(".") > MAX_DEPTH for t in tables for k in t):
                break
            inner = (v for x in level for v in (x.values() if isinstance(x, Mapping) else x))
            level = list({id(v): v for v in inner if isinstance(v, dict | list | tuple)}.values())
        if level:
            raise too_deep(f"{what} {brief(key)}")


def _depths(text: str) -> list[int]:
    """How many brackets are open after each character."""
    return list(accumulate(_NESTING.get(character, 0) for character in text))


def parse_value(text: str) -> Any:
    """A number, a list, true, false or none as typed. Anything else stays text."""
    words = {"true": True, "false": False, "none": None, "inf": float("inf"), "nan": float("nan")}
    text = text.strip()
    if text.lower() in words:
        return words[text.lower()]
    if max(_depths(text), default=0) > MAX_DEPTH:
        raise too_deep(f"The value {brief(text)}")
    try:
        fraction = re.fullmatch(r"(\d+)/(\d+)", text)
        if fraction:
            return int(fraction[1]) / int(fraction[2])
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, ArithmeticError, MemoryError, RecursionError):
        return text


def parse_arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Comma-separated values and key=value pairs. Commas inside brackets do not separate."""
    commas = [i for i, depth in enumerate(_depths(text)) if text[i] == "," and depth == 0]
    pieces = [text[i + 1 : j] for i, j in zip([-1, *commas], [*commas, len(text)], strict=True)]
    values, options = [], {}
    for piece in filter(str.strip, pieces):
        key, equals, value = piece.partition("=")
        if equals and key.strip() in options:
            raise InputError(f"{brief(key.strip())} is given twice in {brief(text)}.")
        if equals:
            options[key.strip()] = parse_value(value)
        else:
            values.append(parse_value(piece))
    return values, options
