"""Reducing a model and its policies to the `Decision` that a page shows.

With a known model, the worth of changing a state is what today's policy pi loses there,

    worth(s) = m_pi(s) sum_a pi(a | s) (v*(s) - q*(s, a)),

where m is the discounted occupancy. No term is negative, and by the performance difference lemma
(Kakade and Langford 2002) they sum to J* - J_pi. A log's worths come with its estimates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

import offpac
from offpac.arrays import Array, average
from offpac.exact.linear import chains_of
from offpac.exact.long_run import LongRun
from offpac.exact.simple_rules import SimpleRule
from offpac.exact.solution import Solution
from offpac.mdp.criterion import AVERAGE, HORIZON, TOTAL
from offpac.mdp.durations import discounted_duration, with_same_values
from offpac.mdp.periods import outcome_counts, unrolled
from offpac.report.decision.cases import mix_of
from offpac.report.decision.picture import (
    Policies,
    picture_of,
    shown_action,
    shown_label,
    shown_state,
)
from offpac.report.decision.record import Decision, Evidence, InWords, StateRow, Titles, Total
from offpac.sources.mdp import MDP

MOST_ROWS = 100
_MOST_OUTCOMES = 5_000_000  # over all the periods that a page covers
_SLIGHT = 0.005  # a smaller change of probability would be shown as 0%


@dataclass(frozen=True, kw_only=True)
class StateAdvice:
    """A proposed policy state by state, beside today's if there is one.

    Attributes
    ----------
    mdp : MDP
        The model, known or counted.
    proposed, today : ndarray of shape (S, A)
        The policies.
    worth : ndarray of shape (S,)
        What each state's change adds to the gain.
    changed : ndarray of shape (S,)
        The states that count as changes. By default, all in which the policies visibly differ.
    values : ndarray of shape (S,)
        The proposed policy's values, which are shown if there is nothing to compare it with.
    visits : ndarray of shape (S, A)
        A log's rows.
    columns : sequence of str
        The names of the state's columns.
    optimum : Solution
        The proposed policy's own, whose margins are shown.
    """

    mdp: MDP
    proposed: Array
    today: Array | None = None
    worth: Array | None = None
    changed: Array | None = None
    values: Array | None = None
    visits: Array | None = None
    columns: Sequence[str] = ()
    optimum: Solution | None = None


def finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None


def total(value: float, low: float | None = None, high: float | None = None) -> Total:
    return Total(value=finite(value), low=finite(low), high=finite(high))


def _differ(proposed: Array, today: Array) -> Array:
    return np.asarray(np.abs(proposed - today).max(1) >= _SLIGHT)


def _row(advice: StateAdvice, state: int, frequency: Array | None) -> StateRow:
    mdp, proposed, visits = advice.mdp, advice.proposed[state], advice.visits
    today = np.zeros_like(proposed) if advice.today is None else advice.today[state]
    rising = int((proposed - today).argmax())
    margin, runner_up = None, ""
    if advice.optimum is not None and mdp.mask[state].sum() > 1:
        others = np.flatnonzero(mdp.mask[state] & (proposed == 0))
        margin = finite(advice.optimum.margin[state])
        runner_up = shown_action(mdp.actions[others[advice.optimum.q[state, others].argmax()]])
    return StateRow(
        margin=margin,
        runner_up=runner_up,
        state=shown_state(mdp.states[state]),
        proposed=mix_of(mdp.actions, proposed),
        today=mix_of(mdp.actions, today),
        rising=shown_action(mdp.actions[rising]),
        worth=None if advice.worth is None else finite(advice.worth[state]),
        value=None if advice.values is None else finite(advice.values[state]),
        frequency=None if frequency is None else float(frequency[state]),
        rows=None if visits is None else int(visits[state].sum()),
        rising_rows=None if visits is None else int(visits[state, rising]),
    )


def _visits(mdp: MDP, policy: Array) -> Array:
    if mdp.criterion is AVERAGE:
        return LongRun(mdp, policy).time_spent(mdp.start)
    return chains_of(with_same_values(mdp)).visits(policy, mdp.start)


def _frequency(mdp: MDP, policy: Array) -> Array:
    """Each state's share of the discounted time. A loop that never ends at discount 1 has none."""
    visits = np.nan_to_num(_visits(mdp, policy), posinf=0.0).clip(0)
    visits[mdp.terminal] = 0.0
    if mdp.duration is not None:
        visits *= average(policy, discounted_duration(mdp))
    return np.asarray(visits / max(visits.sum(), 1e-300))


def _span(mdp: MDP) -> Literal["endless", "episodes", "one step"]:
    ends = mdp.terminated | mdp.terminal[mdp.next_state]
    if ends.all() or (mdp.discount == 0 and mdp.duration is None):
        return "one step"
    return "episodes" if ends.any() else "endless"


def summarise(
    advice: StateAdvice,
    command: Literal["solve", "fit", "estimate"],
    proposed: Total,
    *,
    today: Total | None = None,
    gain: Total | None = None,
    evidence: Evidence | None = None,
    policy_source: str = "",
) -> Decision:
    """The record of a page. The verdict follows from the gain's interval, or is exact."""
    mdp, rows = advice.mdp, None if advice.visits is None else advice.visits.sum(1)
    # A log's state whose rows all end and pay nothing is terminal, and yet had a choice.
    live = np.flatnonzero(~mdp.terminal if rows is None else ~mdp.terminal | (rows > 0))
    if mdp._rolled_up is not None and advice.optimum is not None:  # as for unexplored states
        live = live[~np.isnan(advice.optimum.values[live])]
    frequency = _frequency(mdp, advice.proposed) if rows is None else None
    common = frequency if rows is None else rows
    assert common is not None
    policies: Policies = {"proposed": advice.proposed}
    listed, size, ties = live, np.zeros(mdp.n_states), 0
    if advice.today is not None:
        policies = {"today": advice.today, **policies}
        if advice.worth is not None:
            size = np.nan_to_num(np.abs(advice.worth))
        differ = _differ(advice.proposed, advice.today)
        changed = differ | (size > 1e-3 * size.max()) if advice.changed is None else advice.changed
        listed, ties = live[changed[live]], int((differ & ~changed)[live].sum())
    ranked = listed[np.lexsort((-common[listed], -size[listed]))[:MOST_ROWS]]
    if advice.today is None and advice.columns[:1] == ("period",):
        ranked = listed[:MOST_ROWS]
    starts = np.flatnonzero(mdp.start)
    return Decision(
        offpac=offpac.__version__,
        command=command,
        source=shown_label(mdp.name),
        policy_source=shown_label(policy_source),
        titles=Titles(action="action", reward=mdp._sense.reward),
        columns=[shown_label(name, 60) for name in advice.columns],
        costs=mdp.from_costs,
        discount=mdp.discount,
        states=len(live),
        start=shown_state(mdp.states[starts[0]]) if len(starts) == 1 else None,
        span=_span(mdp),
        verdict=_verdict(gain, exact=evidence is None, unchanged=len(listed) == 0),
        proposed=proposed,
        today=today,
        gain=gain,
        evidence=evidence,
        table=[_row(advice, state, frequency) for state in ranked.tolist()],
        candidates=len(listed),
        ties=ties,
        worth=None if advice.worth is None else finite(advice.worth[live].sum()),
        picture=picture_of(mdp, policies, live, common, rows, advice.columns)
        if live.size
        else None,
    )


def _verdict(
    gain: Total | None, *, exact: bool, unchanged: bool
) -> Literal["better", "unclear", "worse", "same"] | None:
    if gain is None:
        return None
    if exact:
        return "better" if gain.value else "same"
    if gain.low is not None and gain.low > 0:
        return "better"
    if gain.high is not None and gain.high < 0:
        return "worse"
    return "same" if unchanged else "unclear"


def of_solution(
    mdp: MDP,
    best: Solution,
    today: Solution | None = None,
    policy_source: str = "",
    discounts: tuple[float, float] | None = None,
) -> Decision:
    """The page of an optimum, and of how it compares with the policy in use."""
    terms: dict[str, object] = {"horizon": mdp.horizon}
    terms["starts"] = shown_label(mdp._start_text, 500)
    terms["timed"] = mdp.duration is not None
    terms["has_final_values"] = mdp.final_values is not None
    terms |= {"average": mdp.average, "discount_range": discounts, "source": shown_label(mdp.name)}
    columns = mdp.fields or ()
    if mdp.criterion is HORIZON:
        starts = np.flatnonzero(mdp.start)
        terms["start"] = shown_state(mdp.states[starts[0]]) if len(starts) == 1 else None
        periods = max(1, int((outcome_counts(mdp).cumsum() <= _MOST_OUTCOMES).sum()))
        best, today = _flat(best, periods), today and _flat(today, periods)
        mdp, columns = MDP._of(unrolled(replace(mdp, horizon=periods))), ("period", "state")
    values = best.values if best.bias is None else best.bias
    advice = StateAdvice(
        mdp=mdp, proposed=best.policy, values=values, optimum=best, columns=columns
    )
    if today is None:
        return summarise(advice, "solve", total(best.expected_return)).model_copy(update=terms)
    worth, changed = _losses(mdp, best, today)
    gap = best.expected_return - today.expected_return
    real = gap > best.error_bound + today.error_bound + 1e-12 * abs(best.expected_return)
    return summarise(
        replace(advice, today=today.policy, worth=worth, changed=changed, values=None),
        "solve",
        total(best.expected_return),
        today=total(today.expected_return),
        gain=total(gap if real else 0.0),
        policy_source=policy_source,
    ).model_copy(update=terms)


def in_words(rule: SimpleRule, best: Solution) -> InWords:
    """The record of a rule, which may break ties in another way than `best` does."""
    return InWords(
        sentences=list(rule.sentences),
        is_optimal=rule.is_optimal,
        loss=rule.loss,
        caveat=rule.caveat,
        has_ties=rule.is_optimal and not np.array_equal(rule.policy, best.policy),
    )


def _flat(found: Solution, periods: int) -> Solution:
    """A solution's first periods, over the states of the unrolled model."""
    q, policy = (table[:periods].reshape(-1, table.shape[-1]) for table in (found.q, found.policy))
    return Solution(
        found.values[:periods].ravel(), q, policy, found.expected_return, found.error_bound
    )


def _losses(mdp: MDP, best: Solution, today: Solution) -> tuple[Array, Array]:
    """Each state's worth, and whether today's action there is worse than the best.

    At discount 1 a policy can lose by looping for ever, though no single action is worse than the
    best. The lemma then holds only the other way round: the optimum's visits weight the advantages
    over today's policy.
    """
    chains = chains_of(mdp)
    with np.errstate(invalid="ignore"):
        noise = 2 * best.error_bound + 1e-12 * np.abs(np.nan_to_num(average(best.policy, best.q)))
        regret = average(best.policy, best.q) - average(today.policy, best.q)
        changed = regret > noise
        visits = _visits(mdp, today.policy)
        if mdp.criterion is TOTAL:
            behind = ~(today.values >= best.values - noise - today.error_bound)
            idle = chains.trapped(today.policy)[1] & behind
            changed |= idle & _differ(best.policy, today.policy)
            if (visits[idle] != 0).any():
                visits = chains.visits(best.policy, mdp.start)
                regret = average(best.policy, today.q) - today.values
                changed |= (visits > 0) & behind & _differ(best.policy, today.policy)
        return np.where(changed & (visits != 0), visits * regret, 0.0), changed
