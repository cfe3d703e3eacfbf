"""JAX and Optax, each imported at its first use, so that settings need neither."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

from offpac.errors import InputError

Tree: TypeAlias = Any  # JAX arrays, in any nesting of dicts, lists and tuples


class _Library:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # as `copy` and `doctest` ask of anything
            raise AttributeError(name)
        return getattr(importlib.import_module(self._module), name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
else:
    jax, jnp, optax = _Library("jax"), _Library("jax.numpy"), _Library("optax")

__all__ = ["Tree", "jax", "jnp", "optax", "require_libraries"]


def require_libraries(algorithm: str) -> None:
    try:
        for module in ("jax", "optax"):
            importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{algorithm!r} has networks, which need JAX and Optax. In offpac's folder, run: "
            'pip install ".[networks]"'
        ) from None
