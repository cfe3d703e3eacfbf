"""From a table to transitions. A log is read in the one way that it can be meant, or refused."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.arrays import Array
from offpac.errors import InputError, as_count, as_flag, unknown, warn
from offpac.formats.reader_options import call_with_options
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.end_flags import end_flags
from offpac.formats.tables.headers import CONTEXT, Columns, Roles
from offpac.formats.tables.questions import Questions
from offpac.formats.tables.sheet import MISSING, FileOptions, Sheet
from offpac.logs.reading import episodes
from offpac.logs.reading.bins import BinRules, as_rules
from offpac.logs.reading.datasets import as_table
from offpac.logs.reading.deadlines import SHORT, finished, is_short, with_deadline
from offpac.logs.reading.dependence import classes, evidence, indices
from offpac.logs.reading.labels import blank_missing, settle_labels
from offpac.logs.reading.other_columns import questions_about
from offpac.logs.reading.propensities import availability
from offpac.logs.reading.readings import Facts, read_table
from offpac.logs.reading.times import read_times
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.builder import as_discount, check_size
from offpac.mdp.rules import Column
from offpac.mdp.spellings import Indexed, case_question, index_labels

_ROLES = Roles(
    (("state",), ("action",), ("reward", "cost")),
    ("next_state", "episode", "time", *FLAGS, "behavior_probability", CONTEXT),
    gaps=("state", "next_state"),
    aliases={
        "state": "states observation observations obs",
        "action": "actions",
        "reward": "rewards",
        "cost": "costs",
        "next_state": "nextstates nextobservation nextobservations nextobs",
        "behavior_probability": "pscore pscores propensityscore propensityscores propensities "
        "actionprob actionprobs actionprobability loggingprob loggingprobability "
        "loggingpropensity loggedpropensity behaviorprob behaviourprob",
    },
)
_LINKS = "next_state", "episode", *FLAGS  # any of which says that rows follow each other
_FALSE_ALARMS = 0.002
_log = logging.getLogger("offpac")


def load_log(
    source: object, discount: float | None, options: Mapping[str, object], must_count: str = ""
) -> tuple[Transitions, float]:
    """A log as the user's options read it, and its discount, which is 1 where none is needed."""
    discount = None if discount is None else as_discount(discount)
    log = call_with_options(read_log, source, discount, must_count, options=options)
    return log, 1.0 if discount is None else discount


def read_log(
    source: object,
    discount: float | None = 1.0,
    must_count: str = "",
    *,
    columns: Columns | None = None,
    bins: BinRules | None = None,
    horizon: int | None = None,
    one_step: bool | None = None,
    ends: str | None = None,
    gaps: str | None = None,
    autoreset: bool | None = None,
    match_case: bool | None = None,
    na_is_label: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Transitions:
    """Read a log, or refuse it with all that must be said. docs/logs.md explains the options.

    `discount` is the user's, which shows whether they expect rows to lead to one another.
    `must_count` says why the caller needs a tabular log, if it does.
    """
    for name, value, other in (("ends", ends, "terminated"), ("gaps", gaps, "step")):
        if value not in (None, "truncated", other):
            raise unknown(f"value of {name}:", value, ["truncated", other])
    switches = {"one_step": one_step, "autoreset": autoreset, "match_case": match_case}
    one_step, autoreset, match_case = (
        None if value is None else as_flag(name, value) for name, value in switches.items()
    )
    horizon = None if horizon is None else as_count("horizon", horizon)
    if horizon and ((one_step and horizon > 1) or gaps == "truncated"):
        raise InputError("A horizon counts each episode's steps, which one_step or gaps would cut.")
    source, roles = as_table(source, _ROLES.choosing(columns))
    file, rules = FileOptions(sheet, encoding), as_rules(bins)

    def linked(must_count: str) -> _Linked:
        table, facts = read_table(source, roles, rules, file, decimal, must_count)
        questions = Questions(table.name)
        for role in ("next_state", *FLAGS) if one_step else ():
            table.columns.pop(role, None)
        log = _rows_of(table, facts, ends, match_case, questions)
        del facts
        if not as_flag("na_is_label", na_is_label):
            blank_missing(log, table, questions)
        is_linked = one_step is False or (horizon or 1) > 1 or any(role in table for role in _LINKS)
        if one_step or not (
            is_linked or (not horizon and _runs_on(log, table, discount, questions))
        ):
            _log.info("%s: each row is one decision, with no effect on later rows.", table.name)
            log, going = _as_decisions(log, table)
            said = "terminated" if one_step or horizon or not discount else None
        else:
            log, going = episodes.link(log, table, ends, gaps, autoreset, horizon, questions)
            said = ends or ("terminated" if horizon else None)
        return _Linked(log, going, table, questions, said)

    found = linked(must_count)
    if not found.log.is_tabular and (obstacle := _obstacle(found)):
        del found
        found = linked(obstacle)
    log, going, table, questions, ends = found
    del found
    if not log.is_tabular:
        kept = finished(log)
        if kept is not None and not kept.all():
            _log.info("%s: %d rows of unfinished episodes are left out.", log.name, (~kept).sum())
        log = replace(log, state=0 * log.state, next_state=np.minimum(log.next_state, 0))
        log, going = (log, going) if kept is None else (log.take(kept), going[kept])
    log = settle_labels(log, table, going, questions)
    _require_numbers(log, table)
    log = _test_columns(log, table, going, ends, questions)
    if not questions.sentences:
        log = with_deadline(episodes.close(log))
    if discount is None and not log.horizon and not log.terminated.all():
        questions.add(
            "A log does not state a discount. Give one between 0 and 1, such as --discount 0.95 or "
            "discount=0.95. If each row is a separate decision, use --option one_step=true instead."
        )
    questions.settle()
    _warn_of_lone_states(log)
    return log


class _Linked(NamedTuple):
    """A log in order, which of its rows lead to the next, and what is known of their `ends`."""

    log: Transitions
    going: Array
    table: Sheet
    questions: Questions
    ends: str | None


def _obstacle(found: _Linked) -> str:
    """Why a log's states must be counted although they are many, if they must."""
    if not is_short(found.log):
        return f"only episodes that are in order and end within {SHORT} steps can do without that"
    if finished(found.log) is None and not found.questions.sentences:
        return "only episodes that all really end, or reach a horizon, can do without that"
    return ""


def _rows_of(
    table: Sheet, facts: Facts, ends: str | None, match_case: bool | None, questions: Questions
) -> Transitions:
    """The table's rows in file order, before they are linked."""
    terminated, truncated = end_flags(table)
    if truncated.sum() >= 5 and terminated[truncated].all() and not terminated.all():
        flag, limit = (table.titles.get(role, "done") for role in ("terminated", "truncated"))
        questions.add(
            f"Every truncated row is also marked in {flag!r}. If that means either kind of end, "
            f"use --column done={flag}. If those episodes really end, use --column ignore={limit}."
        )
    ended, given = terminated | truncated, "next_state" in table
    if facts.is_tabular:
        seen = [table.labels("state", ended)]
        seen += [table.labels("next_state", ended | (ends == "terminated"))] if given else []
        states = index_labels(seen, not match_case)
    else:  # the numbers serve only to link the rows
        roles = ["state", "next_state"][: 1 + given]
        states = Indexed(["all"], [np.array(table.columns[role]) for role in roles], {})
        _merge_spellings(facts.readings, match_case, questions)
    actions = index_labels([table.labels("action", ended | (not given))], not match_case)
    check_size(len(states.labels), max(len(actions.labels), 1))
    if match_case is None:
        questions.add(*case_question(states, actions))
    unit = _units(table) if "episode" in table else None
    table.release("state", "action", "next_state", "episode", *FLAGS)
    mu = table.numbers("behavior_probability", True) if "behavior_probability" in table else None
    return Transitions(
        name=table.name.partition(", sheet ")[0],
        states=states.labels,
        actions=actions.labels,
        from_costs="cost" in table,
        row=np.arange(len(table), dtype=np.int32),
        state=states.columns[0],
        action=actions.columns[0],
        reward=table.rewards(may_be_blank=True),
        next_state=states.columns[1] if given else np.full(len(table), -1, np.int32),
        terminated=terminated,
        truncated=truncated,
        mu=mu,
        unit=unit,
        table_rows=len(table),
        **facts._asdict(),
    )


def _units(table: Sheet) -> Array:
    """An index for each episode's id. Whole numbers need not be spelt out."""
    column = table.columns["episode"]
    if pa.types.is_integer(column.type) and not column.null_count:
        return indices(np.asarray(column))
    unit, ids = table.labels("episode")
    if missing := MISSING.intersection(ids):
        table.require(unit != ids.index(min(missing)), f"the episode is {min(missing)}: missing")
    return unit


def _merge_spellings(
    readings: dict[str, Column], match_case: bool | None, questions: Questions
) -> None:
    """Treat the texts of each column as a counted state's labels are treated, in place."""
    for title, column in readings.items():
        if isinstance(column, pd.Categorical) and not match_case:
            found = index_labels([(column.codes.astype(np.int32), list(column.categories))], True)
            readings[title] = pd.Categorical.from_codes(found.columns[0], found.labels)
            questions.add(*case_question(found) if match_case is None else ())


def _runs_on(log: Transitions, table: Sheet, discount: float | None, questions: Questions) -> bool:
    """Whether a log with no next state, episode or end flag is one history.

    One with times is, unless no discount is given and no action bears on the next row's state.
    """
    if "time" not in table:
        if discount is not None and 0 < discount < 1:
            questions.add(
                "It has no next state, episode, time or end flag. If each row is a separate "
                "decision, leave the discount out, or use --option one_step=true. If rows lead to "
                "one another, name one of those columns with --column, or read them as one history "
                "with --option one_step=false and --option ends=truncated or ends=terminated."
            )
        return False
    if discount is not None or len(log) == 1:
        return discount is not None
    found = evidence(log.state[:-1], log.action[:-1], classes(log.state[1:]))
    return bool(found > -np.log(_FALSE_ALARMS))


def _as_decisions(log: Transitions, table: Sheet) -> tuple[Transitions, Array]:
    """A log in which each row is a whole episode, and which rows lead to the next: none."""
    table.require(log.action >= 0, "the action is missing")
    with suppress(InputError):  # nothing rests on their order
        log = replace(log, time=read_times(table, "time", log.row) if "time" in table else None)
    ends = np.ones(len(log), bool)
    return replace(log, next_state=log.state, terminated=ends, episode=log.row), ~ends


def _require_numbers(log: Transitions, table: Sheet) -> None:
    """Refuse rewards and propensities that are missing, out of place or out of range."""
    idle, unpaid, role = (
        log.action < 0,
        np.isnan(log.reward),
        "cost" if log.from_costs else "reward",
    )
    is_cut = (log.next_state < 0) & ~log.terminated
    log.require(table, ~unpaid | idle | is_cut, f"the {role} is missing")
    log.require(
        table,
        ~idle | unpaid | (log.reward == 0),
        f"it has a {role} but no action. A {role} belongs on the row of the action that earned it",
    )
    if log.mu is not None:
        wrong = ((log.mu <= 0) | (log.mu > 1)) & ~idle
        rule = f"must be above 0 and at most 1, but got {log.mu[wrong.argmax()]:g}"
        log.require(table, ~wrong, f"behavior_probability {rule}")


def _test_columns(
    log: Transitions, table: Sheet, going: Array, ends: str | None, questions: Questions
) -> Transitions:
    """Ask about the propensities and the columns with no role. Returns the log with `available`."""
    table.release(*table.columns)
    if log.mu is None and not table.others:
        return log
    acting = (log.action >= 0) & ~np.isnan(log.reward)
    steps, going = log.take(acting), (going & np.roll(acting, -1))[acting]
    if len(steps):
        with questions.noting():
            title = table.titles.get("behavior_probability", "")
            log = replace(log, available=availability(steps, title))
        questions.add(*questions_about(table, steps, going, ends))
    return log


def _warn_of_lone_states(log: Transitions) -> None:
    if len(log) >= 100 and (np.bincount(log.state) == 1).sum() > 0.9 * len(log):
        warn(
            f"{log.name}: nearly every row has a state of its own, so there is little to compare. "
            "Group measurements into ranges, with --bin NAME=WIDTH or bins={NAME: WIDTH}."
        )
