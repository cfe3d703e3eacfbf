"""`estimate`: what a given policy would earn, from a log of another."""

from dataclasses import replace

from numpy.typing import ArrayLike

from offpac.errors import InputError, unknown
from offpac.formats.tables.table_files import TableSource
from offpac.logs.advice.counted_estimate import METHODS, counted_estimate
from offpac.logs.advice.policy_estimate import PolicyEstimate
from offpac.logs.advice.pooling import is_pooled
from offpac.logs.reading.reader import load_log
from offpac.mdp.model import Start
from offpac.numerics.blas import one_blas_thread
from offpac.sources.mdp import LogSource

_PROPENSITIES = "logged", "estimated"
_COUNTS = "another method, or a start, needs a counted model"


def estimate(
    log: LogSource,
    policy: TableSource | ArrayLike,
    *,
    discount: float | None = None,
    method: str | None = None,
    propensities: str | None = None,
    start: Start = None,
    horizon: int | None = None,
    **options: object,
) -> PolicyEstimate:
    """Estimate a policy's return from a log, and its difference from the logged policy's.

    The policy must not have been chosen on the same rows, or the estimate flatters it. For one
    that `fit` chose, use `Fit.gain`.

    Parameters
    ----------
    log : str, path, DataFrame, dict of arrays or Minari dataset
        One row for each transition.
    policy : str, path, DataFrame or array of shape (S, A)
        An action's name, which means always that action.
        Or a table of `state`, `action` and perhaps `probability`. The state and the action may also
        have the log's own columns. States that it leaves out keep the logged practice. An array
        follows the labels of `MDP.from_log`. "uniform" takes the tried actions equally often.
    discount : float
        gamma, between 0 and 1. A log of single decisions needs none.
    method : {"model", "wis", "dr"}, optional
        The counted model, weighted importance sampling, or the doubly robust estimator. By default
        it is the last where `fit` would pool rows, and otherwise the first.
    propensities : {"logged", "estimated"}, optional
        For "wis" and "dr": the log's `behavior_probability`, or how often it took each action in
        each state. By default the first, if the log has that column.
    start : label, array_like or mapping, optional
        Where returns are measured from, for "model". By default it is taken from the log.
    horizon : int, optional
        As for `fit`.
    **options
        How to read the log, such as `columns` and `bins`. See docs/logs.md.

    Returns
    -------
    PolicyEstimate
        An `Estimate` of the return, with `gain`, `verdict` and `bounds`.

    Examples
    --------
    >>> import offpac, pandas as pd
    >>> log = offpac.make_log("bernoulli-bandit", steps=3000)
    >>> third_arm = pd.DataFrame({"state": [0], "action": [2]})
    >>> found = offpac.estimate(log, third_arm, method="wis")
    >>> round(found.expected_return, 1), round(found.gain.expected_return, 1), found.verdict
    (0.8, 0.3, 'better')
    """
    if method not in (None, *METHODS):
        raise unknown("method", method, METHODS)
    if propensities not in (None, *_PROPENSITIES):
        raise unknown("kind of propensities", propensities, _PROPENSITIES)
    if method in (None, "model") and propensities is not None:
        raise InputError("To choose the propensities, choose the method 'wis' or 'dr' too.")
    if method not in (None, "model") and start is not None:
        raise InputError(
            f"{method!r} starts where the log's episodes do. For a start, use 'model'."
        )
    options |= {} if horizon is None else {"horizon": horizon}
    may_pool = method in (None, "dr") and start is None
    rows, discount = load_log(log, discount, options, "" if may_pool else _COUNTS)
    used = replace(rows, mu=None) if propensities == "estimated" else rows
    if may_pool and is_pooled(rows):
        from offpac.logs.advice.stages.pooled_estimate import pooled_estimate

        if propensities == "logged" and not rows.has_propensities:
            raise InputError(f"Not every row of {rows.name} has a behavior_probability.")
        with one_blas_thread():
            return pooled_estimate(used, policy, discount)._about(used)
    found = counted_estimate(rows, policy, discount, start, method or "model", propensities)
    return replace(found, method=method or "model")._about(used)
