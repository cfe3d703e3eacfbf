"""`fit`: learn from logged transitions. `make_log`: generate some."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from offpac.algorithms import presets
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe
from offpac.arrays import Array, average, uniform_policy
from offpac.engine.recorder import record
from offpac.errors import InputError, as_count, as_number, warn
from offpac.exact.certificate import name_states
from offpac.exact.evaluation import policy_values
from offpac.exact.linear import chains_of
from offpac.exact.returns import optimum_of
from offpac.formats.logs.bins import Cut
from offpac.formats.logs.transitions import counted_model, load_log, start_of
from offpac.formats.writers import label_column
from offpac.mdp.builder import MAX_OUTCOMES
from offpac.mdp.model import MDP, LogSource, MDPSource, Start, as_mdp
from offpac.mdp.policies import as_policy
from offpac.numerics.random import as_seed
from offpac.offline.estimate import Estimate
from offpac.offline.held_out import estimate_returns, logged_policy
from offpac.offline.replay import replay_until_settled, require_fit_for_logs
from offpac.training.threads import one_blas_thread

THIN = 10  # a pair with fewer rows is thinly covered


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A policy learned from a log, as `fit` returns it.

    Attributes
    ----------
    mdp : MDP
        The counted model, which has the labels.
    policy : ndarray of shape (S, A)
        The probability of each action.
    logged_policy : ndarray of shape (S, A)
        How often the log took each action in each state.
    gain : Estimate
        The policy's return minus the logged one's, with a 95% interval.
    worth : ndarray of shape (S,)
        What the change in each state adds to the gain. It sums to `gain.expected_return`.
    thin_share : float
        The share of the gain that rests on actions with fewer than 10 rows, from 0 to 1.
    logged_return : float
        The logged policy's return in the counted model.
    values, q : ndarray
        The policy's values in the counted model, so they are optimistic.
    visits : ndarray of shape (S, A)
        The number of rows of each pair.
    bins : dict
        Each binned column's width or edges. As `bins`, it cuts another log in the same places.
    expected_return : float
        The policy's return in the counted model, which is optimistic too.
    held_out : dict of Estimate
        Estimates for "learned" and "logged", from rows that were not learned from.
    basis : str
        What those estimates rest on.
    passes : int
        The number of passes over the log.
    settled : bool
        Whether the policy had stopped changing.
    algorithm : str
        The algorithm's name.
    settings : dict
        Its hyperparameters, by dotted key.

    Examples
    --------
    >>> import offpac
    >>> fitted = offpac.fit(offpac.make_log("chain:3", steps=2000), discount=0.99)
    >>> fitted.policy.shape, int(fitted.visits.sum())
    ((3, 2), 2000)
    """

    mdp: MDP
    policy: Array
    logged_policy: Array
    gain: Estimate
    worth: Array
    thin_share: float
    logged_return: float
    values: Array
    q: Array
    visits: Array
    bins: dict[str, Cut]
    expected_return: float
    held_out: dict[str, Estimate]
    basis: str
    passes: int
    settled: bool
    algorithm: str
    settings: dict[str, object]

    @property
    def verdict(self) -> str:
        """One word: "better" or "worse" if the gain's interval excludes 0, or else "unclear"."""
        if self.gain.low > 0:
            return "better"
        return "worse" if self.gain.high < 0 else "unclear"

    @property
    def thin(self) -> Array:
        """(S,): the states whose recommended action has fewer than 10 rows in the log."""
        chosen = np.take_along_axis(self.visits, self.policy.argmax(1)[:, None], 1)[:, 0]
        return np.asarray((chosen < THIN) & ~self.mdp.terminal)

    def __repr__(self) -> str:
        returns = "".join(
            f", {name} {e.expected_return:.6g} ± {e.stderr:.2g}"
            for name, e in self.held_out.items()
        )
        return (
            f"<Fit of {self.algorithm} to {self.visits.sum():,} rows of {self.mdp.name}{returns}>"
        )


def fit(
    log: LogSource,
    algorithm: Algorithm | str = "auto",
    *,
    discount: float | None = None,
    start: Start = None,
    held_out: float = 0.2,
    seed: int = 0,
    **options: object,
) -> Fit:
    """Learn a policy from logged transitions, passing over them until it settles.

    The policy uses all the rows, and takes only actions that the log tried in that state.

    Parameters
    ----------
    log : str, path or DataFrame
        One row for each transition.
    algorithm : Algorithm or str
        What learns from the rows.
    discount : float
        gamma, between 0 and 1.
    start : label, array_like or mapping, optional
        Where returns are measured from. By default it is taken from the log.
    held_out : float
        The share that is kept from a second fit, to estimate returns. 0 skips that.
    seed : int
        The same seed gives the same fit.
    **options
        How to read the log, such as `columns`. See docs/logs.md.

    Returns
    -------
    Fit
        The policy, with estimates of its return and of the logging policy's.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> offpac.fit(log, discount=0.99).policy.argmax(1).tolist()
    [1, 1, 1]
    """
    recipe = presets.algorithm(algorithm)
    share, seed = as_number("held_out", held_out, 0, 0.9), as_seed(seed)
    transitions, discount = load_log(log, discount, options)
    require_fit_for_logs(recipe, transitions)
    mdp = counted_model(transitions, discount, start)
    with one_blas_thread():
        learned = replay_until_settled(transitions, mdp, recipe, seed)
        try:
            estimates, basis = estimate_returns(transitions, mdp, recipe, share, seed)
        except InputError as error:
            estimates, basis = {}, f"There is no held-out estimate. On part of the log: {error}"
        policy = np.where(learned.policy < 1e-12, 0.0, learned.policy)
        values, q = policy_values(mdp, policy)
        logged = logged_policy(transitions)
        before, logged_q = policy_values(mdp, logged)
        flow = chains_of(mdp).visits(policy, mdp.start)[:, None] * (policy - logged)
        parts = np.nan_to_num(flow * (logged_q - before[:, None]))
    worth, thin = parts.sum(1), transitions.total() < THIN
    stderr = float(np.hypot.reduce([e.stderr for e in estimates.values()] or [np.inf]))
    if start is None:
        basis += f" Returns start from {start_of(transitions)[1]}."
    result = Fit(
        mdp=mdp,
        policy=policy,
        logged_policy=logged,
        gain=Estimate(float(worth.sum()), stderr, 0.0),
        worth=worth,
        thin_share=float(np.abs(parts[thin]).sum() / max(np.abs(parts).sum(), 1e-300)),
        logged_return=float(average(mdp.start, before)),
        values=values,
        q=np.where(mdp.mask, q, -np.inf),
        visits=transitions.total(),
        bins=transitions.bins,
        expected_return=float(average(mdp.start, values)),
        held_out=estimates,
        basis=basis,
        passes=learned.passes,
        settled=learned.settled,
        algorithm=recipe.name,
        settings=describe(learned.algorithm),
    )
    _warn_of_doubts(result, learned.shortfall)
    return result


def _warn_of_doubts(result: Fit, shortfall: float) -> None:
    if not result.settled or shortfall > 0.01:
        worst = np.nan_to_num(optimum_of(result.mdp).values - result.values, posinf=np.inf)
        warn(
            f"After {result.passes:,} passes the policy has {'' if result.settled else 'not '}"
            f"settled, {worst.max():.3g} below the counted model's optimum in the state "
            f"{name_states(result.mdp, np.arange(len(worst)) == worst.argmax())}. "
            "offpac.solve(MDP.from_log(...)) gives that optimum's policy."
        )
    if result.thin.any():
        warn(
            f"Thin coverage: in {result.thin.sum():,} of {(~result.mdp.terminal).sum():,} states, "
            f"the recommended action has fewer than {THIN} rows in the log: "
            f"{name_states(result.mdp, result.thin)}."
        )


def make_log(
    mdp: MDPSource,
    policy: ArrayLike | None = None,
    *,
    steps: float = 100_000,
    time_limit: float | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate a log of transitions, to try a method on data whose true model is known.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".
    policy : array_like of shape (S, A), optional
        The policy that acts. By default the uniform one.
    steps : int
        The number of rows.
    time_limit : int, optional
        Episodes are truncated after this many steps.
    seed : int
        The same seed gives the same log.

    Returns
    -------
    DataFrame
        The columns are episode, time, state, action, reward, next_state, terminated, truncated
        and behavior_probability. `fit` and `MDP.from_log` read it as it is.

    Examples
    --------
    >>> import offpac
    >>> offpac.make_log("chain:3", steps=500).shape
    (500, 9)
    """
    mdp = as_mdp(mdp)
    table = uniform_policy(mdp.mask) if policy is None else as_policy(policy, mdp.mask, mdp)
    limit = 0 if time_limit is None else as_count("time_limit", time_limit)
    steps = as_count("steps", steps, 1, MAX_OUTCOMES)
    log = record(mdp, table, steps, limit, as_seed(seed))
    begins = np.append(True, (log.terminated | log.truncated)[:-1])
    episode = np.cumsum(begins) - 1
    columns = {
        "episode": episode,
        "time": np.arange(steps) - np.flatnonzero(begins)[episode],
        "state": label_column(mdp.states, log.state),
        "action": label_column(mdp.actions, log.action),
        "reward": log.reward,
        "next_state": label_column(mdp.states, log.next_state),
        "terminated": log.terminated,
        "truncated": log.truncated,
        "behavior_probability": log.mu,
    }
    return pd.DataFrame(columns, copy=False)
