"""Limits on the error of a policy's values, and on how much better another policy could be.

Whatever v is, a policy's true values differ from it by the total of the leads that it collects.
And no policy beats v + w if no action leads v + w. Each function here offers such limits, the
cheapest first, with inf in a state where its argument proves nothing.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from offpac.arrays import Array
from offpac.exact.graphs import greatest_in_each, mix_rows
from offpac.exact.leads import EPSILON, Leads, leads_of, rises_of, row_error
from offpac.exact.linear import Chains, Unsolved, chains_of
from offpac.exact.loops import leaving
from offpac.exact.options import STOP, Task
from offpac.exact.policy_iteration import GainingLoop, Optimum, optimise
from offpac.sources.mdp import MDP

_MARGIN = 1.001  # for the rounding of a bound itself
_FLAT = 1e-13  # of their size: neighbours this close in value are on one plateau


@np.errstate(all="ignore")
def by_costs(mdp: MDP, values: Array, need: Array, leads: Leads, weights: Array | None) -> Array:
    """(S,): a limit on the total of `need`, where each step is discounted or uses up some value.

    `need` is for each pair, or for each state under the policy `weights`, and so are the `leads`.
    """
    if mdp.discount < 1:
        return np.full(mdp.n_states, _MARGIN * need.max(initial=0) / (1 - mdp.discount))
    finite, needed = np.where(np.isfinite(values), values, 0.0), need > 0

    def limit(height: float) -> Array:
        """What is used up is `height` less the value, so no value may be above that."""
        used = height * mdp._ending - mdp.expected_reward
        used = used if weights is None else np.einsum("sa,sa->s", weights, used)
        used += leads.lead
        used -= 4 * leads.slack
        rate = _MARGIN * (need[needed] / np.abs(used[needed])).max(initial=0)
        return np.where((need <= rate * used).all() or not rate, rate * (height - finite), np.inf)

    # Where values are costs, a low height gives a third of the limit, if endings cost enough.
    size = np.abs(finite).max()
    high, low = 2 * size, 2 * finite.max(initial=0) + size / 16
    return np.fmin(limit(high), limit(low)) if low < size else limit(high)


def reward_sizes(mdp: MDP) -> Array:
    """(S, A): the mean reward, counted without its sign."""
    if not mdp.reward.min() < 0 < mdp.reward.max():
        return np.abs(mdp.expected_reward)
    return mdp._sum_by_pair(mdp.probability * np.abs(mdp.reward))


def elimination_error(mdp: MDP, policy: Array) -> float:
    """The relative error of an elimination: a few roundings for each state and outcome."""
    outcomes = np.diff(mdp.offsets)[policy.ravel() > 0].sum()
    return EPSILON * float(400 + 8 * mdp.n_states + outcomes) + 2 * row_error(mdp)


def by_totals(chains: Chains, policy: Array, miss: Array, size: Array, relative: float) -> Array:
    """(S,): the total of each state's `miss`, or `relative` times that of `size` if that is less.

    The second limit is for an elimination, and holds unless episodes are so long that the chances
    which underflowed in it could matter.
    """
    if not np.isfinite([miss, size]).all():
        return np.full(len(miss), np.inf)
    moving = 1.0 * ~chains.trapped(policy)[1] if chains.discount == 1 else np.ones(len(miss))
    try:
        missed, sizes, steps = chains.values(policy, miss * moving, size * moving, moving)
    except Unsolved:
        return np.full(len(miss), np.inf)
    with np.errstate(all="ignore"):
        underflow = np.where(sizes > 0, 1e-300 * steps * (1 + sizes), 0.0)
        return np.asarray(np.fmin(1.1 * missed, relative * sizes) + underflow)


def headroom(task: Task, found: Optimum, leads: Leads, errors: Array) -> Iterator[Array]:
    """Limits (S,) on how far the task's optimal values lie above those that were `found`.

    `errors` limits their distance from the true values of the choices that were found.
    """
    mdp, values = task.mdp, found.values.x
    need = np.where(task.allowed, leads.lead + leads.slack, -np.inf)
    room = by_costs(mdp, values, need, leads, None)
    yield np.where(_beats_stopping(task, values, room), room, np.inf)

    # If every other option is behind by more than the errors, the choices are the best.
    need.ravel()[found.pair[found.pair != STOP]] = -np.inf
    doubt = _MARGIN * (errors[:, None] + chains_of(mdp).look_ahead(errors))
    clear = (need <= -doubt).all() and _beats_stopping(task, values, -errors * (found.pair != STOP))
    yield np.where(clear, errors, np.inf)
    yield _by_second_problem(task, values)


def _beats_stopping(task: Task, values: Array, change: Array) -> bool:
    return bool((~np.isfinite(values) | (change >= task.rest - values)).all())


def _plateaus(task: Task, values: Array) -> Array:
    """(S,): labels that join neighbours of nearly equal value, at discount 1."""
    size = task.mdp.n_states
    if task.mdp.discount < 1:
        return np.arange(size)
    source, target = mix_rows(task.mdp._continuation, 1.0 * task.mdp.mask).nonzero()
    flat = np.abs(values[source] - values[target]) <= _FLAT * np.abs(values[source])
    flat &= np.isfinite(values[source])
    links = sparse.coo_array((np.ones(flat.sum()), (source[flat], target[flat])), (size, size))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def _by_second_problem(task: Task, values: Array) -> Array:
    """w, as the optimum of the problem whose rewards are the leads and a little more.

    On a plateau a policy could collect rounding for ever, so each is first raised to its highest
    value and merged into one state. The result is checked against the model as it is.
    """
    mdp, label, failed = task.mdp, _plateaus(task, values), np.full(len(values), np.inf)
    level = np.nan_to_num(greatest_in_each(label, values), neginf=0.0)
    leads = leads_of(mdp, level)
    moves = leaving(mdp, label) | (mdp._ending > 0) | (mdp.discount < 1)
    close = task.allowed & moves & (leads.lead >= -1e-6 * np.abs(level).max())
    second = Task(mdp, close, np.where(np.isfinite(values), task.rest - level, 0.0), label)
    options = second.options
    if not np.bincount(options.owner, minlength=options.n_states).all():
        return failed
    extra = 1e-20 * np.abs(level)[options.pair // mdp.n_actions] / options.tries
    paid = (leads.lead + 2 * leads.slack).ravel()[options.pair] + extra
    try:
        options = replace(options, reward=np.where(options.pair == STOP, options.reward, paid))
        above = optimise(options, careful=True).values.x[label]
    except (GainingLoop, Unsolved):
        return failed
    above = np.maximum(above, greatest_in_each(label, second.rest))
    left = leads.plus(rises_of(mdp, above))
    holds = (left.lead + left.slack <= 0)[task.allowed].all()
    return np.asarray(np.maximum(level - values + above, 0)) if holds else failed
