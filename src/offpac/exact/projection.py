"""Ground truth for linear features: the errors of some weights, and where each rule comes to rest.

X is the (S, d) matrix of features, D has the behavior's stationary distribution on its diagonal, G
is the target policy's discounted transition matrix, and r its expected reward. For features of a
state and an action together, the chain is that of the S A pairs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offpac.arrays import Array, as_table, average, uniform_policy
from offpac.errors import InputError, as_number
from offpac.exact.distributions import stationary_distribution
from offpac.exact.evaluation import evaluate
from offpac.exact.graphs import mix_rows
from offpac.exact.linear import Chains, chains_of
from offpac.mdp.features import FeatureSource
from offpac.mdp.model import Prediction
from offpac.mdp.policies import as_policy, require_covered
from offpac.sources.features import load_features
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP

MOST_FEATURES = 2_000  # for work whose time grows with their cube
_MOST_ENTRIES = 50_000_000  # of X, held densely


def weighted_norm(shares: Array, errors: Array) -> Array:
    """The root of the mean square under `shares`, on the last axis. It overflows to infinity."""
    return np.asarray(np.sqrt(average(shares, errors**2)))


def whitener(features: sparse.csr_array, shares: Array) -> Array:
    """W, of shape (d, rank), such that the columns of X W are orthonormal under `shares`."""
    if features.shape[1] > MOST_FEATURES:
        raise InputError(
            f"Projecting onto {features.shape[1]:,} features is past the limit, {MOST_FEATURES:,}."
        )
    moments = (features.T @ (features * shares[:, None])).toarray()
    units = 1 / np.sqrt(np.where(moments.diagonal() > 0, moments.diagonal(), np.inf))
    sizes, directions = np.linalg.eigh(moments * units * units[:, None])
    kept = sizes > 1e-13 * len(sizes)
    return np.asarray(units[:, None] * directions[:, kept] / np.sqrt(sizes[kept]))


def projected_norm(features: sparse.csr_array | None, shares: Array, errors: Array) -> Array:
    """The size of what the features can represent of each row of `errors` (..., S)."""
    if features is None:
        return weighted_norm(shares, errors)
    weighted = np.where(shares > 0, shares * errors, 0.0) @ features
    return np.asarray(
        np.sqrt((np.einsum("...j,jk->...k", weighted, whitener(features, shares)) ** 2).sum(-1))
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FixedPoints:
    """What linear features allow on a problem, as `fixed_points` returns it.

    Where several weights give the same values in all the states that the behavior visits, these
    are the smallest. Weights are NaN where a rule has no single fixed point.

    With features of pairs, the values and errors are those of q, `values` and `distribution` have
    shape (S, A), `td` is where `expected-sarsa` and `retrace` rest, and `emphatic` is NaN.

    Attributes
    ----------
    best : ndarray of shape (d,)
        The weights with the least `value_error`.
    td : ndarray of shape (d,)
        Where `td`, `gtd2`, `tdc` and `tdrc` rest: A w = b. With no trace `tree-backup` does too,
        and `v-trace` only if its `ratio_cap` cuts no ratio.
    emphatic : ndarray of shape (d,)
        Where `etd` rests.
    eigenvalues : ndarray
        Those of A, in the directions that change some visited state's value.
    stable : bool
        Whether they all have positive real parts, so that the mean update of `td` converges for a
        small enough step size.
    values : ndarray of shape (S,)
        The target policy's true values.
    distribution : ndarray of shape (S,)
        The behavior's stationary distribution.

    Examples
    --------
    >>> import offpac
    >>> found = offpac.fixed_points("baird")
    >>> found.stable, round(found.value_error([1, 1, 1, 1, 1, 1, 10, 1]), 5)
    (False, 5.31843)
    """

    best: Array
    td: Array
    emphatic: Array
    eigenvalues: Array
    stable: bool
    values: Array
    distribution: Array
    _features: sparse.csr_array
    _steps: sparse.csr_array
    _rewards: Array

    def _estimates(self, weights: ArrayLike) -> Array:
        return np.asarray(self._features @ as_table("weights", weights, self.best.shape))

    def value_error(self, weights: ArrayLike) -> float:
        """The root of the mean squared error of X w, under the behavior's distribution."""
        errors = self._estimates(weights) - self.values.ravel()
        return float(weighted_norm(self.distribution.ravel(), errors))

    def projected_bellman_error(self, weights: ArrayLike) -> float:
        """The same for r + G X w - X w, once that is projected onto the features."""
        estimates = self._estimates(weights)
        errors = self._rewards + self._steps @ estimates - estimates
        return float(projected_norm(self._features, self.distribution.ravel(), errors))

    def __repr__(self) -> str:
        errors = (
            f"{name} {self.value_error(weights):.4g}"
            for name, weights in (("best", self.best), ("td", self.td), ("emphatic", self.emphatic))
            if np.isfinite(weights).all()
        )
        return f"<FixedPoints with value errors {', '.join(errors)}; stable: {self.stable}>"


def _chosen(mdp: MDP, name: str, given: ArrayLike | None, usual: ArrayLike | None) -> Array:
    policy = usual if given is None else given
    is_uniform = isinstance(policy, str) and policy == "uniform"
    if policy is None or is_uniform:
        return uniform_policy(mdp.mask)
    return as_policy(policy, mdp.mask, mdp, name, shared=True)


class _Rows(NamedTuple):
    """G and r over the rows of X, and the chains and the policy along which a trace decays."""

    steps: sparse.csr_array
    rewards: Array
    traced: Chains
    along: Array


def _of_states(mdp: MDP, policy: Array, decay: float) -> _Rows:
    chains = chains_of(mdp)
    steps = mdp.discount * mix_rows(chains.continuation, policy)
    traced = Chains(chains.continuation, chains.ending, decay * mdp.discount)
    return _Rows(steps, average(policy, mdp.expected_reward), traced, policy)


def _of_pairs(mdp: MDP, policy: Array, behavior: Array, decay: float) -> _Rows:
    """Each pair is a state with one action. Retrace's trace goes on with chance min(pi, mu)."""
    chains, kept = chains_of(mdp), np.minimum(policy, behavior)
    every_pair = sparse.eye_array(mdp.mask.size, format="csr")
    steps, onward = (chains.continuation @ mix_rows(every_pair, each) for each in (policy, kept))
    ending = chains.ending.ravel() + chains.continuation @ (policy - kept).sum(1)
    traced = Chains(onward, ending[:, None], decay * mdp.discount)
    rewards = np.where(mdp.mask, mdp.expected_reward, 0.0).ravel()
    return _Rows(mdp.discount * steps, rewards, traced, mdp.mask.reshape(-1, 1) * 1.0)


def fixed_points(
    mdp: MDPSource,
    features: "FeatureSource | None" = None,
    policy: ArrayLike | None = None,
    behavior: ArrayLike | None = None,
    *,
    trace_decay: float = 0.0,
) -> FixedPoints:
    """The weights at which the linear prediction rules rest, and whether TD gets there.

        A = X' D (I - lambda G)^-1 (I - G) X,    b = X' D (I - lambda G)^-1 r

    The emphatic point has lambda d + (1 - lambda) (I - G')^-1 d on the diagonal of D. With features
    of pairs, the G beside lambda has min(pi, mu) for pi, as Retrace's trace does.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "collision".
    features : array_like, sparse array or str, optional
        X, of shape (S, d) or (S, A, d) with d at most 2,000, or anything else that a critic takes.
        By default the problem's own.
    policy, behavior : array_like of shape (S, A) or "uniform", optional
        The target policy and the behavior, each a table or one row that all states share. By
        default the problem's own, or else uniform.
    trace_decay : float
        lambda.

    Returns
    -------
    FixedPoints
        The weights, their stability, and the errors of any other weights.

    Examples
    --------
    >>> import offpac
    >>> (offpac.fixed_points("boyan").td.round(6) + 0.0).tolist()
    [-24.0, -16.0, -8.0, 0.0]
    """
    mdp, decay = as_mdp(mdp), as_number("trace_decay", trace_decay, 0, 1)
    own = mdp.prediction or Prediction(np.empty(0))
    if features is None and mdp.prediction is None:
        raise InputError(
            f"{mdp.name} brings no features. Give an array, or a kind such as 'random:4'."
        )
    given = own.features if features is None else features
    checked = load_features(
        given, "features", mdp.mask, lambda: (mdp.states, mdp.actions), mdp.grid
    )
    X = checked.matrix
    if X.shape[0] * X.shape[1] > _MOST_ENTRIES:
        raise InputError(f"States times features, {X.shape}, is past the limit {_MOST_ENTRIES:,}.")
    truth, chains = evaluate(mdp, _chosen(mdp, "policy", policy, own.policy)), chains_of(mdp)
    followed = _chosen(mdp, "behavior", behavior, own.behavior)
    shares = stationary_distribution(mdp, followed)
    require_covered(truth.policy * (shares > 0)[:, None], followed, mdp)
    if checked.actions:
        steps, rewards, traced, along = _of_pairs(mdp, truth.policy, followed, decay)
        values, distribution = np.where(mdp.mask, truth.q, 0.0), shares[:, None] * followed
        shares, emphasis = distribution.ravel(), None
    else:
        steps, rewards, traced, along = _of_states(mdp, truth.policy, decay)
        values, distribution = truth.values, shares
        emphasis = decay * shares + (1 - decay) * chains.visits(truth.policy, shares)

    # Orthonormal weights for the directions that matter, so that A keeps its eigenvalues there.
    basis = np.linalg.qr((X.T @ (X * shares[:, None])) @ whitener(X, shares))[0]
    columns = X @ basis
    paid, *changes = traced.values(along, rewards, *(columns - steps @ columns).T)

    def system(weighting: Array, left: Array, right: Array) -> tuple[Array, Array]:
        weighted, used = columns.T * weighting, weighting > 0
        return weighted[:, used] @ left[used], weighted[:, used] @ right[used]

    nowhere = np.full(X.shape[1], np.nan)

    def rest(matrix: Array, side: Array) -> Array:
        if not np.isfinite(matrix).all() or np.linalg.cond(matrix) > 1e15:
            return nowhere
        return np.asarray(basis @ np.linalg.solve(matrix, side))

    A, b = system(shares, np.transpose(changes), paid)
    eigenvalues = np.linalg.eigvals(A)
    return FixedPoints(
        best=rest(*system(shares, columns, values.ravel())),
        td=rest(A, b),
        emphatic=nowhere
        if emphasis is None
        else rest(*system(emphasis, np.transpose(changes), paid)),
        eigenvalues=eigenvalues,
        stable=bool((eigenvalues.real > 0).all()),
        values=values,
        distribution=distribution,
        _features=X,
        _steps=steps,
        _rewards=rewards,
    )
