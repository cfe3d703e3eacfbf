"""`fit`, for single decisions and short episodes."""

from dataclasses import replace

import numpy as np

from offpac.arrays import ratio
from offpac.errors import warn
from offpac.logs.advice.fitted import Fit
from offpac.logs.advice.stages.induction import advise
from offpac.logs.advice.stages.summaries import basis_of, grouped, one_step_model, state_means
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.rules import Case
from offpac.rules.wording import conditions_text

NO_OVERLAP = (
    "The log's columns all but decide its actions, so it cannot show what another action would "
    "have done. The logged practice is kept, and the gain is 0."
)


def _label(case: Case) -> str:
    step = "" if case.stage is None else f"step {case.stage + 1}"
    return ", ".join(filter(None, [step, conditions_text(case.conditions)])) or "all"


def pooled_fit(log: Transitions, discount: float, seed: int) -> Fit:
    found = advise(log, discount, seed)
    case = found.rule.case_of(log.readings, len(log), log.stage)
    by_case = grouped(log, case, [_label(each) for each in found.rule.cases])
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
    policy = np.where(keeps[case_of_state, None], logged, shares[case_of_state]) * logged.any(
        1, keepdims=True
    )
    q, known = state_means(shown, found.q), (visits > 0) | (policy > 0)
    if all(keeps) and found.is_fixed:
        warn(f"{log.name}: {NO_OVERLAP}")
    return Fit(
        mdp=one_step_model(shown, q, known, discount),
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
        f"from the others. {basis_of(log, found.units)}",
        passes=1,
        settled=True,
        algorithm="cautious",
        settings={},
    )
