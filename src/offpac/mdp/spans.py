"""Outcomes that change with time: which of them hold in each period.

`Model.period` gives each outcome its first and last period, counted from 1. A *span* is the
outcomes that one state and action have over one such range, and they sum to 1. The range (0, 0)
holds whenever the pair has no other. Each span is stored once, however many periods it lasts.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from offpac.arrays import Array, read_only
from offpac.errors import InputError
from offpac.mdp.model import Model, once_per_model

M = TypeVar("M", bound=Model)
MAX_PERIODS = 10_000_000
ONWARD = MAX_PERIODS + 1  # the last period of a range with no end
MOST_ENTRIES = 500_000_000  # of a table with a row for each period


class Spans(NamedTuple):
    """A model's spans, in the order of its outcomes: by pair, and then by period."""

    offsets: Array  # span i is the outcomes offsets[i]:offsets[i + 1]
    pair: Array
    first: Array
    last: Array
    keys: Array  # which increase, so that a pair and a period can be looked up
    usual: Array  # (S * A,): each pair's span with no period, or -1
    dated: Array  # the pairs that have a span with a period


def period_text(first: int, last: int) -> str:
    """A range as a table has it, in a form that no spreadsheet takes for a date."""
    if first == last:
        return str(first or "all")
    return f"{first}+" if last == ONWARD else f"{first} to {last}"


def checked_ranges(period: Array, count: int) -> Array:
    """A stored `Model.period`, for so many outcomes."""
    if period.shape != (count, 2) or period.dtype.kind not in "iu" or not period.any():
        raise InputError("its `period` must hold each outcome's first and last period.")
    first, last = period.T
    if not ((first >= 0) & (first <= last) & (last <= ONWARD) & ((first > 0) == (last > 0))).all():
        raise InputError("its `period` holds a range that is no range of periods from 1.")
    return period.astype(np.int32)


def _key(pair: Array, period: Array | int) -> Array:
    return np.asarray(pair.astype(np.int64) * (ONWARD + 1) + period)


def span_keys(pair: Array, period: Array | None) -> Array:
    """A number that the outcomes of one distribution share."""
    return pair if period is None else _key(pair, period[:, 0])


def numbered_spans(pair: Array, period: Array, place: Callable[[int], str]) -> tuple[Array, Array]:
    """Each outcome's span and each span's pair, for outcomes in any order."""
    first, last = period.T
    _, leader, span = np.unique(span_keys(pair, period), return_index=True, return_inverse=True)
    before, after = leader[:-1], leader[1:]
    meets = (pair[before] == pair[after]) & (last[before] >= first[after])
    differs = np.flatnonzero(last != last[leader][span])
    for one, other in ((before[meets], after[meets]), (leader[span[differs]], differs)):
        if len(one):
            raise InputError(
                f"{place(other[0])}: this overlaps its rows for {period_text(*period[one[0]])}. "
                "Give ranges that do not overlap, or leave the period of the usual rows blank."
            )
    return span, pair[leader]


@once_per_model
def spans_of(mdp: Model) -> Spans:
    assert mdp.period is not None
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))
    keys = span_keys(pair, mdp.period)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    pair, (first, last) = pair[starts], mdp.period[starts].T
    usual = np.full(mdp.mask.size, -1)
    usual[pair[first == 0]] = np.flatnonzero(first == 0)
    offsets = np.append(starts, len(keys))
    return Spans(offsets, pair, first, last, keys[starts], usual, np.unique(pair[first > 0]))


def spans_in(mdp: Model, period: int) -> Array:
    """(S * A,): each pair's span in a period counted from 0, or -1 if it is unavailable then."""
    spans = spans_of(mdp)
    latest = np.searchsorted(spans.keys, _key(spans.dated, period + 1), "right") - 1
    holds = (latest >= 0) & (spans.pair[latest] == spans.dated) & (spans.last[latest] > period)
    current = spans.usual.copy()
    current[spans.dated[holds]] = latest[holds]
    return current


def outcomes_in(mdp: Model, period: int) -> tuple[Array, Array]:
    """The positions of the outcomes that hold in a period from 0, and their `offsets` by pair."""
    bounds, current = spans_of(mdp).offsets, spans_in(mdp, period)
    counts = np.where(current < 0, 0, bounds[current + 1] - bounds[current])
    offsets = np.concatenate([[0], np.cumsum(counts)])
    return np.repeat(bounds[current] - offsets[:-1], counts) + np.arange(offsets[-1]), offsets


def in_period(mdp: M, period: int) -> M:
    """The ordinary model of one period, counted from 0. One with no `period` is itself.

    A state absorbs only if it does in every period. One with no action now counts as terminal.
    """
    if mdp.period is None:
        return mdp
    index, offsets = outcomes_in(mdp, period)
    now = replace(
        mdp,
        period=None,
        offsets=offsets,
        probability=mdp.probability[index],
        next_state=mdp.next_state[index],
        reward=mdp.reward[index],
        terminated=mdp.terminated[index],
        reward_sd=None if mdp.reward_sd is None else mdp.reward_sd[index],
    )
    vars(now).update(_absorbing=mdp._absorbing, terminal=mdp.terminal | ~now.mask.any(1))
    return now


@once_per_model
def spans_as_pairs(mdp: M) -> M:
    """An ordinary model whose pair i has span i's outcomes, for the sums over each span.

    Its states do not own those pairs. Its endings are those of `periods.onward_rows`.
    """
    bounds = spans_of(mdp).offsets
    width = -(-(len(bounds) - 1) // mdp.n_states)
    is_paid = mdp.final_values is not None and mdp._absorbing[mdp.next_state]
    return replace(
        mdp,
        period=None,
        final_values=None,
        actions=tuple(range(width)),
        offsets=np.pad(bounds, (0, width * mdp.n_states + 1 - len(bounds)), "edge"),
        terminated=np.where(is_paid, False, mdp.terminated),
    )


def require_room(mdp: Model, columns: int, what: str) -> None:
    if (mdp.horizon or 0) * mdp.n_states * columns > MOST_ENTRIES:
        raise InputError(
            f"{what} for {mdp.horizon:,} periods of {mdp.n_states:,} states is past the limit of "
            f"{MOST_ENTRIES:,} numbers."
        )


@once_per_model
def period_masks(mdp: Model) -> Array:
    """The available actions: (H, S, A) if they may change with the period, and otherwise (S, A)."""
    if mdp.period is None or (spans_of(mdp).usual[spans_of(mdp).dated] >= 0).all():
        return mdp.mask
    require_room(mdp, mdp.n_actions, "Whether each action is available")
    masks = np.stack([spans_in(mdp, t) >= 0 for t in range(mdp.horizon or 0)])
    masks = masks.reshape(-1, *mdp.mask.shape)
    return mdp.mask if (masks == mdp.mask).all() else read_only(masks)


def lapsed_cells(mdp: Model) -> Array:
    """(H, S): where a state has rows for other periods only. No episode is there then."""
    lapsed = ~period_masks(mdp).any(-1) & mdp.mask.any(1)
    return np.broadcast_to(lapsed, (mdp.horizon or 0, mdp.n_states))
