"""Figures, and the report that holds them.

A new figure takes up to three steps, and `sensitivity.py` is an example of each.

1. A module here, named for what it shows, has `draw_<name>(ax, ...)`, which draws on one axes with
   the helpers in `style.py`. If users may call it, add `plot_<name>` and list that in
   `offpac/__init__.pyi`.
2. To put it in reports, `figures.py` arranges the cells into panels, returns a `Section`, and
   yields it from `draw_figures`. `page.py` then writes the PNG, the PDF and the HTML.
3. Add its files, with any table that it saves, to `file_names` in
   `experiments/destination.py`, so that a clash with a user's file is found before the work.

A figure that only one study needs goes in that study's `findings`, in `experiments/studies/`.
"""

import contextlib
import os
import sys


def _import_matplotlib() -> None:
    """Matplotlib fails to import if MPLBACKEND names a backend that is not installed.

    Jupyter sets it for every program that it starts, in whichever environment. Our figures need
    no backend, so the variable is applied after the import, and only if it is valid.
    """
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = backend


if os.environ.get("MPLBACKEND") and "matplotlib" not in sys.modules:
    _import_matplotlib()
