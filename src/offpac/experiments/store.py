"""Saved work: a file for each block of seeds, either finished or part of the way."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from offpac.errors import warn
from offpac.mdp.npz import load_arrays
from offpac.mdp.writing import write_npz
from offpac.numerics.arrays import Array, checksum

NAME = "checkpoints"
FORMAT_VERSION = 1
_MARK = "README.txt"
_NOTICE = "offpac resumes and extends a sweep from these files. The results do not need them.\n"
_FILE = re.compile(r"([0-9a-f]{24})-[0-9a-f]{8}\.(done|part)\.npz")


def is_claimed(folder: Path) -> bool:
    """Whether a run of offpac has begun in this folder."""
    mark = folder / NAME / _MARK
    return mark.is_file() and mark.read_bytes() == _NOTICE.encode()


def _seal(key: str, arrays: Mapping[str, Array]) -> Array:
    content = (item for name in sorted(arrays) for item in (name, arrays[name]))
    return np.array(checksum(FORMAT_VERSION, key, *content))


class Store:
    """Files are named after their cell's key, so other settings can never pick them up."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / NAME
        self._found: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path in sorted(self.folder.glob("*.npz")):
            if match := _FILE.fullmatch(path.name):
                self._found[match[1], match[2]].append(path)

    def claim(self) -> None:
        """Call it under the folder's lock. It clears away what a killed run left half written."""
        self.folder.mkdir(exist_ok=True)
        if not is_claimed(self.folder.parent):
            (self.folder / _MARK).write_bytes(_NOTICE.encode())
        for path in [*self.folder.glob(".*.partial"), *self.folder.parent.glob(".*.partial")]:
            path.unlink()

    def load(self, key: str, finished: bool) -> Iterator[dict[str, Array]]:
        """The blocks that earlier runs saved. A damaged one is reported and passed over."""
        for path in self._found.get((key, "done" if finished else "part"), ()):
            try:
                arrays = load_arrays(path)
                whole = arrays.pop("seal") == _seal(key, arrays)
            except Exception:  # damage can surface as nearly any error of zipfile or NumPy
                whole = False
            if whole:
                yield arrays
            else:
                warn(f"{path} is damaged, so its work will be redone.")
                path.unlink(missing_ok=True)

    def save(self, key: str, arrays: Mapping[str, Array], finished: bool) -> None:
        stem = f"{key}-{checksum(arrays['seeds'])[:8]}"
        partial = self.folder / f"{stem}.part.npz"
        path = self.folder / f"{stem}.done.npz" if finished else partial
        write_npz({**arrays, "seal": _seal(key, arrays)}, path)
        if finished:
            partial.unlink(missing_ok=True)

    def tidy(self, keys: Collection[str], drop_others: bool) -> None:
        """Once these cells are finished, remove their partial work, and perhaps other cells'."""
        for (key, kind), paths in self._found.items():
            if kind == "part" if key in keys else drop_others:
                for path in paths:
                    path.unlink(missing_ok=True)
