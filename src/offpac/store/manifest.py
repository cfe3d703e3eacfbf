"""`manifest.json`: what a results folder holds, and what it takes to get the same bits again."""

import functools
import json
import math
import platform
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from offpac.errors import InputError, listing
from offpac.store.files import atomic, require_version
from offpac.store.output_folder import MANIFEST, Folder

FORMAT_VERSION = 3
# The version that added each entry of a cell. A folder gets the oldest version that can hold it.
_SINCE = {"weights": 2, "clock": 3, "memory": 3}
# Raise it with a change that moves every cell's numbers by more than rounding. Saved work from
# other numerics is then not reused. A change that moves only some goes in `Cell.revisions`.
NUMERICS_VERSION = 1
NAME = MANIFEST
REPAIR = "Restore a copy, or run the command that made them again with --overwrite."
_PACKAGES = ("offpac", "numpy", "scipy", "numba", "llvmlite", "pandas", "gymnasium", "matplotlib")


class Machine(TypedDict):
    cpu: str
    versions: dict[str, str]


class StoredCell(TypedDict):
    key: str
    problem: int
    algorithm: str
    swept: dict[str, object]
    seeds: list[int]
    steps: int
    clock: NotRequired[str]
    evaluations: int
    metrics: list[str]
    snapshots: list[str]
    weights: NotRequired[list[str]]
    memory: NotRequired[list[str]]
    diverged: dict[str, int]
    guaranteed_slopes: dict[str, float]
    needs_mask: NotRequired[bool]
    settings: dict[str, object]


# Those that are copied from a result's attribute of the same name, and back. To store another, give
# the attribute a default, which folders that lack it then get, and name it here and above.
CELL_FIELDS = ("algorithm", "swept", "guaranteed_slopes", "needs_mask", "settings")


class Manifest(Machine):
    """As the file has it. `docs/results.md` says what each entry means."""

    format_version: NotRequired[int]
    numerics_version: NotRequired[int]
    name: str
    title: str
    experiment: dict[str, object]
    machines: list[Machine]
    pool: str | None
    analysis: str | None
    figures: list[dict[str, Any]]  # the fields of an experiment file's figures
    problems: list[dict[str, Any]]  # the fields of `Problem`
    cells: list[StoredCell]


@functools.cache
def environment() -> Machine:
    """Bits are promised for one processor type and one set of versions."""
    from llvmlite import binding

    versions = {name: metadata.version(name) for name in _PACKAGES}
    return {
        "cpu": f"{platform.machine()} {binding.get_host_cpu_name()}",
        "versions": {"python": platform.python_version()} | versions,
    }


def plain(value: object, non_finite: Callable[[float], object] = str) -> Any:
    """`value` in JSON's own types. NaN and infinities become `non_finite(number)`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item, non_finite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, non_finite) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return non_finite(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def write_manifest(folder: Path, content: Manifest) -> None:
    """One line for each cell and problem keeps it readable at any size."""
    lines = []
    version = max((_SINCE.get(name, 1) for cell in content["cells"] for name in cell), default=1)
    for key, value in plain({"format_version": 0, **content} | {"format_version": version}).items():
        text = json.dumps(value)
        if isinstance(value, list) and value:
            text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        lines.append(f" {json.dumps(key)}: {text}")
    with atomic(folder / NAME) as partial:
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the last whole result, checked against its checksum if it has one."""
    files = Folder(folder)
    path = files.locate(NAME)
    try:
        manifest: Manifest = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(manifest["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} holds no finished results: it has no {NAME}.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not offpac's: {error!r}.") from None
    require_version(version, FORMAT_VERSION, path)
    require_unchanged(files, [NAME])
    return manifest


def require_unchanged(folder: Folder, names: Iterable[str]) -> None:
    changed = folder.changed(names)
    if changed:
        raise InputError(
            f"The results in {folder.path} are damaged: {listing(changed)} changed or went missing "
            f"after offpac wrote there. {REPAIR}"
        )
