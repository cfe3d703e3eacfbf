"""Calling an agent's plain Python methods, and checking what they return."""

import copy
import keyword
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from offpac.algorithms.agent import Agent
from offpac.algorithms.contract import place_of
from offpac.algorithms.setting import Setting
from offpac.arrays import Array, read_only
from offpac.engine.agent_loop import TOLERANCE
from offpac.errors import InputError, brief, unknown
from offpac.numerics.draws import Rng, call_key
from offpac.store.code import is_users

_DTYPES = "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"


class ReadOnlyMemory:
    """What `policy`, `values` and `grow` get as `memory`. Its arrays are views."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        vars(self).update({name: read_only(array) for name, array in arrays.items()})

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(unknown("array in memory", name, vars(self)))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise ValueError(f"memory.{name} is read-only")


def where(agent: Agent, method: str) -> str:
    """The start of a message about a method."""
    return f"{place_of(getattr(agent, method))}: {type(agent).__name__}.{method}"


def call(agent: Agent, method: str, *arguments: object) -> Any:
    """An error in the method becomes one that names the user's line."""
    try:
        return getattr(agent, method)(*arguments)
    except Exception as error:
        raise located(error, f"{type(agent).__name__}.{method}") from error


def located(error: Exception, culprit: str) -> Exception:
    """The error, reworded to name the last of the user's lines that it passed, if any."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(f.f_code.co_filename, n) for f, n in frames if is_users(f.f_globals.get("__name__"))]
    if not lines or isinstance(error, InputError):
        return error
    hint = ""
    if "read-only" in str(error):
        hint = " Only probabilities, restart and learn may write to memory, so copy it first."
    return InputError(
        f"{lines[-1][0]}, line {lines[-1][1]}: {culprit} raised {type(error).__name__}: "
        f"{str(error).rstrip('.')}.{hint}"
    )


def first_memory(agent: Agent, setting: Setting, stream: np.uint64) -> dict[str, Array]:
    """Copies of what `init` returns, so that no two runs and no two names share an array."""
    drawing = copy.copy(agent)
    with np.errstate(over="ignore"):  # as the random streams' arithmetic does
        vars(drawing)["rng"] = Rng(call_key(stream, 0, 0), np.zeros(1))
        given = call(drawing, "init", setting)
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f'{where(agent, "init")} must return a dict of arrays, such as {{"q": np.zeros('
            f"setting.mask.shape)}}, but returned {brief(given)}."
        )
    for name, array in given.items():
        fault = _fault_of_array(name, array)
        if fault:
            raise InputError(f"{where(agent, 'init')} returned {brief(name)}, {fault}.")
    for name in agent.growing:
        if name not in given or not given[name].ndim:
            raise unknown(f"array in {type(agent).__name__}.growing:", name, given)
    return {name: np.array(array, order="C") for name, array in given.items()}


def _fault_of_array(name: object, array: object) -> str | None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        return "which cannot follow `memory.` as a name"
    if name.startswith("_"):
        return "but a name in memory cannot begin with an underscore"
    if not isinstance(array, np.ndarray):
        return (
            f"which is {brief(array)} and not a NumPy array. For one number, use an array of "
            f"length 1, and write to `memory.{name}[0]`"
        )
    if array.dtype not in _DTYPES:
        return f"whose dtype is {array.dtype}. Use bool, an integer, or a float of 32 or 64 bits"
    return "which holds NaN, the mark of a run that diverged" if np.isnan(array).any() else None


def table_from(agent: Agent, method: str, memory: ReadOnlyMemory, shape: tuple[int, ...]) -> Array:
    """What `policy` or `values` returns."""
    table = call(agent, method, memory)
    if not isinstance(table, np.ndarray) or table.shape != shape or table.dtype.kind not in "biuf":
        found = f"shape {table.shape}" if isinstance(table, np.ndarray) else brief(table)
        raise InputError(
            f"{where(agent, method)} must return an array of numbers of shape {shape}, with a row "
            f"for each state and a column for each action, but returned {found}."
        )
    return table


def valid_rows(chances: Array, mask: Array) -> Array:
    """Whether each row holds probabilities of the available actions."""
    allowed = (chances == 0) | ((chances > 0) & mask)
    ones = np.ones(mask.shape[-1])  # a product sums short rows fastest
    return np.asarray(np.abs(np.where(allowed, chances, np.nan) @ ones - 1) < TOLERANCE)


def fault_of_row(chances: Array, mask: Array) -> str:
    """What is wrong with invalid probabilities."""
    shown = np.array2string(chances, threshold=20, precision=6, separator=", ")
    if not np.isfinite(chances).all():
        return f"{shown}, which are not all finite"
    if (chances < 0).any():
        return f"{shown}, of which one is negative"
    if chances[~mask].any():
        return f"{shown}, but action {np.flatnonzero(chances * ~mask)[0]} is not available there"
    return f"{shown}, which sum to {chances.sum():.7g} and not to 1"
