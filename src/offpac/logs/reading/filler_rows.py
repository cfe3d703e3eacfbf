"""Rows of a log that are not steps: padding after an episode's end, and environments' resets."""

from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import warn
from offpac.formats.tables.column_names import simplify
from offpac.formats.tables.sheet import Sheet

_MOST_ENVIRONMENTS = 1024  # whose rows may take turns in a file


def find_padding(
    table: Sheet, order: Array, episode: Array, ended: Array, has_resets: bool
) -> Array:
    """Whether each row, in `order`, only fills out an episode that has already ended.

    One id may also hold several episodes, as an asset's does. So rows are padding only if every
    row past an end is itself flagged, and pays nothing or repeats the row before it.
    """
    none, flagged = np.zeros(len(order), bool), ended[order]
    continues = np.append(False, episode[1:] == episode[:-1])
    if "episode" not in table or flagged.all() or not (continues[1:] & flagged[:-1]).any():
        return none
    ends_before = np.cumsum(flagged) - flagged
    past = ends_before > np.maximum.accumulate(np.where(continues, 0, ends_before))
    action = table.labels("action", may_be_blank=True)[0][order]
    acting = np.flatnonzero(past & (action >= 0))  # a closing row has no action
    if not len(acting):
        return none
    state = table.texts("state")[0][order]
    reward = np.nan_to_num(table.numbers("reward" if "reward" in table else "cost", True))[order]
    repeats = [(column[acting] == column[acting - 1]).all() for column in (state, action, reward)]
    place = f"{table.where(order[acting[0]])}: {len(acting):,} row(s) follow their episode's end"
    if flagged[acting].all() and (all(repeats) or not reward[acting].any()):
        warn(f"{place}. They are left out as padding. If they are episodes, give each its own id.")
        return np.asarray(past)
    title = simplify(table.titles["episode"])
    is_doubtful = "episode" in title or "traj" in title or not reward[acting].any()
    if flagged[acting].all() or (is_doubtful and not has_resets):
        warn(
            f"{place}, and are read as new episodes. If they are padding, remove them. If they "
            "are a vector environment's resets, use --option autoreset=true."
        )
    return none


class Steps(NamedTuple):
    """A log's columns in file order. `following` is None if the log gives no next state."""

    state: Array
    action: Array
    reward: Array
    following: Array | None
    terminated: Array
    ended: Array


def find_resets(steps: Steps, order: Array) -> Array:
    """The rows in which a vector environment may have reset itself, rather than stepped.

    Such a row comes after an end, starts from the final state, pays 0 and has no flag.
    """
    ends, after = _after_ends(steps, order)
    return np.asarray(after[_are_resets(steps, ends, after)])


def _are_resets(steps: Steps, ends: Array, after: Array) -> Array:
    fitting = (np.nan_to_num(steps.reward[after]) == 0) & ~steps.ended[after]
    if steps.following is not None:
        fitting &= steps.state[after] == steps.following[ends]
    return np.asarray(fitting)


def _after_ends(steps: Steps, order: Array) -> tuple[Array, Array]:
    """The rows that end an episode, and the next row from the same environment."""
    state, following = steps.state, steps.following

    def is_chain(rows: Array, later: Array) -> bool:
        going = ~steps.ended[rows]
        assert following is not None
        return bool(going.any() and (following[rows] == state[later])[going].mean() >= 0.99)

    if following is not None:
        for stride in range(1, min(_MOST_ENVIRONMENTS, len(state) // 2) + 1):
            rows = np.arange(min(len(state) - stride, 2000))
            if is_chain(rows, rows + stride):
                if stride == 1:
                    break
                ends = np.flatnonzero(steps.ended[:-stride])
                return ends, ends + stride
    places = np.flatnonzero(steps.ended[order[:-1]])
    return order[places], order[places + 1]


def warn_of_resets(table: Sheet, steps: Steps, order: Array) -> None:
    """Point out the traces that a reset leaves in a log, which chance seldom leaves."""
    if steps.following is None or steps.ended.all() or not steps.ended.any():
        return
    state, following = steps.state, steps.following
    ends, after = _after_ends(steps, order)
    if not len(ends):
        return
    first = state[order[0]]
    resets = after[_are_resets(steps, ends, after)]
    if len(resets) >= 0.9 * len(ends) and (state[resets] != first).any():
        if (len(resets) >= 3 or (following[resets] == first).all()) and _are_new(steps, resets):
            warn(
                f"{table.where(resets[0])}: after an episode's end, this row goes on from the "
                f"final state and pays 0, as do {len(resets) - 1:,} others. A vector environment "
                "logs such a row when it resets. Leave them out with --option autoreset=true, or "
                "keep them with autoreset=false."
            )
        return
    cut = ~steps.terminated[ends]
    restarted = (following[ends[cut]] == first) & (state[after[cut]] == first)
    if cut.sum() >= 3 and restarted.all() and _are_new(steps, ends[cut]):
        warn(
            f"{table.where(ends[cut][0])}: every truncated row leads to the start state. A vector "
            "environment that resets in the same step returns that in place of the final state. "
            "Log the final state instead, or if the rows are right, use --option autoreset=false."
        )
    again = steps.ended[after]
    idle = (steps.reward[after] == 0) & (state[after] == following[ends]) & (state[after] != first)
    if "episode" not in table and again.any() and idle[again].all():
        warn(
            f"{table.where(after[again][0])}: {again.sum():,} row(s) go on from an episode's end, "
            "pay 0 and end again. They are read as episodes. If they are padding, remove them, or "
            "name the episodes with --column episode=NAME."
        )


def _are_new(steps: Steps, rows: Array) -> bool:
    """Whether any of these rows makes a move that no other row makes."""
    assert steps.following is not None
    size = int(max(steps.state.max(), steps.following.max())) + 2
    moves = (steps.action.astype(np.int64) * size + steps.state) * size + steps.following
    return not np.isin(moves[rows], np.delete(moves, rows)).all()
