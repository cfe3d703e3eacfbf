"""`estimate`, for single decisions and short episodes."""

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import ratio
from offpac.errors import warn
from offpac.formats.tables.table_files import TableSource
from offpac.logs.advice.policy_estimate import PolicyEstimate
from offpac.logs.advice.stages.given_policy import judge
from offpac.logs.advice.stages.summaries import basis_of, grouped, one_step_model, state_means
from offpac.logs.reading.transitions import Transitions
from offpac.sources.policy_table import policy_for_log
from offpac.sources.row_policy import policy_for_rows


def pooled_estimate(
    log: Transitions, policy: TableSource | ArrayLike, discount: float
) -> PolicyEstimate:
    steps = [f"step {step + 1}" for step in range(log.stage.max() + 1)]
    shown = log if log.is_tabular or len(steps) == 1 else grouped(log, log.stage, steps)
    visits = shown.total()
    logged = ratio(visits, visits.sum(1, keepdims=True))
    if log.is_tabular:
        labels = one_step_model(log, 0 * logged, visits > 0, discount)
        table = policy_for_log(policy, labels, logged, log.headers)
        keeps = (table == logged).all(1) & (np.count_nonzero(logged, 1) > 1)
        shares = np.where(keeps[:, None], np.nan, table).astype(np.float32)[log.state]
    else:
        shares = policy_for_rows(policy, log)
        table = state_means(shown, np.where(np.isnan(shares), logged[shown.state], shares))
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
        basis=f"{basis_of(log, found.units)} The policy must not have been chosen on these rows.",
        mdp=one_step_model(shown, state_means(shown, found.q), visits > 0, discount),
        policy=table,
        logged_policy=logged,
        visits=visits.astype(np.int64),
        worth=np.bincount(shown.state, found.worth, len(table)),
        thin_share=0.0,
        bins=log.bins,
        state_columns=log.state_columns if log.is_tabular else (),
        overlap=found.overlap,
    )
