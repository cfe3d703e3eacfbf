"""The optimal policy in a sentence or two, if it has a simple shape.

A shape is sought among the actions that tie for the best. Ties can loop for ever at discount 1,
and can lose gain under the average, so a shape that differs from the solver's own policy is
evaluated, and is called optimal only if it has the optimal value in every state.
"""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, OffpacWarning
from offpac.exact.control import solve
from offpac.exact.evaluation import evaluate
from offpac.exact.leads import EPSILON
from offpac.exact.solution import Solution
from offpac.mdp.rules import Rule
from offpac.mdp.sense import Sense
from offpac.mdp.spans import in_period
from offpac.rules.applying import RowSource, recommend
from offpac.rules.boxes import Table, covering, rule_of, sentences_of, simplest
from offpac.rules.of_model import columns_at
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP

_MOST_PERIODS, _MOST_ROWS, _MOST_PAIRS = 2_000, 2_000_000, 30_000_000  # that are searched
_QUICK = 200_000  # outcomes over all periods, up to which a rule that loses a little is sought
_BOXES, _BOXES_BY_PERIOD, _BOXES_WITH_LOSS, _BOXES_STORED = 4, 6, 2, 40
_SLACKS = 0.01, 0.03, 0.1, 0.3, 1.0  # of the mean regret of the actions that are not best
_OF_RETURN, _OF_LEAD = 0.01, 0.05  # the most to lose of the return, and of its lead over chance


@dataclass(frozen=True, eq=False)
class SimpleRule:
    """A policy that a few sentences describe, as `simple_rule` returns it.

    Attributes
    ----------
    sentences : tuple of str
        The rule, for every state in which the episode goes on.
    policy : ndarray of shape (S, A), or (H, S, A) with a horizon
        The policy that they describe.
    is_optimal : bool
        Whether it is optimal from every state, in every period.
    loss : float
        The optimal return from the start less the rule's, which is 0 if it is optimal.
    caveat : str
        That loss in words, or "" if it is optimal.

    Examples
    --------
    >>> import offpac
    >>> rule = offpac.simple_rule("chain:3")
    >>> rule.sentences, rule.is_optimal
    (("Always choose '1'.",), True)
    """

    sentences: tuple[str, ...]
    policy: Array = field(repr=False)
    is_optimal: bool
    loss: float
    caveat: str = field(repr=False)
    _rule: Rule = field(repr=False)

    @property
    def text(self) -> str:
        """The sentences as one paragraph, with the caveat if there is one."""
        return " ".join([*self.sentences, self.caveat]).strip()

    def __str__(self) -> str:
        return self.text

    def recommend(self, rows: RowSource, stage: int = 0, **options: object) -> pd.DataFrame:
        """Each row's probability of each action, in the period `stage`. See `Fit.recommend`."""
        horizon = len(self.policy) if self.policy.ndim == 3 else None
        return recommend(self._rule, rows, stage, horizon, **options)


def simple_rule(mdp: MDPSource) -> SimpleRule | None:
    """The optimal policy in a few sentences, such as a threshold or "order up to".

    If no optimal policy is found that is so simple, the result may be a rule that loses at most 1%
    of the return from the start, and says how much. The search is greedy, so it can miss a rule.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".

    Returns
    -------
    SimpleRule or None
        None if there is neither, or if the model has no choice to make.

    Examples
    --------
    >>> import offpac
    >>> print(offpac.simple_rule("chain:3"))
    Always choose '1'.
    """
    mdp = as_mdp(mdp, any_criterion=True, durations=True)
    return rule_for(mdp, solve(mdp))


def rule_for(mdp: MDP, best: Solution) -> SimpleRule | None:
    """`simple_rule`, from the model's optimum."""
    periods = mdp.horizon or 1
    size = periods * mdp.n_states
    if periods > _MOST_PERIODS or size > _MOST_ROWS or size * mdp.n_actions > _MOST_PAIRS:
        return None
    available = ~np.isneginf(best.q) if mdp.horizon else mdp.mask
    available = available.reshape(size, mdp.n_actions)
    goes_on = available.any(1) & ~np.tile(mdp.terminal, periods)
    live = np.flatnonzero(goes_on & _reachable(mdp) if _is_cut_short(mdp) else goes_on)
    if not (available[live].sum(1) > 1).any():
        return None
    search = _Search(mdp, best, columns_at(mdp, live), live, available)
    found = search.optimal() or (search.near() if periods * len(mdp.reward) <= _QUICK else None)
    if found and _is_cut_short(mdp):
        scope = "This is for the states that the start can lead to in each period."
        return replace(found, sentences=(*found.sentences, scope))
    return found


def _is_cut_short(mdp: MDP) -> bool:
    """Whether the model stops at the horizon, and so is right only where the start can lead."""
    return bool(mdp.horizon and mdp.unexplored is not None and mdp.unexplored.any())


def _reachable(mdp: MDP) -> Array:
    """For each period and state, whether some policy can be there."""
    found = [mdp.start > 0]
    for period in range((mdp.horizon or 0) - 1):
        pairs = np.repeat(found[-1], mdp.n_actions)
        found.append(pairs @ in_period(mdp, period)._continuation > 0)
    return np.concatenate(found)


class _Search:
    """Its rows are the `live` pairs of a period and a state, in which the episode goes on."""

    def __init__(
        self, mdp: MDP, best: Solution, table: Table, live: Array, available: Array
    ) -> None:
        self._mdp, self._best, self._table, self._live = mdp, best, table, live
        self._everywhere, self._available = available, available[live]
        self._own = best.choices.ravel()[live]
        self._usual = int(self._own[mdp.start[live % mdp.n_states].argmax()])

    def _regrets(self) -> tuple[Array, Array]:
        """What each action loses in each row, and how much of that may be mere error."""
        mdp, best = self._mdp, self._best
        q = best.q.reshape(self._everywhere.shape)[self._live]
        own = np.take_along_axis(q, self._own[:, None], 1)
        with np.errstate(invalid="ignore", over="ignore"):
            regret = np.where(self._available, np.where(q == own, 0.0, own - q), np.inf)
        rounding = 1e-10 if mdp.average else 64 * EPSILON  # the bound does not cover a bias
        return regret, 2 * best.error_bound + rounding * np.where(np.isfinite(own), abs(own), 0.0)

    def optimal(self) -> SimpleRule | None:
        """Use the ties if that keeps the optimal values, and otherwise the solver's own choices."""
        most = _BOXES_BY_PERIOD if self._mdp.horizon else _BOXES
        own = self._one_hot(self._own)
        for allowed in (own | np.less_equal(*self._regrets()), own):
            found = self._shaped(allowed, most)
            if found is None:
                return None
            sentences, rule, choices = found
            policy = self._policy(choices)
            if (choices == self._own).all() or self._is_optimal(self._evaluated(policy)):
                return SimpleRule(sentences, policy, True, 0.0, "", rule)
        return None

    def near(self) -> SimpleRule | None:
        """Allow ever worse actions until there is a shape, and see what it loses."""
        regret, noise = self._regrets()
        regrets = regret[np.isfinite(regret) & (regret > noise)]
        for slack in _SLACKS if len(regrets) else ():
            allowed = regret <= noise + slack * regrets.mean()
            found = self._shaped(allowed, _BOXES_WITH_LOSS)
            if found is not None:
                sentences, rule, choices = found
                policy = self._policy(choices)
                loss = self._small_loss(self._evaluated(policy))
                if loss is None:
                    return None
                return SimpleRule(sentences, policy, False, loss, self._caveat(loss), rule)
        return None

    def _shaped(self, allowed: Array, most: int) -> tuple[tuple[str, ...], Rule, Array] | None:
        """The sentences, the rule and each row's action.

        States with one action are left to a sentence of their own if that is shorter.
        """
        table, is_free = self._table, self._available.sum(1) > 1
        shape = simplest(table, allowed, self._usual, most)
        fewer = most - 1 if shape is None else len(shape.boxes) - 2
        if fewer >= 0 and not is_free.all():
            free = table.at(is_free)
            if short := simplest(free, allowed[is_free], self._usual, fewer):
                choices = self._own.copy()
                choices[is_free] = free.choices(short)
                whole = covering(table, self._one_hot(choices), short.default, _BOXES_STORED)
                if whole is not None:
                    sentences = sentences_of(table, short)
                    forced = "But in a state that has only one action, take that."
                    return (*sentences, forced), rule_of(table, whole), choices
        if shape is None:
            return None
        return tuple(sentences_of(table, shape)), rule_of(table, shape), table.choices(shape)

    def _one_hot(self, choices: Array) -> Array:
        return np.asarray(choices[:, None] == np.arange(self._mdp.n_actions))

    def _policy(self, choices: Array) -> Array:
        whole = self._best.policy.copy()
        whole.reshape(-1, self._mdp.n_actions)[self._live] = self._one_hot(choices)
        return whole

    def _evaluated(self, policy: Array) -> Solution | None:
        """None for a policy whose return is not finite, or cannot be verified."""
        with warnings.catch_warnings():
            warnings.simplefilter("error", OffpacWarning)
            try:
                return evaluate(self._mdp, policy)
            except (InputError, OffpacWarning):
                return None

    def _is_optimal(self, found: Solution | None) -> bool:
        if found is None:
            return False
        best = self._best.values
        slack = self._best.error_bound + found.error_bound + 64 * EPSILON * abs(best)
        return bool(((found.values >= best - slack) | ~np.isfinite(best)).all())

    def _small_loss(self, found: Solution | None) -> float | None:
        """A loss must also be small beside that of acting at random, since a constant added to
        every reward makes any loss a small share of the return."""
        if found is None:
            return None
        best = self._best.expected_return
        loss = best - found.expected_return
        if loss <= self._best.error_bound + found.error_bound:
            return 0.0
        if not loss <= _OF_RETURN * abs(best):
            return None
        chance = self._evaluated(uniform_policy(self._everywhere).reshape(found.policy.shape))
        is_small = chance is None or loss <= _OF_LEAD * (best - chance.expected_return)
        return loss if is_small else None

    def _caveat(self, loss: float) -> str:
        if not loss:
            return (
                "This is not the best choice in every state, but from the start it loses nothing."
            )
        sense = Sense(self._mdp.from_costs)
        each = " a step" if self._mdp.duration is None else " for each unit of time"
        each *= self._mdp.average
        share = 100 * loss / abs(self._best.expected_return)
        amount = np.format_float_positional(loss, 4, fractional=False, trim="-")
        return (
            f"This is not optimal: from the start it {sense.word('earns', 'costs')} {amount}{each} "
            f"{sense.word('less', 'more')} than the best policy ({share:.2g}%)."
        )
