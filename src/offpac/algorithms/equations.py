"""Small equations on one state's row, shared by the parts."""

import math

from offpac.algorithms.part import Schedule
from offpac.algorithms.step import Step
from offpac.arrays import Array
from offpac.jit.intrinsics import select
from offpac.numerics.functions import exp


def current(hyperparameter: float | Schedule | None) -> float:
    """Tells a type checker that, in a hook, a schedule or a prepared default is a number."""
    return hyperparameter  # type: ignore[return-value]


def dot(left: Array, right: Array) -> float:
    """left . right, without allocating or calling BLAS."""
    total: float = left[0] * right[0]
    for b in range(1, len(left)):
        total += left[b] * right[b]
    return total


def clip(x: float, bound: float) -> float:
    """x limited to [-bound, bound]."""
    return min(max(x, -bound), bound)


def larger(x: float, y: float) -> float:
    """max(x, y) in one instruction. It drops a NaN in y."""
    return float(select(y > x, y, x))


def best(values: Array, mask: Array) -> float:
    """The largest value of an available action, or 0 in a state with none."""
    top, some = -math.inf, False
    for b in range(len(values)):
        top, some = larger(top, select(mask[b], values[b], -math.inf)), some | mask[b]
    return select(some, top, 0.0)


def score(step: Step, size: float, out: Array) -> None:
    """out = size * grad log pi(a), which is size * (e_a - pi)."""
    for b in range(step.n_actions):
        out[b] = size * (step.one_hot[b] - step.pi[b])


def greedy(values: Array, mask: Array, out: Array) -> None:
    """out = equal shares for the best available actions."""
    top, ties = best(values, mask), 0.0
    for b in range(len(values)):
        out[b] = mask[b] & (values[b] == top)
        ties += out[b]
    for b in range(len(values)):
        out[b] *= 1.0 / ties


def epsilon_greedy(values: Array, mask: Array, epsilon: float, out: Array) -> None:
    """out = epsilon / A + (1 - epsilon) greedy. It may be the same array as `values`."""
    greedy(values, mask, out)
    share = epsilon / mask.sum()
    for b in range(len(values)):
        out[b] = share * mask[b] + (1.0 - epsilon) * out[b]


def softmax(logits: Array, mask: Array, out: Array) -> None:
    """out = the softmax over the available actions."""
    top = best(logits, mask)
    for b in range(len(logits)):
        out[b] = exp(logits[b] - top) if mask[b] else 0.0
    total = out.sum()
    for b in range(len(logits)):
        out[b] /= total
