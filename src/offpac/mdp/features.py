"""Linear features: a row of numbers for each state, or for each pair of a state and an action."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offpac.arrays import Array, as_floats, checksum
from offpac.errors import InputError, as_count, brief, unknown
from offpac.mdp.specs import parse_arguments
from offpac.mdp.tiles import Tiles, usual_bins

T = TypeVar("T")
FeatureSource: TypeAlias = "ArrayLike | sparse.sparray | str | Path | Features"
MOST_WEIGHTS = 50_000_000  # features times actions
MOST_ENTRIES = 100_000_000  # that are not 0


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """An (S, d) matrix in compressed rows. `name` is a kind's, or else tells its content apart.

    Features of pairs have S A rows, of which row s A + a is x(s, a). Their weights have one column.
    """

    name: str
    size: int
    offsets: Array
    active: Array
    values: Array
    tiles: Tiles | None = None  # if its rows are slots
    actions: int | None = None  # A, if its rows are pairs

    @staticmethod
    def of(matrix: "ArrayLike | sparse.sparray", what: str, name: str = "") -> "Features":
        """From a matrix, or an (S, A, d) array. `as_features` checks that it fits a problem."""
        if not sparse.issparse(matrix):
            matrix = as_floats(what, matrix)
        shape = np.shape(matrix)
        if len(shape) not in (2, 3) or not min(shape):
            raise InputError(
                f"{what} must have a row for each state and a column for each feature, or the "
                f"shape (S, A, d), but has shape {shape}."
            )
        size, actions = shape[-1], shape[1] if len(shape) == 3 else None
        _require_size(what, size, 0)
        rows = sparse.csr_array(np.reshape(matrix, (-1, size)) if actions else matrix, copy=True)
        rows.data = as_floats(what, rows.data)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        _require_size(what, size, rows.nnz)
        arrays = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        name = name or f"{' x '.join(map(str, shape))} array {checksum(*arrays)[:8]}"
        return Features(name, size, *arrays, actions=actions)

    @staticmethod
    def in_slots(tiles: Tiles, slots: int) -> "Features":
        """Rows of their own, whose `active` features are written as observations arrive."""
        offsets = tiles.grids * np.arange(slots + 1, dtype=np.int64)
        active, values = np.zeros(offsets[-1], np.int64), np.full(offsets[-1], tiles.value)
        return Features(tiles.name, tiles.size, offsets, active, values, tiles)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        shape = len(self.offsets) - 1, self.size
        return sparse.csr_array((self.values, self.active, self.offsets), shape=shape)

    def times(self, weights: Array) -> Array:
        """From weights (runs, d, columns) to values (runs, S, columns), or (runs, S, A)."""
        product = self.matrix @ weights.swapaxes(0, 1).reshape(self.size, -1)
        values = np.ascontiguousarray(product.reshape(-1, *weights.shape[::2]).swapaxes(0, 1))
        return values.reshape(len(weights), -1, self.actions or weights.shape[2])

    def transposed_times(self, table: Array) -> Array:
        """From a table (runs, S, A) to the shape of the weights, (runs, d, columns)."""
        table = table.reshape(len(table), self.matrix.shape[0], -1)
        product = self.matrix.T @ table.swapaxes(0, 1).reshape(table.shape[1], -1)
        return np.asarray(product.reshape(-1, *table.shape[::2]).swapaxes(0, 1))

    @cached_property
    def digest(self) -> str:
        return checksum(self.size, self.offsets, self.active, self.values)

    def __repr__(self) -> str:
        return f"<Features {self.name}, {self.digest}>"


def _require_size(what: str, weights: int, entries: int) -> None:
    for kind, size, limit in (
        ("weights", weights, MOST_WEIGHTS),
        ("entries", entries, MOST_ENTRIES),
    ):
        if size > limit:
            raise InputError(f"{what} would need {size:,} {kind}, past the limit of {limit:,}.")


def _indicators(columns: Array, size: int, value: float = 1.0) -> sparse.csr_array:
    """Rows with `value` in the given columns (S, k)."""
    offsets = columns.shape[1] * np.arange(len(columns) + 1)
    entries = np.full(columns.size, value), columns.ravel(), offsets
    return sparse.csr_array(entries, shape=(len(columns), size))


def _one_hot(places: Array) -> sparse.csr_array:
    return _indicators(np.arange(len(places))[:, None], len(places))


def _groups(places: Array, count: int) -> sparse.csr_array:
    size = as_count("The number of groups", count, 1, len(places))
    return _indicators(np.arange(len(places))[:, None] * size // len(places), size)


def random_features(
    places: Array, count: int, ones: int | None = None, seed: int = 0
) -> "Array | sparse.csr_array":
    """Normal rows of length 1, or rows with this many ones."""
    size = as_count("The number of features", count, 1, MOST_WEIGHTS)
    generator = np.random.default_rng([as_count("seed", seed, 0), 8])
    each = size if ones is None else as_count("ones", ones, 1, size)
    _require_size("Those features", size, len(places) * each)
    if ones is None:
        rows = generator.standard_normal((len(places), size))
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    columns = [generator.choice(size, each, replace=False) for _ in range(len(places))]
    return _indicators(np.array(columns), size)


def _tiled(places: Array, tilings: int = 8, bins: ArrayLike | None = None) -> sparse.csr_array:
    axes, low, high = places.shape[1], places.min(0) - 0.5, places.max(0) + 0.5
    tiles = Tiles.checked(axes, tilings, usual_bins(axes, 8) if bins is None else bins, low, high)
    _require_size("Those tiles", tiles.size, len(places) * tiles.tilings)
    return _indicators(tiles.active(places), tiles.size, tiles.value)


_KINDS: dict[str, Callable[..., "Array | sparse.csr_array"]] = {
    "one-hot": _one_hot,
    "groups": _groups,
    "random": random_features,
    "tiles": _tiled,
}


def from_setting(make: Callable[..., T], first: object, source: str, what: str) -> T:
    """`make(first, ...)`, with the arguments of a setting such as "tiles:4,bins=6"."""
    values, named = parse_arguments(source.partition(":")[2])
    try:
        inspect.signature(make).bind(first, *values, **named)
    except TypeError as error:
        takes = ", ".join(list(inspect.signature(make).parameters)[1:]) or "nothing"
        raise InputError(f"{what}: {brief(source)} takes {takes}, but {error}.") from None
    return make(first, *values, **named)


def as_features(
    source: FeatureSource, what: str, mask: Array, grid: tuple[str, ...] | None = None
) -> Features:
    """Checked features for a problem with this mask (S, A). Tiles follow its map, if it has one."""
    n_states, n_actions = mask.shape
    if isinstance(source, str):
        kind = source.partition(":")[0].strip().lower().replace("_", "-")
        if kind not in _KINDS:
            raise unknown(f"kind of {what}:", kind, _KINDS)
        places = np.arange(n_states)[:, None]
        if grid:
            places = np.argwhere(np.array([list(row) for row in grid]) != "#")
        source = Features.of(from_setting(_KINDS[kind], places, source, what), what, source)
    features = source if isinstance(source, Features) else Features.of(source, what)
    rows, size = len(features.offsets) - 1, features.size
    if rows == n_states and not features.actions:
        _require_size(what, size * n_actions, 0)
    elif rows == mask.size and features.actions in (None, n_actions):
        features = _of_available_pairs(features, what, mask)
    else:
        axes = (rows // features.actions, features.actions) if features.actions else (rows,)
        raise InputError(
            f"{what} must have a row for each of the {n_states:,} states, or the shape "
            f"({n_states}, {n_actions}, d) or ({mask.size}, d) for states and actions together, "
            f"but has shape {(*axes, size)}."
        )
    _require_numbers(features, what)
    return features


def _of_available_pairs(features: Features, what: str, mask: Array) -> Features:
    """Its rows as those of pairs, with nothing in those that are unavailable."""
    rows = features.matrix.copy()
    rows.data[np.repeat(~mask.ravel(), np.diff(rows.indptr))] = 0.0
    return replace(Features.of(rows, what, features.name), actions=mask.shape[1])


def _require_numbers(features: Features, what: str) -> None:
    for entry in np.flatnonzero(~np.isfinite(features.values))[:1]:
        row = int(np.searchsorted(features.offsets, entry, "right")) - 1
        place = f"row {row}"
        if features.actions:
            place = "state {}, action {}".format(*divmod(row, features.actions))
        raise InputError(
            f"{what} must be finite, but {place}, column {features.active[entry]} holds "
            f"{features.values[entry]}."
        )
    if not len(features.values):
        raise InputError(f"{what} are all 0, so nothing could be learned.")
