"""`fit`: a policy from logged transitions, and whether it beats the logged one."""

from dataclasses import dataclass

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.algorithm import Algorithm
from offpac.arrays import Array, average
from offpac.errors import warn
from offpac.exact.certificate import name_states
from offpac.exact.evaluation import policy_values
from offpac.exact.returns import optimum_of
from offpac.logs.advice.counts import THIN, CountedLog
from offpac.logs.advice.estimate import Estimate, verdict_of
from offpac.logs.advice.gain import chosen_gain, worth_of
from offpac.logs.advice.improvement import CountedOptimum, Learned, Method, method_named
from offpac.logs.advice.replay import replay_until_settled, require_fit_for_logs
from offpac.logs.reading.bins import Cut
from offpac.logs.reading.propensities import require_no_hidden_cause
from offpac.logs.reading.reader import load_log
from offpac.logs.reading.transitions import Transitions, start_of
from offpac.mdp.model import Start
from offpac.numerics.blas import one_blas_thread
from offpac.numerics.random import as_seed
from offpac.sources.mdp import MDP, LogSource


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
        The policy's return minus the logged one's, with a 95% interval. Both allow for the policy's
        having been chosen on the same rows.
    worth : ndarray of shape (S,)
        What the change in each state adds to the gain, taking the counted model at face value.
    thin_share : float
        The share of those worths that rests on actions with fewer than 10 rows, from 0 to 1.
    logged_return : float
        The logged policy's return in the counted model.
    values, q : ndarray
        The policy's values in the counted model, so they are optimistic.
    visits : ndarray of shape (S, A)
        The number of rows of each pair.
    bins : dict
        Each binned column's width or edges. As `bins`, it cuts another log in the same places.
    state_columns : tuple of str
        What the log calls the state.
    expected_return : float
        The policy's return in the counted model, which is optimistic too.
    basis : str
        What the gain rests on, or why it is missing.
    passes : int
        The number of passes over the log, or of rounds of planning.
    settled : bool
        Whether the policy had stopped changing.
    algorithm : str
        The name of the method or the algorithm.
    settings : dict
        Its hyperparameters, by dotted key.

    Examples
    --------
    >>> import offpac
    >>> fitted = offpac.fit(offpac.make_log("chain:3", steps=2000), discount=0.99)
    >>> fitted.verdict, fitted.policy.shape, int(fitted.visits.sum())
    ('better', (3, 2), 2000)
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
    state_columns: tuple[str, ...]
    expected_return: float
    basis: str
    passes: int
    settled: bool
    algorithm: str
    settings: dict[str, object]

    @property
    def verdict(self) -> str:
        """One word: "better" or "worse" if the gain's interval excludes 0, or else "unclear"."""
        return verdict_of(self.gain)

    @property
    def thin(self) -> Array:
        """(S,): the states whose recommended action has fewer than 10 rows in the log."""
        chosen = np.take_along_axis(self.visits, self.policy.argmax(1)[:, None], 1)[:, 0]
        return np.asarray((chosen < THIN) & ~self.mdp.terminal)

    def __repr__(self) -> str:
        gain = self.gain
        return (
            f"<Fit of {self.algorithm} to {self.visits.sum():,} rows of {self.mdp.name}: "
            f"{self.verdict}, gain {gain.expected_return:.4g} ({gain.low:.4g} to {gain.high:.4g})>"
        )


def fit(
    log: LogSource,
    algorithm: Algorithm | str = "cautious",
    *,
    discount: float | None = None,
    start: Start = None,
    seed: int = 0,
    **options: object,
) -> Fit:
    """Learn a policy from logged transitions, and say whether it beats the logged one.

    The policy uses all the rows, and takes only actions that the log tried in that state. Nothing
    guarantees that it is better, so read `verdict` before acting on it.

    Parameters
    ----------
    log : str, path, DataFrame, dict of arrays or Minari dataset
        One row for each transition.
    algorithm : str or Algorithm
        "cautious" leaves the logged practice only as far as the evidence goes. "lower-spibb" never
        takes an action more often than the log did unless it has more than 7 rows, or N with
        "lower-spibb:N". "optimum" is the counted model's best policy, which chases lucky rows.
        A preset's name, such as "auto", or an `Algorithm` replays the rows through that update.
    discount : float
        gamma, between 0 and 1. A log of single decisions needs none.
    start : label, array_like or mapping, optional
        Where returns are measured from. By default it is taken from the log.
    seed : int
        The same seed gives the same fit.
    **options
        How to read the log, such as `columns` and `bins`. See docs/logs.md.

    Returns
    -------
    Fit
        The policy, its gain over the logged one, and the verdict.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> offpac.fit(log, discount=0.99).policy.argmax(1).tolist()
    [1, 1, 1]
    """
    recipe = method_named(algorithm) or presets.algorithm(algorithm)
    seed = as_seed(seed)
    transitions, discount = load_log(log, discount, options)
    require_no_hidden_cause(transitions)
    with one_blas_thread():
        result, shortfall = _fit(transitions, recipe, discount, start, seed)
    _warn_if_unsettled(result, shortfall)
    return result


def _learn(recipe: Method | Algorithm, counted: CountedLog, seed: int) -> Learned:
    if isinstance(recipe, Method):
        return recipe.learn(counted)
    require_fit_for_logs(recipe, counted.log)
    return replay_until_settled(counted.wary_log, counted.wary_mdp, recipe, seed)


def _fit(
    log: Transitions,
    recipe: Method | Algorithm,
    discount: float,
    start: Start,
    seed: int,
) -> tuple[Fit, float]:
    counted = CountedLog(log, discount, start)
    learned, counts, mdp = _learn(recipe, counted, seed), counted.counts, counted.wary_mdp
    policy = np.where(learned.policy < 1e-12, 0.0, learned.policy)
    # Replay heads for the counted optimum, so it is flattered as that is.
    gain, basis = chosen_gain(
        counted, recipe if isinstance(recipe, Method) else CountedOptimum(), policy, seed
    )
    basis += (
        " All this assumes that the state holds all that affected both the logged choices and "
        "their outcomes."
    )
    if start is None:
        basis += f" Returns start from {start_of(log)[1]}."
    values, q = policy_values(mdp, policy)
    worth, thin_share = worth_of(counts, policy)
    result = Fit(
        mdp=mdp,
        policy=policy,
        logged_policy=counts.logged,
        gain=gain,
        worth=worth,
        thin_share=thin_share,
        logged_return=counts.expected_return(counts.logged),
        values=values,
        q=np.where(mdp.mask, q, -np.inf),
        visits=counts.rows.astype(np.int64),
        bins=log.bins,
        state_columns=log.state_columns,
        expected_return=float(average(mdp.start, values)),
        basis=basis,
        passes=learned.passes,
        settled=learned.settled,
        algorithm=recipe.name,
        settings=learned.settings,
    )
    return result, learned.shortfall


def _warn_if_unsettled(result: Fit, shortfall: float) -> None:
    if not result.settled or shortfall > 0.01:
        worst = np.nan_to_num(optimum_of(result.mdp).values - result.values, posinf=np.inf)
        warn(
            f"After {result.passes:,} passes the policy has {'' if result.settled else 'not '}"
            f"settled, {worst.max():.3g} below the counted model's optimum in the state "
            f"{name_states(result.mdp, np.arange(len(worst)) == worst.argmax())}. "
            "offpac.solve(MDP.from_log(...)) gives that optimum's policy."
        )
