"""`Fit`: what `fit` returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.logs.advice.counts import THIN
from offpac.logs.advice.estimate import Estimate, verdict_of
from offpac.logs.advice.findings import Findings
from offpac.mdp.rules import Rule
from offpac.rules.applying import RowSource, recommend
from offpac.rules.wording import rule_text
from offpac.sources.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Findings):
    """A policy learned from a log, as `fit` returns it.

    Attributes
    ----------
    mdp : MDP
        The counted model, which has the labels. Where similar rows were pooled, it has one step,
        which pays all that is predicted to follow. Its states are then the rule's cases, if the
        log's own are too many to list.
    advice : Rule
        The policy as cases on the log's columns, which `rule` puts into words.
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
    overlap : ndarray of shape (A, 10)
        For each action, the share of the rows in which its chance was under 1%, 2%, 5%, 10%, 20%,
        40%, 60%, 80%, 95% and 100%, and not under the one before.
    horizon : int or None
        The number of steps that the advice is for, if it depends on the step.
    is_single : bool
        Whether each row is a whole decision, so that the gain is for each row.
    titles : dict
        What the log calls the "action", the "reward" and perhaps the "episode".
    propensities : {"logged", "estimated"}
        Where the chances of the logged actions came from.
    allowed_for : tuple of str
        The columns that were known before each action.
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
    advice: Rule
    gain: Estimate
    logged_return: float
    values: Array
    q: Array
    expected_return: float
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

    @property
    def rule(self) -> str:
        """The advice in a few sentences. Read `verdict` before acting on it.

        Where a policy has more detail than they can hold, they say so. The whole of it is `policy`
        and `advice`, which `offpac fit` writes as policy.csv and rule.json.
        """
        return rule_text(self.advice)

    def recommend(self, rows: RowSource, stage: int = 0, **options: object) -> pd.DataFrame:
        """Apply the advice to new cases.

        Where the advice keeps the logged practice, a row gets the log's shares of the actions in
        its case. One that the advice does not cover, such as a state that the log never saw, gets
        their shares in the whole log at that stage, with a warning.

        Parameters
        ----------
        rows : DataFrame, path, dict of columns, list of dicts, or one dict
            It needs the columns that the rule reads, with raw readings and not their bins.
        stage : int
            The number of steps already taken in the episode, if the advice depends on it.
        **options
            How to read a file: `sheet`, `decimal` and `encoding`.

        Returns
        -------
        DataFrame
            A column of probabilities for each action, with the index of `rows`.

        Examples
        --------
        >>> import offpac
        >>> fitted = offpac.fit(offpac.make_log("chain:3", steps=2000), discount=0.99)
        >>> fitted.recommend({"state": [0, 2]}).idxmax(axis=1).tolist()
        [1, 1]
        """
        return recommend(self.advice, rows, stage, self.horizon, **options)

    def __repr__(self) -> str:
        gain = self.gain
        return (
            f"<Fit of {self.algorithm} to {self.visits.sum():,} rows of {self.mdp.name}: "
            f"{self.verdict}, {self.mdp._sense.gain} {gain.expected_return:.4g} "
            f"({gain.low:.4g} to {gain.high:.4g})>"
        )
