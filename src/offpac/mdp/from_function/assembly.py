"""The model of a finished search, with its states in order."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, as_count, as_number, brief
from offpac.mdp.builder import (
    MAX_OUTCOMES,
    MAX_STATES,
    Outcomes,
    as_discount,
    build_mdp,
    check_size,
    with_criterion,
)
from offpac.mdp.fields import final_amounts, own_states
from offpac.mdp.from_function.found import fields_of
from offpac.mdp.from_function.search import Actions, OutcomeFunction, Search, require_alike
from offpac.mdp.model import Model
from offpac.mdp.rounding import sums_to_one
from offpac.mdp.spans import MAX_PERIODS


def read_function(
    outcomes: OutcomeFunction,
    start: object,
    actions: Actions,
    discount: float | None,
    horizon: int | None,
    final_value: Callable[[Any], float] | None,
    max_states: int,
    max_outcomes: int,
) -> Model:
    """The arguments are those of `MDP.from_function`. They are checked before the search begins."""
    if not callable(outcomes):
        raise InputError(f"outcomes must be a function, but got {brief(outcomes)}.")
    if not (isinstance(actions, Iterable) or callable(actions)):
        raise InputError(
            "actions must be a list, such as range(3), or a function of the state, but got "
            f"{brief(actions)}."
        )
    if final_value is not None and horizon is None:
        raise InputError("Final values are paid at the horizon, so give one, such as horizon=12.")
    discount, shares = as_discount(discount), _start_shares(start)
    steps = math.inf if horizon is None else as_count("horizon", horizon, 1, MAX_PERIODS)
    search = Search(
        outcomes,
        actions,
        as_count("max_states", max_states, 1, MAX_STATES),
        as_count("max_outcomes", max_outcomes, 1, MAX_OUTCOMES),
    )
    first = search.run(shares, steps)
    if not search.reward:
        raise InputError(f"No action has an outcome in the start, {brief(start)}.")
    reached, twins = len(search.states.values), list(search.states.twins)
    following = _with_endings(search, reached)
    states, row = search.states.labelled("state")
    is_listed = isinstance(actions, Iterable) and not isinstance(actions, set | frozenset)
    are_names = callable(actions) and all(type(a) is str for a in search.actions.values)
    labels, column = search.actions.labelled("action", sort=not (is_listed or are_names))
    check_size(len(states), len(labels))
    unexplored = np.zeros(len(states), bool)
    unexplored[row[search.explored : reached]] = True
    pair = row[search.pairs[::3]] * np.int32(len(labels)) + column[search.pairs[1::3]]
    found = _outcomes(search, pair, row[following])
    mdp = build_mdp(
        states,
        labels,
        found,
        discount=discount,
        start=np.bincount(row[first], list(shares.values()), len(states)),
        name=getattr(outcomes, "__name__", "function").strip("<>"),
        obey_flags=bool(search.endings.values),
        from_costs=search.n_costs == len(search.reward),
        fields=fields_of(search.states.values),
        unexplored=unexplored if unexplored.any() else None,
    )
    if final_value is None:
        return mdp
    for twin, place in twins:
        require_alike(final_value, twin, search.states.values[place])
    ends = found.next_state[found.terminated]
    amounts = _final_values(mdp, final_value, row[:reached], ends[mdp._absorbing[ends]])
    return with_criterion(mdp, horizon, amounts, False, mdp.from_costs)


def _start_shares(start: Any) -> Mapping[Hashable, float]:
    """Only a mapping is a distribution, since a tuple is a state."""
    if hasattr(start, "items"):
        return {
            s: as_number(f"The start's chance of {brief(s)}", p, 0, 1) for s, p in start.items()
        }
    try:
        return {start: 1.0}
    except TypeError:
        raise InputError(
            "start must be a state, which is hashable as a tuple is, or a dict from state to "
            f"probability, but got {brief(start)}."
        ) from None


def _with_endings(search: Search, reached: int) -> Array:
    """Each outcome's next state, once those of terminated outcomes have joined the states.

    To enter an unexplored state is to earn its final value, so an ending stays put instead.
    """
    states, following = search.states, np.array(search.next_state)
    ends = np.flatnonzero(following < 0)
    places = [
        states.position[state] if state in states.position else states.add(state)
        for state in search.endings.values
    ]
    ahead = np.array(places, np.int32)[~following[ends]]
    own = np.repeat(search.pairs[::3], search.pairs[2::3])[ends]
    following[ends] = np.where((search.explored <= ahead) & (ahead < reached), own, ahead)
    return following


def _outcomes(search: Search, pair: Array, following: Array) -> Outcomes:
    counts, probability = np.asarray(search.pairs[2::3]), np.asarray(search.probability)
    owner = np.repeat(np.arange(len(pair), dtype=np.int32), counts)
    totals = np.bincount(owner, probability, len(pair))
    is_wrong = ~sums_to_one(probability, owner, totals) & (counts > 0) & np.isfinite(totals)
    for wrong in np.flatnonzero(is_wrong)[:1]:
        state = search.states.values[search.pairs[3 * wrong]]
        action, total = search.actions.values[search.pairs[3 * wrong + 1]], totals[wrong]
        hint = " If a tail was cut off, give its probability to the last outcome."
        raise InputError(
            f"State {brief(state)}, action {brief(action)}: probabilities must sum to 1, but they "
            f"sum to {total:.8g}, which is {abs(1 - total):.2g} too "
            f"{'little' if total < 1 else 'much'}.{hint if 0.8 < total < 1 else ''}"
        )
    duration = None
    if search.timed:
        duration = np.ones(len(probability))
        duration[search.timed] = search.duration
    ended = np.asarray(search.next_state) < 0
    return Outcomes(
        pair[owner], probability, following, np.asarray(search.reward), ended, duration=duration
    )


def _final_values(
    mdp: Model, function: Callable[[Any], float], reached: Array, ends: Array
) -> Array:
    """`function` of each state that an episode can be in at the horizon.

    `ends` are the states without a future that terminated outcomes name. The function need not know
    them, but a value for one could be meant as paid or as not paid.
    """
    amounts, given = np.zeros(mdp.n_states), own_states(mdp)
    amounts[reached] = final_amounts(mdp, function, reached)
    for row in np.unique(ends).tolist():
        amount = 0.0
        with suppress(Exception):
            amount = float(function(given[row]))
        if amount:
            raise InputError(
                f"State {brief(given[row])} has the final value {amount:g}, but a terminated "
                "outcome leads to it, after which nothing is paid. Put what is due in that "
                "outcome's reward, and let the final value be 0. Or drop `terminated`, and give "
                "the state no actions."
            )
    return amounts
