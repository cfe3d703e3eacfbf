"""Features as users give them: a file or a labelled table, or whatever `as_features` takes."""

import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, brief
from offpac.formats.text import require_file
from offpac.mdp.features import Features, FeatureSource, as_features
from offpac.mdp.labelled_arrays import as_pandas, by_label, is_labelled

if TYPE_CHECKING:
    import pandas as pd

Labels: TypeAlias = Callable[[], Iterable[Sequence[object]]]  # of the states, and of the actions
_SUFFIXES = ".npy", ".npz"


def load_features(
    source: FeatureSource, what: str, mask: Array, labels: Labels, grid: tuple[str, ...] | None
) -> Features:
    """Checked features for the problem that has this mask, these labels and this map."""
    if isinstance(source, Path) or (isinstance(source, str) and source.lower().endswith(_SUFFIXES)):
        source = _read(Path(source).expanduser(), what)
    if is_labelled(source) and len(source.shape) == 2:
        source = _in_order(as_pandas(source), what, *labels())
    return as_features(source, what, mask, grid)


def _read(path: Path, what: str) -> FeatureSource:
    require_file(path)
    try:
        if path.suffix.lower() == ".npz":
            return sparse.csr_array(sparse.load_npz(path).tocoo())  # which checks its indices
        return np.asarray(np.load(path, allow_pickle=False))
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{what}: {path} must be a .npy from numpy.save, or a .npz from scipy.sparse.save_npz."
        ) from None


def _in_order(
    frame: "pd.DataFrame", what: str, states: Sequence[object], actions: Sequence[object]
) -> FeatureSource:
    """(S, A, d) if its rows name a state and an action, with NaN for pairs left out, or (S, d)."""
    import pandas as pd

    if frame.empty:
        raise InputError(f"{what} is an empty table.")
    flat = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    headings = {str(heading).strip().lower(): heading for heading in flat.columns}
    if not headings.keys() >= {"state", "action"}:
        return by_label(what, frame, state=states, column=list(frame.columns))
    flat = flat.set_index([headings["state"], headings["action"]])
    for pair in flat.index[flat.index.duplicated()][:1]:
        raise InputError(f"{what} has two rows for the state and action {brief(pair)}.")
    row_numbers = pd.Series(range(len(flat)), flat.index).unstack(fill_value=-1)
    places = np.asarray(by_label(what, row_numbers, -1, state=states, action=actions), int)
    cells = flat.drop(columns="Unnamed: 0", errors="ignore").astype(object)
    rows = as_floats(what, cells.where(cells.notna(), np.nan))
    return np.pad(rows, ((0, 1), (0, 0)), constant_values=np.nan)[places]  # -1 is the added row
