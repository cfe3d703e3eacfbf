"""Which logs get a rule that pools similar rows, and which a counted model."""

import numpy as np

from offpac.logs.advice.gain import has_choices
from offpac.logs.reading.dependence import determines
from offpac.logs.reading.transitions import Transitions

_LEAST_ROWS = 100  # of a log, below which a rule can do no more than the counts
_PLENTY = 200  # rows for each value of a number, above which neighbours need not help


def is_pooled(log: Transitions) -> bool:
    """Counting serves a log that runs on, and single decisions of which only a state is known."""
    if not log.is_tabular:
        return True
    if not log.terminated.all() or not has_choices(log.total()):
        return False
    come_back = log.unit is not None and 1 < np.bincount(log.unit).max() < len(log)
    is_dated = log.time is not None and log.time.min() < log.time.max()
    if log.context or log.bins or come_back or is_dated:
        return len(log) >= _LEAST_ROWS
    if log.mu is not None and log.has_propensities and not determines(log.pair, log.mu):
        return len(log) >= _LEAST_ROWS
    numbers = any(isinstance(column, np.ndarray) for column in log.readings.values())
    is_sparse = numbers and len(log) < _PLENTY * len(log.states)
    return len(log) >= _LEAST_ROWS and (len(log.readings) > 1 or is_sparse)
