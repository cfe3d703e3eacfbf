"""What a heavy tail of rewards adds to a mean, beyond the largest that a log has yet shown.

Where the tail's index xi is over 1/2, the variance is infinite, and most samples have both too
small a mean and too small a spread. Hill's (1975) estimate of xi, from the k largest of n values,
extends their threshold u to the value u k^xi that comes once in n. All that lies beyond it adds
u k^xi xi / (1 - xi) to the sum of the n.
"""

import math

import numpy as np

from offpac.arrays import Array, ratio
from offpac.logs.reading.transitions import Transitions

_LIGHT, _HEAVIEST = 0.55, 0.85  # values of xi
_LEAST_ROWS = 12  # on one side of the median
_TIES = 3  # an extreme that is met this often is a bound
_DOUBT = 2.0  # the standard errors by which xi is raised
_REACH = 6.0  # a small normal sample seldom reaches this many times its median size


def unseen_tails(log: Transitions) -> Array:
    """(2, A): how much lower, and how much higher, each action's mean reward may be."""
    found = np.zeros((2, len(log.actions)))
    mean = ratio(log.total(log.reward), log.total())
    order = np.argsort(log.action.astype(np.min_scalar_type(len(log.actions))), kind="stable")
    for action, rows in enumerate(np.split(order, np.bincount(log.action).cumsum()[:-1])):
        if len(rows) >= _LEAST_ROWS:
            reward = log.reward[rows]
            excess = reward - mean[log.state[rows], action]
            excess -= np.median(excess)
            rounding = 1e-9 * np.abs(reward).max()
            for side, sign in enumerate((-1, 1)):
                if np.count_nonzero(reward == reward[(sign * excess).argmax()]) < _TIES:
                    sizes = np.abs(excess[sign * excess > rounding])
                    found[side, action] = _beyond(sizes) / len(rows)
    return found


def _beyond(sizes: Array) -> float:
    """What the tail beyond a sample of positive numbers adds to their sum."""
    if len(sizes) < _LEAST_ROWS or sizes.max() < _REACH * np.median(sizes):
        return 0.0
    k = min(int(2 * math.sqrt(len(sizes))), len(sizes) // 2)
    threshold, *largest = np.partition(sizes, -k - 1)[-k - 1 :]
    index = np.log(np.array(largest) / threshold).mean() * (1 + _DOUBT / math.sqrt(k))
    light, heavy = (k**xi * xi / (1 - xi) for xi in (_LIGHT, np.clip(index, _LIGHT, _HEAVIEST)))
    return float(threshold * (heavy - light))
