"""The horizon of a model that changes with time, and whether its rows fill that horizon."""

from dataclasses import replace

import numpy as np

from offpac.errors import InputError, as_count, as_flag, brief
from offpac.mdp.model import Model
from offpac.mdp.spans import ONWARD, outcomes_in, spans_in, spans_of

_RENUMBER = (
    "Periods count from 1, so for years or ages, name the first with --option first_period={}."
)


def with_own_horizon(mdp: Model, horizon: object, average: object) -> Model:
    """With no horizon given, it is the last period named, if some state's rows stop there."""
    if as_flag("average", average) or mdp.average:
        raise InputError(
            f"The outcomes of {mdp.name} change with the period, so they have no long-run average. "
            "Give a horizon instead. For seasons that repeat, make the season part of the state."
        )
    if mdp.horizon is not None:
        return mdp
    spans = spans_of(mdp)
    earliest, latest = spans.first[spans.first > 0].min(), spans.last.max()
    if horizon is not None:
        if earliest > (periods := as_count("horizon", horizon)):
            raise InputError(
                f"{mdp.name}: the first period that it names is {earliest}, past the horizon of "
                f"{periods:,}. {_RENUMBER.format(earliest)} If its rows with a period are not to "
                "be used, leave them out."
            )
        return mdp
    state = spans.pair // mdp.n_actions
    if latest == ONWARD or np.isin(state[spans.last == latest], state[spans.first == 0]).all():
        raise InputError(
            f"The outcomes of {mdp.name} change with the period, and its rows do not show which is "
            "the last. Give a horizon, such as --horizon 12 or horizon=12."
        )
    return replace(mdp, horizon=int(latest))


def require_every_period(mdp: Model) -> None:
    """Refuse rows that leave out a whole period, or a state in a period in which it is entered."""
    spans, horizon = spans_of(mdp), mdp.horizon or 0
    partial = spans.dated[spans.usual[spans.dated] < 0]
    if not len(partial):
        return
    firsts, lasts = (np.sort(ends[spans.first > 0]) for ends in (spans.first, spans.last))
    changes = np.unique(np.concatenate([[1], firsts, lasts + 1]))
    changes = changes[changes <= horizon]
    named = np.searchsorted(firsts, changes, "right") > np.searchsorted(lasts, changes)
    for period in changes[~named][:1].tolist():
        state, action = divmod(int(partial[0]), mdp.n_actions)
        advice = "Add the rows, or let others cover it with a range such as 1-5 or 6+."
        if period == 1:
            advice = _RENUMBER.format(firsts[0])
        elif period > lasts[-1]:
            advice = f"Use a horizon of at most {lasts[-1]}, or let rows go on, as in {lasts[-1]}+."
        if (spans.first == 0).any():
            advice += " If that is meant, write 1+ as the period of a row that always holds."
        raise InputError(
            f"{mdp.name}: no row names period {period} of {horizon}, so state "
            f"{brief(mdp.states[state])} would not have the action {brief(mdp.actions[action])} "
            f"then. {advice}"
        )
    for period in np.union1d(changes, changes[changes < horizon] + 1).tolist():
        _require_rows_where_entered(mdp, period)


def _require_rows_where_entered(mdp: Model, period: int) -> None:
    """`period` counts from 1. A state with no rows in any period ends the episode, as ever."""
    available = spans_in(mdp, period - 1).reshape(mdp.mask.shape) >= 0
    idle = np.asarray(~available.any(1) & mdp.mask.any(1))
    if not idle.any():
        return
    if period == 1:
        lost, way = np.flatnonzero(idle & (mdp.start > 0)), "is a start"
    else:
        index = outcomes_in(mdp, period - 2)[0]
        ahead = mdp.next_state[index]
        index = index[idle[ahead] & (~mdp.terminated[index] | mdp._absorbing[ahead])][:1]
        lost, way = mdp.next_state[index], ""
        for origin in (np.searchsorted(mdp.offsets, index, "right") - 1) // mdp.n_actions:
            way = f"{brief(mdp.states[origin])} leads to it in period {period - 1}"
    for state in lost[:1]:
        raise InputError(
            f"{mdp.name}: state {brief(mdp.states[state])} has no rows for period {period}, but "
            f"{way}. Give it rows for that period, or rows with a blank period, which hold in all "
            "others. If the episode ends there, flag the way in as `terminated`."
        )
