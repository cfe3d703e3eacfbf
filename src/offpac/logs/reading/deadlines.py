"""How long a log's episodes are: whether they are short, and whether they have a deadline."""

import logging
from dataclasses import replace

import numpy as np
from scipy import special

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.formats.tables.sheet import Sheet
from offpac.logs.reading.transitions import Transitions

SHORT = 20  # the most steps of an episode whose states are not counted
_UNFINISHED = 0.005  # the share of short episodes that may be left out
_MANY = 5  # episodes of one length, of which fewer show no deadline
_FALSE_ALARMS = 1e-6


def with_horizon(log: Transitions, horizon: int, table: Sheet) -> Transitions:
    """The log with each episode's step number `horizon` as a real end."""
    if log.episode is None:
        raise InputError(
            f"{table.name}: a horizon needs each episode's rows in order. Name the episode and "
            "the time with --column."
        )
    stage, acting = log.stage, log.action >= 0
    rule = f"its episode has more steps than the horizon of {horizon:,}"
    advice = ". Name the episode with --column episode=NAME" * (log.unit is None)
    log.require(table, (stage < horizon) | ~acting, rule + advice)
    is_last = stage >= horizon - 1
    return replace(
        log,
        horizon=horizon,
        terminated=log.terminated | is_last,
        truncated=log.truncated & ~is_last,
    )


def with_deadline(log: Transitions) -> Transitions:
    """The log with its longest length as its horizon, if episodes plainly must end there.

    Were ends decided by the state and the action alone, a pair's ends would fall on any of its
    rows alike. The chance that they fill the last step is then hypergeometric.
    """
    if log.horizon or log.episode is None or log.terminated.all() or not log.terminated.any():
        return log
    stage = log.stage
    is_last = stage == stage.max()
    if is_last.sum() < _MANY or not log.terminated[is_last].all():
        return log
    rows, ends, last = log.total(), log.total(log.terminated), log.total(is_last)

    def log_ways(among: Array) -> float:
        return float((special.gammaln(among + 1) - special.gammaln(among - last + 1)).sum())

    if log_ways(ends) - log_ways(rows) > np.log(_FALSE_ALARMS):
        return log
    horizon = int(stage.max()) + 1
    logging.getLogger("offpac").info(
        "%s: all %s episodes that reach step %d end there, so that is read as a deadline.",
        *(log.name, f"{is_last.sum():,}", horizon),
    )
    return replace(log, horizon=horizon)


def is_short(log: Transitions) -> bool:
    """Whether its rows are in order, and no episode has many steps."""
    return log.episode is not None and log.stage[log.action >= 0].max(initial=0) < SHORT


def finished(log: Transitions) -> Array | None:
    """The rows of the episodes that really end, or None if more than a very few do not."""
    assert log.episode is not None
    has_ended = np.zeros(log.episode.max() + 1, bool)
    has_ended[log.episode[log.terminated]] = True
    is_kept = has_ended[log.episode]
    lost = np.count_nonzero(~is_kept & (log.stage == 0))
    if lost > max(1, _UNFINISHED * has_ended.sum()) or not is_kept.any():
        return None
    return np.asarray(is_kept)
