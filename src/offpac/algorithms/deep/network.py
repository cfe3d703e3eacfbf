"""`Network`: the function from a state to a number for each action."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.deep.libraries import Tree, jax, jnp
from offpac.algorithms.part import Part
from offpac.algorithms.setting import Setting
from offpac.arrays import read_only
from offpac.errors import InputError, as_count, brief
from offpac.mdp.observations import ObservationSource, observations_of

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm

_WIDEST, _DEEPEST = 8192, 100


@functools.cache
def _product() -> Callable[[jax.Array, jax.Array], jax.Array]:
    """x @ w, with its gradient's transposes made first.

    On a CPU, XLA compiles a plain small product inline, but hands a transposed one to its threads.
    """

    def backward(factors: tuple[jax.Array, jax.Array], slope: jax.Array) -> tuple[jax.Array, ...]:
        barrier: Callable[[jax.Array], jax.Array] = jax.lax.optimization_barrier
        x_t, w_t = (barrier(factor.T) for factor in factors)
        return slope @ w_t, x_t @ slope

    product = jax.custom_vjp(lambda x, w: x @ w)
    product.defvjp(lambda x, w: (x @ w, (x, w)), backward)
    return product


class Shaped(Part, named=False):
    """A group with the settings `hidden` and `observations`. None leaves them to another."""

    hidden: ArrayLike | None = None
    observations: ObservationSource | None = None

    def _checked(self, field: dataclasses.Field[object], value: object) -> object:
        if field.name != "hidden" or (value is None and field.default is None):
            return super()._checked(field, value)
        listed = np.atleast_1d(np.array(value, object)).tolist()
        if len(listed) > _DEEPEST:
            raise InputError(f"hidden has at most {_DEEPEST} layers, but got {brief(value)}.")
        widths = [as_count("hidden", width, 1, _WIDEST) for width in listed]
        return read_only(np.array(widths, int))

    def prepare(self, setting: Setting, algorithm: Algorithm) -> Self:
        if isinstance(self.observations, str | None) or setting.mdp is None:
            return self
        rows = observations_of(setting.mdp, self.observations)
        return dataclasses.replace(self, observations=rows)


class Network(Shaped, named=False):
    """A perceptron with ReLU units. For a network of your own, override `init` and `apply`.

    Parameters
    ----------
    hidden : list of int, default [64, 64]
        The width of each hidden layer. With none and one-hot observations, it is a table.
    observations : str or array_like, default "one-hot"
        What it sees of a state: "one-hot", "coordinates", "random:N" or an (S, d) array. A network
        of your own may also take "index", the state's position.

    Examples
    --------
    >>> import offpac
    >>> network = offpac.parts.Network(hidden=[32], observations="coordinates")
    >>> offpac.algorithm("dqn", {"network": network}).network.hidden.tolist()
    [32]
    """

    hidden: ArrayLike = (64, 64)
    observations: ObservationSource = "one-hot"

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> Tree:
        """The first parameters: He's normal weights, scaled down so that outputs start near 0.

        The biases are random too, so that the units' kinks do not all pass through the origin.
        """
        sizes = [n_inputs, *np.ravel(self.hidden).tolist(), n_outputs]
        layers = []
        for index, (m, n) in enumerate(itertools.pairwise(sizes)):
            size = (2 / m) ** 0.5 * (0.01 if index == len(sizes) - 2 else 1)
            drawn = size * jax.random.normal(jax.random.fold_in(key, index), (m + 1, n))
            layers.append({"weights": drawn[1:], "bias": 0.5 * drawn[0]})
        if len(layers) == 1 and np.ndim(self.observations) == 1:  # a table's rows share nothing
            del layers[0]["bias"]
        return layers

    def apply(self, params: Tree, x: jax.Array) -> jax.Array:
        """The (n, A) outputs for (n, d) observations, or for (n,) positions of one-hot rows."""
        for index, layer in enumerate(params):
            x = jax.nn.relu(x) if index else x
            x = layer["weights"][x] if x.ndim == 1 else _product()(x, layer["weights"])
            x = x + layer["bias"] if "bias" in layer else x
        return x

    def create(self, key: jax.Array, n_outputs: int) -> Tree:
        """`init` for this network's observations."""
        return self.init(key, np.shape(self.observations)[-1], n_outputs)

    def outputs(self, params: Tree, states: jax.Array) -> jax.Array:
        """`apply` on the observations of these states."""
        return self.apply(params, jnp.asarray(self.observations)[states])
