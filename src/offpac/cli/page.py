"""The decision page of `offpac fit` and `offpac estimate`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from offpac import Fit, PolicyEstimate


def page_of(result: "Fit | PolicyEstimate", policy_source: str = "") -> dict[str, bytes]:
    """The decision page and its record, by file name."""
    from offpac import Estimate, Fit
    from offpac.logs.advice.counts import THIN
    from offpac.report.decision.record import Evidence, Total
    from offpac.report.decision.rendering import files_of
    from offpac.report.decision.summary import Advice, summarise, total

    def with_interval(estimate: Estimate) -> Total:
        return total(estimate.expected_return, estimate.low, estimate.high)

    if isinstance(result, Fit):
        today, bounds = total(result.logged_return), None
        proposed = total(result.logged_return + result.gain.expected_return)
        method = f"The policy was chosen by {result.algorithm!r}. {result.basis}"
    else:
        today, proposed = with_interval(result.logged), with_interval(result)
        bounds, method = total(result.expected_return, *result.bounds), result.basis
    advice = Advice(
        mdp=result.mdp,
        proposed=result.policy,
        today=result.logged_policy,
        worth=result.worth,
        visits=result.visits,
        columns=() if result.state_columns == ("state",) else result.state_columns,
    )
    evidence = Evidence(
        rows=int(result.visits.sum()),
        few=THIN,
        thin_share=result.thin_share,
        uncovered=min(result.gain.uncovered, 1.0),
        bounds=bounds,
        method=method,
    )
    decision = summarise(
        advice,
        "fit" if isinstance(result, Fit) else "estimate",
        proposed,
        today=today,
        gain=with_interval(result.gain),
        evidence=evidence,
        policy_source=policy_source,
    )
    return files_of(decision)
