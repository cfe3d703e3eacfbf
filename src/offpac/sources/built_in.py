"""The built-in problems by name, and the two that load a file: a map, and ICU-Sepsis.

The first line of each one's docstring is what `offpac list` shows.
"""

from collections.abc import Callable
from importlib import util
from pathlib import Path

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.formats.npz import read_npz
from offpac.formats.text import read_text
from offpac.mdp import prediction_problems, problems
from offpac.mdp.grids import four_rooms, gridworld
from offpac.mdp.model import Model
from offpac.store.archives import load_arrays


def grid(
    map: str = "S../.H./..G",
    slip: float = 0.0,
    step: float = 0.0,
    goal: float = 1.0,
    hole: float = -1.0,
    *,
    discount: float = 0.99,
    encoding: str | None = None,
) -> Model:
    """A map, as a file or as rows split by "/": S start, G goal, H hole, # wall, . floor.

    A move goes to each side with probability slip / 2. Each pays `step`, and entering a goal or
    a hole adds `goal` or `hole` and ends the episode.
    """
    return gridworld(_read_map(str(map), encoding), slip, step, goal, hole, discount)


def _read_map(source: str, encoding: str | None) -> tuple[str, ...]:
    inline = "\n" in source or set(source) <= set("SGHF#./")
    name, text = (
        ("The map", source.replace("/", "\n"))
        if inline
        else (source, read_text(Path(source), encoding))
    )
    rows: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        row = "".join(line.split()).upper().replace("F", ".")
        strange = [cell for cell in row if cell not in "SGH#."]
        if strange:
            raise InputError(
                f"{name}, line {number}: a cell must be one of S G H # . not {strange[0]!r}."
            )
        if row and rows and len(row) != len(rows[0]):
            raise InputError(
                f"{name}, line {number}: it has {len(row)} cells, but the first row has "
                f"{len(rows[0])}. Spaces are not cells; write floor as '.'."
            )
        if row:
            rows.append(row)
    if not set("".join(rows)) & set("S."):
        raise InputError(f"{name} has no start or floor cell.")
    return tuple(rows)


def _sepsis_file() -> Path:
    """The data of ICU-Sepsis (Choudhary, Gupta and Thomas 2024), in its own package."""
    spec = util.find_spec("icu_sepsis")  # importing it would load several large libraries
    if spec is None or not spec.origin:
        raise InputError("icu-sepsis needs the `sepsis` extra: run pip install icu-sepsis.")
    return Path(spec.origin).parent / "envs" / "assets" / "dynamics.npz"


def icu_sepsis(*, discount: float = 1.0) -> Model:
    """A benchmark built from patient records, never for medical use. Needs the sepsis extra."""
    return read_npz(_sepsis_file(), discount)


def clinicians_policy() -> Array:
    return load_arrays(_sepsis_file(), lambda _: ["expert_policy"])["expert_policy"]


PROBLEMS: dict[str, Callable[..., Model]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        problems.chain,
        problems.aliased,
        problems.bernoulli_bandit,
        problems.gaussian_bandit,
        problems.maximisation_bias,
        problems.garnet,
        problems.riverswim,
        problems.deepsea,
        problems.wet_chicken,
        problems.access_control,
        prediction_problems.baird,
        prediction_problems.collision,
        prediction_problems.boyan,
        prediction_problems.two_circle,
        grid,
        four_rooms,
        icu_sepsis,
    )
}
