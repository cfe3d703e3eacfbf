"""The stages' findings as a `Fit` or a `PolicyEstimate`, with tables by state or by case."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, ratio
from offpac.errors import warn
from offpac.formats.tables.table_files import TableSource
from offpac.logs.advice.fitted import Fit
from offpac.logs.advice.policy_estimate import PolicyEstimate
from offpac.logs.advice.stages.given_policy import judge
from offpac.logs.advice.stages.induction import advise
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.builder import Outcomes, build_mdp
from offpac.mdp.rules import Case
from offpac.rules.wording import conditions_text
from offpac.sources.mdp import MDP
from offpac.sources.policy_table import policy_for_log, policy_for_rows

NO_OVERLAP = (
    "The log's columns all but decide its actions, so it cannot show what another action would have "
    "done. The logged practice is kept, and the gain is 0."
)


def _grouped(log: Transitions, group: Array, labels: list[str]) -> Transitions:
    return replace(log, state=group.astype(np.int32), states=labels)


def _means(log: Transitions, table: Array) -> Array:
    """(S, A): the mean of each column of `table` over each state's rows."""
    size = len(log.states)
    sums = np.column_stack([np.bincount(log.state, each, size) for each in table.T])
    return ratio(sums, np.bincount(log.state, minlength=size)[:, None])


def _model(log: Transitions, q: Array, known: Array, discount: float) -> MDP:
    """A model of one step, in which each `known` pair pays all that is predicted to follow it."""
    pair, first = np.flatnonzero(known), np.bincount(log.state[log.stage == 0], None, len(q))
    ones = np.ones(len(pair))
    model = build_mdp(
        log.states,
        log.actions,
        Outcomes(pair, ones, pair // q.shape[1], q.ravel()[pair], ones > 0),
        discount=discount,
        start=first / first.sum(),
        name=log.name,
        from_costs=log.from_costs,
    )
    return MDP._of(model)


def _label(case: Case) -> str:
    step = "" if case.stage is None else f"step {case.stage + 1}"
    return ", ".join(filter(None, [step, conditions_text(case.conditions)])) or "all"


def _basis(log: Transitions, units: int) -> str:
    kind = "episodes" if log.unit is not None or not log.terminated.all() else "rows"
    source = "logged" if log.has_propensities else "estimated"
    assumed = (
        "the logged propensities are right"
        if log.has_propensities
        else "the columns with a role hold all that affected both the logged choices and outcomes"
    )
    return (
        f"It rests on doubly robust scores with {source} propensities, and takes the {units:,} "
        f"{kind} to be independent. It assumes that {assumed}."
    )


def pooled_fit(log: Transitions, discount: float, seed: int) -> Fit:
    """`fit`, for single decisions and short episodes."""
    found = advise(log, discount, seed)
    case = found.rule.case_of(log.readings, len(log), log.stage)
    by_case = _grouped(log, case, [_label(each) for each in found.rule.cases])
    taken = by_case.total()
    cases = [
        replace(
            each, shares=usual if each.keeps else each.shares, logged=usual, rows=int(rows.sum())
        )
        for each, rows in zip(found.rule.cases, taken, strict=True)
        for usual in [tuple(ratio(rows, rows.sum()).tolist())]
    ]
    shown = log if log.is_tabular else by_case
    visits, case_of_state = shown.total(), np.zeros(len(shown.states), int)
    case_of_state[shown.state] = case
    logged = ratio(visits, visits.sum(1, keepdims=True))
    keeps, shares = (
        np.array([getattr(each, key) for each in cases]) for key in ("keeps", "shares")
    )
    policy = (
        np.where(keeps[case_of_state, None], logged, shares[case_of_state]) * logged.any(1)[:, None]
    )
    q, known = _means(shown, found.q), (visits > 0) | (policy > 0)
    if all(keeps) and found.is_fixed:
        warn(f"{log.name}: {NO_OVERLAP}")
    return Fit(
        mdp=_model(shown, q, known, discount),
        policy=policy,
        logged_policy=logged,
        advice=replace(found.rule, cases=tuple(cases)),
        gain=found.gain,
        worth=np.bincount(shown.state, found.worth, len(policy)),
        thin_share=0.0,
        logged_return=found.logged_return,
        values=(policy * q).sum(1),
        q=np.where(known, q, -np.inf),
        visits=visits.astype(np.int64),
        bins=log.bins,
        state_columns=log.state_columns if log.is_tabular else (),
        overlap=found.overlap,
        expected_return=found.logged_return + float(found.worth.sum(dtype=float)),
        basis=f"{NO_OVERLAP} "
        * (all(keeps) and found.is_fixed)
        + "The gain is cross-fitted: each of five parts of the log judged a rule that was learned "
        f"from the others. {_basis(log, found.units)}",
        passes=1,
        settled=True,
        algorithm="cautious",
        settings={},
    )


def pooled_estimate(
    log: Transitions, policy: TableSource | ArrayLike, discount: float
) -> PolicyEstimate:
    """`estimate`, for single decisions and short episodes."""
    steps = [f"step {step + 1}" for step in range(log.stage.max() + 1)]
    shown = log if log.is_tabular or len(steps) == 1 else _grouped(log, log.stage, steps)
    visits = shown.total()
    logged = ratio(visits, visits.sum(1, keepdims=True))
    if log.is_tabular:
        labels = _model(log, 0 * logged, visits > 0, discount)
        table = policy_for_log(policy, labels, logged, log.headers)
        keeps = (table == logged).all(1) & (np.count_nonzero(logged, 1) > 1)
        shares = np.where(keeps[:, None], np.nan, table).astype(np.float32)[log.state]
    else:
        shares = policy_for_rows(policy, log)
        table = _means(shown, np.where(np.isnan(shares), logged[shown.state], shares))
    found = judge(log, shares, discount)
    own = found.own
    if own.uncovered:
        warn(
            f"{own.uncovered:.2%} of the policy's steps take an action that the log almost never "
            "took in such rows. The interval allows for anything that could follow."
        )
    return PolicyEstimate(
        own.expected_return,
        own.stderr,
        own.uncovered,
        own.low,
        own.high,
        gain=found.gain,
        logged=found.logged,
        bounds=found.bounds,
        modelled=0.0,
        basis=f"{_basis(log, found.units)} The policy must not have been chosen on these rows.",
        mdp=_model(shown, _means(shown, found.q), visits > 0, discount),
        policy=table,
        logged_policy=logged,
        visits=visits.astype(np.int64),
        worth=np.bincount(shown.state, found.worth, len(table)),
        thin_share=0.0,
        bins=log.bins,
        state_columns=log.state_columns if log.is_tabular else (),
        overlap=found.overlap,
    )
