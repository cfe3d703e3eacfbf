"""Figures, and the report that holds them.

A module such as `swept_setting.py` draws one kind of figure on one axes, with the helpers in
`style.py`. `choose_figures`, in `figures.py`, says which of them a report has, and `page.py` writes
their files and the HTML. A figure that only one study needs goes in `findings/`.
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
