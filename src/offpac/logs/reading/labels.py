"""A log's states and actions: which are missing or misspelt, and their final order."""

from dataclasses import replace

import numpy as np

from offpac.arrays import Array
from offpac.errors import brief
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import MISSING, Sheet
from offpac.logs.reading.bins import numeric_order
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.labels import is_integer_text, label_parts
from offpac.mdp.spellings import slips


def blank_missing(log: Transitions, table: Sheet, questions: Questions) -> None:
    """Make a word such as NA blank where a blank may stand, in place, and ask about the others."""
    never = np.zeros(len(log), bool)
    optional = {"state": never, "action": np.isnan(log.reward), "next_state": log.terminated}
    for role, may_be_blank in optional.items():
        codes, labels = getattr(log, role), log.actions if role == "action" else log.states
        doubtful = [not MISSING.isdisjoint(label_parts(label)) for label in labels]
        if any(doubtful):
            unknown = np.append(doubtful, False)[codes]
            for row in np.flatnonzero(unknown & ~may_be_blank)[:1]:
                questions.add(
                    f"{table.where(row)}: the {role} {brief(labels[codes[row]])} may be a missing "
                    "value. Fill it in or remove its rows, or if it is a label, use --option "
                    "na_is_label=true."
                )
            codes[unknown & may_be_blank] = -1


def settle_labels(
    log: Transitions, table: Sheet, going: Array, questions: Questions
) -> Transitions:
    """The log with only the labels that its rows use, and its `starts`.

    `going` marks the rows that lead to the next. Another may only show how its episode closed.
    """
    given = "next_state" in table
    log.require(table, log.state >= 0, "the state is missing")
    log.require(table, (log.action >= 0) | (~going & (not given)), "the action is missing")
    if given:
        log.require(table, (log.next_state >= 0) | log.terminated, "the next_state is missing")
    states, (state, following) = _in_use(log.states, log, log.state, log.next_state)
    actions, (action,) = _in_use(log.actions, log, log.action)
    first = np.append(True, ~going[:-1]) & (action >= 0) & (log.episode is not None)
    log = replace(log, states=states, actions=actions, state=state, action=action)
    log = replace(log, next_state=following, starts=np.bincount(state[first], None, len(states)))
    _ask_of_slips(log, questions)
    return log


def _in_use(labels: list[str], log: Transitions, *columns: Array) -> tuple[list[str], list[Array]]:
    """The labels that these columns use, with numbers and ranges in order, and the columns."""
    used = np.flatnonzero(sum(np.bincount(each + 1, None, len(labels) + 1)[1:] for each in columns))
    if len(used) == len(labels) and not log.bins:
        return labels, list(columns)
    kept = [labels[index] for index in used]
    if log.bins or all(map(is_integer_text, kept)):
        used = used[numeric_order(kept).astype(int)]
    place = np.full(len(labels) + 1, -1, np.int32)
    place[used] = np.arange(len(used))
    return [labels[index] for index in used], [place[each] for each in columns]


def _ask_of_slips(log: Transitions, questions: Questions) -> None:
    """A state with no rows ends an episode, so a misspelt one would end all costs."""

    def among(states: Array) -> list[str]:
        return [log.states[index] for index in np.flatnonzero(np.bincount(states + 1)[1:])]

    acting = among(log.state[log.action >= 0])
    dead = sorted(set(among(log.next_state[~log.terminated])).difference(acting))
    entered = set(among(log.next_state[log.next_state != log.state])) if dead else set()
    for label, meant in list(slips(dead, acting, entered).items())[:8]:
        questions.add(
            f"The next state {brief(label)} has no rows, and may be a misspelling of "
            f"{brief(meant)}. Correct it, or if episodes end there, mark those rows as terminated."
        )
