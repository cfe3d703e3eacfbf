"""Sampling an MDP: the tables for it, and the draws."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array
from offpac.engine.layout import Run
from offpac.exact.graphs import first_states
from offpac.jit.intrinsics import any_lane, float_of, select
from offpac.jit.lane_arrays import entries
from offpac.mdp.model import once_per_model
from offpac.numerics.on_demand import compiled
from offpac.numerics.random import normal, split, uniform
from offpac.sources.mdp import MDP

_TILE = 4  # the running totals that are read at once, and so the padding after the last
_GUIDE_BITS = 8  # the leading bits of a draw, which mostly settle where an episode starts
_BELOW_GUIDE = np.uint64(64 - _GUIDE_BITS)
_STATE_BITS = 2**32 - 1  # known to fit these, a state finds its rows in one multiplication


@compiled
def _running_totals(probability: Array, offsets: Array, out: Array) -> None:
    for pair in range(len(offsets) - 1):
        total = 0.0
        for outcome in range(offsets[pair], offsets[pair + 1]):
            total += probability[outcome]
            out[outcome] = total


class OutcomeLists(NamedTuple):
    """Lists of outcomes to draw from, in the arrays that a model has for those of its pairs."""

    offsets: Array
    probability: Array
    next_state: Array
    reward: Array
    terminated: Array
    reward_sd: Array | None


def outcome_fields(lists: OutcomeLists | MDP) -> dict[str, ArrayLike]:
    """The fields of a `Run` that `draw_outcome` reads.

    An outcome is two words: the bits of its reward, and twice its next state plus its end flag.
    """
    count, is_random = len(lists.probability), bool((np.diff(lists.offsets) != 1).any())
    cumulative = np.full(count * is_random + _TILE, np.inf)
    outcomes = np.empty((count, 2), np.int64)
    if is_random:
        _running_totals(lists.probability, lists.offsets, cumulative)
        cumulative[lists.offsets[1:] - 1] = np.inf
    outcomes[:, 0], outcomes[:, 1] = lists.reward.view(np.int64), lists.next_state
    outcomes[:, 1] *= 2
    outcomes[:, 1] += lists.terminated
    return {
        "is_random": is_random,
        "is_noisy": lists.reward_sd is not None,
        "offsets": np.asarray(lists.offsets, np.int64),
        "cumulative": cumulative,
        "outcomes": outcomes,
        "reward_sd": np.empty(0) if lists.reward_sd is None else lists.reward_sd,
    }


@once_per_model
def sampling_fields(mdp: MDP) -> dict[str, ArrayLike]:
    """The fields of a `Run` that describe the model.

    An episode that would start in a state with no actions has no steps, so it is skipped.
    The guide has the start state for each equal slice of [0, 1), or -1 where there are several.
    """
    starts = first_states(mdp)
    shares = np.cumsum(mdp.start[starts]) / mdp.start[starts].sum()
    shares[-1], edges = np.inf, np.linspace(0, 1, 2**_GUIDE_BITS + 1)
    lowest, highest = shares.searchsorted(edges[:-1], "right"), shares.searchsorted(edges[1:])
    return outcome_fields(mdp) | {
        "has_starts": len(starts) > 1,
        "first_start": starts[0],
        "n_starts": len(starts),
        "start_states": starts.astype(np.int64),
        "start_cumulative": np.append(shares, np.zeros(_TILE)),
        "start_guide": np.where(lowest == highest, starts[lowest], -1).astype(np.int64),
    }


def search(cumulative: Array, first: int, count: int, draw: float) -> int:
    """The index that `draw` falls on among `count` running totals, the last being infinite."""
    while any_lane(count > _TILE + 1):
        half = count >> 1
        first += select(cumulative[first + max(half, 1) - 1] <= draw, half, 0)
        count -= half
    totals, index, highest = entries(cumulative, first, _TILE), first, -math.inf
    for k in range(_TILE):
        highest = max(totals[k], highest)  # so what follows the list counts for nothing
        index += int(highest <= draw)
    return index


def draw_state(run: Run, t: int) -> int:
    """The state of step t: where the last step led, or else the start of a new episode."""
    start, begins = run.first_start, run.episode_step == 0
    if run.has_starts and any_lane(begins):
        start = int(run.start_guide[int(split(run.start_key, t - 1) >> _BELOW_GUIDE)])
        if any_lane(begins & (start < 0)):
            index = search(run.start_cumulative, 0, run.n_starts, uniform(run.start_key, t - 1))
            start = int(run.start_states[index])
    return select(begins, start, run.state) & _STATE_BITS


def draw_outcome(run: Run, pair: int, t: int) -> tuple[float, int, bool]:
    """The reward, the next state and the end flag of step t, where pair = s A + a."""
    return outcome_at(run, draw_position(run, pair, t), t)


def draw_position(run: Run, pair: int, t: int) -> int:
    """Which of all the outcomes happens in step t."""
    index = pair
    if run.is_random:
        first, last = entries(run.offsets, pair, 2)
        index = search(run.cumulative, first, last - first, uniform(run.outcome_key, t))
    return index


def outcome_at(run: Run, index: int, t: int, may_be_noisy: bool = True) -> tuple[float, int, bool]:
    """An outcome's reward with the noise of step t, its next state and its end flag."""
    bits, word = entries(run.outcomes[index], 0, 2)
    reward = float_of(bits)
    if may_be_noisy and run.is_noisy:
        reward += run.reward_sd[index] * normal(run.noise_key, t)
    return reward, (word >> 1) & _STATE_BITS, word & 1 == 1
