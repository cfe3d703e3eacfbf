"""Saved work: a file for each block of seeds, either finished or part of the way."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from offpac.arrays import Array, checksum
from offpac.errors import warn
from offpac.store.archives import load_arrays, write_npz
from offpac.store.files import atomic, make_folder

NAME = "checkpoints"
FORMAT_VERSION = 1
_MARK = "README.txt"
_NOTICE = "offpac resumes and extends a sweep from these files. The results do not need them.\n"
_FILE = re.compile(r"([0-9a-f]{24})-[0-9a-f]{8}\.(done|part)\.npz")
_HALF_WRITTEN = re.compile(rf"\.({_FILE.pattern}|{_MARK})\.\d+\.partial")


def _seal(key: str, arrays: Mapping[str, Array]) -> Array:
    content = (item for name in sorted(arrays) for item in (name, arrays[name]))
    return np.array(checksum(FORMAT_VERSION, key, *content))


class Checkpoints:
    """Files are named after their cell's key, so other settings can never pick them up.

    That name marks a file as ours, and each carries its own checksum.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder / NAME
        self._found: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._damaged: set[Path] = set()
        for path in sorted(self.folder.glob("*.npz")):
            match = _FILE.fullmatch(path.name)
            if match:
                self._found[match[1], match[2]].append(path)

    def keys(self) -> set[str]:
        """The cells that earlier runs saved work for."""
        return {key for key, _ in self._found}

    def claim(self) -> None:
        """Call it under the folder's lock. It clears away what a killed run left half written."""
        make_folder(self.folder)
        if not os.path.lexists(self.folder / _MARK):
            with atomic(self.folder / _MARK) as partial:
                partial.write_bytes(_NOTICE.encode())
        for path in self.folder.glob(".*.partial"):
            if _HALF_WRITTEN.fullmatch(path.name):
                path.unlink()

    def load(self, key: str, finished: bool) -> Iterator[dict[str, Array]]:
        """The blocks that earlier runs saved. A damaged one is reported and passed over."""
        for path in self._found.get((key, "done" if finished else "part"), ()):
            try:
                arrays = load_arrays(path)
                whole = arrays.pop("seal") == _seal(key, arrays)
            except MemoryError:
                raise
            except Exception:  # damage can surface as nearly any error of zipfile or NumPy
                whole = False
            if whole:
                yield arrays
            elif path not in self._damaged:
                warn(f"{path} is damaged, so its work will be redone.")
                self._damaged.add(path)

    def save(self, key: str, arrays: Mapping[str, Array], finished: bool) -> Path:
        """Work that finished within one leg does not wait for the disk, which could take longer."""
        return self._write(key, arrays, finished, not finished or (key, "part") in self._found)

    def _write(self, key: str, arrays: Mapping[str, Array], finished: bool, durable: bool) -> Path:
        stem = f"{key}-{checksum(arrays['seeds'])[:8]}"
        partial = self.folder / f"{stem}.part.npz"
        path = self.folder / f"{stem}.done.npz" if finished else partial
        write_npz({**arrays, "seal": _seal(key, arrays)}, path, durable)
        self._damaged.discard(path)
        if finished:
            partial.unlink(missing_ok=True)
        elif path not in self._found[key, "part"]:  # for `tidy`, in case its block is split
            self._found[key, "part"].append(path)
        return path

    def all_pass(self, key: str, test: Callable[[Mapping[str, Array]], bool]) -> bool:
        return all(test(block) for done in (False, True) for block in self.load(key, done))

    def rename(
        self, old: str, new: str, convert: Callable[[dict[str, Array]], dict[str, Array]] = dict
    ) -> None:
        """Move a cell's work to another key. The old files go only once the new ones are whole."""
        for finished, kind in ((True, "done"), (False, "part")):
            blocks = map(convert, self.load(old, finished))
            paths = {self._write(new, block, finished, True) for block in blocks}
            self._found[new, kind] = sorted(paths.union(self._found[new, kind]))
            for path in self._found.pop((old, kind), ()):
                path.unlink()

    def tidy(self, keys: Collection[str], drop_others: bool) -> None:
        """Once these cells are finished, remove their partial work, and perhaps other cells'."""
        for path in self._damaged:
            path.unlink(missing_ok=True)
        for (key, kind), paths in self._found.items():
            if kind == "part" if key in keys else drop_others:
                for path in paths:
                    path.unlink(missing_ok=True)
