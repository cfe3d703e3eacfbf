"""Gridworlds from a text map."""

from pathlib import Path

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, as_number
from offpac.formats.text import read_text
from offpac.mdp.builder import Outcomes, build_mdp, check_size
from offpac.mdp.model import MDP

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


def grid(
    map: str = "S../.H./..G",
    slip: float = 0.0,
    step: float = 0.0,
    goal: float = 1.0,
    hole: float = -1.0,
    *,
    discount: float = 0.99,
) -> MDP:
    """A map, as a file or as rows split by "/": S start, G goal, H hole, # wall, . floor.

    A move goes to each side with probability slip / 2. Each pays `step`, and entering a goal or
    a hole adds `goal` or `hole` and ends the episode.
    """
    rows, slip = _read_map(str(map)), as_number("slip", slip, 0, 1)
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


def four_rooms(slip: float = 0.0, step: float = 0.0, *, discount: float = 0.99) -> MDP:
    """Four rooms joined by doorways (Sutton, Precup and Singh 1999), from corner to corner."""
    return grid(_FOUR_ROOMS, slip, step, discount=discount)


def _read_map(source: str) -> tuple[str, ...]:
    inline = "\n" in source or set(source) <= set("SGHF#./")
    name, text = (
        ("The map", source.replace("/", "\n")) if inline else (source, read_text(Path(source)))
    )
    rows: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        row = "".join(line.split()).upper().replace("F", ".")
        if strange := [cell for cell in row if cell not in "SGH#."]:
            raise InputError(
                f"{name}, line {number}: a cell must be one of S G H # . not {strange[0]!r}."
            )
        if row and rows and len(row) != len(rows[0]):
            raise InputError(
                f"{name}, line {number}: it has {len(row)} cells, but the first row has "
                f"{len(rows[0])}. Spaces are not cells; write floor as '.'."
            )
        rows += [row] if row else []
    if not set("".join(rows)) & set("S."):
        raise InputError(f"{name} has no start or floor cell.")
    return tuple(rows)
