"""Gridworlds from a text map."""

from pathlib import Path

from offpac.errors import InputError, as_number
from offpac.mdp.building import check_size, from_rows
from offpac.mdp.model import MDP
from offpac.mdp.text import read_text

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


def cells_of(rows: tuple[str, ...]) -> list[tuple[int, int]]:
    """The (row, column) of each state, in array order."""
    return [(r, c) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell != "#"]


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
    step, bonus = (
        as_number("step", step),
        {"G": as_number("goal", goal), "H": as_number("hole", hole)},
    )
    index = {cell: state for state, cell in enumerate(cells_of(rows))}
    check_size(len(index), 4, 12 * len(index))
    moves, outcomes = list(STEPS.values()), []
    for (r, c), state in index.items():
        for action in range(0 if rows[r][c] in bonus else 4):
            for turn, chance in ((0, 1 - slip), (1, slip / 2), (3, slip / 2))[: 3 if slip else 1]:
                down, right = moves[(action + turn) % 4]
                to = (r + down, c + right) if (r + down, c + right) in index else (r, c)
                mark = rows[to[0]][to[1]]
                outcomes.append(
                    (state, action, chance, index[to], step + bonus.get(mark, 0), mark in bonus)
                )
    starts = [f"r{r}c{c}" for r, c in index if rows[r][c] == "S"]
    return from_rows(
        [f"r{r}c{c}" for r, c in index],
        ["up", "right", "down", "left"],
        outcomes,
        discount=discount,
        start={label: 1 / len(starts) for label in starts} or None,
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
