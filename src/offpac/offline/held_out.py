"""Estimating policies' returns from rows of a log that they were not learned from."""

import numpy as np

from offpac.algorithms.algorithm import Algorithm
from offpac.arrays import Array, average
from offpac.exact.evaluation import policy_values
from offpac.exact.linear import chains_of
from offpac.formats.logs.transitions import Transitions, counted_model
from offpac.mdp.model import MDP
from offpac.offline.estimate import Estimate
from offpac.offline.replay import replay_until_settled

_LEAST_EPISODES = 25  # with fewer, single rows are held out


def logged_policy(log: Transitions) -> Array:
    """How often the log took each action in each state."""
    visits = log.total()
    return np.asarray(visits / np.maximum(visits.sum(1, keepdims=True), 1))


def estimate_returns(
    log: Transitions, mdp: MDP, algorithm: Algorithm, share: float, seed: int
) -> tuple[dict[str, Estimate], str]:
    """Estimates for the "learned" and the "logged" policy, and what they rest on."""
    unit, kind = np.arange(len(log)), "rows"
    if log.episode is not None:
        episode = np.unique(log.episode, return_inverse=True)[1]
        if episode.max() + 1 >= _LEAST_EPISODES:
            unit, kind = episode, "episodes"
        del episode
    count = int(unit.max()) + 1
    kept = round(share * count)
    if not 0 < kept < count:
        return {}, f"There is no held-out estimate, since a share of {share:g} splits off no rows."
    held = (np.random.default_rng([seed, 4]).permutation(count) < kept)[unit]
    del unit
    training, logged = log.take(~held), logged_policy(log)
    model = counted_model(training, mdp.discount, mdp.start)
    learned = replay_until_settled(training, model, algorithm, seed).policy
    learned = np.where(learned.any(1, keepdims=True), learned, logged)
    del training
    covered = log.total(held) > 0
    test = log.take(held | ~covered.ravel()[log.pair])
    model = counted_model(test, mdp.discount, mdp.start)
    basis = (
        f"A second policy was learned without {kept:,} of the {count:,} {kind}. It and the log's "
        "action frequencies were then evaluated in the model counted from those. This assumes that "
        "the state holds all that affected both the logged choices and their outcomes."
    )
    policies = {"learned": learned, "logged": logged}
    return {k: _estimate(test, model, policy, covered) for k, policy in policies.items()}, basis


def _estimate(log: Transitions, mdp: MDP, policy: Array, covered: Array) -> Estimate:
    """By the delta method, Var J = sum over pairs of (m pi)^2 Var(r + gamma v') / n."""
    values, q = policy_values(mdp, policy)
    with np.errstate(all="ignore"):  # at discount 1, a policy may loop for ever in this model
        weight = np.where(policy > 0, chains_of(mdp).visits(policy, mdp.start)[:, None] * policy, 0)
        ahead = np.where(log.terminated, 0.0, mdp.discount * values[log.next_state])
        squares, n = log.total((log.reward + ahead - q.ravel()[log.pair]) ** 2), log.total()
        pooled = np.nansum(squares) / np.maximum(n - 1, 0).sum()  # for pairs with a single row
        variance = np.where(n > 1, squares / (n - 1), pooled) / n
        return Estimate(
            float(average(mdp.start, values)),
            float(np.sqrt(average(weight**2, variance).sum())),
            float(weight[~covered].sum() / weight.sum()),
        )
