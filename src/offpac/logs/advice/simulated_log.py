"""`make_log`: a log whose true model is known."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from offpac.arrays import uniform_policy
from offpac.engine.recorder import record
from offpac.errors import as_count
from offpac.formats.writers import label_column
from offpac.mdp.builder import MAX_OUTCOMES
from offpac.mdp.policies import as_policy
from offpac.numerics.random import as_seed
from offpac.sources.load import MDPSource, as_mdp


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
