"""The gains of many policies at once, for learning curves under the average reward.

Elimination leaves one state of each recurrent class, with the reward and the time of a trip from it
back to it. Their ratio is the class's gain, and any other state has a mixture of those. Nothing is
subtracted, so a class that is left once in 1e200 steps is still known to be transient. A policy
that floats cannot settle in that way goes to `long_run.py`, as does a model too large to eliminate.
"""

import numpy as np

from offpac.arrays import Array, average, checksum, uniform_policy
from offpac.exact.linear import chains_of
from offpac.exact.long_run import evaluate_average
from offpac.exact.solution import Solution
from offpac.sources.mdp import MDP

_LONGEST_TRIP = 1e280  # steps, up to which a chance that underflows changes no digit


def gains(mdp: MDP, policy: Array, *others: Array) -> list[Array]:
    """(..., S): the gain of policies (..., S, A), and the long-run mean of `others` (S, A).

    Those means are NaN for a policy that elimination does not settle.
    """
    policies = policy.reshape(-1, *mdp.mask.shape)
    paid = [average(policies, table) for table in (mdp.expected_reward, *others)]
    means = _by_elimination(mdp, policies, np.stack([np.ones_like(paid[0]), *paid], axis=1))
    left = np.flatnonzero(~np.isfinite(means[:, 0]).all(1))
    for n, solution in zip(left, _solutions(mdp, policies[left]), strict=True):
        means[n, 0] = solution.values
    return [mean.reshape(policy.shape[:-1]) for mean in means.swapaxes(0, 1)]


def _by_elimination(mdp: MDP, policies: Array, sides: Array) -> Array:
    chains = chains_of(mdp)
    if not chains.has_plan:
        return np.full_like(sides[:, 1:], np.nan)
    solved, doubtful, classes = chains.gains(policies, sides)
    if doubtful.any():  # an underflow may have closed a class, so count them with even chances
        even = chains.gains(uniform_policy(policies[doubtful] > 0), sides[doubtful, :1])
        doubtful[doubtful] = even.doubtful | (even.classes != classes[doubtful])
    solved[doubtful | ~(solved[:, 0].max(1) < _LONGEST_TRIP)] = np.nan
    return solved[:, 1:]


def biases(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    """The bias of policies (..., S, A), and the bias after each first action."""
    found = _solutions(mdp, policy.reshape(-1, *mdp.mask.shape))
    q = np.where(mdp.mask, np.reshape([each.q for each in found], policy.shape), 0.0)
    return np.reshape(np.array([each.bias for each in found]), policy.shape[:-1]), q


def _solutions(mdp: MDP, policies: Array) -> list[Solution]:
    """Each distinct policy is solved once. One that holds NaN gets NaN."""
    unknown, solved = np.full(mdp.mask.shape, np.nan), dict[str, Solution]()
    keys = list(map(checksum, policies))
    for key, policy in dict(zip(keys, policies, strict=True)).items():
        if np.isfinite(policy).all():
            solved[key] = evaluate_average(mdp, policy)
    lost = Solution(unknown[:, 0], unknown, unknown, np.nan, np.nan, unknown[:, 0])
    return [solved.get(key, lost) for key in keys]
