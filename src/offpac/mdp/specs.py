"""The text form of values and problem parameters, as in `garnet:100,actions=4`."""

import ast
import re
from typing import Any


def parse_value(text: str) -> Any:
    """A number, a list, true, false or none as typed. Anything else stays text."""
    words = {"true": True, "false": False, "none": None, "inf": float("inf"), "nan": float("nan")}
    text = text.strip()
    if text.lower() in words:
        return words[text.lower()]
    try:
        if fraction := re.fullmatch(r"(\d+)/(\d+)", text):
            return int(fraction[1]) / int(fraction[2])
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, ArithmeticError, MemoryError, RecursionError):
        return text


def parse_arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Comma-separated values and key=value pairs. Commas inside brackets do not separate."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "[(") - (character in "])")
        if character == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    values, options = [], {}
    for piece in filter(str.strip, pieces):
        key, equals, value = piece.partition("=")
        if equals:
            options[key.strip()] = parse_value(value)
        else:
            values.append(parse_value(piece))
    return values, options
