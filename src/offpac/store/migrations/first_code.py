"""The digest of built-in code in the keys of version 0.1.0.

That digest was of bytecode. `first_code.json` is a record of what our functions and classes put
into it on Python 3.11. A key that is rebuilt from it proves that the code and settings are
unchanged. Any mistake can only miss a match.
"""

import functools
import json
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offpac.arrays import checksum
from offpac.store.code import is_ours, our_base

if TYPE_CHECKING:
    from offpac.algorithms.part import Part


@functools.cache
def _record() -> dict[str, Any]:
    """A node is a list of reprs, of lists like itself, and of other nodes' positions."""
    return dict(json.loads(Path(__file__).with_suffix(".json").read_bytes()))


class _Hooks(str):
    """The name under which the record has a class's hooks."""


def _code_of(part: "Part") -> list[object]:
    inner = [v for v in part.settings().values() if our_base(v, "Part") or callable(v)]
    nested = (_code_of(v) if our_base(v, "Part") else v for v in inner)
    return [type(part), _Hooks(f"{type(part).__name__} hooks"), *nested]


def first_digest(parts: Iterable["Part"], metrics: Mapping[str, object]) -> str:
    """Raises LookupError for code that is not on record."""
    texts: list[str] = []
    seen: dict[object, int] = {}

    def replay(item: str | int | list[Any]) -> None:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, list):
            for inner in item:
                replay(inner)
        elif item in seen:
            texts.append(repr(("again", seen[item])))
        else:
            seen[item] = len(seen)
            replay(_record()["nodes"][item])

    def visit(value: object) -> None:
        if isinstance(value, type | types.FunctionType) and is_ours(value.__module__):
            replay(_record()["names"][value.__qualname__])
        elif isinstance(value, _Hooks):
            replay(_record()["names"][value])
        elif isinstance(value, str):
            texts.append(repr(value))
        elif isinstance(value, tuple):
            texts.extend([repr("tuple"), repr(len(value))])
            for item in value:
                visit(item)
        elif isinstance(value, list | dict):
            seen[object()] = len(seen)
            texts.append(repr(type(value).__name__))
            visit(tuple(value.items() if isinstance(value, dict) else value))
        else:
            raise LookupError(value)

    visit([_code_of(part) for part in parts])
    visit(metrics)
    return checksum(_Verbatim(f"[{', '.join(texts)}]"))


class _Verbatim(str):
    __repr__ = str.__str__
