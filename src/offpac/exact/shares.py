"""The share of a cohort in each state at each period, by one sparse step after another."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array
from offpac.errors import InputError, as_count
from offpac.exact.control import solve
from offpac.mdp.model import Model
from offpac.mdp.policies import as_policy, for_each_period
from offpac.mdp.spans import MAX_PERIODS, MOST_ENTRIES, in_period
from offpac.sources.load import MDPSource, as_mdp

if TYPE_CHECKING:
    import pandas as pd

USUAL_PERIODS = 50


def is_cohort(mdp: Model) -> bool:
    """Whether no state has a choice."""
    return bool(mdp.mask.sum(1).max() <= 1)


def state_shares(
    mdp: MDPSource, policy: ArrayLike | None = None, *, periods: int | None = None
) -> "pd.DataFrame":
    """The share of a cohort that is in each state at the start of each period: its Markov trace.

        x_1 = p0,  x_(t+1) = x_t P_pi

    Nothing is discounted. A state in which nothing more happens, such as death, keeps its share.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads. One with durations is refused.
    policy : array_like, optional
        One policy, as `evaluate` takes it. By default, the optimal one.
    periods : int, optional
        How many periods to go through: by default the horizon, or 50 if there is none.

    Returns
    -------
    DataFrame
        A column for each state, and a row for each period from 1, which is the start, to
        `periods + 1`, which is after the last. If episodes can end in other states, a last column,
        "(ended)", has those that have. Each row sums to 1.

    Examples
    --------
    >>> import offpac, pandas as pd
    >>> table = pd.DataFrame({"state": ["well", "dead"], "well": ["C", 0], "dead": [0.1, 1]})
    >>> cohort = offpac.load_mdp(table.assign(reward=[1, 0]), horizon=2)
    >>> offpac.state_shares(cohort)["well"].round(3).to_dict()
    {1: 1.0, 2: 0.9, 3: 0.81}
    """
    import pandas as pd

    mdp = as_mdp(mdp, any_criterion=True, durations=True)
    if mdp.duration is not None:
        raise InputError(
            f"The outcomes of {mdp.name} have durations, so its steps are not periods. For the "
            'shares after each step, load it with columns={"ignore": "duration"}.'
        )
    count = (mdp.horizon or USUAL_PERIODS) if periods is None else periods
    count = as_count("periods", count, 1, mdp.horizon or MAX_PERIODS)
    if count * mdp.n_states > MOST_ENTRIES:
        raise InputError(
            f"The shares of {mdp.n_states:,} states for {count:,} periods are past the limit of "
            f"{MOST_ENTRIES:,} numbers. Ask for fewer periods."
        )
    if policy is None and is_cohort(mdp):  # which needs no finite optimum
        tables = mdp.mask.astype(float)
    elif policy is None:
        tables = solve(mdp).policy
    else:
        tables = for_each_period(policy, mdp) if mdp.horizon else as_policy(policy, mdp.mask, mdp)
    shares = _trace(mdp, tables, count)
    ended = "(ended)"
    while ended in mdp.states:
        ended = f"({ended})"
    can_end = shares[-1, -1] > 0 or (mdp.terminated & ~mdp._absorbing[mdp.next_state]).any()
    columns = pd.Index([*mdp.states, ended][: mdp.n_states + can_end], tupleize_cols=False)
    index = pd.RangeIndex(1, count + 2, name="period")
    return pd.DataFrame(shares[:, : len(columns)], index, columns, copy=False)


def _trace(mdp: Model, policy: Array, periods: int) -> Array:
    """(periods + 1, S + 1), with the episodes that have ended last. `policy` may be by period."""
    size, stays = mdp.n_states, np.append(mdp._absorbing, True)
    shares = np.zeros((periods + 1, size + 1))
    shares[0, :size] = mdp.start
    for t in range(periods):
        if t == 0 or mdp.period is not None:
            now = in_period(mdp, t)
            counts, stranded = np.diff(now.offsets), ~now.mask.any(1)
            target = np.where(now.terminated & ~stays[now.next_state], size, now.next_state)
        moving = (shares[t] * ~stays)[:size]
        taken = moving[:, None] * (policy[t] if policy.ndim == 3 else policy)
        flow = np.repeat(taken.ravel(), counts) * now.probability
        shares[t + 1] = shares[t] * stays + np.bincount(target, flow, size + 1)
        shares[t + 1, size] += moving[stranded].sum()
    return shares
