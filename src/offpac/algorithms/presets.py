"""Named algorithms. Each docstring is what `offpac list` shows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from offpac.algorithms import actors, behaviors, critics, regularizers
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import override
from offpac.errors import unknown

PRESETS: dict[str, Callable[[], Algorithm]] = {}


def _preset(recipe: Callable[[], Algorithm]) -> Callable[[], Algorithm]:
    PRESETS[recipe.__name__.replace("_", "-")] = recipe
    return recipe


def algorithm(name: str | Algorithm, overrides: Mapping[str, Any] | None = None) -> Algorithm:
    """A preset, or a given algorithm, with overrides by dotted key.

    >>> algorithm("kl", {"regularizer.weight.exponent": 0.5}).regularizer.weight.exponent
    0.5
    """
    if not isinstance(name, Algorithm):
        if not isinstance(name, str) or name not in PRESETS:
            raise unknown("algorithm", name, PRESETS)
        name = replace(PRESETS[name](), name=name)
    return override(name, overrides) if overrides else name


@_preset
def kl() -> Algorithm:
    """Algorithm 1: off-policy actor-critic with decaying KL regularisation."""
    return Algorithm(
        behaviors.Mixture(), critics.ExpectedSarsa(), actors.OffPolicyGradient(), regularizers.KL()
    )


@_preset
def soft() -> Algorithm:
    """Algorithm 2: expected soft actor-critic with decaying entropy regularisation."""
    return Algorithm(
        behaviors.Mixture(),
        critics.SoftExpectedSarsa(),
        actors.SoftGradient(),
        regularizers.SoftValues(),
    )
