"""`estimate`: what a given policy would earn, from a log of another."""

from numpy.typing import ArrayLike

from offpac.errors import InputError, unknown
from offpac.formats.tables.table_files import TableSource
from offpac.logs.advice.counted_estimate import METHODS, counted_estimate
from offpac.logs.advice.policy_estimate import PolicyEstimate
from offpac.logs.reading.reader import load_log
from offpac.mdp.model import Start
from offpac.sources.mdp import LogSource

_PROPENSITIES = "logged", "estimated"


def estimate(
    log: LogSource,
    policy: TableSource | ArrayLike,
    *,
    discount: float | None = None,
    method: str = "model",
    propensities: str | None = None,
    start: Start = None,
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
        A table of `state`, `action` and perhaps `probability`. The state and the action may also
        have the log's own columns. States that it leaves out keep the logged practice. An array
        follows the labels of `MDP.from_log`. "uniform" takes the tried actions equally often.
    discount : float
        gamma, between 0 and 1. A log of single decisions needs none.
    method : {"model", "wis", "dr"}
        The counted model, weighted importance sampling, or the doubly robust estimator. The last
        two need at least 25 episodes in order.
    propensities : {"logged", "estimated"}, optional
        For "wis" and "dr": the log's `behavior_probability`, or how often it took each action in
        each state. By default the first, if the log has that column.
    start : label, array_like or mapping, optional
        Where returns are measured from, for "model". By default it is taken from the log.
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
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if propensities not in (None, *_PROPENSITIES):
        raise unknown("kind of propensities", propensities, _PROPENSITIES)
    if method == "model" and propensities is not None:
        raise InputError("The counted model uses no propensities. Choose the method 'wis' or 'dr'.")
    if method != "model" and start is not None:
        raise InputError(
            f"{method!r} starts where the log's episodes do. For a start, use 'model'."
        )
    transitions, discount = load_log(log, discount, options)
    return counted_estimate(transitions, policy, discount, start, method, propensities)
