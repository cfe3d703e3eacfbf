"""Passing a user's options to a reader, whose keyword-only parameters they are."""

import inspect
from collections.abc import Callable, Mapping
from typing import TypeVar

from offpac.errors import InputError, unknown

T = TypeVar("T")


def call_with_options(
    reader: Callable[..., T], *arguments: object, options: Mapping[str, object]
) -> T:
    """Call a reader, refusing options that it does not have. `columns` also serves as `keys`."""
    known = [
        p.name for p in inspect.signature(reader).parameters.values() if p.kind == p.KEYWORD_ONLY
    ]
    if "keys" in known and {"keys", "columns"} <= options.keys():
        raise InputError("Name the arrays with either keys or columns, not both.")
    options = {"keys" if k == "columns" and "keys" in known else k: v for k, v in options.items()}
    for key in options.keys() - set(known):
        raise unknown("option for this source:", key, known)
    return reader(*arguments, **options)
