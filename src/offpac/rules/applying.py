"""Applying a rule to new rows."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, as_count, brief, warn
from offpac.formats.reader_options import call_with_options
from offpac.formats.tables.table_files import TableSource
from offpac.mdp.labels import as_labels
from offpac.mdp.rules import Rule
from offpac.rules.rows import Rows, read_rows

RowSource: TypeAlias = TableSource | Mapping[str, object] | list[Mapping[str, object]]


class Advised(NamedTuple):
    """Each row's case, or -1, and a row of probabilities for each case, with the last for -1."""

    case: Array
    shares: Array


def recommend(
    rule: Rule, rows: RowSource, stage: int = 0, horizon: int | None = None, **options: object
) -> pd.DataFrame:
    """Each row's probability of each action. See `Fit.recommend`."""
    stage = as_stage(rule, stage, horizon)
    rule, source = rule.spelt_out(stage), _as_table(rows)
    if isinstance(source, pd.DataFrame) and not (len(source) and rule.axes):  # nothing to read
        blank = {name: np.zeros(0) for name in rule.axes}
        case = rule.case_of(blank, len(source), stage)
        shares = _shares(rule, stage)
    else:
        read = call_with_options(read_rows, source, rule, options=options)
        case, shares = advise(rule, read, stage)
    index = source.index if isinstance(source, pd.DataFrame) else None
    return pd.DataFrame(shares[case], index, list(as_labels("Action", rule.actions)))


def steps_of(rule: Rule, horizon: int | None) -> int:
    """The number of stages that a rule tells apart."""
    return horizon or 1 + max(case.stage or 0 for case in rule.cases)


def as_stage(rule: Rule, stage: object, horizon: int | None) -> int:
    """A stage that the rule has."""
    found, steps = as_count("stage", stage, 0), steps_of(rule, horizon)
    if found >= steps > 1:
        raise InputError(
            f"stage counts the advice's {steps:,} steps from 0 to {steps - 1:,}, but got {found:,}."
        )
    if found >= steps:
        raise InputError(f"This advice does not depend on the step, so leave out stage={found}.")
    return found


def advise(rule: Rule, rows: Rows, stage: int) -> Advised:
    """Find each row's case. One with none gets the log's usual mix of actions, and a warning."""
    case = rule.case_of(rows.columns, rows.size, stage)
    shares, lost = _shares(rule, stage), np.flatnonzero(case < 0)
    if len(lost) and np.isnan(shares[-1, 0]):
        warn(
            f"{len(lost):,} of {len(case):,} rows are in a state that the rule does not cover, the "
            f"first at {rows.where(lost[0])}. They get no probabilities."
        )
    elif len(lost):
        warn(
            f"{len(lost):,} of {len(case):,} rows are in a state that the log never saw, the first "
            f"at {rows.where(lost[0])}. Keep today's practice there: they get the log's overall "
            "mix of actions."
        )
    return Advised(case, shares)


def _shares(rule: Rule, stage: int) -> Array:
    return np.array([*(case.shares for case in rule.cases), _usual(rule, stage)], float)


def _usual(rule: Rule, stage: int) -> Array:
    """How often the log took each action, at this stage if it has rows there."""
    known = [case for case in rule.cases if case.rows and (case.logged or case.keeps)]
    cases = [case for case in known if case.stage in (stage, None)] or known
    if not cases:
        return np.full(len(rule.actions), np.nan)
    logged = [case.logged or case.shares for case in cases]
    return np.asarray(np.average(logged, 0, [case.rows for case in cases]))


def _as_table(rows: RowSource) -> TableSource:
    """Columns by name, records, or one record, as a DataFrame."""
    if isinstance(rows, pd.Series):
        return (
            rows.to_frame().T.infer_objects() if rows.index.dtype.kind == "O" else rows.to_frame()
        )
    if not isinstance(rows, Mapping | list):
        return rows
    is_one = isinstance(rows, Mapping) and all(map(pd.api.types.is_scalar, rows.values()))
    try:
        return pd.DataFrame([rows] if is_one else rows)
    except (ValueError, TypeError) as error:
        raise InputError(f"rows must be a table, but got {brief(rows)}: {error}.") from None
