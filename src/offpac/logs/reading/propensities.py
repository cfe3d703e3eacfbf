"""What a log's propensities say of its own rows.

Where an action can be taken, 1 / propensity summed over its rows has the number of all rows as its
mean (Horvitz and Thompson 1952). Far more is impossible. Far less means that the action could not
be taken in the other rows.
"""

import shlex

import numpy as np
from scipy import special

from offpac.arrays import Array, ratio
from offpac.errors import InputError, brief
from offpac.logs.reading.causes import outcomes
from offpac.logs.reading.dependence import by_size, evidence, joint
from offpac.logs.reading.transitions import Transitions

_FALSE_ALARMS = 1e-4  # of each check, on a sound log
_ROUNDING = 0.1  # how far off, as a share, printed propensities may put a sum
_CERTAIN = 0.9  # an action this likely may have had no rival


def _mismatch(log: Transitions, rows: Array) -> Array:
    """(S, A): each pair's sum of 1 / propensity over `rows`, or 1 where chance explains the gap.

    Pairs are judged one by one, and together for each action, since single ones may be small.
    """
    assert log.mu is not None
    inverse = 1 / np.maximum(log.mu, 1e-100)
    sums, found = [log.total(inverse), log.total(inverse**2), rows], np.ones(rows.shape)
    needed = -special.ndtri(_FALSE_ALARMS / 4 / max(int(np.count_nonzero(sums[0])), 1))
    for mass, squares, size in ([each.sum(0) for each in sums], sums):
        variance = np.maximum(squares - 2 * mass + size, size * (ratio(squares, mass) - 1))
        slack = np.maximum(needed * np.sqrt(variance.clip(0)), _ROUNDING * size)
        found = np.where((np.abs(mass - size) > slack) & (size > 0), ratio(mass, size), found)
    return found


def availability(log: Transitions, title: str) -> Array | None:
    """(S, A): the share of a state's rows in which each action could be taken, as far as shown.

    Propensities that no logger could have had are refused. `title` is their column's.
    """
    if log.mu is None or not log.has_propensities:
        return None
    rows = log.total()
    size = np.broadcast_to(rows.sum(1, keepdims=True), rows.shape)
    found = _mismatch(log, size * 1.0)
    wrong = found > 1
    if len(log.actions) == 2:  # wherever one action is not certain, the other can be taken
        found_open = _mismatch(log, (size - log.total(log.mu > _CERTAIN)[:, ::-1]) * (rows > 0))
        found, wrong = np.where(wrong, found, found_open), wrong | (found_open < 1)
    for state, action in np.argwhere(wrong & (rows > 0))[:1]:
        raise InputError(
            f"The column {brief(title)} cannot hold the chance of the action that each row took: "
            f"by it, {brief(log.actions[action])} was on offer {found[state, action]:.2g} times as "
            "often as it can have been. If it is the chance of one action, such as treatment, give "
            "1 minus it in the rows of the other. If rows were left out by their action, or it "
            f"means something else, use --column ignore={shlex.quote(title)}."
        )
    return np.where(rows > 0, np.minimum(_mismatch(log, size * (rows > 0)), 1.0), 1.0)


def require_no_hidden_cause(log: Transitions) -> None:
    """Refuse to count a model from a log whose propensities show that its state is not enough."""
    if log.mu is None or not log.has_propensities:
        return
    advice = "Add what is missing to the state, or use `estimate` with the method 'dr' or 'wis'."
    pair = log.pair
    if np.abs(log.mu - ratio(log.total(log.mu), log.total()).ravel()[pair]).max() > 1e-6:
        levels = (joint(log.action, by_size(log.mu, count)) for count in (2, 8))
        found = max(evidence(pair, each, outcomes(log)) for each in levels)
        if found > -np.log(_FALSE_ALARMS / 2):
            raise InputError(
                f"{log.name}: its propensities show that something outside the state affected both "
                f"the choices and their outcomes, so a counted model would mislead. {advice}"
            )
    shares = np.ones(1) if log.available is None else log.available
    for state, action in np.argwhere(shares < 1)[:1]:
        raise InputError(
            f"{log.name}: its propensities show that {brief(log.actions[action])} could be taken "
            f"in only {shares[state, action]:.0%} of the rows in {brief(log.states[state])}, so "
            f"something outside the state decides that. {advice}"
        )
