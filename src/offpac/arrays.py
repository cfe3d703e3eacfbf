"""Array helpers in plain NumPy. The last axis is always the action."""

import functools
import hashlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from offpac.errors import InputError

Array: TypeAlias = NDArray[Any]


def as_floats(name: str, value: object) -> Array:
    """A float64 copy of `value`, or an error that names it."""
    try:
        kind = np.asarray(value).dtype.kind
        if kind == "c":
            raise TypeError("it has complex entries")
        if kind == "m":
            raise TypeError("it has clock times, so divide them by your unit of time")
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None


def as_table(name: str, value: object, shape: tuple[int, ...]) -> Array:
    """A user's theta or q as a finite table. One number stands for a table full of it."""
    table = as_floats(name, value)
    if table.shape not in (shape, ()):
        raise InputError(f"{name} must have shape {shape}, but has {table.shape}.")
    if not np.isfinite(table).all():
        raise InputError(f"{name} must be finite, but holds {table[~np.isfinite(table)][0]}.")
    return np.broadcast_to(table, shape)


def as_flags(name: str, value: object) -> Array:
    """A user's table of true and false. A masked entry is false."""
    numbers = as_floats(name, value)
    numbers[masked_entries(value)] = 0
    wrong = (numbers != 0) & (numbers != 1)
    if wrong.any():
        raise InputError(
            f"{name} must hold true and false, or 1 and 0, but holds {numbers[wrong][0]:g}. Give "
            f"`{name} != 0` for counts, or `{name} == 0` for penalties, as on logits."
        )
    return np.asarray(numbers != 0)


def masked_entries(value: object) -> Array:
    """Where a NumPy masked array, or a list of them, is masked. A lone False for anything else."""
    parts = value if isinstance(value, list | tuple) else [value]
    if not any(isinstance(part, np.ma.MaskedArray) for part in parts):
        return np.array(False)
    return np.asarray(np.ma.getmaskarray(np.ma.array(value)))


def read_only(array: Array) -> Array:
    """A view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view


_name_of = functools.lru_cache(str)  # NumPy works out a type's name anew each time


def checksum(*items: object) -> str:
    """A digest of arrays' contents and of other values' reprs."""
    digest = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray) and item.dtype != object:
            digest.update(f"{_name_of(item.dtype)}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(item.tolist() if isinstance(item, np.ndarray) else item).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:24]


def uniform_policy(mask: Array) -> Array:
    """1/A on each state's available actions."""
    policy: Array = mask / np.maximum(mask.sum(-1, keepdims=True), 1)
    return policy


def over_actions(operation: np.ufunc, table: Array) -> Array:
    """`operation.reduce` on the last axis. NumPy's own is slow where that is short."""
    if table.shape[-1] >= 8:
        return np.asarray(operation.reduce(table, -1))
    return np.asarray(functools.reduce(operation, (table[..., b] for b in range(table.shape[-1]))))


def _softmax_terms(logits: Array, mask: Array) -> tuple[Array, Array, Array]:
    """pi, the logits less their largest, and the sum of their exps."""
    whole = mask.all()
    masked = logits if whole else np.where(mask, logits, -np.inf)
    shifted = masked - over_actions(np.maximum, masked)[..., None]
    weights = np.exp(shifted)
    total = over_actions(np.add, weights)[..., None]
    return weights / total if whole else np.where(mask, weights / total, 0.0), shifted, total


def softmax_policy(logits: Array, mask: Array) -> Array:
    """pi over the available actions. It is 0 on the others."""
    with np.errstate(all="ignore"):  # diverged runs hold NaN, and some states have no action
        return _softmax_terms(logits, mask)[0]


def softmax(logits: Array, mask: Array) -> tuple[Array, Array]:
    """pi and log pi over the available actions. Both are 0 on the others."""
    with np.errstate(all="ignore"):
        policy, shifted, total = _softmax_terms(logits, mask)
        return policy, np.where(mask, shifted - np.log(total), 0.0)


def greedy_policy(q: Array, mask: Array) -> Array:
    """Equal shares for each state's best available actions."""
    masked = np.where(mask, q, -np.inf)
    return uniform_policy(mask & (masked == masked.max(-1, keepdims=True)))


def safe_log(policy: Array) -> Array:
    """log pi, with 0 where pi is 0, so that pi log pi is right."""
    logs: Array = np.log(np.where(policy > 0, policy, 1.0))
    return logs


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom, with 0 where the bottom is 0."""
    return np.asarray(top / np.where(bottom != 0, bottom, np.inf))


def average(weights: Array, values: Array) -> Array:
    """sum(weights * values) on the last axis, where a zero weight also cancels an infinity."""
    with np.errstate(invalid="ignore"):
        return over_actions(np.add, weights * np.where(weights != 0, values, 0.0))[()]
