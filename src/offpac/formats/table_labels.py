"""The states and actions of a model's table, and the questions that their spellings leave open."""

import logging
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import as_flag, brief, listing
from offpac.formats.cohort import ROUGHLY
from offpac.formats.tables.cell_texts import MISSING
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import Sheet
from offpac.mdp.builder import check_size
from offpac.mdp.labels import tidy
from offpac.mdp.spans import span_keys
from offpac.mdp.spellings import Indexed, case_question, index_labels, near_labels, slips

_MOST_DOUBTS = 50
_IF_MEANT = "If it is meant as written, say so with --option distinct=NAME."


def as_names(given: object) -> Iterable[str]:
    """One label, several, or several in a text with commas between them."""
    names = given if isinstance(given, list | tuple | set) else [given, *str(given).split(",")]
    return (tidy(str(name)) for name in names)


def index_table(
    table: Sheet,
    ends: Array,
    probability: Array,
    orders: tuple[Sequence[str], Sequence[str]],
    match_case: bool | None,
    questions: Questions,
    period: Array | None = None,
) -> tuple[Indexed, Indexed]:
    """The states and the actions. Alike spellings are one, unless each has its own probabilities.

    Where both readings of the states are models, the user must choose. Actions that can be merged
    give the same model either way. `orders` has the labels that a saved file lists.
    """
    seen = [table.labels("state"), table.labels("next_state", may_be_blank=ends)]
    chosen = [table.labels("action")]
    merge = match_case is None or not as_flag("match_case", match_case)

    def readings(columns: list[tuple[Array, list[str]]], order: Sequence[str]) -> list[Indexed]:
        first = index_labels(columns, merge, order)
        return [first, index_labels(columns, False, order)] if first.merged else [first]

    def sums_to_one(states: Indexed, actions: Indexed) -> bool:
        pair = states.columns[0].astype(np.int64) * len(actions.labels) + actions.columns[0]
        totals = np.bincount(pd.factorize(span_keys(pair, period))[0], probability)
        return not (np.abs(totals - 1) > ROUGHLY).any()  # a total with a `C` is NaN, and passes

    both = list(product(readings(seen, orders[0]), readings(chosen, orders[1])))
    valid = [reading for reading in both if len(both) == 1 or sums_to_one(*reading)]
    states, actions = (valid or both)[0]
    if match_case is None and any(other is not states for other, _ in valid):
        questions.add(*case_question(states))
    check_size(len(states.labels), len(actions.labels))
    return states, actions


def doubtful_states(
    states: Indexed, action: Array, ends: Array, meant: set[str], match_case: bool
) -> list[str]:
    """The questions about states that may be misspelt or missing, which no sum would show."""
    (state, ahead), labels = states.columns, states.labels

    def named(indices: Array) -> dict[str, int]:
        return {labels[index]: index for index in np.unique(indices[indices >= 0]).tolist()}

    acting, entered = named(state), named(ahead[ahead != state])
    dead = [label for label in named(ahead[~ends]) if label not in acting]
    if dead:
        logging.getLogger("offpac").info("States with no rows end the episode: %s.", listing(dead))
    dead = [label for label in dead if label not in meant]
    found = [
        f"The next state {brief(label)} has no rows, so it would end the episode. Is it a slip "
        f"for {brief(other)}? {_IF_MEANT}"
        for label, other in slips(dead, acting, entered).items()
        if not (match_case and label.casefold() == other.casefold())
    ]
    found += [
        f"The next state {brief(label)} has no rows, and may be a missing value. {_IF_MEANT}"
        for label in dead
        if label in MISSING
    ]
    # A misspelt state takes its action away from the right one, and nothing leads to it.
    strays = acting.keys() - named(ahead).keys() - meant
    for label, other in near_labels(sorted(strays), acting):
        is_apart = not np.isin(action[state == acting[label]], action[state == acting[other]]).any()
        if is_apart and label.casefold() != other.casefold():
            found.append(
                f"No row leads to {brief(label)}. Is it a slip for {brief(other)}? {_IF_MEANT}"
            )
    return found[:_MOST_DOUBTS]
