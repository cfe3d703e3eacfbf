"""`load_mdp`: choose the reader for a source."""

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from offpac.errors import InputError, brief, closest, unknown
from offpac.formats.built_in import PROBLEMS
from offpac.mdp.builder import as_discount, with_settings
from offpac.mdp.model import MDP
from offpac.mdp.specs import parse_arguments

T = TypeVar("T")


def load_mdp(
    source: Any, *, discount: float | None = None, start: Any = None, **options: Any
) -> MDP:
    """A model from any source that docs/models.md lists.

    `source` is a built-in problem ("chain:8"), a Gymnasium id ("gym:Taxi-v4") or environment, a
    DataFrame, or the path of a CSV, TSV, xlsx, Parquet, Cassandra or npz file, or of a folder of
    Parquet files. `start` is a state's label or a distribution. `options` go to the problem, the
    environment or the reader.
    """
    if is_gym(source):
        from offpac.formats.gym.recipe import parse_source
        from offpac.formats.gym.table import make_env, read_gym

        if not isinstance(source, str):
            return call_with_options(read_gym, source, discount, start, options=options)
        env = make_env(*parse_source(source, options))
        return replace(read_gym(env, discount, start), name=gym_name(source, options))
    if isinstance(source, MDP):
        return call_with_options(with_settings, source, discount, start, options=options)
    if is_built_in(source):
        kind, _, arguments = source.partition(":")
        mdp = with_settings(_built_in(kind, arguments, discount, options), None, start)
        return replace(mdp, name=_with_options(source, options, "," if arguments else ":"))
    return call_with_options(_reader(source), _as_source(source), discount, start, options=options)


def is_gym(source: Any) -> bool:
    return (
        source.startswith("gym:") if isinstance(source, str) else hasattr(type(source), "unwrapped")
    )


def is_built_in(source: Any) -> bool:
    return (
        isinstance(source, str)
        and source.partition(":")[0] in PROBLEMS
        and not os.path.isfile(source)
    )


def _with_options(source: str, options: dict[str, Any], separator: str) -> str:
    """A name that tells apart problems with different options."""
    shown = ",".join(f"{key}={brief(value)}" for key, value in options.items())
    return source + separator + shown if shown else source


def gym_name(source: str, options: dict[str, Any]) -> str:
    return _with_options(source, options, ",")


def call_with_options(reader: Callable[..., T], *arguments: Any, options: dict[str, Any]) -> T:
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


def _as_source(source: Any) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _reader(source: Any) -> Callable[..., MDP]:
    from offpac.formats import long_table, npz
    from offpac.formats.cassandra import reader
    from offpac.formats.tables import frame

    if frame.is_frame(source):
        return long_table.read_long_table
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot make an MDP from {brief(source)}. Give a name, a path, a DataFrame or a "
            "Gymnasium environment. For arrays, use MDP.from_arrays."
        )
    path, kind = _as_source(source), str(source).partition(":")[0]
    if not os.path.exists(path) and not set(kind) & set("./\\") and len(kind) > 1:
        hint = (
            f" For Gymnasium, write gym:{source}."
            if "-v" in kind and not closest(kind, PROBLEMS)
            else ""
        )
        raise InputError(f"{unknown('problem or file', kind, [*PROBLEMS, 'gym'])}{hint}")
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".txt")).suffix
    if suffix in (".mdp", ".pomdp"):
        return reader.read_cassandra
    return npz.read_npz if suffix == ".npz" else long_table.read_long_table


def _built_in(kind: str, arguments: str, discount: Any, options: dict[str, Any]) -> MDP:
    values, typed = parse_arguments(arguments)
    options = typed | options
    if (discount := options.get("discount") if discount is None else discount) is not None:
        options["discount"] = as_discount(discount)
    signature = inspect.signature(PROBLEMS[kind])
    for key in options.keys() - signature.parameters.keys():
        raise unknown(f"{kind} parameter", key, signature.parameters)
    try:
        signature.bind(*values, **options)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        takes_list = any(isinstance(p.default, tuple) for p in signature.parameters.values())
        hint = " A list goes in [brackets]." * takes_list
        raise InputError(f"{kind} takes ({names}), but got {arguments!r}: {error}.{hint}") from None
    return PROBLEMS[kind](*values, **options)
