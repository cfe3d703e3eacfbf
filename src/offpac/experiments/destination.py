"""Deciding whether an output folder may be written to."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from offpac.algorithms.overrides import describe
from offpac.errors import InputError, brief, listing
from offpac.experiments.cells import Experiment
from offpac.experiments.store import is_claimed
from offpac.mdp.writing import atomic, csv_bytes
from offpac.results import manifest
from offpac.results.folder import FILES

_ADVICE = "Choose another --out, or pass --overwrite to replace them."


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {folder} as an output folder: {error.strerror}.") from None


def refuse_to_replace(folder: Path, names: Iterable[str]) -> None:
    if present := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {listing(present)}. {_ADVICE}")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when a process dies, so it is never stale."""
    from filelock import FileLock, Timeout

    make_folder(folder)
    try:
        held = FileLock(folder / ".offpac.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another offpac process is using {folder}. Wait for it, or choose another --out."
        ) from None
    with held:
        yield


def check_destination(folder: Path, experiment: Experiment) -> None:
    """Earlier results may be written again or added to, but none may be lost."""
    if not (folder / manifest.NAME).exists():
        stems = ["curves", "gap", "policy", *(figure["name"] for figure in experiment.figures)]
        pictures = [f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf")]
        refuse_to_replace(folder, [] if is_claimed(folder) else [*FILES, "report.html", *pictures])
        return
    seeds: dict[str, set[int]] = {}
    for cell in experiment.cells:
        seeds.setdefault(cell.key, set()).update(cell.plan.seeds)
    earlier = manifest.read_manifest(folder).get("cells", [])
    if lost := [
        cell for cell in earlier if not seeds.get(cell["key"], set()) >= set(cell["seeds"])
    ]:
        raise InputError(
            f"{folder} holds earlier results that this command would not keep: {len(lost)} of its "
            f"{len(earlier)} cells. The first {_difference(lost[0], experiment)}. {_ADVICE}"
        )


def _difference(earlier: dict[str, Any], experiment: Experiment) -> str:
    for cell in experiment.cells:
        if cell.key == earlier["key"]:
            return "had other seeds"
    for cell in experiment.cells:
        if (cell.plan.algorithm.name, cell.swept) == (earlier["algorithm"], earlier["swept"]):
            now = manifest.plain({"steps": cell.plan.steps} | describe(cell.plan.algorithm))
            for key, value in ({"steps": earlier["steps"]} | earlier["settings"]).items():
                if now.get(key) != value and key != "actor.q_bound":  # which follows the model
                    return f"had {key} = {brief(value)}"
            return "had another model, other code, evaluations or metrics, or another offpac"
    return "is no longer in the experiment"


def _as_bytes(name: str, content: Any) -> bytes:
    if isinstance(content, dict):
        return (json.dumps(manifest.plain(content), indent=1) + "\n").encode()
    return bytes(content.to_parquet()) if name.lower().endswith(".parquet") else csv_bytes(content)


def write_tables(folder: Path, frames: Mapping[str, Any], overwrite: bool) -> None:
    """Write CSV, Parquet or JSON files, unless that would change files that are already there."""
    contents = {name: _as_bytes(name, frame) for name, frame in frames.items()}
    make_folder(folder)
    if not overwrite:
        present = [name for name in contents if (folder / name).is_file()]
        refuse_to_replace(folder, (n for n in present if (folder / n).read_bytes() != contents[n]))
    for name, content in contents.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(content)
