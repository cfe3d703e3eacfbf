"""Whether one thing about a log's rows tells of another, within strata such as states.

The rows are divided into cells by stratum and level. A cell's score is its sum of the response,
less the share that its stratum gives it. Squared scores add up to a chi-squared statistic, once
for the cells and once with each level's cells pooled, as in the Cochran-Mantel-Haenszel test.
A score's variance is the larger of that under shuffling and that which its own rows show, so
neither a rare reward nor a rare level passes for evidence. It all takes a few passes over the rows.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import special

from offpac.arrays import Array, ratio

_CLASSES = 8  # into which a response with many labels is folded


def joint(left: Array, right: Array) -> Array:
    """An index for each pair of indices that occurs. They may be -1."""
    width = int(right.max()) + 2
    keys: Array = (
        left.astype(np.int32 if (int(left.max()) + 2) * width < 2**31 else np.int64) * width
    )
    keys += right
    return indices(keys)


def indices(values: Array) -> Array:
    """An index for each distinct value, from 0."""
    return np.asarray(pd.factorize(values)[0], np.int32)


def member_of(key: Array, values: Array) -> Array:
    """For each index in `key`, the value in one of its rows."""
    members = np.zeros(key.max() + 2, values.dtype)
    members[key] = values
    return members


def determines(key: Array, values: Array) -> bool:
    """Whether rows that share an index in `key` agree in `values`."""
    return bool((member_of(key, values)[key] == values).all())


def classes(labels: Array) -> Iterator[Array]:
    """Indices as a few flags, each of which is a response."""
    folded = (labels % _CLASSES).astype(np.int8)
    return (folded == each for each in np.flatnonzero(np.bincount(folded)))


def residuals(strata: Array, response: Array) -> Array:
    """The response less its stratum's mean, which is exactly 0 where a stratum does not vary."""
    excess = np.subtract(response, member_of(strata, response)[strata], dtype=float)
    excess -= ratio(np.bincount(strata, excess), np.bincount(strata))[strata]
    return np.asarray(excess)


def evidence(strata: Array, levels: Array, responses: Iterable[Array]) -> float:
    """-log p, against no response's depending on the level within a stratum."""
    cell = joint(strata, levels)
    stratum, level = (indices(member_of(cell, each)[:-1]) for each in (strata, levels))
    rows, found = np.bincount(cell), []
    size = np.bincount(stratum, rows)[stratum]
    share = rows / size
    score: Array
    own: Array
    for response in responses:
        if response.dtype == bool:
            hits = np.bincount(cell[response], minlength=len(rows))
            mean = np.bincount(stratum, hits)[stratum] / size
            score, own = hits - rows * mean, hits * (1 - mean) ** 2 + (rows - hits) * mean**2
        else:
            excess = residuals(strata, response)
            score, own = np.bincount(cell, excess), np.bincount(cell, np.square(excess, out=excess))
        squares = np.bincount(stratum, own)[stratum]
        shuffled = ratio(rows * (1 - share) * squares, size - 1)
        shown = (1 - share) ** 2 * own + share**2 * (squares - own)
        pooled = (np.bincount(level, each) for each in (score, shuffled, shown))
        found += [_chi_squared(stratum, score, shuffled, shown), _chi_squared(None, *pooled)]
    return float(max(found) - np.log(len(found)))


def _chi_squared(family: Array | None, score: Array, shuffled: Array, shown: Array) -> float:
    """-log p of scores that sum to 0 in each family, by Wilson and Hilferty's approximation."""
    variance = np.maximum(shuffled, shown) * (shuffled > 0)
    total = variance.sum() if family is None else np.bincount(family, variance)[family]
    free = (1 - ratio(variance, total)) * (variance > 0)
    if free.sum() < 0.5:
        return 0.0
    spread, mean_square = 2 / (9 * free.sum()), free @ ratio(score**2, variance) / free.sum()
    return float(-special.log_ndtr((1 - spread - np.cbrt(mean_square)) / np.sqrt(spread)))


def by_size(numbers: Array, count: int) -> Array:
    """Levels from 0 to `count` - 1 with about as many rows each, and `count` for NaN."""
    blank = np.isnan(numbers)
    edges = np.quantile(numbers[~blank], np.arange(1, count) / count)
    levels = np.searchsorted(edges, numbers, "right" if edges[0] > np.nanmin(numbers) else "left")
    return np.where(blank, count, levels).astype(np.int8)
