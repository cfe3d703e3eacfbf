"""`simulate`: the returns of a policy's episodes, each drawn from a stream of its own.

A return is the real discounted sum. It is followed until the discount has worn a reward's weight
down to 1e-12, since ending at random instead would keep the mean and change the spread.

The policy and the model make one chain, whose outcomes are drawn with one number a step. Under a
horizon either may change, so all the episodes go through one *stage* of unchanged periods, and
then through the next.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, average, read_only
from offpac.engine.layout import FIELDS
from offpac.engine.sampler import OutcomeLists, draw_position, outcome_at, outcome_fields
from offpac.errors import InputError, as_count
from offpac.exact.certificate import name_states
from offpac.exact.graphs import endless_classes, mix_rows, reachable
from offpac.exact.long_run import LongRun
from offpac.exact.solution import Solution
from offpac.jit.lane_struct import LaneStruct
from offpac.mdp.criterion import AVERAGE, HORIZON, TOTAL
from offpac.mdp.periods import final_values_of
from offpac.mdp.policies import as_policy, for_each_period
from offpac.mdp.policy_batches import as_batch, is_batch
from offpac.mdp.spans import in_period
from offpac.numerics.on_demand import compiled
from offpac.numerics.random import as_seed, seed_key, split
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP

USUAL_LENGTH = 1000
_NEGLIGIBLE = 1e-12
_MOST_EPISODES = 10_000_000
_MOST_STEPS = 10**10
_LONGEST_EPISODE = 10**8
_SLICE = 1_000_000  # steps, after which compiled code returns so that Ctrl-C is heard
_TOGETHER, _LONG = 8, 30_000  # episodes, and steps
_STAGE_WORK = 10_000  # setting up a stage takes as long as this many steps, and one an outcome


class EndlessError(InputError):
    """An episode can go on for ever with rewards, so it has no total."""


class Progress(NamedTuple):
    """The `work` so far in steps, the `share` of the job that it did, and the steps of the episode
    that is under way."""

    work: int
    share: float
    steps: int


class _Episodes(NamedTuple):
    """Where each episode stands. The kernel is passed it as a plain tuple."""

    outcome_key: Array
    noise_key: Array
    state: Array
    steps: Array
    time: Array  # infinite once it has ended
    weight: Array  # of its next reward
    total: Array


@compiled
def _advance(
    struct: LaneStruct, timing: Array, arrays: _Episodes, episode: int, until: float
) -> tuple[int, int]:
    """Take episodes up to a time, for one slice. Returns the first unfinished one, and the work.

    A few take their steps in turn, so that their waits for memory overlap. A long one goes on
    alone, so that little of the work is in unfinished ones. `timing` has each outcome's duration,
    and the discount over that.
    """
    (outcome_keys, noise_keys, states, steps, times, weights, totals), work = arrays, 0
    run, count = struct[0], len(states)
    while episode < count and work < _SLICE:
        last = min(episode + (_TOGETHER if steps[episode] < _LONG else 1), count)
        for each in range(np.uint64(episode), np.uint64(last)):
            if times[each] < until:
                run.outcome_key, run.noise_key = outcome_keys[each], noise_keys[each]
                index = draw_position(run, states[each], steps[each])
                reward, states[each], ended = outcome_at(run, index, steps[each])
                totals[each] += weights[each] * reward
                weights[each] *= timing[index, 1]
                times[each] = math.inf if ended else times[each] + timing[index, 0]
                steps[each], work = steps[each] + 1, work + 1
        while episode < count and times[episode] >= until:
            episode += 1
    return episode, work


def _chances(mdp: MDP, policy: Array) -> Array:
    """Each outcome's chance in its state."""
    return np.asarray(np.repeat(policy.ravel(), np.diff(mdp.offsets)) * mdp.probability)


def _chain(mdp: MDP, policy: Array, spent: Array) -> tuple[LaneStruct, Array]:
    """The kernel's tables, with a list of outcomes for each state. Entering a `spent` one ends."""
    chances = _chances(mdp, policy)
    kept = np.flatnonzero(chances)
    lists = OutcomeLists(
        offsets=read_only(np.searchsorted(kept, mdp.offsets[:: mdp.n_actions])),
        probability=read_only(chances[kept]),
        next_state=mdp.next_state[kept],
        reward=mdp.reward[kept],
        terminated=mdp.terminated[kept] | spent[mdp.next_state[kept]],
        reward_sd=None if mdp.reward_sd is None else mdp.reward_sd[kept],
    )
    struct = LaneStruct(FIELDS, groups=1, width=1)
    struct.fill(slice(0, 1), outcome_fields(lists))
    duration = np.ones(len(kept)) if mdp.duration is None else mdp.duration[kept]
    return struct, np.column_stack([duration, mdp.discount**duration])


def _spent_states(mdp: MDP, policy: Array) -> Array:
    """(S,): the states from which the policy is never paid again. A loop that pays is refused at
    discount 1, even if its rewards are 0 on average."""
    pays = (mdp.reward != 0) | (mdp.reward_sd is not None and mdp.reward_sd != 0)
    graph = mix_rows(mdp._continuation, policy)
    paying = average(policy, mdp._sum_by_pair(1.0 * pays)) > 0
    spent = ~reachable(graph.T, paying)
    if mdp.criterion is TOTAL:
        trapped = endless_classes(graph, average(policy, mdp._ending) > 0)[0]
        if (loop := trapped & ~spent & reachable(graph, mdp.start > 0)).any():
            raise EndlessError(
                "At discount 1 an episode of this policy may have no total: it can loop for ever, "
                f"with rewards, through the states {name_states(mdp, loop)}. Use a discount "
                "below 1."
            )
    return spent


def _uniform(keys: Array, stream: int) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray((split(keys, stream) >> np.uint64(11)) * 2.0**-53)


def _start(mdp: MDP, keys: Array, spent: Array) -> tuple[Array, Array]:
    """Each episode's first state, and the time of its first step."""
    totals = np.cumsum(mdp.start)
    state = np.searchsorted(totals / totals[-1], _uniform(keys, 3), "right")
    return state, np.where(spent[state], np.inf, 0.0)


def _settled_start(mdp: MDP, policy: Array, keys: Array) -> tuple[Array, Array]:
    """`_start`, at a moment long after the model's start, so that the mean rate is the gain.

    That moment falls within an outcome, with a chance in proportion to the time that is spent on
    it, and the first step waits for the rest. What the chances lack of 1 is runs that have ended.
    """
    steps = LongRun(mdp, policy).time_spent(mdp.start).clip(0)
    chances = steps[mdp._owners()] * _chances(mdp, policy)
    if mdp.duration is not None:
        chances *= mdp.duration
    drawn = np.searchsorted(np.cumsum(chances), _uniform(keys, 3), "right")
    outcome = drawn.clip(max=len(chances) - 1)
    wait = 0.0 if mdp.duration is None else _uniform(keys, 4) * mdp.duration[outcome]
    return mdp.next_state[outcome].astype(np.int64), np.where(drawn == outcome, wait, np.inf)


def _stages(mdp: MDP, policy: Array, end: float) -> Iterator[tuple[MDP, Array, float, float]]:
    """The model and the policy from one time until another, up to the `end`."""
    if mdp.criterion is not HORIZON:
        yield mdp, policy, 0.0, end
        return
    first, periods = 0, math.ceil(end)
    changes = set() if mdp.period is None else set(np.unique(mdp.period - [1, 0]).tolist())
    for t in range(1, periods + 1):
        if t == periods or t in changes or not np.array_equal(policy[t], policy[first]):
            yield in_period(mdp, first), policy[first], first, t
            first = t


def _last_time(mdp: MDP, length: int) -> float:
    """The time from which nothing counts."""
    if mdp.criterion is AVERAGE:
        return length
    decay = -math.log(mdp.discount) if mdp.discount else 1e300
    return min(-math.log(_NEGLIGIBLE) / decay if decay else math.inf, mdp.horizon or math.inf)


def draw_returns(
    mdp: MDP, policy: Array, count: int, seed: int, length: int, stop: Callable[[Progress], bool]
) -> Array:
    """The returns of a checked policy's first `count` episodes, or of those that are finished when
    `stop` says so."""
    keys = split(np.full(count, seed_key(seed)), np.arange(count))  # type: ignore[arg-type]
    is_open_ended = mdp.criterion not in (HORIZON, AVERAGE)
    spent = _spent_states(mdp, policy) if is_open_ended else mdp._absorbing
    is_average = mdp.criterion is AVERAGE
    state, time = _settled_start(mdp, policy, keys) if is_average else _start(mdp, keys, spent)
    with np.errstate(over="ignore"):
        streams = split(keys, 1), split(keys, 2)
    steps_taken = np.zeros(count, np.int64)
    own = _Episodes(*streams, state, steps_taken, time, np.ones(count), np.zeros(count))

    def returns(finished: int) -> Array:
        is_owed = np.isfinite(own.time) | mdp._absorbing[own.state]
        owed = mdp.discount ** (mdp.horizon or 0) * final_values_of(mdp)[own.state] * is_owed
        return np.asarray((own.total + owed)[:finished] / (length if is_average else 1))

    work, end = 0, _last_time(mdp, length)
    for model, table, since, until in _stages(mdp, policy, end):
        tables, episode = _chain(model, table, spent), 0
        work += (_STAGE_WORK + len(model.reward)) * (since > 0)
        while episode < count:
            episode, steps = _advance(*tables, tuple(own), episode, float(until))  # type: ignore[arg-type]
            work, share = work + steps, episode / count
            if mdp.horizon:
                share = (since + share * (until - since)) / math.ceil(end)
            if share < 1 and stop(Progress(work, share, int(own.steps[episode % count]))):
                return returns(episode if until >= end else 0)
    return returns(count)


def _refuse_too_much(progress: Progress) -> bool:
    if progress.steps > _LONGEST_EPISODE:
        raise InputError(
            f"An episode has passed the limit of {_LONGEST_EPISODE:,} steps. Use a lower discount, "
            "a horizon or a shorter length. `evaluate` gives the mean without simulating."
        )
    if progress.work > _MOST_STEPS * progress.share + 2 * _LONGEST_EPISODE:
        raise InputError(
            f"The first {progress.work:,} steps did only {progress.share:.2%} of these episodes, "
            f"so they would pass the limit of {_MOST_STEPS:,} steps. Ask for fewer episodes. "
            "`evaluate` gives the mean without simulating."
        )
    return False


def simulate(
    mdp: MDPSource,
    policy: ArrayLike | Solution,
    episodes: int = 10_000,
    seed: int = 0,
    *,
    length: int | None = None,
) -> Array:
    """Draw episodes of a policy, to see how widely its return varies.

    An episode's return is its discounted total, with the final value if there is a horizon. Under
    average reward it is the reward for each step, or unit of time, over a stretch of `length` long
    after the start. Either way, the mean of many tends to `evaluate`'s `expected_return`.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads.
    policy : array or Solution
        Anything that `evaluate` takes, or what it or `solve` returns.
    episodes : int
        How many to draw, up to 10 million. Asking for more does not change the first ones.
    seed : int
        The same seed gives the same returns.
    length : int, optional
        Under average reward, the steps or units of time that an episode covers: 1,000 by default.

    Returns
    -------
    ndarray of shape (episodes,)
        Each episode's return, in which costs are negative. A batch's axes come first.

    Raises
    ------
    InputError
        If at discount 1 the policy can loop for ever with rewards. Within seconds, too, if an
        episode passes 100 million steps, or the first ones show that all would pass 10 billion.

    Examples
    --------
    >>> import numpy as np
    >>> import offpac
    >>> mdp = offpac.load_mdp("bernoulli-bandit:[0.2,0.7]")
    >>> returns = offpac.simulate(mdp, offpac.solve(mdp))
    >>> np.quantile(returns, [0.05, 0.95]).tolist(), round(float(returns.mean()), 1)
    ([0.0, 1.0], 0.7)
    """
    mdp = as_mdp(mdp, any_criterion=True, durations=True)
    count, seed = as_count("episodes", episodes, 1, _MOST_EPISODES), as_seed(seed)
    if length is not None and mdp.criterion is not AVERAGE:
        raise InputError(
            f"length is for average reward, and {mdp.name} has {mdp._terms}. To stop after some "
            "periods, load it with a horizon."
        )
    length = as_count("length", USUAL_LENGTH if length is None else length)
    given = policy.policy if isinstance(policy, Solution) else policy
    if is_batch(given, mdp):
        tables = as_batch(given, mdp)
    else:
        tables = for_each_period(given, mdp) if mdp.horizon else as_policy(given, mdp.mask, mdp)
    returns = np.empty((*tables.shape[: -3 if mdp.horizon else -2], count))
    for which in np.ndindex(returns.shape[:-1]):
        returns[which] = draw_returns(mdp, tables[which], count, seed, length, _refuse_too_much)
    return returns
