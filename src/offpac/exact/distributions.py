"""Where a policy spends its time."""

import os

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offpac.arrays import Array, as_floats, average
from offpac.errors import InputError
from offpac.exact.certificate import name_states
from offpac.exact.linear import chains_of
from offpac.mdp.durations import mean_duration, with_same_values
from offpac.mdp.labelled_arrays import LabelledAxis, are_positions, as_pandas, by_label, is_labelled
from offpac.mdp.policies import as_policy
from offpac.sources.load import MDPSource, as_mdp, is_gym
from offpac.sources.mdp import MDP

_USAGE = "Give a square transition matrix alone, or an MDP and a policy."


def occupancy(mdp: MDPSource, policy: ArrayLike) -> Array:
    """The expected discounted visits to each state in one episode.

        m = p0 (I - G_pi)^-1

    p0 is the start distribution, and G_pi[s, s'] is the discount times the chance of going on from
    s to s'. The policy gradient weights states by m. The paper's d is (1 - gamma) m, whose mass is
    below 1 if episodes end.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".
    policy : array_like of shape (S, A)
        The probability of each action in each state.

    Returns
    -------
    ndarray of shape (S,)
        m, which is not normalised.

    Examples
    --------
    >>> import offpac
    >>> offpac.occupancy("chain:3", [[0.5, 0.5]] * 3).round(3).tolist()
    [1.0, 0.495, 0.245]
    """
    mdp = with_same_values(as_mdp(mdp, durations=True))
    chains, table = chains_of(mdp), as_policy(policy, mdp.mask, mdp)
    visits = chains.visits(table, mdp.start)
    if not np.isfinite(visits).all() and not np.isfinite(visits[~chains.trapped(table)[1]]).all():
        raise InputError(
            "The visits pass 1e308, the largest number that can be held: an episode is that "
            "unlikely to end under this policy. Lower the discount."
        )
    return visits


def stationary_distribution(
    chain: "MDPSource | ArrayLike | sparse.sparray", policy: ArrayLike | None = None
) -> Array:
    """The share of its steps that a Markov chain spends in each state, in the long run.

        d = d P,  sum d = 1

    An MDP's chain begins at its start distribution, and returns there after each episode. The
    method is GTH elimination, which keeps even the tiniest shares accurate. With durations, it is
    the share of the time: d is weighted by how long each state's step takes.

    Parameters
    ----------
    chain : MDP, str, path or matrix
        A model or any source that `load_mdp` reads, or else a square transition matrix P, dense
        or sparse.
    policy : array_like of shape (S, A), optional
        The policy that acts in the model. A matrix takes none.

    Returns
    -------
    ndarray of shape (S,)
        d. A chain that has more than one is refused.

    Examples
    --------
    >>> import offpac
    >>> offpac.stationary_distribution([[0.9, 0.1], [0.3, 0.7]]).round(3).tolist()
    [0.75, 0.25]
    >>> offpac.stationary_distribution("chain:3", [[0.5, 0.5]] * 3).round(3).tolist()
    [0.571, 0.286, 0.143]
    """
    is_table = is_labelled(chain) and policy is not None
    if is_table or isinstance(chain, MDP | str | os.PathLike) or is_gym(chain):
        mdp = as_mdp(chain, any_criterion=True, durations=True)
        if policy is None:
            raise InputError("An MDP's stationary distribution depends on a policy. Give one.")
    else:
        if policy is not None:
            raise InputError(_USAGE)
        mdp = _model_of_matrix(chain)
        policy = np.ones((mdp.n_states, 1))
    table, chains = as_policy(policy, mdp.mask, mdp), chains_of(mdp)
    distribution = chains.stationary(table, mdp.start)
    if np.isnan(distribution).any():
        raise InputError(
            "The stationary distribution is not unique: the chain has several closed classes, "
            f"among the states {name_states(mdp, chains.trapped(table)[1])}."
        )
    if mdp.duration is None:
        return distribution
    time = distribution * average(table, mean_duration(mdp))
    if not time.any():
        raise InputError("Under this policy an episode takes no time, so a state has no share.")
    return np.asarray(time / time.sum())


def _model_of_matrix(given: "ArrayLike | sparse.sparray") -> MDP:
    """A Markov chain as a model with one action."""
    given = as_pandas(given)
    if is_labelled(given) and given.ndim == 2:
        columns = LabelledAxis.of(given.columns).texts
        has_headings_only = not LabelledAxis.of(given.index).texts and not are_positions(columns)
        states = columns if has_headings_only else given.index
        given = by_label("The matrix", given, 0.0, row=states, column=states)
    matrix = sparse.coo_array(given) if sparse.issparse(given) else as_floats("The matrix", given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(_USAGE)
    filled = np.asarray(abs(matrix).sum(1)).ravel() != 0
    if not filled.all():
        raise InputError(f"Row {filled.argmin()} of the matrix sums to 0, and not to 1.")
    return MDP.from_arrays(sparse.coo_array(matrix), np.ones(matrix.shape[0]), 1.0)
