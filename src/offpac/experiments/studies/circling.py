"""An actor that never settles, for the study `tracking`."""

from offpac.algorithms.base import BaseAlgorithm
from offpac.algorithms.presets import algorithm
from offpac.algorithms.roles import Actor
from offpac.algorithms.step import Step
from offpac.arrays import Array


class Circling(Actor):
    """Turns the first two logits round the unit circle, so theta always drifts as fast as beta."""

    def direction(self, step: Step, out: Array) -> None:
        x, y = step.theta[0], step.theta[1]
        outward = 1.0 - x * x - y * y
        out[0], out[1] = outward * x - y, outward * y + x


def circling() -> BaseAlgorithm:
    """Algorithm 1's behavior and critic, with no pull from the regularizer."""
    return algorithm("kl", {"actor": Circling(), "regularizer.weight.scale": 0}, name="circling")
