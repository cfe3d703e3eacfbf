"""Gridworlds from a text map."""

import numpy as np

from offpac.arrays import Array
from offpac.errors import as_number
from offpac.mdp.builder import Outcomes, build_mdp, check_size
from offpac.mdp.model import Model

STEPS = {"U": (-1, 0), "R": (0, 1), "D": (1, 0), "L": (0, -1)}
_FOUR_ROOMS = """
#############
#S....#.....#
#.....#.....#
#...........#
#.....#.....#
#.....#.....#
##.####.....#
#.....###.###
#.....#.....#
#.....#.....#
#...........#
#.....#....G#
#############
"""


def _picture(rows: tuple[str, ...]) -> Array:
    return np.array(rows).view("U1").reshape(len(rows), -1)


def cells_of(rows: tuple[str, ...]) -> Array:
    """(S, 2): the row and column of each state."""
    return np.argwhere(_picture(rows) != "#")


def gridworld(
    rows: tuple[str, ...], slip: float, step: float, goal: float, hole: float, discount: float
) -> Model:
    """The model of a map's rows, in which S is a start, G a goal, H a hole and # a wall."""
    slip = as_number("slip", slip, 0, 1)
    step = as_number("step", step)
    goal, hole = as_number("goal", goal), as_number("hole", hole)
    picture = _picture(rows)
    row, column = np.nonzero(picture != "#")
    check_size(len(row), 4, 12 * len(row))
    marks = picture[row, column]
    ends, pay = np.isin(marks, ["G", "H"]), step + goal * (marks == "G") + hole * (marks == "H")
    index = np.full(np.add(picture.shape, 2), -1, np.int32)  # with a wall all round
    index[row + 1, column + 1] = states = np.arange(len(row), dtype=np.int32)
    beside = np.column_stack([index[row + 1 + r, column + 1 + c] for r, c in STEPS.values()])
    beside = np.where(beside < 0, states[:, None], beside)[~ends]
    turns, chances = ([0, 1, 3], [1 - slip, slip / 2, slip / 2]) if slip else ([0], [1.0])
    following = beside[:, (np.arange(4)[:, None] + turns) % 4].ravel()
    pair = (4 * states[~ends, None] + np.arange(4, dtype=np.int32)).repeat(len(turns))
    probability = np.tile(chances, len(pair) // len(turns))
    starts = marks == "S"
    return build_mdp(
        [f"r{r}c{c}" for r, c in zip(row.tolist(), column.tolist(), strict=True)],
        ["up", "right", "down", "left"],
        Outcomes(pair, probability, following, pay[following], ends[following]),
        discount=discount,
        start=starts / starts.sum() if starts.any() else None,
        grid=rows,
        moves="".join(STEPS),
    )


def four_rooms(slip: float = 0.0, step: float = 0.0, *, discount: float = 0.99) -> Model:
    """Four rooms joined by doorways (Sutton, Precup and Singh 1999), from corner to corner."""
    return gridworld(tuple(_FOUR_ROOMS.split()), slip, step, 1.0, -1.0, discount)
