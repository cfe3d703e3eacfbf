"""`Vector`: features or a trace, as a hook sees them."""

from typing import NamedTuple

from offpac.arrays import Array
from offpac.jit.lane_arrays import settle


class Vector(NamedTuple):
    """A vector with an entry for each feature, of which only the `active` ones may differ from 0.

    `step.x`, `step.next_x`, `step.y` and `step.trace` are such vectors. Their methods take a
    `Table("feature")`, and cost in proportion to the active entries.

    Attributes
    ----------
    active : ndarray of int
        The positions of the entries that are listed.
    values : ndarray
        Those entries.
    size : int
        d, the number of features.

    Examples
    --------
    >>> import numpy as np
    >>> from offpac.parts import Vector
    >>> x, weights = Vector(np.array([2]), np.array([0.5]), 3), np.ones(3)
    >>> x.add_to(weights, 4.0)
    >>> weights.tolist(), float(x.dot(weights))
    ([1.0, 1.0, 3.0], 1.5)
    """

    active: Array
    values: Array
    size: int

    def dot(self, weights: Array) -> float:
        """The inner product with `weights`."""
        _require_length(weights, self.size)
        total = -0.0  # which, unlike 0, costs nothing to add to
        settle(self.values)
        for k in range(len(self.active)):
            total += weights[self.active[k]] * self.values[k]
        settle(self.values)
        return total

    def add_to(self, weights: Array, factor: float) -> None:
        """Add `factor` times this vector to `weights`, in place."""
        _require_length(weights, self.size)
        for k in range(len(self.active)):
            weights[self.active[k]] += factor * self.values[k]


def _require_length(weights: Array, size: int) -> None:
    if len(weights) != size:
        raise IndexError('a Vector needs one weight for each feature, as in a Table("feature")')


Vector._methods = {"dot": Vector.dot, "add_to": Vector.add_to}  # type: ignore[attr-defined]
