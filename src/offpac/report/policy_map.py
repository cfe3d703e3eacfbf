"""A grid's policy, drawn over its values."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.exact.evaluation import evaluate
from offpac.mdp.grids import STEPS, cells_of
from offpac.mdp.sense import Sense
from offpac.report.style import axes_or_new, styled
from offpac.sources.load import MDPSource, as_mdp


def draw_policy(
    ax: Axes, grid: tuple[str, ...], moves: str, policy: Array, values: Array, sense: Sense
) -> None:
    """Arrows have the length of their action's probability. Goals and holes show only a letter."""
    values, name = sense.shown(values), sense.word("value", "cost")
    row, column = np.array(cells_of(grid)).T
    marks = np.array([grid[r][c] for r, c in zip(row, column, strict=True)])
    floor = np.isin(marks, ["S", "."])
    picture = np.full((len(grid), len(grid[0])), np.nan)
    picture[row[floor], column[floor]] = values[floor]
    walls = np.array([[cell == "#" for cell in line] for line in grid])
    ax.imshow(walls, cmap="Greys", vmin=0, vmax=1.3)
    image = ax.imshow(picture, cmap=colormaps["viridis"])
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.04, 1)), label=name)
    ink = np.where(np.ma.filled(image.norm(values), 1) < 0.6, "white", "black")
    detailed = max(picture.shape) <= 60  # on a larger map, arrows are too small to see
    for action, move in enumerate(moves if detailed else ""):
        shown, (down, right) = floor & (policy[:, action] > 0.1), STEPS[move]
        length = 0.42 * policy[shown, action]
        if shown.any():
            ax.quiver(
                column[shown], row[shown], right * length, down * length, color=ink[shown],
                angles="xy", scale_units="xy", scale=1, units="xy", width=0.06, headlength=3.5,
                headaxislength=3.2,
            )  # fmt: skip
    size = min(10.0, 90 / max(picture.shape))
    for i in np.flatnonzero((marks != ".") & detailed):
        shift, colour = (0.28, ink[i]) if floor[i] else (0, "black")
        ax.text(
            column[i] - shift,
            row[i] - shift,
            marks[i],
            ha="center",
            va="center",
            color=colour,
            size=size,
        )
    ax.grid(False)
    ax.locator_params(integer=True)
    ax.set(xlabel="column", ylabel="row")


def plot_policy(mdp: MDPSource, policy: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a policy as arrows over its exact values, for a problem with a map.

    Parameters
    ----------
    mdp : MDP, or a source for `load_mdp`
        A grid, such as "four-rooms" or "gym:FrozenLake-v1".
    policy : array of shape (S, A)
        Anything that `evaluate` takes. An arrow's length is its action's probability.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, to style further or to save with `ax.figure.savefig`.

    Examples
    --------
    >>> import offpac
    >>> best = offpac.solve("four-rooms")
    >>> offpac.plot_policy("four-rooms", best.policy).get_xlabel()
    'column'
    """
    mdp = as_mdp(mdp)
    if mdp.grid is None:
        raise InputError(f"{mdp.name} is not a grid, so it has no picture.")
    exact = evaluate(mdp, policy)
    with styled():
        ax = axes_or_new(ax)
        draw_policy(ax, mdp.grid, mdp.moves, exact.policy, exact.values, mdp._sense)
    return ax
