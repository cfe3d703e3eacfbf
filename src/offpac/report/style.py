"""The look of every figure, and text that stays text."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from offpac.errors import printable

# Okabe and Ito's colour-blind-safe palette. Dashes tell the lines apart in grey as well.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#999933")
_DASHES = ("-", "-", "-", "--", "-.", "--", "-.", "--")
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or each drawing measures every tick to place the title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "text.usetex": False,
}
_NO_LAYOUT: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Data has no positive|constrained_layout"
        )
        yield


def line_style(index: int, count: int) -> dict[str, Any]:
    if count <= len(_COLOURS):
        return {"color": _COLOURS[index], "linestyle": _DASHES[index]}
    return {"color": matplotlib.colormaps["viridis"](0.9 * index / (count - 1))}


def literal(value: object, longest: int = 60) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    value = "none" if value is None else value
    text = printable(f"{value:.6g}" if isinstance(value, float) else value)
    if len(text) > longest:
        text = text[: longest // 2 - 1] + "…" + text[-(longest // 2) :]
    if text.startswith("_"):
        text = "\u200b" + text
    return text.replace("$", r"\$")


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.5, 3.6), layout="constrained")[1]


def panels(
    count: int, title: str = "", size: tuple[float, float] = (3.1, 2.6)
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, up to four in a row. It needs no display and no pyplot."""
    columns = count if count <= 4 else 3 if count in (5, 6, 9) else 4
    rows = -(-count // columns)
    width, height = (max(5.5, size[0] * columns), size[1] * rows + 0.7) if count > 1 else (5.8, 4.0)
    figure = Figure(figsize=(width, height), layout="constrained")
    if title:
        figure.suptitle(literal(title, 120))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend(ax: Axes) -> None:
    """One entry for each distinct label."""
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(entries.values(), entries)


def shared_legend(figure: Figure, title: str = "") -> None:
    """One legend under all the panels."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if 0 < len(entries) <= 26:
        room = int(figure.get_figwidth() * 12.5 // (max(map(len, entries)) + 7))
        figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=max(1, min(len(entries), room)),
            title=literal(title, 100) or None,
        )


def _settle(figure: Figure) -> None:
    """Lay it out once and for all. Left to itself, Matplotlib draws twice for each file."""
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            if axis.get_scale() == "log" and high > 1000 * low:
                axis.set_minor_locator(NullLocator())  # a blur, and most of the drawing time
    engine = figure.get_layout_engine()
    if engine is not None:
        engine.execute(figure)
        with matplotlib.rc_context(_NO_LAYOUT):
            figure.set_layout_engine(None)


def png_of(figure: Figure) -> bytes:
    _settle(figure)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write a PNG and a PDF, and return the PNG."""
    png = png_of(figure)
    stem.with_name(f"{stem.name}.png").write_bytes(png)
    figure.savefig(stem.with_name(f"{stem.name}.pdf"), metadata={"CreationDate": None})
    return png
