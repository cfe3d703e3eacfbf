"""The decision page of `offpac fit` and `offpac estimate`."""

import numpy as np

from offpac import Estimate, Fit, PolicyEstimate
from offpac.logs.advice.counts import THIN
from offpac.logs.advice.overlap import BANDS, least_chance
from offpac.mdp.rules import Case, Rule
from offpac.report.decision.cases import cases_of, gist_of, overlap_of, sentences_of
from offpac.report.decision.picture import shown_label
from offpac.report.decision.record import Decision, Evidence, Titles, Total
from offpac.report.decision.rendering import files_of
from offpac.report.decision.summary import StateAdvice, summarise, total

_FEW_CASES = 8  # for each step, up to which a tree is easier to read than a list of states


def page_of(result: Fit | PolicyEstimate, policy_source: str = "") -> dict[str, bytes]:
    """The decision page and its record, by file name."""
    if isinstance(result, Fit):
        today = total(result.logged_return)
        proposed = total(result.logged_return + result.gain.expected_return)
    else:
        today, proposed = _with_interval(result.logged), _with_interval(result)
    columns = result.state_columns
    if result.horizon and columns[:1] == ("period",):
        columns = "step", *columns[1:]  # as the rule's sentences call it
    advice = StateAdvice(
        mdp=result.mdp,
        proposed=result.policy,
        today=result.logged_policy,
        worth=result.worth,
        visits=result.visits,
        columns=columns,
    )
    decision = summarise(
        advice,
        "fit" if isinstance(result, Fit) else "estimate",
        proposed,
        today=today,
        gain=_with_interval(result.gain),
        evidence=_evidence(result),
        policy_source=policy_source,
    )
    return files_of(decision.model_copy(update=_terms(result) | _rule_terms(result, decision)))


def _with_interval(estimate: Estimate) -> Total:
    return total(estimate.expected_return, estimate.low, estimate.high)


def _evidence(result: Fit | PolicyEstimate) -> Evidence:
    mdp, rows = result.mdp, int(result.visits.sum())
    if isinstance(result, Fit):
        bounds, method = None, f"The advice was chosen by {result.algorithm!r}. {result.basis}"
    else:
        bounds, method = total(result.expected_return, *result.bounds), result.basis
    use = result.visits.sum(0) + result.visits.sum(1) @ result.policy
    seldom = least_chance(mdp.n_actions, rows)
    return Evidence(
        rows=rows,
        few=THIN,
        thin_share=result.thin_share,
        uncovered=min(result.gain.uncovered, 1.0),
        bounds=bounds,
        overlap=overlap_of(mdp.actions, result.overlap, BANDS, seldom, use),
        is_counted=not mdp.terminated.all(),
        propensities=result.propensities,
        allowed_for=[shown_label(name, 60) for name in result.allowed_for],
        method=method,
    )


def _terms(result: Fit | PolicyEstimate) -> dict[str, object]:
    """The user's names, and what a total covers."""
    titles = Titles(**{role: shown_label(name, 60) for role, name in result.titles.items()})
    terms: dict[str, object] = {"titles": titles, "horizon": result.horizon}
    if result.is_single:
        return terms | {"span": "one step", "start": None}
    if result.horizon or not result.state_columns:
        return terms | {"span": "episodes"}
    return terms


def _rule_terms(result: Fit | PolicyEstimate, decision: Decision) -> dict[str, object]:
    """The rule as a tree, unless the states give a better picture of it."""
    rule = result.advice if isinstance(result, Fit) else _constant_rule(result)
    terms: dict[str, object] = {"gist": gist_of(rule) if rule else []}
    if not result.state_columns or (len(result.state_columns) > 2 and result.mdp.terminated.all()):
        terms |= {"table": [], "candidates": 0, "start": None}
    if rule is None:
        return terms if result.state_columns else terms | {"picture": None}
    has_axes = bool(rule.axes and decision.picture and decision.picture.kind != "list")
    if result.state_columns and (has_axes or len(rule.cases) > _FEW_CASES * (result.horizon or 1)):
        return terms | {"sentences": sentences_of(rule)}
    columns = [shown_label(name, 60) for name in rule.axes]
    return terms | {"rule": cases_of(rule), "rule_columns": columns, "picture": None}


def _constant_rule(result: PolicyEstimate) -> Rule | None:
    """The policy as one case, if it is the same in every state of the log."""
    rows, taken = result.visits.sum(1), result.visits.sum(0)
    policy = result.policy[rows > 0]
    is_average = not result.state_columns and policy.max() < 1  # over rows that may differ
    if is_average or not np.allclose(policy, policy[0]):
        return None
    logged = tuple((taken / taken.sum()).tolist())
    case = Case((), tuple(policy[0].tolist()), rows=int(rows.sum()), logged=logged)
    return Rule(tuple(map(str, result.mdp.actions)), (case,))
