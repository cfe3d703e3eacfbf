"""The tables and the weights that runs start from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import linalg

from offpac.arrays import Array, as_table
from offpac.errors import InputError
from offpac.mdp.features import Features


def initial_table(
    name: str, given: ArrayLike | None, scale: float, seeds: Sequence[int], shape: tuple[int, ...]
) -> Array:
    """For each seed, the given "theta" or "q", or else one drawn within scale / sqrt(rows) of 0."""
    tables = np.zeros((len(seeds), *shape))
    if given is not None:
        tables[:] = as_table(name, given, shape)
    elif scale:
        radius = abs(scale) / np.sqrt(shape[0])
        for table, seed in zip(tables, seeds, strict=True):
            generator = np.random.default_rng([seed, 1 + (name == "q")])
            table[:] = generator.uniform(-radius, radius, shape)
    return tables


def weights_for(name: str, table: Array, features: Features, columns: int) -> Array:
    """The smallest weights (d, columns) that give this (S, A) table."""
    if features.tiles and np.ptp(table, axis=0).any():
        raise InputError(f"The observations are continuous, so {name} must be one number.")
    if features.tiles:
        return np.tile(table[0, :columns] * features.tiles.value, (features.size, 1))
    table = table.reshape(features.matrix.shape[0], -1)
    fits = [linalg.lsqr(features.matrix, each, atol=0, btol=0)[0] for each in table.T[:columns]]
    weights = np.stack(fits, axis=1)
    miss = np.abs(features.matrix @ weights - table).max()
    if miss > 1e-8 * np.abs(table).max():
        raise InputError(
            f"The features cannot represent the initial {name}: the nearest weights miss it by "
            f"{miss:.3g}."
        )
    return weights
