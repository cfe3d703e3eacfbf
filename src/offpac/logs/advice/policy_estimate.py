"""`PolicyEstimate`: what `estimate` returns."""

from dataclasses import dataclass

from offpac.arrays import Array
from offpac.logs.advice.estimate import Estimate, verdict_of
from offpac.logs.advice.findings import Findings
from offpac.sources.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PolicyEstimate(Findings, Estimate):
    """The `Estimate` of a policy's return that `estimate` gives, with what lies behind it.

    Where the policy takes an action that the log never tried in that state, `expected_return`
    supposes that it does as well as the logged practice. `bounds`, `low` and `high` do not.

    Attributes
    ----------
    gain : Estimate
        The policy's return minus the logged one's, from the same rows.
    logged : Estimate
        The logged policy's return.
    bounds : tuple of float
        The estimate if, from an untried action on, every step paid the log's least reward, or its
        most. Both are `expected_return` if the policy never leaves the data.
    modelled : float
        The share of the policy's discounted steps whose rewards come from the counted model.
    method : {"model", "wis", "dr"}
        The method that was used.
    basis : str
        What the estimate rests on.
    mdp : MDP
        The counted model, which has the labels.
    policy, logged_policy : ndarray of shape (S, A)
        Their probabilities.
    visits, worth, thin_share, bins, state_columns, overlap, horizon, titles
        As in `Fit`.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> found = offpac.estimate(log, [[0, 1], [0, 1], [0, 1]], discount=0.99)
    >>> found.verdict, found.bounds[0] == found.bounds[1]
    ('better', True)
    """

    gain: Estimate
    logged: Estimate
    bounds: tuple[float, float]
    modelled: float
    method: str = "dr"
    mdp: MDP
    policy: Array

    @property
    def verdict(self) -> str:
        """One word: "better" or "worse" if the gain's interval excludes 0, or else "unclear"."""
        return verdict_of(self.gain)

    def __repr__(self) -> str:
        sense = self.mdp._sense
        value, (low, high) = sense.shown(self.expected_return), sense.ends(self.low, self.high)
        return (
            f"<PolicyEstimate {sense.word('', 'of cost ')}{value:.6g} ({low:.6g} to {high:.6g}): "
            f"{self.verdict}, {sense.gain} {self.gain.expected_return:.4g}>"
        )
