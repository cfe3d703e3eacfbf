"""Choosing the picture of a policy from its states' columns, and reducing the policy to its cells.

One ordered column gives a strip, and two columns give a map. Other states have no order that a
picture could honestly show, so the commonest are listed.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.errors import printable
from offpac.logs.reading.bins import StateColumn, state_columns
from offpac.mdp.grids import cells_of
from offpac.mdp.labels import Label, joined_label, label_parts
from offpac.mdp.numerals import numbers_in
from offpac.report.decision.record import MOST_COLOURS, Picture, PictureAxis, PolicyCells
from offpac.sources.mdp import MDP

Policies = Mapping[Literal["today", "proposed"], Array]

_STRIP, _MAP, _LIST = 120, 40, 12  # the most cells along an axis
_PARTS = 50  # the most of a label that are told apart
_ARROWS = {"U": "↑", "R": "→", "D": "↓", "L": "←"}


class _Scale(NamedTuple):
    """An axis, and each state's cell along it."""

    axis: PictureAxis
    cell: Array
    merged: bool


def shown_label(label: object, most: int = 120) -> str:
    """A label as text, shortened in the middle, since labels often differ only at their ends."""
    text = printable(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def shown_action(label: Label) -> str:
    """An action's label, or its parts."""
    return shown_label(" with ".join(label_parts(str(label))) or label, 60)


def shown_state(label: Label, most: int = 120) -> str:
    """A state's label, in which each part is shortened on its own, so that it still has them."""
    parts = label_parts(str(label))
    if not 1 < len(parts) <= _PARTS:
        return shown_label(label, most)
    return joined_label(shown_state(part, 40) for part in parts)


def _scale(name: str, column: StateColumn, most: int, *, ordered: bool) -> _Scale | None:
    """Neighbours share a cell if there are over `most`. None if that or `ordered` needs an order
    which the labels lack."""
    codes, distinct, edges = column
    keys = edges
    if keys is None:
        keys = distinct if distinct.dtype.kind == "i" else numbers_in(distinct.tolist())
    if keys is None and (ordered or len(distinct) > most):
        return None
    order = np.arange(len(distinct)) if keys is None else np.argsort(keys, kind="stable")
    width = _round_up(len(distinct) / most)
    if edges is None:
        ticks = [shown_label(label, 40) for label in distinct[order[::width]]]
    else:
        ticks = [f"{edge:,.10g}" if np.isfinite(edge) else "" for edge in edges[order[::width]]]
    axis = PictureAxis(
        name=shown_label(name, 60), ticks=ticks, edges=edges is not None or width > 1
    )
    return _Scale(axis, np.argsort(order)[codes] // width, width > 1)


def _round_up(least: float) -> int:
    """The first of 1, 2, 5, 10, 20, ... that is at least `least`."""
    rounds: list[int] = [n * 10**power for power in range(19) for n in (1, 2, 5)]
    return next(n for n in rounds if n >= least)


def _action_groups(actions: Sequence[Label], use: Array) -> tuple[list[str], Array, bool]:
    """The legend, an (A, colours) table of which action has which, and whether they are amounts."""
    used = np.flatnonzero(use > 0)
    graded = len(used) > MOST_COLOURS and isinstance(actions[0], int)
    if graded:
        groups = np.array_split(used[np.argsort(np.array(actions)[used])], MOST_COLOURS)
        names = [" to ".join(dict.fromkeys(str(actions[a]) for a in g[[0, -1]])) for g in groups]
    else:
        ranked = used[np.argsort(-use[used], kind="stable")]
        groups = np.split(ranked, np.arange(1, min(len(used), MOST_COLOURS)))
        names = [
            shown_action(actions[g[0]]) if len(g) == 1 else f"{len(g):,} other actions"
            for g in groups
        ]
    member = np.zeros((len(actions), len(groups)))
    for colour, group in enumerate(groups):
        member[group, colour] = 1
    return names, member, graded


def _neighbours_agree(policy: Array, labels: Sequence[Label]) -> bool:
    """Whether states with adjacent numbers act more alike than any two do. If not, the numbers
    are mere names, and merging neighbours would show nothing."""
    in_order = policy[np.argsort(labels)]
    adjacent = ((in_order[1:] - in_order[:-1]) ** 2).sum(1).mean()
    return bool(adjacent <= policy.var(0).sum())  # which is half the mean for any two


def _shares(policy: Array, cell: Array, size: int, weight: Array) -> list[list[float]]:
    """Each cell's mean policy, which is all 0 for a cell with no state."""
    sums = np.stack([np.bincount(cell, weight * column, size) for column in policy.T], axis=1)
    shares: list[list[float]] = (
        (sums / np.maximum(sums.sum(1, keepdims=True), 1e-300)).round(3).tolist()
    )
    return shares


def _grid_scales(mdp: MDP, live: Array) -> tuple[_Scale, _Scale]:
    assert mdp.grid is not None
    row, column = cells_of(mdp.grid)[live].T
    scales = []
    for name, place, size in (("column", column, len(mdp.grid[0])), ("row", row, len(mdp.grid))):
        width = _round_up(size / _MAP)
        axis = PictureAxis(
            name=name, ticks=[str(i) for i in range(0, size, width)], edges=width > 1
        )
        scales.append(_Scale(axis, place // width, width > 1))
    return scales[0], scales[1]


def _scales(
    labels: Sequence[Label], columns: Sequence[str], policy: Array
) -> tuple[_Scale | None, _Scale | None]:
    """The x and the y of a map, the x of a strip, or neither."""
    parts = state_columns(labels)
    if len(parts) > 2:
        return None, None
    if len(parts) == 2:
        names = columns if len(columns) == 2 else ("first part of the state", "second part")
        x, y = (_scale(n, part, _MAP, ordered=False) for n, part in zip(names, parts, strict=True))
        return (x, y) if x and y else (None, None)
    x = _scale(columns[0] if len(columns) == 1 else "state", parts[0], _STRIP, ordered=True)
    numbered = x is not None and x.merged and isinstance(labels[0], int)
    if len(labels) == 1 or (numbered and not _neighbours_agree(policy, labels)):
        return None, None
    return x, None


def picture_of(
    mdp: MDP,
    policies: Policies,
    live: Array,
    frequency: Array,
    rows: Array | None,
    columns: Sequence[str],
) -> Picture:
    """The picture that suits the states.

    Parameters
    ----------
    mdp : MDP
        The model, for its labels and its grid.
    policies : mapping
        Arrays of shape (S, A), in the order of drawing.
    live : ndarray
        The indices of the states in which there is something to decide.
    frequency : ndarray of shape (S,)
        How common each state is.
    rows : ndarray of shape (S,) or None
        A log's rows in each state. They weight the states that share a cell.
    columns : sequence of str
        The names of the state's columns, if known.
    """
    tables = {name: policy[live] for name, policy in policies.items()}
    use = np.sum([table.sum(0) for table in tables.values()], axis=0)
    actions, member, graded = _action_groups(mdp.actions, use)
    weight = np.ones(len(live)) if rows is None else np.maximum(rows[live], 1e-9)
    labels = [mdp.states[state] for state in live.tolist()]
    x, y = _grid_scales(mdp, live) if mdp.grid else _scales(labels, columns, tables["proposed"])
    kind: Literal["strip", "map", "grid", "list"] = "grid" if mdp.grid else "map" if y else "strip"
    if x is None:
        kind, y = "list", _commonest(labels, frequency[live])
    across, down = (len(scale.axis.ticks) if scale else 1 for scale in (x, y))
    cell = np.asarray((x.cell if x else 0) + across * (y.cell if y else 0))
    size, merged = across * down, any(scale.merged for scale in (x, y) if scale)
    if kind == "list":
        weight = np.maximum(frequency[live], 1e-12)
    arrows = marks = ""
    if mdp.grid and not merged:
        arrows = "".join(_ARROWS[mdp.moves[action]] for action in member.argmax(0))
        marks = "".join(mdp.grid)
    return Picture(
        kind=kind,
        x=x.axis if x else None,
        y=y.axis if y else None,
        actions=actions,
        layers=[
            PolicyCells(policy=name, shares=_shares(table @ member, cell, size, weight))
            for name, table in tables.items()
        ],
        rows=None if rows is None else np.bincount(cell, rows[live], size).astype(int).tolist(),
        merged=merged,
        graded=graded,
        arrows=arrows,
        marks=marks,
    )


def _commonest(labels: Sequence[Label], frequency: Array) -> _Scale:
    """A cell for each of the commonest states, and one for all the others."""
    merged = len(labels) > _LIST + 1
    first = np.argsort(-frequency, kind="stable")[:_LIST] if merged else np.arange(len(labels))
    cell = np.full(len(labels), len(first))
    cell[first] = np.arange(len(first))
    ticks = [shown_state(labels[state], 60) for state in first]
    if merged:
        ticks.append(f"the other {len(labels) - _LIST:,}")
    return _Scale(PictureAxis(name="state", ticks=ticks), cell, merged)
